import type { Site } from '../../domain/site.ts';
import { type Connection, DELETE_BATCH_SIZE } from '../connection.ts';

const POSTS_PER_BATCH = 100;

/**
 * An SQL condition on `questions`: the row is not imported, and no history, answer, match, ticket or queue refers to
 * it.
 */
const IS_UNREFERENCED = `NOT imported
  AND NOT EXISTS (SELECT 1 FROM histories WHERE site = questions.site AND profile_id = questions.owner_id)
  AND NOT EXISTS (SELECT 1 FROM answers WHERE site = questions.site AND question_id = questions.id)
  AND NOT EXISTS (SELECT 1 FROM matching_queue WHERE site = questions.site AND question_id = questions.id)
  AND NOT EXISTS (SELECT 1 FROM tickets WHERE site = questions.site AND question_id = questions.id)
  AND NOT EXISTS (SELECT 1 FROM matches WHERE site = questions.site AND question_id = questions.id)`;

const IS_UNLINKED = `
  NOT EXISTS (SELECT 1 FROM subscriptions WHERE site = histories.site AND profile_id = histories.profile_id)
  AND NOT EXISTS (SELECT 1 FROM team_links WHERE site = histories.site AND profile_id = histories.profile_id)`;

const IS_PROFILE = 'site = @site AND profile_id = @profileId';
const IS_IN_RANGE = 'site = @site AND created_at > @start AND created_at <= @end';

type PostTable = 'questions' | 'answers';

const buildFetchedPostsClause = (table: PostTable): string =>
  `${table} INDEXED BY ${table}_from_api WHERE NOT imported`;

interface Profile {
  site: Site;
  profileId: number;
}

/**
 * Deletes the history of `profileId` if it is unlinked, and the first batch of its posts. `deleteErasedProfilePosts`
 * deletes the rest. Call it in a transaction.
 */
export function eraseProfile(connection: Connection, site: Site, profileId: number): void {
  const profile = { site, profileId };
  if (connection.sql(`DELETE FROM histories WHERE ${IS_PROFILE} AND ${IS_UNLINKED}`).run(profile).changes === 0) return;
  connection.sql('INSERT OR IGNORE INTO erased_profiles VALUES (@site, @profileId)').run(profile);
  deletePostBatch(connection, profile);
}

/** Deletes the remaining fetched posts of erased profiles, in batches. */
export function deleteErasedProfilePosts(connection: Connection): Promise<void> {
  return connection.runInBatches(() => {
    const profile = connection.sql<Profile>('SELECT site, profile_id AS profileId FROM erased_profiles').get();
    if (!profile) return 'done';
    deletePostBatch(connection, profile);
    return 'more';
  });
}

/**
 * Deletes one batch of the profile's posts. Questions in a polled period are kept, since they are part of the site's
 * coverage.
 */
function deletePostBatch(connection: Connection, profile: Profile): void {
  const isOwnedByProfile = 'site = @site AND partition_id = 0 AND owner_id = @profileId';
  const deleteQuestions = (condition: string, parameters: object): number =>
    connection
      .sql(
        `DELETE FROM questions WHERE ${condition} AND ${IS_UNREFERENCED} AND NOT EXISTS (
           SELECT 1 FROM coverage WHERE site = @site AND polled AND created_at BETWEEN since AND until)
         LIMIT ${DELETE_BATCH_SIZE}`,
      )
      .run({ ...profile, ...parameters }).changes;

  const isLinkedAgain = connection.sql(`SELECT 1 FROM histories WHERE ${IS_PROFILE}`).get(profile) !== undefined;
  if (!isLinkedAgain) {
    const answeredQuestionIds = connection
      .sql(
        `DELETE FROM answers WHERE ${isOwnedByProfile} AND NOT imported RETURNING question_id
         LIMIT ${DELETE_BATCH_SIZE}`,
      )
      .pluck()
      .all(profile);
    deleteQuestions('site = @site AND id IN (SELECT value FROM json_each(@ids))', {
      ids: JSON.stringify(answeredQuestionIds),
    });
    if (answeredQuestionIds.length === DELETE_BATCH_SIZE || deleteQuestions(isOwnedByProfile, {}) === DELETE_BATCH_SIZE)
      return;
  }
  connection.sql(`DELETE FROM erased_profiles WHERE ${IS_PROFILE}`).run(profile);
}

export interface Retention {
  /** Posts created before this timestamp are deleted. */
  createdBefore: number;
  /** All but this many of each site's newest questions are deleted too. */
  maxQuestionsPerSite: number;
  /** Questions and histories fetched at or after this timestamp are kept. */
  fetchedBefore: number;
}

