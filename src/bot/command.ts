import { UserError } from '../core/errors.ts';
import type { Attachment, CommandDefinition, OptionDefinition, OptionValue } from './events.ts';

/** Matches an argument text that is only "please" or final punctuation, as in "Ping, please!" */
const IGNORED_SUFFIX = /^(?:,? (?:please|pls))?[.!]*$/i;

export interface Command extends CommandDefinition {
  /**
   * True if the command's name can also start a sentence ("more rust, less regex"). Without a slash or a named option,
   * such text goes to the `message` listeners unparsed.
   */
  isFreeText?: boolean;
}

interface ValueTypes {
  string: string;
  integer: number;
  boolean: boolean;
  attachment: Attachment;
}

type InferValue<Option extends OptionDefinition> = Option extends { choices: readonly (infer Choice)[] }
  ? Choice
  : ValueTypes[Option['type']];

/** The type of the option values that a handler receives, inferred from the command's declaration. */
export type InferOptions<Declaration extends Command> = Declaration extends {
  options: readonly (infer Option extends OptionDefinition)[];
}
  ? {
      [Definition in Option as Definition['name']]:
        | InferValue<Definition>
        | (Definition extends { required: true } ? never : undefined);
    }
  : unknown;

export type OptionValues = Readonly<Record<string, OptionValue>>;

/** Formats the synopsis, such as `find [tag] [site]`. Required options are in upper case. */
export function formatUsage({ name, options = [] }: CommandDefinition): string {
  return [name, ...options.map((option) => (option.required ? option.name.toUpperCase() : `[${option.name}]`))].join(
    ' ',
  );
}

export function requireOptions(command: Command, values: OptionValues): void {
  const missingOption = command.options?.find(({ name, required }) => required && values[name] === undefined);
  if (missingOption) throw new UserError(`That needs more: ${formatUsage(command)}. ${missingOption.description}.`);
}

/**
 * Parses `text` as a command: its name, with an optional slash, then one positional value and `name:value` pairs.
 * Returns undefined for any other text, such as a sentence that starts with a command's name.
 */
export function parseTextCommand(
  text: string,
  attachments: readonly Attachment[],
  commands: ReadonlyMap<string, Command>,
): { command: string; options: OptionValues } | undefined {
  const [matchedPrefix = '', slash, firstWord = '', secondWord = ''] =
    /^\s*(\/?)([a-z]+)(\s+[a-z]+(?=\s|$))?/i.exec(text) ?? [];
  const subcommand = commands.get(`${firstWord} ${secondWord.trim()}`.toLowerCase());
  const command = subcommand ?? commands.get(firstWord.toLowerCase());
  const argumentText = text
    .slice(matchedPrefix.length - (subcommand ? 0 : secondWord.length))
    .replace(IGNORED_SUFFIX, '');
  if (!command || /^\S/.test(argumentText)) return undefined;

  const definitions = command.options ?? [];
  const { positionalText, namedValues } = splitArguments(argumentText, definitions);
  if (command.isFreeText && !slash && namedValues.size === 0) return undefined;

  const options: Record<string, OptionValue> = {};
  const unsetOptions = definitions.filter(({ name, type }) => type !== 'attachment' && !namedValues.has(name));
  // The whole positional text is the value of the first unset option that can parse it.
  if (positionalText) {
    const positionalOption = unsetOptions.find((option) => parseOptionValue(positionalText, option) !== undefined);
    if (!positionalOption) return undefined;
    namedValues.set(positionalOption.name, positionalText);
  }
  for (const option of definitions) {
    const rawValue = namedValues.get(option.name);
    const value = option.type === 'attachment' ? attachments[0] : rawValue && parseOptionValue(rawValue, option);
    if (rawValue && value === undefined) throw new UserError(`I could not read ${option.name}. ${option.description}.`);
    if (value !== undefined && value !== '') options[option.name] = value;
  }
  return { command: command.name, options };
}

function splitArguments(
  text: string,
  definitions: readonly OptionDefinition[],
): { positionalText: string; namedValues: Map<string, string> } {
  const namePattern = definitions.map(({ name }) => name).join('|');
  const [positionalText = '', ...segments] = namePattern ? text.split(new RegExp(`\\s(${namePattern}):`, 'i')) : [text];
  const namedValues = new Map<string, string>();
  for (let index = 0; index < segments.length; index += 2)
    namedValues.set(segments[index]!.toLowerCase(), segments[index + 1]!.trim());
  return { positionalText: positionalText.trim(), namedValues };
}

function parseOptionValue(text: string, { type, choices }: OptionDefinition): OptionValue | undefined {
  if (choices) return choices.find((choice) => choice === text.toLowerCase());
  if (type === 'integer') return /^\d{1,9}$/.test(text) ? Number(text) : undefined;
  if (type !== 'boolean') return text;
  if (/^(yes|true|on)$/i.test(text)) return true;
  return /^(no|false|off)$/i.test(text) ? false : undefined;
}
