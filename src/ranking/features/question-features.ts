import { DAY } from '../../core/time.ts';
import { ATTRIBUTE_NAMES, type AttributeName } from '../index/question-index.ts';
import type { WeightedMean } from '../index/statistics.ts';
import { dot } from '../vectors.ts';
import type { QuestionContext } from './question-context.ts';
import { BODY_FIELD, type QueryTerm } from './similarity.ts';

type QuestionFeature = (context: QuestionContext) => number;

const { log, log1p } = Math;
const MISSING = Number.NaN;

function createAttributeFeature(name: AttributeName): QuestionFeature {
  return ({ attributeZScores }) => attributeZScores[ATTRIBUTE_NAMES.indexOf(name)]!;
}

/** Returns the log ratio of `answerCount` to the site's mean, shrunk toward 0 by `priorWeight` pseudo-questions. */
function computeAnswerLift(answerCount: WeightedMean, priorWeight: number, { corpusStats }: QuestionContext): number {
  return log(answerCount.shrinkToPrior(corpusStats.meanAnswerCount, priorWeight) / corpusStats.meanAnswerCount);
}

function sumAnswerLifts(terms: readonly QueryTerm[], context: QuestionContext): number {
  return terms.reduce((sum, { answerCount }) => sum + computeAnswerLift(answerCount, 15, context), 0);
}

/** Returns the fraction of the question's tags that are in PMF's vocabulary. */
function computeModelTagCoverage({ models, tags }: QuestionContext): number {
  const vocabulary = models?.pmf?.tagEmbeddings.vocabulary;
  return vocabulary ? tags.filter(({ tag }) => vocabulary.getId(tag) !== undefined).length / tags.length : MISSING;
}

/** The features that are the same for every expert, by group, in the ranker's input order. NaN is a missing value. */
export const QUESTION_FEATURES: Record<string, Record<string, QuestionFeature>> = {
  // These features let the ranker weight the other features by their reliability.
  'data availability': {
    corpusSize: ({ corpusStats }) => log(Math.min(corpusStats.documentCount, 30_000) + 30),
    questionsPerDay: ({ corpusStats }) => log(corpusStats.questionsPerDay),
    hasDump: ({ importedUntil }) => Number(importedUntil > 0),
    dumpAge: ({ question, importedUntil }) =>
      importedUntil ? log1p((question.createdAt - importedUntil) / DAY) : MISSING,
    hasTagFrequencies: ({ hasGlobalTagFrequencies, rankKernels }) =>
      Number(hasGlobalTagFrequencies || rankKernels !== undefined),
    hasBody: ({ similarity }) => Number(similarity.selfScores[BODY_FIELD]! > 0),
    modelAnswerCount: ({ models }) => log(Math.min(models?.answerCount ?? MISSING, 50_000)),
    modelTagCoverage: computeModelTagCoverage,
  },
  tags: {
    minTagFrequency: ({ tags }) => log((tags[0]?.documentFrequency ?? MISSING) + 1e-4),
    maxTagFrequency: ({ tags }) => log((tags.at(-1)?.documentFrequency ?? MISSING) + 1e-4),
  },
  style: {
    tagCount: ({ tags }) => tags.length,
    titleLength: createAttributeFeature('titleLength'),
    hasNotation: createAttributeFeature('hasNotation'),
    hasQuestionMark: createAttributeFeature('hasQuestionMark'),
    bodyLength: createAttributeFeature('bodyLength'),
  },
  time: {
    siteHourlyActivityLift: ({ corpusStats, hourKernels }) =>
      log(dot(corpusStats.activity.computeHourDistribution(), hourKernels.current)),
  },
  answerability: {
    siteMeanAnswerCount: ({ corpusStats }) => log(corpusStats.meanAnswerCount + 0.1),
    tagAnswerLift: (context) => sumAnswerLifts(context.tags, context),
    wordAnswerLift: (context) => sumAnswerLifts(context.titleTerms, context),
    neighborAnswerLift: (context) => computeAnswerLift(context.neighborAnswerCount, 10, context),
  },
  asker: {
    askerAccountRecency: createAttributeFeature('askerAccountRecency'),
    askerAnswerCount: ({ askerAnswerCount, importedUntil }) => (importedUntil ? log1p(askerAnswerCount) : MISSING),
    askerAnswerLift: (context) => computeAnswerLift(context.asker.answerCount, 3, context),
  },
};
