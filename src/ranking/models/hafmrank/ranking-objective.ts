import { findPartitionPoint } from '../../../core/collections.ts';
import type { Progress } from '../../../core/progress.ts';
import type { AskedQuestion } from '../../../domain/post.ts';
import { createInput, type Tensor } from '../../../onnx/tensor.ts';
import { Trainer } from '../../../onnx/training.ts';
import { Random } from '../../random.ts';
import type { AnsweredQuestion, SitePosts } from '../../site-posts.ts';
import { addScaled, averageRows, getRow } from '../../vectors.ts';
import { computeRecencyWeight, type FitOptions, selectTrainingHistories } from '../expert-model.ts';
import {
  type AdagradOptions,
  averageKeywordEmbeddings,
  pretrainFeatureTable,
  RowwiseAdagrad,
} from './embedding-table.ts';
import { FeatureVocabulary, SLOT_COUNT, TAG_SLOT_COUNT } from './feature-vocabulary.ts';
import {
  type Architecture,
  createWeights,
  defineNetwork,
  EMBEDDING_SIZE,
  MASKED_LOGIT,
  ROW_WIDTH,
  type Weights,
} from './network.ts';

const MIN_ANSWERS_PER_USER = 3;
const MIN_COMPLETE_QUESTIONS = 30;
const MAX_NEGATIVE_SAMPLE_SIZE = 2048;
/** An answer's weight is proportional to its owner's answer count to this power, so that active users do not dominate. */
const ACTIVITY_EXPONENT = -0.25;

/** Scales the initial user embeddings, so that user–feature interactions outweigh feature–feature ones. */
const USER_EMBEDDING_SCALE = 10;
const FEATURE_OPTIMIZER_OPTIONS: AdagradOptions = { learningRate: 0.2, l2: 0.02, initialAccumulator: 3 };
const USER_OPTIMIZER_OPTIONS: AdagradOptions = { learningRate: 3, l2: 0.02, initialAccumulator: 0.1 };
const ATTENTION_LEARNING_RATE = 0.0003;

/** `gain` is the number of pairs, so uniform attention gives each pair weight 1, as in a plain factorization machine. */
export const SERVING_ARCHITECTURE: Architecture = {
  tagSlotCount: TAG_SLOT_COUNT,
  withinField: 'learned',
  interactionAttention: true,
  gain: (SLOT_COUNT * (SLOT_COUNT + 1)) / 2,
};

/** The embeddings are first trained without attention, which is most of the cost and overfits if trained from the start. */
const STAGES = [
  {
    name: 'HaFMRank: embeddings',
    architecture: {
      ...SERVING_ARCHITECTURE,
      withinField: 'uniform',
      interactionAttention: false,
    } satisfies Architecture,
    batchSize: 128,
    epochs: 3,
    maxExamples: 600_000,
    learningRateScale: 1,
  },
  {
    name: 'HaFMRank: attention',
    architecture: SERVING_ARCHITECTURE,
    batchSize: 32,
    epochs: 0.5,
    maxExamples: 30_000,
    learningRateScale: 0.3,
  },
];

/** The state from which `trainToRank` starts. */
interface PretrainedState {
  vocabulary: FeatureVocabulary;
  histories: AnsweredQuestion[][];
  sampler: ExampleSampler;
  featureTable: Float32Array;
  /** One row for each of `histories`. */
  userTable: Float32Array;
}

/** The content of a model file. Of the trained user embeddings, only the mean is kept. */
export interface HafmRankParameters {
  vocabulary: FeatureVocabulary;
  featureTable: Float32Array;
  weights: Weights;
  meanUserEmbedding: Float32Array;
  /** The feature ids of a random sample of questions, which are the negative examples of fold-in. */
  negativeSample: Int32Array;
  /** The recency-weighted number of uncensored training questions. */
  weightedQuestionCount: number;
}

/** One question, with the indices of the training users who answered it. */
interface Example {
  featureIds: Int32Array;
  userIndices: number[];
  isComplete: boolean;
}

