import { createConstant, createParameter, multiplyDimensions, type Tensor } from '../../../onnx/tensor.ts';

/** The paper's k. */
export const EMBEDDING_SIZE = 100;
/** A row of a feature or user holds its embedding v, then its linear weight w. */
export const ROW_WIDTH = EMBEDDING_SIZE + 1;
/** The number of hidden units in each attention network. */
const HIDDEN_SIZE = 20;
/** Added to a logit to exclude it from a softmax. */
export const MASKED_LOGIT = -1e9;

type Field = 'tag' | 'word';

/** Named as in the paper: W, b and h of the within-field attention for each field, and of the interaction attention. */
const WEIGHT_SHAPES = {
  tagW1: [EMBEDDING_SIZE, HIDDEN_SIZE],
  tagW2: [EMBEDDING_SIZE, HIDDEN_SIZE],
  tagB: [HIDDEN_SIZE],
  tagH: [HIDDEN_SIZE, 1],
  wordW1: [EMBEDDING_SIZE, HIDDEN_SIZE],
  wordW2: [EMBEDDING_SIZE, HIDDEN_SIZE],
  wordB: [HIDDEN_SIZE],
  wordH: [HIDDEN_SIZE, 1],
  pairW: [HIDDEN_SIZE, 1, EMBEDDING_SIZE],
  pairB: [HIDDEN_SIZE, 1],
  pairH: [1, HIDDEN_SIZE],
  bias: [1],
};

/** The trainable parameters other than the embedding tables. */
export type Weights = Record<keyof typeof WEIGHT_SHAPES, Tensor>;

export function createWeights(getValues: (name: keyof Weights, elementCount: number) => Float32Array): Weights {
  const entries = Object.entries(WEIGHT_SHAPES).map(([name, shape]) => {
    const elementCount = shape.reduce((product, size) => product * size);
    return [name, createParameter(name, shape, getValues(name as keyof Weights, elementCount))];
  });
  return Object.fromEntries(entries);
}

export interface Architecture {
  /** The number of leading slots that hold tags. The others hold words. */
  tagSlotCount: number;
  /** The within-field attention weights α: learned, 1 / (features in the field), or all 1. */
  withinField: 'learned' | 'uniform' | 'none';
  /** If false, every pairwise interaction has weight 1. */
  interactionAttention: boolean;
  /** The value of every element of the prediction vector p, which multiplies the attention-weighted interactions. */
  gain: number;
}

export interface NetworkInputs {
  /** Shape [questions, slots, ROW_WIDTH]. */
  features: Tensor;
  /** Shape [questions, slots], with 0 for a slot to ignore. By default no slot is ignored. */
  mask?: Tensor;
  /** Shape [candidates, ROW_WIDTH] if shared by all questions, or else [questions, candidates, ROW_WIDTH]. */
  experts: Tensor;
  /** Deduplicates one question's features: a slot index for each distinct one, [1, n], and its multiplicity, [1, n, 1]. */
  distinct?: { slots: Tensor; counts: Tensor };
}

interface NetworkOutputs {
  /** Shape [questions, 1, candidates]. */
  scores: Tensor;
  /** Shape [questions, candidates, EMBEDDING_SIZE]: the score's gradient in the user embedding, with attention fixed. */
  questionEmbeddings: Tensor;
}

/**
 * Builds HaFMRank in factored form. Interactions between a question's features do not depend on the user, so they
 * are reduced once. The user–feature interactions are one matrix product for all candidates.
 */
