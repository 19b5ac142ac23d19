import type { ServerResponse } from 'node:http';
import { onTestFinished } from 'vitest';
import { type Clock, MINUTE } from '../../src/core/time.ts';
import type { Answer, Question } from '../../src/domain/post.ts';
import { ApiErrorResponse, createNoMethodError, type Query } from '../../src/simulation/fake-api/query.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { createAnswer, createQuestion } from './posts.ts';

export type Fault =
  /** A successful response with this `backoff`. */
  | { backoff: number }
  /** Rejects every request for this many seconds. */
  | { throttle: number }
  | { error: ApiErrorResponse['id']; message?: string }
  /** A raw HTTP response, such as a proxy's HTML page. */
  | { status: number; body?: string | Buffer; headers?: Record<string, string> }
  /** Runs after the page is built and before it is sent. May mutate the page or the site. */
  | { rewrite: (page: Record<string, unknown> & { items: object[] }) => unknown }
  /** Delays the response until the promise resolves. */
  | { after: Promise<unknown> }
  | 'reset'
  | 'hang'
  | 'absent';

/** The fake API server, with a request log and fault injection. */
export class FakeStackExchange extends FakeApiServer {
  url = '';
  readonly requests: { receivedAt: number; method: string; params: Record<string, string> }[] = [];
  /** Requests that violated a backoff, a throttle or the quota. */
  readonly violations: string[] = [];
  /** The URLs that were requested again within a minute of a response. */
  readonly repeatedUrls: string[] = [];
  /** Called for each request that has no fault queued by `queueFault`. */
  injectFault: (method: string) => Fault | undefined = () => undefined;
  #faults: { fault: Fault; method: string | RegExp; times: number }[] = [];
  readonly #blockedUntil = new Map<string, number>();
  readonly #respondedAtByUrl = new Map<string, number>();

  /** Adds a question, created now by default. Its score and state are visible immediately. */
  postQuestion(fields: Partial<Question> & { id: number }, site = 'stackoverflow') {
    const question = createQuestion({ createdAt: this.clock.now(), ...fields });
    const { id, score, locked, answerCount, acceptedAnswerId } = question;
    this.getSite(site).addPosts([{ type: 'question', question }]);
    this.getSite(site).updateQuestion(id, {
      score,
      locked,
      ...(answerCount > 0 && { answerCount }),
      ...(acceptedAnswerId !== null && { acceptedAnswerId }),
    });
    return question;
  }

  postAnswer(fields: Partial<Answer> & { id: number; questionId: number }, site = 'stackoverflow') {
    const answer = createAnswer({ createdAt: this.clock.now(), ...fields });
    this.getSite(site).addPosts([{ type: 'answer', answer }]);
    return answer;
  }

  /** Queues `fault` for the next `times` requests that match `method`, such as `/users/{ids}/answers`. */
  queueFault(fault: Fault, { method = /./ as string | RegExp, times = 1 } = {}) {
    this.#faults.push({ fault, method, times });
  }

  clearFaults() {
    this.#faults = [];
  }

  listRequests(method: string) {
    return this.requests.filter((request) => request.method === method);
  }

  protected override handleRequest(query: Query, response: ServerResponse) {
    const { method } = query;
    const now = this.clock.now();
    this.requests.push({ receivedAt: now, method, params: Object.fromEntries(query.params) });
    const throttleSeconds = (this.#blockedUntil.get('all') ?? 0) - now;
    if (throttleSeconds > 0) return this.#rejectViolation(query, response, createThrottleError(throttleSeconds));
    if (now < (this.#blockedUntil.get(method) ?? 0)) {
      return this.#rejectViolation(query, response, new ApiErrorResponse(502, 'Violation of backoff parameter'));
    }
    const fault = this.#takeFault(method);
    if (fault === 'hang') return;
    if (fault === 'reset') return void response.destroy();
    if (fault === 'absent') return this.sendResponse(response, createNoMethodError());
    if (!fault) return this.#sendResponse(query, response);
    if ('after' in fault) return void fault.after.then(() => this.#sendResponse(query, response));
    if ('rewrite' in fault) return this.#sendResponse(query, response, fault.rewrite);
    if ('status' in fault) return void response.writeHead(fault.status, fault.headers).end(fault.body);
    if ('error' in fault) {
      // Discards the result, but counts the request against the quota.
      this.buildResponseBody(query);
      return this.sendResponse(response, new ApiErrorResponse(fault.error, fault.message ?? 'an error occurred'));
    }
    if ('throttle' in fault) {
      this.#blockedUntil.set('all', now + fault.throttle);
      return this.sendResponse(response, createThrottleError(fault.throttle));
    }
    this.#blockedUntil.set(method, now + fault.backoff);
    this.#sendResponse(query, response, (page) => Object.assign(page, fault));
  }

  #sendResponse(query: Query, response: ServerResponse, rewrite?: (page: never) => unknown) {
    const result = this.buildResponseBody(query);
    if (result instanceof ApiErrorResponse && result.id === 502) return this.#rejectViolation(query, response, result);
    const url = response.req.url!;
    if (this.clock.now() < (this.#respondedAtByUrl.get(url) ?? -MINUTE) + MINUTE) this.repeatedUrls.push(url);
    this.#respondedAtByUrl.set(url, this.clock.now());
    if (!(result instanceof ApiErrorResponse)) rewrite?.(result as never);
    this.sendResponse(response, result);
  }

  #rejectViolation(query: Query, response: ServerResponse, error: ApiErrorResponse) {
    this.violations.push(`${query.method}: ${error.message}`);
    this.sendResponse(response, error);
  }

  #takeFault(method: string) {
    const queuedFault = this.#faults.find(
      (entry) =>
        entry.times > 0 && (typeof entry.method === 'string' ? entry.method === method : entry.method.test(method)),
    );
    if (!queuedFault) return this.injectFault(method);
    queuedFault.times--;
    return queuedFault.fault;
  }
}

function createThrottleError(seconds: number) {
  return new ApiErrorResponse(502, `too many requests from this IP, more requests available in ${seconds} seconds`);
}

/** Starts a fake server with an empty Stack Overflow site. It stops when the current test ends. */
export async function startFakeStackExchange(clock: Clock) {
  const fakeApi = new FakeStackExchange(clock);
  fakeApi.getSite('stackoverflow');
  fakeApi.url = await fakeApi.listen();
  onTestFinished(() => fakeApi.close());
  return fakeApi;
}
