import { once } from 'node:events';
import { extname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import Sqlite from 'better-sqlite3';
import { ClockRepair } from './clock-repair.ts';
import { Connection, truncateWal } from './connection.ts';
import { Matches } from './delivery/matches.ts';
import { Outbox } from './delivery/outbox.ts';
import { Imports } from './import/imports.ts';
import type { MaintenanceRequest, MaintenanceResponse } from './maintenance-worker.ts';
import { Corpus } from './posts/corpus.ts';
import { Histories } from './posts/histories.ts';
import { Candidates, Posts } from './posts/posts.ts';
import { Sites } from './posts/sites.ts';
import { Tags } from './posts/tags.ts';
import { RestoreMerger } from './restore/merge.ts';
import { State } from './state.ts';
import { Erasures } from './subscribers/erasures.ts';
import { Subscribers, UndoLog } from './subscribers/subscribers.ts';
import { Teams } from './teams/teams.ts';
import { WriteLock } from './write-lock.ts';

const MAX_CHECKPOINT_ATTEMPTS = 10;
const CHECKPOINT_RETRY_MS = 200;
/** Several pages, so that the probe needs free space and not only a rewrite in place. */
const WRITE_PROBE_BYTES = 65_536;
const WRITE_PROBE_KEY = 'write-probe';

/** All persistent state, in one SQLite file. All SQL is in this directory. */
export class Store {
  readonly writeLock = new WriteLock();
  readonly state: State;
  readonly posts: Posts;
  readonly subscribers: Subscribers;
  readonly outbox: Outbox;
  readonly candidates: Candidates;
  readonly undoLog: UndoLog;
  readonly teams: Teams;
  readonly matches: Matches;
  readonly imports: Imports;
  readonly corpus: Corpus;
  readonly histories: Histories;
  readonly tags: Tags;
  readonly sites: Sites;
  readonly erasures: Erasures;
  readonly clockRepair: ClockRepair;
  readonly restoreMerger: RestoreMerger;
  readonly databaseFile: string;
  readonly #connection: Connection;

  constructor(databaseFile: string) {
    const connection = new Connection(databaseFile);
    this.databaseFile = databaseFile;
    this.#connection = connection;
    this.state = new State(connection);
    this.posts = new Posts(connection);
    this.subscribers = new Subscribers(connection, this.state);
    this.outbox = new Outbox(connection);
    this.candidates = new Candidates(connection);
    this.undoLog = new UndoLog(connection);
    this.teams = new Teams(connection);
    this.matches = new Matches(connection);
    this.imports = new Imports(connection);
    this.corpus = new Corpus(connection);
    this.histories = new Histories(connection);
    this.tags = new Tags(connection);
    this.sites = new Sites(connection);
    this.erasures = new Erasures(connection);
    this.clockRepair = new ClockRepair(connection, this.subscribers);
    this.restoreMerger = new RestoreMerger(connection, this);
  }

  /** Raw SQL access, for tests only. */
  get testConnection(): Connection {
    return this.#connection;
  }

  /** Sets how long a statement blocks this thread while another connection holds the write lock. */
  setBusyTimeout(timeoutMs: number): void {
    this.#connection.db.pragma(`busy_timeout = ${timeoutMs}`);
  }

  transaction<Result>(callback: () => Result): Result {
    return this.#connection.transaction(callback);
  }

  /** Writes a consistent snapshot to `file` without blocking other processes. `extraState` is set only in the copy. */
  copyTo(file: string, extraState: Record<string, unknown> = {}): void {
    this.#connection.sql('VACUUM INTO ?').run(file);
    using copy = new Store(file);
    for (const [key, value] of Object.entries(extraState)) copy.state.set(key, value);
    // A database in WAL mode cannot be opened on read-only media.
    copy.#connection.db.pragma('journal_mode = DELETE');
  }

  /** Returns the first error that SQLite's `quick_check` reports, if any. */
  runQuickCheck(): string | undefined {
    const result = this.#connection.db.pragma('quick_check(1)', { simple: true }) as string;
    return result === 'ok' ? undefined : result;
  }

  /** Reads the whole database in a worker thread, without blocking writers. Resolves to the first corruption found. */
  checkIntegrity(): Promise<string | undefined> {
    return runMaintenanceTask('checkIntegrity', this.databaseFile);
  }

  /**
   * Commits a small write that leaves the data unchanged, and returns SQLite's error message if that fails. It never
   * waits: a write lock that another connection holds is not a failure.
   */
  probeWrite(): string | undefined {
    try {
      using _noWait = this.#connection.overridePragma('busy_timeout', 0);
      this.transaction(() => {
        this.state.set(WRITE_PROBE_KEY, ' '.repeat(WRITE_PROBE_BYTES));
        this.state.delete(WRITE_PROBE_KEY);
      });
      return undefined;
    } catch (error) {
      if (!(error instanceof Sqlite.SqliteError)) throw error;
      return error.code.startsWith('SQLITE_BUSY') ? undefined : error.message;
    }
  }

  /** Checkpoints and truncates the WAL. Resolves to false if another process keeps using it. */
  async checkpoint(): Promise<boolean> {
    for (let attempt = 1; ; attempt++) {
      if (this.#tryCheckpoint()) return true;
      if (attempt === MAX_CHECKPOINT_ATTEMPTS) return false;
      await sleep(CHECKPOINT_RETRY_MS);
    }
  }

  /** Rebuilds the file in a worker thread and truncates the WAL. Call it inside `writeLock.runExclusive`. */
  async vacuum(): Promise<void> {
    await runMaintenanceTask('vacuum', this.databaseFile);
  }

  close(): void {
    this.#connection.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #tryCheckpoint(): boolean {
    // SQLite's busy handler would block the event loop while it waits for a reader.
    using _noWait = this.#connection.overridePragma('busy_timeout', 0);
    return truncateWal(this.#connection.db);
  }
}

/** Runs a task of `maintenance-worker.ts` in a worker thread, which has its own connection to `databaseFile`. */
async function runMaintenanceTask(task: MaintenanceRequest['task'], databaseFile: string): Promise<string | undefined> {
  // The extension is `.ts` in a checkout and `.js` in the package.
  const script = new URL(`./maintenance-worker${extname(import.meta.url)}`, import.meta.url);
  const workerData: MaintenanceRequest = { task, databaseFile };
  const [response] = (await once(new Worker(script, { workerData, execArgv: [] }), 'message')) as [MaintenanceResponse];
  if ('errorMessage' in response) throw new Error(response.errorMessage);
  return response.result;
}
