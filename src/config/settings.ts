import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import envPaths from 'env-paths';
import { z } from 'zod';
import { UserError } from '../core/errors.ts';
import type { ServerAllowlist } from '../domain/server.ts';
import { parseSite, type Site } from '../domain/site.ts';

const baseUrlSchema = z
  .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
  .transform((url) => url.replace(/\/+$/, ''));
const DISCORD_ID_ERROR = 'must be a Discord id: in Developer Mode, right-click and Copy ID';
const discordIdSchema = z.string().regex(/^\d{15,21}$/, DISCORD_ID_ERROR);
const discordIdOrWildcardSchema = z
  .string()
  .refine((id) => id === '*' || discordIdSchema.safeParse(id).success, `${DISCORD_ID_ERROR}, or * for every server`);
const siteSchema = z
  .string()
  .transform(parseSite)
  .pipe(z.string('must name a Stack Exchange site, such as stackoverflow'));
const secretSchema = z.string().regex(/^[!-~]+$/, 'must be pasted whole, with no spaces in it');
const logLevelSchema = z.enum(
  ['debug', 'info', 'warn', 'error', 'silent'],
  'must be debug, info, warn, error or silent',
);
// A value from `.env` has had no tilde expansion.
const directorySchema = z.string().transform((path) => path.replace(/^~(?=$|[/\\])/, homedir));

const addressSchema = z
  .string()
  .regex(/^(.+:)?\d+$/, 'must be a port, such as 9464, or an address and a port, such as 0.0.0.0:9464')
  .transform((text) => ({
    host: /^\[?(.+?)\]?:\d+$/.exec(text)?.[1] ?? '127.0.0.1',
    port: Number(text.split(':').at(-1)),
  }))
  .refine(({ port }) => port > 0 && port < 65_536, 'must have a port from 1 to 65535');

const TWO_WORD_SITE_PATTERN =
  /\b(?:stack\s+(?:overflow|apps)|server\s+fault|super\s+user|ask\s+ubuntu|math\s+overflow)\b/gi;

function createListSchema(itemSchema: z.ZodType<string, string>): z.ZodType<string[], string> {
  return z
    .string()
    .transform((text) =>
      text
        .replace(TWO_WORD_SITE_PATTERN, (name) => name.replace(/\s/g, ''))
        .split(/[\s,;]+/)
        .filter(Boolean),
    )
    .pipe(z.array(itemSchema).min(1, 'must list something, or be left empty'));
}

export const environmentSchema = z.object({
  DISCORD_TOKEN: z
    .string()
    .transform((token) => token.replace(/^Bot /, ''))
    .pipe(secretSchema)
    .optional(),
  STACKEXCHANGE_KEY: secretSchema.optional(),
  STACKOWL_HOME: directorySchema.optional(),
  STACKOWL_HOST: discordIdSchema.optional(),
  STACKOWL_SITES: createListSchema(siteSchema).optional(),
  STACKOWL_SERVERS: createListSchema(discordIdOrWildcardSchema)
    .refine((ids) => ids.length === 1 || !ids.includes('*'), 'must be either * or a list of ids, not both')
    .transform((ids): ServerAllowlist => (ids[0] === '*' ? '*' : ids))
    .optional(),
  STACKOWL_MONITOR: addressSchema.optional(),
  STACKOWL_LOG_LEVEL: z.string().toLowerCase().pipe(logLevelSchema).default('info'),
  STACKEXCHANGE_API_URL: baseUrlSchema.default('https://api.stackexchange.com/2.3'),
  DISCORD_API_URL: baseUrlSchema.default('https://discord.com/api'),
});

export interface Address {
  host: string;
  port: number;
}

export interface Settings {
  discordToken: string | undefined;
  stackExchangeKey: string | undefined;
  dataDirectory: string;
  databaseFile: string;
  /** Holds one directory of trained models per site. */
  modelsDirectory: string;
  /** The Discord user who gets alerts; by default the application's owner. */
  operatorId: string | undefined;
  /** The site allowlist, with the main site first. Undefined allows every site. */
  sites: readonly Site[] | undefined;
  /** The Discord servers that are served; if undefined, those that the operator is a member of or has allowed. */
  servers: ServerAllowlist;
  /** The address for `/health` and `/metrics`. Undefined disables them. */
  monitor: Address | undefined;
  logLevel: string;
  stackExchangeApiUrl: string;
  discordApiUrl: string;
}

export function readSettings(environment: NodeJS.ProcessEnv): Settings {
  const entries = Object.entries(environment).map(([name, value]) => [name, unquoteValue(value)]);
  const parsed = environmentSchema.safeParse(Object.fromEntries(entries));
  if (!parsed.success) {
    const errors = parsed.error.issues.map(({ path, message }) => `${String(path[0])}: ${message}`);
    throw new UserError([...new Set(errors)].join('\n'));
  }
  const variables = parsed.data;
  const dataDirectory = resolve(variables.STACKOWL_HOME ?? envPaths('stackowl', { suffix: '' }).data);
  return {
    discordToken: variables.DISCORD_TOKEN,
    stackExchangeKey: variables.STACKEXCHANGE_KEY,
    dataDirectory,
    databaseFile: join(dataDirectory, 'stackowl.db'),
    modelsDirectory: join(dataDirectory, 'models'),
    operatorId: variables.STACKOWL_HOST,
    sites: variables.STACKOWL_SITES,
    servers: variables.STACKOWL_SERVERS,
    monitor: variables.STACKOWL_MONITOR,
    logLevel: variables.STACKOWL_LOG_LEVEL,
    stackExchangeApiUrl: variables.STACKEXCHANGE_API_URL,
    discordApiUrl: variables.DISCORD_API_URL,
  };
}

/** Strips the quotes that Docker's `--env-file` and Windows's `set` keep. Returns undefined for a blank `value`. */
export function unquoteValue(value = ''): string | undefined {
  return (
    value
      .trim()
      .replace(/^["'“‘](.*)["'”’]$/, '$1')
      .trim() || undefined
  );
}
