// Serializes a report for `evaluate --json`. Its keys and labels are a public interface, so they do not follow the
// display labels or the internal property names.
import type { MetricName } from '../training/metrics.ts';
import type { Chart, Metric, Report, Table } from './report.ts';

interface JsonLabels {
  title?: string;
  /** JSON keys by column label. A column that is not listed uses its label. */
  columnKeys: Record<string, string>;
}

const METRIC_KEYS: Record<Exclude<MetricName, 'unanswered'>, string> = {
  'recall@5%': 'inbox',
  'recall@2.5%': 'half inbox',
  MRR: 'route',
  'P@1': 'paper P@1',
  'best-answerer MRR': 'paper MRR',
  nDCG: 'order',
};

const JSON_LABELS: Record<NonNullable<Table['kind']>, JsonLabels> = {
  metrics: { title: 'Figures', columnKeys: METRIC_KEYS },
  differences: { columnKeys: METRIC_KEYS },
  replayRecall: { columnKeys: { recall: 'caught' } },
  replayVolume: { columnKeys: { '10th percentile': 'lowest tenth', '90th percentile': 'highest tenth' } },
};

export function renderJson({ title, summary, chart, tables }: Report): string {
  const output = { title, summary, chart: chart && serializeChart(chart), tables: tables.map(serializeTable) };
  return `${JSON.stringify(output, null, 2)}\n`;
}

function serializeChart({ xAxisLabel, series }: Chart): object {
  const lines = Object.entries(series).map(([method, points]) => [
    method,
    points.map(({ messageRate, recall }) => ({ messages: messageRate, caught: recall })),
  ]);
  return { axis: xAxisLabel, lines: Object.fromEntries(lines) };
}

function serializeTable(table: Table): object {
  const { title = table.title, columnKeys }: JsonLabels = table.kind ? JSON_LABELS[table.kind] : { columnKeys: {} };
  const rows = Object.entries(table.rows).map(([rowLabel, row]) => [
    rowLabel,
    Object.fromEntries(
      Object.entries(row).map(([column, metric]) => [columnKeys[column] ?? column, serializeMetric(metric)]),
    ),
  ]);
  // The notes use the display labels, so a legend relates those to the keys.
  const legend = Object.entries(columnKeys).map(([column, key]) => `"${key}" is ${column}`);
  const notes = legend.length > 0 ? [...table.notes, `Keys: ${legend.join(', ')}.`] : table.notes;
  return { title, rows: Object.fromEntries(rows), notes };
}

function serializeMetric({ value, confidenceHalfWidth, sampleCount }: Metric): object {
  return { value, margin: confidenceHalfWidth, cases: sampleCount };
}
