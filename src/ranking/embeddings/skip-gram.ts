import { readFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import type { Random } from '../random.ts';
import { averageRows } from '../vectors.ts';

/** Resolves to the same file from src/ and from dist/. */
const KERNEL_URL = new URL('../../../dist/skip-gram.wasm', import.meta.url);
const PAGE_BYTES = 65_536;
const CACHE_LINE_BYTES = 64;
/** Longer sentences are split. */
const MAX_SENTENCE_LENGTH = 128;
const SENTENCE_END = -1;
const NOISE_TABLE_SIZE = 2 ** 17;
/** Terms above this frequency are subsampled. */
const SUBSAMPLING_THRESHOLD = 1e-3;
const TOKENS_PER_CALL = 10_000;
const MIN_SUBWORD_LENGTH = 3;
const MAX_SUBWORD_LENGTH = 6;

type Sentences = readonly (readonly number[])[];

export interface SkipGramOptions {
  /** Must be a multiple of four. */
  dimensions: number;
  window: number;
  epochs: number;
  /** The initial rate, which decays linearly to zero. */
  learningRate: number;
  random: Random;
  progress?: (completedCount: number, totalCount: number) => void;
}

/** Node provides WebAssembly, but TypeScript declares it only in the DOM library. */
declare const WebAssembly: {
  Memory: new (size: { initial: number }) => { buffer: ArrayBuffer };
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object, imports: object) => { exports: Kernel };
};

/** The exports of assembly/skip-gram.ts. */
type Kernel = Record<string, { value: number }> & {
  train(textAddress: number, start: number, end: number, learningRate: number): void;
};

let kernelModule: object | undefined;

/** Trains Word2vec on `sentences` of term ids, and returns one embedding for each of `termCount` terms. */
export function trainWord2vec(sentences: Sentences, termCount: number, options: SkipGramOptions): Float32Array {
  const rowsByTerm = Array.from({ length: termCount }, (_, termId) => [termId]);
  return trainSkipGram(sentences, rowsByTerm, termCount, options);
}

/**
 * Trains fastText, in which a term's embedding is the mean of its own vector and those of its hashed subwords.
 * Returns one row for each of `terms`, and one for each hash bucket.
 */
export function trainFastText(
  sentences: Sentences,
  terms: readonly string[],
  options: SkipGramOptions & { bucketCount: number },
): { termEmbeddings: Float32Array; subwordEmbeddings: Float32Array } {
  const { bucketCount, dimensions } = options;
  const rowsByTerm = terms.map((term, termId) => [bucketCount + termId, ...hashSubwords(term, bucketCount)]);
  const inputMatrix = trainSkipGram(sentences, rowsByTerm, bucketCount + terms.length, options);
  const termEmbeddings = new Float32Array(terms.length * dimensions);
  for (const [termId, rows] of rowsByTerm.entries()) {
    termEmbeddings.set(averageRows(inputMatrix, dimensions, rows), termId * dimensions);
  }
  return { termEmbeddings, subwordEmbeddings: inputMatrix.slice(0, bucketCount * dimensions) };
}

/** Embeds an out-of-vocabulary `term` as the mean of its subwords' embeddings. */
export function embedSubwords(term: string, subwordEmbeddings: Float32Array, dimensions: number): Float32Array {
  return averageRows(subwordEmbeddings, dimensions, hashSubwords(term, subwordEmbeddings.length / dimensions));
}

/** Returns the character n-grams of `term`, with "<" and ">" as boundary symbols. */
export function listSubwords(term: string): string[] {
  const padded = `<${term}>`;
  const subwords: string[] = [];
  for (let length = MIN_SUBWORD_LENGTH; length <= MAX_SUBWORD_LENGTH; length++) {
    for (let start = 0; start + length <= padded.length; start++) subwords.push(padded.slice(start, start + length));
  }
  return subwords;
}

function hashSubwords(term: string, bucketCount: number): number[] {
  return listSubwords(term).map((subword) => crc32(subword) % bucketCount);
}

/**
 * Trains skip-gram with five negative samples, and returns the input matrix of `rowCount` rows.
 * The vector of term t is the mean of the rows `rowsByTerm[t]`.
 */
