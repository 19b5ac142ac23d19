import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sampleExperts } from '../../../src/evaluation/dataset.ts';
import { readPosts } from '../../../src/importer/read-posts.ts';
import { collectPosts } from '../../../src/ranking/site-posts.ts';
import { BASELINES } from '../../../src/training/baselines.ts';
import {
  computeConfidenceHalfWidth,
  computeMean,
  computeMetrics,
  listEvaluationUsers,
} from '../../../src/training/metrics.ts';
import { splitByTime, type TemporalSplit } from '../../../src/training/temporal-split.ts';
import { createExpert, createSeededScorer } from '../../support/scored-site.ts';

const SITE = 'physics';
/** The first subscription to a site fetches one page of its newest questions. */
const PAGE_SIZE = 100;
const posts = await collectPosts(readPosts(join(process.env.STACKOWL_DATA!, 'sites', 'physics.csv.gz')));

/** Scores the evaluation users with only their histories, the totals and one page of questions, all as of the split. */
async function measureColdStart(cohortName: string, fullSplit: TemporalSplit) {
  const expertIndices = listEvaluationUsers(fullSplit).map(({ expertIndex }) => expertIndex);
  const split = sampleExperts(fullSplit, expertIndices, Number.POSITIVE_INFINITY);
  const { scorer } = await createSeededScorer(SITE, split.train, {
    histories: new Map(split.expertIds.map((profileId) => [profileId, 0])),
    polledSince: split.train.questions.at(-PAGE_SIZE)!.createdAt,
    totalsAt: split.splitTime,
  });
  const experts = split.expertIds.map((profileId) => createExpert(profileId));
  const scores: Float32Array[] = [];
  for (const question of split.test) scores.push(await scorer.score(SITE, question, experts));

  const samplesByMethod = {
    chance: computeMetrics(split, BASELINES.chance(split)),
    'watched tags': computeMetrics(split, BASELINES['watched tags'](split)),
    'tag formula': computeMetrics(split, BASELINES['tag formula'](split)),
    stackowl: computeMetrics(split, scores),
  };
  for (const [method, samples] of Object.entries(samplesByMethod)) {
    const means = (['recall@5%', 'recall@2.5%', 'unanswered'] as const).map(
      (metric) => `${metric} ${computeMean(samples[metric]).toFixed(3)}`,
    );
    console.log(`${cohortName} (${experts.length}), ${method}: ${means.join(', ')}`);
  }
  const recalls = samplesByMethod.stackowl['recall@5%'];
  const baselineRecalls = samplesByMethod['watched tags']['recall@5%'];
  const halfWidth = computeConfidenceHalfWidth(recalls, baselineRecalls);
  console.log(`${cohortName}: the 95% interval of the recall@5% gain over watched tags is ± ${halfWidth.toFixed(3)}`);
  return { recall: computeMean(recalls), baselineRecall: computeMean(baselineRecalls) };
}

test('cold-start recall@5% is at least 0.325 for active answerers', async () => {
  const { recall } = await measureColdStart('five or more answers', splitByTime(posts));
  expect(recall).toBeGreaterThanOrEqual(0.325);
});

test('cold-start recall@5% is at least that of watched tags for users with one to four answers', async () => {
  const split = splitByTime(posts, { isExpert: (answerCount) => answerCount <= 4 });
  const { recall, baselineRecall } = await measureColdStart('one to four answers', split);
  expect(recall).toBeGreaterThanOrEqual(baselineRecall);
});
