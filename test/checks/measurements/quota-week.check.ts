import { expect, test } from 'vitest';
import { MINUTE } from '../../../src/core/time.ts';
import { simulateDays } from '../../support/simulated-days.ts';
import { KEYED_ENVIRONMENT } from '../../support/sync-fixture.ts';

const NO_FAILURES = { violations: [], repeatedUrls: [], missedQuestions: [], operatorMessages: [] };

test('polls one site for a week within the keyless quota', async () => {
  const result = await simulateDays(7, ['stackoverflow']);
  console.info(result);
  expect(result).toMatchObject(NO_FAILURES);
  // Profile 1's 9,000 answers are fetched at idle priority, and must not delay the other histories.
  expect(result.incompleteProfileIds.filter((profileId) => profileId !== 1)).toEqual([]);
  expect(result.longHistoryAnswerCount).toBeGreaterThan(8000);
  expect(result.meanPollGap).toBeLessThan(10 * MINUTE);
  expect(result.maxPollGap).toBeLessThanOrEqual(60 * MINUTE);
});

test('polls five sites for a week within the keyed quota', async () => {
  const result = await simulateDays(
    7,
    ['stackoverflow', 'serverfault', 'superuser', 'physics', 'math'],
    KEYED_ENVIRONMENT,
  );
  console.info(result);
  expect(result).toMatchObject({ ...NO_FAILURES, incompleteProfileIds: [], longHistoryAnswerCount: 9000 });
  expect(result.meanPollGap).toBeLessThan(90);
  expect(result.maxPollGap).toBeLessThanOrEqual(10 * MINUTE);
});
