import type { NotificationSettings } from '../../domain/notification-settings.ts';
import type { ParseContext } from '../intent.ts';
import {
  createClarificationMatch,
  createSettingsMatch,
  DISABLE_CUE,
  NEGATION,
  removeMatches,
  type SlotMatch,
} from './slot-match.ts';

type QuietHours = NonNullable<NotificationSettings['quietHours']>;

export const DEFAULT_QUIET_HOURS: QuietHours = { from: 22 * 60, to: 7 * 60 };
const ISO_WEEKDAYS = [1, 2, 3, 4, 5, 6, 7];

const SETTING_NAME = /\b(?:quiet(?: (?:hours?|days?|times?))?|dnd)\b/;
const QUIET_CUE = new RegExp(
  String.raw`${SETTING_NAME.source}|\b(?:silen(?:t|ce)|mute|shh+|hush|a?sleep(?:ing)?|bed(?:time)?|leave me alone|(?<!^ ?)busy|pause|snooze)\b`,
);
/** "Not busy", "don't skip" and "not just" negate the cue that would request quiet hours. */
const DOUBLE_NEGATION = new RegExp(
  String.raw`${NEGATION.source} (?:\w+ )?(?:${QUIET_CUE.source}|${DISABLE_CUE.source}|ignore|just|only)`,
);
/** Indicates that the clause specifies the active period, which is the complement of the quiet period. */
const ACTIVE_CUE = /\b(?:only|just|active|available|awake|work(?:ing)? hours|office hours)\b/;
const ALLOW_CUE = /\b(?:fine|ok|okay|too|also|again|as well)\b/;
/** Removed from the remainder so that they are not parsed as topics. */
const CARRIER_WORDS = /\b(?:disturb|wake|bother|bug|contact|message|dm|ping|alert|text|between)\b/g;

/** Returns true if `clause` contains a quiet cue or any negative cue. */
export function isQuietRequest(clause: string): boolean {
  return QUIET_CUE.test(clause) || hasNegativeCue(clause);
}

function hasNegativeCue(text: string): boolean {
  return NEGATION.test(text) || DISABLE_CUE.test(text) || /\bignore\b/.test(text);
}

/** Parses `quietHours` and `quietDays` from a quiet period ("quiet 22-7") or an active period ("only 9-5"). */
export function parseQuietSlot(clause: string, { notificationSettings }: ParseContext): SlotMatch | undefined {
  const { quietHours, quietDays } = notificationSettings;
  const text = clause.replace(/(?:do not|dont) disturb/, 'dnd');
  const { days, remainder } = parseWeekdays(text);
  const isActivePeriod = /\b(?:outside|unless)\b/.test(text) || (ACTIVE_CUE.test(text) && !isQuietRequest(text));
  const range = parseTimeRange(remainder, isActivePeriod, quietHours ?? DEFAULT_QUIET_HOURS);
  if (!range && days.length === 0) return parseQuietToggle(text);

  // "Pause on Friday" is ambiguous between one Friday and every Friday.
  if (!range && /\b(?:pause|snooze)\b/.test(text) && !/days|ends|every|each/.test(text))
    return createClarificationMatch('pause');
  const nameIndex = text.search(SETTING_NAME);
  const isDisabled = nameIndex >= 0 && (hasNegativeCue(text.slice(0, nameIndex)) || / off$/.test(text));
  if (isDisabled || (ALLOW_CUE.test(text) && !isQuietRequest(text)))
    return createSettingsMatch(
      range ? { quietHours: null } : { quietDays: quietDays.filter((day) => !days.includes(day)) },
    );
  if (DOUBLE_NEGATION.test(text)) return createClarificationMatch('quiet');
  if (!isQuietRequest(text) && !isActivePeriod)
    return /\bsend|message|\bdm\b/.test(text) ? createClarificationMatch('quiet') : undefined;
  // `quietHours` applies to every day. That approximates "22-7 on weekdays", but not "9-12 on Sundays".
  if (range === 'invalid' || (range && !isActivePeriod && days.length > 0 && days.length < 5))
    return createClarificationMatch('quiet');

  const change: Partial<NotificationSettings> = range ? { quietHours: range.quietHours } : {};
  if (isActivePeriod && days.length > 0) change.quietDays = ISO_WEEKDAYS.filter((day) => !days.includes(day));
  else if (!range) change.quietDays = ISO_WEEKDAYS.filter((day) => days.includes(day) || quietDays.includes(day));
  return createSettingsMatch(
    change,
    (range?.remainder ?? remainder).replace(QUIET_CUE, 'no').replace(CARRIER_WORDS, ' '),
  );
}

