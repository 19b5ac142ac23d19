import { globSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { brotliDecompressSync } from 'node:zlib';
import { ManualClock, MINUTE } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { createTemporaryDirectory, openDataDirectory } from './data-directory.ts';
import { FakeMessage } from './discord/state.ts';
import { connectAdapter, startFakeDiscord } from './discord.ts';
import { startFakeStackExchange } from './stack-exchange.ts';

export const FIXTURE_DIRECTORY = fileURLToPath(new URL('../fixtures/format-1', import.meta.url));

/** Returns a fixture's bytes, decompressed if `name` ends in `.br`. A large file is a directory of numbered chunks. */
export function readFixture(name: string) {
  const path = join(FIXTURE_DIRECTORY, name);
  const chunkFiles = statSync(path).isDirectory() ? globSync(join(path, '*')).sort() : [path];
  const bytes = Buffer.concat(chunkFiles.map((chunkFile) => readFileSync(chunkFile)));
  return name.endsWith('.br') ? brotliDecompressSync(bytes) : bytes;
}

export const readJsonFixture = (name: string) => JSON.parse(readFixture(name).toString());

/** Extracts the live data directory, or the backup, into a temporary directory and returns its path. */
export function extractFixture(source: 'live' | 'backup' = 'live') {
  const outputDirectory = createTemporaryDirectory();
  writeFileSync(join(outputDirectory, 'stackowl.db'), readFixture(`${source}.db.br`));
  for (const name of globSync('models/**/*.{br,json}', { cwd: FIXTURE_DIRECTORY })) {
    const outputFile = join(outputDirectory, name.replace(/\.br$/, ''));
    mkdirSync(dirname(outputFile), { recursive: true });
    writeFileSync(outputFile, readFixture(name));
  }
  return outputDirectory;
}

/** The snapshot stores a question's `publishedAt` as `arrivedAt`. */
function migratePost(post) {
  if (post.type !== 'question') return post;
  const { arrivedAt, ...question } = post.question;
  return { ...post, question: { ...question, publishedAt: arrivedAt } };
}

/** Starts the bot on `dataDirectory`, five minutes after the snapshot, with both fake servers restored from it. */
export async function startFixtureBot(dataDirectory = extractFixture()) {
  const snapshot = readJsonFixture('servers.json.br');
  const clock = new ManualClock(snapshot.timestamp + 5 * MINUTE);
  const api = await startFakeStackExchange(clock);
  for (const [site, posts] of Object.entries(snapshot.posts)) api.getSite(site).addPosts(posts.map(migratePost));

  const discord = await startFakeDiscord(clock);
  const { state } = discord;
  for (const { id, person, server, messages } of snapshot.channels) {
    const channel = person ? state.getDmChannel(person) : discord.addServerChannel(server);
    state.channels.delete(channel.id);
    state.channels.set(id, Object.assign(channel, { id }));
    for (const { id, author, timestamp, onlyFor: ephemeralRecipientId, ...fields } of messages) {
      channel.messages.push(
        Object.assign(new FakeMessage(id, channel, author, timestamp), fields, { ephemeralRecipientId }),
      );
    }
  }

  const { settings, store, logger, logs } = openDataDirectory({
    STACKOWL_HOME: dataDirectory,
    STACKEXCHANGE_API_URL: api.url,
    ...snapshot.environment,
    ...discord.environment,
  });
  const chat = createDiscordAdapter({ settings, store, logger, clock });
  const services = createServices({ settings, store, logger, clock, chat });
  const bot = createBot(services);
  const handlerPromises: Promise<void>[] = [];
  await connectAdapter(chat, {
    commands: bot.commands,
    receive(event, responder) {
      handlerPromises.push(bot.receive(event, responder));
      return handlerPromises.at(-1);
    },
  });

  /** A handler may keep running after its reply. The clock advances so that no rate limit applies. */
  async function waitForHandlers(reply: Promise<FakeMessage>) {
    await reply;
    await Promise.all(handlerPromises);
    clock.advance(5);
    return reply;
  }

  return {
    ...{ api, discord, clock, store, services, logs, waitForHandlers },
    teamChannel: state.channels.get(snapshot.teamChannelId),
    sendDm: (userId: string, text: string, uploads = []) => waitForHandlers(discord.sendDm(userId, text, uploads)),

    async exportData(userId: string) {
      const { files } = await waitForHandlers(discord.runSlashCommand(userId, 'export'));
      return JSON.parse(String(files[0].content));
    },

    /** Runs the pipeline `cycleCount` times, and returns the ids of the questions newly sent, by recipient. */
    async runCycles(cycleCount: number, intervalSeconds = MINUTE) {
      const earlierMessages = new Set([...state.channels.values()].flatMap(({ messages }) => messages));
      for (let index = 0; index < cycleCount; index++) {
        await runPipeline(services, { force: true });
        clock.advance(intervalSeconds);
      }
      const entries = [...state.channels.values()].map(({ person, messages }) => [
        person ?? 'channel',
        messages.filter((message) => !earlierMessages.has(message)).flatMap(getQuestionIds),
      ]);
      return Object.fromEntries(entries.filter(([, ids]) => ids.length > 0));
    },
  };
}

/** Returns the distinct ids of the questions that a message's embeds link to, in ascending order. */
export function getQuestionIds({ body }: FakeMessage) {
  const ids = (body.embeds ?? []).flatMap(({ url }) => /\/q\/(\d+)$/.exec(url ?? '')?.[1] ?? []).map(Number);
  return [...new Set(ids)].sort((a, b) => a - b);
}
