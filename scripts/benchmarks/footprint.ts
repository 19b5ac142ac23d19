// Measures the built CLI's start-up time against Node's, and the resident memory of an idle daemon.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../../src/core/time.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { FakeDiscord } from '../../test/support/discord/fake-discord.ts';
import { createDataDirectory, createQuestions, openDeps, populateStore, SITE, toPosts } from './fixtures.ts';
import { CLI_PATH, formatPercentiles, measureElapsedMs } from './measure.ts';

const START_UP_RUN_COUNT = 30;
const SUBSCRIBER_COUNT = 100;
const IDLE_MS = 100_000;

const helpSamplesMs: number[] = [];
const nodeSamplesMs: number[] = [];
for (let runIndex = 0; runIndex < START_UP_RUN_COUNT; runIndex++) {
  helpSamplesMs.push(await measureElapsedMs(async () => execFileSync(process.execPath, [CLI_PATH, '--help'])));
  nodeSamplesMs.push(await measureElapsedMs(async () => execFileSync(process.execPath, ['-e', '0'])));
}
console.log(`stackowl --help: ${formatPercentiles(helpSamplesMs)}`);
console.log(`node -e 0:       ${formatPercentiles(nodeSamplesMs)}`);

const dataDirectory = createDataDirectory();
const fakeApi = new FakeApiServer(systemClock);
const discord = await new FakeDiscord(systemClock).listen();
const { store } = openDeps({ STACKOWL_HOME: dataDirectory });
fakeApi.getSite(SITE).addPosts(await populateStore(store, SUBSCRIBER_COUNT, 150));
fakeApi.getSite(SITE).addPosts(toPosts(createQuestions(20, () => systemClock.now() + 1)));
store.close();
const env = {
  STACKOWL_HOME: dataDirectory,
  STACKEXCHANGE_API_URL: await fakeApi.listen(),
  STACKEXCHANGE_KEY: 'bench-key',
  ...discord.environment,
};
const daemon = spawn(process.execPath, [CLI_PATH, 'start'], { cwd: dataDirectory, env, stdio: 'ignore' });
await sleep(IDLE_MS);
const rssKb = Number(execFileSync('ps', ['-o', 'rss=', '-p', String(daemon.pid)], { encoding: 'utf8' }));
const dmCount = discord.listRequests(/^POST .*\/messages$/).length;
console.log(
  `Idle daemon, ${SUBSCRIBER_COUNT} subscribers, after sending ${dmCount} DMs: ${Math.round(rssKb / 1024)} MB`,
);
daemon.kill();
await once(daemon, 'exit');
process.exit();
