import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { DAY, HOUR } from '../../src/core/time.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { readPosts } from '../../src/importer/read-posts.ts';
import { Store } from '../../src/store/store.ts';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory, openDataDirectory } from '../support/data-directory.ts';
import { createAnswer, createQuestion, NOON } from '../support/posts.ts';
import { CSV, POSTS, parseUtc, readAllTables, writeTemporaryFile, XML } from './fixtures.ts';

const SITE = 'physics';
const createQuestionPost = (id, fields = {}) => ({ type: 'question', question: createQuestion({ id, ...fields }) });
const createAnswerPost = (id, questionId, fields = {}) => ({
  type: 'answer',
  answer: createAnswer({ id, questionId, ...fields }),
});

/** Creates a question and its answer for each hour in [`from`, `to`). By default the tag cycles through a, b and c. */
function createHourlyPosts(from, to, getTags = (hour) => ['abc'[hour % 3]]) {
  return Array.from({ length: to - from }, (_, index) => from + index).flatMap((hour) => [
    createAnswerPost(2 * hour + 2, 2 * hour + 1, { createdAt: NOON + hour * HOUR + 60 }),
    createQuestionPost(2 * hour + 1, { createdAt: NOON + hour * HOUR, tags: getTags(hour) }),
  ]);
}

function createImportFixture() {
  const { store, settings } = openDataDirectory();
  const selectRows = (sql) => store.testConnection.db.prepare(sql).all();
  return {
    store,
    settings,
    selectRows,
    runImport: (source, options?) =>
      importPosts(store, SITE, Array.isArray(source) ? [source] : readPosts(writeTemporaryFile(source)), options),
    listCoverage: () =>
      selectRows(
        `SELECT (since - ${NOON}) / ${HOUR}, (until - ${NOON}) / ${HOUR}, tags, all_answers FROM coverage ORDER BY 1, 4`,
      ).map(Object.values),
  };
}

test('stores the posts and their tags, and is idempotent', async () => {
  const { store, runImport } = createImportFixture();
  expect(await runImport(XML)).toMatchObject({ questions: 2, answers: 1, changed: 3 });
  expect([store.posts.getQuestion(SITE, 1), store.posts.getQuestion(SITE, 3)]).toEqual([
    POSTS[0].question,
    POSTS[2].question,
  ]);
  expect(store.tags.listCompletions(SITE, 'c')).toEqual(['c#', 'c++']);
  expect(store.imports.getRevision(SITE)).toBe(1);

  const tablesBefore = readAllTables(store);
  expect(await runImport(CSV)).toMatchObject({ questions: 2, answers: 1, changed: 0 });
  expect(readAllTables(store)).toEqual(tablesBefore);
});

test('an invalid row after 20,000 valid rows leaves the database unchanged', async () => {
  const { store, runImport } = createImportFixture();
  await runImport(XML);
  const tablesBefore = readAllTables(store);
  const validRows = Array.from({ length: 20_000 }, (_, index) => `${index + 1},1,2024-05-01 00:00:00,<new>\n`).join('');
  await expect(runImport(`Id,PostTypeId,CreationDate,Tags\n${validRows}7,1,soon,\n`)).rejects.toThrow('line 20002');
  expect(readAllTables(store)).toEqual(tablesBefore);
  expect(await runImport(XML)).toMatchObject({ changed: 0 });
});

test('skipped rows are counted by reason', async () => {
  const { runImport, selectRows } = createImportFixture();
  const formatRow = (attributes) => `<row ${attributes} CreationDate="2025-01-01T00:00:00.000" />`;
  const report = await runImport(`<posts>
    ${formatRow('Id="1" PostTypeId="1" Title="First"')} ${formatRow('Id="1" PostTypeId="1" Title="Second"')}
    ${formatRow('Id="2" PostTypeId="4"')} ${formatRow('Id="3" PostTypeId="5"')} ${formatRow('Id="4" PostTypeId="2"')}
    ${formatRow('Id="5" PostTypeId="1" DeletionDate="2025-01-02T00:00:00.000"')} ${formatRow('Id="6" PostTypeId="2" ParentId="99"')}
    ${formatRow('Id="1000000001" PostTypeId="1" OwnerUserId="-1"')}
    ${formatRow('Id="1000000010" PostTypeId="2" ParentId="1000000001" OwnerUserId="-1"')}</posts>`);
  expect(Object.fromEntries(report.skipped)).toEqual({
    'neither a question nor an answer (such as a tag wiki)': 2,
    'an answer with no ParentId': 1,
    'deleted from the site': 1,
    "fabricated by the dump's publisher": 2,
    'replaced by a later row with the same Id': 1,
  });
  expect(selectRows('SELECT id, title FROM questions')).toEqual([{ id: 1, title: 'Second' }]);
  expect(selectRows('SELECT id FROM answers')).toEqual([{ id: 6 }]);
});

