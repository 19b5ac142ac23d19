import { readdirSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { DAY } from '../../../src/core/time.ts';
import { reproducePapers } from '../../../src/evaluation/papers.ts';
import { encodeGraph, ModelFile } from '../../../src/onnx/model-file.ts';
import { Session } from '../../../src/onnx/session.ts';
import { createInput, sortTopologically } from '../../../src/onnx/tensor.ts';
import { type ExpertModel, packEmbeddings } from '../../../src/ranking/models/expert-model.ts';
import {
  FeatureVocabulary,
  SLOT_COUNT,
  TAG_SLOT_COUNT,
} from '../../../src/ranking/models/hafmrank/feature-vocabulary.ts';
import { HafmRank } from '../../../src/ranking/models/hafmrank/hafmrank.ts';
import { createWeights, defineNetwork, ROW_WIDTH } from '../../../src/ranking/models/hafmrank/network.ts';
import { computePaperTargets } from '../../../src/ranking/models/hafmrank/paper-objective.ts';
import {
  buildRankingLoss,
  ExampleSampler,
  SERVING_ARCHITECTURE,
} from '../../../src/ranking/models/hafmrank/ranking-objective.ts';
import { createRidgeSolver } from '../../../src/ranking/models/pmf/als.ts';
import { Pmf } from '../../../src/ranking/models/pmf/pmf.ts';
import { Random } from '../../../src/ranking/random.ts';
import { groupAnswersByExpert } from '../../../src/ranking/site-posts.ts';
import { getRow } from '../../../src/ranking/vectors.ts';
import { createTemporaryDirectory } from '../../support/data-directory.ts';
import { computeMaxGradientError } from '../../support/gradients.ts';
import { createAnswer, createQuestion, NOON } from '../../support/posts.ts';
import { computeReferenceScore } from './hafmrank-reference.ts';
import { createSyntheticSite, TOPICS } from './synthetic-site.ts';

const site = createSyntheticSite(450);
const answersByExpert = groupAnswersByExpert(site);
const createUserPosts = (overrides) => ({ answered: [], asked: [], asOf: NOON, ...overrides });
const topicQuestions = TOPICS.map(({ tags, words }, id) =>
  createQuestion({ id, tags: tags.slice(0, 2), title: words.join(' ') }),
);

async function scoreQuestions(model, history, questions = topicQuestions) {
  const vector = await model.foldIn(createUserPosts(history));
  return Promise.all(questions.map(async (question) => (await model.score(question, vector))[0]));
}

async function findTopTopic(model, history, questions = topicQuestions) {
  const scores = await scoreQuestions(model, history, questions);
  return scores.indexOf(Math.max(...scores));
}

describe.each([
  ['PMF', Pmf],
  ['HaFMRank', HafmRank],
])('%s', (_, Model) => {
  let model: ExpertModel;
  const progressByStage = new Map();
  beforeAll(async () => {
    model = await Model.fit(site, {
      seed: 1,
      progress: (stage, completedCount, totalCount) => progressByStage.set(stage, completedCount / totalCount),
    });
  });

  test("ranks first each expert's own topic, and each topic's own experts", async () => {
    const ids = [...answersByExpert.keys()];
    for (const id of ids) expect(await findTopTopic(model, { answered: answersByExpert.get(id) })).toBe(id % 3);

    const vectors = await Promise.all(
      ids.map((id) => model.foldIn(createUserPosts({ answered: answersByExpert.get(id) }))),
    );
    const scores = await model.score(topicQuestions[0], packEmbeddings(model, vectors));
    const topIds = ids.toSorted((a, b) => scores[ids.indexOf(b)] - scores[ids.indexOf(a)]).slice(0, 4);
    expect(new Set(topIds)).toEqual(new Set([3, 6, 9, 12]));
  });

  test.each([
    ['one answer', { answered: answersByExpert.get(1).slice(0, 1) }],
    ['only one asked question', { asked: [site.questions[0]] }],
    ['no post for years', { answered: answersByExpert.get(1), asOf: NOON + 3000 * DAY }],
    ['more answers than the site had questions', { answered: Array(20).fill(answersByExpert.get(1)).flat() }],
  ])('folds in a user with %s', async (_, history) => {
    expect(await findTopTopic(model, history)).toBe(1);
  });

  test('weights recent answers above old ones', async () => {
    const backdateAnswer = (post) => ({ ...post, answer: { ...post.answer, createdAt: NOON - 1500 * DAY } });
    const history = [...answersByExpert.get(1).slice(0, 25).map(backdateAnswer), ...answersByExpert.get(2).slice(0, 8)];
    expect(await findTopTopic(model, { answered: history })).toBe(2);
  });

  test('scores an out-of-vocabulary tag by its subwords', async () => {
    const outOfVocabularyQuestions = ['pandas-dataframe', 'postgresql-query', 'flexbox-margin'].map((tag) =>
      createQuestion({ id: 1, tags: [tag] }),
    );
    for (const id of [1, 2, 3])
      expect(await findTopTopic(model, { answered: answersByExpert.get(id) }, outOfVocabularyQuestions)).toBe(id % 3);
  });

  test('returns null for a user or a question with no in-vocabulary feature', async () => {
    expect(await model.foldIn(createUserPosts({}))).toBeNull();
    expect(
      await model.foldIn(createUserPosts({ asked: [createQuestion({ id: 1, tags: ['haskell'], title: 'Monads' })] })),
    ).toBeNull();
    const experts = packEmbeddings(model, [null]);
    expect(await model.score(createQuestion({ id: 1, tags: ['haskell'], title: 'Monads' }), experts)).toBeNull();
  });

  test('scores an expert independently of the others in the batch', async () => {
    const [first, second] = await Promise.all(
      [1, 2].map((id) => model.foldIn(createUserPosts({ answered: answersByExpert.get(id) }))),
    );
    const [singleScore] = await model.score(topicQuestions[1], first);
    const batchScores = await model.score(
      topicQuestions[1],
      packEmbeddings(model, [...Array(3000).fill(second), null, first]),
    );
    expect(batchScores).toHaveLength(3002);
    expect(batchScores[3001]).toBeCloseTo(singleScore, 4);
    expect(await model.score(topicQuestions[1], packEmbeddings(model, []))).toHaveLength(0);
  });

  test('is deterministic per seed, and reports every progress stage as complete', async () => {
    expect((await Model.fit(site, { seed: 1 })).version).toBe(model.version);
    expect((await Model.fit(site, { seed: 2 })).version).not.toBe(model.version);
    expect(new Set(progressByStage.values())).toEqual(new Set([1]));
  });

  test('scores the same after saving and loading, and rejects a truncated file', async () => {
    const directory = createTemporaryDirectory();
    await model.save(directory);
    const loaded = await Model.load(directory);
    expect(loaded.version).toBe(model.version);
    const history = { answered: answersByExpert.get(1) };
    expect(await scoreQuestions(loaded, history)).toEqual(await scoreQuestions(model, history));
    truncateSync(join(directory, readdirSync(directory)[0]), 1000);
    await expect(Model.load(directory)).rejects.toThrow('is damaged');
  });

  test('learns from histories that are mostly censored', async () => {
    const censoredModel = await Model.fit(site, { seed: 1, isComplete: ({ id }) => id > 390 });
    for (const id of [1, 2, 3])
      expect(await findTopTopic(censoredModel, { answered: answersByExpert.get(id) })).toBe(id % 3);
  });

  test('fit() returns null for insufficient data', async () => {
    for (const posts of [createSyntheticSite(0), createSyntheticSite(3), { ...site, answers: [] }]) {
      expect(await Model.fit(posts, { seed: 1 })).toBeNull();
    }
  });
});

describe('PMF', () => {
  test('the least-squares solve is exact', () => {
    // V′V + I = [[3, 1], [1, 6]] and V′r = [5, 13].
    const solveRow = createRidgeSolver(Float32Array.of(1, 0, 1, 1, 0, 2), { rank: 2, l2: 1 });
    expect([...solveRow(new Map([2, 3, 5].entries()))]).toEqual([expect.closeTo(1, 5), expect.closeTo(2, 5)]);
  });
});

describe('HaFMRank', () => {
  const createRandomWeights = (random) => createWeights((_, count) => random.uniform(count, 1));

  test.each([
    ['learned', true],
    ['learned', false],
    ['uniform', false],
    ['none', true],
    ['none', false],
  ])(
    'the factored form equals the reference: within-field %s, interaction %s',
    async (withinField, interactionAttention) => {
      const random = new Random(1);
      const weights = createRandomWeights(random);
      const architecture = { tagSlotCount: 3, withinField, interactionAttention, gain: 2 };
      const { scores } = defineNetwork(weights, architecture, {
        features: createInput('features', [1, 7, ROW_WIDTH]),
        mask: createInput('mask', [1, 7]),
        experts: createInput('experts', ['experts', ROW_WIDTH]),
      });
      const session = await Session.create(encodeGraph({ scores }));

      for (const maskBits of ['1111111', '1101100', '0001110', '1000000']) {
        const [features, experts] = [random.uniform(7 * ROW_WIDTH, 0.7), random.uniform(3 * ROW_WIDTH, 0.7)];
        const mask = Float32Array.from(maskBits, Number);
        const selectRows = (slots) =>
          slots.filter((slot) => mask[slot]).map((slot) => getRow(features, slot, ROW_WIDTH));
        const expected = [0, 1, 2].map((expert) =>
          computeReferenceScore((name) => weights[name].source.values, architecture, {
            user: getRow(experts, expert, ROW_WIDTH),
            tags: selectRows([0, 1, 2]),
            words: selectRows([3, 4, 5, 6]),
          }),
        );
        const actual = (await session.run({ features, mask, experts })).scores;
        expect([...actual]).toEqual(expected.map((score) => expect.closeTo(score, 4)));
      }
    },
  );

  test('batched scores equal single-question scores, with shared or per-question candidates', async () => {
    const random = new Random(1);
    const weights = createRandomWeights(random);
    const runNetwork = async (questions, expertShape, feeds) => {
      const inputs = {
        features: createInput('features', [questions, SLOT_COUNT, ROW_WIDTH]),
        experts: createInput('experts', expertShape),
      };
      const session = await Session.create(
        encodeGraph({ scores: defineNetwork(weights, SERVING_ARCHITECTURE, inputs).scores }),
      );
      return [...(await session.run(feeds)).scores];
    };
    const [features, experts] = [random.uniform(2 * SLOT_COUNT * ROW_WIDTH, 0.5), random.uniform(2 * ROW_WIDTH, 0.5)];
    const scoreSingleQuestion = (question) =>
      runNetwork(1, ['experts', ROW_WIDTH], { features: getRow(features, question, SLOT_COUNT * ROW_WIDTH), experts });
    const expected = [...(await scoreSingleQuestion(0)), ...(await scoreSingleQuestion(1))].map((score) =>
      expect.closeTo(score, 4),
    );
    expect(await runNetwork(2, ['experts', ROW_WIDTH], { features, experts })).toEqual(expected);
    expect(await runNetwork(2, [2, 1, ROW_WIDTH], { features, experts })).toEqual([expected[0], expected[3]]);
  });

  test('the scores of the exported file equal the reference', async () => {
    const [model, directory] = [await HafmRank.fit(site, { seed: 1 }), createTemporaryDirectory()];
    await model.save(directory);
    const file = await ModelFile.read(join(directory, 'hafmrank.onnx'), z.any());
    const user = await model.foldIn(createUserPosts({ answered: answersByExpert.get(1) }));
    const table = file.getWeights('featureTable');
    for (const question of topicQuestions) {
      const rows = [...new FeatureVocabulary(file.metadata.terms).encodeFeatures(question)].map((id) =>
        getRow(table, id, ROW_WIDTH),
      );
      const fields = { user, tags: rows.slice(0, TAG_SLOT_COUNT), words: rows.slice(TAG_SLOT_COUNT) };
      const expected = computeReferenceScore((name) => file.getWeights(name), SERVING_ARCHITECTURE, fields);
      expect((await model.score(question, user))[0]).toBeCloseTo(expected, 4);
    }
  });

  test("the ranking loss's gradients agree with finite differences", async () => {
    const random = new Random(1);
    const weights = createRandomWeights(random);
    const inputs = {
      features: createInput('features', [2, 4, ROW_WIDTH]),
      experts: createInput('experts', ['experts', ROW_WIDTH]),
    };
    const loss = buildRankingLoss(
      defineNetwork(weights, { ...SERVING_ARCHITECTURE, tagSlotCount: 2, gain: 1 }, inputs).scores,
    );
    const parameters = sortTopologically([loss]).filter(({ source }) => source.kind === 'parameter');
    const feeds = {
      ...Object.fromEntries(parameters.map(({ source }) => [source.name, source.values])),
      features: random.uniform(8 * ROW_WIDTH, 0.5),
      experts: random.uniform(2 * ROW_WIDTH, 0.5),
      targets: Float32Array.of(1, 0, 0, 2),
      logitMask: new Float32Array(4),
    };
    expect(await computeMaxGradientError(loss, [...Object.values(inputs), ...parameters], feeds, 0.002)).toBeLessThan(
      2e-3,
    );
  });

  test('a censored question is never a negative example', () => {
    const isComplete = ({ id }) => id % 3 === 0;
    const vocabulary = FeatureVocabulary.fromQuestions(site.questions);
    const sampler = new ExampleSampler(site.questions, [...answersByExpert.values()], vocabulary, isComplete);
    const { featureIds, targets, logitMask } = sampler.sampleBatch(64, new Random(1));
    const negatives = [...targets.keys()].filter((offset) => targets[offset] === 0 && logitMask[offset] === 0);
    const tags = new Set(negatives.map((offset) => vocabulary.terms[featureIds[(offset % 64) * SLOT_COUNT]]));
    expect(tags).toEqual(new Set(TOPICS[0].tags.map((tag) => `[${tag}]`)));
    expect(logitMask.some((value) => value < 0)).toBe(true);
  });
});

describe('paper reproductions', () => {
  test("HaFMRank's target is votes plus answers under the tags, scaled", () => {
    const createAnsweredQuestion = (tags, score) => ({
      question: createQuestion({ id: 1, tags }),
      answer: createAnswer({ id: 2, questionId: 1, score }),
    });
    // The sums are 2 + 1 + 6, 2 + 1 and 1 + 0.
    expect(
      computePaperTargets([
        [createAnsweredQuestion(['a', 'b'], 6), createAnsweredQuestion(['a'], 1)],
        [createAnsweredQuestion(['a'], 0)],
      ]),
    ).toEqual([[1, 0.25], [0]]);
  });

  test('both models rank the top-voted answerer above the random baseline', async () => {
    const [hafmrank, pmf] = await reproducePapers(
      createSyntheticSite(150, { answersPerQuestion: 4, interval: DAY }),
      () => {},
    );
    expect(hafmrank.rows.chance['P@1'].value).toBeLessThan(0.15);
    expect(hafmrank.rows.HaFMRank.MRR.value).toBeGreaterThan(hafmrank.rows.chance.MRR.value + 0.1);
    expect(hafmrank.rows.HaFMRank['published P@1'].value).toBe(0.502);
    expect(pmf.rows.chance.nDCG.value).toBeLessThan(0.9);
    for (const row of ['plain PMF', 'Word2vec, N = 1', 'fastText, N = 4', 'fastText, tags merged']) {
      expect(pmf.rows[row].nDCG.value).toBeGreaterThan(0.99);
    }
  });

  test('insufficient data gives a note instead of metrics', async () => {
    for (const posts of [createSyntheticSite(0), createSyntheticSite(200)]) {
      const emptyTable = { title: expect.any(String), rows: {}, notes: [expect.stringContaining('Too little data')] };
      expect(await reproducePapers(posts, () => {})).toEqual([emptyTable, emptyTable]);
    }
  });
});
