import {
  GatewayDispatchEvents as DispatchEvent,
  RESTJSONErrorCodes as ErrorCode,
  type GatewayDispatchPayload,
  Routes,
} from 'discord.js';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Message } from '../../domain/message.ts';
import { isDecided, isServerServed, type Server } from '../../domain/server.ts';
import { fetchApplication } from './application.ts';
import type { DiscordDeps } from './deps.ts';
import { hasErrorCode } from './errors.ts';
import type { UserEvent } from './events.ts';
import { GuildMembers } from './guild-members.ts';
import { type DiscordRest, retryRequest } from './rest.ts';
import { OutageReporter, type RetryTiming } from './retry.ts';
import { ServerRegistry } from './server-registry.ts';

const SERVER_EVENTS = new Set([
  DispatchEvent.Ready,
  DispatchEvent.GuildCreate,
  DispatchEvent.GuildUpdate,
  DispatchEvent.GuildDelete,
]);
/** Discord sends member events only with a privileged intent, so the operator's membership is polled. */
const REFRESH_INTERVAL_MS = 6 * 60 * 60_000;
const MAX_SERVER_COUNT = 100_000;
/** The number of consecutive failed refreshes of one server at which a problem is reported. */
const REFRESH_FAILURE_THRESHOLD = 3;

const NOT_SERVED_MESSAGE = 'This bot serves only the servers that its operator has chosen, and their members.';
const APPROVAL_PENDING_MESSAGE = "Approval is pending: this bot's operator has been asked to allow this server.";
const NOT_A_MEMBER_MESSAGE = 'This bot is not a member of this server. Someone with Manage Server can invite it.';
const DATA_RIGHTS_MESSAGE = 'If I keep data about you, "export", "unsubscribe" and "delete me" still work in a DM.';

/** Authorizes events by server and user, and requests approval for each server that the operator is not in. */
export class ServerAccess {
  /** The servers whose refresh is queued, or has succeeded within `REFRESH_INTERVAL_MS`. */
  readonly #refreshedServerIds = new LRUCache<string, true>({ max: MAX_SERVER_COUNT, ttl: REFRESH_INTERVAL_MS });
  readonly #refreshQueue = pLimit(1);
  /** By server id: the number of consecutive failed refreshes, and the latest error. */
  readonly #failures = new Map<string, { failureCount: number; error: Error }>();
  readonly #shutdown = new AbortController();
  readonly #outageReporter: OutageReporter;
  readonly #retryIntervalMs: number;
  readonly #deps: DiscordDeps;
  readonly #rest: DiscordRest;
  readonly #members: GuildMembers;
  readonly #registry: ServerRegistry;
  #ownerId: Promise<string | undefined> | undefined;
  #refreshTimer: NodeJS.Timeout | undefined;

  constructor(deps: DiscordDeps, rest: DiscordRest, timing: RetryTiming) {
    this.#deps = deps;
    this.#rest = rest;
    this.#members = new GuildMembers(rest);
    this.#registry = new ServerRegistry(deps);
    this.#outageReporter = new OutageReporter(deps, 'discord.servers', this.#shutdown.signal);
    this.#retryIntervalMs = timing.serverCheckIntervalMs;
  }

