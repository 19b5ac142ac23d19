import Sqlite, { type Database, type Statement } from 'better-sqlite3';
import { UserError } from '../../core/errors.ts';
import type { Answer, Post, Question } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';

// SQLite stores an unnamed database in its temporary directory, and deletes it even if the process crashes.
const CREATE_STAGING_SCHEMA = `
ATTACH '' AS staging;
PRAGMA staging.page_size = 32768;
PRAGMA staging.journal_mode = OFF;
PRAGMA staging.secure_delete = OFF;
PRAGMA staging.cache_size = -2000;
CREATE TABLE staging.new_questions (id INTEGER PRIMARY KEY, created_at, published_at, owner_id, owner_name, score,
  answer_count, accepted_answer_id, closed_at, closed_reason, locked, deleted, bounty, tags, title, body);
CREATE TABLE staging.new_answers (id INTEGER PRIMARY KEY, question_id, owner_id, created_at, score, body);`;

/** Rows are inserted in batches, because the overhead of a SQLite call exceeds the cost of a short row. */
const ROWS_PER_INSERT = 32;
const POSTS_PER_RANGE = 4000;

export interface Period {
  since: number;
  until: number;
}

/** The staged posts in an id range, whose lower bound is exclusive and whose upper bound is inclusive. */
export interface StagedRange {
  table: 'answers' | 'questions';
  postCount: number;
  afterId: number;
  lastId: number;
}

/**
 * A temporary database that buffers one import's posts until all are read. Writing to it does not lock the main
 * database.
 */
export class Staging {
  readonly #connection: Connection;
  readonly #site: Site;

  constructor(connection: Connection, site: Site) {
    this.#connection = connection;
    this.#site = site;
    connection.db.exec(CREATE_STAGING_SCHEMA);
  }

  /** Inserts `batches`; the last post with a given id wins. Nothing else may use the connection until this resolves. */
  async insertPosts(batches: AsyncIterable<readonly Post[]>): Promise<void> {
    const { db } = this.#connection;
    const questionWriter = new RowWriter(db, 'new_questions');
    const answerWriter = new RowWriter(db, 'new_answers');
    // Deferred, because an immediate transaction would lock the main database too.
    db.exec('BEGIN DEFERRED');
    try {
      for await (const posts of batches) {
        for (const post of posts) {
          if (post.type === 'answer') answerWriter.add(toAnswerRow(post.answer));
          else questionWriter.add(toQuestionRow(post.question));
        }
      }
      questionWriter.flush();
      answerWriter.flush();
    } finally {
      if (db.inTransaction) db.exec('COMMIT');
    }
  }

  /** Deletes the staged answers whose question is neither staged nor previously imported, and returns their count. */
  dropAnswersWithoutQuestions(): number {
    return this.#connection
      .sql(
        `DELETE FROM new_answers WHERE question_id NOT IN (SELECT id FROM new_questions)
           AND NOT EXISTS (SELECT 1 FROM questions WHERE site = ? AND id = question_id AND imported)`,
      )
      .run(this.#site).changes;
  }

  /**
   * Splits the staged posts into ranges of `POSTS_PER_RANGE`. Answers are first, so that a merged question can count
   * them.
   */
  listRanges(): StagedRange[] {
    const ranges: StagedRange[] = [];
    for (const table of ['answers', 'questions'] as const) {
      const selectRange = this.#connection.sql<{ rowCount: number; maxId: number }>(
        `SELECT count(*) AS rowCount, max(id) AS maxId
         FROM (SELECT id FROM new_${table} WHERE id > ? ORDER BY id LIMIT ${POSTS_PER_RANGE}) HAVING rowCount > 0`,
      );
      let previousMaxId = -Infinity;
      for (let row = selectRange.get(previousMaxId); row; row = selectRange.get(previousMaxId)) {
        ranges.push({ table, postCount: row.rowCount, afterId: previousMaxId, lastId: row.maxId });
        previousMaxId = row.maxId;
      }
    }
    return ranges;
  }

  /**
   * Returns the period spanned by the questions that are staged or have a staged answer, and that have an imported
   * answer.
   */
  getAnsweredPeriod(): Period | undefined {
    return this.#connection
      .sql<Period>(
        `SELECT min(created_at) AS since, max(created_at) AS until FROM questions
         WHERE site = @site AND id IN (SELECT question_id FROM new_answers UNION SELECT id FROM new_questions)
           AND EXISTS (SELECT 1 FROM answers WHERE site = @site AND question_id = questions.id AND imported)
         HAVING count(*) > 0`,
      )
      .get({ site: this.#site });
  }

  close(): void {
    this.#connection.db.exec('DETACH staging');
  }
}

function toAnswerRow({ id, questionId, ownerId, createdAt, score, body }: Answer): unknown[] {
  return [id, questionId, ownerId, createdAt, score, body];
}

function toQuestionRow(question: Question): unknown[] {
  // biome-ignore format: in the column order of new_questions
  return [question.id, question.createdAt, question.publishedAt, question.ownerId, question.ownerName, question.score,
    question.answerCount, question.acceptedAnswerId, question.closedAt, question.closedReason, Number(question.locked),
    Number(question.deleted), question.bounty, question.tags.join(' '), question.title, question.body];
}

/** Buffers the rows of one table, and inserts up to `ROWS_PER_INSERT` per statement. */
class RowWriter {
  #values: unknown[] = [];
  #rowCount = 0;
  readonly #statementsByRowCount: Statement[] = [];
  readonly #db: Database;
  readonly #table: string;

  constructor(db: Database, table: string) {
    this.#db = db;
    this.#table = table;
  }

  add(row: readonly unknown[]): void {
    for (const value of row) this.#values.push(value);
    if (++this.#rowCount === ROWS_PER_INSERT) this.flush();
  }

  flush(): void {
    const rowCount = this.#rowCount;
    if (rowCount === 0) return;
    this.#statementsByRowCount[rowCount] ??= this.#prepareInsert(rowCount, this.#values.length / rowCount);
    this.#statementsByRowCount[rowCount].run(...this.#values);
    this.#values = [];
    this.#rowCount = 0;
  }

  #prepareInsert(rowCount: number, columnCount: number): Statement {
    const rowPlaceholders = `(${Array(columnCount).fill('?')})`;
    return this.#db.prepare(`REPLACE INTO ${this.#table} VALUES ${Array(rowCount).fill(rowPlaceholders)}`);
  }
}

/** Converts a SQLite disk error into a `UserError` that names the fix. Returns any other `error` unchanged. */
export function explainStorageFailure(error: unknown): unknown {
  if (!(error instanceof Sqlite.SqliteError && /^SQLITE_(FULL|IOERR|CANTOPEN)/.test(error.code))) return error;
  return new UserError(
    `The posts could not be written (${error.message}). An import needs room in STACKOWL_HOME and in the temporary ` +
      'directory, which SQLITE_TMPDIR can move. Nothing that was stored is lost: make room and run it again.',
  );
}
