// Rebuilds the bundled models from the four datasets that models/README.md lists.
//   node scripts/build-models.ts DIRECTORY
import { join } from 'node:path';
import { DEFAULT_SITE } from '../src/domain/site.ts';
import { BUNDLED_MODELS_DIRECTORY } from '../src/ranking/model-loader.ts';
import { installModels } from '../src/ranking/models/site-models.ts';
import { pretrainModels, readDatasets } from './ranker-training/folds.ts';
import { fitRanker, type WeightedExamples } from './ranker-training/network.ts';
import { generateTrainingSet } from './ranker-training/training-set.ts';

const SEED = 1;

const [directory] = process.argv.slice(2);
if (!directory) throw new Error('Missing argument: the DIRECTORY of the four datasets. See models/README.md.');
const datasets = await readDatasets(directory);

const trainingSets: WeightedExamples[] = [];
for await (const { datasetName, foldOffset, exampleSets } of generateTrainingSet(datasets)) {
  console.error(`Generated examples from ${datasetName}, fold ${foldOffset}`);
  trainingSets.push(...exampleSets);
}
const labels = trainingSets.flatMap((examples) => [...examples.labels]);
console.error(`Training the ranker on ${labels.length} examples, ${labels.filter(Boolean).length} of them positive`);
const ranker = await fitRanker(trainingSets, SEED);
await ranker.save(BUNDLED_MODELS_DIRECTORY);
await installModels(join(BUNDLED_MODELS_DIRECTORY, DEFAULT_SITE), (await pretrainModels(datasets))!);
