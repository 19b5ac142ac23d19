import { DAY, HOUR, MINUTE } from '../core/time.ts';
import type { Subscriber } from '../domain/subscriber.ts';

/** The time constant of the sample weights. It smooths over a low-traffic day, but tracks a site's drift. */
const DECAY_TIME_CONSTANT = 7 * DAY;
const MIN_SAMPLES_FOR_MEAN = 30;
const BIN_COUNT = 128;
const BINS_PER_LOG_UNIT = 8;

/** The fraction of the daily cap that is reserved for follows and team offers. */
const RESERVED_CAP_FRACTION = 0.3;
/** The minimum score of a pick, relative to the subscriber's mean score. It applies however low the traffic is. */
const MIN_RELATIVE_SCORE = 0.5;
/** The relative increase of the rank threshold after a day without picks. It falls linearly with the pick count. */
const THRESHOLD_TOLERANCE = 0.25;
const BURST_WINDOW = 4 * HOUR;
/** Relevant questions are bursty, so one day's picks may reach this multiple of the target, within the cap. */
const MAX_TARGET_MULTIPLE = 3;
/** At this fraction of the daily maximum, the rank threshold is halved. */
const HIGH_UTILIZATION = 0.8;
const INVERSE_GOLDEN_RATIO = 0.618_033_988_75;

/**
 * An exponentially decaying histogram of one subscriber's scores, in constant memory. It uses forward decay: new
 * samples get exponentially larger weights, so that existing bins need no update.
 */
export class DecayingScoreHistogram {
  /** Logarithmic bins in descending order of score. */
  readonly #bins = new Float32Array(BIN_COUNT);
  #sampleCount = 0;
  #totalWeight = 0;
  #weightedScoreSum = 0;
  /** The timestamp at which a sample has weight 1. */
  #referenceTime: number;
  readonly #startTime: number;

  /** The caller must add the score of every question from `startTime` on. */
  constructor(startTime: number) {
    this.#startTime = startTime;
    this.#referenceTime = startTime;
  }

  add(score: number, timestamp: number, sampleWeight = 1): void {
    if (timestamp - this.#referenceTime > 10 * DECAY_TIME_CONSTANT) this.#rescaleWeights(timestamp);
    const weight = sampleWeight * this.#getUnitWeight(timestamp);
    this.#bins[getBinIndex(score)]! += weight;
    this.#sampleCount++;
    this.#totalWeight += weight;
    this.#weightedScoreSum += weight * score;
  }

  /** Returns the weighted mean score, shrunk toward 0 below `MIN_SAMPLES_FOR_MEAN` samples. */
  getMean(): number {
    const shrinkageFactor = Math.min(1, this.#sampleCount / MIN_SAMPLES_FOR_MEAN) ** 2;
    return shrinkageFactor > 0 ? (shrinkageFactor * this.#weightedScoreSum) / this.#totalWeight : 0;
  }

  /**
   * Estimates how many other questions per day outrank `score`, which must have been added already.
   * `tieBreaker`, in [0, 1), is the fraction of the other samples in its bin that count as higher.
   */
  countHigherPerDay(score: number, tieBreaker: number, now: number): number {
    const binIndex = getBinIndex(score);
    const unitWeight = this.#getUnitWeight(now);
    let higherWeight = tieBreaker * Math.max(0, this.#bins[binIndex]! - unitWeight);
    for (let index = 0; index < binIndex; index++) higherWeight += this.#bins[index]!;
    const elapsedSeconds = Math.max(now - this.#startTime, MINUTE);
    const effectiveWindow = -DECAY_TIME_CONSTANT * Math.expm1(-elapsedSeconds / DECAY_TIME_CONSTANT);
    return (higherWeight / unitWeight) * (DAY / effectiveWindow);
  }

  #getUnitWeight(timestamp: number): number {
    return Math.exp((timestamp - this.#referenceTime) / DECAY_TIME_CONSTANT);
  }

  /** Moves the reference time to `timestamp`, so that the weights do not overflow. */
  #rescaleWeights(timestamp: number): void {
    const unitWeight = this.#getUnitWeight(timestamp);
    for (let index = 0; index < BIN_COUNT; index++) this.#bins[index]! /= unitWeight;
    this.#totalWeight /= unitWeight;
    this.#weightedScoreSum /= unitWeight;
    this.#referenceTime = timestamp;
  }
}

function getBinIndex(score: number): number {
  return Math.max(0, Math.min(BIN_COUNT - 1, Math.floor(-Math.log(score) * BINS_PER_LOG_UNIT)));
}

/** Returns the daily count of instant DMs at which picks stop. The rest of the cap is for follows and team offers. */
export function getPickLimit({ notificationSettings: { cap }, rules }: Subscriber, isTeamMember: boolean): number {
  const needsReserve = isTeamMember || rules.some(({ level }) => level === 'follow');
  return needsReserve ? cap - Math.ceil(cap * RESERVED_CAP_FRACTION) : cap;
}

/** Returns the number of questions per day that outrank `score`, or undefined if it is below the threshold. */
export function estimateDailyRank(
  { notificationSettings }: Subscriber,
  histogram: DecayingScoreHistogram,
  score: number,
  questionId: number,
  now: number,
): number | undefined {
  if (score <= 0 || score < MIN_RELATIVE_SCORE * histogram.getMean()) return undefined;
  // A low-discrepancy sequence, so that a series of equal scores yields the target rate of picks.
  const tieBreaker = (questionId * INVERSE_GOLDEN_RATIO) % 1;
  const dailyRank = histogram.countHigherPerDay(score, tieBreaker, now);
  return dailyRank < notificationSettings.target * (1 + THRESHOLD_TOLERANCE) ? dailyRank : undefined;
}

/** Returns true if `dailyRank` is within the subscriber's budget. `pickTimestamps` covers the last 24 hours. */
export function isWithinPickBudget(
  subscriber: Subscriber,
  dailyRank: number,
  pickTimestamps: readonly number[],
  now: number,
  isTeamMember = false,
): boolean {
  const { target, delivery } = subscriber.notificationSettings;
  const pickLimit = delivery === 'instant' ? getPickLimit(subscriber, isTeamMember) : Number.POSITIVE_INFINITY;
  const maxPickCount = Math.min(MAX_TARGET_MULTIPLE * target, pickLimit);
  const pickCount = pickTimestamps.length;
  if (pickCount >= maxPickCount) return false;
  const isBurst = pickTimestamps.filter((timestamp) => timestamp > now - BURST_WINDOW).length > target / 2 + 1;
  if (isBurst || pickCount >= HIGH_UTILIZATION * maxPickCount) return dailyRank < target / 2;
  return dailyRank < target * (1 + THRESHOLD_TOLERANCE * (1 - pickCount / target));
}
