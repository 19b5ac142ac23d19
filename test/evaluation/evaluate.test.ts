import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DomUtils, parseDocument } from 'htmlparser2';
import { describe, expect, test } from 'vitest';
import { runEvaluateCommand } from '../../src/cli/evaluate.ts';
import { DAY, HOUR } from '../../src/core/time.ts';
import {
  listCaveats,
  loadDatasetFromDatabase,
  loadDatasetFromFile,
  sampleExperts,
  splitDataset,
} from '../../src/evaluation/dataset.ts';
import { renderHtml } from '../../src/evaluation/html.ts';
import { renderJson } from '../../src/evaluation/json.ts';
import { buildMetricsReport } from '../../src/evaluation/metrics-report.ts';
import { buildReplayReport } from '../../src/evaluation/replay.ts';
import { rankByBaseline, runReplay } from '../../src/evaluation/replay-run.ts';
import { renderText } from '../../src/evaluation/report.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { collectPosts } from '../../src/ranking/site-posts.ts';
import { generateSyntheticPosts } from '../../src/simulation/synthetic/site.ts';
import { readArchive } from '../../src/store/posts/archive.ts';
import { splitByTime } from '../../src/training/temporal-split.ts';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory, openDataDirectory } from '../support/data-directory.ts';
import { toCsv } from '../support/end-to-end-flow.ts';
import { createAnswer, createQuestion, NOON } from '../support/posts.ts';

const SITE = 'example';
const POSTS = generateSyntheticPosts({ days: 15, questionsPerDay: 30, experts: 12 });
const ignoreProgress = () => {};

async function createDataset(posts) {
  return { site: SITE, source: 'a test', posts, ...(await collectPosts([posts])) };
}

function writeCsvFile(posts) {
  const file = join(createTemporaryDirectory(), 'posts.csv');
  writeFileSync(file, toCsv(posts));
  return file;
}

/** Returns the title, the row keys and the column keys of a JSON table, with the keys joined by commas. */
function listTableKeys({ title, rows }) {
  return [title, Object.keys(rows).join(), [...new Set(Object.values(rows).flatMap(Object.keys))].join()];
}

