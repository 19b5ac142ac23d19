import type { Message } from './message.ts';

export interface Destination {
  kind: 'person' | 'channel';
  id: string;
}

/** Identifies a delivered message, for later edits. */
export interface Receipt {
  channelId: string;
  messageId: string;
}

/** The outbound interface of a chat service. Every method rejects with a `ChatError`. */
export interface Chat {
  /** Idempotent per `key` for a few minutes: a repeated call returns the first receipt. */
  send(to: Destination, message: Message, key: string): Promise<Receipt>;
  edit(receipt: Receipt, message: Message): Promise<void>;
  /**
   * Searches for `message` after a send that is in doubt, skipping messages that already have a receipt. The send
   * started at `since` (local clock), after the delivery of `precedingMessageId`, which may be in any channel.
   */
  findSent(
    to: Destination,
    message: Message,
    since: number,
    precedingMessageId?: string | null,
  ): Promise<Receipt | undefined>;
}

export type ChatFailure =
  /** The destination rejects the bot's messages: DMs are closed, the channel is deleted, or permissions are missing. */
  | 'unreachable'
  /** The user's account no longer exists. */
  | 'gone'
  /** A permanent failure of this message only. */
  | 'rejected'
  /** A rate limit on this destination. The message was not sent. */
  | 'throttled'
  /** A global rate limit. The message was not sent. */
  | 'suspended'
  /** Rejected for a cause that the operator must fix, or an unrecognized one. The message was not sent. */
  | 'blocked'
  /** A network or server error. The send is in doubt. */
  | 'unknown';

export class ChatError extends Error {
  override name = 'ChatError';
  readonly failure: ChatFailure;
  /** The retry delay in seconds, if the service specified one. */
  readonly retryAfter: number | undefined;

  constructor(failure: ChatFailure, message: string, retryAfter?: number) {
    super(message);
    this.failure = failure;
    this.retryAfter = retryAfter;
  }
}
