import { setTimeout as sleep } from 'node:timers/promises';
import type { DiscordDeps } from './deps.ts';
import { type DiscordError, isTransient } from './errors.ts';

export interface RetryTiming {
  /** The delay before the first retry. Each later delay is twice the previous one. */
  initialDelayMs: number;
  maxDelayMs: number;
  /** The duration of a failure before it is reported as a problem. Discord routinely asks clients to reconnect. */
  problemThresholdMs: number;
  /** Replaces `problemThresholdMs` before the first gateway session. */
  startupProblemThresholdMs: number;
  /** The interval between fetches of the application's owner and settings. */
  applicationCheckIntervalMs: number;
  /** The interval between reruns of failed and stale server checks. */
  serverCheckIntervalMs: number;
}

export const DEFAULT_TIMING: RetryTiming = {
  initialDelayMs: 1000,
  maxDelayMs: 60_000,
  problemThresholdMs: 30_000,
  startupProblemThresholdMs: 3000,
  applicationCheckIntervalMs: 10 * 60_000,
  serverCheckIntervalMs: 60_000,
};

export function computeBackoffMs({ initialDelayMs, maxDelayMs }: RetryTiming, retryCount: number): number {
  return Math.min(maxDelayMs, initialDelayMs * 2 ** retryCount);
}

interface RetryOptions {
  timing: RetryTiming;
  signal: AbortSignal;
  onRetry(error: DiscordError, delayMs: number): void;
}

/** Runs `task` until it succeeds, fails permanently or `signal` aborts. No delay is shorter than `Retry-After`. */
export async function retryWithBackoff<Result>(
  task: () => Promise<Result>,
  { timing, signal, onRetry }: RetryOptions,
): Promise<Result> {
  for (let retryCount = 0; ; retryCount++) {
    signal.throwIfAborted();
    try {
      return await task();
    } catch (error) {
      if (signal.aborted || !isTransient(error)) throw error;
      const delayMs = Math.max(computeBackoffMs(timing, retryCount), (error.retryAfter ?? 0) * 1000);
      onRetry(error, delayMs);
      await sleep(delayMs, undefined, { signal });
    }
  }
}

/** Reports a persistent failure as the problem `key`, and clears the problem on recovery. */
export class OutageReporter {
  #timer: NodeJS.Timeout | undefined;
  #description = '';
  readonly #deps: DiscordDeps;
  readonly #key: string;
  readonly #signal: AbortSignal;

  /** When `signal` aborts, the problem is cleared, because a stopped process cannot update it. */
  constructor(deps: DiscordDeps, key: string, signal: AbortSignal) {
    this.#deps = deps;
    this.#key = key;
    this.#signal = signal;
    signal.addEventListener('abort', () => this.#clearProblem());
  }

  /** Starts a timer of `thresholdMs` that reports the latest `description`. `recordSuccess` cancels the timer. */
  recordFailure(description: string, thresholdMs: number): void {
    if (this.#signal.aborted) return;
    this.#description = description;
    this.#timer ??= setTimeout(() => this.#writeProblem(this.#description), thresholdMs).unref();
  }

  /** Reports `description` immediately, for a caller that applies its own threshold. */
  reportProblem(description: string): void {
    if (!this.#signal.aborted) this.#writeProblem(description);
  }

  recordSuccess(): void {
    if (!this.#signal.aborted) this.#clearProblem();
  }

  #clearProblem(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#writeProblem(null);
  }

  #writeProblem(description: string | null): void {
    const { store, logger } = this.#deps;
    store.writeLock
      .runShared(() => this.#deps.hooks.reportProblem(this.#key, description))
      .catch((error) => logger.error({ err: error, description }, `The problem ${this.#key} could not be updated.`));
  }
}
