import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { installModels, loadSiteModels } from '../../src/ranking/models/site-models.ts';
import { extractFixture } from '../support/format-1.ts';

// test/e2e/format-1.test.ts compares the migrated models' scores with those of the release that trained them.
function extractModels() {
  const siteDirectory = join(extractFixture(), 'models', 'example');
  const manifestPath = join(siteDirectory, 'current.json');
  return { siteDirectory, manifestPath, readManifest: () => JSON.parse(readFileSync(manifestPath, 'utf8')) };
}

test('format-1 models load without modifying their directory, and reinstall as format 2', async () => {
  const { siteDirectory, readManifest } = extractModels();
  const original = readManifest();
  const problems = [];
  const models = await loadSiteModels(siteDirectory, problems);
  expect(models).toMatchObject({
    trainedUntil: original.until,
    answerCount: original.answers,
    weightedQuestionCount: original.volume,
    tagFrequencies: original.commonTags,
  });
  expect(readManifest()).toEqual(original);

  await installModels(siteDirectory, models);
  const reloaded = await loadSiteModels(siteDirectory, problems);
  expect(readManifest().format).toBe(2);
  expect([reloaded.pmf.version, reloaded.hafmrank.version]).toEqual([models.pmf.version, models.hafmrank.version]);
  expect(problems).toEqual([]);
});

test.each([{ folder: '../other' }, { volume: 'many' }, { format: 3 }])(
  'a manifest with %o is rejected',
  async (change) => {
    const { siteDirectory, manifestPath, readManifest } = extractModels();
    writeFileSync(manifestPath, JSON.stringify({ ...readManifest(), ...change }));
    const problems = [];
    expect(await loadSiteModels(siteDirectory, problems)).toBeUndefined();
    expect(problems).toEqual([expect.stringContaining('current.json is damaged')]);
  },
);
