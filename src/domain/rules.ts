import { findPartitionPoint } from '../core/collections.ts';
import { htmlToText } from './html.ts';
import type { AskedQuestion } from './post.ts';
import type { Site } from './site.ts';

/** A tag, in which `*` is a wildcard, or a keyword matched as whole words in the title or body. Both are lowercase. */
export type Term = { tag: string } | { keyword: string };

/** `follow` sends every match, `more` and `less` boost picks, `only` is an allowlist, and `ignore` overrides all. */
export const LEVELS = ['follow', 'more', 'less', 'only', 'ignore'] as const;
export type Level = (typeof LEVELS)[number];

export interface Rule {
  level: Level;
  /** A question must match every term. */
  terms: readonly Term[];
  /** Null means all of the subscriber's sites. */
  site: Site | null;
}

/** Returns the display form of `terms`, such as `python + pandas` or `"acme cloud"`. Rule keys also use it. */
export function formatTerms(terms: readonly Term[]): string {
  return terms.map((term) => ('tag' in term ? term.tag : `"${term.keyword}"`)).join(' + ');
}

/** A question with cached tokens, for matching against many subscribers' terms. */
export class SearchableQuestion {
  #text: TokenizedText | undefined;
  readonly question: AskedQuestion;

  constructor(question: AskedQuestion) {
    this.question = question;
  }

  /** The title and body, tokenized on first use. */
  get text(): TokenizedText {
    this.#text ??= new TokenizedText(`${this.question.title}\n${htmlToText(this.question.body)}`);
    return this.#text;
  }

  matches(terms: readonly Term[]): boolean {
    return terms.every((term) =>
      'tag' in term
        ? this.question.tags.some((tag) => matchesWildcard(tag, term.tag))
        : this.text.hasKeyword(term.keyword),
    );
  }
}

export function isWildcard(tag: string): boolean {
  return tag.includes('*');
}

export function matchesWildcard(tag: string, pattern: string): boolean {
  return isWildcard(pattern) ? matchSegments(tag, pattern.split('*')) : tag === pattern;
}

/** Matches the literal `segments` of a pattern greedily. A regular expression could backtrack catastrophically. */
function matchSegments(tag: string, segments: readonly string[]): boolean {
  const suffix = segments.at(-1)!;
  if (!tag.startsWith(segments[0]!) || !tag.endsWith(suffix)) return false;
  let offset = segments[0]!.length;
  for (let index = 1; index < segments.length - 1; index++) {
    const matchOffset = tag.indexOf(segments[index]!, offset);
    if (matchOffset < 0) return false;
    offset = matchOffset + segments[index]!.length;
  }
  return tag.length - suffix.length >= offset;
}

/** The result of evaluating one subscriber's rules on one question. */
export type RuleResult =
  | { kind: 'ignore'; rule: Rule }
  | { kind: 'follow'; rule: Rule }
  /** There are `only` rules, and none matches. */
  | { kind: 'not-allowlisted' }
  /** The model decides. `boosts` contains the matching `more`, `less` and `only` rules. */
  | { kind: 'model'; boosts: readonly Rule[] };

const NO_MATCHING_RULES: RuleResult = { kind: 'model', boosts: [] };

/**
 * An inverted index of one rule list. Each rule is indexed by its least frequent tag or keyword, so a question is
 * tested only against the rules that it partially matches and the rules that contain only wildcards.
 */
class RuleIndex {
  readonly #rulesByTag = new Map<string, Rule[]>();
  readonly #rulesByKeyword = new Map<string, Rule[]>();
  readonly #wildcardRules: Rule[] = [];
  readonly #segmentsByPattern = new Map<string, string[]>();
  readonly #keywordIndex: KeywordIndex | undefined;

  constructor(rules: readonly Rule[]) {
    const tagCounts = new Map<string, number>();
    const keywordCounts = new Map<string, number>();
    for (const { terms } of rules) {
      for (const term of terms) {
        if ('keyword' in term) keywordCounts.set(term.keyword, (keywordCounts.get(term.keyword) ?? 0) + 1);
        else if (isWildcard(term.tag)) this.#segmentsByPattern.set(term.tag, term.tag.split(/\*+/));
        else tagCounts.set(term.tag, (tagCounts.get(term.tag) ?? 0) + 1);
      }
    }
    const countRules = (term: Term): number =>
      ('tag' in term ? tagCounts.get(term.tag) : keywordCounts.get(term.keyword)) ?? Number.POSITIVE_INFINITY;
    for (const rule of rules) {
      const indexTerm = rule.terms.reduce((rarest, term) => (countRules(term) < countRules(rarest) ? term : rarest));
      if ('keyword' in indexTerm) this.#rulesByKeyword.getOrInsert(indexTerm.keyword, []).push(rule);
      else if (isWildcard(indexTerm.tag)) this.#wildcardRules.push(rule);
      else this.#rulesByTag.getOrInsert(indexTerm.tag, []).push(rule);
    }
    if (keywordCounts.size > 0) this.#keywordIndex = new KeywordIndex(keywordCounts.keys());
  }

