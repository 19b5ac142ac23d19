/** The fields of a question that exist at creation time. A model may use only these. */
export interface AskedQuestion {
  id: number;
  createdAt: number;
  /** The asker's profile id; null if the account is deleted. */
  ownerId: number | null;
  /** Plain text, with HTML entities decoded. */
  title: string;
  tags: readonly string[];
  /** HTML; empty if the data source omits bodies. */
  body: string;
}

export interface Question extends AskedQuestion {
  /** When the question appeared on this site: its migration time, or else `createdAt`. */
  publishedAt: number;
  ownerName: string | null;
  score: number;
  answerCount: number;
  acceptedAnswerId: number | null;
  closedAt: number | null;
  closedReason: string | null;
  locked: boolean;
  deleted: boolean;
  /** The amount of the open bounty, or 0. */
  bounty: number;
}

export interface Answer {
  id: number;
  questionId: number;
  ownerId: number | null;
  createdAt: number;
  score: number;
  /** HTML; empty if the data source omits bodies. */
  body: string;
}

export type Post = { type: 'question'; question: Question } | { type: 'answer'; answer: Answer };

export type QuestionState = 'open' | 'accepted' | 'closed' | 'locked' | 'deleted';

export function getQuestionState(question: Question): QuestionState {
  if (question.deleted) return 'deleted';
  if (question.closedAt !== null) return 'closed';
  if (question.locked) return 'locked';
  return question.acceptedAnswerId === null ? 'open' : 'accepted';
}
