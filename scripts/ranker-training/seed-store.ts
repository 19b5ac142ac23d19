import type { AskedQuestion, Post, Question } from '../../src/domain/post.ts';
import type { Site } from '../../src/domain/site.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { countTags, filterPostsBefore, type SitePosts } from '../../src/ranking/site-posts.ts';
import type { Store } from '../../src/store/store.ts';

/** The data that an installation has stored for a site. */
export interface DataAvailability {
  /** An imported dump has every post before this timestamp. */
  dumpUntil?: number;
  /** Polling has stored every question from this timestamp on. */
  polledSince?: number;
  /** The question totals of the site and its tags were fetched at this timestamp. */
  totalsAt?: number;
  /** By subscriber's profile id, the timestamp from which their posts are stored. */
  histories?: ReadonlyMap<number, number>;
}

function toOpenQuestion(question: AskedQuestion): Question {
  const defaultFields = { ownerName: null, score: 0, answerCount: 0, acceptedAnswerId: null, bounty: 0 };
  const openState = { closedAt: null, closedReason: null, locked: false, deleted: false };
  return { ...question, ...defaultFields, ...openState, publishedAt: question.createdAt };
}

/** Fills the empty `store` with the subset of `posts` that `availability` selects. */
export async function seedStore(
  store: Store,
  site: Site,
  posts: SitePosts,
  availability: DataAvailability,
): Promise<void> {
  const { dumpUntil, polledSince = Number.POSITIVE_INFINITY, totalsAt, histories = new Map() } = availability;
  const lastQuestionAt = posts.questions.at(-1)!.createdAt;
  if (dumpUntil !== undefined) {
    const { questions, answers } = filterPostsBefore(posts, dumpUntil);
    await importPosts(store, site, [
      questions.map((question): Post => ({ type: 'question', question: toOpenQuestion(question) })),
      answers.map((answer): Post => ({ type: 'answer', answer })),
    ]);
  }
  const isInHistory = ({ ownerId, createdAt }: { ownerId: number | null; createdAt: number }): boolean =>
    createdAt >= Math.max(histories.get(ownerId!) ?? Number.POSITIVE_INFINITY, dumpUntil ?? 0);
  const historyAnswers = posts.answers.filter(isInHistory);
  const answeredIds = new Set(historyAnswers.map(({ questionId }) => questionId));

  store.transaction(() => {
    for (const question of posts.questions) {
      const isFetched = question.createdAt >= polledSince || answeredIds.has(question.id) || isInHistory(question);
      if (isFetched) store.posts.saveQuestion(site, toOpenQuestion(question), lastQuestionAt);
    }
    for (const answer of historyAnswers) store.posts.saveAnswer(site, answer);
    for (const profileId of histories.keys()) {
      store.histories.create(site, profileId, `user${profileId}`, lastQuestionAt);
      store.histories.extendFetchedRange(site, profileId, { since: 0 });
    }
    if (polledSince <= lastQuestionAt) store.sites.recordCoverage(site, polledSince, lastQuestionAt);
    if (totalsAt === undefined) return;
    const { questions } = filterPostsBefore(posts, totalsAt);
    for (const [tag, questionCount] of countTags(questions)) store.tags.saveTotal(site, tag, questionCount, totalsAt);
    store.sites.saveQuestionCount(site, questions.length, totalsAt);
  });
}
