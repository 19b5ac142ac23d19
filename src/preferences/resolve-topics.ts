import { forEachYielding } from '../core/event-loop.ts';
import { enforceRuleCount, enforceTermLimits } from '../domain/limits.ts';
import { isWildcard, type Term } from '../domain/rules.ts';
import type { Site } from '../domain/site.ts';
import type { MatchingDeps } from '../matching/deps.ts';
import { type Intent, isRuleRemoval, type Mention } from '../nlu/intent.ts';
import { TAG_GAZETTEER } from '../nlu/lexicon/gazetteers.ts';
import { resolveTags, type TagResolution } from '../sync/tags.ts';
import type { RuleOperation } from './rule-operations.ts';

export type TopicIntent = Extract<Intent, { kind: 'topic' }>;

export interface ResolvedTopics {
  operations: RuleOperation[];
  /** Operations that are not applied, because the tag `name` exists on none of the sites. */
  unknownTags: { operation: RuleOperation; name: string; suggestions: string[] }[];
  /** Low-confidence operations on unverified tags, such as "I love pizza". They need confirmation. */
  unverifiedOperations: RuleOperation[];
  /** Topics that follow an unknown word, which may be a verb: "ignore php and gimmie rust". */
  ambiguousTopics: Omit<RuleOperation, 'action'>[];
  /** Maps each synonym in the input to its canonical tag. */
  synonyms: Map<string, string>;
  /** Tags that are applied without verification. */
  unverifiedTags: Set<string>;
}

type TagLookup = (site: Site, name: string) => TagResolution;

/** A list of at least this many names is applied without a confirmation prompt for each unknown tag. */
const MIN_BULK_LIST_LENGTH = 30;
const MAX_WORDS_PER_TAG = 4;
/** The maximum number of cache misses to look up through the API. Background sync verifies the remainder. */
const MAX_VERIFIED_NAMES = 200;
const UNVERIFIED: TagResolution = { kind: 'unverified' };

/** Resolves `intents` to rule operations on canonical tags. An intent without a site applies to `defaultSites`. */
export async function resolveTopics(
  deps: MatchingDeps,
  intents: readonly TopicIntent[],
  defaultSites: readonly Site[],
): Promise<ResolvedTopics> {
  const getIntentSites = ({ site }: TopicIntent): readonly Site[] => (site ? [site] : defaultSites);
  const wordCount = intents.flatMap(({ topic }) => topic.flatMap(listWords)).length;
  enforceRuleCount(wordCount);
  const resolutionsBySite = new Map<Site, Map<string, TagResolution>>();
  const namesBySite = new Map<Site | null, Set<string>>();
  await forEachYielding(intents, ({ site, topic }) => {
    enforceTermLimits(topic.map((mention) => ('words' in mention ? { tag: mention.words[0]! } : mention)));
    const names = namesBySite.getOrInsert(site, new Set());
    for (const name of topic.flatMap(listCandidateTags)) names.add(name);
  });
  const unscopedNames = namesBySite.get(null) ?? new Set<string>();
  for (const site of new Set([...namesBySite.keys()].flatMap((site) => site ?? defaultSites))) {
    const names = [...(defaultSites.includes(site) ? unscopedNames : []), ...(namesBySite.get(site) ?? [])];
    resolutionsBySite.set(site, await resolveNames(deps, site, names));
  }
  const lookUpTag: TagLookup = (site, name) => resolutionsBySite.get(site)?.get(name) ?? UNVERIFIED;
  const resolvedTopics: ResolvedTopics = {
    operations: [],
    unknownTags: [],
    unverifiedOperations: [],
    ambiguousTopics: [],
    synonyms: new Map(),
    unverifiedTags: new Set(),
  };
  await forEachYielding(intents, (intent) => {
    if (intent.action === 'clarify') return;
    const previousUnknownCount = resolvedTopics.unknownTags.length;
    const { action, site } = intent;
    const sites = getIntentSites(intent);
    const termLists = expandTopic(intent, sites, lookUpTag);
    if (
      wordCount < MIN_BULK_LIST_LENGTH &&
      !isRuleRemoval(action) &&
      needsConfirmation(intent, termLists.flat(), sites, lookUpTag)
    ) {
      resolvedTopics.unverifiedOperations.push(...termLists.map((terms) => ({ action, terms, site })));
      return;
    }
    for (const terms of termLists) {
      if (!intent.isFromOption && resolvedTopics.unknownTags.length > previousUnknownCount)
        resolvedTopics.ambiguousTopics.push({ terms, site });
      else
        resolveOperation({ action, terms, site }, sites, lookUpTag, wordCount >= MIN_BULK_LIST_LENGTH, resolvedTopics);
    }
  });
  return resolvedTopics;
}

