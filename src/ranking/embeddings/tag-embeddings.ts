import { LRUCache } from 'lru-cache';
import type { Random } from '../random.ts';
import type { Vocabulary } from '../text/tokenizer.ts';
import { dot, getRow, normalizeVector } from '../vectors.ts';
import { embedSubwords, listSubwords, trainFastText, trainWord2vec } from './skip-gram.ts';

export const TAG_EMBEDDING_SIZE = 32;
const BUCKET_COUNT = 2 ** 13;
const MAX_NEIGHBORS = 4;
/** The number of epochs is chosen to train on this many sentences, up to `MAX_EPOCHS`. */
const TARGET_SENTENCE_COUNT = 500_000;
const MAX_EPOCHS = 100;
/** An out-of-vocabulary tag is embedded only if this fraction of its subwords occur in the vocabulary's tags. */
const MIN_SUBWORD_COVERAGE = 0.25;

interface TrainOptions {
  kind: 'Word2vec' | 'fastText';
  random: Random;
  progress?: (completedCount: number, totalCount: number) => void;
}

interface Neighbor {
  tagId: number;
  /** The cosine similarity. */
  similarity: number;
}

/** Tag embeddings learned from the co-occurrence of tags on questions. */
export class TagEmbeddings {
  readonly vocabulary: Vocabulary;
  /** One unit-length row per tag. */
  readonly vectors: Float32Array;
  /** Null for Word2vec, which cannot embed out-of-vocabulary tags. */
  readonly subwordEmbeddings: Float32Array | null;
  readonly #neighborCache = new LRUCache<string, Neighbor[]>({ max: 20_000 });
  #knownSubwords: Set<string> | undefined;

  constructor(vocabulary: Vocabulary, vectors: Float32Array, subwordEmbeddings: Float32Array | null) {
    this.vocabulary = vocabulary;
    this.vectors = vectors;
    this.subwordEmbeddings = subwordEmbeddings;
  }

  /** Each of `tagSets` holds one question's tags, and is shuffled into one training sentence. */
  static train(
    tagSets: readonly (readonly string[])[],
    vocabulary: Vocabulary,
    { kind, random, progress }: TrainOptions,
  ): TagEmbeddings {
    const sentences = tagSets.map((tags) => random.shuffle(vocabulary.encode(tags)));
    const epochs = Math.min(Math.ceil(TARGET_SENTENCE_COUNT / sentences.length), MAX_EPOCHS);
    const options = { random, progress, dimensions: TAG_EMBEDDING_SIZE, window: 5, epochs, learningRate: 0.05 };
    const { termEmbeddings, subwordEmbeddings } =
      kind === 'fastText'
        ? trainFastText(sentences, vocabulary.terms, { ...options, bucketCount: BUCKET_COUNT })
        : { termEmbeddings: trainWord2vec(sentences, vocabulary.size, options), subwordEmbeddings: null };
    for (let tagId = 0; tagId < vocabulary.size; tagId++)
      normalizeVector(getRow(termEmbeddings, tagId, TAG_EMBEDDING_SIZE));
    return new TagEmbeddings(vocabulary, termEmbeddings, subwordEmbeddings);
  }

  /** Returns up to `MAX_NEIGHBORS` other tags of the vocabulary, most similar first; none if `tag` has no embedding. */
  findNeighbors(tag: string): readonly Neighbor[] {
    const neighbors = this.#neighborCache.get(tag) ?? this.#searchNeighbors(tag);
    this.#neighborCache.set(tag, neighbors);
    return neighbors;
  }

  #searchNeighbors(tag: string): Neighbor[] {
    const embedding = this.#embedTag(tag);
    if (!embedding) return [];
    const neighbors: Neighbor[] = [];
    this.vocabulary.terms.forEach((candidate, tagId) => {
      const similarity = dot(embedding, getRow(this.vectors, tagId, TAG_EMBEDDING_SIZE));
      if (candidate === tag || similarity <= (neighbors[MAX_NEIGHBORS - 1]?.similarity ?? -1)) return;
      neighbors.push({ tagId, similarity });
      neighbors.sort((a, b) => b.similarity - a.similarity).splice(MAX_NEIGHBORS);
    });
    return neighbors;
  }

  /** Returns a unit vector, or null if `tag` is out of vocabulary and cannot be embedded from its subwords. */
  #embedTag(tag: string): Float32Array | null {
    const tagId = this.vocabulary.getId(tag);
    if (tagId !== undefined) return getRow(this.vectors, tagId, TAG_EMBEDDING_SIZE);
    if (!this.subwordEmbeddings || !this.#hasSubwordCoverage(tag)) return null;
    return normalizeVector(embedSubwords(tag, this.subwordEmbeddings, TAG_EMBEDDING_SIZE));
  }

  #hasSubwordCoverage(tag: string): boolean {
    this.#knownSubwords ??= new Set(this.vocabulary.terms.flatMap(listSubwords));
    const subwords = listSubwords(tag);
    return (
      subwords.filter((subword) => this.#knownSubwords!.has(subword)).length >= MIN_SUBWORD_COVERAGE * subwords.length
    );
  }
}