  findMatchingRules(searchable: SearchableQuestion, site: Site): Rule[] {
    const { tags } = searchable.question;
    const keywords = this.#keywordIndex?.findKeywords(searchable.text);
    const matchTerm = (term: Term): boolean => {
      if ('keyword' in term) return keywords!.has(term.keyword);
      const segments = this.#segmentsByPattern.get(term.tag);
      return segments ? tags.some((tag) => matchSegments(tag, segments)) : tags.includes(term.tag);
    };
    const matchingRules: Rule[] = [];
    const collectMatches = (candidates: readonly Rule[] = []): void => {
      for (const rule of candidates)
        if ((rule.site ?? site) === site && rule.terms.every(matchTerm)) matchingRules.push(rule);
    };
    collectMatches(this.#wildcardRules);
    for (const keyword of keywords ?? []) collectMatches(this.#rulesByKeyword.get(keyword));
    for (const tag of tags) collectMatches(this.#rulesByTag.get(tag));
    return matchingRules;
  }
}

/** Rule lists are immutable, so all of a subscriber's sites and commands share one index. */
const ruleIndexCache = new WeakMap<readonly Rule[], RuleIndex>();

/** One subscriber's indexed rules on one site. */
export class RuleSet {
  readonly #index: RuleIndex | undefined;
  readonly #site: Site;
  readonly #hasAllowlist: boolean;

  constructor(rules: readonly Rule[], site: Site) {
    if (rules.length > 0) this.#index = ruleIndexCache.getOrInsertComputed(rules, () => new RuleIndex(rules));
    this.#site = site;
    this.#hasAllowlist = rules.some((rule) => rule.level === 'only' && (rule.site ?? site) === site);
  }

  evaluate(searchable: SearchableQuestion): RuleResult {
    if (!this.#index) return NO_MATCHING_RULES;
    const matchingRules = this.#index.findMatchingRules(searchable, this.#site);
    for (const kind of ['ignore', 'follow'] as const) {
      const rule = matchingRules.find(({ level }) => level === kind);
      if (rule) return { kind, rule };
    }
    if (this.#hasAllowlist && !matchingRules.some(({ level }) => level === 'only')) return { kind: 'not-allowlisted' };
    return { kind: 'model', boosts: matchingRules };
  }
}

/** Matches a word, or a symbol that does not follow a word. A keyword can start only at a token. */
const TOKEN = /(?<![\p{L}\p{N}_])(?:[\p{L}\p{N}_]+|\S)/gu;
// "c" is not a whole word of "c#" or "c++".
const WORD_CONTINUATION = /[\p{L}\p{N}_#]|\+\+/uy;

function getFirstToken(keyword: string): string {
  TOKEN.lastIndex = 0;
  return TOKEN.exec(keyword)?.[0] ?? '';
}

/** Lowercase text with the offsets of each token, built once and searched for every subscriber's keywords. */
export class TokenizedText {
  readonly text: string;
  readonly offsetsByToken = new Map<string, number[]>();

  constructor(text: string) {
    this.text = text.toLowerCase();
    TOKEN.lastIndex = 0;
    for (const match of this.text.matchAll(TOKEN)) this.offsetsByToken.getOrInsert(match[0], []).push(match.index);
  }

  hasKeyword(keyword: string): boolean {
    const offsets = this.offsetsByToken.get(getFirstToken(keyword)) ?? [];
    return offsets.some((offset) => this.text.startsWith(keyword, offset) && this.isWordEnd(offset + keyword.length));
  }

  isWordEnd(offset: number): boolean {
    WORD_CONTINUATION.lastIndex = offset;
    return !WORD_CONTINUATION.test(this.text);
  }
}

/** A multi-keyword matcher. Search time is linear in the text length and logarithmic in the keyword count. */
export class KeywordIndex {
  /** Each group is sorted, so the keywords that share a prefix are a contiguous range. */
  readonly #keywordsByFirstToken: Map<string, string[]>;

  constructor(keywords: Iterable<string>) {
    this.#keywordsByFirstToken = Map.groupBy(keywords, getFirstToken);
    for (const group of this.#keywordsByFirstToken.values()) group.sort();
  }

  findKeywords(tokenizedText: TokenizedText): Set<string> {
    const { text, offsetsByToken } = tokenizedText;
    const matchedKeywords = new Set<string>();
    const smallerMap =
      this.#keywordsByFirstToken.size < offsetsByToken.size ? this.#keywordsByFirstToken : offsetsByToken;
    for (const token of smallerMap.keys()) {
      const keywords = this.#keywordsByFirstToken.get(token);
      if (!keywords) continue;
      for (const offset of offsetsByToken.get(token) ?? []) {
        // Invariant: keywords[start..end) begin with the `length` characters at `offset`.
        let [start, end] = [0, keywords.length];
        for (let length = token.length; start < end; length++) {
          if (keywords[start]!.length === length) {
            if (tokenizedText.isWordEnd(offset + length)) matchedKeywords.add(keywords[start]!);
            start++;
          }
          if (offset + length === text.length) break;
          const codeUnit = text.charCodeAt(offset + length);
          start = findCodeUnitBound(keywords, start, end, length, codeUnit);
          end = findCodeUnitBound(keywords, start, end, length, codeUnit + 1);
        }
      }
    }
    return matchedKeywords;
  }
}

/** Returns the first index in [`start`, `end`) whose keyword has a code unit of at least `codeUnit` at `offset`. */
function findCodeUnitBound(keywords: string[], start: number, end: number, offset: number, codeUnit: number): number {
  return start + findPartitionPoint(end - start, (index) => keywords[start + index]!.charCodeAt(offset) < codeUnit);
}
