import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ManualClock, MINUTE, systemClock } from '../../src/core/time.ts';
import {
  listReportedProblems,
  notifyOperatorOnce,
  reportHealth,
  reportProblem,
  setOperatorId,
} from '../../src/delivery/alerts.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { runCli, startCli } from '../support/cli.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { createSnowflake, OWNER_ID, startFakeDiscord } from '../support/discord.ts';
import { findFreePort } from '../support/ports.ts';
import { NOON } from '../support/posts.ts';
import { startFakeStackExchange } from '../support/stack-exchange.ts';

const POLL_OPTIONS = { timeout: 40_000, interval: 100 };

async function createInstallation() {
  const [api, discord, port] = await Promise.all([
    startFakeStackExchange(systemClock),
    startFakeDiscord(),
    findFreePort(),
  ]);
  const dataDirectory = openDataDirectory();
  const environment = {
    STACKOWL_HOME: dataDirectory.settings.dataDirectory,
    STACKEXCHANGE_API_URL: api.url,
    STACKOWL_MONITOR: String(port),
    ...discord.environment,
  };
  const getHealth = async () => {
    const response = await fetch(`http://127.0.0.1:${port}/health`);
    return { status: response.status, problems: (await response.json()).problems };
  };
  return {
    ...dataDirectory,
    api,
    discord,
    environment,
    waitUntilHealthy: () => expect.poll(getHealth, POLL_OPTIONS).toEqual({ status: 200, problems: [] }),
    /** Asserts that `/health` and `doctor` both fail with `cause`. */
    async expectFailure(cause: RegExp) {
      const problems = expect.arrayContaining([expect.stringMatching(cause)]);
      await expect.poll(getHealth, POLL_OPTIONS).toEqual({ status: 503, problems });
      const { code, stdout } = await runCli(['doctor'], environment);
      expect(stdout).toMatch(new RegExp(`^FAIL .*${cause.source}`, 'm'));
      expect(code).toBe(1);
    },
    waitForAlert: (cause: RegExp) =>
      expect.poll(() => discord.listDms(OWNER_ID).filter(({ text }) => cause.test(text)), POLL_OPTIONS).toHaveLength(1),
  };
}

test('write failures are reported by /health, doctor and an alert, until recovery', async () => {
  const { store, environment, waitUntilHealthy, expectFailure, waitForAlert } = await createInstallation();
  startCli(['start'], { ...environment, STACKOWL_HOST: OWNER_ID });
  await waitUntilHealthy();
  for (const table of ['state', 'outbox', 'dm_channels']) {
    store.testConnection.db.exec(
      `CREATE TRIGGER fail_${table} BEFORE INSERT ON ${table} BEGIN SELECT raise(ABORT, 'disk is full'); END`,
    );
  }
  await expectFailure(/Writes to .* fail \(disk is full\)\. Free disk space/);
  await waitForAlert(/disk is full/);
  for (const table of ['state', 'outbox', 'dm_channels']) store.testConnection.db.exec(`DROP TRIGGER fail_${table}`);
  await waitUntilHealthy();
});

test('a corrupt page that no job reads is reported by /health, doctor and an alert', async () => {
  const { store, settings, environment, expectFailure, waitForAlert } = await createInstallation();
  const { db } = store.testConnection;
  const pageSize = db.pragma('page_size', { simple: true });
  const pageNumber = db.prepare("SELECT rootpage FROM sqlite_schema WHERE name = 'answers'").pluck().get();
  store.close();
  const bytes = readFileSync(settings.databaseFile).fill(0xff, (pageNumber - 1) * pageSize, pageNumber * pageSize);
  writeFileSync(settings.databaseFile, bytes);

  startCli(['start'], environment);
  await expectFailure(/is damaged/);
  await waitForAlert(/is damaged/);
});

test('Discord subscribers without a token fail /health and doctor', async () => {
  const { store, environment, expectFailure } = await createInstallation();
  const subscriber = { id: createSnowflake(1), active: true, unreachableSince: null, subscriptions: [], rules: [] };
  store.subscribers.save({ ...subscriber, notificationSettings: DEFAULT_NOTIFICATION_SETTINGS });
  environment.DISCORD_TOKEN = '';
  startCli(['start'], environment);
  await expectFailure(/1 Discord subscriber.* DISCORD_TOKEN/);
});

test('an unreachable gateway is reported by /health, doctor and an alert', async () => {
  const { discord, environment, expectFailure, waitForAlert } = await createInstallation();
  discord.gateway.url = 'ws://127.0.0.1:1';
  startCli(['start'], environment);
  await expectFailure(/gateway/);
  await waitForAlert(/gateway/);
});

test.each(['interactions_endpoint_url', 'bot_require_code_grant'])('doctor names the setting %s', async (setting) => {
  const { discord, environment } = await createInstallation();
  discord.routes.application[setting] = setting.endsWith('url') ? 'https://example.com/interactions' : true;
  const { code, stdout } = await runCli(['doctor'], environment);
  expect(stdout).toMatch(new RegExp(`^FAIL .*${setting}`, 'm'));
  expect(code).toBe(1);
});

test('doctor fails on a refused key, although the keyless request succeeds', async () => {
  const { api, environment } = await createInstallation();
  api.injectFault = () => (api.requests.at(-1).params.key ? { error: 402 } : undefined);
  const { code, stdout } = await runCli(['doctor'], { ...environment, STACKEXCHANGE_KEY: 'revoked-key' });
  expect(stdout).toMatch(/^FAIL +Stack Exchange .*STACKEXCHANGE_KEY/m);
  expect(code).toBe(1);
});

test.each([
  ['the daemon', ['start']],
  ['start --once', ['start', '--once']],
])('%s sends an alert that was raised before the operator was known', async (_, command) => {
  const installation = await createInstallation();
  notifyOperatorOnce({ ...installation, clock: systemClock }, 'early', { text: 'An early alert' });
  // The operator id that an earlier terminal run stored must not receive the alert.
  installation.store.state.set('host', 'terminal-user');
  startCli(command, installation.environment);
  await installation.waitForAlert(/An early alert/);
});

test('each occurrence of a problem or outage alerts once, and is listed until it ends', () => {
  const services = { ...openDataDirectory(), clock: new ManualClock(NOON) };
  const { store, clock } = services;
  setOperatorId(store, OWNER_ID);
  for (const description of ['first', 'reworded', null, 'second']) reportProblem(services, 'key', description);
  expect(store.outbox.countPending()).toBe(2);

  reportHealth(services, 'sync', 'timeout');
  expect(listReportedProblems(store)).toEqual(['second']);
  clock.advance(15 * MINUTE);
  reportHealth(services, 'sync', 'timeout');
  expect(listReportedProblems(store)).toEqual(['second', 'Refreshing histories and tags keeps failing. timeout']);
  reportHealth(services, 'sync', null);
  reportProblem(services, 'key', null);
  expect(listReportedProblems(store)).toEqual([]);
});
