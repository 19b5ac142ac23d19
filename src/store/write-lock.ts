/**
 * An asynchronous readers-writer lock over the database. SQLite's busy handler blocks the event loop, so while
 * another thread runs `VACUUM`, jobs and event handlers wait here instead.
 */
export class WriteLock {
  #sharedCount = 0;
  #drained: PromiseWithResolvers<void> | undefined;
  #exclusiveTask: Promise<unknown> | undefined;

  /** True while an exclusive task runs, so `runShared` would wait. */
  get isHeldExclusively(): boolean {
    return this.#exclusiveTask !== undefined;
  }

  /** Runs `task`, which may write, once no exclusive task is running. Calls may nest. */
  async runShared<Result>(task: () => Result | Promise<Result>): Promise<Result> {
    while (this.#exclusiveTask) await Promise.allSettled([this.#exclusiveTask]);
    this.#sharedCount++;
    try {
      return await task();
    } finally {
      if (--this.#sharedCount === 0) {
        this.#drained?.resolve();
        this.#drained = undefined;
      }
    }
  }

  /** Runs `task` exclusively, once no other task is running. Calling it inside `runShared` deadlocks. */
  async runExclusive<Result>(task: () => Promise<Result>): Promise<Result> {
    while (this.#exclusiveTask || this.#sharedCount > 0) {
      if (this.#sharedCount > 0) this.#drained ??= Promise.withResolvers();
      await Promise.allSettled([this.#exclusiveTask ?? this.#drained?.promise]);
    }
    const running = task();
    this.#exclusiveTask = running;
    try {
      return await running;
    } finally {
      this.#exclusiveTask = undefined;
    }
  }
}
