import { inflateRawSync, unzipSync } from 'node:zlib';
import type { AxiosResponse } from 'axios';
import { z } from 'zod';
import { MINUTE } from '../core/time.ts';
import { ApiError, createWaitError } from './api-error.ts';

const TIMEOUT_SECONDS = 20;
/** The response size limit, which exceeds the size of 100 posts of the maximum length. */
const MAX_RESPONSE_BYTES = 64 * 2 ** 20;

/** The duration of a throttle whose response has none. Bans for a burst last from 30 seconds to a few minutes. */
const DEFAULT_THROTTLE_SECONDS = 2 * MINUTE;

/** The error id for an expired key is undocumented, so this includes every id that concerns credentials. */
const CREDENTIAL_ERROR_IDS = new Set([401, 402, 405, 406]);

const wrapperSchema = z.object({
  items: z.array(z.unknown()),
  has_more: z.boolean().nullish(),
  backoff: z.number().nullish(),
  quota_max: z.number().nullish(),
  quota_remaining: z.number().nullish(),
});

const errorSchema = z.object({ error_id: z.number(), error_message: z.string().catch('') });

export type ResponseWrapper = z.output<typeof wrapperSchema>;

interface HttpResponse {
  status: number;
  retryAfterHeader: string | undefined;
  /** The parsed JSON, or undefined if the body is not JSON. */
  body: unknown;
}

/**
 * Sends a GET request and returns the response for any status. Axios errors contain the URL with its key, so none is
 * propagated.
 */
export async function fetchResponse(url: string, closeSignal: AbortSignal): Promise<HttpResponse> {
  const { default: axios } = await import('axios');
  // The axios `timeout` option does not cover a slowly streamed body.
  const controller = new AbortController();
  const abortRequest = (): void => controller.abort();
  const timer = setTimeout(abortRequest, TIMEOUT_SECONDS * 1000);
  closeSignal.addEventListener('abort', abortRequest);
  let response: AxiosResponse<Buffer>;
  try {
    closeSignal.throwIfAborted();
    response = await axios.get(url, {
      signal: controller.signal,
      responseType: 'arraybuffer',
      maxContentLength: MAX_RESPONSE_BYTES,
      decompress: false,
      maxRedirects: 0,
      // The demo's fake server is on loopback, which a proxy cannot reach.
      proxy: new URL(url).hostname === '127.0.0.1' ? false : undefined,
      validateStatus: null,
      headers: { 'Accept-Encoding': 'gzip, deflate', 'User-Agent': 'stackowl' },
    });
  } catch (error) {
    const cause = controller.signal.aborted
      ? `timed out after ${TIMEOUT_SECONDS} s`
      : (error as { code?: string }).code;
    throw new ApiError(
      'unavailable',
      `Could not reach Stack Exchange at ${new URL(url).host} (${cause ?? 'network error'}). Try again soon. ` +
        'If it persists, the operator should check the network and STACKEXCHANGE_API_URL.',
    );
  } finally {
    clearTimeout(timer);
    closeSignal.removeEventListener('abort', abortRequest);
  }
  return { status: response.status, retryAfterHeader: response.headers['retry-after'], body: parseBody(response.data) };
}

/**
 * Ignores `Content-Encoding`: proxies may strip it, and an early error may be plain despite it. The API's deflate may
 * lack the zlib header.
 */
function parseBody(bytes: Buffer): unknown {
  const options = { maxOutputLength: MAX_RESPONSE_BYTES };
  for (const decode of [() => unzipSync(bytes, options), () => bytes, () => inflateRawSync(bytes, options)]) {
    try {
      return JSON.parse(String(decode()));
    } catch {
      // Try the next decoder.
    }
  }
  return undefined;
}

/** Returns the wrapper object of a successful response. Throws an `ApiError` for any other response. */
export function parseResponse(
  { status, retryAfterHeader, body }: HttpResponse,
  site: string | undefined,
): ResponseWrapper {
  const errorBody = errorSchema.safeParse(body).data;
  if (errorBody) throw toApiError(errorBody.error_id, errorBody.error_message, site);
  if (status === 429)
    throw createWaitError('throttled', Math.max(0, Math.ceil(Number(retryAfterHeader))) || DEFAULT_THROTTLE_SECONDS);
  if (CREDENTIAL_ERROR_IDS.has(status))
    throw new ApiError('forbidden', `Stack Exchange refused the request (HTTP ${status}).`);
  const wrapper = wrapperSchema.safeParse(body).data;
  if (wrapper && status === 200) return wrapper;
  throw new ApiError(
    status === 404 ? 'bad-request' : 'unavailable',
    `Stack Exchange returned an invalid API response (HTTP ${status}). This is usually transient. ` +
      'If it persists, the operator should check STACKEXCHANGE_API_URL and any proxy.',
  );
}

function toApiError(errorId: number, message: string, site: string | undefined): ApiError {
  if (errorId === 502) {
    return createWaitError(
      'throttled',
      Number(/available in (\d+) second/.exec(message)?.[1] ?? DEFAULT_THROTTLE_SECONDS),
    );
  }
  if (errorId >= 500)
    return new ApiError('unavailable', `Stack Exchange returned a server error (error ${errorId}). Try again soon.`);
  if (errorId === 400 && /^(no site found|site$)/i.test(message)) {
    return new ApiError(
      'no-site',
      `Stack Exchange has no site called ${site}. They are listed at https://stackexchange.com/sites`,
    );
  }
  const detail = `(error ${errorId}: ${message.slice(0, 200)})`;
  const isDenial = errorId === 400 || errorId === 403;
  if (CREDENTIAL_ERROR_IDS.has(errorId) || (isDenial && /\bkey\b/i.test(message))) {
    return new ApiError('bad-key', `Stack Exchange does not accept STACKEXCHANGE_KEY ${detail}.`);
  }
  return new ApiError(isDenial ? 'forbidden' : 'bad-request', `Stack Exchange refused the request ${detail}.`);
}
