import type { Settings } from '../config/settings.ts';
import type { Site } from '../domain/site.ts';
import { SiteIndex } from '../ranking/index/site-index.ts';
import { getSiteModelsDirectory, resolveModels } from '../ranking/model-loader.ts';
import { installModels, type SiteModels } from '../ranking/models/site-models.ts';
import { SiteScorer } from '../ranking/site-scorer.ts';
import type { Store } from '../store/store.ts';
import { computeLogLift, computeMean, type EvaluationUser, listEvaluationUsers } from './metrics.ts';
import { splitByTime, type TemporalSplit } from './temporal-split.ts';
import { fitModels, readTrainingData, type TrainingData } from './train.ts';

const TEST_FRACTION = 0.2;
const MAX_TEST_QUESTIONS = 2000;
const MIN_TEST_ANSWERS = 50;
const MAX_EVALUATION_USERS = 300;

export type RetrainingResult =
  | { outcome: 'waiting' }
  /** The log lifts are means over `testAnswerCount` answers. */
  | { outcome: 'promoted' | 'kept'; testAnswerCount: number; servingLogLift: number; candidateLogLift: number };

/**
 * Holds out at most half of the questions created since `servingTrainedUntil`. The serving models have then seen no
 * test question, and the candidate models get new training data. Returns undefined if the test set would be empty.
 */
function createHoldoutSplit(
  { posts, isComplete }: TrainingData,
  servingTrainedUntil: number,
): TemporalSplit | undefined {
  const completeQuestions = posts.questions.filter(isComplete);
  const unseenCount = completeQuestions.filter(({ createdAt }) => createdAt >= servingTrainedUntil).length;
  const testCount = Math.floor(Math.min(TEST_FRACTION * completeQuestions.length, unseenCount / 2, MAX_TEST_QUESTIONS));
  const splitTime = completeQuestions[completeQuestions.length - testCount]?.createdAt;
  if (splitTime === undefined) return undefined;
  const questions = posts.questions.filter((question) => question.createdAt < splitTime || isComplete(question));
  return splitByTime({ questions, answers: posts.answers }, { splitTime, isExpert: () => true });
}

/** Returns the most active experts whose test answers are all stored, by an import or a history fetch. */
function selectEvaluationUsers(store: Store, site: Site, split: TemporalSplit): EvaluationUser[] {
  const hasAllAnswers = store.corpus
    .listCoverage(site)
    .some(({ until, allAnswers }) => allAnswers && until > split.splitTime);
  const fetchedProfileIds = new Set(store.corpus.listHistoryChanges(site, 0).changed.map(({ profileId }) => profileId));
  return listEvaluationUsers(split, 1)
    .filter(({ expertIndex }) => hasAllAnswers || fetchedProfileIds.has(split.expertIds[expertIndex]!))
    .sort((a, b) => b.answeredIndices.size - a.answeredIndices.size)
    .slice(0, MAX_EVALUATION_USERS);
}

/** Fits candidate models for `site`, and installs them if their holdout log lift is at least the serving models'. */
export async function retrainSite(
  store: Store,
  settings: Pick<Settings, 'modelsDirectory'>,
  site: Site,
): Promise<RetrainingResult> {
  const { models, ranker, isLocallyTrained, problems } = await resolveModels(settings, site);
  // If a locally trained model is corrupt, the candidate is compared with the ranker alone.
  const servingModels = isLocallyTrained && problems.length > 0 ? undefined : models;
  const trainingData = readTrainingData(store.corpus, site);
  const split = createHoldoutSplit(trainingData, isLocallyTrained ? (servingModels?.trainedUntil ?? 0) : 0);
  if (!split) return { outcome: 'waiting' };
  const users = selectEvaluationUsers(store, site, split);
  const testAnswerCount = users.reduce((sum, { answeredIndices }) => sum + answeredIndices.size, 0);
  if (testAnswerCount < MIN_TEST_ANSWERS) return { outcome: 'waiting' };
  const candidateModels = await fitModels({ ...trainingData, posts: split.train });
  if (!candidateModels) return { outcome: 'waiting' };

  const siteIndex = await SiteIndex.load(store, site, split.splitTime);
  const experts = users.map(({ expertIndex }) => ({ profileId: split.expertIds[expertIndex]!, interests: [] }));
  const computeMeanLogLift = async (siteModels: SiteModels | undefined): Promise<number> => {
    const scorer = new SiteScorer(store, siteIndex, siteModels, ranker);
    const scores: Float32Array[] = [];
    for (const question of split.test) scores.push(await scorer.score(question, experts));
    return computeMean(
      users.flatMap(({ answeredIndices }, column) => {
        const meanScore = computeMean(scores.map((row) => row[column]!));
        return Array.from(answeredIndices, (index) => computeLogLift(scores[index]![column]!, meanScore));
      }),
    );
  };
  const servingLogLift = await computeMeanLogLift(servingModels);
  const candidateLogLift = await computeMeanLogLift(candidateModels);
  const isPromoted = candidateLogLift >= servingLogLift;
  if (isPromoted) await installModels(getSiteModelsDirectory(settings, site), candidateModels);
  return { outcome: isPromoted ? 'promoted' : 'kept', testAnswerCount, servingLogLift, candidateLogLift };
}
