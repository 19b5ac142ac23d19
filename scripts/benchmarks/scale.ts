// Times `import`, `train` and `evaluate` on synthetic posts, at 1 and 10 times the HaFMRank paper's dataset size.
// Usage: npm run build && node scripts/bench/scale.ts [--import-only] [SCALE_FACTOR...]
// Each command has a timeout of 20 minutes.
import { appendFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { generateSyntheticPosts, SYNTHETIC_SITE } from '../../src/simulation/synthetic/site.ts';
import { toCsv } from '../../test/support/end-to-end-flow.ts';
import { createDataDirectory } from './fixtures.ts';
import { measureProcess, printUsage, STACKOWL_COMMAND } from './measure.ts';

/** Approximates the paper's dataset: 251,359 answers by 1,940 users. */
const PAPER_DATASET = { days: 730, questionsPerDay: 296, experts: 1940 };
const POSTS_PER_WRITE = 10_000;

function writePosts(path: string, scaleFactor: number): void {
  const posts = generateSyntheticPosts({
    days: PAPER_DATASET.days,
    questionsPerDay: Math.round(PAPER_DATASET.questionsPerDay * scaleFactor),
    experts: Math.round(PAPER_DATASET.experts * scaleFactor),
  });
  for (let start = 0; start < posts.length; start += POSTS_PER_WRITE) {
    const csv = toCsv(posts.slice(start, start + POSTS_PER_WRITE));
    const headerEnd = csv.indexOf('\r\n');
    appendFileSync(path, start === 0 ? csv : csv.slice(headerEnd));
  }
}

const { values, positionals } = parseArgs({ options: { 'import-only': { type: 'boolean' } }, allowPositionals: true });
for (const scaleFactor of positionals.length > 0 ? positionals.map(Number) : [1, 10]) {
  const dataDirectory = createDataDirectory();
  const csvPath = join(dataDirectory, 'posts.csv');
  writePosts(csvPath, scaleFactor);
  console.log(`${scaleFactor} times the paper's size, ${(statSync(csvPath).size / 1e6).toFixed(0)} MB of CSV`);
  const benchmarkCommand = async (label: string, ...args: string[]): Promise<void> => {
    const usage = await measureProcess([...STACKOWL_COMMAND, ...args, '--site', SYNTHETIC_SITE], dataDirectory);
    printUsage(label, usage);
    if (label === 'import') console.log(`    ${usage.lastLine}`);
  };
  await benchmarkCommand('import', 'import', csvPath);
  await benchmarkCommand('reimport', 'import', csvPath);
  if (values['import-only']) continue;
  await benchmarkCommand('train', 'train');
  await benchmarkCommand('evaluate', 'evaluate');
}
