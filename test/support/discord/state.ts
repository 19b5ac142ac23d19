import type { Clock } from '../../../src/core/time.ts';
import type { MessageBody, RegisteredCommand } from './limits.ts';

export const TOKEN = 'fake.token.0123456789';
export const BOT_ID = '900000000000000001';
export const OWNER_ID = '900000000000000002';
/** A default server that has the bot and every user as members. */
export const DEFAULT_SERVER_ID = '900000000000000003';
export const EPHEMERAL_FLAG = 64;
const DISCORD_EPOCH_SECONDS = 1_420_070_400;

/** Returns a Discord user object, whose `username` is `user` followed by the last four digits of `id`. */
export function toUserJson(id: string, globalName: string | null = null) {
  const names = { username: `user${id.slice(-4)}`, global_name: globalName };
  return { id, ...names, discriminator: '0', avatar: null, ...(id === BOT_ID && { bot: true }) };
}

export interface FileUpload {
  name: string;
  content: string | Uint8Array;
  /** The size that the attachment declares, if not that of `content`. */
  declaredSize?: number;
}

export interface Guild {
  id: string;
  name: string;
  hasBot: boolean;
  /** If true, every user is a member. Otherwise the members are those in `DiscordState.members`. */
  isPublic: boolean;
}

export interface Channel {
  id: string;
  /** Set for a DM channel. */
  person?: string;
  /** Set for a server's channel. */
  server?: string;
  /** Set for a thread. */
  thread?: { isArchived: boolean; isLocked: boolean };
  messages: FakeMessage[];
}

/** The current state of one message. */
export class FakeMessage {
  body: MessageBody = {};
  files: FileUpload[] = [];
  edits = 0;
  /** For an ephemeral message, the id of the user who can see it. */
  ephemeralRecipientId?: string;
  isInteractionReply = false;
  readonly id: string;
  readonly channel: Channel;
  readonly author: string;
  readonly createdAt: number;

  constructor(id: string, channel: Channel, author: string, createdAt: number) {
    this.id = id;
    this.channel = channel;
    this.author = author;
    this.createdAt = createdAt;
  }

  /** The content and embed text, with backslash escapes removed. */
  get text() {
    const { content, embeds = [] } = this.body;
    const embedTexts = embeds.flatMap((embed) => [
      embed.author?.name,
      embed.title,
      embed.description,
      embed.footer?.text,
    ]);
    return [content, ...embedTexts]
      .filter(Boolean)
      .join('\n')
      .replace(/\\([^\w\s]|_)/g, '$1');
  }

  get buttons() {
    const rows = this.body.components ?? [];
    return rows.flatMap((row) => row.components) as { label: string; url?: string; custom_id?: string }[];
  }

  /** Serializes the message as Discord's history endpoint does, without its nonce. */
  toJSON() {
    const { content = '', embeds = [], components = [], attachments = [] } = this.body;
    const timestamp = new Date(this.createdAt * 1000).toISOString();
    return {
      id: this.id,
      type: 0,
      channel_id: this.channel.id,
      author: toUserJson(this.author),
      content: content.trim(),
      embeds: embeds.map((embed) => ({ type: 'rich', ...embed })),
      components,
      attachments,
      timestamp,
      edited_timestamp: this.edits ? timestamp : null,
      flags: this.ephemeralRecipientId ? EPHEMERAL_FLAG : 0,
      ...(this.isInteractionReply && { webhook_id: BOT_ID }),
    };
  }
}

export interface Interaction {
  id: string;
  token: string;
  type: number;
  personId: string;
  channel: Channel;
  /** The type of the callback, and its latency in milliseconds. */
  callback?: { type: number; after: number };
  startedAtMs: number;
  /** The target of `@original`: the message of the pressed button, or the first reply. */
  originalMessage?: FakeMessage;
  /** The messages that the bot created or edited in response, in order. */
  responses: FakeMessage[];
  choices?: string[];
}

/** The state of the fake Discord server. */
export class DiscordState {
  commands: RegisteredCommand[] = [];
  readonly guilds = new Map<string, Guild>([
    [DEFAULT_SERVER_ID, { id: DEFAULT_SERVER_ID, name: 'Home', hasBot: true, isPublic: true }],
  ]);
  readonly channels = new Map<string, Channel>();
  readonly interactions = new Map<string, Interaction>();
  /** One `serverId/personId` key per membership. */
  readonly members = new Set<string>();
  /** Global display names, by user id. */
  readonly globalNames = new Map<string, string>();
  /** Server nicknames, by `serverId/personId`. */
  readonly nicknames = new Map<string, string>();
  /** By user or channel id: the error code returned for a send, such as 50007 for closed DMs. */
  readonly errorCodes = new Map<string, number>();
  /** The ids of channels in which the bot lacks Read Message History. */
  readonly unreadableChannelIds = new Set<string>();
  /** The nonce deduplication window. */
  nonceWindowSeconds = 180;
  readonly nonces = new Map<string, FakeMessage>();
  readonly uploads = new Map<string, FileUpload>();
  readonly #dmChannels = new Map<string, Channel>();
  #lastId = 0n;
  readonly clock: Clock;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  generateId() {
    const timestampId = BigInt((this.clock.now() - DISCORD_EPOCH_SECONDS) * 1000) << 22n;
    this.#lastId = timestampId > this.#lastId ? timestampId : this.#lastId + 1n;
    return String(this.#lastId);
  }

  addChannel(owner: { person: string } | { server: string }) {
    const channel: Channel = { id: this.generateId(), ...owner, messages: [] };
    this.channels.set(channel.id, channel);
    return channel;
  }

  getDmChannel(personId: string) {
    const existingChannel = this.#dmChannels.get(personId);
    if (existingChannel && this.channels.has(existingChannel.id)) return existingChannel;
    const channel = this.addChannel({ person: personId });
    this.#dmChannels.set(personId, channel);
    return channel;
  }

  addMessage(channel: Channel, author: string, body: MessageBody, files: FileUpload[] = []) {
    const message = Object.assign(new FakeMessage(this.generateId(), channel, author, this.clock.now()), {
      body,
      files,
    });
    channel.messages.push(message);
    return message;
  }
}

export function toGuildJson({ id, name }: Guild) {
  return { id, name, unavailable: false, channels: [], roles: [], members: [], emojis: [] };
}

export function toChannelJson({ id, person, server, messages }: Channel) {
  return person
    ? { id, type: 1, recipients: [toUserJson(person)], last_message_id: messages.at(-1)?.id ?? null }
    : { id, type: 0, guild_id: server, name: 'questions' };
}
