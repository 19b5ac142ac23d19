import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fitRanker } from '../../scripts/ranker-training/network.ts';
import { DAY, ManualClock } from '../../src/core/time.ts';
import { retrainModels } from '../../src/daemon/retrain.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { FEATURES } from '../../src/ranking/features/feature-matrix.ts';
import { getSiteModelsDirectory } from '../../src/ranking/model-loader.ts';
import { installModels } from '../../src/ranking/models/site-models.ts';
import { Random } from '../../src/ranking/random.ts';
import { createScorer } from '../../src/ranking/scorer.ts';
import { BASELINES } from '../../src/training/baselines.ts';
import { computeConfidenceHalfWidth, computeMetrics } from '../../src/training/metrics.ts';
import { retrainSite } from '../../src/training/promote.ts';
import { splitByTime } from '../../src/training/temporal-split.ts';
import { fitModels, trainSite } from '../../src/training/train.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { createAnswer, createQuestion } from '../support/posts.ts';
import { createSeededScorer, createSmallSite } from '../support/scored-site.ts';

const SITE = 'example';

describe('temporal split', () => {
  // User 1 answers the first five questions tagged `a`, and user 2 those tagged `b`. The test set starts at id 400.
  const questions = Array.from({ length: 500 }, (_, id) =>
    createQuestion({ id, createdAt: id * 1000, tags: [id % 50 === 0 ? 'a' : 'b'], ownerId: id === 499 ? 1 : 99 }),
  );
  const createUserAnswer = (ownerId, questionId, score = 0, createdAt = questionId * 1000 + 1) =>
    createAnswer({ id: 1000 * ownerId + questionId, questionId, ownerId, createdAt, score });
  const answers = [
    ...[0, 50, 100, 150, 200, 400, 450, 401].map((questionId) => createUserAnswer(1, questionId, 1)),
    ...[1, 2, 3, 4, 5].map((questionId) => createUserAnswer(2, questionId)),
    createUserAnswer(2, 400, 5),
    createUserAnswer(3, 402),
    createUserAnswer(1, 499),
    createUserAnswer(2, 6, 0, 450_000),
  ].sort((a, b) => a.createdAt - b.createdAt);
  const split = splitByTime({ questions, answers });

  test('excludes later posts from the training set, and self-answers from the ground truth', () => {
    const { splitTime, train, expertIds } = split;
    expect([splitTime, split.test.length, train.answers.length, expertIds]).toEqual([400_000, 100, 10, [1, 2]]);
    expect(split.votes.flatMap((votes, index) => (votes.size > 0 ? [index] : []))).toEqual([0, 1, 50]);
    expect(split.hasAnswer.filter(Boolean)).toHaveLength(5);
  });

  test('metrics, baseline scores and confidence intervals equal their closed-form values', () => {
    const topIndices = [0, 50, 2, 3, 1];
    const scores = split.test.map((_, index) => [topIndices.includes(index) ? 9 - topIndices.indexOf(index) : 0, 6]);
    expect(computeMetrics(split, scores)).toEqual({
      'recall@5%': [1],
      'recall@2.5%': [2 / 3],
      unanswered: [1 / 5],
      MRR: [1, 1 / 2, 1],
      'P@1': [0],
      'best-answerer MRR': [1 / 2],
      nDCG: [],
    });
    expect(BASELINES['watched tags'](split)[0]).toEqual(Float32Array.of(5 / 58, 0));
    expect(computeConfidenceHalfWidth([3, 5], [1, 1])).toBeCloseTo(1.96);
  });
});

test('fitRanker() gives calibrated probabilities under negative sampling', async () => {
  const random = new Random(1);
  const rowCount = 60_000;
  const samplingRate = 0.1;
  const trueProbabilities = [0.01, 0.05];
  const features = new Float32Array(rowCount * FEATURES.length);
  const labels = new Float32Array(rowCount).map((_, row) => {
    features[row * FEATURES.length] = row % 2;
    const probability = trueProbabilities[row % 2]!;
    return Number(random.next() < probability / (probability + (1 - probability) * samplingRate));
  });
  const examples = { features, labels, samplingRates: labels.map(() => samplingRate), userIndices: labels, weight: 1 };
  const ranker = await fitRanker([examples], 1);
  const predictions = await ranker.predict(features.slice(0, 2 * FEATURES.length));
  const ratios = trueProbabilities.map((probability, row) => predictions[row]! / probability);
  expect(ratios).toEqual([expect.closeTo(1, 0.5), expect.closeTo(1, 0.5)]);
});

