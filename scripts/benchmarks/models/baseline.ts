import { execFileSync } from 'node:child_process';
import { mkdtempDisposableSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const SINGLE_THREAD_ENVIRONMENT = { OMP_NUM_THREADS: '1', MKL_NUM_THREADS: '1', OPENBLAS_NUM_THREADS: '1' };

export async function measureCpuTime<Result>(
  task: () => Result,
): Promise<{ seconds: number; result: Awaited<Result> }> {
  const startUsage = process.cpuUsage();
  const result = await task();
  const { user, system } = process.cpuUsage(startUsage);
  return { seconds: (user + system) / 1e6, result };
}

/**
 * Runs a Python script in a temporary directory that contains `inputFiles`. The script must print its timings as
 * JSON, and write its results to float32 files named `out-*`.
 */
export function runBaseline(
  [scriptName, ...scriptArgs]: string[],
  inputFiles: Record<string, string | Float32Array | Int32Array>,
): { seconds: Record<string, number>; arrays: Record<string, Float32Array> } {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'stackowl-bench-'));
  const cwd = directory.path;
  for (const [name, content] of Object.entries(inputFiles)) writeFileSync(join(cwd, name), content);
  const args = ['-B', fileURLToPath(new URL(scriptName!, import.meta.url)), ...scriptArgs];
  const env = { ...process.env, ...SINGLE_THREAD_ENVIRONMENT };
  const seconds = JSON.parse(execFileSync(process.env.PYTHON ?? 'python3', args, { cwd, env, encoding: 'utf8' }));
  const arrays = readdirSync(cwd)
    .filter((name) => name.startsWith('out-'))
    .map((name) => [name.slice(4), new Float32Array(new Uint8Array(readFileSync(join(cwd, name))).buffer)]);
  return { seconds, arrays: Object.fromEntries(arrays) };
}

/** Prints `seconds`, and its ratio to `stackowlSeconds`, as one table row. */
export function printRow(label: string, seconds: number, stackowlSeconds: number, metricText = ''): void {
  const durationText = seconds < 1 ? `${(seconds * 1000).toFixed(1)} ms` : `${seconds.toFixed(2)} s`;
  const ratioText = `${(seconds / stackowlSeconds).toFixed(1)}×`;
  console.log(`  ${label.padEnd(28)} ${durationText.padStart(9)} ${ratioText.padStart(7)}  ${metricText}`);
}
