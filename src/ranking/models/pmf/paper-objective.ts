import { Adam } from '../../../onnx/training.ts';
import type { TagEmbeddings } from '../../embeddings/tag-embeddings.ts';
import type { Random } from '../../random.ts';
import type { AnsweredQuestion } from '../../site-posts.ts';
import { Vocabulary } from '../../text/tokenizer.ts';
import { addScaled, averageRows, dot, getRow } from '../../vectors.ts';

const RANK = 10;
const ITERATION_COUNT = 500;
const LEARNING_RATE = 0.03;
const L2 = 10;
const MIN_MERGE_SIMILARITY = 0.8;

/** Returns one score per expert for a question with `tags`. */
export type TagScorer = (tags: readonly string[]) => Float32Array;

/**
 * Fits PMF as published. An entry is the mean vote score of a user's answers under a tag, and only observed entries
 * are fitted. A question's score is the mean of its tags' predicted entries. `mapTag` is first applied to every tag.
 */
export function fitPaperPmf(
  histories: readonly (readonly AnsweredQuestion[])[],
  random: Random,
  mapTag = (tag: string): string => tag,
): TagScorer {
  const meanVotes = histories.map((answered) => {
    const votes = new Map<string, { sum: number; count: number }>();
    for (const { question, answer } of answered) {
      for (const tag of new Set(question.tags.map(mapTag))) {
        const { sum, count } = votes.get(tag) ?? { sum: 0, count: 0 };
        votes.set(tag, { sum: sum + answer.score, count: count + 1 });
      }
    }
    return [...votes].map(([tag, { sum, count }]) => ({ tag, value: sum / count }));
  });
  const tags = new Vocabulary([...new Set(meanVotes.flat().map(({ tag }) => tag))]);

  // `factors` concatenates the user matrix U and the tag matrix V.
  const factors = random.uniform((histories.length + tags.size) * RANK, 0.1);
  const entries = meanVotes.flatMap((row, user) =>
    row.map(({ tag, value }) => ({
      userOffset: user * RANK,
      tagOffset: (histories.length + tags.getId(tag)!) * RANK,
      value,
    })),
  );
  const optimizer = new Adam(factors);
  for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
    const gradient = new Float32Array(factors.length);
    addScaled(gradient, factors, L2);
    for (const { userOffset, tagOffset, value } of entries) {
      let error = -value;
      for (let factor = 0; factor < RANK; factor++)
        error += factors[userOffset + factor]! * factors[tagOffset + factor]!;
      for (let factor = 0; factor < RANK; factor++) {
        gradient[userOffset + factor]! += error * factors[tagOffset + factor]!;
        gradient[tagOffset + factor]! += error * factors[userOffset + factor]!;
      }
    }
    optimizer.step(gradient, LEARNING_RATE);
  }

  const tagFactors = factors.subarray(histories.length * RANK);
  return (questionTags) => {
    const question = averageRows(tagFactors, RANK, tags.encode(questionTags.map(mapTag)));
    return Float32Array.from(histories, (_, user) => dot(question, getRow(factors, user, RANK)));
  };
}

/** The paper's term expansion: returns `tags` with the `count` nearest neighbors of each, unweighted. */
export function expandWithNeighbors(tags: readonly string[], embeddings: TagEmbeddings, count: number): string[] {
  const listNeighbors = (tag: string): string[] =>
    embeddings
      .findNeighbors(tag)
      .slice(0, count)
      .map((neighbor) => embeddings.vocabulary.terms[neighbor.tagId]!);
  return tags.flatMap((tag) => [tag, ...listNeighbors(tag)]);
}

/** The paper's tag merging: returns the nearest more frequent tag with at least `MIN_MERGE_SIMILARITY`, or else `tag`. */
export function mergeTag(tag: string, embeddings: TagEmbeddings): string {
  // Ids are in descending order of frequency.
  const id = embeddings.vocabulary.getId(tag) ?? embeddings.vocabulary.size;
  const target = embeddings
    .findNeighbors(tag)
    .find((neighbor) => neighbor.tagId < id && neighbor.similarity >= MIN_MERGE_SIMILARITY);
  return target ? embeddings.vocabulary.terms[target.tagId]! : tag;
}
