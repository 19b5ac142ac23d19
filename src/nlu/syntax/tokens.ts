import { distance } from 'fastest-levenshtein';
import type { Term } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import { TAG_GAZETTEER } from '../lexicon/gazetteers.ts';
import { isCue, LEXICON, type Role, STOP_WORDS, TAG_HOMONYMS, TAGS_BY_PHRASE } from '../lexicon/lexicon.ts';
import { parseSiteName } from '../slots/links.ts';
import type { EntityMasker } from './entity-masker.ts';

/** The role `word` marks an out-of-vocabulary word, which is a tag candidate. */
export type Token =
  { role: Role | 'word'; text: string } | { role: 'terms'; terms: Term[]; site?: Site } | { role: 'site'; site: Site };

type TokenMatch = [token: Token, wordCount: number];

/** The maximum word count of a lexicon entry. */
const MAX_ENTRY_WORDS = 7;
const SITE_PREPOSITIONS = new Set(['on', 'from', 'at', 'in', 'for']);
/** A tag homonym after one of these roles is a tag. */
const ROLES_BEFORE_TAG = new Set<Token['role']>([
  'follow',
  'unfollow',
  'ignore',
  'unignore',
  'more',
  'less',
  'only',
  'no',
]);
/** "Go" before one of these roles is the language. */
const ROLES_AFTER_TAG = /^(?:copula|noun|only|please|site|with|yes|no|off|to)$/;
const VERB_ROLES = /^(?:follow|unfollow|ignore|unignore|send|receive|remove|drop|forget|stop|keep|rule)$/;

const OCCUPATION_NOUN = /^(?:developer|dev|programmer|engineer|guy|person)$/;
const QUALIFIER = /^(?:(?:back|front)-?end|basic|beginner|easy|hard|advanced|modern|legacy|plain|vanilla|simple)$/;
const CLOCK_TIME = /^\d{1,4}[ap]m$|^\d{1,2}(?:[ap]m)?-\d{1,2}(?:[ap]m)?$/;
const RATE_WORD = /^(?:per|daily|today|tomorrow)$/;
const ADVERB = /ly$|^(?:even|ever|also)$/;
const NEGATED_AUXILIARY = /nt$|^(?:do not|can ?not)$/;
const USAGE_VERB = /^(?:use|do|write|code|program|touch|answer|maintain|teach|own|support|run|manage|build)$/;

/** Tokenizes `clause` by longest match against the lexicon. If `followsTopic`, the clause may be a list item. */
export function tokenizeMessage(
  clause: string,
  followsTopic: boolean,
  masker: EntityMasker,
  subscribedSites: readonly Site[],
): Token[] {
  const words = splitWords(clause);
  const tokens: Token[] = [];
  let isClauseStart = true;
  for (let index = 0; index < words.length;) {
    const lookahead = words.slice(index, index + MAX_ENTRY_WORDS);
    let [token, wordCount]: TokenMatch =
      matchSite(lookahead, tokens.at(-1), masker, subscribedSites) ?? matchEntry(lookahead, isClauseStart, masker);
    const correction =
      token.role === 'word' && correctTypo(token.text, index + 1 < words.length && canPrecedeVerb(tokens.at(-1)));
    if (correction) [token, wordCount] = matchEntry([correction, ...lookahead.slice(1)], isClauseStart, masker);
    tokens.push(retagByLeftContext(token, tokens, index + wordCount < words.length));
    isClauseStart &&= token.role === 'filler' || token.role === 'please';
    index += wordCount;
  }
  const isSingleObject = tokens.length === 2 && /^(?:un)?(?:follow|ignore)$/.test(words[0]!);
  return disambiguateTags(tokens, followsTopic, isSingleObject);
}

export function getTokenText(token: Token | undefined): string {
  return token && 'text' in token ? token.text : '';
}

