import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { lowerBound } from '../../src/core/collections.ts';

test('lowerBound returns the number of values below the target, with duplicates and empty arrays', async () => {
  const property = fc.property(fc.array(fc.nat(20)), fc.integer({ min: -1, max: 21 }), (values, target) => {
    const sorted = Int32Array.from(values).sort();
    expect(lowerBound(sorted, target)).toBe(values.filter((value) => value < target).length);
  });
  await fc.assert(property);
});
