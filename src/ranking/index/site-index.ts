import { yieldToEventLoop } from '../../core/event-loop.ts';
import type { AskedQuestion } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import type { HighWaterMarks, ProfileSyncState } from '../../store/posts/corpus.ts';
import type { Store } from '../../store/store.ts';
import { RecentQuestionWindow } from './background-corpus.ts';
import { type Interaction, InteractionHistory } from './interaction-history.ts';
import { MAX_BODY_LENGTH, QuestionIndex } from './question-index.ts';

/** Memory limits: the number of the site's newest questions, and of each user's newest posts. */
const WINDOW_SIZE = 60_000;
const MAX_HISTORY_ANSWERS = 1000;
const MAX_HISTORY_QUESTIONS = 100;

/** The in-memory feature store of one site. It holds only the posts created before `until`. */
export class SiteIndex {
  readonly site: Site;
  readonly until: number;
  readonly questions = new QuestionIndex();
  readonly window = new RecentQuestionWindow(this.questions);
  /** Revision counters for cache invalidation, incremented when a question or a profile changes, respectively. */
  questionsRevision = 0;
  profilesRevision = 0;
  readonly #store: Store;
  readonly #importRevision: number;
  readonly #emptyHistory = new InteractionHistory(this.questions, []);
  readonly #histories = new Map<number | null, InteractionHistory>();
  readonly #globalTagFrequencies = new Map<string, number | undefined>();
  readonly #syncStates = new Map<number | null, ProfileSyncState>();
  #syncSequenceNumber = 0;
  #highWaterMarks: HighWaterMarks;

  private constructor(store: Store, site: Site, until: number) {
    this.#store = store;
    this.site = site;
    this.until = until;
    this.#highWaterMarks = store.corpus.getHighWaterMarks();
    this.#importRevision = store.imports.getRevision(site);
  }

  static async load(store: Store, site: Site, until = Number.MAX_SAFE_INTEGER): Promise<SiteIndex> {
    const siteIndex = new SiteIndex(store, site, until);
    await siteIndex.#extendWindow(store.corpus.listNewestQuestionIds(site, until, WINDOW_SIZE).reverse());
    return siteIndex;
  }