export function defineNetwork(weights: Weights, architecture: Architecture, inputs: NetworkInputs): NetworkOutputs {
  const { features, experts, distinct } = inputs;
  const slotCount = Number(features.shape[1]);
  const mask = inputs.mask ?? createConstant([1, slotCount], Array(slotCount).fill(1));
  const maskColumn = mask.reshape(mask.shape[0]!, slotCount, 1);
  const embeddings = features.slice(2, 0, EMBEDDING_SIZE);
  const alphas = buildWithinFieldAttention(weights, architecture, embeddings, mask);
  const attendedEmbeddings = embeddings.mul(alphas.reshape(alphas.shape[0]!, slotCount, 1));
  const linearTerm = features
    .slice(2, EMBEDDING_SIZE, ROW_WIDTH)
    .mul(maskColumn)
    .sum(1)
    .add(weights.bias)
    .add(experts.slice(-1, EMBEDDING_SIZE, ROW_WIDTH).transpose());

  if (!architecture.interactionAttention) {
    const questionEmbeddings = attendedEmbeddings.sum(1);
    const featurePairSum = questionEmbeddings.square().sub(attendedEmbeddings.square().sum(1)).sum(2).div(2);
    const scores = linearTerm.add(featurePairSum).add(padToRowWidth(questionEmbeddings).matMul(experts.transpose()));
    return { scores, questionEmbeddings };
  }

  const featurePairs = reduceFeaturePairs(weights, attendedEmbeddings, maskColumn);
  const featureRows = padToRowWidth(
    distinct ? attendedEmbeddings.reshape(slotCount, EMBEDDING_SIZE).gather(distinct.slots) : attendedEmbeddings,
  );
  const products = featureRows.matMul(experts.transpose());
  const logits = buildUserPairLogits(weights, featureRows, experts)
    .reshapeLike(products)
    .add(distinct?.counts.log() ?? toLogitMask(maskColumn));
  // One softmax spans both kinds of pair, so their partial sums are rescaled to a common maximum.
  const maxLogit = logits.reduceMax(1).maximum(featurePairs.maxLogit);
  const exponentials = logits.sub(maxLogit).exp();
  const featurePairScale = featurePairs.maxLogit.sub(maxLogit).exp();
  const normalizer = exponentials.sum(1).add(featurePairScale.mul(featurePairs.exponentialSum)).div(architecture.gain);
  const weightedSum = exponentials.mul(products).sum(1).add(featurePairScale.mul(featurePairs.weightedSum));
  return {
    scores: linearTerm.add(weightedSum.div(normalizer)),
    questionEmbeddings: exponentials
      .div(normalizer)
      .transpose()
      .matMul(featureRows.slice(2, 0, EMBEDDING_SIZE)),
  };
}

/**
 * Reduces the pairs of a question's features to partial softmax sums: the maximum attention logit, the sum of
 * exp(logit − maximum), and the sum of the pairs' dot products weighted by those exponentials.
 */
function reduceFeaturePairs(
  weights: Weights,
  attendedEmbeddings: Tensor,
  mask: Tensor,
): Record<'maxLogit' | 'exponentialSum' | 'weightedSum', Tensor> {
  const slots = [...Array(attendedEmbeddings.shape[1]).keys()];
  const pairs = slots.flatMap((first) => slots.slice(first + 1).map((second) => [first, second]));
  const buildSelectionMatrix = (side: number): Tensor =>
    createConstant(
      [pairs.length, slots.length],
      pairs.flatMap((pair) => slots.map((slot) => Number(slot === pair[side]))),
    );
  const multiplyPairs = (rows: Tensor): Tensor =>
    buildSelectionMatrix(0).matMul(rows).mul(buildSelectionMatrix(1).matMul(rows));

  const products = multiplyPairs(attendedEmbeddings);
  const hidden = products
    .matMul(weights.pairW.reshape(HIDDEN_SIZE, EMBEDDING_SIZE).transpose())
    .add(weights.pairB.transpose());
  const logits = hidden
    .relu()
    .matMul(weights.pairH.transpose())
    .add(toLogitMask(multiplyPairs(mask)));
  const maxLogit = logits.reduceMax(1);
  const exponentials = logits.sub(maxLogit).exp();
  return { maxLogit, exponentialSum: exponentials.sum(1), weightedSum: exponentials.mul(products.sum(2)).sum(1) };
}

