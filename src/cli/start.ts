import { watchFile } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { TERMINAL_USER_ID, TerminalAdapter } from '../chat/terminal/adapter.ts';
import { createLogger } from '../config/logger.ts';
import { UserError } from '../core/errors.ts';
import { systemClock as clock } from '../core/time.ts';
import type { BaseServices, Services } from '../daemon/composition-root.ts';
import { createBot, createServices } from '../daemon/composition-root.ts';
import { startDaemon } from '../daemon/daemon.ts';
import { DatabaseHealth, findMissingTokenProblem } from '../daemon/health.ts';
import { runBackgroundSync, runDailyMaintenance, runDelivery, runPipeline } from '../daemon/pipeline.ts';
import { vacuumIfDue } from '../daemon/vacuum.ts';
import { getOperatorId, listUnaddressedAlerts, setOperatorId } from '../delivery/alerts.ts';
import type { Chat, Destination } from '../domain/chat.ts';
import { formatCount } from '../domain/message.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { lockDataDirectory } from '../store/daemon-lock.ts';
import type { SyncDeps } from '../sync/deps.ts';
import { refreshSiteTotal } from '../sync/sites.ts';
import { withStore } from './data-directory.ts';
import { waitForStopSignal } from './signals.ts';
import { runTerminalSession, TERMINAL_DESTINATION } from './terminal.ts';

/** SQLite's busy wait blocks the event loop, so the daemon has a shorter timeout than other commands, and retries. */
const DAEMON_BUSY_TIMEOUT_MS = 30_000;
/** Polling and delivery start after this timeout even if the gateway is not connected, since sending uses REST. */
const CONNECT_TIMEOUT_MS = 3000;

export function runStartCommand({ once = false }: { once?: boolean }): Promise<void> {
  return withStore(async (store, settings) => {
    using cleanup = new DisposableStack();
    cleanup.defer(lockDataDirectory(settings.dataDirectory));
    store.setBusyTimeout(DAEMON_BUSY_TIMEOUT_MS);
    const baseServices = { settings, store, clock, logger: createLogger(settings) };
    await (settings.discordToken ? startOnDiscord(baseServices, once) : startInTerminal(baseServices, once));
  });
}

async function startInTerminal(baseServices: BaseServices, once: boolean): Promise<void> {
  const chat = new TerminalAdapter(baseServices);
  const services = createServices({ ...baseServices, chat });
  await validateAllowedSites(services);
  setOperatorId(baseServices.store, TERMINAL_USER_ID);
  const missingTokenProblem = findMissingTokenProblem(baseServices);
  if (missingTokenProblem) baseServices.logger.error(missingTokenProblem);
  if (once) return runSinglePass(services, TERMINAL_DESTINATION);

  const stopSignal = waitForStopSignal();
  baseServices.logger.info('DISCORD_TOKEN is not set, so stackowl chats in this terminal.');
  const sessionAbortController = new AbortController();
  const session = runTerminalSession(services, chat, sessionAbortController.signal);
  // End of input on a pipe ends only the session. At a terminal, it stops the daemon too.
  const sessionEnded = session.then(() => (process.stdin.isTTY ? undefined : stopSignal));
  await runDaemonUntil(services, Promise.race([stopSignal, sessionEnded]), TERMINAL_DESTINATION);
  sessionAbortController.abort();
  await session;
}

