import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { UserError } from '../../src/core/errors.ts';
import { readCsvRows } from '../../src/importer/csv-rows.ts';
import { parseTagList, readIdList } from '../../src/importer/read-list.ts';
import { parseDate } from '../../src/importer/values.ts';
import { readXmlRows } from '../../src/importer/xml-rows.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { CSV, POSTS, parseUtc, readAllPosts, TABLE, toCsv, writeTemporaryFile, XML } from './fixtures.ts';

const ARCHIVE = readFileSync(fileURLToPath(new URL('dump.7z', import.meta.url)));
const [HEADER, ...ROWS] = TABLE;
const mapCsvCells = (transform) =>
  toCsv([HEADER, ...ROWS.map((row) => row.map((cell, index) => transform(cell, HEADER[index])))]);
const formatCsvTags = (formatTags) =>
  mapCsvCells((cell, name) => (name === 'Tags' ? formatTags(cell.match(/[^<>]+/g) ?? []) : cell));
const encodeUtf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');

describe('readPosts returns the same posts for each input format', () => {
  test.each(
    Object.entries({
      XML,
      'XML with a byte-order mark and CRLF': `\uFEFF${XML.replaceAll('\n', '\r\n')}`,
      'XML in UTF-16': encodeUtf16(XML),
      'XML with a leading license comment': XML.replace(
        '<posts>',
        '<!--\n  See <https://example.com>, "CC BY-SA"\n-->\n<posts>',
      ),
      'XML with pipe-delimited tags': XML.replace('&lt;c#&gt;&lt;.net&gt;', '|c#|.net|'),
      'XML on one line': XML.replaceAll('\n', ''),
      'gzipped XML': gzipSync(XML),
      '7z': ARCHIVE,
      CSV,
      'gzipped CSV': gzipSync(CSV),
      'CSV from the Data Explorer': [
        HEADER.join(),
        ...ROWS.map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join()),
      ].join('\r\n'),
      semicolons: toCsv(TABLE, ';', '\r\n'),
      'tabs in UTF-16': encodeUtf16(toCsv(TABLE, '\t', '\r\n')),
      'CR line endings': toCsv(TABLE, ',', '\r'),
      'a title and empty rows': `Posts, by date\n\n${toCsv([HEADER, [''], ROWS[0], HEADER.map(() => ''), ...ROWS.slice(1)])}\n`,
      'a snake-case header': toCsv([HEADER.map((name) => name.replace(/\B[A-Z]/g, '_$&').toLowerCase()), ...ROWS]),
      'reversed columns': toCsv(
        TABLE.map((row) => row.toReversed()),
        ',',
        '\r\n',
      ),
      'an index and an extra column': toCsv(
        TABLE.map((row, index) => [index ? `${index}` : '', ...row, index ? '9' : 'ViewCount']),
      ),
      'ids formatted as floats': mapCsvCells((cell) => cell.replace(/^\d+$/, '$&.0')),
      'NULL for a missing id or date': mapCsvCells((cell, name) => cell || (/Id$|Date$/.test(name) ? 'NULL' : '')),
      'comma-separated tags': formatCsvTags((tags) => tags.join(', ').toUpperCase()),
      'tags as a Python list': formatCsvTags((tags) => `[${tags.map((tag) => `'${tag}'`).join(', ')}]`),
      'terminal color codes around a title and tags': mapCsvCells((cell, name) =>
        /Title|Tags/.test(name) && cell ? `\x1b[32m${cell}\x1b[0m` : cell,
      ),
      'two concatenated files': `${toCsv([HEADER, ROWS[0]])}\uFEFF${toCsv([HEADER, ...ROWS.slice(1)])}`,
    }),
  )('%s', async (_, content) => {
    expect(await readAllPosts(writeTemporaryFile(content))).toEqual(POSTS);
  });

  test('a directory', async () => {
    expect(await readAllPosts(dirname(writeTemporaryFile(XML, 'Posts.xml')))).toEqual(POSTS);
  });

  test('an explicit encoding and date order', async () => {
    const text = CSV.replace('🦉', '').replace(/(\d{4})-(\d\d)-(\d\d)/g, '$3/$2/$1');
    const posts = await readAllPosts(
      writeTemporaryFile(Buffer.from(text.replace('“', '\x93').replace('”', '\x94'), 'latin1')),
      {
        encoding: 'windows-1252',
        dateOrder: 'dmy',
      },
    );
    expect(posts[0].question).toMatchObject({
      title: 'Why is “café” slow, here?',
      createdAt: parseUtc('2024-02-01T13:45:10'),
    });
  });

  test('any chunk size', async () => {
    const collectRows = async (readRows, chunks) => {
      const rows = [];
      for await (const batch of readRows(ReadableStream.from(chunks), new Set())) rows.push(...batch);
      return rows;
    };
    const formats = fc.constantFrom(
      [readCsvRows, toCsv(TABLE, ',', '\r\n')],
      [readXmlRows, XML.replaceAll('&gt;', '>')],
    );
    await fc.assert(
      fc.asyncProperty(formats, fc.integer({ min: 1, max: 90 }), async ([readRows, text], chunkSize) => {
        const rows = await collectRows(readRows, text.match(new RegExp(`.{1,${chunkSize}}`, 'gsu')));
        expect(rows).toHaveLength(3);
        expect(rows).toEqual(await collectRows(readRows, [text]));
      }),
    );
  });
});

