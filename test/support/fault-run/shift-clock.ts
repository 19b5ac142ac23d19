// Preloaded into the daemon. CLOCK_SHIFT simulates downtime. CLOCK_ERROR is added to it while the process's uptime
// is between CLOCK_ERROR_FROM_MS and CLOCK_ERROR_UNTIL_MS. Both offsets are in seconds.
import { systemClock } from '../../../src/core/time.ts';

const { CLOCK_SHIFT, CLOCK_ERROR = 0, CLOCK_ERROR_FROM_MS = 0, CLOCK_ERROR_UNTIL_MS = Infinity } = process.env;
const getRealTime = systemClock.now;
systemClock.now = () => {
  const uptimeMs = performance.now();
  const hasClockError = uptimeMs >= Number(CLOCK_ERROR_FROM_MS) && uptimeMs < Number(CLOCK_ERROR_UNTIL_MS);
  return getRealTime() + Number(CLOCK_SHIFT) + (hasClockError ? Number(CLOCK_ERROR) : 0);
};
