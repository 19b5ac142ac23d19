import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { collectDefaultMetrics, Gauge, Registry } from '@prometheus-io/client';
import type { Address } from '../config/settings.ts';
import { UserError } from '../core/errors.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { Services } from './composition-root.ts';
import type { DatabaseHealth } from './health.ts';
import { listDaemonProblems, listPollAges } from './health.ts';

const DATABASE_CHECK_TIMEOUT_MS = 1000;
const LATENCY_SAMPLE_SIZE = 1000;

/** Serves `/health` and Prometheus's `/metrics`, and resolves to a closure that stops the server. */
export async function startMonitor(
  services: Services,
  databaseHealth: DatabaseHealth,
  { host, port }: Address,
): Promise<() => void> {
  const registry = createMetricsRegistry(services);
  const handleRequest = async (path: string | undefined, response: ServerResponse): Promise<void> => {
    if (path === '/metrics') {
      const metrics = await registry.metrics();
      response.writeHead(200, { 'content-type': registry.contentType }).end(metrics);
    } else if (path === '/health') {
      const problems = await listProblems(services, databaseHealth);
      const body = JSON.stringify({ healthy: problems.length === 0, problems });
      response.writeHead(problems.length === 0 ? 200 : 503, { 'content-type': 'application/json' }).end(body);
    } else {
      response.writeHead(404).end('Try /health or /metrics.\n');
    }
  };
  const server = createServer((request, response) =>
    handleRequest(request.url?.split('?')[0], response).catch((err) => {
      services.logger.error({ err }, 'The monitor failed');
      response.writeHead(500).end();
    }),
  );
  await once(server.listen(port, host), 'listening').catch((error: Error) => {
    throw new UserError(`STACKOWL_MONITOR cannot be used: ${error.message}. Choose another port.`);
  });
  return () => server.close().closeAllConnections();
}

async function listProblems(services: Services, databaseHealth: DatabaseHealth): Promise<string[]> {
  const problems: string[] = [];
  try {
    // After the timeout the check continues, and a later request reports its result.
    await Promise.race([databaseHealth.check({ includeIntegrity: true }), sleep(DATABASE_CHECK_TIMEOUT_MS)]);
    problems.push(...listDaemonProblems(services));
  } catch (error) {
    problems.push(
      `${services.settings.databaseFile} cannot be read (${(error as Error).message}). Run "stackowl doctor".`,
    );
  }
  return [...databaseHealth.listProblems(), ...problems];
}

function createMetricsRegistry(services: Services): Registry {
  const { store, api, scorer, clock } = services;
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const registerGauge = (
    name: string,
    help: string,
    labelNames: string[],
    collectValues: (gauge: Gauge<string>) => unknown,
  ): Gauge<string> =>
    new Gauge({
      name: `stackowl_${name}`,
      help,
      labelNames,
      registers: [registry],
      async collect() {
        this.reset();
        await collectValues(this);
      },
    });

  registerGauge('poll_age_seconds', 'Time since the last successful poll', ['site'], (ages) => {
    for (const { site, age } of listPollAges(services)) ages.set({ site }, age);
  });
  registerGauge('quota_remaining', 'Stack Exchange requests left today', [], (remaining) =>
    remaining.set(api.quota.getBudget().remaining),
  );
  registerGauge('outbox_depth', 'Messages waiting to be delivered', [], (depth) =>
    depth.set(store.outbox.countPending()),
  );
  registerGauge('subscribers', 'People with stored preferences', [], (count) => count.set(store.subscribers.count()));
  registerGauge(
    'latency_seconds',
    'Time from question creation to the outbox, over the latest instant DMs',
    ['percentile'],
    (latency) => {
      const latencies = store.matches.listRecentLatencies(LATENCY_SAMPLE_SIZE).sort((a, b) => a - b);
      for (const percentile of latencies.length > 0 ? [50, 99] : []) {
        latency.set({ percentile }, latencies[Math.floor((latencies.length * percentile) / 100)]!);
      }
    },
  );
  registerGauge('model_age_seconds', "Time since the site's own served models were trained", ['site'], async (ages) => {
    for (const { site } of listSitesInUse(services)) {
      const { trainedAt } = await scorer.getServingModels(site);
      if (trainedAt !== null) ages.set({ site }, clock.now() - trainedAt);
    }
  });
  return registry;
}
