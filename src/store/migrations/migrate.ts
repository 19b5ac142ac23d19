import type { Database } from 'better-sqlite3';
import { UserError } from '../../core/errors.ts';
import { lockForMigration } from '../daemon-lock.ts';
import { DELIVERY_SCHEMA } from '../delivery/schema.ts';
import { POSTS_SCHEMA } from '../posts/schema.ts';
import { SUBSCRIBERS_SCHEMA } from '../subscribers/schema.ts';
import { TEAMS_SCHEMA } from '../teams/schema.ts';
import { FORMAT_1 } from './format-1.ts';
import { FORMAT_2 } from './format-2.ts';

/** Entry n migrates a database from format n to n + 1. A released entry never changes: append another. */
export const MIGRATIONS: readonly string[] = [FORMAT_1, FORMAT_2];

/** The key-value table of `state.ts`, which is in none of the imported schemas. */
const STATE_SCHEMA = `
CREATE TABLE state (
  key TEXT PRIMARY KEY,
  value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
`;

/** Equivalent to the result of all `MIGRATIONS`, which `test/store/migrations.test.ts` verifies. */
const CURRENT_SCHEMA = STATE_SCHEMA + POSTS_SCHEMA + SUBSCRIBERS_SCHEMA + DELIVERY_SCHEMA + TEAMS_SCHEMA;

/** Returns the format version of `db`, which is 0 for an empty database. */
export function getFormatVersion(db: Database): number {
  return db.pragma('user_version', { simple: true }) as number;
}

/** Creates the current schema in an empty database, or migrates an existing one to it. */
export function initializeSchema(db: Database): void {
  if (getFormatVersion(db) === 0) applySchemaChange(db, CURRENT_SCHEMA, 0, MIGRATIONS.length);
  migrateDatabase(db);
}

/**
 * Applies the `migrations` that `db` lacks, one transaction each. Throws a `UserError` if `db` has a newer format,
 * or needs a migration while a daemon is running.
 */
export function migrateDatabase(db: Database, migrations: readonly string[] = MIGRATIONS): void {
  for (let version = getFormatVersion(db); version !== migrations.length; version = getFormatVersion(db)) {
    if (version > migrations.length) {
      throw new UserError(
        `${db.name} was written by a newer stackowl (format ${version}; this one reads up to ${migrations.length}). ` +
          'Upgrade stackowl, or restore a backup. The file was not changed.',
      );
    }
    applySchemaChange(db, migrations[version]!, version, version + 1);
  }
}

function applySchemaChange(db: Database, sql: string, fromVersion: number, toVersion: number): void {
  db.transaction(() => {
    // Another process may have applied the change while this one waited for the write lock.
    if (getFormatVersion(db) !== fromVersion) return;
    // Acquired under the write lock, so that a concurrent migration is awaited instead of mistaken for a daemon.
    using _daemonLock = fromVersion === 0 || db.memory ? undefined : lockForMigration(db.name);
    db.exec(sql);
    db.pragma(`user_version = ${toVersion}`);
  }).immediate();
}
