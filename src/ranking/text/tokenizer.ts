import { eng, jpn, rus } from 'stopword';
import { htmlToText } from '../../domain/html.ts';

/** Text is truncated to this many characters, which bounds the cost of tokenizing a post. */
const MAX_TEXT_LENGTH = 2000;
const MAX_BODY_TOKENS = 80;
const MAX_TOKEN_LENGTH = 40;

/** Lists of other Latin-script languages are omitted: they contain technical terms such as "os", "com" and "sem". */
const STOP_WORDS = new Set([
  ...eng,
  ...rus,
  ...jpn,
  ...'why when does not no so its will there just need want using use'.split(' '),
]);

const WORD_PATTERN =
  /\.net\b|\p{L}[\p{L}\p{M}\p{N}_]*(?:['’][a-z]{1,2}\b|\.(?:js|net|io)\b|\+\+\d*|#(?!\w))?|\d+\p{L}[\p{L}\p{N}]*/gu;
const CONTRACTION_PATTERN = /(?:\w+n['’]t|['’]\w+)$/;
const UNSPACED_SCRIPT_PATTERN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;
const ONE_LETTER_NAMES = new Set(['c', 'r']);

const segmenter = new Intl.Segmenter('und', { granularity: 'word' });

/** Returns the lower-case words of `text` without stop words. Names such as c#, c++, .net and node.js are one token. */
export function tokenizeText(text: string): string[] {
  const words: string[] = [];
  for (const match of text.slice(0, MAX_TEXT_LENGTH).normalize('NFKC').toLowerCase().match(WORD_PATTERN) ?? []) {
    if (UNSPACED_SCRIPT_PATTERN.test(match)) {
      for (const { segment, isWordLike } of segmenter.segment(match)) if (isWordLike) words.push(segment);
    } else {
      const word = match.replace(CONTRACTION_PATTERN, '');
      if (word.length > 1 || ONE_LETTER_NAMES.has(word)) words.push(word);
    }
  }
  return words.filter((word) => word.length <= MAX_TOKEN_LENGTH && !STOP_WORDS.has(word));
}

/** Returns the first `MAX_BODY_TOKENS` tokens of `html`, excluding code blocks and including inline code. */
export function tokenizeBody(html: string): string[] {
  if (html === '') return [];
  return tokenizeText(htmlToText(html.slice(0, MAX_TEXT_LENGTH), { codeBlocks: false })).slice(0, MAX_BODY_TOKENS);
}

/** Maps terms to ids. A term's id is its index in `terms`. */
export class Vocabulary {
  readonly #ids: Map<string, number>;
  readonly terms: readonly string[];

  constructor(terms: readonly string[]) {
    this.terms = terms;
    this.#ids = new Map(terms.map((term, id) => [term, id]));
  }

  get size(): number {
    return this.terms.length;
  }

  getId(term: string): number | undefined {
    return this.#ids.get(term);
  }

  /** Returns the ids of `terms`, omitting those that are out of vocabulary. */
  encode(terms: readonly string[]): number[] {
    return terms.map((term) => this.#ids.get(term)).filter((id) => id !== undefined);
  }
}

/** Returns up to `limit` terms that occur in at least `minDocumentCount` documents, most frequent first. */
export function findFrequentTerms(
  documents: Iterable<readonly string[]>,
  minDocumentCount: number,
  limit: number,
): string[] {
  const counts = new Map<string, number>();
  for (const terms of documents) for (const term of new Set(terms)) counts.set(term, (counts.get(term) ?? 0) + 1);
  return [...counts]
    .filter(([, count]) => count >= minDocumentCount)
    .sort((a, b) => b[1] - a[1])
    .slice(0, limit)
    .map(([term]) => term);
}
