import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync, statSync, writeSync } from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { HOUR, ManualClock, MINUTE } from '../../src/core/time.ts';
import { erasePerson } from '../../src/daemon/erase.ts';
import { vacuumIfDue } from '../../src/daemon/vacuum.ts';
import { Store } from '../../src/store/store.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { createQuestion, NOON } from '../support/posts.ts';
import { FIRST_MEMBER, startTeam } from '../support/team.ts';

const ROW_COUNT = 20_000;

/** Inserts dialog states with `secure_delete` off, so that page splits leave stale copies, then deletes half with it on. */
function createFragmentedDatabase() {
  const services = { ...openDataDirectory(), clock: new ManualClock(NOON) };
  const { store, settings } = services;
  store.testConnection.db.pragma('secure_delete = OFF');
  store.transaction(() => {
    for (let step = 0; step < ROW_COUNT; step++) {
      const id = (step * 7919) % ROW_COUNT;
      store.subscribers.setDialogState(String(id), id % 2 ? 'retained' : 'erased-secret', 'x'.repeat(id % 300));
    }
  });
  store.testConnection.db.pragma('secure_delete = ON');
  store.testConnection.db.exec(
    "DELETE FROM dialog_state WHERE name = 'erased-secret'; PRAGMA wal_checkpoint(TRUNCATE)",
  );
  store.erasures.requestVacuum(NOON);
  const hasErasedBytes = () =>
    readdirSync(settings.dataDirectory).some((name) =>
      readFileSync(`${settings.dataDirectory}/${name}`).includes('erased-secret'),
    );
  return { ...services, hasErasedBytes };
}

function countDialogRows({ testConnection: connection }) {
  return connection.db.prepare('SELECT count(*) FROM dialog_state').pluck().get();
}