  /** Applies the store's changes incrementally. Returns false if there are too many, and the caller must `load` again. */
  async refresh(): Promise<boolean> {
    const { corpus, imports } = this.#store;
    const highWaterMarks = corpus.getHighWaterMarks();
    const added = corpus.listAddedSince(this.site, this.#highWaterMarks, WINDOW_SIZE / 4);
    if (!added || imports.getRevision(this.site) !== this.#importRevision || this.window.size > 1.25 * WINDOW_SIZE) {
      return false;
    }
    this.#highWaterMarks = highWaterMarks;
    for (const profileId of added.owners) this.#invalidateHistory(profileId);
    this.#globalTagFrequencies.clear();
    await this.#extendWindow(added.questionIds);
    return true;
  }

  /** Reindexes the question `id` from the store if both `tags` and its stored tags differ from the indexed ones. */
  reindexIfRetagged({ id, tags }: AskedQuestion): void {
    const docId = this.questions.getDocId(id);
    if (docId === undefined) return;
    const differsFromIndex = (otherTags: readonly string[]): boolean =>
      [...new Set(otherTags)].join() !== this.questions.getTags(docId).join();
    const storedQuestion =
      differsFromIndex(tags) && this.#store.corpus.getIndexableQuestion(this.site, id, this.until, MAX_BODY_LENGTH);
    if (!storedQuestion || !differsFromIndex(storedQuestion.tags)) return;
    this.questions.add(storedQuestion);
    this.window.invalidateCorpora();
    this.questionsRevision++;
    for (const [profileId, { docIds }] of this.#histories) {
      if (docIds.includes(docId)) this.#invalidateHistory(profileId);
    }
  }

  getCachedHistory(profileId: number | null): InteractionHistory | undefined {
    return profileId === null ? this.#emptyHistory : this.#histories.get(profileId);
  }

  /** On a cache miss, loads the history from the store and indexes its questions. */
  getHistory(profileId: number | null): InteractionHistory {
    return this.getCachedHistory(profileId) ?? this.#loadHistory(profileId!);
  }

  /** Returns the timestamp up to which all answers of `profileId` were fetched from the API; 0 if none were. */
  getFetchedUntil(profileId: number | null): number {
    return Math.min(this.#syncStates.get(profileId)?.knownUntil ?? 0, this.until);
  }

  /** Returns the timestamp from which the history has every answer of `profileId`; 0 if it is complete. */
  getHistoryCompleteSince(profileId: number | null): number {
    const history = this.getHistory(profileId);
    const answerTimestamps = history.timestamps.filter((_, index) => history.isAnswer(index));
    const fetchedSince = this.#syncStates.get(profileId)?.knownSince ?? Number.POSITIVE_INFINITY;
    return Math.max(fetchedSince, answerTimestamps.length < MAX_HISTORY_ANSWERS ? 0 : answerTimestamps[0]!);
  }

  /** Counts the imported answers that the question's owner wrote before `createdAt`. */
  countAskerAnswers({ ownerId, createdAt }: AskedQuestion): number {
    if (ownerId === null) return 0;
    return this.#store.corpus.countImportedAnswers(this.site, ownerId, Math.min(createdAt, this.until));
  }

  /** Returns the fraction of all the site's questions that have `tag`, from the API's totals, if those are stored. */
  getGlobalTagFrequency(tag: string): number | undefined {
    return this.#globalTagFrequencies.getOrInsertComputed(tag, () =>
      this.#store.corpus.getGlobalTagFrequency(this.site, tag),
    );
  }

  async #extendWindow(questionIds: readonly number[]): Promise<void> {
    const coverage = this.#store.corpus.listCoverage(this.site);
    const indexedIds: number[] = [];
    for (const id of questionIds) {
      if (this.#ensureIndexed(id) !== undefined) indexedIds.push(id);
      await yieldToEventLoop();
    }
    if (this.window.addQuestions(indexedIds, coverage)) this.questionsRevision++;
    this.#refreshSyncStates();
  }

  #invalidateHistory(profileId: number | null): void {
    if (this.#histories.delete(profileId)) this.profilesRevision++;
  }

  /** Returns the doc id of `questionId`, or undefined if the question is not stored. */
  #ensureIndexed(questionId: number): number | undefined {
    const docId = this.questions.getDocId(questionId);
    if (docId !== undefined) return docId;
    const question = this.#store.corpus.getIndexableQuestion(this.site, questionId, this.until, MAX_BODY_LENGTH);
    if (!question) return undefined;
    this.questionsRevision++;
    return this.questions.add(question);
  }

  #loadHistory(profileId: number): InteractionHistory {
    const interactions = this.#store.corpus
      .listInteractions(this.site, profileId, this.until, MAX_HISTORY_ANSWERS, MAX_HISTORY_QUESTIONS)
      .map(
        ({ questionId, timestamp, isAnswer }): Interaction => ({
          docId: this.#ensureIndexed(questionId)!,
          timestamp,
          isAnswer,
        }),
      )
      // Another process may delete a question between the two queries.
      .filter(({ docId }) => docId !== undefined);
    const history = new InteractionHistory(this.questions, interactions);
    this.#histories.set(profileId, history);
    return history;
  }

  #refreshSyncStates(): void {
    const { sequenceNumber, changed, remaining } = this.#store.corpus.listHistoryChanges(
      this.site,
      this.#syncSequenceNumber,
    );
    const erasedIds = remaining ? new Set(this.#syncStates.keys()).difference(remaining) : new Set<number>();
    for (const profileId of erasedIds) {
      this.#syncStates.delete(profileId);
      this.#invalidateHistory(profileId);
    }
    for (const state of changed) {
      if (state.revision !== this.#syncStates.get(state.profileId)?.revision) this.#invalidateHistory(state.profileId);
      this.#syncStates.set(state.profileId, state);
    }
    if (erasedIds.size + changed.length > 0) this.profilesRevision++;
    this.#syncSequenceNumber = sequenceNumber;
  }
}
