import { decodeXML } from 'entities/decode';
import { Parser } from 'saxen';
import { countLineBreaks } from '../core/text-decoding.ts';
import { PaddingBudget } from './limits.ts';
import { ParseError, quoteValue } from './parse-error.ts';
import { type Cells, COLUMNS, type Column, MAX_ROW_LENGTH, ROW_TOO_LONG_MESSAGE, type Row } from './rows.ts';

/** The parser rescans an unclosed comment for each fragment, which takes quadratic time without this limit. */
const MAX_TAGS_IN_COMMENT = 1000;

/**
 * Yields the `<row>` elements of a Posts.xml in batches. A dump omits empty attributes, so each column is added to
 * `columns` when it first occurs.
 */
export async function* readXmlRows(text: AsyncIterable<string>, columns: Set<Column>): AsyncGenerator<Row[]> {
  let rows: Row[] = [];
  let line = 1;
  let sinceLastElement = { length: 0, fragmentCount: 0 };
  let isInsideRoot = false;
  const paddingBudget = new PaddingBudget();

  const throwParseError = ({ message }: Error): never => {
    throw new ParseError(`the XML is corrupt or truncated (${message})`, line);
  };
  const parser = new Parser();
  parser.on('error', throwParseError).on('warn', throwParseError);
  parser.on('openTag', (name, getAttributes) => {
    sinceLastElement = { length: 0, fragmentCount: 0 };
    const expectedName = isInsideRoot ? 'row' : 'posts';
    if (name.toLowerCase() !== expectedName) {
      throw new ParseError(`found the element ${quoteValue(name)} where a Posts.xml has "${expectedName}"`, line);
    }
    if (isInsideRoot) rows.push({ line, cells: decodeCells(getAttributes(), columns) });
    isInsideRoot = true;
  });

  // Each `fragment` starts at a tag, so that the line of each tag is known and no tag is split between two writes.
  const writeFragment = (fragment: string): void => {
    sinceLastElement.length += fragment.length;
    if (sinceLastElement.length > MAX_ROW_LENGTH) throw new ParseError(ROW_TOO_LONG_MESSAGE, line);
    if (++sinceLastElement.fragmentCount > MAX_TAGS_IN_COMMENT) {
      throw new ParseError(`a comment above is never closed, or contains over ${MAX_TAGS_IN_COMMENT} tags`, line);
    }
    parser.write(fragment);
    const dataLength = sinceLastElement.fragmentCount === 0 ? fragment.lastIndexOf('>') + 1 : 0;
    paddingBudget.addData(dataLength);
    paddingBudget.addPadding(fragment.length - dataLength, line);
    line += countLineBreaks(fragment);
  };

  let pendingText = '';
  for await (const chunk of text) {
    let start = 0;
    for (let end = chunk.indexOf('<'); end !== -1; end = chunk.indexOf('<', end + 1)) {
      writeFragment(pendingText + chunk.slice(start, end));
      pendingText = '';
      start = end;
    }
    pendingText += chunk.slice(start);
    if (pendingText.length > MAX_ROW_LENGTH) throw new ParseError(ROW_TOO_LONG_MESSAGE, line);
    yield rows;
    rows = [];
  }
  writeFragment(pendingText.trimEnd());
  parser.end();
  yield rows;
}

function decodeCells(attributes: Record<string, string>, columns: Set<Column>): Cells {
  const cells: Cells = {};
  for (const column of COLUMNS) {
    const value = attributes[column];
    if (value === undefined) continue;
    cells[column] = decodeXML(value);
    columns.add(column);
  }
  return cells;
}
