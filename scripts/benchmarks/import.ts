// Times `stackowl import` against a Python iterparse baseline at three file sizes, each run in a separate process.
// Usage: npm run build && node scripts/bench/import.ts [POSTS_XML]
// The rows of POSTS_XML, or else synthetic rows, are repeated with new ids until the file has the target size.
import { closeSync, mkdtempDisposableSync, openSync, readFileSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { measureProcess, printUsage, type ResourceUsage, STACKOWL_COMMAND } from './measure.ts';

const SIZES_MB = [10, 100, 1000];
const RUN_COUNT = 3;
const BASELINE_SCRIPT = fileURLToPath(new URL('import_baseline.py', import.meta.url));

function generateRows(): string[] {
  const paragraph =
    '&lt;p&gt;I call &lt;code&gt;parse(&quot;a&quot;)&lt;/code&gt; in a loop over every line of the file, and it gets ' +
    'slower each time that it runs, although the input stays the same size and nothing else is going on.&lt;/p&gt;&#xA;';
  return Array.from({ length: 2000 }, (_, index) => {
    const id = index + 1;
    const date = new Date(Date.UTC(2024, 0, 1, index)).toISOString().slice(0, -1);
    const typeAttributes =
      index % 2 === 0
        ? `PostTypeId="1" Title="Why is loop ${id} slow?" Tags="|tag${id % 50}|tag${id % 7}x|" AnswerCount="1"`
        : `PostTypeId="2" ParentId="${id - 1}"`;
    return (
      `<row Id="${id}" ${typeAttributes} CreationDate="${date}" Score="${id % 9}" Body="${paragraph.repeat(1 + (id % 11))}" ` +
      `OwnerUserId="${1 + ((id * 7919) % 500)}" LastActivityDate="${date}" CommentCount="2" ContentLicense="CC BY-SA 4.0" />`
    );
  });
}

/** Each repetition offsets the post and user ids, so that the indexes grow as they would on a real site. */
function writeDump(path: string, rows: string[], sizeMb: number): void {
  const sampleXml = `${rows.join('\r\n')}\r\n`;
  const maxId = rows.reduce((maximum, row) => Math.max(maximum, Number(/ Id="(\d+)"/.exec(row)![1])), 0);
  const fileDescriptor = openSync(path, 'w');
  writeSync(fileDescriptor, '<?xml version="1.0" encoding="utf-8"?>\r\n<posts>\r\n');
  for (let repetition = 0, byteCount = 0; byteCount < sizeMb * 1e6; repetition++) {
    const repeatedXml = sampleXml.replace(/ (Id|ParentId|AcceptedAnswerId|OwnerUserId)="(\d+)"/g, (_, name, id) => {
      return ` ${name}="${Number(id) + repetition * (name === 'OwnerUserId' ? 50 : maxId)}"`;
    });
    byteCount += writeSync(fileDescriptor, repeatedXml);
  }
  writeSync(fileDescriptor, '</posts>');
  closeSync(fileDescriptor);
}

/** Returns the run with the lowest CPU time. The last output line of the command must contain its post counts. */
async function measureFastestRun(
  parentDirectory: string,
  buildCommand: (dataDirectory: string) => string[],
): Promise<ResourceUsage & { postCount: number }> {
  const runs = [];
  while (runs.length < RUN_COUNT) {
    using dataDirectory = mkdtempDisposableSync(join(parentDirectory, 'data-'));
    const usage = await measureProcess(buildCommand(dataDirectory.path), dataDirectory.path);
    runs.push({ ...usage, postCount: usage.lastLine.match(/\d+/g)!.reduce((sum, count) => sum + Number(count), 0) });
  }
  return runs.reduce((fastest, run) => (run.cpuSeconds < fastest.cpuSeconds ? run : fastest));
}

const samplePath = process.argv[2];
const rows = samplePath ? readFileSync(samplePath, 'utf8').match(/<row .* PostTypeId="[12]".*\/>/g)! : generateRows();
using temporaryDirectory = mkdtempDisposableSync(join(tmpdir(), 'stackowl-bench-'));
const dumpPath = join(temporaryDirectory.path, 'Posts.xml');
for (const sizeMb of SIZES_MB) {
  writeDump(dumpPath, rows, sizeMb);
  const stackowlRun = await measureFastestRun(temporaryDirectory.path, () => [...STACKOWL_COMMAND, 'import', dumpPath]);
  const baselineRun = await measureFastestRun(temporaryDirectory.path, (dataDirectory) => [
    'python3',
    BASELINE_SCRIPT,
    dumpPath,
    join(dataDirectory, 'posts.db'),
  ]);
  if (stackowlRun.postCount !== baselineRun.postCount) {
    throw new Error(
      `Post count mismatch: stackowl stored ${stackowlRun.postCount}, the baseline ${baselineRun.postCount}`,
    );
  }
  console.log(`${sizeMb} MB, ${stackowlRun.postCount} posts`);
  printUsage('stackowl', stackowlRun);
  printUsage('iterparse', baselineRun);
}
