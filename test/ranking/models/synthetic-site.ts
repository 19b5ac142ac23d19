import { DAY, HOUR } from '../../../src/core/time.ts';
import { Random } from '../../../src/ranking/random.ts';
import { createAnswer, createQuestion, NOON } from '../../support/posts.ts';

export const TOPICS = [
  { tags: ['python', 'pandas', 'numpy', 'matplotlib'], words: ['dataframe', 'column', 'array', 'plot', 'index'] },
  { tags: ['postgresql', 'sql', 'database', 'joins'], words: ['query', 'table', 'schema', 'vacuum', 'trigger'] },
  { tags: ['css', 'html', 'flexbox', 'layout'], words: ['margin', 'centre', 'border', 'font', 'hover'] },
];

/** Question i is on topic `i % 3`. Users 1 to 12 each answer topic `id % 3`, with a score proportional to their id. */
export function createSyntheticSite(questionCount, { answersPerQuestion = 1, interval = HOUR } = {}) {
  const random = new Random(7);
  const sampleItems = (items, count) => random.shuffle([...items]).slice(0, count);
  const questions = [];
  const answers = [];
  for (let id = 1; id <= questionCount; id++) {
    const { tags, words } = TOPICS[id % 3];
    const createdAt = NOON - DAY - (questionCount - id) * interval;
    questions.push(
      createQuestion({
        id,
        createdAt,
        tags: sampleItems(tags, 2),
        title: `Problem with ${sampleItems(words, 3).join(' ')}`,
      }),
    );
    for (const ownerId of sampleItems([3, 6, 9, 12], answersPerQuestion).map(
      (groupEnd) => groupEnd - ((3 - (id % 3)) % 3),
    )) {
      answers.push(
        createAnswer({ id: 100_000 + answers.length, questionId: id, ownerId, createdAt, score: 5 * ownerId }),
      );
    }
  }
  return { questions, answers };
}
