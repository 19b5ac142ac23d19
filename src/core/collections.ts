/** Splits `items` into consecutive arrays of at most `size` elements. */
export function chunkArray<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Returns the index of the first element of the ascending `values` that is not less than `target`, or their length. */
export function lowerBound(values: ArrayLike<number>, target: number): number {
  return findPartitionPoint(values.length, (index) => values[index]! < target);
}

/**
 * Returns the first index in [0, `length`) for which `isBefore` is false, or `length` if there is none.
 * `isBefore` must be true for a prefix of the indices and false for the rest.
 */
export function findPartitionPoint(length: number, isBefore: (index: number) => boolean): number {
  let low = 0;
  let high = length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}