/** Sampled questions, and every training user who answered one of them. */
interface Batch {
  /** `SLOT_COUNT` ids per question. */
  featureIds: Int32Array;
  userIndices: Int32Array;
  /** Shape [users, questions]: the answer's weight, or 0 if there is no answer. */
  targets: Float32Array;
  /** Shape [users, questions]: `MASKED_LOGIT` for a censored question that the user did not answer, or else 0. */
  logitMask: Float32Array;
}

/** Samples examples with replacement, in proportion to their weights. */
class WeightedPool {
  readonly #examples: Example[] = [];
  readonly #cumulativeWeights: number[] = [];

  get size(): number {
    return this.#examples.length;
  }

  get totalWeight(): number {
    return this.#cumulativeWeights.at(-1) ?? 0;
  }

  add(example: Example, weight: number): void {
    this.#cumulativeWeights.push(this.totalWeight + weight);
    this.#examples.push(example);
  }

  sample(random: Random): Example {
    const target = random.next() * this.totalWeight;
    return this.#examples[findPartitionPoint(this.size - 1, (index) => this.#cumulativeWeights[index]! <= target)]!;
  }
}

/** Samples training questions in proportion to their recency weight. */
export class ExampleSampler {
  readonly complete = new WeightedPool();
  readonly censored = new WeightedPool();
  readonly #userWeights: number[];

  constructor(
    questions: readonly AskedQuestion[],
    histories: readonly (readonly AnsweredQuestion[])[],
    vocabulary: FeatureVocabulary,
    isQuestionComplete: (question: AskedQuestion) => boolean,
  ) {
    const usersByQuestion = new Map(questions.map(({ id }) => [id, [] as number[]]));
    histories.forEach((answered, userIndex) => {
      for (const { question } of answered) usersByQuestion.get(question.id)!.push(userIndex);
    });
    for (const question of questions) {
      const featureIds = vocabulary.encodeFeatures(question);
      const [isComplete, userIndices] = [isQuestionComplete(question), usersByQuestion.get(question.id)!];
      if (!featureIds || (!isComplete && userIndices.length === 0)) continue;
      const weight = computeRecencyWeight(question.createdAt, questions.at(-1)!.createdAt);
      (isComplete ? this.complete : this.censored).add({ featureIds, userIndices, isComplete }, weight);
    }
    this.#userWeights = histories.map(({ length }) => (length / 10) ** ACTIVITY_EXPONENT);
  }

  get size(): number {
    return this.complete.size + this.censored.size;
  }

  /** Returns the feature ids of `count` uncensored questions, answered or not. */
  sampleNegatives(count: number, random: Random): Int32Array {
    return concatFeatureIds(Array.from({ length: count }, () => this.complete.sample(random)));
  }

  /** Censored questions are sampled with a probability of at most 0.5, because they provide no negative examples. */
  sampleBatch(batchSize: number, random: Random): Batch {
    const { complete, censored } = this;
    const censoredProbability = Math.min(censored.totalWeight / (censored.totalWeight + complete.totalWeight), 0.5);
    const examples = Array.from({ length: batchSize }, () =>
      (random.next() < censoredProbability ? censored : complete).sample(random),
    );
    const rowByUser = new Map<number, number>();
    for (const { userIndices } of examples) for (const user of userIndices) rowByUser.getOrInsert(user, rowByUser.size);
    const targets = new Float32Array(rowByUser.size * batchSize);
    const logitMask = new Float32Array(targets.length);
    examples.forEach(({ isComplete, userIndices }, column) => {
      if (!isComplete) for (const row of rowByUser.values()) logitMask[row * batchSize + column] = MASKED_LOGIT;
      for (const user of userIndices) {
        targets[rowByUser.get(user)! * batchSize + column] = this.#userWeights[user]!;
        logitMask[rowByUser.get(user)! * batchSize + column] = 0;
      }
    });
    return {
      featureIds: concatFeatureIds(examples),
      userIndices: Int32Array.from(rowByUser.keys()),
      targets,
      logitMask,
    };
  }
}

function concatFeatureIds(examples: readonly Example[]): Int32Array {
  const featureIds = new Int32Array(examples.length * SLOT_COUNT);
  for (const [index, example] of examples.entries()) featureIds.set(example.featureIds, index * SLOT_COUNT);
  return featureIds;
}

