import type { ExpertSnapshot } from './expert-batch.ts';
import { getNormalizer, getRecentNormalizer, type PairContext } from './pair-context.ts';
import type { QuestionContext } from './question-context.ts';
import { BODY_FIELD, type Field, type QueryTerm, TAGS_FIELD, TITLE_FIELD } from './similarity.ts';

const { log, log1p, sqrt } = Math;
const MISSING = Number.NaN;

/** One value per expert, or a scalar to broadcast. */
type Operand = Float64Array | number;

/** One feature's values for a batch. Each operation is an in-place loop, which avoids a call per expert and feature. */
export class FeatureColumn {
  readonly values: Float64Array;

  constructor(values: Float64Array) {
    this.values = values;
  }

  set(operand: Operand): this {
    const { values } = this;
    if (typeof operand === 'number') values.fill(operand);
    else values.set(operand.subarray(0, values.length));
    return this;
  }

  /** Adds `factor` × `operand`. */
  add(operand: Operand, factor = 1): this {
    const { values } = this;
    if (typeof operand === 'number')
      for (let index = 0; index < values.length; index++) values[index]! += factor * operand;
    else for (let index = 0; index < values.length; index++) values[index]! += factor * operand[index]!;
    return this;
  }

  mul(operand: Operand): this {
    const { values } = this;
    if (typeof operand === 'number') for (let index = 0; index < values.length; index++) values[index]! *= operand;
    else for (let index = 0; index < values.length; index++) values[index]! *= operand[index]!;
    return this;
  }

  max(operand: Float64Array): this {
    const { values } = this;
    for (let index = 0; index < values.length; index++) values[index] = Math.max(values[index]!, operand[index]!);
    return this;
  }

  /** Adds min(`operand`, 1). */
  addClipped(operand: Float64Array): this {
    const { values } = this;
    for (let index = 0; index < values.length; index++) values[index]! += Math.min(operand[index]!, 1);
    return this;
  }

  /** Sets the values to `matrix` × `vector`. `matrix` has one row per expert. */
  setProduct(matrix: Float32Array, vector: Float32Array): this {
    const { values } = this;
    const width = vector.length;
    for (let row = 0; row < values.length; row++) {
      let sum = 0;
      for (let column = 0; column < width; column++) sum += matrix[row * width + column]! * vector[column]!;
      values[row] = sum;
    }
    return this;
  }

  /** Replaces each value with log(value + `epsilon`). */
  log(epsilon = 0): this {
    const { values } = this;
    for (let index = 0; index < values.length; index++) values[index] = Math.log(values[index]! + epsilon);
    return this;
  }

  asinh(): this {
    const { values } = this;
    for (let index = 0; index < values.length; index++) values[index] = Math.asinh(values[index]!);
    return this;
  }

  /** Replaces NaN with 0, and any other value with 1. */
  toPresenceMask(): this {
    const { values } = this;
    for (let index = 0; index < values.length; index++) values[index] = Number.isNaN(values[index]) ? 0 : 1;
    return this;
  }
}

/** Writes one value per expert of the batch to `output`, and returns it. */
type PairFeature = (output: FeatureColumn, pairs: PairContext) => FeatureColumn;

/** Creates a feature that is independent of the question, and is therefore computed once per batch. */
function createExpertFeature(getValue: (expert: ExpertSnapshot) => number): PairFeature {
  return (output, { batch }) => output.set(batch.getColumn(getValue));
}

function multiplyOverTerms(
  output: FeatureColumn,
  columns: readonly Float64Array[],
  terms: readonly QueryTerm[],
): FeatureColumn {
  return terms.reduce((product, { bit }) => product.mul(columns[bit]!), output.set(1));
}

function maximizeOverTerms(
  output: FeatureColumn,
  columns: readonly Float64Array[],
  terms: readonly QueryTerm[],
): FeatureColumn {
  return terms.reduce((maximum, { bit }) => maximum.max(columns[bit]!), output.set(terms.length > 0 ? 0 : MISSING));
}

function createActivityFeature(halfLifeIndex: number): PairFeature {
  return (output, { workspace }) => output.set(workspace.decayedAnswerCounts[halfLifeIndex]!).log(0.05);
}

function createTagRatioFeature(ratios: 'frequencyRatios' | 'recentFrequencyRatios'): PairFeature {
  return (output, { context: { tags }, workspace }) =>
    tags
      .reduce((sum, { bit }) => sum.add(workspace[ratios][bit]!), output.set(0))
      .mul(1 / sqrt(tags.length))
      .log(0.1);
}

