import { setFlagsFromString } from 'node:v8';

/**
 * Makes V8 collect garbage sooner and release unused pages. By default it retains most of its peak heap size,
 * although the daemon is mostly idle.
 */
export function optimizeHeapForSize(): void {
  setFlagsFromString('--optimize-for-size');
  setFlagsFromString('--semi-space-growth-factor=1');
}