/** Returns null unless two users have `MIN_ANSWERS_PER_USER` answers and `MIN_COMPLETE_QUESTIONS` are uncensored. */
export function pretrainEmbeddings(posts: SitePosts, options: FitOptions): PretrainedState | null {
  const histories = selectTrainingHistories(posts, MIN_ANSWERS_PER_USER);
  const vocabulary = FeatureVocabulary.fromQuestions(posts.questions);
  const sampler = new ExampleSampler(posts.questions, histories, vocabulary, options.isComplete ?? Boolean);
  if (histories.length < 2 || sampler.complete.size < MIN_COMPLETE_QUESTIONS) return null;

  const featureTable = pretrainFeatureTable(posts, vocabulary, new Random(options.seed), options.progress);
  const userTable = new Float32Array(histories.length * ROW_WIDTH);
  histories.forEach((answered, userIndex) => {
    const embedding = averageKeywordEmbeddings({ answered, asked: [] }, vocabulary, featureTable);
    addScaled(getRow(userTable, userIndex, ROW_WIDTH), embedding, USER_EMBEDDING_SCALE);
  });
  return { vocabulary, histories, sampler, featureTable, userTable };
}

/** Builds the in-batch softmax loss: for each user, the cross-entropy over the batch's questions against their answers. */
export function buildRankingLoss(scores: Tensor): Tensor {
  const [questionCount, , userCount] = scores.shape;
  const logits = scores.reshape(questionCount!, userCount!).transpose();
  const logProbabilities = logits.add(createInput('logitMask', logits.shape)).logSoftmax();
  return logProbabilities.mul(createInput('targets', logits.shape)).sum().mul(-1);
}

/** Minimizes the ranking loss. It updates the tables of `state` in place. */
export async function trainToRank(
  state: PretrainedState,
  seed: number,
  progress?: Progress,
): Promise<HafmRankParameters> {
  const { vocabulary, sampler, featureTable, userTable } = state;
  const random = new Random(seed);
  // Only the matrices W are initialized randomly. With h = 0, both attention layers are initially uniform.
  const weights = createWeights((name, elementCount) => random.uniform(elementCount, name.includes('W') ? 1 : 0));
  const featureOptimizer = new RowwiseAdagrad(featureTable, FEATURE_OPTIMIZER_OPTIONS);
  const userOptimizer = new RowwiseAdagrad(userTable, USER_OPTIMIZER_OPTIONS);

  for (const { name, architecture, batchSize, epochs, maxExamples, learningRateScale } of STAGES) {
    const inputs = {
      features: createInput('features', [batchSize, SLOT_COUNT, ROW_WIDTH]),
      experts: createInput('experts', ['experts', ROW_WIDTH]),
    };
    const loss = buildRankingLoss(defineNetwork(weights, architecture, inputs).scores);
    await using trainer = await Trainer.create(loss, { inputs });
    const stepCount = Math.ceil(Math.min(epochs * sampler.size, maxExamples) / batchSize);
    for (let step = 0; step < stepCount; step++) {
      const { featureIds, userIndices, targets, logitMask } = sampler.sampleBatch(batchSize, random);
      const linearDecay = 1 - step / stepCount;
      if (userIndices.length > 0) {
        const feeds = {
          features: featureOptimizer.gather(featureIds),
          experts: userOptimizer.gather(userIndices),
          targets,
          logitMask,
        };
        const { gradients } = await trainer.step(feeds, ATTENTION_LEARNING_RATE * linearDecay);
        featureOptimizer.step(featureIds, gradients.features, learningRateScale * linearDecay);
        userOptimizer.step(userIndices, gradients.experts, learningRateScale * linearDecay);
      }
      progress?.(name, step + 1, stepCount);
    }
  }

  return {
    vocabulary,
    featureTable,
    weights,
    meanUserEmbedding: averageRows(userTable, ROW_WIDTH).slice(0, EMBEDDING_SIZE),
    negativeSample: sampler.sampleNegatives(Math.min(MAX_NEGATIVE_SAMPLE_SIZE, 2 * sampler.complete.size), random),
    weightedQuestionCount: sampler.complete.totalWeight,
  };
}
