import type { Progress } from '../core/progress.ts';
import { createDecoder, DecodingError } from '../core/text-decoding.ts';
import type { Post } from '../domain/post.ts';
import { ParseError, toUserError } from './parse-error.ts';
import { type Column, recordSkipped, type SkipReason, toPost } from './rows.ts';
import { peekStream, readBytes, STANDARD_INPUT } from './source.ts';
import type { DateOrder } from './values.ts';

const LOOKAHEAD_LENGTH = 1024;
/** Larger strings are allocated on new memory pages, which makes decoding nearly three times as slow. */
const DECODE_CHUNK_BYTES = 1 << 15;

export interface ReadOptions {
  /** The encoding of a file without a byte-order mark. Defaults to UTF-8. */
  encoding?: string;
  dateOrder?: DateOrder;
  progress?: Progress;
}

/** The posts of a file, in batches and in file order. `columns` and `skipped` are complete once iteration has ended. */
export interface PostFile extends AsyncIterable<Post[]> {
  /** The columns in the file. For any other column, the posts have a default value such as `''` or 0. */
  columns: Set<Column>;
  skipped: Map<SkipReason, number>;
}

/**
 * Streams the posts of a Posts.xml or Data Explorer CSV. `path` is a plain or gzipped file, a dump's 7z archive or
 * directory, or `-` for standard input. Invalid input throws a `UserError` that names the file, line and cause.
 */
export function readPosts(path: string, options: ReadOptions = {}): PostFile {
  const columns = new Set<Column>();
  const skipped = new Map<SkipReason, number>();

  async function* readBatches(): AsyncGenerator<Post[]> {
    skipped.clear();
    await using bytes = readBytes(path, options.progress);
    try {
      const { head, stream } = await peekStream(decodeStream(bytes, options.encoding), LOOKAHEAD_LENGTH);
      const prefix = head.join('').trimStart();
      if (prefix === '' && head.join('').length < LOOKAHEAD_LENGTH) throw new ParseError('it is empty');
      const readRows = prefix.startsWith('<')
        ? (await import('./xml-rows.ts')).readXmlRows
        : (await import('./csv-rows.ts')).readCsvRows;
      for await (const rows of readRows(stream, columns)) {
        const posts: Post[] = [];
        for (const row of rows) {
          const post = toPost(row, options.dateOrder);
          if (typeof post === 'string') recordSkipped(skipped, post);
          else posts.push(post);
        }
        if (posts.length > 0) yield posts;
      }
    } catch (error) {
      throw toUserError(path === STANDARD_INPUT ? 'standard input' : path, error);
    }
  }

  return { columns, skipped, [Symbol.asyncIterator]: readBatches };
}

async function* decodeStream(bytes: AsyncIterable<Uint8Array>, defaultEncoding?: string): AsyncGenerator<string> {
  const { head, stream } = await peekStream(bytes, LOOKAHEAD_LENGTH);
  try {
    const decodeChunk = createDecoder(Buffer.concat(head), { defaultEncoding });
    for await (const chunk of stream) {
      for (let start = 0; start < chunk.length; start += DECODE_CHUNK_BYTES) {
        yield decodeChunk(chunk.subarray(start, start + DECODE_CHUNK_BYTES));
      }
    }
    yield decodeChunk();
  } catch (error) {
    const hint = 'Specify its encoding, as in --encoding windows-1252, or save it as UTF-8';
    if (error instanceof DecodingError) throw new ParseError(`${error.message}. ${hint}`, error.line);
    const { code, message } = error as NodeJS.ErrnoException;
    throw code === 'ERR_ENCODING_NOT_SUPPORTED' ? new ParseError(`${message}. ${hint}`) : error;
  }
}
