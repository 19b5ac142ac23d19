import { existsSync } from 'node:fs';
import Sqlite from 'better-sqlite3';
import type { Answer, Question } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import { getFormatVersion } from '../migrations/migrate.ts';
import { ANSWER_COLUMNS, QUESTION_COLUMNS, type QuestionRow, toQuestion } from './posts.ts';

/** The imported posts of one site, excluding those that were only fetched from the API. */
export interface Archive {
  /** In order of creation. */
  questions: Question[];
  /** The answers to `questions`, in order of creation. */
  answers: Answer[];
  /** Whether the database also has questions of the site that were only fetched from the API. */
  hasApiOnlyQuestions: boolean;
}

interface ArchiveLimits {
  maxQuestionCount: number;
  /** Bodies are truncated to this many characters. */
  maxBodyLength: number;
}

/**
 * Reads the newest imported questions of `site` and their answers. It never creates, migrates or writes to `file`,
 * so it must support every format version.
 */
export function readArchive(file: string, site: Site, limits: ArchiveLimits): Archive {
  if (!existsSync(file)) return { questions: [], answers: [], hasApiOnlyQuestions: false };
  const db = new Sqlite(file, { readonly: true });
  using _closeDatabase = { [Symbol.dispose]: () => db.close() };
  return db.transaction(() => {
    const questionColumns =
      getFormatVersion(db) === 1 ? QUESTION_COLUMNS.replace('published_at', 'arrived_at') : QUESTION_COLUMNS;
    // If two result columns have the same name, the row object gets the last one.
    const questions = db
      .prepare<unknown[], QuestionRow>(
        `SELECT ${questionColumns}, substr(body, 1, @maxBodyLength) AS body FROM questions
         WHERE site = @site AND imported ORDER BY created_at DESC, id DESC LIMIT @limit`,
      )
      .all({ site, maxBodyLength: limits.maxBodyLength, limit: limits.maxQuestionCount })
      .reverse()
      .map(toQuestion);
    const answers = db
      .prepare<unknown[], Answer>(
        `SELECT ${ANSWER_COLUMNS}, substr(answers.body, 1, @maxBodyLength) AS body
         FROM json_each(@ids) CROSS JOIN answers ON site = @site AND question_id = value WHERE imported`,
      )
      .all({ site, maxBodyLength: limits.maxBodyLength, ids: JSON.stringify(questions.map(({ id }) => id)) })
      .sort((a, b) => a.createdAt - b.createdAt || a.id - b.id);
    const hasApiOnlyQuestions =
      db.prepare('SELECT 1 FROM questions WHERE site = ? AND NOT imported').get(site) !== undefined;
    return { questions, answers, hasApiOnlyQuestions };
  })();
}
