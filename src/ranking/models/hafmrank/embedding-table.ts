// An embedding table is a row-major matrix with `ROW_WIDTH` values per feature or user.
import type { Progress } from '../../../core/progress.ts';
import { trainWord2vec } from '../../embeddings/skip-gram.ts';
import type { Random } from '../../random.ts';
import type { SitePosts } from '../../site-posts.ts';
import { tokenizeBody } from '../../text/tokenizer.ts';
import { addScaled, averageRows, getRow, normalizeVector } from '../../vectors.ts';
import type { UserPosts } from '../expert-model.ts';
import { type FeatureVocabulary, WORD_PADDING_ID } from './feature-vocabulary.ts';
import { EMBEDDING_SIZE, ROW_WIDTH } from './network.ts';

const MAX_PRETRAINING_POSTS = 100_000;
/** The number of pretraining epochs is chosen to train on this many tokens, up to `MAX_EPOCHS`. */
const TARGET_TOKEN_COUNT = 3_000_000;
const MAX_EPOCHS = 20;

/** Returns the initial feature table: Word2vec embeddings of `posts`, centered and normalized. Padding rows are zero. */
export function pretrainFeatureTable(
  posts: SitePosts,
  vocabulary: FeatureVocabulary,
  random: Random,
  progress?: Progress,
): Float32Array {
  const sentences = random.shuffle([
    ...posts.questions.slice(-MAX_PRETRAINING_POSTS).map((question) => vocabulary.encodeFields(question).flat()),
    ...posts.answers.slice(-MAX_PRETRAINING_POSTS).map(({ body }) => vocabulary.encode(tokenizeBody(body))),
  ]);
  const tokenCount = sentences.reduce((sum, sentence) => sum + sentence.length, 0);
  const embeddings = trainWord2vec(sentences, vocabulary.size, {
    dimensions: EMBEDDING_SIZE,
    window: 8,
    epochs: Math.min(Math.ceil(TARGET_TOKEN_COUNT / tokenCount), MAX_EPOCHS),
    learningRate: 0.05,
    random,
    progress: (completedCount, totalCount) => progress?.('HaFMRank: word vectors', completedCount, totalCount),
  });

  const mean = averageRows(embeddings, EMBEDDING_SIZE);
  const table = new Float32Array(vocabulary.size * ROW_WIDTH);
  for (let featureId = WORD_PADDING_ID + 1; featureId < vocabulary.size; featureId++) {
    const embedding = getRow(embeddings, featureId, EMBEDDING_SIZE);
    addScaled(embedding, mean, -1);
    table.set(normalizeVector(embedding), featureId * ROW_WIDTH);
  }
  return table;
}

/** Returns the mean embedding of the keywords of `posts`, which initializes a user's embedding. */
export function averageKeywordEmbeddings(
  posts: Omit<UserPosts, 'asOf'>,
  vocabulary: FeatureVocabulary,
  featureTable: Float32Array,
): Float32Array {
  return averageRows(featureTable, ROW_WIDTH, vocabulary.extractUserKeywords(posts)).subarray(0, EMBEDDING_SIZE);
}

/** Copies the rows `ids` of `table` into `output`, and returns it. */
export function gatherRows(
  table: Float32Array,
  ids: ArrayLike<number>,
  output: Float32Array = new Float32Array(ids.length * ROW_WIDTH),
): Float32Array {
  for (let index = 0; index < ids.length; index++) output.set(getRow(table, ids[index]!, ROW_WIDTH), index * ROW_WIDTH);
  return output;
}

export interface AdagradOptions {
  learningRate: number;
  /** The L2 coefficient, applied to a row each time it is updated. */
  l2: number;
  /** A larger value keeps rarely updated rows closer to their pretrained values. */
  initialAccumulator: number;
}

/** Sparse AdaGrad with one accumulator per row of an embedding table, which it updates in place. */
export class RowwiseAdagrad {
  readonly #table: Float32Array;
  readonly #options: AdagradOptions;
  readonly #accumulators: Float32Array;
  #gatherBuffer = new Float32Array();

  constructor(table: Float32Array, options: AdagradOptions) {
    this.#table = table;
    this.#options = options;
    this.#accumulators = new Float32Array(table.length / ROW_WIDTH).fill(options.initialAccumulator);
  }

  /** Returns a copy of the rows `ids` in a reused buffer, which is valid until the next call. */
  gather(ids: ArrayLike<number>): Float32Array {
    if (this.#gatherBuffer.length < ids.length * ROW_WIDTH)
      this.#gatherBuffer = new Float32Array(ids.length * ROW_WIDTH);
    return gatherRows(this.#table, ids, this.#gatherBuffer.subarray(0, ids.length * ROW_WIDTH));
  }

  /** Updates the rows `ids`. `gradients` has one row for each. */
  step(ids: Int32Array, gradients: Float32Array, learningRateScale: number): void {
    const table = this.#table;
    const accumulators = this.#accumulators;
    const { learningRate, l2 } = this.#options;
    for (let index = 0; index < ids.length; index++) {
      const id = ids[index]!;
      const start = index * ROW_WIDTH;
      let accumulator = accumulators[id]!;
      for (let offset = start; offset < start + ROW_WIDTH; offset++)
        accumulator += gradients[offset]! * gradients[offset]!;
      accumulators[id] = accumulator;
      const stepSize = (learningRateScale * learningRate) / Math.sqrt(accumulator);
      const decayFactor = 1 / (1 + stepSize * l2);
      for (let column = 0, offset = id * ROW_WIDTH; column < ROW_WIDTH; column++, offset++) {
        table[offset] = decayFactor * (table[offset]! - stepSize * gradients[start + column]!);
      }
    }
  }
}
