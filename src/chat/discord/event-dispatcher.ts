import { setTimeout as sleep } from 'node:timers/promises';
import {
  type APIInteraction,
  type APIMessage,
  type GatewayDispatchPayload,
  InteractionContextType,
  messageLink,
} from 'discord.js';
import { LRUCache } from 'lru-cache';
import type { EventHandler, Responder } from '../../bot/events.ts';
import { KeyedQueue } from '../../core/keyed-queue.ts';
import type { DiscordDeps } from './deps.ts';
import { getChannelId, parseInteractionEvent, parseMessageEvent, type UserEvent } from './events.ts';
import { compareSnowflakes, fetchUnreadMessages, PAGE_SIZE } from './message-history.ts';
import { type DiscordResponder, InteractionResponder, MessageResponder } from './responders.ts';
import type { DiscordRest } from './rest.ts';
import { computeBackoffMs, type RetryTiming } from './retry.ts';
import type { MessageSender } from './sender.ts';
import { ServerAccess } from './server-access.ts';

/** The maximum number of DM channels fetched on a new session. Others are fetched on their user's next event. */
const MAX_CATCH_UP_CHANNELS = 1000;
/** Limits catch-up to 10 of Discord's 50 requests per second. */
const CATCH_UP_INTERVAL_MS = 100;
/** Higher than the outbox priority of any question. */
const NOTICE_PRIORITY = 1000;
const MAX_SEEN_EVENT_IDS = 5000;

const NOOP_RESPONDER: Responder = { reply: async () => {}, update: async () => {}, suggest: async () => {} };

/** An event in a user's DM channel. */
interface DmEvent {
  id: string;
  channelId: string;
  event: UserEvent;
  responder: DiscordResponder;
}

/**
 * Dispatches each user's events to the bot, deduplicated and in order. Catch-up runs first: it fetches and dispatches
 * the DMs that the user sent while there was no gateway session.
 */
export class EventDispatcher {
  readonly #serverAccess: ServerAccess;
  readonly #seenEventIds = new LRUCache<string, true>({ max: MAX_SEEN_EVENT_IDS });
  readonly #eventQueue = new KeyedQueue();
  /**
   * The users whose catch-up has completed in the current gateway session. A queued event retains the set of the
   * session in which it arrived, because its catch-up does not cover the gap before a later session.
   */
  #caughtUpIds = new Set<string>();
  /** The users whose catch-up failed. It is retried when `#retryTimer` fires. */
  readonly #failedPersonIds = new Set<string>();
  #retryTimer: NodeJS.Timeout | undefined;
  #retryCount = 0;
  #isStopped = false;
  readonly #deps: DiscordDeps;
  readonly #rest: DiscordRest;
  readonly #sender: MessageSender;
  readonly #bot: EventHandler;
  readonly #timing: RetryTiming;

  constructor(deps: DiscordDeps, rest: DiscordRest, sender: MessageSender, bot: EventHandler, timing: RetryTiming) {
    this.#deps = deps;
    this.#rest = rest;
    this.#sender = sender;
    this.#bot = bot;
    this.#timing = timing;
    this.#serverAccess = new ServerAccess(deps, rest, timing);
  }

  onPacket(packet: GatewayDispatchPayload): void {
    this.#serverAccess.onPacket(packet);
  }

  /** Enqueues a notice for each DM whose handler was running when a previous process exited. Call before any event. */
  notifyInterruptedSenders(): void {
    const { store, clock } = this.#deps;
    const { outbox } = store;
    const enqueueNotices = (): void => {
      for (const { personId, channelId, messageId } of outbox.dmChannels.listInProgress()) {
        const text = [
          ['I was stopped while handling ', { link: 'your message', url: messageLink(channelId, messageId) }, ', '],
          [
            'so it was not applied, or not in full. Say ',
            { code: 'status' },
            ' to check, and send it again if needed.',
          ],
        ];
        const to = { kind: 'person', id: personId } as const;
        store.transaction(() => {
          outbox.add(
            { key: `interrupted:${messageId}`, kind: 'send', to, message: { text }, priority: NOTICE_PRIORITY },
            clock.now(),
          );
          outbox.dmChannels.setInProgressId(personId, null);
        });
      }
    };
    this.#enqueueTask('interrupted', () => store.writeLock.runShared(enqueueNotices));
  }

