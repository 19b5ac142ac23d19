import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { readSettings } from '../../../src/config/settings.ts';
import { DAY, HOUR, MINUTE, systemClock } from '../../../src/core/time.ts';
import { Random } from '../../../src/ranking/random.ts';
import { Store } from '../../../src/store/store.ts';
import { FakeDiscord } from '../discord/fake-discord.ts';
import type { Fault as DiscordFault } from '../discord/server.ts';
import { type Fault as ApiFault, FakeStackExchange } from '../stack-exchange.ts';
import { generateScenario } from './scenario.ts';
import { createFaultRunTeams } from './teams.ts';

const NODE_ARGUMENTS = [
  '--import',
  join(import.meta.dirname, 'shift-clock.ts'),
  join(import.meta.dirname, '../../../src/cli/main.ts'),
];

/** The fraction of requests that fail. Stack Exchange's is higher because it receives far fewer requests. */
const FAULT_RATES = { discordFaultCount: 0.12, apiFaultCount: 0.3 };
const DISCORD_FAULTS: DiscordFault[] = [
  { status: 500 },
  { status: 429 },
  { retryAfter: 0.1 },
  'reset',
  'lost reply',
  'late 502',
];
const API_FAULTS: ApiFault[] = [
  { status: 503, body: '<html>' },
  { status: 429, headers: { 'retry-after': '30' } },
  { status: 200, body: '{"items":[{"question_id":' },
  { backoff: 1 },
  'reset',
];
/** Seconds between a kill and the next start: within Discord's nonce window, at its boundary, and beyond it. */
const DOWNTIMES = [0, 61, 61, 61, 200, 5 * MINUTE];
/** Offsets of the daemon's clock in seconds, used in rotation. */
const CLOCK_ERRORS = [30 * DAY, -30 * DAY, 3 * HOUR, -3 * HOUR, 400 * DAY];
/** Uptime ranges in which the offset applies, used in rotation: always, after 1.5 s, and before 1.5 s. */
const CLOCK_ERROR_PERIODS = [{}, { CLOCK_ERROR_FROM_MS: '1500' }, { CLOCK_ERROR_UNTIL_MS: '1500' }];
/** The daemon is killed after this long without a request. */
const IDLE_TIMEOUT_MS = 1500;
const PROCESS_TIMEOUT_MS = 120_000;
const MAX_DRAIN_PASSES = 10;
/** Simulated seconds between drain passes. It exceeds the teams' offer timeout. */
const DRAIN_INTERVAL = 6 * MINUTE;

interface FaultRunPlan {
  seed: number;
  questionCount: number;
  subscriberCount: number;
  killCount: number;
  /** Adds two teams, with their cards and offers. */
  teams?: boolean;
  /** Every daemon run whose number is a multiple of this has a clock error. */
  clockStepInterval: number;
  /** Daemon runs between restores. Each backup is taken halfway between two restores. */
  restoreInterval: number;
  /** An empty directory, for the data directory and the backups. */
  directory: string;
  onKill?(killCount: number): void;
}

/**
 * Repeatedly kills and restarts the real daemon while both fake servers inject faults, then drains its queues without
 * faults. `plan.seed` fixes the scenario and the random sequence; the timing of each kill depends on OS scheduling.
 */
