import { createHash } from 'node:crypto';
import { type APIDMChannel, type APIMessage, RESTJSONErrorCodes as ErrorCode, Routes } from 'discord.js';
import { MINUTE } from '../../core/time.ts';
import { type Chat, ChatError, type Destination, type Receipt } from '../../domain/chat.ts';
import type { Message } from '../../domain/message.ts';
import type { DiscordDeps } from './deps.ts';
import { hasErrorCode } from './errors.ts';
import { anonymizeMentions } from './markdown.ts';
import { compareSnowflakes, fetchMessageHistory, isSnowflake } from './message-history.ts';
import { type MessagePayload, renderMessage } from './render.ts';
import type { DiscordRest } from './rest.ts';

const NONCE_LENGTH = 25;
/** Without `precedingMessageId`, `findSent` scans at least this many messages before it stops by timestamp. */
const MIN_SEARCHED_MESSAGES = 1000;
const MAX_CLOCK_SKEW_SECONDS = 10 * MINUTE;

/**
 * Posts `payload` with a nonce derived from `key`. Nonces are scoped per author, so `key` must include the recipient.
 */
export async function postMessage(
  rest: DiscordRest,
  channelId: string,
  payload: MessagePayload,
  key: string,
): Promise<Receipt> {
  const nonce = createHash('sha256').update(key).digest('base64url').slice(0, NONCE_LENGTH);
  const { id } = await rest.request<APIMessage>('post', Routes.channelMessages(channelId), {
    body: { ...payload.body, nonce, enforce_nonce: true },
    files: payload.files,
  });
  return { channelId, messageId: id };
}

export function openDmChannel(rest: DiscordRest, personId: string): Promise<APIDMChannel> {
  return rest.request('post', Routes.userChannels(), { body: { recipient_id: personId } });
}

/** Sends and edits messages over REST, independently of the gateway. */
export class MessageSender implements Chat {
  /** DM channel ids by user id, while that user's event is being handled. They are persisted only for subscribers. */
  readonly activeDmChannelIds = new Map<string, string>();
  readonly #rest: DiscordRest;
  readonly #deps: DiscordDeps;

  constructor(deps: DiscordDeps, rest: DiscordRest) {
    this.#deps = deps;
    this.#rest = rest;
  }

  send(to: Destination, message: Message, key: string): Promise<Receipt> {
    const payload = renderMessage(message);
    return this.#runWithChannelId(to, (channelId) =>
      this.#runWithUnarchiveRetry(channelId, () => postMessage(this.#rest, channelId, payload, `${to.id}:${key}`)),
    );
  }

  async edit({ channelId, messageId }: Receipt, message: Message): Promise<void> {
    const route = Routes.channelMessage(channelId, messageId);
    await this.#runWithUnarchiveRetry(channelId, () => this.#rest.request('patch', route, renderMessage(message)));
  }

  /** Fetched messages have no nonce, so this compares visible fields, and skips messages of other outbox entries. */
  findSent(
    to: Destination,
    message: Message,
    inDoubtSince: number,
    precedingMessageId?: string | null,
  ): Promise<Receipt | undefined> {
    // An outbox entry from storage format 1 was sent without title links in its content.
    const bodies = [renderMessage(message).body, renderMessage(message, { hasTitlesInContent: false }).body];
    const isBeforeSend = ({ id, timestamp }: APIMessage, searchedCount: number): boolean =>
      precedingMessageId && isSnowflake(precedingMessageId)
        ? compareSnowflakes(id, precedingMessageId) <= 0
        : searchedCount >= MIN_SEARCHED_MESSAGES &&
          Date.parse(timestamp) < (inDoubtSince - MAX_CLOCK_SKEW_SECONDS) * 1000;
    return this.#runWithChannelId(to, async (channelId) => {
      const recordedMessageIds = this.#deps.store.outbox.getSentMessageIds(to);
      let searchedCount = 0;
      for await (const candidate of fetchMessageHistory(this.#rest, channelId)) {
        if (isBeforeSend(candidate, searchedCount++)) return undefined;
        const isUnrecordedBotMessage =
          candidate.author.id !== to.id && !candidate.webhook_id && !recordedMessageIds.has(candidate.id);
        if (isUnrecordedBotMessage && bodies.some((body) => isSameMessage(candidate, body)))
          return { channelId, messageId: candidate.id };
      }
      // Without the Read Message History permission, Discord returns an empty list instead of an error.
      if (searchedCount === 0 && to.kind === 'channel')
        throw new ChatError('unreachable', `The message history of channel ${channelId} is not readable.`);
      return undefined;
    });
  }

  /** Discord rejects edits in an archived thread, so this unarchives it and retries. A locked thread still fails. */
  async #runWithUnarchiveRetry<Result>(channelId: string, request: () => Promise<Result>): Promise<Result> {
    try {
      return await request();
    } catch (error) {
      if (!hasErrorCode(error, ErrorCode.InvalidActionOnArchivedThread)) throw error;
    }
    await this.#rest.request('patch', Routes.channel(channelId), { body: { archived: false } });
    return request();
  }

  async #runWithChannelId<Result>(
    to: Destination,
    sendRequest: (channelId: string) => Promise<Result>,
  ): Promise<Result> {
    // The data directory may also contain the terminal user, whose id is not a snowflake.
    if (!isSnowflake(to.id)) throw new ChatError('unreachable', 'The destination id is not a Discord snowflake.');
    if (to.kind === 'channel') return sendRequest(to.id);
    const { store, clock, logger } = this.#deps;
    const cachedChannelId = store.outbox.dmChannels.get(to.id)?.channelId ?? this.activeDmChannelIds.get(to.id);
    try {
      if (cachedChannelId) return await sendRequest(cachedChannelId);
    } catch (error) {
      if (!hasErrorCode(error, ErrorCode.UnknownChannel, ErrorCode.MissingAccess)) throw error;
    }
    const { id: channelId, last_message_id: lastMessageId } = await openDmChannel(this.#rest, to.id);
    const channel = { channelId, lastReadMessageId: lastMessageId ?? '0' };
    // A write failure is only logged, so that an alert about an unwritable database can still be sent.
    await store.writeLock
      .runShared(() => store.outbox.dmChannels.save(to.id, channel, clock.now()))
      .catch((error) => logger.warn({ err: error }, 'A DM channel id could not be stored.'));
    return sendRequest(channelId);
  }
}

type VisibleFields = Partial<Pick<APIMessage, 'content' | 'embeds' | 'components'>>;

function isSameMessage(candidate: APIMessage, expected: VisibleFields): boolean {
  // A button handler may have edited the message, but the question URL does not change.
  const url = expected.embeds?.[0]?.url;
  if (candidate.edited_timestamp && url && candidate.embeds[0]?.url === url) return true;
  return getFingerprint(candidate) === getFingerprint(expected);
}

/**
 * Serializes the fields that Discord returns unchanged. Mentions are anonymized, because `delete me` removes them from
 * pending outbox entries.
 */
function getFingerprint({ content = '', embeds = [], components = [] }: VisibleFields): string {
  const buttons = components.flatMap((row) => ('components' in row ? [...row.components] : []));
  return JSON.stringify([
    anonymizeMentions(content),
    embeds.map(({ title, url, description = '' }) => [title, url, anonymizeMentions(description)]),
    buttons.map((button) => ('custom_id' in button ? button.custom_id : null)),
  ]);
}
