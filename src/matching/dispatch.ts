import { setImmediate } from 'node:timers/promises';
import { chunkArray } from '../core/collections.ts';
import { MINUTE, WEEK } from '../core/time.ts';
import { QUESTION_CACHE_TTL, type StoredMatch } from '../domain/match.ts';
import { getQuestionState, type Question } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { isSiteAllowed } from '../stackexchange/sites-in-use.ts';
import type { Store } from '../store/store.ts';
import { fetchMissingAnswers, recheckQuestions } from '../sync/recheck.ts';
import { attemptSyncStep } from '../sync/steps.ts';
import type { MatchingDeps } from './deps.ts';
import { compareByPriority, type DispatchPlan, enqueueNotifications, planDispatch } from './dispatch-plan.ts';
import { buildDigestMessage, buildQuestionMessage } from './messages.ts';

const SUBSCRIBERS_PER_TRANSACTION = 100;
const MAX_RECHECK_BACKOFF = 30 * MINUTE;
const MAX_OUTBOX_AGE = MINUTE;
/** Lower than the priority of any new message. */
const EDIT_PRIORITY = -1;
/** The state key of the last subscriber revision that was invalidated. */
const INVALIDATED_REVISION_KEY = 'matching.revised';

/** Moves due matches into the outbox, as DMs or digests, subject to each subscriber's cap and quiet hours. */
export async function dispatchMatches(deps: MatchingDeps): Promise<void> {
  const { store, clock } = deps;
  invalidateChangedSubscribers(deps);
  const isStale = ({ checkedAt }: StoredMatch): boolean => clock.now() - (checkedAt ?? 0) > QUESTION_CACHE_TTL;
  // The subscriber may have posted an answer since their history was last fetched.
  const mayHaveAnswered = ({ site, question }: StoredMatch, { subscriptions }: Subscriber): boolean =>
    subscriptions.some((subscription) => subscription.site === site && subscription.profileId !== null) &&
    store.candidates.countUnfetchedAnswers(site, question.id) > 0;

  const unverifiedMatches: StoredMatch[] = [];
  await forEachPlan(deps, store.matches.listDueSubscribers(clock.now()), (subscriber, plan) => {
    const matches = listOutgoingMatches(plan).filter((match) => isStale(match) || mayHaveAnswered(match, subscriber));
    for (const match of matches) unverifiedMatches.push(match);
    // A match that fails verification frees a slot under the cap, so the whole plan waits for the result.
    if (matches.length === 0) enqueueNotifications(store, subscriber.id, plan, clock.now());
  });
  if (unverifiedMatches.length === 0) return;

  const retryTimeBySite = new Map<Site, number>();
  for (const [site, matches] of Map.groupBy(unverifiedMatches, (match) => match.site)) {
    const retryAt = await recheckWithBackoff(deps, site, listQuestionIds(matches.filter(isStale)));
    if (retryAt !== undefined) retryTimeBySite.set(site, retryAt);
    else await fetchMissingAnswers(deps, site, listQuestionIds(matches), 'delivery');
  }
  // Stale matches are postponed until a recheck succeeds. Unfetched answers alone do not block a match.
  const subscriberIds = [...new Set(unverifiedMatches.map(({ subscriberId }) => subscriberId))];
  await forEachPlan(deps, subscriberIds, (subscriber, plan) => {
    const staleMatches = listOutgoingMatches(plan).filter((match) => retryTimeBySite.has(match.site) && isStale(match));
    const dueAt = Math.max(0, ...staleMatches.map(({ site }) => retryTimeBySite.get(site)!));
    enqueueNotifications(store, subscriber.id, postponeMatches(plan, new Set(staleMatches), dueAt), clock.now());
  });
}

/** Returns the retry time if the recheck fails. The backoff grows with the outage, to conserve the API quota. */
async function recheckWithBackoff(
  deps: MatchingDeps,
  site: Site,
  questionIds: readonly number[],
): Promise<number | undefined> {
  if (questionIds.length === 0) return undefined;
  const { store, clock } = deps;
  const stateKey = `recheck.failing.${site}`;
  const failingSince = store.state.get<number>(stateKey);
  const recheck = recheckQuestions(deps, site, questionIds, 'delivery');
  const failure = await attemptSyncStep(deps, site, 'Re-checking deferred questions', recheck);
  if (!failure) {
    if (failingSince !== undefined) store.state.delete(stateKey);
    return undefined;
  }
  const now = clock.now();
  if (failingSince === undefined) store.state.set(stateKey, now);
  return now + Math.min(MINUTE + now - (failingSince ?? now), MAX_RECHECK_BACKOFF);
}

