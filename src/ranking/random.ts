import { uniformFloat32 } from 'pure-rand/distribution/uniformFloat32';
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import type { JumpableRandomGenerator } from 'pure-rand/types/JumpableRandomGenerator';

/** A seeded pseudorandom generator, which makes training reproducible. */
export class Random {
  readonly #generator: JumpableRandomGenerator;

  constructor(seed: number) {
    this.#generator = xoroshiro128plus(seed);
    // Without the jump, the first outputs of small seeds are correlated.
    this.#generator.jump();
  }

  /** Returns a uniform float in [0, 1). */
  next(): number {
    return uniformFloat32(this.#generator);
  }

  /** Returns a uniform integer in [0, `limit`). */
  nextInt(limit: number): number {
    return uniformInt(this.#generator, 0, limit - 1);
  }

  /** Returns `count` uniform floats in [−`bound`, `bound`). */
  uniform(count: number, bound: number): Float32Array {
    return new Float32Array(count).map(() => (2 * this.next() - 1) * bound);
  }

  /** Shuffles `items` in place (Fisher–Yates), and returns them. */
  shuffle<Items extends { length: number; [index: number]: unknown }>(items: Items): Items {
    for (let index = items.length - 1; index > 0; index--) {
      const swapIndex = this.nextInt(index + 1);
      [items[index], items[swapIndex]] = [items[swapIndex], items[index]];
    }
    return items;
  }
}
