import { z } from 'zod';
import { UserError } from '../core/errors.ts';
import { forEachYielding, yieldToEventLoop } from '../core/event-loop.ts';
import { countLineBreaks } from '../core/text-decoding.ts';
import { enforceLimit, enforceRuleCount, enforceTermLimits, LIMITS } from '../domain/limits.ts';
import type { NotificationSettings } from '../domain/notification-settings.ts';
import { formatTerms, LEVELS, type Level, type Rule, type Term } from '../domain/rules.ts';
import type { Site } from '../domain/site.ts';
import type { SiteSubscription, Subscriber } from '../domain/subscriber.ts';
import {
  createFieldError,
  enforceSiteCount,
  NOTIFICATION_SETTINGS_SCHEMA,
  normalizeName,
  normalizeTerm,
  parseField,
  parseSiteField,
  SUBSCRIPTION_SCHEMA,
} from '../preferences/validate.ts';
import type { SentQuestion } from '../store/delivery/matches.ts';

/** The restorable fields of an export, under their internal names. A manually written file may have only `tags`. */
export interface ParsedExport {
  /** The `tags` field: the level of each topic label. */
  ruleSummary?: Map<string, Level>;
  rules?: Rule[];
  active?: boolean;
  /** The `links` field. */
  subscriptions?: Omit<SiteSubscription, 'since'>[];
  /** The `attention` field. */
  notificationSettings?: Partial<NotificationSettings>;
}

const RESEND_HINT = 'Send me the file that "export" gave you.';
/** A generated export has a nesting depth of 5. */
const MAX_DEPTH = 16;
const MAX_KEYS_PER_OBJECT = LIMITS.rules;

const LEVELS_BY_PRECEDENCE: readonly Level[] = ['ignore', ...LEVELS];

/**
 * Serializes a subscriber's data as JSON. The keys are a public format, so each field is copied explicitly.
 * `extraFields` are merged into the top-level object.
 */
export async function serializeExportFile(
  { rules, active, subscriptions, notificationSettings: settings }: Subscriber,
  sentQuestions: readonly SentQuestion[],
  extraFields: readonly Record<string, unknown>[],
): Promise<string> {
  const { quietHours } = settings;
  const exportData = {
    tags: Object.fromEntries(summarizeRules(rules)),
    rules: rules.map(({ level, terms, site }) => ({
      level,
      terms: terms.map((term) => ('tag' in term ? { tag: term.tag } : { keyword: term.keyword })),
      site,
    })),
    active,
    links: subscriptions.map(({ site, profileId, since }) => ({ site, profileId, since })),
    attention: {
      target: settings.target,
      cap: settings.cap,
      picks: settings.picks,
      delivery: settings.delivery,
      timeZone: settings.timeZone,
      quietHours: quietHours && { from: quietHours.from, to: quietHours.to },
      quietDays: settings.quietDays,
      pausedUntil: settings.pausedUntil,
      unansweredAfter: settings.unansweredAfter,
      backlogDigest: settings.backlogDigest,
    } satisfies Record<keyof NotificationSettings, unknown>,
    sent: sentQuestions.map(({ site, questionId, source, sentAt, answered }) => ({
      site,
      questionId,
      via: source,
      sentAt,
      answered,
    })),
  };
  await yieldToEventLoop();
  return JSON.stringify(Object.assign(exportData, ...extraFields), null, 1);
}

/** Maps each topic label in `rules` to its highest-precedence level over all sites. */
export function summarizeRules(rules: readonly Rule[]): Map<string, Level> {
  const levels = new Map<string, Level>();
  for (const { terms, level } of rules) {
    const label = formatTerms(terms);
    const previousLevel = levels.get(label);
    if (!previousLevel || LEVELS_BY_PRECEDENCE.indexOf(level) < LEVELS_BY_PRECEDENCE.indexOf(previousLevel))
      levels.set(label, level);
  }
  return levels;
}

/**
 * Parses an export, which may be in a code fence or follow other text. Throws a `UserError` for the first invalid
 * field.
 */
