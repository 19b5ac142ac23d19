import { Random } from '../ranking/random.ts';
import type { TemporalSplit } from './temporal-split.ts';

/** One row per test question of a split, one column per expert. Higher is better. */
export type ScoreMatrix = readonly ArrayLike<number>[];

export const METRIC_NAMES = [
  'recall@5%',
  'recall@2.5%',
  'MRR',
  'P@1',
  'best-answerer MRR',
  'nDCG',
  'unanswered',
] as const;
export type MetricName = (typeof METRIC_NAMES)[number];

/** Each metric's value per expert or per question. The order does not depend on the scores, so samples can be paired. */
export type MetricSamples = Record<MetricName, number[]>;

export interface EvaluationUser {
  expertIndex: number;
  /** Indices of the test questions that the expert answered. */
  answeredIndices: Set<number>;
}

const PICKS_PER_WINDOW = 5;
const MIN_TEST_ANSWERS = 3;
const MIN_NDCG_ANSWERERS = 3;
const CANDIDATE_COUNT = 15;

export function computeMean(samples: readonly number[]): number {
  return samples.reduce((sum, value) => sum + value, 0) / samples.length;
}

/**
 * Returns the half-width of the 95% confidence interval of the mean of `samples`, or of their paired difference from
 * `baseline`. Returns NaN for fewer than two samples.
 */
export function computeConfidenceHalfWidth(samples: readonly number[], baseline?: readonly number[]): number {
  const differences = samples.map((value, index) => value - (baseline?.[index] ?? 0));
  const mean = computeMean(differences);
  return 1.96 * Math.sqrt(computeMean(differences.map((value) => (value - mean) ** 2)) / (differences.length - 1));
}

/** Returns a comparator that orders indices of `scores` by descending score, and breaks ties at random. */
function createScoreComparator(scores: ArrayLike<number>, random: Random): (a: number, b: number) => number {
  const tieBreakers = new Float64Array(scores.length);
  for (let index = 0; index < tieBreakers.length; index++) tieBreakers[index] = random.next();
  return (a, b) => scores[b]! - scores[a]! || tieBreakers[a]! - tieBreakers[b]! || a - b;
}

/** Returns the top `limit` of `items` by descending score, without a full sort. Ties are broken at random. */
export function selectTopK(
  items: readonly number[],
  getScore: (item: number) => number,
  random: Random,
  limit = items.length,
): number[] {
  const compareIndices = createScoreComparator(items.map(getScore), random);
  let topIndices: number[] = [];
  let cutoffIndex: number | undefined;
  for (let index = 0; index < items.length; index++) {
    if (cutoffIndex !== undefined && compareIndices(index, cutoffIndex) > 0) continue;
    if (topIndices.push(index) < 2 * limit) continue;
    topIndices = topIndices.sort(compareIndices).slice(0, limit);
    cutoffIndex = topIndices.at(-1);
  }
  return topIndices
    .sort(compareIndices)
    .slice(0, limit)
    .map((index) => items[index]!);
}

/** Returns the experts who answered at least `minAnswerCount` test questions. */
export function listEvaluationUsers(split: TemporalSplit, minAnswerCount = MIN_TEST_ANSWERS): EvaluationUser[] {
  const users = split.expertIds.map((_, expertIndex) => ({ expertIndex, answeredIndices: new Set<number>() }));
  split.votes.forEach((votesByExpert, questionIndex) => {
    for (const expertIndex of votesByExpert.keys()) users[expertIndex]!.answeredIndices.add(questionIndex);
  });
  return users.filter(({ answeredIndices }) => answeredIndices.size >= minAnswerCount);
}

/** Returns the indices of the expert's top 5 of every `windowSize` consecutive test questions. */
export function selectPicks(scores: ScoreMatrix, expertIndex: number, windowSize: number, random: Random): number[] {
  const pickedIndices: number[] = [];
  for (let start = 0; start < scores.length; start += windowSize) {
    const windowIndices: number[] = [];
    for (let index = start; index < Math.min(start + windowSize, scores.length); index++) windowIndices.push(index);
    const pickCount = Math.round((windowIndices.length * PICKS_PER_WINDOW) / windowSize);
    pickedIndices.push(...selectTopK(windowIndices, (index) => scores[index]![expertIndex]!, random, pickCount));
  }
  return pickedIndices;
}