/** Parses `text` that names the setting but no time or day: "quiet off". */
function parseQuietToggle(text: string): SlotMatch | undefined {
  const isPause = /^(?:be|keep|stay|go) quiet|quiet (?:for|until|till)|too quiet/.test(text);
  if (!SETTING_NAME.test(text) || isPause) return undefined;
  if (!hasNegativeCue(text))
    return /^(?:set |my )*(?:quiet [a-z]|dnd)|\d/.test(text) ? createClarificationMatch('quiet') : undefined;
  return createSettingsMatch({
    ...(/\bdays?\b/.test(text) ? {} : { quietHours: null }),
    ...(/\bhours?\b/.test(text) ? {} : { quietDays: [] }),
  });
}

const WEEKDAY_PREFIXES = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'];
export const WEEKDAY_PATTERN = '(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?';
export const TIME_PATTERN = String.raw`(?:\d{1,2}(?:[:.h]?\d\d)?(?: ?(?:am|pm|h|oclock))?|midnight|noon|midday)`;
const RANGE_SEPARATOR = ' ?(?:-|to|until|till|til|through|thru) ?';
/** The lookarounds exclude parts of a date such as 2027-03-01. */
const TIME_RANGE = new RegExp(
  String.raw`(?<![\w.:]|\d-)(?!20[2-9]\d-\d\d(?![\d:]))(${TIME_PATTERN})${RANGE_SEPARATOR}(${TIME_PATTERN})(?![\w:]|-\d)`,
);
const START_TIME = new RegExp(
  String.raw`\b(?:after|past|from|later than) (${TIME_PATTERN})(?![\w:]| (?:hour|min|day|week))`,
);
const END_TIME = new RegExp(String.raw`\b(?:before|earlier than) (${TIME_PATTERN})(?![\w:])`);
const AT_NIGHT = /\b(?:(?:at|during the|in the|every) night(?:time)?|overnight|nights)\b/;
const WEEKDAY_RANGE = new RegExp(
  String.raw`(?<![\w.-])(?:(${WEEKDAY_PATTERN})(?:${RANGE_SEPARATOR}(${WEEKDAY_PATTERN}))?|(week-?ends?)|(week ?days?|work(?:ing)? ?days|during the week))(?![\w.-])`,
  'g',
);

/** Returns the ISO weekdays (1 is Monday) that `clause` names. */
export function parseWeekdays(clause: string): { days: number[]; remainder: string } {
  const days: number[] = [];
  const remainder = clause.replace(WEEKDAY_RANGE, (_, firstDay?: string, lastDay?: string, weekend?: string) => {
    const [startIndex, endIndex] = firstDay
      ? [getWeekdayIndex(firstDay), getWeekdayIndex(lastDay ?? firstDay)]
      : weekend
        ? [5, 6]
        : [0, 4];
    for (let offset = 0; offset <= (endIndex - startIndex + 7) % 7; offset += 1)
      days.push(((startIndex + offset) % 7) + 1);
    return ' ';
  });
  return { days, remainder };
}

function getWeekdayIndex(name: string): number {
  return WEEKDAY_PREFIXES.indexOf(name.slice(0, 3));
}

/**
 * Parses the time range in `clause` as quiet hours, or its complement if `isActivePeriod`.
 * `defaults` supplies an omitted bound.
 */
