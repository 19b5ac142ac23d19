import { DAY, formatDuration, HOUR, MINUTE } from '../core/time.ts';
import { notifyOperatorOnce, reportProblem } from '../delivery/alerts.ts';
import { MAX_QUESTION_AGE } from '../domain/match.ts';
import { getNextReportTime } from '../domain/team.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { Store } from '../store/store.ts';
import type { SyncDeps } from './deps.ts';

// A forward step is indistinguishable from downtime, so it is only recorded, and the jobs do nothing irreversible
// because of it. A backward step is unambiguous, so it triggers a repair of the stored times. Those are either local
// times, which are compared with the clock, or bounds, which are compared with the API's dates.

type ClockDeps = Pick<SyncDeps, 'settings' | 'store' | 'clock' | 'logger'>;

const STATE_KEY = 'clock';
/** The high-water mark is written at most this often, and a backward step of up to this size is ignored. */
const RESOLUTION_SECONDS = 30;
const MIN_GAP_SECONDS = 2 * MINUTE;
const MAX_GAP_COUNT = 16;
/** A backward step up to this size shifts only the times that it left in the future. */
const MAX_SMALL_STEP_SECONDS = HOUR;
/** A step that spans a restart appears shorter by the downtime. This is the maximum downtime that is assumed. */
const RESTART_MARGIN_SECONDS = HOUR;
/** A clock that has run this long since a gap is trusted, even if no post confirms it. */
const TRUST_AFTER_SECONDS = 30 * DAY;
const AHEAD_ALERT_DELAY_SECONDS = 30 * MINUTE;

export const CLOCK_HINT = 'Correct the system clock and enable time synchronization (timedatectl set-ntp true).';

/** Two consecutive clock readings that are far apart: downtime, or a forward step. */
interface Gap {
  from: number;
  to: number;
}

interface ClockState {
  /** The high-water mark: the latest clock reading since the last repair. */
  lastSeenAt: number;
  /** The longest recent gaps, in chronological order. */
  gaps: Gap[];
  /** The total of the backward steps that undid no gap. A forward step of about this size corrects them. */
  lagSeconds: number;
  repairCount: number;
}

/** Compares the clock with its high-water mark, and repairs the stored times after a step. Call it before each job. */
export function checkClock(deps: ClockDeps): void {
  const { store, clock } = deps;
  const lastSeenAt = store.state.get<ClockState>(STATE_KEY)?.lastSeenAt;
  if (lastSeenAt !== undefined && Math.abs(clock.now() - lastSeenAt) <= RESOLUTION_SECONDS) return;
  store.transaction(() => {
    // Read again under the write lock, since another process may have made the repair.
    const now = clock.now();
    const previousState = getClockState(store, now);
    const isBackward = now < previousState.lastSeenAt - RESOLUTION_SECONDS;
    const state = isBackward
      ? repairBackwardStep(deps, previousState, now)
      : recordClockAdvance(deps, previousState, now);
    store.state.set(STATE_KEY, { ...state, lastSeenAt: now });
    store.clockRepair.expireDistantDeadlines(now);
    reportFastClock(deps, state, now);
  });
}

/** Increases with each repair. In-memory state that depends on the clock is invalid once it changes. */
export function getClockRepairCount(store: Store): number {
  return store.state.get<ClockState>(STATE_KEY)?.repairCount ?? 0;
}

/**
 * Returns the current time for deletion by age: the clock, minus each recent gap of over `maxTrustedGap` seconds that
 * the dates of the fetched questions have not confirmed.
 */
export function getTrustedTime({ store, clock }: Pick<SyncDeps, 'store' | 'clock'>, maxTrustedGap = DAY): number {
  const now = clock.now();
  const { gaps, lastSeenAt } = getClockState(store, now);
  const longGaps = [...gaps, { from: lastSeenAt, to: now }].filter((gap) => getGapSeconds(gap) > maxTrustedGap);
  if (longGaps.length === 0) return now;
  const latestPostAt = store.clockRepair.getLatestPostTime(now);
  let trustedTime = now;
  for (const gap of longGaps.reverse()) {
    if (latestPostAt >= gap.to - DAY || trustedTime - gap.to >= TRUST_AFTER_SECONDS) break;
    trustedTime -= getGapSeconds(gap);
  }
  return Math.max(trustedTime, latestPostAt);
}

