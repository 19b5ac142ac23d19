import { Readable, Writable } from 'node:stream';
import { TerminalAdapter } from '../../src/chat/terminal/adapter.ts';
import { ManualClock } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { NOON } from '../support/posts.ts';
import { startFakeStackExchange } from '../support/stack-exchange.ts';
import { populateFakeSite } from './site.ts';

/** Creates a terminal chat on a new data directory. The API URL is a closed port unless `environment` overrides it. */
export function createTerminal(environment = {}, clock = new ManualClock(NOON)) {
  const dataDirectory = openDataDirectory(environment);
  let outputText = '';
  const output = new Writable({
    write(chunk, _encoding, callback) {
      outputText += chunk;
      callback();
    },
  });
  const createTerminalServices = () => {
    const chat = new TerminalAdapter({ ...dataDirectory, clock, output });
    return { ...createServices({ ...dataDirectory, clock, chat }), chat };
  };
  /** Runs one `chat` session with `chunks` as its input, and resolves to its output. */
  async function runWithInput(chunks: Iterable<string>) {
    outputText = '';
    const services = createTerminalServices();
    await services.chat.runSession(createBot(services), Readable.from(chunks, { objectMode: false }));
    return outputText;
  }
  const runLines = (...lines: string[]) => runWithInput([lines.join('\n')]);
  return {
    ...dataDirectory,
    createTerminalServices,
    runWithInput,
    runLines,
    getExport: async () => JSON.parse(await runLines('export')),
  };
}

/** Creates a terminal chat that is connected to a populated fake Stack Exchange server. */
export async function createOnlineTerminal() {
  const clock = new ManualClock(NOON);
  const fakeApi = await startFakeStackExchange(clock);
  populateFakeSite(fakeApi);
  return {
    ...createTerminal({ STACKEXCHANGE_API_URL: fakeApi.url, STACKEXCHANGE_KEY: 'test-key' }, clock),
    fakeApi,
    clock,
  };
}