test('decodes character references that are invalid in XML', async () => {
  const posts = await readAllPosts(writeTemporaryFile(XML.replace('So.', 'a&#x0E;b&#x00;c')));
  expect(posts[1].answer.body).toBe('a\u000Eb\uFFFDc');
});

test.each([
  ['2024-02-01T13:45:10.667', '2024-02-01T13:45:10'],
  ['2024-02-01T14:45:10+01:00', '2024-02-01T13:45:10'],
  ['2024-02-01 13:45:10+00:00', '2024-02-01T13:45:10'],
  ['2024-02-01T13:45:10.250Z', '2024-02-01T13:45:10'],
  ['2024-02-01 13:45:10 UTC', '2024-02-01T13:45:10'],
  ['2024/02/01 13:45', '2024-02-01T13:45:00'],
  ['2024-02-01', '2024-02-01T00:00:00'],
  ['1 Feb 2024 13:45:10', '2024-02-01T13:45:10'],
  ['February 1, 2024 1:45 PM', '2024-02-01T13:45:00'],
  ['25/03/2024 23:59', '2024-03-25T23:59:00'],
  ['3/25/24 11:59 PM', '2024-03-25T23:59:00'],
  ['3/10/2024 2:30', '2024-03-10T02:30:00', 'mdy'],
  ['1706795110', '2024-02-01T13:45:10'],
  ['1706795110667', '2024-02-01T13:45:10'],
])('parses the date %s independently of the system time zone', (text, expected, order) => {
  vi.stubEnv('TZ', 'America/New_York');
  onTestFinished(() => vi.unstubAllEnvs());
  expect(parseDate(text, order)).toBe(parseUtc(expected));
});

test.each([['2024-02-30 10:00:00'], ['yesterday'], ['3 days ago'], ['1 Feb'], ['45323.57'], ['3/25/2024', 'dmy']])(
  'rejects the invalid date %s',
  (text, order) => expect(() => parseDate(text, order)).toThrow('is not a date'),
);

