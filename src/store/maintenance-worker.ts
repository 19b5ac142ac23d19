// A worker thread that runs one task over the whole database, posts the response and exits.
import { dirname } from 'node:path';
import { parentPort, workerData } from 'node:worker_threads';
import Sqlite, { type Database } from 'better-sqlite3';
import { isCorruptionError, truncateWal } from './connection.ts';

export interface MaintenanceRequest {
  task: 'vacuum' | 'checkIntegrity';
  databaseFile: string;
}

export type MaintenanceResponse = { result: string | undefined } | { errorMessage: string };

/** Short, because the daemon's writes are blocked during the wait. */
const BUSY_TIMEOUT_MS = 5000;

function requireEmptyWal(db: Database): void {
  if (!truncateWal(db)) throw new Error('another process keeps a transaction open on the database');
}

function vacuumDatabase(db: Database): undefined {
  // VACUUM writes the whole database to the WAL, so each retry under a reader that pins it would add another copy.
  requireEmptyWal(db);
  db.pragma('secure_delete = ON');
  // The temporary copy contains personal data. Only the data directory is known to be writable and encrypted.
  db.pragma(`temp_store_directory = '${dirname(db.name).replaceAll("'", "''")}'`);
  try {
    db.exec('VACUUM');
  } finally {
    // The setting is process-wide.
    db.pragma("temp_store_directory = ''");
    // Also after a failure, to release the space of a partly written WAL.
    requireEmptyWal(db);
  }
}

function checkIntegrity(db: Database): string | undefined {
  try {
    const result = db.pragma('integrity_check(1)', { simple: true }) as string;
    return result === 'ok' ? undefined : result;
  } catch (error) {
    if (!isCorruptionError(error)) throw error;
    return error.message;
  }
}

function handleRequest({ task, databaseFile }: MaintenanceRequest): MaintenanceResponse {
  using cleanup = new DisposableStack();
  try {
    const db = new Sqlite(databaseFile, { fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
    cleanup.defer(() => db.close());
    return { result: { vacuum: vacuumDatabase, checkIntegrity }[task](db) };
  } catch (error) {
    // A SqliteError loses its message in a structured clone.
    return { errorMessage: (error as Error).message };
  }
}

parentPort!.postMessage(handleRequest(workerData));
