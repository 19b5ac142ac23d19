import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import Papa from 'papaparse';
import { countLineBreaks, decodeText } from '../core/text-decoding.ts';
import { splitRecords } from './csv-rows.ts';
import { ParseError, quoteValue, toUserError } from './parse-error.ts';
import { UNCLOSED_QUOTE_MESSAGE } from './rows.ts';
import { parseId, splitTagNames } from './values.ts';

/** In order of precedence: a table of posts matches both, and its `Id` column has post ids. */
const ID_HEADER_PATTERNS = [/^(owner|expert)?[ _]?(user|expert)[ _]?ids?$/i, /^(ids?|users?|experts?)$/i];
/** Excludes lowercase `tags`, which is a valid tag. */
const TAG_HEADER_PATTERNS = [/^tag([ _]?name)?$/i, /^(Tags|TAGS)$/];
/** The label of a spreadsheet's total row. Excludes lowercase forms, which are valid tags. */
const TOTAL_LABEL_PATTERN = /^\W*(Total|TOTAL|Grand [Tt]otal|GRAND TOTAL|Sum|SUM)[sS]?\W*$/;
const NUMERIC_CELL_PATTERN = /(?:^|[,;\t|]) ?"?\d+"? ?(?:$|[,;\t|])/;
/** The last line that is searched for a header, which may follow a title. */
const MAX_HEADER_LINE = 10;
/** Papa Parse takes quadratic time in the length of a line. The limit does not apply to a list without a header. */
const MAX_TABLE_LINE_LENGTH = 2000;
const MAX_LIST_BYTES = 10_000_000;
const MAX_ID_LINES = 1_000_000;
const MAX_TAG_LINES = 50_000;

interface ListEntry {
  text: string;
  line: number;
}

/** Returns the distinct tags in a list with any separator, or in the TagName column of a table. */
export function parseTagList(bytes: Uint8Array): string[] {
  try {
    const values = readEntries(bytes, TAG_HEADER_PATTERNS, MAX_TAG_LINES).map(({ text }) => text);
    // Without this check, the table's header and counts would become tags.
    if (values.length > 2 && values.slice(1).every((value) => NUMERIC_CELL_PATTERN.test(value))) {
      throw new ParseError('it looks like a table, but has no TagName column. Add that header above the tags');
    }
    return splitTagNames(values.join('\n'));
  } catch (error) {
    throw toUserError('The list', error);
  }
}

/** Returns the distinct user ids in the file at `path`: one per line, or the UserId column of a table. */
export async function readIdList(path: string): Promise<number[]> {
  try {
    const ids = new Set<number>();
    // `end` is inclusive, so an oversized file yields `MAX_LIST_BYTES + 1` bytes and is rejected.
    const bytes = await buffer(createReadStream(path, { end: MAX_LIST_BYTES }));
    for (const entry of readEntries(bytes, ID_HEADER_PATTERNS, MAX_ID_LINES)) {
      const text = entry.text.trim().replace(/^"(.*)"$/, '$1');
      try {
        if (text) ids.add(parseId(text));
      } catch (error) {
        throw new ParseError(
          `${quoteValue(text)} ${(error as ParseError).message}. Put one user id on each line`,
          entry.line,
        );
      }
    }
    if (ids.size === 0) throw new ParseError('it lists no user ids');
    return [...ids];
  } catch (error) {
    throw toUserError(path, error);
  }
}

/** Returns the values of the column whose header matches `headerPatterns`, or the non-blank lines if there is none. */
function readEntries(bytes: Uint8Array, headerPatterns: readonly RegExp[], maxLineCount: number): ListEntry[] {
  if (bytes.length > MAX_LIST_BYTES) {
    throw new ParseError(`it is larger than the limit of ${MAX_LIST_BYTES.toLocaleString('en')} bytes`);
  }
  // A trailing line break does not count as another line.
  const lines = decodeText(bytes).split(/\r\n|\r|\n/, maxLineCount + 2);
  if (lines.at(-1) === '' && lines.length <= maxLineCount + 1) lines.pop();
  if (lines.length > maxLineCount) {
    throw new ParseError(`it has more than the limit of ${maxLineCount.toLocaleString('en')} lines`);
  }
  const listLineEntries = (): ListEntry[] =>
    lines.flatMap((text, index) => (text.trim() ? { text, line: index + 1 } : []));

  for (const [headerIndex, line] of lines.slice(0, MAX_HEADER_LINE).entries()) {
    if (line.length > MAX_TABLE_LINE_LENGTH) break;
    const { data, meta } = Papa.parse<string[]>(line);
    const names = (data[0] ?? []).map((name) => name.trim());
    const columnIndex = headerPatterns
      .map((pattern) => names.findIndex((name) => pattern.test(name)))
      .find((index) => index >= 0);
    if (columnIndex === undefined) {
      // A single word is an entry, not a title, so no header follows it.
      if (/^[\w.#+*-]+$/.test(line)) break;
      continue;
    }
    // In the single-line list `go, tag, r`, `tag` is an entry.
    if (names.length > 1 && names[columnIndex] === 'tag' && !lines.slice(headerIndex + 1).some(Boolean)) break;
    lines.fill('', 0, headerIndex + 1);
    const entries = names.length === 1 ? listLineEntries() : readColumn(lines, meta.delimiter, columnIndex);
    return TOTAL_LABEL_PATTERN.test(entries.at(-1)?.text ?? '') ? entries.slice(0, -1) : entries;
  }
  return listLineEntries();
}

/** Returns the non-blank values at `columnIndex` of a table, whose quoted cells may span lines. */
function readColumn(lines: readonly string[], delimiter: string, columnIndex: number): ListEntry[] {
  const longLineIndex = lines.findIndex(({ length }) => length > MAX_TABLE_LINE_LENGTH);
  if (longLineIndex >= 0) {
    const message = `the row is longer than the limit of ${MAX_TABLE_LINE_LENGTH} characters. Keep only one column`;
    throw new ParseError(message, longLineIndex + 1);
  }
  const entries: ListEntry[] = [];
  let line = 1;
  for (const { values, text, isMalformed } of splitRecords(`${lines.join('\n')}\n`, { delimiter, newline: '\n' })) {
    if (isMalformed) throw new ParseError(UNCLOSED_QUOTE_MESSAGE, line);
    if (values[columnIndex]?.trim()) entries.push({ text: values[columnIndex], line });
    line += countLineBreaks(text);
  }
  return entries;
}
