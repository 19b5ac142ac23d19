import { computeServedScores } from '../../../src/evaluation/papers/protocol.ts';
import { computeRecencyWeight } from '../../../src/ranking/models/expert-model.ts';
import { HafmRank } from '../../../src/ranking/models/hafmrank/hafmrank.ts';
import { createWeights } from '../../../src/ranking/models/hafmrank/network.ts';
import {
  type HafmRankParameters,
  pretrainEmbeddings,
  trainToRank,
} from '../../../src/ranking/models/hafmrank/ranking-objective.ts';
import { computeMean, computeMetrics } from '../../../src/training/metrics.ts';
import type { TemporalSplit } from '../../../src/training/temporal-split.ts';
import { measureCpuTime, printRow, runBaseline } from './baseline.ts';

/** Both trainers use the same pretrained embeddings and hyperparameters. stackowl serves and evaluates both results. */
export async function benchmarkTraining(split: TemporalSplit): Promise<void> {
  const pretrained = pretrainEmbeddings(split.train, { seed: 1 })!;
  const questions = split.train.questions.filter((question) => pretrained.vocabulary.encodeFeatures(question));
  const indexByQuestionId = new Map(questions.map(({ id }, index) => [id, index]));
  const answerPairs = pretrained.histories.flatMap((history, userIndex) =>
    history
      .filter(({ question }) => indexByQuestionId.has(question.id))
      .flatMap(({ question }) => [indexByQuestionId.get(question.id)!, userIndex]),
  );
  const baseline = runBaseline(['hafmrank_training.py'], {
    features: pretrained.featureTable,
    users: pretrained.userTable,
    questions: Int32Array.from(questions.flatMap((question) => [...pretrained.vocabulary.encodeFeatures(question)!])),
    recency: Float32Array.from(questions, ({ createdAt }) => computeRecencyWeight(createdAt, split.splitTime)),
    answers: Int32Array.from(answerPairs),
  });
  const stackowlRun = await measureCpuTime(() => trainToRank(pretrained, 1));

  const formatRecall = async (parameters: HafmRankParameters): Promise<string> => {
    const scores = await computeServedScores(await HafmRank.fromParameters(parameters), split);
    return `recall@5% ${computeMean(computeMetrics(split, scores)['recall@5%']).toFixed(3)}`;
  };
  const baselineParameters: HafmRankParameters = {
    ...stackowlRun.result,
    featureTable: baseline.arrays.features!,
    meanUserEmbedding: baseline.arrays.meanUserEmbedding!,
    weights: createWeights((name) => baseline.arrays[name]!),
  };
  console.log(`Training HaFMRank on ${answerPairs.length / 2} answers`);
  printRow('stackowl', stackowlRun.seconds, stackowlRun.seconds, await formatRecall(stackowlRun.result));
  printRow(
    'PyTorch, factored',
    baseline.seconds.training!,
    stackowlRun.seconds,
    await formatRecall(baselineParameters),
  );
}
