/** Returns a view of one row of the row-major `matrix`. */
export function getRow(matrix: Float32Array, row: number, width: number): Float32Array {
  return matrix.subarray(row * width, (row + 1) * width);
}

export function dot(first: Float32Array, second: Float32Array): number {
  let sum = 0;
  for (let index = 0; index < first.length; index++) sum += first[index]! * second[index]!;
  return sum;
}

/** Computes `target += factor × source`. */
export function addScaled(target: Float32Array, source: Float32Array, factor: number): void {
  for (let index = 0; index < source.length; index++) target[index]! += factor * source[index]!;
}

/** Scales `vector` in place to an L2 norm of 1. The zero vector is unchanged. */
export function normalizeVector(vector: Float32Array): Float32Array {
  const factor = 1 / (Math.sqrt(dot(vector, vector)) || 1);
  for (let index = 0; index < vector.length; index++) vector[index]! *= factor;
  return vector;
}

/** Returns the mean of the rows at `rowIndices`, or of all rows. The mean of no rows is the zero vector. */
export function averageRows(matrix: Float32Array, width: number, rowIndices?: ArrayLike<number>): Float32Array {
  const rowCount = rowIndices?.length ?? matrix.length / width;
  const mean = new Float32Array(width);
  for (let index = 0; index < rowCount; index++)
    addScaled(mean, getRow(matrix, rowIndices?.[index] ?? index, width), 1 / rowCount);
  return mean;
}

export function concatVectors(vectors: readonly ArrayLike<number>[]): Float32Array {
  const result = new Float32Array(vectors.reduce((length, vector) => length + vector.length, 0));
  let offset = 0;
  for (const vector of vectors) {
    result.set(vector, offset);
    offset += vector.length;
  }
  return result;
}
