import { DAY } from '../core/time.ts';
import type { AskedQuestion } from '../domain/post.ts';
import { filterPostsBefore, groupAnswersByExpert, type SitePosts } from '../ranking/site-posts.ts';

const TEST_FRACTION = 0.2;
const MAX_TEST_QUESTIONS = 5000;
export const MIN_ACTIVE_ANSWERS = 5;
const MAX_IDLE_SECONDS = 180 * DAY;

/** A site's posts divided at `splitTime` into training data, and test questions with their ground truth. */
export interface TemporalSplit {
  splitTime: number;
  train: SitePosts;
  /** The questions created at or after `splitTime`, oldest first. */
  test: readonly AskedQuestion[];
  /** The profile ids of the experts. An expert index is an index into this array. */
  expertIds: readonly number[];
  /** Per test question, a map from the expert index of each answerer to the score of their highest-voted answer. */
  votes: readonly ReadonlyMap<number, number>[];
  /** Per test question, whether any user answered it, expert or not. */
  hasAnswer: readonly boolean[];
}

interface SplitOptions {
  /** The default holds out the last fifth of the questions, up to 5,000. */
  splitTime?: number;
  /** Selects the experts by their training answers. The default is `isActiveAnswerer`. */
  isExpert?: (answerCount: number, idleSeconds: number) => boolean;
}

/** `idleSeconds` is the time from the user's last training answer to the split. */
export function isActiveAnswerer(answerCount: number, idleSeconds: number): boolean {
  return answerCount >= MIN_ACTIVE_ANSWERS && idleSeconds < MAX_IDLE_SECONDS;
}

function getDefaultSplitTime({ questions }: SitePosts): number {
  const testCount = Math.min(Math.floor(questions.length * TEST_FRACTION), MAX_TEST_QUESTIONS);
  return questions[questions.length - testCount]?.createdAt ?? Number.POSITIVE_INFINITY;
}

/** Splits `posts` by creation time. For a validation split, call it again on the result's `train`. */
export function splitByTime(
  posts: SitePosts,
  { splitTime = getDefaultSplitTime(posts), isExpert = isActiveAnswerer }: SplitOptions = {},
): TemporalSplit {
  const test = posts.questions.filter(({ createdAt }) => createdAt >= splitTime);
  const testIndexById = new Map(test.map(({ id }, index) => [id, index]));
  const votes = test.map(() => new Map<number, number>());
  const hasAnswer = test.map(() => false);
  for (const { questionId, createdAt } of posts.answers) {
    const index = testIndexById.get(questionId);
    if (index !== undefined && createdAt >= test[index]!.createdAt) hasAnswer[index] = true;
  }

  const expertIds: number[] = [];
  for (const [profileId, history] of groupAnswersByExpert(posts)) {
    const trainAnswers = history.filter(({ answer }) => answer.createdAt < splitTime);
    const lastAnswer = trainAnswers.at(-1)?.answer;
    if (!lastAnswer || !isExpert(trainAnswers.length, splitTime - lastAnswer.createdAt)) continue;
    const expertIndex = expertIds.push(profileId) - 1;
    for (const { answer, question } of history) {
      const votesByExpert = votes[testIndexById.get(question.id) ?? -1];
      votesByExpert?.set(expertIndex, Math.max(answer.score, votesByExpert.get(expertIndex) ?? answer.score));
    }
  }
  return { splitTime, train: filterPostsBefore(posts, splitTime), test, expertIds, votes, hasAnswer };
}