/** Computes h′ relu(W(x ⊙ y) + b) for each feature and candidate, as (W ⊙ x)y with x from the smaller of the two sets. */
function buildUserPairLogits(weights: Weights, featureRows: Tensor, experts: Tensor): Tensor {
  const [questionCount, slotCount] = [featureRows.shape[0]!, featureRows.shape[1]!];
  const groupCount = experts.shape.at(-3) ?? 1;
  const features =
    groupCount === 1 ? featureRows.reshape(1, multiplyDimensions(questionCount, slotCount), ROW_WIDTH) : featureRows;
  const users = experts.reshape(groupCount, experts.shape.at(-2)!, ROW_WIDTH);
  const buildLogits = (x: Tensor, y: Tensor): Tensor => {
    const [xCount, yCount] = [x.shape[1]!, y.shape[1]!];
    const kernels = x.reshape(groupCount, 1, xCount, ROW_WIDTH).mul(padToRowWidth(weights.pairW));
    const biases = weights.pairB.reshape(HIDDEN_SIZE, 1, 1).expandLike(kernels.slice(3, 0, 1));
    const hidden = kernels
      .reshape(groupCount, multiplyDimensions(HIDDEN_SIZE, xCount), ROW_WIDTH)
      .fusedLinearRelu(y, biases);
    return weights.pairH.matMul(hidden.reshape(groupCount, HIDDEN_SIZE, multiplyDimensions(xCount, yCount)));
  };
  if (questionCount === 1) return buildLogits(features, users);
  return buildLogits(users, features).reshape(groupCount, users.shape[1]!, features.shape[1]!).transpose();
}

/** Appends a zero linear weight to `embeddings`, so that they can multiply user rows without those being sliced. */
function padToRowWidth(embeddings: Tensor): Tensor {
  return embeddings.pad(-1, 0, ROW_WIDTH - EMBEDDING_SIZE);
}

/** Returns α for each slot. The user is the only feature of its field, so its α is 1 and is omitted. */
function buildWithinFieldAttention(
  weights: Weights,
  { withinField, tagSlotCount }: Architecture,
  embeddings: Tensor,
  mask: Tensor,
): Tensor {
  if (withinField === 'none') return mask;
  const buildAlphas = (field: Field, start: number, end: number): Tensor => {
    const fieldMask = mask.slice(1, start, end);
    if (withinField === 'uniform') return toLogitMask(fieldMask).softmax();
    return buildWithinFieldLogits(weights, field, embeddings.slice(1, start, end), fieldMask)
      .add(toLogitMask(fieldMask))
      .softmax();
  };
  return buildAlphas('tag', 0, tagSlotCount)
    .concat(1, buildAlphas('word', tagSlotCount, Number(mask.shape[1])))
    .mul(mask);
}

/** For each feature i of `field`, computes the mean over j of h′ tanh(W₁vᵢ + W₂vⱼ + b). */
function buildWithinFieldLogits(weights: Weights, field: Field, embeddings: Tensor, mask: Tensor): Tensor {
  const [questionCount, slotCount] = [embeddings.shape[0]!, Number(embeddings.shape[1])];
  const queries = embeddings
    .matMul(weights[`${field}W1`])
    .add(weights[`${field}B`])
    .reshape(questionCount, slotCount, 1, HIDDEN_SIZE);
  const keys = embeddings.matMul(weights[`${field}W2`]).reshape(questionCount, 1, slotCount, HIDDEN_SIZE);
  const affinities = queries.add(keys).tanh().matMul(weights[`${field}H`]).reshape(questionCount, slotCount, slotCount);
  const meanWeights = mask.div(mask.sum(1).add(1e-9)).reshape(mask.shape[0]!, slotCount, 1);
  return affinities.matMul(meanWeights).reshape(questionCount, slotCount);
}

/** Maps 1 to 0, and 0 to `MASKED_LOGIT`. */
function toLogitMask(mask: Tensor): Tensor {
  return mask.sub(1).mul(-MASKED_LOGIT);
}
