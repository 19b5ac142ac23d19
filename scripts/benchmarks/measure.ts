// Measures wall time, CPU time and peak memory.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const CLI_PATH = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const USAGE_REPORTER_URL = `data:text/javascript,process.on('exit', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  console.log(JSON.stringify({ cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakKb: maxRSS }));
})`;
const PROCESS_TIMEOUT_MS = 20 * 60_000;
const CLOSED_PORT_URL = 'http://127.0.0.1:1';
export const OFFLINE_ENVIRONMENT = { STACKEXCHANGE_API_URL: CLOSED_PORT_URL, DISCORD_API_URL: CLOSED_PORT_URL };

/** Runs the built CLI with an exit hook that prints its resource usage. */
export const STACKOWL_COMMAND = [process.execPath, '--import', USAGE_REPORTER_URL, CLI_PATH];

export interface ResourceUsage {
  /** The last line of stdout before the usage report. */
  lastLine: string;
  wallSeconds: number;
  cpuSeconds: number;
  peakKb: number;
}

export interface ProcessOptions {
  environment?: Record<string, string>;
  input?: string;
  /** An exit code other than 0 that is not a benchmark failure. */
  allowedExitCode?: number;
}

/** Runs a command in `dataDirectory`. The last line of its stdout must be JSON with `cpuSeconds` and `peakKb`. */
export async function measureProcess(
  [executable, ...args]: string[],
  dataDirectory: string,
  { environment = {}, input = '', allowedExitCode = 0 }: ProcessOptions = {},
): Promise<ResourceUsage> {
  const env = {
    ...process.env,
    ...OFFLINE_ENVIRONMENT,
    DISCORD_TOKEN: '',
    STACKOWL_HOME: dataDirectory,
    ...environment,
  };
  const options = { cwd: dataDirectory, env, timeout: PROCESS_TIMEOUT_MS, maxBuffer: Infinity };
  const startMs = performance.now();
  const execution = promisify(execFile)(executable!, args, options);
  execution.child.stdin!.end(input);
  const { stdout } = await execution.catch((error) => {
    if (error.code !== allowedExitCode) throw error;
    return error as { stdout: string };
  });
  const [usageJson, lastLine] = stdout.trim().split('\n').reverse();
  return { lastLine, wallSeconds: (performance.now() - startMs) / 1000, ...JSON.parse(usageJson!) };
}

export function printUsage(label: string, { wallSeconds, cpuSeconds, peakKb }: ResourceUsage): void {
  const peakMb = (peakKb / 1024).toFixed(0);
  console.log(
    `  ${label.padEnd(10)} ${wallSeconds.toFixed(2)} s, ${cpuSeconds.toFixed(2)} s of CPU, ${peakMb} MB peak`,
  );
}

export async function measureElapsedMs(task: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await task();
  return performance.now() - startMs;
}

export function formatPercentiles(samplesMs: readonly number[]): string {
  const sortedMs = samplesMs.toSorted((a, b) => a - b);
  const formatQuantile = (quantile: number): string => sortedMs[Math.ceil(quantile * sortedMs.length) - 1]!.toFixed(1);
  return `median ${formatQuantile(0.5)} ms, p99 ${formatQuantile(0.99)} ms (${sortedMs.length} samples)`;
}
