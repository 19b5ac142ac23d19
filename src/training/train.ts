import type { Settings } from '../config/settings.ts';
import type { Progress } from '../core/progress.ts';
import { formatCount } from '../domain/message.ts';
import type { AskedQuestion } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import { getSiteModelsDirectory } from '../ranking/model-loader.ts';
import { computeRecencyWeight, type FitOptions } from '../ranking/models/expert-model.ts';
import { HafmRank } from '../ranking/models/hafmrank/hafmrank.ts';
import { Pmf } from '../ranking/models/pmf/pmf.ts';
import { installModels, MODEL_NAMES, MODELS, type SiteModels } from '../ranking/models/site-models.ts';
import { countTags, type SitePosts } from '../ranking/site-posts.ts';
import type { Corpus } from '../store/posts/corpus.ts';
import type { Store } from '../store/store.ts';

const SEED = 1;
const MIN_TAG_FREQUENCY = 0.005;
/** To bound memory, training reads only the newest questions, and truncates each body. */
export const MAX_TRAINING_QUESTIONS = 150_000;
export const MAX_BODY_LENGTH = 2000;

export interface TrainingData {
  posts: SitePosts;
  /** Returns false for a question that is stored only because a subscriber answered it. */
  isComplete: (question: AskedQuestion) => boolean;
}

export function readTrainingData(corpus: Corpus, site: Site): TrainingData {
  const coverage = corpus.listCoverage(site);
  return {
    posts: corpus.getNewestPosts(site, MAX_TRAINING_QUESTIONS, MAX_BODY_LENGTH),
    isComplete: ({ createdAt }) => coverage.some(({ since, until }) => since <= createdAt && createdAt <= until),
  };
}

/** Returns the share of `questions` with each tag, for the tags that reach `MIN_TAG_FREQUENCY`. */
function computeTagFrequencies(questions: readonly AskedQuestion[]): [tag: string, frequency: number][] {
  return countTags(questions)
    .map(([tag, count]): [string, number] => [tag, Number((count / questions.length).toPrecision(2))])
    .filter(([, frequency]) => frequency >= MIN_TAG_FREQUENCY);
}

/** Fits PMF and HaFMRank. Returns undefined if `posts` is insufficient for both. */
export async function fitModels(
  { posts, isComplete }: TrainingData,
  progress?: Progress,
): Promise<SiteModels | undefined> {
  const lastPostAt = Math.max(posts.questions.at(-1)?.createdAt ?? 0, posts.answers.at(-1)?.createdAt ?? 0);
  const completeQuestions = posts.questions.filter(isComplete);
  const models: SiteModels = {
    trainedUntil: lastPostAt + 1,
    answerCount: posts.answers.length,
    weightedQuestionCount: completeQuestions.reduce(
      (sum, { createdAt }) => sum + computeRecencyWeight(createdAt, lastPostAt),
      1,
    ),
    tagFrequencies: computeTagFrequencies(completeQuestions),
  };
  const options: FitOptions = { seed: SEED, progress, isComplete };
  models.pmf = (await Pmf.fit(posts, options)) ?? undefined;
  models.hafmrank = (await HafmRank.fit(posts, options)) ?? undefined;
  return models.pmf || models.hafmrank ? models : undefined;
}

/** Fits models on the stored posts of `site`, and installs them. Returns a summary for the operator. */
export async function trainSite(
  { store, settings }: { store: Store; settings: Pick<Settings, 'modelsDirectory'> },
  site: Site,
  progress?: Progress,
): Promise<string> {
  const trainingData = readTrainingData(store.corpus, site);
  const { questions, answers } = trainingData.posts;
  const postCounts = `${formatCount(questions.length, 'question')} and ${formatCount(answers.length, 'answer')}`;
  const models = await fitModels(trainingData, progress);
  if (!models) {
    return (
      `Too little to train on: ${site} has ${postCounts} stored. Training needs a few people with several answers each, ` +
      `and some tags in repeated use. The bot works without it; to train, first run: stackowl import FILE --site ${site}`
    );
  }
  const directory = getSiteModelsDirectory(settings, site);
  await installModels(directory, models);
  const formatTitles = (isTrained: boolean): string =>
    MODEL_NAMES.flatMap((name) => (Boolean(models[name]) === isTrained ? MODELS[name].title : [])).join(' and ');
  const untrainedTitles = formatTitles(false);
  const warning = untrainedTitles && ` That is too little for ${untrainedTitles}.`;
  return `Trained ${formatTitles(true)} on ${postCounts}, into ${directory}.${warning}`;
}
