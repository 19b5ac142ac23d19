import { deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import axios from 'axios';
import * as fc from 'fast-check';

import { describe, expect, test, vi } from 'vitest';
import { DAY, HOUR, MINUTE, systemClock } from '../../src/core/time.ts';
import { catchApiError } from '../../src/stackexchange/api-error.ts';
import type { StackExchangeClient } from '../../src/stackexchange/client.ts';
import { METHODS } from '../../src/stackexchange/methods.ts';
import {
  computePollInterval,
  getSiteCapacity,
  isWithinQuota,
  type RequestPriority,
} from '../../src/stackexchange/quota-plan.ts';
import { NOON } from '../support/posts.ts';
import { simulateDays } from '../support/simulated-days.ts';
import type { Fault } from '../support/stack-exchange.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';

const site = 'stackoverflow';

function fetchQuestion({ api }: { api: StackExchangeClient }, id: number, priority: RequestPriority = 'command') {
  return api.get(METHODS.questionsById, { site, list: [id], priority });
}

describe('StackExchangeClient', () => {
  test('parses HTML entities, deleted owners and unknown fields, and skips a malformed item', async () => {
    const fixture = await createSyncFixture();
    const question = fixture.fakeApi.postQuestion({
      id: 1,
      title: `Why's <a> & "b" &amp;?`,
      ownerId: null,
      ownerName: "O'Gone",
    });
    fixture.fakeApi.queueFault({
      rewrite: (page) => {
        page.items = [{ question_id: 'two' }, { ...page.items[0], post_state: 'Published' }];
      },
    });
    expect(await fetchQuestion(fixture, 1)).toMatchObject({ items: [{ question }], malformedCount: 1 });
  });

  test.each([gzipSync, deflateSync, deflateRawSync, Buffer.from])(
    'decodes a body that has no Content-Encoding header (%#)',
    async (encode) => {
      const fixture = await createSyncFixture();
      fixture.fakeApi.queueFault({ status: 200, body: (encode as typeof gzipSync)('{"items":[],"has_more":false}') });
      expect((await fetchQuestion(fixture, 1)).items).toEqual([]);
    },
  );

  test.each<[Fault, string, RegExp]>([
    [{ status: 403, body: '<html>Just a moment' }, 'unavailable', /HTTP 403.*STACKEXCHANGE_API_URL/],
    [{ status: 200, body: '{"items":[' }, 'unavailable', /invalid API response/],
    [{ status: 429, headers: { 'retry-after': '30' } }, 'throttled', /30 seconds/],
    [{ status: 429, body: '<html>' }, 'throttled', /2 minutes/],
    [{ status: 400, headers: { 'content-encoding': 'gzip' }, body: '{"error_id":502}' }, 'throttled', /2 minutes/],
    [{ error: 503 }, 'unavailable', /server error/],
    ['reset', 'unavailable', /Could not reach.*ECONNRESET.*STACKEXCHANGE_API_URL/],
    [{ error: 400, message: "`key` doesn't match a known application" }, 'bad-request', /STACKEXCHANGE_KEY/],
    [{ error: 400, message: `what is ${KEYED_ENVIRONMENT.STACKEXCHANGE_KEY}?` }, 'bad-request', /what is \[secret]/],
    [{ rewrite: (page) => page.items.push({}, {}, {}, {}, {}) }, 'bad-request', /upgrade/],
  ])('classifies the fault %j, and redacts the key', async (fault, failure, message) => {
    const fixture = await createSyncFixture({ ...KEYED_ENVIRONMENT, STACKOWL_LOG_LEVEL: 'debug' });
    // Twice, since a denied request is sent again without the key.
    fixture.fakeApi.queueFault(fault, { times: 2 });
    const error = await fetchQuestion(fixture, 1).catch((rejection) => rejection);
    expect(error).toMatchObject({ failure, message: expect.stringMatching(message) });
    expect(fixture.fakeApi.requests[0]!.params.key).toBe(KEYED_ENVIRONMENT.STACKEXCHANGE_KEY);
    expect([error.stack, error.cause, ...fixture.logs].join()).not.toContain('k3y');
  });

  test('times out when the server does not respond', async () => {
    const fixture = await createSyncFixture();
    const requestReceived = new Promise((resolve) => {
      fixture.fakeApi.injectFault = () => {
        resolve(undefined);
        return 'hang';
      };
    });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const request = catchApiError(fetchQuestion(fixture, 1));
    await requestReceived;
    vi.advanceTimersByTime(20_000).useRealTimers();
    expect(await request).toMatchObject({ failure: 'unavailable', message: expect.stringContaining('timed out') });
  });

  test('aborts in-flight and queued requests on close()', async () => {
    const fixture = await createSyncFixture();
    fixture.fakeApi.queueFault('hang');
    const requests = [catchApiError(fetchQuestion(fixture, 1)), catchApiError(fetchQuestion(fixture, 2))];
    await vi.waitUntil(() => fixture.fakeApi.requests.length > 0, { timeout: 30_000 });
    fixture.api.close();
    expect(await Promise.all(requests)).toMatchObject([{ failure: 'closed' }, { failure: 'closed' }]);
    expect(fixture.fakeApi.requests).toHaveLength(1);
  });

  test('caches the response to an identical request for one minute', async () => {
    const fixture = await createSyncFixture();
    await Promise.all([fetchQuestion(fixture, 1), fetchQuestion(fixture, 1)]);
    fixture.clock.advance(59);
    await fetchQuestion(fixture, 1);
    expect(fixture.fakeApi.requests).toHaveLength(1);
    fixture.clock.advance(1);
    await fetchQuestion(fixture, 1);
    expect(fixture.fakeApi.requests).toHaveLength(2);
  });

  test('applies a backoff to one method, across ids, concurrent calls and processes', async () => {
    const fixture = await createSyncFixture();
    fixture.fakeApi.queueFault({ backoff: 10 });
    const [firstResult, secondResult] = await Promise.all([
      fetchQuestion(fixture, 1),
      catchApiError(fetchQuestion(fixture, 2)),
    ]);
    expect([firstResult, secondResult]).toMatchObject([{ items: [] }, { failure: 'backoff' }]);
    const otherProcess = fixture.createProcessDeps();
    fixture.clock.advance(11);
    await expect(fetchQuestion(otherProcess, 3)).rejects.toMatchObject({ failure: 'backoff' });
    await otherProcess.api.get(METHODS.info, { site, priority: 'command' });
    fixture.clock.advance(1);
    await fetchQuestion(otherProcess, 3);
    expect(fixture.fakeApi.violations).toEqual([]);
  });

  test('with the system clock, waits for a short backoff and rate-limits a burst of requests', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT, systemClock);
    fixture.fakeApi.queueFault({ backoff: 1 });
    await Promise.all(Array.from({ length: 32 }, (_, id) => fetchQuestion(fixture, id + 1)));
    expect(fixture.fakeApi.violations).toEqual([]);
    const timestamps = fixture.fakeApi.requests.map(({ receivedAt }) => receivedAt);
    for (const timestamp of timestamps)
      expect(timestamps.filter((receivedAt) => receivedAt === timestamp).length).toBeLessThanOrEqual(16);
  });

  test('applies a cooldown to background requests after a failure, but not to command requests', async () => {
    const fixture = await createSyncFixture();
    fixture.fakeApi.queueFault('absent', { times: 9 });
    for (const priority of ['background', 'idle', 'background', 'command'] as const)
      await catchApiError(fetchQuestion(fixture, 1, priority));
    expect(fixture.fakeApi.requests).toHaveLength(2);
  });
});

