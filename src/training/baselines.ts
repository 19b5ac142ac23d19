import { DAY } from '../core/time.ts';
import { groupAnswersByExpert } from '../ranking/site-posts.ts';
import type { ScoreMatrix } from './metrics.ts';
import type { TemporalSplit } from './temporal-split.ts';

/** Added to each tag's question count, so that one answer under a rare tag does not give a large share. */
const TAG_PSEUDOCOUNT = 50;

/**
 * Returns, by tag and expert index, the share of the tag's training questions that the expert answered. Posts decay
 * with `halfLife` seconds.
 */
function computeTagShares(
  { splitTime, train, expertIds }: TemporalSplit,
  halfLife: number,
): Map<string, Map<number, number>> {
  const computeDecay = (createdAt: number): number => 2 ** ((createdAt - splitTime) / halfLife);
  const questionCounts = new Map<string, number>();
  for (const { tags, createdAt } of train.questions) {
    for (const tag of tags) {
      questionCounts.set(tag, (questionCounts.get(tag) ?? TAG_PSEUDOCOUNT) + computeDecay(createdAt));
    }
  }
  const sharesByTag = new Map<string, Map<number, number>>();
  const answersByExpert = groupAnswersByExpert(train);
  expertIds.forEach((profileId, expertIndex) => {
    for (const { answer, question } of answersByExpert.get(profileId) ?? []) {
      for (const tag of question.tags) {
        const shares = sharesByTag.getOrInsertComputed(tag, () => new Map());
        const increment = computeDecay(answer.createdAt) / questionCounts.get(tag)!;
        shares.set(expertIndex, (shares.get(expertIndex) ?? 0) + increment);
      }
    }
  });
  return sharesByTag;
}

/** Scores each test question by folding `accumulate` over the expert's shares of the question's tags. */
function scoreByTagShares(
  split: TemporalSplit,
  halfLife: number,
  accumulate: (score: number, share: number, tagCount: number) => number,
): ScoreMatrix {
  const sharesByTag = computeTagShares(split, halfLife);
  return split.test.map(({ tags }) => {
    const row = new Float32Array(split.expertIds.length);
    for (const tag of tags) {
      for (const [expertIndex, share] of sharesByTag.get(tag) ?? []) {
        row[expertIndex] = accumulate(row[expertIndex]!, share, tags.length);
      }
    }
    return row;
  });
}

function repeatForEachQuestion(split: TemporalSplit, row: readonly number[]): ScoreMatrix {
  return split.test.map(() => row);
}

/** Scoring methods that need no training, by their name in reports. */
export const BASELINES = {
  /** Equal scores, which the metrics order at random. */
  chance: (split) => repeatForEachQuestion(split, Array(split.expertIds.length).fill(0)),
  /** The expert's number of training answers. */
  'most active': (split) => {
    const answersByExpert = groupAnswersByExpert(split.train);
    const answerCounts = split.expertIds.map((profileId) => answersByExpert.get(profileId)?.length ?? 0);
    return repeatForEachQuestion(split, answerCounts);
  },
  /** The maximum share over the question's tags. It models tag alerts on the expert's top tags. */
  'watched tags': (split) =>
    scoreByTagShares(split, Number.POSITIVE_INFINITY, (maxShare, share) => Math.max(maxShare, share)),
  /** The sum of time-decayed shares over the question's tags, divided by the square root of the tag count. */
  'tag formula': (split) =>
    scoreByTagShares(split, 365 * DAY, (sum, share, tagCount) => sum + share / Math.sqrt(tagCount)),
} satisfies Record<string, (split: TemporalSplit) => ScoreMatrix>;
