import { describe, expect, test } from 'vitest';
import { renderPlainText } from '../../src/chat/terminal/render.ts';
import { DAY, HOUR, MINUTE, WEEK } from '../../src/core/time.ts';
import { runDailyMaintenance, runMatching } from '../../src/daemon/pipeline.ts';
import { setOperatorId } from '../../src/delivery/alerts.ts';
import { PAUSED_UNTIL_RESUMED } from '../../src/domain/notification-settings.ts';
import { explainQuestion } from '../../src/matching/explain.ts';
import { withScoringFallback } from '../../src/matching/guarded-scorer.ts';
import { fetchHistory } from '../../src/sync/history-subscribe.ts';
import { NOON } from '../support/posts.ts';
import { createRule, range, startBotWithFollower, startTestBot } from '../support/test-bot.ts';

const renderText = (message) => renderPlainText(message, NOON);

/**
 * Subscribes profile 7 as `a`, after creating its history. `answeredCounts` and `unansweredCounts` map
 * space-separated tags to the number of questions that the profile has and has not answered.
 */
async function subscribeExpert(bot, answeredCounts, unansweredCounts, options = {}) {
  const expandCounts = (counts, isAnswered) =>
    Object.entries(counts).flatMap(([tags, count]) => Array(count).fill({ tags, isAnswered }));
  let id = 1000;
  for (const { tags, isAnswered } of [
    ...expandCounts(answeredCounts, true),
    ...expandCounts(unansweredCounts, false),
  ]) {
    id++;
    const createdAt = NOON - DAY - ((id * 7919) % 2000) * HOUR;
    bot.fakeApi.postQuestion({ id, tags: tags.split(' '), createdAt });
    if (isAnswered)
      bot.fakeApi.postAnswer({ id: id + 100_000, questionId: id, ownerId: 7, createdAt: createdAt + HOUR });
  }
  await fetchHistory(bot.services, 'stackoverflow', 7);
  bot.subscribe('a', { profileId: 7, ...options });
  await bot.tick();
}

describe('eligibility', () => {
  test('excludes closed, locked, own, answered, ignored and pre-subscription questions', async () => {
    const bot = await startTestBot();
    bot.subscribe('a', { rules: [createRule('follow', 'acme'), createRule('ignore', 'php*')], profileId: 7 });
    await bot.tick();
    const askQuestion = (id, fields = {}) => bot.fakeApi.postQuestion({ id, tags: ['acme'], ...fields });
    askQuestion(1, { closedAt: bot.clock.now() });
    askQuestion(2, { locked: true });
    askQuestion(3, { ownerId: 7 });
    askQuestion(4);
    bot.fakeApi.postAnswer({ id: 40, questionId: 4, ownerId: 7 });
    askQuestion(5, { tags: ['acme', 'php-8'] });
    askQuestion(6, { createdAt: NOON - MINUTE });
    bot.fakeApi.getSite('stackoverflow').updateQuestion(6, { title: 'Edited, but asked before the subscription' });
    askQuestion(7, { score: -5, acceptedAnswerId: 70 });
    bot.fakeApi.postAnswer({ id: 70, questionId: 7, ownerId: 8 });
    await bot.tick();
    expect(bot.listSentQuestionIds('a')).toEqual([[7]]);
  });

  test('excludes downvoted, accepted and unrelated questions from picks', async () => {
    const bot = await startTestBot();
    await subscribeExpert(bot, { rust: 20 }, { php: 60 });
    bot.fakeApi.postQuestion({ id: 1, tags: ['rust'], score: -2 });
    bot.fakeApi.postQuestion({ id: 2, tags: ['rust'], acceptedAnswerId: 20, answerCount: 1 });
    bot.fakeApi.postQuestion({ id: 3, tags: ['php'] });
    bot.fakeApi.postQuestion({ id: 4, tags: ['rust'], score: -1 });
    await bot.tick();
    expect(bot.listSentQuestionIds('a')).toEqual([[4]]);
  });

  test('sends no duplicates across edits, retags and restarts', async () => {
    const { bot, askQuestion, updateQuestion } = await startBotWithFollower({
      rules: [createRule('follow', 'acme'), createRule('follow', 'acme-cli')],
    });
    askQuestion(1);
    askQuestion(2, { tags: ['acme-cli'] });
    askQuestion(3, { tags: ['acme-cli', 'acme'] });
    askQuestion(4, { tags: ['python'] });
    await bot.tick();
    bot.restart();
    await bot.tick(40 * MINUTE);
    updateQuestion(1, { tags: ['acme-cli'] });
    updateQuestion(4, { tags: ['python', 'acme'] });
    await bot.runFor(HOUR);
    expect(bot.listSentQuestionIds('a').toSorted()).toEqual([[1], [2], [3], [4]]);
  });

  test('cancels an enqueued message after an ignore rule is added or the question is closed', async () => {
    const { bot, askQuestion, updateQuestion } = await startBotWithFollower();
    askQuestion(1, { tags: ['acme', 'php'] });
    askQuestion(2);
    askQuestion(3);
    bot.clock.advance(MINUTE);
    await runMatching(bot.services, {});
    expect(bot.store.outbox.countPending()).toBe(3);
    bot.updateSubscriber('a', { rules: [createRule('follow', 'acme'), createRule('ignore', 'php')] });
    updateQuestion(2, { closedAt: bot.clock.now() });
    await bot.tick();
    expect(bot.listSentQuestionIds('a')).toEqual([[3]]);
  });
});

