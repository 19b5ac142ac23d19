// Measures poll-to-DM latency and command latency, with discord.js connected to a fake server.

import { setTimeout as sleep } from 'node:timers/promises';
import { ManualClock, MINUTE, systemClock } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { optimizeHeapForSize } from '../../src/daemon/memory.ts';
import { runDelivery, runMatching } from '../../src/daemon/pipeline.ts';
import { retrainModels } from '../../src/daemon/retrain.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { createSnowflake, FakeDiscord } from '../../test/support/discord/fake-discord.ts';
import { createDataDirectory, createQuestions, openDeps, populateStore, SITE, toPosts } from './fixtures.ts';
import { formatPercentiles, measureElapsedMs } from './measure.ts';

const SUBSCRIBER_COUNT = 1000;
const POLL_COUNT = 100;
const QUESTIONS_PER_POLL = 6;
const BURST_SIZE = 2000;
const MAX_COMMAND_COUNT = 600;
const COMMAND_INTERVAL_MS = 20;
const COMMANDS = ['status', 'help', 'stats', 'export', 'about 6 a day', 'less rust', 'undo', 'quiet off'];

class InstrumentedApiServer extends FakeApiServer {
  lastPollResponseMs = 0;

  protected override sendResponse(...args: Parameters<FakeApiServer['sendResponse']>): void {
    super.sendResponse(...args);
    if (args[0].req.url?.includes('sort=activity')) this.lastPollResponseMs = performance.now();
  }
}

optimizeHeapForSize();
const clock = new ManualClock(systemClock.now() + MINUTE);
const fakeApi = new InstrumentedApiServer(clock);
const discord = await new FakeDiscord(clock).listen();
const baseDeps = {
  ...openDeps({
    STACKOWL_HOME: createDataDirectory(),
    STACKEXCHANGE_API_URL: await fakeApi.listen(),
    ...discord.environment,
  }),
  clock,
};
fakeApi.getSite(SITE).addPosts(await populateStore(baseDeps.store, SUBSCRIBER_COUNT, 300));
const chat = createDiscordAdapter(baseDeps);
const deps = createServices({ ...baseDeps, chat });
const bot = createBot(deps);
await chat.connect(bot);
await runMatching(deps, {});

const questions = createQuestions(POLL_COUNT * QUESTIONS_PER_POLL + BURST_SIZE, () => 0);
function publishQuestions(count: number): void {
  const now = clock.now();
  const batch = questions.splice(0, count).map((question) => ({ ...question, createdAt: now, publishedAt: now }));
  fakeApi.getSite(SITE).addPosts(toPosts(batch));
  clock.advance(16 * MINUTE);
}

const firstDmLatenciesMs: number[] = [];
for (let pollIndex = 0; pollIndex < POLL_COUNT; pollIndex++) {
  publishQuestions(QUESTIONS_PER_POLL);
  // Abort after the first DM: only it is timed, and Discord's limit of 50 requests per second would slow the rest.
  const deliveryController = new AbortController();
  discord.injectFault = ({ method, path }) => {
    if (deliveryController.signal.aborted || method !== 'POST' || !path.endsWith('/messages')) return undefined;
    firstDmLatenciesMs.push(performance.now() - fakeApi.lastPollResponseMs);
    deliveryController.abort();
    return undefined;
  };
  await runMatching(deps, {});
  await runDelivery(deps, { signal: deliveryController.signal });
  await baseDeps.store.outbox.prune(clock.now() + 1);
  await sleep(1000);
}
console.log(`Poll response to first DM, ${SUBSCRIBER_COUNT} subscribers: ${formatPercentiles(firstDmLatenciesMs)}`);

/** Sends commands until `backgroundTask` settles. Latency counts from the scheduled time, so it includes event loop delay. */
async function measureCommandLatency(label: string, backgroundTask: Promise<unknown>): Promise<void> {
  let isRunning = true;
  const completion = backgroundTask.finally(() => {
    isRunning = false;
  });
  const noop = async (): Promise<void> => {};
  const latenciesMs: number[] = [];
  while (isRunning && latenciesMs.length < MAX_COMMAND_COUNT) {
    const event = {
      name: 'message',
      sender: createSnowflake(1 + (latenciesMs.length % SUBSCRIBER_COUNT)),
      channel: null,
      text: COMMANDS[latenciesMs.length % COMMANDS.length]!,
      attachments: [],
    } as const;
    const elapsedMs = await measureElapsedMs(async () => {
      await sleep(COMMAND_INTERVAL_MS);
      await bot.receive(event, { reply: noop, update: noop, suggest: noop });
    });
    latenciesMs.push(elapsedMs - COMMAND_INTERVAL_MS);
  }
  await completion;
  console.log(`Command latency ${label}: ${formatPercentiles(latenciesMs)}`);
}

await measureCommandLatency('while idle', sleep(5000));
publishQuestions(BURST_SIZE);
await measureCommandLatency(`during a burst of ${BURST_SIZE} questions`, runMatching(deps, {}));
await measureCommandLatency('during a retrain', retrainModels(deps, new AbortController().signal));
process.exit();
