import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { HOUR } from '../../src/core/time.ts';
import { Store } from '../../src/store/store.ts';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { createSnowflake } from '../support/discord.ts';
import {
  extractFixture,
  FIXTURE_DIRECTORY,
  getQuestionIds,
  readFixture,
  readJsonFixture,
  startFixtureBot,
} from '../support/format-1.ts';

const expected = readJsonFixture('expected.json');
const { users } = expected;
const EXPORTS = readdirSync(join(FIXTURE_DIRECTORY, 'exports')).map((name) => ({
  userId: users[name.split('.')[0]],
  content: readFixture(`exports/${name}`).toString(),
}));
/** The current name of each format-1 table that a migration has renamed. */
const RENAMED_TABLES = {
  changes: 'undo_log',
  history_serials: 'history_sequence',
  holds: 'cooldowns',
  links: 'subscriptions',
  named_posts: 'messages_with_mentions',
  notes: 'dialog_state',
  shelves: 'partitions',
  turns: 'assignments',
  unmatched: 'matching_queue',
  wanted_questions: 'pending_fetches',
  weighed: 'scored_questions',
};

function getSettings({ rules, links, attention, active }) {
  return {
    rules,
    attention,
    active,
    links: links.map(({ site, profileId }) => ({ site, profileId })),
  };
}

function parseScores(jsonLines) {
  return jsonLines.trim().split('\n').map(JSON.parse);
}

test.each(['live', 'backup'])('migrating the %s database keeps the row count of every table', (source) => {
  const databaseFile = join(extractFixture(source), 'stackowl.db');
  new Store(databaseFile).close();
  const database = new Sqlite(databaseFile);
  const countRows = (table) =>
    database
      .prepare(`SELECT count(*) FROM ${RENAMED_TABLES[table] ?? table}`)
      .pluck()
      .get();
  // A migration may add keys to `state`.
  const { state: stateRowCount, ...rowCounts } = expected.rowCounts[source];
  expect(Object.fromEntries(Object.keys(rowCounts).map((table) => [table, countRows(table)]))).toEqual(rowCounts);
  expect(countRows('state')).toBeGreaterThanOrEqual(stateRowCount);
  expect(database.pragma('integrity_check', { simple: true })).toBe('ok');
  expect(database.pragma('foreign_key_check')).toEqual([]);
  database.close();
});

test('each subscriber export is unchanged by the migration', async () => {
  const bot = await startFixtureBot();
  expect(EXPORTS).toHaveLength(Object.keys(users).length);
  for (const { userId, content } of EXPORTS) expect(await bot.exportData(userId)).toMatchObject(JSON.parse(content));
});

test('successive undo commands give the same replies and settings as before the migration', async () => {
  const bot = await startFixtureBot();
  for (const [name, steps] of Object.entries(expected.undo)) {
    for (const { reply, settings } of steps) {
      expect((await bot.sendDm(users[name], 'undo')).text).toBe(reply);
      expect(getSettings(await bot.exportData(users[name]))).toEqual(getSettings(settings));
    }
    expect((await bot.sendDm(users[name], 'undo')).text).toContain('nothing to undo');
  }
});

test('"yes" accepts the pending dialog action', async () => {
  const bot = await startFixtureBot();
  expect((await bot.sendDm(users.quiet, 'yes')).text).toBe(expected.replyToYes);
});

test('pending, in-doubt, unmatched and deferred questions are each delivered once', async () => {
  const bot = await startFixtureBot();
  const deliveries = await bot.runCycles(3);
  // New picks and offers are not compared, since they depend on the ranker.
  for (const recipient of ['channel', users.delivered, users.undelivered, users.pending, users.member]) {
    expect(deliveries[recipient]?.toSorted(), recipient).toEqual(expected.deliveries.atRestart[recipient].toSorted());
  }
  for (const name of ['paused', 'quiet', 'digest', 'inactive']) expect(deliveries).not.toHaveProperty(users[name]);

  bot.clock.advance(2 * HOUR);
  expect((await bot.runCycles(2))[users.quiet]).toEqual(expected.deliveries.afterQuietHours[users.quiet]);
  for (const name of ['delivered', 'undelivered', 'pending']) {
    expect(bot.discord.listDms(users[name]).flatMap(getQuestionIds).sort()).toEqual([301, 302, 303]);
  }
  expect(bot.teamChannel.messages.flatMap(getQuestionIds)).toEqual([101, 102, 103, 104, 105]);
});

