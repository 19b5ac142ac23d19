import type { Term } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import { isCue, LEXICON, STOP_WORDS } from '../lexicon/lexicon.ts';
import { parseLink } from '../slots/links.ts';

/** A span of a message that is opaque to the grammar. */
type Entity =
  | { kind: 'terms'; terms: Term[]; site?: Site }
  | { kind: 'site'; site: Site }
  | { kind: 'profile' | 'question' | 'other'; url: string };

/** A private-use character. `normalizeText` removes these from the input, so a message cannot forge a placeholder. */
const PLACEHOLDER_PREFIX = '\uE000';
const URL_PATTERN =
  /<?(?:https?:\/\/|\b(?:[a-z0-9]{1,20}\.){0,3}(?:stack[a-z]{4,8}|serverfault|superuser|askubuntu|mathoverflow)\.(?:com|net)\b)[^\s>,;)]*>?/g;
const MARKDOWN_LINK = /\[[^[\]\n]{1,200}\]\((<?https?:[^\s()]{1,500})\)/g;
const CHAT_MENTION_OR_EMOJI = /<[@#:a][!&]?[\w:]{0,40}\d{5,25}>|(?<!\S)@\w+|(?<!\S):[a-z_]+:/g;
const QUOTED_KEYWORD = /"([^"]*)"|(?<![^\s(:,])'([^'\n]{1,200})'(?![\p{L}\p{N}])/gu;
const BRACKETED_TAGS = /\[(?:tag:)?([^[\]\n\p{Co}]{1,200})\]|`([^`\n\p{Co}]{1,200})`|<([\p{L}\p{N}.#+*-]{1,40})>/gu;

/** Replaces URLs, quoted keywords and bracketed tags with single-word placeholders, and stores the entities. */
export class EntityMasker {
  readonly #entities: Entity[] = [];

  /** Returns `message` normalized, with its entities masked and its apostrophes removed. */
  mask(message: string): string {
    return normalizeText(message)
      .replace(MARKDOWN_LINK, '$1')
      .replace(CHAT_MENTION_OR_EMOJI, ' ')
      .replace(QUOTED_KEYWORD, (_, doubleQuoted, singleQuoted) => this.#maskKeyword(doubleQuoted ?? singleQuoted))
      .replace(URL_PATTERN, (url) => this.#maskUrl(url))
      .replace(BRACKETED_TAGS, (_, inBrackets, inBackticks, inAngleBrackets) =>
        this.#maskTagList(inBrackets ?? inBackticks ?? inAngleBrackets),
      )
      .replace(/(?<!\b(?:it|that|let|what|there|here|how|who|nobody))'s\b/g, ' is')
      .replaceAll("'", '');
  }

  /** The number of masked entities. */
  get entityCount(): number {
    return this.#entities.length;
  }

  maskTag(tag: string): string {
    return this.#createPlaceholder({ kind: 'terms', terms: [{ tag }] });
  }

  /** Returns the entity that `word` replaces, or undefined if `word` is not a placeholder. */
  getEntity(word: string): Entity | undefined {
    return word.startsWith(PLACEHOLDER_PREFIX) ? this.#entities[Number(word.slice(1))] : undefined;
  }

  #createPlaceholder(entity: Entity): string {
    return ` ${PLACEHOLDER_PREFIX}${this.#entities.push(entity) - 1} `;
  }

  #maskKeyword(text: string): string {
    const keyword = text.trim().replace(/\s+/g, ' ');
    return keyword ? this.#createPlaceholder({ kind: 'terms', terms: [{ keyword }] }) : ' ';
  }

  #maskTagList(text: string): string {
    const tags = text.split(',').map((name) => name.trim().replace(/\s+/g, '-'));
    return tags.map((tag) => (tag ? this.maskTag(tag) : ' ')).join(',');
  }

  #maskUrl(text: string): string {
    const url = text.replace(/^<|[>.!?]{1,5}$/g, '');
    const link = parseLink(url);
    if (link?.kind === 'site') return this.#createPlaceholder(link);
    if (link?.kind === 'tags' && link.tags.length > 0)
      return this.#createPlaceholder({ kind: 'terms', terms: link.tags.map((tag) => ({ tag })), site: link.site });
    const kind = link?.kind === 'network' ? 'profile' : link?.kind;
    return this.#createPlaceholder({ kind: kind === 'profile' || kind === 'question' ? kind : 'other', url });
  }
}

