import { DAY } from '../../core/time.ts';
import type { Answer, AskedQuestion } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { ANSWER_COLUMNS, splitTags } from './posts.ts';

/** Only answers within this many seconds of their question are counted, so that the count becomes final. */
export const ANSWER_WINDOW = 2 * DAY;
const MAX_COUNTED_ANSWERS = 4;

export interface IndexableQuestion extends AskedQuestion {
  /** True if it was imported from a file that includes answers, so that all its answers are stored. */
  imported: boolean;
  earlyAnswerCount: number;
}

export interface Coverage {
  since: number;
  until: number;
  tags: string[] | null;
  allAnswers: boolean;
}

export interface ProfileSyncState {
  profileId: number;
  revision: number;
  knownSince: number;
  knownUntil: number;
}

export interface HistoryChanges {
  sequenceNumber: number;
  /** The profiles that are new, or whose revision or fetched period changed. */
  changed: ProfileSyncState[];
  /** The ids of all profiles with a history. Undefined if none can have been erased. */
  remaining: Set<number> | undefined;
}

/** The highest rowid of each table of posts, and the post id in that row. */
export type HighWaterMarks = Record<'questions' | 'answers', { rowId: number; id: number } | undefined>;

type WithJoinedTags<Row> = Omit<Row, 'tags'> & { tags: string };

const ASKED_QUESTION_COLUMNS =
  'id, created_at AS createdAt, owner_id AS ownerId, title, tags, substr(body, 1, @maxBodyLength) AS body';
// With a join in place of the subquery, ORDER BY … LIMIT would read all of a profile's answers.
const PROFILE_ANSWERS = `answers INDEXED BY answers_by_owner
  WHERE site = @site AND partition_id IN partitions AND owner_id = @profileId AND created_at < @before
    AND (SELECT owner_id IS NOT @profileId AND created_at <= answers.created_at
      FROM questions WHERE site = @site AND id = question_id)`;
const PROFILE_QUESTIONS = `questions INDEXED BY questions_by_owner
  WHERE site = @site AND partition_id IN partitions AND owner_id = @profileId AND created_at < @before`;

function parseTags<Row extends { tags: string }>(row: Row): Omit<Row, 'tags'> & { tags: string[] } {
  return { ...row, tags: splitTags(row.tags) };
}

/** Read-only queries for ranking. A method that takes `before` returns only posts created before that timestamp. */
export class Corpus {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns a value that changes after every write, by this process or another. */
  getDataVersion(): string {
    return this.#connection
      .sql<string>("SELECT total_changes() || ' ' || data_version FROM pragma_data_version")
      .pluck()
      .get()!;
  }

  getHighWaterMarks(): HighWaterMarks {
    const getLastRow = (table: keyof HighWaterMarks): HighWaterMarks[keyof HighWaterMarks] =>
      this.#connection
        .sql<{ rowId: number; id: number }>(`SELECT rowid AS rowId, id FROM ${table} ORDER BY 1 DESC`)
        .get();
    return { questions: getLastRow('questions'), answers: getLastRow('answers') };
  }

