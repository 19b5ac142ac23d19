import { constants } from 'node:fs';
import { access, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { UsageError, UserError } from '../core/errors.ts';
import type { Progress } from '../core/progress.ts';
import { DEFAULT_SITE, getSiteTitle, type Site } from '../domain/site.ts';
import { type Dataset, loadDatasetFromDatabase, loadDatasetFromFile } from '../evaluation/dataset.ts';
import { renderHtml } from '../evaluation/html.ts';
import { renderJson } from '../evaluation/json.ts';
import { buildMetricsReport } from '../evaluation/metrics-report.ts';
import { reproducePapers } from '../evaluation/papers.ts';
import { buildReplayReport } from '../evaluation/replay.ts';
import { type Report, renderText } from '../evaluation/report.ts';
import type { ReadOptions } from '../importer/read-posts.ts';
import { loadSettings } from './data-directory.ts';
import { parseSelection, resolveFileSite } from './import.ts';
import { withProgress } from './progress.ts';
import { exitOnSignal } from './signals.ts';

interface EvaluateOptions extends ReadOptions {
  site?: Site;
  since?: string;
  tags?: string;
  replay?: boolean;
  papers?: boolean;
  json?: boolean;
  html?: string;
}

export async function runEvaluateCommand(file: string | undefined, options: EvaluateOptions): Promise<void> {
  const { html, json } = options;
  if (html !== undefined) await checkReportPath(html);
  exitOnSignal();

  const report = await withProgress(async (progress) =>
    buildReport(await loadDataset(file, options, progress), options, progress),
  );
  process.stdout.write(json ? renderJson(report) : renderText(report));
  if (html === undefined) return;
  await writeFile(html, renderHtml(report));
  console.error(`Wrote ${html}`);
}

/** Throws if `path` is unwritable, or is not an HTML file, so that `--html posts.csv` cannot overwrite the input. */
async function checkReportPath(path: string): Promise<void> {
  if (!/\.html?$/i.test(path))
    throw new UsageError(`--html takes a file to write, such as report.html, not "${path}".`);
  await access(dirname(path), constants.W_OK).catch(() => {
    throw new UserError(`Cannot write ${path}: its directory is missing or read-only.`);
  });
}

async function loadDataset(file: string | undefined, options: EvaluateOptions, progress: Progress): Promise<Dataset> {
  const { since, tags, encoding, dateOrder } = options;
  if (file !== undefined) {
    const { site } = resolveFileSite(file, options.site);
    return loadDatasetFromFile(file, site, { encoding, dateOrder, ...parseSelection(options) }, progress);
  }
  if (since !== undefined || tags !== undefined)
    throw new UsageError('--since and --tags select from a file. Name one.');
  return loadDatasetFromDatabase(loadSettings().databaseFile, options.site ?? DEFAULT_SITE);
}

async function buildReport(dataset: Dataset, { replay, papers }: EvaluateOptions, progress: Progress): Promise<Report> {
  if (replay) return buildReplayReport(dataset, progress);
  if (!papers) return buildMetricsReport(dataset, progress);
  return {
    title: `The two papers, on ${getSiteTitle(dataset.site)}`,
    summary: [`From ${dataset.source}.`],
    tables: await reproducePapers(dataset, progress),
  };
}
