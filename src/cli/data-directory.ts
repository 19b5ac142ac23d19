import { loadEnvFile } from '../config/environment.ts';
import { readSettings, type Settings } from '../config/settings.ts';
import { UserError } from '../core/errors.ts';
import { Store } from '../store/store.ts';

/** Reads the settings from the environment, and then from `.env` in the working directory. */
export function loadSettings(): Settings {
  loadEnvFile(process.env, process.cwd());
  return readSettings(process.env);
}

/** Opens the data directory's database, runs `task` and closes the database. */
export async function withStore<Result>(task: (store: Store, settings: Settings) => Promise<Result>): Promise<Result> {
  const settings = loadSettings();
  const store = writeToDataDirectory(settings, () => new Store(settings.databaseFile));
  try {
    return await task(store, settings);
  } finally {
    store.close();
  }
}

/** Runs `write`, and converts a permission or path error into a `UserError` that names the data directory. */
export function writeToDataDirectory<Result>({ dataDirectory }: Settings, write: () => Result): Result {
  try {
    return write();
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    if (!/^(EACCES|EPERM|EROFS|EEXIST|ENOTDIR|SQLITE_READONLY|SQLITE_CANTOPEN)/.test(code)) throw error;
    throw new UserError(
      `Cannot write to the data directory ${dataDirectory} (${message}). Grant this user write permission, or set STACKOWL_HOME to another directory.`,
    );
  }
}

/** Runs SQLite's quick check on `store`, and throws a `UserError` that names `file` if it is corrupt. */
export function checkDatabase(store: Store, file: string): void {
  const corruption = store.runQuickCheck();
  if (corruption) throw new UserError(`${file} is damaged (${corruption}). Restore a good backup.`);
}
