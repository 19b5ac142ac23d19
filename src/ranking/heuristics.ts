// Rules that override the ranker on inputs that its training data does not represent.
import { getTotalWeight, type PairContext } from './features/pair-context.ts';
import type { QuestionContext } from './features/question-context.ts';
import type { QueryTerm } from './features/similarity.ts';
import { ACTIVITY_HALF_LIFE_DAYS } from './index/interaction-history.ts';
import { computeDecay } from './index/statistics.ts';
import { FALLBACK_RANKER, type RankingModel } from './ranker.ts';

/** A shifted tag has a frequency above `MIN_SHIFTED_FREQUENCY` and `MIN_SHIFT_RATIO` × its training frequency. */
const MIN_SHIFTED_FREQUENCY = 0.1;
const MIN_SHIFT_RATIO = 8;
/** An expert is an outlier if their posts cover more than this fraction of the background corpus. */
const OUTLIER_CORPUS_FRACTION = 0.4;

/** The score floor estimates an expert's answer rate at this half-life. */
const RATE_HALF_LIFE_DAYS = 60;
/** Corrects the observed answer rate for regression to the mean. */
const RATE_DISCOUNT = 0.7;
/** The floor decays at this half-life while the expert's history is not refreshed. */
const STALENESS_HALF_LIFE_DAYS = 14;
const MAX_SCORE_FLOOR = 0.5;

/**
 * Returns true if a tag of the question is far more frequent on the site than in the models' training data.
 * PMF and HaFMRank would score such a common tag as a rare match, so their scores must be treated as missing.
 */
export function hasDistributionShift({ tags, models }: QuestionContext): boolean {
  const getTrainingFrequency = (tag: string): number => models?.tagFrequencies.find(([name]) => name === tag)?.[1] ?? 0;
  return tags.some(
    ({ tag, documentFrequency }) =>
      documentFrequency > Math.max(MIN_SHIFTED_FREQUENCY, MIN_SHIFT_RATIO * getTrainingFrequency(tag)),
  );
}

/**
 * Returns a lower confidence bound of a term's frequency in an expert's posts divided by its frequency on the site.
 * `termWeight` is the weight of the posts with the term, and `totalWeight` that of all posts. One post gives 0.
 */
export function computeLiftLowerBound(
  termWeight: number,
  totalWeight: number,
  { documentFrequency }: QueryTerm,
): number {
  return termWeight > 1 ? (Math.sqrt(termWeight) - 1) ** 2 / (totalWeight * documentFrequency) : 0;
}

/**
 * Returns a minimum score per expert: a conservative estimate of the fraction of a tag's questions that they answer,
 * maximized over the question's tags. Without it the ranker underestimates expertise in a large site's rare tags.
 */
export function computeScoreFloors({ context, batch, workspace }: PairContext): Float32Array {
  const { aggregates, staleDays } = workspace;
  const answerCounts = workspace.decayedAnswerCounts[ACTIVITY_HALF_LIFE_DAYS.indexOf(RATE_HALF_LIFE_DAYS)]!;
  const totalWeights = batch.getColumn(getTotalWeight);
  const floors = new Float32Array(batch.size);
  for (let expertIndex = 0; expertIndex < floors.length; expertIndex++) {
    let lift = 0;
    for (const tag of context.tags) {
      lift = Math.max(
        lift,
        computeLiftLowerBound(aggregates.termWeights[tag.bit]![expertIndex]!, totalWeights[expertIndex]!, tag),
      );
    }
    if (lift === 0) continue;
    const answersPerDay = (answerCounts[expertIndex]! * Math.LN2) / RATE_HALF_LIFE_DAYS;
    const answeredFraction = (RATE_DISCOUNT * lift * answersPerDay) / context.corpusStats.questionsPerDay || 0;
    // The estimate can exceed 1 after a site's traffic falls. Soft clipping bounds it and preserves its order.
    const clippedFraction = answeredFraction / Math.sqrt(1 + (answeredFraction / MAX_SCORE_FLOOR) ** 2);
    floors[expertIndex] = clippedFraction * computeDecay(staleDays[expertIndex]! / STALENESS_HALF_LIFE_DAYS);
  }
  return floors;
}

/** Returns the indices of the experts whose posts exceed `OUTLIER_CORPUS_FRACTION`, as happens on a nearly empty site. */
function findOutlierExperts({ context, batch }: PairContext): number[] {
  const threshold = OUTLIER_CORPUS_FRACTION * context.corpusStats.documentCount;
  if (batch.maxPostCount <= threshold) return [];
  const isInCorpus = (docId: number): boolean => context.corpus.includes(docId, context.question.createdAt);
  return batch.experts.flatMap(({ history, stats: { postCount } }, index) =>
    postCount > threshold && history.docIds.subarray(0, postCount).filter(isInCorpus).length > threshold ? index : [],
  );
}

/**
 * Returns the predictions of `ranker` for `features`, the feature matrix of `pairs`, with three overrides: outliers
 * get the fallback ranker's score, no score is below its floor, and an expert with no posts and no interests gets 0.
 */
export async function predictWithHeuristics(
  ranker: RankingModel,
  pairs: PairContext,
  features: Float32Array,
): Promise<Float32Array> {
  // `pairs` is invalid after the first `await`, and `ranker` overwrites `features`.
  const { experts } = pairs.batch;
  const floors = computeScoreFloors(pairs);
  const outlierIndices = findOutlierExperts(pairs);
  const fallbackScores = outlierIndices.length > 0 ? await FALLBACK_RANKER.predict(features) : undefined;
  const scores = await ranker.predict(features);
  for (const index of outlierIndices) scores[index] = fallbackScores![index]!;
  for (let index = 0; index < scores.length; index++) {
    const { stats, interests } = experts[index]!;
    scores[index] = stats.postCount === 0 && interests.length === 0 ? 0 : Math.max(scores[index]!, floors[index]!);
  }
  return scores;
}
