import { extractKeywords } from '../../text/textrank.ts';
import { findFrequentTerms, tokenizeBody, tokenizeText, Vocabulary } from '../../text/tokenizer.ts';
import type { QuestionText, UserPosts } from '../expert-model.ts';

/** A question is encoded as a fixed number of slots, each holding one feature id: tags first, then words. */
export const TAG_SLOT_COUNT = 5;
const WORD_SLOT_COUNT = 8;
export const SLOT_COUNT = TAG_SLOT_COUNT + WORD_SLOT_COUNT;

/** The feature ids of unused slots. */
const TAG_PADDING_ID = 0;
export const WORD_PADDING_ID = 1;

const MAX_TAGS = 4000;
const MAX_WORDS = 6000;
const MIN_QUESTIONS_PER_TAG = 2;
const MIN_QUESTIONS_PER_WORD = 5;
/** Word frequencies are counted on this many of the newest questions. */
const MAX_COUNTED_QUESTIONS = 50_000;
const USER_KEYWORD_COUNT = 30;
const MAX_KEYWORD_POSTS = 50;

/** The tokenizer never emits brackets, so a tag and a word with the same spelling are distinct features. */
function formatTagTerm(tag: string): string {
  return `[${tag}]`;
}

/** HaFMRank's vocabulary of tags and words. Within each kind, ids are in descending order of frequency. */
export class FeatureVocabulary extends Vocabulary {
  static fromQuestions(questions: readonly QuestionText[]): FeatureVocabulary {
    const tagSets = questions.map(({ tags }) => tags.map(formatTagTerm));
    const documents = questions
      .slice(-MAX_COUNTED_QUESTIONS)
      .map(({ title, body }) => [...tokenizeText(title), ...tokenizeBody(body)]);
    return new FeatureVocabulary([
      '(no tag)',
      '(no word)',
      ...findFrequentTerms(tagSets, MIN_QUESTIONS_PER_TAG, MAX_TAGS),
      ...findFrequentTerms(documents, MIN_QUESTIONS_PER_WORD, MAX_WORDS),
    ]);
  }

  /** Returns the feature ids of each field. An out-of-vocabulary tag is tokenized as part of the title. */
  encodeFields({ title, tags, body }: QuestionText): [tags: number[], title: number[], body: number[]] {
    const unknownTags = tags.filter((tag) => this.getId(formatTagTerm(tag)) === undefined);
    return [
      this.encode(tags.map(formatTagTerm)),
      this.encode(tokenizeText([...unknownTags, title].join(' '))),
      this.encode(tokenizeBody(body)),
    ];
  }

  /** Returns `SLOT_COUNT` feature ids: tags, the rarest title words, then body keywords. Null if all would be padding. */
  encodeFeatures(question: QuestionText): Int32Array | null {
    const [tagIds, titleIds, bodyIds] = this.encodeFields(question);
    const wordIds = new Set(titleIds.toSorted((a, b) => b - a));
    if (wordIds.size < WORD_SLOT_COUNT && bodyIds.length > 0) {
      for (const id of extractKeywords([bodyIds], WORD_SLOT_COUNT)) wordIds.add(id);
    }
    if (tagIds.length + wordIds.size === 0) return null;
    const featureIds = new Int32Array(SLOT_COUNT).fill(TAG_PADDING_ID).fill(WORD_PADDING_ID, TAG_SLOT_COUNT);
    featureIds.set(tagIds.slice(0, TAG_SLOT_COUNT));
    featureIds.set([...wordIds].slice(0, WORD_SLOT_COUNT), TAG_SLOT_COUNT);
    return featureIds;
  }

  /** Returns the feature ids of the top TextRank keywords of a user's newest answers and answered or asked questions. */
  extractUserKeywords({ answered, asked }: Omit<UserPosts, 'asOf'>): number[] {
    const sentences = asked.slice(-MAX_KEYWORD_POSTS).map((question) => this.encodeFields(question).flat());
    for (const { question, answer } of answered.slice(-MAX_KEYWORD_POSTS)) {
      sentences.push(this.encodeFields(question).flat(), this.encode(tokenizeBody(answer.body)));
    }
    return extractKeywords(sentences, USER_KEYWORD_COUNT);
  }
}
