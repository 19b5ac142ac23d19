import { expect, test } from 'vitest';
import { renderPlainText } from '../../../src/chat/terminal/render.ts';
import { DAY, HOUR } from '../../../src/core/time.ts';

const NOW = Date.parse('2025-01-31T12:00:00') / 1000;

test.each([
  [NOW, 'just now'],
  [NOW - 59, '59 seconds ago'],
  [NOW + 119, 'in 1 minute'],
  [NOW - 23.9 * HOUR, '23 hours ago'],
  [NOW - 20 * DAY, '20 days ago'],
  [NOW + 27 * DAY, 'in 27 days'],
  [NOW + 28 * DAY, 'in 1 month'],
  [NOW - 800 * DAY, '2 years ago'],
  [Date.parse('9999-12-31T00:00:00') / 1000, 'in 7974 years'],
  [Number.MAX_SAFE_INTEGER, 'never'],
])('renders the timestamp %i as "%s"', (time, expected) => {
  expect(renderPlainText({ text: { time } }, NOW)).toBe(expected);
});
