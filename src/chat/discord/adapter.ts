import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { GatewayDispatchEvents as DispatchEvent, type GatewayDispatchPayload } from 'discord.js';
import type { EventHandler } from '../../bot/events.ts';
import { UserError } from '../../core/errors.ts';
import type { Chat, Destination, Receipt } from '../../domain/chat.ts';
import type { Message } from '../../domain/message.ts';
import { ApplicationMonitor } from './application.ts';
import { registerCommands, toSlashCommands } from './commands.ts';
import type { DiscordDeps } from './deps.ts';
import { INVALID_TOKEN_MESSAGE, toStartupError } from './errors.ts';
import { EventDispatcher } from './event-dispatcher.ts';
import { Gateway } from './gateway.ts';
import { DiscordRest } from './rest.ts';
import { DEFAULT_TIMING, OutageReporter, type RetryTiming, retryWithBackoff } from './retry.ts';
import { MessageSender } from './sender.ts';

/** The maximum time that `disconnect` waits for running event handlers. */
const SHUTDOWN_TIMEOUT_MS = 5000;

/** The Discord implementation of `Chat`. Sending uses REST only; receiving events requires `connect`. */
export class DiscordAdapter implements Chat {
  /** Resolves with the cause of a fatal error: an invalid token or a non-resumable gateway close. Never rejects. */
  readonly closed: Promise<UserError>;

  readonly #deps: DiscordDeps;
  readonly #timing: RetryTiming;
  readonly #rest: DiscordRest;
  readonly #sender: MessageSender;
  readonly #applicationMonitor: ApplicationMonitor;
  readonly #shutdown = new AbortController();
  readonly #fatalError = Promise.withResolvers<UserError>();
  #gateway: Gateway | undefined;
  #dispatcher: EventDispatcher | undefined;

  constructor(deps: DiscordDeps, timing: Partial<RetryTiming> = {}) {
    this.#deps = deps;
    this.#timing = { ...DEFAULT_TIMING, ...timing };
    this.closed = this.#fatalError.promise;
    this.#rest = new DiscordRest(deps.settings, () => this.#fatalError.resolve(new UserError(INVALID_TOKEN_MESSAGE)));
    this.#sender = new MessageSender(deps, this.#rest);
    this.#applicationMonitor = new ApplicationMonitor(deps, this.#rest, this.#timing);
  }

  /** The user id of the application's owner, or undefined until the application has been fetched. */
  get ownerId(): string | undefined {
    return this.#applicationMonitor.ownerId;
  }

  /**
   * Logs in, registers the slash commands and starts dispatching events to `bot`. Retries transient failures until
   * success or `disconnect`, and resolves in both cases. Rejects with a `UserError` on a permanent failure.
   */
  async connect(bot: EventHandler): Promise<void> {
    const { signal } = this.#shutdown;
    const commands = toSlashCommands(bot.commands);
    const dispatcher = new EventDispatcher(this.#deps, this.#rest, this.#sender, bot, this.#timing);
    this.#dispatcher = dispatcher;
    let applicationId = '';
    const gateway = new Gateway(this.#deps, this.#rest, this.#timing, signal, {
      onFatal: this.#fatalError.resolve,
      onPacket: (packet, shardId) => {
        if (packet.t === DispatchEvent.Ready) applicationId = packet.d.application.id;
        dispatcher.onPacket(packet);
        routePacket(packet, shardId, dispatcher);
      },
    });
    this.#gateway = gateway;
    const startSession = async (): Promise<void> => {
      const firstApplicationCheck = this.#applicationMonitor.start(signal);
      dispatcher.notifyInterruptedSenders();
      await gateway.open();
      await this.#retryRegistration(() => registerCommands(this.#rest, applicationId, commands));
      await firstApplicationCheck;
      void this.#applicationMonitor.waitForApplication().then(({ name, inviteUrl }) => {
        this.#deps.logger.info(`Connected to Discord as ${name}. Add it to a server with ${inviteUrl}`);
      });
    };
    try {
      await Promise.race([this.closed.then((cause) => Promise.reject(cause)), once(signal, 'abort'), startSession()]);
    } catch (error) {
      if (signal.aborted) return;
      await this.disconnect();
      throw toStartupError(error, this.#deps.settings.discordApiUrl);
    }
  }

  /** Waits up to `SHUTDOWN_TIMEOUT_MS` for running event handlers, then closes the gateway connection. */
  async disconnect(): Promise<void> {
    this.#shutdown.abort();
    await Promise.race([this.#dispatcher?.stop(), sleep(SHUTDOWN_TIMEOUT_MS, undefined, { ref: false })]);
    await this.#gateway?.close();
  }

  send(to: Destination, message: Message, key: string): Promise<Receipt> {
    return this.#sender.send(to, message, key);
  }

  edit(receipt: Receipt, message: Message): Promise<void> {
    return this.#sender.edit(receipt, message);
  }

  findSent(
    to: Destination,
    message: Message,
    inDoubtSince: number,
    precedingMessageId?: string | null,
  ): Promise<Receipt | undefined> {
    return this.#sender.findSent(to, message, inDoubtSince, precedingMessageId);
  }

  async #retryRegistration(sendRegistration: () => Promise<void>): Promise<void> {
    const { signal } = this.#shutdown;
    const outageReporter = new OutageReporter(this.#deps, 'discord.commands', signal);
    await retryWithBackoff(sendRegistration, {
      timing: this.#timing,
      signal,
      onRetry: ({ message }, delayMs) => {
        const description = `The slash commands could not be registered, so they may be missing or outdated. ${message}`;
        this.#deps.logger.warn(`${description} Retrying in ${Math.round(delayMs / 1000)} s.`);
        outageReporter.recordFailure(
          `${description} Registration will be retried; see https://discordstatus.com.`,
          this.#timing.problemThresholdMs,
        );
      },
    });
    outageReporter.recordSuccess();
  }
}

function routePacket({ t: type, d: data }: GatewayDispatchPayload, shardId: number, dispatcher: EventDispatcher): void {
  // Discord sends all DM events to shard 0.
  if (type === DispatchEvent.Ready && shardId === 0) dispatcher.onNewSession();
  else if (type === DispatchEvent.MessageCreate && !data.guild_id) dispatcher.onMessage(data);
  else if (type === DispatchEvent.InteractionCreate) dispatcher.onInteraction(data);
  else if (type === DispatchEvent.GuildDelete && !data.unavailable) dispatcher.onRemoved(data.id, null);
  else if ((type === DispatchEvent.ChannelDelete || type === DispatchEvent.ThreadDelete) && data.guild_id) {
    dispatcher.onRemoved(data.guild_id, data.id);
  }
}
