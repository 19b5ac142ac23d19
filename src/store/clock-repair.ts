import { DAY, HOUR, MINUTE } from '../core/time.ts';
import { MAX_QUESTION_AGE } from '../domain/match.ts';
import type { Connection } from './connection.ts';
import type { Subscribers } from './subscribers/subscribers.ts';
import { IS_TEAM_ENABLED } from './teams/schema.ts';

/** A column, or a field of the JSON in `state`, that holds a timestamp derived from the local clock. */
interface TimestampField {
  table: string;
  /** An SQL expression for the timestamp. */
  value: string;
  /** An SQL condition that selects the rows containing the timestamp. */
  condition: string;
  /** Builds the SQL assignment that replaces the timestamp with `expression`. */
  buildAssignment(expression: string): string;
}

function defineColumn(table: string, column: string, condition = 'TRUE'): TimestampField {
  return { table, value: column, condition, buildAssignment: (expression) => `${column} = ${expression}` };
}

function defineStateField(keyPattern: string, path = '$'): TimestampField {
  return {
    table: 'state',
    value: `(value ->> '${path}')`,
    condition: `key GLOB '${keyPattern}'`,
    buildAssignment: (expression) => `value = json_set(value, '${path}', ${expression})`,
  };
}

/** Times of past events, which are only used to compute elapsed time. */
const EVENT_TIMES: readonly TimestampField[] = [
  defineColumn('matches', 'matched_at'),
  defineColumn('matches', 'sent_at'),
  defineColumn('scored_questions', 'scored_at'),
  defineColumn('outbox', 'updated_at'),
  defineColumn('dm_channels', 'active_at'),
  defineColumn('subscribers', 'unreachable_since'),
  defineColumn('sites', 'polled_at'),
  defineColumn('teams', 'unreachable_since'),
  defineColumn('teams', 'disabled_at'),
  defineColumn('teams', 'channel_deleted_at'),
  defineColumn('servers', 'removed_at'),
  defineColumn('team_removals', 'removed_at'),
  defineColumn('erasure_log', 'vacuum_requested_at'),
  defineColumn('tickets', 'since'),
  defineColumn('assignments', 'offered_at'),
  defineColumn('assignments', 'claimed_at'),
  defineStateField('outage.*', '$.since'),
  defineStateField('recheck.failing.*'),
];

/** Due times, which are only used to compute remaining time. */
const DEADLINES: readonly TimestampField[] = [
  defineColumn('cooldowns', 'until'),
  defineColumn('outbox', 'retry_at'),
  defineColumn('delivery_blocks', 'retry_at'),
  defineColumn('tickets', 'due_at'),
  defineStateField('quota.*', '$.resetsAt'),
  defineStateField('delivery.suspendedUntil'),
  defineStateField('retrain.due.*'),
];

/**
 * The furthest that a correct clock sets any of `DEADLINES`, except `tickets.due_at`, whose timeout is configurable.
 */
const MAX_DEADLINE_SECONDS = DAY + 2 * MINUTE;

/** Fetch times of cached API responses. A future value would prevent expiry and reject newer responses. */
const CACHE_TIMES: readonly TimestampField[] = [
  defineColumn('questions', 'checked_at', 'checked_at IS NOT NULL'),
  defineColumn('sites', 'totals_fetched_at'),
  defineColumn('tags', 'checked_at'),
  defineColumn('absent_tags', 'absent_at'),
  defineColumn('histories', 'totals_fetched_at'),
  defineStateField('tags.popular.*', '$.startedAt'),
  defineStateField('tags.synonyms.*', '$.endedAt'),
];

/**
 * Bounds that are compared with Stack Exchange's or Discord's dates. A value that is too late loses posts, and one that
 * is too early only fetches them again.
 */
const RANGE_BOUNDS: readonly TimestampField[] = [
  defineColumn('coverage', 'until', 'polled'),
  defineColumn('histories', 'fetched_until'),
  defineColumn('histories', 'known_until'),
  defineColumn('outbox', 'in_doubt_since', "state = 'pending'"),
  defineStateField('matching.caught-up.*'),
];

/** Times after which a question counts as new to a subscriber or a team. */
const START_TIMES: readonly TimestampField[] = [
  defineColumn('subscriptions', 'since'),
  defineColumn('team_topics', 'since'),
];

