import { DAY } from '../core/time.ts';
import { MAX_QUESTION_AGE } from '../domain/match.ts';
import type { Answer, Question } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import type { Page } from '../stackexchange/client.ts';
import type { QuestionItem } from '../stackexchange/methods.ts';
import type { Store } from '../store/store.ts';
import { getTrustedTime } from './clock.ts';
import type { SyncDeps } from './deps.ts';

const TRACKED_FIELDS = ['title', 'body', 'answerCount', 'acceptedAnswerId', 'closedAt', 'locked', 'deleted'] as const;

/** How long fetched posts are retained, as training data for the nightly retraining. */
const RETENTION_SECONDS = 180 * DAY;
const MAX_QUESTIONS_PER_SITE = 100_000;
const MIN_SECONDS_SINCE_FETCH = 14 * DAY;

/**
 * Stores a question that was fetched at `fetchedAt`, and enqueues it for matching if it is new or changed. Every fetch
 * must do so, since a later poll would detect no change. `activeAt` is the time of its last activity.
 */
export function upsertQuestion(
  store: Store,
  site: Site,
  fetchedQuestion: Question,
  fetchedAt: number,
  activeAt = fetchedAt,
): void {
  // Questions keep a tag that became a synonym until they are edited, but rules name the canonical tag.
  const question = { ...fetchedQuestion, tags: store.tags.canonicalize(site, fetchedQuestion.tags) };
  const checkedAt = store.posts.getCheckedAt(site, question.id);
  if (checkedAt !== null && checkedAt > fetchedAt) return;
  const previous = store.posts.getQuestion(site, question.id);
  const hasChanged = previous !== undefined && hasTrackedChange(previous, question);
  store.posts.saveQuestion(site, question, fetchedAt);
  const isNew = question.publishedAt >= fetchedAt - MAX_QUESTION_AGE;
  if (hasChanged || (checkedAt === null && isNew)) store.posts.enqueueForMatching(site, question.id);
  const addedTags = question.tags.filter((tag) => !previous?.tags.includes(tag));
  const hasUnseenTag = addedTags.some((tag) => store.tags.lookUpTag(site, tag).canonicalName === null);
  if (isNew && addedTags.length > 0) store.tags.requestSynonymCheck(site, hasUnseenTag ? 'new-tag' : 'question');
  const removedTags = previous?.tags.filter((tag) => !question.tags.includes(tag)) ?? [];
  // A tag merge or rename does not update `activeAt`. An ordinary retag does, and normally uses an existing tag.
  const isPossibleRename = hasUnseenTag || activeAt < (checkedAt ?? 0);
  if (isPossibleRename && removedTags.length === 1 && addedTags.length === 1) {
    store.tags.saveReplacement(site, removedTags[0]!, addedTags[0]!);
  }
  if (hasChanged || !previous) store.tags.recordSeen(site, question.tags);
  if (!previous) store.histories.incrementRevision(site, question.ownerId);
}

export function upsertQuestions(store: Store, site: Site, { items, fetchedAt }: Page<QuestionItem>): void {
  store.transaction(() => {
    for (const { question, activeAt } of items) upsertQuestion(store, site, question, fetchedAt, activeAt);
  });
}

/** Stores `answers`, and enqueues a fetch of the question of each one that belongs to a history. */
export function upsertAnswers(store: Store, site: Site, answers: readonly Answer[]): void {
  for (const answer of answers) {
    if (!store.posts.hasAnswer(site, answer.id)) store.histories.incrementRevision(site, answer.ownerId);
    store.posts.saveAnswer(site, answer);
    if (answer.ownerId !== null) store.histories.enqueueFetch(site, answer.ownerId, answer.questionId);
  }
}

function hasTrackedChange(previous: Question, current: Question): boolean {
  return (
    TRACKED_FIELDS.some((field) => previous[field] !== current[field]) ||
    previous.tags.join(' ') !== current.tags.join(' ')
  );
}

/** Deletes old posts that came from the API. Keeps imported posts, linked profiles' histories and totals. */
export async function prunePosts({
  store,
  clock,
  logger,
}: Pick<SyncDeps, 'store' | 'clock' | 'logger'>): Promise<void> {
  const now = getTrustedTime({ store, clock });
  const retention = {
    createdBefore: now - RETENTION_SECONDS,
    maxQuestionsPerSite: MAX_QUESTIONS_PER_SITE,
    fetchedBefore: now - MIN_SECONDS_SINCE_FETCH,
  };
  const prunedCount = await store.posts.prune(retention);
  if (prunedCount > 0) logger.debug({ prunedCount }, 'Pruned old questions.');
}
