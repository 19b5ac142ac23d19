import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import Papa from 'papaparse';
import { describe, expect, test } from 'vitest';
import { renderPlainText } from '../../src/chat/terminal/render.ts';
import { DAY, HOUR } from '../../src/core/time.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { MAX_BATCH_SIZE } from '../../src/ranking/features/expert-batch.ts';
import { FEATURES } from '../../src/ranking/features/feature-matrix.ts';
import { BUNDLED_MODELS_DIRECTORY } from '../../src/ranking/model-loader.ts';
import { createScorer } from '../../src/ranking/scorer.ts';
import { filterPostsBefore } from '../../src/ranking/site-posts.ts';
import { Store } from '../../src/store/store.ts';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory, openDataDirectory } from '../support/data-directory.ts';
import { createAnswer, createQuestion, NOON } from '../support/posts.ts';
import { createExpert, createSeededScorer, createSmallSite } from '../support/scored-site.ts';

// This site has pretrained models, so every score below uses PMF, HaFMRank and the ranker.
const SITE = 'stackoverflow';
const { allPosts, posts, profileIds, experts } = await createSmallSite();
const lastQuestion = posts.questions.at(-1)!;
const FULL_DUMP = { dumpUntil: Number.POSITIVE_INFINITY };

function expectSameScores(actual, expected) {
  expect([...actual].map(Math.log)).toEqual([...expected].map((score) => expect.closeTo(Math.log(score), 3)));
}

describe('no leakage from posts after the question', () => {
  const histories = new Map(profileIds.map((id) => [id, 0]));
  test.each([
    ['in a dump', FULL_DUMP],
    ['from the API', { polledSince: 0, histories }],
  ])('with posts %s, no later post changes the scores', async (_, availability) => {
    const baseline = await createSeededScorer(SITE, posts, availability);
    const mutations = fc.record({
      questionIndex: fc.integer({ min: 100, max: 300 }),
      stride: fc.integer({ min: 1, max: 3 }),
    });
    const property = fc.asyncProperty(mutations, async ({ questionIndex, stride }) => {
      const question = posts.questions[questionIndex]!;
      const { tags, title, body, ownerId, createdAt } = question;
      // Each later post is dropped or modified: questions become copies of `question`, and answers get one owner.
      const mutatePosts = (originalPosts, change) =>
        originalPosts.flatMap((post, index) => {
          if (post.createdAt < createdAt || post === question) return [post];
          return index % stride === 0 ? [{ ...post, ...change }] : [];
        });
      const mutatedPosts = {
        questions: mutatePosts(posts.questions, { tags, title, body, ownerId }),
        answers: mutatePosts(posts.answers, { ownerId: profileIds[0], score: 99, body: title }),
      };
      const { scorer } = await createSeededScorer(SITE, mutatedPosts, availability);
      expectSameScores(
        await scorer.score(SITE, question, experts),
        await baseline.scorer.score(SITE, question, experts),
      );
    });
    await fc.assert(property, { numRuns: 3 });
  });
});

test('concurrent single-expert scores equal batched scores', async () => {
  const { scorer } = await createSeededScorer(SITE, posts, FULL_DUMP);
  const questions = posts.questions.slice(-40).filter((_, index) => index % 10 === 0);
  const singleScores = await Promise.all(
    questions.map((question) => Promise.all(experts.map((expert) => scorer.score(SITE, question, [expert])))),
  );
  for (const [index, question] of questions.entries()) {
    expectSameScores(
      singleScores[index]!.map(([score]) => score),
      await scorer.score(SITE, question, experts),
    );
  }
});

test('scores and explanations match single-expert results across batches under concurrent calls', async () => {
  const { scorer } = await createSeededScorer(SITE, posts, FULL_DUMP);
  const distinctExperts = [
    ...experts,
    createExpert(null, lastQuestion.tags[0]!),
    createExpert(profileIds[0]!, lastQuestion.tags[0]!),
    createExpert(null),
  ];
  const repeatToLength = <Item>(items: Item[], length: number) =>
    Array.from({ length }, (_, index) => items[index % items.length]!);
  const batch = repeatToLength(distinctExperts, MAX_BATCH_SIZE + 7);
  const questions = [lastQuestion, posts.questions.at(-90)!];
  await scorer.score(SITE, posts.questions.at(-2)!, distinctExperts);
  const concurrentScores = await Promise.all(questions.map((question) => scorer.score(SITE, question, batch)));
  for (const [index, question] of questions.entries()) {
    expectSameScores(
      concurrentScores[index],
      repeatToLength([...(await scorer.score(SITE, question, distinctExperts))], batch.length),
    );
  }

  const explanations = [];
  for (const expert of distinctExperts) explanations.push(...(await scorer.explain(SITE, lastQuestion, [expert])));
  expect(new Set(explanations.map((explanation) => JSON.stringify(explanation))).size).toBeGreaterThan(3);
  expect(await scorer.explain(SITE, lastQuestion, repeatToLength(distinctExperts, 250))).toEqual(
    repeatToLength(explanations, 250),
  );
});