/** Adds `offset` to each timestamp from `threshold` on. No result is earlier than `floor`. */
export interface TimeShift {
  threshold: number;
  offset: number;
  floor: number;
}

/** Reads and corrects the timestamps that were stored under an incorrect system clock. */
export class ClockRepair {
  readonly #connection: Connection;
  readonly #subscribers: Subscribers;

  constructor(connection: Connection, subscribers: Subscribers) {
    this.#connection = connection;
    this.#subscribers = subscribers;
  }

  /**
   * Returns the newest creation time up to `limit` of a fetched question, or 0. It is a lower bound on the real
   * time.
   */
  getLatestPostTime(limit: number): number {
    return this.#connection
      .sql<number>(
        `SELECT coalesce(max((SELECT max(created_at) FROM questions INDEXED BY questions_from_api
           WHERE NOT imported AND site = sites.site AND created_at <= ?)), 0) FROM sites`,
      )
      .pluck()
      .get(limit)!;
  }

  /** Returns the time of the latest successful poll of any site. */
  getLatestPollTime(): number | null {
    return this.#connection.sql<number | null>('SELECT max(polled_at) FROM sites').pluck().get()!;
  }

  /** Returns true if a subscription, team topic or polled period has a bound after `timestamp`. */
  hasBoundsAfter(timestamp: number): boolean {
    const select = `SELECT 1 FROM subscriptions WHERE since > @timestamp
      UNION ALL SELECT 1 FROM team_topics WHERE since > @timestamp
      UNION ALL SELECT 1 FROM coverage WHERE polled AND until > @timestamp`;
    return this.#connection.sql(select).get({ timestamp }) !== undefined;
  }

  /** Applies `shift` to event times and deadlines, so that elapsed and remaining times are as before a clock step. */
  shiftLocalTimes(shift: TimeShift, now: number): void {
    for (const field of EVENT_TIMES) {
      this.#updateField(field, '>= min(@threshold, @now + 1)', buildCappedShift(field.value), { ...shift, now });
    }
    for (const field of DEADLINES) this.#updateField(field, '>= @threshold', buildShift(field.value), shift);
    this.expireDistantDeadlines(now);
  }

  /** Expires each deadline that is more than `MAX_DEADLINE_SECONDS` after `now`. */
  expireDistantDeadlines(now: number): void {
    for (const field of DEADLINES.filter(({ table }) => table !== 'tickets')) {
      this.#updateField(field, '> @limit', '@now', { now, limit: now + MAX_DEADLINE_SECONDS });
    }
  }

  /** Invalidates the schedules that were derived from the previous clock. `nextReportAt` applies to every team. */
  resetSchedules(now: number, nextReportAt: number): void {
    for (const field of CACHE_TIMES) this.#updateField(field, '> @now', `@now - ${HOUR}`, { now });
    this.#connection.sql('UPDATE sites SET poll_attempted_at = NULL').run();
    this.#connection.sql('UPDATE teams SET report_at = ?').run(nextReportAt);
    // A match that is still stale is dropped again by the next dispatch.
    this.#connection
      .sql("UPDATE matches SET drop_reason = NULL, due_at = 0 WHERE due_at IS NOT NULL OR drop_reason = 'stale'")
      .run();
  }

