import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { hashKey } from '../hash-key.ts';

/** A position in a date-ordered API list. `page` exceeds 1 only if a whole page has the same timestamp. */
export interface PagePosition {
  from: number;
  page: number;
}

export interface PollCursor extends PagePosition {
  /** When a poll from this cursor completes, every question created since this timestamp is stored. */
  coversFrom: number;
}

interface PollState {
  cursor: PollCursor | undefined;
  attemptedAt: number | null;
  errorMessage: string | null;
}

/** The poll state and question total of each site, and the persisted cooldowns. */
export class Sites {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns true if an API request for `site` has ever succeeded. */
  exists(site: Site): boolean {
    return (
      this.#connection
        .sql('SELECT 1 FROM sites WHERE site = ? AND coalesce(total_questions, polled_at) IS NOT NULL')
        .get(site) !== undefined
    );
  }

  /** Returns the time of the last successful poll. */
  getPolledAt(site: Site): number | null {
    return this.#getColumn('polled_at', site);
  }

  getPollState(site: Site): PollState {
    const cursor = this.#getColumn<string>('poll_cursor', site);
    return {
      cursor: cursor === null ? undefined : JSON.parse(cursor),
      attemptedAt: this.#getColumn('poll_attempted_at', site),
      errorMessage: this.#getColumn('poll_error', site),
    };
  }

  saveCursor(site: Site, cursor: PollCursor): void {
    this.#setColumn('poll_cursor', site, JSON.stringify(cursor));
  }

  recordPollAttempt(site: Site, timestamp: number): void {
    this.#setColumn('poll_attempted_at', site, timestamp);
  }

  recordPollSuccess(site: Site, timestamp: number): void {
    this.#setColumn('polled_at', site, timestamp);
    this.#setColumn('poll_error', site, null);
  }

  recordPollFailure(site: Site, errorMessage: string | null): void {
    this.#setColumn('poll_error', site, errorMessage);
  }

  getQuestionCountFetchedAt(site: Site): number | null {
    return this.#getColumn('totals_fetched_at', site);
  }

  saveQuestionCount(site: Site, questionCount: number, fetchedAt: number): void {
    this.#setColumn('total_questions', site, questionCount);
    this.#setColumn('totals_fetched_at', site, fetchedAt);
  }

  /** Records that every question created in [`since`, `until`] is stored, merging overlapping and adjacent periods. */
  recordCoverage(site: Site, since: number, until: number): void {
    const adjacentPeriods = this.#connection
      .sql<{ since: number; until: number }>(
        'DELETE FROM coverage WHERE site = ? AND polled AND since <= ? AND until >= ? RETURNING since, until',
      )
      .all(site, until + 1, since - 1);
    this.#connection
      .sql('INSERT INTO coverage (site, since, until, all_answers, polled) VALUES (?, ?, ?, 0, 1)')
      .run(
        site,
        Math.min(since, ...adjacentPeriods.map((period) => period.since)),
        Math.max(until, ...adjacentPeriods.map((period) => period.until)),
      );
  }

  /** Returns the timestamp at which the cooldown of `scope` ends, or 0 if it has none. */
  getCooldownEnd(scope: string): number {
    return (
      this.#connection.sql<number>('SELECT until FROM cooldowns WHERE scope_hash = ?').pluck().get(hashKey(scope)) ?? 0
    );
  }

  /** Extends the cooldown of `scope` to `until`. It never shortens one. */
  setCooldown(scope: string, until: number): void {
    this.#connection
      .sql('INSERT INTO cooldowns VALUES (?, ?) ON CONFLICT DO UPDATE SET until = max(until, excluded.until)')
      .run(hashKey(scope), until);
  }

  #getColumn<Value = number>(column: string, site: Site): Value | null {
    return this.#connection.sql<Value>(`SELECT ${column} FROM sites WHERE site = ?`).pluck().get(site) ?? null;
  }

  #setColumn(column: string, site: Site, value: number | string | null): void {
    this.#connection
      .sql(`INSERT INTO sites (site, ${column}) VALUES (?, ?) ON CONFLICT DO UPDATE SET ${column} = excluded.${column}`)
      .run(site, value);
  }
}
