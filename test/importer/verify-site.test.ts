import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/time.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { readPosts } from '../../src/importer/read-posts.ts';
import { parseDumpName } from '../../src/importer/source.ts';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory, openDataDirectory } from '../support/data-directory.ts';
import { createAnswer, createQuestion } from '../support/posts.ts';
import { CSV, POSTS, parseUtc, readAllTables, writeTemporaryFile, XML } from './fixtures.ts';

const ARCHIVE = readFileSync(new URL('dump.7z', import.meta.url));

/** Creates `count` questions, each followed by its answer. */
function createPosts(firstId, startDate, count = 30, { idStep = 2, intervalSeconds = HOUR } = {}) {
  return Array.from({ length: count }, (_, index) => {
    const id = firstId + index * idStep;
    const createdAt = parseUtc(`${startDate}T10:00:07`) + index * intervalSeconds;
    return [
      { type: 'question', question: createQuestion({ id, createdAt }) },
      { type: 'answer', answer: createAnswer({ id: id + 1, questionId: id, createdAt: createdAt + 300 }) },
    ];
  }).flat();
}

function createImportFixture() {
  const { store } = openDataDirectory();
  const runImport = (source, { site = 'stackoverflow', ...options } = {}) =>
    importPosts(store, site, Array.isArray(source) ? [source] : readPosts(writeTemporaryFile(source)), options);
  async function expectRejection(source, message, options = {}) {
    const tablesBefore = readAllTables(store);
    await expect(runImport(source, options)).rejects.toThrow(message);
    expect(readAllTables(store)).toEqual(tablesBefore);
  }
  return { store, runImport, expectRejection };
}

test.each([
  ['iot.stackexchange.com.7z', 'iot'],
  ['/downloads/IoT.StackExchange.com (1).7z', 'iot'],
  ['iot.stackexchange.com(2).7z', 'iot'],
  ['dumps/3dprinting.stackexchange.com/', '3dprinting'],
  ['dumps/iot.stackexchange.com 2/Posts.xml', 'iot'],
  ['iot.stackexchange.com/posts.xml.gz', 'iot'],
  ['stackoverflow.com-Posts.7z', 'stackoverflow'],
  ['stackoverflow.com-Posts/Posts.xml', 'stackoverflow'],
  ['askubuntu.com.7z', 'askubuntu'],
  ['mathoverflow.net.7z', 'mathoverflow.net'],
  ['meta.mathoverflow.net.7z', 'meta.mathoverflow.net'],
  ['meta.stackexchange.com.7z', 'meta'],
  ['meta.serverfault.com.7z', 'meta.serverfault'],
  ['meta.stackoverflow.com.7z', 'meta.stackoverflow'],
  ['physics.meta.stackexchange.com.7z', 'physics.meta'],
  ['meta.physics.stackexchange.com.7z', 'physics.meta'],
  ['ja.stackoverflow.com.7z', 'ja.stackoverflow'],
  ['es.meta.stackoverflow.com.7z', 'es.meta.stackoverflow'],
  ['meta.es.stackoverflow.com.7z', 'es.meta.stackoverflow'],
  ['/data/Posts.xml', undefined],
  ['physics.csv.gz', undefined],
  ['example.com.7z', undefined],
  ['stackoverflow.complete.csv', undefined],
  ['data.stackexchange.com/Posts.csv', undefined],
  ['iot.stackexchange.com/other.csv', undefined],
  ['-', undefined],
])('parseDumpName(%j) is %j', (path, site) => expect(parseDumpName(path)).toBe(site));

describe('a file that shares ids with stored posts', () => {
  const HEADER = 'Id,PostTypeId,ParentId,CreationDate\n';
  test.each([
    [
      '1,1,,2017-02-28 16:47:57',
      'post 1 is a question created at 2017-02-28T16:47:57Z in the file, but is stored as a question created at 2024-02-01T13:45:10Z',
    ],
    ['1,1,,2024-02-01 13:50:00', 'post 1 is a question created at 2024-02-01T13:50:00Z'],
    ['1,1,,2024-02-02', 'post 1 is a question created at 2024-02-02T00:00:00Z'],
    ['2,2,1,2024-02-15 08:05:00', 'post 2 is an answer to question 1 created at 2024-02-15'],
    ['2,1,,2024-02-14 08:05:00', 'is stored as an answer to question 1'],
    ['3,2,1,2024-03-25 23:59:59', 'is stored as a question'],
    ['2,2,3,2024-02-14 08:05:00', 'post 2 is an answer to question 3'],
  ])('is rejected for the row %s', async (row, message) => {
    const { runImport, expectRejection } = createImportFixture();
    await runImport(XML);
    await expectRejection(`${HEADER}9,1,,2024-04-01\n${row}`, message);
  });

  test('is rejected if only its last post conflicts, with a row from the API', async () => {
    const { store, expectRejection } = createImportFixture();
    store.posts.saveQuestion('stackoverflow', createQuestion({ id: 8999 }), 1);
    await expectRejection(createPosts(1, '2020-01-01', 4500), 'post 8999 is a question');
  });

  test.each([
    ['rounded up to the second', '1,1,,2024-02-01 13:45:11'],
    ['rounded to the minute', '1,1,,2024-02-01 13:45\n3,1,,2024-03-26 00:00'],
    ['truncated to the date', '1,1,,2024-02-01\n2,2,1,2024-02-14\n3,1,,2024-03-25'],
  ])('merges with times %s, in either order', async (_, rows) => {
    const { runImport } = createImportFixture();
    for (const source of [XML, HEADER + rows, XML]) await runImport(source);
    expect(await runImport(XML)).toMatchObject({ questions: 2, changed: 0 });
  });

  test('merges under another site', async () => {
    const { store, runImport } = createImportFixture();
    await runImport(XML);
    await runImport(`${HEADER}1,1,,2017-02-28`, { site: 'iot' });
    expect(store.posts.getQuestion('stackoverflow', 1)).toEqual(POSTS[0].question);
  });

  test.each([
    ['its former question is closed', 3, parseUtc('2021-01-01T00:00:00')],
    ['it is one of many posts', 100, null],
  ])('merges an answer that moved if %s', async (_, questionCount, closedAt) => {
    const { runImport } = createImportFixture();
    const posts = createPosts(1, '2020-01-01', questionCount);
    await runImport(posts);
    posts[0].question.closedAt = closedAt;
    posts[1].answer.questionId = 3;
    expect(await runImport(posts)).toMatchObject({ changed: closedAt ? 2 : 1 });
  });
});

