import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Progress } from '../core/progress.ts';
import { parseSite, type Site } from '../domain/site.ts';
import { checkCompressionRatio } from './limits.ts';
import { ParseError } from './parse-error.ts';

const POSTS_FILE_PATTERN = /^posts\.(xml|csv)(\.gz)?$/i;

/** A dump's name starts with its site's domain. The suffix varies: `.7z`, `-Posts.7z`, ` (1).7z`. */
const DOMAIN_PREFIX_PATTERN =
  /^(?:(?:meta\.)?\w+(?:\.meta)?\.stackexchange\.com|(?:[a-z]{2}\.|meta\.){0,2}\w+\.(?:com|net))(?![a-z0-9])/;
/** Dumps from before 2017 put `meta` first: `meta.physics.stackexchange.com`, `meta.es.stackoverflow.com`. */
const LEGACY_META_PATTERN = /^meta\.(\w+)(?=\.stack(?:exchange|overflow)\.com)/;
const DATA_EXPLORER_DOMAIN = 'data.stackexchange.com';

export const STANDARD_INPUT = '-';

/** The magic number of each compression format, in hexadecimal. */
const SIGNATURES = {
  gzip: '1f8b',
  '7z': '377abcaf271c',
  zip: '504b0304',
  bzip2: '425a68',
  xz: 'fd377a585a00',
  Zstandard: '28b52ffd',
};
const SIGNATURE_BYTES = 6;
const CHUNK_BYTES = 1 << 18;

/** Returns the site in the `path` of an official dump: the archive, its extracted directory, or its Posts.xml. */
export function parseDumpName(path: string): Site | undefined {
  const absolutePath = resolve(path);
  const name = basename(POSTS_FILE_PATTERN.test(basename(absolutePath)) ? dirname(absolutePath) : absolutePath);
  const domain = DOMAIN_PREFIX_PATTERN.exec(name.toLowerCase())?.[0];
  if (domain === undefined || domain === DATA_EXPLORER_DOMAIN) return undefined;
  return parseSite(domain.replace(LEGACY_META_PATTERN, '$1.meta'));
}

/** Yields the uncompressed bytes at `path`: a file, a dump's archive or directory, or `STANDARD_INPUT`. */
export async function* readBytes(path: string, progress?: Progress): AsyncGenerator<Uint8Array> {
  const reportProgress = (completed: number, total: number): void => progress?.('Reading posts', completed, total);
  const file = path === STANDARD_INPUT ? undefined : await resolvePostsFile(path);
  const input: Readable = file ? createReadStream(file.path, { highWaterMark: CHUNK_BYTES }) : process.stdin;
  try {
    const { compression, stream } = await detectCompression(input);
    if (compression === 'zip') throw new ParseError('it is a zip archive or a workbook. Extract it, or save it as CSV');
    if (compression === '7z') {
      if (!file?.size) throw new ParseError('a 7z archive cannot be read from a pipe. Pass its path instead');
      const { extractPosts } = await import('./seven-zip.ts');
      yield* rejectCompressed(extractPosts(file.path, file.size, reportProgress));
      return;
    }
    const bytes = file?.size ? countBytes(stream, (byteCount) => reportProgress(byteCount, file.size)) : stream;
    if (compression && compression !== 'gzip')
      throw new ParseError(`it is compressed with ${compression}. Decompress it`);
    yield* compression ? rejectCompressed(decompressGzip(bytes)) : bytes;
  } finally {
    input.destroy();
  }
}

function decompressGzip(bytes: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  const gunzip = createGunzip({ chunkSize: CHUNK_BYTES });
  // Pipeline errors propagate to the consumer of the last stream, so the callback is empty.
  const uncompressedBytes = pipeline(bytes, gunzip, () => {});
  return countBytes(uncompressedBytes, (uncompressedSize) =>
    checkCompressionRatio(uncompressedSize, gunzip.bytesWritten),
  );
}

async function detectCompression(
  bytes: AsyncIterable<Uint8Array>,
): Promise<{ compression: string | undefined; stream: AsyncIterable<Uint8Array> }> {
  const { head, stream } = await peekStream(bytes, SIGNATURE_BYTES);
  const prefixHex = Buffer.concat(head).toString('hex', 0, SIGNATURE_BYTES);
  return {
    compression: Object.entries(SIGNATURES).find(([, signature]) => prefixHex.startsWith(signature))?.[0],
    stream,
  };
}

/** Rejects nested compression, since each layer multiplies the compression ratio. */
async function* rejectCompressed(uncompressedBytes: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const { compression, stream } = await detectCompression(uncompressedBytes);
  if (compression)
    throw new ParseError(`its content is compressed again, with ${compression}. Decompress the outer layer`);
  yield* stream;
}

async function resolvePostsFile(path: string): Promise<{ path: string; size: number }> {
  const stats = await stat(path);
  if (!stats.isDirectory()) return { path, size: stats.size };
  const names = (await readdir(path)).filter((name) => POSTS_FILE_PATTERN.test(name));
  if (names.length === 0) throw new ParseError('the directory contains no Posts.xml. Specify the file to import');
  if (names.length > 1)
    throw new ParseError(`the directory contains ${names.sort().join(' and ')}. Specify the one to import`);
  return resolvePostsFile(join(path, names[0]!));
}

/** Passes `chunks` through, calling `onChunk` with the cumulative byte count. */
async function* countBytes(
  chunks: AsyncIterable<Uint8Array>,
  onChunk: (byteCount: number) => void,
): AsyncGenerator<Uint8Array> {
  let byteCount = 0;
  for await (const chunk of chunks) {
    byteCount += chunk.length;
    onChunk(byteCount);
    yield chunk;
  }
}

/** Reads at least `length` elements of `chunks` into `head`, or all if there are fewer. `stream` includes `head`. */
export async function peekStream<Chunk extends { length: number }>(
  chunks: AsyncIterable<Chunk>,
  length: number,
): Promise<{ head: Chunk[]; stream: AsyncIterable<Chunk> }> {
  const iterator = chunks[Symbol.asyncIterator]();
  const head: Chunk[] = [];
  for (let remainingLength = length; remainingLength > 0;) {
    const next = await iterator.next();
    if (next.done) break;
    head.push(next.value);
    remainingLength -= next.value.length;
  }
  async function* replayChunks(): AsyncGenerator<Chunk> {
    try {
      yield* head;
      yield* { [Symbol.asyncIterator]: () => iterator };
    } finally {
      // Closes the source even if the consumer stops within `head`.
      await iterator.return?.();
    }
  }
  return { head, stream: replayChunks() };
}