export async function runFaultInjection(plan: FaultRunPlan) {
  const random = new Random(plan.seed);
  const { users, questions, expectedDeliveries, pickCandidates, createSubscribers } = generateScenario(random, plan);
  let clockShift = 0;
  const clock = { now: () => systemClock.now() + clockShift };
  let daemon: ChildProcess | undefined;
  const killDaemon = () => void daemon?.kill('SIGKILL');

  await using cleanup = new AsyncDisposableStack();
  const discord = await new FakeDiscord(clock).listen();
  cleanup.defer(() => discord.close());
  const teams = plan.teams ? createFaultRunTeams(discord, questions) : undefined;
  for (const delivery of teams?.expectedDeliveries ?? []) expectedDeliveries.add(delivery);
  const api = new FakeStackExchange(clock);
  const site = api.getSite('stackoverflow');
  const environment = {
    ...discord.environment,
    STACKEXCHANGE_API_URL: await api.listen(),
    STACKEXCHANGE_KEY: 'test-key',
    STACKOWL_HOME: join(plan.directory, 'data'),
  };
  cleanup.defer(() => api.close());
  cleanup.defer(killDaemon);

  /** Opens the database only for `callback`, so that crash recovery is normally left to the daemon. */
  const withStore = <Result>(callback: (store: Store) => Result) => {
    using stack = new DisposableStack();
    return callback(stack.adopt(new Store(readSettings(environment).databaseFile), (store) => store.close()));
  };

  const counters = { killCount: 0, clockStepCount: 0, restoreCount: 0, discordFaultCount: 0, apiFaultCount: 0 };
  const errorOutput: string[] = [];
  let onRequest: ((isMessageSend: boolean) => void) | undefined;
  let isDraining = false;
  const sampleFault = <Fault>(faults: Fault[], counter: keyof typeof FAULT_RATES) => {
    if (isDraining || random.next() >= FAULT_RATES[counter]) return undefined;
    counters[counter]++;
    return faults[random.nextInt(faults.length)];
  };
  discord.injectFault = ({ method, path }) => {
    onRequest?.(method === 'POST' && path.endsWith('/messages'));
    return sampleFault(DISCORD_FAULTS, 'discordFaultCount');
  };
  api.injectFault = () => {
    onRequest?.(false);
    return sampleFault(API_FAULTS, 'apiFaultCount');
  };

  const runProcess = async (args: string[], clockErrorEnvironment = {}) => {
    daemon = spawn(process.execPath, [...NODE_ARGUMENTS, ...args], {
      cwd: plan.directory,
      env: { ...environment, ...clockErrorEnvironment, CLOCK_SHIFT: String(clockShift), STACKOWL_LOG_LEVEL: 'error' },
      timeout: PROCESS_TIMEOUT_MS,
      killSignal: 'SIGKILL',
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    daemon.stderr!.on('data', (chunk) => errorOutput.push(String(chunk)));
    const [exitCode, signal] = await once(daemon, 'close');
    return { exitCode, wasKilled: signal === 'SIGKILL' };
  };

  const runCommand = async (...args: string[]) => {
    const { exitCode } = await runProcess(args);
    if (exitCode !== 0) throw new Error(`stackowl ${args[0]} exited with ${exitCode}: ${errorOutput.at(-1)}`);
  };

  /** Every pick that matching has committed must be delivered, even if a restore then replaces the database. */
  const expectCommittedPicks = (store: Store) => {
    for (const { subscriberId, questionId } of pickCandidates) {
      if (store.matches.get(subscriberId, 'stackoverflow', questionId)) {
        expectedDeliveries.add(`${subscriberId} ${questionId}`);
      }
    }
  };

  const createClockErrorEnvironment = () => {
    const index = counters.clockStepCount++;
    const period = CLOCK_ERROR_PERIODS[index % CLOCK_ERROR_PERIODS.length];
    return { CLOCK_ERROR: String(CLOCK_ERRORS[index % CLOCK_ERRORS.length]), ...period };
  };

  /** With `killsDuringSend`, the kill precedes Discord's response to a message, which leaves that send in doubt. */
  const runUntilKilled = async (killsDuringSend: boolean, clockErrorEnvironment: object) => {
    // Other kills occur on average slightly after `deliveriesPerRun` deliveries, so that they cover every phase.
    const deliveriesPerRun = expectedDeliveries.size / plan.killCount;
    const maxRequestCount = Math.ceil(killsDuringSend ? deliveriesPerRun / 2 : 15 + 3 * deliveriesPerRun);
    let remainingRequestCount = 1 + random.nextInt(maxRequestCount);
    let killTimer: NodeJS.Timeout | undefined;
    onRequest = (isMessageSend) => {
      if (remainingRequestCount === 0) return;
      if (isMessageSend || !killsDuringSend) remainingRequestCount--;
      clearTimeout(killTimer);
      if (remainingRequestCount === 0 && killsDuringSend) killDaemon();
      else killTimer = setTimeout(killDaemon, remainingRequestCount === 0 ? random.nextInt(40) : IDLE_TIMEOUT_MS);
    };
    if ((await runProcess(['start'], clockErrorEnvironment)).wasKilled) counters.killCount++;
    clearTimeout(killTimer);
    onRequest = undefined;
  };

  withStore((store) => {
    for (const subscriber of createSubscribers(clock.now())) store.subscribers.save(subscriber);
    teams?.saveTeams(store, clock.now());
  });
  const questionsByRun = Map.groupBy(questions, ({ id }) =>
    Math.floor(((id - 1) * plan.killCount) / plan.questionCount),
  );
  for (let runIndex = 0; runIndex < plan.killCount; runIndex++) {
    const batch = questionsByRun.get(runIndex) ?? [];
    for (const { id, tags, isClosed, isRetagged } of batch) {
      api.postQuestion({ id, tags: isRetagged ? ['untagged'] : tags, closedAt: isClosed ? clock.now() : null });
    }
    const runNumber = runIndex + 1;
    const hasClockError = runNumber % plan.clockStepInterval === 0;
    await runUntilKilled(runNumber % 3 === 0, hasClockError ? createClockErrorEnvironment() : {});
    const backupDirectory = `backup-${counters.restoreCount}`;
    if (runNumber % plan.restoreInterval === Math.floor(plan.restoreInterval / 2)) {
      await runCommand('backup', backupDirectory);
    } else if (runNumber % plan.restoreInterval === 0) {
      withStore(expectCommittedPicks);
      await runCommand('restore', backupDirectory);
      counters.restoreCount++;
    }
    plan.onKill?.(counters.killCount);
    clockShift += DOWNTIMES[random.nextInt(DOWNTIMES.length)];
    for (const { id, tags, isRetagged } of batch) if (isRetagged) site.updateQuestion(id, { tags });
  }

  isDraining = true;
  let pendingCount = 1;
  for (let passIndex = 0; passIndex < MAX_DRAIN_PASSES && pendingCount > 0; passIndex++) {
    clockShift += DRAIN_INTERVAL;
    await runProcess(['start', '--once']);
    pendingCount = withStore((store) => {
      const undispatchedCount = store.matches.listDueSubscribers(clock.now() + DRAIN_INTERVAL).length;
      return undispatchedCount + store.outbox.countPending() + (teams?.countPendingTickets(store) ?? 0);
    });
  }

  withStore(expectCommittedPicks);
  const unscoredQuestions = withStore((store) =>
    questions.filter(
      ({ id, tags, isClosed }) => !isClosed && store.candidates.getScoredTags('stackoverflow', id) !== tags.join(' '),
    ),
  );
  const deliveries = users
    .flatMap(({ id }) =>
      discord.listDms(id).flatMap(({ body }) => body.embeds!.map(({ url }) => `${id} ${url!.split('/').at(-1)}`)),
    )
    .concat(teams?.listDeliveries() ?? []);
  const pickRecipientIds = new Set(users.filter(({ usesPicks }) => usesPicks).map(({ id }) => id));
  const uniqueDeliveries = new Set(deliveries);
  return {
    ...counters,
    errorOutput,
    channelReadCount: discord.listRequests(/GET \/channels/).filter(({ query }) => query.get('limit') === '100').length,
    expectedCount: expectedDeliveries.size,
    pickCount: deliveries.filter((delivery) => pickRecipientIds.has(delivery.split(' ')[0])).length,
    missing: [...expectedDeliveries.difference(uniqueDeliveries)],
    unexpected: [...uniqueDeliveries.difference(expectedDeliveries)],
    duplicates: [...Map.groupBy(deliveries, String).values()].flatMap((copies) => copies.slice(1)),
    unscored: unscoredQuestions.map(({ id }) => id),
    pendingCount,
    limitViolations: discord.routes.violations,
    integrity: withStore((store) => store.testConnection.db.pragma('integrity_check', { simple: true })),
  };
}
