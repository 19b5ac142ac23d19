import { DAY, HOUR } from '../../core/time.ts';

const HOURS_PER_DAY = 24;
/** The Unix epoch was a Thursday; Monday is 0. */
const EPOCH_WEEKDAY = 3;

/** Returns the exponential decay factor after `halfLives` half-lives. */
export function computeDecay(halfLives: number): number {
  return Math.exp(-Math.LN2 * halfLives);
}

/** A running weighted mean that ignores NaN values. */
export class WeightedMean {
  #sum: number;
  #weight: number;

  constructor(sum = 0, weight = 0) {
    this.#sum = sum;
    this.#weight = weight;
  }

  add(value: number, weight = 1): void {
    if (Number.isNaN(value)) return;
    this.#sum += value * weight;
    this.#weight += weight;
  }

  /** NaN if no value was added. */
  get value(): number {
    return this.#sum / this.#weight;
  }

  /** Returns the Bayesian average, with `priorWeight` pseudo-observations of `prior`. */
  shrinkToPrior(prior: number, priorWeight: number): number {
    return (this.#sum + prior * priorWeight) / (this.#weight + priorWeight);
  }

  /** Returns coefficients such that `shrinkToPrior(prior, priorWeight) − prior = offset + slope × prior`. */
  getShrinkageCoefficients(priorWeight: number): [offset: number, slope: number] {
    return [this.#sum / (this.#weight + priorWeight), -this.#weight / (this.#weight + priorWeight)];
  }
}

/** Returns true if `timestamp` is on a Saturday or Sunday in UTC. */
export function isWeekend(timestamp: number): boolean {
  return (Math.floor(timestamp / DAY) + EPOCH_WEEKDAY) % 7 >= 5;
}

/** Returns a circular Gaussian kernel over the 24 UTC hours, centered on `timestamp` and normalized to a mean of 1. */
export function buildHourKernel(timestamp: number, bandwidthHours: number): Float32Array {
  const hour = (timestamp % DAY) / HOUR;
  const kernel = new Float32Array(HOURS_PER_DAY).map((_, bin) => {
    const distance = Math.abs(bin + 0.5 - hour);
    return Math.exp(-0.5 * (Math.min(distance, HOURS_PER_DAY - distance) / bandwidthHours) ** 2);
  });
  const mean = kernel.reduce((sum, value) => sum + value, 0) / HOURS_PER_DAY;
  return kernel.map((value) => value / mean);
}

/** A weighted histogram of events by UTC hour, and by weekend or weekday. */
export class ActivityHistogram {
  readonly #hourWeights = new Float32Array(HOURS_PER_DAY);
  #weekendWeight = 0;
  #totalWeight = 0;

  add(timestamp: number, weight: number): void {
    this.#hourWeights[Math.floor((timestamp % DAY) / HOUR)]! += weight;
    if (isWeekend(timestamp)) this.#weekendWeight += weight;
    this.#totalWeight += weight;
  }

  /** Returns the distribution over hours, smoothed toward uniform. Its dot product with an hour kernel is a lift. */
  computeHourDistribution(): Float32Array {
    return this.#hourWeights.map((weight) => (weight + 2 / HOURS_PER_DAY) / (this.#totalWeight + 2));
  }

  /** Returns the event rate on days of `dayType` divided by the overall rate, smoothed toward 1. */
  computeDayLift(dayType: 'weekend' | 'weekday'): number {
    const [observedWeight, expectedFraction] =
      dayType === 'weekend' ? [this.#weekendWeight, 2 / 7] : [this.#totalWeight - this.#weekendWeight, 5 / 7];
    return (observedWeight / expectedFraction + 6) / (this.#totalWeight + 6);
  }
}
