import { createInput, createParameter, type Tensor } from '../../src/onnx/tensor.ts';
import { Trainer } from '../../src/onnx/training.ts';
import { FEATURES, getFeatureIndex } from '../../src/ranking/features/feature-matrix.ts';
import { Random } from '../../src/ranking/random.ts';
import { Ranker, type Scaler, standardizeFeatures } from '../../src/ranking/ranker.ts';
import { computeMean } from '../../src/training/metrics.ts';
import type { Examples } from './examples.ts';

const FEATURE_COUNT = FEATURES.length;
const HIDDEN_SIZES = [96, 32];
const EPOCH_COUNT = 4;
const BATCH_SIZE = 1024;
const LEARNING_RATE = 0.004;
const WARM_UP_STEPS = 50;
const WEIGHT_DECAY = 0.2;
/** A fixed output bias, near the log-odds of the base rate. */
const PRIOR_LOGIT = -7;
/** The scaler is fitted on every nth row. */
const SCALER_ROW_STRIDE = 7;
/** The fraction of a feature's values that is clipped at each tail. */
const OUTLIER_FRACTION = 0.0002;
const ACTIVITY_FEATURE_INDEX = getFeatureIndex('answerCount60d');

/** `weight` multiplies the loss of each example. */
export type WeightedExamples = Examples & { weight: number };

/** A feature in `ablatedGroups` gets the maximum standard deviation, so that it always standardizes to zero. */
function fitScaler(exampleSets: readonly Examples[], ablatedGroups: readonly string[]): Scaler {
  const scaler: Scaler = { means: [], standardDeviations: [], clipMin: [], clipMax: [] };
  FEATURES.forEach(({ group }, featureIndex) => {
    const finiteValues: number[] = [];
    for (const { features } of exampleSets) {
      for (let index = featureIndex; index < features.length; index += SCALER_ROW_STRIDE * FEATURE_COUNT) {
        if (Number.isFinite(features[index])) finiteValues.push(features[index]!);
      }
    }
    const sortedValues = Float32Array.from(finiteValues).sort();
    const outlierCount = Math.floor(OUTLIER_FRACTION * sortedValues.length);
    const inliers = [...sortedValues.subarray(outlierCount, sortedValues.length - outlierCount)];
    const mean = computeMean(inliers) || 0;
    const standardDeviation = Math.sqrt(computeMean(inliers.map((value) => (value - mean) ** 2))) || 1;
    scaler.means.push(mean);
    scaler.standardDeviations.push(ablatedGroups.includes(group) ? Number.MAX_VALUE : standardDeviation);
    scaler.clipMin.push(inliers[0] ?? 0);
    scaler.clipMax.push(inliers.at(-1) ?? 0);
  });
  return scaler;
}

/** Returns the forward pass from features to logits: two SiLU hidden layers, plus a linear skip connection. */
function createNetwork(random: Random): (features: Tensor) => Tensor {
  const createWeights = (name: string, rowCount: number, columnCount: number, bound = rowCount ** -0.5): Tensor =>
    createParameter(name, [rowCount, columnCount], random.uniform(rowCount * columnCount, bound));
  const layers = HIDDEN_SIZES.map((size, index) => ({
    weights: createWeights(`hiddenWeights${index}`, HIDDEN_SIZES[index - 1] ?? FEATURE_COUNT, size),
    biases: createWeights(`hiddenBiases${index}`, 1, size, 0),
  }));
  const outputWeights = createWeights('outputWeights', HIDDEN_SIZES.at(-1)!, 1);
  const linearWeights = createWeights('linearWeights', FEATURE_COUNT, 1, 0);
  return (features) => {
    const activations = layers.reduce((input, { weights, biases }) => {
      const preactivations = input.matMul(weights).add(biases);
      return preactivations.mul(preactivations.sigmoid());
    }, features);
    return activations.matMul(outputWeights).add(features.matMul(linearWeights)).add(PRIOR_LOGIT);
  };
}

/**
 * Minimizes the weighted logistic loss. To correct for negative sampling, training subtracts the log sampling rate
 * from each logit, so the served logit is calibrated. The features in `ablatedGroups` are zeroed.
 */
export async function fitRanker(
  exampleSets: readonly WeightedExamples[],
  seed: number,
  ablatedGroups: readonly string[] = [],
): Promise<Ranker> {
  const random = new Random(seed);
  const scaler = fitScaler(exampleSets, ablatedGroups);
  const computeLogits = createNetwork(random);
  const createColumnInput = (name: string): Tensor => createInput(name, [BATCH_SIZE, 1]);
  const logits = computeLogits(createInput('features', [BATCH_SIZE, FEATURE_COUNT])).sub(
    createColumnInput('samplingRates').log(),
  );
  const losses = logits.softplus().sub(logits.mul(createColumnInput('labels')));
  await using trainer = await Trainer.create(losses.mul(createColumnInput('sampleWeights')).sum().div(BATCH_SIZE));

  // An example's id is `row * setCount + setIndex`.
  const setCount = exampleSets.length;
  const exampleIds = Uint32Array.from(
    exampleSets.flatMap(({ labels }, setIndex) => Array.from(labels, (_, row) => row * setCount + setIndex)),
  );
  const features = new Float32Array(BATCH_SIZE * FEATURE_COUNT);
  const samplingRates = new Float32Array(BATCH_SIZE);
  const labels = new Float32Array(BATCH_SIZE);
  const sampleWeights = new Float32Array(BATCH_SIZE);
  const batchCount = Math.floor(exampleIds.length / BATCH_SIZE);
  const stepCount = EPOCH_COUNT * batchCount;
  for (let step = 0; step < stepCount; step++) {
    const batchStart = (step % batchCount) * BATCH_SIZE;
    if (batchStart === 0) random.shuffle(exampleIds);
    for (let index = 0; index < BATCH_SIZE; index++) {
      const exampleId = exampleIds[batchStart + index]!;
      const examples = exampleSets[exampleId % setCount]!;
      const row = Math.floor(exampleId / setCount);
      features.set(examples.features.subarray(row * FEATURE_COUNT, (row + 1) * FEATURE_COUNT), index * FEATURE_COUNT);
      samplingRates[index] = examples.samplingRates[row]!;
      labels[index] = examples.labels[row]!;
      // Active users are downweighted, so that they do not dominate the loss. The weight does not depend on the
      // label, so calibration is preserved.
      const activity = Math.exp(features[index * FEATURE_COUNT + ACTIVITY_FEATURE_INDEX]!);
      sampleWeights[index] = examples.weight / Math.sqrt(activity + 3);
    }
    const learningRate = LEARNING_RATE * Math.min((step + 1) / WARM_UP_STEPS, 1 - step / stepCount);
    const inputs = { features: standardizeFeatures(features, scaler), samplingRates, labels, sampleWeights };
    await trainer.step(inputs, learningRate, WEIGHT_DECAY);
  }
  return Ranker.create(computeLogits, scaler);
}
