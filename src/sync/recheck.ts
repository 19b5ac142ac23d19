import { chunkArray } from '../core/collections.ts';
import { DAY, HOUR, MINUTE } from '../core/time.ts';
import { MAX_QUESTION_AGE } from '../domain/match.ts';
import { isStackExchangeId, type Site } from '../domain/site.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { MAX_IDS_PER_REQUEST, METHODS } from '../stackexchange/methods.ts';
import { fetchAnswerPages } from '../stackexchange/paging.ts';
import type { RequestPriority } from '../stackexchange/quota-plan.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { SyncDeps } from './deps.ts';
import { upsertAnswers, upsertQuestion, upsertQuestions } from './fetched-posts.ts';
import { attemptSyncStep } from './steps.ts';

/** The maximum number of questions that one scheduled pass rechecks on a site. */
export const MAX_RECHECKS_PER_PASS = 5 * MAX_IDS_PER_REQUEST;

/** Most closures occur in a question's first hours, so newer questions are rechecked more often. */
const RECHECK_SCHEDULE = [
  { maxAgeSeconds: 3 * HOUR, intervalSeconds: 15 * MINUTE },
  { maxAgeSeconds: DAY, intervalSeconds: 2 * HOUR },
  { maxAgeSeconds: MAX_QUESTION_AGE, intervalSeconds: 12 * HOUR },
];

/** Returns the first `dueCount` items, plus as many of the following ones as fit in the last request. */
export function fillRequestBatches<Item>(itemsDueFirst: readonly Item[], dueCount: number): Item[] {
  const requestCount = Math.ceil(dueCount / MAX_IDS_PER_REQUEST);
  return itemsDueFirst.slice(0, Math.min(MAX_RECHECKS_PER_PASS, requestCount * MAX_IDS_PER_REQUEST));
}

/**
 * Fetches the questions `ids` in batches, and marks those that the API omits as deleted. Rejects with an `ApiError`;
 * earlier batches stay committed.
 */
export async function recheckQuestions(
  deps: SyncDeps,
  site: Site,
  ids: readonly number[],
  priority: RequestPriority,
): Promise<void> {
  const { store, clock, api } = deps;
  const staleIds = normalizeIds(ids).filter(
    (id) => (store.posts.getCheckedAt(site, id) ?? -MINUTE) <= clock.now() - MINUTE,
  );
  for (const batchIds of chunkArray(staleIds, MAX_IDS_PER_REQUEST)) {
    const page = await api.get(METHODS.questionsById, { site, list: batchIds, priority });
    const listedIds = new Set(page.items.map(({ question }) => question.id));
    // An omitted id may belong to a malformed item or a later page, so it is not marked as deleted then.
    const missingIds = page.hasMore || page.malformedCount > 0 ? [] : batchIds.filter((id) => !listedIds.has(id));
    store.transaction(() => {
      upsertQuestions(store, site, page);
      for (const question of missingIds.flatMap((id) => store.posts.getQuestion(site, id) ?? [])) {
        upsertQuestion(store, site, { ...question, deleted: true }, page.fetchedAt);
      }
    });
  }
}

/** Stores all answers to `questionIds`, and deletes those that the API omits. Rejects with an `ApiError`. */
export async function recheckAnswers(
  { store, api }: SyncDeps,
  site: Site,
  questionIds: readonly number[],
  priority: RequestPriority,
): Promise<void> {
  for (const batchIds of chunkArray(normalizeIds(questionIds), MAX_IDS_PER_REQUEST)) {
    const listedIds: number[] = [];
    let areAllItemsValid = true;
    const pages = fetchAnswerPages(api, METHODS.answersToQuestions, { site, list: batchIds, priority }, 0);
    for await (const { items, malformedCount } of pages) {
      store.transaction(() => upsertAnswers(store, site, items));
      listedIds.push(...items.map(({ id }) => id));
      areAllItemsValid &&= malformedCount === 0;
    }
    if (!areAllItemsValid) continue;
    store.transaction(() => {
      for (const ownerId of store.posts.deleteUnlistedAnswers(site, batchIds, listedIds))
        store.histories.incrementRevision(site, ownerId);
    });
  }
}

/** Fetches the answers of each of `questionIds` that has unfetched answers. Ignores API errors. */
export async function fetchMissingAnswers(
  deps: SyncDeps,
  site: Site,
  questionIds: readonly number[],
  priority: RequestPriority,
): Promise<void> {
  const incompleteIds = questionIds.filter((id) => deps.store.candidates.countUnfetchedAnswers(site, id) > 0);
  await catchApiError(recheckAnswers(deps, site, incompleteIds, priority));
}

/** Drops invalid ids, for which the API rejects the whole request. Deduplicates and sorts, for a stable cache key. */
function normalizeIds(ids: readonly number[]): number[] {
  return [...new Set(ids)].filter(isStackExchangeId).sort((a, b) => a - b);
}

/** Rechecks the questions that were sent, since polls do not report closures or deletions. */
export async function recheckSentQuestions(deps: SyncDeps): Promise<void> {
  const { store, clock } = deps;
  const now = clock.now();
  for (const { site } of listSitesInUse(deps)) {
    const dueIds = RECHECK_SCHEDULE.flatMap(({ maxAgeSeconds, intervalSeconds }) =>
      store.candidates.listSentDueForRecheck(site, now - maxAgeSeconds, now - intervalSeconds),
    );
    if (dueIds.length === 0) continue;
    const paddingIds = store.candidates.listSentDueForRecheck(site, now - MAX_QUESTION_AGE, now - 5 * MINUTE);
    const ids = fillRequestBatches([...new Set([...dueIds, ...paddingIds])], new Set(dueIds).size);
    await attemptSyncStep(deps, site, 'Re-checking sent questions', recheckQuestions(deps, site, ids, 'background'));
  }
}
