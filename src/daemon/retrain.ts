import { fork } from 'node:child_process';
import { once } from 'node:events';
import { constants, setPriority } from 'node:os';
import { extname } from 'node:path';
import type { Settings } from '../config/settings.ts';
import { HOUR } from '../core/time.ts';
import { reportHealth } from '../delivery/alerts.ts';
import type { Site } from '../domain/site.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { RetrainingResult } from '../training/promote.ts';
import type { BaseServices } from './composition-root.ts';

/** Under 24 hours, so that a daily call always finds the site due. */
const RETRAIN_INTERVAL = 20 * HOUR;
const RETRY_INTERVAL = 2 * HOUR;

/**
 * Retrains each due site in a child process with the lowest priority. The scorer reloads promoted models itself.
 * Aborting `signal` kills the child and leaves the served models unchanged.
 */
export async function retrainModels(services: BaseServices, signal?: AbortSignal): Promise<void> {
  const { settings, store, clock, logger } = services;
  const getDueKey = (site: Site): string => `retrain.due.${site}`;
  const dueSites = listSitesInUse(services).filter(
    ({ site }) => (store.state.get<number>(getDueKey(site)) ?? 0) <= clock.now(),
  );
  const failures: string[] = [];
  for (const { site } of dueSites) {
    const startedAt = clock.now();
    // Stored first, so that a training run that crashes the machine is not retried at every restart.
    store.state.set(getDueKey(site), startedAt + RETRY_INTERVAL);
    try {
      const report = await retrainInChildProcess(settings, site, signal);
      logger.info({ site, ...report }, OUTCOME_MESSAGES[report.outcome]);
      store.state.set(getDueKey(site), startedAt + RETRAIN_INTERVAL);
    } catch (error) {
      if (signal?.aborted) return;
      logger.warn({ site, err: error }, 'Retraining failed. The serving models are unchanged.');
      failures.push(`${site}: ${(error as Error).message}`);
    }
  }
  if (dueSites.length > 0) reportHealth(services, 'training', failures.join('\n') || null);
}

const OUTCOME_MESSAGES: Record<RetrainingResult['outcome'], string> = {
  waiting: 'Too few new answers to evaluate new models.',
  kept: 'The candidate models scored lower on the holdout set. The serving models are unchanged.',
  promoted: 'The candidate models were promoted.',
};

async function retrainInChildProcess(settings: Settings, site: Site, signal?: AbortSignal): Promise<RetrainingResult> {
  signal?.throwIfAborted();
  // The extension is `.ts` in a checkout and `.js` in the package.
  const extension = extname(import.meta.url);
  const script = new URL(`../training/retrain-process${extension}`, import.meta.url);
  const child = fork(script, [settings.databaseFile, settings.modelsDirectory, site], { execArgv: [], signal });
  if (child.pid !== undefined) setPriority(child.pid, constants.priority.PRIORITY_LOW);
  let report: RetrainingResult | { failure: string } | undefined;
  child.once('message', (message) => {
    report = message as typeof report;
  });
  const [exitCode, exitSignal] = await once(child, 'close');
  if (!report)
    throw new Error(
      `The training process ended with ${exitSignal ?? `code ${exitCode}`}. It may have run out of memory.`,
    );
  if ('failure' in report) throw new Error(report.failure);
  return report;
}
