import { DAY, MINUTE } from '../core/time.ts';
import {
  type DeferralReason,
  type DropReason,
  MAX_POLL_GAP,
  MAX_QUESTION_AGE,
  type Match,
  QUESTION_CACHE_TTL,
  type StoredMatch,
} from '../domain/match.ts';
import { getNextDigestTime, isPaused, isQuiet, type NotificationSettings } from '../domain/notification-settings.ts';
import type { SiteSubscription, Subscriber } from '../domain/subscriber.ts';
import type { Store } from '../store/store.ts';
import { getPickLimit } from './budget.ts';
import { type CompiledSubscription, checkEligibility, loadCandidate } from './eligibility.ts';
import { buildDigestMessage, buildQuestionMessage, MAX_LIST_LENGTH } from './messages.ts';

/** The maximum age of a deferred match. It allows for a weekly digest that is itself delayed. */
const MAX_DEFERRAL = 21 * DAY;
/** The maximum time that a catch-up digest waits for the polls of the subscriber's other sites. */
const CATCH_UP_TIMEOUT = 15 * MINUTE;
/** UTC offsets and daylight saving transitions are multiples of this. */
const QUARTER_HOUR = 15 * MINUTE;

/** A partition of one subscriber's pending matches by the action to take now. */
export interface DispatchPlan<PendingMatch extends Match = StoredMatch> {
  instant: PendingMatch[];
  digest: PendingMatch[];
  postponed: { match: PendingMatch; dueAt: number }[];
  /** Picks to drop because they exceed the daily cap. */
  overCap: PendingMatch[];
}

/** Removes or drops the subscriber's ineligible and expired pending matches, and returns a plan for the rest. */
export function planDispatch(
  store: Store,
  subscriber: Subscriber,
  compiledSubscriptions: readonly CompiledSubscription[],
  now: number,
): DispatchPlan {
  const validMatches = store.matches.listPending(subscriber.id).filter((match) => {
    const compiledSubscription = compiledSubscriptions.find(({ subscription }) => subscription.site === match.site);
    if (!compiledSubscription || !isStillEligible(store, subscriber, compiledSubscription, match)) {
      store.matches.remove(match);
      return false;
    }
    const dropReason = getDropReason(match, subscriber, now);
    if (dropReason) store.matches.markDropped(match, dropReason);
    return !dropReason;
  });
  const readyMatches: StoredMatch[] = [];
  const blockedEntries: DispatchPlan['postponed'] = [];
  for (const match of validMatches) {
    const blockedUntil = getBlockedUntil(store, subscriber, match, now);
    if (blockedUntil === null) readyMatches.push(match);
    else blockedEntries.push({ match, dueAt: Math.max(blockedUntil, now + MINUTE) });
  }
  const sentCount = store.matches.countInstantMessages(subscriber.id, now - DAY);
  const plan = scheduleMatches(subscriber, readyMatches, sentCount, now, store.teams.isMember(subscriber.id));
  return { ...plan, postponed: [...plan.postponed, ...blockedEntries] };
}

function isStillEligible(
  store: Store,
  { notificationSettings: { unansweredAfter, picks }, unreachableSince }: Subscriber,
  { subscription, rules }: CompiledSubscription,
  { site, question, source }: StoredMatch,
): boolean {
  if (unreachableSince !== null || (unansweredAfter !== null && question.answerCount > 0)) return false;
  const { kind } = checkEligibility(loadCandidate(store, site, question), subscription, rules);
  return kind === 'follow' || (kind === 'model' && source !== 'follow' && picks);
}

function getDropReason(
  { deferralReason, question, matchedAt }: StoredMatch,
  { notificationSettings: { delivery, unansweredAfter } }: Subscriber,
  now: number,
): DropReason | undefined {
  if (deferralReason !== null && question.acceptedAnswerId !== null) return 'accepted';
  const mustBeRecent = deferralReason === 'pause' || (deferralReason === null && delivery === 'instant');
  const isExpired = mustBeRecent
    ? now - question.publishedAt - (unansweredAfter ?? 0) > MAX_QUESTION_AGE + QUESTION_CACHE_TTL
    : now - Math.max(matchedAt, question.publishedAt) > MAX_DEFERRAL;
  return isExpired ? 'stale' : undefined;
}

/** Returns the time until which `match` is blocked by an incomplete poll or a team offer, or null if it is not. */
function getBlockedUntil(store: Store, subscriber: Subscriber, match: StoredMatch, now: number): number | null {
  const { site, question, source, deferralReason, matchedAt } = match;
  // A catch-up waits for its own site's poll and, up to a timeout, for the other sites, so that it is one message.
  const isBlocking = (subscription: SiteSubscription): boolean =>
    (subscription.site === site || now - matchedAt < CATCH_UP_TIMEOUT) &&
    now - (store.sites.getPolledAt(subscription.site) ?? subscription.since) > MAX_POLL_GAP;
  if (deferralReason === 'catch-up' && subscriber.subscriptions.some(isBlocking)) return now;
  // While the subscriber's team is offering the question, the pick may still be replaced by an offer.
  return source === 'pick' ? store.teams.tickets.getOfferDeadline(subscriber.id, site, question.id) : null;
}

