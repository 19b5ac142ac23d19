import { chunkArray } from '../core/collections.ts';
import { DAY, HOUR, MINUTE, WEEK } from '../core/time.ts';
import { isStackExchangeId, type Site } from '../domain/site.ts';
import { MAX_IDS_PER_REQUEST, METHODS } from '../stackexchange/methods.ts';
import { fetchAnswerPages } from '../stackexchange/paging.ts';
import type { RequestPriority } from '../stackexchange/quota-plan.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { HistorySyncState } from '../store/posts/histories.ts';
import { refreshNewestQuestions } from './backlog.ts';
import type { SyncDeps } from './deps.ts';
import { upsertAnswers, upsertQuestions } from './fetched-posts.ts';
import { refreshSiteTotal } from './sites.ts';
import { attemptSyncStep, runThrottled } from './steps.ts';
import { refreshTagTotals } from './tag-lists.ts';

const MAX_STEPS_PER_PASS = 10;
const NEW_ANSWERS_QUOTA_FRACTION = 0.05;
const MIN_REFRESH_INTERVAL_SECONDS = 10 * MINUTE;

// Each fetch commits its data together with its progress, so that it can resume after a failure.

/** Each fetch overlaps the previous one by this much, since the API can lag behind the site. */
const OVERLAP_SECONDS = HOUR;

/** Runs one bounded pass of background sync for the sites in use, within the quota plan. Catches API errors. */
export async function refreshHistories(deps: SyncDeps): Promise<void> {
  const { store, api } = deps;
  const sites = listSitesInUse(deps).map(({ site }) => site);
  const batchCount = sites.reduce(
    (sum, site) => sum + Math.ceil(store.histories.countInUse(site) / MAX_IDS_PER_REQUEST),
    0,
  );
  const intervalSeconds = Math.max(
    MIN_REFRESH_INTERVAL_SECONDS,
    (batchCount * DAY) / (api.quota.getBudget().max * NEW_ANSWERS_QUOTA_FRACTION),
  );
  // In descending order of priority. Each step runs for all sites before the next one starts.
  const steps: [RequestPriority, string, (site: Site) => Promise<void>][] = [
    ['background', 'Fetching new profiles', (site) => syncNewProfiles(deps, site)],
    ['background', 'Fetching new answers', (site) => syncNewAnswers(deps, site, intervalSeconds)],
    ['background', 'Fetching answered questions', (site) => fetchPendingQuestions(deps, site, null, 'background')],
    ['background', 'Fetching the newest questions', (site) => refreshNewestQuestions(deps, site, 'background')],
    ['background', 'Fetching the question count', (site) => refreshSiteTotal(deps, site, 'background')],
    ['idle', 'Fetching asked questions', (site) => syncAskedQuestions(deps, site)],
    [
      'idle',
      'Refreshing recent answers',
      (site) => runThrottled(deps, DAY, `review ${site}`, () => refreshRecentAnswers(deps, site)),
    ],
    ['idle', 'Fetching tag counts', (site) => syncTagTotals(deps, site)],
    ['idle', 'Fetching older answers', (site) => backfillAnswers(deps, site, null, MAX_STEPS_PER_PASS)],
  ];
  for (const [priority, label, runStep] of steps) {
    // Skips the database queries for due items too while there is no quota.
    if (!api.quota.hasCapacity(priority)) return;
    for (const site of sites)
      if ((await attemptSyncStep(deps, site, label, runStep(site)))?.failure === 'closed') return;
  }
}

/** Creates the histories of profiles that were linked while the API was unavailable. */
async function syncNewProfiles(deps: SyncDeps, site: Site): Promise<void> {
  const { histories } = deps.store;
  for (const profileIds of chunkArray(histories.listUnsynced(site).filter(isStackExchangeId), MAX_IDS_PER_REQUEST)) {
    // Throttled, since a nonexistent profile would otherwise be requested in every pass.
    await runThrottled(deps, DAY, `users ${site} ${profileIds}`, () =>
      createHistories(deps, site, profileIds, 'background'),
    );
  }
  for (const history of histories.listStale(site, 'firstAnswers', MAX_STEPS_PER_PASS)) {
    await fetchOlderAnswers(deps, site, history, 'background');
  }
}

