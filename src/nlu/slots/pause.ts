import { parse } from 'chrono-node/en';
import { WEEK } from '../../core/time.ts';
import { PAUSED_UNTIL_RESUMED, SNOOZE_DURATION, toZonedDateTime } from '../../domain/notification-settings.ts';
import type { ParseContext } from '../intent.ts';
import {
  createClarificationMatch,
  createSettingsMatch,
  DISABLE_CUE,
  NEGATION,
  parseDuration,
  type SlotMatch,
} from './slot-match.ts';

const PAUSE_CUE =
  /\b(?:hold (?:everything|all|my|the questions)|pause|pasue|puase|snooze|suspend|(?:a|some) (?:break|rest|time off)(?! from (?!you|questions|all|every))|on (?:a )?(?:holiday|vacation|leave|hold|break)|hold off|(?:be|keep|stay|go) quiet|leave me alone|shush|out of (?:the )?office|ooo|afk)\b/;
/** Cues that request a pause only if the clause also has an end time. */
const WEAK_PAUSE_CUE =
  /\b(?:stop|mute|quiet|silence|sleep|away|off|busy|gone|travell?ing|holiday|vacation|dnd|disturb|bother|hold|shut up|no(?: more)? (?:questions|messages|dms|pings|notifications|for|until|till)|nothing|dont|do not|back(?= (?:in|on)))\b/;
const RESUME_CUE =
  /\b(?:resume|un-?pause|un-?snooze|im back|i am back|back from|wake up|ready for (?:more )?questions again|(?:stop|end|cancel|lift|remove|clear|kill|undo)(?: the| my)? (?:pause|pausing|snooze|break)|pause off)\b|^(?:you can |please |ok |okay )*(?:continue|carry on|unmute|start(?: sending)?(?: me)?(?: questions| them)? again)(?: now| please)?$/;
/** Removed from the remainder so that they are not parsed as topics. */
const CARRIER_WORDS = /\b(?:take|taking|need|going|disturb|bother|message|dm|ping|next|in)\b/g;
const INDEFINITE =
  /\bfor (?:now|a (?:while|bit|little while)|the (?:time being|moment))\b|\b(?:until|till) (?:further notice|(?:i|im) .*)|\bindefinitely\b/;
const CALENDAR_PERIOD =
  /\b(?:(?:for )?(?:the rest of )?(?:this|the) (day|week|weekend|month)|(?:for )?(today|tonight|tomorrow))\b/;
/** A pause starts immediately, so a future start time is unsupported. */
const FUTURE_START =
  /\b(?:(?<!the )next \w+|starting|beginning|after|later|from (?!now|you|questions|all|every|the)\w+|pause in)\b/;
const UNTIL = /\b(?:until|till|til|through|(?<=\b(?:im|be|am) |^)back on)\b(.+)$/;
const MONTH_PATTERN = '(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*';
/** A date directly after the verb is the end of the pause: "pause 2027-03-01", "pause march 1". */
const BARE_DATE = new RegExp(
  String.raw`(?<=\b(?:pause|snooze)) (?:to )?((?:\d{4}-\d\d?-\d|${MONTH_PATTERN} \d|\d\d?(?:st|nd|rd|th)? ${MONTH_PATTERN}).*)$`,
);
/** The limit of Temporal's range, minus a margin for the zone offset and for adding a week. */
const MAX_EPOCH_MS = 8.64e15 - 2 * WEEK * 1000;

/** Parses `pausedUntil`: "pause for 2 days", "resume". */
export function parsePauseSlot(clause: string, context: ParseContext): SlotMatch | undefined {
  const hasPauseCue = PAUSE_CUE.test(clause);
  const end = parsePauseEnd(clause, context);
  if (RESUME_CUE.test(clause) && !end) {
    if (NEGATION.test(clause)) return createClarificationMatch('pause');
    return createSettingsMatch({ pausedUntil: null }, clause.replace(RESUME_CUE, 'send'));
  }
  if (!hasPauseCue && !(end && (WEAK_PAUSE_CUE.test(clause) || RESUME_CUE.test(clause)))) return undefined;

  const prefix = hasPauseCue ? clause.slice(0, clause.search(PAUSE_CUE)) : '';
  const isNegated = NEGATION.test(prefix) || DISABLE_CUE.test(prefix);
  const hasUnparsedEnd = !end && /\d|\bfor\b(?! me)/.test(clause);
  if (end === 'invalid' || isNegated || hasUnparsedEnd || FUTURE_START.test(clause.replace(UNTIL, '')))
    return createClarificationMatch('pause');

  const remainder = (end?.remainder ?? clause).replace(PAUSE_CUE, 'no').replace(CARRIER_WORDS, ' ');
  const defaultEnd = /\bsnooze\b/.test(clause) ? context.now + SNOOZE_DURATION : PAUSED_UNTIL_RESUMED;
  return createSettingsMatch({ pausedUntil: end?.timestamp ?? defaultEnd }, remainder);
}

