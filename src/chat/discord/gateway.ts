import { setTimeout as sleep } from 'node:timers/promises';
import {
  type APIGatewayBotInfo,
  Client,
  Events,
  GatewayCloseCodes,
  GatewayDispatchEvents,
  type GatewayDispatchPayload,
  GatewayIntentBits,
  type IIdentifyThrottler,
  Options,
  Routes,
  SimpleIdentifyThrottler,
  SimpleShardingStrategy,
} from 'discord.js';
import { UserError } from '../../core/errors.ts';
import { DAY, MINUTE } from '../../core/time.ts';
import type { DiscordDeps } from './deps.ts';
import { DiscordError, formatConnectionFailure, INVALID_TOKEN_MESSAGE, toDiscordError } from './errors.ts';
import { buildRestOptions, type DiscordRest } from './rest.ts';
import { OutageReporter, type RetryTiming, retryWithBackoff } from './retry.ts';

const CONNECTION_FAILED_MESSAGE =
  'The WebSocket connection failed; check that the firewall allows outbound WebSockets.';

// Each new gateway session uses one identify, and Discord resets the token at 1,000 per day. A burst of 200 plus one
// per three minutes totals at most 680.
const MAX_IDENTIFY_BURST = 200;
const IDENTIFY_INTERVAL_SECONDS = 3 * MINUTE;
const THEORETICAL_ARRIVAL_TIME_KEY = 'discord.identifiesPaidUntil';
/** A safety margin for other programs that use the same token. */
const RESERVED_IDENTIFY_COUNT = 10;

/** Events are parsed from raw packets, so the discord.js caches are unused. */
const DISABLED_CACHES = Options.cacheWithLimits({
  MessageManager: 0,
  UserManager: 0,
  GuildMemberManager: 0,
  GuildEmojiManager: 0,
  GuildStickerManager: 0,
  GuildScheduledEventManager: 0,
  PresenceManager: 0,
  StageInstanceManager: 0,
  ThreadMemberManager: 0,
  VoiceStateManager: 0,
});

interface GatewayListener {
  onPacket(packet: GatewayDispatchPayload, shardId: number): void;
  /** Called for an error that reconnecting cannot resolve. */
  onFatal(cause: UserError): void;
}

/** The WebSocket connection that receives Discord's events. */
export class Gateway {
  #client: Client | undefined;
  #hasOpened = false;
  readonly #disconnectedShardIds = new Set<number>();
  readonly #outageReporter: OutageReporter;
  readonly #deps: DiscordDeps;
  readonly #rest: DiscordRest;
  readonly #timing: RetryTiming;
  readonly #signal: AbortSignal;
  readonly #listener: GatewayListener;

  /** Aborting `signal` cancels login retries. Abort it before calling `close`. */
  constructor(
    deps: DiscordDeps,
    rest: DiscordRest,
    timing: RetryTiming,
    signal: AbortSignal,
    listener: GatewayListener,
  ) {
    this.#deps = deps;
    this.#rest = rest;
    this.#timing = timing;
    this.#signal = signal;
    this.#listener = listener;
    this.#outageReporter = new OutageReporter(deps, 'discord.gateway', signal);
  }

