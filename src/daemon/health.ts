import { randomUUID } from 'node:crypto';
import { TERMINAL_USER_ID } from '../chat/terminal/adapter.ts';
import { HOUR } from '../core/time.ts';
import { getOperatorId, listReportedProblems } from '../delivery/alerts.ts';
import { formatCount } from '../domain/message.ts';
import type { Site } from '../domain/site.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { Services } from './composition-root.ts';

type HealthDeps = Pick<Services, 'settings' | 'store' | 'clock'>;

/** Twice the longest poll interval that the quota plan chooses. */
const MAX_POLL_AGE = HOUR;

/** Returns the seconds since each site's last successful poll, or since its first use if that is later. */
export function listPollAges(deps: HealthDeps): { site: Site; age: number }[] {
  const { store, clock } = deps;
  return listSitesInUse(deps).map(({ site, since }) => ({
    site,
    age: clock.now() - Math.max(store.sites.getPolledAt(site) ?? 0, since),
  }));
}

/** Returns a problem description if `store` has Discord subscribers and `settings.discordToken` is unset. */
export function findMissingTokenProblem({ settings, store }: Omit<HealthDeps, 'clock'>): string | undefined {
  if (settings.discordToken) return undefined;
  const userCount = store.subscribers.count() - (store.subscribers.get(TERMINAL_USER_ID) ? 1 : 0);
  if (userCount === 0) return undefined;
  return `${settings.dataDirectory} has ${formatCount(userCount, 'Discord subscriber')}, who receive no notifications until DISCORD_TOKEN is set.`;
}

/** Returns a description of each current daemon problem, excluding those that `DatabaseHealth` detects. */
export function listDaemonProblems(deps: HealthDeps): string[] {
  const { store } = deps;
  const overduePolls = listPollAges(deps)
    .filter(({ age }) => age > MAX_POLL_AGE)
    .map(
      ({ site }) =>
        `${site} has had no successful poll for over an hour. ${store.sites.getPollState(site).errorMessage ?? ''}`,
    );
  const deliveryError = store.outbox.getLastError();
  return [
    ...listReportedProblems(store),
    ...overduePolls,
    deliveryError && `Some messages are being retried. ${deliveryError}`,
    findMissingTokenProblem(deps),
  ].flatMap((problem) => problem?.trim() ?? []);
}

type DatabaseHealthDeps = Pick<Services, 'settings' | 'store' | 'logger' | 'chat'>;

/** The integrity check reads the whole file, so it runs for at most this share of the time. */
const MAX_INTEGRITY_DUTY_CYCLE = 0.01;

export function describeWriteFailure(databaseFile: string, cause: string): string {
  return `Writes to ${databaseFile} fail (${cause}). Free disk space there, and check that this user may write to it.`;
}

export function describeCorruption(databaseFile: string, cause: string): string {
  return `${databaseFile} is damaged (${cause}). Restore a good backup.`;
}

/**
 * Detects failing writes and corruption. Its state is in memory and its alerts bypass the outbox, since the database
 * may be unable to store either.
 */
export class DatabaseHealth {
  readonly #deps: DatabaseHealthDeps;
  readonly #problems = new Map<'write' | 'integrity', { description: string; alertKey: string; isAlerted: boolean }>();
  #nextIntegrityCheckMs = 0;

  constructor(deps: DatabaseHealthDeps) {
    this.#deps = deps;
  }

  /** Returns the cause and fix of each problem that the latest checks found. */
  listProblems(): string[] {
    return [...this.#problems.values()].map(({ description }) => description);
  }

  /** Probes a write, checks integrity if `includeIntegrity` and it is due, and alerts the operator to new problems. */
  async check({ includeIntegrity }: { includeIntegrity: boolean }): Promise<void> {
    const { store, settings } = this.#deps;
    if (store.writeLock.isHeldExclusively) return;
    const writeError = store.probeWrite();
    this.#setProblem('write', writeError && describeWriteFailure(settings.databaseFile, writeError));
    if (includeIntegrity && performance.now() >= this.#nextIntegrityCheckMs) await this.#checkIntegrity();
    await this.#alertOperator();
  }

  async #checkIntegrity(): Promise<void> {
    const { store, settings } = this.#deps;
    const startedAtMs = performance.now();
    this.#nextIntegrityCheckMs = Infinity;
    try {
      // Its read transaction would keep a VACUUM from truncating the WAL.
      const corruption = await store.writeLock.runShared(() => store.checkIntegrity());
      this.#setProblem('integrity', corruption && describeCorruption(settings.databaseFile, corruption));
    } finally {
      this.#nextIntegrityCheckMs = startedAtMs + (performance.now() - startedAtMs) / MAX_INTEGRITY_DUTY_CYCLE;
    }
  }

  #setProblem(kind: 'write' | 'integrity', description: string | undefined): void {
    const { logger } = this.#deps;
    const existingProblem = this.#problems.get(kind);
    if (description && !existingProblem) {
      logger.error(description);
      this.#problems.set(kind, { description, alertKey: `database:${randomUUID()}`, isAlerted: false });
    } else if (!description && existingProblem) {
      logger.info(`Resolved: ${existingProblem.description}`);
      this.#problems.delete(kind);
    }
  }

  /** Sends the operator one alert per problem. The next check retries a failed alert. */
  async #alertOperator(): Promise<void> {
    const { chat, logger } = this.#deps;
    for (const problem of this.#problems.values()) {
      if (problem.isAlerted) continue;
      try {
        const id = getOperatorId(this.#deps);
        if (!id) return;
        problem.isAlerted = true;
        await chat.send({ kind: 'person', id }, { text: problem.description }, problem.alertKey);
      } catch (err) {
        problem.isAlerted = false;
        logger.debug({ err }, 'The operator could not be alerted to a database problem.');
      }
    }
  }
}
