import { type DataAvailability, seedStore } from '../../scripts/ranker-training/seed-store.ts';
import type { Post } from '../../src/domain/post.ts';
import { createScorer } from '../../src/ranking/scorer.ts';
import { collectPosts, groupAnswersByExpert } from '../../src/ranking/site-posts.ts';
import { generateSyntheticPosts } from '../../src/simulation/synthetic/site.ts';
import { openDataDirectory } from './data-directory.ts';

export const createExpert = (profileId: number | null, ...interests: string[]) => ({ profileId, interests });

/** Generates a small synthetic site. `profileIds` and `experts` list its answerers, most active first. */
export async function createSmallSite(dayCount = 30) {
  const allPosts: Post[] = generateSyntheticPosts({ days: dayCount, questionsPerDay: 12, experts: 24 });
  const posts = await collectPosts([allPosts]);
  const profileIds = [...groupAnswersByExpert(posts)].sort((a, b) => b[1].length - a[1].length).map(([id]) => id);
  return { allPosts, posts, profileIds, experts: profileIds.map((id) => createExpert(id)) };
}

/** Returns a temporary data directory seeded with the `posts` that `availability` selects, and a scorer for it. */
export async function createSeededScorer(
  site: string,
  posts: Parameters<typeof seedStore>[2],
  availability: DataAvailability,
) {
  const dataDirectory = openDataDirectory();
  await seedStore(dataDirectory.store, site, posts, availability);
  return { ...dataDirectory, scorer: createScorer(dataDirectory) };
}
