import { DAY } from '../../core/time.ts';
import { htmlToText } from '../../domain/html.ts';
import type { AskedQuestion } from '../../domain/post.ts';
import type { IndexableQuestion } from '../../store/posts/corpus.ts';
import { tokenizeText } from '../text/tokenizer.ts';

/** The half-life of a post's long-term weight, in seconds. */
export const LONG_TERM_HALF_LIFE = 365 * DAY;
/** The timestamp at which a document's weight is 1. */
const WEIGHT_EPOCH = 1_600_000_000;
/** The number of characters of a body that are indexed. */
export const MAX_BODY_LENGTH = 2000;
const MAX_TITLE_TERMS = 16;
const MAX_BODY_TERMS = 32;
const MAX_STEM_LENGTH = 7;

/** Numeric attributes of a question that are independent of its topic. NaN is a missing value. */
const ATTRIBUTES = {
  /** User ids and post ids both increase over time, so their ratio is highest for new accounts. */
  askerAccountRecency: ({ ownerId, id }) => (ownerId === null ? Number.NaN : ownerId / Math.max(id, 1)),
  tagCount: ({ tags }) => tags.length,
  titleLength: ({ title }) => Math.log(title.length + 10),
  hasNotation: ({ title }) => Number(/[$`_=]|\w\(/.test(title)),
  hasQuestionMark: ({ title }) => Number(title.includes('?')),
  isConceptual: ({ title }) => Number(/^(why|what|is|are|can|could|does|do|would|will|if|should)\b/i.test(title)),
  bodyLength: ({ body }) => (body ? Math.log(Math.min(body.length, MAX_BODY_LENGTH) + 100) : Number.NaN),
} satisfies Record<string, (question: AskedQuestion) => number>;

export type AttributeName = keyof typeof ATTRIBUTES;
export const ATTRIBUTE_NAMES = Object.keys(ATTRIBUTES) as AttributeName[];

/** Returns the attribute values of `question`, in the order of `ATTRIBUTE_NAMES`. */
export function extractAttributes(question: AskedQuestion): number[] {
  return Object.values(ATTRIBUTES).map((extract) => extract(question));
}

/** Returns the 30-bit FNV-1a hash of `word`, stemmed by dropping a plural "s" and truncating. */
function hashStem(word: string): number {
  const length = Math.min(word.length - Number(word.length > 3 && word.endsWith('s')), MAX_STEM_LENGTH);
  let hash = 0x811c9dc5;
  for (let index = 0; index < length; index++) hash = Math.imul(hash ^ word.charCodeAt(index), 0x01000193);
  return hash >>> 2;
}

/** Returns hashed terms: the first distinct ones of the title, and the most frequent ones of title and body together. */
export function extractTerms({ title, body }: AskedQuestion): { title: number[]; body: number[] } {
  const titleTerms = tokenizeText(title).map(hashStem);
  const counts = new Map<number, number>();
  if (body) {
    const bodyTerms = tokenizeText(htmlToText(body.slice(0, MAX_BODY_LENGTH))).map(hashStem);
    for (const term of [...titleTerms, ...bodyTerms]) counts.set(term, (counts.get(term) ?? 0) + 1);
  }
  return {
    title: [...new Set(titleTerms)].slice(0, MAX_TITLE_TERMS),
    body: [...counts.keys()].sort((a, b) => counts.get(b)! - counts.get(a)!).slice(0, MAX_BODY_TERMS),
  };
}

/** Posting lists in one shared typed array, so that a rare term costs a few bytes and a scan is sequential. */
class PostingLists<Term> {
  readonly #listIds = new Map<Term, number>();
  readonly #offsets: number[] = [];
  readonly #lengths: number[] = [];
  #arena = new Int32Array(1024);
  #allocatedLength = 0;

  add(term: Term, docId: number): void {
    const listId = this.#listIds.getOrInsert(term, this.#listIds.size);
    const length = this.#lengths[listId] ?? 0;
    // Capacities are powers of two, so a list is full if its length is 0 or a power of two.
    if ((length & (length - 1)) === 0) this.#reallocate(listId, length, Math.max(1, 2 * length));
    this.#arena[this.#offsets[listId]! + length] = docId;
    this.#lengths[listId] = length + 1;
  }

  /** Returns the ascending doc ids of `term`, as a view that is valid until the next `add`. */
  get(term: Term): Int32Array {
    const listId = this.#listIds.get(term);
    if (listId === undefined) return this.#arena.subarray(0, 0);
    return this.#arena.subarray(this.#offsets[listId], this.#offsets[listId]! + this.#lengths[listId]!);
  }

  #reallocate(listId: number, length: number, capacity: number): void {
    if (this.#allocatedLength + capacity > this.#arena.length) {
      const arena = new Int32Array(Math.ceil(1.5 * (this.#allocatedLength + capacity)));
      arena.set(this.#arena);
      this.#arena = arena;
    }
    const offset = this.#offsets[listId] ?? 0;
    this.#arena.copyWithin(this.#allocatedLength, offset, offset + length);
    this.#offsets[listId] = this.#allocatedLength;
    this.#allocatedLength += capacity;
  }
}

/** An append-only inverted index of questions by tag, term and asker, with columns indexed by doc id. */
export class QuestionIndex {
  readonly questionIds: number[] = [];
  /** Creation times. Infinity marks a tombstone, which every "created before" filter then excludes. */
  readonly timestamps: number[] = [];
  /** Forward-decay recency weights, which are meaningful only as ratios. */
  readonly weights: number[] = [];
  readonly isImported: boolean[] = [];
  /** Answers within `ANSWER_WINDOW` of the question; NaN if not all of its answers are stored. */
  readonly answerCounts: number[] = [];
  /** Length normalization by field: 1 / √(term count). */
  readonly norms = { tags: [] as number[], title: [] as number[], body: [] as number[] };
  /** Row-major, with `ATTRIBUTE_NAMES.length` values per document. */
  readonly attributes: number[] = [];
  readonly byTag = new PostingLists<string>();
  readonly byTitleTerm = new PostingLists<number>();
  readonly byBodyTerm = new PostingLists<number>();
  readonly byAsker = new PostingLists<number>();
  /** Space-separated, which takes less memory than an array per document. */
  readonly #tags: string[] = [];
  readonly #docIds = new Map<number, number>();

  get size(): number {
    return this.questionIds.length;
  }

  getDocId(questionId: number): number | undefined {
    return this.#docIds.get(questionId);
  }

  getTags(docId: number): string[] {
    const tags = this.#tags[docId];
    return tags ? tags.split(' ') : [];
  }

  /** Indexes `question` and returns its doc id. An earlier document of the same question becomes a tombstone. */
  add(question: IndexableQuestion): number {
    const docId = this.size;
    const previousDocId = this.#docIds.get(question.id);
    if (previousDocId !== undefined) this.timestamps[previousDocId] = Number.POSITIVE_INFINITY;
    this.#docIds.set(question.id, docId);

    const terms = { tags: [...new Set(question.tags)], ...extractTerms(question) };
    for (const tag of terms.tags) this.byTag.add(tag, docId);
    for (const term of terms.title) this.byTitleTerm.add(term, docId);
    for (const term of terms.body) this.byBodyTerm.add(term, docId);
    if (question.ownerId !== null) this.byAsker.add(question.ownerId, docId);
    for (const field of ['tags', 'title', 'body'] as const) {
      this.norms[field].push(1 / Math.sqrt(terms[field].length || 1));
    }
    this.questionIds.push(question.id);
    this.timestamps.push(question.createdAt);
    this.weights.push(2 ** ((question.createdAt - WEIGHT_EPOCH) / LONG_TERM_HALF_LIFE));
    this.isImported.push(question.imported);
    this.answerCounts.push(question.imported ? question.earlyAnswerCount : Number.NaN);
    this.attributes.push(...extractAttributes(question));
    this.#tags.push(terms.tags.join(' '));
    return docId;
  }
}