test("the API's `is_answered` affects neither the unanswered filter nor the accepted label", async () => {
  const { bot, askQuestion } = await startBotWithFollower();
  bot.subscribe('b', { rules: [createRule('follow', 'acme')], picks: false, unansweredAfter: MINUTE });
  askQuestion(1, { answerCount: 2 });
  askQuestion(2, { answerCount: 1 });
  askQuestion(3);
  const rewrite = ({ items }) => items.map((item) => Object.assign(item, { is_answered: item.question_id === 2 }));
  bot.fakeApi.queueFault({ rewrite }, { method: /^\/questions(\/\{ids\})?$/, times: 100 });
  await bot.runFor(3 * MINUTE, MINUTE);
  expect(bot.listSentQuestionIds('b')).toEqual([[3]]);
  expect(bot.listSentQuestionIds('a').toSorted()).toEqual([[1], [2], [3]]);
  expect(bot.chat.sentMessages.map(({ message }) => renderText(message)).join()).not.toContain('accepted');
});

test('a high-scoring question reaches 101 subscribers within two minutes of appearing in the API', async () => {
  const bot = await startTestBot();
  await subscribeExpert(bot, { rust: 20 }, { php: 60 });
  bot.fakeApi.getSite('serverfault');
  for (const id of range(1, 199)) bot.subscribe(`${id}`, id % 2 ? { profileId: 7 } : { site: 'serverfault' });
  await bot.tick();
  await bot.tick(5);
  bot.fakeApi.postQuestion({ id: 1, tags: ['rust'] });
  for (const _ of range(1, 23)) await bot.tick(5);
  expect(bot.chat.sentMessages).toHaveLength(101);
});

test('a closed question is sent when it is reopened', async () => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower();
  askQuestion(1, { closedAt: bot.clock.now() });
  await bot.tick();
  updateQuestion(1, { closedAt: null, body: 'Now with an example.' });
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([[1]]);
});

test("with a cap of 1, the pick is on the expert's most specific tag, and its explanation names the tag", async () => {
  const bot = await startTestBot();
  await subscribeExpert(
    bot,
    { 'ios swift': 200, 'core-audio': 8 },
    { 'ios swift': 3000, 'core-audio': 12 },
    { cap: 1 },
  );
  bot.fakeApi.postQuestion({ id: 1, tags: ['ios', 'swift'] });
  bot.fakeApi.postQuestion({ id: 2, tags: ['core-audio'] });
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([[2]]);
  expect(renderText(bot.chat.sentMessages[0].message)).toMatch(/Why you: .*core-audio/);
});

test('a DM contains the title, tags, site, author, age, URL and explanation', async () => {
  const { bot, askQuestion } = await startBotWithFollower();
  askQuestion(1, { title: 'Why is <T> & U?', ownerName: 'user42', body: '<p>It fails.</p><pre>long listing</pre>' });
  await bot.tick(5 * MINUTE);
  const renderedText = renderPlainText(bot.chat.sentMessages[0].message, bot.clock.now());
  for (const expectedText of ['Why is <T> & U?', 'acme', 'Stack Overflow', 'user42', '5 minutes ago', 'It fails.']) {
    expect(renderedText).toContain(expectedText);
  }
  expect(renderedText).toContain('https://stackoverflow.com/q/1');
  expect(renderedText).toContain('you follow acme');
  expect(renderedText).not.toContain('long listing');
});

