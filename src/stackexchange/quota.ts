import { AsyncLocalStorage } from 'node:async_hooks';
import type { Settings } from '../config/settings.ts';
import { type Clock, DAY, HOUR, MINUTE } from '../core/time.ts';
import { hashKey } from '../store/hash-key.ts';
import type { Store } from '../store/store.ts';
import { ApiError, createWaitError } from './api-error.ts';
import { isWithinQuota, type QuotaBudget, type RequestPriority } from './quota-plan.ts';
import { listSitesInUse } from './sites-in-use.ts';
import type { ResponseWrapper } from './transport.ts';

const KEYLESS_QUOTA = 300;
const KEYED_QUOTA = 10_000;
/** Added to each backoff and throttle, since clients that waited for exactly the stated time have been throttled. */
const WAIT_MARGIN_SECONDS = 2;
/** A larger increase in `quota_remaining` indicates a reset. Out-of-order responses can cause a smaller one. */
const RESET_DETECTION_THRESHOLD = 10;
/** The cooldown for `background` and `idle` requests to a method after it fails. */
const FAILURE_COOLDOWN_SECONDS = { badRequest: 6 * HOUR, other: 10 * MINUTE };

interface QuotaState {
  max: number;
  remaining: number;
  /** The last `quota_remaining` from the API. `remaining` also subtracts the requests that returned none. */
  reported: number;
  /** An upper bound on the time of the next quota reset, which the API does not report. */
  resetsAt: number;
}

type QuotaDeps = { settings: Settings; store: Store; clock: Clock };

/** One API method on one site. */
export interface RequestTarget {
  path: string;
  site: string | undefined;
}

/** The fraction of the daily quota that one user's commands may use. */
const PER_USER_QUOTA_FRACTION = 0.2;

const KEY_REFUSAL_STATE_KEY = 'api.keyRejection';
const KEY_RETRY_INTERVAL_SECONDS = HOUR;

export const KEY_HINT = 'Generate a key at https://stackapps.com/applications, set STACKEXCHANGE_KEY and restart.';

interface KeyRefusal {
  /** Identifies the refused key, so that the refusal does not apply to a new one. */
  keyHash: string;
  cause: string;
}

/** The daily quota, backoffs and throttles. They are stored, so they survive a restart and apply to every process. */
export class Quota {
  readonly isKeyed: boolean;
  /** Keyed and keyless requests have separate quotas and throttles, so adding a key takes effect immediately. */
  readonly #stateKey: string;
  readonly #defaultMax: number;
  readonly #deps: QuotaDeps;

  constructor(deps: QuotaDeps, isKeyed: boolean) {
    this.#deps = deps;
    this.isKeyed = isKeyed;
    this.#stateKey = isKeyed ? 'quota.keyed' : 'quota.keyless';
    this.#defaultMax = isKeyed ? KEYED_QUOTA : KEYLESS_QUOTA;
  }

