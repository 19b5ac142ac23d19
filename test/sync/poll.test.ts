import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { refreshBacklog } from '../../src/sync/backlog.ts';
import { refreshHistories } from '../../src/sync/history-refresh.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { recheckAnswers, recheckQuestions } from '../../src/sync/recheck.ts';
import { requireUsableSite } from '../../src/sync/sites.ts';
import { NOON } from '../support/posts.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';
import { range } from '../support/test-bot.ts';

const site = 'stackoverflow';

/** Has one subscriber. `advanceAndPoll` advances the clock, polls, and returns the ids enqueued for matching. */
async function createPollingFixture(environment = KEYED_ENVIRONMENT as object) {
  const fixture = await createSyncFixture(environment);
  fixture.subscribe('user1');
  const advanceAndPoll = async (seconds: number) => {
    fixture.clock.advance(seconds);
    await pollSites(fixture);
    return fixture.drainMatchingQueue();
  };
  return { ...fixture, advanceAndPoll };
}

describe('polling', () => {
  test('starts at the time of the first subscription, and enqueues each question once', async () => {
    const { fakeApi, advanceAndPoll, store, selectRows } = await createPollingFixture();
    fakeApi.postQuestion({ id: 1, createdAt: NOON - HOUR });
    const question = fakeApi.postQuestion({ id: 2, createdAt: NOON + 5, tags: ['c#'], body: '<p>Why?</p>' });
    expect(await advanceAndPoll(HOUR)).toEqual([2]);
    expect(store.posts.getQuestion(site, 2)).toEqual(question);
    expect(await advanceAndPoll(MINUTE)).toEqual([]);
    expect(store.posts.getCheckedAt(site, 2)).toBe(NOON + HOUR + MINUTE);
    expect(selectRows('SELECT since, until FROM coverage')).toEqual([
      { since: NOON - 300, until: NOON + HOUR + MINUTE },
    ]);
  });

  test('detects a retag, and a question created in the same second as the cursor', async () => {
    const { fakeApi, advanceAndPoll } = await createPollingFixture();
    fakeApi.postQuestion({ id: 1, tags: ['python'] });
    expect(await advanceAndPoll(0)).toEqual([1]);
    fakeApi.postQuestion({ id: 2, tags: ['acme'] });
    expect(await advanceAndPoll(40 * MINUTE)).toEqual([2]);
    fakeApi.getSite(site).updateQuestion(1, { tags: ['python', 'acme'] });
    expect(await advanceAndPoll(MINUTE)).toEqual([1]);
    expect(await advanceAndPoll(MINUTE)).toEqual([]);
  });

  test('detects migrated and late-indexed questions, and ignores an edited old question', async () => {
    const fixture = await createPollingFixture();
    const { fakeApi, advanceAndPoll, clock } = fixture;
    clock.advance(DAY);
    fakeApi.postQuestion({ id: 1 });
    expect(await advanceAndPoll(0)).toEqual([1]);
    fakeApi.postQuestion({ id: 2, createdAt: NOON - 171 * DAY, publishedAt: clock.now() });
    fakeApi.postQuestion({ id: 3, createdAt: clock.now() - 50 * MINUTE });
    fakeApi.postQuestion({ id: 4, createdAt: clock.now() - 20 * HOUR });
    fakeApi.postQuestion({ id: 5, createdAt: NOON - 30 * DAY });
    fakeApi.getSite(site).updateQuestion(5, { title: 'Edited' });
    expect(await advanceAndPoll(MINUTE)).toEqual([2, 3]);
    await refreshHistories(fixture);
    expect(fixture.drainMatchingQueue()).toEqual([4]);
  });

  test('stores every question when items move between pages, share a timestamp, or a request fails', async () => {
    const editSequences = fc.array(fc.record({ id: fc.integer({ min: 1, max: 100 }), deleted: fc.boolean() }), {
      minLength: 1,
    });
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(1, 7, 130),
        editSequences,
        fc.boolean(),
        async (questionsPerSecond, edits, isInterrupted) => {
          const { fakeApi, advanceAndPoll, store } = await createPollingFixture();
          for (const id of range(1, 260))
            fakeApi.postQuestion({ id, createdAt: NOON + Math.floor(id / questionsPerSecond) });
          fakeApi.queueFault({
            rewrite: () => {
              for (const { id, deleted } of edits)
                fakeApi.getSite(site).updateQuestion(id, deleted ? { deleted } : { title: 'New' });
            },
          });
          if (isInterrupted) fakeApi.queueFault('reset');
          for (const delaySeconds of [HOUR, MINUTE, MINUTE]) await advanceAndPoll(delaySeconds);
          expect(range(1, 260).filter((id) => !store.posts.getQuestion(site, id))).toEqual([]);
        },
      ),
      { numRuns: 12 },
    );
  });

  test('pages past the keyless limit of 25, and fetches only the last three days after downtime', async () => {
    const { fakeApi, advanceAndPoll, selectRows } = await createPollingFixture({});
    await advanceAndPoll(0);
    fakeApi.postQuestion({ id: 9999, createdAt: NOON + HOUR });
    for (const id of range(1, 2700)) fakeApi.postQuestion({ id, createdAt: NOON + 3 * DAY + id });
    expect(await advanceAndPoll(5 * DAY)).toEqual(range(1, 2700));
    expect(selectRows('SELECT since, until FROM coverage ORDER BY since')).toEqual([
      { since: NOON - 300, until: NOON },
      { since: NOON + 2 * DAY, until: NOON + 5 * DAY },
    ]);
  });

  test('commits a page and its cursor atomically', async () => {
    const { fakeApi, advanceAndPoll, store } = await createPollingFixture();
    fakeApi.postQuestion({ id: 1 });
    fakeApi.postQuestion({ id: 2 });
    store.testConnection.db.exec(
      "CREATE TRIGGER full BEFORE INSERT ON matching_queue WHEN new.question_id = 2 BEGIN SELECT raise(ABORT, 'disk full'); END",
    );
    await expect(advanceAndPoll(0)).rejects.toThrow('disk full');
    expect([store.posts.getQuestion(site, 1), store.sites.getPollState(site).cursor]).toEqual([undefined, undefined]);
    store.testConnection.db.exec('DROP TRIGGER full');
    expect(await advanceAndPoll(MINUTE)).toEqual([1, 2]);
  });

  test('polls two sites once a minute for 200 subscribers, and stores equal ids separately per site', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, store, clock } = fixture;
    const sites = ['serverfault', 'mathoverflow.net'];
    for (const index of range(1, 200)) fixture.subscribe(`user${index}`, { sites });
    for (const name of sites) fakeApi.postQuestion({ id: 123, title: name, createdAt: NOON + 5 }, name);
    for (let second = 0; second <= 60; second += 10, clock.advance(10)) await pollSites(fixture);
    expect(fakeApi.requests.map(({ receivedAt }) => receivedAt - NOON)).toEqual([0, 0, 60, 60]);
    expect(sites.map((name) => store.posts.getQuestion(name, 123)?.title)).toEqual(sites);
  });

  test('polls only allowed sites that are in use, and immediately when forced', async () => {
    const fixture = await createSyncFixture({ STACKOWL_SITES: 'stackoverflow' });
    await pollSites(fixture, { force: true });
    fixture.subscribe('user1', { sites: ['physics', site] });
    await pollSites(fixture);
    await pollSites(fixture);
    await pollSites(fixture, { force: true });
    expect(fixture.fakeApi.requests.map(({ params }) => params.site)).toEqual([site, site]);
  });

  test('respects a backoff and a long throttle across a restart, and keeps its cursor', async () => {
    const fixture = await createPollingFixture();
    const { fakeApi, clock, advanceAndPoll } = fixture;
    for (const id of range(1, 150)) fakeApi.postQuestion({ id, createdAt: NOON + id });
    fakeApi.queueFault({ backoff: 10 });
    expect(await advanceAndPoll(HOUR)).toEqual(range(1, 100));
    expect(await pollSites(fixture, { force: true })).toEqual([]);
    fakeApi.queueFault({ throttle: 17_000 });
    await advanceAndPoll(MINUTE);

    const restartedDeps = fixture.createProcessDeps();
    clock.advance(16_999);
    expect(await pollSites(restartedDeps, { force: true })).toMatchObject([{ error: { failure: 'throttled' } }]);
    await requireUsableSite(restartedDeps, 'physics');
    await refreshBacklog(restartedDeps, site);
    expect(fakeApi.requests).toHaveLength(2);
    clock.advance(3);
    await pollSites(restartedDeps);
    expect(fixture.drainMatchingQueue()).toEqual(range(1, 150).slice(100));
    expect(fakeApi.violations).toEqual([]);
  });

  test('alternates between sites when every response has a long backoff', async () => {
    const { fakeApi, advanceAndPoll, subscribe } = await createPollingFixture();
    fakeApi.getSite('physics');
    subscribe('user2', { sites: ['physics'] });
    fakeApi.injectFault = () => ({ backoff: 90 });
    for (let passIndex = 0; passIndex < 4; passIndex++) await advanceAndPoll(2 * MINUTE);
    expect(fakeApi.requests.map(({ params }) => params.site).sort()).toEqual(['physics', 'physics', site, site]);
  });

  test('sends one alert and one recovery notice for a failing site, and keeps polling the other site', async () => {
    const fixture = await createPollingFixture();
    const { fakeApi, store, advanceAndPoll, listOperatorMessages } = fixture;
    fixture.subscribe('user2', { sites: ['physics'] });
    fakeApi.getSite('physics');
    await advanceAndPoll(0);
    fakeApi.injectFault = () =>
      fakeApi.requests.at(-1)!.params.site === site ? { status: 503, body: '<html>' } : undefined;
    fakeApi.postQuestion({ id: 1 });
    for (let minute = 0; minute < 60; minute++) await advanceAndPoll(MINUTE);
    expect([store.sites.getPolledAt(site), store.sites.getPolledAt('physics')]).toEqual([NOON, NOON + HOUR]);
    fakeApi.injectFault = () => undefined;
    expect(await advanceAndPoll(MINUTE)).toEqual([1]);
    expect(listOperatorMessages().sort()).toEqual([
      expect.stringMatching(/keeps failing.*Stack Overflow.*HTTP 503/),
      expect.stringContaining('works again'),
    ]);
  });

  test('increases the interval when the quota is low, and notifies the operator to add a key', async () => {
    const { fakeApi, advanceAndPoll, listOperatorMessages } = await createPollingFixture({});
    let remainingQuota = 12;
    fakeApi.injectFault = () => ({ rewrite: (page) => Object.assign(page, { quota_remaining: --remainingQuota }) });
    for (let step = 0; step < 23 * 6; step++) await advanceAndPoll(10 * MINUTE);
    expect(remainingQuota).toBeGreaterThanOrEqual(0);
    expect(fakeApi.requests.at(-1)!.receivedAt).toBeGreaterThan(NOON + 20 * HOUR);
    expect(listOperatorMessages()).toEqual([expect.stringContaining('STACKEXCHANGE_KEY')]);
  });

  test('reports a nonexistent site once, and applies a cooldown', async () => {
    const fixture = await createPollingFixture();
    fixture.subscribe('user2', { sites: ['nonexistent'] });
    for (let minute = 0; minute < 20; minute++) await fixture.advanceAndPoll(MINUTE);
    expect(fixture.fakeApi.requests.filter(({ params }) => params.site === 'nonexistent')).toHaveLength(1);
    expect(fixture.listOperatorMessages()).toEqual([expect.stringContaining('nonexistent')]);
  });
});