/** Fills each batch with profiles that are not due yet, so that their schedules align and they share requests. */
async function syncNewAnswers(deps: SyncDeps, site: Site, intervalSeconds: number): Promise<void> {
  const { store, clock } = deps;
  for (let stepIndex = 0; stepIndex < MAX_STEPS_PER_PASS; stepIndex++) {
    const since = store.histories.listStale(site, 'newAnswers', 1, clock.now() - intervalSeconds)[0]?.fetchedUntil;
    if (since === undefined) return;
    // Batches only profiles within a week of `since`, so that one stale profile does not refetch months for the others.
    const profileIds = store.histories
      .listStale(site, 'newAnswers', MAX_IDS_PER_REQUEST, since + WEEK)
      .map(({ profileId }) => profileId);
    await fetchNewAnswers(deps, site, profileIds, since, 'background');
  }
}

/** Refetches the last week's answers to update their scores and detect deletions. */
async function refreshRecentAnswers(deps: SyncDeps, site: Site): Promise<void> {
  const { store, clock } = deps;
  const since = clock.now() - WEEK;
  const batches = chunkArray(store.histories.listFetchedAfter(site, since), MAX_IDS_PER_REQUEST);
  for (const [index, profileIds] of batches.entries()) {
    // A cooldown per batch lets an interrupted refresh resume. It is under a day, so the next refresh skips no batch.
    await runThrottled(deps, DAY - HOUR, `review ${site} ${index}`, () =>
      fetchNewAnswers(deps, site, profileIds, since, 'idle'),
    );
  }
}

async function syncAskedQuestions(deps: SyncDeps, site: Site): Promise<void> {
  for (const { profileId } of deps.store.histories.listStale(site, 'asked', MAX_STEPS_PER_PASS)) {
    await fetchAskedQuestions(deps, site, profileId, 'idle');
  }
}

/** Refreshes the tag totals for one batch of profiles. Each profile is due once a day. */
async function syncTagTotals(deps: SyncDeps, site: Site): Promise<void> {
  const { store, clock } = deps;
  const profileIds = store.histories
    .listStale(site, 'totals', MAX_IDS_PER_REQUEST, clock.now() - DAY)
    .map(({ profileId }) => profileId);
  await refreshTagTotals(deps, site, store.histories.listTags(site, profileIds), 'idle');
  store.histories.recordTotalsFetch(site, profileIds, clock.now());
}

/** Creates an empty history for each of `profileIds` that exists on `site`. */
export async function createHistories(
  { store, api }: SyncDeps,
  site: Site,
  profileIds: readonly number[],
  priority: RequestPriority,
): Promise<void> {
  const { items, fetchedAt } = await api.get(METHODS.users, { site, list: profileIds, priority });
  store.transaction(() => {
    for (const { id, name } of items) store.histories.create(site, id, name, fetchedAt);
  });
}

/** Fetches the next page of older answers for `history`. It pages by date, since keyless page numbers end at 25. */
export async function fetchOlderAnswers(
  { store, api }: SyncDeps,
  site: Site,
  history: HistorySyncState,
  priority: RequestPriority,
): Promise<void> {
  const { profileId, fetchedSince } = history;
  const params = { sort: 'creation', order: 'desc', todate: isHistoryEmpty(history) ? undefined : fetchedSince };
  const { items, hasMore } = await api.get(METHODS.answersByUsers, { site, list: [profileId], priority, params });
  const dates = items.map(({ createdAt }) => createdAt);
  const isRepeat = dates.some((date) => date > fetchedSince) && dates.every((date) => date >= fetchedSince - 1);
  if (hasMore && !isHistoryEmpty(history) && isRepeat)
    throw api.recordRepeatedPage(METHODS.answersByUsers, { site, priority });
  // The next page may have more answers from the same second.
  const nextFetchedSince = Math.min(fetchedSince - 1, ...dates.map((date) => date + 1));
  store.transaction(() => {
    // The history may have been deleted during the request.
    if (!store.histories.get(site, profileId)) return;
    upsertAnswers(
      store,
      site,
      items.map((answer) => ({ ...answer, ownerId: profileId })),
    );
    store.histories.extendFetchedRange(site, profileId, { since: hasMore ? nextFetchedSince : 0 });
  });
}

