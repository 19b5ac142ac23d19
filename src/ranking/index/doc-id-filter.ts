import { lowerBound } from '../../core/collections.ts';

const BLOCK_SIZE = 128;
/** Above this fraction of the blocks, filtering costs more than it saves, and every block is included. */
const MAX_FILTERED_FRACTION = 0.5;

/** A set of doc ids at block granularity. */
export class BlockSet {
  readonly blockIds = new Set<number>();

  add(docIds: ArrayLike<number>): this {
    for (let index = 0; index < docIds.length; index++) this.blockIds.add(Math.floor(docIds[index]! / BLOCK_SIZE));
    return this;
  }
}

/**
 * The documents for which similarity to a question is computed. Most of a large index belongs to other experts'
 * histories, so skipping their blocks keeps the cost of scoring one expert independent of the number of experts.
 */
export class DocIdFilter {
  /** The included doc ids, as ascending half-open ranges. */
  readonly ranges: [start: number, end: number][] = [];
  readonly documentCount: number;
  readonly #blockMask: Uint8Array;
  readonly #includesAll: boolean;

  constructor(documentCount: number, requiredBlocks: readonly BlockSet[] | 'all') {
    this.documentCount = documentCount;
    const mask = new Uint8Array(Math.ceil(documentCount / BLOCK_SIZE));
    if (requiredBlocks !== 'all') {
      for (const { blockIds } of requiredBlocks) for (const blockId of blockIds) mask[blockId] = 1;
    }
    this.#includesAll =
      requiredBlocks === 'all' || mask.reduce((sum, bit) => sum + bit, 0) > MAX_FILTERED_FRACTION * mask.length;
    this.#blockMask = this.#includesAll ? mask.fill(1) : mask;
    for (let start = mask.indexOf(1); start >= 0;) {
      const end = mask.indexOf(0, start);
      this.ranges.push([start * BLOCK_SIZE, end < 0 ? documentCount : end * BLOCK_SIZE]);
      start = end < 0 ? -1 : mask.indexOf(1, end);
    }
  }

  includesBlocks({ blockIds }: BlockSet): boolean {
    return blockIds.values().every((blockId) => this.#blockMask[blockId] === 1);
  }

  /** Returns the included elements of `docIds`, which must be ascending. */
  filterDocIds(docIds: Int32Array): Int32Array {
    if (this.#includesAll) return docIds;
    const slices = this.ranges.map(([start, end]) => [lowerBound(docIds, start), lowerBound(docIds, end)] as const);
    const included = new Int32Array(slices.reduce((length, [start, end]) => length + end - start, 0));
    let offset = 0;
    for (const [start, end] of slices)
      for (let index = start; index < end; index++) included[offset++] = docIds[index]!;
    return included;
  }
}