test('single-expert scores and explanations equal batched ones when the doc id filter skips most blocks', async () => {
  const { questions, answers } = (await createSmallSite(150)).posts;
  // Six users answer in disjoint periods, so their histories occupy disjoint blocks.
  const reassignedAnswers = answers.map((answer, index) => ({
    ...answer,
    ownerId: 1 + Math.floor((6 * index) / answers.length),
  }));
  const batch = [1, 2, 3, 4, 5, 6].map((id) => createExpert(id));
  const histories = new Map(batch.map(({ profileId }) => [profileId!, 0]));
  const availability = { polledSince: questions.at(-100)!.createdAt, histories };
  const { scorer } = await createSeededScorer(SITE, { questions, answers: reassignedAnswers }, availability);
  const [otherQuestion, latestQuestion] = questions.slice(-2);
  const scores = await scorer.score(SITE, latestQuestion, batch);
  const explanations = await scorer.explain(SITE, latestQuestion, batch);
  for (const [index, expert] of batch.entries()) {
    await scorer.score(SITE, otherQuestion, batch);
    expectSameScores(await scorer.score(SITE, latestQuestion, [expert]), [scores[index]]);
    expect(await scorer.explain(SITE, latestQuestion, [expert])).toEqual([explanations[index]]);
    expectSameScores(await scorer.score(SITE, latestQuestion, batch), scores);
  }
});

test('cached batches are invalidated by the timestamp of the question and by new posts', async () => {
  const histories = new Map(profileIds.map((id) => [id, 0]));
  const { store, scorer } = await createSeededScorer(SITE, posts, { polledSince: 0, histories });
  let nextId = 1_000_000;
  const steps = fc.record({
    offsetFromEnd: fc.integer({ min: 1, max: 12 }),
    change: fc.constantFrom('none', 'answer', 'refresh'),
    ownerId: fc.constantFrom(...profileIds),
  });
  const property = fc.asyncProperty(steps, async ({ offsetFromEnd, change, ownerId }) => {
    const question = posts.questions.at(-offsetFromEnd)!;
    const { id: questionId, createdAt } = posts.questions.at(-20)!;
    if (change === 'answer')
      store.posts.saveAnswer(SITE, createAnswer({ id: nextId++, questionId, ownerId, createdAt }));
    if (change === 'refresh') store.testConnection.sql('UPDATE histories SET known_until = known_until - 86400').run();
    expectSameScores(await scorer.score(SITE, question, experts), await scorer.score(SITE, question, [...experts]));
  });
  await fc.assert(property, { numRuns: 40 });
});

test('feature values equal those that the bundled ranker was trained on', async () => {
  const { scorer } = await createSeededScorer(SITE, posts, FULL_DUMP);
  const sampleExperts = [
    createExpert(profileIds[0]!, lastQuestion.tags[0]!),
    createExpert(profileIds[1]!),
    createExpert(null),
  ];
  const rows = await (await scorer.getSiteScorer(SITE)).computeFeatures(lastQuestion, sampleExperts);
  const table = FEATURES.map(({ name }, column) => [
    name,
    sampleExperts.map((_, row) => rows[row * FEATURES.length + column]),
  ]);
  const file = new URL('trained-features.json', import.meta.url);
  // After rebuilding the ranker, delete trained-features.json and rerun this test to regenerate it.
  if (!existsSync(file) && !process.env.CI) writeFileSync(file, JSON.stringify(Object.fromEntries(table)));
  const expectedFeatures = Object.entries(JSON.parse(readFileSync(file, 'utf8')));
  const matchValue = (value) => (value === null ? Number.NaN : expect.closeTo(value, 2));
  expect(table).toEqual(expectedFeatures.map(([name, values]) => [name, values.map(matchValue)]));
});