/**
 * Deletes the unreferenced API data outside `retention`, in short transactions. Resolves to the deleted question count.
 */
export async function pruneFetchedPosts(connection: Connection, retention: Retention): Promise<number> {
  const unlinkedProfiles = connection
    .sql<Profile>(`SELECT site, profile_id AS profileId FROM histories WHERE fetched_until < ? AND ${IS_UNLINKED}`)
    .all(retention.fetchedBefore);
  await connection.runInBatches(() => {
    const profile = unlinkedProfiles.pop();
    if (!profile) return 'done';
    eraseProfile(connection, profile.site, profile.profileId);
    return 'more';
  });
  await deleteErasedProfilePosts(connection);
  connection.sql('DELETE FROM absent_tags WHERE absent_at < @createdBefore').run(retention);
  connection.sql('DELETE FROM cooldowns WHERE until < @fetchedBefore').run(retention);

  for (const site of iterateFetchedSites(connection, 'answers')) await pruneAnswers(connection, site, retention);
  let deletedCount = 0;
  for (const site of iterateFetchedSites(connection, 'questions'))
    deletedCount += await pruneQuestions(connection, site, retention);
  return deletedCount;
}

/**
 * Yields the sites that have fetched rows in `table`, with one index seek each, where DISTINCT would scan every post.
 */
function* iterateFetchedSites(connection: Connection, table: PostTable): Generator<Site> {
  const selectNextSite = connection
    .sql<Site | null>(`SELECT min(site) FROM ${buildFetchedPostsClause(table)} AND site > ?`)
    .pluck();
  for (let site = selectNextSite.get(''); site; site = selectNextSite.get(site)) yield site;
}

function pruneAnswers(connection: Connection, site: Site, { createdBefore }: Retention): Promise<void> {
  const deleteRange = connection.sql(
    `DELETE FROM ${buildFetchedPostsClause('answers')} AND ${IS_IN_RANGE}
     AND NOT EXISTS (SELECT 1 FROM histories WHERE site = answers.site AND profile_id = answers.owner_id)
     AND NOT EXISTS (SELECT 1 FROM tickets WHERE site = answers.site AND question_id = answers.question_id)`,
  );
  return forEachTimeRange(connection, 'answers', site, createdBefore, (range) => deleteRange.run(range));
}

async function pruneQuestions(connection: Connection, site: Site, retention: Retention): Promise<number> {
  const { createdBefore, maxQuestionsPerSite, fetchedBefore } = retention;
  const oldestRetainedAt = connection
    .sql<number>(
      `SELECT created_at FROM ${buildFetchedPostsClause('questions')} AND site = ? ORDER BY 1 DESC LIMIT 1 OFFSET ?`,
    )
    .pluck()
    .get(site, maxQuestionsPerSite - 1);
  const deleteRange = connection
    .sql<number>(
      `DELETE FROM ${buildFetchedPostsClause('questions')} AND ${IS_IN_RANGE} AND checked_at < @fetchedBefore
         AND ${IS_UNREFERENCED}
       RETURNING created_at`,
    )
    .pluck();
  let deletedCount = 0;
  await forEachTimeRange(connection, 'questions', site, Math.max(createdBefore, oldestRetainedAt ?? 0), (range) => {
    const deletedTimestamps = deleteRange.all({ ...range, fetchedBefore });
    if (deletedTimestamps.length === 0) return;
    deletedCount += deletedTimestamps.length;
    const completeSince = Math.max(...deletedTimestamps) + 1;
    connection.sql('DELETE FROM coverage WHERE site = ? AND polled AND until < ?').run(site, completeSince);
    connection.sql('UPDATE coverage SET since = max(since, ?) WHERE site = ? AND polled').run(completeSince, site);
  });
  return deletedCount;
}

/**
 * Calls `processRange`, one transaction each, for consecutive time ranges (`start`, `end`] of the site's fetched posts
 * created before `before`.
 */
function forEachTimeRange(
  connection: Connection,
  table: PostTable,
  site: Site,
  before: number,
  processRange: (range: { site: Site; start: number; end: number }) => void,
): Promise<void> {
  const selectRangeEnd = connection
    .sql<number>(
      `SELECT created_at FROM ${buildFetchedPostsClause(table)} AND ${IS_IN_RANGE} ORDER BY 1
       LIMIT 1 OFFSET ${POSTS_PER_BATCH}`,
    )
    .pluck();
  const remainingRange = { site, start: -Infinity, end: before - 1 };
  return connection.runInBatches(() => {
    const end = selectRangeEnd.get(remainingRange) ?? remainingRange.end;
    processRange({ ...remainingRange, end });
    remainingRange.start = end;
    return end === remainingRange.end ? 'done' : 'more';
  });
}
