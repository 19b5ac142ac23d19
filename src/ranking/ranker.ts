import { join } from 'node:path';
import { z } from 'zod';
import { encodeGraph, ModelFile } from '../onnx/model-file.ts';
import { Session } from '../onnx/session.ts';
import { createInput, type Tensor } from '../onnx/tensor.ts';
import { FEATURES, getFeatureIndex } from './features/feature-matrix.ts';

const FILE_NAME = 'ranker.onnx';
/** Rows are standardized in blocks of this size, which stay in the CPU cache across columns. */
const BLOCK_ROW_COUNT = 100;
const FEATURE_NAMES = FEATURES.map(({ name }) => name);
const QUESTIONS_PER_DAY_COLUMN = getFeatureIndex('questionsPerDay');

const PER_FEATURE_SCHEMA = z.array(z.number()).length(FEATURES.length);
const METADATA_SCHEMA = z.object({
  format: z.literal('ranker 2'),
  featureNames: z.array(z.string()).refine((names) => names.join() === FEATURE_NAMES.join()),
  means: PER_FEATURE_SCHEMA,
  standardDeviations: PER_FEATURE_SCHEMA,
  clipMin: PER_FEATURE_SCHEMA,
  clipMax: PER_FEATURE_SCHEMA,
});
type Metadata = z.infer<typeof METADATA_SCHEMA>;
export type Scaler = Pick<Metadata, 'means' | 'standardDeviations' | 'clipMin' | 'clipMax'>;

export interface RankingModel {
  readonly version: string;
  /** Returns one answer probability per row of `features`, one question's feature matrix. May mutate `features`. */
  predict(features: Float32Array): Promise<Float32Array>;
}

/**
 * Standardizes `features` in place. A missing value is imputed with the mean. Other values are clipped to the training
 * range, so that the network never extrapolates.
 */
export function standardizeFeatures(
  features: Float32Array,
  { means, standardDeviations, clipMin, clipMax }: Scaler,
): Float32Array {
  const width = means.length;
  for (let start = 0; start < features.length; start += BLOCK_ROW_COUNT * width) {
    const end = Math.min(start + BLOCK_ROW_COUNT * width, features.length);
    for (let column = 0; column < width; column++) {
      const [mean, factor, min, max] = [
        means[column]!,
        1 / standardDeviations[column]!,
        clipMin[column]!,
        clipMax[column]!,
      ];
      for (let offset = start + column; offset < end; offset += width) {
        const value = features[offset]!;
        const clipped = value > max ? max : value >= min ? value : value < min ? min : mean;
        features[offset] = (clipped - mean) * factor;
      }
    }
  }
  return features;
}

/** A multilayer perceptron over `FEATURES`. It contains no ids, tags or words, so one file serves every site. */
export class Ranker implements RankingModel {
  readonly version: string;
  readonly #file: ModelFile<Metadata>;
  readonly #session: Session<'probabilities'>;

  private constructor(file: ModelFile<Metadata>, session: Session<'probabilities'>) {
    this.version = file.version;
    this.#file = file;
    this.#session = session;
  }

  /** `buildLogits` maps a matrix that was standardized with `scaler` to one logit per row. */
  static create(buildLogits: (features: Tensor) => Tensor, scaler: Scaler): Promise<Ranker> {
    const probabilities = buildLogits(createInput('features', ['experts', FEATURES.length])).sigmoid();
    const metadata: Metadata = { format: 'ranker 2', featureNames: FEATURE_NAMES, ...scaler };
    return Ranker.#fromFile(ModelFile.create(encodeGraph({ probabilities }), METADATA_SCHEMA, metadata));
  }

  /** Throws if the file in `directory` is missing, corrupt or trained on other features. */
  static async load(directory: string): Promise<Ranker> {
    return Ranker.#fromFile(await ModelFile.read(join(directory, FILE_NAME), METADATA_SCHEMA));
  }

  static async #fromFile(file: ModelFile<Metadata>): Promise<Ranker> {
    return new Ranker(file, await Session.create(file.bytes));
  }

  save(directory: string): Promise<void> {
    return this.#file.write(join(directory, FILE_NAME));
  }

  async predict(features: Float32Array): Promise<Float32Array> {
    const { metadata } = this.#file;
    // Above the highest question rate in training, an expert's answers per day are assumed to stay constant.
    const logExcessRate = features[QUESTIONS_PER_DAY_COLUMN]! - metadata.clipMax[QUESTIONS_PER_DAY_COLUMN]!;
    const rateRatio = Math.exp(Math.max(logExcessRate, 0) || 0);
    const { probabilities } = await this.#session.run({ features: standardizeFeatures(features, metadata) });
    for (let row = 0; row < probabilities.length; row++) probabilities[row]! /= rateRatio;
    return probabilities;
  }
}

const TAG_RATIO_COLUMN = getFeatureIndex('tagFrequencyRatio');
const INTEREST_MATCH_COLUMN = getFeatureIndex('interestMatch');
const FALLBACK_INTERCEPT = -6;

/** A fixed logistic model over two features, for outliers and for when the ranker's file fails to load. */
export const FALLBACK_RANKER: RankingModel = {
  version: 'fallback',
  predict: async (features) =>
    new Float32Array(features.length / FEATURES.length).map((_, expertIndex) => {
      const row = features.subarray(expertIndex * FEATURES.length);
      return 1 / (1 + Math.exp(-FALLBACK_INTERCEPT - (row[TAG_RATIO_COLUMN]! || 0) - row[INTEREST_MATCH_COLUMN]!));
    }),
};
