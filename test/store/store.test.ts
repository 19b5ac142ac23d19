import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DAY, MINUTE } from '../../src/core/time.ts';
import { pruneDatabase, runPipeline } from '../../src/daemon/pipeline.ts';
import { Store } from '../../src/store/store.ts';
import { createTemporaryDirectory, openDataDirectory } from '../support/data-directory.ts';
import { createAnswer, createQuestion, NOON } from '../support/posts.ts';
import { createRule, startTestBot } from '../support/test-bot.ts';

test('opening a non-database file throws an error with its path and does not modify it', () => {
  const file = join(createTemporaryDirectory(), 'stackowl.db');
  writeFileSync(file, 'not a database, but long enough to have a header');
  expect(() => new Store(file)).toThrow(`${file} is damaged`);
  expect(readFileSync(file, 'utf8')).toContain('not a database');
});

test.skipIf(process.platform === 'win32')(
  'a new data directory and its files are accessible only to their owner',
  () => {
    const dataDirectory = join(createTemporaryDirectory(), 'data');
    const store = new Store(join(dataDirectory, 'stackowl.db'));
    store.state.set('key', 'value');
    const modes = [dataDirectory, ...readdirSync(dataDirectory).map((name) => join(dataDirectory, name))].map(
      (path) => statSync(path).mode & 0o777,
    );
    store.close();
    expect(modes).toEqual([0o700, 0o600, 0o600, 0o600]);
  },
);

test('SQLITE_FULL at any pipeline step causes no lost or duplicate DM', async () => {
  const bot = await startTestBot();
  bot.subscribe('a', { rules: [createRule('follow', 'acme')], cap: 100, picks: false });
  const questionIds = Array.from({ length: 60 }, (_, index) => index + 1);
  for (const id of questionIds) bot.fakeApi.postQuestion({ id, tags: ['acme'], body: 'word '.repeat(600) });
  const { db } = bot.store.testConnection;
  const errorCodes = [];
  // Raises the limit by one page per run, so that SQLITE_FULL occurs at each write that grows the file.
  for (
    let pageCount = db.pragma('page_count', { simple: true });
    bot.chat.sentMessages.length < questionIds.length && errorCodes.length < 200;
    pageCount++
  ) {
    db.pragma(`max_page_count = ${pageCount}`);
    bot.clock.advance(MINUTE);
    errorCodes.push(
      await runPipeline(bot.services).then(
        () => 'none',
        ({ code }) => code,
      ),
    );
  }
  expect(new Set(errorCodes)).toEqual(new Set(['SQLITE_FULL', 'none']));
  expect(
    bot
      .listSentQuestionIds('a')
      .flat()
      .sort((a, b) => a - b),
  ).toEqual(questionIds);
  expect(bot.store.runQuickCheck()).toBeUndefined();
});

test('row counts reach a steady state with regular pruning', async () => {
  const bot = await startTestBot();
  bot.subscribe('a', { rules: [createRule('follow', 'acme')], picks: false });
  const { db } = bot.store.testConnection;
  const tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all();
  const countRowsAfterSteps = async (stepCount) => {
    for (let step = 0; step < stepCount; step++) {
      bot.clock.advance(10 * DAY);
      for (const tag of ['acme', 'other'])
        bot.fakeApi.postQuestion({ id: bot.fakeApi.getSite('stackoverflow').countQuestions() + 1, tags: [tag] });
      await bot.tick();
      await pruneDatabase(bot.services);
    }
    return tables.map((table) => [table, db.prepare(`SELECT count(*) FROM ${table}`).pluck().get()]);
  };
  const expectedRowCounts = await countRowsAfterSteps(40);
  expect(await countRowsAfterSteps(20)).toEqual(expectedRowCounts);
  expect(bot.chat.sentMessages).toHaveLength(60);
});

test('the posts of an erased history are deleted in batches, unless the profile is linked again', async () => {
  const { store } = openDataDirectory();
  const site = 'stackoverflow';
  store.transaction(() => {
    for (const ownerId of [42, 43]) {
      store.histories.create(site, ownerId, 'name', NOON);
      for (let id = ownerId * 1000; id < ownerId * 1000 + 400; id++) {
        store.posts.saveQuestion(site, createQuestion({ id, ownerId: id % 2 ? ownerId : 1 }), NOON);
        if (id % 2 === 0) store.posts.saveAnswer(site, createAnswer({ id, questionId: id, ownerId }));
      }
      store.histories.deleteIfUnlinked(site, ownerId);
    }
  });
  const remainingAnswerCount = store.histories.countAnswers(site, 43);
  expect(remainingAnswerCount).toBeGreaterThan(0);
  store.histories.create(site, 43, 'name', NOON);
  await store.histories.deleteErasedPosts();
  const countRows = (fromClause) => store.testConnection.db.prepare(`SELECT count(*) FROM ${fromClause}`).pluck().get();
  expect(['questions WHERE id < 43000', 'erased_profiles', 'answers'].map(countRows)).toEqual([
    0,
    0,
    remainingAnswerCount,
  ]);
});

test('listHistoryChanges returns only the histories changed since the given sequence number', () => {
  const { corpus, histories } = openDataDirectory().store;
  let sequenceNumber = 0;
  const readChanges = () => {
    const changes = corpus.listHistoryChanges('physics', sequenceNumber);
    sequenceNumber = changes.sequenceNumber;
    return [changes.changed.map(({ profileId }) => profileId), changes.remaining];
  };
  for (const profileId of [1, 2, 3]) histories.create('physics', profileId, 'name', NOON);
  expect(readChanges()).toEqual([[1, 2, 3], undefined]);
  histories.create('math', 1, 'name', NOON);
  histories.extendFetchedRange('physics', 1, {});
  expect(readChanges()).toEqual([[], undefined]);
  histories.incrementRevision('physics', 2);
  histories.extendFetchedRange('physics', 3, { since: 0 });
  expect(readChanges()).toEqual([[2, 3], undefined]);
  histories.deleteIfUnlinked('physics', 2);
  expect(readChanges()).toEqual([[], new Set([1, 3])]);
  expect(readChanges()).toEqual([[], undefined]);
});
