import { expect, it } from 'vitest';
import { createTemporaryDirectory } from '../support/data-directory.ts';
import { runFaultInjection } from '../support/fault-run/run.ts';

it('delivers every DM exactly once despite server faults, kills, clock steps and a restore', async () => {
  const result = await runFaultInjection({
    seed: 1,
    questionCount: 90,
    subscriberCount: 10,
    killCount: 5,
    clockStepInterval: 2,
    restoreInterval: 3,
    directory: createTemporaryDirectory(),
  });
  expect(result).toMatchObject({
    killCount: 5,
    clockStepCount: 2,
    restoreCount: 1,
    missing: [],
    duplicates: [],
    unscored: [],
    unexpected: [],
    limitViolations: [],
    integrity: 'ok',
  });
  expect(result.expectedCount).toBeGreaterThan(100);
  expect(result.pickCount).toBeGreaterThan(5);
  expect(result.discordFaultCount).toBeGreaterThan(0);
}, 180_000);
