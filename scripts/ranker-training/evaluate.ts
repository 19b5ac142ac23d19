import type { RankingModel } from '../../src/ranking/ranker.ts';
import { computeLogLift, computeMean } from '../../src/training/metrics.ts';
import type { Examples } from './examples.ts';

const RECALL_CUTOFF = 0.05;

/** One value per user with a positive example. */
interface EvaluationResult {
  /** Recall@5%. */
  recalls: number[];
  logLifts: number[];
}

/** Evaluates `ranker` on sampled examples, with each negative weighted by the inverse of its sampling rate. */
export async function evaluateRanker(
  ranker: RankingModel,
  exampleSets: readonly Examples[],
): Promise<EvaluationResult> {
  const result: EvaluationResult = { recalls: [], logLifts: [] };
  for (const { features, userIndices, labels, samplingRates } of exampleSets) {
    const probabilities = await ranker.predict(features.slice());
    const getWeight = (row: number): number => (labels[row] ? 1 : 1 / samplingRates[row]!);
    for (const rows of Map.groupBy(userIndices.keys(), (row) => userIndices[row]).values()) {
      if (!rows.some((row) => labels[row])) continue;
      const totalWeight = rows.reduce((sum, row) => sum + getWeight(row), 0);
      const meanProbability = rows.reduce((sum, row) => sum + getWeight(row) * probabilities[row]!, 0) / totalWeight;
      const hits: number[] = [];
      const logLifts: number[] = [];
      let cumulativeWeight = 0;
      for (const row of rows.sort((a, b) => probabilities[b]! - probabilities[a]!)) {
        if (labels[row]) {
          hits.push(Number(cumulativeWeight < RECALL_CUTOFF * totalWeight));
          logLifts.push(computeLogLift(probabilities[row]!, meanProbability));
        }
        cumulativeWeight += getWeight(row);
      }
      result.recalls.push(computeMean(hits));
      result.logLifts.push(computeMean(logLifts));
    }
  }
  return result;
}

/**
 * Returns each example's logistic loss, scaled so that the mean is in nats per positive. Unlike the per-user metrics,
 * it depends on how scores compare across users.
 */
export async function computeLosses(ranker: RankingModel, exampleSets: readonly Examples[]): Promise<number[]> {
  const losses: number[] = [];
  for (const { features, labels, samplingRates } of exampleSets) {
    (await ranker.predict(features.slice())).forEach((probability, row) => {
      const sampledOdds = probability / (1 - probability) / samplingRates[row]!;
      losses.push(Math.log1p(labels[row] ? 1 / sampledOdds : sampledOdds));
    });
  }
  const positiveRate = computeMean(exampleSets.flatMap(({ labels }) => [...labels]));
  return losses.map((loss) => loss / positiveRate);
}
