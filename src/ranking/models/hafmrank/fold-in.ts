import { encodeGraph } from '../../../onnx/model-file.ts';
import { Session } from '../../../onnx/session.ts';
import { createConstant, createInput } from '../../../onnx/tensor.ts';
import { Adam, buildGradients } from '../../../onnx/training.ts';
import { addScaled, dot, getRow } from '../../vectors.ts';
import { computeRecencyWeight, getWeightedQuestions, type UserPosts } from '../expert-model.ts';
import { averageKeywordEmbeddings, gatherRows } from './embedding-table.ts';
import { SLOT_COUNT } from './feature-vocabulary.ts';
import { defineNetwork, EMBEDDING_SIZE, ROW_WIDTH } from './network.ts';
import { type HafmRankParameters, SERVING_ARCHITECTURE } from './ranking-objective.ts';

const MAX_POSITIVE_EXAMPLES = 200;
/** ONNX Runtime retains the memory of its largest run. */
const MAX_QUESTIONS_PER_RUN = 12;
/** The weight of the keyword mean in the initial embedding. */
const KEYWORD_WEIGHT = 5;
const STEP_COUNT = 12;
const LEARNING_RATE = 0.22;
/** The L2 coefficient on the distance from the initial embedding. */
const L2 = 0.15;

/** Returns a user's row (embedding and linear weight), or null if `posts` has no in-vocabulary feature. */
export type FoldIn = (posts: UserPosts) => Promise<Float32Array | null>;

/** Each question's score as an affine map of the user embedding u: `u · questionEmbedding + offset`. */
interface LinearizedScores {
  questionEmbeddings: Float32Array;
  offsets: Float32Array;
}

/**
 * Creates a closure that fits one user's row with all other `parameters` frozen. It takes `STEP_COUNT` gradient steps
 * on the softmax loss of the user's questions against the stored negative sample. The interaction attention is fixed
 * at its value for the mean user, which makes the problem convex and each step two matrix–vector products.
 */
export async function createFoldIn(parameters: HafmRankParameters): Promise<FoldIn> {
  const { vocabulary, featureTable, meanUserEmbedding, negativeSample, weightedQuestionCount } = parameters;
  const linearizeScores = await createLinearizer(parameters);
  const evaluateLogPartition = await createLogPartition(await linearizeScores(negativeSample));

  return async (posts) => {
    const positives = getWeightedQuestions(posts)
      .sort((a, b) => b.weight - a.weight)
      .slice(0, MAX_POSITIVE_EXAMPLES)
      .map(({ question, weight }) => ({ featureIds: vocabulary.encodeFeatures(question), weight }))
      .filter(({ featureIds }) => featureIds !== null);
    if (positives.length === 0) return null;

    const { questionEmbeddings } = await linearizeScores(
      Int32Array.from(positives.flatMap(({ featureIds }) => [...featureIds!])),
    );
    const totalWeight = positives.reduce((sum, { weight }) => sum + weight, 0);
    const positiveSum = new Float32Array(EMBEDDING_SIZE);
    for (const [index, { weight }] of positives.entries())
      addScaled(positiveSum, getRow(questionEmbeddings, index, EMBEDDING_SIZE), weight);

    const initialEmbedding = meanUserEmbedding.slice();
    addScaled(initialEmbedding, averageKeywordEmbeddings(posts, vocabulary, featureTable), KEYWORD_WEIGHT);
    const embedding = initialEmbedding.slice();
    const optimizer = new Adam(embedding);
    for (let step = 0; step < STEP_COUNT; step++) {
      const partitionGradient = (await evaluateLogPartition(embedding)).gradient;
      const gradient = partitionGradient.map(
        (value, index) =>
          totalWeight * value - positiveSum[index]! + L2 * (embedding[index]! - initialEmbedding[index]!),
      );
      optimizer.step(gradient, LEARNING_RATE * (1 - step / STEP_COUNT));
    }

    // The linear weight calibrates the mean of exp(score) to the fraction of questions that the user answers.
    const answerCount = posts.answered.reduce(
      (sum, { answer }) => sum + computeRecencyWeight(answer.createdAt, posts.asOf),
      1,
    );
    const row = new Float32Array(ROW_WIDTH);
    row.set(embedding);
    row[EMBEDDING_SIZE] =
      Math.log(answerCount / weightedQuestionCount) - (await evaluateLogPartition(embedding)).logMeanExp[0]!;
    return row;
  };
}

/** Creates a closure that returns log(mean(exp(score))) over `negatives` for a user embedding, and its gradient. */
async function createLogPartition(
  negatives: LinearizedScores,
): Promise<(userEmbedding: Float32Array) => Promise<Record<'logMeanExp' | 'gradient', Float32Array>>> {
  const sampleSize = negatives.offsets.length;
  const embedding = createInput('userEmbedding', [1, EMBEDDING_SIZE]);
  // The negatives are inputs because ONNX Runtime would keep several copies of a constant.
  const scores = embedding
    .matMul(createInput('questionEmbeddings', [sampleSize, EMBEDDING_SIZE]).transpose())
    .add(createInput('offsets', [sampleSize]));
  const maxScore = scores.reduceMax(1);
  const logMeanExp = scores.sub(maxScore).exp().sum().div(sampleSize).log().add(maxScore);
  const gradient = buildGradients(logMeanExp, [embedding])[0]!;
  const session = await Session.create<'logMeanExp' | 'gradient'>(encodeGraph({ logMeanExp, gradient }));
  return (userEmbedding) => session.run({ userEmbedding, ...negatives });
}

/** Creates a closure that linearizes the scores of questions, given by their feature ids, at the mean user embedding. */
async function createLinearizer({
  weights,
  featureTable,
  meanUserEmbedding,
}: HafmRankParameters): Promise<(featureIds: Int32Array) => Promise<LinearizedScores>> {
  const outputs = defineNetwork(weights, SERVING_ARCHITECTURE, {
    features: createInput('features', ['questions', SLOT_COUNT, ROW_WIDTH]),
    experts: createConstant([1, ROW_WIDTH], [...meanUserEmbedding, 0]),
  });
  const session = await Session.create<keyof typeof outputs>(encodeGraph({ ...outputs }));

  return async (featureIds) => {
    const questionCount = featureIds.length / SLOT_COUNT;
    const questionEmbeddings = new Float32Array(questionCount * EMBEDDING_SIZE);
    const offsets = new Float32Array(questionCount);
    for (let start = 0; start < questionCount; start += MAX_QUESTIONS_PER_RUN) {
      const chunkIds = featureIds.subarray(start * SLOT_COUNT, (start + MAX_QUESTIONS_PER_RUN) * SLOT_COUNT);
      const chunk = await session.run({ features: gatherRows(featureTable, chunkIds) });
      questionEmbeddings.set(chunk.questionEmbeddings, start * EMBEDDING_SIZE);
      chunk.scores.forEach((score, index) => {
        offsets[start + index] =
          score - dot(meanUserEmbedding, getRow(chunk.questionEmbeddings, index, EMBEDDING_SIZE));
      });
    }
    return { questionEmbeddings, offsets };
  };
}