/** Creates the mean squared similarity of the expert's posts in `field`, relative to the question's self-score. */
function createSimilarityFeature(field: Field): PairFeature {
  return (output, { context, batch, workspace }) =>
    output
      .set(workspace.aggregates.squaredScoreSums[field]!)
      .mul(batch.getColumn(getNormalizer))
      .mul(context.similarity.selfScores[field]! ** -2)
      .log(3e-4);
}

/** Creates the log of a rank kernel's mean over the expert's posts. Its mean over the site's questions is about 1. */
function createNeighborhoodFeature(kernel: number | 'recent'): PairFeature {
  return (output, { context, batch, workspace: { aggregates } }) => {
    if (!context.rankKernels) return output.set(MISSING);
    const sums = kernel === 'recent' ? aggregates.recentKernelSums : aggregates.kernelSums[kernel]!;
    const normalizers = batch.getColumn(kernel === 'recent' ? getRecentNormalizer : getNormalizer);
    return output.set(sums).add(1).mul(normalizers).log(0.05);
  };
}

/** Creates the log of the expert's activity in the hours of `kernel`, relative to their mean over the day. */
function createHourlyLiftFeature(
  getDistribution: (expert: ExpertSnapshot) => Float32Array,
  kernel: keyof QuestionContext['hourKernels'],
): PairFeature {
  return (output, { context, batch }) =>
    output.setProduct(batch.getMatrix(getDistribution), context.hourKernels[kernel]).log();
}

const getLogInterestCount = ({ interests }: ExpertSnapshot): number => log1p(interests.length);
const getPostHours = ({ stats }: ExpertSnapshot): Float32Array => stats.postTimes.computeHourDistribution();
const getLogWeekendLift = ({ stats }: ExpertSnapshot): number => log(stats.postTimes.computeDayLift('weekend'));
const getLogWeekdayLift = ({ stats }: ExpertSnapshot): number => log(stats.postTimes.computeDayLift('weekday'));
const getAttributeCoefficients = ({ stats }: ExpertSnapshot): number[] =>
  stats.attributes.flatMap((mean) => mean.getShrinkageCoefficients(8));
const getAnswerCountCoefficients = ({ stats }: ExpertSnapshot): number[] =>
  stats.answersPerQuestion.getShrinkageCoefficients(5);
/** The number of training questions that the models expect the expert to answer, regardless of topic. */
const getBaselineCount = ({ stats }: ExpertSnapshot): number => Math.min(stats.totalWeight, 300) + 1;
const getInverseSqrtBaseline = (expert: ExpertSnapshot): number => 1 / sqrt(getBaselineCount(expert));
const getLogBaseline = (expert: ExpertSnapshot): number => log(getBaselineCount(expert));

