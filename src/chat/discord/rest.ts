import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  DiscordAPIError,
  type RateLimitData,
  REST,
  RESTEvents,
  type RESTOptions,
  type RequestData,
  type RouteLike,
} from 'discord.js';
import type { Settings } from '../../config/settings.ts';
import { UserError } from '../../core/errors.ts';
import { DiscordError, INVALID_TOKEN_MESSAGE, toDiscordError } from './errors.ts';

/** Covers the usual channel rate limit of 5 messages per 5 s. For a longer wait, the outbox reschedules the entry. */
const MAX_RATE_LIMIT_WAIT_MS = 6000;
/** Includes rate-limit waits. It is shorter than Discord's nonce deduplication window. */
const REQUEST_TIMEOUT_MS = 20_000;
/** Discord bans an IP address after 10,000 responses with status 401, 403 or 429 in ten minutes. */
const MAX_INVALID_REQUESTS = 1000;
const INVALID_REQUEST_WINDOW_MS = 10 * 60_000;
const MIN_CLOCK_STEP_MS = 1000;
const RETRY_DELAYS_MS = [100, 500, 2000];

export function buildRestOptions({ discordApiUrl }: Settings): Partial<RESTOptions> {
  return {
    api: discordApiUrl,
    // discord.js would retry immediately, without reporting that the first attempt may have succeeded.
    retries: 0,
    timeout: 10_000,
    // discord.js would retry a 429 without `Retry-After` in a tight loop, which leads to a ban.
    rejectOnRateLimit: ({ retryAfter, timeToReset }: RateLimitData) =>
      retryAfter === 0 || Math.max(retryAfter, timeToReset) > MAX_RATE_LIMIT_WAIT_MS,
    invalidRequestWarningInterval: MAX_INVALID_REQUESTS,
    handlerSweepInterval: 5 * 60_000,
  };
}

/** A REST client whose requests time out after `REQUEST_TIMEOUT_MS` and reject only with a `DiscordError`. */
export class DiscordRest {
  /** Discord's time in Unix seconds, from the `Date` header of the latest response. */
  serverTime: number | undefined;
  #client: REST;
  #clockOffsetMs = getClockOffsetMs();
  #isTokenInvalid = false;
  #cooldownEndMs = 0;
  readonly #settings: Settings;
  readonly #onInvalidToken: (() => void) | undefined;

  constructor(settings: Settings, onInvalidToken?: () => void) {
    this.#settings = settings;
    this.#onInvalidToken = onInvalidToken;
    this.#client = this.#createClient();
  }

  async request<Result>(
    method: 'get' | 'post' | 'put' | 'patch',
    route: RouteLike,
    requestData: RequestData = {},
  ): Promise<Result> {
    const cooldownSeconds = (this.#cooldownEndMs - performance.now()) / 1000;
    if (cooldownSeconds > 0 && requestData.auth !== false) {
      throw new DiscordError(
        'suspended',
        'Requests are suspended, because more responses with status 401, 403 or 429 would risk a ban by Discord.',
        undefined,
        cooldownSeconds,
      );
    }
    this.#resetAfterClockStep();
    // `AbortSignal.timeout` would retain every request in memory until its timeout expires.
    const timeoutController = new AbortController();
    using _timer = setTimeout(() => timeoutController.abort(), REQUEST_TIMEOUT_MS);
    // discord.js adds one abort listener per rate-limit wait.
    setMaxListeners(0, timeoutController.signal);
    try {
      return (await this.#client[method](route, { ...requestData, signal: timeoutController.signal })) as Result;
    } catch (error) {
      if (error instanceof DiscordAPIError && error.status === 401 && requestData.auth !== false) {
        this.#isTokenInvalid = true;
        this.#onInvalidToken?.();
      }
      throw this.#isTokenInvalid
        ? new DiscordError('suspended', INVALID_TOKEN_MESSAGE, undefined, 0)
        : toDiscordError(error);
    }
  }

  #createClient(): REST {
    const { discordToken } = this.#settings;
    if (!discordToken) throw new UserError('DISCORD_TOKEN is not set. Copy it from the Bot page of your application.');
    return new REST(buildRestOptions(this.#settings))
      .setToken(discordToken)
      .on(RESTEvents.InvalidRequestWarning, ({ remainingTime }) => {
        this.#cooldownEndMs = performance.now() + Math.min(remainingTime, INVALID_REQUEST_WINDOW_MS);
      })
      .on(RESTEvents.Response, (_request, { headers }) => {
        this.serverTime = Date.parse(headers.get('date') ?? '') / 1000 || this.serverTime;
      });
  }

  /**
   * discord.js stores the ends of its rate-limit windows as wall-clock times. After a backward step it would allow
   * 50 more requests and then block until the stored time, so the client is recreated.
   */
  #resetAfterClockStep(): void {
    const previousOffsetMs = this.#clockOffsetMs;
    this.#clockOffsetMs = getClockOffsetMs();
    if (previousOffsetMs - this.#clockOffsetMs < MIN_CLOCK_STEP_MS) return;
    this.#client.clearHashSweeper();
    this.#client.clearHandlerSweeper();
    this.#client = this.#createClient();
  }
}

/** Returns the wall clock minus the monotonic clock. It changes only when the wall clock is stepped. */
function getClockOffsetMs(): number {
  return Date.now() - performance.now();
}

/** Retries an idempotent `sendRequest` after each of `RETRY_DELAYS_MS`. The outbox schedules its own retries. */
export async function retryRequest<Result>(sendRequest: (isRetry: boolean) => Promise<Result>): Promise<Result> {
  for (let retryCount = 0; ; retryCount++) {
    try {
      return await sendRequest(retryCount > 0);
    } catch (error) {
      const delayMs = RETRY_DELAYS_MS[retryCount];
      const isRetryable =
        error instanceof DiscordError && (error.failure === 'unknown' || error.failure === 'throttled');
      if (delayMs === undefined || !isRetryable) throw error;
      await sleep(delayMs);
    }
  }
}
