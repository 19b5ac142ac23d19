import { distance } from 'fastest-levenshtein';
import { yieldToEventLoop } from '../core/event-loop.ts';
import { DAY } from '../core/time.ts';
import type { Site } from '../domain/site.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { MAX_TAGS_PER_REQUEST, METHODS } from '../stackexchange/methods.ts';
import type { RequestPriority } from '../stackexchange/quota-plan.ts';
import type { Store } from '../store/store.ts';
import type { SyncDeps } from './deps.ts';
import { upsertQuestions } from './fetched-posts.ts';
import { fetchPopularTags, fetchSynonyms, fetchTagTotals, hasAllSynonyms, saveSynonyms } from './tag-lists.ts';

export type TagResolution =
  /** `tag` is the canonical tag, which differs from the name if that is a synonym. */
  | { kind: 'known'; tag: string }
  | { kind: 'unknown'; suggestions: string[] }
  /** The name was not checked with the API. `fillTagCache` later verifies stored rules that have it. */
  | { kind: 'unverified' };

/** How long a tag is cached as nonexistent, since it may be created later. */
const NEGATIVE_CACHE_TTL_SECONDS = DAY;
/** The maximum number of names that one call looks up with the API. Further names stay unverified. */
const MAX_LOOKUP_COUNT = 2 * MAX_TAGS_PER_REQUEST;
const MAX_PROBE_COUNT = 3;
const MAX_NAMES_WITH_SUGGESTIONS = 20;
const MAX_SUGGESTION_COUNT = 3;

/** Resolves each of `names` on `site` from the cache and a bounded number of requests. Catches API errors. */
export async function resolveTags(
  deps: SyncDeps,
  site: Site,
  names: readonly string[],
): Promise<Map<string, TagResolution>> {
  const { store } = deps;
  const nonexistentNames = await verifyTags(deps, site, names, 'command');
  if (nonexistentNames.size > 0)
    await catchApiError(fetchPopularTags(deps, site, { maxPageCount: 1, maxPage: 1, priority: 'command' }));
  const tagNames = nonexistentNames.size > 0 ? store.tags.listTagNames(site) : [];
  const suggestions = new Map<string, string[]>();
  const unknownNames = names.filter((name) => nonexistentNames.has(name));
  for (const name of unknownNames.slice(0, MAX_NAMES_WITH_SUGGESTIONS)) {
    await yieldToEventLoop();
    suggestions.set(name, findSimilarTags(store, site, name, tagNames));
  }
  return new Map(
    names.map((name): [string, TagResolution] => {
      const tag = name.includes('*') ? name : store.tags.lookUpTag(site, name).canonicalName;
      if (tag !== null) return [name, { kind: 'known', tag }];
      if (!nonexistentNames.has(name)) return [name, { kind: 'unverified' }];
      return [name, { kind: 'unknown', suggestions: suggestions.get(name) ?? [] }];
    }),
  );
}

/** Looks up the uncached `names` with the API. Resolves to those that are confirmed to be neither tag nor synonym. */
export async function verifyTags(
  deps: SyncDeps,
  site: Site,
  names: readonly string[],
  priority: RequestPriority,
): Promise<Set<string>> {
  const { store, clock } = deps;
  const filterUnresolved = (candidates: readonly string[]): string[] =>
    candidates.filter((name) => !name.includes('*') && store.tags.lookUpTag(site, name).canonicalName === null);
  const isAbsent = (name: string): boolean =>
    (store.tags.lookUpTag(site, name).absentAt ?? -Infinity) > clock.now() - NEGATIVE_CACHE_TTL_SECONDS;

  const unresolvedNames = filterUnresolved([...new Set(names)]);
  const nonexistentNames = new Set(unresolvedNames.filter((name) => !isValidTagName(name)));
  const validNames = unresolvedNames.filter(isValidTagName);
  const lookupNames = validNames.filter((name) => !isAbsent(name)).slice(0, MAX_LOOKUP_COUNT);
  const lookupError = await catchApiError(fetchTagTotals(deps, site, lookupNames, priority));
  if (lookupError && lookupError.failure !== 'bad-request') return nonexistentNames;

  if (filterUnresolved(validNames).length > 0)
    await catchApiError(fetchSynonyms(deps, site, { maxPageCount: 1, priority }));
  let probeCount = 0;
  for (const name of filterUnresolved(validNames)) {
    if (isAbsent(name) && hasAllSynonyms(store, site)) nonexistentNames.add(name);
    else if ((lookupError || isAbsent(name)) && probeCount++ < MAX_PROBE_COUNT) {
      const isUnused = (await catchApiError(probeTag(deps, site, name, priority))) === 'unused';
      if (isUnused && isAbsent(name)) nonexistentNames.add(name);
    }
  }
  return nonexistentNames;
}

function isValidTagName(name: string): boolean {
  // A name of only dots would be a relative segment in the request path.
  return /^[\p{L}\p{M}\p{N}#+._-]{1,35}$/u.test(name) && !/^\.+$/.test(name);
}

/**
 * Stores `name` as a synonym if it is one, and resolves to whether any question matches it. No API method looks up a
 * synonym by name, but a query for its questions returns those of the canonical tag.
 */
export async function probeTag(
  deps: SyncDeps,
  site: Site,
  name: string,
  priority: RequestPriority,
): Promise<'used' | 'unused'> {
  const { store, api } = deps;
  const page = await api.get(METHODS.questions, { site, priority, params: { tagged: name, pagesize: 10 } });
  upsertQuestions(store, site, page);
  const [firstTags, ...otherTagLists] = page.items.map(({ question }) => question.tags);
  if (!firstTags) return 'unused';
  const commonTags = firstTags.filter((tag) => otherTagLists.every((tags) => tags.includes(tag)));
  if (commonTags.length === 0 || commonTags.includes(name)) return 'used';
  const { items } = await api.get(METHODS.synonymsOfTags, { site, list: commonTags, priority });
  saveSynonyms(deps, site, items);
  return 'used';
}

/** Returns canonical tags similar to `name`: by edit distance, then those that contain it. Usage breaks ties. */
function findSimilarTags(store: Store, site: Site, name: string, tagNames: readonly string[]): string[] {
  const maxEditDistance = name.length < 4 ? 1 : 2;
  const computeMatchCost = (tagName: string): number => {
    const editDistance = Math.abs(tagName.length - name.length) <= maxEditDistance ? distance(name, tagName) : Infinity;
    if (editDistance <= maxEditDistance) return editDistance;
    return name.length >= 3 && tagName.includes(name) ? maxEditDistance + 1 : Infinity;
  };
  const namesByCost = Array.from({ length: maxEditDistance + 2 }, (): string[] => []);
  for (const tagName of tagNames) namesByCost[computeMatchCost(tagName)]?.push(tagName);
  const similarTags = new Set<string>();
  for (const names of namesByCost) {
    if (similarTags.size < MAX_SUGGESTION_COUNT)
      for (const tag of store.tags.listCanonicalByUsage(site, names)) similarTags.add(tag);
  }
  return [...similarTags].slice(0, MAX_SUGGESTION_COUNT);
}
