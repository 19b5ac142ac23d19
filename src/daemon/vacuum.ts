import { globSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { HOUR, MINUTE } from '../core/time.ts';
import { notifyOperatorOnce, reportProblem } from '../delivery/alerts.ts';
import { Store } from '../store/store.ts';
import type { BaseServices } from './composition-root.ts';
import { replayErasures } from './erase.ts';

/** The name prefix of the directories to which `restore` moves the replaced data. */
export const REPLACED_DIRECTORY_PREFIX = 'replaced-';

const MIN_DELAY = 10 * MINUTE;
/** After this delay, a requested `VACUUM` runs even if the bot is busy. Under 24 hours, to allow for retries. */
const MAX_DELAY = 20 * HOUR;
/** Limits how often repeated `delete me` commands can pause the bot. */
const MIN_INTERVAL = 12 * HOUR;
const RETRY_INTERVAL = HOUR;
const LAST_ATTEMPT_KEY = 'vacuum.lastAttempt';

interface VacuumAttempt {
  startedAt: number;
  succeeded: boolean;
}

/**
 * Runs `VACUUM` if an erasure has requested one and it is due, or with `force` without waiting until it is due.
 * Resolves to true if it ran and succeeded; a failure goes to `reportProblem`. Call it outside `writeLock.runShared`.
 * SQLite cannot be interrupted from another thread here, so `signal` only keeps a `VACUUM` from starting.
 */
export async function vacuumIfDue(
  services: BaseServices,
  { signal, force = false }: { signal?: AbortSignal; force?: boolean } = {},
): Promise<boolean> {
  const { store, clock } = services;
  const shouldRun = (): boolean => {
    const requestedAt = store.erasures.getVacuumRequestTime();
    return requestedAt !== null && !signal?.aborted && (force || isVacuumDue(store, requestedAt, clock.now()));
  };
  // `shouldRun` is checked again under the lock, since its result may change during lock acquisition.
  return shouldRun() && store.writeLock.runExclusive(async () => shouldRun() && attemptVacuum(services));
}

function isVacuumDue(store: Store, requestedAt: number, now: number): boolean {
  // A timestamp in the future means that the clock was set back, which must not postpone the deadline.
  const getAge = (timestamp: number): number => (timestamp > now ? Infinity : now - timestamp);
  const lastAttempt = store.state.get<VacuumAttempt>(LAST_ATTEMPT_KEY);
  if (lastAttempt && getAge(lastAttempt.startedAt) < (lastAttempt.succeeded ? MIN_INTERVAL : RETRY_INTERVAL)) {
    return false;
  }
  const isIdle = store.outbox.countPending() === 0 && store.candidates.listQueuedSites().length === 0;
  return getAge(requestedAt) >= (isIdle ? MIN_DELAY : MAX_DELAY);
}

async function attemptVacuum(services: BaseServices): Promise<boolean> {
  const { settings, store, clock, logger } = services;
  const startedAt = clock.now();
  const erasureCount = store.erasures.getTotalCount();
  try {
    // Recorded first, so that a crash during the VACUUM does not repeat at every start.
    store.state.set(LAST_ATTEMPT_KEY, { startedAt, succeeded: false });
    await store.histories.deleteErasedPosts();
    await store.vacuum();
  } catch (error) {
    reportProblem(
      services,
      'database.vacuum',
      `The VACUUM that follows "delete me" failed: ${(error as Error).message}. No data was lost, and it is retried ` +
        `every hour. It needs free space in ${settings.dataDirectory} for twice the size of the database, and no other ` +
        'program holding a transaction open.',
    );
    return false;
  }
  await eraseFromReplacedDatabases(services);
  store.transaction(() => {
    store.state.set(LAST_ATTEMPT_KEY, { startedAt, succeeded: true });
    // Another process may have erased someone since the VACUUM.
    if (store.erasures.getTotalCount() === erasureCount) store.erasures.clearVacuumRequest();
  });
  reportProblem(services, 'database.vacuum', null);
  logger.info('Vacuumed the database after an erasure.');
  return true;
}

/** Applies the erasure log to each database that `restore` replaced, and vacuums those that held erased data. */
async function eraseFromReplacedDatabases(services: BaseServices): Promise<void> {
  const { settings, store, clock } = services;
  const erasures = store.erasures.list();
  const pattern = `${REPLACED_DIRECTORY_PREFIX}*/${basename(settings.databaseFile)}`;
  for (const relativePath of globSync(pattern, { cwd: settings.dataDirectory })) {
    const databaseFile = join(settings.dataDirectory, relativePath);
    let replacedStore: Store | undefined;
    try {
      replacedStore = new Store(databaseFile);
      // Waiting for another process would block the event loop.
      replacedStore.setBusyTimeout(0);
      await replayErasures(replacedStore, erasures, clock.now());
      if (replacedStore.erasures.getVacuumRequestTime() === null) continue;
      await replacedStore.vacuum();
      replacedStore.erasures.clearVacuumRequest();
    } catch (error) {
      // Not `reportProblem`, since nothing would clear the problem after the operator deletes the directory.
      notifyOperatorOnce(services, `unerasable.${dirname(relativePath)}`, {
        text:
          `Someone said "delete me", but the database that a restore moved to ${dirname(databaseFile)} could not be ` +
          `updated (${(error as Error).message}). Delete that directory to complete the erasure.`,
      });
    } finally {
      replacedStore?.close();
    }
  }
}
