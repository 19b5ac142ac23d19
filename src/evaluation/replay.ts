import type { Progress } from '../core/progress.ts';
import { DAY, HOUR } from '../core/time.ts';
import { formatCount } from '../domain/message.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../domain/notification-settings.ts';
import { getSiteTitle } from '../domain/site.ts';
import { BACKGROUND_SYNC_INTERVAL } from '../simulation/replay.ts';
import {
  computeConfidenceHalfWidth,
  computeMean,
  computeRecall,
  computeUnansweredRate,
  listEvaluationUsers,
} from '../training/metrics.ts';
import type { TemporalSplit } from '../training/temporal-split.ts';
import { type Dataset, describeSplit, listCaveats, sampleExperts, splitDataset } from './dataset.ts';
import { type IndicesByExpert, type ReplayResult, rankByBaseline, runReplay } from './replay-run.ts';
import { formatPercent, type Metric, type RecallPoint, type Report, summarizeSamples, type Table } from './report.ts';

const DAILY_TARGETS = [5, 2];
const BASELINE_NAMES = ['watched tags', 'tag formula', 'chance'] as const;
const MAX_EXPERTS = 300;

const METHODOLOGY = [
  `Each expert subscribes at the split, with a cap of ${DEFAULT_NOTIFICATION_SETTINGS.cap} a day. The bot polls a ` +
    `minute after each question, decides at once, and refreshes histories every ${BACKGROUND_SYNC_INTERVAL / HOUR} ` +
    'hours. It does not retrain.',
  'The baselines score each question from the same refresh, under the same never-sent rules, and send whatever passes ' +
    'a fixed threshold. It is set in hindsight, so that each expert gets as many messages as the bot sent. They have ' +
    'no cap.',
];
const METRIC_DEFINITIONS =
  'recall: the share of the questions that an expert went on to answer that were sent to them. ratio: stackowl over ' +
  'this row. unanswered: the share of messages whose question nobody answered. ± is half the 95% confidence interval.';

/** Replays the test period of `dataset`, and compares the bot with baselines that send as many messages. */
export async function buildReplayReport(dataset: Dataset, progress: Progress): Promise<Report> {
  const fullSplit = splitDataset(dataset);
  const expertIndices = listEvaluationUsers(fullSplit).map(({ expertIndex }) => expertIndex);
  const split = sampleExperts(fullSplit, expertIndices, MAX_EXPERTS);
  const replayResult = await runReplay(dataset, split, DAILY_TARGETS, progress);
  const baselineRankings = BASELINE_NAMES.map((name, index) => {
    progress('Running the baselines', index, BASELINE_NAMES.length);
    return { name, rankings: rankByBaseline(name, dataset, split, replayResult.polledQuestions) };
  });
  progress('Running the baselines', BASELINE_NAMES.length, BASELINE_NAMES.length);

  const results = [...replayResult.sentByTarget].map(([target, sentByBot]) => {
    const sentByBaselines = baselineRankings.map(({ name, rankings }) => [
      name,
      rankings.map((ranking, expertIndex) => ranking.slice(0, sentByBot[expertIndex]!.length)),
    ]);
    return {
      target,
      messageRate: (computeMean(sentByBot.map(({ length }) => length)) * DAY) / replayResult.durationSeconds,
      rows: compareMethods(split, { stackowl: sentByBot, ...Object.fromEntries(sentByBaselines) }),
    };
  });
  const buildRecallCurve = (method: string): RecallPoint[] =>
    results.map(({ messageRate, rows }) => ({ messageRate, recall: rows[method]!.recall!.value })).reverse();

  return {
    title: `stackowl on ${getSiteTitle(dataset.site)}, replayed`,
    summary: [
      ...results.map(
        ({ target, rows }) =>
          `At ${target} picks a day, experts get ${formatPercent(rows.stackowl!.recall!.value)} of the questions ` +
          `that they go on to answer. Watched tags bring ${formatPercent(rows['watched tags']!.recall!.value)} in ` +
          'as many messages.',
      ),
      `${describeSplit(dataset, split)} It covers ${formatCount(split.expertIds.length, 'expert')} who answered ` +
        'three or more of them.',
      ...METHODOLOGY,
      ...listCaveats(split),
    ],
    chart: {
      xAxisLabel: 'Messages a day',
      series: Object.fromEntries(['stackowl', ...BASELINE_NAMES].map((method) => [method, buildRecallCurve(method)])),
    },
    tables: [
      ...results.map(
        ({ target, rows }, index): Table => ({
          kind: 'replayRecall',
          title: `At ${target} picks a day`,
          rows,
          notes: index === 0 ? [METRIC_DEFINITIONS] : [],
        }),
      ),
      buildVolumeTable(replayResult),
    ],
  };
}

function compareMethods(split: TemporalSplit, sentByMethod: Record<string, IndicesByExpert>): Table['rows'] {
  const users = listEvaluationUsers(split);
  const computeRecalls = (sentIndices: IndicesByExpert): number[] =>
    users.map(({ expertIndex, answeredIndices }) => computeRecall(answeredIndices, sentIndices[expertIndex]!));
  const botRecalls = computeRecalls(sentByMethod.stackowl!);
  return Object.fromEntries(
    Object.entries(sentByMethod).map(([method, sentIndices]) => {
      const recalls = computeRecalls(sentIndices);
      const unansweredRates = sentIndices
        .filter(({ length }) => length > 0)
        .map((indices) => computeUnansweredRate(split, indices));
      const row = { recall: summarizeSamples(recalls), unanswered: summarizeSamples(unansweredRates) };
      return [method, method === 'stackowl' ? row : { ...row, ratio: computeRatioOfMeans(botRecalls, recalls) }];
    }),
  );
}

/** `numerators` and `denominators` are paired samples. The confidence interval uses the delta method. */
function computeRatioOfMeans(numerators: readonly number[], denominators: readonly number[]): Metric {
  const ratio = computeMean(numerators) / computeMean(denominators);
  const expectedNumerators = denominators.map((denominator) => ratio * denominator);
  return {
    value: ratio,
    confidenceHalfWidth: computeConfidenceHalfWidth(numerators, expectedNumerators) / computeMean(denominators),
    sampleCount: numerators.length,
  };
}

function buildVolumeTable({ polledQuestions, sentByTarget, durationSeconds }: ReplayResult): Table {
  const toDailyRate = (count: number): number => (count * DAY) / durationSeconds;
  const rows = [...sentByTarget].map(([target, sentIndices]) => {
    const rates = sentIndices.map(({ length }) => toDailyRate(length)).sort((a, b) => a - b);
    const getQuantile = (fraction: number): Metric => ({ value: rates[Math.round(fraction * (rates.length - 1))]! });
    return [
      `target ${target}`,
      { '10th percentile': getQuantile(0.1), median: getQuantile(0.5), '90th percentile': getQuantile(0.9) },
    ];
  });
  return {
    kind: 'replayVolume',
    title: 'Picks a day',
    rows: Object.fromEntries(rows),
    notes: [
      `Subscribers' daily averages, out of ${toDailyRate(polledQuestions.length).toFixed(1)} questions a day. ` +
        'Where few of those suit them, they stay under their target.',
    ],
  };
}
