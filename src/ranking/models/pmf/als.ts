import type { Random } from '../../random.ts';
import { addScaled, getRow } from '../../vectors.ts';

const ITERATION_COUNT = 8;

/** The nonzero entries of one matrix row, by column index. */
export type SparseRow = ReadonlyMap<number, number>;

interface AlsOptions {
  rank: number;
  /** The L2 regularization coefficient of both factor matrices. */
  l2: number;
}

/**
 * Factorizes the matrix `rows` as UV′ by alternating least squares, and returns V. Zeros count as observations.
 * All rows therefore share one Gram matrix, and an iteration is linear in the number of nonzero entries.
 */
export function factorizeMatrix(
  rows: readonly SparseRow[],
  columnCount: number,
  options: AlsOptions,
  random: Random,
): Float32Array {
  const columns = Array.from({ length: columnCount }, () => new Map<number, number>());
  for (const [row, entries] of rows.entries()) for (const [column, value] of entries) columns[column]!.set(row, value);

  const solveRows = (targets: readonly SparseRow[], fixedFactors: Float32Array): Float32Array => {
    const solveRow = createRidgeSolver(fixedFactors, options);
    const factors = new Float32Array(targets.length * options.rank);
    for (const [index, target] of targets.entries()) factors.set(solveRow(target), index * options.rank);
    return factors;
  };
  let columnFactors = random.uniform(columnCount * options.rank, 0.1);
  for (let iteration = 0; iteration < ITERATION_COUNT; iteration++)
    columnFactors = solveRows(columns, solveRows(rows, columnFactors));
  return columnFactors;
}

/** Returns the map r ↦ (V′V + l2·I)⁻¹V′r: the ridge regression solution for a row r, where V is `fixedFactors`. */
export function createRidgeSolver(
  fixedFactors: Float32Array,
  { rank, l2 }: AlsOptions,
): (row: SparseRow) => Float32Array {
  const gram = new Float64Array(rank * rank);
  for (let start = 0; start < fixedFactors.length; start += rank) {
    for (let i = 0; i < rank; i++) {
      const value = fixedFactors[start + i]!;
      for (let j = 0; j <= i; j++) gram[i * rank + j]! += value * fixedFactors[start + j]!;
    }
  }
  // In-place Cholesky decomposition: the lower triangle becomes L, with LL′ = V′V + l2·I.
  for (let i = 0; i < rank; i++) {
    for (let j = 0; j <= i; j++) {
      let residual = gram[i * rank + j]!;
      for (let k = 0; k < j; k++) residual -= gram[i * rank + k]! * gram[j * rank + k]!;
      gram[i * rank + j] = i === j ? Math.sqrt(residual + l2) : residual / gram[j * rank + j]!;
    }
  }

  return (row) => {
    const vector = new Float32Array(rank);
    for (const [column, value] of row) addScaled(vector, getRow(fixedFactors, column, rank), value);
    for (let i = 0; i < rank; i++) {
      let residual = vector[i]!;
      for (let k = 0; k < i; k++) residual -= gram[i * rank + k]! * vector[k]!;
      vector[i] = residual / gram[i * rank + i]!;
    }
    for (let i = rank - 1; i >= 0; i--) {
      let residual = vector[i]!;
      for (let k = i + 1; k < rank; k++) residual -= gram[k * rank + i]! * vector[k]!;
      vector[i] = residual / gram[i * rank + i]!;
    }
    return vector;
  };
}
