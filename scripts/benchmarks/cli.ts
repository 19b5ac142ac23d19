// Times each `stackowl` command in a separate process, on a small database and a large one.
// Usage: npm run build && node scripts/bench/cli.ts
import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../../src/core/time.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { toCsv } from '../../test/support/end-to-end-flow.ts';
import {
  createDataDirectory,
  createQuestions,
  listQuestions,
  openDeps,
  populateStore,
  recordSent,
  SITE,
  toPosts,
} from './fixtures.ts';
import { measureProcess, type ProcessOptions, printUsage, STACKOWL_COMMAND } from './measure.ts';

const DATABASE_SIZES = {
  small: { subscriberCount: 3, questionsPerDay: 20, matchesPerSubscriber: 5 },
  large: { subscriberCount: 1500, questionsPerDay: 3000, matchesPerSubscriber: 300 },
};
/** The input size of `start --once`, `rank` and `import`. */
const NEW_QUESTION_COUNT = 20;
const RANKED_EXPERT_COUNT = 100;

for (const [sizeName, { subscriberCount, questionsPerDay, matchesPerSubscriber }] of Object.entries(DATABASE_SIZES)) {
  const dataDirectory = createDataDirectory();
  const fakeApi = new FakeApiServer(systemClock);
  const environment = { STACKOWL_HOME: dataDirectory, STACKEXCHANGE_API_URL: await fakeApi.listen() };
  const { store, settings } = openDeps(environment);
  const posts = await populateStore(store, subscriberCount, questionsPerDay);
  const matchCounts = new Map(store.subscribers.listIds().map((id) => [id, matchesPerSubscriber]));
  recordSent(store, matchCounts, listQuestions(posts), systemClock.now());
  store.close();

  const now = systemClock.now();
  const newPosts = toPosts(createQuestions(NEW_QUESTION_COUNT, () => now));
  fakeApi.getSite(SITE).addPosts(newPosts);
  writeFileSync(join(dataDirectory, 'new.csv'), toCsv(newPosts));
  const profileIds = Array.from({ length: RANKED_EXPERT_COUNT }, (_, index) => index + 1);
  writeFileSync(join(dataDirectory, 'ids.txt'), profileIds.join('\n'));

  const databaseMb = (statSync(settings.databaseFile).size / 1e6).toFixed(0);
  console.log(`${sizeName}: ${subscriberCount} subscribers, ${posts.length} posts, ${databaseMb} MB`);
  const benchmarkCommand = async (args: string[], options: ProcessOptions = {}): Promise<void> =>
    printUsage(
      args[0]!,
      await measureProcess([...STACKOWL_COMMAND, ...args], dataDirectory, { environment, ...options }),
    );
  await benchmarkCommand(['--help']);
  await benchmarkCommand(['chat'], { input: 'follow python\nstatus\n' });
  await benchmarkCommand(['start', '--once']);
  // The Discord check fails, because the subscribers have Discord ids and no token is set.
  await benchmarkCommand(['doctor'], { allowedExitCode: 1 });
  await benchmarkCommand(['backup', 'copy']);
  await benchmarkCommand(['rank', 'new.csv', '--experts', 'ids.txt']);
  await benchmarkCommand(['import', 'new.csv']);
  await benchmarkCommand(['demo']);
}
process.exit();
