import type { Expert } from '../../src/domain/scoring.ts';
import { SiteIndex } from '../../src/ranking/index/site-index.ts';
import type { SiteModels } from '../../src/ranking/models/site-models.ts';
import type { Random } from '../../src/ranking/random.ts';
import { FALLBACK_RANKER } from '../../src/ranking/ranker.ts';
import { filterPostsBefore } from '../../src/ranking/site-posts.ts';
import { SiteScorer } from '../../src/ranking/site-scorer.ts';
import { concatVectors } from '../../src/ranking/vectors.ts';
import { openTemporaryDataDirectory } from '../../src/simulation/temporary-data-directory.ts';
import type { Store } from '../../src/store/store.ts';
import type { TemporalSplit } from '../../src/training/temporal-split.ts';
import { fitModels, readTrainingData } from '../../src/training/train.ts';
import type { Fold } from './folds.ts';
import type { DeploymentScenario } from './scenarios.ts';
import { seedStore } from './seed-store.ts';
import type { SampledUser, UserSample } from './user-sample.ts';

const SITE = 'training';

/** Question-user pairs, one per row: every positive, and a sample of the negatives. */
export interface Examples {
  /** A row-major matrix with one column per feature. */
  features: Float32Array;
  /** Indices into the `users` of the sample. */
  userIndices: Float32Array;
  /** The negative sampling rate of each row's user. */
  samplingRates: Float32Array;
  /** 1 if the user answered the question, and otherwise 0. */
  labels: Float32Array;
}

/** Seeds a temporary database for `scenario`, and computes examples for the fold's test period with the serving code. */
export async function generateExamples(
  fold: Fold,
  scenario: DeploymentScenario,
  { users, histories }: UserSample,
  random: Random,
): Promise<Examples> {
  const { posts, split } = fold;
  const { dump, polledCount, hasTotals, isSyncing } = scenario;
  const isPolling = polledCount !== undefined;
  using dataDirectory = openTemporaryDataDirectory();
  const { store } = dataDirectory;
  await seedStore(store, SITE, isSyncing ? posts : split.train, {
    dumpUntil: { none: undefined, train: split.splitTime, full: Number.POSITIVE_INFINITY }[dump],
    polledSince: isPolling ? (posts.questions[split.train.questions.length - polledCount]?.createdAt ?? 0) : undefined,
    totalsAt: hasTotals ? split.splitTime : undefined,
    histories: dump === 'none' || isPolling ? histories : undefined,
  });
  const models = await resolveScenarioModels(fold, scenario, store, random);
  const scorer = new SiteScorer(store, await SiteIndex.load(store, SITE), models, FALLBACK_RANKER);
  return await sampleExamples(scorer, split, users, random);
}

async function resolveScenarioModels(
  { split, models }: Fold,
  scenario: DeploymentScenario,
  store: Store,
  random: Random,
): Promise<SiteModels | undefined> {
  switch (scenario.models) {
    case 'both':
      return models;
    case 'one':
      return models && { ...models, [random.next() < 0.5 ? 'pmf' : 'hafmrank']: undefined };
    case 'local': {
      const trainingData = readTrainingData(store.corpus, SITE);
      return fitModels({ ...trainingData, posts: filterPostsBefore(trainingData.posts, split.splitTime) });
    }
    case 'none':
      return undefined;
  }
}

async function sampleExamples(
  scorer: SiteScorer,
  split: TemporalSplit,
  users: readonly SampledUser[],
  random: Random,
): Promise<Examples> {
  const featureMatrices: Float32Array[] = [];
  const userIndices: number[] = [];
  const samplingRates: number[] = [];
  const labels: number[] = [];
  for (const [questionIndex, question] of split.test.entries()) {
    const experts: Expert[] = [];
    for (const [userIndex, { expert, expertIndex, samplingRate }] of users.entries()) {
      if (split.expertIds[expertIndex] === question.ownerId) continue;
      const isPositive = split.votes[questionIndex]!.has(expertIndex);
      if (!isPositive && random.next() >= samplingRate) continue;
      experts.push(expert);
      userIndices.push(userIndex);
      samplingRates.push(samplingRate);
      labels.push(Number(isPositive));
    }
    featureMatrices.push(await scorer.computeFeatures(question, experts));
  }
  return {
    features: concatVectors(featureMatrices),
    userIndices: Float32Array.from(userIndices),
    samplingRates: Float32Array.from(samplingRates),
    labels: Float32Array.from(labels),
  };
}