  get #isStopped(): boolean {
    return this.#shutdown.signal.aborted;
  }

  /** Records `packet` if it is in `SERVER_EVENTS`. Never throws. */
  onPacket(packet: GatewayDispatchPayload): void {
    if (this.#isStopped || !SERVER_EVENTS.has(packet.t)) return;
    this.#refreshTimer ??= setInterval(() => this.#refreshStaleServers(), this.#retryIntervalMs).unref();
    this.#runWrite(() => {
      this.#registry.recordPacket(packet);
      if (packet.t === DispatchEvent.GuildCreate) this.#enqueueRefresh(packet.d.id);
    }).catch((error) => this.#deps.logger.error({ err: error }, `Could not record Discord's ${packet.t} event.`));
  }

  /** Stops the background checks and clears their problem. The result of an in-flight check is discarded. */
  stop(): void {
    this.#shutdown.abort();
    clearInterval(this.#refreshTimer);
  }

  /** Returns the reply to an unauthorized event, or undefined for an authorized one. Throws if a lookup fails. */
  async getDenialMessage({ sender, channel }: UserEvent): Promise<Message | undefined> {
    if (!channel) return (await this.#isUserServed(sender)) ? undefined : { text: NOT_SERVED_MESSAGE };
    const { settings, store } = this.#deps;
    const { serverId } = channel;
    const getServer = (): Server | undefined => store.teams.servers.get(serverId);
    if (isServerServed(settings.servers, serverId, getServer())) return undefined;

    await this.#checkOperatorMembership(serverId, sender).catch((error) => {
      if (getServer()?.status !== 'pending') throw error;
    });
    const server = getServer();
    if (isServerServed(settings.servers, serverId, server)) return undefined;
    return { text: `${this.#describeDenial(server)} ${DATA_RIGHTS_MESSAGE}` };
  }

  #describeDenial(server: Server | undefined): string {
    if (server && server.removedAt !== null) return NOT_A_MEMBER_MESSAGE;
    if (this.#deps.settings.servers) return NOT_SERVED_MESSAGE;
    if (!server) return NOT_A_MEMBER_MESSAGE;
    return server.status === 'pending' ? APPROVAL_PENDING_MESSAGE : NOT_SERVED_MESSAGE;
  }

  /** Returns true if any check passes. If none passes and one failed, throws that error instead of returning false. */
  async #isUserServed(personId: string): Promise<boolean> {
    const { settings, store } = this.#deps;
    // A user who has left every served server must still be able to export and delete their data.
    if (settings.servers === '*' || store.subscribers.get(personId)) return true;
    const serverIds = settings.servers ?? store.teams.servers.list().map(({ id }) => id);
    const checks = [
      async () => personId === (await this.#getOperatorId()),
      ...serverIds.map((serverId) => () => this.#isInServedServer(serverId, personId)),
    ];
    const errors: unknown[] = [];
    for (const runCheck of checks) {
      try {
        if (await runCheck()) return true;
      } catch (error) {
        if (!hasErrorCode(error, ErrorCode.UnknownGuild, ErrorCode.MissingAccess)) errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
    return false;
  }

  async #isInServedServer(serverId: string, personId: string): Promise<boolean> {
    const { settings, store } = this.#deps;
    const isServed = (): boolean | undefined =>
      isServerServed(settings.servers, serverId, store.teams.servers.get(serverId));
    if (isServed() === false) return false;
    const isMember = await this.#members.isMember(serverId, personId).catch((error) => {
      // Schedules a refresh, which repeats the lookup and reports the failure if it persists.
      this.#failures.getOrInsert(serverId, { failureCount: 0, error });
      this.#refreshedServerIds.delete(serverId);
      throw error;
    });
    if (!isMember) return false;
    if (isServed() === undefined) await this.#checkOperatorMembership(serverId, personId);
    return isServed() === true;
  }

  #refreshStaleServers(): void {
    this.#runWrite(() => {
      const servers = this.#deps.store.teams.servers.list().filter(({ removedAt }) => removedAt === null);
      const serverIds = new Set(servers.map(({ id }) => id));
      for (const id of serverIds) if (!this.#refreshedServerIds.has(id)) this.#enqueueRefresh(id);
      for (const id of this.#failures.keys()) if (!serverIds.has(id)) this.#failures.delete(id);
      this.#updateProblem();
    }).catch((error) => this.#deps.logger.error({ err: error }, 'Could not list the Discord servers.'));
  }

  #enqueueRefresh(serverId: string): void {
    this.#refreshedServerIds.set(serverId, true);
    void this.#refreshQueue(async () => {
      try {
        if (!this.#isStopped) await this.#retryMemberLookup(serverId);
        if (!this.#isStopped) await this.#checkOperatorMembership(serverId);
        if (!this.#isStopped) await this.#detectDeletedChannels(serverId);
        if (!this.#isStopped) await this.#fetchMissingNames(serverId);
        if (this.#failures.delete(serverId)) this.#updateProblem();
      } catch (error) {
        const failureCount = (this.#failures.get(serverId)?.failureCount ?? 0) + 1;
        this.#failures.set(serverId, { failureCount, error: error as Error });
        this.#refreshedServerIds.delete(serverId);
        this.#deps.logger.warn({ err: error, serverId }, 'A server membership check failed, and will be retried.');
        if (failureCount === REFRESH_FAILURE_THRESHOLD) this.#updateProblem();
      }
    });
  }

  /** Reports a server that has reached `REFRESH_FAILURE_THRESHOLD`, or clears the problem if there is none. */
  #updateProblem(): void {
    const entry = this.#failures.entries().find(([, { failureCount }]) => failureCount >= REFRESH_FAILURE_THRESHOLD);
    if (!entry) {
      this.#outageReporter.recordSuccess();
      return;
    }
    const [serverId, { error }] = entry;
    this.#outageReporter.reportProblem(
      `The membership check of Discord server ${serverId} keeps failing, so its members may not be served. ` +
        `${error.message} The check will be retried. ` +
        'Check that it is a member of that server, then check the network and https://discordstatus.com.',
    );
  }

  /** After a failure, tests member lookups in a server for which `#checkOperatorMembership` makes no request. */
  async #retryMemberLookup(serverId: string): Promise<void> {
    if (!this.#failures.has(serverId) || this.#getUndecidedServer(serverId)) return;
    const operatorId = await this.#getOperatorId();
    if (operatorId) await this.#members.fetchMember(serverId, operatorId);
  }

  /**
   * Sets the status of an undecided server from the operator's membership. Throws, without writing, if a lookup fails.
   * `memberId` is a user who is known to be in the server; if it is set, a cached lookup result is allowed.
   */
  async #checkOperatorMembership(serverId: string, memberId?: string): Promise<void> {
    if (!this.#getUndecidedServer(serverId)) return;
    const operatorId = await this.#getOperatorId();
    if (!operatorId) throw new Error('Discord returned no owner for the application. Set STACKOWL_HOST.');
    const isMember =
      memberId === operatorId || (await this.#members.isMember(serverId, operatorId, { bypassCache: !memberId }));
    await this.#runWrite(() => {
      // The operator may have decided during the request.
      const server = this.#getUndecidedServer(serverId);
      if (!server || (isMember && server.status === 'operator-member')) return;
      if (isMember) this.#deps.store.teams.servers.save({ id: serverId, status: 'operator-member' });
      else this.#deps.hooks.requestApproval(server, operatorId);
      this.#deps.hooks.onServersChanged();
    });
  }

  /** Returns the server if its authorization depends on the operator's membership. */
  #getUndecidedServer(serverId: string): Server | undefined {
    const { settings, store } = this.#deps;
    const server = settings.servers ? undefined : store.teams.servers.get(serverId);
    return server?.removedAt === null && !isDecided(server) ? server : undefined;
  }

  /** Discord does not report a deletion that happened while the bot was offline, or not in the server. */
  async #detectDeletedChannels(serverId: string): Promise<void> {
    const { teams } = this.#deps.store;
    const query = new URLSearchParams({ limit: '1' });
    for (const { channelId, disabledAt } of teams.listByServer(serverId)) {
      if (disabledAt !== null || this.#isStopped) continue;
      try {
        await retryRequest(() => this.#rest.request('get', Routes.channelMessages(channelId), { query }));
      } catch (error) {
        if (hasErrorCode(error, ErrorCode.MissingAccess, ErrorCode.MissingPermissions)) continue;
        if (!hasErrorCode(error, ErrorCode.UnknownChannel)) throw error;
        await this.#runWrite(() => this.#deps.hooks.onChannelDeleted({ serverId, channelId }));
      }
    }
  }

  /** Storage format 1 had no display names for team members. */
  async #fetchMissingNames(serverId: string): Promise<void> {
    const { store } = this.#deps;
    for (const personId of store.teams.members.listUnnamed(serverId)) {
      const member = await this.#members.fetchMember(serverId, personId);
      if (this.#isStopped) return;
      if (!member) continue;
      const name = member.nick ?? member.user.global_name ?? member.user.username;
      await this.#runWrite(() => this.#deps.hooks.onMemberName({ personId, serverId, name }));
    }
  }

  async #getOperatorId(): Promise<string | undefined> {
    const { operatorId } = this.#deps.settings;
    if (operatorId) return operatorId;
    this.#ownerId ??= fetchApplication(this.#rest).then(
      ({ ownerId }) => ownerId,
      (error) => {
        this.#ownerId = undefined;
        throw error;
      },
    );
    return this.#ownerId;
  }

  #runWrite(task: () => void): Promise<void> {
    return this.#deps.store.writeLock.runShared(() => {
      if (!this.#isStopped) task();
    });
  }
}