describe('when a post is already stored', () => {
  test('a newer file updates it', async () => {
    const { store, runImport, selectRows } = createImportFixture();
    await runImport(CSV);
    const updatedCsv = CSV.replace('2024-03-26 01:00:00', '').replace('<c++>', '<c>').replace(',-1,', ',0,');
    expect(await runImport(updatedCsv)).toMatchObject({ changed: 2 });
    expect(store.posts.getQuestion(SITE, 3)).toMatchObject({ closedAt: null, tags: ['c'] });
    expect(selectRows('SELECT score FROM answers')).toEqual([{ score: 0 }]);
    expect(store.imports.getRevision(SITE)).toBe(2);
  });

  test('a file with fewer columns keeps the stored values of the others', async () => {
    const { store, runImport } = createImportFixture();
    await runImport(CSV);
    const tablesBefore = readAllTables(store);
    await runImport(`Id,PostTypeId,ParentId,CreationDate
      1,1,,2024-02-01 13:45:10\n2,2,1,2024-02-14 08:05:00\n3,1,,2024-03-25 23:59:59`);
    expect(readAllTables(store)).toEqual(tablesBefore);
  });

  test('newer API data is kept, and only its empty fields are filled', async () => {
    const { store, runImport, selectRows } = createImportFixture();
    const fetchedQuestion = {
      ...POSTS[0].question,
      score: 50,
      tags: ['f#'],
      body: '',
      closedAt: NOON,
      closedReason: 'Duplicate',
    };
    store.posts.saveQuestion(SITE, fetchedQuestion, NOON);
    store.posts.saveAnswer(SITE, { ...POSTS[1].answer, score: 9, body: '' });
    for (const changed of [3, 0]) {
      expect(await runImport(CSV)).toMatchObject({ changed });
      expect(store.posts.getQuestion(SITE, 1)).toEqual({ ...fetchedQuestion, body: POSTS[0].question.body });
      expect(selectRows('SELECT score, body, imported FROM answers')).toEqual([{ score: 9, body: 'So.', imported: 1 }]);
    }
  });

  test("an answer in a newer history is kept, and the history's revision is incremented", async () => {
    const { store, runImport, selectRows } = createImportFixture();
    store.histories.create(SITE, 43, 'user43', NOON);
    store.histories.extendFetchedRange(SITE, 43, { since: 0 });
    store.posts.saveAnswer(SITE, { ...POSTS[1].answer, score: 9 });
    const [{ revision }] = selectRows('SELECT revision FROM histories');
    await runImport(CSV);
    expect(selectRows('SELECT score, histories.revision FROM answers, histories')).toEqual([
      { score: 9, revision: revision + 1 },
    ]);
  });

  test('older API data is overwritten, except for fields that files do not have', async () => {
    const { store, runImport } = createImportFixture();
    const staleQuestion = { ...POSTS[0].question, score: 0, closedAt: NOON, closedReason: 'Duplicate', locked: true };
    store.posts.saveQuestion(SITE, staleQuestion, parseUtc('2024-02-02T00:00:00'));
    await runImport(CSV);
    expect(store.posts.getQuestion(SITE, 1)).toEqual({ ...POSTS[0].question, locked: true });
  });
});

