import { expect, test } from 'vitest';
import { DAY, HOUR, MINUTE, WEEK } from '../../src/core/time.ts';
import { runBackgroundSync, runMatching } from '../../src/daemon/pipeline.ts';
import { flattenRichText } from '../../src/domain/message.ts';
import { explainQuestion } from '../../src/matching/explain.ts';
import { suggestQuestions } from '../../src/matching/suggest.ts';
import { refreshBacklog } from '../../src/sync/backlog.ts';
import { fetchHistory } from '../../src/sync/history-subscribe.ts';
import { NOON } from '../support/posts.ts';
import { createRule, range, startBotWithFollower, startTestBot } from '../support/test-bot.ts';

test.each([
  ['at subscription', true],
  ['in the background', false],
])(
  "the first subscriber's threshold on a high-traffic site is accurate when their history is fetched %s",
  async (_, isFetchedAtSubscription) => {
    const bot = await startTestBot();
    // Profile 7 has answered every rust question and one linux question.
    for (const id of range(1, 300)) {
      const createdAt = NOON - (301 - id) * 15 * MINUTE;
      bot.fakeApi.postQuestion({ id, tags: [id % 10 === 0 ? 'rust' : 'linux'], createdAt });
      if (id % 10 === 0 || id === 1) bot.fakeApi.postAnswer({ id: 1000 + id, questionId: id, ownerId: 7, createdAt });
    }
    await refreshBacklog(bot.services, 'stackoverflow');
    if (isFetchedAtSubscription) await fetchHistory(bot.services, 'stackoverflow', 7);
    bot.subscribe('a', { profileId: 7 });
    await bot.tick();
    await runBackgroundSync(bot.services);
    for (const id of range(2001, 2010)) {
      bot.fakeApi.postQuestion({ id, tags: [id === 2010 ? 'rust' : 'linux'] });
      await bot.tick(15 * MINUTE);
    }
    expect(
      bot
        .listSentQuestionIds('a')
        .flat()
        .filter((id) => id !== 2010),
    ).toEqual([]);
    const getMeanScore = () => bot.services.subscriberCache.get('a').histogram.getMean();
    const initialMeanScore = getMeanScore();
    bot.restart();
    await bot.tick();
    expect(initialMeanScore / getMeanScore()).toBeCloseTo(1, 0);
  },
);

test('outbox entries delayed by a chat outage are re-evaluated against the rules', async () => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower();
  bot.chat.injectedFailures.set('a', 'unknown');
  askQuestion(1, { tags: ['acme', 'php'] });
  askQuestion(2);
  askQuestion(3);
  await bot.tick();
  bot.updateSubscriber('a', { rules: [createRule('follow', 'acme'), createRule('ignore', 'php')] });
  updateQuestion(2, { closedAt: bot.clock.now() });
  bot.chat.injectedFailures.clear();
  await bot.tick(HOUR);
  expect(bot.listSentQuestionIds('a')).toEqual([[3]]);
});

test('the cap applies to the messages sent after a long chat outage', async () => {
  const { bot, askQuestion } = await startBotWithFollower({ cap: 4 });
  bot.chat.injectedFailures.set('a', 'throttled');
  for (const id of range(1, 30)) {
    askQuestion(id);
    await bot.tick(HOUR);
  }
  bot.chat.injectedFailures.clear();
  await bot.runFor(2 * HOUR);
  expect(bot.chat.sentMessages.filter(({ key }) => key.startsWith('question:'))).toHaveLength(4);
});

test('a message enqueued before a long shutdown is not sent after the restart', async () => {
  const { bot, askQuestion } = await startBotWithFollower();
  askQuestion(1);
  bot.clock.advance(MINUTE);
  await runMatching(bot.services, {});
  const explanation = await explainQuestion(
    bot.services,
    bot.store.subscribers.get('a'),
    'stackoverflow',
    askQuestion(1),
  );
  expect(flattenRichText(explanation).at(-1)).toContain('on its way');
  bot.restart();
  await bot.tick(5 * DAY);
  expect(bot.listSentQuestionIds('a')).toEqual([]);
});

test('no edit is attempted on a message past the outbox retention', async () => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower();
  askQuestion(1);
  await bot.tick();
  await bot.runFor(40 * DAY, 20 * DAY);
  updateQuestion(1, { closedAt: bot.clock.now(), title: 'Edited, and closed' });
  await bot.tick();
  expect(bot.store.posts.getQuestion('stackoverflow', 1).closedAt).not.toBeNull();
  expect(bot.logs.filter((line) => line.includes('not delivered'))).toEqual([]);
});