test('an incrementally refreshed scorer agrees with `rank`', async () => {
  const dumpUntil = posts.questions.at(-40)!.createdAt;
  const histories = new Map(profileIds.map((id) => [id, 0]));
  const { store, settings, scorer } = await createSeededScorer(SITE, filterPostsBefore(posts, dumpUntil), {
    dumpUntil,
    histories,
  });
  const initialScores = await scorer.score(SITE, lastQuestion, experts);
  for (const post of allPosts) {
    const { createdAt } = post.type === 'question' ? post.question : post.answer;
    if (createdAt < dumpUntil) continue;
    if (post.type === 'answer') {
      store.posts.saveAnswer(SITE, post.answer);
      store.histories.extendFetchedRange(SITE, post.answer.ownerId!, { until: createdAt });
      continue;
    }
    store.sites.recordCoverage(SITE, dumpUntil, createdAt);
    for (const question of [{ ...post.question, tags: ['mistagged'] }, post.question]) {
      store.posts.saveQuestion(SITE, question, createdAt);
      await scorer.score(SITE, question, experts);
    }
  }
  const incrementalScores = await scorer.score(SITE, lastQuestion, experts);
  expect(incrementalScores).not.toEqual(initialScores);

  const row = {
    Id: lastQuestion.id,
    PostTypeId: 1,
    CreationDate: new Date(lastQuestion.createdAt * 1000).toISOString(),
  };
  const questionColumns = {
    OwnerUserId: lastQuestion.ownerId,
    Title: lastQuestion.title,
    Tags: `<${lastQuestion.tags.join('><')}>`,
    Body: lastQuestion.body,
  };
  writeFileSync(join(settings.dataDirectory, 'new.csv'), Papa.unparse([{ ...row, ...questionColumns }]));
  writeFileSync(join(settings.dataDirectory, 'ids.txt'), [...profileIds, 123_456_789].join('\n'));
  const { stdout } = await runCli(['rank', 'new.csv', '--experts', 'ids.txt'], {
    STACKOWL_HOME: settings.dataDirectory,
  });
  const { question, scores } = JSON.parse(stdout);
  expect(question).toBe(lastQuestion.id);
  expectSameScores(
    profileIds.map((id) => scores[id]),
    incrementalScores,
  );
  expect(scores[123_456_789]).toBe(0);
});

test('detects an import by another connection', async () => {
  const deps = openDataDirectory();
  const scorer = createScorer(deps);
  expect(await scorer.listTopTags(SITE, profileIds[0]!, 3)).toEqual([]);
  const otherStore = new Store(deps.settings.databaseFile);
  await importPosts(otherStore, SITE, [allPosts]);
  otherStore.close();
  expect(await scorer.listTopTags(SITE, profileIds[0]!, 3)).toHaveLength(3);
  expectSameScores(
    await scorer.score(SITE, lastQuestion, experts),
    await createScorer(deps).score(SITE, lastQuestion, experts),
  );
});