/** Orders follows first, then by descending score. */
export function compareByPriority(a: Match, b: Match): number {
  return (
    Number(b.source === 'follow') - Number(a.source === 'follow') || b.score - a.score || a.question.id - b.question.id
  );
}

/**
 * Applies the subscriber's cap, schedule, pause and quiet hours to `matches`, and sets `deferralReason` on the
 * deferred ones. `sentCount` is the number of instant DMs in the last 24 hours.
 */
export function scheduleMatches<PendingMatch extends Match>(
  subscriber: Subscriber,
  matches: readonly PendingMatch[],
  sentCount: number,
  now: number,
  isTeamMember = false,
): DispatchPlan<PendingMatch> {
  const { notificationSettings } = subscriber;
  const { unansweredAfter, delivery, cap } = notificationSettings;
  const plan: DispatchPlan<PendingMatch> = { instant: [], digest: [], postponed: [], overCap: [] };
  const suppression = getSuppression(notificationSettings, now);
  const pickLimit = getPickLimit(subscriber, isTeamMember);
  const deferredEntries: typeof plan.postponed = [];
  const deferMatch = (match: PendingMatch, deferralReason: DeferralReason, dueAt: number): void => {
    deferredEntries.push({ match: { ...match, deferralReason }, dueAt });
  };

  for (const match of matches.toSorted(compareByPriority)) {
    const { source, deferralReason } = match;
    const eligibleAt = Math.max(match.matchedAt, match.question.publishedAt + (unansweredAfter ?? 0));
    if (unansweredAfter !== null && eligibleAt > now) {
      const postponedMatch = { ...match, deferralReason: source === 'backlog' ? 'backlog' : null };
      plan.postponed.push({ match: postponedMatch, dueAt: eligibleAt });
    } else if (source !== 'backlog' && delivery !== 'instant') {
      deferMatch(match, 'schedule', getNextDigestTime(notificationSettings, eligibleAt));
    } else if (deferralReason === 'overflow') {
      deferMatch(match, 'overflow', getNextDigestTime(notificationSettings, eligibleAt));
    } else if (deferralReason || suppression) {
      deferMatch(match, deferralReason ?? suppression!.deferralReason, now);
    } else if (sentCount + plan.instant.length < (source === 'follow' ? cap : pickLimit)) {
      plan.instant.push(match);
    } else if (source === 'follow') {
      deferMatch(match, 'overflow', getNextDigestTime(notificationSettings, eligibleAt));
    } else {
      plan.overCap.push(match);
    }
  }

  // A due digest includes every deferred match, so that no second digest follows it.
  if (!suppression && deferredEntries.some(({ dueAt }) => dueAt <= now)) {
    plan.digest = deferredEntries.map(({ match }) => match);
    return plan;
  }
  for (const { match, dueAt } of deferredEntries) {
    plan.postponed.push({ match, dueAt: Math.max(dueAt, suppression?.recheckAt ?? 0) });
  }
  return plan;
}

/** Returns why notifications are suppressed at `now` and when to check again, or undefined if they are not. */
function getSuppression(
  notificationSettings: NotificationSettings,
  now: number,
): { deferralReason: DeferralReason; recheckAt: number } | undefined {
  if (isPaused(notificationSettings, now)) {
    return { deferralReason: 'pause', recheckAt: Math.min(notificationSettings.pausedUntil!, now + DAY) };
  }
  if (!isQuiet(notificationSettings, now)) return undefined;
  // A quiet period ends either on a quarter hour or at `quietHours.to` modulo a quarter hour.
  const getNextBoundary = (offset: number): number => now + QUARTER_HOUR - ((now - offset) % QUARTER_HOUR);
  const endOffset = (notificationSettings.quietHours?.to ?? 0) * MINUTE;
  return { deferralReason: 'quiet', recheckAt: Math.min(getNextBoundary(0), getNextBoundary(endOffset)) };
}

/** Executes `plan`. Call it in the transaction that created `plan`, so that matches and messages commit atomically. */
export function enqueueNotifications(store: Store, subscriberId: string, plan: DispatchPlan, now: number): void {
  const { matches, outbox } = store;
  const to = { kind: 'person', id: subscriberId } as const;
  const buildOutboxKey = (prefix: string, { site, question }: StoredMatch): string =>
    `${prefix}:${subscriberId}:${site}:${question.id}`;

  for (const match of plan.instant) {
    const key = buildOutboxKey('question', match);
    const priority = match.score + (match.source === 'follow' ? 1 : 0);
    outbox.add({ key, kind: 'send', to, message: buildQuestionMessage(match), priority }, now);
    matches.markSent(match, key, now);
  }
  if (plan.digest.length > 0) {
    const key = buildOutboxKey('digest', plan.digest[0]!);
    const listedMatches = plan.digest.slice(0, MAX_LIST_LENGTH);
    const unlistedMatches = plan.digest.slice(MAX_LIST_LENGTH);
    const message = buildDigestMessage(listedMatches, unlistedMatches.length);
    outbox.add({ key, kind: 'digest', to, message, priority: 0 }, now);
    for (const match of listedMatches) matches.markSent(match, key, now);
    for (const match of unlistedMatches) matches.markDropped(match, 'unlisted', key);
  }
  for (const { match, dueAt } of plan.postponed) matches.postpone(match, match.deferralReason, dueAt);
  for (const match of plan.overCap) matches.markDropped(match, 'cap');
}
