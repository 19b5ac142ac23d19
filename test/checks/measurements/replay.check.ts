import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadDatasetFromFile } from '../../../src/evaluation/dataset.ts';
import { buildReplayReport } from '../../../src/evaluation/replay.ts';
import { renderText } from '../../../src/evaluation/report.ts';

const ignoreProgress = () => {};
const file = join(process.env.STACKOWL_DATA!, 'sites', 'physics.csv.gz');
const report = await buildReplayReport(await loadDatasetFromFile(file, 'physics', {}, ignoreProgress), ignoreProgress);
console.info(renderText(report));
const getTableRows = (title) => report.tables.find((table) => table.title === title)!.rows;

test.each([
  [1.25, 5],
  [1.4, 2],
])('recall is at least %f times that of watched tags at %i picks a day', (minRatio, target) => {
  expect(getTableRows(`At ${target} picks a day`)['watched tags'].ratio.value).toBeGreaterThanOrEqual(minRatio);
});

test.each([5, 2])('the median daily pick count is within 20 percent of a target of %i', (target) => {
  const { median } = getTableRows('Picks a day')[`target ${target}`];
  expect(Math.abs(median.value / target - 1)).toBeLessThanOrEqual(0.2);
});