/** Parses the end of a pause, in Unix seconds, from a date, a duration or a calendar period in `clause`. */
export function parsePauseEnd(
  clause: string,
  context: ParseContext,
): { timestamp: number; remainder: string } | 'invalid' | undefined {
  if (INDEFINITE.test(clause)) return { timestamp: PAUSED_UNTIL_RESUMED, remainder: clause.replace(INDEFINITE, ' ') };
  const dateMatch = UNTIL.exec(clause) ?? BARE_DATE.exec(clause);
  if (dateMatch) {
    const remainder = clause.slice(0, dateMatch.index);
    // "Pause 2027-03-01 until 2027-03-08" has a future start time.
    if (BARE_DATE.test(remainder.trimEnd())) return 'invalid';
    const timestamp = parseDateTime(dateMatch[1]!, context, !UNTIL.test(clause));
    return timestamp === undefined ? 'invalid' : { timestamp, remainder };
  }
  const duration = parseDuration(clause);
  if (duration)
    return duration.seconds > 0
      ? { timestamp: context.now + duration.seconds, remainder: duration.remainder }
      : 'invalid';
  const [matchedText, period, relativeDay] = CALENDAR_PERIOD.exec(clause) ?? [];
  if (!matchedText) return undefined;
  const end = getPeriodEnd(
    (period ?? relativeDay)!,
    toZonedDateTime(context.now, context.notificationSettings.timeZone),
  );
  return { timestamp: end.epochMilliseconds / 1000, remainder: clause.replace(matchedText, ' ') };
}

const NIGHT_END_HOUR = 7;

/** Returns the end of `period`, a word that `CALENDAR_PERIOD` captures. Weeks end on Sunday; "tonight" ends at the next 07:00. */
function getPeriodEnd(period: string, localNow: Temporal.ZonedDateTime): Temporal.ZonedDateTime {
  if (period === 'month') return localNow.with({ day: 1 }).add({ months: 1 }).startOfDay();
  if (period === 'tonight') {
    return localNow.add({ days: localNow.hour < NIGHT_END_HOUR ? 0 : 1 }).withPlainTime({ hour: NIGHT_END_HOUR });
  }
  const days = period.startsWith('week') ? 8 - localNow.dayOfWeek : period === 'tomorrow' ? 2 : 1;
  return localNow.add({ days }).startOfDay();
}

/**
 * Parses `text` as a future time in the sender's zone, in Unix seconds. A date without a time means the start of
 * that day. If `requireFullMatch` is true, `text` must contain nothing else.
 */
export function parseDateTime(text: string, context: ParseContext, requireFullMatch: boolean): number | undefined {
  const localNow = toZonedDateTime(context.now, context.notificationSettings.timeZone);
  // chrono-node uses the system zone, so the sender's wall-clock time is converted to and from that zone.
  const referenceDate = new Date(localNow.toPlainDateTime().toString());
  const [result] = parse(text, referenceDate, { forwardDate: true });
  if (!result) return undefined;
  if (requireFullMatch && (result.end || !/^(?:the|on|please| )*$/.test(text.replace(result.text, ''))))
    return undefined;
  const date = result.date();
  if (Number.isNaN(date.getTime()) || Math.abs(date.getTime()) > MAX_EPOCH_MS) return undefined;

  let dateTime = date.toTemporalInstant().toZonedDateTimeISO(localNow.timeZoneId);
  const hasExplicitOffset = result.start.isCertain('timezoneOffset') && /\d:\d|\d ?[ap]m/.test(text);
  if (!hasExplicitOffset) {
    dateTime = dateTime.with({
      year: date.getFullYear(),
      month: date.getMonth() + 1,
      day: date.getDate(),
      hour: date.getHours(),
      minute: date.getMinutes(),
    });
  }
  const hasTime = /\d ?[ap]m|\d:\d|noon|morning|afternoon|evening|night|hour/.test(text);
  if (!hasTime) dateTime = dateTime.startOfDay();
  const isWeekdayName = /day\b/.test(text) && !/(?:to|yester)day/.test(text);
  if (isWeekdayName && dateTime.epochMilliseconds <= localNow.epochMilliseconds) dateTime = dateTime.add({ weeks: 1 });
  return dateTime.epochMilliseconds > localNow.epochMilliseconds ? dateTime.epochMilliseconds / 1000 : undefined;
}
