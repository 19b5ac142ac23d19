import type { Message, RichText } from '../domain/message.ts';
import type { OptionValues } from './command.ts';
import type { Attachment, EventOrigin } from './events.ts';

/**
 * A request's origin and reply methods. A handler rejects the request by throwing a `UserError`, whose message is the
 * reply.
 */
export interface Context extends EventOrigin {
  /** Sends `message` privately. Only the sender is authorized to press its buttons. */
  reply(message: Message): Promise<void>;
  /** Replaces the message whose button was pressed. For any other event, it is the same as `reply`. */
  update(message: Message): Promise<void>;
  /**
   * Adds `cost` to the sender's rate limit, for work that the request's size does not predict, such as changed rules.
   */
  chargeCost(cost: number): void;
  /** Calls the handler of `command` with this context. */
  runCommand(command: string, options?: OptionValues): Promise<void>;
  /** Calls the button handler of `action` with this context. */
  pressButton(action: string, args: readonly string[]): Promise<void>;
}

/** The listener signature of each event that `app.on` accepts. */
export interface Listeners {
  /** Emitted after the handler of a command, message or button has finished. */
  answered: (context: Context) => Promise<void> | void;
  /** Emitted for a message that is not a text command. */
  message: (context: Context & { text: string; attachments: readonly Attachment[] }) => Promise<void>;
  /** Emitted when the bot loses access to the channel, or to the whole server if `channelId` is null. */
  removed: (event: { serverId: string; channelId: string | null }) => Promise<void> | void;

  /**
   * Emitted on `unsubscribe`, even if `personId` is not subscribed. Stops their messages, and returns lines for the
   * reply.
   */
  unsubscribed: (personId: string) => RichText[];
  /** Returns additional lines for `help`. */
  help: () => RichText[];
  /** Returns additional top-level fields for the export of `personId`. */
  export: (personId: string) => Record<string, unknown>;
  /** Returns additional lines for the `status` of `personId`. */
  status: (personId: string) => RichText[];
}
