// Runs one directory of test/checks on external data. Usage: check-data.ts SUITE DATA_DIRECTORY [NAME...]
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';

const [suite, dataDirectory, ...names] = process.argv.slice(2);
if (!dataDirectory || !existsSync(dataDirectory)) {
  console.error(`Usage: npm run ${process.env.npm_lifecycle_event} -- DATA_DIRECTORY [NAME...]`);
  process.exit(2);
}
const { status, error } = spawnSync(
  'vitest',
  ['run', '--config', 'vitest.data.config.ts', '--dir', `test/checks/${suite}`, ...names],
  {
    stdio: 'inherit',
    env: { ...process.env, STACKOWL_DATA: resolve(dataDirectory) },
  },
);
if (error) throw error;
process.exit(status ?? 1);
