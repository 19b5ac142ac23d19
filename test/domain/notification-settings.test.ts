import { expect, test } from 'vitest';
import {
  DEFAULT_NOTIFICATION_SETTINGS,
  getNextDigestTime,
  isQuiet,
  toZonedDateTime,
} from '../../src/domain/notification-settings.ts';

const parseTimestamp = (text) => Date.parse(text) / 1000;

test.each([
  [null, '+00:00', '+00:00'],
  ['UTC', '+00:00', '+00:00'],
  ['gmt', '+00:00', '+00:00'],
  ['UTC+2', '+02:00', '+02:00'],
  ['UTC-3:30', '-03:30', '-03:30'],
  ['UTC-0:30', '-00:30', '-00:30'],
  ['UTC+14:45', '+14:45', '+14:45'],
  ['+0530', '+05:30', '+05:30'],
  ['Etc/GMT+2', '-02:00', '-02:00'],
  ['europe/berlin', '+01:00', '+02:00'],
  ['PST', '-08:00', '-07:00'],
  ['SystemV/AST4', '-04:00', '-04:00'],
  ['SystemV/EST5EDT', '-05:00', '-04:00'],
])('toZonedDateTime gives the stored zone %s the offset %s in January and %s in July', (zone, ...expectedOffsets) => {
  const timestamps = ['2026-01-15T12:00Z', '2026-07-15T12:00Z'].map(parseTimestamp);
  expect(timestamps.map((timestamp) => toZonedDateTime(timestamp, zone).offset)).toEqual(expectedOffsets);
});

test.each([
  ['daily', null, '2026-06-01T08:59:59Z', '2026-06-01T09:00Z'],
  ['daily', null, '2026-06-01T09:00Z', '2026-06-02T09:00Z'],
  ['daily', 'Europe/Berlin', '2026-03-28T08:00Z', '2026-03-29T07:00Z'],
  ['daily', 'Europe/Berlin', '2026-10-24T07:00Z', '2026-10-25T08:00Z'],
  ['weekly', 'UTC-3:30', '2026-06-01T12:29Z', '2026-06-01T12:30Z'],
  ['weekly', 'UTC-3:30', '2026-06-01T12:30Z', '2026-06-08T12:30Z'],
  ['weekly', 'UTC+14', '2026-06-06T12:00Z', '2026-06-07T19:00Z'],
])('the next %s digest in %s after %s is at %s', (delivery, timeZone, now, expectedTime) => {
  const settings = { ...DEFAULT_NOTIFICATION_SETTINGS, delivery, timeZone };
  expect(getNextDigestTime(settings, parseTimestamp(now))).toBe(parseTimestamp(expectedTime));
});

test.each([
  ['2026-06-01T19:59Z', false],
  ['2026-06-01T20:00Z', true],
  ['2026-06-02T04:59Z', true],
  ['2026-06-02T05:00Z', false],
  ['2026-06-07T12:00Z', true],
])('isQuiet at %s is %s for 22:00 to 07:00 and Sundays in UTC+2', (now, expected) => {
  const quietHours = { from: 22 * 60, to: 7 * 60 };
  const settings = { ...DEFAULT_NOTIFICATION_SETTINGS, timeZone: 'UTC+2', quietHours, quietDays: [7] };
  expect(isQuiet(settings, parseTimestamp(now))).toBe(expected);
});
