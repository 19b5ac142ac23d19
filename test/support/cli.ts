import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

const REPOSITORY_ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Spawns the CLI. Its working directory is `STACKOWL_HOME`, so that a developer's own `.env` is never read. */
export function startCli(args: string[], environment: { STACKOWL_HOME: string } & Record<string, string>) {
  const child = spawn(process.execPath, [`${REPOSITORY_ROOT}src/cli/main.ts`, ...args], {
    cwd: environment.STACKOWL_HOME,
    env: { ...process.env, ...environment },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const exitPromise = once(child, 'close').then(([code]) => ({ code, ...output }));
  return { child, output, exitPromise };
}

export function runCli(args: string[], environment: Parameters<typeof startCli>[1], input: string | Buffer = '') {
  const { child, exitPromise } = startCli(args, environment);
  child.stdin.end(input);
  return exitPromise;
}
