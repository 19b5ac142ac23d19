// Times the default ranker, including features, on one question for many subscribers. Usage: ranker.ts [POSTS_FILE]

import { systemClock } from '../../src/core/time.ts';
import { optimizeHeapForSize } from '../../src/daemon/memory.ts';
import type { AskedQuestion } from '../../src/domain/post.ts';
import { readPosts } from '../../src/importer/read-posts.ts';
import { createScorer } from '../../src/ranking/scorer.ts';
import { collectPosts, groupAnswersByExpert } from '../../src/ranking/site-posts.ts';
import { splitByTime } from '../../src/training/temporal-split.ts';
import { trainSite } from '../../src/training/train.ts';
import { seedStore } from '../ranker-training/seed-store.ts';
import { createDataDirectory, createQuestions, openDeps, populateStore, SITE } from './fixtures.ts';
import { formatPercentiles, measureElapsedMs } from './measure.ts';

const QUESTION_COUNT = 201;
const MAX_REAL_EXPERTS = 10_000;
const SYNTHETIC_SIZES = [
  { subscriberCount: 1000, questionsPerDay: 200 },
  { subscriberCount: 10_000, questionsPerDay: 2000 },
  { subscriberCount: 1000, questionsPerDay: 4000 },
];

async function benchmarkScorer(
  label: string,
  deps: ReturnType<typeof openDeps>,
  profileIds: number[],
  questions: readonly AskedQuestion[],
): Promise<void> {
  const scorer = createScorer(deps);
  const measureScoring = async (scoredProfileIds: number[]): Promise<number[]> => {
    const experts = scoredProfileIds.map((profileId) => ({ profileId, interests: [] }));
    const samplesMs: number[] = [];
    for (const question of questions)
      samplesMs.push(await measureElapsedMs(() => scorer.score(SITE, question, experts)));
    return samplesMs;
  };
  const [foldInMs, ...warmSamplesMs] = await measureScoring(profileIds);
  const answerCount = profileIds.reduce((sum, id) => sum + deps.store.histories.countAnswers(SITE, id), 0);
  console.log(
    `${profileIds.length} ${label} subscribers with ${answerCount} answers: ${formatPercentiles(warmSamplesMs)}`,
  );
  const singleSamplesMs = await measureScoring(profileIds.slice(0, 1));
  console.log(
    `  fold-in: ${(foldInMs! / 1000).toFixed(1)} s; single subscriber: ${formatPercentiles(singleSamplesMs)}`,
  );
}

optimizeHeapForSize();
for (const { subscriberCount, questionsPerDay } of SYNTHETIC_SIZES) {
  const deps = openDeps({ STACKOWL_HOME: createDataDirectory() });
  await populateStore(deps.store, subscriberCount, questionsPerDay);
  const profileIds = Array.from({ length: subscriberCount }, (_, index) => index + 1);
  const questions = createQuestions(QUESTION_COUNT, (index) => systemClock.now() + index);
  await benchmarkScorer('synthetic', deps, profileIds, questions);
}

const [postsPath] = process.argv.slice(2);
if (postsPath) {
  const deps = openDeps({ STACKOWL_HOME: createDataDirectory() });
  const { splitTime, train, test } = splitByTime(await collectPosts(readPosts(postsPath)));
  await seedStore(deps.store, SITE, train, { dumpUntil: splitTime });
  await trainSite(deps, SITE);
  const idsByAnswerCount = [...groupAnswersByExpert(train)].sort((a, b) => b[1].length - a[1].length).map(([id]) => id);
  await benchmarkScorer('real', deps, idsByAnswerCount.slice(0, MAX_REAL_EXPERTS), test.slice(0, QUESTION_COUNT));
}
