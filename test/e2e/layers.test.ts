import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { expect, test } from 'vitest';

/** The directories of `src`, lowest layer first. A directory imports only from lower layers. */
const LAYERS = [
  ['core'],
  ['domain'],
  ['config', 'onnx', 'store', 'nlu'],
  ['stackexchange', 'importer', 'ranking', 'bot'],
  ['delivery', 'chat', 'training'],
  ['sync'],
  ['matching'],
  ['preferences'],
  ['commands', 'teams'],
  ['daemon'],
  ['simulation'],
  ['evaluation'],
  ['cli'],
];

const getDirectory = (file) => file.split(sep)[0];
const getLayerIndex = (file) => LAYERS.findIndex((layer) => layer.includes(getDirectory(file)));

const sources = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => ({ file, text: readFileSync(join('src', file), 'utf8') }));

/** Static, dynamic, side-effect and type-only imports, by importing file. */
const importGraph = new Map(
  sources.map(({ file, text }) => [
    file,
    [...text.matchAll(/(?:from |import ?\(?)'(\.[^']+)'/g)].map(([, specifier]) => join(dirname(file), specifier)),
  ]),
);

test('every directory of src has a layer', () => {
  expect(new Set(importGraph.keys().map(getDirectory))).toEqual(new Set(LAYERS.flat()));
});

test('a directory imports only from lower layers', () => {
  const crossDirectoryImports = [...importGraph].flatMap(([file, targets]) =>
    targets.filter((target) => getDirectory(target) !== getDirectory(file)).map((target) => [file, target]),
  );
  const violations = crossDirectoryImports.filter(([file, target]) => getLayerIndex(target) >= getLayerIndex(file));
  expect(crossDirectoryImports.length).toBeGreaterThan(0);
  expect(violations.map((pair) => pair.join(' -> '))).toEqual([]);
});

test('there is no import cycle, even through type-only imports', () => {
  const cycles = [];
  const visited = new Set();
  const visitFile = (file, path) => {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' -> '));
    if (visited.has(file)) return;
    visited.add(file);
    for (const target of importGraph.get(file)) visitFile(target, [...path, file]);
  };
  for (const file of importGraph.keys()) visitFile(file, []);
  expect(cycles).toEqual([]);
});

test('all SQL is in the store', () => {
  const filesWithSql = sources.filter(({ text }) => /\.sql[(<]|'better-sqlite3'/.test(text));
  expect(new Set(filesWithSql.map(({ file }) => getDirectory(file)))).toEqual(new Set(['store']));
});
