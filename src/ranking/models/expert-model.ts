import type { Progress } from '../../core/progress.ts';
import { DAY } from '../../core/time.ts';
import type { AskedQuestion } from '../../domain/post.ts';
import { type AnsweredQuestion, groupAnswersByExpert, type SitePosts } from '../site-posts.ts';

const RECENCY_HALF_LIFE = 365 * DAY;
/** The weight of a user's own question, relative to a question that they answered. */
const OWN_QUESTION_WEIGHT = 0.5;
const MAX_TRAINING_USERS = 20_000;

/** The input of fold-in: one user's posts, oldest first. Either array may be empty. */
export interface UserPosts {
  answered: readonly AnsweredQuestion[];
  asked: readonly AskedQuestion[];
  /** The timestamp from which recency is measured. */
  asOf: number;
}

/** The fields of a question that the models read. */
export type QuestionText = Pick<AskedQuestion, 'title' | 'tags' | 'body'>;

export interface FitOptions {
  seed: number;
  progress?: Progress;
  /**
   * Returns false for a censored question: one that is stored only because a subscriber answered it. Such a question
   * is never a negative example, and is excluded from tag counts. By default no question is censored.
   */
  isComplete?: (question: AskedQuestion) => boolean;
}

/** A model that stores no users: each expert's embedding is folded in from their posts. Calls may run concurrently. */
export interface ExpertModel {
  /** An embedding is valid only for the version that computed it. */
  readonly version: string;
  /** The length of a user embedding. */
  readonly dimensions: number;
  /** Returns the user's embedding, or null if `posts` has no in-vocabulary feature. */
  foldIn(posts: UserPosts): Promise<Float32Array | null>;
  /** Scores each row of `embeddings` independently. Returns null if `question` has no in-vocabulary feature. */
  score(question: AskedQuestion, embeddings: Float32Array): Promise<Float32Array | null>;
  /** Writes the model's ONNX file into `directory`. */
  save(directory: string): Promise<void>;
}

/** Returns the weight of a post: 1 at or after `asOf`, and halved for each `RECENCY_HALF_LIFE` before it. */
export function computeRecencyWeight(createdAt: number, asOf: number): number {
  return 2 ** (Math.min(createdAt - asOf, 0) / RECENCY_HALF_LIFE);
}

/** Returns a user's positive examples. A question that they answered at `asOf` has weight 1. */
export function getWeightedQuestions({
  answered,
  asked,
  asOf,
}: UserPosts): { question: QuestionText; weight: number }[] {
  return [
    ...answered.map(({ question, answer }) => ({ question, weight: computeRecencyWeight(answer.createdAt, asOf) })),
    ...asked.map((question) => ({
      question,
      weight: OWN_QUESTION_WEIGHT * computeRecencyWeight(question.createdAt, asOf),
    })),
  ];
}

/** Returns the answer histories of the most active users with at least `minAnswerCount` answers, longest first. */
export function selectTrainingHistories(posts: SitePosts, minAnswerCount: number): AnsweredQuestion[][] {
  return [...groupAnswersByExpert(posts).values()]
    .filter(({ length }) => length >= minAnswerCount)
    .sort((a, b) => b.length - a.length)
    .slice(0, MAX_TRAINING_USERS);
}

/** Stacks `embeddings` into a matrix for `model.score`. A null becomes a zero row, whose score must be ignored. */
export function packEmbeddings(model: ExpertModel, embeddings: readonly (Float32Array | null)[]): Float32Array {
  const matrix = new Float32Array(embeddings.length * model.dimensions);
  embeddings.forEach((embedding, row) => {
    if (embedding) matrix.set(embedding, row * model.dimensions);
  });
  return matrix;
}
