import { lowerBound } from '../../core/collections.ts';
import { DAY, HOUR, WEEK } from '../../core/time.ts';
import { ANSWER_WINDOW } from '../../store/posts/corpus.ts';
import { ATTRIBUTE_NAMES, LONG_TERM_HALF_LIFE, type QuestionIndex } from './question-index.ts';
import { ActivityHistogram, computeDecay, WeightedMean } from './statistics.ts';

export const ACTIVITY_HALF_LIFE_DAYS = [3, 14, 60, 365] as const;
const RECENT_HALF_LIFE = 45 * DAY;
const HISTOGRAM_HALF_LIFE = 180 * DAY;
/** Weights relative to an answer within a week of its question. */
const OWN_QUESTION_WEIGHT = 0.3;
const LATE_ANSWER_WEIGHT = 0.6;

/** One post by a user: an answer to the question `docId`, or that question itself. */
export interface Interaction {
  docId: number;
  timestamp: number;
  isAnswer: 0 | 1;
}

/** One user's stored interactions in columns, oldest first. */
export class InteractionHistory {
  readonly docIds: Int32Array;
  readonly timestamps: Float64Array;
  readonly #answerFlags: Uint8Array;
  readonly #questions: QuestionIndex;
  #cachedStats: UserStats | undefined;

  constructor(questions: QuestionIndex, interactions: readonly Interaction[]) {
    this.#questions = questions;
    const sorted = interactions.toSorted((a, b) => a.timestamp - b.timestamp);
    this.docIds = Int32Array.from(sorted, ({ docId }) => docId);
    this.timestamps = Float64Array.from(sorted, ({ timestamp }) => timestamp);
    this.#answerFlags = Uint8Array.from(sorted, ({ isAnswer }) => isAnswer);
  }

  isAnswer(index: number): boolean {
    return this.#answerFlags[index] === 1;
  }

  /** Returns the statistics of the interactions before the timestamp `before`. */
  getStats(before: number): UserStats {
    const cached = this.#cachedStats;
    // Fast path: a new question is later than the whole history.
    if (cached?.coversFullHistory && cached.lastPostAt < before) return cached;
    const postCount = lowerBound(this.timestamps, before);
    if (cached?.postCount === postCount) return cached;
    this.#cachedStats = new UserStats(this.#questions, this, postCount);
    return this.#cachedStats;
  }
}

/** Aggregates over the first `postCount` interactions of a history. Ages for decay are measured from `lastPostAt`. */
export class UserStats {
  readonly postCount: number;
  readonly coversFullHistory: boolean;
  /** NaN if `postCount` is 0. */
  readonly lastPostAt: number;
  /** The weight of each post under `LONG_TERM_HALF_LIFE` and `RECENT_HALF_LIFE`, and the sums of both. */
  readonly weights: Float32Array;
  readonly recentWeights: Float32Array;
  totalWeight = 0;
  totalRecentWeight = 0;
  /** One count for each of `ACTIVITY_HALF_LIFE_DAYS`. */
  readonly decayedAnswerCounts = ACTIVITY_HALF_LIFE_DAYS.map(() => 0);
  readonly postTimes = new ActivityHistogram();
  readonly recentPostTimes = new ActivityHistogram();
  /** The fields from `questionTimes` to `attributes` aggregate the questions that the user answered. */
  readonly questionTimes = new ActivityHistogram();
  readonly logAnswerDelayHours = new WeightedMean();
  readonly answersPerQuestion = new WeightedMean();
  readonly attributes = ATTRIBUTE_NAMES.map(() => new WeightedMean());
  /** The smoothed mean number of tags that two of the user's posts have in common. */
  readonly tagConcentration: number;

  constructor(questions: QuestionIndex, history: InteractionHistory, postCount: number) {
    this.postCount = postCount;
    this.coversFullHistory = postCount === history.timestamps.length;
    this.lastPostAt = history.timestamps[postCount - 1] ?? Number.NaN;
    this.weights = new Float32Array(postCount);
    this.recentWeights = new Float32Array(postCount);
    for (let index = 0; index < postCount; index++) this.#addPost(questions, history, index);
    this.tagConcentration = this.#computeTagConcentration(questions, history);
  }

  #addPost(questions: QuestionIndex, history: InteractionHistory, index: number): void {
    const docId = history.docIds[index]!;
    const postedAt = history.timestamps[index]!;
    const askedAt = questions.timestamps[docId]!;
    const age = this.lastPostAt - postedAt;
    const baseWeight = !history.isAnswer(index)
      ? OWN_QUESTION_WEIGHT
      : postedAt - askedAt > WEEK
        ? LATE_ANSWER_WEIGHT
        : 1;
    const weight = baseWeight * computeDecay(age / LONG_TERM_HALF_LIFE);
    const recentWeight = baseWeight * computeDecay(age / RECENT_HALF_LIFE);
    this.weights[index] = weight;
    this.recentWeights[index] = recentWeight;
    this.totalWeight += weight;
    this.totalRecentWeight += recentWeight;
    this.postTimes.add(postedAt, computeDecay(age / HISTOGRAM_HALF_LIFE));
    this.recentPostTimes.add(postedAt, recentWeight);
    if (!history.isAnswer(index)) return;

    for (const [column, halfLifeDays] of ACTIVITY_HALF_LIFE_DAYS.entries()) {
      this.decayedAnswerCounts[column]! += computeDecay(age / (halfLifeDays * DAY));
    }
    this.questionTimes.add(askedAt, baseWeight * computeDecay(age / HISTOGRAM_HALF_LIFE));
    this.logAnswerDelayHours.add(Math.log(Math.min(postedAt - askedAt, WEEK) / HOUR + 0.1), weight);
    if (askedAt < this.lastPostAt - ANSWER_WINDOW) this.answersPerQuestion.add(questions.answerCounts[docId]!, weight);
    for (let column = 0; column < ATTRIBUTE_NAMES.length; column++) {
      this.attributes[column]!.add(questions.attributes[docId * ATTRIBUTE_NAMES.length + column]!, weight);
    }
  }

  #computeTagConcentration(questions: QuestionIndex, { docIds }: InteractionHistory): number {
    const weightByTag = new Map<string, number>();
    let [sharedTagWeight, pairWeight, cumulativeWeight] = [0, 0, 0];
    this.weights.forEach((weight, index) => {
      for (const tag of questions.getTags(docIds[index]!)) {
        const tagWeight = weightByTag.get(tag) ?? 0;
        sharedTagWeight += weight * tagWeight;
        weightByTag.set(tag, tagWeight + weight);
      }
      pairWeight += weight * cumulativeWeight;
      cumulativeWeight += weight;
    });
    return (sharedTagWeight + 0.3) / (pairWeight + 1);
  }
}
