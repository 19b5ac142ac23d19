import { existsSync, mkdirSync, readdirSync, realpathSync, renameSync, rmSync, statSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { basename, join, resolve, sep } from 'node:path';
import { UserError } from '../core/errors.ts';
import { loadSettings, withStore } from './data-directory.ts';

/** The state key under which a backup records its creation time, in ISO 8601. */
export const BACKUP_TIME_KEY = 'backup.createdAt';

/** Copies the database and the trained models to `outputDirectory`, which becomes a valid data directory. */
export function runBackupCommand(outputDirectory: string | undefined): Promise<void> {
  const { databaseFile, dataDirectory } = loadSettings();
  // Unlike `existsSync`, this throws for an unreadable data directory.
  if (!statSync(databaseFile, { throwIfNoEntry: false }))
    throw new UserError(`There is nothing to back up in ${dataDirectory}. Is STACKOWL_HOME right?`);
  const createdAt = new Date().toISOString();
  const backupDirectory = resolve(outputDirectory ?? `stackowl-backup-${createdAt.replace(/:|\..*/g, '')}`);
  if (existsSync(backupDirectory) && readdirSync(backupDirectory).length > 0) {
    throw new UserError(`${backupDirectory} is not empty. Name a new directory, so that nothing is overwritten.`);
  }
  return withStore(async (store, { modelsDirectory }) => {
    // Renamed when complete, so that an interrupted backup cannot be mistaken for a valid one.
    const partialDirectory = `${backupDirectory}.unfinished-${process.pid}`;
    using cleanup = new DisposableStack();
    cleanup.defer(() => rmSync(partialDirectory, { recursive: true, force: true }));
    mkdirSync(partialDirectory, { recursive: true });
    store.copyTo(join(partialDirectory, basename(databaseFile)), { [BACKUP_TIME_KEY]: createdAt });
    if (existsSync(modelsDirectory))
      await cp(modelsDirectory, join(partialDirectory, basename(modelsDirectory)), {
        recursive: true,
        dereference: true,
      });
    renameSync(partialDirectory, backupDirectory);
    console.log(backupDirectory);
    if (realpathSync(backupDirectory).startsWith(realpathSync(dataDirectory) + sep)) {
      console.error(
        `stackowl: warning: this backup is inside the data directory ${dataDirectory}, and would be lost with it. ` +
          'Move it to another disk or volume.',
      );
    }
  });
}
