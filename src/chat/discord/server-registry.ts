import {
  GatewayDispatchEvents as DispatchEvent,
  type GatewayDispatchPayload,
  type GatewayReadyDispatchData,
} from 'discord.js';
import { isDecided, isServerServed } from '../../domain/server.ts';
import type { DiscordDeps } from './deps.ts';

/** Synchronizes the `servers` table with gateway events: the bot's membership and each server's name. */
export class ServerRegistry {
  readonly #readyShardIds = new Set<number>();
  readonly #deps: DiscordDeps;

  constructor(deps: DiscordDeps) {
    this.#deps = deps;
  }

  /** Applies a READY or guild packet to the `servers` table, and calls `onServersChanged`. */
  recordPacket({ t: type, d: data }: GatewayDispatchPayload): void {
    const { store, clock } = this.#deps;
    const { servers } = store.teams;
    if (type === DispatchEvent.Ready) {
      store.transaction(() => this.#recordServerList(data));
    } else if (type === DispatchEvent.GuildCreate || type === DispatchEvent.GuildUpdate) {
      const server = servers.get(data.id);
      // An unavailable server is sent without its name.
      const name = data.name ?? server?.name ?? null;
      if (server?.name === name && server.removedAt === null) return;
      servers.save({ id: data.id, name, removedAt: null });
      if (server?.removedAt === null) return;
    } else if (type === DispatchEvent.GuildDelete && !data.unavailable) {
      servers.save({ id: data.id, removedAt: servers.get(data.id)?.removedAt ?? clock.now() });
    }
    this.#deps.hooks.onServersChanged();
  }

  /** READY lists all of a shard's servers, so it shows which ones added or removed the bot while it was offline. */
  #recordServerList({ guilds, shard: [shardId, shardCount] = [0, 1] }: GatewayReadyDispatchData): void {
    const { store, clock, settings } = this.#deps;
    const { servers } = store.teams;
    const currentServerIds = new Set(guilds.map(({ id }) => id));
    for (const { id, removedAt } of servers.list()) {
      const isRemoved = !currentServerIds.has(id) && computeShardId(id, shardCount) === shardId;
      if (isRemoved && removedAt === null) servers.save({ id, removedAt: clock.now() });
    }
    const isUpgrade = servers.isUpgradePending();
    for (const id of currentServerIds) {
      if (servers.get(id)?.removedAt !== null) servers.save({ id, removedAt: null });
      // Storage format 1 served every server unless STACKOWL_SERVERS was set.
      const wasServed = isUpgrade && isServerServed(settings.servers ?? '*', id);
      if (wasServed && !isDecided(servers.get(id)!)) servers.save({ id, status: 'allowed' });
    }
    this.#readyShardIds.add(shardId);
    if (isUpgrade && this.#readyShardIds.size >= shardCount) servers.completeUpgrade();
  }
}

/** Discord's sharding formula. */
function computeShardId(serverId: string, shardCount: number): number {
  return Number((BigInt(serverId) >> 22n) % BigInt(shardCount));
}
