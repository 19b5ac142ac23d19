import { DAY } from '../../src/core/time.ts';
import type { Expert } from '../../src/domain/scoring.ts';
import type { Random } from '../../src/ranking/random.ts';
import { type AnsweredQuestion, countTags, groupAnswersByExpert } from '../../src/ranking/site-posts.ts';
import { listEvaluationUsers } from '../../src/training/metrics.ts';
import { isActiveAnswerer, MIN_ACTIVE_ANSWERS, type TemporalSplit } from '../../src/training/temporal-split.ts';

/** The expected number of negatives per question if every answerer on the site is sampled. */
const NEGATIVES_PER_QUESTION = 24;
const ACTIVITY_HALF_LIFE = 60 * DAY;
/** Inactive users are the majority but write few answers, so they are downsampled at this rate. */
const INACTIVE_USER_RATE = 0.4;
/** The fractions of active users who declare interests: with no profile, a short history, or their full history. */
const NO_PROFILE_FRACTION = 0.08;
const SHORT_HISTORY_FRACTION = 0.05;
const FULL_HISTORY_FRACTION = 0.1;
const MAX_INTERESTS = 5;

/** One of a split's experts, simulated as a subscriber. */
export interface SampledUser {
  expert: Expert;
  expertIndex: number;
  /** The probability that a question which the user did not answer becomes a negative example. */
  samplingRate: number;
}

export interface UserSample {
  users: SampledUser[];
  /** By profile id, the timestamp from which the user's posts are stored. */
  histories: Map<number, number>;
}

export interface SamplingOptions {
  /** The imported dump: none, one that ends at the split, or one that includes the test period. */
  dump: 'none' | 'train' | 'full';
  /** The fraction of the site's active answerers to sample. */
  userFraction: number;
  /** Limits the sample to its most active users. */
  maxUsers?: number;
}

/** Returns the most frequent tags in `history`, a random number of them from 1 to `MAX_INTERESTS`. */
function sampleInterests(history: readonly AnsweredQuestion[], random: Random): string[] {
  return countTags(history.map(({ question }) => question))
    .slice(0, 1 + random.nextInt(MAX_INTERESTS))
    .map(([tag]) => tag);
}

/** Samples the users for training examples. It reads no test data. */
export function sampleTrainingUsers(
  split: TemporalSplit,
  { dump, userFraction, maxUsers }: SamplingOptions,
  random: Random,
): UserSample {
  const answersByExpert = groupAnswersByExpert(split.train);
  const candidates = split.expertIds.map((profileId, expertIndex) => {
    const history = answersByExpert.get(profileId)!;
    const activity = history.reduce(
      (sum, { answer }) => sum + 2 ** ((answer.createdAt - split.splitTime) / ACTIVITY_HALF_LIFE),
      0,
    );
    const isActive = isActiveAnswerer(history.length, split.splitTime - history.at(-1)!.answer.createdAt);
    return { profileId, expertIndex, history, isActive, weight: (activity + 0.05) ** 0.8 };
  });
  const totalWeight = candidates.reduce((sum, { weight }) => sum + weight, 0);
  const sampledCandidates = candidates
    .filter(({ isActive }) => random.next() < userFraction * (isActive ? 1 : INACTIVE_USER_RATE))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, maxUsers);

  const histories = new Map<number, number>();
  const users = sampledCandidates.map(({ profileId, expertIndex, history, isActive, weight }): SampledUser => {
    const samplingRate = Math.min((NEGATIVES_PER_QUESTION * weight) / totalWeight, 1);
    const variate = random.next();
    const hasInterests = isActive && variate < NO_PROFILE_FRACTION + SHORT_HISTORY_FRACTION + FULL_HISTORY_FRACTION;
    const interests = hasInterests ? sampleInterests(history, random) : [];
    if (isActive && variate < NO_PROFILE_FRACTION) {
      return { expert: { profileId: null, interests }, expertIndex, samplingRate };
    }
    const hasShortHistory = isActive && dump === 'none' && variate < NO_PROFILE_FRACTION + SHORT_HISTORY_FRACTION;
    const since = hasShortHistory ? history.at(-1 - random.nextInt(MIN_ACTIVE_ANSWERS - 1))!.answer.createdAt : 0;
    histories.set(profileId, since);
    return { expert: { profileId, interests }, expertIndex, samplingRate };
  });
  return { users, histories };
}

/** Returns every evaluation user of `split`, with a sampling rate that gives about `negativesPerUser` negatives. */
export function createEvaluationSample(split: TemporalSplit, negativesPerUser: number): UserSample {
  const samplingRate = Math.min(negativesPerUser / split.test.length, 1);
  const users = listEvaluationUsers(split).map(({ expertIndex }) => ({
    expert: { profileId: split.expertIds[expertIndex]!, interests: [] },
    expertIndex,
    samplingRate,
  }));
  return { users, histories: new Map(users.map(({ expert }) => [expert.profileId, 0])) };
}
