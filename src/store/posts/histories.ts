import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { IS_TEAM_ENABLED } from '../teams/schema.ts';
import { splitTags } from './posts.ts';
import { deleteErasedProfilePosts, eraseProfile } from './pruning.ts';

export interface HistorySyncState {
  profileId: number;
  displayName: string;
  /** Answers are fetched for [`fetchedSince`, `fetchedUntil`]. `fetchedSince` is 0 once the oldest is fetched. */
  fetchedSince: number;
  fetchedUntil: number;
  /** 1 once the questions that the profile asked are fetched. */
  hasFetchedQuestions: number;
}

const HISTORY_COLUMNS = `profile_id AS profileId, display_name AS displayName, fetched_since AS fetchedSince,
  fetched_until AS fetchedUntil, has_fetched_questions AS hasFetchedQuestions`;
const IS_PROFILE = 'site = @site AND profile_id = @profileId';

const SELECT_TEAM_PROFILES = `SELECT profile_id FROM team_profiles WHERE site = @site AND ${IS_TEAM_ENABLED}`;
const IS_SUBSCRIBER_ACTIVE = '(SELECT active FROM subscribers WHERE id = subscriber_id)';
const IS_IN_USE = `(profile_id IN (${SELECT_TEAM_PROFILES})
  OR EXISTS (SELECT 1 FROM subscriptions
    WHERE site = @site AND profile_id = histories.profile_id AND ${IS_SUBSCRIBER_ACTIVE}))`;

/** For each kind of data, the SQL condition under which a history needs it fetched. */
const STALENESS_CONDITIONS = {
  firstAnswers: 'fetched_since > fetched_until',
  newAnswers: 'fetched_since <= fetched_until AND fetched_until <= @before',
  asked: 'NOT has_fetched_questions',
  totals: 'fetched_since <= fetched_until AND totals_fetched_at < @before',
};
// Answers are unusable without their questions, so a history with pending question fetches is excluded.
const CAN_FETCH_OLDER = 'fetched_since > 0 AND known_since = fetched_since';

/**
 * The sync state of each profile's posts. A profile is "in use" while an active subscriber or enabled team links it.
 */
export class Histories {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  get(site: Site, profileId: number): HistorySyncState | undefined {
    return this.#connection
      .sql<HistorySyncState>(`SELECT ${HISTORY_COLUMNS} FROM histories WHERE ${IS_PROFILE}`)
      .get({ site, profileId });
  }

  /** Returns the ids of the profiles in use that have no history, in ascending order. */
  listUnsynced(site: Site): number[] {
    const hasNoHistory = 'NOT EXISTS (SELECT 1 FROM histories WHERE site = @site AND profile_id = linked.profile_id)';
    return this.#connection
      .sql<number>(
        `SELECT profile_id FROM subscriptions AS linked
         WHERE site = @site AND profile_id IS NOT NULL AND ${hasNoHistory} AND ${IS_SUBSCRIBER_ACTIVE}
         UNION SELECT profile_id FROM (${SELECT_TEAM_PROFILES}) AS linked WHERE ${hasNoHistory} ORDER BY 1`,
      )
      .pluck()
      .all({ site });
  }

  /**
   * Returns up to `limit` histories in use whose `kind` of data is missing or predates `before`, least recently fetched
   * first.
   */
  listStale(site: Site, kind: keyof typeof STALENESS_CONDITIONS, limit: number, before = 0): HistorySyncState[] {
    return this.#connection
      .sql<HistorySyncState>(
        `SELECT ${HISTORY_COLUMNS} FROM histories WHERE site = @site AND ${STALENESS_CONDITIONS[kind]} AND ${IS_IN_USE}
         ORDER BY fetched_until, profile_id LIMIT @limit`,
      )
      .all({ site, limit, before });
  }

