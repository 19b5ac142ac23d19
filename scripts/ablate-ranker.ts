// Ablates each feature group: trains the ranker without it on the earlier folds of all four datasets, and evaluates on
// the two latest folds. The held-out test periods are not used.
//   node scripts/ablate-ranker.ts DIRECTORY

import { FEATURES } from '../src/ranking/features/feature-matrix.ts';
import { Random } from '../src/ranking/random.ts';
import { computeConfidenceHalfWidth, computeMean } from '../src/training/metrics.ts';
import { computeLosses, evaluateRanker } from './ranker-training/evaluate.ts';
import { type Examples, generateExamples } from './ranker-training/examples.ts';
import { readDatasets } from './ranker-training/folds.ts';
import { fitRanker, type WeightedExamples } from './ranker-training/network.ts';
import { type DeploymentScenario, SCENARIOS } from './ranker-training/scenarios.ts';
import { generateTrainingSet } from './ranker-training/training-set.ts';
import { createEvaluationSample } from './ranker-training/user-sample.ts';

const VALIDATION_FOLD_COUNT = 2;
const NEGATIVES_PER_USER = 700;
const SEED = 1;

const [directory] = process.argv.slice(2);
if (!directory) throw new Error('Missing argument: the DIRECTORY of the four datasets. See models/README.md.');

const trainingSets: WeightedExamples[] = [];
const validationSets: Record<'dump' | 'coldStart' | 'smallDatasets' | 'loss', Examples[]> = {
  dump: [],
  coldStart: [],
  smallDatasets: [],
  loss: [],
};
for await (const { datasetName, foldOffset, fold, exampleSets } of generateTrainingSet(await readDatasets(directory))) {
  const generateValidationSet = (scenario: DeploymentScenario): Promise<Examples> =>
    generateExamples(fold, scenario, createEvaluationSample(fold.split, NEGATIVES_PER_USER), new Random(SEED));
  if (foldOffset > VALIDATION_FOLD_COUNT) trainingSets.push(...exampleSets);
  else if (datasetName !== 'physics') validationSets.smallDatasets.push(await generateValidationSet(SCENARIOS.oldDump));
  else {
    validationSets.dump.push(await generateValidationSet(SCENARIOS.oldDump));
    validationSets.coldStart.push(await generateValidationSet(SCENARIOS.coldStart));
    validationSets.loss.push(exampleSets[0]!);
  }
}

/** Trains a ranker without `ablatedGroups`, and returns the samples of each validation metric. */
async function runAblation(ablatedGroups: string[]): Promise<Record<string, number[]>> {
  const ranker = await fitRanker(trainingSets, SEED, ablatedGroups);
  const { recalls, logLifts } = await evaluateRanker(ranker, validationSets.dump);
  return {
    'recall@5%': recalls,
    'log lift': logLifts,
    'log lift (cold start)': (await evaluateRanker(ranker, validationSets.coldStart)).logLifts,
    'log lift (small datasets)': (await evaluateRanker(ranker, validationSets.smallDatasets)).logLifts,
    loss: await computeLosses(ranker, validationSets.loss),
  };
}

const baselineMetrics = Object.entries(await runAblation([]));
const baselineMeans = baselineMetrics.map(([name, samples]) => `${name} ${computeMean(samples).toFixed(3)}`);
console.log(`all features: ${baselineMeans.join(', ')}`);
const singleGroupAblations = [...new Set(FEATURES.map(({ group }) => group))].map((group) => [group]);
for (const ablatedGroups of [...singleGroupAblations, ['pmf', 'hafmrank']]) {
  const metrics = await runAblation(ablatedGroups);
  const differences = baselineMetrics.map(([name, baselineSamples]) => {
    const difference = computeMean(metrics[name]!) - computeMean(baselineSamples);
    const halfWidth = computeConfidenceHalfWidth(metrics[name]!, baselineSamples);
    return `${name} ${difference.toFixed(3)} ± ${halfWidth.toFixed(3)}`;
  });
  console.log(`without ${ablatedGroups.join(' and ')}: ${differences.join(', ')}`);
}
