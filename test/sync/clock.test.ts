import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { Scheduler } from '../../src/daemon/scheduler.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { NOON } from '../support/posts.ts';
import { createRule, range, startBotWithFollower, startTestBot } from '../support/test-bot.ts';

const OPERATOR_ID = '100000000000000001';
const YEAR = 365 * DAY;
const site = 'stackoverflow';
const CLOCK_ERRORS = [10 * MINUTE, 5 * HOUR, 3 * DAY, 30 * DAY, 10 * YEAR].flatMap((seconds) => [seconds, -seconds]);

async function startBot(settings = {}) {
  const { bot, askQuestion: postQuestion } = await startBotWithFollower(settings, NOON, { STACKOWL_HOST: OPERATOR_ID });
  return {
    bot,
    postQuestion,
    listReceivedIds: (id = 'a') =>
      bot
        .listSentQuestionIds(id)
        .flat()
        .sort((a, b) => a - b),
    listAlerts: () => bot.chat.listSentMessages(OPERATOR_ID).map(({ message }) => message.text),
    selectValues: (sql) => bot.store.testConnection.db.prepare(sql).pluck().all(),
    /** Offsets the bot's clock by `errorSeconds` while every job runs twice, then corrects it. */
    async runWithClockError(errorSeconds, action = () => {}) {
      bot.systemClock.errorSeconds = errorSeconds;
      await bot.runFor(5 * MINUTE);
      action();
      await bot.runFor(5 * MINUTE);
      bot.systemClock.errorSeconds = 0;
    },
  };
}

describe.each(CLOCK_ERRORS)('after a clock error of %i s', (errorSeconds) => {
  test('delivers each question once by the next poll, and notifies the operator', async () => {
    const { bot, postQuestion, listReceivedIds, listAlerts, runWithClockError, selectValues } = await startBot();
    postQuestion(1);
    await bot.runFor(MINUTE);
    await runWithClockError(errorSeconds, () => postQuestion(2));
    postQuestion(3);
    await bot.tick();
    expect(listReceivedIds()).toEqual([1, 2, 3]);
    expect(listAlerts()).toContainEqual(expect.stringMatching(/clock stepped back.*set-ntp/));

    for (const id of [1, 2, 3]) bot.fakeApi.getSite(site).updateQuestion(id, { title: 'Edited' });
    await bot.runFor(HOUR);
    expect(listReceivedIds()).toEqual([1, 2, 3]);
    expect(bot.store.posts.getQuestion(site, 2).title).toBe('Edited');
    expect(bot.store.matches.countInstantMessages('a', bot.clock.now() - DAY)).toBeGreaterThanOrEqual(2);
    expect(selectValues('SELECT max(until) FROM coverage')).toEqual([bot.clock.now()]);
    expect(selectValues("SELECT value FROM state WHERE key GLOB 'problem.*'")).toEqual([]);
  });

  test('delivers the pending digest and a subscription created during the error, across restarts', async () => {
    const { bot, postQuestion, listReceivedIds, runWithClockError } = await startBot({ delivery: 'daily' });
    postQuestion(1);
    await bot.tick();
    bot.restart();
    await runWithClockError(errorSeconds, () => {
      bot.subscribe('b', { rules: [createRule('follow', 'acme')], picks: false });
      postQuestion(2);
    });
    bot.restart();
    await bot.tick(3 * MINUTE);
    expect(listReceivedIds('b')).toContain(2);
    await bot.runFor(DAY, 6 * HOUR);
    expect(listReceivedIds()).toEqual([1, 2]);
  });
});

test('delivers the questions that a fast clock dropped from a catch-up digest', async () => {
  const { bot, postQuestion, listReceivedIds, runWithClockError } = await startBot();
  for (const id of range(1, 13)) postQuestion(id);
  await runWithClockError(3 * HOUR);
  await bot.tick();
  expect(listReceivedIds()).toEqual(range(1, 13));
});

test('delivers a question whose retag was fetched under a fast clock', async () => {
  const { bot, postQuestion, listReceivedIds, runWithClockError } = await startBot();
  postQuestion(1, { tags: ['other'] });
  await bot.tick();
  bot.fakeApi.getSite(site).updateQuestion(1, { tags: ['acme'] });
  await runWithClockError(30 * DAY);
  await bot.tick();
  expect(listReceivedIds()).toEqual([1]);
});

test('enforces the daily cap across a slow clock and its correction', async () => {
  const { bot, postQuestion, runWithClockError } = await startBot({ cap: 2 });
  postQuestion(1);
  await bot.tick();
  await runWithClockError(-YEAR, () => postQuestion(2));
  postQuestion(3);
  await bot.tick();
  expect(bot.listSentQuestionIds('a')).toEqual([[1], [2]]);
  await bot.runFor(DAY, 6 * HOUR);
  expect(bot.listSentQuestionIds('a')).toEqual([[1], [2], [3]]);
});

test('retries a pending message and refreshes histories on schedule after a fast clock', async () => {
  const { bot, postQuestion, listReceivedIds, runWithClockError, selectValues } = await startBot();
  bot.fakeApi.postQuestion({ id: 50, ownerId: 7 });
  bot.subscribe('b', { profileId: 7, picks: false });
  bot.chat.injectedFailures.set('a', 'unknown');
  postQuestion(1);
  await bot.runFor(MINUTE);
  await runWithClockError(YEAR, () => bot.fakeApi.postAnswer({ id: 51, questionId: 50, ownerId: 7 }));
  bot.chat.injectedFailures.clear();
  await bot.runFor(20 * MINUTE, 5 * MINUTE);
  expect(listReceivedIds()).toEqual([1]);
  expect(selectValues('SELECT id FROM answers')).toEqual([51]);
  expect(selectValues('SELECT max(until) FROM cooldowns')[0]).toBeLessThanOrEqual(bot.clock.now() + DAY);
  expect(bot.services.api.quota.getBudget().secondsUntilReset).toBeLessThanOrEqual(DAY + MINUTE);
});