/** Creates a plan for each subscriber and passes it to `onPlan` in the same transaction. */
async function forEachPlan(
  { settings, store, clock, subscriberCache }: MatchingDeps,
  subscriberIds: readonly string[],
  onPlan: (subscriber: Subscriber, plan: DispatchPlan) => void,
): Promise<void> {
  for (const batch of chunkArray(subscriberIds, SUBSCRIBERS_PER_TRANSACTION)) {
    store.transaction(() => {
      for (const subscriberId of batch) {
        const entry = subscriberCache.get(subscriberId);
        if (!entry) continue;
        // Matches on a site that the operator has disallowed cannot be rechecked. Omitting the site removes them.
        const allowedSubscriptions = entry.compiledSubscriptions.filter(({ subscription }) =>
          isSiteAllowed(settings, subscription.site),
        );
        onPlan(entry.subscriber, planDispatch(store, entry.subscriber, allowedSubscriptions, clock.now()));
      }
    });
    await setImmediate();
  }
}

function listQuestionIds(matches: readonly StoredMatch[]): number[] {
  return [...new Set(matches.map(({ question }) => question.id))];
}

function listOutgoingMatches({ instant, digest }: DispatchPlan): StoredMatch[] {
  return [...instant, ...digest];
}

/** Postpones `matches` to `dueAt`. A digest that contains any of them is postponed as a whole. */
function postponeMatches(plan: DispatchPlan, matches: Set<StoredMatch>, dueAt: number): DispatchPlan {
  const isDigestPostponed = plan.digest.some((match) => matches.has(match));
  const postponedMatches = [
    ...plan.instant.filter((match) => matches.has(match)),
    ...(isDigestPostponed ? plan.digest : []),
  ];
  return {
    instant: plan.instant.filter((match) => !matches.has(match)),
    digest: isDigestPostponed ? [] : plan.digest,
    postponed: [...plan.postponed, ...postponedMatches.map((match) => ({ match, dueAt }))],
    overCap: plan.overCap,
  };
}

/** Cancels the outbox entry `key` and requeues its matches. Returns false if it can no longer be cancelled. */
function cancelPendingMessage(store: Store, key: string): boolean {
  const isCancelled = store.outbox.cancel(key);
  if (isCancelled) store.matches.requeue(key);
  return isCancelled;
}

/**
 * Cancels the outbox entry `key` if it is older than `MAX_OUTBOX_AGE`, so that its matches are planned again.
 * Call it immediately before sending, once no earlier attempt is in doubt.
 */
export function cancelIfStale(store: Store, key: string, now: number): boolean {
  const enqueuedAt = store.matches.getEnqueueTime(key);
  if (enqueuedAt === undefined || now - enqueuedAt <= MAX_OUTBOX_AGE) return false;
  return store.transaction(() => cancelPendingMessage(store, key));
}

/** Requeues the unsent matches of every subscriber that any process has modified since the last call. */
export function invalidateChangedSubscribers({ store, clock }: Pick<MatchingDeps, 'store' | 'clock'>): void {
  const lastRevision = store.state.get<number>(INVALIDATED_REVISION_KEY) ?? 0;
  if (lastRevision === store.subscribers.getRevision()) return;
  store.transaction(() => {
    for (const { id } of store.subscribers.listChangedSince(lastRevision)) {
      for (const key of store.matches.listMessageKeys(id, clock.now() - WEEK)) cancelPendingMessage(store, key);
      store.matches.markDue(id);
    }
    store.state.set(INVALIDATED_REVISION_KEY, store.subscribers.getRevision());
  });
}

/** Cancels the pending messages about a modified `question`, and enqueues edits of sent ones that are out of date. */
export function syncQuestionMessages(store: Store, site: Site, question: Question, now: number): void {
  for (const key of store.matches.listStaleMessageKeys(site, question)) {
    if (cancelPendingMessage(store, key)) continue;
    const matches = store.matches.listByMessage(key);
    const listedMatches = matches.filter(({ sentAt }) => sentAt !== null).sort(compareByPriority);
    const states = listedMatches.map((match) => getQuestionState(match.question));
    if (listedMatches.every(({ displayedState }, index) => displayedState === states[index])) continue;
    const firstMatch = listedMatches[0]!;
    store.outbox.add(
      {
        key: `edit:${key}:${now}:${states}`,
        kind: 'edit',
        originalKey: key,
        to: { kind: 'person', id: firstMatch.subscriberId },
        message: firstMatch.deferralReason
          ? buildDigestMessage(listedMatches, matches.length - listedMatches.length)
          : buildQuestionMessage(firstMatch),
        priority: EDIT_PRIORITY,
      },
      now,
    );
    for (const match of listedMatches) store.matches.recordDisplayedState(match);
  }
}
