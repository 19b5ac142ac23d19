import { DAY } from '../../core/time.ts';
import { SCORE_BIN_COUNT } from '../index/background-corpus.ts';
import { ACTIVITY_HALF_LIFE_DAYS } from '../index/interaction-history.ts';
import { computeDecay } from '../index/statistics.ts';
import { MODEL_NAMES } from '../models/site-models.ts';
import { type ExpertBatch, type ExpertSnapshot, MAX_BATCH_SIZE } from './expert-batch.ts';
import type { ModelScores } from './model-scores.ts';
import type { QuestionContext } from './question-context.ts';
import {
  BODY_FIELD,
  KERNEL_BANDWIDTHS,
  RECORD_SIZE,
  TAGS_FIELD,
  TERM_MASK_BITS,
  TERM_MASK_OFFSET,
  TITLE_FIELD,
} from './similarity.ts';

/** Added to a tag's document frequency, so that one answer under a rare tag does not give an extreme ratio. */
const FREQUENCY_SMOOTHING = 0.003;
/** The index of the one rank kernel that is also summed with the recent weights. */
const RECENT_KERNEL = 2;
const ZERO_KERNELS = new Float32Array(SCORE_BIN_COUNT * KERNEL_BANDWIDTHS.length);

const getLastPostAt = ({ stats }: ExpertSnapshot): number => stats.lastPostAt;
const getFetchedUntil = ({ fetchedUntil }: ExpertSnapshot): number => fetchedUntil;
const getDecayedAnswerCounts = ({ stats }: ExpertSnapshot): number[] => stats.decayedAnswerCounts;
export const getTotalWeight = ({ stats }: ExpertSnapshot): number => stats.totalWeight;
/** Normalizers from a weighted sum over an expert's posts to a mean, with add-one smoothing. */
export const getNormalizer = ({ stats }: ExpertSnapshot): number => 1 / (stats.totalWeight + 1);
export const getRecentNormalizer = ({ stats }: ExpertSnapshot): number => 1 / (stats.totalRecentWeight + 1);

/** Returns `count` columns of `MAX_BATCH_SIZE` values, as views of one `buffer`. */
function createColumns(count: number, buffer = new Float64Array(count * MAX_BATCH_SIZE)): Float64Array[] {
  return Array.from({ length: count }, (_, index) =>
    buffer.subarray(index * MAX_BATCH_SIZE, (index + 1) * MAX_BATCH_SIZE),
  );
}

/** Returns `value`². Multiplication is several times as fast as `** 2`. */
function square(value: number): number {
  return value * value;
}

