import { join } from 'node:path';
import { z } from 'zod';
import type { AskedQuestion } from '../../../domain/post.ts';
import { encodeGraph, ModelFile } from '../../../onnx/model-file.ts';
import { Session } from '../../../onnx/session.ts';
import { createInput, createParameter } from '../../../onnx/tensor.ts';
import { TAG_EMBEDDING_SIZE, TagEmbeddings } from '../../embeddings/tag-embeddings.ts';
import { Random } from '../../random.ts';
import type { SitePosts } from '../../site-posts.ts';
import { findFrequentTerms, Vocabulary } from '../../text/tokenizer.ts';
import {
  computeRecencyWeight,
  type ExpertModel,
  type FitOptions,
  getWeightedQuestions,
  selectTrainingHistories,
  type UserPosts,
} from '../expert-model.ts';
import { PMF_MIGRATION } from '../format-1.ts';
import { createRidgeSolver, factorizeMatrix, type SparseRow } from './als.ts';

const FILE_NAME = 'pmf.onnx';
const RANK = 96;
const L2 = 0.01;
const MAX_TAGS = 5000;
const MIN_QUESTIONS_PER_TAG = 2;
const MIN_ANSWERS_PER_USER = 2;
/** Added to a tag's question count, so that one answer under a rare tag does not give a large matrix entry. */
const COUNT_SMOOTHING = 30;
/** Compresses the matrix entries, so that the largest do not dominate the squared loss. */
const ENTRY_EXPONENT = 0.7;
const EXPANSION_NEIGHBOR_COUNT = 2;
/** The question count at which a tag's neighbors get half the weight that those of an unseen tag get. */
const EXPANSION_HALF_WEIGHT_COUNT = 50;

const METADATA_SCHEMA = z.object({ format: z.literal('pmf 2'), tags: z.array(z.string()), l2: z.number().positive() });
type Metadata = z.infer<typeof METADATA_SCHEMA>;

/** Returns the recency-weighted number of training questions with `tag`. */
type TagCounter = (tag: string) => number;

/** Probabilistic matrix factorization of the user–tag matrix, with term expansion by fastText. */
export class Pmf implements ExpertModel {
  readonly version: string;
  readonly dimensions: number;
  readonly tagEmbeddings: TagEmbeddings;
  readonly #countQuestions: TagCounter;
  readonly #solveUserFactors: (row: SparseRow) => Float32Array;
  readonly #file: ModelFile<Metadata>;
  readonly #session: Session<'scores'>;

  private constructor(file: ModelFile<Metadata>, session: Session<'scores'>) {
    const vocabulary = new Vocabulary(file.metadata.tags);
    const tagFactors = file.getWeights('tagFactors');
    const questionCounts = file.getWeights('tagQuestionCounts');
    this.version = file.version;
    this.dimensions = tagFactors.length / vocabulary.size;
    this.tagEmbeddings = new TagEmbeddings(
      vocabulary,
      file.getWeights('tagEmbeddings'),
      file.getWeights('subwordEmbeddings'),
    );
    this.#countQuestions = (tag) => questionCounts[vocabulary.getId(tag) ?? -1] ?? 0;
    this.#solveUserFactors = createRidgeSolver(tagFactors, { rank: this.dimensions, l2: file.metadata.l2 });
    this.#file = file;
    this.#session = session;
  }