/** Resolves `names` from the tag cache, and the first `MAX_VERIFIED_NAMES` cache misses through the API. */
async function resolveNames(
  deps: MatchingDeps,
  site: Site,
  names: readonly string[],
): Promise<Map<string, TagResolution>> {
  const resolutions = new Map<string, TagResolution>();
  const missingNames: string[] = [];
  await forEachYielding(names, (name) => {
    const tag = isWildcard(name) ? name : deps.store.tags.lookUpTag(site, name).canonicalName;
    if (tag !== null) resolutions.set(name, { kind: 'known', tag });
    else if (missingNames.length < MAX_VERIFIED_NAMES) missingNames.push(name);
  });
  for (const [name, resolution] of await resolveTags(deps, site, missingNames)) resolutions.set(name, resolution);
  return resolutions;
}

/**
 * Returns true if `terms` has an unverified word that is probably not a tag, such as "non-java" or a low-confidence
 * "pizza".
 */
function needsConfirmation(
  { isLowConfidence, topic }: TopicIntent,
  terms: readonly Term[],
  sites: readonly Site[],
  lookUpTag: TagLookup,
): boolean {
  const bareWords = topic.flatMap((mention) => ('words' in mention ? mention.words : []));
  const isUncertainTag = (name: string): boolean => {
    const kinds = sites.map((site) => lookUpTag(site, name).kind);
    if (!kinds.includes('unverified') || kinds.includes('known') || TAG_GAZETTEER.has(name)) return false;
    return (
      TAG_GAZETTEER.has(name.replace(/^(?:non|no|anti)-|-free$/, '')) ||
      (isLowConfidence === true && /^[a-z]+$/.test(name))
    );
  };
  return terms.some((term) => 'tag' in term && bareWords.includes(term.tag) && isUncertainTag(term.tag));
}

/**
 * Returns the term lists of `intent` if every term is explicit or a known tag, and otherwise an empty array. It reads
 * only the cache, so out-of-domain text is never sent to the API.
 */
export function resolveCachedTopic(
  { store }: Pick<MatchingDeps, 'store'>,
  intent: TopicIntent,
  defaultSites: readonly Site[],
): Term[][] {
  const sites = intent.site ? [intent.site] : defaultSites;
  const lookUpTag: TagLookup = (site, name) => {
    const tag = store.tags.lookUpTag(site, name).canonicalName;
    return tag === null ? UNVERIFIED : { kind: 'known', tag };
  };
  const isExplicit = intent.topic.every((mention) => !('words' in mention));
  const termLists = expandTopic(intent, sites, lookUpTag);
  const isKnownTerm = (term: Term): boolean =>
    'keyword' in term ||
    TAG_GAZETTEER.has(term.tag) ||
    sites.some((site) => getCanonicalTag(lookUpTag(site, term.tag)));
  if (!isExplicit && !termLists.flat().every(isKnownTerm)) return [];
  return termLists.map((terms) => canonicalizeTerms(terms, sites[0]!, lookUpTag));
}

export function listWords(mention: Mention): string[] {
  return 'words' in mention ? mention.words : ['tag' in mention ? mention.tag : mention.keyword];
}

/** Returns every tag name that `mention` may contain. */
function listCandidateTags(mention: Mention): string[] {
  if ('keyword' in mention) return [];
  const words = listWords(mention);
  return words.flatMap((word, index) => [word, ...listHyphenatedNames(words, index)]);
}

/**
 * Returns the hyphenated n-grams (n ≥ 2) of `words` that start at `index`, longest first. A long sequence is a tag
 * list, and has none.
 */
function listHyphenatedNames(words: readonly string[], index: number): string[] {
  if (words.length > 2 * MAX_WORDS_PER_TAG) return [];
  const nextWords = words.slice(index, index + MAX_WORDS_PER_TAG);
  return nextWords.map((_, droppedCount) => nextWords.slice(0, nextWords.length - droppedCount).join('-')).slice(0, -1);
}