/** Syncs the answers that up to 100 `profileIds` created since `since`: new answers, scores and deletions. */
export async function fetchNewAnswers(
  { store, api }: SyncDeps,
  site: Site,
  profileIds: readonly number[],
  since: number,
  priority: RequestPriority,
): Promise<void> {
  const sortedIds = profileIds.toSorted((a, b) => a - b);
  const listedIds: number[] = [];
  let areAllItemsValid = true;
  const pages = fetchAnswerPages(
    api,
    METHODS.answersByUsers,
    { site, list: sortedIds, priority },
    Math.max(0, since - OVERLAP_SECONDS),
  );
  for await (const { items, malformedCount, hasMore, fetchedUntil } of pages) {
    listedIds.push(...items.map(({ id }) => id));
    areAllItemsValid &&= malformedCount === 0;
    store.transaction(() => {
      const trackedAnswers = items.filter(({ ownerId }) => ownerId !== null && store.histories.get(site, ownerId));
      upsertAnswers(store, site, trackedAnswers);
      for (const id of sortedIds) store.histories.extendFetchedRange(site, id, { until: fetchedUntil });
      // Excludes the last `OVERLAP_SECONDS`, since a cached list may omit an answer that another method returned.
      if (!hasMore && areAllItemsValid)
        store.histories.deleteUnlistedAnswers(
          site,
          sortedIds,
          { since, until: fetchedUntil - OVERLAP_SECONDS },
          listedIds,
        );
    });
  }
}

/**
 * Fetches up to `maxPageCount` pages of older answers for `profileId`, or for all profiles if it is null. The shortest
 * history is fetched first, so that a long one does not starve the others.
 */
export async function backfillAnswers(
  deps: SyncDeps,
  site: Site,
  profileId: number | null,
  maxPageCount: number,
): Promise<void> {
  for (let pageIndex = 0; pageIndex < maxPageCount; pageIndex++) {
    const history = deps.store.histories.findShortestIncomplete(site, profileId);
    if (!history) return;
    await fetchOlderAnswers(deps, site, history, 'idle');
    await fetchPendingQuestions(deps, site, history.profileId, 'background');
  }
}

/** Fetches the questions of the stored answers, which have no tags or title. A null `profileId` means all profiles. */
export async function fetchPendingQuestions(
  { store, api }: SyncDeps,
  site: Site,
  profileId: number | null,
  priority: RequestPriority,
): Promise<void> {
  for (;;) {
    const questionIds = store.histories.listPendingFetches(site, profileId, MAX_IDS_PER_REQUEST);
    if (questionIds.length === 0) return;
    const page = await api.get(METHODS.questionsById, { site, list: questionIds, priority });
    const receivedIds = page.items.map(({ question }) => question.id).filter((id) => questionIds.includes(id));
    if (page.hasMore && receivedIds.length === 0)
      throw api.recordRepeatedPage(METHODS.questionsById, { site, priority });
    store.transaction(() => {
      upsertQuestions(store, site, page);
      store.histories.dequeueFetches(site, page.hasMore ? receivedIds : questionIds);
    });
  }
}

/** Fetches the newest page of questions that `profileId` asked. Polling stores the later ones. */
export async function fetchAskedQuestions(
  { store, api }: SyncDeps,
  site: Site,
  profileId: number,
  priority: RequestPriority,
): Promise<void> {
  const params = { sort: 'creation', order: 'desc' };
  const page = await api.get(METHODS.questionsByUsers, {
    site,
    list: [profileId],
    priority,
    waitForBackoff: false,
    params,
  });
  store.transaction(() => {
    if (!store.histories.get(site, profileId)) return;
    upsertQuestions(store, site, page);
    store.histories.markQuestionsFetched(site, profileId);
  });
}

/** Returns true until the first page of answers is stored. */
export function isHistoryEmpty({ fetchedSince, fetchedUntil }: HistorySyncState): boolean {
  return fetchedSince > fetchedUntil;
}