describe('cold start', () => {
  const RUST = { tags: ['rust', 'lifetime'], title: 'Why does the borrow checker reject this closure?' };
  const PANDAS = { tags: ['python', 'pandas'], title: 'How do I merge two dataframes by date?' };
  const createSiteQuestion = (fields, id = 1000) => createQuestion({ id, ...fields });

  /** Creates a store with only the history of profile 7: no tag totals and no polled questions. */
  function createColdStartStore({ answered = [] as object[], asked = [] as object[], age = DAY, interval = HOUR }) {
    const deps = openDataDirectory();
    const { posts, histories } = deps.store;
    for (const [id, fields] of [...answered, ...asked.map((fields) => ({ ...fields, ownerId: 7 }))].entries()) {
      const createdAt = NOON - age - id * interval;
      posts.saveQuestion(SITE, createQuestion({ id, createdAt, ...fields }), NOON);
      if (id < answered.length)
        posts.saveAnswer(SITE, createAnswer({ id: 500 + id, questionId: id, ownerId: 7, createdAt }));
    }
    histories.create(SITE, 7, 'user7', NOON);
    histories.extendFetchedRange(SITE, 7, { since: 0 });
    return deps;
  }

  async function getExplanationText(scorer, question, expert = createExpert(7)) {
    const [text] = await scorer.explain(SITE, question, [expert]);
    return text && renderPlainText({ text }, NOON).replaceAll('`', '').trim();
  }

  test.each([
    ['two answers', { answered: [RUST, RUST] }, createExpert(7)],
    ['only asked questions', { asked: [RUST, RUST] }, createExpert(7)],
    ['only tags', {}, createExpert(null, 'rust')],
    ['no post for years', { answered: Array(20).fill(RUST), age: 3000 * DAY }, createExpert(7)],
  ])('a user with %s scores highest on their topic, and has no explanation for another', async (_, history, expert) => {
    const scorer = createScorer(createColdStartStore(history));
    const [onTopicScore] = await scorer.score(SITE, createSiteQuestion(RUST), [expert]);
    const [offTopicScore] = await scorer.score(SITE, createSiteQuestion(PANDAS), [expert]);
    expect(onTopicScore).toBeGreaterThan(2 * offTopicScore!);
    expect(offTopicScore).toBeGreaterThan(0);
    expect(await getExplanationText(scorer, createSiteQuestion(RUST), expert)).toMatch(/rust|lifetime|borrow/);
    expect(await getExplanationText(scorer, createSiteQuestion(PANDAS), expert)).toBeNull();
  });

  test("a tag's specialist outranks a more active non-specialist when all titles are equal", async () => {
    const getTag = (id) => (id % 3 === 0 ? 'haskell' : 'rust');
    const questions = Array.from({ length: 90 }, (_, id) =>
      createQuestion({ id, tags: [getTag(id)], createdAt: NOON - (90 - id) * HOUR }),
    );
    const answers = questions.map(({ id, createdAt }) =>
      createAnswer({ id: 500 + id, questionId: id, createdAt, ownerId: getTag(id) === 'rust' ? 1 : 7 }),
    );
    const histories = new Map([1, 7].map((id) => [id, 0]));
    const { scorer } = await createSeededScorer(
      SITE,
      { questions, answers },
      { polledSince: 0, totalsAt: NOON, histories },
    );
    const question = createSiteQuestion({ tags: ['haskell'] });
    const [nonSpecialist, specialist] = await scorer.score(SITE, question, [createExpert(1), createExpert(7)]);
    expect(specialist).toBeGreaterThan(2 * nonSpecialist!);
    expect(await getExplanationText(scorer, question, createExpert(1))).toBeNull();
  });

  test.each([
    ['a small site', { siteTotal: 3220, ios: 3200, swift: 3200, 'core-audio': 20 }, 40],
    ['Stack Overflow at its peak', { siteTotal: 20_000_000, ios: 680_000, swift: 330_000, 'core-audio': 2000 }, 8000],
    ['Stack Overflow today', { siteTotal: 24_000_000, ios: 690_000, swift: 335_000, 'core-audio': 2000 }, 50],
  ])(
    'on %s, expertise in a rare tag outscores more answers under a common tag',
    async (_, { siteTotal, ...tagTotals }, questionsPerDay) => {
      const [commonTagFields, rareTagFields] = [{ tags: ['ios', 'swift'] }, { tags: ['core-audio'] }];
      const deps = createColdStartStore({
        answered: Array.from({ length: 208 }, (_, id) => (id % 26 ? commonTagFields : rareTagFields)),
        age: 3 * DAY,
        interval: DAY,
      });
      const { posts, sites, tags } = deps.store;
      for (let id = 1; id <= 100; id++) {
        const fields = id / 100 <= tagTotals.ios / siteTotal ? commonTagFields : { tags: ['php'] };
        posts.saveQuestion(
          SITE,
          createQuestion({ id: 700 + id, createdAt: NOON - Math.ceil((id * DAY) / questionsPerDay), ...fields }),
          NOON,
        );
      }
      sites.recordCoverage(SITE, NOON - Math.ceil((100 * DAY) / questionsPerDay), NOON);
      sites.saveQuestionCount(SITE, siteTotal, NOON);
      for (const [tag, total] of Object.entries(tagTotals)) tags.saveTotal(SITE, tag, total, NOON);

      const scorer = createScorer(deps);
      const [rareTagScore] = await scorer.score(SITE, createSiteQuestion(rareTagFields), [createExpert(7)]);
      const [commonTagScore] = await scorer.score(SITE, createSiteQuestion(commonTagFields), [createExpert(7)]);
      expect(rareTagScore).toBeGreaterThan(commonTagScore!);
      expect(await getExplanationText(scorer, createSiteQuestion({ tags: ['ios', 'core-audio'] }))).toContain(
        'core-audio',
      );
    },
  );

  test('an expert with no earlier posts and no interests scores 0', async () => {
    const scorer = createScorer(createColdStartStore({ answered: [RUST] }));
    const experts = [createExpert(null), createExpert(999), createExpert(999, 'rust'), createExpert(7)];
    expect([...(await scorer.score(SITE, createSiteQuestion(RUST), experts))].map(Math.sign)).toEqual([0, 0, 1, 1]);
    const beforeFirstPost = createSiteQuestion({ ...RUST, createdAt: NOON - 2 * DAY });
    expect([...(await scorer.score(SITE, beforeFirstPost, experts))].map(Math.sign)).toEqual([0, 0, 1, 0]);
  });

  test('a question with no tags and no words still gets a probability', async () => {
    const scorer = createScorer(createColdStartStore({ answered: [RUST] }));
    const scores = await scorer.score(SITE, createSiteQuestion({ title: '', ownerId: null }), [
      createExpert(7),
      createExpert(null, 'rust'),
    ]);
    expect([...scores].map((score) => score > 0 && score < 1)).toEqual([true, true]);
  });

  test('an explanation cites only counts that the stored posts support', async () => {
    const deps = createColdStartStore({
      answered: ['one', 'two', 'three'].map((title) => ({ tags: ['rust'], title })),
    });
    const { store } = deps;
    const scorer = createScorer(deps);
    const question = createSiteQuestion({ tags: ['rust'], title: 'Slices' });
    for (let id = 10; id < 15; id++) {
      store.posts.saveQuestion(
        SITE,
        createQuestion({ id, tags: ['rust'], title: 'Other', createdAt: NOON - id }),
        NOON,
      );
    }
    expect(await getExplanationText(scorer, question)).toBe('you have answered 3 questions on rust');
    store.sites.recordCoverage(SITE, NOON - 9 * DAY, NOON - HOUR);
    expect(await getExplanationText(scorer, question)).toBe('you have answered 3 questions on rust');
    store.sites.recordCoverage(SITE, NOON - HOUR, NOON);
    expect(await getExplanationText(scorer, question)).toBe('you answered 3 of the last 8 rust questions');

    store.histories.create(SITE, 8, 'user8', NOON);
    store.histories.extendFetchedRange(SITE, 8, { since: NOON - 12 });
    store.posts.saveAnswer(SITE, createAnswer({ id: 600, questionId: 10, ownerId: 8, createdAt: NOON - 1 }));
    expect(await getExplanationText(scorer, question, createExpert(8))).toBe(
      'you have answered at least 1 question on rust',
    );
  });

  test('without a tag in common, the explanation links to the most similar answered question', async () => {
    const scorer = createScorer(createColdStartStore({ answered: [PANDAS, RUST] }));
    const explanation = await getExplanationText(
      scorer,
      createSiteQuestion({ tags: ['wasm'], title: 'The borrow checker rejects a closure' }),
    );
    expect(explanation).toContain(RUST.title);
    expect(explanation).toContain('https://stackoverflow.com/a/501');
  });

  test('each pretrained model affects the scores and the version, and a corrupt file is skipped', async () => {
    const deps = createColdStartStore({ answered: [PANDAS, PANDAS, RUST] });
    const bundledDirectory = createTemporaryDirectory();
    cpSync(BUNDLED_MODELS_DIRECTORY, bundledDirectory, { recursive: true });
    const findModelFile = (name) =>
      join(bundledDirectory, readdirSync(bundledDirectory, { recursive: true }).find((path) => path.endsWith(name))!);
    const loadAndScore = async () => {
      const scorer = createScorer(deps, bundledDirectory);
      const scores = [RUST, PANDAS, { tags: ['css'] }].map((fields) =>
        scorer.score(SITE, createSiteQuestion(fields), [createExpert(7)]),
      );
      const [rust, pandas, css] = (await Promise.all(scores)).map(([score]) => score!);
      expect(Math.min(rust!, pandas!)).toBeGreaterThan(css!);
      return { ...(await scorer.getServingModels(SITE)), lift: pandas! / css! };
    };

    const withBothModels = await loadAndScore();
    expect(withBothModels).toMatchObject({
      summary: 'the ranker, with starter PMF and HaFMRank',
      problems: [],
      trainedAt: null,
    });
    for (const [file, remainingModel] of [
      ['pmf.onnx', 'HaFMRank'],
      ['hafmrank.onnx', 'PMF'],
    ]) {
      writeFileSync(findModelFile(file), 'not a model');
      const withOneModel = await loadAndScore();
      expect(withOneModel.summary).toBe(`the ranker, with starter ${remainingModel}`);
      expect(withOneModel.version).not.toBe(withBothModels.version);
      expect(withOneModel.problems).toEqual([expect.stringContaining(`${file} is damaged`)]);
      expect(Math.abs(Math.log(withOneModel.lift / withBothModels.lift))).toBeGreaterThan(0.01);
      cpSync(BUNDLED_MODELS_DIRECTORY, bundledDirectory, { recursive: true });
    }
    expect((await loadAndScore()).version).toBe(withBothModels.version);
    rmSync(findModelFile('ranker.onnx'));
    expect((await loadAndScore()).summary).toContain("each tag's share");
  });
});
