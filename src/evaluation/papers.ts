import type { Progress } from '../core/progress.ts';
import type { SitePosts } from '../ranking/site-posts.ts';
import { reproduceHafmRank } from './papers/hafmrank.ts';
import { reproduceTermExpansion } from './papers/term-expansion.ts';
import type { Table } from './report.ts';

/** Reproduces the experiment of each paper on `posts`, with its published objective, protocol and metrics. */
export async function reproducePapers(posts: SitePosts, progress: Progress): Promise<Table[]> {
  return [await reproduceHafmRank(posts, progress), await reproduceTermExpansion(posts, progress)];
}
