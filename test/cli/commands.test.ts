import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProgram } from '../../src/cli/program.ts';
import { environmentSchema } from '../../src/config/settings.ts';
import { systemClock } from '../../src/core/time.ts';
import { runCli, startCli } from '../support/cli.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { OWNER_ID, startFakeDiscord, TOKEN, waitUntil } from '../support/discord.ts';
import { findFreePort } from '../support/ports.ts';
import { startFakeStackExchange } from '../support/stack-exchange.ts';

test('without a token the daemon uses the terminal, locks its data directory, and can be backed up while running', async () => {
  const api = await startFakeStackExchange(systemClock);
  const port = await findFreePort();
  const environment = { STACKOWL_HOME: createTemporaryDirectory(), STACKEXCHANGE_API_URL: api.url };
  const daemon = startCli(['start'], { ...environment, STACKOWL_MONITOR: String(port) });
  api.postQuestion({ id: 1, tags: ['c#'], createdAt: systemClock.now() - 3600 });
  daemon.child.stdin.end('follow c#\n');
  await waitUntil(() => daemon.output.stdout.includes('c#'), 50_000);

  const backup = join(createTemporaryDirectory(), 'backup');
  const [secondDaemonResult, backupResult] = await Promise.all([
    runCli(['start'], environment),
    runCli(['backup', backup], environment),
  ]);
  expect(secondDaemonResult).toMatchObject({ code: 1, stderr: expect.stringContaining('already running') });
  expect(backupResult).toMatchObject({ code: 0, stdout: `${backup}\n` });

  expect(await (await fetch(`http://127.0.0.1:${port}/health`)).json()).toEqual({ healthy: true, problems: [] });
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  expect(metrics).toMatch(/^stackowl_poll_age_seconds\{site="stackoverflow"\} \d+$/m);
  expect(metrics).toMatch(/^stackowl_subscribers 1$/m);
  daemon.child.kill('SIGINT');
  expect(await daemon.exitPromise).toMatchObject({ code: 0 });

  api.postQuestion({ id: 2, tags: ['c#'], title: 'Asked after the backup' });
  const restoredResult = await runCli(['start', '--once'], { ...environment, STACKOWL_HOME: backup });
  expect(restoredResult).toMatchObject({ code: 0, stdout: expect.stringContaining('Asked after the backup') });

  const unreachableApiResult = await runCli(['start', '--once'], { STACKOWL_HOME: backup });
  expect(unreachableApiResult).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/stackowl: .*STACKEXCHANGE_API_URL/),
  });
});

test('the daemon exits with an error if its database file is moved', async () => {
  const dataDirectory = createTemporaryDirectory();
  const daemon = startCli(['start'], { STACKOWL_HOME: dataDirectory });
  daemon.child.stdin.end('status\n');
  await waitUntil(() => daemon.output.stdout, 50_000);
  renameSync(join(dataDirectory, 'stackowl.db'), join(dataDirectory, 'old.db'));
  expect(await daemon.exitPromise).toMatchObject({ code: 1, stderr: expect.stringContaining('was moved or replaced') });
});

test('start and start --once reject an unknown site in STACKOWL_SITES', async () => {
  const api = await startFakeStackExchange(systemClock);
  const environment = {
    STACKOWL_HOME: createTemporaryDirectory(),
    STACKEXCHANGE_API_URL: api.url,
    STACKOWL_SITES: 'stackoverflow,fysics',
  };
  const expectedFailure = { code: 1, stderr: expect.stringMatching(/Correct STACKOWL_SITES.* no site called fysics/) };
  expect(await runCli(['start'], environment)).toMatchObject(expectedFailure);
  expect(await runCli(['start', '--once'], environment)).toMatchObject(expectedFailure);
});

test('doctor passes a valid configuration, and gives the fix for an invalid token, an unknown site and an unreachable API', async () => {
  const api = await startFakeStackExchange(systemClock);
  const discord = await startFakeDiscord();
  const key = 'secret(key*';
  const validEnvironment = {
    STACKOWL_HOME: createTemporaryDirectory(),
    STACKEXCHANGE_API_URL: api.url,
    STACKEXCHANGE_KEY: key,
    ...discord.environment,
  };
  const invalidEnvironment = {
    ...discord.environment,
    STACKOWL_HOME: createTemporaryDirectory(),
    STACKEXCHANGE_KEY: key,
    DISCORD_TOKEN: `${TOKEN}x`,
  };
  const misspelledSiteEnvironment = {
    STACKOWL_HOME: createTemporaryDirectory(),
    STACKEXCHANGE_API_URL: api.url,
    STACKOWL_SITES: 'stackoverflow,fysics',
  };
  const [validResult, invalidResult, unknownSiteResult] = await Promise.all(
    [validEnvironment, invalidEnvironment, misspelledSiteEnvironment].map((environment) =>
      runCli(['doctor'], environment),
    ),
  );

  expect(validResult, validResult.stdout).toMatchObject({ code: 0 });
  expect(validResult.stdout).toContain('9999 of 10000 requests');
  expect(validResult.stdout).toContain('oauth2/authorize?client_id=');
  expect(discord.listDms(OWNER_ID)).toHaveLength(1);
  expect(invalidResult.code).toBe(1);
  expect(invalidResult.stdout).toMatch(/FAIL +Stack Exchange .*STACKEXCHANGE_API_URL/);
  expect(invalidResult.stdout).toMatch(/FAIL +Discord .*DISCORD_TOKEN/);
  expect(unknownSiteResult).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAIL +Sites .*fysics/) });
  expect(JSON.stringify([validResult, invalidResult])).not.toMatch(new RegExp(`secret\\(key|${TOKEN}`));
});

test('the docs name every command, option and setting, and no others', () => {
  const guide = readFileSync('docs/hosting.md', 'utf8');
  const settings = Object.keys(environmentSchema.shape).sort();
  const listMatches = (text, pattern) => [...text.matchAll(pattern)].map(([, name]) => name).sort();
  expect(listMatches(readFileSync('.env.example', 'utf8'), /^(\w+)=/gm)).toEqual(settings);
  expect(listMatches(guide, /^\| `([A-Z_]+)` /gm)).toEqual(settings);

  const { commands } = createProgram();
  expect(listMatches(guide, /^\| `stackowl (\w+)/gm)).toEqual(commands.map((command) => command.name()).sort());
  for (const command of commands) {
    const [row] = guide.match(new RegExp(`^\\| \`stackowl ${command.name()}\\b.*`, 'm'));
    expect([...new Set(listMatches(row, /(--[a-z-]+)/g))]).toEqual(command.options.map(({ long }) => long).sort());
  }
});
