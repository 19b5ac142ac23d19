import type { SamplingOptions } from './user-sample.ts';

/** The data and models that one kind of installation has. The ranker is trained on all of them. */
export interface DeploymentScenario extends SamplingOptions {
  /** How many questions before the split were polled. If it is undefined, the installation does not poll. */
  polledCount?: number;
  /** Whether the API's question totals for the site and its tags are stored. */
  hasTotals?: boolean;
  /** Whether history refreshes and polling continue during the test period. */
  isSyncing: boolean;
  /** The fold's two models, one of them at random, models fitted on the installation's own posts, or none. */
  models: 'both' | 'one' | 'local' | 'none';
}

export const SCENARIOS = {
  oldDump: { dump: 'train', isSyncing: false, models: 'both', userFraction: 1 },
  fullDump: { dump: 'full', isSyncing: true, models: 'both', userFraction: 0.5 },
  dumpAndPolling: {
    dump: 'train',
    polledCount: 0,
    hasTotals: true,
    isSyncing: true,
    models: 'both',
    userFraction: 0.5,
  },
  untrainedDump: { dump: 'train', isSyncing: false, models: 'none', userFraction: 0.3 },
  corruptModel: { dump: 'train', isSyncing: false, models: 'one', userFraction: 0.2 },
  coldStart: { dump: 'none', polledCount: 100, hasTotals: true, isSyncing: false, models: 'none', userFraction: 0.5 },
  totalsOnly: { dump: 'none', hasTotals: true, isSyncing: false, models: 'none', userFraction: 0.3 },
  historiesOnly: { dump: 'none', isSyncing: true, models: 'none', userFraction: 0.2 },
  polling: { dump: 'none', polledCount: 100, hasTotals: true, isSyncing: true, models: 'none', userFraction: 0.5 },
  pollingWithoutTotals: { dump: 'none', polledCount: 0, isSyncing: true, models: 'none', userFraction: 0.15 },
  retrainedFromPolling: {
    dump: 'none',
    polledCount: 4000,
    hasTotals: true,
    isSyncing: true,
    models: 'local',
    userFraction: 1,
    maxUsers: 40,
  },
} satisfies Record<string, DeploymentScenario>;
