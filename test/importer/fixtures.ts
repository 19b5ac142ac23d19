import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readPosts } from '../../src/importer/read-posts.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { createAnswer, createQuestion } from '../support/posts.ts';

export const parseUtc = (date: string) => Date.parse(`${date}Z`) / 1000;

/** The expected result of parsing `CSV`, `XML` or dump.7z. */
export const POSTS = [
  {
    type: 'question',
    question: createQuestion({
      id: 1,
      createdAt: parseUtc('2024-02-01T13:45:10'),
      ownerId: 42,
      ownerName: null,
      score: 7,
      title: 'Why is “café” slow, here?',
      tags: ['c#', '.net'],
      body: '<p>One; "two" 🦉</p>\n<pre>a &amp; b</pre>',
      answerCount: 1,
      acceptedAnswerId: 2,
    }),
  },
  {
    type: 'answer',
    answer: createAnswer({
      id: 2,
      questionId: 1,
      createdAt: parseUtc('2024-02-14T08:05:00'),
      ownerId: 43,
      score: -1,
      body: 'So.',
    }),
  },
  {
    type: 'question',
    question: createQuestion({
      id: 3,
      createdAt: parseUtc('2024-03-25T23:59:59'),
      ownerId: null,
      ownerName: 'user44',
      title: 'Plain',
      tags: ['c++'],
      closedAt: parseUtc('2024-03-26T01:00:00'),
    }),
  },
];

export const TABLE = [
  'Id PostTypeId ParentId AcceptedAnswerId CreationDate Score OwnerUserId OwnerDisplayName Title Tags AnswerCount ClosedDate Body'.split(
    ' ',
  ),
  [
    '1',
    '1',
    '',
    '2',
    '2024-02-01 13:45:10',
    '7',
    '42',
    '',
    'Why is “café” slow, here?',
    '<c#><.net>',
    '1',
    '',
    '<p>One; "two" 🦉</p>\n<pre>a &amp; b</pre>',
  ],
  ['2', '2', '1', '', '2024-02-14 08:05:00', '-1', '43', '', '', '', '', '', 'So.'],
  ['3', '1', '', '', '2024-03-25 23:59:59', '0', '', 'user44', 'Plain', '<c++>', '0', '2024-03-26 01:00:00', ''],
];

export function toCsv(table, separator = ',', newline = '\n') {
  const escapeCell = (value) => (/[",;\t|\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
  return table.map((row) => row.map(escapeCell).join(separator) + newline).join('');
}

export const CSV = toCsv(TABLE);

export const XML = `<?xml version="1.0" encoding="utf-8"?>
<posts>
  <row Id="1" PostTypeId="1" AcceptedAnswerId="2" CreationDate="2024-02-01T13:45:10.667" Score="7" Body="&lt;p&gt;One; &quot;two&quot; &#x1F989;&lt;/p&gt;&#xA;&lt;pre&gt;a &amp;amp; b&lt;/pre&gt;" OwnerUserId="42" Title="Why is “café” slow, here?" Tags="&lt;c#&gt;&lt;.net&gt;" AnswerCount="1" />
  <row Id="2" PostTypeId="2" ParentId="1" CreationDate="2024-02-14T08:05:00.000" Score="-1" Body="So." OwnerUserId="43" />
  <row Id="3" PostTypeId="1" CreationDate="2024-03-25T23:59:59.000" Score="0" OwnerDisplayName="user44" Title="Plain" Tags="&lt;c++&gt;" AnswerCount="0" ClosedDate="2024-03-26T01:00:00.000" />
</posts>`;

export function writeTemporaryFile(content: string | Uint8Array, name = 'posts') {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, content);
  return path;
}

export async function readAllPosts(path: string, options = {}) {
  const posts = [];
  for await (const batch of readPosts(path, options)) posts.push(...batch);
  return posts;
}

export function readAllTables({ testConnection: { db } }) {
  const tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all();
  return Object.fromEntries(tables.map((table) => [table, db.prepare(`SELECT * FROM ${table}`).all()]));
}
