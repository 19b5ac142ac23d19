import { createLogger, redactSecrets } from '../config/logger.ts';
import type { Settings } from '../config/settings.ts';
import { UserError } from '../core/errors.ts';
import { systemClock as clock } from '../core/time.ts';
import { describeCorruption, describeWriteFailure, findMissingTokenProblem } from '../daemon/health.ts';
import { listReportedProblems } from '../delivery/alerts.ts';
import { formatCount } from '../domain/message.ts';
import { createScorer } from '../ranking/scorer.ts';
import { ApiError, catchApiError } from '../stackexchange/api-error.ts';
import { StackExchangeClient } from '../stackexchange/client.ts';
import { METHODS } from '../stackexchange/methods.ts';
import { getMainSite, listSitesInUse } from '../stackexchange/sites-in-use.ts';
import { Store } from '../store/store.ts';
import { loadSettings, writeToDataDirectory } from './data-directory.ts';

type CheckStatus = 'ok' | 'note' | 'FAIL';

/** Checks the database, the API, the models and Discord, and prints a fix for each failure. A daemon may be running. */
export async function runDoctorCommand(): Promise<void> {
  const settings = loadSettings();
  const store = await runCheck(settings, 'Database', () => openDatabase(settings));
  if (store) {
    await runCheck(settings, 'Stack Exchange', () => checkApi(store, settings));
    await runCheck(settings, 'Models', () => checkModels(store, settings));
    for (const problem of listReportedProblems(store)) printResult('FAIL', 'Daemon', problem);
  }
  await runCheck(settings, 'Discord', () => checkDiscord(settings, store));
  store?.close();
}

function printResult(status: CheckStatus, checkName: string, detail: string): void {
  console.log(`${status.padEnd(5)} ${checkName.padEnd(15)} ${detail}`);
  if (status === 'FAIL') process.exitCode = 1;
}

async function runCheck<Result>(
  settings: Settings,
  checkName: string,
  check: () => Promise<Result>,
): Promise<Result | undefined> {
  try {
    return await check();
  } catch (error) {
    printResult('FAIL', checkName, redactSecrets((error as Error).message, settings));
    return undefined;
  }
}

async function openDatabase(settings: Settings): Promise<Store> {
  const { databaseFile } = settings;
  const store = writeToDataDirectory(settings, () => new Store(databaseFile));
  const corruption = await store.checkIntegrity();
  if (corruption) throw new UserError(describeCorruption(databaseFile, corruption));
  const writeError = store.probeWrite();
  if (writeError) throw new UserError(describeWriteFailure(databaseFile, writeError));
  printResult('ok', 'Database', `${databaseFile}: ${formatCount(store.subscribers.count(), 'subscriber')}`);
  return store;
}

async function checkApi(store: Store, settings: Settings): Promise<void> {
  const api = new StackExchangeClient({ settings, store, clock, logger: createLogger(settings) });
  for (const site of settings.sites ?? [getMainSite(settings)]) {
    const page = await catchApiError(
      api.get(METHODS.questions, { site, priority: 'poll', waitForBackoff: true, params: { pagesize: 1 } }),
    );
    if (!(page instanceof ApiError)) continue;
    if (page.failure !== 'no-site') throw page;
    printResult('FAIL', 'Sites', `Correct STACKOWL_SITES. ${page.message}`);
  }
  const { remaining, max } = api.quota.getBudget();
  const quota = `${remaining} of ${max} requests left today`;
  const keyRejection = api.describeKeyRejection();
  if (keyRejection) printResult('FAIL', 'Stack Exchange', keyRejection);
  else if (settings.stackExchangeKey) printResult('ok', 'Stack Exchange', `The key works: ${quota}.`);
  else {
    const fix = 'For a poll every minute, get a free key at https://stackapps.com and set STACKEXCHANGE_KEY.';
    printResult('note', 'Stack Exchange', `No key: ${quota}. ${fix}`);
  }
}

async function checkModels(store: Store, settings: Settings): Promise<void> {
  const scorer = createScorer({ store, settings, logger: createLogger({ ...settings, logLevel: 'silent' }) });
  for (const site of new Set([
    getMainSite(settings),
    ...listSitesInUse({ settings, store }).map((usage) => usage.site),
  ])) {
    const { summary, problems } = await scorer.getServingModels(site);
    printResult('ok', 'Models', `${site}: ${summary}`);
    for (const problem of problems) {
      printResult('FAIL', 'Models', `${site}: ${problem}`);
    }
  }
}

async function checkDiscord(settings: Settings, store: Store | undefined): Promise<void> {
  const missingTokenProblem = store && findMissingTokenProblem({ settings, store });
  if (missingTokenProblem) throw new UserError(missingTokenProblem);
  if (!settings.discordToken) {
    const fix = 'Create an application at https://discord.com/developers/applications and set its bot token.';
    return printResult('note', 'Discord', `DISCORD_TOKEN is not set, so the bot chats in the terminal. ${fix}`);
  }
  const { checkApplication, sendTestDm } = await import('../chat/discord/application.ts');
  const { name, ownerId, inviteUrl, problems } = await checkApplication(settings);
  printResult('ok', 'Discord', `The token works, for ${name}.`);
  for (const problem of problems) printResult('FAIL', 'Discord', problem);
  printResult('note', 'Invite link', inviteUrl);
  await runCheck(settings, 'Gateway', async () => {
    await (await import('../chat/discord/application.ts')).probeGateway(settings);
    printResult('ok', 'Gateway', 'It answers.');
  });
  await runCheck(settings, 'DM delivery', async () => {
    const operatorId = settings.operatorId ?? ownerId;
    if (!operatorId)
      throw new UserError('Discord names no owner for the application. Set STACKOWL_HOST to your user id.');
    await sendTestDm(settings, operatorId, {
      text: 'This is a test from stackowl doctor. Alerts will reach you here.',
    });
    printResult('ok', 'DM delivery', `Sent a test DM to the operator, user ${operatorId}.`);
  });
}
