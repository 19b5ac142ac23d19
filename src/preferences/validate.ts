import { z } from 'zod';
import { UserError } from '../core/errors.ts';
import { HOUR } from '../core/time.ts';
import { enforceLimit, enforceRuleCount, enforceTermLimits } from '../domain/limits.ts';
import { isWildcard, type Rule, type Term } from '../domain/rules.ts';
import { isStackExchangeId, parseSite, type Site } from '../domain/site.ts';
import type { Subscriber, SubscriberPatch } from '../domain/subscriber.ts';
import { findZone } from '../nlu/slots/time-zone.ts';

const MAX_SITE_LENGTH = 100;
const INVISIBLE_CHARACTER = /[\p{Cc}\p{Cf}\p{Co}\p{Cs}]/u;
/** Matches printable ASCII without upper case or spaces, which needs no normalization. */
const NORMALIZED_NAME = /^[!-@[-~]+$/;

export const SITE_SCHEMA = z
  .string()
  .max(MAX_SITE_LENGTH)
  .transform(parseSite)
  .pipe(z.string('not a Stack Exchange site'));
export const SUBSCRIPTION_SCHEMA = z.object({
  site: SITE_SCHEMA,
  profileId: z.number('not a user id').refine(isStackExchangeId, 'not a user id').nullable().default(null),
});

const MINUTE_OF_DAY_SCHEMA = z.int().min(0).max(1439);
export const NOTIFICATION_SETTINGS_SCHEMA = z
  .object({
    target: z.int().min(1),
    cap: z.int().min(1),
    picks: z.boolean(),
    delivery: z.enum(['instant', 'daily', 'weekly']),
    timeZone: z
      .string()
      .max(100, { abort: true })
      .refine((text) => isIntlTimeZone(text) || findZone(text) === text, 'not a time zone')
      .nullable(),
    quietHours: z.object({ from: MINUTE_OF_DAY_SCHEMA, to: MINUTE_OF_DAY_SCHEMA }).nullable(),
    quietDays: z
      .array(z.unknown())
      .max(6, 'that is every day of the week. Say "pause" instead')
      .pipe(z.array(z.int().min(1).max(7))),
    pausedUntil: z.number().min(0).transform(Math.ceil).nullable(),
    unansweredAfter: z.int().min(0).nullable(),
    backlogDigest: z.boolean(),
  })
  .partial();

function isIntlTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}

export function createFieldError(path: string, reason: string): UserError {
  return new UserError(`That is not valid, so nothing changed. ${path.slice(0, 120)}: ${reason}.`);
}

/** Parses `value`, or throws a `UserError` that names the first invalid field under `path`. */
export function parseField<Output>(schema: z.ZodType<Output>, value: unknown, path: string): Output {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues[0]!;
  throw createFieldError([path, ...issue.path].join('.'), issue.message);
}

export function parseSiteField(value: unknown, path = 'site'): Site {
  return parseField(SITE_SCHEMA, value, path);
}

/** Converts `name` to lower-case NFC, and collapses and trims whitespace. */
export function normalizeName(name: string): string {
  return NORMALIZED_NAME.test(name)
    ? name
    : name
        .normalize()
        .toLowerCase()
        .replace(/\s{2,}|[^\S ]/g, ' ')
        .trim();
}

/** Normalizes `term`. Spaces in a tag become hyphens: `machine learning` is `machine-learning`. */
export function normalizeTerm(term: Term): Term {
  return 'tag' in term
    ? { tag: normalizeName(term.tag).replaceAll(' ', '-') }
    : { keyword: normalizeName(term.keyword) };
}

export function validateTerms(terms: readonly Term[]): void {
  if (terms.length === 0) throw createFieldError('terms', 'a rule needs a tag or a keyword');
  enforceTermLimits(terms);
  for (const term of terms) {
    const [field, name] = 'tag' in term ? ['tag', term.tag] : ['keyword', term.keyword];
    if (name === '' || INVISIBLE_CHARACTER.test(name))
      throw createFieldError(field, 'must be one line of visible text');
  }
}

/**
 * Validates the values that a patch adds to `before`, whether it came from text, an option, a button, an export or
 * undo. Stored values are not revalidated, so a subscriber who is over a limit can still remove rules and
 * subscriptions.
 */
export function validatePatch(
  before: Subscriber,
  after: Subscriber,
  { rules, subscriptions, notificationSettings }: SubscriberPatch,
): void {
  if (after.rules.length > before.rules.length) enforceRuleCount(after.rules.length);
  for (const { terms } of rules.added) validateTerms(terms);
  for (const site of new Set(rules.added.map((rule) => rule.site))) if (site !== null) parseSiteField(site);
  if (countUnindexedRules(rules.added) > countUnindexedRules(rules.removed))
    enforceLimit('unindexedRules', countUnindexedRules(after.rules), 'wildcard and keyword rules', 'Nothing changed.');

  if (after.subscriptions.length > before.subscriptions.length) enforceSiteCount(after.subscriptions.length);
  for (const subscription of subscriptions.added) parseField(SUBSCRIPTION_SCHEMA, subscription, 'link');

  const { target = 0, cap = 0, unansweredAfter } = notificationSettings;
  enforceLimit('questionsPerDay', Math.max(target, cap), 'questions a day', 'Nothing changed.');
  enforceLimit('waitHours', (unansweredAfter ?? 0) / HOUR, 'hours of waiting', '"find" lists older questions.');
  parseField(NOTIFICATION_SETTINGS_SCHEMA, notificationSettings, 'attention');
}

export function enforceSiteCount(siteCount: number): void {
  enforceLimit('sites', siteCount, 'sites per person', 'Nothing changed. "unlink SITE" drops one.');
}

/** Counts the `rules` without an exact tag, which are evaluated against every question. */
export function countUnindexedRules(rules: readonly Rule[]): number {
  return rules.filter(({ terms }) => terms.every((term) => !('tag' in term) || isWildcard(term.tag))).length;
}
