import type { DeferralReason, DropReason, Match, MatchSource, StoredMatch } from '../../domain/match.ts';
import { getQuestionState, type Question } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { QUESTION_COLUMNS, type QuestionRow, toQuestion } from '../posts/posts.ts';

type MatchRow = QuestionRow &
  Omit<StoredMatch, 'question' | 'score' | 'reason'> & { matchScore: number; reason: string };

const MATCHES_WITH_QUESTIONS = 'matches JOIN questions ON questions.site = matches.site AND questions.id = question_id';
const IS_MATCH = 'site = ? AND question_id = ? AND subscriber_id = ?';

export interface SentQuestion {
  site: Site;
  questionId: number;
  source: MatchSource;
  sentAt: number;
  /** Whether the subscriber's linked profile has answered the question. */
  answered: boolean;
}

/** The questions selected for each subscriber, with their delivery state. */
export class Matches {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Inserts the match. Returns false if it already exists, or if the subscriber was deleted concurrently. */
  add({ subscriberId, site, question, source, score, reason, matchedAt, deferralReason }: Match): boolean {
    const { changes } = this.#connection
      .sql(
        `INSERT OR IGNORE INTO matches
           (subscriber_id, site, question_id, source, score, reason, matched_at, deferral_reason, due_at)
         SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM subscribers WHERE id = ?`,
      )
      .run(
        site,
        question.id,
        source,
        score,
        JSON.stringify(reason),
        matchedAt,
        deferralReason,
        matchedAt,
        subscriberId,
      );
    return changes === 1;
  }

