import { expect, test } from 'vitest';
import { DAY, formatDuration, HOUR, MINUTE } from '../../src/core/time.ts';

test.each([
  [0, '0 seconds'],
  [119, '119 seconds'],
  [2 * MINUTE, '2 minutes'],
  [47.4 * HOUR, '47 hours'],
  [3650 * DAY, '3650 days'],
])('formatDuration(%i) returns "%s"', (seconds, expected) => {
  expect(formatDuration(seconds)).toBe(expected);
});