/** The features that depend on the expert, by group, in the ranker's input order. NaN is a missing value. */
export const PAIR_FEATURES: Record<string, Record<string, PairFeature>> = {
  activity: {
    answerCount3d: createActivityFeature(0),
    answerCount14d: createActivityFeature(1),
    answerCount60d: createActivityFeature(2),
    answerCount365d: createActivityFeature(3),
    totalPostWeight: createExpertFeature(({ stats }) => log(stats.totalWeight + 0.3)),
    idleDays: (output, { workspace }) => output.set(workspace.idleDays).log(0.5),
    staleDays: (output, { workspace }) => output.set(workspace.staleDays).log(1),
    tagConcentration: createExpertFeature(({ stats }) => log(stats.tagConcentration + 0.01)),
  },
  tags: {
    tagFrequencyRatio: createTagRatioFeature('frequencyRatios'),
    recentTagFrequencyRatio: createTagRatioFeature('recentFrequencyRatios'),
    maxTagFrequencyRatio: (output, { context, workspace }) =>
      maximizeOverTerms(output, workspace.frequencyRatios, context.tags).log(0.1),
    tagLiftProduct: (output, { context, workspace }) => multiplyOverTerms(output, workspace.lifts, context.tags).log(),
    maxTagLift: (output, { context, workspace }) => maximizeOverTerms(output, workspace.lifts, context.tags).log(),
    rarestTagLift: (output, { context, workspace }) =>
      maximizeOverTerms(output, workspace.lifts, context.tags.slice(0, 1)).log(),
    commonestTagLift: (output, { context, workspace }) =>
      maximizeOverTerms(output, workspace.lifts, context.tags.slice(-1)).log(),
    maxTagPostFraction: (output, { context, batch, workspace }) =>
      maximizeOverTerms(output, workspace.aggregates.termWeights, context.tags)
        .mul(batch.getColumn(getNormalizer))
        .log(0.01),
    tagCoverage: (output, { context: { tags }, workspace: { aggregates } }) =>
      tags.reduce((sum, { bit }) => sum.addClipped(aggregates.termWeights[bit]!), output.set(0)).mul(1 / tags.length),
    tagSimilarity: createSimilarityFeature(TAGS_FIELD),
  },
  interests: {
    interestCount: (output, { batch, hasTopicFeatures }) =>
      output.set(hasTopicFeatures ? batch.getColumn(getLogInterestCount) : 0),
    interestMatch: (output, { context, batch, hasTopicFeatures }) => {
      output.set(0);
      for (const { tag, idf } of hasTopicFeatures ? context.tags : []) {
        for (const index of batch.findInterestedExperts(tag)) output.values[index]! += 1 + idf / 4;
      }
      return output;
    },
  },
  'expansion tags': {
    expansionFrequencyRatio: (output, { context, workspace }) => {
      if (!context.rankKernels) return output.set(MISSING);
      return context.expansionTags
        .reduce(
          (sum, { bit, neighborFraction }) => sum.add(workspace.frequencyRatios[bit]!, neighborFraction),
          output.set(0),
        )
        .log(0.1);
    },
    expansionLiftProduct: (output, { context, workspace }) =>
      multiplyOverTerms(output, workspace.lifts, context.expansionTags).log(),
  },
  words: {
    wordLiftProduct: (output, { context, workspace }) =>
      multiplyOverTerms(output, workspace.lifts, context.titleTerms).log(),
    titleSimilarity: createSimilarityFeature(TITLE_FIELD),
    bodySimilarity: createSimilarityFeature(BODY_FIELD),
  },
  neighbors: {
    neighborhoodLift0: createNeighborhoodFeature(0),
    neighborhoodLift1: createNeighborhoodFeature(1),
    neighborhoodLift2: createNeighborhoodFeature(2),
    neighborhoodLift3: createNeighborhoodFeature(3),
    recentNeighborhoodLift2: createNeighborhoodFeature('recent'),
  },
  time: {
    nextHourActivityLift: createHourlyLiftFeature(getPostHours, 'next'),
    laterHoursActivityLift: createHourlyLiftFeature(getPostHours, 'later'),
    recentHourlyActivityLift: createHourlyLiftFeature(
      ({ stats }) => stats.recentPostTimes.computeHourDistribution(),
      'current',
    ),
    questionHourLift: createHourlyLiftFeature(({ stats }) => stats.questionTimes.computeHourDistribution(), 'current'),
    dayTypeLift: (output, { context, batch }) =>
      output.set(batch.getColumn(context.isWeekend ? getLogWeekendLift : getLogWeekdayLift)),
    answerDelay: createExpertFeature(({ stats }) => stats.logAnswerDelayHours.shrinkToPrior(1, 2)),
  },
  asker: {
    askerInteractions: (output, { context: { asker }, workspace: { aggregates } }) =>
      output.set(aggregates.termWeights[asker.bit]!).add(aggregates.recentTermWeights[asker.bit]!).log(0.3),
  },
  style: {
    // The dot product of the question's attribute z-scores with the mean z-scores of the questions the expert answered.
    styleMatch: (output, { context: { attributeZScores, corpusStats }, batch }) => {
      const factors = corpusStats.attributes.flatMap(({ mean, standardDeviation }, column) => {
        const factor = attributeZScores[column]! / standardDeviation;
        return Number.isNaN(factor) ? [0, 0] : [factor, factor * mean];
      });
      return output.setProduct(batch.getMatrix(getAttributeCoefficients), Float32Array.from(factors));
    },
  },
  answerability: {
    // The log of the mean answer count of the questions that the expert answered, relative to the site's mean.
    answerCountLift: (output, { context: { corpusStats }, batch }) =>
      output
        .setProduct(
          batch.getMatrix(getAnswerCountCoefficients),
          Float32Array.of(1 / (corpusStats.meanAnswerCount + 0.8), 1),
        )
        .log(1),
  },
  // Both models' scores are normalized by the expert's baseline count.
  pmf: {
    hasPmfScore: (output, { workspace }) => output.set(workspace.modelScores.pmf).toPresenceMask(),
    pmfScore: (output, { context: { models }, batch, workspace }) =>
      output
        .set(workspace.modelScores.pmf)
        .mul(batch.getColumn(getInverseSqrtBaseline))
        .mul(2 * sqrt(models?.weightedQuestionCount ?? MISSING))
        .asinh(),
  },
  hafmrank: {
    hasHafmrankScore: (output, { workspace }) => output.set(workspace.modelScores.hafmrank).toPresenceMask(),
    hafmrankScore: (output, { context: { models }, batch, workspace }) =>
      output
        .set(workspace.modelScores.hafmrank)
        .add(batch.getColumn(getLogBaseline), -1)
        .add(log(models?.weightedQuestionCount ?? MISSING)),
  },
};