test("lists a profile's posts across partitions, newest first", async () => {
  const { store, runImport, selectRows } = createImportFixture();
  const createThread = (id) => [
    createQuestionPost(id, { ownerId: 7, createdAt: NOON }),
    createAnswerPost(id + 1, id, { ownerId: 42, createdAt: NOON + id }),
  ];
  await runImport([...createThread(1), ...createThread(5)]);
  // Simulates five million later inserts, so that the next import uses another partition.
  for (const table of ['questions', 'answers']) store.testConnection.db.exec(`UPDATE ${table} SET rowid = rowid + 5e6`);
  await runImport(createThread(3));
  expect(selectRows('SELECT DISTINCT partition_id FROM answers')).toHaveLength(2);

  const listInteractions = (profileId, limit) =>
    store.corpus.listInteractions(SITE, profileId, NOON + DAY, limit, limit);
  expect(listInteractions(42, 2).map(({ questionId }) => questionId)).toEqual([5, 3]);
  expect(listInteractions(7, 9)).toHaveLength(3);
  expect(store.histories.countAnswers(SITE, 42)).toBe(3);
  expect(store.corpus.countImportedAnswers(SITE, 42, NOON + DAY)).toBe(3);
});

test('without an AnswerCount column, the answers are counted', async () => {
  const { store, runImport } = createImportFixture();
  await runImport('Id,PostTypeId,ParentId,CreationDate\n2,2,1,2024-01-02\n1,1,,2024-01-01\n3,2,1,2024-01-03');
  expect(store.posts.getQuestion(SITE, 1).answerCount).toBe(2);
});

test('since and tags select questions with their answers, in either file order', async () => {
  for (const posts of [createHourlyPosts(0, 12), createHourlyPosts(0, 12).toReversed()]) {
    const { runImport, selectRows, listCoverage } = createImportFixture();
    const lateAnswer = createAnswerPost(99, 1, { createdAt: NOON + DAY });
    const report = await runImport([lateAnswer, ...posts], { since: NOON + 7 * HOUR, tags: ['a', 'b', 'nonexistent'] });
    expect(selectRows('SELECT id FROM questions UNION SELECT id FROM answers').map(({ id }) => id)).toEqual([
      15, 16, 19, 20, 21, 22,
    ]);
    expect(report).toMatchObject({ questions: 3, answers: 3, skipped: new Map([['outside --since or --tags', 19]]) });
    expect(listCoverage()).toEqual([[7, 11, 'a b', 1]]);
  }
});

describe('coverage', () => {
  const filterByType = (type, posts) => posts.filter((post) => post.type === type);
  const migratedQuestion = createQuestionPost(9999, { createdAt: NOON - 171 * DAY, tags: ['a'] });
  test.each([
    [
      'merges adjacent periods',
      [createHourlyPosts(48, 96), createHourlyPosts(0, 48), createHourlyPosts(10, 20)],
      [[0, 95, null, 1]],
    ],
    [
      'keeps the gap between two files',
      [createHourlyPosts(0, 48), createHourlyPosts(96, 144)],
      [
        [0, 47, null, 1],
        [96, 143, null, 1],
      ],
    ],
    [
      'keeps a gap within a file',
      [[...createHourlyPosts(0, 200), ...createHourlyPosts(900, 1100)]],
      [
        [0, 199, null, 1],
        [900, 1099, null, 1],
      ],
    ],
    [
      'excludes the original date of a migrated question',
      [[migratedQuestion, ...createHourlyPosts(0, 300)]],
      [[0, 299, null, 1]],
    ],
    [
      'covers only the tag that all questions share',
      [createHourlyPosts(0, 9, (hour) => [`t${hour}`, 'java'])],
      [[0, 8, 'java', 1]],
    ],
    [
      'has incomplete answers for a file of only questions',
      [filterByType('question', createHourlyPosts(0, 9))],
      [[0, 8, null, 0]],
    ],
    ['is empty for a file of only answers', [filterByType('answer', createHourlyPosts(0, 9))], []],
    [
      'has complete answers if they are imported before the questions',
      [filterByType('answer', createHourlyPosts(0, 9)), filterByType('question', createHourlyPosts(0, 9))],
      [[0, 8, null, 1]],
    ],
    [
      'has complete answers only for the period of a later answer import',
      [filterByType('question', createHourlyPosts(0, 9)), filterByType('answer', createHourlyPosts(2, 9))],
      [
        [0, 8, null, 0],
        [2, 8, null, 1],
      ],
    ],
  ])('%s', async (_, files, expected) => {
    const { runImport, listCoverage } = createImportFixture();
    for (const posts of [...files, ...files]) await runImport(posts);
    expect(listCoverage()).toEqual(expected);
  });

  test('does not cover a selected tag if the file was filtered by another tag', async () => {
    const { runImport, listCoverage } = createImportFixture();
    await runImport(
      createHourlyPosts(0, 9, (hour) => ['java', 'abc'[hour % 3]]),
      { tags: ['a'] },
    );
    expect(listCoverage()).toEqual([]);
  });
});

