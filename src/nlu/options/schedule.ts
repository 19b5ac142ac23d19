import { UserError } from '../../core/errors.ts';
import { type NotificationSettings, PAUSED_UNTIL_RESUMED } from '../../domain/notification-settings.ts';
import type { ParseContext } from '../intent.ts';
import { parseDateTime, parsePauseEnd } from '../slots/pause.ts';
import { DEFAULT_QUIET_HOURS, parseTimeRange, parseWeekdays } from '../slots/quiet-hours.ts';
import { normalizeNumbers, parseDuration } from '../slots/slot-match.ts';
import { findZone } from '../slots/time-zone.ts';

// Parsers for slash command options. Each consumes its whole value or throws a `UserError`, so no input is ignored.

/** No valid value is longer. The limit also bounds the cost of the slot patterns. */
const MAX_VALUE_LENGTH = 200;
const OFF_VALUE = /^(?:off|none|no|never)$/;

function normalizeValue(text: string): string {
  if (text.length > MAX_VALUE_LENGTH)
    throw new UserError(`That is over my limit of ${MAX_VALUE_LENGTH} characters in a time, so nothing changed.`);
  return normalizeNumbers(
    text
      .toLowerCase()
      .replace(/\s+/g, ' ')
      .replace(/\p{Pd}/gu, '-')
      .trim(),
  );
}

function createValueError(text: string, expected: string, examples: string): UserError {
  return new UserError(`I could not read "${text.slice(0, 60)}" as ${expected}, so nothing changed. Try ${examples}.`);
}

/** Returns true if `remainder` contains only separators and connectives. */
function isConsumed(remainder: string): boolean {
  return /^(?:[ ,]|\b(?:for|and|on|from|after|every)\b)*$/.test(remainder);
}

export function parseZoneOption(text: string): string {
  const zone = text.length <= MAX_VALUE_LENGTH ? findZone(text) : undefined;
  if (!zone) throw createValueError(text, 'a time zone', 'a large city, Europe/Berlin or UTC+2');
  return zone;
}

/** Returns `unansweredAfter` in seconds, or null for `off`. */
export function parseWaitOption(text: string): number | null {
  const value = normalizeValue(text);
  if (OFF_VALUE.test(value)) return null;
  if (value === '0') return 0;
  const duration = parseDuration(value);
  if (!duration || !isConsumed(duration.remainder)) throw createValueError(text, 'a duration', '"2 hours" or "off"');
  return duration.seconds;
}

/** Returns `pausedUntil` for a duration or a date, or null for `off`. An omitted `text` pauses indefinitely. */
export function parsePauseOption(text: string | undefined, context: ParseContext): number | null {
  if (text === undefined) return PAUSED_UNTIL_RESUMED;
  const value = normalizeValue(text);
  if (value === 'off') return null;
  const [, date] = /^(?:until|till|til|through|to) (?!further notice$)(.+)$/.exec(value) ?? [];
  const end = date ? undefined : parsePauseEnd(value, context);
  if (typeof end === 'object' && isConsumed(end.remainder) && !/ (?:until|till?|through)\b/.test(value))
    return end.timestamp;

  // 01/03/2027 is in January or March, depending on the locale.
  const isAmbiguousDate = /\d[/.]\d+[/.]\d|\d\/\d/.test(value);
  const timestamp = isAmbiguousDate ? undefined : parseDateTime(date ?? value, context, true);
  if (timestamp === undefined)
    throw createValueError(text, 'a duration or a future date', '"2 weeks", "until Monday" or YYYY-MM-DD');
  return timestamp;
}

/** Parses quiet hours, quiet days, or both separated by a comma. Days are added to `settings.quietDays`. */
export function parseQuietOption(text: string, settings: NotificationSettings): Partial<NotificationSettings> {
  const value = normalizeValue(text).replace(/\bbetween (.+?) and\b/, '$1 to');
  if (OFF_VALUE.test(value)) return { quietHours: null, quietDays: [] };
  const change: Partial<NotificationSettings> = {};
  for (const entry of value.split(/,| and | & /)) {
    const { days, remainder } = parseWeekdays(entry);
    if (days.length > 0 && isConsumed(remainder.replace(/ off$/, ''))) {
      const quietDays = new Set(change.quietDays ?? settings.quietDays);
      const operation = remainder.endsWith(' off') ? 'difference' : 'union';
      change.quietDays = [...quietDays[operation](new Set(days))].sort();
      continue;
    }
    const range = parseTimeRange(entry, false, settings.quietHours ?? DEFAULT_QUIET_HOURS);
    const zone =
      typeof range === 'object' ? findZone(range.remainder.replace(/\b(?:from|in) /g, '').trim()) : undefined;
    if (typeof range !== 'object' || change.quietHours || !(zone || isConsumed(range.remainder)))
      throw createValueError(text, 'hours or days', '"22:00-07:00", "weekends", "22-7, weekends" or "off"');
    change.quietHours = range.quietHours;
    if (zone) change.timeZone = zone;
  }
  return change;
}
