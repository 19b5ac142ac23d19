import {
  closeSync,
  cpSync,
  globSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { runBackupCommand } from '../../src/cli/backup.ts';
import { runRestoreCommand } from '../../src/cli/restore.ts';
import { DAY, HOUR, ManualClock, MINUTE, systemClock, WEEK } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { erasePerson } from '../../src/daemon/erase.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { vacuumIfDue } from '../../src/daemon/vacuum.ts';
import { reportProblem } from '../../src/delivery/alerts.ts';
import { MIGRATIONS } from '../../src/store/migrations/migrate.ts';
import { Store } from '../../src/store/store.ts';
import { checkClock } from '../../src/sync/clock.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { connectAdapter } from '../support/discord.ts';
import { FIRST_MEMBER, MANAGER, SECOND_MEMBER, startTeam, THIRD_MEMBER } from '../support/team.ts';
import { createRule, startBotWithFollower } from '../support/test-bot.ts';

/** Runs a CLI command in this process on `dataDirectory`, and resolves to its output. */
async function runCommand(command, directory, dataDirectory) {
  const lines = [];
  vi.stubEnv('STACKOWL_HOME', dataDirectory);
  vi.spyOn(process, 'cwd').mockReturnValue(createTemporaryDirectory());
  for (const method of ['log', 'error']) vi.spyOn(console, method).mockImplementation((line) => void lines.push(line));
  try {
    await command(directory);
  } finally {
    vi.unstubAllEnvs().restoreAllMocks();
  }
  return lines.join('\n');
}

async function createBackup({ settings }) {
  const directory = join(createTemporaryDirectory(), 'backup');
  await runCommand(runBackupCommand, directory, settings.dataDirectory);
  return directory;
}

/** Stops `bot`, restores `backup` over its data and reopens its store. Resolves to the output of `restore`. */
async function restoreBackup(bot, backup, beforeRestore = () => {}) {
  bot.store.close();
  beforeRestore();
  vi.spyOn(systemClock, 'now').mockReturnValue(bot.clock.now());
  const output = await runCommand(runRestoreCommand, backup, bot.settings.dataDirectory);
  const store = new Store(bot.settings.databaseFile);
  onTestFinished(() => store.close());
  bot.store = store;
  const services = bot.daemon?.services ?? bot.services;
  const baseServices = { settings: bot.settings, logger: services.logger, clock: bot.clock, store };
  if (bot.daemon) {
    await bot.daemon.chat.disconnect();
    const chat = createDiscordAdapter(baseServices);
    bot.daemon = { chat, services: createServices({ ...baseServices, chat }) };
    await connectAdapter(chat, createBot(bot.daemon.services));
  } else {
    bot.services = createServices({ ...baseServices, chat: bot.chat });
  }
  expect(store.testConnection.db.pragma('foreign_key_check')).toEqual([]);
  return output;
}

function saveSubscriber({ store, clock }, id, changes = {}) {
  const { notificationSettings } = store.subscribers.get('a') ?? store.subscribers.get('b');
  const subscriptions = [{ site: 'stackoverflow', profileId: null, since: clock.now() }];
  const defaults = {
    id,
    active: true,
    unreachableSince: null,
    subscriptions,
    notificationSettings,
    rules: [createRule('follow', 'acme')],
  };
  store.subscribers.save({ ...defaults, ...store.subscribers.get(id), ...changes });
}

function eraseUser({ store, clock }, id) {
  store.transaction(() => {
    erasePerson(store, id, clock.now());
    store.erasures.record(id);
  });
}

function listFilesContaining(directory, text) {
  return globSync('**/stackowl.db*', { cwd: directory }).filter((file) =>
    readFileSync(join(directory, file)).includes(text),
  );
}

const requestErasure = async (team, person) =>
  team.pressButton(person, await team.sendDm(person, 'delete me'), 'Delete everything');
const countMessages = ({ discord }) =>
  [...discord.state.channels.values()]
    .flatMap(({ messages }) => messages)
    .filter((message) => !message.isInteractionReply).length;
const UNKNOWN_ERASURES = /Erasures since the backup's date \(\d{4}-\d\d-\d\d.*\) are unknown/;

describe('erasures', () => {
  test('a user who said "delete me" after the backup stays erased, in teams and on disk', async () => {
    const team = await startTeam(2);
    await team.sendDm(FIRST_MEMBER, 'follow javafx');
    await team.postQuestion(1);
    await team.pressButton(FIRST_MEMBER, team.listDms(FIRST_MEMBER, 1)[0], /Claim|take/i);
    await team.tick();
    const backup = await createBackup(team);
    await requestErasure(team, FIRST_MEMBER);
    await team.tick();

    expect(await restoreBackup(team, backup)).not.toMatch(/unknown/);
    expect(readFileSync(team.settings.databaseFile).includes(FIRST_MEMBER)).toBe(false);
    const dmCount = team.discord.listDms(FIRST_MEMBER).length;
    await team.postQuestion(2, { tags: ['javafx', 'rust'] });
    await team.tick(HOUR);
    expect(team.discord.listDms(FIRST_MEMBER)).toHaveLength(dmCount);
    expect(team.listCards(1)).toHaveLength(1);
    expect(team.getCard(1).text).not.toContain(FIRST_MEMBER);
    expect(team.store.subscribers.listIds()).toEqual([SECOND_MEMBER]);
    expect(team.store.histories.get('stackoverflow', 1)).toBeUndefined();
  });

  test('a user who subscribed again keeps only post-erasure data across successive restores', async () => {
    const { bot } = await startBotWithFollower();
    saveSubscriber(bot, 'b', { rules: [createRule('follow', 'before-erasure')] });
    const firstBackup = await createBackup(bot);
    eraseUser(bot, 'b');
    saveSubscriber(bot, 'b', { rules: [createRule('follow', 'after-erasure')] });
    const secondBackup = await createBackup(bot);
    for (const backup of [firstBackup, secondBackup, firstBackup]) {
      expect(await restoreBackup(bot, backup)).not.toMatch(/unknown/);
      expect(bot.store.subscribers.get('b').rules).toEqual([createRule('follow', 'after-erasure')]);
    }
    eraseUser(bot, 'b');
    for (const backup of [secondBackup, firstBackup]) {
      await restoreBackup(bot, backup);
      expect(bot.store.subscribers.listIds()).toEqual(['a']);
    }
  });

  test('a later erasure is applied to the databases that restores replaced', async () => {
    const { bot } = await startBotWithFollower();
    saveSubscriber(bot, 'person-to-erase');
    const backup = await createBackup(bot);
    await restoreBackup(bot, backup);
    await restoreBackup(bot, backup);
    expect(listFilesContaining(bot.settings.dataDirectory, 'person-to-erase').length).toBeGreaterThanOrEqual(3);
    eraseUser(bot, 'person-to-erase');
    expect(await vacuumIfDue(bot.services, { force: true })).toBe(true);
    expect(listFilesContaining(bot.settings.dataDirectory, 'person-to-erase')).toEqual([]);
  });

  test('an erasure survives a restore that was killed after it moved the replaced database', async () => {
    const { bot } = await startBotWithFollower();
    const backup = await createBackup(bot);
    eraseUser(bot, 'a');
    await restoreBackup(bot, backup, () => {
      cpSync(bot.settings.databaseFile, join(bot.settings.dataDirectory, 'replaced-abcdef', 'stackowl.db'));
      renameSync(bot.settings.databaseFile, join(createTemporaryDirectory(), 'stackowl.db'));
    });
    expect(bot.store.subscribers.listIds()).toEqual([]);
  });

  test.each([
    ['is missing', (file) => rmSync(file)],
    ['is unreadable', (file) => writeFileSync(file, 'not a database, but long enough to have a header')],
    ['was recreated', (file) => void [rmSync(file), new Store(file).close()]],
    [
      'has format 1',
      (file) => void [rmSync(file), new Sqlite(file).exec(`${MIGRATIONS[0]}; PRAGMA user_version = 1`).close()],
    ],
  ])('are reported as unknown if the replaced database %s, and again at the next restore', async (_, alterDatabase) => {
    const { bot } = await startBotWithFollower();
    const backup = await createBackup(bot);
    expect(await restoreBackup(bot, backup, () => alterDatabase(bot.settings.databaseFile))).toMatch(UNKNOWN_ERASURES);
    expect(bot.store.subscribers.listIds()).toEqual(['a']);
    expect(await restoreBackup(bot, backup)).toMatch(UNKNOWN_ERASURES);
    expect(await restoreBackup(bot, await createBackup(bot))).not.toMatch(/unknown/);
  });
});

describe('deliveries', () => {
  test('a day-old backup repeats no card, offer, reminder or report, and reuses no ticket id', async () => {
    const team = await startTeam(2);
    await team.postQuestion(1);
    await team.tick(WEEK - DAY - HOUR);
    const backup = await createBackup(team);
    await team.runCommand(THIRD_MEMBER, 'team join', { profile: 'https://stackoverflow.com/users/1' });
    for (const id of [2, 3, 4]) await team.postQuestion(id);
    const [assigneeId] = team.listRecipients(2);
    await team.pressButton(assigneeId, team.listDms(assigneeId, 2)[0], /Claim|take/i);
    for (let step = 0; step < 5; step++) await team.tick(5 * HOUR);
    const listTickets = () => team.store.testConnection.db.prepare('SELECT * FROM tickets ORDER BY id').all();
    const [tickets, messageCount] = [listTickets(), countMessages(team)];
    const keys = team.store.testConnection.db.prepare('SELECT key FROM outbox').pluck().all().join();
    for (const kind of ['card:', 'offer:', 'reminder:', ':report:']) expect(keys).toContain(kind);

    await restoreBackup(team, backup);
    await team.tick();
    await team.tick();
    expect(countMessages(team)).toBe(messageCount);
    expect(listTickets()).toEqual(tickets);
    await team.postQuestion(5);
    expect([1, 2, 3, 4, 5].map((id) => team.listCards(id).length)).toEqual([1, 1, 1, 1, 1]);
  });

  test('a team that was disbanded after the backup resumes, and posts no card twice', async () => {
    const team = await startTeam(1);
    await team.postQuestion(1);
    const backup = await createBackup(team);
    await team.postQuestion(2);
    const getTicketId = (questionId) => team.store.teams.tickets.listByQuestion('stackoverflow', questionId)[0].id;
    const lastTicketId = getTicketId(2);
    await team.pressButton(MANAGER, await team.runCommand(MANAGER, 'team disband'), /Disband/);
    await team.tick();
    expect(team.getCard(1).buttons).toEqual([]);
    await restoreBackup(team, backup);
    await team.tick();
    await team.postQuestion(3);
    expect([1, 2, 3].map((id) => team.listCards(id).length)).toEqual([1, 1, 1]);
    expect(team.getCard(1).buttons).not.toEqual([]);
    expect(Math.min(getTicketId(2), getTicketId(3))).toBeGreaterThan(lastTicketId);
  });

  test('an in-doubt send is not repeated, and a message received after the backup is not replayed', async () => {
    const team = await startTeam(1);
    await team.sendDm(FIRST_MEMBER, 'follow kotlin');
    const backup = await createBackup(team);
    await team.sendDm(FIRST_MEMBER, 'status');
    team.discord.injectFault = ({ method, path }) =>
      /post/i.test(method) && path.endsWith('/messages') ? 'lost reply' : undefined;
    await team.postQuestion(1);
    team.discord.injectFault = () => undefined;
    expect(team.store.outbox.countPending()).toBeGreaterThan(0);
    const [messageCount, dmChannel] = [countMessages(team), team.store.outbox.dmChannels.get(FIRST_MEMBER)];
    await restoreBackup(team, backup);
    expect(team.store.outbox.dmChannels.get(FIRST_MEMBER)).toEqual(dmChannel);
    await team.tick(10 * MINUTE);
    expect([countMessages(team), team.store.outbox.countPending()]).toEqual([messageCount, 0]);
  });

  test('preferences roll back, while unsubscribes, new subscribers, alerts and counters do not', async () => {
    const { bot, askQuestion } = await startBotWithFollower();
    saveSubscriber(bot, 'unsubscriber');
    bot.store.state.set('host', 'operator');
    const backup = await createBackup(bot);
    saveSubscriber(bot, 'a', { rules: [] });
    saveSubscriber(bot, 'unsubscriber', { active: false });
    saveSubscriber(bot, 'new-subscriber');
    reportProblem(bot.services, 'example', 'An example problem.');
    bot.store.state.set('discord.identifiesPaidUntil', 123);
    askQuestion(1);
    await bot.tick();
    const { remaining } = bot.services.api.quota.getBudget();

    await restoreBackup(bot, backup);
    expect(bot.services.api.quota.getBudget().remaining).toBe(remaining);
    expect(bot.store.state.get('discord.identifiesPaidUntil')).toBe(123);
    bot.clock.advance(MINUTE);
    reportProblem(bot.services, 'example', 'An example problem.');
    askQuestion(2);
    await bot.tick();
    expect(['a', 'unsubscriber', 'new-subscriber'].map((id) => bot.listSentQuestionIds(id).flat().sort())).toEqual([
      [1, 2],
      [],
      [1, 2],
    ]);
    expect(bot.chat.listSentMessages('operator')).toHaveLength(1);
  });

  test.each(['corrupt posts', 'a revision reset'])(
    'are not repeated after %s in the replaced database',
    async (fault) => {
      const { bot, askQuestion } = await startBotWithFollower();
      saveSubscriber(bot, 'b');
      const backup = await createBackup(bot);
      if (fault === 'a revision reset')
        bot.store.testConnection.db.exec("DELETE FROM state WHERE key = 'subscribers.revision'");
      askQuestion(1);
      await bot.tick();
      const { db } = bot.store.testConnection;
      const rootPage = db.prepare("SELECT rootpage FROM sqlite_schema WHERE name = 'questions'").pluck().get();
      const pageSize = db.pragma('page_size', { simple: true });
      await restoreBackup(bot, backup, () => {
        if (fault !== 'corrupt posts') return;
        const descriptor = openSync(bot.settings.databaseFile, 'r+');
        writeSync(descriptor, Buffer.alloc(pageSize, 0xff), 0, pageSize, (rootPage - 1) * pageSize);
        closeSync(descriptor);
      });
      askQuestion(2);
      await bot.tick();
      expect(bot.listSentQuestionIds('a')).toEqual([[1], [2]]);
    },
  );

  test('any sequence of questions, outages, backups and restores delivers each question once', async () => {
    const actions = fc.constantFrom('ask', 'ask', 'tick', 'tick', 'outage', 'backup', 'restore');
    const steps = fc.array(fc.tuple(actions, fc.nat()), { minLength: 12, maxLength: 16 });
    const property = fc.asyncProperty(steps, fc.constantFrom('instant', 'daily'), async (sequence, delivery) => {
      const { bot, askQuestion } = await startBotWithFollower({ cap: 100, delivery });
      const backups = [await createBackup(bot)];
      const expectedIds = [];
      for (const [action, choice] of sequence) {
        if (action === 'ask' && expectedIds.length < 9) askQuestion(expectedIds.push(expectedIds.length + 1));
        if (action === 'tick') await bot.tick([MINUTE, 8 * HOUR][choice % 2]);
        if (action === 'outage' && !bot.chat.injectedFailures.delete('a'))
          bot.chat.injectedFailures.set('a', 'unknown');
        if (action === 'backup') backups.push(await createBackup(bot));
        if (action === 'restore') await restoreBackup(bot, backups[choice % backups.length]);
      }
      bot.chat.injectedFailures.clear();
      for (const seconds of [HOUR, DAY]) await bot.tick(seconds);
      await runPipeline(bot.services);
      expect(bot.listSentQuestionIds('a').flat().sort()).toEqual(expectedIds);
    });
    await fc.assert(property, { seed: 12, numRuns: 6, endOnFailure: true });
  });
});

test.each(['a successor', 'unrelated'])(
  'future timestamps in a replaced database that is %s do not delay delivery',
  async (kind) => {
    const { bot, askQuestion } = await startBotWithFollower();
    const backup = await createBackup(bot);
    const skewedClock = new ManualClock(bot.clock.now() + 30 * DAY);
    checkClock({ ...bot.services, clock: skewedClock });
    bot.store.sites.setCooldown('example', skewedClock.now() + MINUTE);
    if (kind === 'unrelated') bot.store.state.delete('subscribers.revision');
    await restoreBackup(bot, backup);
    expect(bot.store.sites.getCooldownEnd('example')).toBeLessThan(bot.clock.now() + HOUR);
    askQuestion(1);
    await bot.tick();
    expect(bot.listSentQuestionIds('a')).toEqual([[1]]);
  },
);

test('a removal from a team and a denied server persist after a restore', async () => {
  const team = await startTeam(2);
  const backup = await createBackup(team);
  await team.runCommand(MANAGER, 'team remove', { member: SECOND_MEMBER });
  team.store.testConnection.db.exec("INSERT INTO servers (id, status, removed_at) VALUES ('77', 'denied', 1)");
  const listAccessRows = () =>
    ['servers', 'team_removals'].map((table) => team.store.testConnection.db.prepare(`SELECT * FROM ${table}`).all());
  const expected = listAccessRows();
  expect(expected[1]).toHaveLength(1);
  await restoreBackup(team, backup);
  expect(listAccessRows()).toEqual(expected);
  expect(team.store.teams.listByMember(SECOND_MEMBER)).toEqual([]);
});

test('a restore keeps the changes since the backup if a team has moved to another channel', async () => {
  const team = await startTeam(2);
  const backup = await createBackup(team);
  const [{ id: teamId }] = team.store.teams.listByMember(FIRST_MEMBER);
  await team.runCommand(MANAGER, 'team remove', { member: SECOND_MEMBER });
  team.store.teams.update(teamId, { channelId: '4242' });
  await restoreBackup(team, backup);
  expect(team.store.teams.get(teamId).channelId).toBe('4242');
  expect(team.store.teams.listByMember(SECOND_MEMBER)).toEqual([]);
});

test('each table is either merged at a restore or listed here as rolled back', () => {
  const rolledBackTables = [
    ...['partitions', 'answers', 'coverage', 'histories', 'history_sequence', 'erased_profiles', 'pending_fetches'],
    ...['sites', 'tags', 'tag_names', 'absent_tags', 'tag_replacements'],
    // The next refused send records a block again.
    'delivery_blocks',
  ];
  const sources = [...globSync('src/store/restore/*.ts'), 'src/store/subscribers/erasures.ts']
    .map((file) => readFileSync(file, 'utf8'))
    .join();
  const db = new Sqlite(':memory:').exec(MIGRATIONS.join(''));
  const tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all();
  const isMerged = (table) => new RegExp(`(connection, '|main\\.|INTO |UPDATE )${table}\\b`).test(sources);
  expect(tables.filter((table) => isMerged(table) === rolledBackTables.includes(table))).toEqual([]);
});

test('backup warns about a target inside the data directory', async () => {
  const { bot } = await startBotWithFollower();
  const { dataDirectory } = bot.settings;
  expect(await runCommand(runBackupCommand, join(dataDirectory, 'monday'), dataDirectory)).toContain(
    'inside the data directory',
  );
  expect(await runCommand(runBackupCommand, join(createTemporaryDirectory(), 'monday'), dataDirectory)).not.toContain(
    'warning',
  );
});