/** Runs `vacuumIfDue` in a child process, after the shell command `setup`. */
function spawnVacuum({ dataDirectory }, setup = 'true') {
  const script = `
    import { readSettings } from './src/config/settings.ts';
    import { vacuumIfDue } from './src/daemon/vacuum.ts';
    import { Store } from './src/store/store.ts';
    const settings = readSettings(process.env);
    const logger = { info() {}, warn() {}, error() {} };
    await vacuumIfDue({ settings, logger, store: new Store(settings.databaseFile), clock: { now: () => ${NOON} } }, { force: true });`;
  const child = spawn('sh', ['-c', `${setup} && exec "$0" --input-type=module -e "$1"`, process.execPath, script], {
    env: { ...process.env, STACKOWL_HOME: dataDirectory },
    stdio: 'inherit',
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

test('VACUUM removes the bytes that secure_delete left, while writes wait and the event loop runs', async () => {
  const services = createFragmentedDatabase();
  const { store, hasErasedBytes } = services;
  expect(hasErasedBytes()).toBe(true);
  const vacuumed = vacuumIfDue(services, { force: true });
  const writes = [];
  for (; store.writeLock.isHeldExclusively && writes.length < 20; await yieldToEventLoop()) {
    const name = `write ${writes.length}`;
    writes.push(store.writeLock.runShared(() => store.subscribers.setDialogState('writer', name, true)));
  }
  expect(writes.length).toBeGreaterThan(1);
  expect(await vacuumed).toBe(true);
  await Promise.all(writes);
  expect(hasErasedBytes()).toBe(false);
  expect(countDialogRows(store)).toBe(ROW_COUNT / 2 + writes.length);
  expect(await vacuumIfDue(services, { force: true })).toBe(false);
});

test('"delete me" leaves a database with pointer-map pages intact', async () => {
  const team = await startTeam(1);
  const { db } = team.store.testConnection;
  // With 2 KB pages, the second pointer-map page is under 1 MB into the file.
  db.exec('PRAGMA journal_mode = DELETE; PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; VACUUM');
  db.pragma('journal_mode = WAL');
  db.transaction(() => {
    for (let id = 0; id < ROW_COUNT; id++) team.store.subscribers.setDialogState(String(id), 'padding', 'x'.repeat(60));
  })();
  await team.pressButton(FIRST_MEMBER, await team.sendDm(FIRST_MEMBER, 'delete me'), 'Delete everything');
  expect(db.pragma('integrity_check', { simple: true })).toBe('ok');
  expect(await vacuumIfDue(team.daemon.services, { force: true })).toBe(true);
  expect(db.pragma('integrity_check', { simple: true })).toBe('ok');
  expect(readFileSync(team.settings.databaseFile).includes(FIRST_MEMBER)).toBe(false);
});

test('VACUUM waits for an idle bot, but at most 20 hours, and runs at most twice a day', async () => {
  const services = { ...openDataDirectory(), clock: new ManualClock(NOON) };
  const { store, clock } = services;
  const vacuumAfter = (seconds) => {
    clock.advance(seconds);
    return vacuumIfDue(services);
  };
  const eraseUser = () => store.transaction(() => erasePerson(store, 'someone', clock.now()));
  expect(await vacuumAfter(HOUR)).toBe(false);
  eraseUser();
  expect([await vacuumAfter(MINUTE), await vacuumAfter(9 * MINUTE)]).toEqual([false, true]);
  eraseUser();
  expect([await vacuumAfter(11 * HOUR), await vacuumAfter(HOUR)]).toEqual([false, true]);

  store.posts.enqueueForMatching('stackoverflow', 1);
  eraseUser();
  expect(await vacuumAfter(19 * HOUR)).toBe(false);
  eraseUser();
  expect(await vacuumIfDue(services, { force: true, signal: AbortSignal.abort() })).toBe(false);
  expect(await vacuumAfter(HOUR)).toBe(true);
  eraseUser();
  expect(await vacuumIfDue({ ...services, clock: new ManualClock(NOON) })).toBe(true);
});

test('rowids, stored order and a running scorer survive VACUUM', async () => {
  const team = await startTeam(3);
  const { store, clock } = team;
  const { db } = store.testConnection;
  await team.postQuestion(1);
  await team.postQuestion(2);
  await team.pressButton(FIRST_MEMBER, await team.sendDm(FIRST_MEMBER, 'delete me'), 'Delete everything');
  const tables = ['questions', 'answers', 'matches', 'subscriptions', 'team_members', 'team_topics'];
  const listRows = () => tables.map((table) => db.prepare(`SELECT rowid, * FROM ${table} ORDER BY rowid`).all());
  const rows = listRows();
  // The erasure left a gap, which renumbering would close.
  expect(rows[1][0].rowid).toBeGreaterThan(1);
  const question = createQuestion({ id: 3, tags: ['rust'], createdAt: clock.now() });
  const experts = [2, 3].map((profileId) => ({ profileId, interests: [] }));
  const computeScores = () => team.daemon.services.scorer.score('stackoverflow', question, experts);
  await computeScores();

  expect(await vacuumIfDue(team.daemon.services, { force: true })).toBe(true);
  expect(listRows()).toEqual(rows);
  store.posts.saveQuestion(
    'stackoverflow',
    { ...question, id: 4, ownerId: 2, createdAt: clock.now() - 1 },
    clock.now(),
  );
  const scores = await computeScores();
  expect(scores[0]).toBeGreaterThan(0);
  await team.restart();
  expect(await computeScores()).toEqual(scores);
});

test.skipIf(process.platform === 'win32')('a full disk during VACUUM loses no data, and is reported', async () => {
  const services = createFragmentedDatabase();
  const { store, settings, clock, hasErasedBytes } = services;
  // No file may grow past about 500 KB.
  await once(spawnVacuum(settings, 'ulimit -f 1000'), 'exit');
  expect(JSON.stringify(store.state.get('problem.database.vacuum'))).toMatch(/VACUUM.*failed.*free space/);
  expect([countDialogRows(store), await store.checkIntegrity()]).toEqual([ROW_COUNT / 2, undefined]);

  clock.advance(21 * HOUR);
  expect(await vacuumIfDue(services)).toBe(true);
  expect([store.state.get('problem.database.vacuum'), hasErasedBytes()]).toEqual([undefined, false]);
});

test.skipIf(process.platform === 'win32')('a kill during VACUUM loses no data and leaves no file', async () => {
  const services = createFragmentedDatabase();
  const { settings } = services;
  // Larger than the page cache, so that the WAL grows before the commit.
  services.store.state.set('padding', 'x'.repeat(30e6));
  services.store.close();
  const child = spawnVacuum(settings);
  const exited = once(child, 'exit');
  const getWalSize = () => statSync(`${settings.databaseFile}-wal`, { throwIfNoEntry: false })?.size ?? 0;
  while (child.exitCode === null && getWalSize() < 1e6) await yieldToEventLoop();
  child.kill('SIGKILL');
  const [exitCode] = await exited;
  // The VACUUM may finish before the kill, but must not fail.
  expect([null, 0]).toContain(exitCode);

  const store = new Store(settings.databaseFile);
  onTestFinished(() => store.close());
  expect([countDialogRows(store), await store.checkIntegrity()]).toEqual([ROW_COUNT / 2, undefined]);
  await vacuumIfDue({ ...services, store }, { force: true });
  expect(readdirSync(settings.dataDirectory).filter((name) => !name.startsWith('stackowl.db'))).toEqual([]);
  expect(services.hasErasedBytes()).toBe(false);
});

test('another connection that writes during VACUUM waits, and loses no writes', async () => {
  const services = createFragmentedDatabase();
  const otherStore = new Store(services.settings.databaseFile);
  onTestFinished(() => otherStore.close());
  expect(otherStore.testConnection.db.pragma('busy_timeout', { simple: true })).toBeGreaterThanOrEqual(HOUR * 1000);
  const vacuumed = vacuumIfDue(services, { force: true });
  let writeCount = 0;
  for (; services.store.writeLock.isHeldExclusively; await new Promise((resolve) => setTimeout(resolve, 5))) {
    otherStore.subscribers.setDialogState('writer', `write ${writeCount++}`, true);
  }
  expect(await vacuumed).toBe(true);
  expect(countDialogRows(otherStore)).toBe(ROW_COUNT / 2 + writeCount);
});

test('probeWrite reports a full or read-only database, but not a lock, and changes no data', () => {
  const { store, settings } = openDataDirectory();
  const { db } = store.testConnection;
  db.pragma(`max_page_count = ${db.pragma('page_count', { simple: true })}`);
  expect(store.probeWrite()).toMatch(/full/);
  db.exec('PRAGMA max_page_count = 100000; PRAGMA query_only = ON');
  expect(store.probeWrite()).toMatch(/readonly/);
  db.pragma('query_only = OFF');
  const listState = () => db.prepare('SELECT * FROM state').all();
  const state = listState();
  expect([store.probeWrite(), listState()]).toEqual([undefined, state]);
  const otherConnection = new Sqlite(settings.databaseFile).exec('BEGIN IMMEDIATE');
  onTestFinished(() => void otherConnection.close());
  expect(store.probeWrite()).toBeUndefined();
});

test('checkIntegrity finds a corrupt page that the open connection has cached', async () => {
  const { store, settings } = createFragmentedDatabase();
  const { db } = store.testConnection;
  expect(await store.checkIntegrity()).toBeUndefined();
  const pageSize = db.pragma('page_size', { simple: true });
  const rootPage = db.prepare("SELECT rootpage FROM sqlite_schema WHERE name = 'dialog_state'").pluck().get();
  const descriptor = openSync(settings.databaseFile, 'r+');
  writeSync(descriptor, Buffer.alloc(pageSize, 0xff), 0, pageSize, (rootPage - 1) * pageSize);
  closeSync(descriptor);
  expect(await store.checkIntegrity()).toMatch(/page|malformed/i);
});
