import { UserError } from '../core/errors.ts';
import { type Clock, MINUTE } from '../core/time.ts';
import { enforceLimit, LIMITS } from '../domain/limits.ts';
import { formatCount } from '../domain/message.ts';
import type { Store } from '../store/store.ts';
import type { UserRequest } from './events.ts';

/** Requests up to this cost are limited by count only. */
const MAX_UNMETERED_COST = LIMITS.costPerMinute / LIMITS.commandsPerMinute;

const MAX_AUTOCOMPLETE_MS_PER_MINUTE = 1200;
/** The minimum charge per request, which limits a sender to 300 autocomplete requests per minute. */
const MIN_AUTOCOMPLETE_COST_MS = 4;

/** Limits each sender's requests per minute, by count (a fixed window) and by cost (a leaky bucket). */
export class RateLimiter {
  readonly #requestCounts = new Map<string, number>();
  /** The timestamp at which each sender's bucket will be empty. */
  readonly #drainTimestamps = new Map<string, number>();
  #windowStartedAt = 0;
  #lastTimestamp = 0;
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /**
   * Throws a `UserError` if `sender` is over a limit. A request is admitted unless the bucket is full, so any valid
   * `cost` can be admitted; the overflow delays the next request.
   */
  consume(sender: string, cost: number): void {
    const now = this.#clock.now();
    // Reset the buckets after a backward clock step, which would otherwise extend every delay.
    if (now < this.#lastTimestamp) this.#drainTimestamps.clear();
    this.#lastTimestamp = now;
    if (Math.abs(now - this.#windowStartedAt) >= MINUTE) {
      this.#windowStartedAt = now;
      this.#requestCounts.clear();
      for (const [sender, timestamp] of this.#drainTimestamps)
        if (timestamp <= now) this.#drainTimestamps.delete(sender);
    }
    const requestCount = (this.#requestCounts.get(sender) ?? 0) + 1;
    this.#requestCounts.set(sender, requestCount);
    enforceLimit('commandsPerMinute', requestCount, 'commands a minute', 'Try again in a minute.');
    if (cost <= MAX_UNMETERED_COST) return;

    const drainSeconds = (this.#drainTimestamps.get(sender) ?? now) - now;
    if (drainSeconds >= MINUTE) {
      throw new UserError(
        `That is over my limit of ${LIMITS.costPerMinute.toLocaleString('en-US')} bytes of work a minute, which ` +
          'counts long messages, files and a long list of rules. Nothing changed. ' +
          `Try again in ${formatCount(Math.floor(drainSeconds - MINUTE) + 1, 'second')}.`,
      );
    }
    this.charge(sender, cost);
  }

  /** Adds `cost` to the bucket of `sender`, without checking the limit. */
  charge(sender: string, cost: number): void {
    if (cost <= MAX_UNMETERED_COST) return;
    const startTimestamp = Math.max(this.#clock.now(), this.#drainTimestamps.get(sender) ?? 0);
    this.#drainTimestamps.set(sender, startTimestamp + (MINUTE * cost) / LIMITS.costPerMinute);
  }
}

/** Limits the CPU time that each sender's autocomplete requests use per minute (a fixed window). */
export class AutocompleteLimiter {
  readonly #usedMsBySender = new Map<string, number>();
  #windowStartedAt = 0;
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /**
   * Returns the result of `listChoices`, or no choices if `sender` is over the limit. The CPU time is measured, because
   * it depends on how many stored tags and rules match, and not on the size of the request.
   */
  runWithinBudget(sender: string, listChoices: () => readonly string[]): readonly string[] {
    const now = this.#clock.now();
    if (Math.abs(now - this.#windowStartedAt) >= MINUTE) {
      this.#windowStartedAt = now;
      this.#usedMsBySender.clear();
    }
    const usedMs = this.#usedMsBySender.get(sender) ?? 0;
    if (usedMs >= MAX_AUTOCOMPLETE_MS_PER_MINUTE) return [];
    const startUsage = process.threadCpuUsage();
    try {
      return listChoices();
    } finally {
      const { user, system } = process.threadCpuUsage(startUsage);
      this.#usedMsBySender.set(sender, usedMs + Math.max(MIN_AUTOCOMPLETE_COST_MS, (user + system) / 1000));
    }
  }
}

/** Parsing text takes longer than parsing an export of the same size. */
const COST_PER_CHARACTER = 8;
const COST_PER_STORED_RULE_BYTE = 1 / 4;
/** The fixed cost of an attachment: even a small one needs a download, and can contain thousands of tags. */
const COST_PER_FILE = 40_000;
/** The cost of each rule that a request names, adds or removes. Handlers charge it with `Context.chargeCost`. */
export const COST_PER_RULE = 200;

/** Estimates the cost of `request` in bytes, from input sizes. Oversized input is rejected unparsed, so it costs 0. */
export function estimateRequestCost(store: Store, request: UserRequest): number {
  const inputs =
    request.name === 'message'
      ? [request.text, ...request.attachments.slice(0, 1)]
      : Object.values(request.name === 'command' ? request.options : {});
  let cost = COST_PER_STORED_RULE_BYTE * store.subscribers.getRuleByteCount(request.sender);
  for (const input of inputs) {
    if (typeof input === 'string' && input.length <= LIMITS.messageCharacters)
      cost += COST_PER_CHARACTER * input.length;
    else if (typeof input === 'object' && input.byteCount <= LIMITS.attachmentBytes)
      cost += COST_PER_FILE + input.byteCount;
  }
  return cost;
}
