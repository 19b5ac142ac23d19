import pLimit, { type LimitFunction } from 'p-limit';

interface SerialQueue {
  limit: LimitFunction;
  lastResult?: Promise<unknown>;
}

/** Runs tasks with the same key serially, in FIFO order. Tasks with different keys run concurrently. */
export class KeyedQueue {
  /** Contains only keys with unfinished tasks. */
  readonly #queues = new Map<string, SerialQueue>();

  /** Returns the result of `task`. A rejection does not affect later tasks. */
  async enqueue<T>(key: string, task: () => T | PromiseLike<T>): Promise<T> {
    const queue = this.#queues.getOrInsertComputed(key, () => ({ limit: pLimit(1) }));
    const result = queue.limit(task);
    queue.lastResult = result;
    try {
      return await result;
    } finally {
      if (queue.lastResult === result) this.#queues.delete(key);
    }
  }

  /** Resolves when every task enqueued before this call has settled. */
  async waitUntilIdle(): Promise<void> {
    await Promise.allSettled(this.#queues.values().map((queue) => queue.lastResult));
  }
}
