import { lowerBound } from '../../core/collections.ts';
import { DAY } from '../../core/time.ts';
import { matchesWildcard } from '../../domain/rules.ts';
import { ANSWER_WINDOW, type Coverage } from '../../store/posts/corpus.ts';
import { BlockSet } from './doc-id-filter.ts';
import { ATTRIBUTE_NAMES, type QuestionIndex } from './question-index.ts';
import { ActivityHistogram, WeightedMean } from './statistics.ts';

/** Similarity scores are quantized to one byte. */
export const SCORE_BIN_COUNT = 256;
/** Bounds on the number of newest documents that `CorpusStats` is computed from. Below the minimum, none is sampled. */
const MAX_STATS_SAMPLE_SIZE = 1000;
const MIN_STATS_SAMPLE_SIZE = 20;
/** Inter-arrival times above this quantile are dropped: they are outages, or gaps between stored periods. */
const GAP_TRIM_QUANTILE = 0.98;
/** An attribute with a smaller standard deviation is treated as missing. */
const MIN_STANDARD_DEVIATION = 0.03;
/** On a large corpus, `CorpusStats` is recomputed once per this many documents. */
const STATS_REFRESH_INTERVAL = 64;

/** Aggregates over the corpus. A value is NaN if the sample is too small. */
interface CorpusStats {
  questionsPerDay: number;
  meanAnswerCount: number;
  activity: ActivityHistogram;
  /** In the order of `ATTRIBUTE_NAMES`. */
  attributes: { mean: number; standardDeviation: number }[];
}

/** The aggregates at one timestamp, with the number and the summed weight of the earlier documents. */
export type CorpusStatsSnapshot = CorpusStats & { documentCount: number; totalWeight: number };

/**
 * An unbiased sample of a site's questions: those from completely stored periods. Every denominator comes from it.
 * The other documents were fetched because a subscriber answered them, and would add selection bias.
 * A method that takes `before` considers only the documents created before that timestamp.
 */
export class BackgroundCorpus {
  readonly blocks = new BlockSet();
  readonly #questions: QuestionIndex;
  readonly #isEligible: (docId: number) => boolean;
  /** Infinity for a document that is not included. */
  #timestampByDocId = new Float64Array(0);
  /** Parallel arrays over the included documents, oldest first. */
  #docIds: number[] = [];
  #timestamps: number[] = [];
  #weightPrefixSums = [0];
  #ineligibleDocIds: number[] = [];
  #cachedStats: { documentCount: number; stats: CorpusStats } | undefined;

  constructor(questions: QuestionIndex, isEligible: (docId: number) => boolean) {
    this.#questions = questions;
    this.#isEligible = isEligible;
  }