function getClockState(store: Store, now: number): ClockState {
  const storedState = store.state.get<ClockState>(STATE_KEY);
  // A format-1 database has no high-water mark. A poll time in the future is repaired as one of its bounds.
  return (
    storedState ?? {
      lastSeenAt: Math.min(store.clockRepair.getLatestPollTime() ?? now, now),
      gaps: [],
      lagSeconds: 0,
      repairCount: 0,
    }
  );
}

function repairBackwardStep(deps: ClockDeps, state: ClockState, now: number): ClockState {
  const stepDescription = `stepped back by ${formatDuration(state.lastSeenAt - now)}`;
  return finishRepair(deps, shiftBackward(deps.store, state, now), now, stepDescription);
}

/** Shifts the stored times for a step from `state.lastSeenAt` back to `now`. */
function shiftBackward(store: Store, state: ClockState, now: number): ClockState {
  const stepSeconds = state.lastSeenAt - now;
  const latestPostAt = store.clockRepair.getLatestPostTime(state.lastSeenAt + state.lagSeconds + DAY);
  const isClockSlow = latestPostAt > now + MIN_GAP_SECONDS;

  // A step to before the start of an unconfirmed gap undoes that gap first.
  const crossedGap = state.gaps.findLast(
    (gap) =>
      gap.from > now && getGapSeconds(gap) > MAX_SMALL_STEP_SECONDS && latestPostAt < gap.to - MAX_SMALL_STEP_SECONDS,
  );
  if (crossedGap)
    return shiftBackward(store, undoGap(store, state, crossedGap, state.lastSeenAt - getGapSeconds(crossedGap)), now);
  const undoneGap = isClockSlow ? undefined : state.gaps.findLast((gap) => isUndoneBy(gap, stepSeconds, now));
  if (undoneGap) return undoGap(store, state, undoneGap, now);

  // Either the clock was fast since before the first reading, or it is slow now. Without proof of the latter, only the
  // future times are shifted, since a correct time that is shifted back would be pruned early.
  const isLargeStep = stepSeconds > MAX_SMALL_STEP_SECONDS;
  const boundOffset = -stepSeconds - (isLargeStep ? RESTART_MARGIN_SECONDS : 0);
  if (!isClockSlow) store.clockRepair.rewindBounds({ threshold: now + 1, offset: boundOffset, floor: 0 }, now);
  store.clockRepair.shiftLocalTimes(
    { threshold: isLargeStep && isClockSlow ? 1 : now + 1, offset: -stepSeconds, floor: 1 },
    now,
  );
  const gaps = state.gaps.filter(({ to }) => to <= now);
  return { ...state, gaps, lagSeconds: state.lagSeconds + (isLargeStep ? stepSeconds : 0) };
}

/** Shifts the times stored since `gap`, which was a forward step, for a clock that now reads `now`. */
function undoGap(store: Store, state: ClockState, gap: Gap, now: number): ClockState {
  const shift = { threshold: gap.to, offset: now - state.lastSeenAt, floor: gap.from };
  // The whole gap is subtracted from bounds, which gives the earliest real time at which each can have been set.
  store.clockRepair.rewindBounds({ ...shift, offset: Math.min(shift.offset, -getGapSeconds(gap)) }, now);
  store.clockRepair.shiftLocalTimes(shift, now);
  const earlierGaps = state.gaps.filter(({ to }) => to <= gap.from);
  // The clock may still be fast by the remainder of the gap.
  return { ...state, lastSeenAt: now, gaps: addGap(earlierGaps, { from: gap.from, to: gap.to + shift.offset }) };
}

