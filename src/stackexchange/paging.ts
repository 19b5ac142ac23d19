import type { Answer } from '../domain/post.ts';
import type { PagePosition } from '../store/posts/sites.ts';
import type { Page, Request, StackExchangeClient } from './client.ts';
import { MAX_KEYLESS_PAGE, type Method } from './methods.ts';

/**
 * Returns the position after a page whose items have `dates`, in a list sorted by ascending date. Paging by number
 * would skip an item whenever an earlier one is edited or deleted between two requests.
 */
export function getNextPosition({ from, page }: PagePosition, dates: readonly number[]): PagePosition {
  // Overlaps by one second, in case the API's lower bound is exclusive.
  const nextFrom = Math.max(...dates) - 1;
  if (nextFrom > from) return { from: nextFrom, page: 1 };
  return page < MAX_KEYLESS_PAGE ? { from, page: page + 1 } : { from: from + 1, page: 1 };
}

/** Detects a page that has `has_more` but no new item, which would cause an infinite paging loop. */
export class RepeatDetector {
  readonly #seenKeys: Set<string | number>;

  /** `previousKeys` are the item keys of the previous page, when paging is resumed. */
  constructor(previousKeys: readonly (string | number)[] = []) {
    this.#seenKeys = new Set(previousKeys);
  }

  /**
   * Records the item `keys` of a page, and returns true if none is new. For a list that is paged by date, pass `range`:
   * a first page within its bound is not a repeat, since all of its items may be in the one-second overlap.
   */
  isRepeat(keys: readonly (string | number)[], range?: { position: PagePosition; dates: readonly number[] }): boolean {
    const previousCount = this.#seenKeys.size;
    for (const key of keys) this.#seenKeys.add(key);
    if (this.#seenKeys.size > previousCount) return false;
    return !(range?.position.page === 1 && range.dates.every((date) => date >= range.position.from));
  }
}

/** Yields pages of the answers created since `since`, oldest first. The list is complete up to `fetchedUntil`. */
export async function* fetchAnswerPages(
  api: StackExchangeClient,
  method: Method<Answer>,
  request: Request,
  since: number,
): AsyncGenerator<Page<Answer> & { fetchedUntil: number }> {
  const detector = new RepeatDetector();
  for (let position = { from: since, page: 1 }; ;) {
    const params = { sort: 'creation', order: 'asc', fromdate: position.from || undefined, page: position.page };
    const page = await api.get(method, { ...request, params });
    const dates = page.items.map(({ createdAt }) => createdAt);
    const ids = page.items.map(({ id }) => id);
    if (page.hasMore && detector.isRepeat(ids, { position, dates })) throw api.recordRepeatedPage(method, request);
    position = getNextPosition(position, dates);
    yield { ...page, fetchedUntil: page.hasMore ? position.from - 1 : page.fetchedAt };
    if (!page.hasMore) return;
  }
}
