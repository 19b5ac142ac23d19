import { chunkArray } from '../core/collections.ts';
import { DAY, WEEK } from '../core/time.ts';
import type { Site } from '../domain/site.ts';
import { MAX_TAGS_PER_REQUEST, METHODS } from '../stackexchange/methods.ts';
import { getNextPosition, RepeatDetector } from '../stackexchange/paging.ts';
import type { RequestPriority } from '../stackexchange/quota-plan.ts';
import type { PagePosition } from '../store/posts/sites.ts';
import type { Store } from '../store/store.ts';
import type { SyncDeps } from './deps.ts';
import { rewriteSynonyms } from './tag-rewrite.ts';

interface PopularTagsCursor {
  startedAt: number;
  /** Null once the list has ended. */
  nextPage: number | null;
  /** The names on the page before `nextPage`. */
  previousNames?: string[];
}

interface SynonymCursor extends PagePosition {
  /** When the end of the list was last reached. */
  endedAt: number | null;
  /** The names on the page before this position. */
  previousNames?: string[];
}

/** The cache lifetime of question counts. They cover a site's whole history, so they change slowly. */
export const TOTALS_TTL_SECONDS = 30 * DAY;

/**
 * Fetches up to `maxPageCount` more pages of tags by descending usage, until page `maxPage`. Restarts at page 1 after
 * `TOTALS_TTL_SECONDS`.
 */
export async function fetchPopularTags(
  { store, clock, api }: SyncDeps,
  site: Site,
  { maxPageCount, maxPage, priority }: { maxPageCount: number; maxPage: number; priority: RequestPriority },
): Promise<void> {
  const stateKey = `tags.popular.${site}`;
  const storedCursor = store.state.get<PopularTagsCursor>(stateKey);
  const isFresh = storedCursor && clock.now() < storedCursor.startedAt + TOTALS_TTL_SECONDS;
  let { startedAt, nextPage } = isFresh ? storedCursor : { startedAt: clock.now(), nextPage: 1 };
  const detector = new RepeatDetector(isFresh ? storedCursor.previousNames : []);
  for (let pageIndex = 0; pageIndex < maxPageCount && nextPage !== null && nextPage <= maxPage; pageIndex++) {
    const params = { sort: 'popular', order: 'desc', page: nextPage };
    const { items, hasMore, fetchedAt } = await api.get(METHODS.tags, {
      site,
      priority,
      waitForBackoff: false,
      params,
    });
    const names = items.map(({ name }) => name);
    if (hasMore && detector.isRepeat(names)) throw api.recordRepeatedPage(METHODS.tags, { site, priority });
    nextPage = hasMore ? params.page + 1 : null;
    store.transaction(() => {
      for (const { name, count } of items) store.tags.saveTotal(site, name, count, fetchedAt);
      store.state.set(stateKey, { startedAt, nextPage, previousNames: names });
    });
  }
}

/** Fetches up to `maxPageCount` more pages of synonyms, oldest first, so that new ones are always after the cursor. */
export async function fetchSynonyms(
  deps: SyncDeps,
  site: Site,
  { maxPageCount, priority }: { maxPageCount: number; priority: RequestPriority },
): Promise<void> {
  const { store, clock, api } = deps;
  const detector = new RepeatDetector(getSynonymCursor(store, site).previousNames);
  for (let pageIndex = 0; pageIndex < maxPageCount; pageIndex++) {
    const cursor = getSynonymCursor(store, site);
    if (cursor.endedAt !== null && clock.now() < cursor.endedAt + WEEK) return;
    const params = { sort: 'creation', order: 'asc', min: cursor.from || undefined, page: cursor.page };
    const { items, hasMore, fetchedAt } = await api.get(METHODS.synonyms, {
      site,
      priority,
      waitForBackoff: false,
      params,
    });
    const dates = items.map(({ createdAt }) => createdAt);
    const names = items.map(({ name }) => name);
    if (hasMore && detector.isRepeat(names, { position: cursor, dates })) {
      throw api.recordRepeatedPage(METHODS.synonyms, { site, priority });
    }
    const nextCursor = hasMore
      ? { ...getNextPosition(cursor, dates), endedAt: null, previousNames: names }
      : { ...cursor, endedAt: fetchedAt };
    store.transaction(() => {
      saveSynonyms(deps, site, items);
      store.state.set(getSynonymStateKey(site), nextCursor);
    });
  }
}

export function hasAllSynonyms(store: Store, site: Site): boolean {
  return getSynonymCursor(store, site).endedAt !== null;
}

/** Stores `synonyms`, oldest first, and applies the new ones to the rules that name them. */
export function saveSynonyms(
  deps: SyncDeps,
  site: Site,
  synonyms: readonly { name: string; canonicalName: string }[],
): void {
  const { store } = deps;
  store.transaction(() => {
    const changedSynonyms = synonyms.filter(({ name, canonicalName }) =>
      store.tags.saveSynonym(site, name, canonicalName),
    );
    rewriteSynonyms(
      deps,
      site,
      changedSynonyms.map(({ name }) => name),
    );
  });
}

function getSynonymCursor(store: Store, site: Site): SynonymCursor {
  return store.state.get<SynonymCursor>(getSynonymStateKey(site)) ?? { from: 0, page: 1, endedAt: null };
}

function getSynonymStateKey(site: Site): string {
  return `tags.synonyms.${site}`;
}

/** Fetches the question count of each of `tags` whose stored count is missing or stale. */
export function refreshTagTotals(
  deps: SyncDeps,
  site: Site,
  tags: readonly string[],
  priority: RequestPriority,
): Promise<void> {
  const staleTags = deps.store.tags.listWithStaleTotals(site, tags, deps.clock.now() - TOTALS_TTL_SECONDS);
  return fetchTagTotals(deps, site, staleTags, priority);
}

/** Stores the question count of each of `names`, or records that `site` has no such tag. */
export async function fetchTagTotals(
  { store, api }: SyncDeps,
  site: Site,
  names: readonly string[],
  priority: RequestPriority,
): Promise<void> {
  for (const batchNames of chunkArray(names, MAX_TAGS_PER_REQUEST)) {
    const { items, fetchedAt } = await api.get(METHODS.tagsByName, {
      site,
      list: batchNames,
      priority,
      waitForBackoff: false,
    });
    store.transaction(() => {
      for (const { name, count } of items) store.tags.saveTotal(site, name, count, fetchedAt);
      for (const name of batchNames)
        if (!items.some((tag) => tag.name === name)) store.tags.recordAbsent(site, name, fetchedAt);
    });
  }
}
