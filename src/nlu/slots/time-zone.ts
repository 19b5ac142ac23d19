import { needsTimeZone } from '../../domain/notification-settings.ts';
import type { ParseContext } from '../intent.ts';
import { createClarificationMatch, createSettingsMatch, type SlotMatch } from './slot-match.ts';

const REGIONS = ['Europe', 'America', 'Asia', 'Africa', 'Australia', 'Pacific', 'Atlantic', 'Indian'];
/** Matches the first segment of an IANA name. */
export const ZONE_AREA_PATTERN = `(?:${REGIONS.join('|').toLowerCase()}|antarctica|arctic|etc|us|canada|brazil|mexico|chile)`;
const MAX_ZONE_NAME_LENGTH = 40;

/** Abbreviations and geographic names. Each maps to an IANA zone, not an offset, so daylight saving time applies. */
const ALIASES_BY_ZONE: Readonly<Record<string, string>> = {
  UTC: 'utc, gmt',
  'America/Los_Angeles': 'pst, pdt, pacific, us pacific, california, san francisco, seattle',
  'America/Denver': 'mst, mdt, mountain, us mountain',
  'America/Chicago': 'cst, cdt, central, us central, texas, austin',
  'America/New_York': 'est, edt, eastern, us eastern, nyc, boston',
  'Europe/London': 'bst, uk, england, britain',
  'Europe/Berlin': 'cet, cest, central european, germany, munich',
  'Europe/Athens': 'eet, eest, greece',
  'Europe/Paris': 'france',
  'Europe/Madrid': 'spain',
  'Europe/Rome': 'italy',
  'Europe/Warsaw': 'poland',
  'Europe/Amsterdam': 'netherlands',
  'Asia/Kolkata': 'ist, india, delhi, mumbai, bangalore, bengaluru',
  'Asia/Shanghai': 'china, beijing',
  'Asia/Tokyo': 'jst, japan',
  'Australia/Sydney': 'aest, aedt',
  'Pacific/Auckland': 'nzst, nzdt, new zealand',
};
const ZONES_BY_ALIAS = new Map(
  Object.entries(ALIASES_BY_ZONE).flatMap(([zone, aliases]) => aliases.split(', ').map((alias) => [alias, zone])),
);

/** Resolves `text`, case-insensitively, as an IANA name, a city, an alias or an offset such as UTC+2. */
export function findZone(text: string): string | undefined {
  const name = text
    .toLowerCase()
    .normalize('NFD')
    .replace(/\p{M}/gu, '')
    .replaceAll('=', '/')
    .replace(/^the | (?:standard )?time$/g, '')
    .trim();
  if (name.length > MAX_ZONE_NAME_LENGTH) return undefined;
  const [, sign, hours, minutes = '00'] = /^(?:utc|gmt)? ?([+-]) ?(0?\d|1[0-4])(?::?(00|30|45))?$/.exec(name) ?? [];
  if (hours) return `UTC${sign}${Number(hours)}${minutes === '00' ? '' : `:${minutes}`}`;
  const aliasedZone = ZONES_BY_ALIAS.get(name.replace('/', ' '));
  if (aliasedZone) return aliasedZone;
  if (!/^[a-z][a-z0-9/_ +-]+$/.test(name)) return undefined;
  const id = name.replaceAll(' ', '_');
  const candidates = id.includes('/') ? [id] : REGIONS.map((region) => `${region}/${id}`);
  return candidates.values().map(getZoneId).find(Boolean) ?? findZoneByCity(id);
}

/** Returns `name` in IANA letter case, or undefined if it is not a zone. */
function getZoneId(name: string): string | undefined {
  try {
    return new Temporal.ZonedDateTime(0n, name).timeZoneId;
  } catch {
    return undefined;
  }
}

/** Finds a zone whose third segment is `city`, such as America/Kentucky/Monticello. */
function findZoneByCity(city: string): string | undefined {
  return listZones().find((zone) => zone.split('/')[2]?.toLowerCase() === city);
}

let cachedZoneIds: string[] | undefined;

function listZones(): string[] {
  cachedZoneIds ??= Intl.supportedValuesOf('timeZone');
  return cachedZoneIds;
}

/** Returns the IANA names that contain `query`, for autocomplete. */
export function completeZone(query: string): string[] {
  const substring = query.toLowerCase().replaceAll(' ', '_');
  return listZones().filter((zone) => zone.toLowerCase().includes(substring));
}

/**
 * An IANA name, whose `/` the clause splitter has replaced with `=`, or an offset. The pattern is greedy, so that a
 * valid prefix of an invalid zone is never accepted.
 */
const ZONE_LITERAL = new RegExp(String.raw`\b${ZONE_AREA_PATTERN}=\S+|\b(?:utc|gmt) ?[+-] ?\d\S*(?: (?:30|45)$)?`);
const ZONE_DECLARATION =
  /\b(?:time ?-?zone|tz)\b(?: is| to| should be)?[ :=]*(.*)$|\b(?:use|on|in|to) (.+) time(?: ?zone)?$/;
const LOCATION_STATEMENT =
  /\b(?:im|i am|i live|im based|i am based|based|living|i moved|ive moved)(?: now)? (?:in|on|to) (.+?)(?: now)?$/;
const ZONE_AFTER_TIME = /(?<=\d|[ap]m|noon|midnight) (?:in )?([a-z]+(?: [a-z]+){0,2})$/;
const BARE_ZONE = /^(?:its )?(.+)$/;

/** Parses `timeZone`: "timezone Europe/Berlin", "I'm in Tokyo", "22-7 CET". */
export function parseZoneSlot(clause: string, { notificationSettings }: ParseContext): SlotMatch | undefined {
  const text = clause.replace(/(?: (?:please|pls|plz|thanks|thx|btw|fyi|rn|atm|lol|tho|by the way|these days))+$/, '');
  const [literal] = ZONE_LITERAL.exec(text) ?? [];
  if (literal) {
    const timeZone = findZone(literal);
    return timeZone ? createSettingsMatch({ timeZone }, text.replace(literal, ' ')) : createClarificationMatch('zone');
  }
  const patterns = [ZONE_DECLARATION, LOCATION_STATEMENT, ZONE_AFTER_TIME];
  if (needsTimeZone(notificationSettings) || / time$|^(?:utc|gmt|[ecmp][sd]t|ces?t)$/.test(text))
    patterns.push(BARE_ZONE);
  for (const pattern of patterns) {
    const match = pattern.exec(text);
    const name = match && (match[1] ?? match[2] ?? match[0]);
    // A bare "+1" is an offset only in a zone declaration.
    const timeZone = name && (pattern === ZONE_DECLARATION || !/^[+-]/.test(name)) && findZone(name);
    if (match && timeZone) return createSettingsMatch({ timeZone }, text.replace(match[0], ' '));
  }
  const isZoneRequest = /^(?:(?:set|change) )?(?:my |the )?(?:time ?-?zone|tz) /.test(text);
  return isZoneRequest ? createClarificationMatch('zone') : undefined;
}
