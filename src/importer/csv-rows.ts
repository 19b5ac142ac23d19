import Papa from 'papaparse';
import { countLineBreaks } from '../core/text-decoding.ts';
import { PaddingBudget } from './limits.ts';
import { ParseError } from './parse-error.ts';
import {
  type Cells,
  COLUMNS,
  type Column,
  MAX_ROW_LENGTH,
  REQUIRED_COLUMNS,
  ROW_TOO_LONG_MESSAGE,
  type Row,
  UNCLOSED_QUOTE_MESSAGE,
} from './rows.ts';
import { peekStream } from './source.ts';

/** The header must end within this many characters of the start of the file. */
const MAX_HEADER_OFFSET = 16_384;
const COLUMNS_BY_LOWERCASE_NAME = new Map(COLUMNS.map((column) => [column.toLowerCase(), column]));

interface Header {
  /** The column at each field index, or undefined for an ignored field. */
  fields: (Column | undefined)[];
  delimiter: string;
  newline: '\n' | '\r';
  line: number;
  /** The offset in characters of the end of the header line. */
  endOffset: number;
}

interface CsvRecord {
  values: string[];
  text: string;
  isMalformed: boolean;
}

/** Yields the rows below the header of a CSV file in batches. Adds the header's recognized columns to `columns`. */
export async function* readCsvRows(text: AsyncIterable<string>, columns: Set<Column>): AsyncGenerator<Row[]> {
  const { head, stream } = await peekStream(text, MAX_HEADER_OFFSET);
  const header = findHeader(head.join('').slice(0, MAX_HEADER_OFFSET));
  for (const column of header.fields) if (column) columns.add(column);

  let line = header.line + 1;
  const paddingBudget = new PaddingBudget();
  const toRows = (records: CsvRecord[]): Row[] => {
    const rows: Row[] = [];
    for (const record of records) {
      const cells = toCells(record, header, line);
      if (cells) rows.push({ line, cells });
      const paddingLength = cells ? Math.max(0, record.values.length - header.fields.length) : record.text.length;
      paddingBudget.addData(record.text.length - paddingLength);
      if (paddingLength > 0) paddingBudget.addPadding(paddingLength, line);
      line += countLineBreaks(record.text, header.newline);
    }
    return rows;
  };

  let skipLength = header.endOffset;
  let pendingText = '';
  let parsedLength = 0;
  for await (const chunk of stream) {
    pendingText += chunk.slice(skipLength);
    skipLength = Math.max(0, skipLength - chunk.length);
    // An incomplete record is parsed again from its start. Waiting for the text to double keeps the total time linear.
    if (pendingText.length < 2 * parsedLength) continue;
    const records = splitRecords(pendingText, header);
    // The last record may continue in the next chunk.
    pendingText = records.pop()?.text ?? '';
    parsedLength = pendingText.length;
    yield toRows(records);
    if (pendingText.length > MAX_ROW_LENGTH)
      throw new ParseError(`${ROW_TOO_LONG_MESSAGE}, or a quote is never closed`, line);
  }
  yield toRows(splitRecords(pendingText && pendingText + header.newline, header));
}

function findColumn(name: string): Column | undefined {
  return COLUMNS_BY_LOWERCASE_NAME.get(name.replace(/[\s_"-]/g, '').toLowerCase());
}

/** Parses the first line of `head` that names all required columns. Earlier lines, such as a title, are skipped. */
function findHeader(head: string): Header {
  let endOffset = 0;
  let bestMatch: { missingColumns: readonly Column[]; line?: number } = { missingColumns: REQUIRED_COLUMNS };
  for (const [index, text] of head.split(/(?<=\n|\r(?!\r{0,3}\n))/).entries()) {
    endOffset += text.length;
    const line = index + 1;
    if (!/\w/.test(text)) continue;
    const { data, meta } = Papa.parse<string[]>(text.replace(/[\r\n]+$/, ''));
    const fields = (data[0] ?? []).map(findColumn);
    const missingColumns = REQUIRED_COLUMNS.filter((column) => !fields.includes(column));
    if (missingColumns.length < bestMatch.missingColumns.length) bestMatch = { missingColumns, line };
    if (missingColumns.length > 0) continue;
    const duplicateColumn = fields.find((column, index) => column && fields.indexOf(column) < index);
    if (duplicateColumn) throw new ParseError(`the header names ${duplicateColumn} twice`, line);
    return { fields, delimiter: meta.delimiter, newline: text.endsWith('\r') ? '\r' : '\n', line, endOffset };
  }
  if (bestMatch.line)
    throw new ParseError(`the header has no ${bestMatch.missingColumns.join(' or ')} column`, bestMatch.line);
  throw new ParseError(`it is neither a Posts.xml nor CSV with a header that names ${REQUIRED_COLUMNS.join(', ')}`, 1);
}

export function splitRecords(
  chunk: string,
  { delimiter, newline }: Pick<Header, 'delimiter' | 'newline'>,
): CsvRecord[] {
  // Each concatenated file has a byte-order mark. Papa Parse would strip it and report offsets that are off by one.
  const text = chunk.replace(/^\uFEFF+/, '');
  const records: CsvRecord[] = [];
  let startOffset = 0;
  Papa.parse<string[]>(text, {
    delimiter,
    newline,
    step: ({ data, errors, meta }) => {
      records.push({ values: data, text: text.slice(startOffset, meta.cursor), isMalformed: errors.length > 0 });
      startOffset = meta.cursor;
    },
  });
  // Papa Parse retains the `step` closure. Emptying `records` keeps them from being promoted to the old generation.
  return records.splice(0);
}

/** Returns undefined for an empty row, and for a repeated header in concatenated files. */
function toCells({ values, text, isMalformed }: CsvRecord, { fields }: Header, line: number): Cells | undefined {
  if (text.length > MAX_ROW_LENGTH) throw new ParseError(ROW_TOO_LONG_MESSAGE, line);
  if (isMalformed) throw new ParseError(UNCLOSED_QUOTE_MESSAGE, line);
  const fieldCount = values.findLastIndex((value) => value.trim() !== '') + 1;
  if (fieldCount === 0 || fields.every((column, index) => !column || column === findColumn(values[index] ?? '')))
    return;
  if (fieldCount > fields.length || values.length <= fields.findLastIndex(Boolean)) {
    throw new ParseError(`the header has ${fields.length} columns, but the row has ${values.length}`, line);
  }
  const cells: Cells = {};
  if (text.endsWith('\r\n')) values.push(values.pop()!.replace(/\r$/, ''));
  fields.forEach((column, index) => {
    if (column) cells[column] = values[index];
  });
  return cells;
}
