// The steps of the experimental protocol that both paper reproductions share.
import { type ExpertModel, packEmbeddings } from '../../ranking/models/expert-model.ts';
import { Random } from '../../ranking/random.ts';
import { groupAnswersByExpert, type SitePosts } from '../../ranking/site-posts.ts';
import { computeMean, type ScoreMatrix } from '../../training/metrics.ts';
import { splitByTime, type TemporalSplit } from '../../training/temporal-split.ts';
import type { Table } from '../report.ts';

export const SEED = 1;
/** The number of runs over which a randomized method is averaged. */
export const RUN_COUNT = 10;
/** With fewer test questions, no metrics are reported. */
export const MIN_SAMPLE_COUNT = 10;
const TARGET_USER_COUNT = 150;

export function buildInsufficientDataTable(title: string, sampleCount: number, minAnswerers: 'two' | 'three'): Table {
  const note =
    `Too little data: it takes ${MIN_SAMPLE_COUNT} test questions with ${minAnswerers} or more active answerers, ` +
    `and found ${sampleCount}.`;
  return { title, rows: {}, notes: [note] };
}

/** Returns the time span of `questions` without the oldest 1%, which merges and migrations can date far earlier. */
export function getTimeSpan({ questions }: SitePosts): { endAt: number; durationSeconds: number } {
  const endAt = (questions.at(-1)?.createdAt ?? 0) + 1;
  return { endAt, durationSeconds: endAt - (questions[Math.floor(questions.length / 100)]?.createdAt ?? 0) };
}

/** Returns the `posts` created in [`since`, `until`). */
export function filterByPeriod<Post extends { createdAt: number }>(
  posts: readonly Post[],
  since: number,
  until: number,
): Post[] {
  return posts.filter(({ createdAt }) => createdAt >= since && createdAt < until);
}

/**
 * Returns the owners of more than `threshold` of `posts`. The threshold starts at `publishedThreshold`, and is halved
 * until `TARGET_USER_COUNT` users exceed it.
 */
export function selectActiveUsers(
  posts: readonly { ownerId: number | null }[],
  publishedThreshold: number,
): { profileIds: Set<number | null>; threshold: number } {
  const postsByOwner = Map.groupBy(posts, ({ ownerId }) => ownerId);
  postsByOwner.delete(null);
  for (let threshold = publishedThreshold; ; threshold = Math.floor(threshold / 2)) {
    const profileIds = new Set(postsByOwner.keys().filter((ownerId) => postsByOwner.get(ownerId)!.length > threshold));
    if (profileIds.size >= TARGET_USER_COUNT || threshold <= 1) return { profileIds, threshold };
  }
}

/** Splits the posts created from `trainStart` on at `testStart`, with only the answers by `profileIds`. */
export function createPaperSplit(
  posts: SitePosts,
  profileIds: Set<number | null>,
  trainStart: number,
  testStart: number,
): TemporalSplit {
  const questions = posts.questions.filter(({ createdAt }) => createdAt >= trainStart);
  const answers = posts.answers.filter(({ ownerId, createdAt }) => profileIds.has(ownerId) && createdAt >= trainStart);
  return splitByTime({ questions, answers }, { splitTime: testStart, isExpert: () => true });
}

export function filterTestQuestions(split: TemporalSplit, isIncluded: (index: number) => boolean): TemporalSplit {
  const filterItems = <Item>(items: readonly Item[]): Item[] => items.filter((_, index) => isIncluded(index));
  const { test, votes, hasAnswer } = split;
  return { ...split, test: filterItems(test), votes: filterItems(votes), hasAnswer: filterItems(hasAnswer) };
}

/** Returns `RUN_COUNT` matrices of uniform random scores. */
export function generateRandomScores(split: TemporalSplit): ScoreMatrix[] {
  const random = new Random(SEED);
  return Array.from({ length: RUN_COUNT }, () => split.test.map(() => random.uniform(split.expertIds.length, 1)));
}

/** Scores the test questions as the bot does: every expert is folded into `model` from their training answers. */
export async function computeServedScores(model: ExpertModel, split: TemporalSplit): Promise<ScoreMatrix> {
  const answersByExpert = groupAnswersByExpert(split.train);
  const embeddings = await Promise.all(
    split.expertIds.map((profileId) =>
      model.foldIn({ answered: answersByExpert.get(profileId)!, asked: [], asOf: split.splitTime }),
    ),
  );
  const packedEmbeddings = packEmbeddings(model, embeddings);
  const rows = await Promise.all(split.test.map((question) => model.score(question, packedEmbeddings)));
  return rows.map((row) => row ?? new Float32Array(split.expertIds.length));
}

/** Returns the element-wise mean of `runs`. */
export function averageRuns(runs: readonly (readonly number[])[]): number[] {
  return runs[0]!.map((_, index) => computeMean(runs.map((samples) => samples[index]!)));
}
