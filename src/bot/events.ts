import { enforceLimit } from '../domain/limits.ts';
import type { Message } from '../domain/message.ts';

/** A server channel, with the sender's permission in it. */
export interface ServerChannel {
  serverId: string;
  channelId: string;
  /** True if the sender has the Manage Channels permission. */
  canManage: boolean;
}

export interface Attachment {
  byteCount: number;
  /** Downloads the content. Use `readAttachment`, which checks the size first. */
  read(): Promise<Uint8Array>;
}

export type OptionValue = string | number | boolean | Attachment;

export interface EventOrigin {
  /** The sender's user id on the chat service. */
  sender: string;
  /** The sender's display name in that server or DM, if the chat service provides one. */
  senderName?: string;
  /** Null in a DM and in the terminal. */
  channel: ServerChannel | null;
  /** True for the operator's terminal, which is exempt from rate limits. */
  isOperatorTerminal?: boolean;
}

/** An event from a chat adapter. `command` is a full name, such as `follow` or `team join`. */
export type BotEvent =
  | (EventOrigin & { name: 'command'; command: string; options: Readonly<Record<string, OptionValue>> })
  | (EventOrigin & { name: 'message'; text: string; attachments: readonly Attachment[] })
  | (EventOrigin & { name: 'button'; action: string; args: readonly string[] })
  | (EventOrigin & { name: 'autocomplete'; command: string; option: string; partialInput: string })
  /** The bot lost access to the channel, or to the whole server if `channelId` is null. */
  | { name: 'removed'; serverId: string; channelId: string | null };

/** An event that runs in its sender's request queue. */
export type UserRequest = Extract<BotEvent, { name: 'command' | 'message' | 'button' }>;

/** Sends the responses to one event. The adapter defers the response if the handler is slow. */
export interface Responder {
  /** Sends `message` privately to the sender. May be called more than once. */
  reply(message: Message): Promise<void>;
  /** Replaces the message whose button was pressed. */
  update(message: Message): Promise<void>;
  /** Responds to an autocomplete event. */
  suggest(choices: readonly string[]): Promise<void>;
}

export interface OptionDefinition {
  name: string;
  description: string;
  type: 'string' | 'integer' | 'boolean' | 'attachment';
  required?: boolean;
  choices?: readonly string[];
  autocomplete?: boolean;
}

export interface CommandDefinition {
  /** One word, or two for a subcommand. */
  name: string;
  description: string;
  options?: readonly OptionDefinition[];
  /** True if the command is unavailable in DMs. */
  serverOnly?: boolean;
}

/** The interface through which a chat adapter calls the bot. */
export interface EventHandler {
  readonly commands: readonly CommandDefinition[];
  /**
   * Handles `event`, and resolves when the handler has finished. A handler's error becomes a reply, not a rejection.
   */
  receive(event: BotEvent, responder: Responder): Promise<void>;
}

export async function readAttachment(attachment: Attachment): Promise<Uint8Array> {
  enforceLimit('attachmentBytes', attachment.byteCount, 'bytes in a file', 'Send it in parts.');
  return attachment.read();
}
