import type { AskedQuestion } from '../../../src/domain/post.ts';
import { trainFastText, trainWord2vec } from '../../../src/ranking/embeddings/skip-gram.ts';
import { Random } from '../../../src/ranking/random.ts';
import { findFrequentTerms, tokenizeBody, tokenizeText, Vocabulary } from '../../../src/ranking/text/tokenizer.ts';
import { dot, getRow, normalizeVector } from '../../../src/ranking/vectors.ts';
import { computeMean } from '../../../src/training/metrics.ts';
import type { TemporalSplit } from '../../../src/training/temporal-split.ts';
import { measureCpuTime, printRow, runBaseline } from './baseline.ts';

const SETTINGS = { dimensions: 100, window: 5, epochs: 10, learningRate: 0.05, bucketCount: 2 ** 16 };
const MAX_EVALUATED_TERMS = 1000;
const NEIGHBOR_COUNT = 10;
const MIN_LIFT = 3;

function tokenizeQuestion({ tags, title, body }: AskedQuestion): string[] {
  return [...tags, ...tokenizeText(title), ...tokenizeBody(body)];
}

/**
 * Returns the fraction of the frequent terms' nearest neighbors that co-occur with them in `testSentences` with a
 * lift above `MIN_LIFT`.
 */
function computeNeighborPrecision(embeddings: Float32Array, testSentences: number[][]): number {
  const termIds = [...Array(Math.min(MAX_EVALUATED_TERMS, embeddings.length / SETTINGS.dimensions)).keys()];
  const unitVectors = termIds.map((termId) => normalizeVector(getRow(embeddings, termId, SETTINGS.dimensions)));
  const postings = termIds.map(() => new Set<number>());
  for (const [index, sentence] of testSentences.entries()) for (const termId of sentence) postings[termId]?.add(index);
  const isRelated = (a: Set<number>, b: Set<number>): boolean =>
    a.intersection(b).size > (MIN_LIFT * a.size * b.size) / testSentences.length;
  return computeMean(
    termIds.flatMap((termId) => {
      const similarities = unitVectors.map((vector) => dot(vector, unitVectors[termId]!));
      const neighborIds = termIds.toSorted((a, b) => similarities[b]! - similarities[a]!).slice(1, NEIGHBOR_COUNT + 1);
      return neighborIds.map((neighborId) => Number(isRelated(postings[termId]!, postings[neighborId]!)));
    }),
  );
}

export async function benchmarkSkipGram(split: TemporalSplit): Promise<void> {
  const tokenizedQuestions = split.train.questions.map(tokenizeQuestion);
  const vocabulary = new Vocabulary(findFrequentTerms(tokenizedQuestions, 5, Number.POSITIVE_INFINITY));
  const sentences = tokenizedQuestions.map((tokens) => vocabulary.encode(tokens));
  const testSentences = split.test.map((question) => vocabulary.encode(tokenizeQuestion(question)));
  const options = { ...SETTINGS, random: new Random(1) };
  const stackowlRuns = {
    Word2vec: await measureCpuTime(() => trainWord2vec(sentences, vocabulary.size, options)),
    fastText: await measureCpuTime(() => trainFastText(sentences, vocabulary.terms, options).termEmbeddings),
  };
  const baseline = runBaseline(['skip_gram.py', JSON.stringify(SETTINGS)], {
    text: sentences.map((sentence) => sentence.map((termId) => vocabulary.terms[termId]).join(' ')).join('\n'),
    terms: vocabulary.terms.join('\n'),
  });

  const formatPrecision = (embeddings: Float32Array): string =>
    `neighbor precision ${computeNeighborPrecision(embeddings, testSentences).toFixed(3)}`;
  for (const [modelName, { seconds, result }] of Object.entries(stackowlRuns)) {
    console.log(`${modelName}, ${SETTINGS.epochs} epochs over ${sentences.flat().length} words`);
    printRow('stackowl', seconds, seconds, formatPrecision(result));
    printRow('gensim', baseline.seconds[modelName]!, seconds, formatPrecision(baseline.arrays[modelName]!));
  }
}
