import { findPartitionPoint } from '../../core/collections.ts';
import { type Clock, DAY } from '../../core/time.ts';
import type { Answer, Post, Question } from '../../domain/post.ts';

/** Dumps have no timestamps for votes, locks and acceptances, so those become visible at this post age. */
const FINAL_STATE_AGE = DAY;

/** A post's state at the clock's current time. */
export type PostSnapshot<Item> = Item & { lastActivityAt: number };

/** One site's posts in the fake server. Every read returns their state as of `clock.now()`. */
export class FakeSite {
  /** Display names by profile id. It includes the owners of posts that are not yet visible. */
  readonly users = new Map<number, string>();
  /** Canonical tags by synonym. */
  readonly synonyms = new Map<string, string>();
  readonly #questions = new Map<number, Question>();
  readonly #overrides = new Map<number, Partial<Question>>();
  readonly #deletedAnswerIds = new Set<number>();
  readonly #mergedTags = new Set<string>();
  readonly #questionIdsByCreation = new Timeline<number>();
  readonly #questionIdsByActivity = new Timeline<number>();
  readonly #questionIdsByTag = new TimelineMap<string, number>();
  readonly #questionIdsByOwner = new TimelineMap<number, number>();
  readonly #activityTimesByQuestion = new TimelineMap<number, number>();
  readonly #answersByQuestion = new TimelineMap<number, Answer>();
  readonly #answersByOwner = new TimelineMap<number, Answer>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Adds `posts` in their final state. They may be in any order, and may have future timestamps. */
  addPosts(posts: Iterable<Post>): void {
    for (const post of posts) {
      if (post.type === 'question') this.#addQuestion(post.question);
      else this.#addAnswer(post.answer);
    }
  }

