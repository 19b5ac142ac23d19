import type { Progress } from '../core/progress.ts';

const TERMINAL_INTERVAL_MS = 100;
const LOG_INTERVAL_MS = 10_000;
const BAR_WIDTH = 24;

/** Runs `task` and reports its progress on standard error: as one bar per stage in a terminal, or else as log lines. */
export async function withProgress<Result>(task: (progress: Progress) => Promise<Result>): Promise<Result> {
  const { isTTY } = process.stderr;
  let currentStage: string | undefined;
  let stageStartMs = 0;
  let lastReportMs = 0;
  try {
    return await task((stage, completedCount, totalCount) => {
      const nowMs = performance.now();
      const isNewStage = stage !== currentStage;
      const isDue = isTTY
        ? completedCount === totalCount || nowMs - lastReportMs >= TERMINAL_INTERVAL_MS
        : nowMs - lastReportMs >= LOG_INTERVAL_MS;
      if (!isNewStage && !isDue) return;
      if (isNewStage) stageStartMs = nowMs;
      const fraction = totalCount > 0 ? Math.min(1, completedCount / totalCount) : 0;
      const percentage = `${Math.floor(100 * fraction)}%`;
      if (isTTY) {
        const bar = '█'.repeat(Math.round(BAR_WIDTH * fraction)).padEnd(BAR_WIDTH, '░');
        const elapsed = `${Math.round((nowMs - stageStartMs) / 1000)}s`;
        process.stderr.write(
          `${isNewStage && currentStage ? '\n' : '\r'}${stage.padEnd(28)} ${bar} ${percentage}  ${elapsed}`,
        );
        process.stderr.clearLine(1);
      } else {
        console.error(!isNewStage && totalCount > 0 ? `${stage}: ${percentage}` : `${stage}…`);
      }
      currentStage = stage;
      lastReportMs = nowMs;
    });
  } finally {
    if (isTTY && currentStage) process.stderr.write('\n');
  }
}
