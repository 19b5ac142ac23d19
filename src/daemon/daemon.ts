import { type Component, reportHealth } from '../delivery/alerts.ts';
import type { Destination } from '../domain/chat.ts';
import type { Services } from './composition-root.ts';
import type { DatabaseHealth } from './health.ts';
import { runBackgroundSync, runDailyMaintenance, runDelivery, runMatching } from './pipeline.ts';
import { retrainModels } from './retrain.ts';
import { type Job, Scheduler } from './scheduler.ts';
import { vacuumIfDue } from './vacuum.ts';

/** Starts the jobs, and returns a closure that stops them. If set, `destination` restricts delivery. */
export function startDaemon(
  services: Services,
  databaseHealth: DatabaseHealth,
  destination?: Destination,
): () => Promise<void> {
  const { writeLock } = services.store;
  const scheduler = new Scheduler(services.logger);

  /** Skips the pass while a VACUUM runs, and records its failure against `component`. */
  const guardPass =
    (component: Component, runPass: Job['run']): Job['run'] =>
    async (signal) => {
      if (writeLock.isHeldExclusively) return;
      await writeLock.runShared(async () => {
        try {
          await runPass(signal);
        } catch (error) {
          if (!signal.aborted) reportHealth(services, component, String(error));
          throw error;
        }
        // Delivery and training report their own health, since they can fail without throwing.
        if (component !== 'delivery' && component !== 'training') reportHealth(services, component, null);
      });
    };

  const delivery: Job = {
    name: 'delivery',
    schedule: '* * * * * *',
    allowsOverlap: true,
    run: guardPass('delivery', (signal) => runDelivery(services, { to: destination, signal })),
  };
  const runMatchingAndDeliver = async (signal: AbortSignal): Promise<void> => {
    await runMatching(services, { signal });
    scheduler.trigger(delivery);
  };
  scheduler.start([
    { name: 'matching', schedule: '*/2 * * * * *', run: guardPass('matching', runMatchingAndDeliver) },
    delivery,
    { name: 'sync', schedule: '30 * * * * *', run: guardPass('sync', () => runBackgroundSync(services)) },
    {
      name: 'maintenance',
      schedule: '0 5 * * * *',
      run: guardPass('maintenance', (signal) => runDailyMaintenance(services, signal)),
    },
    {
      name: 'training',
      schedule: '0 */10 * * * *',
      run: guardPass('training', (signal) => retrainModels(services, signal)),
    },
    { name: 'vacuum', schedule: '15 * * * * *', run: async (signal) => void (await vacuumIfDue(services, { signal })) },
    { name: 'write probe', schedule: '45 * * * * *', run: () => databaseHealth.check({ includeIntegrity: false }) },
    { name: 'integrity check', schedule: '0 35 3 * * *', run: () => databaseHealth.check({ includeIntegrity: true }) },
  ]);
  return async () => {
    const stopped = scheduler.stop();
    services.api.close();
    await stopped;
  };
}