describe('a file that shares no id with stored posts', () => {
  const ASSUMED_SITE_OPTIONS = { isSiteAssumed: true };

  test.each([
    ['higher ids and earlier times', createPosts(5000, '2018-01-01')],
    ['lower ids and later times', createPosts(1, '2022-01-01')],
    ['interleaved ids', createPosts(1002, '2022-01-01', 30, { idStep: 4 })],
  ])('is rejected with %s', async (_, posts) => {
    const { runImport, expectRejection } = createImportFixture();
    await runImport(createPosts(1000, '2020-01-01', 30, { idStep: 4 }));
    await expectRejection(posts, 'are inconsistent with the stored ones');
    await expectRejection(posts.slice(0, 1), 'are inconsistent with the stored ones', ASSUMED_SITE_OPTIONS);
  });

  test("is rejected for an assumed site if only one of the two has Stack Overflow's ids", async () => {
    const files = [createPosts(79_000_000, '2025-01-01'), createPosts(1, '2017-01-01')];
    for (const [firstFile, secondFile] of [files, files.toReversed()]) {
      const { runImport, expectRejection } = createImportFixture();
      await runImport(firstFile);
      await expectRejection(secondFile, 'are inconsistent with the stored ones', ASSUMED_SITE_OPTIONS);
    }
  });

  test("merges for an assumed site with Stack Overflow's earliest posts", async () => {
    const { runImport } = createImportFixture();
    await runImport(createPosts(79_000_000, '2025-01-01'));
    expect(await runImport(createPosts(4, '2008-08-01'), ASSUMED_SITE_OPTIONS)).toMatchObject({ changed: 60 });
  });

  test('is rejected for an assumed site if its tags are unknown to the site', async () => {
    const { runImport, expectRejection } = createImportFixture();
    const addTags = (posts, prefix) =>
      posts.map((post, index) =>
        post.question ? { ...post, question: { ...post.question, tags: [prefix + index] } } : post,
      );
    await runImport(addTags(createPosts(5000, '2022-01-01'), 'optics-'));
    await expectRejection(
      addTags(createPosts(1, '2017-01-01'), 'equity-'),
      "only 0 of the file's 30 tags",
      ASSUMED_SITE_OPTIONS,
    );
    expect(await runImport(addTags(createPosts(1, '2017-01-01'), 'optics-'), ASSUMED_SITE_OPTIONS)).toMatchObject({
      changed: 60,
    });
  });

  test('is rejected for an assumed site if its posts are stored for another site', async () => {
    const { runImport, expectRejection } = createImportFixture();
    await runImport(XML, { site: 'iot' });
    await expectRejection(CSV, 'the file has posts that are stored for iot', ASSUMED_SITE_OPTIONS);
  });

  test('merges if it covers another period of the same site, despite migrated posts', async () => {
    const posts = createPosts(1, '2020-01-01', 120, { intervalSeconds: DAY });
    for (let index = 0; index < posts.length; index += 20) posts[index].question.createdAt -= 171 * DAY;
    const slices = [0, 60, 120, 180].map((start) => posts.slice(start, start + 60));
    await fc.assert(
      fc.asyncProperty(fc.shuffledSubarray(slices, { minLength: 2 }), fc.boolean(), async (files, isSiteAssumed) => {
        const { runImport } = createImportFixture();
        for (const file of files) expect(await runImport(file, { isSiteAssumed })).toMatchObject({ changed: 60 });
      }),
      { numRuns: 10 },
    );
  });
});

describe('CLI site detection', () => {
  test("import takes the site from a dump's name, and train names that site instead of training the default", async () => {
    const environment = { STACKOWL_HOME: createTemporaryDirectory() };
    expect(
      await runCli(['import', writeTemporaryFile(ARCHIVE, 'iot.stackexchange.com.7z')], environment),
    ).toMatchObject({
      code: 0,
      stdout: 'Site: iot, from the name of the dump\n2 questions, 1 answers\n',
    });
    expect(await runCli(['train'], environment)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/stackoverflow has no posts.*stackowl train --site iot/),
    });
    expect(existsSync(join(environment.STACKOWL_HOME, 'models'))).toBe(false);
  });

  test.each(['import', 'demo', 'evaluate'])(
    '%s rejects a --site that conflicts with the file name',
    async (command) => {
      const args = [command, writeTemporaryFile(ARCHIVE, 'iot.stackexchange.com.7z'), '--site', 'physics'];
      expect(await runCli(args, { STACKOWL_HOME: createTemporaryDirectory() })).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('is named as the dump of iot, but --site is physics'),
      });
    },
  );
});
