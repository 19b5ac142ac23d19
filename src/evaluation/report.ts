// The data model of an evaluation report, and its plain-text form.
import { computeConfidenceHalfWidth, computeMean } from '../training/metrics.ts';

export interface Metric {
  /** NaN if there are no samples. */
  value: number;
  /** The half-width of the 95% confidence interval of `value`. */
  confidenceHalfWidth?: number;
  sampleCount?: number;
}

/** Metrics by column label, in display order. A row may omit columns. */
export type TableRow = Record<string, Metric>;

export interface Table {
  /** Set on a table whose labels `renderJson` translates. */
  kind?: 'metrics' | 'differences' | 'replayRecall' | 'replayVolume';
  title: string;
  /** Rows by label, in display order. */
  rows: Record<string, TableRow>;
  /** Paragraphs shown below the table. */
  notes: string[];
}

export interface RecallPoint {
  messageRate: number;
  recall: number;
}

export interface Chart {
  /** States the unit of `messageRate`. */
  xAxisLabel: string;
  /** Recall curves by method name. The first series is stackowl, and the last is the random baseline. */
  series: Record<string, RecallPoint[]>;
}

export interface Report {
  title: string;
  /** Paragraphs, of which the first is the headline result. */
  summary: string[];
  chart?: Chart;
  tables: Table[];
}

interface FormattedTable {
  columns: string[];
  /** A cell is, for example, `{ value: '0.283', interval: '±0.031' }`. */
  rows: { label: string; cells: { value: string; interval: string }[] }[];
}

const DECIMAL_FORMAT = new Intl.NumberFormat('en-US', { minimumFractionDigits: 3, signDisplay: 'negative' });
/** Matches up to 100 characters that end at a word boundary, or one longer word. */
const LINE_PATTERN = /(\S.{0,99}|\S+)(?:\s+|$)/g;

/** Returns the mean of `samples`, or of their paired differences from `baseline`, with its confidence interval. */
export function summarizeSamples(samples: readonly number[], baseline?: readonly number[]): Metric {
  return {
    value: computeMean(samples) - (baseline ? computeMean(baseline) : 0),
    confidenceHalfWidth: computeConfidenceHalfWidth(samples, baseline),
    sampleCount: samples.length,
  };
}

export function formatPercent(fraction: number): string {
  return `${Math.round(100 * fraction)}%`;
}

/** Returns the UTC date of `timestamp` as YYYY-MM-DD. */
export function formatDate(timestamp: number): string {
  return new Date(timestamp * 1000).toISOString().slice(0, 10);
}

/** Formats the cells for the text and HTML reports. If any metric has a sample count, a row of counts comes first. */
export function formatTable({ rows }: Table): FormattedTable {
  const metricRows = Object.values(rows);
  const columns = [...new Set(metricRows.flatMap(Object.keys))];
  const sampleCounts = columns.map((column) =>
    metricRows.map((row) => row[column]?.sampleCount).find(Number.isInteger),
  );
  const countRow = {
    label: 'cases',
    cells: sampleCounts.map((count) => ({ value: String(count ?? ''), interval: '' })),
  };
  const bodyRows = Object.entries(rows).map(([label, row]) => ({
    label,
    cells: columns.map((column) => {
      const { value, confidenceHalfWidth } = row[column] ?? {};
      return {
        value: Number.isFinite(value) ? DECIMAL_FORMAT.format(value!) : '-',
        interval: Number.isFinite(confidenceHalfWidth) ? `±${DECIMAL_FORMAT.format(confidenceHalfWidth!)}` : '',
      };
    }),
  }));
  return { columns, rows: sampleCounts.some((count) => count !== undefined) ? [countRow, ...bodyRows] : bodyRows };
}

export function renderText({ title, summary, tables }: Report): string {
  const tableBlocks = tables.flatMap((table) => [renderTextTable(table), ...table.notes.map(wrapParagraph)]);
  return `${[title, ...summary.map(wrapParagraph), ...tableBlocks].join('\n\n')}\n`;
}

function wrapParagraph(paragraph: string): string {
  // Control characters are replaced because a file name could contain terminal escape sequences.
  return paragraph
    .replace(/\p{Cc}/gu, ' ')
    .replace(LINE_PATTERN, '$1\n')
    .trimEnd();
}

function renderTextTable(table: Table): string {
  const { columns, rows } = formatTable(table);
  if (rows.length === 0) return table.title;
  const getMaxLength = (texts: string[]): number => Math.max(0, ...texts.map(({ length }) => length));
  const valueWidths = columns.map((_, column) => getMaxLength(rows.map(({ cells }) => cells[column]!.value)));
  const textRows = [
    ['', ...columns],
    ...rows.map(({ label, cells }) => [
      label,
      ...cells.map(({ value, interval }, column) => `${value.padStart(valueWidths[column]!)} ${interval}`.trimEnd()),
    ]),
  ];
  const columnWidths = textRows[0]!.map((_, column) => getMaxLength(textRows.map((row) => row[column]!)));
  const lines = textRows.map((row) =>
    row
      .map((text, column) => text.padEnd(columnWidths[column]!))
      .join('  ')
      .trimEnd(),
  );
  return [table.title, ...lines].join('\n');
}