describe('metrics report', () => {
  test('evaluate --json prints the public keys, and leaves no files', async () => {
    const dataDirectory = createTemporaryDirectory();
    const temporaryDirectory = createTemporaryDirectory();
    const environment = { STACKOWL_HOME: dataDirectory, TMPDIR: temporaryDirectory };
    const { code, stdout } = await runCli(['evaluate', writeCsvFile(POSTS), '--site', SITE, '--json'], environment);
    expect(code).toBe(0);
    const temporaryFiles = readdirSync(temporaryDirectory).filter((name) => name.startsWith('stackowl'));
    expect([...readdirSync(dataDirectory), ...temporaryFiles]).toEqual([]);

    const report = JSON.parse(stdout);
    const { tables, chart } = report;
    const [{ rows }, { rows: differences }] = tables;
    const metricKeys = 'inbox,half inbox,route,paper P@1,paper MRR,order,unanswered';
    const differenceKeys = 'default - watched tags,default - tag formula,pmf - tag formula,hafmrank - tag formula';
    expect(Object.keys(report)).toEqual(['title', 'summary', 'chart', 'tables']);
    expect(Object.keys(tables[0])).toEqual(['title', 'rows', 'notes']);
    expect(tables.map(listTableKeys)).toEqual([
      ['Figures', 'chance,most active,watched tags,tag formula,default,pmf,hafmrank', metricKeys],
      ['Differences', differenceKeys, metricKeys],
    ]);
    expect(Object.keys(rows.default.inbox)).toEqual(['value', 'margin', 'cases']);
    expect(rows.default.order).toEqual({ value: null, margin: null, cases: 0 });
    for (const model of ['default', 'pmf', 'hafmrank']) {
      expect(rows[model].route.value).toBeGreaterThan(rows.chance.route.value);
    }
    const recallGain = differences['default - watched tags'].inbox;
    expect(recallGain.value).toBeCloseTo(rows.default.inbox.value - rows['watched tags'].inbox.value);
    expect(chart.axis).toBe('Messages per 100 questions');
    expect(chart.lines.default).toContainEqual({ messages: 5, caught: rows.default.inbox.value });
    expect(chart.lines.default).toContainEqual({ messages: 2.5, caught: rows.default['half inbox'].value });
  });

  test('test answers do not leak into training', async () => {
    // Answer owners are permuted in the test period, so only a model that has seen that period can exceed chance.
    const { splitTime } = splitByTime(await collectPosts([POSTS]));
    const permutedPosts = POSTS.map((post) =>
      post.type === 'answer' && post.answer.createdAt >= splitTime
        ? { ...post, answer: { ...post.answer, ownerId: ((post.answer.ownerId + 5) % 12) + 1 } }
        : post,
    );
    const report = await buildMetricsReport(await createDataset(permutedPosts), ignoreProgress);
    const [{ rows }] = report.tables;
    expect(rows.default['recall@5%'].value).toBeLessThan(0.08);
    expect(rows.default.MRR.value).toBeLessThan(rows.chance.MRR.value + rows.chance.MRR.confidenceHalfWidth);
    expect(renderText(report)).toMatch(/recall@5% +recall@2\.5% +MRR +P@1 +best-answerer MRR +nDCG +unanswered/);
  });

  test("sampleExperts() preserves each sampled expert's ground truth", async () => {
    const fullSplit = splitDataset(await createDataset(POSTS));
    const sample = sampleExperts(fullSplit, [...fullSplit.expertIds.keys()], 4);
    const listVotes = (split, profileId) => split.votes.map((votes) => votes.get(split.expertIds.indexOf(profileId)));
    expect(new Set(sample.expertIds).size).toBe(4);
    for (const id of sample.expertIds) expect(listVotes(sample, id)).toEqual(listVotes(fullSplit, id));
  });
});

describe('dataset', () => {
  test('a file in reverse order and the database give the same posts, and the database is not modified', async () => {
    const { store, settings } = openDataDirectory();
    await importPosts(store, SITE, [POSTS]);
    store.posts.saveQuestion(SITE, createQuestion({ id: 999_999 }), NOON);
    store.posts.saveAnswer(SITE, createAnswer({ id: 999_998, questionId: 1 }));
    store.close();
    const originalBytes = readFileSync(settings.databaseFile);

    const listIds = ({ questions, answers }) => [questions, answers].map((posts) => posts.map(({ id }) => id));
    const expectedIds = listIds(await collectPosts([POSTS]));
    const reversedFile = writeCsvFile(POSTS.toReversed());
    expect(listIds(loadDatasetFromDatabase(settings.databaseFile, SITE))).toEqual(expectedIds);
    expect(listIds(await loadDatasetFromFile(reversedFile, SITE, {}, ignoreProgress))).toEqual(expectedIds);
    expect(readFileSync(settings.databaseFile).equals(originalBytes)).toBe(true);
  });

  test('readArchive() returns only the newest questions and their answers, with truncated bodies', async () => {
    const { store, settings } = openDataDirectory();
    await importPosts(store, SITE, [POSTS]);
    const { questions, answers } = readArchive(settings.databaseFile, SITE, {
      maxQuestionCount: 10,
      maxBodyLength: 20,
    });
    const allPosts = await collectPosts([POSTS]);
    const newestIds = allPosts.questions.slice(-10).map(({ id }) => id);
    const truncateBody = (post) => ({ ...post, body: post.body.slice(0, 20) });
    expect(questions.map(({ id, body }) => [id, body.length])).toEqual(newestIds.map((id) => [id, 20]));
    expect(answers).toEqual(
      allPosts.answers.filter(({ questionId }) => newestIds.includes(questionId)).map(truncateBody),
    );
  });

  test('loading throws if the database is missing or has only API data', () => {
    const emptyDirectory = createTemporaryDirectory();
    const missingFile = join(emptyDirectory, 'stackowl.db');
    expect(() => loadDatasetFromDatabase(missingFile, SITE)).toThrow('Nothing is stored for example');
    expect(readdirSync(emptyDirectory)).toEqual([]);

    const { store, settings } = openDataDirectory();
    store.posts.saveQuestion(SITE, createQuestion({ id: 1 }), NOON);
    expect(() => loadDatasetFromDatabase(settings.databaseFile, SITE)).toThrow("only for subscribers' histories");
  });

  test.each([
    ['no posts', []],
    ['60 posts', POSTS.slice(0, 60)],
    ['no answers', POSTS.filter(({ type }) => type === 'question')],
  ])('evaluation rejects a dataset with %s', async (_, posts) => {
    const dataset = await createDataset(posts);
    await expect(buildMetricsReport(dataset, ignoreProgress)).rejects.toThrow('Too little to measure');
  });

  test('listCaveats() warns of selection bias if every test question is answered', async () => {
    const answeredPosts = POSTS.filter((post) => post.type === 'answer' || post.question.answerCount > 0);
    expect(listCaveats(splitDataset(await createDataset(answeredPosts))).join()).toContain('a selection');
    expect(listCaveats(splitDataset(await createDataset(POSTS))).join()).not.toContain('a selection');
  });
});