test('trainSite() reports insufficient data and installs no models', async () => {
  const deps = openDataDirectory();
  expect(await trainSite(deps, SITE)).toMatch(/^Too little to train on: example has 0 questions.*stackowl import/);
  expect((await createScorer(deps).getServingModels(SITE)).trainedAt).toBeNull();
});

describe('retraining', async () => {
  const { posts, profileIds, experts } = await createSmallSite(40);
  const lastQuestion = posts.questions.at(-1)!;
  const availability = { polledSince: 0, histories: new Map(profileIds.map((profileId) => [profileId, 0])) };

  /** Returns the dependencies of an installation that has polled every question and has one subscriber. */
  async function createDeps() {
    const deps = await createSeededScorer(SITE, posts, availability);
    const subscriptions = [{ site: SITE, profileId: profileIds[0]!, since: 0 }];
    const subscriber = { id: 'a', active: true, unreachableSince: null, subscriptions, rules: [] };
    deps.store.subscribers.save({ ...subscriber, notificationSettings: DEFAULT_NOTIFICATION_SETTINGS });
    return { ...deps, clock: new ManualClock(lastQuestion.createdAt) };
  }

  test('hot-swaps better models into the scorer, at most once per retraining interval', async () => {
    const deps = await createDeps();
    const { scorer, settings, logs, clock } = deps;
    // The serving models are fitted on questions with random tags and no text.
    const random = new Random(1);
    const sampleTags = () => posts.questions[random.nextInt(posts.questions.length)]!.tags.slice(-1);
    const questions = posts.questions.map((question) => ({ ...question, tags: sampleTags(), title: '', body: '' }));
    const noiseModels = await fitModels({ posts: { ...posts, questions }, isComplete: () => true });
    await installModels(getSiteModelsDirectory(settings, SITE), { ...noiseModels!, trainedUntil: 1 });
    const initialScores = await scorer.score(SITE, lastQuestion, experts);

    await retrainModels(deps);
    await retrainModels(deps);
    expect(logs.map((line) => JSON.parse(line).outcome)).toEqual(['promoted']);
    expect((await scorer.getServingModels(SITE)).summary).toContain("this site's own PMF and HaFMRank");
    expect((await scorer.getServingModels(SITE)).trainedAt).toBeGreaterThan(1);
    expect(await scorer.score(SITE, lastQuestion, experts)).not.toEqual(initialScores);
    expect(readdirSync(getSiteModelsDirectory(settings, SITE))).toHaveLength(2);

    clock.advance(DAY);
    expect(await retrainSite(deps.store, settings, SITE)).toEqual({ outcome: 'waiting' });
  });

  test('rejects a worse candidate, and scoring continues with a corrupt manifest', async () => {
    const { store, settings, scorer } = await createDeps();
    // These models are fitted on the test set too, so that the candidate scores lower.
    const oracleModels = await fitModels({ posts, isComplete: () => true });
    await installModels(getSiteModelsDirectory(settings, SITE), { ...oracleModels!, trainedUntil: 1 });
    expect((await retrainSite(store, settings, SITE)).outcome).toBe('kept');
    expect((await scorer.getServingModels(SITE)).trainedAt).toBe(1);

    writeFileSync(join(getSiteModelsDirectory(settings, SITE), 'current.json'), '{');
    expect(await scorer.getServingModels(SITE)).toMatchObject({
      trainedAt: null,
      problems: [expect.stringContaining('damaged')],
    });
    expect(await scorer.score(SITE, lastQuestion, experts)).toHaveLength(experts.length);
  });

  test('logs and installs nothing when aborted', async () => {
    const deps = await createDeps();
    const abortController = new AbortController();
    const retraining = retrainModels(deps, abortController.signal);
    abortController.abort();
    await retraining;
    expect(deps.logs).toEqual([]);
    expect((await deps.scorer.getServingModels(SITE)).trainedAt).toBeNull();
  });
});
