// Measures poll-to-outbox throughput at Stack Overflow's peak rate. Usage: throughput.ts [SUBSCRIBER_COUNT]
import { execFileSync } from 'node:child_process';
import { DAY, HOUR, ManualClock, MINUTE, systemClock } from '../../src/core/time.ts';
import { createServices } from '../../src/daemon/composition-root.ts';
import { optimizeHeapForSize } from '../../src/daemon/memory.ts';
import { runMatching } from '../../src/daemon/pipeline.ts';
import { refreshThresholds } from '../../src/matching/threshold-warm-up.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { createSnowflake } from '../../test/support/discord/fake-discord.ts';
import { RecordingChat } from '../../test/support/recording-chat.ts';
import { createDataDirectory, createQuestions, openDeps, populateStore, SITE, toPosts } from './fixtures.ts';
import { measureElapsedMs } from './measure.ts';

const QUESTIONS_PER_DAY = 9000;
const SIMULATED_DURATION = HOUR;
const [subscriberCount = '100000', directoryToPopulate] = process.argv.slice(2);

if (directoryToPopulate) {
  const { store } = openDeps({ STACKOWL_HOME: directoryToPopulate });
  await populateStore(store, Number(subscriberCount), QUESTIONS_PER_DAY);
} else {
  optimizeHeapForSize();
  const dataDirectory = createDataDirectory();
  // A child process generates the posts, so that its memory is excluded from the peak.
  const childArgs = [...process.execArgv, process.argv[1]!, subscriberCount, dataDirectory];
  execFileSync(process.execPath, childArgs, { stdio: 'inherit' });
  const clock = new ManualClock(systemClock.now());
  const fakeApi = new FakeApiServer(clock);
  const questions = createQuestions(
    (QUESTIONS_PER_DAY * SIMULATED_DURATION) / DAY,
    (index) => clock.now() + Math.ceil((index * DAY) / QUESTIONS_PER_DAY),
  );
  fakeApi.getSite(SITE).addPosts(toPosts(questions));
  const baseDeps = openDeps({ STACKOWL_HOME: dataDirectory, STACKEXCHANGE_API_URL: await fakeApi.listen() });
  const deps = createServices({ ...baseDeps, clock, chat: new RecordingChat() });
  const { store } = deps;

  const startUpMs = await measureElapsedMs(() => runMatching(deps, {}));
  const matchingMs = await measureElapsedMs(async () => {
    for (let elapsedSeconds = 0; elapsedSeconds < SIMULATED_DURATION; elapsedSeconds += MINUTE) {
      clock.advance(MINUTE);
      await runMatching(deps, {});
    }
  });
  store.subscribers.save({ ...store.subscribers.get(createSnowflake(1))!, rules: [] });
  const refreshMs = await measureElapsedMs(async () => {
    await runMatching(deps, {});
    await refreshThresholds(deps);
  });
  await fakeApi.close();

  const formatSeconds = (durationMs: number): string => `${(durationMs / 1000).toFixed(1)} s`;
  const formatSpeed = (simulatedSeconds: number, elapsedMs: number): string =>
    `${((simulatedSeconds * 1000) / elapsedMs).toFixed(1)} times real time`;
  const peakMb = Math.round(process.resourceUsage().maxRSS / 1024);
  const fullDayMs = startUpMs + (matchingMs * DAY) / SIMULATED_DURATION;
  console.log(
    `${subscriberCount} subscribers, ${questions.length} questions, ${store.outbox.countPending()} DMs queued: ` +
      `${formatSpeed(SIMULATED_DURATION, matchingMs)}, ${peakMb} MB peak\n` +
      `Start-up: ${formatSeconds(startUpMs)}; a day with one start-up: ${formatSpeed(DAY, fullDayMs)}\n` +
      `Threshold refresh after a rule change: ${formatSeconds(refreshMs)}`,
  );
}