describe('quota', () => {
  const PRIORITIES = ['idle', 'background', 'command', 'delivery', 'poll'] as const;

  test('is exhausted for each priority in ascending order, is never exceeded, and resets after a day', async () => {
    const fixture = await createSyncFixture();
    let id = 0;
    const remainingCounts = [];
    for (const priority of PRIORITIES) {
      while (await fetchQuestion(fixture, ++id, priority).catch(() => false));
      remainingCounts.push(fixture.api.quota.getBudget().remaining);
    }
    expect(remainingCounts).toEqual([262, 220, 68, 49, 0]);
    await expect(fetchQuestion(fixture.createProcessDeps(), 1, 'poll')).rejects.toThrow(/used up.*STACKEXCHANGE_KEY/);
    await fetchQuestion(fixture.createProcessDeps({ stackExchangeKey: 'added' }), 1);
    fixture.clock.advance(DAY + MINUTE);
    await fetchQuestion(fixture, 1, 'idle');
    expect(fixture.fakeApi.violations).toEqual([]);
  });

  test('tracks quota_remaining, which other programs at the same IP address can reduce', async () => {
    const fixture = await createSyncFixture();
    fixture.fakeApi.queueFault({ rewrite: (page) => Object.assign(page, { quota_remaining: 20 }) });
    await fetchQuestion(fixture, 1);
    await expect(fetchQuestion(fixture, 2)).rejects.toMatchObject({ failure: 'quota' });
    fixture.clock.advance(3 * HOUR);
    await fetchQuestion(fixture, 3, 'poll');
    expect(fixture.api.quota.getBudget()).toEqual({ max: 300, remaining: 298, secondsUntilReset: DAY + MINUTE });
  });

  test("limits each user's commands to 20% of the daily quota", async () => {
    const fixture = await createSyncFixture();
    const fetchQuestionAsUser = (personId: string, id: number) =>
      fixture.api.runOnBehalfOf(personId, () => fetchQuestion(fixture, id));
    for (let id = 1; id <= 60; id++) await fetchQuestionAsUser('user1', id);
    await expect(fetchQuestionAsUser('user1', 61)).rejects.toThrow(/your share/);
    await fetchQuestionAsUser('user2', 62);
    await fetchQuestion(fixture, 63);
  });

  test('for any budget, keeps the poll interval at a minute or more and respects the priority order', async () => {
    const budgets = fc.record({
      max: fc.constantFrom(300, 10_000),
      remaining: fc.integer({ min: -50_000, max: 10_000 }),
      secondsUntilReset: fc.integer({ min: 1, max: DAY }),
    });
    await fc.assert(
      fc.property(budgets, fc.integer({ min: 1, max: 150 }), (budget, siteCount) => {
        expect(computePollInterval(budget, siteCount)).toBeGreaterThanOrEqual(MINUTE);
        const allowedFlags = PRIORITIES.map((priority) => Number(isWithinQuota(budget, siteCount, priority)));
        expect(allowedFlags).toEqual(allowedFlags.toSorted());
      }),
    );
    expect([getSiteCapacity(300), getSiteCapacity(10_000)]).toEqual([4, 138]);
  });

  test('supports a keyless day with 40 subscriptions in one hour, one of which has 9,000 answers', async () => {
    const result = await simulateDays(1, ['stackoverflow']);
    expect(result).toMatchObject({ violations: [], repeatedUrls: [], missedQuestions: [], operatorMessages: [] });
    expect(result.immediateHistoryCount).toBeGreaterThanOrEqual(30);
    expect(result.maxPollGap).toBeLessThanOrEqual(HOUR);
  });
});

