import { UserError } from '../../core/errors.ts';
import { enforceTokenCount } from '../../domain/limits.ts';
import type { Site } from '../../domain/site.ts';
import type { Topic } from '../intent.ts';
import { parseSiteName } from '../slots/links.ts';
import { EntityMasker } from '../syntax/entity-masker.ts';

export interface TopicListItem {
  topic: Topic;
  /** Set by a tag link or by a later `on SITE`. */
  site: Site | null;
  /** True after `except`. */
  isExcluded: boolean;
}

type Operator = 'combine' | 'separate' | 'exclude';

const OPERATORS = new Map<string, Operator>([
  ['with', 'combine'],
  ['+', 'combine'],
  ['and', 'separate'],
  ['or', 'separate'],
  ['&', 'separate'],
  ['except', 'exclude'],
]);
const MAX_SITE_NAME_WORDS = 3;

/**
 * Parses an option such as `rust, react*, python with pandas, "acme cloud", nginx on serverfault`.
 * Every word is a tag, except an operator or `on SITE` after a topic. `subscribedSites` are recognized by name.
 */
export function parseTopicList(text: string, subscribedSites: readonly Site[]): TopicListItem[] {
  enforceTokenCount(text);
  const masker = new EntityMasker();
  // A leading `*` is the wildcard in a single line or before `on SITE`. Otherwise the masker removes it as a bullet.
  const escapedText = text.replace(text.includes('\n') ? /^ *\* +(?=on )/gim : /^\s*\* /, '[*] ');
  const maskedText = masker.mask(escapedText).replace(/\bbut (?:not|no)\b/g, 'except');
  const items: TopicListItem[] = [];
  let isExcluded = false;
  let firstUnscopedIndex = 0;

  for (const entry of maskedText.split(/[,;|/\n]/)) {
    const words = splitWords(entry);
    let operator: Operator | undefined = 'separate';
    let scopeEndIndex = -1;
    for (let index = 0; index < words.length; index++) {
      const word = words[index]!;
      const followsTopic = operator === undefined || (index === 0 && items.length > 0 && word !== 'with');
      const followsScope = index === scopeEndIndex && word !== 'with';
      if ((followsTopic || followsScope) && index + 1 < words.length && OPERATORS.has(word)) {
        operator = OPERATORS.get(word);
        isExcluded ||= operator === 'exclude';
        continue;
      }
      const scope = followsTopic ? parseSiteScope(words, index, masker, subscribedSites) : undefined;
      if (scope) {
        for (; firstUnscopedIndex < items.length; firstUnscopedIndex++) items[firstUnscopedIndex]!.site ??= scope.site;
        scopeEndIndex = index + scope.wordCount;
        index = scopeEndIndex - 1;
        operator = 'separate';
        continue;
      }

      const entity = masker.getEntity(word);
      if (entity && entity.kind !== 'terms')
        throw new UserError('That link is not a tag link, so nothing changed. To name a site, use the site option.');
      const previous = items.at(-1);
      const previousMention = previous?.topic.at(-1);
      const mention = operator && word === '*' ? { tag: word } : { words: [word] };
      const topic = entity ? [...entity.terms] : [mention];
      if (previous && operator === 'combine') {
        for (const addedMention of topic) previous.topic.push(addedMention);
        previous.site ??= entity?.site ?? null;
      } else if (!entity && !operator && previousMention && 'words' in previousMention) {
        previousMention.words.push(word);
      } else items.push({ topic, site: entity?.site ?? null, isExcluded });
      operator = undefined;
    }
  }
  return items;
}

/** Splits `entry` into words: `python+pandas` is three, while `c++` and `gtk+` are one each. */
function splitWords(entry: string): string[] {
  return entry
    .replace(/(?<=[\p{L}#])\+(?=[\p{L}.])/gu, ' + ')
    .split(/[ ()[\]]+/)
    .map((word) => word.replace(/^#(?=\p{L})|[.!?:]{1,9}$/gu, ''))
    .filter(Boolean);
}

/** Parses `on SITE` at `words[index]`. */
function parseSiteScope(
  words: readonly string[],
  index: number,
  masker: EntityMasker,
  subscribedSites: readonly Site[],
): { site: Site; wordCount: number } | undefined {
  if (words[index] !== 'on' || index + 1 === words.length) return undefined;
  const nameWords = words.slice(index + 1, index + 1 + MAX_SITE_NAME_WORDS);
  const entity = masker.getEntity(nameWords[0]!);
  if (entity?.kind === 'site') return { site: entity.site, wordCount: 2 };
  const match = parseSiteName(nameWords, true, subscribedSites);
  return match && { site: match.site, wordCount: 1 + match.wordCount };
}
