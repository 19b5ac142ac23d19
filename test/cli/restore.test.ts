import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runRestoreCommand } from '../../src/cli/restore.ts';
import { lockDataDirectory } from '../../src/store/daemon-lock.ts';
import { Store } from '../../src/store/store.ts';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory, openDataDirectory } from '../support/data-directory.ts';

/** Creates a data directory with `marker` in its models and its uncheckpointed WAL, as after a kill. */
function createMarkedDirectory(marker) {
  const { store, settings } = openDataDirectory();
  store.state.set('mark', marker);
  mkdirSync(settings.modelsDirectory);
  writeFileSync(join(settings.modelsDirectory, marker), '');
  const dataDirectory = createTemporaryDirectory();
  cpSync(settings.dataDirectory, dataDirectory, { recursive: true });
  return dataDirectory;
}

function readMarkers(dataDirectory) {
  const store = new Store(join(dataDirectory, 'stackowl.db'));
  const markers = [store.state.get('mark'), ...readdirSync(join(dataDirectory, 'models'))];
  store.close();
  return markers;
}

function runRestore(backup, dataDirectory) {
  vi.stubEnv('STACKOWL_HOME', dataDirectory);
  vi.spyOn(process, 'cwd').mockReturnValue(createTemporaryDirectory());
  vi.spyOn(console, 'log').mockReturnValue();
  onTestFinished(() => void vi.unstubAllEnvs().restoreAllMocks());
  return runRestoreCommand(backup);
}

test('restoring replaces the database and models, and preserves both the backup and the replaced data', async () => {
  const [backup, dataDirectory, emptyDirectory] = [
    createMarkedDirectory('old'),
    createMarkedDirectory('new'),
    join(createTemporaryDirectory(), 'fresh'),
  ];
  await runRestore(backup, dataDirectory);
  await runRestore(backup, emptyDirectory);
  const replacedDirectory = join(
    dataDirectory,
    readdirSync(dataDirectory).find((name) => name.startsWith('replaced-'))!,
  );
  expect([dataDirectory, emptyDirectory, backup].flatMap(readMarkers)).toEqual(Array(6).fill('old'));
  expect(readMarkers(replacedDirectory)).toEqual(['new', 'new']);
});

test('a backup of symlinks is restored as copies', async () => {
  const [original, backup, dataDirectory] = [
    createMarkedDirectory('old'),
    createTemporaryDirectory(),
    createTemporaryDirectory(),
  ];
  mkdirSync(join(backup, 'models'));
  for (const name of ['stackowl.db', 'stackowl.db-wal', join('models', 'old')])
    symlinkSync(join(original, name), join(backup, name));
  await runRestore(backup, dataDirectory);
  expect(
    readdirSync(dataDirectory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isSymbolicLink()),
  ).toEqual([]);
  expect(readMarkers(dataDirectory)).toEqual(['old', 'old']);
});

test('restore changes nothing if a daemon is running or the backup is missing or truncated', async () => {
  const [backup, dataDirectory] = [createMarkedDirectory('old'), createMarkedDirectory('new')];
  const unlock = lockDataDirectory(dataDirectory);
  await expect(runRestore(backup, dataDirectory)).rejects.toThrow('already running');
  unlock();

  const truncatedBackup = createTemporaryDirectory();
  await expect(runRestore(truncatedBackup, dataDirectory)).rejects.toThrow('holds no stackowl.db');
  const databaseBytes = readFileSync(join(backup, 'stackowl.db'));
  for (const bytes of [databaseBytes.subarray(0, databaseBytes.length / 2), '']) {
    writeFileSync(join(truncatedBackup, 'stackowl.db'), bytes);
    await expect(runRestore(truncatedBackup, dataDirectory)).rejects.toThrow(truncatedBackup);
  }
  expect(readMarkers(dataDirectory)).toEqual(['new', 'new']);
  expect(readdirSync(dataDirectory).sort()).toEqual(['daemon.lock', 'models', 'stackowl.db']);
});

test('an unwritable data directory gives an error that names STACKOWL_HOME', async () => {
  const backup = createMarkedDirectory('old');
  await expect(runRestore(backup, join(backup, 'stackowl.db'))).rejects.toThrow(
    /^Cannot write to the data directory .*STACKOWL_HOME/,
  );
});

test('backup dereferences a symlinked models directory', async () => {
  const [{ store, settings }, otherDirectory] = [openDataDirectory(), openDataDirectory().settings.dataDirectory];
  store.close();
  mkdirSync(join(otherDirectory, 'models'));
  writeFileSync(join(otherDirectory, 'models', 'current.json'), 'before');
  symlinkSync(join(otherDirectory, 'models'), settings.modelsDirectory);
  await runCli(['backup', join(otherDirectory, 'backup')], { STACKOWL_HOME: settings.dataDirectory });
  writeFileSync(join(otherDirectory, 'models', 'current.json'), 'after');
  expect(readFileSync(join(otherDirectory, 'backup', 'models', 'current.json'), 'utf8')).toBe('before');
});
