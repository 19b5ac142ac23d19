import { DAY } from '../core/time.ts';
import { deliverOutbox } from '../delivery/outbox-worker.ts';
import type { Destination } from '../domain/chat.ts';
import { MATCH_RETENTION, SCORED_QUESTION_RETENTION } from '../domain/match.ts';
import { dispatchMatches, invalidateChangedSubscribers } from '../matching/dispatch.ts';
import { initializeThresholds, matchQuestions } from '../matching/match-questions.ts';
import { createBacklogDigests } from '../matching/suggest.ts';
import { refreshThresholds } from '../matching/threshold-warm-up.ts';
import { checkClock, getTrustedTime } from '../sync/clock.ts';
import type { SyncDeps } from '../sync/deps.ts';
import { prunePosts } from '../sync/fetched-posts.ts';
import { refreshHistories } from '../sync/history-refresh.ts';
import { type PollFailure, pollSites } from '../sync/poll.ts';
import { recheckSentQuestions } from '../sync/recheck.ts';
import { runThrottled } from '../sync/steps.ts';
import { checkNewSynonyms, fillTagCache } from '../sync/tag-cache.ts';
import { advanceTeams, pruneTeams } from '../teams/jobs/advance.ts';
import { routeQuestions } from '../teams/jobs/route.ts';
import { reconcileTeamStates } from '../teams/jobs/servers.ts';
import type { Services } from './composition-root.ts';

export interface PassOptions {
  signal?: AbortSignal;
  /** If set, only this destination's messages are delivered. */
  to?: Destination;
  /** Polls every site, even if its poll interval has not elapsed. */
  force?: boolean;
}

/** Runs each stage once: sync, ranking and matching, dispatch, delivery. Resolves to the failed polls. */
export async function runPipeline(services: Services, options: PassOptions = {}): Promise<PollFailure[]> {
  const failures = await runMatching(services, options);
  await runDelivery(services, options);
  // Delivery cancels stale outbox entries and requeues their matches, so those are dispatched again.
  await dispatchMatches(services);
  await runDelivery(services, options);
  await refreshThresholds(services, options.signal);
  return failures;
}

/** Polls, matches the queued questions and dispatches the due matches to the outbox. Resolves to the failed polls. */
export async function runMatching(services: Services, { signal, force }: PassOptions): Promise<PollFailure[]> {
  checkClock(services);
  reconcileTeamStates(services);
  await initializeThresholds(services, signal);
  const failures = await pollSites(services, { force });
  await checkNewSynonyms(services, { force });
  await matchQuestions(services, (site, questions) => routeQuestions(services, site, questions), signal);
  await advanceTeams(services);
  await dispatchMatches(services);
  return failures;
}

export function runDelivery(services: Services, { to, signal }: PassOptions): Promise<void> {
  checkClock(services);
  invalidateChangedSubscribers(services);
  return deliverOutbox(services, { to, signal });
}

/** Refreshes thresholds, histories, sent questions and tags, with the quota that polling does not need. */
export async function runBackgroundSync(services: Services): Promise<void> {
  checkClock(services);
  await refreshThresholds(services);
  await refreshHistories(services);
  await recheckSentQuestions(services);
  await fillTagCache(services);
}

/** Creates backlog digests and prunes the database, each at most once a day. */
export async function runDailyMaintenance(services: Services, signal?: AbortSignal): Promise<void> {
  checkClock(services);
  await runThrottled(services, DAY, 'backlog-digests', () => createBacklogDigests(services, signal));
  await runThrottled(services, DAY, 'prune', () => pruneDatabase(services));
}

/** A sent message can be edited for as long as its outbox entry is retained. */
const OUTBOX_RETENTION = 30 * DAY;

/** Deletes the rows that are past their retention period. */
export async function pruneDatabase(services: SyncDeps): Promise<void> {
  const { store } = services;
  const now = getTrustedTime(services);
  await store.matches.prune(now - MATCH_RETENTION);
  // Runs before the outbox is pruned, since it extends the retention of unresolved tickets' cards.
  pruneTeams(services);
  await store.outbox.prune(now - OUTBOX_RETENTION);
  store.candidates.pruneScored(now - SCORED_QUESTION_RETENTION);
  await prunePosts(services);
}
