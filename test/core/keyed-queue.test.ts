import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { KeyedQueue } from '../../src/core/keyed-queue.ts';

test('a blocked task delays waitUntilIdle and later tasks with its key, but not other keys', async () => {
  const queue = new KeyedQueue();
  const blocker = Promise.withResolvers();
  const events = [];
  await queue.enqueue('a', () => events.push('a1'));
  void queue.enqueue('a', () => blocker.promise);
  void queue.enqueue('a', () => events.push('a3'));
  void queue.enqueue('b', () => events.push('b1'));
  const idlePromise = queue.waitUntilIdle().then(() => events.push('idle'));
  await setImmediate();
  expect(events).toEqual(['a1', 'b1']);
  blocker.resolve(undefined);
  await idlePromise;
  expect(events).toEqual(['a1', 'b1', 'a3', 'idle']);
});

test("enqueue returns each task's result, also after a rejected task", async () => {
  const queue = new KeyedQueue();
  const failedResult = queue.enqueue('a', () => Promise.reject(new Error('task failed')));
  const nextResult = queue.enqueue('a', async () => 42);
  await expect(failedResult).rejects.toThrow('task failed');
  await expect(nextResult).resolves.toBe(42);
});
