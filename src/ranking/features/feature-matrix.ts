import type { PairContext } from './pair-context.ts';
import { FeatureColumn, PAIR_FEATURES } from './pair-features.ts';
import { QUESTION_FEATURES } from './question-features.ts';

function flattenGroups<Feature>(
  groups: Record<string, Record<string, Feature>>,
): { name: string; group: string; compute: Feature }[] {
  return Object.entries(groups).flatMap(([group, features]) =>
    Object.entries(features).map(([name, compute]) => ({ name, group, compute })),
  );
}

const QUESTION_COLUMNS = flattenGroups(QUESTION_FEATURES);
const PAIR_COLUMNS = flattenGroups(PAIR_FEATURES);

/** The ranker's inputs, in column order. */
export const FEATURES: readonly { name: string; group: string }[] = [...QUESTION_COLUMNS, ...PAIR_COLUMNS];

export function getFeatureIndex(featureName: string): number {
  const index = FEATURES.findIndex(({ name }) => name === featureName);
  if (index < 0) throw new RangeError(`No feature is named "${featureName}"`);
  return index;
}

/** Returns a row-major matrix with one row per expert. If `buffer` is given, the matrix is a view of its start. */
export function buildFeatureMatrix(pairs: PairContext, buffer?: Float32Array): Float32Array {
  const rowCount = pairs.batch.size;
  const width = FEATURES.length;
  const matrix = buffer?.subarray(0, rowCount * width) ?? new Float32Array(rowCount * width);
  // The question features are written to the first row, and copied to the others by doubling.
  matrix.set(QUESTION_COLUMNS.map(({ compute }) => compute(pairs.context)));
  for (let filledLength = width; filledLength < matrix.length; filledLength *= 2)
    matrix.copyWithin(filledLength, 0, filledLength);
  const output = new FeatureColumn(new Float64Array(rowCount));
  for (const [index, { compute }] of PAIR_COLUMNS.entries()) {
    const { values } = compute(output, pairs);
    for (let row = 0, offset = QUESTION_COLUMNS.length + index; row < rowCount; row++, offset += width)
      matrix[offset] = values[row]!;
  }
  return matrix;
}