test('the team keeps its topics, members, tickets and statistics', async () => {
  const { discord, teamChannel, waitForHandlers } = await startFixtureBot();
  for (const [command, reply] of Object.entries(expected.teamReplies)) {
    const { text } = await waitForHandlers(discord.runSlashCommand(users.lead, command, {}, { channel: teamChannel }));
    // The stored replies predate the linked titles in a message's content, and the name beside a mention.
    expect(text.replace(/^\[.*\]\(<.*>\)\n|(?<=<@\d+>) \(user\d+\)/gm, '')).toBe(reply);
  }
});

test('buttons on messages sent before the migration are handled', async () => {
  const { discord, teamChannel, waitForHandlers, exportData, runCycles, clock } = await startFixtureBot();
  const pressButton = (userId, message, label) => waitForHandlers(discord.pressButton(userId, message, label));
  const findMessage = (messages, text) => messages.find((message) => message.text.includes(text));
  const dms = discord.listDms(users.rules);

  await pressButton(users.rules, findMessage(dms, 'Ignoring `haskell`'), 'Undo');
  await pressButton(users.rules, findMessage(dms, 'Subscribed on example'), 'Not me');
  expect((await pressButton(users.rules, findMessage(dms, 'Question 201'), 'Why')).text).toContain('acme');
  await pressButton(users.rules, findMessage(dms, 'Question 201'), 'Snooze');
  const { tags, links, attention } = await exportData(users.rules);
  expect(tags).not.toHaveProperty('haskell');
  expect(links).not.toContainEqual(expect.objectContaining({ site: 'example', profileId: 3 }));
  expect(attention.pausedUntil).toBeGreaterThan(clock.now() + 23 * HOUR);

  await pressButton(users.lead, findMessage(teamChannel.messages, 'Question 101'), 'Done');
  await pressButton(users.member, findMessage(discord.listDms(users.member), 'Question 104'), 'Claim');
  await runCycles(1);
  expect(findMessage(teamChannel.messages, 'Question 101').text).toContain('Answered');
  expect(findMessage(teamChannel.messages, 'Question 104').text).toMatch(new RegExp(`Claimed.*${users.member}`));
});

test('restoring each format-1 export reproduces its settings', async () => {
  const bot = await startFixtureBot();
  for (const [index, { content }] of EXPORTS.entries()) {
    const newUserId = createSnowflake(700 + index);
    await bot.sendDm(newUserId, 'restore', [{ name: 'stackowl.json', content }]);
    expect(getSettings(await bot.exportData(newUserId))).toEqual(getSettings(JSON.parse(content)));
  }
});

test('restore recovers the subscribers and models of a format-1 backup', async () => {
  const dataDirectory = createTemporaryDirectory();
  const result = await runCli(['restore', extractFixture('backup')], { STACKOWL_HOME: dataDirectory });
  expect(result, result.stderr).toMatchObject({ code: 0 });
  const bot = await startFixtureBot(dataDirectory);
  for (const [name, expectedExport] of Object.entries(expected.backupExports)) {
    expect(await bot.exportData(users[name])).toMatchObject(expectedExport);
  }
  await expectSameScores(dataDirectory, 'pmf');
});

test.each(['default', 'hafmrank', 'pmf'])('rank --model %s gives the same scores as before the migration', (model) =>
  expectSameScores(extractFixture(), model),
);

async function expectSameScores(dataDirectory, model) {
  const [questionsFile, expertsFile] = ['questions.csv', 'experts.txt'].map((name) => join(FIXTURE_DIRECTORY, name));
  const { stdout, stderr, code } = await runCli(
    ['rank', questionsFile, '--experts', expertsFile, '--site', 'example', '--model', model],
    { STACKOWL_HOME: dataDirectory },
  );
  expect(code, stderr).toBe(0);
  // The released code printed HaFMRank's scores as logarithms.
  const matchScore = (score) => expect.closeTo(model === 'hafmrank' ? Math.exp(score) : score, 4);
  const expectedRows = parseScores(readFixture(`rank/${model}.jsonl`).toString()).map(({ question, scores }) => ({
    question,
    scores: Object.fromEntries(Object.entries(scores).map(([id, score]) => [id, matchScore(score)])),
  }));
  expect(parseScores(stdout)).toEqual(expectedRows);
}
