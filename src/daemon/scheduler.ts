import cron, { type ScheduledTask } from 'node-cron';
import type { Logger } from '../config/logger.ts';

/** A timer can fire slightly before the system clock reaches its time, which would schedule the same run again. */
const TIMER_MARGIN_MS = 5;

export interface Job {
  name: string;
  /** A cron expression, with seconds. It only triggers the job, which queries the database for due work. */
  schedule: string;
  /** Allows a run to start before the previous one has finished. */
  allowsOverlap?: boolean;
  run(signal: AbortSignal): Promise<void>;
}

/** Triggers jobs at start and then on their schedules. A failure is logged, and does not affect the schedule. */
export class Scheduler {
  readonly #abortController = new AbortController();
  readonly #runningJobs = new Map<Promise<void>, Job>();
  readonly #lastErrors = new Map<Job, string>();
  readonly #tasks: ScheduledTask[] = [];
  readonly #timers = new Map<Job, NodeJS.Timeout>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  start(jobs: readonly Job[]): void {
    for (const job of jobs) {
      // UTC, because a daylight saving transition would otherwise suspend every job for an hour.
      const task = cron.createTask(job.schedule, () => this.trigger(job), { name: job.name, timezone: 'UTC' });
      this.#tasks.push(task);
      this.#triggerOnSchedule(job, task);
    }
  }

  trigger(job: Job): void {
    const { signal } = this.#abortController;
    if (signal.aborted || (!job.allowsOverlap && [...this.#runningJobs.values()].includes(job))) return;
    const run = this.#runJob(job, signal).finally(() => this.#runningJobs.delete(run));
    this.#runningJobs.set(run, job);
  }

  /** Aborts the jobs' signal, and resolves when the running jobs have returned. */
  async stop(): Promise<void> {
    this.#abortController.abort();
    for (const timer of this.#timers.values()) clearTimeout(timer);
    await Promise.all([...this.#tasks.map((task) => task.destroy()), ...this.#runningJobs.keys()]);
  }

  /**
   * Computes each delay from the current time. A started node-cron task keeps an absolute next run instead: it stalls
   * after a backward clock step, and blocks the event loop to enumerate the missed runs after a forward one.
   */
  #triggerOnSchedule(job: Job, task: ScheduledTask): void {
    const startedAtMs = Date.now();
    const delayMs = task.getNextRuns(1)[0]!.getTime() - startedAtMs + TIMER_MARGIN_MS;
    this.#timers.set(
      job,
      setTimeout(() => this.#triggerOnSchedule(job, task), delayMs),
    );
    this.trigger(job);
  }

  async #runJob(job: Job, signal: AbortSignal): Promise<void> {
    try {
      await job.run(signal);
      this.#lastErrors.delete(job);
    } catch (err) {
      // Consecutive identical errors are logged once.
      if (!signal.aborted && this.#lastErrors.get(job) !== String(err))
        this.#logger.error({ err }, `The ${job.name} job failed`);
      this.#lastErrors.set(job, String(err));
    }
  }
}
