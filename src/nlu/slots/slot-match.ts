import { DAY, HOUR, MINUTE, WEEK } from '../../core/time.ts';
import type { NotificationSettings } from '../../domain/notification-settings.ts';
import type { ClarificationTopic, Intent, ParseContext } from '../intent.ts';

/** The result of a slot parser. */
export interface SlotMatch {
  intent: Intent;
  /** The text that the parser did not consume. It is checked for topics afterwards. */
  remainder: string;
}

/** Returns undefined if `clause` does not refer to the parser's slot. */
export type SlotParser = (clause: string, context: ParseContext) => SlotMatch | undefined;

export function createSettingsMatch(change: Partial<NotificationSettings>, remainder = ''): SlotMatch {
  return { intent: { kind: 'settings', change }, remainder };
}

export function createClarificationMatch(about: ClarificationTopic): SlotMatch {
  return { intent: { kind: 'clarification', about }, remainder: '' };
}

export const NEGATION = /\b(?:no|not|dont|never|nothing|none|without|cant|wont)\b/;
export const DISABLE_CUE =
  /\b(?:off|stop|disable|remove|clear|cancel|delete|reset|drop|end|forget|skip|rid of|kill|ditch|nix|axe|scrap|lose|lift|quit|undo|revert(?! (?:back )?to)|unsub(?:scribe)?|opt out|(?<!is |be |thats )enough)\b/;

/** True for "no digest" and "stop the digest"; false for the double negation "don't stop the digest". */
export function hasNegativePolarity(clause: string): boolean {
  return NEGATION.test(clause) !== DISABLE_CUE.test(clause);
}

/** Replaces the first match of each of `patterns` in `text` with a space. */
export function removeMatches(text: string, patterns: readonly RegExp[]): string {
  return patterns.reduce((remainder, pattern) => remainder.replace(pattern, ' '), text);
}

const CARDINALS = 'zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen';
const NUMBERS_BY_WORD = new Map<string, number>([
  ...CARDINALS.split(' ').map((word, value) => [word, value] as const),
  ...Object.entries({ 'twenty five': 25, 'twenty-five': 25, twenty: 20, thirty: 30, forty: 40, fifty: 50 }),
  ...Object.entries({ 'half a dozen': 6, 'a dozen': 12, 'a couple of': 2, 'a couple': 2, 'a few': 3, 'a handful': 5 }),
]);
const NUMBER_WORD = new RegExp(`\\b(?:${[...NUMBERS_BY_WORD.keys()].join('|')})\\b`, 'g');

/** Replaces the number words in `clause` with digits. */
export function normalizeNumbers(clause: string): string {
  return clause.replace(NUMBER_WORD, (word) => String(NUMBERS_BY_WORD.get(word)));
}

const SECONDS_BY_UNIT_PREFIX = { mo: 30 * DAY, m: MINUTE, h: HOUR, d: DAY, w: WEEK, f: 2 * WEEK, y: 365 * DAY };
const DURATION =
  /(?<![\w.:])(half an? |an? |the next |\d{1,4}(?:\.\d+)? ?)(?:more |full |whole )?(months?|mo|min(?:ute)?s?|m|h(?:ou)?rs?|h|days?|d|w(?:ee)?ks?|w|fortnight|years?)\b/g;

/** Returns the sum of the durations in `clause`, such as "1 hour 30 minutes", or undefined if it has none. */
export function parseDuration(clause: string): { seconds: number; remainder: string } | undefined {
  let seconds = 0;
  const remainder = clause.replace(DURATION, (_, amount: string, unit: string) => {
    const [, unitSeconds] = Object.entries(SECONDS_BY_UNIT_PREFIX).find(([prefix]) => unit.startsWith(prefix))!;
    seconds += Math.round(unitSeconds * (amount.startsWith('half') ? 0.5 : /\d/.test(amount) ? Number(amount) : 1));
    return ' ';
  });
  return remainder === clause ? undefined : { seconds, remainder };
}
