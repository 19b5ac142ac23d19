import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Logger, redactSecrets } from '../config/logger.ts';
import type { Settings } from '../config/settings.ts';
import { KeyedQueue } from '../core/keyed-queue.ts';
import { type Clock, MINUTE, systemClock } from '../core/time.ts';
import type { Site } from '../domain/site.ts';
import type { Store } from '../store/store.ts';
import { ApiError, catchApiError } from './api-error.ts';
import { type Method, PAGE_SIZE } from './methods.ts';
import { KEY_HINT, KeyStatus, PerUserQuota, Quota, type RequestTarget } from './quota.ts';
import type { RequestPriority } from './quota-plan.ts';
import { requireAllowedSite } from './sites-in-use.ts';
import { fetchResponse, parseResponse, type ResponseWrapper } from './transport.ts';

/** The API bans an IP address at 30 requests a second. Two processes at this interval stay below that. */
const MIN_REQUEST_INTERVAL_MS = 70;
const MAX_AWAITED_BACKOFF_SECONDS = 15;
/** A page with this many malformed items and no valid one indicates a schema change, so it is an error. */
const MALFORMED_ITEM_THRESHOLD = 5;

export interface Request {
  priority: RequestPriority;
  site?: Site;
  /** The ids or tags that replace the placeholder in the method's path. */
  list?: readonly (number | string)[];
  params?: Record<string, string | number | undefined>;
  /** Whether to wait for a short backoff instead of failing. Defaults to true only for the `command` priority. */
  waitForBackoff?: boolean;
}

export interface Page<Item> {
  items: Item[];
  hasMore: boolean;
  /** The number of items that failed validation and are omitted from `items`. */
  malformedCount: number;
  /** The time at which the request was sent. */
  fetchedAt: number;
}

type PageContent<Item> = Omit<Page<Item>, 'fetchedAt'>;

type ClientDeps = { settings: Settings; store: Store; clock: Clock; logger: Logger };

/** Sends all Stack Exchange API requests. Enforces `STACKOWL_SITES`, the quota plan, backoffs and throttles. */
export class StackExchangeClient {
  readonly #keyedQuota: Quota;
  readonly #keylessQuota: Quota;
  readonly #keyStatus: KeyStatus;
  readonly #perUserQuota: PerUserQuota;
  readonly #abortController = new AbortController();
  /** Serializes the requests of each method, since any response may have a backoff that applies to the next request. */
  readonly #methodQueue = new KeyedQueue();
  /** Pages by URL, since the API treats an identical request within a minute as abuse. Polls bypass this cache. */
  readonly #responseCache = new Map<string, Page<unknown>>();
  #nextRequestAtMs = 0;
  readonly #deps: ClientDeps;

