import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { type Clock, DAY } from '../../core/time.ts';
import type { Site } from '../../domain/site.ts';
import { runMethod } from './methods.ts';
import { ApiErrorResponse, Query } from './query.ts';
import { FakeSite } from './site.ts';

const DAILY_QUOTA_WITHOUT_KEY = 300;
const DAILY_QUOTA_WITH_KEY = 10_000;

/**
 * A fake Stack Exchange API on the loopback interface, which serves posts as of `clock.now()`.
 *
 *     const server = new FakeApiServer(clock);
 *     server.getSite('physics').addPosts(posts);
 *     const url = await server.listen();
 */
export class FakeApiServer {
  readonly #sites = new Map<Site, FakeSite>();
  readonly #quotasByKey = new Map<string | null, { requestCount: number; resetsAt: number }>();
  readonly #server = createServer((request, response) =>
    this.handleRequest(new Query(new URL(request.url!, 'http://127.0.0.1')), response),
  );
  protected readonly clock: Clock;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** Returns the posts of `site`, and creates the site on first use. */
  getSite(site: Site): FakeSite {
    return this.#sites.getOrInsertComputed(site, () => new FakeSite(this.clock));
  }

  /** Listens on a free port, and returns the value for `STACKEXCHANGE_API_URL`. */
  async listen(): Promise<string> {
    // A replay can block the shared event loop past the keep-alive timeout, and then reuse the expired connection.
    this.#server.keepAliveTimeout = 0;
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/2.3`;
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }

  /** Handles one request. Subclasses override it to inject faults. */
  protected handleRequest(query: Query, response: ServerResponse): void {
    this.sendResponse(response, this.buildResponseBody(query));
  }

  /** Consumes one request of the quota, and returns the response body: a page or an `ApiErrorResponse`. */
  protected buildResponseBody(query: Query): object {
    try {
      const quotaFields = this.#consumeQuota(query.params.get('key'));
      return { ...runMethod(query, this.#sites), ...quotaFields };
    } catch (error) {
      return error instanceof ApiErrorResponse ? error : new ApiErrorResponse(500, String(error));
    }
  }

  protected sendResponse(response: ServerResponse, body: object): void {
    const headers = { 'content-type': 'application/json; charset=utf-8', 'content-encoding': 'gzip' };
    response
      .writeHead(body instanceof ApiErrorResponse ? 400 : 200, headers)
      .end(gzipSync(JSON.stringify(body), { level: 1 }));
  }

  #consumeQuota(apiKey: string | null): { quota_max: number; quota_remaining: number } {
    const now = this.clock.now();
    const limit = apiKey === null ? DAILY_QUOTA_WITHOUT_KEY : DAILY_QUOTA_WITH_KEY;
    let quota = this.#quotasByKey.get(apiKey);
    if (!quota || quota.resetsAt <= now) {
      quota = { requestCount: 0, resetsAt: now + DAY };
      this.#quotasByKey.set(apiKey, quota);
    }
    if (quota.requestCount === limit) {
      throw new ApiErrorResponse(
        502,
        `too many requests from this IP, more requests available in ${quota.resetsAt - now} seconds`,
      );
    }
    return { quota_max: limit, quota_remaining: limit - ++quota.requestCount };
  }
}