describe('fake API server', () => {
  async function createHttpFixture() {
    const fixture = await createSyncFixture();
    const sendGet = (path: string, options = {}) =>
      axios.get(`${fixture.fakeApi.url}${path}${path.includes('?') ? '&' : '?'}site=${site}`, {
        validateStatus: null,
        ...options,
      });
    return { ...fixture, sendGet };
  }

  test('compresses responses, paginates and rejects invalid requests as the API does', async () => {
    const { fakeApi, sendGet } = await createHttpFixture();
    for (let id = 1; id <= 31; id++) fakeApi.postQuestion({ id, title: "it's", body: '<p>b</p>' });
    expect((await sendGet('/questions', { decompress: false })).headers['content-encoding']).toBe('gzip');
    const { data } = await sendGet('/questions');
    expect(data).toMatchObject({ has_more: true, quota_max: 300, quota_remaining: 298, items: { length: 30 } });
    expect(data.items[0].title).toBe('it&#39;s');
    expect(data.items[0]).not.toHaveProperty('body');
    for (const [path, error_id] of [
      ['/questions?page=26', 403],
      ['/questions?pagesize=101', 400],
      ['/questions?filter=!invalid', 400],
      [`/questions/${Array.from({ length: 101 }, (_, id) => id + 1).join(';')}`, 400],
      ['/users/me', 404],
    ] as const) {
      expect(await sendGet(path)).toMatchObject({ status: 400, data: { error_id } });
    }
  });

  test('omits posts and state changes that are later than the clock', async () => {
    const { fakeApi, clock, sendGet } = await createHttpFixture();
    const question = {
      ...fakeApi.postQuestion({ id: 9, createdAt: NOON + 7 * DAY }),
      id: 1,
      createdAt: NOON,
      publishedAt: NOON,
    };
    const finalQuestion = { ...question, score: 8, answerCount: 1, acceptedAnswerId: 2, closedAt: NOON + 2 * DAY };
    fakeApi.getSite(site).addPosts([{ type: 'question', question: finalQuestion }]);
    fakeApi.postAnswer({ id: 2, questionId: 1, ownerId: 42, createdAt: NOON + HOUR });
    const fetchVisibleQuestions = async () => (await sendGet('/questions')).data.items;

    const [initialItem, ...otherItems] = await fetchVisibleQuestions();
    expect(otherItems).toEqual([]);
    expect(initialItem).toMatchObject({ score: 0, answer_count: 0, is_answered: false, last_activity_date: NOON });
    expect(Object.keys(initialItem).filter((field) => /accepted|closed/.test(field))).toEqual([]);
    expect((await sendGet('/users/42/answers')).data.items).toEqual([]);
    clock.advance(HOUR);
    expect(await fetchVisibleQuestions()).toMatchObject([
      { answer_count: 1, is_answered: false, last_activity_date: NOON + HOUR },
    ]);
    clock.advance(2 * DAY);
    expect(await fetchVisibleQuestions()).toMatchObject([
      { score: 8, accepted_answer_id: 2, closed_date: NOON + 2 * DAY },
    ]);
    fakeApi.getSite(site).updateQuestion(1, { deleted: true });
    expect([await fetchVisibleQuestions(), (await sendGet('/users/42/answers')).data.items]).toEqual([[], []]);
  });
});