  /** Returns null unless two users have `MIN_ANSWERS_PER_USER` answers and two tags have `MIN_QUESTIONS_PER_TAG` questions. */
  static async fit(posts: SitePosts, options: FitOptions): Promise<Pmf | null> {
    const tagSets = posts.questions.map(({ tags }) => tags);
    const vocabulary = new Vocabulary(findFrequentTerms(tagSets, MIN_QUESTIONS_PER_TAG, MAX_TAGS));
    const histories = selectTrainingHistories(posts, MIN_ANSWERS_PER_USER);
    if (vocabulary.size < 2 || histories.length < 2) return null;

    const random = new Random(options.seed);
    const progress = (completedCount: number, totalCount: number): void =>
      options.progress?.('PMF: tag vectors', completedCount, totalCount);
    const embeddings = TagEmbeddings.train(tagSets, vocabulary, { kind: 'fastText', random, progress });
    const asOf = posts.questions.at(-1)!.createdAt;
    const countQuestions = createTagCounter(posts.questions.filter(options.isComplete ?? Boolean), asOf);
    options.progress?.('PMF: factors', 0, 1);
    const rows = histories.map((answered) => buildUserRow({ answered, asked: [], asOf }, embeddings, countQuestions));
    const tagFactors = factorizeMatrix(rows, vocabulary.size, { rank: RANK, l2: L2 }, random);
    options.progress?.('PMF: factors', 1, 1);

    const graph = encodeServingGraph(tagFactors, embeddings, Float32Array.from(vocabulary.terms, countQuestions));
    return Pmf.#fromFile(
      ModelFile.create(graph, METADATA_SCHEMA, { format: 'pmf 2', tags: [...vocabulary.terms], l2: L2 }),
    );
  }

  /** Throws `UserError` if the file in `directory` is corrupt or in an unsupported format. */
  static async load(directory: string): Promise<Pmf> {
    return Pmf.#fromFile(await ModelFile.read(join(directory, FILE_NAME), METADATA_SCHEMA, PMF_MIGRATION));
  }

  static async #fromFile(file: ModelFile<Metadata>): Promise<Pmf> {
    return new Pmf(file, await Session.create(file.bytes));
  }

  save(directory: string): Promise<void> {
    return this.#file.write(join(directory, FILE_NAME));
  }

  async foldIn(posts: UserPosts): Promise<Float32Array | null> {
    const row = buildUserRow(posts, this.tagEmbeddings, this.#countQuestions);
    return row.size > 0 ? this.#solveUserFactors(row) : null;
  }

  /** A score increases with the fraction of questions with `tags` that the expert answers. It can be slightly negative. */
  async score({ tags }: AskedQuestion, embeddings: Float32Array): Promise<Float32Array | null> {
    const weights = expandTags(tags, this.tagEmbeddings, this.#countQuestions);
    if (weights.size === 0) return null;
    const feeds = {
      tagIds: Int32Array.from(weights.keys()),
      tagWeights: Float32Array.from(weights.values()),
      experts: embeddings,
    };
    return (await this.#session.run(feeds)).scores;
  }
}

function addWeight<Key>(weights: Map<Key, number>, key: Key, weight: number): void {
  weights.set(key, (weights.get(key) ?? 0) + weight);
}

function createTagCounter(questions: readonly AskedQuestion[], asOf: number): TagCounter {
  const counts = new Map<string, number>();
  for (const { tags, createdAt } of questions) {
    for (const tag of tags) addWeight(counts, tag, computeRecencyWeight(createdAt, asOf));
  }
  return (tag) => counts.get(tag) ?? 0;
}

/**
 * Returns a user's row of the matrix: by tag id, the recency-weighted fraction of that tag's questions that are in
 * `posts`. An out-of-vocabulary tag is attributed to its nearest neighbor.
 */
function buildUserRow(posts: UserPosts, embeddings: TagEmbeddings, countQuestions: TagCounter): SparseRow {
  const userCounts = new Map<string, number>();
  for (const { question, weight } of getWeightedQuestions(posts)) {
    for (const tag of question.tags) addWeight(userCounts, tag, weight);
  }

  const fractions = new Map<number, number>();
  for (const [tag, userCount] of userCounts) {
    // `userCount` can exceed the training count, because it includes posts from after training.
    const fraction = userCount / (Math.max(countQuestions(tag), userCount) + COUNT_SMOOTHING);
    const tagId = embeddings.vocabulary.getId(tag);
    const nearest = tagId === undefined ? embeddings.findNeighbors(tag)[0] : undefined;
    if (tagId !== undefined) addWeight(fractions, tagId, fraction);
    else if (nearest && nearest.similarity > 0) addWeight(fractions, nearest.tagId, nearest.similarity * fraction);
  }
  return new Map([...fractions].map(([tagId, fraction]) => [tagId, fraction ** ENTRY_EXPONENT]));
}

/**
 * Term expansion: returns weights by tag id for `tags` and their nearest neighbors. A neighbor's weight increases with
 * its similarity, and decreases with the question count of the expanded tag and with the number of `tags`.
 */
function expandTags(
  tags: readonly string[],
  embeddings: TagEmbeddings,
  countQuestions: TagCounter,
): Map<number, number> {
  const weights = new Map<number, number>();
  const baseWeight = 1 / Math.sqrt(tags.length);
  for (const tag of tags) {
    const tagId = embeddings.vocabulary.getId(tag);
    if (tagId !== undefined) addWeight(weights, tagId, baseWeight);
    const expansionWeight =
      EXPANSION_HALF_WEIGHT_COUNT / (EXPANSION_HALF_WEIGHT_COUNT + countQuestions(tag)) / tags.length;
    for (const neighbor of embeddings.findNeighbors(tag).slice(0, EXPANSION_NEIGHBOR_COUNT)) {
      if (neighbor.similarity > 0)
        addWeight(weights, neighbor.tagId, baseWeight * expansionWeight * neighbor.similarity);
    }
  }
  return weights;
}

function encodeServingGraph(
  tagFactors: Float32Array,
  { vocabulary, vectors, subwordEmbeddings }: TagEmbeddings,
  questionCounts: Float32Array,
): Uint8Array {
  const selectedFactors = createParameter('tagFactors', [vocabulary.size, RANK], tagFactors).gather(
    createInput('tagIds', ['tags'], 'int32'),
  );
  const questionFactors = createInput('tagWeights', [1, 'tags']).matMul(selectedFactors);
  const extraParameters = [
    createParameter('tagQuestionCounts', [vocabulary.size], questionCounts),
    createParameter('tagEmbeddings', [vocabulary.size, TAG_EMBEDDING_SIZE], vectors),
    createParameter(
      'subwordEmbeddings',
      [subwordEmbeddings!.length / TAG_EMBEDDING_SIZE, TAG_EMBEDDING_SIZE],
      subwordEmbeddings!,
    ),
  ];
  return encodeGraph(
    { scores: createInput('experts', ['experts', RANK]).matMul(questionFactors.transpose()) },
    { extraParameters },
  );
}