  /** Resolves when every shard has a session. It does not wait for servers that are unavailable. */
  async open(): Promise<void> {
    await retryWithBackoff(() => this.#logIn(), {
      timing: this.#timing,
      signal: this.#signal,
      onRetry: ({ message }, delayMs) => {
        this.#deps.logger.warn(`Login to Discord failed. ${message} Retrying in ${Math.round(delayMs / 1000)} s.`);
        this.#recordFailure(message);
      },
    });
    this.#hasOpened = true;
  }

  async close(): Promise<void> {
    const client = this.#client;
    this.#client = undefined;
    await client?.destroy();
  }

  async #logIn(): Promise<void> {
    const gatewayInfo = await this.#rest.request<APIGatewayBotInfo>('get', Routes.gatewayBot());
    this.#signal.throwIfAborted();
    this.#disconnectedShardIds.clear();
    // A client whose login failed is destroyed, so each attempt needs its own.
    this.#client = this.#createClient(createIdentifyThrottler(this.#deps, gatewayInfo));
    try {
      await this.#client.login(this.#deps.settings.discordToken);
    } catch (error) {
      this.#client = undefined;
      throw toDiscordError(error);
    }
  }

  #recordFailure(cause: string): void {
    const { problemThresholdMs, startupProblemThresholdMs } = this.#timing;
    const details = formatConnectionFailure(cause, this.#deps.settings.discordApiUrl);
    this.#outageReporter.recordFailure(
      `The Discord gateway is down, so the bot receives no commands. The connection will be retried. ${details}`,
      this.#hasOpened ? problemThresholdMs : startupProblemThresholdMs,
    );
  }

  #onPacket(packet: GatewayDispatchPayload, shardId: number): void {
    if (packet.t === GatewayDispatchEvents.Ready || packet.t === GatewayDispatchEvents.Resumed) {
      this.#disconnectedShardIds.delete(shardId);
      if (this.#disconnectedShardIds.size === 0) this.#outageReporter.recordSuccess();
    }
    this.#listener.onPacket(packet, shardId);
  }

  #createClient(throttler: IIdentifyThrottler): Client {
    const { settings, logger } = this.#deps;
    const client: Client = new Client({
      // Neither intent is privileged. `Guilds` delivers channel deletions and the bot's removal from a server.
      intents: [GatewayIntentBits.DirectMessages, GatewayIntentBits.Guilds],
      shards: 'auto',
      rest: buildRestOptions(settings),
      makeCache: DISABLED_CACHES,
      ws: {
        buildIdentifyThrottler: () => throttler,
        // A shard that is destroyed between two connection attempts continues to reconnect, and would open a second
        // session. Each attempt first awaits `retrieveSessionInfo`, so that never resolves for a discarded client.
        buildStrategy: (manager) => {
          const { retrieveSessionInfo } = manager.options;
          manager.options.retrieveSessionInfo = (shardId) =>
            this.#client === client ? retrieveSessionInfo(shardId) : new Promise(() => {});
          return new SimpleShardingStrategy(manager);
        },
      },
    });
    const logConnectionError = (error: Error): void =>
      logger.warn({ err: error }, 'The Discord gateway connection reported an error.');
    return (
      client
        .on(Events.Raw, (packet, shardId) => this.#onPacket(packet, shardId))
        .on(Events.Error, logConnectionError)
        // discord.js reconnects twice a second, so only the first error of an outage is logged.
        .on(Events.ShardError, (error, shardId) => {
          if (!this.#disconnectedShardIds.has(shardId)) logConnectionError(error);
        })
        .on(Events.ShardReconnecting, (shardId) => {
          if (this.#client !== client) return;
          this.#disconnectedShardIds.add(shardId);
          this.#recordFailure(CONNECTION_FAILED_MESSAGE);
        })
        .on(Events.ShardDisconnect, ({ code }) => this.#listener.onFatal(toCloseError(code)))
        // The channel cache cannot be limited, and would grow by one DM channel per user.
        .on(Events.InteractionCreate, ({ guildId, channelId }) => {
          if (!guildId && channelId) client.channels.cache.delete(channelId);
        })
    );
  }
}

function toCloseError(code: number): UserError {
  if (code === GatewayCloseCodes.AuthenticationFailed) return new UserError(INVALID_TOKEN_MESSAGE);
  const needsMoreShards = code === GatewayCloseCodes.ShardingRequired || code === GatewayCloseCodes.InvalidShard;
  const hint = needsMoreShards ? 'Restart stackowl to increase the shard count.' : 'Upgrade and restart stackowl.';
  return new UserError(`Discord closed the connection permanently (${code}, ${GatewayCloseCodes[code]}). ${hint}`);
}

/**
 * Creates a rate limiter for identifies, using the generic cell rate algorithm (GCRA) with persisted state. Throws a
 * `throttled` error if logging in would leave fewer than `RESERVED_IDENTIFY_COUNT` of the daily quota.
 */
export function createIdentifyThrottler(
  { store, clock, logger }: DiscordDeps,
  { shards, session_start_limit: sessionLimit }: APIGatewayBotInfo,
): IIdentifyThrottler {
  if (sessionLimit.remaining - shards < RESERVED_IDENTIFY_COUNT) {
    throw new DiscordError(
      'throttled',
      `The daily identify quota allows only ${sessionLimit.remaining} more logins. At 0, Discord resets the token. ` +
        `Check for a restart loop. The quota resets in ${Math.ceil(sessionLimit.reset_after / 60_000)} min.`,
      undefined,
      sessionLimit.reset_after / 1000,
    );
  }
  const concurrencyThrottler = new SimpleIdentifyThrottler(sessionLimit.max_concurrency);
  const getTheoreticalArrivalTime = (): number => {
    const storedTimestamp = store.state.get<number>(THEORETICAL_ARRIVAL_TIME_KEY) ?? 0;
    // A full burst advances the value by ten hours, so a value over a day ahead implies a backward clock step.
    return storedTimestamp > clock.now() + DAY ? clock.now() : Math.max(storedTimestamp, clock.now());
  };
  return {
    async waitForIdentify(shardId, signal) {
      await concurrencyThrottler.waitForIdentify(shardId, signal);
      const delaySeconds = Math.min(
        IDENTIFY_INTERVAL_SECONDS,
        getTheoreticalArrivalTime() - clock.now() - (MAX_IDENTIFY_BURST - 1) * IDENTIFY_INTERVAL_SECONDS,
      );
      if (delaySeconds > 0) {
        logger.warn(
          `The identify rate limit was reached. Delaying the login by ${delaySeconds} s to prevent a token reset.`,
        );
        await sleep(delaySeconds * 1000, undefined, { signal, ref: false });
      }
      // Not awaited: the login must not block on an exclusively held write lock. Also, discord.js reconnects immediately if this
      // method throws, so a full disk would cause a reconnect loop.
      store.writeLock
        .runShared(() =>
          store.state.set(THEORETICAL_ARRIVAL_TIME_KEY, getTheoreticalArrivalTime() + IDENTIFY_INTERVAL_SECONDS),
        )
        .catch((error) => logger.error({ err: error }, 'A login to Discord could not be recorded.'));
    },
  };
}