describe('readPosts rejects invalid input with its line and cause', () => {
  const oversizedValue = 'x'.repeat(1_000_001);
  const largeCsv = CSV + toCsv([ROWS[1]]).repeat(9000);
  test.each(
    [
      [
        CSV.replace('2024-03-25', '01/02/2024'),
        ', line 5: CreationDate "01/02/2024 23:59:59" could have the day or the',
      ],
      [CSV.replace(',-1,', ',1.200,'), ', line 4: Score "1.200" is not an integer'],
      [CSV.replace('\n3,', '\n3000000000,'), ', line 5: Id "3000000000" is over the limit'],
      [CSV.replace('\n3,', '\n,'), ', line 5: the row has no Id'],
      [CSV.replace('PostTypeId', 'Kind'), ', line 1: the header has no PostTypeId column'],
      [CSV.replace('Title', 'score'), ', line 1: the header names Score twice'],
      [
        CSV.replace('Plain', 'Plain, or not').replace(/\n$/, 'Body'),
        ', line 5: the header has 13 columns, but the row has 14',
      ],
      [CSV.slice(0, -30), ', line 5: the header has 13 columns, but the row has 9'],
      [CSV.replace('So.', '"So.'), ', line 4: a quoted value is never closed'],
      [CSV.replace('So.', oversizedValue), ', line 4: the row is longer than the limit of 1,000,000'],
      [
        Buffer.concat([Buffer.from(largeCsv), Buffer.of(0xe9, 0x0a)]),
        ', line 9006: the text is not valid UTF-8. Specify its',
      ],
      [XML.replace('So.', oversizedValue), ', line 4: the row is longer than the limit of 1,000,000'],
      [XML.replace('<posts>', `<!--${'<a>'.repeat(400_000)}`), ', line 2: a comment above is never closed'],
      [XML.slice(0, -40), ', line 5: the XML is corrupt or truncated'],
      [XML.replace('</posts>', ''), ', line 5: the XML is corrupt or truncated'],
      [
        XML.replace('Score="-1"', 'Score=-1'),
        ', line 4: the XML is corrupt or truncated (missing attribute value quotes)',
      ],
      [XML.replaceAll('posts', 'users'), ', line 2: found the element "users" where a Posts.xml has "posts"'],
      [gzipSync(CSV).subarray(0, -20), ': the gzip data is corrupt or truncated'],
      [ARCHIVE.subarray(0, -20), ': the archive'],
      ['PK\u0003\u0004', ': it is a zip archive or a workbook'],
      ['{"items": []}', ', line 1: it is neither a Posts.xml nor CSV'],
      ['\n', ': it is empty'],
    ].map(([content, message]) => [message, content]),
  )('posts%s', async (message, content) => {
    const path = writeTemporaryFile(content);
    await expect(readAllPosts(path)).rejects.toThrow(path + message);
  });

  test('a missing file, or a directory without Posts.xml', async () => {
    await expect(readAllPosts(`${createTemporaryDirectory()}/missing.csv`)).rejects.toThrow(
      'missing.csv: there is no such file.',
    );
    await expect(readAllPosts(createTemporaryDirectory())).rejects.toThrow('the directory contains no Posts.xml');
  });

  test('a large archive without 7-Zip', async () => {
    const path = writeTemporaryFile(ARCHIVE);
    truncateSync(path, 251e6);
    vi.stubEnv('PATH', createTemporaryDirectory());
    onTestFinished(() => vi.unstubAllEnvs());
    await expect(readAllPosts(path)).rejects.toThrow('an archive over 250 MB needs the 7-Zip program');
  });
});

