import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { createSeededScorer, createSmallSite } from '../support/scored-site.ts';

const ID_WITHOUT_POSTS = 123_456_789;
const { posts, profileIds } = await createSmallSite();
const activeIds = profileIds.slice(0, 10);

/** Stores the synthetic posts under `site`, then runs `rank` on a question with two tags, one out of vocabulary. */
async function runRank(site, expertIds, ...flags) {
  const { settings } = await createSeededScorer(site, posts, { dumpUntil: Number.POSITIVE_INFINITY });
  const creationDate = new Date((posts.questions.at(-1).createdAt + 60) * 1000).toISOString();
  writeFileSync(
    join(settings.dataDirectory, 'new.csv'),
    `Id,PostTypeId,CreationDate,Title,Tags\n9000000,1,${creationDate},Why does the build fail?,<java><zzzunseen>\n`,
  );
  writeFileSync(join(settings.dataDirectory, 'ids.txt'), expertIds.join('\n'));
  return runCli(['rank', 'new.csv', '--experts', 'ids.txt', ...flags], { STACKOWL_HOME: settings.dataDirectory });
}

test.each(['default', 'pmf', 'hafmrank'])(
  '--model %s returns score 0 and a warning for an id without posts',
  async (model) => {
    const { stdout, stderr } = await runRank('stackoverflow', [...activeIds, ID_WITHOUT_POSTS], '--model', model);
    const { scores } = JSON.parse(stdout);
    expect(scores[ID_WITHOUT_POSTS]).toBe(0);
    expect(stderr).toContain(`no stored posts on stackoverflow, and score 0: ${ID_WITHOUT_POSTS}.`);
    // PMF is a least-squares estimate, which can be slightly negative.
    const minPositiveCount = model === 'pmf' ? 1 : activeIds.length;
    expect(activeIds.filter((id) => scores[id] > 0).length).toBeGreaterThanOrEqual(minPositiveCount);
  },
);

test('a site with posts and no models is scored without a warning', async () => {
  const { stdout, stderr } = await runRank('devops', activeIds, '--site', 'devops');
  expect(Object.keys(JSON.parse(stdout).scores)).toHaveLength(activeIds.length);
  expect(stderr).toBe('');
});

test('a site with no posts and no models is an error that lists the sites with data', async () => {
  const { code, stdout, stderr } = await runRank('devops', activeIds, '--site', 'devosp');
  expect(code).toBe(1);
  expect(stdout).toBe('');
  expect(stderr).toContain('devosp has no stored posts and no models. Sites with data: devops.');
});
