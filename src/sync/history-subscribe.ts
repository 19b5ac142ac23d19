import { HOUR } from '../core/time.ts';
import { isStackExchangeId, type Site } from '../domain/site.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { MAX_TAGS_PER_REQUEST, METHODS, type NetworkProfile } from '../stackexchange/methods.ts';
import { RepeatDetector } from '../stackexchange/paging.ts';
import type { SyncDeps } from './deps.ts';
import {
  backfillAnswers,
  createHistories,
  fetchAskedQuestions,
  fetchNewAnswers,
  fetchOlderAnswers,
  fetchPendingQuestions,
  isHistoryEmpty,
} from './history-refresh.ts';
import { refreshSiteTotal } from './sites.ts';
import { refreshTagTotals } from './tag-lists.ts';

const INITIAL_PAGE_COUNT = 3;
/** Below this answer count, a profile's own questions matter for ranking, so they get `command` priority. */
const SPARSE_HISTORY_THRESHOLD = 10;
/** The last page of associated profiles to fetch. Covers an account with a profile on every site. */
const MAX_NETWORK_PAGE = 4;

interface FetchedHistory {
  name: string;
  /** The number of answers stored so far. */
  answerCount: number;
  /** False while older answers, or their questions, remain to be fetched. */
  isComplete: boolean;
}

/**
 * Fetches the display name and newest posts of `profileId` for a new subscription. Resolves to undefined if the profile
 * does not exist, and rejects with an `ApiError` only if its lookup fails. `refreshHistories` fetches older posts.
 */
export async function fetchHistory(deps: SyncDeps, site: Site, profileId: number): Promise<FetchedHistory | undefined> {
  const { histories } = deps.store;
  if (!isStackExchangeId(profileId)) return undefined;
  if (!histories.get(site, profileId)) await createHistories(deps, site, [profileId], 'command');
  const history = histories.get(site, profileId);
  if (!history) return undefined;

  if (isHistoryEmpty(history)) await catchApiError(fetchOlderAnswers(deps, site, history, 'command'));
  if (history.fetchedUntil < deps.clock.now() - HOUR) {
    await catchApiError(fetchNewAnswers(deps, site, [profileId], history.fetchedUntil, 'command'));
  }
  await catchApiError(fetchPendingQuestions(deps, site, profileId, 'command'));
  const isSparse = histories.countAnswers(site, profileId) < SPARSE_HISTORY_THRESHOLD;
  await Promise.all([
    history.hasFetchedQuestions ||
      catchApiError(fetchAskedQuestions(deps, site, profileId, isSparse ? 'command' : 'background')),
    catchApiError(refreshSiteTotal(deps, site, 'command')),
    isHistoryEmpty(history) && catchApiError(backfillAnswers(deps, site, profileId, INITIAL_PAGE_COUNT - 1)),
  ]);
  await catchApiError(fetchTopTagTotals(deps, site, profileId));

  return {
    name: history.displayName,
    answerCount: histories.countAnswers(site, profileId),
    isComplete:
      histories.get(site, profileId)?.fetchedSince === 0 &&
      histories.listPendingFetches(site, profileId, 1).length === 0,
  };
}

async function fetchTopTagTotals(deps: SyncDeps, site: Site, profileId: number): Promise<void> {
  const tags = deps.store.histories.listTags(site, [profileId]);
  await refreshTagTotals(deps, site, tags.slice(0, MAX_TAGS_PER_REQUEST), 'command');
  await refreshTagTotals(deps, site, tags.slice(0, 5 * MAX_TAGS_PER_REQUEST), 'background');
}

/** Returns the site profiles of the network account `accountId`, in descending order of answer count. */
export async function fetchNetworkProfiles({ api }: SyncDeps, accountId: number): Promise<NetworkProfile[]> {
  const profiles: NetworkProfile[] = [];
  const detector = new RepeatDetector();
  for (let page = 1, hasNextPage = isStackExchangeId(accountId); hasNextPage && page <= MAX_NETWORK_PAGE; page++) {
    const request = { list: [accountId], priority: 'command', params: { page } } as const;
    const { items, hasMore } = await api.get(METHODS.networkUsers, request);
    if (detector.isRepeat(items.map(({ site }) => site))) break;
    profiles.push(...items);
    hasNextPage = hasMore;
  }
  return profiles.sort((a, b) => b.answerCount - a.answerCount);
}
