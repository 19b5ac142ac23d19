import { packEmbeddings } from '../../../src/ranking/models/expert-model.ts';
import { gatherRows } from '../../../src/ranking/models/hafmrank/embedding-table.ts';
import { HafmRank } from '../../../src/ranking/models/hafmrank/hafmrank.ts';
import { pretrainEmbeddings, trainToRank } from '../../../src/ranking/models/hafmrank/ranking-objective.ts';
import type { TemporalSplit } from '../../../src/training/temporal-split.ts';
import { measureCpuTime, printRow, runBaseline } from './baseline.ts';

const EXPERT_COUNT = 10_000;
const QUESTION_COUNT = 100;
/** The fastest round is reported, as is the fastest of the baseline's four batch sizes. */
const ROUND_COUNT = 4;

export async function benchmarkScoring(split: TemporalSplit): Promise<void> {
  const pretrained = pretrainEmbeddings(split.train, { seed: 1 })!;
  const parameters = await trainToRank(pretrained, 1);
  const model = await HafmRank.fromParameters(parameters);
  const embeddings = await Promise.all(
    pretrained.histories.slice(0, 250).map((answered) => model.foldIn({ answered, asked: [], asOf: split.splitTime })),
  );
  const experts = packEmbeddings(
    model,
    Array.from({ length: EXPERT_COUNT }, (_, index) => embeddings[index % embeddings.length]!),
  );
  const questions = split.test
    .filter((question) => parameters.vocabulary.encodeFeatures(question))
    .slice(0, QUESTION_COUNT);

  const expectedScores = (await model.score(questions[0]!, experts))!;
  const secondsPerQuestion: number[] = [];
  for (let roundIndex = 0; roundIndex < ROUND_COUNT; roundIndex++) {
    const { seconds } = await measureCpuTime(async () => {
      for (const question of questions) await model.score(question, experts);
    });
    secondsPerQuestion.push(seconds / questions.length);
  }
  const stackowlSeconds = Math.min(...secondsPerQuestion);

  const featureIds = questions.flatMap((question) => [...parameters.vocabulary.encodeFeatures(question)!]);
  const weights = Object.entries(parameters.weights).map(([name, { source }]) => [
    name,
    'values' in source && source.values,
  ]);
  const inputFiles = {
    ...Object.fromEntries(weights),
    questions: gatherRows(parameters.featureTable, featureIds),
    experts,
  };
  const baseline = runBaseline(['hafmrank_scoring.py'], inputFiles);

  console.log(`HaFMRank, one question for ${EXPERT_COUNT} experts`);
  printRow('stackowl', stackowlSeconds, stackowlSeconds);
  for (const [name, baselineSeconds] of Object.entries(baseline.seconds)) {
    const maxDifference = Math.max(
      ...expectedScores.map((score, index) => Math.abs(score - baseline.arrays[name]![index]!)),
    );
    if (!(maxDifference < 1e-4))
      throw new Error(`PyTorch scores (${name}) differ from stackowl's by up to ${maxDifference}`);
    printRow(`PyTorch, ${name}`, baselineSeconds, stackowlSeconds);
  }
}