test('follows over the cap are deferred to one daily digest', async () => {
  const { bot, askQuestion } = await startBotWithFollower({ cap: 5 });
  for (const id of range(1, 30)) {
    askQuestion(id);
    await bot.tick(10 * MINUTE);
  }
  expect(bot.listSentQuestionIds('a')).toEqual(range(1, 5).map((id) => [id]));
  await bot.runFor(DAY, HOUR);
  expect(bot.listSentQuestionIds('a').map((ids) => ids.length)).toEqual([1, 1, 1, 1, 1, 10]);
  expect(renderText(bot.chat.sentMessages[5].message)).toContain('Past your daily cap: 25 questions');
});

test.each([
  ['a day without a DST transition', '2026-06-01T20:30Z', '2026-06-02T05:00Z'],
  ['the day that DST starts', '2026-03-28T21:30Z', '2026-03-29T05:00Z'],
  ['the day that DST ends', '2026-10-24T20:30Z', '2026-10-25T06:00Z'],
])('one rechecked digest is sent at the end of quiet hours on %s', async (_, startTime, quietHoursEnd) => {
  const notificationSettings = { timeZone: 'Europe/Berlin', quietHours: { from: 22 * 60, to: 7 * 60 } };
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower(
    notificationSettings,
    Date.parse(startTime) / 1000,
  );
  for (const id of [1, 2, 3]) {
    askQuestion(id);
    await bot.tick(HOUR);
  }
  updateQuestion(2, { acceptedAnswerId: 20 });
  await bot.runFor(Date.parse(quietHoursEnd) / 1000 - 1 - bot.clock.now());
  expect(bot.listSentQuestionIds('a')).toEqual([]);
  await bot.tick(1);
  expect(bot.listSentQuestionIds('a')).toEqual([[1, 3]]);
});

test('after downtime, one catch-up digest lists the questions that are still open', async () => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower();
  askQuestion(1);
  await bot.tick();
  for (const id of range(2, 9)) {
    bot.clock.advance(40 * MINUTE);
    askQuestion(id);
  }
  for (const id of [3, 5, 7]) updateQuestion(id, { closedAt: bot.clock.now() });
  bot.restart();
  await bot.tick(40 * MINUTE);
  askQuestion(10);
  await bot.tick();
  expect(bot.listSentQuestionIds('a').map((ids) => ids.toSorted())).toEqual([[1], [2, 4, 6, 8, 9], [10]]);
});

test('a catch-up digest is one message when its poll fails partway', async () => {
  const { bot, askQuestion } = await startBotWithFollower();
  for (const id of range(1, 150)) {
    bot.clock.advance(2 * MINUTE);
    askQuestion(id, { tags: [id % 50 === 0 ? 'acme' : 'other'] });
  }
  bot.fakeApi.queueFault({ rewrite: () => {} }, { method: '/questions' });
  bot.fakeApi.queueFault({ error: 503 }, { method: '/questions' });
  await bot.tick(HOUR);
  expect(bot.store.matches.listPending('a')).toHaveLength(2);
  await bot.runFor(5 * MINUTE, MINUTE);
  expect(bot.listSentQuestionIds('a').map((ids) => ids.length)).toEqual([3]);
});

test('a scoring failure does not block follows, and notifies the operator once', async () => {
  const { bot, askQuestion } = await startBotWithFollower();
  setOperatorId(bot.store, 'operator');
  const failingScorer = { ...bot.services.scorer, score: () => Promise.reject(new Error('no score')) };
  bot.services.scorer = withScoringFallback(failingScorer, bot.services);
  askQuestion(1);
  askQuestion(2);
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([[1], [2]]);
  expect(bot.chat.listSentMessages('operator')).toHaveLength(1);
});

test('unansweredAfter delays questions and sends only those that are still unanswered', async () => {
  const { bot, askQuestion } = await startBotWithFollower({ unansweredAfter: DAY });
  askQuestion(1);
  askQuestion(2);
  await bot.runFor(3 * HOUR, HOUR);
  bot.fakeApi.postAnswer({ id: 20, questionId: 2, ownerId: 8 });
  await bot.runFor(21 * HOUR - 1, HOUR);
  expect(bot.listSentQuestionIds('a')).toEqual([]);
  await bot.tick(1);
  expect(bot.listSentQuestionIds('a')).toEqual([[1]]);
});

test.each([
  ['daily', 21 * HOUR],
  ['weekly', WEEK - 3 * HOUR],
])('a %s digest is sent at 09:00 and no earlier', async (delivery, delaySeconds) => {
  const { bot, askQuestion } = await startBotWithFollower({ delivery });
  askQuestion(1);
  askQuestion(2);
  await bot.tick();
  await bot.tick(NOON + delaySeconds - 1 - bot.clock.now());
  expect(bot.listSentQuestionIds('a')).toEqual([]);
  await bot.tick(1);
  expect(bot.listSentQuestionIds('a').map((ids) => ids.toSorted())).toEqual([[1, 2]]);
});