  /**
   * Lists the questions and post owners added after `marks`. Undefined if a table has `limit` new rows, or was
   * renumbered.
   */
  listAddedSince(
    site: Site,
    marks: HighWaterMarks,
    limit: number,
  ): { questionIds: number[]; owners: number[] } | undefined {
    const [questions, answers] = (['questions', 'answers'] as const).map((table) => {
      const { rowId = 0, id } = marks[table] ?? {};
      if (this.#connection.sql(`SELECT id FROM ${table} WHERE rowid = ?`).pluck().get(rowId) !== id) return undefined;
      const addedRows = this.#connection
        .sql<{ id: number; ownerId: number | null }>(
          `SELECT id, owner_id AS ownerId FROM ${table} WHERE rowid > ? AND +site = ? LIMIT ?`,
        )
        .all(rowId, site, limit);
      return addedRows.length < limit ? addedRows : undefined;
    });
    if (!questions || !answers) return undefined;
    return {
      questionIds: questions.map(({ id }) => id),
      owners: [...questions, ...answers].flatMap(({ ownerId }) => ownerId ?? []),
    };
  }

  /** Returns the sites that have stored questions, in alphabetical order, with one index seek per site. */
  listSites(): Site[] {
    return this.#connection
      .sql<Site>(
        `WITH RECURSIVE stored (site) AS (
           SELECT min(site) FROM questions
           UNION ALL SELECT (SELECT min(site) FROM questions WHERE site > stored.site) FROM stored
           WHERE site IS NOT NULL)
         SELECT site FROM stored WHERE site IS NOT NULL`,
      )
      .pluck()
      .all();
  }

  /** Returns up to `limit` ids, newest first. */
  listNewestQuestionIds(site: Site, before: number, limit: number): number[] {
    return this.#connection
      .sql<number>('SELECT id FROM questions WHERE site = ? AND created_at < ? ORDER BY created_at DESC LIMIT ?')
      .pluck()
      .all(site, before, limit);
  }

  getIndexableQuestion(site: Site, id: number, before: number, maxBodyLength: number): IndexableQuestion | undefined {
    const row = this.#connection
      .sql<WithJoinedTags<IndexableQuestion>>(
        `SELECT ${ASKED_QUESTION_COLUMNS},
           imported AND EXISTS (SELECT 1 FROM coverage WHERE site = @site AND all_answers) AS imported,
           min(${MAX_COUNTED_ANSWERS}, (
             SELECT count(*) FROM answers INDEXED BY answers_by_question
             WHERE site = @site AND question_id = @id AND imported
               AND created_at < min(questions.created_at + ${ANSWER_WINDOW}, @before))) AS earlyAnswerCount
         FROM questions WHERE site = @site AND id = @id AND created_at < @before`,
      )
      .get({ site, id, before, maxBodyLength });
    return row && { ...parseTags(row), imported: Boolean(row.imported) };
  }

  /** Returns the newest answers (excluding self-answers) and the newest questions of `profileId`. */
  listInteractions(
    site: Site,
    profileId: number,
    before: number,
    maxAnswers: number,
    maxQuestions: number,
  ): { questionId: number; timestamp: number; isAnswer: 0 | 1 }[] {
    return this.#connection
      .sql<{ questionId: number; timestamp: number; isAnswer: 0 | 1 }>(
        `SELECT * FROM (SELECT question_id AS questionId, answers.created_at AS timestamp, 1 AS isAnswer
           FROM ${PROFILE_ANSWERS} ORDER BY 2 DESC LIMIT @maxAnswers)
         UNION ALL
         SELECT * FROM (SELECT id, created_at, 0 FROM ${PROFILE_QUESTIONS} ORDER BY 2 DESC LIMIT @maxQuestions)`,
      )
      .all({ site, profileId, before, maxAnswers, maxQuestions });
  }

  /** Like `listInteractions`, with the text of each post. Both arrays are oldest first. */
  getUserPosts(
    site: Site,
    profileId: number,
    before: number,
    limits: { answerCount: number; questionCount: number; maxBodyLength: number },
  ): { answered: { answer: Answer; question: AskedQuestion }[]; asked: AskedQuestion[] } {
    const parameters = { site, profileId, before, ...limits };
    const answers = this.#connection
      .sql<Answer>(
        `SELECT ${ANSWER_COLUMNS} FROM ${PROFILE_ANSWERS} ORDER BY answers.created_at DESC LIMIT @answerCount`,
      )
      .all(parameters);
    const selectQuestion = this.#connection.sql<WithJoinedTags<AskedQuestion>>(
      `SELECT ${ASKED_QUESTION_COLUMNS} FROM questions WHERE site = @site AND id = @id`,
    );
    const asked = this.#connection
      .sql<WithJoinedTags<AskedQuestion>>(
        `SELECT ${ASKED_QUESTION_COLUMNS} FROM ${PROFILE_QUESTIONS} ORDER BY created_at DESC LIMIT @questionCount`,
      )
      .all(parameters);
    return {
      answered: answers.reverse().map((answer) => ({
        answer,
        question: parseTags(selectQuestion.get({ ...parameters, id: answer.questionId })!),
      })),
      asked: asked.reverse().map(parseTags),
    };
  }