function splitWords(text: string): string[] {
  const words = text.match(/[\p{L}\p{M}\p{N}\p{Co}.#+*_-]+|[👍👎❤✅❌🚫😍]/gu) ?? [];
  return words.flatMap((word) => {
    if (word === '+') return [word];
    const [, sign, unsignedWord] = /^([+-])([\p{L}.].*)/u.exec(word) ?? [];
    if (unsignedWord) return [sign === '+' ? 'more' : 'less', unsignedWord];
    const stem = word.replace(/^[#_-]+|^\.{2,}|(?:(?<!select|prefetch)-related|-tagged|[._-]{1,9})$/g, '');
    // "python+pandas" is two tags; "c++" and "gtk+" are one each.
    return /[\p{L}\p{N}*]/u.test(stem) || LEXICON.has(stem) ? stem.split(/(?<=[\p{L}#])(\+)(?=[\p{L}.])/u) : [];
  });
}

/** Matches a site, with an optional preposition, at the start of `words`. */
function matchSite(
  words: readonly string[],
  previous: Token | undefined,
  masker: EntityMasker,
  subscribedSites: readonly Site[],
): TokenMatch | undefined {
  const nameIndex = SITE_PREPOSITIONS.has(words[0]!) ? (words[1] === 'the' ? 2 : 1) : 0;
  const entity = masker.getEntity(words[nameIndex] ?? '');
  if (entity?.kind === 'site') return [{ role: 'site', site: entity.site }, nameIndex + 1];
  // "nginx on unix" names a site; "questions on security" and "keen on math" name a tag.
  const followsTopic = !previous || previous.role === 'word' || previous.role === 'terms' || previous.role === 'all';
  const isLocative =
    nameIndex > 0 && words[0] !== 'for' && (followsTopic || words[0] === 'from' || words[nameIndex] === 'so');
  const match = parseSiteName(words.slice(nameIndex), isLocative, subscribedSites);
  return match && [{ role: 'site', site: match.site }, nameIndex + match.wordCount];
}

/** Matches a placeholder, the longest lexicon entry, or else a single word at the start of `words`. */
function matchEntry(words: readonly string[], isClauseStart: boolean, masker: EntityMasker): TokenMatch {
  const [firstWord = ''] = words;
  const entity = masker.getEntity(firstWord);
  if (entity?.kind === 'terms') return [{ ...entity, role: 'terms' }, 1];
  if (entity) return [{ role: 'filler', text: '' }, 1];
  for (let wordCount = words.length; wordCount > 0; wordCount -= 1) {
    const text = words.slice(0, wordCount).join(' ');
    const tag = TAGS_BY_PHRASE.get(text);
    if (tag) return [{ role: 'terms', terms: [{ tag }] }, wordCount];
    const role = (isClauseStart ? LEXICON.get(`^${text}`) : undefined) ?? LEXICON.get(text);
    if (role) return [{ role, text }, wordCount];
  }
  return [{ role: firstWord === 'so' || STOP_WORDS.has(firstWord) ? 'filler' : 'word', text: firstWord }, 1];
}

function canPrecedeVerb(token: Token | undefined): boolean {
  return !token || (token.role !== 'word' && token.role !== 'with' && !ROLES_BEFORE_TAG.has(token.role));
}

/** Returns `token` with the role that `leftContext` implies. */
function retagByLeftContext(token: Token, leftContext: readonly Token[], hasNextWord: boolean): Token {
  if (!('text' in token)) return token;
  const { text } = token;
  const hedge: Token = { role: 'hedge', text };
  if (leftContext.length === 0 && /^(?:is|are|am|was|did|does|has)$/.test(text)) return hedge;
  if (CLOCK_TIME.test(text)) return hedge;
  if (OCCUPATION_NOUN.test(text))
    return { role: leftContext.slice(-6).some(({ role }) => role === 'subject') ? 'like' : 'filler', text };
  const previous = leftContext.slice(-3).findLast((other) => other.role !== 'filler' || !ADVERB.test(other.text));
  if (!previous || !('text' in previous)) return token;
  if (text === 'coming' && previous.role === 'copula') return hedge;
  // "I blocked it" is a statement, not an imperative.
  const isPastTense =
    /^(?:i|ive|we|you|youve|have|had)$/.test(previous.text) && /^(?!stopped|wanted|need)\w+ed$/.test(text);
  if (isPastTense && token.role !== 'word' && token.role !== 'filler' && token.role !== 'swap') return hedge;
  const isVerbPosition =
    /^(?:i|we)$/.test(previous.text) || (previous.role === 'not' && NEGATED_AUXILIARY.test(previous.text));
  if (hasNextWord && (isVerbPosition || previous.text === 'no longer') && USAGE_VERB.test(text))
    return { role: 'like', text };

  // An unknown word in a predicate position is not a tag: "I don't understand", "I want to escape java".
  const isParticiple = previous.text === 'not' && leftContext.at(-2)?.role === 'copula' && text.endsWith('ing');
  const isAdjective = previous.text === 'be' || (/^(?:im|am|been)$/.test(previous.text) && /(?:ing|ed)$/.test(text));
  const isGerund = (previous.role === 'just' || previous.role === 'stop') && /^(?!spring|string)\w{3,}ing$/.test(text);
  const isInfinitive = hasNextWord && previous.text === 'to' && /^(?:want|like)$/.test(leftContext.at(-2)?.role ?? '');
  const isUnknown = token.role === 'word' || (isVerbPosition && STOP_WORDS.has(text) && previous.role === 'not');
  return isUnknown && (isVerbPosition || isParticiple || isAdjective || isGerund || isInfinitive) ? hedge : token;
}

/**
 * Retags, in place, the lexicon words and stop words that are tags, and adds a hedge after each uncertain one.
 * `isSingleObject` means that `tokens` are a form of "follow" or "ignore" and one more token.
 */
function disambiguateTags(tokens: readonly Token[], followsTopic: boolean, isSingleObject: boolean): Token[] {
  const isNegated = tokens.some(({ role }) => role === 'not' || role === 'stop');
  const lastNounIndex = tokens.findLastIndex(({ role }) => role === 'word' || role === 'terms' || role === 'noun');
  const uncertainTokens = new Set<Token>();
  for (const [index, token] of tokens.entries()) {
    if (!('text' in token)) continue;
    const [previous, next] = [tokens[index - 1], tokens[index + 1]];
    // In "I just started java", "just" is temporal and not restrictive.
    if (token.role === 'just' && /^(?!need|want)\w+ed$|^(?:got|began|saw|did|had)$/.test(getTokenText(next)))
      token.role = 'hedge';
    // "Ignore basic java" means neither the tag `basic` nor all of `java`, but "I do backend java" means `java`.
    if (QUALIFIER.test(token.text) && TAG_GAZETTEER.has(getTokenText(next)))
      token.role = previous?.role === 'like' ? 'filler' : 'hedge';
    const isHomonymTag =
      TAG_HOMONYMS.has(token.text) && isTagPosition(token.text, previous, next, followsTopic, isNegated);
    const isTag = isHomonymTag || (isSingleObject && STOP_WORDS.has(token.text));
    if (isHomonymTag && token.text === 'less' && isPossibleQuantifier(previous, next)) uncertainTokens.add(token);
    else if (!isTag && index > lastNounIndex && isPossibleTag(token, previous, next)) uncertainTokens.add(token);
    if (isTag || uncertainTokens.has(token)) token.role = 'word';
  }
  return tokens.flatMap((token) => (uncertainTokens.has(token) ? [token, { role: 'hedge', text: '' }] : token));
}

/** In "don't send less", "less" may be a quantifier or the tag `less`. */
function isPossibleQuantifier(previous: Token | undefined, next: Token | undefined): boolean {
  if (previous?.role === 'like') return next?.role === 'noun';
  return previous?.role === 'send' || getTokenText(previous) === 'no';
}

/** In "more coffee" and "less muting", the quantifier has an object, which may be a tag. */
function isPossibleTag({ role, text }: { role: Token['role']; text: string }, previous?: Token, next?: Token): boolean {
  if (!/^(?:more|less|fewer|too much)$/.test(getTokenText(previous))) return false;
  if (STOP_WORDS.has(text)) return !RATE_WORD.test(text);
  return VERB_ROLES.test(role) && !text.includes(' ') && (!next || next.role === 'please' || next.role === 'noun');
}

/** Returns true if `homonym` can only be a tag between `previous` and `next`. */
function isTagPosition(
  homonym: string,
  previous: Token | undefined,
  next: Token | undefined,
  followsTopic: boolean,
  isNegated: boolean,
): boolean {
  if (homonym === 'go')
    return !next || (followsTopic && !previous && next.role !== 'determiner') || ROLES_AFTER_TAG.test(next.role);
  const isClauseEnd = !next || next.role === 'site' || next.role === 'please';
  if (!previous) return followsTopic && isClauseEnd && homonym !== 'bot' && homonym !== 'owl';
  // "More notifications" and "less spam" refer to volume; "follow notifications" refers to a tag.
  if (LEXICON.get(homonym) === 'noun' || homonym === 'spam')
    return isClauseEnd && /^(?:un)?follow$/.test(getTokenText(previous));
  const isObjectEnd =
    isClauseEnd || next.role === 'noun' || (homonym === 'less' && (isCue(next.role) || next.role === 'with'));
  // "My ignore list" contains no tag.
  if (!isObjectEnd || (homonym === 'list' && (previous.role === 'ignore' || previous.role === 'follow'))) return false;
  if (ROLES_BEFORE_TAG.has(previous.role) || (homonym === 'less' && previous.role === 'like')) return true;
  return homonym === 'less' && (previous.role === 'with' || (isNegated && previous.role === 'send'));
}

const LONG_VERBS =
  'follow unfollow following ignore unignore ignoring subscribe unsubscribe sending exclude interested prioritize prioritise'.split(
    ' ',
  );
const SHORT_VERBS = 'more less fewer stop send only mute block watch track dont want never'.split(' ');
const COMMON_WORDS = 'please questions question anymore anything everything completely entirely'.split(' ');
const COMMAND_WORDS =
  'unsubscribe subscribe status export resume delete digest weekly timezone unanswered unlink'.split(' ');
/** Valid words within one edit of a correction candidate. */
const TYPO_EXCEPTIONS = new Set(
  'stats sed fellow hollow seeding sealing sensing subscriber black most sent wan don'.split(' '),
);

/** Corrects misspelled command and setting names in `clause`. */
export function correctCommandTypos(clause: string): string {
  return clause.replace(/(?<!\S)[a-z]{5,}(?!\S)/g, (word) => findCorrection(word, COMMAND_WORDS, false) ?? word);
}

/** Returns the lexicon word that `word` misspells. Short verbs have many valid neighbors, so they allow fewer edits. */
function correctTypo(word: string, isVerbPosition: boolean): string | undefined {
  const correction = findCorrection(word, COMMON_WORDS, true);
  if (correction || !isVerbPosition) return correction;
  return findCorrection(word, LONG_VERBS, true) ?? findCorrection(word, SHORT_VERBS, false);
}

function findCorrection(word: string, candidates: readonly string[], allowsAnyEdit: boolean): string | undefined {
  if (word.length < 3 || TYPO_EXCEPTIONS.has(word)) return undefined;
  return candidates.find((candidate) => candidate[0] === word[0] && isTypo(word, candidate, allowsAnyEdit));
}

/** Accepts one transposition, omission or doubled letter; with `allowsAnyEdit`, also a substitution or insertion. */
function isTypo(word: string, candidate: string, allowsAnyEdit: boolean): boolean {
  if (Math.abs(word.length - candidate.length) > 1) return false;
  const editDistance = distance(word, candidate);
  if (editDistance === 1 && !allowsAnyEdit)
    return (
      word.length < candidate.length ||
      (word.length > candidate.length && collapseRepeats(word) === collapseRepeats(candidate))
    );
  if (editDistance !== 2) return editDistance < 2;
  // A transposition has Levenshtein distance 2.
  return [...candidate].some(
    (letter, index) =>
      word === candidate.slice(0, index) + candidate.charAt(index + 1) + letter + candidate.slice(index + 2),
  );
}

function collapseRepeats(word: string): string {
  return word.replace(/(.)\1+/g, '$1');
}
