import { join } from 'node:path';
import { z } from 'zod';
import type { AskedQuestion } from '../../../domain/post.ts';
import { encodeGraph, ModelFile } from '../../../onnx/model-file.ts';
import { Session } from '../../../onnx/session.ts';
import { createInput, createParameter } from '../../../onnx/tensor.ts';
import type { SitePosts } from '../../site-posts.ts';
import type { ExpertModel, FitOptions, UserPosts } from '../expert-model.ts';
import { HAFMRANK_MIGRATION } from '../format-1.ts';
import { FeatureVocabulary, SLOT_COUNT } from './feature-vocabulary.ts';
import { createFoldIn, type FoldIn } from './fold-in.ts';
import { createWeights, defineNetwork, EMBEDDING_SIZE, ROW_WIDTH } from './network.ts';
import { type HafmRankParameters, pretrainEmbeddings, SERVING_ARCHITECTURE, trainToRank } from './ranking-objective.ts';

const FILE_NAME = 'hafmrank.onnx';
/** Keeps the hidden layer in the CPU cache, and memory use independent of the number of experts. */
const MAX_EXPERTS_PER_RUN = 5000;

const METADATA_SCHEMA = z.object({
  format: z.literal('hafmrank 2'),
  terms: z.array(z.string()),
  weightedQuestionCount: z.number(),
});
type Metadata = z.infer<typeof METADATA_SCHEMA>;

/** A factorization machine over user, tag and word features with two attention layers, trained with a ranking loss. */
export class HafmRank implements ExpertModel {
  readonly version: string;
  readonly dimensions = ROW_WIDTH;
  readonly #vocabulary: FeatureVocabulary;
  readonly #file: ModelFile<Metadata>;
  readonly #session: Session<'scores'>;
  /** The fold-in function, initialized lazily. */
  #foldIn: Promise<FoldIn> | undefined;

  private constructor(file: ModelFile<Metadata>, session: Session<'scores'>) {
    this.version = file.version;
    this.#vocabulary = new FeatureVocabulary(file.metadata.terms);
    this.#file = file;
    this.#session = session;
  }

  /** Returns null if `posts` is below the minimum size of `pretrainEmbeddings`. */
  static async fit(posts: SitePosts, options: FitOptions): Promise<HafmRank | null> {
    const state = pretrainEmbeddings(posts, options);
    return state && HafmRank.fromParameters(await trainToRank(state, options.seed, options.progress));
  }

  static fromParameters(parameters: HafmRankParameters): Promise<HafmRank> {
    const { vocabulary, weightedQuestionCount } = parameters;
    const metadata: Metadata = { format: 'hafmrank 2', terms: [...vocabulary.terms], weightedQuestionCount };
    return HafmRank.#fromFile(ModelFile.create(encodeServingGraph(parameters), METADATA_SCHEMA, metadata));
  }

  /** Throws `UserError` if the file in `directory` is corrupt or in an unsupported format. */
  static async load(directory: string): Promise<HafmRank> {
    return HafmRank.#fromFile(await ModelFile.read(join(directory, FILE_NAME), METADATA_SCHEMA, HAFMRANK_MIGRATION));
  }

  static async #fromFile(file: ModelFile<Metadata>): Promise<HafmRank> {
    return new HafmRank(file, await Session.create(file.bytes));
  }

  save(directory: string): Promise<void> {
    return this.#file.write(join(directory, FILE_NAME));
  }

  async foldIn(posts: UserPosts): Promise<Float32Array | null> {
    const file = this.#file;
    this.#foldIn ??= createFoldIn({
      vocabulary: this.#vocabulary,
      featureTable: file.getWeights('featureTable'),
      weights: createWeights((name) => file.getWeights(name)),
      meanUserEmbedding: file.getWeights('meanUserEmbedding'),
      negativeSample: Int32Array.from(file.getWeights('negativeSample')),
      weightedQuestionCount: file.metadata.weightedQuestionCount,
    });
    return (await this.#foldIn)(posts);
  }

  /** A score approximates the log probability that the expert answers, at the question rate of the training data. */
  async score(question: AskedQuestion, embeddings: Float32Array): Promise<Float32Array | null> {
    const featureIds = this.#vocabulary.encodeFeatures(question);
    if (!featureIds) return null;
    const distinctSlots = Int32Array.from(new Set(featureIds), (id) => featureIds.indexOf(id));
    const slotCounts = Float32Array.from(
      distinctSlots,
      (slot) => featureIds.filter((id) => id === featureIds[slot]).length,
    );
    const scores = new Float32Array(embeddings.length / ROW_WIDTH);
    for (let start = 0; start < scores.length; start += MAX_EXPERTS_PER_RUN) {
      const experts = embeddings.subarray(start * ROW_WIDTH, (start + MAX_EXPERTS_PER_RUN) * ROW_WIDTH);
      scores.set((await this.#session.run({ featureIds, distinctSlots, slotCounts, experts })).scores, start);
    }
    return scores;
  }
}

function encodeServingGraph({
  vocabulary,
  featureTable,
  weights,
  meanUserEmbedding,
  negativeSample,
}: HafmRankParameters): Uint8Array {
  const featureIds = createInput('featureIds', [1, SLOT_COUNT], 'int32');
  const { scores } = defineNetwork(weights, SERVING_ARCHITECTURE, {
    features: createParameter('featureTable', [vocabulary.size, ROW_WIDTH], featureTable).gather(featureIds),
    experts: createInput('experts', ['experts', ROW_WIDTH]),
    // With deduplication, a repeated padding feature is multiplied with the experts only once.
    distinct: {
      slots: createInput('distinctSlots', [1, 'distinct'], 'int32'),
      counts: createInput('slotCounts', [1, 'distinct', 1]),
    },
  });
  const extraParameters = [
    createParameter('meanUserEmbedding', [EMBEDDING_SIZE], meanUserEmbedding),
    createParameter(
      'negativeSample',
      [negativeSample.length / SLOT_COUNT, SLOT_COUNT],
      Float32Array.from(negativeSample),
    ),
  ];
  return encodeGraph({ scores: scores.reshape('experts') }, { extraParameters });
}
