/** Timestamps are Unix seconds, as in the Stack Exchange API. Durations are seconds unless their name ends in `Ms`. */
export const MINUTE = 60;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const WEEK = 7 * DAY;

/** Formats `seconds` in the largest unit of which it has at least two, rounded and without digit grouping: "30 days". */
export function formatDuration(seconds: number): string {
  const units = Object.entries({ days: DAY, hours: HOUR, minutes: MINUTE });
  const [unit, unitSeconds] = units.find(([, length]) => seconds >= 2 * length) ?? ['seconds', 1];
  return new Intl.DurationFormat('en', { style: 'long', [`${unit}Display`]: 'always' })
    .format({ [unit]: Math.round(seconds / unitSeconds) })
    .replaceAll(',', '');
}

export interface Clock {
  now(): number;
}

export const systemClock: Clock = { now: () => Math.floor(Date.now() / 1000) };

/** A clock that changes only through `advance`, for the demo, replays and tests. */
export class ManualClock implements Clock {
  #timestamp: number;

  constructor(timestamp: number) {
    this.#timestamp = timestamp;
  }

  now(): number {
    return this.#timestamp;
  }

  advance(seconds: number): void {
    this.#timestamp += seconds;
  }
}
