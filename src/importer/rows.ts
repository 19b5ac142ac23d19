import { stripVTControlCharacters } from 'node:util';
import type { Post } from '../domain/post.ts';
import { ParseError, quoteValue } from './parse-error.ts';
import { type DateOrder, parseDate, parseId, parseInteger, splitTagNames } from './values.ts';

export const REQUIRED_COLUMNS = ['Id', 'PostTypeId', 'CreationDate'] as const;

/** The columns that are imported, named as in the dumps and the Data Explorer. */
export const COLUMNS = [
  ...REQUIRED_COLUMNS,
  'ParentId',
  'OwnerUserId',
  'OwnerDisplayName',
  'Score',
  'AnswerCount',
  'AcceptedAnswerId',
  'ClosedDate',
  'DeletionDate',
  'Title',
  'Tags',
  'Body',
] as const;

export type Column = (typeof COLUMNS)[number];

export type Cells = Partial<Record<Column, string>>;

/** One unparsed record, with the 1-based line on which it starts. */
export interface Row {
  line: number;
  cells: Cells;
}

/** The maximum row length in characters. Sites limit post bodies to 30,000 or 65,536. */
export const MAX_ROW_LENGTH = 1_000_000;

export const ROW_TOO_LONG_MESSAGE = `the row is longer than the limit of ${MAX_ROW_LENGTH.toLocaleString('en')} characters`;

export const UNCLOSED_QUOTE_MESSAGE = 'a quoted value is never closed, or contains a quote that is not doubled';

/** The reason that a row was skipped, printed after the row count. */
export type SkipReason = string;

const QUESTION_TYPE_ID = 1;
const ANSWER_TYPE_ID = 2;
const COMMUNITY_USER_ID = -1;
/** The ids of the fabricated posts in every dump of 30 June 2025, which are owned by the Community user. */
const FABRICATED_IDS = [1_000_000_001, 1_000_000_010];
/** The null values that databases, pandas, R and spreadsheets write for a number or date. */
const NULL_VALUE_PATTERN = /^(|null|none|nan|nat|na|<na>|#?n\/a|\\n)$/i;

export function recordSkipped(counts: Map<SkipReason, number>, reason: SkipReason, count = 1): void {
  if (count > 0) counts.set(reason, (counts.get(reason) ?? 0) + count);
}

/** Converts `row` to a post, or returns the reason to skip it. */
export function toPost(row: Row, dateOrder?: DateOrder): Post | SkipReason {
  const { cells } = row;
  const parseTimestamp = (text: string): number => parseDate(text, dateOrder);

  const typeId = parseRequiredCell(row, 'PostTypeId', parseInteger);
  if (typeId !== QUESTION_TYPE_ID && typeId !== ANSWER_TYPE_ID)
    return 'neither a question nor an answer (such as a tag wiki)';
  if (parseOptionalCell(row, 'DeletionDate', parseTimestamp) !== null) return 'deleted from the site';
  const id = parseRequiredCell(row, 'Id', parseId);
  const rawOwnerId = parseOptionalCell(row, 'OwnerUserId', parseInteger);
  if (rawOwnerId === COMMUNITY_USER_ID && FABRICATED_IDS.includes(id)) return "fabricated by the dump's publisher";

  const ownerId = rawOwnerId !== null && rawOwnerId > 0 ? rawOwnerId : null;
  const createdAt = parseRequiredCell(row, 'CreationDate', parseTimestamp);
  const score = parseOptionalCell(row, 'Score', parseInteger) ?? 0;
  const body = cells.Body?.trimStart() ?? '';
  if (typeId === ANSWER_TYPE_ID) {
    const questionId = parseOptionalCell(row, 'ParentId', parseId);
    if (questionId === null) return 'an answer with no ParentId';
    return { type: 'answer', answer: { id, questionId, ownerId, createdAt, score, body } };
  }
  const question = {
    id,
    createdAt,
    publishedAt: createdAt,
    ownerId,
    ownerName: toSingleLine(cells.OwnerDisplayName) || null,
    title: toSingleLine(cells.Title),
    tags: splitTagNames(cells.Tags ?? ''),
    body,
    score,
    answerCount: parseOptionalCell(row, 'AnswerCount', parseInteger) ?? 0,
    // A spreadsheet may write 0 for an empty cell, and 0 is not a valid id.
    acceptedAnswerId: parseOptionalCell(row, 'AcceptedAnswerId', parseInteger) || null,
    closedAt: parseOptionalCell(row, 'ClosedDate', parseTimestamp),
    closedReason: null,
    locked: false,
    deleted: false,
    bounty: 0,
  };
  return { type: 'question', question };
}

function toSingleLine(text = ''): string {
  return stripVTControlCharacters(text)
    .replace(/\p{Cc}+/gu, ' ')
    .trim();
}

function parseOptionalCell({ cells, line }: Row, column: Column, parseValue: (text: string) => number): number | null {
  const text = cells[column]?.trim();
  if (text === undefined || NULL_VALUE_PATTERN.test(text)) return null;
  try {
    return parseValue(text);
  } catch (error) {
    throw error instanceof ParseError ? new ParseError(`${column} ${quoteValue(text)} ${error.message}`, line) : error;
  }
}

function parseRequiredCell(row: Row, column: Column, parseValue: (text: string) => number): number {
  const value = parseOptionalCell(row, column, parseValue);
  if (value === null) throw new ParseError(`the row has no ${column}`, row.line);
  return value;
}
