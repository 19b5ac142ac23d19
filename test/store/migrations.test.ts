import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { lockDataDirectory } from '../../src/store/daemon-lock.ts';
import { FORMAT_1 } from '../../src/store/migrations/format-1.ts';
import { getFormatVersion, initializeSchema, MIGRATIONS, migrateDatabase } from '../../src/store/migrations/migrate.ts';
import { readArchive } from '../../src/store/posts/archive.ts';
import { Store } from '../../src/store/store.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { extractFixture } from '../support/format-1.ts';

/** Removes comments, identifier quotes and insignificant whitespace. */
function normalizeSql(sql) {
  return sql
    .replace(/--.*|"/g, '')
    .replace(/\s+/g, ' ')
    .replace(/ ?([(),;]) ?/g, '$1');
}

/** Returns every table, index, trigger and view. The SQL text includes the columns, constraints and foreign keys. */
function readSchema(db) {
  return db
    .prepare('SELECT type, name, tbl_name, sql FROM sqlite_schema ORDER BY name')
    .all()
    .map((row) => ({ ...row, sql: row.sql && normalizeSql(row.sql) }));
}

function createCurrentDatabase() {
  const db = new Sqlite(':memory:');
  initializeSchema(db);
  return db;
}

function extractFormat1Database() {
  return join(extractFixture('live'), 'stackowl.db');
}

test('FORMAT_1 creates the schema of a released format-1 database', () => {
  const released = new Sqlite(extractFormat1Database());
  expect(readSchema(new Sqlite(':memory:').exec(FORMAT_1))).toEqual(readSchema(released));
  released.close();
});

test('a migrated format-1 database has the same schema and format version as a new one', () => {
  const migrated = new Sqlite(extractFormat1Database());
  expect(getFormatVersion(migrated)).toBe(1);
  initializeSchema(migrated);
  const created = createCurrentDatabase();
  expect(readSchema(migrated)).toEqual(readSchema(created));
  expect([migrated, created].map(getFormatVersion)).toEqual([MIGRATIONS.length, MIGRATIONS.length]);
  migrated.close();
});

test('a new database has the same initial rows as a migrated empty one, and no upgrade flag', () => {
  const countRows = (db) =>
    Object.fromEntries(
      readSchema(db)
        .filter(({ type }) => type === 'table')
        .map(({ name }) => [name, db.prepare(`SELECT count(*) FROM ${name}`).pluck().get()]),
    );
  const migrated = new Sqlite(':memory:');
  migrateDatabase(migrated);
  const rowCounts = countRows(createCurrentDatabase());
  expect(rowCounts).toEqual(countRows(migrated));
  expect(rowCounts).toMatchObject({ state: 0, servers: 0, erasure_log: 1 });
});

test('the migration writes no page of the post tables or their indexes', () => {
  const db = new Sqlite(extractFormat1Database());
  const pageSize = db.pragma('page_size', { simple: true });
  const readPostPages = () => {
    const bytes = db.serialize();
    return db
      .prepare("SELECT pageno FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name IN ('questions', 'answers')")
      .pluck()
      .all()
      .sort((a, b) => a - b)
      .map((pageNumber) => [pageNumber, bytes.toString('base64', (pageNumber - 1) * pageSize, pageNumber * pageSize)]);
  };
  const originalPages = readPostPages();
  expect(originalPages).not.toEqual([]);
  migrateDatabase(db);
  expect(readPostPages()).toEqual(originalPages);
  db.close();
});

test('readArchive returns the same posts before and after the migration, and does not migrate', () => {
  const file = extractFormat1Database();
  const limits = { maxQuestionCount: 50, maxBodyLength: 100 };
  const archive = readArchive(file, 'example', limits);
  expect(archive.questions[0].publishedAt).toBeGreaterThan(0);
  const db = new Sqlite(file);
  expect(getFormatVersion(db)).toBe(1);
  migrateDatabase(db);
  db.close();
  expect(readArchive(file, 'example', limits)).toEqual(archive);
});

test('a migration and its version change are atomic', () => {
  const db = new Sqlite(':memory:');
  const firstMigration = 'CREATE TABLE items (value); INSERT INTO items VALUES (1);';
  expect(() => migrateDatabase(db, [firstMigration, 'DELETE FROM items; this is not SQL'])).toThrow('syntax error');
  expect(getFormatVersion(db)).toBe(1);

  migrateDatabase(db, [firstMigration, 'ALTER TABLE items ADD added DEFAULT 2']);
  expect(db.prepare('SELECT * FROM items').all()).toEqual([{ value: 1, added: 2 }]);
  expect(getFormatVersion(db)).toBe(2);
});

test('a database with a newer format is rejected and not modified', () => {
  const file = join(createTemporaryDirectory(), 'stackowl.db');
  new Sqlite(file).exec(`CREATE TABLE future (value); PRAGMA user_version = ${MIGRATIONS.length + 1}`).close();
  const originalBytes = readFileSync(file);
  expect(() => new Store(file)).toThrow('newer stackowl');
  expect(readFileSync(file).equals(originalBytes)).toBe(true);
});

test('a migration is rejected without changes while the daemon lock is held, and releases the lock afterwards', () => {
  const file = extractFormat1Database();
  const originalBytes = readFileSync(file);
  const unlock = lockDataDirectory(dirname(file));
  expect(() => new Store(file)).toThrow('Stop the running stackowl first');
  expect(readFileSync(file).equals(originalBytes)).toBe(true);
  unlock();

  using migrated = new Store(file);
  expect(getFormatVersion(migrated.testConnection.db)).toBe(MIGRATIONS.length);
  const unlockAgain = lockDataDirectory(dirname(file));
  expect(() => new Store(file).close()).not.toThrow();
  unlockAgain();
});

test('the daemon lock is held while a migration runs', () => {
  const dataDirectory = createTemporaryDirectory();
  lockDataDirectory(dataDirectory)();
  const db = new Sqlite(join(dataDirectory, 'stackowl.db'));
  db.function('lock_data_directory', () => lockDataDirectory(dataDirectory)());
  expect(() => migrateDatabase(db, ['CREATE TABLE items (value)', 'SELECT lock_data_directory()'])).toThrow(
    'already running',
  );
  db.close();
});

test('a migration creates no lock file', () => {
  const file = extractFormat1Database();
  new Store(file).close();
  expect(readdirSync(dirname(file))).not.toContain('daemon.lock');
});
