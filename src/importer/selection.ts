import { DAY } from '../core/time.ts';
import type { AskedQuestion, Post } from '../domain/post.ts';
import { MAX_STACK_EXCHANGE_ID } from '../domain/site.ts';
import type { CoveredPeriod, Period } from '../store/import/imports.ts';

/** The questions to import, each with its answers. */
export interface Selection {
  since?: number;
  /** A question must have at least one of these tags. */
  tags?: readonly string[];
}

/** A gap between questions of over this multiple of the mean gap indicates that the file omits questions. */
const MAX_GAP_RATIO = 100;

/**
 * Returns a stateful filter for posts in file order. It accepts an answer whose question has not been read yet, so the
 * caller must drop orphan answers afterwards.
 */
export function createSelector({ since = -Infinity, tags }: Selection): (post: Post) => boolean {
  const selectedTags = tags && new Set(tags);
  // A bitset over all ids. Only the pages that are written use memory: 10 MB for all of Stack Overflow.
  const rejectedIds = new Uint8Array((MAX_STACK_EXCHANGE_ID + 1) / 8);
  return (post) => {
    if (post.type === 'answer') {
      const { createdAt, questionId } = post.answer;
      return createdAt >= since && !(rejectedIds[questionId >> 3]! & (1 << (questionId & 7)));
    }
    const { id, createdAt } = post.question;
    if (createdAt >= since && (!selectedTags || post.question.tags.some((tag) => selectedTags.has(tag)))) return true;
    rejectedIds[id >> 3]! |= 1 << (id & 7);
    return false;
  };
}

/** Computes the periods and tags that a file's questions cover. Memory depends on days and tags, not on posts. */
export class CoverageTracker {
  readonly tags = new Set<string>();
  latestCreatedAt = 0;
  readonly #periodsByDay = new Map<number, Period>();
  #questionCount = 0;
  #sharedTags: readonly string[] | undefined;

  add(post: Post): void {
    this.latestCreatedAt = Math.max(
      this.latestCreatedAt,
      (post.type === 'answer' ? post.answer : post.question).createdAt,
    );
    if (post.type === 'question') this.#addQuestion(post.question);
  }

  #addQuestion({ createdAt, tags }: AskedQuestion): void {
    const day = Math.floor(createdAt / DAY);
    const { since, until } = this.#periodsByDay.get(day) ?? { since: createdAt, until: createdAt };
    this.#periodsByDay.set(day, { since: Math.min(since, createdAt), until: Math.max(until, createdAt) });
    this.#sharedTags = this.#sharedTags?.filter((tag) => tags.includes(tag)) ?? tags;
    // Copies `tag`, since a sliced string retains its whole parent chunk.
    for (const tag of tags) if (!this.tags.has(tag)) this.tags.add(structuredClone(tag));
    this.#questionCount++;
  }

  /** Returns the periods whose questions are all stored once the selection is imported. */
  listCoveredPeriods({ since = -Infinity, tags: selectedTags }: Selection, hasAllAnswers: boolean): CoveredPeriod[] {
    const dailyPeriods = [...this.#periodsByDay.values()].sort((a, b) => a.since - b.since);
    const tags = this.#getCoveredTags(selectedTags);
    if (dailyPeriods.length === 0 || tags?.length === 0) return [];

    const maxGapSeconds = (MAX_GAP_RATIO * (dailyPeriods.at(-1)!.until - dailyPeriods[0]!.since)) / this.#questionCount;
    const periods: Period[] = [];
    for (const period of dailyPeriods) {
      const lastPeriod = periods.at(-1);
      if (lastPeriod && period.since - lastPeriod.until <= Math.max(maxGapSeconds, DAY))
        lastPeriod.until = period.until;
      else periods.push({ ...period });
    }
    const mergeTolerance = Math.min(maxGapSeconds, DAY);
    // An isolated question, such as a migrated one with its original date, covers no period.
    return periods
      .map((period) => ({
        ...period,
        since: Math.max(period.since, since),
        mergeTolerance,
        tags,
        allAnswers: hasAllAnswers,
      }))
      .filter((period) => period.since < period.until);
  }

  /** Returns null for all tags. A file whose questions all share a tag was filtered by it, and covers only that tag. */
  #getCoveredTags(selectedTags: readonly string[] | undefined): readonly string[] | null {
    const sharedTags = this.#sharedTags ?? [];
    if (sharedTags.length > 0) return sharedTags.filter((tag) => selectedTags?.includes(tag) ?? true).slice(0, 1);
    return selectedTags?.filter((tag) => this.tags.has(tag)) ?? null;
  }
}