export function computeRecall(answeredIndices: ReadonlySet<number>, pickedIndices: readonly number[]): number {
  return pickedIndices.filter((index) => answeredIndices.has(index)).length / answeredIndices.size;
}

/** Returns the share of the test questions at `pickedIndices` that no user answered. */
export function computeUnansweredRate(split: TemporalSplit, pickedIndices: readonly number[]): number {
  return computeMean(pickedIndices.map((index) => Number(!split.hasAnswer[index])));
}

function computeDcg(gains: readonly number[]): number {
  return gains.reduce((sum, gain, rank) => sum + gain / Math.log2(rank + 2), 0);
}

/** Returns the expert indices in `answerers`, padded to `CANDIDATE_COUNT` with uniformly sampled negatives. */
function sampleCandidates(answerers: Iterable<number>, expertCount: number, random: Random): Set<number> {
  const candidates = new Set(answerers);
  while (candidates.size < Math.min(CANDIDATE_COUNT, expertCount)) candidates.add(random.nextInt(expertCount));
  return candidates;
}

/**
 * Evaluates `scores` on the test questions of `split`.
 *
 * Per evaluation user:
 * - recall@5%, recall@2.5%: recall of their answered questions in their top 5 of every 100, or of every 200.
 * - unanswered: the share of their top 5 of every 100 that has no answer.
 *
 * Per question:
 * - MRR: the reciprocal rank, among all experts, of the top-ranked actual answerer.
 * - P@1, best-answerer MRR: from the rank of the highest-voted answerer among 15 candidates. They need two or more
 *   answerers and a unique maximum.
 * - nDCG: over three or more actual answerers, with votes as gains.
 */
export function computeMetrics(split: TemporalSplit, scores: ScoreMatrix): MetricSamples {
  const tieRandom = new Random(1);
  const candidateRandom = new Random(2);
  const samples = Object.fromEntries(METRIC_NAMES.map((name) => [name, [] as number[]])) as MetricSamples;

  for (const { expertIndex, answeredIndices } of listEvaluationUsers(split)) {
    const pickedIndices = selectPicks(scores, expertIndex, 100, tieRandom);
    samples['recall@5%'].push(computeRecall(answeredIndices, pickedIndices));
    samples['recall@2.5%'].push(computeRecall(answeredIndices, selectPicks(scores, expertIndex, 200, tieRandom)));
    if (pickedIndices.length > 0) samples.unanswered.push(computeUnansweredRate(split, pickedIndices));
  }

  const expertIndices = [...split.expertIds.keys()];
  split.votes.forEach((votesByExpert, questionIndex) => {
    if (votesByExpert.size === 0) return;
    const compareExperts = createScoreComparator(scores[questionIndex]!, tieRandom);
    const answerers = [...votesByExpert.keys()].sort(compareExperts);
    samples.MRR.push(1 / expertIndices.filter((index) => compareExperts(index, answerers[0]!) <= 0).length);

    const [maxVotes = 0, secondVotes] = [...votesByExpert.values()].sort((a, b) => b - a);
    if (secondVotes !== undefined && secondVotes < maxVotes) {
      const candidates = sampleCandidates(votesByExpert.keys(), expertIndices.length, candidateRandom);
      const rank = 1 + [...candidates].sort(compareExperts).findIndex((index) => votesByExpert.get(index) === maxVotes);
      samples['P@1'].push(Number(rank === 1));
      samples['best-answerer MRR'].push(1 / rank);
    }
    if (votesByExpert.size >= MIN_NDCG_ANSWERERS && maxVotes > 0) {
      const gains = answerers.map((index) => Math.max(votesByExpert.get(index)!, 0));
      samples.nDCG.push(computeDcg(gains) / computeDcg(gains.toSorted((a, b) => b - a)));
    }
  });
  return samples;
}

/**
 * Returns the log ratio of an answered question's `probability` to the expert's `meanProbability`. On small samples it
 * is less noisy than recall.
 */
export function computeLogLift(probability: number, meanProbability: number): number {
  return Math.log(probability / meanProbability);
}
