import { createRequire } from 'node:module';
import { stripVTControlCharacters } from 'node:util';
import { MAX_STACK_EXCHANGE_ID } from '../domain/site.ts';
import { ParseError } from './parse-error.ts';

/** The order of day and month in a date such as 01/02/2024. */
export type DateOrder = 'dmy' | 'mdy';

/** The date format of the dumps and the Data Explorer, with an optional UTC designator. */
const ISO_UTC_PATTERN = /^((?:19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?)(?:Z| UTC|\+00:00)?$/;
const UNIX_TIME_PATTERN = /^(\d{10})(\d{3}|\.\d+)?$/;
const NUMERIC_DATE_PATTERN = /^(\d\d?)[/.-](\d\d?)[/.-]/;
const MAX_DATE_LENGTH = 64;
/** Relative dates such as "yesterday" resolve against the Unix epoch, and so fail the year check. */
const REFERENCE_DATE = { instant: new Date(0), timezone: 'UTC' };

const require = createRequire(import.meta.url);

/** Also accepts `2.0`, which pandas writes in a column with nulls. Rejects `2.000`, which may mean 2,000. */
export function parseInteger(text: string): number {
  if (!/^[+-]?\d+(?:[.,]00?)?$/.test(text)) throw new ParseError('is not an integer without separators');
  const value = Number.parseInt(text, 10);
  if (Math.abs(value) > MAX_STACK_EXCHANGE_ID) throw new ParseError(`is over the limit of ${MAX_STACK_EXCHANGE_ID}`);
  return value;
}

export function parseId(text: string): number {
  const id = parseInteger(text);
  if (id < 1) throw new ParseError('is not a valid id: the minimum is 1');
  return id;
}

/** Returns the distinct lowercase tags in `<a><b>`, `|a|b|`, `a, b` or `['a', 'b']`. */
export function splitTagNames(text: string): string[] {
  const words =
    stripVTControlCharacters(text)
      .toLowerCase()
      .match(/[^\s\p{C}<>|,;[\]'"`]+/gu) ?? [];
  // Drops punctuation such as list bullets.
  return [...new Set(words.filter((word) => /[\p{L}\p{N}]/u.test(word)))];
}

/** Parses `text` to Unix seconds; the zone defaults to UTC. Throws a `ParseError` if it is invalid or ambiguous. */
export function parseDate(text: string, order?: DateOrder): number {
  const isoDate = ISO_UTC_PATTERN.exec(text)?.[1];
  if (isoDate) {
    const date = new Date(`${isoDate}Z`);
    // `Date` overflows 30 February into March.
    if (date.getUTCDate() === Number(text.slice(8, 10))) return Math.floor(date.getTime() / 1000);
  }
  const unixTime = UNIX_TIME_PATTERN.exec(text)?.[1];
  if (unixTime) return Number(unixTime);

  const timestamps = new Set(
    (order ? [order] : (['dmy', 'mdy'] as const)).flatMap((candidateOrder) => parseFreeFormDate(text, candidateOrder)),
  );
  if (timestamps.size > 1) throw new ParseError('could have the day or the month first. Add --date-order dmy or mdy');
  const [timestamp] = timestamps;
  if (timestamp !== undefined) return timestamp;
  throw new ParseError(`is not a date${order ? ` in ${order} order` : ''}. Write it like 2024-02-01 13:45:00`);
}

function parseFreeFormDate(text: string, order: DateOrder): number[] {
  if (text.length > MAX_DATE_LENGTH) return [];
  // Loaded lazily to keep start-up fast: official files do not need it.
  const { en } = require('chrono-node') as typeof import('chrono-node');
  const [result] = (order === 'dmy' ? en.GB : en.casual).parse(text, REFERENCE_DATE);
  if (result?.text !== text || result.end || !result.start.isCertain('day')) return [];
  if (Math.floor(result.start.get('year')! / 100) !== 20) return [];
  // chrono-node swaps day and month to get a valid date, which would hide an incorrect `order`.
  const month = NUMERIC_DATE_PATTERN.exec(text)?.[order === 'dmy' ? 2 : 1];
  if (month && Number(month) !== result.start.get('month')) return [];
  const date = result.start.date();
  if (!result.start.isCertain('hour')) date.setUTCHours(0);
  return [Math.floor(date.getTime() / 1000)];
}
