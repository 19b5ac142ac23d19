import { once } from 'node:events';
import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** Resolves at the first SIGINT or SIGTERM. A second signal terminates the process, as by default. */
export async function waitForStopSignal(): Promise<void> {
  const abortController = new AbortController();
  await Promise.race(SIGNALS.map((name) => once(process, name, { signal: abortController.signal })));
  abortController.abort();
}

/** Exits with 128 plus the signal number on SIGINT or SIGTERM, so that `exit` handlers remove temporary directories. */
export function exitOnSignal(): void {
  for (const name of SIGNALS) process.once(name, () => process.exit(128 + constants.signals[name]));
}
