import { UserError } from '../core/errors.ts';
import { HOUR, MINUTE } from '../core/time.ts';

type ApiFailure =
  /** Not sent: the remaining quota is reserved for requests of higher priority. */
  | 'quota'
  /** Not sent: the method has an active `backoff`, or a cooldown after a failure. */
  | 'backoff'
  /** Stack Exchange has throttled all requests. */
  | 'throttled'
  /** The network or the service failed. */
  | 'unavailable'
  /** The error message names the key, or the error id concerns credentials. */
  | 'bad-key'
  /** Error 400 or 403 with no known cause. If a key was sent, it may be the cause. */
  | 'forbidden'
  | 'no-site'
  /** The API rejects this request, or `STACKOWL_SITES` excludes its site. */
  | 'bad-request'
  /** The client was closed. */
  | 'closed';

/** A failed API request. `message` is safe to show to a user, and never contains the key. */
export class ApiError extends UserError {
  override name = 'ApiError';
  readonly failure: ApiFailure;
  /** Seconds to wait, for a backoff or a throttle. */
  readonly retryAfterSeconds: number;

  constructor(failure: ApiFailure, message: string, retryAfterSeconds = 0) {
    super(message);
    this.failure = failure;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

export function createWaitError(failure: 'backoff' | 'throttled', seconds: number): ApiError {
  const [unit, unitSeconds] =
    seconds < 2 * MINUTE ? ['second', 1] : seconds < 2 * HOUR ? ['minute', MINUTE] : ['hour', HOUR];
  const unitFormat = new Intl.NumberFormat('en', { style: 'unit', unit, unitDisplay: 'long', useGrouping: false });
  const duration = unitFormat.format(Math.ceil(seconds / unitSeconds));
  return new ApiError(failure, `Stack Exchange has asked stackowl to wait. Try again in ${duration}.`, seconds);
}

/** Awaits `promise`, and resolves to its `ApiError` instead of rejecting with it. Other errors propagate. */
export async function catchApiError<Result>(promise: Promise<Result>): Promise<Result | ApiError> {
  try {
    return await promise;
  } catch (error) {
    if (error instanceof ApiError) return error;
    throw error;
  }
}
