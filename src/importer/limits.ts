import { ParseError } from './parse-error.ts';

/** The maximum excess of padding over data, in characters. Covers a spreadsheet saved with all 1,048,576 rows. */
const MAX_EXCESS_LENGTH = 20_000_000;
/** The minimum cost of a padding row in characters, since parsing a row has a fixed cost. */
const MIN_ROW_COST = 16;

/** The limit on uncompressed size over compressed size. Files of real posts have a ratio under 10. */
const MAX_COMPRESSION_RATIO = 200;
/** Output up to this size is fast to read, so its ratio is not checked. */
const MAX_UNCHECKED_BYTES = 20_000_000;

/** Limits the text that contains no post, so that the time to read a file is proportional to its posts. */
export class PaddingBudget {
  #balance = MAX_EXCESS_LENGTH;

  /** Records `length` characters of a row with data. */
  addData(length: number): void {
    this.#balance += length;
  }

  /** Records `length` characters of padding, such as an empty row, on `line`. Throws if the budget is exhausted. */
  addPadding(length: number, line: number): void {
    this.#balance -= Math.max(length, MIN_ROW_COST);
    if (this.#balance >= 0) return;
    throw new ParseError(
      'empty rows, extra delimiters, whitespace and comments exceed the data by more than the limit of ' +
        `${MAX_EXCESS_LENGTH.toLocaleString('en')} characters. Remove them`,
      line,
    );
  }
}

/** Throws if the ratio of `uncompressedSize` to `compressedSize`, both in bytes, indicates a decompression bomb. */
export function checkCompressionRatio(uncompressedSize: number, compressedSize: number): void {
  if (uncompressedSize <= Math.max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * compressedSize)) return;
  throw new ParseError(`it decompresses to more than the limit of ${MAX_COMPRESSION_RATIO} times its size`);
}
