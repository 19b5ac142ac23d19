import { Random } from '../../src/ranking/random.ts';
import { generateExamples } from './examples.ts';
import {
  createFold,
  DATASET_NAMES,
  DATASETS,
  type DatasetName,
  type Datasets,
  type Fold,
  pretrainModels,
} from './folds.ts';
import type { WeightedExamples } from './network.ts';
import { type DeploymentScenario, SCENARIOS } from './scenarios.ts';
import { sampleTrainingUsers } from './user-sample.ts';

const { oldDump: BASE_SCENARIO, ...OTHER_SCENARIOS } = SCENARIOS;
const PRETRAINED_SCENARIO: DeploymentScenario = { ...SCENARIOS.polling, models: 'both', userFraction: 0.4 };
/** The pretrained models are used on this many of each dataset's latest folds, and are fitted on earlier posts. */
const PRETRAINED_FOLD_COUNT = 2;
/** Upweights the scenarios with a dump and both models, which have the most informative features. */
const FULL_DATA_WEIGHT = 2;
const LARGE_FOLD_QUESTION_COUNT = 2000;

interface FoldExamples {
  datasetName: DatasetName;
  foldOffset: number;
  fold: Fold;
  /** One per scenario, starting with `SCENARIOS.oldDump`. */
  exampleSets: WeightedExamples[];
}

/** Returns the base scenario and others in round-robin order: three for a large fold, and six for a small one. */
function selectScenarios({ split }: Fold, foldOffset: number): DeploymentScenario[] {
  const scenarios: DeploymentScenario[] = Object.values(OTHER_SCENARIOS);
  const count = split.test.length > LARGE_FOLD_QUESTION_COUNT ? 3 : 6;
  return [
    BASE_SCENARIO,
    ...Array.from({ length: count }, (_, index) => scenarios[(foldOffset * count + index) % scenarios.length]!),
  ];
}

/** Yields the training examples of each fold of each dataset. */
export async function* generateTrainingSet(datasets: Datasets): AsyncGenerator<FoldExamples> {
  const pretrainedModels = await pretrainModels(datasets, PRETRAINED_FOLD_COUNT);
  for (const datasetName of DATASET_NAMES) {
    const { foldOffsets, weight } = DATASETS[datasetName];
    for (const foldOffset of foldOffsets) {
      const fold = await createFold(datasets[datasetName], foldOffset);
      const runs = selectScenarios(fold, foldOffset).map((scenario) => ({ scenario, models: fold.models }));
      // This includes the other sites, which are as out-of-distribution for these models as most of Stack Overflow.
      if (foldOffset <= PRETRAINED_FOLD_COUNT) runs.push({ scenario: PRETRAINED_SCENARIO, models: pretrainedModels });
      const random = new Random(foldOffset);
      const exampleSets: WeightedExamples[] = [];
      for (const { scenario, models } of runs) {
        const userSample = sampleTrainingUsers(fold.split, scenario, random);
        const examples = await generateExamples({ ...fold, models }, scenario, userSample, random);
        const hasFullData = scenario.dump !== 'none' && scenario.models === 'both';
        exampleSets.push({ ...examples, weight: weight * (hasFullData ? FULL_DATA_WEIGHT : 1) });
      }
      yield { datasetName, foldOffset, fold, exampleSets };
    }
  }
}
