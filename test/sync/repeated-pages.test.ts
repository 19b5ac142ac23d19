import { expect, test } from 'vitest';
import { HOUR, MINUTE } from '../../src/core/time.ts';
import { refreshHistories } from '../../src/sync/history-refresh.ts';
import { fetchHistory, fetchNetworkProfiles } from '../../src/sync/history-subscribe.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { fetchMissingAnswers } from '../../src/sync/recheck.ts';
import { fillTagCache } from '../../src/sync/tag-cache.ts';
import { NOON } from '../support/posts.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';
import { range } from '../support/test-bot.ts';

const site = 'stackoverflow';
/** Bounds the fault, so that an infinite paging loop fails an assertion instead of timing out. */
const MAX_REPEAT_COUNT = 200;

/** Makes every response of `method` repeat its first page, with `has_more` set. */
function repeatFirstPage({ fakeApi }, method) {
  let items: object[] | undefined;
  const rewrite = (page) => {
    items ??= page.items;
    Object.assign(page, { items, has_more: true });
  };
  fakeApi.queueFault({ rewrite }, { method, times: MAX_REPEAT_COUNT });
}

test.each([
  ['different seconds', 1, 2],
  ['one second', 0, 3],
])(
  'a poll stops at a repeated page of questions from %s, and fetches all of them after recovery',
  async (_, intervalSeconds, requestCount) => {
    const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
    const { fakeApi, clock } = fixture;
    fixture.subscribe('user1');
    for (const id of range(1, 250)) fakeApi.postQuestion({ id, createdAt: NOON + id * intervalSeconds });
    repeatFirstPage(fixture, '/questions');
    clock.advance(HOUR);
    await pollSites(fixture);
    expect(fakeApi.requests).toHaveLength(requestCount);

    for (const _pass of range(1, 4)) {
      clock.advance(5 * MINUTE);
      await pollSites(fixture);
    }
    expect(fixture.listOperatorMessages()).toEqual([expect.stringMatching(/keeps failing.*repeats a page.*proxy/)]);
    fakeApi.clearFaults();
    clock.advance(MINUTE);
    await pollSites(fixture);
    expect(fixture.drainMatchingQueue()).toEqual(range(1, 250));
  },
);

test('fetching the answers to a question stops at a repeated page', async () => {
  const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
  const { fakeApi, store, clock } = fixture;
  store.posts.saveQuestion(site, fakeApi.postQuestion({ id: 1, answerCount: 5 }), NOON);
  for (const id of range(2, 6)) fakeApi.postAnswer({ id, questionId: 1, createdAt: NOON + 10 * id });
  clock.advance(HOUR);
  repeatFirstPage(fixture, '/questions/{ids}/answers');
  await fetchMissingAnswers(fixture, site, [1], 'delivery');
  expect(fakeApi.requests).toHaveLength(2);
});

test('network profiles are listed once despite a repeated page', async () => {
  const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
  fixture.addHistory(42, 1);
  repeatFirstPage(fixture, '/users/{ids}/associated');
  expect(await fetchNetworkProfiles(fixture, 42)).toHaveLength(1);
  expect(fixture.fakeApi.requests).toHaveLength(2);
});

test.each([
  ['/users/{ids}/answers', 'SELECT 1 FROM answers'],
  ['/questions/{ids}', 'SELECT 1 FROM questions'],
  ['/tags', "SELECT 1 FROM tags WHERE name LIKE 'tag-%'"],
  ['/tags/synonyms', "SELECT 1 FROM tag_names WHERE name LIKE 'alias-%'"],
])('background sync stops at a repeated page of %s, reports it, and completes later', async (method, sql) => {
  const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
  const { fakeApi, clock, selectRows } = fixture;
  fixture.addHistory(42, 350, (index) => [`tag-${index}`]);
  for (const index of range(1, 350)) fakeApi.getSite(site).synonyms.set(`alias-${index}`, 'tag-1');
  repeatFirstPage(fixture, method);
  await fetchHistory(fixture, site, 42);
  fixture.subscribe('user42', { profileId: 42 });
  const runPasses = async (passCount) => {
    for (const _pass of range(1, passCount)) {
      clock.advance(11 * MINUTE);
      await refreshHistories(fixture);
      await fillTagCache(fixture);
    }
  };
  await runPasses(4);
  expect(fakeApi.listRequests(method).length).toBeLessThanOrEqual(12);
  expect(fixture.listOperatorMessages()).toEqual([expect.stringMatching(/keeps failing.*repeats a page.*proxy/)]);

  fakeApi.clearFaults();
  await runPasses(2);
  expect(selectRows(sql)).toHaveLength(350);
  expect(selectRows("SELECT value FROM state WHERE key GLOB 'problem.*'")).toEqual([]);
});