/** Advances `performance.now()` by one second per call, so that each transaction has one statement. */
function exhaustTransactionTimeBudget() {
  let now = 0;
  const nowSpy = vi.spyOn(performance, 'now').mockImplementation(() => (now += 1000));
  onTestFinished(() => nowSpy.mockRestore());
}

test('another process can write between transactions, and reads no post until the file is staged', async () => {
  const { store, settings } = createImportFixture();
  const daemonStore = new Store(settings.databaseFile);
  onTestFinished(() => daemonStore.close());
  daemonStore.testConnection.db.pragma('busy_timeout = 0');
  exhaustTransactionTimeBudget();
  const answerCounts = [];
  const recordAnswerCount = () =>
    answerCounts.push(
      daemonStore.transaction(() => daemonStore.testConnection.sql('SELECT 1 FROM answers').all().length),
    );
  function* generateBatches() {
    yield createHourlyPosts(0, 4500);
    recordAnswerCount();
    expect(daemonStore.testConnection.db.pragma('wal_checkpoint(TRUNCATE)', { simple: true })).toBe(0);
  }
  await importPosts(store, SITE, generateBatches(), { progress: recordAnswerCount });
  expect(answerCounts).toEqual([0, 4000, 4500, 4500, 4500]);
});

test('an interrupted import records no coverage, and a second run completes it', async () => {
  exhaustTransactionTimeBudget();
  const editedPosts = createHourlyPosts(0, 9).map((post) =>
    post.type === 'answer' ? { ...post, answer: { ...post.answer, score: 5 } } : post,
  );
  const throwInterruption = () => {
    throw new Error('interrupted');
  };
  const { store, runImport, listCoverage } = createImportFixture();
  await expect(runImport(createHourlyPosts(0, 9), { progress: throwInterruption })).rejects.toThrow('interrupted');
  expect(listCoverage()).toEqual([]);
  expect(await runImport(createHourlyPosts(0, 9))).toMatchObject({ questions: 9, answers: 9, changed: 9 });

  await expect(runImport(editedPosts, { progress: throwInterruption })).rejects.toThrow('interrupted');
  expect(await runImport(editedPosts)).toMatchObject({ changed: 0 });
  expect(store.imports.getRevision(SITE)).toBe(2);
});

test('a full disk causes an actionable error, and keeps the stored posts', async () => {
  const { store, runImport } = createImportFixture();
  await runImport(CSV);
  const { db } = store.testConnection;
  db.pragma(`max_page_count = ${db.pragma('page_count', { simple: true })}`);
  await expect(runImport([createQuestionPost(7, { body: 'x'.repeat(200_000) })])).rejects.toThrow(
    'make room and run it again',
  );
  expect(store.posts.getQuestion(SITE, 1)).toEqual(POSTS[0].question);
});

describe('import command', () => {
  test('reads standard input, and prints the skip reasons before the counts', async () => {
    const args = ['import', '-', '--site', SITE, '--tags', 'C#,go', '--since', '2024-01-01'];
    expect(await runCli(args, { STACKOWL_HOME: createTemporaryDirectory() }, gzipSync(XML))).toMatchObject({
      code: 0,
      stdout: 'Skipped 1 row: outside --since or --tags\n1 questions, 1 answers\n',
    });
  });

  test('rejects a row of 1 GB with a 512 MB heap', async () => {
    const gzipMembers = Array(1000).fill(gzipSync('x'.repeat(1e6)));
    const path = writeTemporaryFile(Buffer.concat([gzipSync('<posts>\n<row Body="'), ...gzipMembers]));
    const environment = { STACKOWL_HOME: createTemporaryDirectory(), NODE_OPTIONS: '--max-old-space-size=512' };
    const { code, stderr } = await runCli(['import', path], environment);
    expect(stderr).toContain(`stackowl: ${path}, line 2: the row is longer than the limit`);
    expect(code).toBe(1);
  });
});