describe('replay', () => {
  test('volume is near each target, recall exceeds chance, and the JSON has the public keys', async () => {
    // With 30 days, the threshold warm-up uses no questions from before the experts had histories.
    const posts = generateSyntheticPosts({ days: 30, questionsPerDay: 24, experts: 9 });
    const report = await buildReplayReport(await createDataset(posts), ignoreProgress);
    const [target5Table, target2Table, volumeTable] = report.tables;
    expect(target5Table.rows.chance.ratio.value).toBeGreaterThan(2);
    expect(target5Table.rows.stackowl.recall.value).toBeGreaterThan(target2Table.rows.stackowl.recall.value);
    for (const target of [5, 2]) {
      expect(Math.abs(volumeTable.rows[`target ${target}`].median.value / target - 1)).toBeLessThan(0.35);
    }
    expect(JSON.parse(renderJson(report)).tables.map(listTableKeys)).toEqual([
      ['At 5 picks a day', 'stackowl,watched tags,tag formula,chance', 'caught,unanswered,ratio'],
      ['At 2 picks a day', 'stackowl,watched tags,tag formula,chance', 'caught,unanswered,ratio'],
      ['Picks a day', 'target 5,target 2', 'lowest tenth,median,highest tenth'],
    ]);
  });

  /** User 1 answers the tag `old` before the split and `new` after it, and owns question 21. 23 closes before its poll. */
  async function createInterestDriftFixture() {
    const getTag = (id) => (id % 2 === 1 ? 'old' : 'new');
    const getCreatedAt = (id) => NOON + id * 2 * HOUR;
    const overridesById = {
      21: { ownerId: 1 },
      23: { closedAt: getCreatedAt(23) + 10 },
      25: { closedAt: getCreatedAt(25) + DAY },
    };
    const posts = Array.from({ length: 44 }, (_, index) => index + 1).flatMap((id) => {
      const question = createQuestion({ id, createdAt: getCreatedAt(id), tags: [getTag(id)], ...overridesById[id] });
      const answer = createAnswer({ id: 100 + id, questionId: id, ownerId: 1, createdAt: getCreatedAt(id) + HOUR });
      const isAnswered = id <= 20 ? getTag(id) === 'old' && id > 10 : getTag(id) === 'new';
      return [{ type: 'question', question }, ...(isAnswered ? [{ type: 'answer', answer }] : [])];
    });
    const dataset = await createDataset(posts);
    return { dataset, split: splitByTime(dataset, { splitTime: getCreatedAt(21) }) };
  }

  test('the bot and the baseline use the same eligibility rules and the same histories', async () => {
    const { dataset, split } = await createInterestDriftFixture();
    const { polledQuestions, sentByTarget } = await runReplay(dataset, split, [5], ignoreProgress);
    const toQuestionIds = (indices) => indices.map((index) => split.test[index].id);
    const sentIds = toQuestionIds(sentByTarget.get(5)[0]);
    const baselineIds = toQuestionIds(rankByBaseline('watched tags', dataset, split, polledQuestions)[0]);

    expect(sentIds.length).toBeGreaterThan(0);
    expect(baselineIds.toSorted()).toEqual(split.test.map(({ id }) => id).filter((id) => id !== 21 && id !== 23));
    expect(baselineIds).toEqual(expect.arrayContaining(sentIds));
    // The tag `new` scores high only after a history refresh has fetched answers with it.
    expect(baselineIds[0]).toBeGreaterThan(38);
    expect(baselineIds[0] % 2).toBe(0);
    expect(baselineIds.slice(-2).toSorted()).toEqual([22, 24]);
  });
});

