import type { Site } from '../../domain/site.ts';
import type { Intent } from '../intent.ts';
import {
  COURTESY_WORDS,
  FIXED_INTENT_PATTERNS,
  OPTION_COMMAND_PATTERNS,
  UNLINK_PATTERN,
} from '../lexicon/command-patterns.ts';
import type { EntityMasker } from '../syntax/entity-masker.ts';
import { parseSiteName } from './links.ts';
import { NEGATION } from './slot-match.ts';

/** Parses a whole `clause` as a command, feedback or a yes/no answer. */
export function parseCommand(
  clause: string,
  masker: EntityMasker,
  subscribedSites: readonly Site[],
): Intent | undefined {
  const text = clause.replace(COURTESY_WORDS, '');
  const fixedMatch = FIXED_INTENT_PATTERNS.find(({ pattern }) => pattern.test(text) || pattern.test(clause));
  if (fixedMatch) return fixedMatch.intent;
  if (NEGATION.test(text)) return undefined;
  const { site, remainder } = extractSite(text, masker, subscribedSites);
  if (UNLINK_PATTERN.test(remainder) && (site || remainder !== 'leave'))
    return { kind: 'command', command: 'unlink', options: site ? { site } : {} };
  for (const { pattern, command, option } of OPTION_COMMAND_PATTERNS) {
    const match = pattern.exec(remainder);
    if (!match) continue;
    const value = match[1] ?? match[2];
    const entity = masker.getEntity(value ?? '');
    const [term] = entity?.kind === 'terms' ? entity.terms : [];
    const options = { ...(value && { [option]: term ? Object.values(term)[0]! : value }), ...(site && { site }) };
    return { kind: 'command', command, options };
  }
  return undefined;
}

const UNLINK_CUE =
  /\b(?:unlink|unsubscribe|disconnect|remove|forget|delete|drop|(?:not|isnt) (?:me|mine|my)|wrong|stop using)\b/;
const THIRD_PARTY_CUE =
  /\b(?:whos?|his|her|their|guy|friend|colleague)\b|\b(?:follow|ignore|block|mute|(?<!learn )from|by) \p{Co}/u;

/** Parses a `clause` that contains `profileUrl`. A profile that may not be the sender's needs clarification. */
export function parseProfileCommand(clause: string, profileUrl: string): Intent {
  if (UNLINK_CUE.test(clause) && !/\b(?:dont|do not|never)\b/.test(clause))
    return { kind: 'command', command: 'unlink', options: { site: profileUrl } };
  if (NEGATION.test(clause) || THIRD_PARTY_CUE.test(clause)) return { kind: 'clarification', about: 'profile' };
  return { kind: 'command', command: 'subscribe', options: { profile: profileUrl } };
}

/** Removes the first site name from `text`. After a profile id or "unlink", any word is accepted as a site name. */
function extractSite(
  text: string,
  masker: EntityMasker,
  subscribedSites: readonly Site[],
): { site?: Site; remainder: string } {
  const words = text.split(' ');
  for (const [index, word] of words.entries()) {
    const previousWord = words[index - 1] ?? '';
    const entity = masker.getEntity(word);
    const followsSiteCue = /^(?:on|from|my|unlink|\d+)$/.test(previousWord);
    const acceptedSites = /\d on$|^unlink(?: from)?$/.test(words.slice(0, index).join(' ')) ? [word] : subscribedSites;
    const match =
      entity?.kind === 'site'
        ? { site: entity.site, wordCount: 1 }
        : parseSiteName(words.slice(index), followsSiteCue, acceptedSites);
    if (!match) continue;
    const startIndex = previousWord === 'on' || previousWord === 'at' ? index - 1 : index;
    return { site: match.site, remainder: words.toSpliced(startIndex, index + match.wordCount - startIndex).join(' ') };
  }
  return { remainder: text };
}
