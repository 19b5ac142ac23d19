import type { Progress } from '../../core/progress.ts';
import { DAY } from '../../core/time.ts';
import { TagEmbeddings } from '../../ranking/embeddings/tag-embeddings.ts';
import {
  expandWithNeighbors,
  fitPaperPmf,
  mergeTag,
  type TagScorer,
} from '../../ranking/models/pmf/paper-objective.ts';
import { Pmf } from '../../ranking/models/pmf/pmf.ts';
import { Random } from '../../ranking/random.ts';
import { filterPostsBefore, groupAnswersByExpert, type SitePosts } from '../../ranking/site-posts.ts';
import { findFrequentTerms, Vocabulary } from '../../ranking/text/tokenizer.ts';
import { BASELINES } from '../../training/baselines.ts';
import { computeMetrics, type ScoreMatrix } from '../../training/metrics.ts';
import type { TemporalSplit } from '../../training/temporal-split.ts';
import { formatDate, summarizeSamples, type Table } from '../report.ts';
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
  RUN_COUNT,
  SEED,
  selectActiveUsers,
} from './protocol.ts';

const TITLE = "PMF with term expansion (Fukui, Miyazaki and Ohira): ordering a question's answerers";
const YEAR = 365 * DAY;
/** In the paper, an active user has more than this many answers. */
const PUBLISHED_ANSWER_THRESHOLD = 50;
/** In the paper, a test question has more than this many answerers. */
const PUBLISHED_ANSWERER_THRESHOLD = 6;
const TARGET_SAMPLE_COUNT = 200;

const PUBLISHED_PLAIN_NDCG = 0.824;
/** The paper's nDCG with term expansion, for N = 1 to 4 neighbors per tag. */
const PUBLISHED_EXPANDED_NDCG = { Word2vec: [0.825, 0.827, 0.822, 0.823], fastText: [0.833, 0.825, 0.827, 0.831] };

/** Returns the nDCG of each test question, averaged over `runs`. */
function computeNdcg(split: TemporalSplit, ...runs: ScoreMatrix[]): number[] {
  return averageRuns(runs.map((scores) => computeMetrics(split, scores).nDCG));
}

/**
 * Restricts `fullSplit` to the test questions with more than `threshold` answerers. The threshold starts at the
 * paper's, and is decremented until there are `TARGET_SAMPLE_COUNT` samples.
 */
function filterByAnswererCount(
  posts: SitePosts,
  fullSplit: TemporalSplit,
): { split: TemporalSplit; threshold: number; sampleCount: number } {
  const answerersById = new Map(fullSplit.test.map(({ id }) => [id, new Set<number | null>()]));
  for (const { questionId, ownerId } of posts.answers) answerersById.get(questionId)?.add(ownerId);
  const answererCounts = fullSplit.test.map(({ id }) => answerersById.get(id)!.size);
  for (let threshold = PUBLISHED_ANSWERER_THRESHOLD; ; threshold--) {
    const split = filterTestQuestions(fullSplit, (index) => answererCounts[index]! > threshold);
    const sampleCount = computeNdcg(split, BASELINES.chance(split)).length;
    if (sampleCount >= TARGET_SAMPLE_COUNT || threshold <= 2) return { split, threshold, sampleCount };
  }
}

/** Runs the paper's experiment on three consecutive periods: tag embedding training, factorization, and test. */
export async function reproduceTermExpansion(posts: SitePosts, progress: Progress): Promise<Table> {
  const { endAt, durationSeconds } = getTimeSpan(posts);
  const testStart = endAt - Math.min(2 * YEAR, durationSeconds / 3);
  const trainStart = testStart - Math.min(YEAR, durationSeconds / 3);
  const activeUsers = selectActiveUsers(
    filterByPeriod(posts.answers, trainStart, testStart),
    PUBLISHED_ANSWER_THRESHOLD,
  );
  const fullSplit = createPaperSplit(posts, activeUsers.profileIds, trainStart, testStart);
  const { split, threshold, sampleCount } = filterByAnswererCount(posts, fullSplit);
  if (sampleCount < MIN_SAMPLE_COUNT) return buildInsufficientDataTable(TITLE, sampleCount, 'three');

  const random = new Random(SEED);
  const answersByExpert = groupAnswersByExpert(split.train);
  const histories = split.expertIds.map((profileId) => answersByExpert.get(profileId)!);
  const fitScorers = (stage: string, mapTag?: (tag: string) => string): TagScorer[] =>
    Array.from({ length: RUN_COUNT }, (_, runIndex) => {
      const scorer = fitPaperPmf(histories, random, mapTag);
      progress(stage, runIndex + 1, RUN_COUNT);
      return scorer;
    });
  const evaluateScorers = (scorers: TagScorer[], expandTags = (tags: readonly string[]) => tags): number[] =>
    computeNdcg(split, ...scorers.map((scorer) => split.test.map(({ tags }) => scorer(expandTags(tags)))));

  const plainScorers = fitScorers('plain PMF');
  const plainSamples = evaluateScorers(plainScorers);
  const rows: Table['rows'] = {};
  const addRow = (label: string, samples: number[], publishedNdcg?: number): void => {
    rows[label] = { nDCG: summarizeSamples(samples) };
    if (samples !== plainSamples) rows[label]['over plain'] = summarizeSamples(samples, plainSamples);
    if (publishedNdcg) rows[label].published = { value: publishedNdcg };
  };
  addRow('chance', computeNdcg(split, ...generateRandomScores(split)));
  addRow('tag formula', computeNdcg(split, BASELINES['tag formula'](split)));
  addRow('plain PMF', plainSamples, PUBLISHED_PLAIN_NDCG);

  const tagSets = filterPostsBefore(posts, trainStart).questions.map(({ tags }) => tags);
  const vocabulary = new Vocabulary(findFrequentTerms(tagSets, 2, Number.POSITIVE_INFINITY));
  for (const kind of ['Word2vec', 'fastText'] as const) {
    const embeddings = TagEmbeddings.train(tagSets, vocabulary, { kind, random });
    PUBLISHED_EXPANDED_NDCG[kind].forEach((publishedNdcg, index) => {
      const neighborCount = index + 1;
      const samples = evaluateScorers(plainScorers, (tags) => expandWithNeighbors(tags, embeddings, neighborCount));
      addRow(`${kind}, N = ${neighborCount}`, samples, publishedNdcg);
    });
    const mergedLabel = `${kind}, tags merged`;
    addRow(mergedLabel, evaluateScorers(fitScorers(mergedLabel, (tag) => mergeTag(tag, embeddings))));
  }
  const servedModel = await Pmf.fit(split.train, { seed: SEED, progress });
  if (servedModel) addRow('PMF as served', computeNdcg(split, await computeServedScores(servedModel, split)));

  const notes = [
    `Embeddings are trained before ${formatDate(trainStart)}. The matrix runs from then to ${formatDate(testStart)}, ` +
      `for the ${split.expertIds.length} users with over ${activeUsers.threshold} answers in that time (the paper: ` +
      `${PUBLISHED_ANSWER_THRESHOLD}). The test is the ${sampleCount} later questions with over ${threshold} ` +
      `answerers (the paper: ${PUBLISHED_ANSWERER_THRESHOLD}), three or more of them such users, who are the ones ranked.`,
    `Gains are votes, as of the day the data was copied. Chance and the paper's models are means of ${RUN_COUNT} runs.`,
  ];
  return { title: TITLE, rows, notes };
}
