import { join } from 'node:path';
import { expect, test } from 'vitest';
import { importPosts } from '../../../src/importer/import-posts.ts';
import { readPosts } from '../../../src/importer/read-posts.ts';
import { openDataDirectory } from '../../support/data-directory.ts';

test.each([
  ['iot.stackexchange.com.7z', 320, 508],
  ['quantumcomputing-Posts.xml', 612, 1060],
  ['genai-Posts.xml', 181, 243],
  ['datascience.meta-Posts.xml', 257, 341],
])('imports %s with %i questions and %i answers', async (name, questions, answers) => {
  const { store } = openDataDirectory();
  const importDump = () => importPosts(store, 'site', readPosts(join(process.env.STACKOWL_DATA, 'dumps', name)));
  const countRows = (fromClause) => store.testConnection.sql(`SELECT count(*) FROM ${fromClause}`).pluck().get();

  expect(await importDump()).toMatchObject({ questions, answers, changed: questions + answers });
  expect(countRows("questions WHERE title != '' AND body LIKE '<%' AND tags != '' AND tags NOT GLOB '*[<>|&]*'")).toBe(
    questions,
  );
  expect(countRows("answers JOIN questions ON questions.id = question_id WHERE answers.body LIKE '<%'")).toBe(answers);
  expect(countRows('coverage WHERE all_answers AND tags IS NULL')).toBe(1);
  expect(await importDump()).toMatchObject({ questions, answers, changed: 0 });
});
