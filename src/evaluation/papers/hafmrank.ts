import type { Progress } from '../../core/progress.ts';
import { DAY } from '../../core/time.ts';
import { HafmRank } from '../../ranking/models/hafmrank/hafmrank.ts';
import { PaperHafmRank, type Variant } from '../../ranking/models/hafmrank/paper-objective.ts';
import type { SitePosts } from '../../ranking/site-posts.ts';
import { BASELINES } from '../../training/baselines.ts';
import { computeMetrics, type ScoreMatrix } from '../../training/metrics.ts';
import type { TemporalSplit } from '../../training/temporal-split.ts';
import { formatDate, summarizeSamples, type Table, type TableRow } from '../report.ts';
import {
  averageRuns,
  buildInsufficientDataTable,
  computeServedScores,
  createPaperSplit,
  filterByPeriod,
  filterTestQuestions,
  generateRandomScores,
  getTimeSpan,
  MIN_SAMPLE_COUNT,
  SEED,
  selectActiveUsers,
} from './protocol.ts';

const TITLE = 'HaFMRank (Tang et al., 2020): finding the best answerer among 15';
const HALF_YEAR = 182 * DAY;
/** In the paper, an active user has more than this many posts. */
const PUBLISHED_POST_THRESHOLD = 100;

const FULL_MODEL: Variant = { withinField: 'learned', interactionAttention: true, useTags: true, useWords: true };

/** The paper's ablations, with its results on Stack Overflow. It reports the last two only in a chart. */
const VARIANTS: Record<string, { variant: Variant; published?: [precisionAt1: number, mrr: number] }> = {
  HaFMRank: { variant: FULL_MODEL, published: [0.502, 0.651] },
  'plain FM': {
    variant: { ...FULL_MODEL, withinField: 'none', interactionAttention: false },
    published: [0.324, 0.455],
  },
  'no within-field attention': { variant: { ...FULL_MODEL, withinField: 'none' }, published: [0.265, 0.402] },
  'no interaction attention': { variant: { ...FULL_MODEL, interactionAttention: false }, published: [0.388, 0.548] },
  'tags only': { variant: { ...FULL_MODEL, useWords: false } },
  'text only': { variant: { ...FULL_MODEL, useTags: false } },
};

const RANK_METRICS: Record<string, (rank: number) => number> = {
  'P@1': (rank) => Number(rank === 1),
  MRR: (rank) => 1 / rank,
  'Hit@3': (rank) => Number(rank <= 3),
  'Hit@5': (rank) => Number(rank <= 5),
};

function computeBestAnswererRanks(split: TemporalSplit, scores: ScoreMatrix): number[] {
  return computeMetrics(split, scores)['best-answerer MRR'].map((reciprocalRank) => Math.round(1 / reciprocalRank));
}

function buildMeasuredRow(split: TemporalSplit, ...runs: ScoreMatrix[]): TableRow {
  const ranksByRun = runs.map((scores) => computeBestAnswererRanks(split, scores));
  return Object.fromEntries(
    Object.entries(RANK_METRICS).map(([name, computeMetric]) => [
      name,
      summarizeSamples(averageRuns(ranksByRun.map((ranks) => ranks.map(computeMetric)))),
    ]),
  );
}

/** `values` are in the order of `RANK_METRICS`. */
function buildPublishedRow(values: readonly number[], columnPrefix = ''): TableRow {
  return Object.fromEntries(values.map((value, index) => [columnPrefix + Object.keys(RANK_METRICS)[index], { value }]));
}

/** Runs the paper's experiment on three consecutive periods: selection of active users, training, and test. */
export async function reproduceHafmRank(posts: SitePosts, progress: Progress): Promise<Table> {
  const { endAt, durationSeconds } = getTimeSpan(posts);
  const periodSeconds = Math.min(HALF_YEAR, durationSeconds / 3);
  const selectionStart = endAt - 3 * periodSeconds;
  const trainStart = endAt - 2 * periodSeconds;
  const testStart = endAt - periodSeconds;
  const { profileIds, threshold } = selectActiveUsers(
    filterByPeriod([...posts.questions, ...posts.answers], selectionStart, trainStart),
    PUBLISHED_POST_THRESHOLD,
  );
  const fullSplit = createPaperSplit(posts, profileIds, trainStart, testStart);
  const split = filterTestQuestions(fullSplit, (index) => fullSplit.votes[index]!.size >= 2);
  const sampleCount = computeBestAnswererRanks(split, BASELINES.chance(split)).length;
  if (sampleCount < MIN_SAMPLE_COUNT) return buildInsufficientDataTable(TITLE, sampleCount, 'two');

  const rows: Table['rows'] = {
    chance: buildMeasuredRow(split, ...generateRandomScores(split)),
    'most active': buildMeasuredRow(split, BASELINES['most active'](split)),
    'tag formula': buildMeasuredRow(split, BASELINES['tag formula'](split)),
  };
  const paperModel = new PaperHafmRank(split.train, split.expertIds, SEED);
  for (const [name, { variant, published = [] }] of Object.entries(VARIANTS)) {
    const scores = await paperModel.trainAndScore(variant, split.test, (completedCount, totalCount) =>
      progress(name, completedCount, totalCount),
    );
    rows[name] = { ...buildMeasuredRow(split, scores), ...buildPublishedRow(published, 'published ') };
  }
  const servedModel = await HafmRank.fit(split.train, { seed: SEED, progress });
  if (servedModel) rows['HaFMRank as served'] = buildMeasuredRow(split, await computeServedScores(servedModel, split));
  rows['published, Stack Overflow'] = buildPublishedRow([0.502, 0.651, 0.745, 0.84]);
  rows['published, Mathematics'] = buildPublishedRow([0.469, 0.568, 0.593, 0.659]);

  const notes = [
    `Active users have over ${threshold} posts (the paper: ${PUBLISHED_POST_THRESHOLD}) from ` +
      `${formatDate(selectionStart)} to ${formatDate(trainStart)}. Training runs from then to ` +
      `${formatDate(testStart)}, on the ${split.expertIds.length} of them who answered. The test is the ` +
      `${sampleCount} later questions that two or more of them answered, one with the most votes, padded at random ` +
      'to 15 candidates.',
    'The "published" columns are for Stack Overflow. Votes are those of the day the data was copied.',
  ];
  return { title: TITLE, rows, notes };
}