export async function parseExportFile(text: string): Promise<ParsedExport> {
  const startOffset = text.indexOf('{');
  const commentOffset = text.slice(0, Math.max(0, startOffset)).search(/^[ \t]*\/\//m);
  if (commentOffset >= 0) throw createSyntaxError(1 + countLineBreaks(text.slice(0, commentOffset)));
  const json = text.slice(startOffset, text.lastIndexOf('}') + 1);
  enforceJsonSize(json);
  await yieldToEventLoop();
  const { tags, rules, active, links, attention } = parseJson(json, text.slice(0, startOffset));
  if (tags === undefined && rules === undefined)
    throw new UserError(`That has neither "rules" nor "tags", so nothing changed. ${RESEND_HINT}`);
  await yieldToEventLoop();

  const parsedExport: ParsedExport = {};
  if (active !== undefined) parsedExport.active = parseField(z.boolean(), active, 'active');
  if (attention !== undefined)
    parsedExport.notificationSettings = parseField(NOTIFICATION_SETTINGS_SCHEMA, attention, 'attention');
  if (links !== undefined) {
    enforceSiteCount(requireArray(links, 'links').length);
    parsedExport.subscriptions = parseField(z.array(SUBSCRIPTION_SCHEMA), links, 'links');
  }
  if (rules !== undefined) parsedExport.rules = await parseRules(requireArray(rules, 'rules'));
  if (tags !== undefined) parsedExport.ruleSummary = await parseTags(requireObject(tags, 'tags'));
  return parsedExport;
}

/** Bounds the time and memory of `JSON.parse`, which grow with the value count as well as the length of `json`. */
function enforceJsonSize(json: string): void {
  const delimiterPattern = /["{}[\],:]/g;
  const keyCounts = [0];
  let valueCount = 0;
  let stringCount = 0;
  while (delimiterPattern.test(json)) {
    const character = json[delimiterPattern.lastIndex - 1];
    if (character === '"') {
      // A value has at most two strings (its key and itself), so this is a syntax error, at which `JSON.parse` stops.
      if (++stringCount > 2 * valueCount) return;
      delimiterPattern.lastIndex = findStringEnd(json, delimiterPattern.lastIndex);
    } else if (character === '}' || character === ']') {
      if (keyCounts.pop() === undefined) return;
    } else if (character === ':') {
      if (++keyCounts[keyCounts.length - 1]! > MAX_KEYS_PER_OBJECT) enforceRuleCount(MAX_KEYS_PER_OBJECT + 1);
    } else {
      if (character !== ',' && keyCounts.push(0) > MAX_DEPTH)
        throw new UserError(`That JSON is nested over ${MAX_DEPTH} deep, so nothing changed. ${RESEND_HINT}`);
      if (++valueCount > LIMITS.exportValues)
        enforceLimit('exportValues', valueCount, 'JSON values in an export', `Nothing changed. ${RESEND_HINT}`);
    }
  }
}

/** Returns the offset after the closing quote of the string whose content begins at `startOffset`. */
function findStringEnd(json: string, startOffset: number): number {
  for (
    let quoteOffset = json.indexOf('"', startOffset);
    quoteOffset >= 0;
    quoteOffset = json.indexOf('"', quoteOffset + 1)
  ) {
    let backslashCount = 0;
    while (json[quoteOffset - 1 - backslashCount] === '\\') backslashCount++;
    if (backslashCount % 2 === 0) return quoteOffset + 1;
  }
  return json.length;
}

function parseJson(json: string, prefix: string): Record<string, unknown> {
  try {
    return JSON.parse(json);
  } catch (error) {
    const [, line] = /\(line (\d+) column \d+\)$/.exec((error as Error).message) ?? [];
    throw createSyntaxError(line ? countLineBreaks(prefix) + Number(line) : undefined);
  }
}

function createSyntaxError(line: number | undefined): UserError {
  return new UserError(`That is not valid JSON${line ? ` at line ${line}` : ''}, so nothing changed. ${RESEND_HINT}`);
}

// Rules are validated without zod, which collects every issue and so takes seconds on a large invalid file.
async function parseRules(values: readonly unknown[]): Promise<Rule[]> {
  enforceRuleCount(values.length);
  const rules: Rule[] = [];
  const sites = new Map<unknown, Site>();
  await forEachYielding(values, (value, index) => {
    const path = `rules.${index}`;
    const { level, terms, site = null } = requireObject(value, path);
    const termValues = requireArray(terms, `${path}.terms`);
    if (termValues.length === 0) throw createFieldError(`${path}.terms`, 'a rule needs a tag or a keyword');
    const parsedTerms = termValues.slice(0, LIMITS.termsPerRule + 1).map((term) => parseTerm(term, `${path}.terms`));
    enforceTermLimits(parsedTerms);
    rules.push({
      level: parseLevel(level, `${path}.level`),
      terms: parsedTerms,
      site: site === null ? null : sites.getOrInsertComputed(site, () => parseSiteField(site, `${path}.site`)),
    });
  });
  // Normalization is a second pass, so that an invalid file is rejected without it.
  await forEachYielding(rules, (rule, index) => {
    rules[index] = { ...rule, terms: rule.terms.map(normalizeTerm) };
  });
  return rules;
}

async function parseTags(levels: Record<string, unknown>): Promise<Map<string, Level>> {
  const tags = new Map<string, Level>();
  const maxLabelLength = LIMITS.termsPerRule * (LIMITS.termCharacters + '"" + '.length);
  await forEachYielding(Object.keys(levels), (label) => {
    if (label.length > maxLabelLength) enforceTermLimits([{ tag: label }]);
    tags.set(normalizeName(label), parseLevel(levels[label], `tags.${label}`));
  });
  return tags;
}

function parseTerm(value: unknown, path: string): Term {
  const { tag, keyword } = requireObject(value, path);
  if (typeof tag === 'string' && keyword === undefined) return { tag };
  if (typeof keyword === 'string' && tag === undefined) return { keyword };
  throw createFieldError(path, 'each term needs either a "tag" or a "keyword"');
}

function parseLevel(value: unknown, path: string): Level {
  const level = LEVELS.find((candidate) => candidate === value);
  if (!level) throw createFieldError(path, `expected one of ${LEVELS.join(', ')}`);
  return level;
}

function requireArray(value: unknown, path: string): readonly unknown[] {
  if (!Array.isArray(value)) throw createFieldError(path, 'expected an array');
  return value;
}

function requireObject(value: unknown, path: string): Record<string, unknown> {
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw createFieldError(path, 'expected an object');
  return value as Record<string, unknown>;
}
