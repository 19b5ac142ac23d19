import { describe, expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { prunePosts } from '../../src/sync/fetched-posts.ts';
import { refreshHistories } from '../../src/sync/history-refresh.ts';
import { fetchHistory, fetchNetworkProfiles } from '../../src/sync/history-subscribe.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { fillTagCache } from '../../src/sync/tag-cache.ts';
import { createQuestion, NOON } from '../support/posts.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';

const site = 'stackoverflow';
const SELECT_ANSWERS_WITH_QUESTIONS =
  'SELECT answer.id FROM answers AS answer JOIN questions ON questions.id = question_id';

describe('history sync', () => {
  test('fetches the answers, asked questions and totals of a profile at subscription', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, selectRows } = fixture;
    fixture.addHistory(42, 208, (index) => [index < 200 ? 'ios' : 'core-audio']);
    fakeApi.postQuestion({ id: 1, ownerId: 42, ownerName: 'user42 & co', tags: ['c#'], createdAt: NOON - 9 * DAY });
    expect(await fetchHistory(fixture, site, 42)).toEqual({ name: 'user42 & co', answerCount: 208, isComplete: true });
    expect(selectRows(SELECT_ANSWERS_WITH_QUESTIONS)).toHaveLength(208);
    expect(selectRows('SELECT name, total FROM tags')).toEqual([
      { name: 'c#', total: 1 },
      { name: 'core-audio', total: 8 },
      { name: 'ios', total: 200 },
    ]);
    expect(selectRows('SELECT total_questions FROM sites')).toEqual([{ total_questions: 209 }]);
    expect(selectRows('SELECT known_since, known_until FROM histories')).toEqual([
      { known_since: 0, known_until: NOON },
    ]);
    expect(selectRows('SELECT * FROM coverage')).toEqual([]);

    const requestCount = fakeApi.requests.length;
    await fetchHistory(fixture.createProcessDeps(), site, 42);
    expect(fakeApi.requests).toHaveLength(requestCount);
  });

  test('returns undefined for an unknown profile, and keeps sites separate', async () => {
    const fixture = await createSyncFixture();
    fixture.addHistory(7, 2, undefined, 'serverfault');
    fixture.addHistory(7, 5, undefined, 'mathoverflow.net');
    for (const id of [7, 0, 2 ** 31]) expect(await fetchHistory(fixture, site, id)).toBeUndefined();
    expect(await fetchHistory(fixture, 'serverfault', 7)).toMatchObject({ answerCount: 2 });
    expect(await fetchHistory(fixture, 'mathoverflow.net', 7)).toMatchObject({ answerCount: 5 });
    expect(await fetchNetworkProfiles(fixture, 7)).toEqual([
      { site: 'mathoverflow.net', profileId: 7, answerCount: 5 },
      { site: 'serverfault', profileId: 7, answerCount: 2 },
    ]);
  });

  test.each(['absent', 'reset', { status: 404, body: 'Not found' }] as const)(
    'does not fail or block polling when every optional API method fails with %j',
    async (fault) => {
      const fixture = await createSyncFixture();
      fixture.addHistory(42, 3);
      fixture.fakeApi.postQuestion({ id: 1 });
      fixture.fakeApi.queueFault(fault, { method: /^\/(info|sites|tags)|}\/questions$/, times: Infinity });
      expect(await fetchHistory(fixture, site, 42)).toMatchObject({ answerCount: 3, isComplete: true });
      fixture.subscribe('user42', { profileId: 42 });
      await refreshHistories(fixture);
      await fillTagCache(fixture);
      expect(await pollSites(fixture)).toEqual([]);
      expect(fixture.drainMatchingQueue()).toEqual([1]);
    },
  );

  test('records only the stored range when a backoff interrupts the fetch, and resumes later', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, selectRows, clock } = fixture;
    fixture.addHistory(42, 250);
    fakeApi.queueFault({ backoff: 10 }, { method: '/questions/{ids}' });
    expect(await fetchHistory(fixture, site, 42)).toMatchObject({ isComplete: false });
    expect(selectRows(SELECT_ANSWERS_WITH_QUESTIONS)).toHaveLength(100);
    expect(selectRows('SELECT known_since FROM histories')).toEqual([{ known_since: NOON - (168 + 99) * HOUR + 1 }]);
    fixture.subscribe('user42', { profileId: 42 });
    clock.advance(MINUTE);
    await refreshHistories(fixture.createProcessDeps());
    expect(selectRows(SELECT_ANSWERS_WITH_QUESTIONS)).toHaveLength(250);
    expect(selectRows('SELECT known_since FROM histories')).toEqual([{ known_since: 0 }]);
    expect(fakeApi.violations).toEqual([]);
  });

  test('fetches a profile that was linked during an API outage', async () => {
    const fixture = await createSyncFixture();
    fixture.addHistory(42, 5);
    fixture.subscribe('user42', { profileId: 42 });
    fixture.subscribe('user43', { profileId: 43 });
    for (let passIndex = 0; passIndex < 4; passIndex++, fixture.clock.advance(5 * MINUTE))
      await refreshHistories(fixture);
    expect(fixture.selectRows(SELECT_ANSWERS_WITH_QUESTIONS)).toHaveLength(5);
    expect(fixture.store.tags.getTotal(site, 'rust')).toBe(5);
    expect(fixture.fakeApi.listRequests('/users/{ids}').length).toBeLessThanOrEqual(2);
  });

  test('fetches new answers in batches, and later their scores and deletions', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, selectRows, clock } = fixture;
    for (let id = 1; id <= 12; id++) {
      fixture.addHistory(id, 1);
      await fetchHistory(fixture, site, id);
      fixture.subscribe(`user${id}`, { profileId: id });
    }
    await refreshHistories(fixture);
    const getRevision = () => Number(selectRows('SELECT revision FROM histories WHERE profile_id = 3')[0]!.revision);
    const baseline = { revision: getRevision(), requestCount: fakeApi.listRequests('/users/{ids}/answers').length };
    fakeApi.postQuestion({ id: 1, createdAt: NOON - 900 * DAY });
    fakeApi.postAnswer({ id: 2, questionId: 1, ownerId: 3, score: 7 });
    fakeApi.postAnswer({ id: 3, questionId: 1, ownerId: 4 });
    clock.advance(10 * MINUTE);
    await refreshHistories(fixture);
    expect(fakeApi.listRequests('/users/{ids}/answers')).toHaveLength(baseline.requestCount + 1);
    expect(selectRows(`${SELECT_ANSWERS_WITH_QUESTIONS} WHERE question_id = 1`)).toHaveLength(2);
    expect(getRevision()).toBeGreaterThan(baseline.revision);
    expect(selectRows('SELECT DISTINCT known_until FROM histories')).toEqual([{ known_until: clock.now() }]);

    clock.advance(12 * HOUR);
    await refreshHistories(fixture);
    fakeApi.getSite(site).deleteAnswer(3);
    for (let halfDayIndex = 0; halfDayIndex < 2; halfDayIndex++) {
      clock.advance(12 * HOUR);
      await refreshHistories(fixture);
    }
    expect(selectRows('SELECT id, score FROM answers WHERE question_id = 1')).toEqual([{ id: 2, score: 7 }]);
  });

  test('skips the profiles of inactive subscribers', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { store, fakeApi, clock } = fixture;
    for (const id of [41, 42, 43]) fixture.addHistory(id, 1);
    await fetchHistory(fixture, site, 42);
    for (const id of [41, 42, 43]) fixture.subscribe(`user${id}`, { profileId: id });
    for (const id of ['user42', 'user43']) store.subscribers.save({ ...store.subscribers.get(id)!, active: false });
    fakeApi.postQuestion({ id: 1 });
    for (const ownerId of [41, 42, 43]) fakeApi.postAnswer({ id: ownerId, questionId: 1, ownerId });
    clock.advance(HOUR);
    await refreshHistories(fixture);
    expect(fixture.selectRows('SELECT id FROM answers WHERE question_id = 1')).toEqual([{ id: 41 }]);
  });

  test('deletes an unlinked history, except for posts that other histories reference', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, store, selectRows } = fixture;
    for (const id of [1, 2, 3]) fakeApi.postQuestion({ id, createdAt: NOON - 99 * DAY, ownerId: id === 3 ? 42 : 9 });
    for (const [id, questionId, ownerId] of [
      [11, 1, 42],
      [12, 2, 42],
      [13, 2, 43],
    ] as const) {
      fakeApi.postAnswer({ id, questionId, ownerId });
    }
    for (const id of [42, 43]) await fetchHistory(fixture, site, id);
    fixture.subscribe('user1', { profileId: 42 });
    store.histories.deleteIfUnlinked(site, 42);
    expect(selectRows('SELECT id FROM questions')).toHaveLength(3);
    store.subscribers.delete('user1');
    store.histories.deleteIfUnlinked(site, 42);
    const remainingRows = ['id FROM questions', 'id FROM answers', 'profile_id AS id FROM histories'].map((query) =>
      selectRows(`SELECT ${query}`),
    );
    expect(remainingRows).toEqual([[{ id: 2 }], [{ id: 13 }], [{ id: 43 }]]);
  });
});

