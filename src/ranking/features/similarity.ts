import { ANSWER_WINDOW } from '../../store/posts/corpus.ts';
import { type BackgroundCorpus, SCORE_BIN_COUNT } from '../index/background-corpus.ts';
import type { DocIdFilter } from '../index/doc-id-filter.ts';
import type { QuestionIndex } from '../index/question-index.ts';
import type { SiteIndex } from '../index/site-index.ts';
import { WeightedMean } from '../index/statistics.ts';

/** Offsets in a document's record: its score in each of three fields, then a bitmask of the query terms that it has. */
export const TAGS_FIELD = 0;
export const TITLE_FIELD = 1;
export const BODY_FIELD = 2;
export const TERM_MASK_OFFSET = 3;
export const RECORD_SIZE = 4;
export type Field = typeof TAGS_FIELD | typeof TITLE_FIELD | typeof BODY_FIELD;
export const TERM_MASK_BITS = 32;
/** The `bit` of a term that is not in the bitmask. A body has too many terms to give each a bit. */
const NO_BIT = 0;
/** The weight of the title and body scores in the combined score. The tag score has weight 1. */
const TEXT_WEIGHT = 0.8;
/** The weight of a tag's global frequency as a prior, in documents. */
const GLOBAL_FREQUENCY_PRIOR_WEIGHT = 3000;
const NEIGHBOR_COUNT = 40;
/** The bandwidth of each rank kernel, as a fraction of the corpus. `SimilarityAggregates` unrolls all four. */
export const KERNEL_BANDWIDTHS = [0.0005, 0.003, 0.015, 0.08] as const;

/** A tag, word or asker of a question, with its statistics in the background corpus. */
export interface QueryTerm {
  /** The posting list. It may include documents that are newer than the question. */
  docIds: Int32Array;
  /** The smoothed fraction of the site's questions that have the term. */
  documentFrequency: number;
  idf: number;
  /** The mean number of answers to questions that have the term. */
  answerCount: WeightedMean;
  /** The term's index in the bitmask, or `NO_BIT`. */
  bit: number;
}

export type TagTerm = QueryTerm & { tag: string };

/** Computes a term's statistics over the documents of `corpus` before `before`, with `globalFrequency` as the prior. */
export function createQueryTerm(
  corpus: BackgroundCorpus,
  docIds: Int32Array,
  before: number,
  globalFrequency?: number,
): QueryTerm {
  const { weight, answerCount } = corpus.aggregateDocuments(docIds, before);
  const { documentCount, totalWeight } = corpus.getStats(before);
  const effectiveCount = weight && (documentCount * weight) / totalWeight;
  const documentFrequency =
    globalFrequency === undefined
      ? (effectiveCount + 1) / (documentCount + 100)
      : (effectiveCount + GLOBAL_FREQUENCY_PRIOR_WEIGHT * globalFrequency) /
        (documentCount + GLOBAL_FREQUENCY_PRIOR_WEIGHT);
  const idf = -Math.log(Math.min(documentFrequency, 0.95) + 0.0005);
  return { docIds, documentFrequency, idf, answerCount, bit: NO_BIT };
}

export function createTagTerm(
  siteIndex: SiteIndex,
  corpus: BackgroundCorpus,
  tag: string,
  before: number,
  docIds = siteIndex.questions.byTag.get(tag),
): TagTerm {
  return { tag, ...createQueryTerm(corpus, docIds, before, siteIndex.getGlobalTagFrequency(tag)) };
}

/** A term-at-a-time accumulator of each document's similarity to one question. Its buffers are reused across questions. */
export class SimilarityScores {
  /** Two views of the same interleaved records, so that reading a document touches one cache line. */
  scores = new Float32Array(0);
  termMasks = new Int32Array(0);
  /** The combined score by doc id, from 0 (no term in common) to `SCORE_BIN_COUNT − 1` (the question's self-score). */
  quantizedScores = new Uint8Array(0);
  /** The question's similarity to itself, by field. */
  readonly selfScores = new Float64Array(3);
  /** `quantizedScores` before rounding. */
  #scaledScores = new Float32Array(0);
  #quantizationScale = 0;

  /** Scores the documents in the filter's ranges. A field's score is the summed IDF of the matching terms × its norm. */
  scoreDocuments(
    termsByField: readonly (readonly QueryTerm[])[],
    normsByField: readonly (readonly number[])[],
    { documentCount, ranges }: DocIdFilter,
  ): void {
    if (documentCount > this.quantizedScores.length) {
      this.quantizedScores = new Uint8Array(Math.ceil(1.1 * documentCount));
      this.#scaledScores = new Float32Array(this.quantizedScores.length);
      this.scores = new Float32Array(RECORD_SIZE * this.quantizedScores.length);
      this.termMasks = new Int32Array(this.scores.buffer);
    }
    for (const [start, end] of ranges) this.termMasks.fill(0, RECORD_SIZE * start, RECORD_SIZE * end);
    for (const [field, terms] of termsByField.entries()) {
      this.selfScores[field] = terms.reduce((sum, { idf }) => sum + idf / Math.sqrt(terms.length), 0);
      for (const term of terms) this.#accumulateTerm(field, term, normsByField[field]!);
    }
    this.#quantizationScale = (SCORE_BIN_COUNT - 1) / (combineFieldScores(Float32Array.from(this.selfScores), 0) || 1);
    for (const [start, end] of ranges) this.#quantizeRange(start, end);
  }