  /** Includes the eligible `docIds`, and any earlier ones that have since become eligible. */
  addDocuments(docIds: readonly number[]): void {
    const { timestamps, questionIds, weights, size } = this.#questions;
    const candidates = this.#ineligibleDocIds.concat(docIds);
    const compareByTime = (a: number, b: number): number =>
      timestamps[a]! - timestamps[b]! || questionIds[a]! - questionIds[b]!;
    let eligibleDocIds = candidates.filter(this.#isEligible).sort(compareByTime);
    this.#ineligibleDocIds = candidates.filter((docId) => !this.#isEligible(docId));
    if (eligibleDocIds.length === 0) return;
    this.blocks.add(eligibleDocIds);

    if (this.#docIds.length > 0 && compareByTime(eligibleDocIds[0]!, this.#docIds.at(-1)!) < 0) {
      eligibleDocIds = this.#docIds.concat(eligibleDocIds).sort(compareByTime);
      [this.#docIds, this.#timestamps, this.#weightPrefixSums, this.#cachedStats] = [[], [], [0], undefined];
    }
    if (size > this.#timestampByDocId.length) {
      const resized = new Float64Array(Math.ceil(1.1 * size)).fill(Number.POSITIVE_INFINITY);
      resized.set(this.#timestampByDocId);
      this.#timestampByDocId = resized;
    }
    for (const docId of eligibleDocIds) {
      this.#timestampByDocId[docId] = timestamps[docId]!;
      this.#docIds.push(docId);
      this.#timestamps.push(timestamps[docId]!);
      this.#weightPrefixSums.push(this.#weightPrefixSums.at(-1)! + weights[docId]!);
    }
  }

  includes(docId: number, before: number): boolean {
    return docId < this.#timestampByDocId.length && this.#timestampByDocId[docId]! < before;
  }

  /**
   * Aggregates the included elements of the ascending `docIds`: their total weight, and the mean answer count of
   * those whose `ANSWER_WINDOW` has elapsed.
   */
  aggregateDocuments(docIds: Int32Array, before: number): { weight: number; answerCount: WeightedMean } {
    const { weights, answerCounts } = this.#questions;
    const timestampByDocId = this.#timestampByDocId;
    const finalizedBefore = before - ANSWER_WINDOW;
    let weight = 0;
    let answerSum = 0;
    let finalizedCount = 0;
    for (let index = 0; index < docIds.length && docIds[index]! < timestampByDocId.length; index++) {
      const docId = docIds[index]!;
      const timestamp = timestampByDocId[docId]!;
      if (timestamp >= before) continue;
      weight += weights[docId]!;
      if (timestamp >= finalizedBefore || Number.isNaN(answerCounts[docId])) continue;
      answerSum += answerCounts[docId]!;
      finalizedCount++;
    }
    return { weight, answerCount: new WeightedMean(answerSum, finalizedCount) };
  }

  /** Returns the fraction of the corpus's weight in each score bin. `quantizedScores` is indexed by doc id. */
  computeScoreHistogram(quantizedScores: Uint8Array, before: number): Float64Array {
    const { weights } = this.#questions;
    const docIds = this.#docIds;
    const count = lowerBound(this.#timestamps, before);
    const histogram = new Float64Array(SCORE_BIN_COUNT);
    for (let index = 0; index < count; index++)
      histogram[quantizedScores[docIds[index]!]!]! += weights[docIds[index]!]!;
    return histogram.map((sum) => sum / this.#weightPrefixSums[count]!);
  }

  /** Returns the doc ids whose value in `quantizedScores` is at least `minScore`. */
  filterByScore(minScore: number, quantizedScores: Uint8Array, before: number): number[] {
    const docIds = this.#docIds;
    const count = lowerBound(this.#timestamps, before);
    const matches: number[] = [];
    for (let index = 0; index < count; index++)
      if (quantizedScores[docIds[index]!]! >= minScore) matches.push(docIds[index]!);
    return matches;
  }

  /** Returns the creation time of the newest document, or 0 if there is none. */
  getLatestTimestamp(before: number): number {
    return this.#timestamps[lowerBound(this.#timestamps, before) - 1] ?? 0;
  }

  getStats(before: number): CorpusStatsSnapshot {
    const documentCount = lowerBound(this.#timestamps, before);
    const roundedCount =
      documentCount < 4 * STATS_REFRESH_INTERVAL
        ? documentCount
        : documentCount - (documentCount % STATS_REFRESH_INTERVAL);
    if (this.#cachedStats?.documentCount !== roundedCount) {
      this.#cachedStats = { documentCount: roundedCount, stats: this.#computeStats(roundedCount) };
    }
    return { ...this.#cachedStats.stats, documentCount, totalWeight: this.#weightPrefixSums[documentCount]! };
  }

  /** Computes the aggregates as they were when the corpus held its `documentCount` oldest documents. */
  #computeStats(documentCount: number): CorpusStats {
    const { answerCounts, attributes } = this.#questions;
    const start =
      documentCount < MIN_STATS_SAMPLE_SIZE ? documentCount : Math.max(0, documentCount - MAX_STATS_SAMPLE_SIZE);
    const sample = this.#docIds.slice(start, documentCount);
    const timestamps = this.#timestamps.slice(start, documentCount);
    const computeMean = (docIds: readonly number[], getValue: (docId: number) => number): number => {
      const mean = new WeightedMean();
      for (const docId of docIds) mean.add(getValue(docId));
      return mean.value;
    };

    const activity = new ActivityHistogram();
    if (timestamps.at(-1)! - timestamps[0]! > 3 * DAY) for (const timestamp of timestamps) activity.add(timestamp, 1);
    const gaps = Float64Array.from(timestamps.slice(1), (timestamp, index) => timestamp - timestamps[index]!).sort();
    const trimmedGaps = gaps.subarray(0, GAP_TRIM_QUANTILE * gaps.length);
    const finalizedDocIds = this.#docIds.slice(0, lowerBound(this.#timestamps, timestamps.at(-1)! - ANSWER_WINDOW));
    return {
      activity,
      questionsPerDay: DAY / Math.max(trimmedGaps.reduce((sum, gap) => sum + gap, 0) / trimmedGaps.length, 1),
      meanAnswerCount: computeMean(finalizedDocIds, (docId) => answerCounts[docId]!),
      attributes: ATTRIBUTE_NAMES.map((_, column) => {
        const getValue = (docId: number): number => attributes[docId * ATTRIBUTE_NAMES.length + column]!;
        const mean = computeMean(sample, getValue);
        const standardDeviation = Math.sqrt(computeMean(sample, (docId) => (getValue(docId) - mean) ** 2));
        return { mean, standardDeviation: standardDeviation < MIN_STANDARD_DEVIATION ? Number.NaN : standardDeviation };
      }),
    };
  }
}

/** Selects a corpus's questions: those in a period that is stored for all tags, the imported ones, or both. */
type CorpusKind = 'site-wide' | 'imported' | 'union';

/** A site's newest stored questions, and the background corpora over them. Only histories use older documents. */
export class RecentQuestionWindow {
  readonly #questions: QuestionIndex;
  readonly #questionIds = new Set<number>();
  readonly #corpora = new Map<CorpusKind, BackgroundCorpus>();
  #coverage: readonly Coverage[] = [];

  constructor(questions: QuestionIndex) {
    this.#questions = questions;
  }

  get size(): number {
    return this.#questionIds.size;
  }

  /** Adds `questionIds`, which must be indexed, and replaces the `coverage`. Returns false if neither has changed. */
  addQuestions(questionIds: readonly number[], coverage: readonly Coverage[]): boolean {
    if (questionIds.length === 0 && JSON.stringify(coverage) === JSON.stringify(this.#coverage)) return false;
    this.#coverage = coverage;
    const newIds = questionIds.filter((id) => !this.#questionIds.has(id));
    for (const id of newIds) this.#questionIds.add(id);
    for (const corpus of this.#corpora.values()) corpus.addDocuments(this.#getDocIds(newIds));
    return true;
  }

  /** Must be called after a question is reindexed under a new doc id. */
  invalidateCorpora(): void {
    this.#corpora.clear();
  }

  /** Returns the corpus for a question with `tags`. A tag-filtered import is an unbiased sample only for its own tags. */
  selectCorpus(tags: readonly string[]): BackgroundCorpus {
    const matchesImportFilter = this.#coverage.some((period) =>
      period.tags?.some((pattern) => tags.some((tag) => matchesWildcard(tag, pattern))),
    );
    return this.#getCorpus(matchesImportFilter ? 'union' : 'site-wide');
  }

  /** Returns the latest timestamp before `before` up to which all users' answers are stored; 0 without an import. */
  getImportedUntil(before: number): number {
    return this.#getCorpus('imported').getLatestTimestamp(before);
  }

  /** Returns up to `limit` of the newest doc ids of `tag`, oldest first, from the gapless period that ends at `before`. */
  listRecentDocIds(tag: string, before: number, limit: number): number[] {
    let coveredSince = before;
    for (const { since, until, tags } of this.#coverage.toSorted((a, b) => b.until - a.until)) {
      if (until >= coveredSince - 1 && (tags === null || tags.includes(tag)))
        coveredSince = Math.min(coveredSince, since);
    }
    const { timestamps, byTag } = this.#questions;
    const corpus = this.selectCorpus([tag]);
    const docIds = byTag
      .get(tag)
      .filter((docId) => corpus.includes(docId, before) && timestamps[docId]! >= coveredSince);
    return [...docIds].sort((a, b) => timestamps[a]! - timestamps[b]!).slice(-limit);
  }

  #getCorpus(kind: CorpusKind): BackgroundCorpus {
    return this.#corpora.getOrInsertComputed(kind, () => {
      const { timestamps, isImported } = this.#questions;
      const isCovered = (timestamp: number): boolean =>
        this.#coverage.some(({ since, until, tags }) => tags === null && since <= timestamp && timestamp <= until);
      const corpus = new BackgroundCorpus(
        this.#questions,
        (docId) =>
          (kind !== 'site-wide' && isImported[docId]) || (kind !== 'imported' && isCovered(timestamps[docId]!)),
      );
      corpus.addDocuments(this.#getDocIds([...this.#questionIds]));
      return corpus;
    });
  }

  #getDocIds(questionIds: readonly number[]): number[] {
    return questionIds.map((id) => this.#questions.getDocId(id)!);
  }
}