  /**
   * Applies `shift` to the bounds that a fast clock set too late, and enqueues the questions that they excluded.
   * Call it before `shiftLocalTimes`, since it identifies tickets by their unshifted times.
   */
  rewindBounds(shift: TimeShift, now: number): void {
    const connection = this.#connection;
    const parameters = { ...shift, threshold: Math.min(shift.threshold, now + 1), now };
    const earliestStart =
      connection
        .sql<number | null>(
          `SELECT min(${buildCappedShift('since')})
           FROM (SELECT since FROM subscriptions UNION ALL SELECT since FROM team_topics) WHERE since >= @threshold`,
        )
        .pluck()
        .get(parameters) ?? Infinity;
    const subscriberIds = connection
      .sql<string>('SELECT DISTINCT subscriber_id FROM subscriptions WHERE since >= @threshold')
      .pluck()
      .all(parameters);
    for (const field of [...START_TIMES, ...RANGE_BOUNDS]) {
      this.#updateField(field, '>= @threshold', buildCappedShift(field.value), parameters);
    }
    // Saving increments the revision, which invalidates every process's subscriber cache.
    for (const id of subscriberIds) this.#subscribers.save(this.#subscribers.get(id)!);
    connection.sql('DELETE FROM coverage WHERE polled AND since > until').run();
    connection
      .sql(
        `UPDATE histories SET fetched_since = min(fetched_since, fetched_until + 1),
           known_since = min(known_since, known_until + 1)
         WHERE fetched_since > fetched_until + 1 OR known_since > known_until + 1`,
      )
      .run();

    // A poll skips activity only if the clock is about `MAX_QUESTION_AGE` ahead, or the site's start time is too late.
    const skippedSince = -shift.offset > DAY && shift.floor > 0 ? shift.floor : Infinity;
    connection.sql("UPDATE sites SET poll_cursor = NULL WHERE poll_cursor ->> '$.from' > ?").run(now);
    connection
      .sql(
        `UPDATE sites SET poll_cursor = json_object('from', @from, 'page', 1, 'coversFrom', @from)
         WHERE poll_cursor ->> '$.from' > @from`,
      )
      .run({ from: Math.min(skippedSince, earliestStart) - HOUR });
    this.#requeueQuestions({ ...parameters, earliestStart });
    this.#resumeExpiredDeliveries(parameters);
  }

  /** Enqueues the new questions that matching rejected as too old, or as older than a start time. */
  #requeueQuestions(parameters: { now: number; threshold: number; earliestStart: number }): void {
    this.#connection
      .sql(
        `INSERT OR IGNORE INTO matching_queue SELECT site, id FROM questions INDEXED BY questions_by_check
         WHERE site IN (SELECT site FROM sites) AND checked_at >= @now - ${MAX_QUESTION_AGE}
           AND published_at >= @now - ${MAX_QUESTION_AGE}
           AND (published_at >= @earliestStart OR NOT EXISTS (
             SELECT 1 FROM scored_questions
             WHERE site = questions.site AND question_id = questions.id AND tags = questions.tags))`,
      )
      .run(parameters);
    // These tickets have no card and no offer. Matching creates them again, as backlog only if that is correct.
    this.#connection
      .sql(
        `DELETE FROM tickets WHERE backlog AND status = 'open' AND content_hash IS NULL AND since >= @threshold
           AND (site, question_id) IN (SELECT site, question_id FROM matching_queue)
           AND NOT EXISTS (SELECT 1 FROM assignments WHERE ticket_id = tickets.id)`,
      )
      .run(parameters);
  }

  /** Resumes the matches and offers that expired because a fast clock implied an outage or an old question. */
  #resumeExpiredDeliveries(parameters: { now: number; threshold: number }): void {
    this.#connection
      .sql(
        `UPDATE matches SET drop_reason = NULL, deferral_reason = NULL, message_key = NULL, due_at = 0
         WHERE drop_reason = 'unlisted' AND deferral_reason = 'catch-up' AND matched_at >= @threshold`,
      )
      .run(parameters);
    this.#connection
      .sql(
        `UPDATE tickets SET status = 'routing', due_at = @now
         WHERE status = 'open' AND NOT backlog AND remaining_offer_count > 0 AND since >= @threshold
           AND ${IS_TEAM_ENABLED}
           AND (SELECT published_at FROM questions WHERE site = tickets.site AND id = question_id)
             >= @now - ${MAX_QUESTION_AGE}`,
      )
      .run(parameters);
  }

  /** Sets `field` to the SQL `expression` wherever its value satisfies `comparison`, such as `> @now`. */
  #updateField(field: TimestampField, comparison: string, expression: string, parameters: object): void {
    const { table, value, condition, buildAssignment } = field;
    this.#connection
      .sql(`UPDATE ${table} SET ${buildAssignment(expression)} WHERE ${condition} AND ${value} ${comparison}`)
      .run(parameters);
  }
}

function buildShift(value: string): string {
  return `max(${value} + @offset, @floor)`;
}

function buildCappedShift(value: string): string {
  return `min(${buildShift(value)}, @now)`;
}
