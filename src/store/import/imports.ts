import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { splitTags } from '../posts/posts.ts';
import { State } from '../state.ts';
import { ImportComparison } from './comparison.ts';
import { type Period, type StagedRange, Staging } from './staging.ts';

export type { Period };

/** The time after which a merge transaction commits and releases the write lock. */
const MAX_TRANSACTION_MS = 200;
/** Small enough that one partition of an owner index fits in SQLite's page cache. */
const POSTS_PER_PARTITION = 300_000;

/** The properties of the whole imported file that a merge needs. */
interface FileSummary {
  /** The latest timestamp in the file, which is a lower bound on the time of its snapshot. */
  asOf: number;
  missingFields: readonly OptionalField[];
}

interface MergeProgress {
  /** The number of staged posts processed. */
  postCount: number;
  /** The number of rows inserted or updated. */
  changedCount: number;
}

const buildRevisionKey = (site: Site): string => `imports.revision.${site}`;
/**
 * The key is set from an import's first write until `finish`, so that a rerun after an interruption still increments
 * the revision.
 */
const buildDirtyFlagKey = (site: Site): string => `imports.unannounced.${site}`;

/** Imports posts from the operator's files: call `stage`, `merge`, then `finish`. Only one import may run at a time. */
export class Imports {
  readonly comparison: ImportComparison;
  readonly #state: State;
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.comparison = new ImportComparison(connection);
    this.#state = new State(connection);
  }

  /** Returns a counter that is incremented at the end of each import that changed `site`. */
  getRevision(site: Site): number {
    return this.#state.get<number>(buildRevisionKey(site)) ?? 0;
  }

  /** Returns the sites that have any stored post, in alphabetical order. */
  listSitesWithPosts(): Site[] {
    // One index seek per site, where DISTINCT would scan every post.
    const findNextSite = this.#connection
      .sql<Site | null>(
        `SELECT min(site) FROM (SELECT min(site) AS site FROM questions WHERE site > @site
           UNION ALL SELECT min(site) FROM answers WHERE site > @site)`,
      )
      .pluck();
    const sites: Site[] = [];
    for (let site = findNextSite.get({ site: '' }); site; site = findNextSite.get({ site })) sites.push(site);
    return sites;
  }

  stage(site: Site): Staging {
    return new Staging(this.#connection, site);
  }

  /** Merges the staged `ranges` into the post tables, and yields the progress after each short transaction. */
  *merge(site: Site, ranges: readonly StagedRange[], file: FileSummary): Generator<MergeProgress> {
    const statements = buildMergeStatements(file.missingFields);
    const pendingRanges = ranges.toReversed();
    const mergeBatch = (): MergeProgress => {
      const progress: MergeProgress = { postCount: 0, changedCount: 0 };
      const deadlineMs = performance.now() + MAX_TRANSACTION_MS;
      do {
        const range = pendingRanges.pop()!;
        const parameters = {
          site,
          afterId: range.afterId,
          lastId: range.lastId,
          asOf: file.asOf,
          partitionId: this.#ensurePartition(range.table),
        };
        progress.changedCount += this.#connection.sql(statements[range.table]).run(parameters).changes;
        progress.postCount += range.postCount;
      } while (pendingRanges.length > 0 && performance.now() < deadlineMs);
      if (progress.changedCount > 0) this.#state.set(buildDirtyFlagKey(site), true);
      return progress;
    };
    const commitBatch = (): MergeProgress => {
      // Each statement journals the pages that it changes, by default in a temporary file.
      using _memoryJournal = this.#connection.overridePragma('temp_store', 'MEMORY');
      return this.#connection.transaction(mergeBatch);
    };
    while (pendingRanges.length > 0) yield commitBatch();
  }

  /** Returns the id of the partition for the next rows of `table`, and creates it if necessary. */
  #ensurePartition(table: StagedRange['table']): number {
    const maxRowId = this.#connection.sql<number | null>(`SELECT max(rowid) FROM ${table}`).pluck().get() ?? 0;
    const partitionId = Math.floor(maxRowId / POSTS_PER_PARTITION);
    this.#connection.sql('INSERT OR IGNORE INTO partitions VALUES (?)').run(partitionId);
    return partitionId;
  }

  /**
   * Records `coverage` and, if anything changed, increments the revisions that invalidate a running scorer. If
   * questions and answers are in separate files, `answeredPeriod` is the period that now has both.
   */
  finish(site: Site, coverage: readonly CoveredPeriod[], answeredPeriod: Period | undefined): void {
    this.#connection.transaction(() => {
      const recordPeriod = (period: CoveredPeriod): boolean => recordCoverage(this.#connection, site, period);
      const addedPeriods = coverage.filter(recordPeriod);
      if (answeredPeriod)
        addedPeriods.push(...listCompletedPeriods(this.#connection, site, answeredPeriod).filter(recordPeriod));
      if (addedPeriods.length === 0 && !this.#state.get(buildDirtyFlagKey(site))) return;
      this.#state.set(buildRevisionKey(site), this.getRevision(site) + 1);
      this.#state.delete(buildDirtyFlagKey(site));
      this.#connection.sql('UPDATE histories SET revision = revision + 1 WHERE site = ?').run(site);
    });
  }
}

/** A period for which a file contains every question. */
export interface CoveredPeriod extends Period {
  /** A stored period within this many seconds is merged with this one. */
  mergeTolerance: number;
  /** Null for the whole site. */
  tags: readonly string[] | null;
  allAnswers: boolean;
}

/** Adds `period` to the `coverage` table. Returns false if earlier imports already cover it. */
function recordCoverage(connection: Connection, site: Site, period: CoveredPeriod): boolean {
  const row = {
    site,
    since: period.since,
    until: period.until,
    tolerance: period.mergeTolerance,
    tags: period.tags?.toSorted().join(' ') ?? null,
    allAnswers: Number(period.allAnswers),
  };
  const selectContaining = connection.sql(
    `SELECT 1 FROM coverage WHERE site = @site AND NOT polled AND (tags IS NULL OR tags IS @tags)
       AND all_answers >= @allAnswers AND since <= @since AND until >= @until`,
  );
  if (selectContaining.get(row)) return false;

  const deleteAdjacent = connection.sql<Period>(
    `DELETE FROM coverage WHERE site = @site AND NOT polled AND tags IS @tags
       AND (all_answers = @allAnswers AND since <= @until + @tolerance AND until >= @since - @tolerance
         OR all_answers < @allAnswers AND since >= @since AND until <= @until)
     RETURNING since, until`,
  );
  for (const { since, until } of deleteAdjacent.all(row)) {
    row.since = Math.min(row.since, since);
    row.until = Math.max(row.until, until);
  }
  connection
    .sql(
      'INSERT INTO coverage (site, since, until, tags, all_answers) VALUES (@site, @since, @until, @tags, @allAnswers)',
    )
    .run(row);
  return true;
}

/** Returns the intersections of `answeredPeriod` with the imported periods that lacked answers, marked `allAnswers`. */
function listCompletedPeriods(connection: Connection, site: Site, answeredPeriod: Period): CoveredPeriod[] {
  return connection
    .sql<Period & { tags: string | null }>(
      `SELECT max(since, @since) AS since, min(until, @until) AS until, tags FROM coverage
       WHERE site = @site AND NOT polled AND NOT all_answers AND since < @until AND until > @since`,
    )
    .all({ ...answeredPeriod, site })
    .map(({ tags, ...period }) => ({
      ...period,
      tags: tags ? splitTags(tags) : null,
      mergeTolerance: 0,
      allAnswers: true,
    }));
}

/** The fields whose absence from a file cannot be inferred from the posts, since 0 and null are valid values. */
export type OptionalField = 'ownerId' | 'score' | 'answerCount' | 'acceptedAnswerId' | 'closedAt';

/** Maps each column to the SQL expression for its value when a staged post conflicts with a stored one. */
type ColumnUpdates = Record<string, string>;

/** Builds an expression for the imported value, or for the stored one if the SQL condition `isApiNewer` is true. */
const buildNewestValue = (column: string, isApiNewer: string): string =>
  `iif(${isApiNewer}, ${column}, excluded.${column})`;

/** Like `buildNewestValue`, but an empty string never replaces non-empty text. */
const buildNewestText = (column: string, isApiNewer: string): string =>
  `coalesce(nullif(${buildNewestValue(column, isApiNewer)}, ''), nullif(${column}, ''), excluded.${column})`;

/** Builds an upsert clause that skips unchanged rows, so that a repeated import writes nothing. */
function buildConflictClause(updates: ColumnUpdates): string {
  const changedEntries = Object.entries({ ...updates, imported: '1' }).filter(([column, value]) => column !== value);
  const columns = changedEntries.map(([column]) => column).join(', ');
  const values = changedEntries.map(([, value]) => value).join(', ');
  return `ON CONFLICT (site, id) DO UPDATE SET (${columns}) = (${values}) WHERE (${columns}) IS NOT (${values})`;
}

/** Builds the upserts for one `StagedRange`. `@asOf` is `FileSummary.asOf`, and new rows go to `@partitionId`. */
function buildMergeStatements(missingFields: readonly OptionalField[]): { questions: string; answers: string } {
  const buildOptionalValue = (name: OptionalField, column: string, isApiNewer: string): string =>
    missingFields.includes(name) ? column : buildNewestValue(column, isApiNewer);

  const isQuestionFetchedLater = 'checked_at >= @asOf';
  const isAnswerCountMissing = missingFields.includes('answerCount');
  const answerCount = isAnswerCountMissing
    ? '(SELECT count(*) FROM answers WHERE site = @site AND question_id = new_questions.id)'
    : 'answer_count';
  const closedAt = buildOptionalValue('closedAt', 'closed_at', isQuestionFetchedLater);
  const questions = `
    INSERT INTO questions (site, id, created_at, published_at, owner_id, owner_name, score, answer_count,
      accepted_answer_id, closed_at, closed_reason, locked, deleted, bounty, imported, partition_id, tags, title, body)
    SELECT @site, id, created_at, published_at, owner_id, owner_name, score, ${answerCount},
      accepted_answer_id, closed_at, closed_reason, locked, deleted, bounty, 1, @partitionId, tags, title, body
    FROM new_questions WHERE id > @afterId AND id <= @lastId
    ${buildConflictClause({
      created_at: buildNewestValue('created_at', 'checked_at IS NOT NULL'),
      published_at: buildNewestValue('published_at', 'checked_at IS NOT NULL'),
      owner_id: buildOptionalValue('ownerId', 'owner_id', isQuestionFetchedLater),
      owner_name: buildNewestText('owner_name', isQuestionFetchedLater),
      score: buildOptionalValue('score', 'score', isQuestionFetchedLater),
      answer_count: isAnswerCountMissing
        ? `max(answer_count, ${buildNewestValue('answer_count', isQuestionFetchedLater)})`
        : buildNewestValue('answer_count', isQuestionFetchedLater),
      accepted_answer_id: buildOptionalValue('acceptedAnswerId', 'accepted_answer_id', isQuestionFetchedLater),
      closed_at: closedAt,
      closed_reason: `iif(${closedAt} IS NULL, NULL, closed_reason)`,
      tags: buildNewestText('tags', isQuestionFetchedLater),
      title: buildNewestText('title', isQuestionFetchedLater),
      body: buildNewestText('body', isQuestionFetchedLater),
    })}`;

  // An answer is fetched either with its author's history or with its question.
  const isAnswerFetchedLater = `(EXISTS (SELECT 1 FROM histories WHERE site = @site AND profile_id = answers.owner_id
      AND known_since <= answers.created_at AND known_until >= @asOf)
    OR EXISTS (SELECT 1 FROM questions WHERE site = @site AND id = answers.question_id AND ${isQuestionFetchedLater}))`;
  const answers = `
    INSERT INTO answers (site, id, question_id, owner_id, created_at, score, imported, partition_id, body)
    SELECT @site, id, question_id, owner_id, created_at, score, 1, @partitionId, body
    FROM new_answers WHERE id > @afterId AND id <= @lastId
    ${buildConflictClause({
      question_id: buildNewestValue('question_id', isAnswerFetchedLater),
      owner_id: buildOptionalValue('ownerId', 'owner_id', isAnswerFetchedLater),
      created_at: buildNewestValue('created_at', isAnswerFetchedLater),
      score: buildOptionalValue('score', 'score', isAnswerFetchedLater),
      body: buildNewestText('body', isAnswerFetchedLater),
    })}`;

  return { questions, answers };
}