  /** Overrides the fields in `changes`. Only a change to the tags, title or body counts as activity. */
  updateQuestion(id: number, changes: Partial<Question>): void {
    const now = this.#clock.now();
    const previousQuestion = { ...this.#questions.get(id)!, ...this.#overrides.get(id) };
    this.#overrides.set(id, { ...this.#overrides.get(id), ...changes });
    for (const tag of changes.tags ?? [])
      if (!previousQuestion.tags.includes(tag)) this.#questionIdsByTag.add(tag, now, id);
    if (changes.tags || changes.title || changes.body) this.#recordActivity(id, now);
  }

  /** Replaces `sourceTag` with `targetTag` on every question. Like a moderator's merge, it adds no synonym or activity. */
  mergeTag(sourceTag: string, targetTag: string): void {
    const now = this.#clock.now();
    this.#mergedTags.add(sourceTag);
    for (const id of this.#questionIdsByTag.listUntil(sourceTag, now)) {
      const { tags } = { ...this.#questions.get(id)!, ...this.#overrides.get(id) };
      const mergedTags = [...new Set(tags.map((tag) => (tag === sourceTag ? targetTag : tag)))];
      this.#overrides.set(id, { ...this.#overrides.get(id), tags: mergedTags });
      this.#questionIdsByTag.add(targetTag, now, id);
    }
  }

  deleteAnswer(id: number): void {
    this.#deletedAnswerIds.add(id);
  }

  /** Returns undefined if the question is unknown, deleted or not yet published. */
  getQuestion(id: number): PostSnapshot<Question> | undefined {
    const now = this.#clock.now();
    const question = this.#questions.get(id);
    if (!question || question.publishedAt > now) return undefined;
    const answers = this.listAnswersToQuestion(id);
    const acceptedAnswer = answers.find((answer) => answer.id === question.acceptedAnswerId && this.#isFinal(answer));
    const isClosed = question.closedAt !== null && question.closedAt <= now;
    const snapshot = {
      ...question,
      score: this.#isFinal(question) ? question.score : 0,
      locked: this.#isFinal(question) && question.locked,
      answerCount: answers.length,
      acceptedAnswerId: acceptedAnswer?.id ?? null,
      closedAt: isClosed ? question.closedAt : null,
      closedReason: isClosed ? question.closedReason : null,
      lastActivityAt: this.#activityTimesByQuestion.listUntil(id, now).at(-1)!,
      ...this.#overrides.get(id),
    };
    return snapshot.deleted ? undefined : snapshot;
  }

  /** Lazily yields the questions whose creation or last activity, according to `sort`, is in [`since`, `until`]. */
  *iterateQuestions(
    sort: 'creation' | 'activity',
    since: number,
    until: number,
    order: 'asc' | 'desc',
  ): Generator<PostSnapshot<Question>> {
    const timeline = sort === 'creation' ? this.#questionIdsByCreation : this.#questionIdsByActivity;
    const yieldedIds = new Set<number>();
    for (const { timestamp, value: id } of timeline.iterateRange(since, Math.min(until, this.#clock.now()), order)) {
      const question = yieldedIds.has(id) ? undefined : this.getQuestion(id);
      if (!question || (sort === 'activity' && question.lastActivityAt !== timestamp)) continue;
      yieldedIds.add(id);
      yield question;
    }
  }

  listQuestionsByOwner(profileId: number): PostSnapshot<Question>[] {
    return this.#questionIdsByOwner.listUntil(profileId, this.#clock.now()).flatMap((id) => this.getQuestion(id) ?? []);
  }

  listAnswersToQuestion(questionId: number): PostSnapshot<Answer>[] {
    return this.#toAnswerSnapshots(this.#answersByQuestion.listUntil(questionId, this.#clock.now()));
  }

  listAnswersByOwner(profileId: number, since = 0): PostSnapshot<Answer>[] {
    return this.#toAnswerSnapshots(this.#answersByOwner.listUntil(profileId, this.#clock.now(), since));
  }

  /** Returns the API's `is_answered`: true if an answer is accepted or has a positive score. */
  isAnswered({ id, acceptedAnswerId }: Question): boolean {
    return acceptedAnswerId !== null || this.listAnswersToQuestion(id).some(({ score }) => score > 0);
  }

  countQuestions(): number {
    return this.#questionIdsByCreation.countUntil(this.#clock.now());
  }

  countTaggedQuestions(tag: string): number {
    if (this.#mergedTags.has(tag)) return 0;
    return this.#questionIdsByTag.get(tag)?.countUntil(this.#clock.now()) ?? 0;
  }

  listTags(): string[] {
    return [...this.#questionIdsByTag.keys()].filter((tag) => this.countTaggedQuestions(tag) > 0);
  }

  #isFinal({ createdAt }: Question | Answer): boolean {
    return createdAt + FINAL_STATE_AGE <= this.#clock.now();
  }

  #toAnswerSnapshots(answers: Answer[]): PostSnapshot<Answer>[] {
    return answers
      .filter(({ id, questionId }) => !this.#deletedAnswerIds.has(id) && !this.#isQuestionDeleted(questionId))
      .map((answer) => ({
        ...answer,
        score: this.#isFinal(answer) ? answer.score : 0,
        lastActivityAt: answer.createdAt,
      }));
  }

  #isQuestionDeleted(id: number): boolean {
    return this.#overrides.get(id)?.deleted ?? this.#questions.get(id)?.deleted ?? false;
  }

  #addQuestion(question: Question): void {
    const { id, ownerId, ownerName, createdAt, publishedAt } = question;
    this.#questions.set(id, question);
    this.#questionIdsByCreation.add(createdAt, id);
    this.#recordActivity(id, publishedAt);
    for (const tag of question.tags) this.#questionIdsByTag.add(tag, publishedAt, id);
    if (ownerId === null) return;
    this.#questionIdsByOwner.add(ownerId, createdAt, id);
    this.#upsertUser(ownerId, ownerName);
  }

  #addAnswer(answer: Answer): void {
    this.#answersByQuestion.add(answer.questionId, answer.createdAt, answer);
    this.#recordActivity(answer.questionId, answer.createdAt);
    if (answer.ownerId === null) return;
    this.#answersByOwner.add(answer.ownerId, answer.createdAt, answer);
    this.#upsertUser(answer.ownerId, null);
  }

  #recordActivity(questionId: number, timestamp: number): void {
    this.#questionIdsByActivity.add(timestamp, questionId);
    this.#activityTimesByQuestion.add(questionId, timestamp, timestamp);
  }

  #upsertUser(profileId: number, displayName: string | null): void {
    this.users.set(profileId, displayName ?? this.users.get(profileId) ?? `user${profileId}`);
  }
}

interface TimelineEntry<Value> {
  timestamp: number;
  value: Value;
}

/** Values ordered by timestamp. They may be added in any order, and are sorted on the next read. */
class Timeline<Value> {
  readonly #entries: TimelineEntry<Value>[] = [];
  #isSorted = true;

  add(timestamp: number, value: Value): void {
    if (timestamp < (this.#entries.at(-1)?.timestamp ?? timestamp)) this.#isSorted = false;
    this.#entries.push({ timestamp, value });
  }

  /** Returns the number of entries at or before `until`. */
  countUntil(until: number): number {
    if (!this.#isSorted) this.#entries.sort((a, b) => a.timestamp - b.timestamp);
    this.#isSorted = true;
    return findPartitionPoint(this.#entries.length, (index) => this.#entries[index]!.timestamp <= until);
  }

  /** Yields the entries in [`since`, `until`]. */
  *iterateRange(since: number, until: number, order: 'asc' | 'desc' = 'asc'): Generator<TimelineEntry<Value>> {
    const startIndex = this.countUntil(since - 1);
    const endIndex = this.countUntil(until);
    for (let offset = 0; offset < endIndex - startIndex; offset++) {
      yield this.#entries[order === 'asc' ? startIndex + offset : endIndex - 1 - offset]!;
    }
  }
}

class TimelineMap<Key, Value> extends Map<Key, Timeline<Value>> {
  add(key: Key, timestamp: number, value: Value): void {
    this.getOrInsertComputed(key, () => new Timeline()).add(timestamp, value);
  }

  /** Returns the values of `key` in [`since`, `until`], oldest first. */
  listUntil(key: Key, until: number, since = 0): Value[] {
    return Array.from(this.get(key)?.iterateRange(since, until) ?? [], ({ value }) => value);
  }
}