  /** Returns the ids of the profiles in use whose answers were fetched after `since`, in ascending order. */
  listFetchedAfter(site: Site, since: number): number[] {
    return this.#connection
      .sql<number>(
        `SELECT profile_id FROM histories WHERE site = @site AND fetched_since <= fetched_until
           AND fetched_until > @since AND ${IS_IN_USE} ORDER BY profile_id`,
      )
      .pluck()
      .all({ site, since });
  }

  countInUse(site: Site): number {
    const query = `SELECT count(*) FROM histories WHERE site = @site AND ${IS_IN_USE}`;
    return this.#connection.sql<number>(query).pluck().get({ site })!;
  }

  /**
   * Returns the history with the fewest answers among those with older answers to fetch. It considers only `profileId`
   * or, if that is null, every profile in use.
   */
  findShortestIncomplete(site: Site, profileId: number | null): HistorySyncState | undefined {
    return this.#connection
      .sql<HistorySyncState>(
        `SELECT ${HISTORY_COLUMNS} FROM histories WHERE site = @site AND ${CAN_FETCH_OLDER}
           AND ${profileId === null ? IS_IN_USE : 'profile_id = @profileId'}
         ORDER BY (
           SELECT count(*) FROM answers WHERE site = @site AND partition_id IN partitions AND owner_id = profile_id)
         LIMIT 1`,
      )
      .get({ site, profileId });
  }

  /** Creates a history with an empty fetched period that ends at `now`, unless one exists. */
  create(site: Site, profileId: number, displayName: string, now: number): void {
    this.#connection
      .sql(
        `INSERT OR IGNORE INTO histories
           (site, profile_id, display_name, known_since, known_until, revision, fetched_since, fetched_until)
         VALUES (@site, @profileId, @displayName, @now + 1, @now, @now, @now + 1, @now)`,
      )
      // The revision starts at `now`, so that a history that is erased and created again has a different revision.
      .run({ site, profileId, displayName, now });
  }

  /** Extends the fetched period to include `since` and `until`. */
  extendFetchedRange(site: Site, profileId: number, { since, until }: { since?: number; until?: number }): void {
    this.#connection
      .sql(
        `UPDATE histories SET fetched_since = min(fetched_since, coalesce(@since, fetched_since)),
           fetched_until = max(fetched_until, coalesce(@until, 0)) WHERE ${IS_PROFILE}`,
      )
      .run({ site, profileId, since: since ?? null, until: until ?? null });
    this.#updateKnownPeriod(site, profileId);
  }

  /** Deletes the fetched answers of `profileIds` in `period`, except `listedIds`, which the API still returns. */
  deleteUnlistedAnswers(
    site: Site,
    profileIds: readonly number[],
    period: { since: number; until: number },
    listedIds: readonly number[],
  ): void {
    const ownerIds = this.#connection
      .sql<number>(
        `DELETE FROM answers WHERE site = @site AND partition_id = 0 AND owner_id IN (SELECT value FROM json_each(@ids))
         AND created_at BETWEEN @since AND @until AND NOT imported
         AND id NOT IN (SELECT value FROM json_each(@listedIds)) RETURNING owner_id`,
      )
      .pluck()
      .all({ ...period, site, ids: JSON.stringify(profileIds), listedIds: JSON.stringify(listedIds) });
    for (const profileId of ownerIds) this.incrementRevision(site, profileId);
  }

  markQuestionsFetched(site: Site, profileId: number): void {
    this.#connection.sql(`UPDATE histories SET has_fetched_questions = 1 WHERE ${IS_PROFILE}`).run({ site, profileId });
  }

  recordTotalsFetch(site: Site, profileIds: readonly number[], fetchedAt: number): void {
    this.#connection
      .sql(
        `UPDATE histories SET totals_fetched_at = @fetchedAt
         WHERE site = @site AND profile_id IN (SELECT value FROM json_each(@ids))`,
      )
      .run({ site, ids: JSON.stringify(profileIds), fetchedAt });
  }

