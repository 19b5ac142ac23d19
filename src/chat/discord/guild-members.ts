import { type APIGuildMember, RESTJSONErrorCodes as ErrorCode, Routes } from 'discord.js';
import { LRUCache } from 'lru-cache';
import { hasErrorCode } from './errors.ts';
import { type DiscordRest, retryRequest } from './rest.ts';

const MEMBERSHIP_TTL_MS = 60_000;
const MAX_CACHED_MEMBERSHIPS = 10_000;

/** Looks up single members of a server, which needs no privileged intent. Failures are thrown, and never cached. */
export class GuildMembers {
  readonly #memberships = new LRUCache<string, boolean>({ max: MAX_CACHED_MEMBERSHIPS, ttl: MEMBERSHIP_TTL_MS });
  readonly #rest: DiscordRest;

  constructor(rest: DiscordRest) {
    this.#rest = rest;
  }

  /** Resolves with undefined only if Discord reports that `personId` is not a member. */
  async fetchMember(serverId: string, personId: string): Promise<APIGuildMember | undefined> {
    try {
      return await retryRequest(() =>
        this.#rest.request<APIGuildMember>('get', Routes.guildMember(serverId, personId)),
      );
    } catch (error) {
      if (hasErrorCode(error, ErrorCode.UnknownMember, ErrorCode.UnknownUser)) return undefined;
      throw error;
    }
  }

  /** The result may be up to `MEMBERSHIP_TTL_MS` old, unless `bypassCache` is set. */
  async isMember(serverId: string, personId: string, { bypassCache = false } = {}): Promise<boolean> {
    const key = `${serverId}/${personId}`;
    const cachedResult = bypassCache ? undefined : this.#memberships.get(key);
    if (cachedResult !== undefined) return cachedResult;
    const isMember = (await this.fetchMember(serverId, personId)) !== undefined;
    this.#memberships.set(key, isMember);
    return isMember;
  }
}
