import { DAY, MINUTE } from '../core/time.ts';
import { reportProblem } from '../delivery/alerts.ts';
import { getSiteTitle, type Site } from '../domain/site.ts';
import { ApiError, catchApiError } from '../stackexchange/api-error.ts';
import type { SyncDeps } from './deps.ts';

const FAILURES_STATE_KEY = 'sync.failures';
const MIN_REPORTED_FAILURE_COUNT = 3;
const MIN_REPORTED_DURATION_SECONDS = 15 * MINUTE;
/** A failure record expires after this long without a new failure, since its step is no longer scheduled. */
const FAILURE_EXPIRY_SECONDS = DAY;

/** The consecutive failures of one step on one site. */
interface StepFailures {
  count: number;
  firstFailedAt: number;
  failedAt: number;
  cause: string;
}

/** Runs `task` unless any process completed it under `cooldownKey` within the last `intervalSeconds`. */
export async function runThrottled(
  { store, clock }: Pick<SyncDeps, 'store' | 'clock'>,
  intervalSeconds: number,
  cooldownKey: string,
  task: () => unknown,
): Promise<void> {
  const now = clock.now();
  if (now < store.sites.getCooldownEnd(cooldownKey)) return;
  await task();
  // The clock may have stepped back during `task`.
  store.sites.setCooldown(cooldownKey, Math.min(now, clock.now()) + intervalSeconds);
}

/**
 * Awaits the optional step `task`, and resolves to its `ApiError` if it fails. Consecutive failures are reported to the
 * operator under `stepName`, such as "Fetching synonyms".
 */
export async function attemptSyncStep(
  deps: SyncDeps,
  site: Site,
  stepName: string,
  task: Promise<unknown>,
): Promise<ApiError | undefined> {
  const { store, clock } = deps;
  const result = await catchApiError(task);
  const error = result instanceof ApiError ? result : undefined;
  const isRequestFailure = error?.failure === 'unavailable' || error?.failure === 'bad-request';
  // A rate-limited request is not a failure, and an outage that also stops polling has its own alert.
  if (error && (!isRequestFailure || store.sites.getPollState(site).errorMessage !== null)) return error;

  const label = `${stepName} for ${getSiteTitle(site)}`;
  const now = clock.now();
  const storedEntries = Object.entries(store.state.get<Record<string, StepFailures>>(FAILURES_STATE_KEY) ?? {});
  const failures = new Map(
    storedEntries.filter(([, { failedAt }]) => Math.abs(now - failedAt) < FAILURE_EXPIRY_SECONDS),
  );
  const { count = 0, firstFailedAt = now } = failures.get(label) ?? {};
  if (error) failures.set(label, { count: count + 1, firstFailedAt, failedAt: now, cause: error.message });
  else failures.delete(label);
  if (error || failures.size !== storedEntries.length) saveFailures(deps, failures);
  return error;
}

function saveFailures(deps: SyncDeps, failures: ReadonlyMap<string, StepFailures>): void {
  const persistentFailures = [...failures].filter(
    ([, { count, firstFailedAt, failedAt }]) =>
      count >= MIN_REPORTED_FAILURE_COUNT && Math.abs(failedAt - firstFailedAt) >= MIN_REPORTED_DURATION_SECONDS,
  );
  const [firstFailure] = persistentFailures;
  const countSuffix = persistentFailures.length > 1 ? ` (and ${persistentFailures.length - 1} more)` : '';
  const description =
    firstFailure &&
    `${firstFailure[0]}${countSuffix} keeps failing, although polling works. ${firstFailure[1].cause} ` +
      'stackowl keeps retrying. If this lasts for days, upgrade stackowl.';
  deps.store.transaction(() => {
    deps.store.state.set(FAILURES_STATE_KEY, Object.fromEntries(failures));
    reportProblem(deps, 'stackexchange.sync', description ?? null);
  });
}