  get(subscriberId: string, site: Site, questionId: number): StoredMatch | undefined {
    return this.#selectMatches(
      'matches.site = ? AND question_id = ? AND subscriber_id = ?',
      site,
      questionId,
      subscriberId,
    )[0];
  }

  listPending(subscriberId: string): StoredMatch[] {
    return this.#selectMatches('subscriber_id = ? AND due_at IS NOT NULL', subscriberId);
  }

  listByMessage(messageKey: string): StoredMatch[] {
    return this.#selectMatches('message_key = ?', messageKey);
  }

  /** Returns the ids of the subscribers with a due match, in descending order of their highest due score. */
  listDueSubscribers(now: number): string[] {
    return this.#connection
      .sql<string>(
        `SELECT subscriber_id FROM matches INDEXED BY matches_due WHERE due_at <= ?
         GROUP BY subscriber_id ORDER BY max(score) DESC`,
      )
      .pluck()
      .all(now);
  }

  /** Returns the ids of the subscribers with a match for the question, whether pending, sent or dropped. */
  getMatchedSubscriberIds(site: Site, questionId: number): Set<string> {
    const query = 'SELECT subscriber_id FROM matches WHERE site = ? AND question_id = ?';
    return new Set(this.#connection.sql<string>(query).pluck().all(site, questionId));
  }

  postpone(match: Match, deferralReason: DeferralReason | null, dueAt: number): void {
    this.#connection
      .sql(`UPDATE matches SET deferral_reason = ?, due_at = ? WHERE ${IS_MATCH}`)
      .run(deferralReason, dueAt, ...getMatchKey(match));
  }

  /** Makes the subscriber's pending matches due, so that dispatch applies changed rules or settings to them. */
  markDue(subscriberId: string): void {
    this.#connection
      .sql('UPDATE matches SET due_at = 0 WHERE subscriber_id = ? AND due_at IS NOT NULL')
      .run(subscriberId);
  }

  markSent(match: Match, messageKey: string, now: number): void {
    this.#connection
      .sql(
        `UPDATE matches SET deferral_reason = ?, due_at = NULL, sent_at = ?, message_key = ?, displayed_state = ?
         WHERE ${IS_MATCH}`,
      )
      .run(match.deferralReason, now, messageKey, getQuestionState(match.question), ...getMatchKey(match));
  }

  recordDisplayedState(match: Match): void {
    this.#connection
      .sql(`UPDATE matches SET displayed_state = ? WHERE ${IS_MATCH}`)
      .run(getQuestionState(match.question), ...getMatchKey(match));
  }

  /** `messageKey` is the key of the digest, if the match was dropped because that digest was full. */
  markDropped(match: Match, dropReason: DropReason, messageKey: string | null = null): void {
    this.#connection
      .sql(`UPDATE matches SET due_at = NULL, drop_reason = ?, message_key = ? WHERE ${IS_MATCH}`)
      .run(dropReason, messageKey, ...getMatchKey(match));
  }

  /** Deletes the match, so that the question can match again if it is reopened or retagged. */
  remove(match: Match): void {
    this.#connection.sql(`DELETE FROM matches WHERE ${IS_MATCH}`).run(...getMatchKey(match));
  }

  /** Makes the matches of the cancelled message `messageKey` pending again. */
  requeue(messageKey: string): void {
    this.#connection
      .sql(
        'UPDATE matches SET due_at = 0, sent_at = NULL, message_key = NULL, drop_reason = NULL WHERE message_key = ?',
      )
      .run(messageKey);
  }

  /**
   * Returns the keys of the messages about `question` that are pending, or that display an outdated state. Team offers
   * are excluded, since their tickets update them.
   */
  listStaleMessageKeys(site: Site, question: Question): string[] {
    return this.#connection
      .sql<string>(
        `SELECT message_key FROM matches
         WHERE site = ? AND question_id = ? AND sent_at IS NOT NULL AND source != 'offer' AND EXISTS (
           SELECT 1 FROM outbox
           WHERE key = message_key AND (state = 'pending' OR state = 'sent' AND displayed_state != ?))`,
      )
      .pluck()
      .all(site, question.id, getQuestionState(question));
  }

  /** Returns when `messageKey` was enqueued. Undefined for a team offer, or a message without matches. */
  getEnqueueTime(messageKey: string): number | undefined {
    const query = `SELECT sent_at FROM matches WHERE message_key = ? AND sent_at IS NOT NULL AND source != 'offer'`;
    return this.#connection.sql<number>(query).pluck().get(messageKey);
  }

  listMessageKeys(subscriberId: string, since: number): string[] {
    return this.#connection
      .sql<string>(
        `SELECT DISTINCT message_key FROM matches WHERE subscriber_id = ? AND sent_at > ? AND source != 'offer'`,
      )
      .pluck()
      .all(subscriberId, since);
  }

  /** Counts the matches sent after `since` as individual DMs, which are the ones that the daily cap limits. */
  countInstantMessages(subscriberId: string, since: number): number {
    return this.#connection
      .sql<number>('SELECT count(*) FROM matches WHERE subscriber_id = ? AND sent_at > ? AND deferral_reason IS NULL')
      .pluck()
      .get(subscriberId, since)!;
  }

  /** Returns the match time of each pending or sent pick after `since`. */
  listPickTimestamps(subscriberId: string, since: number): number[] {
    return this.#connection
      .sql<number>(
        `SELECT matched_at FROM matches WHERE subscriber_id = ? AND matched_at > ? AND source = 'pick'
           AND drop_reason IS NULL`,
      )
      .pluck()
      .all(subscriberId, since);
  }

  listSent(subscriberId: string, since: number): SentQuestion[] {
    return this.#connection
      .sql<Omit<SentQuestion, 'answered'> & { answered: number }>(
        `SELECT site, question_id AS questionId, source, sent_at AS sentAt, EXISTS (
           SELECT 1 FROM subscriptions JOIN answers INDEXED BY answers_by_question
             ON answers.site = subscriptions.site AND owner_id = profile_id
           WHERE subscriptions.subscriber_id = matches.subscriber_id AND subscriptions.site = matches.site
             AND answers.question_id = matches.question_id
         ) AS answered FROM matches WHERE subscriber_id = ? AND sent_at > ? ORDER BY sent_at`,
      )
      .all(subscriberId, since)
      .map((row) => ({ ...row, answered: row.answered === 1 }));
  }

  /** Returns the active subscribers who subscribed before `since` and have had no pick or backlog match after it. */
  listSubscribersWithoutPicks(since: number): string[] {
    return this.#connection
      .sql<string>(
        `SELECT id FROM subscribers WHERE active
           AND EXISTS (SELECT 1 FROM subscriptions WHERE subscriber_id = id AND since <= @since)
           AND NOT EXISTS (
             SELECT 1 FROM matches WHERE subscriber_id = id AND matched_at > @since AND source IN ('pick', 'backlog'))`,
      )
      .pluck()
      .all({ since });
  }

  /** Returns the seconds from publication to DM for the non-deferred matches among the latest `limit`. */
  listRecentLatencies(limit: number): number[] {
    return this.#connection
      .sql<number>(
        `SELECT sent_at - published_at FROM ${MATCHES_WITH_QUESTIONS}
         WHERE matches.rowid > (SELECT max(rowid) FROM matches) - ? AND sent_at IS NOT NULL
           AND deferral_reason IS NULL`,
      )
      .pluck()
      .all(limit);
  }

  prune(before: number): Promise<void> {
    return this.#connection.deleteOlderRows('matches', 'matched_at', before);
  }

  #selectMatches(condition: string, ...parameters: unknown[]): StoredMatch[] {
    return this.#connection
      .sql<MatchRow>(
        `SELECT ${QUESTION_COLUMNS}, subscriber_id AS subscriberId, matches.site, source, matches.score AS matchScore,
           reason, matched_at AS matchedAt, deferral_reason AS deferralReason, sent_at AS sentAt,
           message_key AS messageKey, displayed_state AS displayedState, drop_reason AS dropReason,
           checked_at AS checkedAt
         FROM ${MATCHES_WITH_QUESTIONS} WHERE ${condition}`,
      )
      .all(...parameters)
      .map(toMatch);
  }
}

function getMatchKey({ site, question, subscriberId }: Match): [Site, number, string] {
  return [site, question.id, subscriberId];
}

function toMatch(row: MatchRow): StoredMatch {
  const { subscriberId, site, source, matchScore, reason, matchedAt, deferralReason, ...outcomeAndQuestion } = row;
  const { sentAt, messageKey, displayedState, dropReason, checkedAt, ...question } = outcomeAndQuestion;
  const match = {
    subscriberId,
    site,
    source,
    score: matchScore,
    reason: JSON.parse(reason),
    matchedAt,
    deferralReason,
  };
  return { ...match, question: toQuestion(question), sentAt, messageKey, displayedState, dropReason, checkedAt };
}
