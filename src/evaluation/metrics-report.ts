import { yieldToEventLoop } from '../core/event-loop.ts';
import type { Progress } from '../core/progress.ts';
import { formatCount } from '../domain/message.ts';
import { getSiteTitle } from '../domain/site.ts';
import { MODEL_NAMES, MODELS } from '../ranking/models/site-models.ts';
import { Random } from '../ranking/random.ts';
import { createScorer } from '../ranking/scorer.ts';
import { importAndTrain, openTemporaryDataDirectory } from '../simulation/temporary-data-directory.ts';
import { BASELINES } from '../training/baselines.ts';
import {
  computeMean,
  computeMetrics,
  computeRecall,
  listEvaluationUsers,
  METRIC_NAMES,
  type MetricSamples,
  type ScoreMatrix,
  selectPicks,
} from '../training/metrics.ts';
import type { TemporalSplit } from '../training/temporal-split.ts';
import { type Dataset, describeSplit, listCaveats, sampleExperts, splitDataset } from './dataset.ts';
import { formatPercent, type RecallPoint, type Report, summarizeSamples, type TableRow } from './report.ts';

/** Bounds the memory of a score matrix. */
const MAX_EXPERTS = 3000;

const METRIC_DEFINITIONS = [
  'recall@5%: the share of the questions that an expert went on to answer that are in their top 5 of every 100. ' +
    'recall@2.5%: the same at 5 of every 200. unanswered: the share of the top 5 of every 100 that nobody answered; ' +
    "far below chance's, a method is avoiding hard questions.",
  "MRR: the reciprocal rank, among all experts, of a question's top-ranked actual answerer. P@1 and best-answerer " +
    'MRR: from the rank of the highest-voted answerer among 15 candidates. nDCG: over the actual answerers, by votes.',
  'watched tags: the tags in which an expert answers the largest share of questions. tag formula: recent shares, ' +
    "summed over a question's tags. ± is half the 95% confidence interval.",
];

interface EvaluationResult {
  samples: MetricSamples;
  recallCurve: RecallPoint[];
}

/** Evaluates the baselines and the models on a temporal split of `dataset`, with the code of `train` and `rank`. */
export async function buildMetricsReport(dataset: Dataset, progress: Progress): Promise<Report> {
  const fullSplit = splitDataset(dataset);
  const split = sampleExperts(fullSplit, [...fullSplit.expertIds.keys()], MAX_EXPERTS);
  const results = new Map([
    ...Object.entries(BASELINES).map(([name, baseline]) => [name, evaluateScores(split, baseline(split))] as const),
    ...(await evaluateModels(dataset, split, progress)),
  ]);

  const getSamples = (method: string): MetricSamples => results.get(method)!.samples;
  const buildRow = (method: string, baseline?: string): TableRow =>
    Object.fromEntries(
      METRIC_NAMES.map((metric) => [
        metric,
        summarizeSamples(getSamples(method)[metric], baseline ? getSamples(baseline)[metric] : undefined),
      ]),
    );
  const formatRecall = (method: string): string => formatPercent(computeMean(getSamples(method)['recall@5%']));
  const trainedModels = MODEL_NAMES.filter((name) => results.has(name));
  const comparisons = [
    { method: 'default', baseline: 'watched tags' },
    ...['default', ...trainedModels].map((method) => ({ method, baseline: 'tag formula' })),
  ];
  const chartedMethods = ['default', 'watched tags', 'tag formula', ...trainedModels, 'chance'];
  const samplingNote = fullSplit.expertIds.length > MAX_EXPERTS ? `, drawn from ${fullSplit.expertIds.length}` : '';

  return {
    title: `stackowl on ${getSiteTitle(dataset.site)}`,
    summary: [
      `With 5 of every 100 questions, experts get ${formatRecall('default')} of those that they go on to answer. ` +
        `Watched tags bring ${formatRecall('watched tags')}, and chance ${formatRecall('chance')}.`,
      `${describeSplit(dataset, split)} It covers ${formatCount(split.expertIds.length, 'expert')}${samplingNote}.`,
      ...MODEL_NAMES.flatMap((name) =>
        results.has(name) ? [] : `There is insufficient data to train ${MODELS[name].title}.`,
      ),
      ...listCaveats(split),
    ],
    chart: {
      xAxisLabel: 'Messages per 100 questions',
      series: Object.fromEntries(chartedMethods.map((method) => [method, results.get(method)!.recallCurve])),
    },
    tables: [
      {
        kind: 'metrics',
        title: 'Metrics',
        rows: Object.fromEntries(results.keys().map((method) => [method, buildRow(method)])),
        notes: METRIC_DEFINITIONS,
      },
      {
        kind: 'differences',
        title: 'Differences',
        rows: Object.fromEntries(
          comparisons.map(({ method, baseline }) => [`${method} - ${baseline}`, buildRow(method, baseline)]),
        ),
        notes: ['Paired case by case. A difference that is smaller than its ± may be noise.'],
      },
    ],
  };
}

/** Trains the models and evaluates them in sequence, so that only one score matrix is in memory. */
async function evaluateModels(
  { site, posts }: Dataset,
  split: TemporalSplit,
  progress: Progress,
): Promise<Map<string, EvaluationResult>> {
  using dataDirectory = openTemporaryDataDirectory();
  await importAndTrain(dataDirectory, site, posts, split.splitTime, progress);
  const scorer = await createScorer(dataDirectory).getSiteScorer(site);
  const experts = split.expertIds.map((profileId) => ({ profileId, interests: [] }));
  const results = new Map<string, EvaluationResult>();
  for (const model of ['default', ...MODEL_NAMES.filter((name) => scorer.models?.[name])] as const) {
    const scores: Float32Array[] = [];
    for (const question of split.test) {
      scores.push(await scorer.score(question, experts, model));
      progress(`Scoring with ${model}`, scores.length, split.test.length);
      await yieldToEventLoop();
    }
    results.set(model, evaluateScores(split, scores));
  }
  return results;
}

function evaluateScores(split: TemporalSplit, scores: ScoreMatrix): EvaluationResult {
  const samples = computeMetrics(split, scores);
  const tieRandom = new Random(1);
  const users = listEvaluationUsers(split);
  const computeMeanRecall = (windowSize: number): number =>
    computeMean(
      users.map(({ expertIndex, answeredIndices }) =>
        computeRecall(answeredIndices, selectPicks(scores, expertIndex, windowSize, tieRandom)),
      ),
    );
  const recallCurve = [
    { messageRate: 1, recall: computeMeanRecall(500) },
    { messageRate: 2.5, recall: computeMean(samples['recall@2.5%']) },
    { messageRate: 5, recall: computeMean(samples['recall@5%']) },
    { messageRate: 10, recall: computeMeanRecall(50) },
    { messageRate: 20, recall: computeMeanRecall(25) },
  ];
  return { samples, recallCurve };
}
