// The full fault run: the real daemon on loopback, killed 100 times while both fake servers inject faults.
// Usage: node scripts/fault-run.ts [SEED]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runFaultInjection } from '../test/support/fault-run/run.ts';

const PLAN = {
  questionCount: 5000,
  subscriberCount: 200,
  killCount: 100,
  clockStepInterval: 7,
  restoreInterval: 30,
  teams: true,
};
const TIMEOUT_MINUTES = 45;

// The directory is kept after a failure, for debugging.
const directory = mkdtempSync(join(tmpdir(), 'stackowl-'));
const result = await runFaultInjection({
  ...PLAN,
  seed: Number(process.argv[2] ?? 1),
  directory,
  onKill(killCount) {
    if (performance.now() > TIMEOUT_MINUTES * 60_000) {
      throw new Error(`The fault run timed out after ${TIMEOUT_MINUTES} minutes and ${killCount} kills.`);
    }
    if (killCount % 10 === 0) console.error(`${killCount} kills`);
  },
});
console.log({ ...result, elapsedSeconds: Math.round(performance.now() / 1000) });

const { missing, duplicates, unexpected, unscored, limitViolations, integrity } = result;
if ([missing, duplicates, unexpected, unscored, limitViolations].flat().length === 0 && integrity === 'ok') {
  rmSync(directory, { recursive: true });
} else {
  console.error(`Failed. The daemon's database is in ${directory}.`);
  process.exitCode = 1;
}