  /** Returns the newest `limit` questions of `site` and their answers, both oldest first. */
  getNewestPosts(site: Site, limit: number, maxBodyLength: number): { questions: AskedQuestion[]; answers: Answer[] } {
    const questions = this.#connection
      .sql<WithJoinedTags<AskedQuestion>>(
        `SELECT ${ASKED_QUESTION_COLUMNS} FROM questions WHERE site = @site ORDER BY created_at DESC, id DESC
         LIMIT @limit`,
      )
      .all({ site, limit, maxBodyLength })
      .reverse()
      .map(parseTags);
    const answers = this.#connection
      .sql<Answer>(
        `SELECT answers.id, question_id AS questionId, answers.owner_id AS ownerId, answers.created_at AS createdAt,
           answers.score, substr(answers.body, 1, @maxBodyLength) AS body
         FROM questions CROSS JOIN answers ON answers.site = questions.site AND question_id = questions.id
         WHERE questions.site = @site AND questions.created_at >= @since ORDER BY 4, 1`,
      )
      .all({ site, maxBodyLength, since: questions[0]?.createdAt ?? 0 });
    return { questions, answers };
  }

  /** Counts the imported answers of `profileId`, up to 100. */
  countImportedAnswers(site: Site, profileId: number, before: number): number {
    return this.#connection
      .sql<number>(
        `SELECT count(*) FROM (
           SELECT 1 FROM answers WHERE site = ? AND partition_id IN partitions AND owner_id = ?
             AND created_at < ? AND imported
           LIMIT 100)`,
      )
      .pluck()
      .get(site, profileId, before)!;
  }

  listCoverage(site: Site): Coverage[] {
    return this.#connection
      .sql<{ since: number; until: number; tags: string | null; all_answers: number }>(
        'SELECT * FROM coverage WHERE site = ? ORDER BY since, until, tags',
      )
      .all(site)
      .map(({ since, until, tags, all_answers }) => ({
        since,
        until,
        tags: tags === null ? null : splitTags(tags),
        allAnswers: all_answers === 1,
      }));
  }

  /**
   * Returns the smoothed fraction of the site's questions that have `tag`, from the API's totals, if those are
   * stored.
   */
  getGlobalTagFrequency(site: Site, tag: string): number | undefined {
    return this.#connection
      .sql<number>(
        `SELECT (total + 1.0) / (total_questions + 1) FROM tags JOIN sites USING (site)
         WHERE site = ? AND name = ? AND total_questions > 0`,
      )
      .pluck()
      .get(site, tag);
  }

  /** Returns the changes to the site's histories after `afterSequenceNumber`: 0, or that of the previous result. */
  listHistoryChanges(site: Site, afterSequenceNumber: number): HistoryChanges {
    const { latest, latestErasure } = this.#connection
      .sql<{ latest: number; latestErasure: number }>(
        'SELECT latest, latest_erasure AS latestErasure FROM history_sequence',
      )
      .get()!;
    const changed = this.#connection
      .sql<ProfileSyncState>(
        `SELECT profile_id AS profileId, revision, known_since AS knownSince, known_until AS knownUntil
         FROM histories INDEXED BY histories_by_sequence_number WHERE site = ? AND sequence_number > ?`,
      )
      .all(site, afterSequenceNumber);
    const selectProfileIds = this.#connection.sql<number>('SELECT profile_id FROM histories WHERE site = ?').pluck();
    return {
      sequenceNumber: latest,
      changed,
      remaining: latestErasure > afterSequenceNumber ? new Set(selectProfileIds.all(site)) : undefined,
    };
  }

  findAnswerId(site: Site, questionId: number, profileId: number): number | undefined {
    return this.#connection
      .sql<number>(
        `SELECT id FROM answers INDEXED BY answers_by_question
         WHERE site = ? AND question_id = ? AND owner_id = ? ORDER BY created_at`,
      )
      .pluck()
      .get(site, questionId, profileId);
  }
}
