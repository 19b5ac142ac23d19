import { describe, expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { DEFAULT_TIMEOUTS } from '../../src/domain/team.ts';
import { NOON } from '../support/posts.ts';
import { createRule, range, startTestBot } from '../support/test-bot.ts';

const site = 'stackoverflow';
const OLD_TAG = 'quill-flow';
const NEW_TAG = 'quill-pipeline';

/** Subscriber `a` follows `OLD_TAG`. Question 1 has that tag, and the synonym list has been read to its end. */
async function startBot(key, settings = {}) {
  const bot = await startTestBot(NOON, { STACKEXCHANGE_KEY: key });
  bot.subscribe('a', { rules: [createRule('follow', OLD_TAG)], picks: false, ...settings });
  const postQuestion = (id, tag, fields = {}) => bot.fakeApi.postQuestion({ id, tags: [tag], ...fields });
  postQuestion(1, OLD_TAG);
  await bot.runFor(HOUR);
  return {
    bot,
    postQuestion,
    fakeSite: bot.fakeApi.getSite(site),
    listReceivedIds: (id = 'a') => bot.listSentQuestionIds(id).flat(),
  };
}

describe.each([
  ['with a key', 'test-key'],
  ['without a key', ''],
])('%s', (_, key) => {
  test.each([false, true])('a new synonym applies at the next poll (target cached: %s)', async (isCached) => {
    const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot(key);
    if (isCached) bot.store.tags.recordSeen(site, [NEW_TAG]);
    fakeSite.synonyms.set(OLD_TAG, NEW_TAG);
    postQuestion(2, NEW_TAG);
    await bot.tick(10 * MINUTE);
    expect(listReceivedIds()).toEqual([1, 2]);
  });

  test('a synonym that is not among the newest is found within 7 hours', async () => {
    const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot(key);
    fakeSite.synonyms.set(OLD_TAG, NEW_TAG);
    for (const index of range(1, 150)) fakeSite.synonyms.set(`alias-${index}`, 'java');
    postQuestion(2, NEW_TAG);
    await bot.runFor(7 * HOUR, HOUR);
    expect(listReceivedIds()).toEqual([1, 2]);
  });

  test('a rename without a synonym is inferred from the stored questions', async () => {
    const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot(key);
    fakeSite.mergeTag(OLD_TAG, NEW_TAG);
    postQuestion(2, NEW_TAG);
    await bot.runFor(7 * HOUR, HOUR);
    expect(listReceivedIds()).toEqual([1, 2]);
  });
});

test('a tag that editors remove is not replaced by the tag that they chose', async () => {
  const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot('test-key');
  postQuestion(2, 'python');
  await bot.runFor(HOUR);
  fakeSite.updateQuestion(1, { tags: ['python'] });
  await bot.tick();
  fakeSite.mergeTag(OLD_TAG, 'python');
  await bot.runFor(7 * HOUR, HOUR);
  expect(listReceivedIds()).toEqual([1]);
});

test('a deferred question that still has the old tag is delivered', async () => {
  const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot('test-key', { delivery: 'daily' });
  fakeSite.synonyms.set(OLD_TAG, NEW_TAG);
  postQuestion(2, NEW_TAG);
  await bot.runFor(DAY, 3 * HOUR);
  expect(listReceivedIds().sort()).toEqual([1, 2]);
});

test('an ignore rule and a team topic follow a chain of synonyms', async () => {
  const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot('test-key');
  const { teams } = bot.store;
  bot.subscribe('b', { rules: [createRule('follow', 'quill*'), createRule('ignore', OLD_TAG)], picks: false });
  const team = teams.create({ serverId: '1', channelId: '2', ...DEFAULT_TIMEOUTS, reportAt: NOON + 7 * DAY });
  teams.setTopics(team.id, [{ ...createRule('follow', OLD_TAG), site, since: NOON }]);
  bot.services.settings = { ...bot.settings, servers: ['1'] };
  fakeSite.synonyms.set(OLD_TAG, 'quill-stream').set('quill-stream', NEW_TAG);
  postQuestion(2, NEW_TAG);
  postQuestion(3, 'quill-editor');
  await bot.tick();
  expect(listReceivedIds('b')).toEqual([3]);
  expect(teams.tickets.listByQuestion(site, 2)).toMatchObject([{ teamId: team.id, backlog: false }]);
});

test('a forced pipeline run applies a synonym immediately', async () => {
  const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot('');
  for (const id of range(10, 20)) {
    postQuestion(id, `unseen-${id}`);
    await bot.tick(8 * MINUTE);
  }
  fakeSite.synonyms.set(OLD_TAG, NEW_TAG);
  postQuestion(2, NEW_TAG);
  bot.restart();
  await runPipeline(bot.services, { force: true });
  expect(listReceivedIds()).toEqual([1, 2]);
});

test('without a key, a day of unseen tags uses under 10% of the quota and misses no question', async () => {
  const { bot, postQuestion, fakeSite, listReceivedIds } = await startBot('');
  for (const id of range(100, 171)) {
    postQuestion(id, `unseen-${id}`);
    if (id === 150) {
      fakeSite.synonyms.set(OLD_TAG, NEW_TAG);
      postQuestion(2, NEW_TAG);
    }
    await bot.tick(20 * MINUTE);
  }
  expect(listReceivedIds()).toEqual([1, 2]);
  expect(bot.fakeApi.listRequests('/tags/synonyms').length).toBeLessThan(30);
  expect(bot.fakeApi.violations).toEqual([]);
});
