import { setImmediate } from 'node:timers/promises';

const TIME_SLICE_MS = 3;
const CHUNK_SIZE = 200;
let lastYieldMs = performance.now();

/** Yields to the event loop if `TIME_SLICE_MS` has elapsed since the last yield. Await it in CPU-bound loops. */
export async function yieldToEventLoop(): Promise<void> {
  if (performance.now() - lastYieldMs < TIME_SLICE_MS) return;
  await setImmediate();
  lastYieldMs = performance.now();
}

/** Calls the synchronous `callback` on each of `items`, with `yieldToEventLoop` after every `CHUNK_SIZE` items. */
export async function forEachYielding<Item>(
  items: readonly Item[],
  callback: (item: Item, index: number) => void,
): Promise<void> {
  for (let start = 0; start < items.length; start += CHUNK_SIZE) {
    const end = Math.min(start + CHUNK_SIZE, items.length);
    for (let index = start; index < end; index++) callback(items[index]!, index);
    await yieldToEventLoop();
  }
}
