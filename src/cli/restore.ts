import {
  chmodSync,
  existsSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { cp } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { createLogger } from '../config/logger.ts';
import type { Settings } from '../config/settings.ts';
import { UserError } from '../core/errors.ts';
import { systemClock } from '../core/time.ts';
import { type CarryOverResult, carryOverState } from '../daemon/restore-state.ts';
import { REPLACED_DIRECTORY_PREFIX } from '../daemon/vacuum.ts';
import { formatCount } from '../domain/message.ts';
import { lockDataDirectory } from '../store/daemon-lock.ts';
import { Store } from '../store/store.ts';
import { BACKUP_TIME_KEY } from './backup.ts';
import { checkDatabase, loadSettings, writeToDataDirectory } from './data-directory.ts';

const STAGING_DIRECTORY_PREFIX = 'restoring-';

interface RestoreSummary extends CarryOverResult {
  subscriberCount: number;
  backupTime: string;
}

/** Installs a verified copy of a backup in the data directory. Existing data is moved to a subdirectory. */
export async function runRestoreCommand(backupDirectory: string): Promise<void> {
  const settings = loadSettings();
  const { dataDirectory } = settings;
  const databaseName = basename(settings.databaseFile);
  // SQLite would open an empty file as a new database.
  if (!statSync(join(backupDirectory, databaseName), { throwIfNoEntry: false })?.size) {
    throw new UserError(
      `${resolve(backupDirectory)} holds no ${databaseName}. Name a directory that "stackowl backup" made.`,
    );
  }

  using cleanup = new DisposableStack();
  cleanup.defer(
    writeToDataDirectory(settings, () => {
      mkdirSync(dataDirectory, { recursive: true });
      return lockDataDirectory(dataDirectory);
    }),
  );
  const removeStagingDirectories = (): void => {
    for (const name of globSync(`${STAGING_DIRECTORY_PREFIX}??????`, { cwd: dataDirectory })) {
      rmSync(join(dataDirectory, name), { recursive: true, force: true });
    }
  };
  // This also removes the staging directories of a killed restore, since they contain personal data.
  cleanup.defer(removeStagingDirectories);

  const stagingDirectory = await stageFiles(backupDirectory, listDataFiles(backupDirectory, settings), dataDirectory);
  const summary = await prepareDatabase(join(stagingDirectory, databaseName), backupDirectory, settings);

  const replacedNames = listDataFiles(dataDirectory, settings);
  if (replacedNames.length > 0) {
    const replacedDirectory = mkdtempSync(join(dataDirectory, REPLACED_DIRECTORY_PREFIX));
    for (const name of replacedNames) renameSync(join(dataDirectory, name), join(replacedDirectory, name));
    console.log(`The replaced data is now in ${replacedDirectory}. Delete that once you no longer need it.`);
  }
  for (const name of listDataFiles(stagingDirectory, settings)) {
    renameSync(join(stagingDirectory, name), join(dataDirectory, name));
  }
  printSummary(summary, dataDirectory);
}

/** Lists the database, WAL and SHM files in `directory`. A stale WAL would corrupt a replacement database. */
function listDatabaseFiles(directory: string, { databaseFile }: Settings): string[] {
  return ['', '-wal', '-shm']
    .map((suffix) => basename(databaseFile) + suffix)
    .filter((name) => existsSync(join(directory, name)));
}

function listDataFiles(directory: string, settings: Settings): string[] {
  const modelsName = basename(settings.modelsDirectory);
  return [...listDatabaseFiles(directory, settings), ...(existsSync(join(directory, modelsName)) ? [modelsName] : [])];
}

/** Copies `names` from `sourceDirectory` to a new staging directory in `dataDirectory`, and returns its path. */
async function stageFiles(sourceDirectory: string, names: readonly string[], dataDirectory: string): Promise<string> {
  const stagingDirectory = mkdtempSync(join(dataDirectory, STAGING_DIRECTORY_PREFIX));
  for (const name of names) {
    // Dereferenced, since a symlink would let the bot write to the backup.
    await cp(join(sourceDirectory, name), join(stagingDirectory, name), { recursive: true, dereference: true });
  }
  // Backups are often kept read-only.
  for (const entry of readdirSync(stagingDirectory, { recursive: true, withFileTypes: true })) {
    chmodSync(join(entry.parentPath, entry.name), entry.isDirectory() ? 0o700 : 0o600);
  }
  return stagingDirectory;
}

/** Verifies and migrates `stagedFile`, and merges in the current database's erasures, opt-outs and deliveries. */
async function prepareDatabase(
  stagedFile: string,
  backupDirectory: string,
  settings: Settings,
): Promise<RestoreSummary> {
  const backupFile = join(backupDirectory, basename(stagedFile));
  let restoredStore: Store | undefined;
  let replacedStore: Store | undefined;
  try {
    restoredStore = new Store(stagedFile);
    checkDatabase(restoredStore, stagedFile);
    const backupTime = restoredStore.state.get<string>(BACKUP_TIME_KEY) ?? statSync(backupFile).mtime.toISOString();
    restoredStore.state.delete(BACKUP_TIME_KEY);
    replacedStore = await openCopyOfReplacedDatabase(settings);
    const services = { settings, store: restoredStore, clock: systemClock, logger: createLogger(settings) };
    const result = await carryOverState(services, replacedStore);
    return { ...result, backupTime, subscriberCount: restoredStore.subscribers.count() };
  } catch (error) {
    throw new UserError(`Nothing was restored. ${(error as Error).message.replace(stagedFile, () => backupFile)}`);
  } finally {
    replacedStore?.close();
    restoredStore?.close();
  }
}

/** Opens a copy, since `Store` runs migrations. Resolves to undefined if the database is missing or unreadable. */
async function openCopyOfReplacedDatabase(settings: Settings): Promise<Store | undefined> {
  const databaseFile = findLatestDatabase(settings);
  if (!databaseFile) return undefined;
  const directory = dirname(databaseFile);
  try {
    const stagingDirectory = await stageFiles(
      directory,
      listDatabaseFiles(directory, settings),
      settings.dataDirectory,
    );
    return new Store(join(stagingDirectory, basename(databaseFile)));
  } catch (error) {
    // Store throws UserError for a corrupt file or a newer format. A full disk must stop the restore instead.
    if (error instanceof UserError || (error as NodeJS.ErrnoException).code === 'EIO') return undefined;
    throw error;
  }
}

/** Returns `databaseFile`, or the newest `replaced-` database if a restore was killed between its renames. */
function findLatestDatabase({ dataDirectory, databaseFile }: Settings): string | undefined {
  if (existsSync(databaseFile)) return databaseFile;
  return globSync(`${REPLACED_DIRECTORY_PREFIX}*/${basename(databaseFile)}`, { cwd: dataDirectory })
    .map((relativePath) => join(dataDirectory, relativePath))
    .toSorted((a, b) => statSync(dirname(a)).birthtimeMs - statSync(dirname(b)).birthtimeMs)
    .at(-1);
}

function printSummary(summary: RestoreSummary, dataDirectory: string): void {
  const { subscriberCount, backupTime, erasedCount, areErasuresKnown, areDeliveriesKnown } = summary;
  console.log(`Restored ${formatCount(subscriberCount, 'subscriber')} to ${dataDirectory}`);
  if (erasedCount > 0) console.log(`Applied ${formatCount(erasedCount, 'erasure')} made after the backup.`);
  if (!areErasuresKnown) {
    console.log(
      `Erasures since the backup's date (${backupTime}) are unknown, because no complete later record exists here. ` +
        'Anyone who said "delete me" after that may be back, and has to say it again.',
    );
  }
  if (!areDeliveriesKnown) {
    console.log('Deliveries since the backup are not all known, so questions under three days old may be sent again.');
  }
}