  constructor(deps: ClientDeps) {
    this.#deps = deps;
    this.#keyedQuota = new Quota(deps, true);
    this.#keylessQuota = new Quota(deps, false);
    this.#keyStatus = new KeyStatus(deps);
    this.#perUserQuota = new PerUserQuota(deps.clock);
    setMaxListeners(0, this.#abortController.signal);
  }

  /** False if no key is set, or while the API rejects it. */
  get isKeyInUse(): boolean {
    return this.#keyStatus.isUsable;
  }

  /** The quota that requests currently count against. */
  get quota(): Quota {
    return this.isKeyInUse ? this.#keyedQuota : this.#keylessQuota;
  }

  /** Returns the cause and the fix while the API rejects the configured key. */
  describeKeyRejection(): string | undefined {
    return this.#keyStatus.describeRefusal();
  }

  /** Returns the error for a page of `method` that has `has_more` but no new item, and starts the method's cooldown. */
  recordRepeatedPage({ path }: Method<unknown>, { site, priority }: Request): ApiError {
    const error = new ApiError(
      'unavailable',
      `Stack Exchange's ${path} repeats a page instead of sending the next one. This is usually transient. ` +
        'If it persists, the operator should check STACKEXCHANGE_API_URL and any caching proxy.',
    );
    this.quota.recordFailure({ path, site }, priority, error);
    return error;
  }

  /** Fetches one page of `method`. Rejects with an `ApiError`. */
  get<Item>(method: Method<Item>, request: Request): Promise<Page<Item>> {
    const personId = this.#perUserQuota.getCurrentPersonId();
    return this.#methodQueue.enqueue(method.path, async () => {
      if (request.site) requireAllowedSite(this.#deps.settings, request.site);
      const url = this.#buildUrl(method, request);
      const cachedPage = request.priority === 'poll' ? undefined : this.#getCachedPage(url);
      if (cachedPage) return cachedPage as Page<Item>;
      await this.#acquirePermit(this.quota, { path: method.path, site: request.site }, request);
      if (personId !== undefined) this.#perUserQuota.consume(personId, this.quota.getBudget().max);
      const sentAt = this.#deps.clock.now();
      const content = await this.#sendWithKeyFallback(method, request, url);
      // The clock may have stepped back during the request.
      const page = { ...content, fetchedAt: Math.min(sentAt, this.#deps.clock.now()) };
      if (request.priority !== 'poll') this.#responseCache.set(url, page);
      return page;
    });
  }

  /** Runs `action`, counting its requests against the per-user quota of `personId`. */
  runOnBehalfOf<Result>(personId: string, action: () => Result): Result {
    return this.#perUserQuota.runOnBehalfOf(personId, action);
  }

  /** Aborts the requests in flight, and rejects all later ones. */
  close(): void {
    this.#abortController.abort();
  }

  #buildUrl({ path, filter }: Method<unknown>, { site, list = [], params }: Request): string {
    const { stackExchangeApiUrl } = this.#deps.settings;
    const queryParams = { site, pagesize: PAGE_SIZE, ...params, filter };
    const query = Object.entries(queryParams).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encodeURIComponent(value)}`,
    );
    const resolvedPath = path.replace(/\{\w+\}/, () => list.map(encodeURIComponent).join(';'));
    return `${stackExchangeApiUrl}${resolvedPath}?${query.join('&')}`;
  }

  #getCachedPage(url: string): Page<unknown> | undefined {
    const now = this.#deps.clock.now();
    for (const [cachedUrl, { fetchedAt }] of this.#responseCache)
      if (fetchedAt <= now - MINUTE || fetchedAt > now) this.#responseCache.delete(cachedUrl);
    return this.#responseCache.get(url);
  }

  /** Resolves when the rate limits allow the request. Rejects with an `ApiError` if it must not be sent. */
  async #acquirePermit(
    quota: Quota,
    target: RequestTarget,
    { priority, waitForBackoff = priority === 'command' }: Request,
  ): Promise<void> {
    let error = this.#checkRequest(quota, target, priority);
    // Sleeping does not advance a simulated clock.
    if (this.#deps.clock === systemClock) {
      if (waitForBackoff && error?.failure === 'backoff' && error.retryAfterSeconds <= MAX_AWAITED_BACKOFF_SECONDS) {
        await this.#sleepUnlessClosed(error.retryAfterSeconds * 1000);
      } else if (error) throw error;
      const requestAtMs = Math.max(this.#nextRequestAtMs, performance.now());
      this.#nextRequestAtMs = requestAtMs + MIN_REQUEST_INTERVAL_MS;
      await this.#sleepUnlessClosed(requestAtMs - performance.now());
      error = this.#checkRequest(quota, target, priority);
    }
    if (error) throw error;
  }

  #checkRequest(quota: Quota, target: RequestTarget, priority: RequestPriority): ApiError | undefined {
    return this.#abortController.signal.aborted ? createClosedError() : quota.checkRateLimit(target, priority);
  }

  async #sleepUnlessClosed(durationMs: number): Promise<void> {
    if (durationMs > 0) await sleep(durationMs, undefined, { signal: this.#abortController.signal }).catch(() => {});
  }

  /** Sends the request with the key if that is usable or due for a retry, and again without it if the API denies it. */
  async #sendWithKeyFallback<Item>(method: Method<Item>, request: Request, url: string): Promise<PageContent<Item>> {
    const target = { path: method.path, site: request.site };
    const keyStatus = this.#keyStatus;
    let quota =
      keyStatus.isUsable || (request.priority === 'poll' && keyStatus.acquireRetry())
        ? this.#keyedQuota
        : this.#keylessQuota;
    let result = await catchApiError(this.#sendRequest(quota, method, request, url));
    if (quota.isKeyed && !(result instanceof ApiError)) keyStatus.clearRejection();
    if (quota.isKeyed && isDenial(result)) {
      const { failure, message } = result;
      if (failure === 'bad-key') keyStatus.recordRejection(message);
      quota = this.#keylessQuota;
      await this.#acquirePermit(quota, target, request);
      result = await catchApiError(this.#sendRequest(quota, method, request, url));
      // An error that does not name the key is attributed to it only if the same request succeeds without it.
      if (failure === 'forbidden' && !(result instanceof ApiError)) keyStatus.recordRejection(message);
      if (isDenial(result) && result.message === message) keyStatus.clearRejection();
    }
    if (!(result instanceof ApiError)) return result;
    const hint = result.failure === 'bad-key' ? ` ${KEY_HINT}` : '';
    const error = isDenial(result) ? new ApiError('bad-request', result.message + hint) : result;
    if (error.failure !== 'closed') quota.recordFailure(target, request.priority, error);
    throw error;
  }

  async #sendRequest<Item>(
    quota: Quota,
    method: Method<Item>,
    request: Request,
    url: string,
  ): Promise<PageContent<Item>> {
    const target = { path: method.path, site: request.site };
    const { settings, logger } = this.#deps;
    const keyParameter = quota.isKeyed ? `&key=${encodeURIComponent(settings.stackExchangeKey!)}` : '';
    quota.recordRequest();
    try {
      const response = await fetchResponse(url + keyParameter, this.#abortController.signal);
      const wrapper = parseResponse(response, request.site);
      quota.recordResponse(target, wrapper);
      return this.#parseItems(method, wrapper);
    } catch (error) {
      if (this.#abortController.signal.aborted) throw createClosedError();
      if (!(error instanceof ApiError)) throw error;
      error.message = redactSecrets(error.message, settings);
      logger.debug({ ...target, failure: error.failure }, error.message);
      throw error;
    }
  }

  #parseItems<Item>({ path, itemSchema }: Method<Item>, wrapper: ResponseWrapper): PageContent<Item> {
    const items = wrapper.items
      .map((rawItem) => itemSchema.safeParse(rawItem))
      .flatMap((result) => (result.success ? [result.data] : []));
    const malformedCount = wrapper.items.length - items.length;
    if (items.length === 0 && malformedCount >= MALFORMED_ITEM_THRESHOLD) {
      throw new ApiError(
        'bad-request',
        `Every item from Stack Exchange's ${path} failed validation. The operator should upgrade stackowl.`,
      );
    }
    if (malformedCount > 0)
      this.#deps.logger.warn({ path, malformedCount }, 'Skipped items that failed schema validation.');
    return { items, malformedCount, hasMore: Boolean(wrapper.has_more) && wrapper.items.length > 0 };
  }
}

function isDenial(result: unknown): result is ApiError & { failure: 'bad-key' | 'forbidden' } {
  return result instanceof ApiError && (result.failure === 'bad-key' || result.failure === 'forbidden');
}

function createClosedError(): ApiError {
  return new ApiError('closed', 'stackowl is shutting down. Try again when it is back.');
}