/** Returns the length of `maskedText`, excluding placeholders and the separators that follow them. */
export function countProseCharacters(maskedText: string): number {
  return maskedText.replace(/\uE000\d+[ ,;\n]{0,8}/g, '').length;
}

/** Lowercases `message`, unifies quotes and dashes, and removes invisible characters, Markdown and list markers. */
function normalizeText(message: string): string {
  return message
    .normalize('NFC')
    .toLowerCase()
    .replace(/[\p{Cf}\p{Co}\p{Cs}]/gu, '')
    .replace(/[^\P{Cc}\n]|\p{Z}/gu, ' ')
    .replace(/ +/g, ' ')
    .replace(/[‘’´]/g, "'")
    .replace(/[“”„«»]/g, '"')
    .replace(/[‐‑‒–−]/g, '-')
    .replace(/~~[^~\n]{1,200}~~|\*\*|```/g, ' ')
    .replace(/^ ?(?:[-*•]|\d{1,4}[.)]) /gm, '');
}

const MIN_DELIMITED_LIST_LENGTH = 5;
const MIN_SPACE_SEPARATED_LIST_LENGTH = 30;
/** In a list of this length or more, even the `RULE_VERBS` are tags. */
const MIN_BULK_LIST_LENGTH = 200;
const RULE_VERBS = new Set(['follow', 'unfollow', 'ignore', 'unignore', 'more', 'only']);
const CONNECTIVES = new Set(['and', 'or', 'on', 'please', 'thanks', 'etc', '+', '&', 'with']);
const MAX_TAG_LENGTH = 40;
const TAG_NAME = /^[\p{L}\p{N}.#+*-]*[\p{L}\p{N}#+*]$/u;

/** Masks the items of long lists in `text` as tags, because tags such as `find` and `this` are also lexicon words. */
export function maskListItems(text: string, masker: EntityMasker): string {
  const segments = text.split(/([,;\n])/);
  const itemCount = segments.filter((segment) => isTagName(segment.trim())).length;
  const maskItem = (word: string, listLength: number): string =>
    isTagName(word) && !CONNECTIVES.has(word) && (listLength >= MIN_BULK_LIST_LENGTH || !RULE_VERBS.has(word))
      ? masker.maskTag(word)
      : word;

  let hasSeenCue = false;
  const maskedSegments = segments.map((segment) => {
    const words = segment.trim().split(/ +/);
    const followsCue = hasSeenCue;
    hasSeenCue ||= words.some(isCueWord);
    if (words.length === 1)
      return followsCue && itemCount >= MIN_DELIMITED_LIST_LENGTH && words[0] ? maskItem(words[0], itemCount) : segment;
    if (words.length < MIN_SPACE_SEPARATED_LIST_LENGTH || isProse(words)) return segment;
    const startIndex = followsCue && !isCueWord(words[0]!) ? 0 : findListStart(words);
    const endIndex = words.at(-2) === 'on' ? words.length - 2 : words.length;
    return words
      .map((word, index) => (index < startIndex || index >= endIndex ? word : maskItem(word, words.length)))
      .join(' ');
  });
  return maskedSegments.join('');
}

/** Distinguishes a long sentence from a space-separated list by the proportion of closed-class words in `words`. */
function isProse(words: readonly string[]): boolean {
  const closedClassWords = words
    .slice(findListStart(words))
    .filter((word) => LEXICON.has(word) || STOP_WORDS.has(word) || CONNECTIVES.has(word));
  return closedClassWords.length > words.length / (words.length < MIN_BULK_LIST_LENGTH ? 10 : 4);
}

function isTagName(word: string): boolean {
  return word.length <= MAX_TAG_LENGTH && TAG_NAME.test(word);
}

function isCueWord(word: string): boolean {
  return isCue(LEXICON.get(word.replace(/:$/, '')) ?? '');
}

/** Returns the index of the first list item: the word after a colon, or else the first word not in the lexicon. */
function findListStart(words: readonly string[]): number {
  const colonIndex = words.slice(0, MIN_SPACE_SEPARATED_LIST_LENGTH).findIndex((word) => word.endsWith(':'));
  return colonIndex >= 0 ? colonIndex + 1 : words.findIndex((word) => !LEXICON.has(word));
}
