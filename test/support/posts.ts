import type { Answer, Question } from '../../src/domain/post.ts';

/** The default timestamp in tests: a Monday, 12:00 UTC. */
export const NOON = Date.UTC(2026, 5, 1, 12) / 1000;

export function createQuestion(fields: Partial<Question> & { id: number }): Question {
  const createdAt = fields.createdAt ?? NOON;
  return {
    createdAt,
    publishedAt: createdAt,
    ownerId: 900_000 + fields.id,
    ownerName: `user${900_000 + fields.id}`,
    title: `Question ${fields.id}`,
    tags: [],
    body: '',
    score: 0,
    answerCount: 0,
    acceptedAnswerId: null,
    closedAt: null,
    closedReason: null,
    locked: false,
    deleted: false,
    bounty: 0,
    ...fields,
  };
}

export function createAnswer(fields: Partial<Answer> & { id: number; questionId: number }): Answer {
  return { ownerId: null, createdAt: NOON, score: 0, body: '', ...fields };
}