  onMessage(message: APIMessage): void {
    const event = parseMessageEvent(message);
    if (!event || this.#isStopped || this.#seenEventIds.has(message.id)) return;
    const dmEvent = this.#toDmEvent(event, message);
    const caughtUpIds = this.#caughtUpIds;
    this.#enqueueTask(event.sender, async () => {
      await this.#processUnreadMessages(event.sender, caughtUpIds, message.id);
      await (this.#markSeen(message.id) ? this.#handleDmEvent(dmEvent, caughtUpIds) : dmEvent.responder.finish());
    });
  }

  onInteraction(interaction: APIInteraction): void {
    const event = parseInteractionEvent(interaction);
    if (!event || this.#isStopped || !this.#markSeen(interaction.id)) return;
    const { writeLock } = this.#deps.store;
    // Constructed before enqueueing, so that queueing time counts towards the deferral timeout.
    const responder = new InteractionResponder(this.#rest, interaction, this.#deps.logger);
    if (writeLock.isHeldExclusively) responder.defer();
    const handleEvent = (): Promise<void> => writeLock.runShared(() => this.#handleEvent(event, responder));
    if (event.name === 'autocomplete') {
      this.#enqueueTask(interaction.id, handleEvent);
      return;
    }
    const isBotDm = !interaction.guild_id && interaction.context !== InteractionContextType.PrivateChannel;
    const channelId = isBotDm ? getChannelId(interaction) : undefined;
    const caughtUpIds = this.#caughtUpIds;
    this.#enqueueTask(event.sender, async () => {
      await this.#processUnreadMessages(event.sender, caughtUpIds, interaction.id);
      await (channelId
        ? this.#handleDmEvent({ id: interaction.id, channelId, event, responder }, caughtUpIds)
        : handleEvent());
    });
  }

  onRemoved(serverId: string, channelId: string | null): void {
    const { writeLock } = this.#deps.store;
    this.#enqueueTask(serverId, () =>
      writeLock.runShared(() => this.#bot.receive({ name: 'removed', serverId, channelId }, NOOP_RESPONDER)),
    );
  }

  /** Discord replays events into a resumed session, but not into a new one. */
  onNewSession(): void {
    this.#caughtUpIds = new Set();
    this.#scheduleCatchUps(() => this.#deps.store.outbox.dmChannels.listRecentlyActive(MAX_CATCH_UP_CHANNELS));
  }

  /** Stops accepting events, and resolves when the queued events have been handled. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#retryTimer);
    await this.#eventQueue.waitUntilIdle();
    this.#serverAccess.stop();
  }

  #enqueueTask(queueKey: string, task: () => Promise<void>): void {
    if (this.#isStopped) return;
    this.#eventQueue.enqueue(queueKey, task).catch((error) => this.#logFailure(error));
  }

  #logFailure(error: unknown): void {
    this.#deps.logger.error({ err: error }, 'A Discord event handler failed.');
  }

  /** Records `id`, and returns true if it had not been recorded before. */
  #markSeen(id: string): boolean {
    if (this.#seenEventIds.has(id)) return false;
    this.#seenEventIds.set(id, true);
    return true;
  }

  #toDmEvent(event: UserEvent, message: APIMessage): DmEvent {
    const responder = new MessageResponder(this.#rest, message, this.#deps.logger);
    if (this.#deps.store.writeLock.isHeldExclusively) responder.defer();
    return { id: message.id, channelId: message.channel_id, event, responder };
  }

  #scheduleCatchUps(listPersonIds: () => Iterable<string>): void {
    const caughtUpIds = this.#caughtUpIds;
    this.#enqueueTask('catch-up', async () => {
      for (const personId of listPersonIds()) {
        if (this.#isStopped || this.#caughtUpIds !== caughtUpIds) return;
        this.#enqueueTask(personId, () => this.#processUnreadMessages(personId, caughtUpIds));
        await sleep(CATCH_UP_INTERVAL_MS);
      }
    });
  }