function recordClockAdvance(deps: ClockDeps, state: ClockState, now: number): ClockState {
  const { store } = deps;
  const gap = { from: state.lastSeenAt, to: now };
  if (state.lagSeconds > 0 && getGapSeconds(gap) > state.lagSeconds / 2) {
    const offset = Math.min(getGapSeconds(gap), state.lagSeconds);
    store.clockRepair.shiftLocalTimes({ threshold: 1, offset, floor: 1 }, now);
    // The clock may be fast now, so the part of the step that exceeds the lag is recorded as a gap.
    const correctedState = { ...state, gaps: addGap([], { from: gap.from + offset, to: now }), lagSeconds: 0 };
    return finishRepair(deps, correctedState, now, `stepped forward by ${formatDuration(offset)}`);
  }
  const nextState = { ...state, gaps: addGap(state.gaps, gap) };
  const maxValidTime = now + MIN_GAP_SECONDS;
  if (!store.clockRepair.hasBoundsAfter(maxValidTime) || store.clockRepair.getLatestPostTime(Infinity) > maxValidTime)
    return nextState;
  // A fast clock wrote the future bounds while no job ran, or before this database had a high-water mark.
  const floor = store.state.get(STATE_KEY) ? gap.from : now - MAX_QUESTION_AGE;
  store.clockRepair.rewindBounds({ threshold: now + 1, offset: -Infinity, floor }, now);
  store.clockRepair.shiftLocalTimes({ threshold: now + 1, offset: 0, floor: 1 }, now);
  return finishRepair(deps, nextState, now, 'was ahead, and has been set back');
}

function finishRepair(deps: ClockDeps, state: ClockState, now: number, stepDescription: string): ClockState {
  const repairCount = state.repairCount + 1;
  deps.store.clockRepair.resetSchedules(now, getNextReportTime(now));
  const text =
    `The system clock ${stepDescription}, and now reads ${new Date(now * 1000).toISOString()}. stackowl has adjusted its ` +
    `stored times, so that no question is lost or repeated. If that time is wrong, or this recurs: ${CLOCK_HINT}`;
  notifyOperatorOnce(deps, `clock.step.${repairCount}.${now}`, { text });
  return { ...state, repairCount };
}

/** Returns true if a backward step of `stepSeconds` to `now` ends inside `gap`, or has about its length. */
function isUndoneBy(gap: Gap, stepSeconds: number, now: number): boolean {
  const excessSeconds = getGapSeconds(gap) - stepSeconds;
  const hasSameLength = excessSeconds >= -RESOLUTION_SECONDS && excessSeconds <= RESTART_MARGIN_SECONDS;
  return gap.from <= now + RESOLUTION_SECONDS && (now < gap.to || hasSameLength);
}

/** Returns the longest recent gaps, including `gap` if it is long enough. */
function addGap(gaps: readonly Gap[], gap: Gap): Gap[] {
  if (getGapSeconds(gap) < MIN_GAP_SECONDS) return [...gaps];
  const largestGaps = gaps
    .filter(({ to }) => gap.from - to < TRUST_AFTER_SECONDS)
    .sort((a, b) => getGapSeconds(b) - getGapSeconds(a) || b.to - a.to)
    .slice(0, MAX_GAP_COUNT - 1);
  return [...largestGaps.sort((a, b) => a.to - b.to), gap];
}

/** A clock that is over `MAX_QUESTION_AGE` ahead makes every question too old to send, although each poll succeeds. */
function reportFastClock(deps: ClockDeps, { gaps }: ClockState, now: number): void {
  const { store } = deps;
  const gap = gaps.findLast((candidate) => getGapSeconds(candidate) > MAX_QUESTION_AGE);
  const hasNoPostsSince = ({ from, to }: Gap): boolean => {
    const latestPostAt = store.clockRepair.getLatestPostTime(now);
    const hasPolled = listSitesInUse(deps).some(
      ({ site }) => (store.sites.getPolledAt(site) ?? 0) >= to + AHEAD_ALERT_DELAY_SECONDS,
    );
    // The absence of posts is evidence only if the site was active before the gap.
    return hasPolled && latestPostAt >= from - DAY && latestPostAt < to - MAX_QUESTION_AGE;
  };
  const description =
    gap && hasNoPostsSince(gap)
      ? `The system clock appears to be ahead: it advanced by ${formatDuration(getGapSeconds(gap))} at once, and Stack ` +
        `Exchange has no question that is new by that clock, so none is sent. ${CLOCK_HINT}`
      : null;
  reportProblem(deps, 'clock.fast', description);
}

function getGapSeconds({ from, to }: Gap): number {
  return to - from;
}
