// Runs each benchmark in a separate process. Usage: npm run bench -- [--posts FILE] [NAME...]
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const BENCHMARK_NAMES = [
  'models',
  'ranker',
  'latency',
  'commands',
  'isolation',
  'cli',
  'footprint',
  'import',
  'throughput',
  'scale',
];
const NODE_FLAGS: Record<string, string[]> = { isolation: ['--max-old-space-size=512'] };
const BENCHMARK_TIMEOUT_MS = 60 * 60_000;

function exitWithError(message: string): never {
  console.error(message);
  process.exit(1);
}

const { values, positionals } = parseArgs({ options: { posts: { type: 'string' } }, allowPositionals: true });
const selectedNames = positionals.length > 0 ? positionals : BENCHMARK_NAMES;
const unknownName = selectedNames.find((name) => !BENCHMARK_NAMES.includes(name));
if (unknownName !== undefined) {
  exitWithError(`Unknown benchmark "${unknownName}"; expected one of ${BENCHMARK_NAMES.join(', ')}`);
}

for (const name of selectedNames) {
  console.log(`\n# ${name}`);
  if (name === 'models' && !values.posts) {
    console.log('Skipped: it requires real posts (--posts FILE), and PYTHON with torch and gensim.');
    continue;
  }
  const scriptPath = fileURLToPath(new URL(`${name}.ts`, import.meta.url));
  const scriptArgs = values.posts && ['models', 'ranker'].includes(name) ? [values.posts] : [];
  const args = [...process.execArgv, ...(NODE_FLAGS[name] ?? []), scriptPath, ...scriptArgs];
  const { status, signal, error } = spawnSync(process.execPath, args, {
    stdio: 'inherit',
    timeout: BENCHMARK_TIMEOUT_MS,
  });
  if (status !== 0) {
    exitWithError(
      `Benchmark ${name} failed: ${error?.message ?? (signal ? `signal ${signal}` : `exit code ${status}`)}`,
    );
  }
}
