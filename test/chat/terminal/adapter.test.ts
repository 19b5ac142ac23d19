import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { readLines } from '../../../src/chat/terminal/adapter.ts';

test.each([
  ['ends the session on a TTY', true, ['help']],
  ['is a regular line in piped input', false, ['help', 'Quit', 'status']],
])('"quit" %s', async (_, isTTY, expected) => {
  const input = Object.assign(new PassThrough().end('help\nQuit\nstatus\n'), { isTTY });
  const lines = [];
  for await (const line of readLines(input, new PassThrough())) if (line) lines.push(line);
  expect(lines).toEqual(expected);
});