/** For each expert of a batch, weighted sums over their posts of the similarity to one question. */
class SimilarityAggregates {
  readonly #termWeightBuffer = new Float64Array(TERM_MASK_BITS * MAX_BATCH_SIZE);
  readonly #recentTermWeightBuffer = new Float64Array(TERM_MASK_BITS * MAX_BATCH_SIZE);
  #postTermMasks = new Int32Array(0);
  /** By term bit: the summed weight of the expert's posts that have the term. */
  readonly termWeights = createColumns(TERM_MASK_BITS, this.#termWeightBuffer);
  readonly recentTermWeights = createColumns(TERM_MASK_BITS, this.#recentTermWeightBuffer);
  /** By rank kernel: the weighted sum of the kernel's values. */
  readonly kernelSums = createColumns(KERNEL_BANDWIDTHS.length);
  readonly recentKernelSums = new Float64Array(MAX_BATCH_SIZE);
  /** By field: the weighted sum of squared scores. */
  readonly squaredScoreSums = createColumns(3);

  clear({ terms }: QuestionContext, batchSize: number): void {
    const columns = [...this.kernelSums, this.recentKernelSums, ...this.squaredScoreSums];
    for (const { bit } of terms) columns.push(this.termWeights[bit]!, this.recentTermWeights[bit]!);
    for (const column of columns) column.fill(0, 0, batchSize);
  }

  accumulate(context: QuestionContext, batch: ExpertBatch): void {
    this.clear(context, batch.size);
    if (batch.docIds.length > this.#postTermMasks.length) this.#postTermMasks = new Int32Array(batch.docIds.length);
    // The random reads are in a branch-free first pass, so that the CPU overlaps their cache misses.
    this.#sumScores(context, batch);
    this.#sumTermWeights(batch);
  }

  #sumScores(
    { similarity, rankKernels = ZERO_KERNELS }: QuestionContext,
    { postEndOffsets, docIds, weights, recentWeights }: ExpertBatch,
  ): void {
    const { scores, termMasks, quantizedScores } = similarity;
    const postTermMasks = this.#postTermMasks;
    for (let expertIndex = 0, postIndex = 0; expertIndex < postEndOffsets.length; expertIndex++) {
      let tagsSum = 0;
      let titleSum = 0;
      let bodySum = 0;
      let kernelSum0 = 0;
      let kernelSum1 = 0;
      let kernelSum2 = 0;
      let kernelSum3 = 0;
      let recentKernelSum = 0;
      for (const end = postEndOffsets[expertIndex]!; postIndex < end; postIndex++) {
        const weight = weights[postIndex]!;
        const recordOffset = RECORD_SIZE * docIds[postIndex]!;
        const kernelOffset = KERNEL_BANDWIDTHS.length * quantizedScores[docIds[postIndex]!]!;
        postTermMasks[postIndex] = termMasks[recordOffset + TERM_MASK_OFFSET]!;
        tagsSum += weight * square(scores[recordOffset + TAGS_FIELD]!);
        titleSum += weight * square(scores[recordOffset + TITLE_FIELD]!);
        bodySum += weight * square(scores[recordOffset + BODY_FIELD]!);
        kernelSum0 += weight * rankKernels[kernelOffset]!;
        kernelSum1 += weight * rankKernels[kernelOffset + 1]!;
        kernelSum2 += weight * rankKernels[kernelOffset + 2]!;
        kernelSum3 += weight * rankKernels[kernelOffset + 3]!;
        recentKernelSum += recentWeights[postIndex]! * rankKernels[kernelOffset + RECENT_KERNEL]!;
      }
      this.squaredScoreSums[TAGS_FIELD]![expertIndex] = tagsSum;
      this.squaredScoreSums[TITLE_FIELD]![expertIndex] = titleSum;
      this.squaredScoreSums[BODY_FIELD]![expertIndex] = bodySum;
      this.kernelSums[0]![expertIndex] = kernelSum0;
      this.kernelSums[1]![expertIndex] = kernelSum1;
      this.kernelSums[2]![expertIndex] = kernelSum2;
      this.kernelSums[3]![expertIndex] = kernelSum3;
      this.recentKernelSums[expertIndex] = recentKernelSum;
    }
  }

  #sumTermWeights({ postEndOffsets, weights, recentWeights }: ExpertBatch): void {
    const termWeights = this.#termWeightBuffer;
    const recentTermWeights = this.#recentTermWeightBuffer;
    const postTermMasks = this.#postTermMasks;
    for (let expertIndex = 0, postIndex = 0; expertIndex < postEndOffsets.length; expertIndex++) {
      for (const end = postEndOffsets[expertIndex]!; postIndex < end; postIndex++) {
        for (let mask = postTermMasks[postIndex]!; mask !== 0; mask &= mask - 1) {
          const offset = (31 - Math.clz32(mask & -mask)) * MAX_BATCH_SIZE + expertIndex;
          termWeights[offset]! += weights[postIndex]!;
          recentTermWeights[offset]! += recentWeights[postIndex]!;
        }
      }
    }
  }
}

/** Preallocated columns of intermediate values, indexed by expert. Each new `PairContext` overwrites them. */
export class PairWorkspace {
  readonly aggregates = new SimilarityAggregates();
  /** Days from the expert's last post to the time up to which their answers are stored, and from then to the question. */
  readonly idleDays = new Float64Array(MAX_BATCH_SIZE);
  readonly staleDays = new Float64Array(MAX_BATCH_SIZE);
  /** One column for each of `ACTIVITY_HALF_LIFE_DAYS`, decayed over `idleDays` but not over `staleDays`. */
  readonly decayedAnswerCounts = createColumns(ACTIVITY_HALF_LIFE_DAYS.length);
  /** NaN where a model gives no score. */
  readonly modelScores = { pmf: new Float64Array(MAX_BATCH_SIZE), hafmrank: new Float64Array(MAX_BATCH_SIZE) };
  /** By tag bit: the tag's frequency in the expert's posts divided by its frequency on the site. */
  readonly frequencyRatios = createColumns(TERM_MASK_BITS);
  readonly recentFrequencyRatios = createColumns(TERM_MASK_BITS);
  /** By term bit: the observed weight of posts with the term divided by the expected weight, smoothed toward 1. */
  readonly lifts = createColumns(TERM_MASK_BITS);
}

/**
 * The inputs of the pair features for one question and one batch. It is valid until the next `PairContext` is
 * constructed on the same `workspace`, so it must not be read after an `await`.
 */
export class PairContext {
  readonly workspace: PairWorkspace;
  readonly context: QuestionContext;
  readonly batch: ExpertBatch;
  readonly hasTopicFeatures: boolean;
  readonly #modelScores: ModelScores;