test('picks continue after a clock error of years', async () => {
  const bot = await startTestBot();
  bot.subscribe('a', { rules: [createRule('more', 'acme')] });
  let id = 0;
  const postAndPoll = async () => {
    bot.fakeApi.postQuestion({ id: ++id, tags: ['acme'] });
    await bot.tick();
  };
  await postAndPoll();
  bot.systemClock.errorSeconds = -30 * YEAR;
  await postAndPoll();
  bot.systemClock.errorSeconds = 0;
  await postAndPoll();
  expect(bot.listSentQuestionIds('a')).toEqual([[1], [2], [3]]);
});

test('delivers from a database that was created under a fast clock', async () => {
  const bot = await startTestBot();
  bot.systemClock.errorSeconds = 30 * DAY;
  bot.subscribe('a', { rules: [createRule('follow', 'acme')], picks: false });
  await bot.runFor(MINUTE);
  bot.fakeApi.postQuestion({ id: 1, tags: ['acme'] });
  bot.systemClock.errorSeconds = 0;
  await bot.tick(10 * MINUTE);
  expect(bot.listSentQuestionIds('a')).toEqual([[1]]);
});

test('repairs a database whose cursor is in the future and that has no high-water mark', async () => {
  const { bot, postQuestion, listReceivedIds, runWithClockError } = await startBot();
  await runWithClockError(30 * DAY, () => postQuestion(1));
  bot.store.sites.saveCursor(site, { from: NOON + 27 * DAY, page: 1, coversFrom: NOON + 27 * DAY });
  bot.store.state.delete('clock');
  postQuestion(2);
  await bot.tick();
  expect(listReceivedIds()).toEqual([1, 2]);
});

test('defers pruning after a gap until a question confirms the clock', async () => {
  const { bot, postQuestion, selectValues } = await startBot();
  postQuestion(1);
  await bot.tick();
  await bot.runFor(YEAR, YEAR);
  expect(selectValues('SELECT question_id FROM matches')).toEqual([1]);
  postQuestion(2);
  await bot.runFor(DAY, DAY);
  expect(selectValues('SELECT question_id FROM matches')).toEqual([2]);
});

test.each([
  [30 * DAY, /appears to be ahead.*30 days.*set-ntp/],
  [-30 * DAY, /at least 30 days behind.*set-ntp/],
])('reports a persistent clock error of %i s until it is corrected', async (errorSeconds, expected) => {
  const { bot, postQuestion, selectValues } = await startBot();
  const listProblems = () => selectValues("SELECT value FROM state WHERE key GLOB 'problem.*'");
  postQuestion(1);
  await bot.tick();
  bot.systemClock.errorSeconds = errorSeconds;
  await bot.runFor(HOUR, 15 * MINUTE);
  expect(listProblems()).toEqual([expect.stringMatching(expected)]);
  bot.systemClock.errorSeconds = 0;
  await bot.tick();
  expect(listProblems()).toEqual([]);
});

test('a malformed date in the future does not move the cursor', async () => {
  const { bot, postQuestion, listReceivedIds, listAlerts } = await startBot();
  postQuestion(1);
  bot.fakeApi.queueFault({ rewrite: (page) => Object.assign(page.items[0], { last_activity_date: NOON + YEAR }) });
  await bot.tick();
  postQuestion(2);
  await bot.tick();
  expect([listReceivedIds(), listAlerts()]).toEqual([[1, 2], []]);
});

test('delivers each question once under any sequence of clock errors', async () => {
  const stepSequences = fc.array(
    fc.record({
      errorSeconds: fc.constantFrom(0, ...CLOCK_ERRORS),
      isRestart: fc.boolean(),
      seconds: fc.constantFrom(61, 900),
    }),
    { minLength: 2, maxLength: 6 },
  );
  await fc.assert(
    fc.asyncProperty(stepSequences, async (sequence) => {
      const { bot, postQuestion, listReceivedIds } = await startBot();
      for (const [index, { errorSeconds, isRestart, seconds }] of sequence.entries()) {
        if (isRestart) bot.restart();
        bot.systemClock.errorSeconds = errorSeconds;
        postQuestion(index + 1);
        await bot.runFor(seconds);
      }
      bot.systemClock.errorSeconds = 0;
      bot.clock.advance(MINUTE);
      await runPipeline(bot.services, { force: true });
      expect(listReceivedIds()).toEqual(range(1, sequence.length));
    }),
    {
      numRuns: 8,
      examples: [
        [30 * DAY, -30 * DAY],
        [10 * YEAR, 30 * DAY, -30 * DAY, 0, -10 * YEAR],
      ].map((errors) => [errors.map((errorSeconds) => ({ errorSeconds, isRestart: false, seconds: 61 }))]),
    },
  );
});

test.each([-30 * DAY, HOUR])('the scheduler keeps its period across a clock step of %i s', async (stepSeconds) => {
  vi.useFakeTimers({ now: NOON * 1000 });
  onTestFinished(() => void vi.useRealTimers());
  const scheduler = new Scheduler(openDataDirectory().logger);
  const run = vi.fn(async () => {});
  scheduler.start([{ name: 'job', schedule: '*/2 * * * * *', run }]);
  vi.setSystemTime((NOON + stepSeconds) * 1000);
  await vi.advanceTimersByTimeAsync(10_500);
  await scheduler.stop();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(run).toHaveBeenCalledTimes(6);
});
