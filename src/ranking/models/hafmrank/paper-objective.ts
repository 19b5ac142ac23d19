import type { AskedQuestion } from '../../../domain/post.ts';
import { encodeGraph } from '../../../onnx/model-file.ts';
import { Session } from '../../../onnx/session.ts';
import { createInput, type Tensor } from '../../../onnx/tensor.ts';
import { Trainer } from '../../../onnx/training.ts';
import { Random } from '../../random.ts';
import { type AnsweredQuestion, groupAnswersByExpert, type SitePosts } from '../../site-posts.ts';
import { addScaled, dot, getRow } from '../../vectors.ts';
import { averageKeywordEmbeddings, gatherRows, pretrainFeatureTable } from './embedding-table.ts';
import { FeatureVocabulary, SLOT_COUNT, TAG_SLOT_COUNT, WORD_PADDING_ID } from './feature-vocabulary.ts';
import {
  type Architecture,
  createWeights,
  defineNetwork,
  EMBEDDING_SIZE,
  type NetworkInputs,
  ROW_WIDTH,
} from './network.ts';

const BATCH_SIZE = 16;
const EPOCHS = 10;
const MAX_STEPS = 30_000;
const LEARNING_RATE = 0.05;
/** The paper's λ: each step adds λ‖w‖² over all linear weights to the loss. */
const LINEAR_L2 = 0.1;
/** Without attention the initial errors are in the tens, and unclipped SGD diverges. */
const MAX_GRADIENT_NORM = 1;

/** The paper's model, or one of its ablations. */
export interface Variant extends Pick<Architecture, 'withinField' | 'interactionAttention'> {
  useTags: boolean;
  useWords: boolean;
}

interface Example {
  featureIds: Int32Array;
  userIndex: number;
  target: number;
}

/** Returns the paper's target for each answer: its votes plus the user's answer counts under its tags, min-max scaled. */
export function computePaperTargets(histories: readonly (readonly AnsweredQuestion[])[]): number[][] {
  const rawTargets = histories.map((answered) => {
    const counts = new Map<string, number>();
    for (const { question } of answered) for (const tag of question.tags) counts.set(tag, (counts.get(tag) ?? 0) + 1);
    return answered.map(({ question, answer }) =>
      question.tags.reduce((sum, tag) => sum + counts.get(tag)!, answer.score),
    );
  });
  const sorted = Float64Array.from(rawTargets.flat()).sort();
  const [min, max] = [sorted[0]!, sorted.at(-1)!];
  return rawTargets.map((values) => values.map((value) => (value - min) / (max - min || 1)));
}

/** HaFMRank as published: regression by SGD, with one trained embedding per user and with padding slots masked. */
export class PaperHafmRank {
  readonly #vocabulary: FeatureVocabulary;
  readonly #featureTable: Float32Array;
  readonly #userTable: Float32Array;
  readonly #examples: Example[];
  readonly #seed: number;