async function startOnDiscord(baseServices: BaseServices, once: boolean): Promise<void> {
  const { createDiscordAdapter } = await import('../daemon/discord.ts');
  const discord = createDiscordAdapter(baseServices);
  const services = createServices({
    ...baseServices,
    chat: routeByRecipient(discord, new TerminalAdapter(baseServices)),
  });
  const fatalError = discord.closed.then((cause) => Promise.reject(cause));
  try {
    await validateAllowedSites(services);
    const { settings, store } = baseServices;
    // Alerts must wait for the application's owner, not go to the terminal of an earlier run.
    if (settings.operatorId || getOperatorId(baseServices) === TERMINAL_USER_ID)
      setOperatorId(store, settings.operatorId);
    // A single pass uses only REST, so it consumes none of Discord's daily logins.
    if (once)
      return await Promise.race([runSinglePass(services).finally(() => sendUnaddressedAlerts(services)), fatalError]);
    const connected = discord.connect(createBot(services));
    const ended = Promise.race([waitForStopSignal(), fatalError, connected.then(() => fatalError)]);
    const hasEnded = await Promise.race([ended.then(() => true), connected, sleep(CONNECT_TIMEOUT_MS)]);
    if (!hasEnded) await runDaemonUntil(services, ended);
  } finally {
    await discord.disconnect();
  }
}

/** Delivers pending alerts to the application's owner, whose id a single pass fetches only for this purpose. */
async function sendUnaddressedAlerts(services: Services): Promise<void> {
  if (listUnaddressedAlerts(services.store).length === 0) return;
  const { checkApplication } = await import('../chat/discord/application.ts');
  setOperatorId(services.store, (await checkApplication(services.settings)).ownerId);
  await runDelivery(services, {});
}

async function runSinglePass(services: Services, destination?: Destination): Promise<void> {
  const failures = await runPipeline(services, { force: true, to: destination });
  await vacuumIfDue(services, { force: true });
  // Throttling and an exhausted quota are normal, and do not fail the command.
  const failure = failures.find(({ error }) => error.failure !== 'throttled' && error.failure !== 'quota');
  if (failure) throw failure.error;
  await runBackgroundSync(services);
  await runDailyMaintenance(services);
}

async function runDaemonUntil(
  services: Services,
  stopCondition: Promise<unknown>,
  destination?: Destination,
): Promise<void> {
  const { store, logger } = services;
  const { monitor, dataDirectory, databaseFile } = services.settings;
  const databaseHealth = new DatabaseHealth(services);
  const stopMonitor =
    monitor && (await (await import('../daemon/monitor.ts')).startMonitor(services, databaseHealth, monitor));
  const stopDaemon = startDaemon(services, databaseHealth, destination);
  logger.info(`Serving ${formatCount(store.subscribers.count(), 'subscriber')} from ${dataDirectory}`);
  try {
    await Promise.race([stopCondition, watchForReplacement(databaseFile)]);
  } finally {
    stopMonitor?.();
    await stopDaemon();
    logger.info('Stopped.');
  }
}

/** Rejects when `file` is moved or deleted, since the daemon's later writes would be lost. */
function watchForReplacement(file: string): Promise<never> {
  return new Promise((_, reject) => {
    watchFile(file, { persistent: false, interval: 500 }, (current, previous) => {
      if (current.ino !== previous.ino)
        reject(new UserError(`${file} was moved or replaced while in use. Start stackowl again.`));
    });
  });
}

/** Sends to `terminal` for the terminal user, who may have subscribed in an earlier run, and otherwise to `discord`. */
function routeByRecipient(discord: Chat, terminal: Chat): Chat {
  const selectChat = (id: string): Chat => (id === TERMINAL_USER_ID ? terminal : discord);
  return {
    send: (destination, ...args) => selectChat(destination.id).send(destination, ...args),
    edit: (receipt, message) => selectChat(receipt.channelId).edit(receipt, message),
    findSent: (destination, ...args) => selectChat(destination.id).findSent(destination, ...args),
  };
}

/** Throws if a site in STACKOWL_SITES does not exist. The check is skipped if the API is unavailable. */
async function validateAllowedSites(services: SyncDeps): Promise<void> {
  const { settings, store } = services;
  for (const site of settings.sites ?? []) {
    if (store.sites.exists(site)) continue;
    const error = await catchApiError(refreshSiteTotal(services, site, 'command'));
    if (error?.failure === 'no-site') throw new UserError(`Correct STACKOWL_SITES. ${error.message}`);
    if (error) return;
  }
}
