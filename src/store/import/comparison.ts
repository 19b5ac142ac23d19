import { DAY, MINUTE } from '../../core/time.ts';
import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import type { StagedRange } from './staging.ts';

type PostTable = StagedRange['table'];

/** The fields of a post that are immutable, unless its question is merged into another. */
export interface PostIdentity {
  id: number;
  createdAt: number;
  /** Null for a question. */
  questionId: number | null;
}

/** How the staged posts of a range compare with the stored posts that have their ids. */
export interface RangeComparison {
  /** The number of posts with the same type and creation time. */
  matchCount: number;
  /**
   * The number of answers with a different question id, unless the stored question is closed, as it is after a merge.
   */
  movedCount: number;
  firstMovedId: number | null;
  /** The lowest id whose type or creation time differs. */
  firstConflictId: number | null;
}

const IDENTITY_COLUMNS: Record<PostTable, string> = {
  questions: 'id, created_at AS createdAt, NULL AS questionId',
  answers: 'id, created_at AS createdAt, question_id AS questionId',
};

/** Spreadsheets round a time to the minute, or keep only its date. */
const IS_SAME_TIME = `(abs(staged.created_at - stored.created_at) <= ${MINUTE}
  OR staged.created_at = stored.created_at - stored.created_at % ${DAY}
  OR stored.created_at = staged.created_at - staged.created_at % ${DAY})`;

const IS_MOVED = `staged.question_id != stored.question_id
  AND NOT EXISTS (SELECT 1 FROM new_questions WHERE id = stored.question_id AND closed_at IS NOT NULL)
  AND NOT EXISTS (SELECT 1 FROM questions WHERE site = @site AND id = stored.question_id AND closed_at IS NOT NULL)`;

/** Read-only queries that compare an import's staged posts with the stored ones. */
export class ImportComparison {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  compareRange(site: Site, range: StagedRange): RangeComparison {
    const { table } = range;
    const isMoved = table === 'answers' ? IS_MOVED : 'FALSE';
    const hasOtherType = `EXISTS (
      SELECT 1 FROM ${table === 'answers' ? 'questions' : 'answers'} WHERE site = @site AND id = staged.id)`;
    return this.#connection
      .sql<RangeComparison>(
        `SELECT count(*) FILTER (WHERE ${IS_SAME_TIME}) AS matchCount,
           count(*) FILTER (WHERE ${isMoved}) AS movedCount,
           min(staged.id) FILTER (WHERE ${isMoved}) AS firstMovedId,
           min(staged.id) FILTER (WHERE iif(stored.id IS NULL, ${hasOtherType}, NOT ${IS_SAME_TIME})) AS firstConflictId
         FROM new_${table} AS staged LEFT JOIN ${table} AS stored ON site = @site AND stored.id = staged.id
         WHERE staged.id > @afterId AND staged.id <= @lastId`,
      )
      .get({ site, afterId: range.afterId, lastId: range.lastId })!;
  }

  /** Counts the `tags` that exist on `site`. */
  countKnownTags(site: Site, tags: ReadonlySet<string>): number {
    return this.#connection
      .sql<number>('SELECT count(*) FROM tag_names WHERE site = ? AND name IN (SELECT value FROM json_each(?))')
      .pluck()
      .get(site, JSON.stringify([...tags]))!;
  }

  /** Returns up to `limit` staged posts of `range`, in order of id. */
  listStaged(range: StagedRange, limit: number): PostIdentity[] {
    return this.#connection
      .sql<PostIdentity>(
        `SELECT ${IDENTITY_COLUMNS[range.table]} FROM new_${range.table} WHERE id > ? AND id <= ? ORDER BY id LIMIT ?`,
      )
      .all(range.afterId, range.lastId, limit);
  }

  /** Returns up to `limit` stored posts of each type whose id satisfies `operator` against `id`, nearest first. */
  listStored(site: Site, operator: '<' | '=' | '>', id: number, limit = 1): PostIdentity[] {
    return Object.entries(IDENTITY_COLUMNS).flatMap(([table, columns]) =>
      this.#connection
        .sql<PostIdentity>(
          `SELECT ${columns} FROM ${table} WHERE site = ? AND id ${operator} ?
           ORDER BY id ${operator === '<' ? 'DESC' : 'ASC'} LIMIT ?`,
        )
        .all(site, id, limit),
    );
  }
}