  /** Records that a post of `profileId` was added or deleted. Does nothing if the profile has no history. */
  incrementRevision(site: Site, profileId: number | null): void {
    this.#connection.sql(`UPDATE histories SET revision = revision + 1 WHERE ${IS_PROFILE}`).run({ site, profileId });
  }

  /** Enqueues a fetch of `questionId`, which `profileId` answered, unless the question is stored. */
  enqueueFetch(site: Site, profileId: number, questionId: number): void {
    this.#connection
      .sql(
        `INSERT OR IGNORE INTO pending_fetches SELECT site, profile_id, @questionId FROM histories WHERE ${IS_PROFILE}
         AND NOT EXISTS (SELECT 1 FROM questions WHERE site = @site AND id = @questionId)`,
      )
      .run({ site, profileId, questionId });
  }

  /**
   * Returns up to `limit` enqueued question ids, newest first, for `profileId` or, if that is null, for all profiles.
   */
  listPendingFetches(site: Site, profileId: number | null, limit: number): number[] {
    return this.#connection
      .sql<number>(
        `SELECT DISTINCT question_id FROM pending_fetches
         WHERE site = @site AND (@profileId IS NULL OR profile_id = @profileId) ORDER BY 1 DESC LIMIT @limit`,
      )
      .pluck()
      .all({ site, profileId, limit });
  }

  /** Dequeues `questionIds`, whether or not the API returned them. */
  dequeueFetches(site: Site, questionIds: readonly number[]): void {
    const profileIds = this.#connection
      .sql<number>(
        `DELETE FROM pending_fetches WHERE site = ? AND question_id IN (SELECT value FROM json_each(?))
         RETURNING profile_id`,
      )
      .pluck()
      .all(site, JSON.stringify(questionIds));
    for (const profileId of new Set(profileIds)) {
      this.incrementRevision(site, profileId);
      this.#updateKnownPeriod(site, profileId);
    }
  }

  countAnswers(site: Site, profileId: number): number {
    return this.#connection
      .sql<number>('SELECT count(*) FROM answers WHERE site = ? AND partition_id IN partitions AND owner_id = ?')
      .pluck()
      .get(site, profileId)!;
  }

  /** Returns the tags of the questions that `profileIds` answered or asked, most frequent first. */
  listTags(site: Site, profileIds: readonly number[]): string[] {
    const tagLists = this.#connection
      .sql<string>(
        `SELECT tags FROM json_each(@ids) AS profile CROSS JOIN answers CROSS JOIN questions
         WHERE answers.site = @site AND answers.partition_id IN partitions AND answers.owner_id = profile.value
           AND questions.site = @site AND questions.id = question_id
         UNION ALL
         SELECT tags FROM json_each(@ids) AS profile CROSS JOIN questions
         WHERE site = @site AND partition_id IN partitions AND owner_id = profile.value`,
      )
      .pluck()
      .iterate({ site, ids: JSON.stringify(profileIds) });
    const counts = new Map<string, number>();
    for (const tags of tagLists) for (const tag of splitTags(tags)) counts.set(tag, (counts.get(tag) ?? 0) + 1);
    return [...counts].sort((a, b) => b[1] - a[1]).map(([tag]) => tag);
  }

  /** Erases the history of `profileId`, unless a subscription or team links it. Call it after unlinking the profile. */
  deleteIfUnlinked(site: Site, profileId: number): void {
    this.#connection.transaction(() => eraseProfile(this.#connection, site, profileId));
  }

  /** Deletes the fetched posts that `deleteIfUnlinked` left because a history was too long for one transaction. */
  deleteErasedPosts(): Promise<void> {
    return deleteErasedProfilePosts(this.#connection);
  }

  #updateKnownPeriod(site: Site, profileId: number): void {
    this.#connection
      .sql(
        `UPDATE histories SET known_since = fetched_since, known_until = fetched_until
         WHERE ${IS_PROFILE} AND NOT EXISTS (SELECT 1 FROM pending_fetches WHERE ${IS_PROFILE})`,
      )
      .run({ site, profileId });
  }
}