describe('recheck', () => {
  test('detects closures and deletions with batched requests', async () => {
    const fixture = await createPollingFixture();
    const { fakeApi, store, advanceAndPoll, clock } = fixture;
    for (const id of range(1, 150)) fakeApi.postQuestion({ id, createdAt: NOON + id });
    await advanceAndPoll(HOUR);
    fakeApi.getSite(site).updateQuestion(1, { closedAt: clock.now(), closedReason: 'Duplicate' });
    fakeApi.getSite(site).updateQuestion(2, { deleted: true });
    fakeApi.getSite(site).updateQuestion(3, { score: 5 });
    clock.advance(MINUTE);
    await recheckQuestions(fixture, site, [...range(1, 150), 777, 2 ** 31], 'delivery');
    expect(fakeApi.listRequests('/questions/{ids}')).toHaveLength(2);
    expect(fixture.drainMatchingQueue()).toEqual([1, 2]);
    const storedQuestions = [1, 2, 3, 777].map((id) => store.posts.getQuestion(site, id));
    expect(storedQuestions).toMatchObject([{ closedReason: 'Duplicate' }, { deleted: true }, { score: 5 }, undefined]);
  });

  test('does not mark a malformed question as deleted', async () => {
    const fixture = await createPollingFixture();
    fixture.fakeApi.postQuestion({ id: 1 });
    await fixture.advanceAndPoll(0);
    fixture.clock.advance(MINUTE);
    fixture.fakeApi.queueFault({ rewrite: (page) => Object.assign(page.items[0]!, { tags: 7 }) });
    await recheckQuestions(fixture, site, [1], 'delivery');
    expect(fixture.store.posts.getQuestion(site, 1)?.deleted).toBe(false);
  });

  test('stores every answer, and removes deleted answers', async () => {
    const fixture = await createPollingFixture();
    const { fakeApi, clock, selectRows } = fixture;
    fakeApi.postQuestion({ id: 1 });
    for (const index of range(1, 120))
      fakeApi.postAnswer({ id: 100 + index, questionId: 1, ownerId: index, createdAt: NOON + index });
    clock.advance(HOUR);
    await recheckAnswers(fixture, site, [1], 'delivery');
    expect(selectRows('SELECT id FROM answers')).toHaveLength(120);
    fakeApi.getSite(site).deleteAnswer(101);
    clock.advance(MINUTE);
    await recheckAnswers(fixture, site, [1], 'delivery');
    expect(selectRows('SELECT count(*) AS count, min(id) AS minId FROM answers')).toEqual([{ count: 119, minId: 102 }]);
  });
});

