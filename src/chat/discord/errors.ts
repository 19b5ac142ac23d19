import { DiscordAPIError, RESTJSONErrorCodes as ErrorCode, HTTPError, RateLimitError } from 'discord.js';
import { UserError } from '../../core/errors.ts';
import { HOUR, MINUTE } from '../../core/time.ts';
import { ChatError, type ChatFailure } from '../../domain/chat.ts';

export const INVALID_TOKEN_MESSAGE =
  'Discord rejected DISCORD_TOKEN. Open https://discord.com/developers/applications, choose your application, ' +
  'press Reset Token on its Bot page, and set DISCORD_TOKEN to the new token.';

/** The cooldown after a `suspended` error code, for which Discord sends no `Retry-After`. */
const SUSPENSION_SECONDS = 10 * MINUTE;
/** discord.js computes delays from the wall clock, so a clock step during a request could increase a delay to weeks. */
const MAX_RETRY_AFTER_SECONDS = HOUR;
const NO_MUTUAL_GUILDS_CODE = 50278;
const APPLICATION_QUARANTINED_CODE = 20026;

/** Keyed by JSON error code, because one code can have several HTTP statuses. Unlisted codes map to `blocked`. */
const FAILURE_BY_ERROR_CODE: Record<number, ChatFailure> = {
  [ErrorCode.UnknownMessage]: 'rejected',
  [ErrorCode.InvalidFormBodyOrContentType]: 'rejected',
  [ErrorCode.MessageBlockedByHarmfulLinksFilter]: 'rejected',
  [ErrorCode.UnknownInteraction]: 'rejected',
  [ErrorCode.InteractionHasAlreadyBeenAcknowledged]: 'rejected',
  [ErrorCode.MaximumNumberOfEditsToMessagesOlderThanOneHourReached]: 'throttled',
  [ErrorCode.InvalidActionOnArchivedThread]: 'unreachable',
  [ErrorCode.CannotSendMessagesToThisUser]: 'unreachable',
  [NO_MUTUAL_GUILDS_CODE]: 'unreachable',
  [ErrorCode.UnknownChannel]: 'unreachable',
  [ErrorCode.UnknownGuild]: 'unreachable',
  [ErrorCode.MissingAccess]: 'unreachable',
  [ErrorCode.MissingPermissions]: 'unreachable',
  [ErrorCode.ThreadLocked]: 'unreachable',
  [ErrorCode.UnknownUser]: 'gone',
  [ErrorCode.OpeningDirectMessagesTooFast]: 'suspended',
  [ErrorCode.SendMessagesHasBeenTemporarilyDisabled]: 'suspended',
};

const HINT_BY_ERROR_CODE: Record<number, string> = {
  [APPLICATION_QUARANTINED_CODE]:
    'Discord has quarantined the application, so it cannot DM new users. Appeal at https://dis.gd/contact.',
  [ErrorCode.CloudflareIsBlockingYourRequest]:
    "Cloudflare blocks this machine's requests. Check for a proxy that alters them, or use another IP address.",
};
const UNKNOWN_CODE_HINT = 'Look the code up at https://discord.com/developers/docs/topics/opcodes-and-status-codes.';

/** A request failure, without the URL and body that discord.js attaches, which contain tokens and chat text. */
export class DiscordError extends ChatError {
  /** Discord's JSON error code, if the response had one. */
  readonly code: number | undefined;

  constructor(failure: ChatFailure, message: string, code?: number, retryAfter?: number) {
    super(failure, message, retryAfter);
    this.code = code;
  }
}

export function toDiscordError(error: unknown): DiscordError {
  if (error instanceof RateLimitError) {
    const retryAfterSeconds = Math.min(MAX_RETRY_AFTER_SECONDS, Math.max(error.retryAfter, error.timeToReset) / 1000);
    return new DiscordError(
      error.global ? 'suspended' : 'throttled',
      "Discord's rate limit was exceeded.",
      undefined,
      retryAfterSeconds,
    );
  }
  if (error instanceof DiscordAPIError && typeof error.code === 'number' && error.code !== 0) {
    const failure = FAILURE_BY_ERROR_CODE[error.code] ?? 'blocked';
    const hint = failure === 'blocked' ? ` ${HINT_BY_ERROR_CODE[error.code] ?? UNKNOWN_CODE_HINT}` : '';
    const message = `Discord returned the error "${error.message.split('\n')[0]}" (code ${error.code}).${hint}`;
    return new DiscordError(failure, message, error.code, failure === 'suspended' ? SUSPENSION_SECONDS : undefined);
  }
  // A response without an error code may come from a proxy, so the outcome of the request is unknown.
  if (error instanceof DiscordAPIError || error instanceof HTTPError) {
    return new DiscordError('unknown', `Discord returned HTTP status ${error.status}.`);
  }
  const { code, name } = error as NodeJS.ErrnoException;
  return new DiscordError('unknown', `Discord did not respond (${typeof code === 'string' ? code : name}).`);
}

export function hasErrorCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof DiscordError && codes.some((code) => code === error.code);
}

/** Returns false for an invalid token, an invalid request, and any error that is not a `DiscordError`. */
export function isTransient(error: unknown): error is DiscordError {
  return error instanceof DiscordError && error.failure !== 'rejected' && error.message !== INVALID_TOKEN_MESSAGE;
}

export function formatConnectionFailure(cause: string, apiUrl: string): string {
  return `Cannot use Discord at ${apiUrl}. ${cause} Check the network, DISCORD_API_URL and https://discordstatus.com.`;
}

/** Converts a startup failure to a `UserError` that tells the operator the cause and the fix. */
export function toStartupError(error: unknown, apiUrl: string): UserError {
  if (error instanceof UserError) return error;
  const { message } = error instanceof ChatError ? error : toDiscordError(error);
  return new UserError(
    message === INVALID_TOKEN_MESSAGE ? INVALID_TOKEN_MESSAGE : formatConnectionFailure(message, apiUrl),
  );
}
