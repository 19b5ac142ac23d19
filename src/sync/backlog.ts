import { DAY, HOUR, MINUTE } from '../core/time.ts';
import type { Site } from '../domain/site.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { METHODS } from '../stackexchange/methods.ts';
import type { RequestPriority } from '../stackexchange/quota-plan.ts';
import type { SyncDeps } from './deps.ts';
import { upsertQuestions } from './fetched-posts.ts';
import { runThrottled } from './steps.ts';

const NEWEST_FIRST = { sort: 'creation', order: 'desc' };

/**
 * Stores the newest, the unanswered (filtered by `tag`, if given) and the bountied questions of `site`. Each list is
 * fetched only when stale. API errors are ignored, so callers use the stored questions.
 */
export async function refreshBacklog(deps: SyncDeps, site: Site, tag?: string): Promise<void> {
  const { store, api } = deps;
  const ttlSeconds = api.isKeyInUse ? 15 * MINUTE : 3 * HOUR;
  const fetchUnanswered = async (): Promise<void> => {
    const params = { ...NEWEST_FIRST, tagged: tag };
    upsertQuestions(store, site, await api.get(METHODS.questionsWithoutAnswers, { site, priority: 'command', params }));
  };
  const fetchBountied = async (): Promise<void> =>
    upsertQuestions(store, site, await api.get(METHODS.questionsWithBounties, { site, priority: 'background' }));

  await Promise.all([
    catchApiError(refreshNewestQuestions(deps, site, 'command')),
    tag?.includes('*') ||
      catchApiError(runThrottled(deps, ttlSeconds, `unanswered.${site}.${tag ?? ''}`, fetchUnanswered)),
    catchApiError(runThrottled(deps, DAY / 2, `bounties.${site}`, fetchBountied)),
  ]);
}

/** Stores the newest page of questions by creation date, including any that the API indexed after the poll overlap. */
export function refreshNewestQuestions(deps: SyncDeps, site: Site, priority: RequestPriority): Promise<void> {
  const { store, api } = deps;
  return runThrottled(deps, api.isKeyInUse ? HOUR : 6 * HOUR, `newest.${site}`, async () => {
    const page = await api.get(METHODS.questions, { site, priority, waitForBackoff: false, params: NEWEST_FIRST });
    // The next page may have more questions from the same second.
    const since = page.hasMore ? Math.min(...page.items.map(({ question }) => question.createdAt)) + 1 : 0;
    store.transaction(() => {
      upsertQuestions(store, site, page);
      if (since <= page.fetchedAt) store.sites.recordCoverage(site, since, page.fetchedAt);
    });
  });
}
