import { chmodSync, existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import Sqlite, { type Database, type Statement } from 'better-sqlite3';
import { UserError } from '../core/errors.ts';
import { initializeSchema } from './migrations/migrate.ts';

/** Long enough for a write to wait until another process finishes `VACUUM`. */
const DEFAULT_BUSY_TIMEOUT_MS = 3_600_000;
/** The number of consecutive rowids that one statement of `deleteOlderRows` covers. */
const DELETE_RANGE_SIZE = 500;
/** The batch size for deleting non-adjacent rows, each of which writes at least one page to the WAL. */
export const DELETE_BATCH_SIZE = 50;

export function isCorruptionError(error: unknown): error is Error {
  return error instanceof Sqlite.SqliteError && /CORRUPT|NOTADB/.test(error.code);
}

/** Checkpoints and truncates the WAL. Returns false if another connection still uses it after the busy timeout. */
export function truncateWal(db: Database): boolean {
  return db.pragma('wal_checkpoint(TRUNCATE)', { simple: true }) === 0;
}

/** An open, migrated database with a prepared-statement cache. */
export class Connection {
  readonly db: Database;
  readonly #statements = new Map<string, Statement>();

  constructor(file: string) {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const isNewFile = !existsSync(file);
    this.db = new Sqlite(file, { timeout: DEFAULT_BUSY_TIMEOUT_MS });
    try {
      // SQLite creates the WAL and shared-memory files with the mode of the database file.
      if (isNewFile) chmodSync(file, 0o600);
      // Posts are a few KB each, so the default 4 KB pages waste space.
      this.db.pragma('page_size = 16384');
      initializeSchema(this.db);
      this.db.pragma('journal_mode = WAL');
      this.db.pragma('foreign_keys = ON');
      this.db.pragma('secure_delete = ON');
    } catch (error) {
      this.close();
      if (!isCorruptionError(error)) throw error;
      throw new UserError(`${file} is damaged (${error.message}). Restore a backup, or move it away to start afresh.`);
    }
  }

  /** Returns the prepared statement for `source`, from a cache after the first call. */
  sql<Row = unknown>(source: string): Statement<unknown[], Row> {
    return this.#statements.getOrInsertComputed(source, () => this.db.prepare(source)) as Statement<unknown[], Row>;
  }

  /**
   * Deletes the rows with `timeColumn < before` in rowid ranges, so that it blocks neither writers nor the event
   * loop.
   */
  async deleteOlderRows(table: string, timeColumn: string, before: number): Promise<void> {
    const selectNextRowId = this.sql<number>(
      `SELECT rowid FROM ${table} WHERE rowid >= ? ORDER BY rowid LIMIT 1`,
    ).pluck();
    const deleteRange = this.sql(`DELETE FROM ${table} WHERE rowid >= ? AND rowid < ? AND ${timeColumn} < ?`);
    for (
      let start = selectNextRowId.get(0);
      start !== undefined;
      start = selectNextRowId.get(start + DELETE_RANGE_SIZE)
    ) {
      deleteRange.run(start, start + DELETE_RANGE_SIZE, before);
      await yieldToEventLoop();
    }
  }

  /**
   * Calls `processBatch` until it returns `done`, one transaction per call, and yields to the event loop in
   * between.
   */
  async runInBatches(processBatch: () => 'done' | 'more'): Promise<void> {
    while (this.transaction(processBatch) === 'more') await yieldToEventLoop();
  }

  /** Sets the pragma `name` to `value` until the result is disposed. */
  overridePragma(name: string, value: string | number): Disposable {
    const previousValue = this.db.pragma(name, { simple: true });
    this.db.pragma(`${name} = ${value}`);
    return { [Symbol.dispose]: () => this.db.pragma(`${name} = ${previousValue}`) };
  }

  /**
   * Runs `callback` in an immediate transaction, which waits for other writers instead of failing midway. Calls
   * may nest.
   */
  transaction<Result>(callback: () => Result): Result {
    return this.db.transaction(callback).immediate();
  }

  close(): void {
    this.db.close();
  }
}