function trainSkipGram(
  sentences: Sentences,
  rowsByTerm: readonly (readonly number[])[],
  rowCount: number,
  { dimensions, window, epochs, learningRate, random, progress }: SkipGramOptions,
): Float32Array {
  const text = concatSentences(sentences);
  const counts = new Float64Array(rowsByTerm.length);
  for (const termId of text) if (termId !== SENTENCE_END) counts[termId]!++;
  const threshold = SUBSAMPLING_THRESHOLD * text.length;
  let offset = 0;

  const { kernel, buffer, addresses } = instantiateKernel({
    text,
    inputMatrix: random.uniform(rowCount * dimensions, 1 / dimensions),
    outputMatrix: new Float32Array(rowsByTerm.length * dimensions),
    termRows: Int32Array.from(rowsByTerm.flat()),
    termRowOffsets: Int32Array.from([[], ...rowsByTerm], ({ length }) => (offset += length)),
    keepProbabilities: Float32Array.from(counts, (count) => Math.sqrt(threshold / count) + threshold / count),
    noiseTable: buildNoiseTable(counts),
    sentenceTerms: new Int32Array(MAX_SENTENCE_LENGTH),
    initialVectors: new Float32Array(MAX_SENTENCE_LENGTH * dimensions),
    termVectors: new Float32Array(MAX_SENTENCE_LENGTH * dimensions),
  });
  const scalars = {
    vectorBytes: 4 * dimensions,
    window,
    noiseMask: NOISE_TABLE_SIZE - 1,
    randomState: 1 + random.nextInt(2 ** 30),
  };
  const { text: textAddress, ...arrayAddresses } = addresses;
  for (const [name, value] of Object.entries({ ...arrayAddresses, ...scalars })) kernel[name]!.value = value;

  const totalTokens = epochs * text.length;
  for (let trainedTokens = 0; trainedTokens < totalTokens;) {
    const start = trainedTokens % text.length;
    const end = text.indexOf(SENTENCE_END, Math.min(start + TOKENS_PER_CALL, text.length - 1)) + 1;
    kernel.train(textAddress, start, end, learningRate * (1 - trainedTokens / totalTokens));
    trainedTokens += end - start;
    progress?.(trainedTokens, totalTokens);
  }
  return new Float32Array(buffer, addresses.inputMatrix, rowCount * dimensions).slice();
}

/** Concatenates `sentences`, with `SENTENCE_END` after each and after every `MAX_SENTENCE_LENGTH` tokens of one. */
function concatSentences(sentences: Sentences): Int32Array {
  const text = new Int32Array(
    sentences.reduce((sum, { length }) => sum + length + Math.ceil(length / MAX_SENTENCE_LENGTH), 0),
  );
  let offset = 0;
  for (const sentence of sentences) {
    for (let position = 1; position <= sentence.length; position++) {
      text[offset++] = sentence[position - 1]!;
      if (position % MAX_SENTENCE_LENGTH === 0 || position === sentence.length) text[offset++] = SENTENCE_END;
    }
  }
  return text;
}

/** Returns the unigram table for negative sampling, in which each term id occurs in proportion to its count^0.75. */
function buildNoiseTable(counts: Float64Array): Int32Array {
  const weights = counts.map((count) => count ** 0.75);
  const scale = NOISE_TABLE_SIZE / weights.reduce((sum, weight) => sum + weight, 0);
  const table = new Int32Array(NOISE_TABLE_SIZE);
  let offset = 0;
  weights.forEach((weight, termId) => {
    table.fill(termId, Math.round(offset), Math.round(offset + weight * scale));
    offset += weight * scale;
  });
  return table;
}

/** Creates a kernel instance whose memory holds a cache-line-aligned copy of each of `arrays`. */
function instantiateKernel<Name extends string>(
  arrays: Record<Name, Int32Array | Float32Array>,
): { kernel: Kernel; buffer: ArrayBuffer; addresses: Record<Name, number> } {
  const entries = Object.entries(arrays) as [Name, Int32Array | Float32Array][];
  const addresses = {} as Record<Name, number>;
  let totalBytes = 0;
  for (const [name, { byteLength }] of entries) {
    addresses[name] = totalBytes;
    totalBytes += CACHE_LINE_BYTES * Math.ceil(byteLength / CACHE_LINE_BYTES);
  }
  const memory = new WebAssembly.Memory({ initial: Math.ceil(totalBytes / PAGE_BYTES) });
  for (const [name, { buffer }] of entries) new Uint8Array(memory.buffer).set(new Uint8Array(buffer), addresses[name]);
  kernelModule ??= new WebAssembly.Module(readFileSync(KERNEL_URL));
  return {
    kernel: new WebAssembly.Instance(kernelModule, { env: { memory } }).exports,
    buffer: memory.buffer,
    addresses,
  };
}
