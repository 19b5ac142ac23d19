import { yieldToEventLoop } from '../core/event-loop.ts';
import type { RichText } from '../domain/message.ts';
import type { AskedQuestion } from '../domain/post.ts';
import type { Expert } from '../domain/scoring.ts';
import type { Store } from '../store/store.ts';
import { explainByAblation } from './explanations.ts';
import { type ExpertBatch, ExpertBatchCache, MAX_BATCH_SIZE } from './features/expert-batch.ts';
import { buildFeatureMatrix, FEATURES } from './features/feature-matrix.ts';
import { ModelScorer } from './features/model-scores.ts';
import { PairContext, PairWorkspace } from './features/pair-context.ts';
import { QuestionContext } from './features/question-context.ts';
import { createTagTerm, SimilarityScores } from './features/similarity.ts';
import { hasDistributionShift, predictWithHeuristics } from './heuristics.ts';
import type { SiteIndex } from './index/site-index.ts';
import { MODEL_NAMES, MODELS, type ModelName, type SiteModels } from './models/site-models.ts';
import type { RankingModel } from './ranker.ts';
import { concatVectors } from './vectors.ts';

/** Smaller than `MAX_BATCH_SIZE`, because an explanation queries the database between yields to the event loop. */
const EXPLANATION_BATCH_SIZE = 100;

/** Scores questions with one site's index and one set of models. Serving, evaluation and ranker training all use it. */
export class SiteScorer {
  readonly siteIndex: SiteIndex;
  readonly models: SiteModels | undefined;
  readonly #store: Store;
  readonly #ranker: RankingModel;
  readonly #workspace: PairWorkspace;
  readonly #batchCache: ExpertBatchCache;
  readonly #modelScorer: ModelScorer | undefined;
  /** The last question's context. A call removes it while using it, so that concurrent calls never share its buffers. */
  #cachedContext: QuestionContext | undefined;

  /** Scorers on one thread may share a `workspace`. */
  constructor(
    store: Store,
    siteIndex: SiteIndex,
    models: SiteModels | undefined,
    ranker: RankingModel,
    workspace = new PairWorkspace(),
  ) {
    this.siteIndex = siteIndex;
    this.models = models;
    this.#store = store;
    this.#ranker = ranker;
    this.#workspace = workspace;
    this.#batchCache = new ExpertBatchCache(siteIndex);
    this.#modelScorer = models && new ModelScorer(store.corpus, siteIndex.site, models);
  }

  /** Returns each expert's answer probability, or the score of `model` alone, which is 0 where that model gives none. */
  async score(
    question: AskedQuestion,
    experts: readonly Expert[],
    model: 'default' | ModelName = 'default',
  ): Promise<Float32Array> {
    if (model === 'default') {
      const buffer = new Float32Array(Math.min(experts.length, MAX_BATCH_SIZE) * FEATURES.length);
      const predictBatch = (pairs: PairContext): Promise<Float32Array> =>
        predictWithHeuristics(this.#ranker, pairs, buildFeatureMatrix(pairs, buffer));
      return concatVectors(await this.#mapBatches(question, experts, predictBatch));
    }
    const { toLinearScale } = MODELS[model];
    const batchScores: Float32Array[] = [];
    for (const batch of await this.#getBatches(question, experts)) {
      const scores = (await this.#modelScorer?.score(question, batch, [model]))?.[model];
      batchScores.push(
        scores?.map((score) => (Number.isNaN(score) ? 0 : toLinearScale(score))) ?? new Float32Array(batch.size),
      );
    }
    return concatVectors(batchScores);
  }

  /** Returns the ranker's input matrix, with one row per expert. */
  async computeFeatures(question: AskedQuestion, experts: readonly Expert[]): Promise<Float32Array> {
    return concatVectors(await this.#mapBatches(question, experts, async (pairs) => buildFeatureMatrix(pairs)));
  }

  /** Returns one explanation per expert; null if none applies. */
  async explain(question: AskedQuestion, experts: readonly Expert[]): Promise<(RichText | null)[]> {
    const explanations: (RichText | null)[] = [];
    for (let start = 0; start < experts.length; start += EXPLANATION_BATCH_SIZE) {
      const chunk = experts.slice(start, start + EXPLANATION_BATCH_SIZE);
      const results = await this.#mapBatches(question, chunk, (pairs) =>
        explainByAblation(this.#ranker, pairs, this.#store),
      );
      explanations.push(...results.flat(1));
    }
    return explanations;
  }

  /** Returns the tags of the posts of `profileId`, in descending order of recency-weighted TF-IDF. */
  listTopTags(profileId: number): string[] {
    const { siteIndex } = this;
    const history = siteIndex.getHistory(profileId);
    const weightByTag = new Map<string, number>();
    history.getStats(siteIndex.until).weights.forEach((weight, index) => {
      for (const tag of siteIndex.questions.getTags(history.docIds[index]!)) {
        weightByTag.set(tag, (weightByTag.get(tag) ?? 0) + weight);
      }
    });
    const computeIdf = (tag: string): number =>
      createTagTerm(siteIndex, siteIndex.window.selectCorpus([tag]), tag, siteIndex.until).idf;
    return [...weightByTag]
      .map(([tag, weight]) => ({ tag, tfIdf: weight * computeIdf(tag) }))
      .sort((a, b) => b.tfIdf - a.tfIdf)
      .map(({ tag }) => tag);
  }

  #getBatches(question: AskedQuestion, experts: readonly Expert[]): Promise<ExpertBatch[]> {
    this.siteIndex.reindexIfRetagged(question);
    return this.#batchCache.getBatches(experts, question.createdAt);
  }

  /** Calls `processBatch` for each batch of `experts`. It must not read `pairs` after its first `await`. */
  async #mapBatches<Result>(
    question: AskedQuestion,
    experts: readonly Expert[],
    processBatch: (pairs: PairContext) => Promise<Result>,
  ): Promise<Result[]> {
    if (experts.length === 0) return [];
    // The batches are loaded first, because loading histories adds documents that the context must score.
    const batches = await this.#getBatches(question, experts);
    const context = this.#acquireContext(question, batches);
    const modelScorer = hasDistributionShift(context) ? undefined : this.#modelScorer;
    const results: Result[] = [];
    for (const batch of batches) {
      const modelScores = (await modelScorer?.score(question, batch, MODEL_NAMES)) ?? {};
      results.push(await processBatch(new PairContext(this.#workspace, context, batch, modelScores)));
      await yieldToEventLoop();
    }
    this.#cachedContext = context;
    return results;
  }

  #acquireContext(question: AskedQuestion, batches: readonly ExpertBatch[]): QuestionContext {
    const cached = this.#cachedContext;
    this.#cachedContext = undefined;
    const historyBlocks = batches.map(({ blocks }) => blocks);
    const isSameQuestion =
      cached?.question === question && cached.questionsRevision === this.siteIndex.questionsRevision;
    if (isSameQuestion && historyBlocks.every((blocks) => cached.docIdFilter.includesBlocks(blocks))) return cached;
    const similarity = cached?.similarity ?? new SimilarityScores();
    // A repeated question usually gets further calls, such as one per team, so its new context covers every document.
    return new QuestionContext(
      question,
      this.siteIndex,
      this.models,
      similarity,
      isSameQuestion ? 'all' : historyBlocks,
    );
  }
}
