import { isMainThread } from 'node:worker_threads';

export type Runtime = typeof import('onnxruntime-node');

// The native library reads the process's environment, which only the main thread can write.
if (isMainThread) process.env.ORT_DISABLE_TELEMETRY = '1';

/** Loads ONNX Runtime with its telemetry disabled. No other module may load `onnxruntime-node`. */
export async function loadRuntime(): Promise<Runtime> {
  if (process.env.ORT_DISABLE_TELEMETRY !== '1') {
    throw new Error(
      'ORT_DISABLE_TELEMETRY is not 1: import onnx/runtime.ts on the main thread before starting a worker',
    );
  }
  return import('onnxruntime-node');
}
