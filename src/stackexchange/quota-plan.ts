import { DAY, MINUTE } from '../core/time.ts';

/** The request priorities, highest first. Each one leaves part of the quota reserved for the higher ones. */
export type RequestPriority =
  | 'poll'
  /** Blocks a message, as the recheck of a deferred question does. */
  | 'delivery'
  /** Blocks the reply to a user's command. */
  | 'command'
  /** Can be delayed by hours: new answers, totals, rechecks of sent questions. */
  | 'background'
  /** Can be delayed by days: long histories and tag lists. */
  | 'idle';

export interface QuotaBudget {
  /** The daily request limit. */
  max: number;
  remaining: number;
  secondsUntilReset: number;
}

const MIN_POLL_INTERVAL_SECONDS = MINUTE;
/** Other requests always leave enough quota to poll each site at this interval. */
const MAX_POLL_INTERVAL_SECONDS = 30 * MINUTE;
const POLL_QUOTA_FRACTION = 2 / 3;
/** The `command` and `background` priorities leave one reserve of this size, and `idle` leaves three. */
const RESERVE_QUOTA_FRACTION = 0.06;

/** Returns the number of sites that `dailyQuota` requests a day can poll. */
export function getSiteCapacity(dailyQuota: number): number {
  return Math.max(1, Math.floor((dailyQuota * POLL_QUOTA_FRACTION * MAX_POLL_INTERVAL_SECONDS) / DAY));
}

function computePlannedInterval(dailyQuota: number, siteCount: number): number {
  return Math.max(MIN_POLL_INTERVAL_SECONDS, (siteCount * DAY) / (dailyQuota * POLL_QUOTA_FRACTION));
}

/** Returns the reserve in requests. It decreases linearly to zero at the reset, so that unused quota is released. */
function computeReserve({ max, secondsUntilReset }: QuotaBudget): number {
  return (max * RESERVE_QUOTA_FRACTION * secondsUntilReset) / DAY;
}

/** Returns the seconds between polls of each site: the planned interval, or longer if the quota would be exhausted. */
export function computePollInterval(budget: QuotaBudget, siteCount: number): number {
  const computeSustainableInterval = (requestCount: number): number =>
    (siteCount * budget.secondsUntilReset) / Math.max(1, requestCount);
  // The reserve is preserved only while the interval stays under `MAX_POLL_INTERVAL_SECONDS`.
  const intervalKeepingReserve = Math.min(
    computeSustainableInterval(budget.remaining - computeReserve(budget)),
    MAX_POLL_INTERVAL_SECONDS,
  );
  // With an exhausted quota, polls are still attempted, so that their failure is reported.
  const intervalUsingReserve =
    budget.remaining > 0 ? computeSustainableInterval(budget.remaining) : MAX_POLL_INTERVAL_SECONDS;
  return Math.ceil(
    Math.max(computePlannedInterval(budget.max, siteCount), intervalKeepingReserve, intervalUsingReserve),
  );
}

/** Returns true if one more request of `priority` leaves the quota that is reserved for higher priorities. */
export function isWithinQuota(budget: QuotaBudget, siteCount: number, priority: RequestPriority): boolean {
  const plannedInterval = computePlannedInterval(budget.max, siteCount);
  const countRemainingPolls = (interval: number): number => siteCount * Math.ceil(budget.secondsUntilReset / interval);
  const minPollCount = countRemainingPolls(Math.max(MAX_POLL_INTERVAL_SECONDS, plannedInterval));
  const reservedCounts: Record<RequestPriority, number> = {
    poll: 0,
    delivery: minPollCount,
    command: minPollCount + computeReserve(budget),
    background: countRemainingPolls(plannedInterval) + computeReserve(budget),
    idle: countRemainingPolls(plannedInterval) + 3 * computeReserve(budget) + budget.max * 0.02,
  };
  return budget.remaining - 1 >= reservedCounts[priority];
}