describe('report rendering', () => {
  const MARKUP = '</script><img src=x onerror="alert(1)">&amp;';
  const createReport = (text) => ({
    title: text,
    summary: [text, text],
    chart: { xAxisLabel: text, series: { [text]: [{ messageRate: 5, recall: 0.5 }] } },
    tables: [{ title: text, rows: { [text]: { [text]: { value: 0.5 } } }, notes: [text] }],
  });

  test('renderHtml() escapes all text, and references no external resource', () => {
    const listElements = (text) => DomUtils.findAll(() => true, parseDocument(renderHtml(createReport(text))).children);
    const elements = listElements(MARKUP);
    expect(elements.map(({ name }) => name)).toEqual(listElements('plain').map(({ name }) => name));
    const textElements = elements.filter(({ name }) => ['title', 'h1', 'h2', 'p', 'th'].includes(name));
    expect(textElements.map(DomUtils.textContent)).toEqual(Array(8).fill(MARKUP));
    expect(elements.filter(({ attribs }) => 'src' in attribs || 'href' in attribs)).toEqual([]);
    const [libraryScript, chartScript] = elements.filter(({ name }) => name === 'script').map(DomUtils.textContent);
    expect(libraryScript).toContain('Chart.js');
    expect(JSON.parse(chartScript.slice(chartScript.indexOf('{'), -2)).data.datasets[0].label).toBe(MARKUP);
  });

  test.each([
    ['posts.csv', 'such as report.html'],
    ['absent/report.html', 'is missing or read-only'],
  ])('--html rejects the path %s', async (relativePath, expectedError) => {
    const html = join(createTemporaryDirectory(), relativePath);
    await expect(runEvaluateCommand(undefined, { site: SITE, html })).rejects.toThrow(expectedError);
  });

  test('renderText() aligns columns, and prints a dash for a missing value', () => {
    const rows = {
      model: {
        'P@1': { value: -0.0321, confidenceHalfWidth: 0.01, sampleCount: 120 },
        nDCG: { value: Number.NaN, sampleCount: 0 },
      },
      published: { nDCG: { value: 0.5 } },
    };
    const text = renderText({ title: 'T', summary: ['a\u001b[2Jb'], tables: [{ title: 'F', rows, notes: ['n'] }] });
    expect(text.split('\n')).toEqual([
      ...['T', '', 'a [2Jb', '', 'F'],
      '           P@1            nDCG',
      'cases         120             0',
      'model      -0.032 ±0.010      -',
      'published       -         0.500',
      ...['', 'n', ''],
    ]);
  });

  test("renderJson() does not translate the columns of the papers' tables", () => {
    const rows = { model: { 'P@1': { value: 0.5 }, MRR: { value: 0.6 }, nDCG: { value: 0.7 } } };
    const report = { title: 'T', summary: [], tables: [{ title: 'F', rows, notes: ['n'] }] };
    expect(JSON.parse(renderJson(report))).toEqual(report);
  });
});
