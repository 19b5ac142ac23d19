import { yieldToEventLoop } from '../../core/event-loop.ts';
import type { AskedQuestion } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import type { Corpus } from '../../store/posts/corpus.ts';
import type { InteractionHistory } from '../index/interaction-history.ts';
import { packEmbeddings } from '../models/expert-model.ts';
import { MODEL_NAMES, type ModelName, type SiteModels } from '../models/site-models.ts';
import type { ExpertBatch, ExpertSnapshot } from './expert-batch.ts';

/** Fold-in reads this many of a user's newest posts, and this many characters of each body. */
const FOLD_IN_LIMITS = { answerCount: 300, questionCount: 30, maxBodyLength: 2000 };

/** One user's embedding by model, from their first `postCount` posts. Null if those have no in-vocabulary feature. */
type UserEmbeddings = Partial<Record<ModelName, Float32Array | null>> & { postCount: number };
/** A batch's embedding matrix by model, with the indices of the experts that have no embedding. Absent if none has one. */
type BatchEmbeddings = Partial<Record<ModelName, { matrix: Float32Array; missingIndices: number[] }>>;

/** By model, one score per expert of a batch; NaN for an expert with no embedding. */
export type ModelScores = Partial<Record<ModelName, Float32Array>>;

/** Scores batches with PMF and HaFMRank. User embeddings are folded in on demand, and cached until the history changes. */
export class ModelScorer {
  /** At most two entries per history: the one with the highest `postCount`, and one for rescoring older questions. */
  readonly #userEmbeddings = new WeakMap<InteractionHistory, UserEmbeddings[]>();
  readonly #batchEmbeddings = new WeakMap<ExpertBatch, BatchEmbeddings>();
  readonly #corpus: Corpus;
  readonly #site: Site;
  readonly #models: SiteModels;

  constructor(corpus: Corpus, site: Site, models: SiteModels) {
    this.#corpus = corpus;
    this.#site = site;
    this.#models = models;
  }

  /** Omits a model that is not loaded, or for which `question` or the whole `batch` is out of vocabulary. */
  async score(question: AskedQuestion, batch: ExpertBatch, modelNames: readonly ModelName[]): Promise<ModelScores> {
    const embeddings = this.#batchEmbeddings.get(batch) ?? (await this.#embedBatch(batch));
    const scoresByModel: ModelScores = {};
    for (const name of modelNames) {
      const scores = embeddings[name] && (await this.#models[name]!.score(question, embeddings[name].matrix));
      if (!scores) continue;
      for (const index of embeddings[name]!.missingIndices) scores[index] = Number.NaN;
      scoresByModel[name] = scores;
    }
    return scoresByModel;
  }

  async #embedBatch(batch: ExpertBatch): Promise<BatchEmbeddings> {
    const users: UserEmbeddings[] = [];
    for (const expert of batch.experts) {
      const cached = this.#userEmbeddings
        .get(expert.history)
        ?.find(({ postCount }) => postCount === expert.stats.postCount);
      users.push(cached ?? (await this.#foldIn(expert)));
    }
    const embeddings: BatchEmbeddings = {};
    for (const name of MODEL_NAMES) {
      const vectors = users.map((user) => user[name] ?? null);
      const missingIndices = [...vectors.keys()].filter((index) => !vectors[index]);
      if (missingIndices.length < batch.size) {
        embeddings[name] = { matrix: packEmbeddings(this.#models[name]!, vectors), missingIndices };
      }
    }
    this.#batchEmbeddings.set(batch, embeddings);
    return embeddings;
  }

  async #foldIn({ profileId, history, stats: { postCount, lastPostAt } }: ExpertSnapshot): Promise<UserEmbeddings> {
    const embeddings: UserEmbeddings = { postCount };
    if (profileId === null || postCount === 0) return embeddings;
    const posts = this.#corpus.getUserPosts(this.#site, profileId, lastPostAt + 1, FOLD_IN_LIMITS);
    const answered = posts.answered.map((post) => ({ ...post, expert: profileId }));
    for (const name of MODEL_NAMES) {
      embeddings[name] = await this.#models[name]?.foldIn({ answered, asked: posts.asked, asOf: lastPostAt });
    }
    const [longestHistoryEntry] = this.#userEmbeddings.get(history)?.sort((a, b) => b.postCount - a.postCount) ?? [];
    this.#userEmbeddings.set(history, longestHistoryEntry ? [longestHistoryEntry, embeddings] : [embeddings]);
    await yieldToEventLoop();
    return embeddings;
  }
}