test('a question that the subscriber has answered does not consume the cap', async () => {
  const { bot, askQuestion } = await startBotWithFollower({ cap: 1, profileId: 7 });
  askQuestion(1, { tags: ['acme'] });
  askQuestion(2, { tags: ['acme', 'other', 'third'] });
  bot.fakeApi.postAnswer({ id: 10, questionId: 1, ownerId: 7 });
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([[2]]);
});

test('two sites produce one catch-up digest when a backoff separates their polls', async () => {
  const { bot, askQuestion } = await startBotWithFollower();
  const subscriber = bot.store.subscribers.get('a');
  bot.fakeApi.getSite('serverfault');
  bot.store.subscribers.save({
    ...subscriber,
    subscriptions: [...subscriber.subscriptions, { ...subscriber.subscriptions[0], site: 'serverfault' }],
  });
  await bot.tick();
  askQuestion(1);
  bot.fakeApi.postQuestion({ id: 2, tags: ['acme'] }, 'serverfault');
  bot.fakeApi.queueFault({ backoff: 10 }, { method: '/questions' });
  await bot.tick(6 * HOUR);
  await bot.runFor(3 * MINUTE, MINUTE);
  expect(bot.listSentQuestionIds('a').map((ids) => ids.toSorted())).toEqual([[1, 2]]);
});

test('a failing recheck is retried with increasing backoff', async () => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower({ pausedUntil: NOON + HOUR });
  askQuestion(1);
  await bot.tick();
  updateQuestion(1, { deleted: true });
  bot.fakeApi.queueFault({ error: 503 }, { method: '/questions/{ids}', times: 1000 });
  bot.clock.advance(HOUR);
  for (const _ of range(1, 60)) await bot.tick();
  expect(bot.fakeApi.listRequests('/questions/{ids}').length).toBeLessThan(9);
  expect(bot.listSentQuestionIds('a')).toEqual([]);
});

test('backlog digests include every open question exactly once', async () => {
  const bot = await startTestBot();
  for (const id of range(1, 40)) bot.fakeApi.postQuestion({ id, tags: ['acme'], createdAt: NOON - id * HOUR });
  bot.subscribe('a', { rules: [createRule('follow', 'acme')] });
  await bot.runFor(30 * WEEK, WEEK / 2);
  expect(
    bot
      .listSentQuestionIds('a')
      .flat()
      .sort((a, b) => a - b),
  ).toEqual(range(1, 40));
});

/** Subscribes profile 7, which has answered every rust question on a site of mostly unanswered linux questions. */
async function startBotWithRustExpert(notificationSettings = {}) {
  const bot = await startTestBot();
  for (const id of range(1, 300)) {
    const createdAt = NOON - (301 - id) * 15 * MINUTE;
    bot.fakeApi.postQuestion({ id, tags: [id % 30 === 0 ? 'rust' : 'linux'], createdAt });
    if (id % 30 === 0) bot.fakeApi.postAnswer({ id: 1000 + id, questionId: id, ownerId: 7, createdAt });
  }
  await refreshBacklog(bot.services, 'stackoverflow');
  await fetchHistory(bot.services, 'stackoverflow', 7);
  bot.subscribe('a', { profileId: 7, ...notificationSettings });
  await bot.tick();
  return bot;
}

test('a burst of relevant questions in one poll does not exceed the target under a high cap', async () => {
  const bot = await startBotWithRustExpert({ target: 10, cap: 100 });
  for (const id of range(2001, 2060)) bot.fakeApi.postQuestion({ id, tags: ['rust'] });
  await bot.tick(15 * MINUTE);
  expect(bot.listSentQuestionIds('a').length).toBeGreaterThan(0);
  expect(bot.listSentQuestionIds('a').length).toBeLessThanOrEqual(10);
});

test("suggestQuestions ranks a question on the expert's tag first, even if it predates all their answers", async () => {
  const bot = await startBotWithRustExpert();
  bot.fakeApi.postQuestion({ id: 2000, tags: ['rust'], createdAt: NOON - 5 * DAY });
  await refreshBacklog(bot.services, 'stackoverflow', 'rust');
  const [topSuggestion] = await suggestQuestions(bot.services, bot.store.subscribers.get('a'));
  expect(topSuggestion.question.id).toBe(2000);
});
