import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createLogger } from '../../src/config/logger.ts';
import { readSettings } from '../../src/config/settings.ts';
import { Store } from '../../src/store/store.ts';

/** Creates a directory that is removed when the current test ends. */
export function createTemporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'stackowl-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Opens the database of a temporary data directory. `logs` collects the logger's lines. */
export function openDataDirectory(environment = {}) {
  const settings = readSettings({ ...process.env, STACKOWL_HOME: createTemporaryDirectory(), ...environment });
  const store = new Store(settings.databaseFile);
  onTestFinished(() => store.close());
  const logs: string[] = [];
  return { settings, store, logs, logger: createLogger(settings, { write: (line) => void logs.push(line) }) };
}