export function parseTimeRange(
  clause: string,
  isActivePeriod: boolean,
  defaults: QuietHours,
): { quietHours: QuietHours; remainder: string } | 'invalid' | undefined {
  const range = TIME_RANGE.exec(clause);
  const startText = range?.[1] ?? START_TIME.exec(clause)?.[1];
  const endText = range?.[2] ?? END_TIME.exec(clause)?.[1];
  if (!startText && !endText) {
    if (!AT_NIGHT.test(clause) || isActivePeriod) return undefined;
    return { quietHours: DEFAULT_QUIET_HOURS, remainder: clause.replace(AT_NIGHT, ' ') };
  }
  const [start, end] = resolveRangeBounds(startText, endText, isActivePeriod);
  const quietHours = isActivePeriod
    ? { from: end ?? defaults.from, to: start ?? defaults.to }
    : { from: start ?? defaults.from, to: end ?? defaults.to };
  if (Number.isNaN(quietHours.from + quietHours.to) || quietHours.from === quietHours.to) return 'invalid';
  return { quietHours, remainder: removeMatches(clause, [TIME_RANGE, START_TIME, END_TIME, AT_NIGHT]) };
}

interface ClockTime {
  /** Minutes after midnight, or NaN if out of range. */
  minutes: number;
  /** True if the text could be am or pm, such as "7". */
  isAmbiguous: boolean;
}

const NOON_MINUTES = 12 * 60;

function parseClockTime(text: string): ClockTime {
  if (/^[a-z]/.test(text)) return { minutes: text === 'midnight' ? 0 : NOON_MINUTES, isAmbiguous: false };
  const [, hourDigits = '', minuteDigits = '0', meridiem] =
    /^(\d{1,2}?)(?:[:.h]?(\d\d))? ?(am|pm)?(?:h|oclock)?$/.exec(text) ?? [];
  const hour = Number(hourDigits);
  const minute = Number(minuteDigits);
  const isValid = minute < 60 && hour <= (meridiem ? 12 : 24);
  const minutes = (meridiem ? (hour % 12) + (meridiem === 'pm' ? 12 : 0) : hour % 24) * 60 + minute;
  return {
    minutes: isValid ? minutes : Number.NaN,
    isAmbiguous: !meridiem && hour <= 12 && !hourDigits.startsWith('0'),
  };
}

function addTwelveHours({ minutes }: ClockTime): number {
  return (minutes + NOON_MINUTES) % (24 * 60);
}

/** Returns both bounds in minutes after midnight, inferring am or pm: "10 to 7" is 22:00-07:00, "9 to 5" 09:00-17:00. */
function resolveRangeBounds(
  startText: string | undefined,
  endText: string | undefined,
  isActivePeriod: boolean,
): (number | undefined)[] {
  const start = startText === undefined ? undefined : parseClockTime(startText);
  const end = endText === undefined ? undefined : parseClockTime(endText);
  if (!start || !end) {
    const eveningBound = isActivePeriod ? end : start;
    const isPm = eveningBound?.isAmbiguous && eveningBound.minutes >= 5 * 60;
    return [start, end].map((time) => time && (time === eveningBound && isPm ? addTwelveHours(time) : time.minutes));
  }
  if (/^\d\d:\d\d \d\d:\d\d$/.test(`${startText} ${endText}`)) return [start.minutes, end.minutes];
  if (start.isAmbiguous && /pm$/.test(endText!) && addTwelveHours(start) < end.minutes)
    return [addTwelveHours(start), end.minutes];
  if (start.minutes < end.minutes) return [start.minutes, end.minutes];
  const isDaytime = isActivePeriod || (start.minutes < 10 * 60 && end.minutes < 6 * 60);
  if (end.isAmbiguous && start.minutes <= NOON_MINUTES && (isDaytime || !start.isAmbiguous))
    return [start.minutes, addTwelveHours(end)];
  return [start.isAmbiguous ? addTwelveHours(start) : start.minutes, end.minutes];
}
