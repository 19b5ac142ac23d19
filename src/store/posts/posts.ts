import type { Answer, Question } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { pruneFetchedPosts, type Retention } from './pruning.ts';

/** The columns of a `QuestionRow`, which `toQuestion` converts. */
export const QUESTION_COLUMNS = `questions.id, questions.created_at AS createdAt, published_at AS publishedAt,
  questions.owner_id AS ownerId, owner_name AS ownerName, questions.score, answer_count AS answerCount,
  accepted_answer_id AS acceptedAnswerId, closed_at AS closedAt, closed_reason AS closedReason, locked, deleted,
  bounty, questions.tags, title, questions.body`;

export type QuestionRow = Omit<Question, 'tags' | 'locked' | 'deleted'> & {
  tags: string;
  locked: number;
  deleted: number;
};

export function splitTags(tags: string): string[] {
  return tags ? tags.split(' ') : [];
}

export function toQuestion(row: QuestionRow): Question {
  return { ...row, tags: splitTags(row.tags), locked: row.locked === 1, deleted: row.deleted === 1 };
}

function toQuestionRow(question: Question): QuestionRow {
  const { tags, locked, deleted } = question;
  return { ...question, tags: tags.join(' '), locked: Number(locked), deleted: Number(deleted) };
}

/** The columns of an `Answer`. */
export const ANSWER_COLUMNS = `answers.id, question_id AS questionId, answers.owner_id AS ownerId,
  answers.created_at AS createdAt, answers.score, answers.body`;

/** Stores the questions and answers that are fetched from the API. */
export class Posts {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  getQuestion(site: Site, id: number): Question | undefined {
    const row = this.#connection
      .sql<QuestionRow>(`SELECT ${QUESTION_COLUMNS} FROM questions WHERE site = ? AND id = ?`)
      .get(site, id);
    return row && toQuestion(row);
  }

  /** Returns when the question was last fetched from the API, or null if it never was. */
  getCheckedAt(site: Site, id: number): number | null {
    return (
      this.#connection
        .sql<number>('SELECT checked_at FROM questions WHERE site = ? AND id = ?')
        .pluck()
        .get(site, id) ?? null
    );
  }

  saveQuestion(site: Site, question: Question, checkedAt: number): void {
    this.#connection
      .sql(
        `INSERT INTO questions VALUES (@site, @id, @createdAt, @publishedAt, @ownerId, @ownerName, @score, @answerCount,
           @acceptedAnswerId, @closedAt, @closedReason, @locked, @deleted, @bounty, @checkedAt, 0, 0, @tags, @title,
           @body)
         ON CONFLICT DO UPDATE SET published_at = @publishedAt, owner_id = @ownerId, owner_name = @ownerName,
           score = @score, answer_count = @answerCount, accepted_answer_id = @acceptedAnswerId, closed_at = @closedAt,
           closed_reason = @closedReason, locked = @locked, deleted = @deleted, bounty = @bounty,
           checked_at = @checkedAt, tags = @tags, title = @title, body = @body`,
      )
      .run({ ...toQuestionRow(question), site, checkedAt });
  }

  setTags(site: Site, id: number, tags: readonly string[]): void {
    this.#connection.sql('UPDATE questions SET tags = ? WHERE site = ? AND id = ?').run(tags.join(' '), site, id);
  }

  saveAnswer(site: Site, answer: Answer): void {
    this.#connection
      .sql(
        `INSERT INTO answers VALUES (@site, @id, @questionId, @ownerId, @createdAt, @score, 0, 0, @body)
         ON CONFLICT DO UPDATE SET owner_id = @ownerId, score = @score, body = @body`,
      )
      .run({ ...answer, site });
  }

  /**
   * Deletes the fetched answers to `questionIds`, except `listedIds`, which the API still returns. Returns their owner
   * ids.
   */
  deleteUnlistedAnswers(site: Site, questionIds: readonly number[], listedIds: readonly number[]): Answer['ownerId'][] {
    return this.#connection
      .sql<Answer['ownerId']>(
        `DELETE FROM answers WHERE site = ? AND question_id IN (SELECT value FROM json_each(?)) AND NOT imported
         AND id NOT IN (SELECT value FROM json_each(?)) RETURNING owner_id`,
      )
      .pluck()
      .all(site, JSON.stringify(questionIds), JSON.stringify(listedIds));
  }

  /**
   * Deletes the unreferenced posts from the API that are outside `retention`. Resolves to the deleted question
   * count.
   */
  prune(retention: Retention): Promise<number> {
    return pruneFetchedPosts(this.#connection, retention);
  }

  hasAnswer(site: Site, id: number): boolean {
    return this.#connection.sql('SELECT 1 FROM answers WHERE site = ? AND id = ?').get(site, id) !== undefined;
  }

  /** Adds a stored question to the matching queue, even if it was matched before. */
  enqueueForMatching(site: Site, id: number): void {
    this.#connection.sql('INSERT OR IGNORE INTO matching_queue VALUES (?, ?)').run(site, id);
  }
}

const IS_OPEN = 'closed_at IS NULL AND NOT locked AND NOT deleted';

interface UnansweredFilter {
  tag: string | null;
  /** The minimum creation time. */
  since: number;
  /** The minimum time of the last fetch. */
  checkedSince: number;
  limit: number;
}

/** The matching queue, and the queries that select candidate questions. */
export class Candidates {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  listQueuedSites(): Site[] {
    return this.#connection.sql<Site>('SELECT DISTINCT site FROM matching_queue').pluck().all();
  }

