import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { UserError } from '../core/errors.ts';

const LOCK_FILE_NAME = 'daemon.lock';

/** Locks `dataDirectory` for one daemon until the returned callback is called. */
export function lockDataDirectory(dataDirectory: string): () => void {
  return acquireLock(
    join(dataDirectory, LOCK_FILE_NAME),
    `Another stackowl is already running in ${dataDirectory}. Stop it, or set another STACKOWL_HOME.`,
  );
}

/** Acquires the daemon lock beside `databaseFile`, since a migration would break the queries of a running daemon. */
export function lockForMigration(databaseFile: string): Disposable | undefined {
  const lockFile = join(dirname(databaseFile), LOCK_FILE_NAME);
  // No daemon has run in this directory. It may hold a backup, to which no file must be added.
  if (!existsSync(lockFile)) return undefined;
  const busyMessage =
    `${databaseFile} must be upgraded, but an older stackowl is using it. ` +
    'Stop the running stackowl first, then try again. The file was not changed.';
  return { [Symbol.dispose]: acquireLock(lockFile, busyMessage) };
}

/**
 * Returns a closure that releases the lock, or throws a `UserError` with `busyMessage` if the lock is held. SQLite
 * uses an operating-system file lock, so it is also released when the process exits or crashes.
 */
function acquireLock(lockFile: string, busyMessage: string): () => void {
  const lock = new Sqlite(lockFile, { timeout: 0 });
  try {
    lock.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
  } catch (error) {
    lock.close();
    if (!(error instanceof Sqlite.SqliteError && error.code === 'SQLITE_BUSY')) throw error;
    throw new UserError(busyMessage);
  }
  return () => lock.close();
}