  getBudget(): QuotaBudget {
    const { max, remaining, resetsAt } = this.#getState();
    return { max, remaining, secondsUntilReset: resetsAt - this.#deps.clock.now() };
  }

  hasCapacity(priority: RequestPriority): boolean {
    // Counts at least one site, since the first subscription makes requests before it is saved.
    return isWithinQuota(this.getBudget(), Math.max(1, listSitesInUse(this.#deps).length), priority);
  }

  /** Returns the error that blocks a request to `target` now, or undefined if it may be sent. */
  checkRateLimit(target: RequestTarget, priority: RequestPriority): ApiError | undefined {
    const { store, clock } = this.#deps;
    const getRemainingSeconds = (cooldownKey: string): number => store.sites.getCooldownEnd(cooldownKey) - clock.now();
    const throttleSeconds = getRemainingSeconds(this.#stateKey);
    if (throttleSeconds > 0) return createWaitError('throttled', throttleSeconds);
    if (!this.hasCapacity(priority)) return this.#createExhaustedError();
    const backoffSeconds = Math.max(
      getRemainingSeconds(target.path),
      isBackground(priority) ? getRemainingSeconds(getFailureCooldownKey(target)) : 0,
    );
    return backoffSeconds > 0 ? createWaitError('backoff', backoffSeconds) : undefined;
  }

  /** Call this before sending, since a failed request may also count against the quota. */
  recordRequest(): void {
    this.#updateState((state) => ({ ...state, remaining: state.remaining - 1 }));
  }

  recordResponse({ path }: RequestTarget, { backoff, quota_max, quota_remaining }: ResponseWrapper): void {
    const { store, clock } = this.#deps;
    if (backoff) store.sites.setCooldown(path, computeWaitEnd(clock, backoff));
    if (typeof quota_remaining !== 'number') return;
    this.#updateState(({ max, reported, resetsAt }) => ({
      max: quota_max || max,
      remaining: quota_remaining,
      reported: quota_remaining,
      resetsAt: quota_remaining > reported + RESET_DETECTION_THRESHOLD ? this.#computeNextResetTime() : resetsAt,
    }));
  }

  recordFailure(target: RequestTarget, priority: RequestPriority, { failure, retryAfterSeconds }: ApiError): void {
    const { store, clock } = this.#deps;
    if (failure === 'throttled') {
      const throttledUntil = computeWaitEnd(clock, retryAfterSeconds);
      store.sites.setCooldown(this.#stateKey, throttledUntil);
      // Only an exhausted quota causes a throttle of over an hour, and it ends at the reset time.
      if (retryAfterSeconds > HOUR)
        this.#updateState(({ max }) => ({ max, remaining: 0, reported: 0, resetsAt: throttledUntil }));
    } else if (isBackground(priority)) {
      store.sites.setCooldown(
        getFailureCooldownKey(target),
        clock.now() +
          (failure === 'bad-request' ? FAILURE_COOLDOWN_SECONDS.badRequest : FAILURE_COOLDOWN_SECONDS.other),
      );
    }
  }

  #createExhaustedError(): ApiError {
    const hint = this.isKeyed ? '' : ' The operator can raise it by setting STACKEXCHANGE_KEY.';
    return new ApiError('quota', `Today's allowance of Stack Exchange requests is used up. Try again later.${hint}`);
  }

  #getState(): QuotaState {
    const storedState = this.#deps.store.state.get<QuotaState>(this.#stateKey);
    if (storedState && this.#deps.clock.now() < storedState.resetsAt) return storedState;
    const max = storedState?.max ?? this.#defaultMax;
    return { max, remaining: max, reported: max, resetsAt: this.#computeNextResetTime() };
  }

  #computeNextResetTime(): number {
    return this.#deps.clock.now() + DAY + MINUTE;
  }

  #updateState(transform: (state: QuotaState) => QuotaState): void {
    const { store } = this.#deps;
    store.transaction(() => store.state.set(this.#stateKey, transform(this.#getState())));
  }
}

/** Caps `seconds` at one day, the longest valid wait, so that a corrupt value cannot block requests indefinitely. */
function computeWaitEnd(clock: Clock, seconds: number): number {
  return clock.now() + Math.ceil(Math.min(seconds, DAY)) + WAIT_MARGIN_SECONDS;
}

function isBackground(priority: RequestPriority): boolean {
  return priority === 'background' || priority === 'idle';
}

function getFailureCooldownKey({ path, site }: RequestTarget): string {
  return `${path} ${site ?? ''}`;
}

/** Limits each user's daily requests, so that one user cannot exhaust the quota. The counts are in memory only. */
export class PerUserQuota {
  readonly #currentPersonId = new AsyncLocalStorage<string>();
  readonly #requestCounts = new Map<string, number>();
  #resetsAt = 0;
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  runOnBehalfOf<Result>(personId: string, action: () => Result): Result {
    return this.#currentPersonId.run(personId, action);
  }

  /** Returns the `personId` of the enclosing `runOnBehalfOf` call, or undefined in a scheduled job. */
  getCurrentPersonId(): string | undefined {
    return this.#currentPersonId.getStore();
  }

  consume(personId: string, dailyQuota: number): void {
    const remainingSeconds = this.#resetsAt - this.#clock.now();
    // More than a day remains only after a backward clock step.
    if (remainingSeconds <= 0 || remainingSeconds > DAY) {
      this.#requestCounts.clear();
      this.#resetsAt = this.#clock.now() + DAY;
    }
    const requestCount = this.#requestCounts.get(personId) ?? 0;
    if (requestCount >= dailyQuota * PER_USER_QUOTA_FRACTION) {
      throw new ApiError('quota', "You have used your share of today's Stack Exchange requests. Try again tomorrow.");
    }
    this.#requestCounts.set(personId, requestCount + 1);
  }
}

/** Whether the API accepts `STACKEXCHANGE_KEY`. A refusal is stored, so that it applies to every process. */
export class KeyStatus {
  readonly #keyHash: string | undefined;
  readonly #store: Store;
  readonly #clock: Clock;
  #lastAttemptAt = -Infinity;

  constructor({ settings, store, clock }: QuotaDeps) {
    const key = settings.stackExchangeKey;
    this.#keyHash = key === undefined ? undefined : hashKey(key).toString('hex');
    this.#store = store;
    this.#clock = clock;
  }

  get isUsable(): boolean {
    return this.#keyHash !== undefined && this.#getRefusal() === undefined;
  }

  /** Returns the cause and the fix while the configured key is refused. */
  describeRefusal(): string | undefined {
    const refusal = this.#getRefusal();
    return (
      refusal &&
      `${refusal.cause} The key may have expired or been revoked, so stackowl polls without it: 300 requests a day ` +
        `instead of 10,000, and questions arrive later. ${KEY_HINT}`
    );
  }

  /** Returns true if a refused key is due for a retry: once after start, then every `KEY_RETRY_INTERVAL_SECONDS`. */
  acquireRetry(): boolean {
    const now = this.#clock.now();
    if (!this.#getRefusal() || Math.abs(now - this.#lastAttemptAt) < KEY_RETRY_INTERVAL_SECONDS) return false;
    this.#lastAttemptAt = now;
    return true;
  }

  recordRejection(cause: string): void {
    this.#lastAttemptAt = this.#clock.now();
    this.#store.state.set(KEY_REFUSAL_STATE_KEY, { keyHash: this.#keyHash, cause });
  }

  clearRejection(): void {
    if (this.#getRefusal()) this.#store.state.delete(KEY_REFUSAL_STATE_KEY);
  }

  #getRefusal(): KeyRefusal | undefined {
    const refusal = this.#store.state.get<KeyRefusal>(KEY_REFUSAL_STATE_KEY);
    return refusal?.keyHash === this.#keyHash ? refusal : undefined;
  }
}
