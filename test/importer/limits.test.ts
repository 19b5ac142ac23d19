import { readFileSync, truncateSync } from 'node:fs';
import { gzipSync, zstdCompressSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { parseTagList, readIdList } from '../../src/importer/read-list.ts';
import { CSV, POSTS, readAllPosts, TABLE, writeTemporaryFile, XML } from './fixtures.ts';

const CSV_HEADER = 'Id,PostTypeId,CreationDate,Body\n';
const CSV_ROW = '1,1,2020-01-01 00:00:00,';
const XML_ROW = '<row Id="1" PostTypeId="1" CreationDate="2020-01-01T00:00:00" />';
const PADDING_ERROR = 'exceed the data by more than the limit of 20,000,000 characters';
const EXPANSION_ERROR = 'it decompresses to more than the limit of 200 times its size';

const repeatToLength = (text, length = 900_000) => text.repeat(length / text.length);

/** Writes a gzip file of `head` and then `block` 110 times, without holding the text in memory. */
function writeGzip(head, block) {
  return writeTemporaryFile(Buffer.concat([gzipSync(head), ...Array(110).fill(gzipSync(block))]));
}

describe('readPosts', () => {
  test.each([
    [
      'newlines',
      CSV_HEADER,
      '\n'.repeat(1e6),
      `line 1250002: empty rows, extra delimiters, whitespace and comments ${PADDING_ERROR}`,
    ],
    ['newlines without a header', '', '\n'.repeat(1e6), 'it is neither a Posts.xml nor CSV'],
    ['newlines between rows', CSV_HEADER, `${CSV_ROW}${repeatToLength('\r\n')}`, PADDING_ERROR],
    ['one line of delimiters', CSV_HEADER, repeatToLength(','), 'the row is longer than the limit'],
    ['blank cells', CSV_HEADER, `${CSV_ROW}${repeatToLength(' ')}\n`, EXPANSION_ERROR],
    ['byte-order marks', CSV_HEADER, repeatToLength('\uFEFF'), EXPANSION_ERROR],
    ['XML comments', '<posts>', repeatToLength(XML_ROW + '<!---->'.repeat(900)), PADDING_ERROR],
    ['XML newlines', '<posts>', '\n'.repeat(1e6), 'the row is longer than the limit'],
  ])('rejects a gzip of %s', async (_, head, block, message) => {
    await expect(readAllPosts(writeGzip(head, block))).rejects.toThrow(message);
  });

  test.each([
    ['rows of whitespace', CSV_HEADER, `${repeatToLength(' ')}\n`],
    ['extra delimiters', CSV_HEADER, `${CSV_ROW}${repeatToLength(',')}\n`],
    ['whitespace between XML rows', '<posts>', XML_ROW + repeatToLength(' ')],
  ])('rejects an uncompressed file padded with %s', async (_, head, block) => {
    await expect(readAllPosts(writeTemporaryFile(head + block.repeat(24)))).rejects.toThrow(PADDING_ERROR);
  });

  test('accepts a spreadsheet saved with all of its empty rows', async () => {
    const emptyRows = `${TABLE[0].map(() => '')}\n`.repeat(2 ** 20 - TABLE.length);
    expect(await readAllPosts(writeTemporaryFile(gzipSync(CSV + emptyRows)))).toEqual(POSTS);
  });

  test.each([
    [
      'a 7z whose Posts.xml follows 30 MB of newlines',
      readFileSync(new URL('blank-lines.7z', import.meta.url)),
      EXPANSION_ERROR,
    ],
    ['a gzip of a gzip', gzipSync(gzipSync(XML)), 'compressed again, with gzip'],
    ['a gzip of a 7z', gzipSync(readFileSync(new URL('dump.7z', import.meta.url))), 'compressed again, with 7z'],
    ['Zstandard data', zstdCompressSync(XML), 'it is compressed with Zstandard'],
  ])('rejects %s', async (_, content, message) => {
    await expect(readAllPosts(writeTemporaryFile(content))).rejects.toThrow(message);
  });

  test('rejects an unknown --encoding', async () => {
    await expect(readAllPosts(writeTemporaryFile(CSV), { encoding: 'klingon' })).rejects.toThrow(
      '"klingon" encoding is not supported. Specify',
    );
  });
});

describe('list parsing', () => {
  test('limits a tag list to 50,000 lines', () => {
    const text = `go${'\n'.repeat(50_000)}`;
    expect(parseTagList(Buffer.from(text))).toEqual(['go']);
    for (const suffix of ['r', '\n', '\nr']) {
      expect(() => parseTagList(Buffer.from(text + suffix))).toThrow('more than the limit of 50,000 lines');
    }
  });

  test('limits an id list to 1,000,000 lines and 10,000,000 bytes', async () => {
    const path = writeTemporaryFile(`42${'\n'.repeat(1_000_001)}`);
    await expect(readIdList(path)).rejects.toThrow('more than the limit of 1,000,000 lines');
    truncateSync(path, 3e9);
    await expect(readIdList(path)).rejects.toThrow('larger than the limit of 10,000,000 bytes');
  });

  test('accepts a quoted cell that spans lines', async () => {
    const table = 'Note,UserId,TagName\r\n"one\r\n7,8,two",42,go\r\nthree,43,r\r\n';
    expect(await readIdList(writeTemporaryFile(table))).toEqual([42, 43]);
    expect(parseTagList(Buffer.from(table))).toEqual(['go', 'r']);
    await expect(readIdList(writeTemporaryFile(`${table}four,many,c`))).rejects.toThrow('line 5: "many"');
  });
});
