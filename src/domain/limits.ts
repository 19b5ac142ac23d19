import { UserError } from '../core/errors.ts';
import type { Term } from './rules.ts';

export const LIMITS = {
  messageCharacters: 500_000,
  /** Per message, option or attached tag list. Parsing time grows with this count. */
  tokens: 60_000,
  /** The characters of a message that the NLU parses, which excludes the items of long lists. */
  proseCharacters: 4000,
  attachmentBytes: 4_000_000,
  exportValues: 300_000,
  commandsPerMinute: 120,
  /** In bytes, as computed by `estimateRequestCost`. */
  costPerMinute: 4_000_000,
  rules: 10_000,
  /** Rules without an exact tag. They are evaluated on every question, while other rules are indexed by tag. */
  unindexedRules: 500,
  termsPerRule: 5,
  termCharacters: 100,
  sites: 20,
  teamMembers: 100,
  teamTopics: 200,
  teamsPerServer: 50,
  undoSteps: 50,
  undoBytes: 4_000_000,
  questionsPerDay: 200,
  /** The maximum `unansweredAfter`. It must be below `MAX_QUESTION_AGE`. */
  waitHours: 48,
} as const;

/** Throws a `UserError` if `count` exceeds the limit. `pluralNoun` names the unit, and `hint` says how to comply. */
export function enforceLimit(limitName: keyof typeof LIMITS, count: number, pluralNoun: string, hint: string): void {
  if (count <= LIMITS[limitName]) return;
  throw new UserError(`That is over my limit of ${LIMITS[limitName].toLocaleString('en-US')} ${pluralNoun}. ${hint}`);
}

export function enforceTermLimits(terms: readonly Term[]): void {
  enforceLimit('termsPerRule', terms.length, 'tags and keywords in one rule', 'Separate topics with commas.');
  for (const term of terms) {
    const { length } = 'tag' in term ? term.tag : term.keyword;
    enforceLimit('termCharacters', length, 'characters in a tag or keyword', 'Nothing changed.');
  }
}

export function enforceRuleCount(count: number): void {
  enforceLimit('rules', count, 'rules per person', 'Nothing changed. A wildcard such as php* can replace many.');
}

export function enforceTextLength(text: string): void {
  enforceLimit('messageCharacters', text.length, 'characters in a message', 'Attach long lists as a file.');
}

/** Throws if `text` has too many tokens. Counting stops at the limit, so it is safe to call before any parser. */
export function enforceTokenCount(text: string): void {
  if (text.length <= LIMITS.tokens) return;
  const tokenPattern = /[\p{L}\p{M}\p{N}.#+*_-]{1,100}|\r\n?|[^ ]/gu;
  let tokenCount = 0;
  while (tokenCount <= LIMITS.tokens && tokenPattern.test(text)) tokenCount++;
  enforceLimit('tokens', tokenCount, 'words, punctuation marks and line breaks', 'Nothing changed. Send it in parts.');
}
