import { type APIMessage, RESTJSONErrorCodes as ErrorCode, Routes, SnowflakeUtil } from 'discord.js';
import { type Clock, DAY } from '../../core/time.ts';
import type { DmChannel } from '../../store/delivery/dm-channels.ts';
import { hasErrorCode } from './errors.ts';
import { type DiscordRest, retryRequest } from './rest.ts';

/** Discord's maximum number of messages per history request. */
export const PAGE_SIZE = 100;
/** Older commands may be obsolete. Age is measured by Discord's clock, because the local clock may be wrong. */
const MAX_MESSAGE_AGE_SECONDS = 7 * DAY;

/** Returns false for the ids of another chat adapter, such as the terminal's. */
export function isSnowflake(id: string): boolean {
  return /^\d+$/.test(id);
}

/** Orders Discord ids by creation time. */
export function compareSnowflakes(left: string, right: string): number {
  return Number(BigInt(left) - BigInt(right));
}

/** Returns the lowest id that Discord can assign at `timestamp`, in Unix seconds. */
function toSnowflake(timestamp: number): string {
  return String(SnowflakeUtil.generate({ timestamp: timestamp * 1000, increment: 0n, workerId: 0n, processId: 0n }));
}

/**
 * Yields the messages after `lastReadMessageId`, oldest first, buffering one page at a time. Omits those in
 * `handledIds` and those older than `MAX_MESSAGE_AGE_SECONDS`.
 */
export async function* fetchUnreadMessages(
  rest: DiscordRest,
  clock: Clock,
  { channelId, lastReadMessageId, handledIds }: DmChannel,
): AsyncGenerator<APIMessage> {
  const getMinMessageId = (): string => toSnowflake((rest.serverTime ?? clock.now()) - MAX_MESSAGE_AGE_SECONDS);
  const handledIdSet = new Set(handledIds);
  let afterId = [lastReadMessageId, getMinMessageId()].sort(compareSnowflakes)[1]!;
  for (;;) {
    const page = await fetchPage(rest, channelId, afterId);
    const minMessageId = getMinMessageId();
    yield* page.filter(({ id }) => !handledIdSet.has(id) && compareSnowflakes(id, minMessageId) >= 0);
    if (page.length < PAGE_SIZE) return;
    afterId = page.at(-1)!.id;
  }
}

/** Yields all messages of the channel, newest first. */
export async function* fetchMessageHistory(rest: DiscordRest, channelId: string): AsyncGenerator<APIMessage> {
  const query = new URLSearchParams({ limit: String(PAGE_SIZE) });
  for (;;) {
    const page = await rest.request<APIMessage[]>('get', Routes.channelMessages(channelId), { query });
    yield* page;
    if (page.length < PAGE_SIZE) return;
    query.set('before', page.at(-1)!.id);
  }
}

async function fetchPage(rest: DiscordRest, channelId: string, afterId: string): Promise<APIMessage[]> {
  const query = new URLSearchParams({ after: afterId, limit: String(PAGE_SIZE) });
  try {
    const page = await retryRequest(() =>
      rest.request<APIMessage[]>('get', Routes.channelMessages(channelId), { query }),
    );
    return page.sort((left, right) => compareSnowflakes(left.id, right.id));
  } catch (error) {
    if (hasErrorCode(error, ErrorCode.UnknownChannel)) return [];
    throw error;
  }
}