  listQueued(site: Site, limit: number): Question[] {
    return this.#selectQuestions(
      `matching_queue CROSS JOIN questions ON questions.site = matching_queue.site AND id = question_id
       WHERE matching_queue.site = ? ORDER BY question_id LIMIT ?`,
      site,
      limit,
    );
  }

  dequeue(site: Site, id: number): void {
    this.#connection.sql('DELETE FROM matching_queue WHERE site = ? AND question_id = ?').run(site, id);
  }

  /** Returns the space-separated tags that the question had when it was last scored for picks. */
  getScoredTags(site: Site, id: number): string | undefined {
    return this.#connection
      .sql<string>('SELECT tags FROM scored_questions WHERE site = ? AND question_id = ?')
      .pluck()
      .get(site, id);
  }

  markScored(site: Site, { id, tags }: Question, now: number): void {
    this.#connection.sql('REPLACE INTO scored_questions VALUES (?, ?, ?, ?)').run(site, id, tags.join(' '), now);
  }

  pruneScored(before: number): void {
    this.#connection.sql('DELETE FROM scored_questions WHERE scored_at < ?').run(before);
  }

  /** Returns the latest period for which every question of `site` is stored. */
  getLatestCoverage(site: Site): { since: number; until: number } | undefined {
    return this.#connection
      .sql<{ since: number; until: number }>(
        'SELECT since, until FROM coverage WHERE site = ? AND tags IS NULL ORDER BY until DESC, since LIMIT 1',
      )
      .get(site);
  }

  /** Returns up to `limit` questions created at or after `since`, newest first. */
  listRecent(site: Site, since: number, limit: number): Question[] {
    return this.#selectQuestions(
      'questions WHERE site = ? AND created_at >= ? ORDER BY created_at DESC LIMIT ?',
      site,
      since,
      limit,
    );
  }

  /** Returns true if the question is in the matching queue and has never been scored. */
  isAwaitingScoring(site: Site, id: number): boolean {
    const queueRow = this.#connection
      .sql('SELECT 1 FROM matching_queue WHERE site = ? AND question_id = ?')
      .get(site, id);
    return queueRow !== undefined && this.getScoredTags(site, id) === undefined;
  }

  /** Returns true if the newest answers of `profileId`, and their questions, have been fetched. */
  hasHistory(site: Site, profileId: number): boolean {
    const query = 'SELECT 1 FROM histories WHERE site = ? AND profile_id = ? AND known_since <= known_until';
    return this.#connection.sql(query).get(site, profileId) !== undefined;
  }

  /** Returns the open, unanswered questions that satisfy `filter`, newest first. */
  listUnanswered(site: Site, filter: UnansweredFilter): Question[] {
    return this.#selectQuestions(
      `questions WHERE site = @site AND created_at >= @since AND checked_at >= @checkedSince AND answer_count = 0
         AND ${IS_OPEN} AND (@tag IS NULL OR (' ' || tags || ' ') GLOB ('* ' || @tag || ' *'))
       ORDER BY created_at DESC LIMIT ?`,
      { site, ...filter },
      filter.limit,
    );
  }

  /** Returns the owner id of each stored answer to the question. */
  listAnswererIds(site: Site, id: number): (number | null)[] {
    return this.#connection
      .sql<number | null>('SELECT owner_id FROM answers WHERE site = ? AND question_id = ?')
      .pluck()
      .all(site, id);
  }

  /** Returns the question's `answer_count` minus the number of its stored answers. */
  countUnfetchedAnswers(site: Site, id: number): number {
    return this.#connection
      .sql<number>(
        `SELECT answer_count - (SELECT count(*) FROM answers WHERE site = @site AND question_id = @id)
         FROM questions WHERE site = @site AND id = @id`,
      )
      .pluck()
      .get({ site, id })!;
  }

  /**
   * Returns the ids of the sent questions that were published since `since` and last fetched before `checkedBefore`.
   */
  listSentDueForRecheck(site: Site, since: number, checkedBefore: number): number[] {
    return this.#connection
      .sql<number>(
        `SELECT id FROM scored_questions INDEXED BY scored_questions_by_time
         CROSS JOIN questions ON questions.site = scored_questions.site AND id = question_id
         WHERE scored_questions.site = @site AND scored_at >= @since AND published_at >= @since
           AND checked_at < @checkedBefore AND NOT deleted
           AND EXISTS (SELECT 1 FROM matches WHERE site = @site AND matches.question_id = id AND sent_at IS NOT NULL)
         ORDER BY checked_at`,
      )
      .pluck()
      .all({ site, since, checkedBefore });
  }

  #selectQuestions(fromClause: string, ...parameters: unknown[]): Question[] {
    return this.#connection
      .sql<QuestionRow>(`SELECT ${QUESTION_COLUMNS} FROM ${fromClause}`)
      .all(...parameters)
      .map(toQuestion);
  }
}