describe('pruning', () => {
  test('bounds the question count over a year, keeps imports, histories and totals, and updates coverage', async () => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, store, clock, selectRows } = fixture;
    await importPosts(store, site, [
      [{ type: 'question', question: createQuestion({ id: 9999, createdAt: NOON - 900 * DAY }) }],
    ]);
    fixture.addHistory(42, 5);
    fixture.addHistory(43, 5);
    for (const id of [42, 43]) await fetchHistory(fixture, site, id);
    fixture.subscribe('user42', { profileId: 42 });
    const questions = [];
    const questionCounts = [];
    for (let day = 0; day < 366; day += 2, clock.advance(2 * DAY)) {
      questions.push(fakeApi.postQuestion({ id: day + 1 }));
      await pollSites(fixture);
      fixture.drainMatchingQueue();
      await prunePosts(fixture);
      questionCounts.push(selectRows('SELECT id FROM questions').length);
    }
    expect(new Set(questionCounts.slice(95))).toEqual(new Set([91 + 5 + 1]));
    expect(selectRows(SELECT_ANSWERS_WITH_QUESTIONS)).toHaveLength(5);
    expect(store.posts.getQuestion(site, 9999)).toBeDefined();
    expect(store.tags.getTotal(site, 'rust')).toBe(10);
    const [period, ...otherPeriods] = selectRows('SELECT since FROM coverage WHERE polled');
    expect(otherPeriods).toEqual([]);
    const coveredQuestions = questions.filter(({ createdAt }) => createdAt >= Number(period!.since));
    expect(coveredQuestions).toEqual(questions.filter(({ id }) => store.posts.getQuestion(site, id)));
  });
});