test('a pause defers follows, and resuming sends those that have not expired', async () => {
  const { bot, askQuestion } = await startBotWithFollower({ pausedUntil: PAUSED_UNTIL_RESUMED });
  askQuestion(1);
  await bot.tick();
  await bot.tick(3 * DAY);
  askQuestion(2);
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([]);
  bot.updateSubscriber('a', { pausedUntil: null });
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([[2]]);
});

test('deferred matches are postponed while their recheck fails', async () => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower({ pausedUntil: NOON + 3 * HOUR });
  askQuestion(1);
  askQuestion(2);
  await bot.tick();
  updateQuestion(1, { deleted: true });
  bot.fakeApi.queueFault({ error: 503 }, { times: 1000 });
  await bot.tick(3 * HOUR);
  expect(bot.listSentQuestionIds('a')).toEqual([]);
  bot.fakeApi.clearFaults();
  await bot.tick(10 * MINUTE);
  expect(bot.listSentQuestionIds('a')).toEqual([[2]]);
});

test.each([
  [{ closedAt: NOON, closedReason: 'Duplicate' }, 'Closed: Duplicate'],
  [{ deleted: true }, 'Deleted'],
  [{ acceptedAnswerId: 10 }, 'Has an accepted answer'],
])('a sent DM is edited instead of resent after the question changes to %o', async (changedFields, expectedLabel) => {
  const { bot, askQuestion, updateQuestion } = await startBotWithFollower();
  askQuestion(1);
  await bot.tick();
  await bot.tick(10 * MINUTE);
  updateQuestion(1, changedFields);
  await bot.runFor(HOUR, 10 * MINUTE);
  expect(bot.chat.sentMessages).toHaveLength(1);
  expect(bot.chat.sentMessages[0].edits.map(renderText)).toEqual([expect.stringContaining(expectedLabel)]);
});

test("one subscriber's rules do not affect the picks of another with the same profile", async () => {
  const bot = await startTestBot();
  await subscribeExpert(bot, { rust: 20 }, { php: 60 });
  bot.subscribe('b', { profileId: 7, rules: [createRule('ignore', 'rust'), createRule('more', 'php')] });
  bot.fakeApi.postQuestion({ id: 1, tags: ['rust'] });
  bot.fakeApi.postQuestion({ id: 2, tags: ['php'] });
  await bot.tick();
  expect([bot.listSentQuestionIds('a'), bot.listSentQuestionIds('b')]).toEqual([[[1]], [[2]]]);
});

test('a week without picks produces one backlog digest, unless backlogDigest is false', async () => {
  const bot = await startTestBot();
  await subscribeExpert(bot, { rust: 5 }, { rust: 8, php: 20 });
  bot.subscribe('b', { profileId: 7, backlogDigest: false });
  for (let day = 0; day < 9; day++) {
    await bot.tick(DAY);
    await runDailyMaintenance(bot.services);
    if (day < 6) expect(bot.chat.sentMessages).toEqual([]);
  }
  expect(bot.listSentQuestionIds('a').map((ids) => ids.length)).toEqual([5]);
  expect(renderText(bot.chat.sentMessages[0].message)).not.toContain('php');
  expect(bot.listSentQuestionIds('b')).toEqual([]);
});

test('explainQuestion reports sent, deferred, ignored, unmatched and ineligible questions', async () => {
  const { bot, askQuestion } = await startBotWithFollower({
    rules: [createRule('follow', 'acme'), createRule('ignore', 'php')],
    cap: 1,
  });
  const questions = [
    askQuestion(1),
    askQuestion(2),
    askQuestion(3, { tags: ['php'] }),
    askQuestion(4, { tags: ['go'] }),
    askQuestion(5, { locked: true }),
  ];
  await bot.tick();
  const explanations = [];
  for (const question of questions) {
    const text = await explainQuestion(bot.services, bot.store.subscribers.get('a'), 'stackoverflow', question);
    explanations.push(renderText({ text }));
  }
  expect(explanations).toEqual([
    expect.stringMatching(/I sent it .* because you follow acme/),
    expect.stringContaining('past your daily cap'),
    expect.stringContaining('you ignore php'),
    expect.stringContaining('your picks are off'),
    expect.stringContaining('it is locked'),
  ]);
});
