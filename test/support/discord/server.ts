import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Clock } from '../../../src/core/time.ts';
import { Gateway } from './gateway.ts';
import { ApiError, type ApiRequest, Routes } from './routes.ts';
import { DiscordState, TOKEN } from './state.ts';

export type Fault =
  /** An HTML response with this status, as from a proxy. The request is not processed. */
  | { status: number }
  /** An error response with this Discord JSON error code. */
  | { code: number }
  /** A 429 response with `Retry-After`, in seconds. */
  | { retryAfter: number; global?: boolean }
  /** The connection is reset before the request is processed. */
  | 'reset'
  /** The request is processed, then the connection is closed without a response. */
  | 'lost reply'
  /** The request is processed, then the response has status 502. */
  | 'late 502';

/** A fake of Discord's REST API and gateway, on one loopback port. */
export class DiscordServer {
  readonly state: DiscordState;
  readonly gateway: Gateway;
  readonly routes: Routes;
  /** Every API request, in order. */
  readonly requests: ApiRequest[] = [];
  /** Called before each request to select a fault to inject. A pending promise delays the response. */
  injectFault: (request: ApiRequest) => Fault | undefined | Promise<Fault | undefined> = () => undefined;
  origin = '';
  readonly #httpServer = createServer((request, response) =>
    this.#handleRequest(request, response).catch(() => response.destroy()),
  );

  constructor(clock: Clock) {
    this.state = new DiscordState(clock);
    this.gateway = new Gateway(this.#httpServer, this.state);
    this.routes = new Routes(this.state, this.gateway);
  }

  async listen() {
    await once(this.#httpServer.listen(0, '127.0.0.1'), 'listening');
    this.origin = `http://127.0.0.1:${(this.#httpServer.address() as AddressInfo).port}`;
    this.gateway.url = this.origin.replace('http', 'ws');
    return this;
  }

  /** The environment variables that connect a bot to this server. */
  get environment() {
    return { DISCORD_TOKEN: TOKEN, DISCORD_API_URL: `${this.origin}/api` };
  }

  /** Returns the requests whose "METHOD /path" matches `route`. */
  listRequests(route: RegExp) {
    return this.requests.filter(({ method, path }) => route.test(`${method} ${path}`));
  }

  /** Injects `faults`, one per request, into the next requests whose "METHOD /path" matches `route`. */
  failNext(route: RegExp, ...faults: Fault[]) {
    const previousInjector = this.injectFault;
    this.injectFault = (request) =>
      (route.test(`${request.method} ${request.path}`) && faults.shift()) || previousInjector(request);
  }

  close() {
    this.gateway.dropConnections();
    this.#httpServer.close();
    this.#httpServer.closeAllConnections();
  }

  async #handleRequest(httpRequest: IncomingMessage, response: ServerResponse) {
    const url = new URL(httpRequest.url!, this.origin);
    const upload = this.state.uploads.get(url.pathname);
    if (upload) return response.end(upload.content);

    const request = await readRequest(httpRequest, url);
    this.requests.push(request);
    response.setHeader('date', new Date(this.state.clock.now() * 1000).toUTCString());
    const sendJson = (status: number, json: unknown, headers = {}) =>
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(json));
    const fault = await this.injectFault(request);
    try {
      if (fault === 'reset') return httpRequest.socket.resetAndDestroy();
      if (typeof fault === 'object') {
        if ('code' in fault) throw new ApiError(fault.code);
        if ('status' in fault) return response.writeHead(fault.status, { 'content-type': 'text/html' }).end('<html>');
        const headers = {
          'retry-after': fault.retryAfter,
          ...(fault.global && { 'x-ratelimit-global': 'true' }),
        };
        return sendJson(429, { message: 'You are being rate limited.', retry_after: fault.retryAfter }, headers);
      }
      const needsToken = !/^\/(interactions|webhooks)\//.test(request.path);
      if (needsToken && httpRequest.headers.authorization !== `Bot ${TOKEN}`)
        throw new ApiError(0, '401: Unauthorized', 401);
      const json = this.routes.handle(request);
      if (fault === 'lost reply') httpRequest.socket.destroy();
      else if (fault === 'late 502') response.writeHead(502).end();
      else if (json === undefined) response.writeHead(204).end();
      else sendJson(200, json);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      sendJson(error.status, { code: error.code, message: error.message });
    }
  }
}

async function readRequest(httpRequest: IncomingMessage, url: URL): Promise<ApiRequest> {
  const path = decodeURIComponent(url.pathname.replace(/^\/api\/v10/, ''));
  const request = { method: httpRequest.method!, path, query: url.searchParams };
  const bytes = await buffer(httpRequest);
  const contentType = httpRequest.headers['content-type'] ?? '';
  if (!contentType.startsWith('multipart/'))
    return { ...request, body: bytes.length ? JSON.parse(String(bytes)) : undefined, files: [] };
  const form = await new Response(bytes, { headers: { 'content-type': contentType } }).formData();
  const uploads = [...form.values()].filter((part) => typeof part !== 'string');
  const files = await Promise.all(uploads.map(async (file) => ({ name: file.name, content: await file.text() })));
  return { ...request, body: JSON.parse(form.get('payload_json') as string), files };
}
