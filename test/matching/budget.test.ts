import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { DAY, HOUR, ManualClock } from '../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { DecayingScoreHistogram, estimateDailyRank, isWithinPickBudget } from '../../src/matching/budget.ts';
import { scheduleMatches } from '../../src/matching/dispatch-plan.ts';
import { compileSubscription } from '../../src/matching/eligibility.ts';
import { warmUpThresholds } from '../../src/matching/threshold-warm-up.ts';
import { Random } from '../../src/ranking/random.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { createQuestion, NOON } from '../support/posts.ts';
import { createRule } from '../support/test-bot.ts';

function createSubscriber(notificationSettings = {}, rules = []) {
  return {
    id: 'a',
    active: true,
    unreachableSince: null,
    subscriptions: [],
    rules,
    notificationSettings: { ...DEFAULT_NOTIFICATION_SETTINGS, ...notificationSettings },
  };
}

/** Returns the picks from a stream of generated scores, after a warm-up with 100 earlier scores. */
function simulatePicks({ questionsPerDay, dayCount, generateScore, target = 5 }) {
  const random = new Random(questionsPerDay);
  const subscriber = createSubscriber({ target });
  const histogram = new DecayingScoreHistogram(NOON - (100 * DAY) / questionsPerDay);
  for (let index = 0; index < 100; index++)
    histogram.add(generateScore(random, 0), NOON - (index * DAY) / questionsPerDay);
  const picks = [];
  for (let id = 1; id <= questionsPerDay * dayCount; id++) {
    const now = NOON + (id * DAY) / questionsPerDay;
    const score = generateScore(random, (now - NOON) / DAY);
    histogram.add(score, now);
    const dailyRank = estimateDailyRank(subscriber, histogram, score, id, now);
    if (dailyRank === undefined) continue;
    const pickTimestamps = picks.map(({ pickedAt }) => pickedAt).filter((pickedAt) => pickedAt > now - DAY);
    if (isWithinPickBudget(subscriber, dailyRank, pickTimestamps, now)) picks.push({ pickedAt: now, score });
  }
  return picks;
}

const generateSkewedScore = (random) => 0.0001 + 0.001 / (1.002 - random.next());

test.each([20, 300, 9000])(
  'the pick rate is near the target and spread over the day at %i questions per day',
  (questionsPerDay) => {
    const dayCount = 21;
    const picks = simulatePicks({ questionsPerDay, dayCount, generateScore: generateSkewedScore });
    expect(picks.length / dayCount).toBeGreaterThan(4);
    expect(picks.length / dayCount).toBeLessThan(6);
    const picksInFirst8Hours = picks.filter(({ pickedAt }) => (pickedAt - NOON) % DAY < 8 * HOUR);
    expect(picksInFirst8Hours.length / picks.length).toBeLessThan(0.5);
    expect(picks.filter(({ pickedAt }) => pickedAt < NOON + 4 * HOUR).length).toBeLessThan(5);
  },
);

test('tie-breaking yields the target pick rate when all scores are equal', () => {
  const picks = simulatePicks({ questionsPerDay: 200, dayCount: 100, generateScore: () => 0.01, target: 3 });
  expect(picks.length / 100).toBeCloseTo(3, 0);
});

test('the minimum relative score does not apply to a histogram with few samples', () => {
  const histogram = new DecayingScoreHistogram(NOON - 14 * DAY);
  for (const score of [0.3, 0.3, 0.3, 0.05]) histogram.add(score, NOON);
  expect(estimateDailyRank(createSubscriber(), histogram, 0.05, 1, NOON)).toBeLessThan(1);
});

test('a day with only low scores yields no picks', () => {
  const generateScore = (random, elapsedDays) =>
    generateSkewedScore(random) / (Math.floor(elapsedDays) === 5 ? 1000 : 1);
  const dayIndices = simulatePicks({ questionsPerDay: 20, dayCount: 8, generateScore }).map(({ pickedAt }) =>
    Math.floor((pickedAt - NOON) / DAY),
  );
  expect(new Set(dayIndices)).toEqual(new Set([0, 1, 2, 3, 4, 6, 7]));
});

test.each([20, 300, 9000])('warmUpThresholds estimates a rate of %i questions per day', async (questionsPerDay) => {
  const { store } = openDataDirectory();
  const questions = Array.from({ length: 500 }, (_, id) =>
    createQuestion({ id: id + 1, createdAt: NOON - Math.round((id * DAY) / questionsPerDay) }),
  );
  await importPosts(store, 'example', [questions.map((question) => ({ type: 'question', question }))]);
  const subscriber = createSubscriber();
  const entry = {
    subscriber,
    compiledSubscriptions: [compileSubscription(subscriber, { site: 'example', profileId: 1, since: NOON })],
  };
  const scorer = { score: async () => Float32Array.of(0.5) };
  await warmUpThresholds({ store, scorer, clock: new ManualClock(NOON + HOUR) }, [entry]);
  expect(entry.histogram.countHigherPerDay(0.1, 0, NOON + HOUR) / questionsPerDay).toBeCloseTo(1, 1);
});

test('a burst of high scores is limited to three times the target and to the cap', () => {
  const countAllowedPicks = (notificationSettings) => {
    const pickTimestamps = [];
    while (isWithinPickBudget(createSubscriber(notificationSettings), 0, pickTimestamps, NOON))
      pickTimestamps.push(NOON);
    return pickTimestamps.length;
  };
  expect([{ target: 2 }, { target: 5 }, { target: 5, delivery: 'daily' }].map(countAllowedPicks)).toEqual([6, 10, 15]);
});

test('the rank threshold is halved near the daily maximum', () => {
  const createPickTimestamps = (count) => Array(count).fill(NOON - 12 * HOUR);
  expect(isWithinPickBudget(createSubscriber(), 3, createPickTimestamps(7), NOON)).toBe(true);
  expect(isWithinPickBudget(createSubscriber(), 3, createPickTimestamps(8), NOON)).toBe(false);
  expect(isWithinPickBudget(createSubscriber(), 2, createPickTimestamps(8), NOON)).toBe(true);
});

test('scheduleMatches enforces the cap, prioritizes follows, reserves slots for them and drops none', async () => {
  const matchesArbitrary = fc.array(
    fc.record({ source: fc.constantFrom('follow', 'pick'), score: fc.double({ min: 0, max: 1, noNaN: true }) }),
    { maxLength: 30 },
  );
  await fc.assert(
    fc.property(fc.integer({ min: 1, max: 20 }), fc.nat(25), matchesArbitrary, (cap, sentCount, matchFields) => {
      const pendingMatches = matchFields.map((match, id) => ({
        ...match,
        question: createQuestion({ id }),
        matchedAt: NOON,
        deferralReason: null,
      }));
      const plan = scheduleMatches(
        createSubscriber({ cap }, [createRule('follow', 'acme')]),
        pendingMatches,
        sentCount,
        NOON,
      );
      const countFollows = (matches) => matches.filter(({ source }) => source === 'follow').length;
      const remainingCap = Math.max(0, cap - sentCount);

      expect(plan.instant.length).toBeLessThanOrEqual(remainingCap);
      expect(countFollows(plan.instant)).toBe(Math.min(remainingCap, countFollows(pendingMatches)));
      expect(countFollows(plan.instant) + plan.postponed.length).toBe(countFollows(pendingMatches));
      expect(plan.instant.length + plan.postponed.length + plan.overCap.length).toBe(pendingMatches.length);
      if (plan.instant.some(({ source }) => source === 'pick'))
        expect(sentCount + plan.instant.length).toBeLessThan(cap);
    }),
  );
});
