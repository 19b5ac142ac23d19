import type { Answer, AskedQuestion, Post } from '../domain/post.ts';

/** One site's posts. Both arrays are sorted by creation time. */
export interface SitePosts {
  questions: readonly AskedQuestion[];
  answers: readonly Answer[];
}

export function compareByCreationTime(
  a: { createdAt: number; id: number },
  b: { createdAt: number; id: number },
): number {
  return a.createdAt - b.createdAt || a.id - b.id;
}

export async function collectPosts(batches: AsyncIterable<Post[]> | Iterable<Post[]>): Promise<SitePosts> {
  const questions: AskedQuestion[] = [];
  const answers: Answer[] = [];
  for await (const batch of batches) {
    for (const post of batch) {
      if (post.type === 'question') questions.push(post.question);
      else answers.push(post.answer);
    }
  }
  return { questions: questions.sort(compareByCreationTime), answers: answers.sort(compareByCreationTime) };
}

/** An answer with its question. `expert` is the answer's owner. */
export interface AnsweredQuestion {
  expert: number;
  answer: Answer;
  question: AskedQuestion;
}

/** Returns false for an anonymous answer, a self-answer, and an answer that predates its question (after a merge). */
function isInterestSignal(answer: Pick<Answer, 'ownerId' | 'createdAt'>, question: AskedQuestion): boolean {
  return answer.ownerId !== null && answer.ownerId !== question.ownerId && answer.createdAt >= question.createdAt;
}

/** Groups the answers that indicate interest by their owner's id, oldest first. */
export function groupAnswersByExpert({ questions, answers }: SitePosts): Map<number, AnsweredQuestion[]> {
  const questionsById = new Map(questions.map((question) => [question.id, question]));
  const answersByExpert = new Map<number, AnsweredQuestion[]>();
  for (const answer of answers) {
    const question = questionsById.get(answer.questionId);
    if (!question || !isInterestSignal(answer, question)) continue;
    const expert = answer.ownerId!;
    answersByExpert.getOrInsert(expert, []).push({ expert, answer, question });
  }
  return answersByExpert;
}

export function filterPostsBefore({ questions, answers }: SitePosts, timestamp: number): SitePosts {
  return {
    questions: questions.filter(({ createdAt }) => createdAt < timestamp),
    answers: answers.filter(({ createdAt }) => createdAt < timestamp),
  };
}

/** Returns the number of `questions` with each tag, in descending order. */
export function countTags(questions: readonly AskedQuestion[]): [tag: string, count: number][] {
  const counts = new Map<string, number>();
  for (const { tags } of questions) for (const tag of tags) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}
