import { HOUR } from '../../core/time.ts';
import type { AskedQuestion } from '../../domain/post.ts';
import type { BackgroundCorpus, CorpusStatsSnapshot } from '../index/background-corpus.ts';
import { type BlockSet, DocIdFilter } from '../index/doc-id-filter.ts';
import { extractAttributes, extractTerms } from '../index/question-index.ts';
import type { SiteIndex } from '../index/site-index.ts';
import { buildHourKernel, isWeekend, WeightedMean } from '../index/statistics.ts';
import type { SiteModels } from '../models/site-models.ts';
import {
  aggregateNeighbors,
  buildRankKernels,
  createQueryTerm,
  createTagTerm,
  type QueryTerm,
  type SimilarityScores,
  type TagTerm,
  TERM_MASK_BITS,
} from './similarity.ts';

const MAX_TAGS = 6;
const MAX_EXPANSION_TAGS = 6;
/** The weight of an expansion tag in the combined similarity, relative to a tag of the question. */
const EXPANSION_WEIGHT = 0.5;
/** A smaller background corpus gives no neighbors, expansion tags or rank kernels. */
const MIN_CORPUS_SIZE = 50;
const MAX_RECENT_QUESTIONS = 60;
const MAX_Z_SCORE = 5;

/** A tag from pseudo-relevance feedback: the question lacks it, and `neighborFraction` of its neighbors have it. */
export type ExpansionTag = TagTerm & { neighborFraction: number };

/** The values computed once per question and shared by all experts. It is valid until `similarity` is reused. */
export class QuestionContext {
  readonly question: AskedQuestion;
  readonly siteIndex: SiteIndex;
  readonly models: SiteModels | undefined;
  readonly similarity: SimilarityScores;
  /** The value of `siteIndex.questionsRevision` at construction. */
  readonly questionsRevision: number;
  readonly corpus: BackgroundCorpus;
  readonly corpusStats: CorpusStatsSnapshot;
  readonly docIdFilter: DocIdFilter;

  /** In ascending order of document frequency. */
  readonly tags: TagTerm[];
  readonly titleTerms: QueryTerm[];
  readonly asker: QueryTerm;
  readonly expansionTags: ExpansionTag[] = [];
  /** The union of `tags`, `titleTerms`, `asker` and `expansionTags`. Each term has a bit in the term mask. */
  readonly terms: QueryTerm[] = [];
  readonly neighborAnswerCount = new WeightedMean();
  /** Undefined if the corpus is smaller than `MIN_CORPUS_SIZE`. */
  readonly rankKernels: Float32Array | undefined;

  readonly hasGlobalTagFrequencies: boolean;
  readonly importedUntil: number;
  readonly askerAnswerCount: number;
  readonly isWeekend: boolean;
  /** Kernels over the hour of day, centered 30 minutes, 0 minutes and 3 hours after the question. */
  readonly hourKernels: Record<'next' | 'current' | 'later', Float32Array>;
  /** The question's attributes, standardized by `corpusStats` and clipped. */
  readonly attributeZScores: number[];
  readonly #recentDocIds = new Map<string, number[]>();

  /** Similarity is computed for the background corpus and for the documents in `historyBlocks`. */
  constructor(
    question: AskedQuestion,
    siteIndex: SiteIndex,
    models: SiteModels | undefined,
    similarity: SimilarityScores,
    historyBlocks: readonly BlockSet[] | 'all',
  ) {
    const { createdAt } = question;
    const { questions, window } = siteIndex;
    const corpus = window.selectCorpus(question.tags);
    const filter = new DocIdFilter(questions.size, historyBlocks === 'all' ? 'all' : [corpus.blocks, ...historyBlocks]);
    this.question = question;
    this.siteIndex = siteIndex;
    this.models = models;
    this.similarity = similarity;
    this.questionsRevision = siteIndex.questionsRevision;
    this.corpus = corpus;
    this.corpusStats = corpus.getStats(createdAt);
    this.docIdFilter = filter;

    const tags = [...new Set(question.tags)].slice(0, MAX_TAGS);
    const { title, body } = extractTerms(question);
    const createTerm = (docIds: Int32Array): QueryTerm =>
      createQueryTerm(corpus, filter.filterDocIds(docIds), createdAt);
    this.tags = tags
      .map((tag) => this.#assignBit(this.#createTagTerm(tag)))
      .sort((a, b) => a.documentFrequency - b.documentFrequency);
    this.titleTerms = title.map((term) => this.#assignBit(createTerm(questions.byTitleTerm.get(term))));
    this.asker = this.#assignBit(createTerm(questions.byAsker.get(question.ownerId ?? Number.NaN)));
    const bodyTerms = body.map((term) => createTerm(questions.byBodyTerm.get(term)));

    const { norms } = questions;
    similarity.scoreDocuments([this.tags, this.titleTerms, bodyTerms], [norms.tags, norms.title, norms.body], filter);
    similarity.addAuxiliaryTerm(this.asker, 0, norms.tags);
    if (this.corpusStats.documentCount >= MIN_CORPUS_SIZE) {
      const { answerCount, tagFractions } = aggregateNeighbors(similarity, questions, corpus, createdAt);
      this.neighborAnswerCount = answerCount;
      for (const [tag, neighborFraction] of tagFractions
        .filter(([tag]) => !tags.includes(tag))
        .slice(0, MAX_EXPANSION_TAGS)) {
        const term = this.#assignBit({ ...this.#createTagTerm(tag), neighborFraction });
        similarity.addAuxiliaryTerm(term, EXPANSION_WEIGHT * neighborFraction * term.idf, norms.tags);
        this.expansionTags.push(term);
      }
      this.rankKernels = buildRankKernels(similarity, corpus, createdAt);
    }

    this.hasGlobalTagFrequencies = tags.some((tag) => siteIndex.getGlobalTagFrequency(tag) !== undefined);
    this.importedUntil = window.getImportedUntil(createdAt);
    this.askerAnswerCount = siteIndex.countAskerAnswers(question);
    this.isWeekend = isWeekend(createdAt);
    this.hourKernels = {
      next: buildHourKernel(createdAt + HOUR / 2, 0.8),
      current: buildHourKernel(createdAt, 1.7),
      later: buildHourKernel(createdAt + 3 * HOUR, 2),
    };
    this.attributeZScores = extractAttributes(question).map((value, column) => {
      const { mean, standardDeviation } = this.corpusStats.attributes[column]!;
      return Math.max(-MAX_Z_SCORE, Math.min((value - mean) / standardDeviation, MAX_Z_SCORE));
    });
  }

  /** Returns the doc ids of the questions with `tag` that directly precede this one, with no gap in coverage. */
  listRecentDocIds(tag: string): number[] {
    return this.#recentDocIds.getOrInsertComputed(tag, () =>
      this.siteIndex.window.listRecentDocIds(tag, this.question.createdAt, MAX_RECENT_QUESTIONS),
    );
  }

  #createTagTerm(tag: string): TagTerm {
    const docIds = this.docIdFilter.filterDocIds(this.siteIndex.questions.byTag.get(tag));
    return createTagTerm(this.siteIndex, this.corpus, tag, this.question.createdAt, docIds);
  }

  #assignBit<Term extends QueryTerm>(term: Term): Term {
    term.bit = this.terms.push(term);
    if (term.bit >= TERM_MASK_BITS) {
      throw new RangeError(
        `Question ${this.question.id} has ${term.bit} query terms; the bitmask holds ${TERM_MASK_BITS - 1}`,
      );
    }
    return term;
  }
}
