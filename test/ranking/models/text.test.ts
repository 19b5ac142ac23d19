import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { trainWord2vec } from '../../../src/ranking/embeddings/skip-gram.ts';
import { TagEmbeddings } from '../../../src/ranking/embeddings/tag-embeddings.ts';
import { Random } from '../../../src/ranking/random.ts';
import { extractKeywords } from '../../../src/ranking/text/textrank.ts';
import { tokenizeBody, tokenizeText, Vocabulary } from '../../../src/ranking/text/tokenizer.ts';
import { createSyntheticSite, TOPICS } from './synthetic-site.ts';

describe('tokenize', () => {
  test.each([
    ['Why is C# faster than C++17 in .NET?', 'c# faster c++17 .net'],
    ['ASP.NET with Node.js, R and C', 'asp.net node.js r c'],
    ['java.lang.NullPointerException at line 42', 'java lang nullpointerexception line'],
    ["Newton’s law doesn't hold in 3D", 'newton law hold 3d'],
    ['page.html#top calls my_function(x)', 'page html top calls my_function'],
    ['Как удалить элемент из списка', 'удалить элемент списка'],
    ['Função não é ＡＳＹＮＣ', 'função não async'],
    ['Pythonで配列の要素を削除', 'python 配列 要素 削除'],
  ])('%s', (text, words) => {
    expect(tokenizeText(text).join(' ')).toBe(words);
  });

  test('tokenizeBody keeps inline code and drops code blocks', () => {
    expect(tokenizeBody('<p>Call <code>fork</code> &amp; wait</p><pre>int main</pre>')).toEqual([
      'call',
      'fork',
      'wait',
    ]);
  });

  test('truncates a long text', () => {
    expect(tokenizeText(`start ${'1'.repeat(1_000_000)} end`)).toEqual(['start']);
  });

  test('every token has 1 to 40 characters and no space or bracket', async () => {
    await fc.assert(
      fc.property(fc.string({ unit: 'binary' }), (text) =>
        tokenizeText(text).every((word) => /^[^\s[(]{1,40}$/.test(word)),
      ),
    );
  });
});

test('TextRank ranks a term with many distinct neighbors above a more frequent one', () => {
  const diverseSentences = ['a', 'b', 'c', 'd'].map((other) => ['hub', other]);
  const repeatedSentences = Array(9).fill(['ping', 'pong']);
  expect(extractKeywords([...repeatedSentences, ['alone'], ...diverseSentences], 3)).toEqual(['hub', 'ping', 'pong']);
});

describe('skip-gram', () => {
  // Subsampling drops most tokens of a vocabulary this small, so training needs many sentences.
  const tagSets = createSyntheticSite(3000).questions.map(({ tags }) => tags);
  const tags = new Vocabulary(TOPICS.flatMap((topic) => topic.tags));
  const trainEmbeddings = (kind) => TagEmbeddings.train(tagSets, tags, { kind, random: new Random(1) });
  const listNeighbors = (embeddings, tag, count) =>
    embeddings
      .findNeighbors(tag)
      .slice(0, count)
      .map(({ tagId }) => tags.terms[tagId]);

  test.each(['Word2vec', 'fastText'])("with %s, a tag's nearest neighbors are the other tags of its topic", (kind) => {
    const embeddings = trainEmbeddings(kind);
    for (const topic of TOPICS) {
      for (const tag of topic.tags)
        expect([tag, ...listNeighbors(embeddings, tag, 3)].sort()).toEqual(topic.tags.toSorted());
    }
  });

  test('only fastText embeds an out-of-vocabulary tag, and only if its subwords occur in the vocabulary', () => {
    expect(listNeighbors(trainEmbeddings('Word2vec'), 'postgresql-16', 1)).toEqual([]);
    const embeddings = trainEmbeddings('fastText');
    expect(listNeighbors(embeddings, 'postgresql-16', 4).sort()).toEqual(TOPICS[1].tags.toSorted());
    expect(listNeighbors(embeddings, 'haskell', 1)).toEqual([]);
  });

  test('embeddings are finite and deterministic for sentences of any length', async () => {
    const sentences = fc.array(fc.array(fc.nat(499), { maxLength: 400, size: 'max' }), { maxLength: 4 });
    const property = fc.property(sentences, (text) => {
      const trainVectors = () =>
        trainWord2vec(text, 500, { dimensions: 8, window: 3, epochs: 2, learningRate: 0.05, random: new Random(1) });
      const vectors = trainVectors();
      expect(vectors.every(Number.isFinite)).toBe(true);
      expect(Buffer.from(vectors.buffer).equals(Buffer.from(trainVectors().buffer))).toBe(true);
    });
    await fc.assert(property, { numRuns: 20 });
  });
});
