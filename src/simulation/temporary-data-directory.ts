import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLogger, type Logger } from '../config/logger.ts';
import { readSettings, type Settings } from '../config/settings.ts';
import type { Progress } from '../core/progress.ts';
import type { Post } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import { importPosts } from '../importer/import-posts.ts';
import { Store } from '../store/store.ts';
import { trainSite } from '../training/train.ts';

export interface TemporaryDataDirectory extends Disposable {
  settings: Settings;
  store: Store;
  logger: Logger;
}

/**
 * Creates an empty data directory whose settings come from `environment` alone, not from `process.env`. It is deleted
 * on disposal or on process exit.
 */
export function openTemporaryDataDirectory(environment: NodeJS.ProcessEnv = {}): TemporaryDataDirectory {
  const directory = mkdtempDisposableSync(join(tmpdir(), 'stackowl-scratch-'));
  const settings = readSettings({ ...environment, STACKOWL_HOME: directory.path, STACKOWL_LOG_LEVEL: 'warn' });
  const store = new Store(settings.databaseFile);
  const removeDirectory = (): void => {
    process.off('exit', removeDirectory);
    store.close();
    directory.remove();
  };
  process.on('exit', removeDirectory);
  return { settings, store, logger: createLogger(settings), [Symbol.dispose]: removeDirectory };
}

/** Runs the equivalent of `stackowl import` and `stackowl train` on the `posts` created before `splitTime`. */
export async function importAndTrain(
  dataDirectory: TemporaryDataDirectory,
  site: Site,
  posts: readonly Post[],
  splitTime: number,
  progress: Progress,
): Promise<void> {
  const trainingPosts = posts.filter(
    (post) => (post.type === 'question' ? post.question : post.answer).createdAt < splitTime,
  );
  await importPosts(dataDirectory.store, site, [trainingPosts], { progress });
  await trainSite(dataDirectory, site, progress);
}
