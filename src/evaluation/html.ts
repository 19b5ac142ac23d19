import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { ChartConfiguration } from 'chart.js';
import { escapeUTF8 as escapeHtml } from 'entities';
import { type Chart, formatTable, type Report, type Table } from './report.ts';

/** Distinguishable under the common forms of color blindness. */
const SERIES_COLORS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00'];
const RANDOM_BASELINE_COLOR = '#777777';

const STYLESHEET = `
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui, sans-serif; color: #1b1f24; }
p { max-width: 48rem; }
figure { position: relative; height: 26rem; margin: 1.5rem 0; }
section { overflow-x: auto; }
section p, small { font-size: 0.85rem; color: #57606a; }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0.6rem; border-bottom: 1px solid #d8dee4; text-align: left; white-space: nowrap; }
small { font-size: 0.75rem; }`;

/** Returns a self-contained page, whose Content Security Policy blocks all external resources. */
export function renderHtml({ title, summary, chart, tables }: Report): string {
  const scripts = chart ? [readChartBundle(), `new Chart('chart', ${toScriptLiteral(buildChartConfig(chart))});`] : [];
  const scriptHashes = scripts.map((script) => `'sha256-${createHash('sha256').update(script).digest('base64')}'`);
  const [headline = '', ...details] = summary.map(renderParagraph);
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src ${scriptHashes.join(' ') || "'none'"}">
<title>${escapeHtml(title)}</title>
<style>${STYLESHEET}</style>
</head>
<body>
<h1>${escapeHtml(title)}</h1>
${headline}
${chart ? '<figure><canvas id="chart" role="img" aria-label="Recall against messages, for each method"></canvas></figure>' : ''}
${[...details, ...tables.map(renderTableSection), ...scripts.map((script) => `<script>${script}</script>`)].join('\n')}
</body>
</html>
`;
}

function renderParagraph(text: string): string {
  return `<p>${escapeHtml(text)}</p>`;
}

function renderTableSection(table: Table): string {
  const { columns, rows } = formatTable(table);
  const headerCells = columns.map((column) => `<th scope="col">${escapeHtml(column)}</th>`).join('');
  const bodyRows = rows.map(({ label, cells }) => {
    const dataCells = cells.map(({ value, interval }) => `<td>${value} <small>${interval}</small></td>`);
    return `<tr><th scope="row">${escapeHtml(label)}</th>${dataCells.join('')}</tr>`;
  });
  return [
    '<section>',
    `<h2>${escapeHtml(table.title)}</h2>`,
    ...(rows.length > 0 ? ['<table>', `<tr><td></td>${headerCells}</tr>`, ...bodyRows, '</table>'] : []),
    ...table.notes.map(renderParagraph),
    '</section>',
  ].join('\n');
}

function buildChartConfig({ xAxisLabel, series }: Chart): ChartConfiguration<'scatter'> {
  const datasets = Object.entries(series).map(([label, points], index, entries) => {
    const color = index === entries.length - 1 ? RANDOM_BASELINE_COLOR : SERIES_COLORS[index];
    return {
      label,
      data: [{ x: 0, y: 0 }, ...points.map(({ messageRate, recall }) => ({ x: messageRate, y: recall }))],
      borderColor: color,
      backgroundColor: color,
      borderWidth: index === 0 ? 4 : 2,
      showLine: true,
    };
  });
  return {
    type: 'scatter',
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      scales: {
        x: { title: { display: true, text: xAxisLabel } },
        y: {
          title: { display: true, text: 'Recall of answered questions' },
          ticks: { format: { style: 'percent', minimumFractionDigits: 0, maximumFractionDigits: 1 } },
        },
      },
    },
  };
}

/** Reads the UMD bundle of Chart.js by path, because the package does not export it. */
function readChartBundle(): string {
  const directory = dirname(createRequire(import.meta.url).resolve('chart.js'));
  return readFileSync(join(directory, 'chart.umd.min.js'), 'utf8').replace(/^\/\/# sourceMappingURL=.*/m, '');
}

/** Returns JSON with `<` escaped, so that no string in `value` can close the enclosing script element. */
function toScriptLiteral(value: unknown): string {
  return JSON.stringify(value).replaceAll('<', '\\u003c');
}