describe('refreshBacklog', () => {
  test('is cached across processes, extends the coverage, and enqueues new questions for matching', async () => {
    const fixture = await createPollingFixture();
    const { fakeApi, store, selectRows } = fixture;
    for (const id of range(1, 120))
      fakeApi.postQuestion({ id, createdAt: NOON - id * DAY * 4, tags: [id === 120 ? 'zig' : 'c'] });
    fakeApi.postQuestion({ id: 500 });
    await refreshBacklog(fixture, site, 'zig');
    const requestCount = fakeApi.requests.length;
    await refreshBacklog(fixture.createProcessDeps(), site, 'zig');
    expect(fakeApi.requests).toHaveLength(requestCount);
    expect(store.posts.getQuestion(site, 120)).toBeDefined();
    expect(await fixture.advanceAndPoll(MINUTE)).toEqual([500]);
    expect(selectRows('SELECT since, until FROM coverage')).toEqual([
      { since: NOON - 396 * DAY + 1, until: NOON + MINUTE },
    ]);
  });
});

describe('requireUsableSite', () => {
  test('rejects a site that does not exist or that STACKOWL_SITES excludes', async () => {
    await expect(requireUsableSite(await createSyncFixture(), 'nonexistent')).rejects.toThrow(
      /no site called nonexistent/,
    );
    const restrictedFixture = await createSyncFixture({ STACKOWL_SITES: 'serverfault' });
    await expect(requireUsableSite(restrictedFixture, site)).rejects.toThrow(/limited it to Server Fault/);
  });

  test('rejects a new site at quota capacity, accepts the main site, and notifies the operator once', async () => {
    const fixture = await createSyncFixture();
    for (const name of ['physics', 'math', 'unix', 'tex', 'gis']) fixture.fakeApi.getSite(name);
    for (const name of ['physics', 'math', 'unix']) {
      await requireUsableSite(fixture, name);
      fixture.subscribe(`user-${name}`, { sites: [name] });
    }
    for (const name of ['tex', 'gis'])
      await expect(requireUsableSite(fixture, name)).rejects.toThrow(/enough for 4 sites/);
    for (const name of [site, 'math']) await requireUsableSite(fixture, name);
    expect(fixture.listOperatorMessages()).toEqual([expect.stringContaining('STACKEXCHANGE_KEY')]);
    await requireUsableSite(fixture.createProcessDeps({ stackExchangeKey: 'added' }), 'tex');
  });
});