  /** Adds a term that belongs to no field: sets its bit, and adds `weight` × norm to the combined score only. */
  addAuxiliaryTerm({ docIds, bit }: QueryTerm, weight: number, norms: readonly number[]): void {
    const { termMasks, quantizedScores } = this;
    const scaledScores = this.#scaledScores;
    const scaledWeight = weight * this.#quantizationScale;
    for (let index = 0; index < docIds.length; index++) {
      const docId = docIds[index]!;
      termMasks[RECORD_SIZE * docId + TERM_MASK_OFFSET]! |= 1 << bit;
      scaledScores[docId]! += scaledWeight * norms[docId]!;
      quantizedScores[docId] = quantizeScore(scaledScores[docId]!);
    }
  }

  hasTerm(docId: number, { bit }: QueryTerm): boolean {
    return (this.termMasks[RECORD_SIZE * docId + TERM_MASK_OFFSET]! & (1 << bit)) !== 0;
  }

  getScore(field: Field, docId: number): number {
    return this.scores[RECORD_SIZE * docId + field]!;
  }

  #accumulateTerm(field: number, { docIds, bit, idf }: QueryTerm, norms: readonly number[]): void {
    const { scores, termMasks } = this;
    const flag = bit === NO_BIT ? 0 : 1 << bit;
    for (let index = 0; index < docIds.length; index++) {
      const docId = docIds[index]!;
      scores[RECORD_SIZE * docId + field]! += idf * norms[docId]!;
      termMasks[RECORD_SIZE * docId + TERM_MASK_OFFSET]! |= flag;
    }
  }

  #quantizeRange(start: number, end: number): void {
    const { scores, quantizedScores } = this;
    const scaledScores = this.#scaledScores;
    const scale = this.#quantizationScale;
    for (let docId = start; docId < end; docId++) {
      const scaledScore = combineFieldScores(scores, RECORD_SIZE * docId) * scale;
      scaledScores[docId] = scaledScore;
      quantizedScores[docId] = quantizeScore(scaledScore);
    }
  }
}

function combineFieldScores(scores: Float32Array, offset: number): number {
  return scores[offset + TAGS_FIELD]! + TEXT_WEIGHT * (scores[offset + TITLE_FIELD]! + scores[offset + BODY_FIELD]!);
}

function quantizeScore(scaledScore: number): number {
  return scaledScore < SCORE_BIN_COUNT - 1 ? Math.ceil(scaledScore) : SCORE_BIN_COUNT - 1;
}

/**
 * Aggregates the roughly `NEIGHBOR_COUNT` most similar documents of `corpus`: their mean answer count, and for each tag
 * the similarity-weighted fraction of them that have it, in descending order.
 */
export function aggregateNeighbors(
  { quantizedScores }: SimilarityScores,
  questions: QuestionIndex,
  corpus: BackgroundCorpus,
  before: number,
): { answerCount: WeightedMean; tagFractions: [tag: string, fraction: number][] } {
  const histogram = corpus.computeScoreHistogram(quantizedScores, before);
  const targetFraction = NEIGHBOR_COUNT / corpus.getStats(before).documentCount;
  let minScore = SCORE_BIN_COUNT;
  for (let fraction = 0; minScore > 1 && fraction < targetFraction;) fraction += histogram[--minScore]!;

  const answerCount = new WeightedMean();
  const weightByTag = new Map<string, number>();
  let totalWeight = 0;
  for (const docId of corpus.filterByScore(minScore, quantizedScores, before)) {
    const weight = quantizedScores[docId]! ** 2;
    totalWeight += weight;
    for (const tag of questions.getTags(docId)) weightByTag.set(tag, (weightByTag.get(tag) ?? 0) + weight);
    if (questions.timestamps[docId]! < before - ANSWER_WINDOW) answerCount.add(questions.answerCounts[docId]!);
  }
  const sorted = [...weightByTag].sort(
    ([tagA, weightA], [tagB, weightB]) => weightB - weightA || (tagA < tagB ? -1 : 1),
  );
  return { answerCount, tagFractions: sorted.map(([tag, weight]) => [tag, weight / totalWeight]) };
}

/**
 * Returns a [score bin, bandwidth] matrix of exponential kernel weights, each kernel with a mean of about 1 over
 * `corpus`. The kernels decay with similarity rank instead of score, which makes them comparable across sites.
 */
export function buildRankKernels(
  { quantizedScores }: SimilarityScores,
  corpus: BackgroundCorpus,
  before: number,
): Float32Array {
  const histogram = corpus.computeScoreHistogram(quantizedScores, before);
  const kernelCount = KERNEL_BANDWIDTHS.length;
  const kernels = new Float32Array(SCORE_BIN_COUNT * kernelCount);
  KERNEL_BANDWIDTHS.forEach((baseBandwidth, kernel) => {
    const bandwidth = baseBandwidth + 3 / corpus.getStats(before).documentCount;
    let cumulativeFraction = 0;
    let mean = 0;
    for (let bin = SCORE_BIN_COUNT - 1; bin > 0; bin--) {
      const fraction = histogram[bin]!;
      // The mean of exp(−rank / bandwidth) over the ranks in this bin.
      const binSpan = fraction / bandwidth + 1e-9;
      const weight = (Math.exp(-cumulativeFraction / bandwidth) * -Math.expm1(-binSpan)) / binSpan;
      kernels[bin * kernelCount + kernel] = weight;
      mean += weight * fraction;
      cumulativeFraction += fraction;
    }
    for (let bin = 1; bin < SCORE_BIN_COUNT; bin++) kernels[bin * kernelCount + kernel]! /= mean + 0.1 * bandwidth;
  });
  return kernels;
}