  constructor(
    workspace: PairWorkspace,
    context: QuestionContext,
    batch: ExpertBatch,
    modelScores: ModelScores,
    hasTopicFeatures = true,
  ) {
    this.workspace = workspace;
    this.context = context;
    this.batch = batch;
    this.hasTopicFeatures = hasTopicFeatures;
    this.#modelScores = modelScores;
    for (const name of MODEL_NAMES) {
      if (modelScores[name]) workspace.modelScores[name].set(modelScores[name]);
      else workspace.modelScores[name].fill(Number.NaN, 0, batch.size);
    }
    this.#computeActivity();
    if (hasTopicFeatures) workspace.aggregates.accumulate(context, batch);
    else workspace.aggregates.clear(context, batch.size);
    this.#computeTermRatios();
  }

  /** Returns the counterfactual in which no expert has a similar post or an interest. It invalidates this context. */
  withoutTopicFeatures(): PairContext {
    return new PairContext(this.workspace, this.context, this.batch, this.#modelScores, false);
  }

  #computeActivity(): void {
    const { batch } = this;
    const { idleDays, staleDays, decayedAnswerCounts } = this.workspace;
    const { importedUntil, question } = this.context;
    const [lastPostAt, fetchedUntil] = [batch.getColumn(getLastPostAt), batch.getColumn(getFetchedUntil)];
    const now = question.createdAt;
    for (let expertIndex = 0; expertIndex < lastPostAt.length; expertIndex++) {
      const storedUntil = Math.max(
        importedUntil,
        Math.min(fetchedUntil[expertIndex]!, now),
        lastPostAt[expertIndex]! || now,
      );
      idleDays[expertIndex] = (storedUntil - lastPostAt[expertIndex]!) / DAY;
      staleDays[expertIndex] = (now - storedUntil) / DAY;
    }
    const countsAtLastPost = batch.getMatrix(getDecayedAnswerCounts);
    for (const [column, halfLifeDays] of ACTIVITY_HALF_LIFE_DAYS.entries()) {
      const counts = decayedAnswerCounts[column]!;
      for (let expertIndex = 0; expertIndex < lastPostAt.length; expertIndex++) {
        const count = countsAtLastPost[expertIndex * ACTIVITY_HALF_LIFE_DAYS.length + column]!;
        counts[expertIndex] = count * computeDecay(idleDays[expertIndex]! / halfLifeDays) || 0;
      }
    }
  }

  #computeTermRatios(): void {
    const { context, batch, workspace } = this;
    const totalWeights = batch.getColumn(getTotalWeight);
    const [normalizers, recentNormalizers] = [batch.getColumn(getNormalizer), batch.getColumn(getRecentNormalizer)];
    const { termWeights, recentTermWeights } = workspace.aggregates;
    for (const { bit, documentFrequency } of [...context.tags, ...context.expansionTags]) {
      const [weights, recentWeights] = [termWeights[bit]!, recentTermWeights[bit]!];
      const [ratios, recentRatios] = [workspace.frequencyRatios[bit]!, workspace.recentFrequencyRatios[bit]!];
      const inverseFrequency = 1 / (documentFrequency + FREQUENCY_SMOOTHING);
      for (let expertIndex = 0; expertIndex < totalWeights.length; expertIndex++) {
        ratios[expertIndex] = weights[expertIndex]! * normalizers[expertIndex]! * inverseFrequency;
        recentRatios[expertIndex] = recentWeights[expertIndex]! * recentNormalizers[expertIndex]! * inverseFrequency;
      }
    }
    for (const { bit, documentFrequency } of context.terms) {
      const [weights, lifts] = [termWeights[bit]!, workspace.lifts[bit]!];
      for (let expertIndex = 0; expertIndex < totalWeights.length; expertIndex++) {
        lifts[expertIndex] = (weights[expertIndex]! + 1) / (totalWeights[expertIndex]! * documentFrequency + 1);
      }
    }
  }
}
