import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readPosts } from '../../../src/importer/read-posts.ts';
import { runCli } from '../../support/cli.ts';
import { createTemporaryDirectory } from '../../support/data-directory.ts';
import { runEndToEndFlow } from '../../support/end-to-end-flow.ts';

const getDataPath = (path) => join(process.env.STACKOWL_DATA, path);

test('the end-to-end flow passes on real posts', async () => {
  const posts = [];
  for await (const batch of readPosts(getDataPath('sites/devops.csv.gz'))) posts.push(...batch);
  await runEndToEndFlow(posts);
});

test.each([
  ['sites/devops.csv.gz', 'devops'],
  ['dumps/quantumcomputing-Posts.xml', 'quantumcomputing'],
])('the demo runs on %s', async (file, site) => {
  const { code, stdout, stderr } = await runCli(['demo', getDataPath(file), '--site', site], {
    STACKOWL_HOME: createTemporaryDirectory(),
  });
  expect(code, stderr).toBe(0);
  expect(stdout).toContain(`https://${site}.stackexchange.com/q/`);
  expect(stdout).toMatch(/stackowl sent +\d+\n +watched tags send +\d+/);
});