describe('list parsing', () => {
  test.each([
    '42\n1043\n',
    encodeUtf16(' 42 \r\n\r\n1043.0\r\n42'),
    'UserId\r\n"42"\r\n"1043"',
    'Our experts\nId;OwnerUserId;Name\n7;42;"a;b"\n8;1043;c\n',
  ])('parses the ids in %j', async (content) =>
    expect(await readIdList(writeTemporaryFile(content))).toEqual([42, 1043]),
  );

  test.each([
    ['42\n\n1,043\n', 'line 3: "1,043" is not an integer'],
    ['UserId,Name\n42,a\nmany,b\n', 'line 3: "many" is not an integer'],
    ['UserId\n', 'it lists no user ids'],
  ])('rejects the id list %j', (content, message) =>
    expect(readIdList(writeTemporaryFile(content))).rejects.toThrow(message),
  );

  test.each([
    'c#\n.net\nreact*\n',
    encodeUtf16('C#, .net; react*, c#'),
    'sep=;\nTagName;Count\nc#;12\n.net;7\nreact*;1',
    'TagName,Count\nc#,12\n.net,7\nreact*,1\n,\nTotal,20\n',
    'Tag\nc#\n.net\nreact*\n"Grand Total"',
    '\x1b[32mc#\x1b[0m\n.net\nreact*',
    '- [c#]\n- [.net]\n- [react*]',
    'TagName,Count\r\n"c#","12"\r\n".net","7"\r\n"react*","1"',
  ])('parses the tags in %j', (content) =>
    expect(parseTagList(Buffer.from(content))).toEqual(['c#', '.net', 'react*']),
  );

  test.each(['tags\nr', 'go\ntag\nr', 'go, tag, r\n'])('parses %j as a list without a header', (text) => {
    expect(parseTagList(Buffer.from(text))).toEqual(text.match(/\w+/g));
  });

  test.each(['TagName,Count\n', 'Id;Tag;Count', 'TagName'])('returns no tags for the header %j', (text) => {
    expect(parseTagList(Buffer.from(text))).toEqual([]);
  });

  test.each(['Count\n1200\n35', 'Topic;Count\nc#;1200\ngo;35', '"c#","1200"\n"go","35"\n"r","7"'])(
    'rejects the table %j, which has counts but no TagName column',
    (text) => {
      expect(() => parseTagList(Buffer.from(text))).toThrow('has no TagName column');
    },
  );

  test('accepts numeric tags in a list with other tags', () => {
    expect(parseTagList(Buffer.from('assembly\n8051\n68000\nz80'))).toEqual(['assembly', '8051', '68000', 'z80']);
  });

  test('parses a lowercase "sum" in the last row as a tag, not a total', () => {
    expect(parseTagList(Buffer.from('TagName,Count\nexcel,12\nsum,7'))).toEqual(['excel', 'sum']);
  });

  test('rejects a tag list that is not valid UTF-8', () => {
    expect(() => parseTagList(Buffer.from('go\ncafé\n', 'latin1'))).toThrow('line 2: the text is not valid UTF-8');
  });
});

test('every reader parses a randomly mutated file or throws a UserError', async () => {
  const path = writeTemporaryFile('');
  const samples = [XML, CSV, toCsv(TABLE, ';', '\r'), encodeUtf16(CSV), gzipSync(XML), ARCHIVE, 'UserId,Tag\n4,"c"\n'];
  const syntaxTokens = fc.constantFrom(
    ...'"\',;<>&=\r\n\0\uFEFF',
    '<!--',
    '<![CDATA[',
    '<?',
    '&#x110000;',
    '/>',
    '9999999999',
  );
  const editArbitrary = fc.tuple(fc.nat(), fc.nat(12), fc.oneof(syntaxTokens, fc.uint8Array({ maxLength: 4 })));
  const readers = [readAllPosts, readIdList, async () => parseTagList(readFileSync(path))];
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...samples),
      fc.array(editArbitrary, { minLength: 1, maxLength: 4 }),
      async (sample, edits) => {
        const mutatedBytes = edits.reduce((bytes, [position, removedCount, insertedBytes]) => {
          const start = position % (bytes.length + 1);
          return Buffer.concat([
            bytes.subarray(0, start),
            Buffer.from(insertedBytes),
            bytes.subarray(start + removedCount),
          ]);
        }, Buffer.from(sample));
        writeFileSync(path, mutatedBytes);
        for (const readFile of readers) await readFile(path).catch((error) => expect(error).toBeInstanceOf(UserError));
      },
    ),
    { numRuns: 300 },
  );
});
