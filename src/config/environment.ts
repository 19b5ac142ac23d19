import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { distance } from 'fastest-levenshtein';
import { UserError } from '../core/errors.ts';
import { decodeText } from '../core/text-decoding.ts';
import { environmentSchema, unquoteValue } from './settings.ts';

const SETTING_NAMES = Object.keys(environmentSchema.shape);

/** Sets the unset variables of `environment` from the `.env` file in `directory`. Throws for a misspelled setting. */
export function loadEnvFile(environment: NodeJS.ProcessEnv, directory: string): void {
  const fileVariables = readEnvFile(join(directory, '.env'));
  const isSet = (setting: string): boolean =>
    Boolean(unquoteValue(environment[setting]) ?? unquoteValue(fileVariables[setting]));
  // `environment` gets a lower `maxDistance`, since it has unrelated variables, such as Kubernetes's STACKOWL_PORT.
  const typoErrors = [
    ...findMisspelledSettings(fileVariables, 2, isSet),
    ...findMisspelledSettings(environment, 1, isSet),
  ];
  if (typoErrors.length > 0) throw new UserError(typoErrors.join('\n'));
  for (const [name, value] of Object.entries(fileVariables))
    if (!unquoteValue(environment[name])) environment[name] = value;
}

function readEnvFile(file: string): NodeJS.ProcessEnv {
  // Python's virtual environments are often directories of this name.
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    if (existsSync(`${file}.txt`)) throw new UserError(`${file}.txt is not read. Rename it to .env`);
    return {};
  }
  // An invalid byte is harmless in a comment, so each line is checked below.
  const text = decodeText(readFileSync(file), { fatal: false });
  const fileVariables: NodeJS.ProcessEnv = {};
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const createLineError = (problem: string): UserError => new UserError(`Line ${index + 1} of ${file} ${problem}`);
    if (/^[^#]*\uFFFD/.test(line)) throw createLineError('is not UTF-8. Save it as UTF-8.');
    if (/^\s*(#|$)/.test(line)) continue;
    // `parseEnv` silently skips an invalid line, so each line is parsed separately.
    const [name = '', value = ''] = Object.entries(parseEnv(line))[0] ?? [];
    if (!/^\w+$/.test(name) || /^["'`]/.test(value))
      throw createLineError('is not NAME=value, with any quote closed, on one line.');
    // An empty value does not override an earlier one. `\n` stays literal, as in a Windows path.
    if (value.trim()) fileVariables[name] = value.trim().replaceAll('\n', '\\n');
  }
  return fileVariables;
}

function findMisspelledSettings(
  variables: NodeJS.ProcessEnv,
  maxDistance: number,
  isSet: (setting: string) => boolean,
): string[] {
  const normalizeName = (name: string): string => name.toUpperCase().replace(/_API|_BOT|_/g, '');
  return Object.keys(variables).flatMap((name) => {
    if (SETTING_NAMES.includes(name)) return [];
    const similarNames = SETTING_NAMES.filter(
      (setting) => distance(normalizeName(name), normalizeName(setting)) <= maxDistance,
    );
    return similarNames.length > 0 && !similarNames.every(isSet)
      ? [`${name} is not a setting. Did you mean ${similarNames.join(' or ')}?`]
      : [];
  });
}
