// Times HaFMRank scoring and training against PyTorch, and skip-gram against gensim, each on one thread.
// Usage: node scripts/bench/models.ts POSTS_FILE [scoring] [training] [skip-gram]
// PYTHON names an interpreter that has torch and gensim. Times are CPU time.

import { readPosts } from '../../src/importer/read-posts.ts';
import { collectPosts } from '../../src/ranking/site-posts.ts';
import { splitByTime } from '../../src/training/temporal-split.ts';
import { benchmarkScoring } from './models/scoring.ts';
import { benchmarkSkipGram } from './models/skip-gram.ts';
import { benchmarkTraining } from './models/training.ts';

const BENCHMARKS = { scoring: benchmarkScoring, training: benchmarkTraining, 'skip-gram': benchmarkSkipGram };

const [postsPath, ...selectedNames] = process.argv.slice(2);
if (!postsPath) throw new Error('Missing POSTS_FILE: a file of real posts in any format that `stackowl import` reads');
const split = splitByTime(await collectPosts(readPosts(postsPath)));
for (const [name, runBenchmark] of Object.entries(BENCHMARKS)) {
  if (selectedNames.length === 0 || selectedNames.includes(name)) await runBenchmark(split);
}