  /** Pretrains the embeddings that all variants start from. Each of `expertIds` must have an answer in `posts`. */
  constructor(posts: SitePosts, expertIds: readonly number[], seed: number) {
    this.#seed = seed;
    const random = new Random(seed);
    const answersByExpert = groupAnswersByExpert(posts);
    const histories = expertIds.map((id) => answersByExpert.get(id)!);
    const questionsByOwner = Map.groupBy(posts.questions, ({ ownerId }) => ownerId);
    this.#vocabulary = FeatureVocabulary.fromQuestions(posts.questions);
    this.#featureTable = pretrainFeatureTable(posts, this.#vocabulary, random);
    this.#userTable = new Float32Array(expertIds.length * ROW_WIDTH);
    histories.forEach((answered, userIndex) => {
      const asked = questionsByOwner.get(expertIds[userIndex]!) ?? [];
      const embedding = averageKeywordEmbeddings({ answered, asked }, this.#vocabulary, this.#featureTable);
      this.#userTable.set(embedding, userIndex * ROW_WIDTH);
    });
    for (const table of [this.#featureTable, this.#userTable]) {
      for (let offset = EMBEDDING_SIZE; offset < table.length; offset += ROW_WIDTH)
        table[offset] = 2 * random.next() - 1;
    }
    const targets = computePaperTargets(histories);
    this.#examples = histories.flatMap((answered, userIndex) =>
      answered.map(({ question }, index) => ({
        featureIds: this.#encodeQuestion(question),
        userIndex,
        target: targets[userIndex]![index]!,
      })),
    );
  }

  /** Trains `variant` from the pretrained embeddings. Returns, for each of `questions`, one score per expert. */
  async trainAndScore(
    variant: Variant,
    questions: readonly AskedQuestion[],
    progress: (completedCount: number, totalCount: number) => void,
  ): Promise<Float32Array[]> {
    const random = new Random(this.#seed);
    const [featureTable, userTable] = [this.#featureTable.slice(), this.#userTable.slice()];
    const weights = createWeights((_, elementCount) => random.uniform(elementCount, 1));
    const buildScores = (inputs: Omit<NetworkInputs, 'mask'>): Tensor => {
      const mask = createInput('mask', inputs.features.shape.slice(0, 2));
      return defineNetwork(weights, { ...variant, tagSlotCount: TAG_SLOT_COUNT, gain: 1 }, { ...inputs, mask }).scores;
    };
    const buildQuestionFeeds = (featureIds: Int32Array): Record<string, Float32Array> => ({
      features: gatherRows(featureTable, featureIds),
      mask: Float32Array.from(featureIds, (id, index) =>
        Number(id > WORD_PADDING_ID && (index % SLOT_COUNT < TAG_SLOT_COUNT ? variant.useTags : variant.useWords)),
      ),
    });

    const inputs = {
      features: createInput('features', [BATCH_SIZE, SLOT_COUNT, ROW_WIDTH]),
      experts: createInput('experts', [BATCH_SIZE, 1, ROW_WIDTH]),
    };
    const residuals = buildScores(inputs).sub(createInput('targets', [BATCH_SIZE, 1, 1]));
    await using trainer = await Trainer.create(residuals.square().sum(), {
      inputs,
      createOptimizer: (parameters) => ({
        step: (gradient, learningRate) => applyClippedSgd(parameters, gradient, learningRate),
      }),
    });

    const examples = [...this.#examples];
    const stepCount = Math.min(Math.ceil((EPOCHS * examples.length) / BATCH_SIZE), MAX_STEPS);
    for (let step = 0, sampledCount = 0; step < stepCount; step++) {
      const batch = Array.from({ length: BATCH_SIZE }, () => {
        if (sampledCount % examples.length === 0) random.shuffle(examples);
        return examples[sampledCount++ % examples.length]!;
      });
      const featureIds = Int32Array.from(batch.flatMap((example) => [...example.featureIds]));
      const userIndices = Int32Array.from(batch, ({ userIndex }) => userIndex);
      const targets = Float32Array.from(batch, ({ target }) => target);
      const learningRate = LEARNING_RATE * (1 - step / stepCount);
      const feeds = { ...buildQuestionFeeds(featureIds), experts: gatherRows(userTable, userIndices), targets };
      const { gradients } = await trainer.step(feeds, learningRate);
      updateTable(featureTable, featureIds, gradients.features, learningRate);
      updateTable(userTable, userIndices, gradients.experts, learningRate);
      progress(step + 1, stepCount);
    }

    const scores = buildScores({
      features: createInput('features', [1, SLOT_COUNT, ROW_WIDTH]),
      experts: createInput('experts', ['experts', ROW_WIDTH]),
    });
    await using session = await Session.create<'scores'>(encodeGraph({ scores }));
    const scoresByQuestion: Float32Array[] = [];
    for (const question of questions) {
      const feeds = { ...buildQuestionFeeds(this.#encodeQuestion(question)), experts: userTable };
      scoresByQuestion.push((await session.run(feeds)).scores);
    }
    return scoresByQuestion;
  }

  #encodeQuestion(question: AskedQuestion): Int32Array {
    return this.#vocabulary.encodeFeatures(question) ?? new Int32Array(SLOT_COUNT);
  }
}

function applyClippedSgd(parameters: Float32Array, gradient: Float32Array, learningRate: number): void {
  addScaled(parameters, gradient, -learningRate * Math.min(MAX_GRADIENT_NORM / Math.sqrt(dot(gradient, gradient)), 1));
}

/** Applies one row of `gradients` to each of the rows `ids`, then L2 decay to every linear weight of `table`. */
function updateTable(table: Float32Array, ids: Int32Array, gradients: Float32Array, learningRate: number): void {
  for (const [index, id] of ids.entries()) {
    applyClippedSgd(getRow(table, id, ROW_WIDTH), getRow(gradients, index, ROW_WIDTH), learningRate);
  }
  for (let offset = EMBEDDING_SIZE; offset < table.length; offset += ROW_WIDTH)
    table[offset]! *= 1 - 2 * learningRate * LINEAR_L2;
}