  #scheduleRetry(personId: string): void {
    this.#failedPersonIds.add(personId);
    const retryCatchUps = (): void =>
      this.#scheduleCatchUps(() => {
        const personIds = [...this.#failedPersonIds];
        this.#failedPersonIds.clear();
        this.#retryTimer = undefined;
        return personIds;
      });
    this.#retryTimer ??= setTimeout(retryCatchUps, computeBackoffMs(this.#timing, this.#retryCount++)).unref();
  }

  /** Dispatches the unread DMs of `personId` that precede `beforeId`. On success, adds the id to `caughtUpIds`. */
  async #processUnreadMessages(personId: string, caughtUpIds: Set<string>, beforeId?: string): Promise<void> {
    const { store, clock, logger } = this.#deps;
    const { dmChannels } = store.outbox;
    try {
      const channel = dmChannels.get(personId);
      if (!channel || caughtUpIds.has(personId)) return;
      let lastMessageId = channel.lastReadMessageId;
      let messageCount = 0;
      for await (const message of fetchUnreadMessages(this.#rest, clock, channel)) {
        if (this.#isStopped) return;
        if (beforeId && compareSnowflakes(message.id, beforeId) >= 0) break;
        const event = parseMessageEvent(message);
        if (event?.sender === personId && this.#markSeen(message.id)) {
          // All earlier messages have been handled, so the read cursor may advance to `message.id`.
          const dmEvent = this.#toDmEvent(event, message);
          await this.#handleDmEvent(dmEvent, new Set([personId])).catch((error) => this.#logFailure(error));
        }
        lastMessageId = message.id;
        messageCount++;
      }
      // After a full page, advancing the cursor past the bot's own messages avoids a request in the next catch-up.
      if (messageCount >= PAGE_SIZE)
        await store.writeLock.runShared(() => dmChannels.advanceCursor(personId, lastMessageId));
      caughtUpIds.add(personId);
      this.#retryCount = 0;
    } catch (error) {
      logger.warn({ err: error }, 'Fetching unread DMs failed, and will be retried.');
      this.#scheduleRetry(personId);
    }
  }

  /** Advances the read cursor only if the sender is in `caughtUpIds`; otherwise it would skip unread messages. */
  #handleDmEvent({ id, channelId, event, responder }: DmEvent, caughtUpIds: Set<string>): Promise<void> {
    const { store, clock } = this.#deps;
    const { dmChannels } = store.outbox;
    const { sender } = event;
    const isMessageEvent = event.name === 'message';
    // Stores no new row for a non-subscriber, including one whose data the handler has just deleted.
    const saveChannel = (): void => {
      const hasStoredChannel = dmChannels.get(sender) !== undefined;
      if (!hasStoredChannel && !store.subscribers.get(sender)) return;
      dmChannels.save(sender, { channelId, lastReadMessageId: id }, clock.now());
      if (!hasStoredChannel) caughtUpIds.add(sender);
    };
    // Committed before the handler runs, so that catch-up never replays a message that crashed the process.
    const recordInProgress = (): void =>
      store.transaction(() => {
        saveChannel();
        if (caughtUpIds.has(sender)) dmChannels.advanceCursor(sender, id);
        else dmChannels.addHandledId(sender, id);
        dmChannels.setInProgressId(sender, id);
      });
    return store.writeLock.runShared(async () => {
      this.#sender.activeDmChannelIds.set(sender, channelId);
      try {
        await this.#handleEvent(event, responder, isMessageEvent ? recordInProgress : undefined);
      } finally {
        this.#sender.activeDmChannelIds.delete(sender);
        store.transaction(() => {
          saveChannel();
          if (isMessageEvent) dmChannels.setInProgressId(sender, null);
        });
      }
    });
  }

  async #handleEvent(event: UserEvent, responder: DiscordResponder, recordInProgress?: () => void): Promise<void> {
    try {
      recordInProgress?.();
      const denialMessage = await this.#serverAccess.getDenialMessage(event);
      await (denialMessage ? responder.reply(denialMessage) : this.#bot.receive(event, responder));
    } catch (error) {
      await responder.reply({ text: 'Something went wrong on my side. Please try again in a moment.' });
      throw error;
    } finally {
      await responder.finish();
    }
  }
}
