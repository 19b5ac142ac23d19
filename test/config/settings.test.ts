import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { loadEnvFile } from '../../src/config/environment.ts';
import { readSettings } from '../../src/config/settings.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';

function loadSettingsFromFile(content, environment = {}, name = '.env') {
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, name), content);
  loadEnvFile(environment, directory);
  return readSettings(environment);
}

const LINES = 'DISCORD_TOKEN=a.b.c\r\nSTACKEXCHANGE_KEY=k((\r\n';

test.each([
  ['UTF-8 with a byte-order mark', `\uFEFF${LINES}`],
  ['UTF-16', Buffer.from(`\uFEFF${LINES}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${LINES}`, 'utf16le').swap16()],
  ['a shell script', '  export DISCORD_TOKEN="a.b.c" # comment\n\n  # comment\nSTACKEXCHANGE_KEY = k((  '],
  ['the example with lines added', `${readFileSync('.env.example', 'utf8')}${LINES}`],
])('.env is read as %s', (_, content) => {
  expect(loadSettingsFromFile(content)).toEqual({
    ...readSettings({}),
    discordToken: 'a.b.c',
    stackExchangeKey: 'k((',
  });
});

test('the environment takes precedence over .env, and unrelated variables are allowed', () => {
  const environment = { DISCORD_TOKEN: 'first', STACKOWL_PORT: 'tcp://10.0.0.1:9464' };
  expect(loadSettingsFromFile(`${LINES}DISCORD_APP_ID=1`, environment).discordToken).toBe('first');
});

test.each(['"a.b.c" ', "'a.b.c'", '“a.b.c”', 'Bot a.b.c'])('a token may be given as %s', (DISCORD_TOKEN) => {
  expect(readSettings({ DISCORD_TOKEN }).discordToken).toBe('a.b.c');
});

test.each([
  ['DISCORD_TOEKN', 'DISCORD_TOKEN'],
  ['discord_bot_token', 'DISCORD_TOKEN'],
  ['STACK_EXCHANGE_API_KEY', 'STACKEXCHANGE_KEY'],
  ['STACKOWL_SERVER', 'STACKOWL_SERVERS'],
])('%s is rejected as a misspelling of %s', (name, expectedName) => {
  expect(() => loadSettingsFromFile(`${name}=1`)).toThrow(`${name} is not a setting. Did you mean ${expectedName}?`);
});

test('unreadable settings are rejected without printing their values', () => {
  expect(() => loadSettingsFromFile('', { STACKOWL_SERVER: '1' })).toThrow('STACKOWL_SERVERS');
  expect(() => loadSettingsFromFile(Buffer.from('# é\nSTACKOWL_HOME=café', 'latin1'))).toThrow(/Line 2 .* UTF-8/);
  expect(() => loadSettingsFromFile(LINES, {}, '.env.txt')).toThrow('Rename it to .env');
  expect(() => loadSettingsFromFile('DISCORD_TOKEN=\na.b.c\n')).toThrow(/^Line 2 (?!.*a\.b\.c)/);
});

test('a value is read literally, and a blank value does not override it', () => {
  const path = String.raw`C:\Users\nick\owl #1`;
  expect(loadSettingsFromFile(`STACKOWL_HOME="${path}" # comment`).dataDirectory).toBe(resolve(path));
  expect(() => loadSettingsFromFile('STACKOWL_HOME="/srv/owl')).toThrow(/^Line 1 .* quote/);
  const line = 'STACKOWL_SITES=Stack Overflow, Ask Ubuntu\n';
  expect(loadSettingsFromFile(`${line}STACKOWL_SITES=`).sites).toEqual(['stackoverflow', 'askubuntu']);
  expect(loadSettingsFromFile(line, { STACKOWL_SITES: '""' }).sites).toEqual(['stackoverflow', 'askubuntu']);
});

test('variables of other programs and a .env directory are ignored', () => {
  expect(loadSettingsFromFile(LINES, { DISCORD_BOT_TOKEN: 'unrelated' }).discordToken).toBe('a.b.c');
  const directory = createTemporaryDirectory();
  mkdirSync(join(directory, '.env'));
  const environment = {};
  loadEnvFile(environment, directory);
  expect(environment).toEqual({});
});

test('a tilde expands to the home directory, and the log level is case-insensitive', () => {
  const settings = readSettings({ STACKOWL_HOME: '~/owl', STACKOWL_LOG_LEVEL: 'WARN' });
  expect(settings).toMatchObject({ dataDirectory: join(homedir(), 'owl'), logLevel: 'warn' });
});

test.each([
  ['STACKOWL_HOST', '@someone', 'Discord id'],
  ['STACKOWL_SITES', 'stackoverflow, example.org', 'Stack Exchange site'],
  ['STACKOWL_SERVERS', ',', 'list something'],
  ['STACKOWL_MONITOR', '70000', 'port'],
  ['STACKEXCHANGE_API_URL', '127.0.0.1:8080', 'http'],
  ['DISCORD_TOKEN', 'two words', 'no spaces'],
])('%s=%s is rejected with an error that names the setting', (name, value, hint) => {
  expect(() => readSettings({ [name]: value })).toThrow(new RegExp(`^${name}: .*${hint}`));
});

test('blank settings are unset, and the monitor defaults to loopback', () => {
  const settings = readSettings({
    DISCORD_TOKEN: ' ',
    STACKOWL_MONITOR: '9464',
    STACKOWL_SITES: 'https://ServerFault.com physics',
  });
  expect(settings).toMatchObject({
    discordToken: undefined,
    monitor: { host: '127.0.0.1', port: 9464 },
    sites: ['serverfault', 'physics'],
  });
});
