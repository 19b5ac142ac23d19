import { expect, test } from 'vitest';
import { isStackExchangeId, parseStackExchangeId } from '../../src/domain/site.ts';

test('isStackExchangeId accepts only positive 32-bit integers', () => {
  expect([1, 2 ** 31 - 1, 0, -1, 1.5, 2 ** 31, Number.NaN].filter(isStackExchangeId)).toEqual([1, 2 ** 31 - 1]);
});

test('parseStackExchangeId accepts only decimal digits within range', () => {
  expect(['7', '2147483647'].map(parseStackExchangeId)).toEqual([7, 2 ** 31 - 1]);
  for (const text of [undefined, '', '0', '-1', '1e3', '0x10', ' 7', '7.0', '2147483648']) {
    expect(parseStackExchangeId(text), text).toBeUndefined();
  }
});
