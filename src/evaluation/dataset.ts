import { basename } from 'node:path';
import { UserError } from '../core/errors.ts';
import type { Progress } from '../core/progress.ts';
import { formatCount } from '../domain/message.ts';
import type { Post } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import { importPosts } from '../importer/import-posts.ts';
import { type ReadOptions, readPosts } from '../importer/read-posts.ts';
import type { Selection } from '../importer/selection.ts';
import { Random } from '../ranking/random.ts';
import type { SitePosts } from '../ranking/site-posts.ts';
import { openTemporaryDataDirectory } from '../simulation/temporary-data-directory.ts';
import { type Archive, readArchive } from '../store/posts/archive.ts';
import { listEvaluationUsers } from '../training/metrics.ts';
import { splitByTime, type TemporalSplit } from '../training/temporal-split.ts';
import { MAX_BODY_LENGTH, MAX_TRAINING_QUESTIONS } from '../training/train.ts';
import { formatDate } from './report.ts';

const READ_LIMITS = { maxQuestionCount: MAX_TRAINING_QUESTIONS, maxBodyLength: MAX_BODY_LENGTH };
/** With fewer test questions, the top 5% is less than one question. */
const MIN_TEST_QUESTIONS = 20;
/** A confidence interval needs two samples. */
const MIN_EVALUATION_USERS = 2;
/** With fewer evaluation users, the report warns of a small sample. */
const SMALL_SAMPLE_THRESHOLD = 30;

export interface Dataset extends SitePosts {
  site: Site;
  /** The origin of the posts, as shown in reports and errors. */
  source: string;
  posts: readonly Post[];
}

/** Imports `file` into a temporary database, so that its newest posts are selected regardless of row order. */
export async function loadDatasetFromFile(
  file: string,
  site: Site,
  { encoding, dateOrder, since, tags }: ReadOptions & Selection,
  progress: Progress,
): Promise<Dataset> {
  using dataDirectory = openTemporaryDataDirectory();
  const { store, settings } = dataDirectory;
  await importPosts(store, site, readPosts(file, { encoding, dateOrder, progress }), { since, tags, progress });
  return toDataset(readArchive(settings.databaseFile, site, READ_LIMITS), site, basename(file));
}

/** Reads the imported posts of `site`. Throws a `UserError` if there are none. */
export function loadDatasetFromDatabase(databaseFile: string, site: Site): Dataset {
  const archive = readArchive(databaseFile, site, READ_LIMITS);
  if (archive.questions.length > 0) return toDataset(archive, site, `the posts imported for ${site}`);
  const cause = archive.hasApiOnlyQuestions
    ? `What is stored for ${site} came from the API, which is asked only for subscribers' histories and new ` +
      'questions. A measurement needs every question of a period, with everyone who answered.'
    : `Nothing is stored for ${site}.`;
  throw new UserError(`${cause} Name a dump or a Data Explorer file: stackowl evaluate FILE --site ${site}`);
}

function toDataset({ questions, answers }: Archive, site: Site, source: string): Dataset {
  const posts = [
    ...questions.map((question): Post => ({ type: 'question', question })),
    ...answers.map((answer): Post => ({ type: 'answer', answer })),
  ];
  return { site, source, questions, answers, posts };
}

/** Returns the default temporal split of `dataset`. Throws a `UserError` if its test set is too small. */
export function splitDataset(dataset: Dataset): TemporalSplit {
  const split = splitByTime(dataset);
  const userCount = listEvaluationUsers(split).length;
  if (split.test.length >= MIN_TEST_QUESTIONS && userCount >= MIN_EVALUATION_USERS) return split;
  throw new UserError(
    `Too little to measure in ${dataset.source}: ${formatCount(dataset.questions.length, 'question')}, ` +
      `${formatCount(dataset.answers.length, 'answer')} and ${formatCount(userCount, 'expert')} to evaluate. ` +
      'It takes 100 questions, and two people (by OwnerUserId) who each answered five before the last fifth of them, ' +
      'and three in it.',
  );
}

/** Restricts `split` to the experts at `expertIndices`, or to a seeded random sample of `limit` of them. */
export function sampleExperts(split: TemporalSplit, expertIndices: readonly number[], limit: number): TemporalSplit {
  const sampledIndices = new Random(1)
    .shuffle([...expertIndices])
    .slice(0, limit)
    .sort((a, b) => a - b);
  const newIndexByOldIndex = new Map(sampledIndices.map((oldIndex, newIndex) => [oldIndex, newIndex]));
  const votes = split.votes.map(
    (votesByExpert) =>
      new Map(
        votesByExpert
          .entries()
          .filter(([oldIndex]) => newIndexByOldIndex.has(oldIndex))
          .map(([oldIndex, score]) => [newIndexByOldIndex.get(oldIndex)!, score]),
      ),
  );
  return { ...split, expertIds: sampledIndices.map((index) => split.expertIds[index]!), votes };
}

export function describeSplit({ source }: Dataset, { splitTime, train, test }: TemporalSplit): string {
  return (
    `From ${source}: trained on ${formatCount(train.questions.length, 'question')} and ` +
    `${formatCount(train.answers.length, 'answer')} from ${formatDate(train.questions[0]!.createdAt)} to ` +
    `${formatDate(splitTime)}, and tested on the ${formatCount(test.length, 'question')} that followed, up to ` +
    `${formatDate(test.at(-1)!.createdAt)}.`
  );
}

/** Returns the report's warnings about leakage, sample size and selection bias in `split`. */
export function listCaveats(split: TemporalSplit): string[] {
  const userCount = listEvaluationUsers(split).length;
  const caveats = ['Votes are those of the day that the posts were copied, so they leak a little of the future.'];
  if (userCount < SMALL_SAMPLE_THRESHOLD) {
    caveats.push(`Only ${userCount} experts can be evaluated, so check the confidence intervals.`);
  }
  if (split.hasAnswer.every(Boolean)) {
    caveats.push(
      "Every test question has an answer. These posts are a selection, such as some people's histories, " +
        'so every method looks better than it would on the whole site.',
    );
  }
  return caveats;
}
