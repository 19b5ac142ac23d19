import { DAY } from '../core/time.ts';

/** A subscriber's notification volume and schedule. */
export interface NotificationSettings {
  /** The target number of picks per day. */
  target: number;
  /** The maximum number of instant DMs in any 24 hours. */
  cap: number;
  /** If false, only follows are sent. */
  picks: boolean;
  delivery: 'instant' | 'daily' | 'weekly';
  /** An IANA name or an offset such as `UTC+2`. Null means unset, and is treated as UTC. */
  timeZone: string | null;
  /** Minutes after local midnight. If `from` is greater than `to`, the range spans midnight. */
  quietHours: { from: number; to: number } | null;
  /** ISO weekdays (1 is Monday). Never contains all seven. */
  quietDays: readonly number[];
  /** A timestamp or `PAUSED_UNTIL_RESUMED`. During a pause, picks are skipped and follows are deferred to a digest. */
  pausedUntil: number | null;
  /** Delays each question until it is this many seconds old, and sends it only if it is still unanswered. */
  unansweredAfter: number | null;
  /** Whether to send a digest of open questions after a week without picks. */
  backlogDigest: boolean;
}

export const PAUSED_UNTIL_RESUMED = Number.MAX_SAFE_INTEGER;
/** The end of the year 9999. A later pause end cannot be formatted, and is treated as `PAUSED_UNTIL_RESUMED`. */
export const MAX_PAUSE_END = 253_402_300_799;
export const SNOOZE_DURATION = DAY;

export const DEFAULT_NOTIFICATION_SETTINGS: NotificationSettings = {
  target: 5,
  cap: 10,
  picks: true,
  delivery: 'instant',
  timeZone: null,
  quietHours: null,
  quietDays: [],
  pausedUntil: null,
  unansweredAfter: null,
  backlogDigest: true,
};

const DIGEST_HOUR = 9;
const MONDAY = 1;

export function isPaused({ pausedUntil }: NotificationSettings, timestamp: number): boolean {
  return pausedUntil !== null && timestamp < pausedUntil;
}

/** Returns true if a setting depends on local time and `timeZone` is unset. */
export function needsTimeZone({ timeZone, quietHours, quietDays, delivery }: NotificationSettings): boolean {
  return timeZone === null && (quietHours !== null || quietDays.length > 0 || delivery !== 'instant');
}

/** `Intl` accepts System V zones, such as `SystemV/EST5` and `SystemV/EST5EDT`, but Temporal rejects them. */
const SYSTEM_V_ZONE = /^SystemV\/\D+(\d+)(\D*)$/i;
/** IANA equivalents of the System V zones that have daylight saving time, for UTC-4 through UTC-9. */
const SYSTEM_V_DST_CITIES = ['Halifax', 'New_York', 'Chicago', 'Denver', 'Los_Angeles', 'Anchorage'];

/** Maps stored zone names to Temporal identifiers, because resolving a name through `Intl` is slow. */
const temporalZoneCache = new Map<string, string>();

/**
 * Converts a stored `timeZone` to a Temporal identifier: `UTC-3:30` to `-03:30`, null to `UTC`, and an alias such
 * as `PST` to its IANA name. Throws a RangeError if `zone` is invalid.
 */
export function toTemporalZone(zone: string | null): string {
  return zone === null ? 'UTC' : temporalZoneCache.getOrInsertComputed(zone, resolveZone);
}

function resolveZone(zone: string): string {
  const [, hoursWest, dstName] = SYSTEM_V_ZONE.exec(zone) ?? [];
  if (hoursWest) return dstName ? `America/${SYSTEM_V_DST_CITIES[Number(hoursWest) - 4]}` : `Etc/GMT+${hoursWest}`;
  const [, sign, hours, minutes = '00'] = /^UTC([+-])(\d\d?)(?::(\d\d))?$/i.exec(zone) ?? [];
  if (hours) return `${sign}${hours.padStart(2, '0')}:${minutes}`;
  return new Intl.DateTimeFormat('en', { timeZone: zone }).resolvedOptions().timeZone;
}

/** Converts Unix seconds to local time in a stored `zone`. Throws a RangeError for `PAUSED_UNTIL_RESUMED`. */
export function toZonedDateTime(timestamp: number, zone: string | null): Temporal.ZonedDateTime {
  return new Temporal.ZonedDateTime(BigInt(Math.floor(timestamp * 1000)) * 1_000_000n, toTemporalZone(zone));
}

/** Returns true if `timestamp` is on a quiet day or within quiet hours, in local time. */
export function isQuiet({ quietHours, quietDays, timeZone }: NotificationSettings, timestamp: number): boolean {
  if (!quietHours && quietDays.length === 0) return false;
  const localTime = toZonedDateTime(timestamp, timeZone);
  if (quietDays.includes(localTime.dayOfWeek)) return true;
  if (!quietHours) return false;
  const minuteOfDay = localTime.hour * 60 + localTime.minute;
  const { from, to } = quietHours;
  return from <= to ? minuteOfDay >= from && minuteOfDay < to : minuteOfDay >= from || minuteOfDay < to;
}

/** Returns the first digest time after `timestamp`: 09:00 local time, on a Monday if `delivery` is weekly. */
export function getNextDigestTime({ delivery, timeZone }: NotificationSettings, timestamp: number): number {
  const localTime = toZonedDateTime(timestamp, timeZone);
  let date = localTime.toPlainDate().add({ days: localTime.hour < DIGEST_HOUR ? 0 : 1 });
  if (delivery === 'weekly') date = date.add({ days: (MONDAY + 7 - date.dayOfWeek) % 7 });
  return date.toZonedDateTime({ timeZone: localTime, plainTime: { hour: DIGEST_HOUR } }).epochMilliseconds / 1000;
}
