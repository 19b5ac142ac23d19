// Rolling-origin folds. Offset 0 is a dataset's held-out split, and the fold at offset n + 1 is the default temporal
// split of the training posts at offset n.
import { join } from 'node:path';
import { readPosts } from '../../src/importer/read-posts.ts';
import type { SiteModels } from '../../src/ranking/models/site-models.ts';
import { collectPosts, compareByCreationTime, type SitePosts } from '../../src/ranking/site-posts.ts';
import { splitByTime, type TemporalSplit } from '../../src/training/temporal-split.ts';
import { fitModels } from '../../src/training/train.ts';

/** The training datasets of the bundled models. `weight` multiplies the loss of a dataset's examples. */
export const DATASETS = {
  physics: { foldOffsets: [1, 2, 3, 4, 5, 7, 11, 15], weight: 1 },
  devops: { foldOffsets: [1, 2, 3, 4, 5], weight: 1.5 },
  'stackoverflow-java': { foldOffsets: [1, 2, 3, 4], weight: 1.5 },
  'stackoverflow-2020': { foldOffsets: [1, 3], weight: 0.5 },
};
export type DatasetName = keyof typeof DATASETS;
export const DATASET_NAMES = Object.keys(DATASETS) as DatasetName[];

/** Each dataset's posts, without its held-out test period. */
export type Datasets = Record<DatasetName, SitePosts>;

export interface Fold {
  /** The posts of both the training and the test period. */
  posts: SitePosts;
  split: TemporalSplit;
  /** Fitted without any post of the test period. */
  models: SiteModels | undefined;
}

/** Reads `NAME.csv.gz` in `directory` for each dataset. */
export async function readDatasets(directory: string): Promise<Datasets> {
  const datasets: Partial<Datasets> = {};
  for (const name of DATASET_NAMES) {
    datasets[name] = splitByTime(await collectPosts(readPosts(join(directory, `${name}.csv.gz`)))).train;
  }
  return datasets as Datasets;
}

/** Removes the test period of the default split from `posts`, `count` times. */
function dropTestPeriods(posts: SitePosts, count: number): SitePosts {
  return count === 0 ? posts : dropTestPeriods(splitByTime(posts).train, count - 1);
}

/** Fits the pretrained Stack Overflow models on the training posts at `foldOffset` of both of its datasets. */
export function pretrainModels(datasets: Datasets, foldOffset = 0): Promise<SiteModels | undefined> {
  const newerPosts = dropTestPeriods(datasets['stackoverflow-java'], foldOffset);
  const olderPosts = dropTestPeriods(datasets['stackoverflow-2020'], foldOffset);
  // Only the older dataset covers all topics. It is shifted to end with the newer one, or time decay would remove it.
  const shiftSeconds = newerPosts.questions.at(-1)!.createdAt - olderPosts.questions.at(-1)!.createdAt;
  const shiftPost = <Post extends { createdAt: number }>(post: Post): Post => ({
    ...post,
    createdAt: post.createdAt + shiftSeconds,
  });
  const posts = {
    questions: [...newerPosts.questions, ...olderPosts.questions.map(shiftPost)].sort(compareByCreationTime),
    answers: [...newerPosts.answers, ...olderPosts.answers.map(shiftPost)].sort(compareByCreationTime),
  };
  return fitModels({ posts, isComplete: () => true });
}

/** Builds the fold at `foldOffset`, which must be at least 1. Every user with a training answer is an expert. */
export async function createFold(dataset: SitePosts, foldOffset: number): Promise<Fold> {
  const posts = dropTestPeriods(dataset, foldOffset - 1);
  const split = splitByTime(posts, { isExpert: () => true });
  const models = await fitModels({ posts: split.train, isComplete: () => true });
  return { posts, split, models };
}