function getCanonicalTag(resolution: TagResolution): string | undefined {
  return resolution.kind === 'known' ? resolution.tag : undefined;
}

/** Expands a topic to one term list per rule. A word sequence that contains several tags gives several rules. */
function expandTopic({ topic }: TopicIntent, sites: readonly Site[], lookUpTag: TagLookup): Term[][] {
  const termsByMention = topic.map((mention) =>
    'words' in mention ? segmentWords(mention.words, sites, lookUpTag) : [mention],
  );
  // In "rust python with pandas", only the adjacent tags `python` and `pandas` form a conjunction.
  const termLists: Term[][] = [];
  for (const [firstTerm, ...otherTerms] of termsByMention) {
    if (termLists.length > 0) termLists.at(-1)!.push(firstTerm!);
    else termLists.push([firstTerm!]);
    for (const term of otherTerms) termLists.push([term]);
  }
  return termLists;
}

/** Splits `words` into tags by greedy longest match. */
function segmentWords(words: readonly string[], sites: readonly Site[], lookUpTag: TagLookup): Term[] {
  const findCanonicalTag = (name: string): string | undefined =>
    sites.map((site) => getCanonicalTag(lookUpTag(site, name))).find(Boolean);
  const tags: Term[] = [];
  for (let index = 0; index < words.length;) {
    const candidates = listHyphenatedNames(words, index);
    // "python pandas" is two tags, although `python-pandas` is a synonym of `pandas`.
    const matchIndex = candidates.findIndex(
      (name) => findCanonicalTag(name) && !words.includes(findCanonicalTag(name)!),
    );
    tags.push({ tag: candidates[matchIndex] ?? words[index]! });
    index += matchIndex < 0 ? 1 : candidates.length - matchIndex + 1;
  }
  return tags;
}

function canonicalizeTerms(terms: readonly Term[], site: Site, lookUpTag: TagLookup): Term[] {
  const canonicalTerms = terms.map((term) =>
    'tag' in term ? { tag: getCanonicalTag(lookUpTag(site, term.tag)) ?? term.tag } : term,
  );
  return canonicalTerms.length === 1
    ? canonicalTerms
    : [...new Map(canonicalTerms.map((term) => [JSON.stringify(term), term])).values()];
}

/** Appends `operation` to `resolved.operations` with canonical tags, or to `resolved.unknownTags` if one is unknown. */
function resolveOperation(
  operation: RuleOperation,
  sites: readonly Site[],
  lookUpTag: TagLookup,
  acceptsUnknownTags: boolean,
  resolvedTopics: ResolvedTopics,
): void {
  const names = operation.terms.flatMap((term) => ('tag' in term ? [term.tag] : []));
  for (const name of names) {
    const resolutions = sites.map((site) => lookUpTag(site, name));
    const canonicalTag = resolutions.map(getCanonicalTag).find(Boolean);
    if (canonicalTag && canonicalTag !== name) resolvedTopics.synonyms.set(name, canonicalTag);
    if (canonicalTag || isRuleRemoval(operation.action)) continue;
    if (acceptsUnknownTags || resolutions.some(({ kind }) => kind === 'unverified'))
      resolvedTopics.unverifiedTags.add(name);
    else {
      const suggestions = resolutions.flatMap((resolution) =>
        resolution.kind === 'unknown' ? resolution.suggestions : [],
      );
      resolvedTopics.unknownTags.push({ operation, name, suggestions: [...new Set(suggestions)].slice(0, 3) });
      return;
    }
  }
  if (sites.length === 1) {
    resolvedTopics.operations.push({ ...operation, terms: canonicalizeTerms(operation.terms, sites[0]!, lookUpTag) });
    return;
  }
  const sitesWithTags = sites.filter((site) => names.every((name) => getCanonicalTag(lookUpTag(site, name))));
  const variants = (sitesWithTags.length > 0 ? sitesWithTags : sites).map((site) => ({
    site,
    terms: canonicalizeTerms(operation.terms, site, lookUpTag),
  }));
  // A name can have different canonical tags on different sites, which then need separate rules.
  const isSameOnAllSites = new Set(variants.map(({ terms }) => JSON.stringify(terms))).size === 1;
  if (isSameOnAllSites) resolvedTopics.operations.push({ ...operation, terms: variants[0]!.terms });
  else resolvedTopics.operations.push(...variants.map((variant) => ({ ...operation, ...variant })));
}
