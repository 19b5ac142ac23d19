import { yieldToEventLoop } from '../../core/event-loop.ts';
import type { Expert } from '../../domain/scoring.ts';
import { BlockSet } from '../index/doc-id-filter.ts';
import type { InteractionHistory, UserStats } from '../index/interaction-history.ts';
import type { SiteIndex } from '../index/site-index.ts';
import { concatVectors } from '../vectors.ts';

/** Keeps a batch's columns in the CPU cache, and bounds the time between yields to the event loop. */
export const MAX_BATCH_SIZE = 2000;

/** An expert with their history and its statistics at one timestamp. */
export interface ExpertSnapshot extends Expert {
  history: InteractionHistory;
  stats: UserStats;
  /** The timestamp up to which all of the expert's answers were fetched from the API. */
  fetchedUntil: number;
}

/** Up to `MAX_BATCH_SIZE` experts as a struct of arrays, which is several times as fast to scan as their objects. */
export class ExpertBatch {
  readonly experts: readonly ExpertSnapshot[];
  /** `docIds` and both weight arrays concatenate all experts' posts. Expert i's end at offset `postEndOffsets[i]`. */
  readonly postEndOffsets: Int32Array;
  readonly docIds: Int32Array;
  readonly weights: Float32Array;
  readonly recentWeights: Float32Array;
  readonly blocks: BlockSet;
  readonly maxPostCount: number = 0;
  /** No expert has a post between `#lastPostAt` and `#nextPostAt`. */
  readonly #lastPostAt: number = Number.NEGATIVE_INFINITY;
  readonly #nextPostAt: number = Number.POSITIVE_INFINITY;
  readonly #columns = new Map<(expert: ExpertSnapshot) => number, Float64Array>();
  readonly #matrices = new Map<(expert: ExpertSnapshot) => ArrayLike<number>, Float32Array>();
  #indicesByInterest: Map<string, number[]> | undefined;

  constructor(experts: readonly ExpertSnapshot[]) {
    this.experts = experts;
    let postCount = 0;
    this.postEndOffsets = Int32Array.from(experts, ({ stats }) => (postCount += stats.postCount));
    this.docIds = new Int32Array(postCount);
    this.weights = new Float32Array(postCount);
    this.recentWeights = new Float32Array(postCount);
    for (const [index, { history, stats }] of experts.entries()) {
      const offset = this.postEndOffsets[index - 1] ?? 0;
      this.docIds.set(history.docIds.subarray(0, stats.postCount), offset);
      this.weights.set(stats.weights, offset);
      this.recentWeights.set(stats.recentWeights, offset);
      this.maxPostCount = Math.max(this.maxPostCount, stats.postCount);
      if (stats.postCount > 0) this.#lastPostAt = Math.max(this.#lastPostAt, stats.lastPostAt);
      if (!stats.coversFullHistory) this.#nextPostAt = Math.min(this.#nextPostAt, history.timestamps[stats.postCount]!);
    }
    this.blocks = new BlockSet().add(this.docIds);
  }

  get size(): number {
    return this.experts.length;
  }

  /** Returns true if no expert in the batch posted between the snapshot time and `timestamp`. */
  isValidAt(timestamp: number): boolean {
    return this.#lastPostAt < timestamp && timestamp <= this.#nextPostAt;
  }

  /** Returns one value per expert. The result is memoized by the identity of `getValue`, so pass a constant function. */
  getColumn(getValue: (expert: ExpertSnapshot) => number): Float64Array {
    return this.#columns.getOrInsertComputed(getValue, () => {
      const column = new Float64Array(this.size);
      for (let index = 0; index < column.length; index++) column[index] = getValue(this.experts[index]!);
      return column;
    });
  }

  /** Returns a row-major matrix with one row per expert, memoized like `getColumn`. */
  getMatrix(getRow: (expert: ExpertSnapshot) => ArrayLike<number>): Float32Array {
    return this.#matrices.getOrInsertComputed(getRow, () => concatVectors(this.experts.map(getRow)));
  }

  /** Returns the indices of the experts whose interests include `tag`. */
  findInterestedExperts(tag: string): readonly number[] {
    if (!this.#indicesByInterest) {
      this.#indicesByInterest = new Map();
      for (const [index, { interests }] of this.experts.entries()) {
        for (const interest of new Set(interests)) this.#indicesByInterest.getOrInsert(interest, []).push(index);
      }
    }
    return this.#indicesByInterest.get(tag) ?? [];
  }
}

/** Splits lists of experts into batches, which are cached by the identity of the list until they become stale. */
export class ExpertBatchCache {
  /** `validatedRevision` is the index's `profilesRevision` when the batch was last validated. */
  readonly #entries = new WeakMap<readonly Expert[], { batch: ExpertBatch; validatedRevision: number }[]>();
  readonly #siteIndex: SiteIndex;

  constructor(siteIndex: SiteIndex) {
    this.#siteIndex = siteIndex;
  }

  /** Returns `experts` in order, as of `timestamp`. Loading their histories can add documents to the index. */
  async getBatches(experts: readonly Expert[], timestamp: number): Promise<ExpertBatch[]> {
    const entries = this.#entries.getOrInsert(experts, []);
    const batches: ExpertBatch[] = [];
    for (let index = 0; index * MAX_BATCH_SIZE < experts.length; index++) {
      const cached = entries[index];
      const revision = this.#siteIndex.profilesRevision;
      const isValid =
        cached?.batch.isValidAt(timestamp) &&
        (cached.validatedRevision === revision || this.#matchesIndex(cached.batch));
      const start = index * MAX_BATCH_SIZE;
      const batch = isValid
        ? cached!.batch
        : await this.#buildBatch(experts.slice(start, start + MAX_BATCH_SIZE), timestamp);
      entries[index] = { batch, validatedRevision: revision };
      batches.push(batch);
      await yieldToEventLoop();
    }
    return batches;
  }

  #matchesIndex({ experts }: ExpertBatch): boolean {
    const siteIndex = this.#siteIndex;
    return experts.every(
      ({ profileId, history, fetchedUntil }) =>
        siteIndex.getCachedHistory(profileId) === history && siteIndex.getFetchedUntil(profileId) === fetchedUntil,
    );
  }

  async #buildBatch(experts: readonly Expert[], timestamp: number): Promise<ExpertBatch> {
    const siteIndex = this.#siteIndex;
    const snapshots: ExpertSnapshot[] = [];
    for (const { profileId, interests } of experts) {
      const cachedHistory = siteIndex.getCachedHistory(profileId);
      const history = cachedHistory ?? siteIndex.getHistory(profileId);
      const stats = history.getStats(timestamp);
      snapshots.push({ profileId, interests, history, stats, fetchedUntil: siteIndex.getFetchedUntil(profileId) });
      if (!cachedHistory) await yieldToEventLoop();
    }
    return new ExpertBatch(snapshots);
  }
}
