import { TerminalAdapter } from '../../chat/terminal/adapter.ts';
import { UserError } from '../../core/errors.ts';
import { formatCount } from '../../domain/message.ts';
import type { Post } from '../../domain/post.ts';
import { getSiteTitle, type Site } from '../../domain/site.ts';
import { type ReadOptions, readPosts } from '../../importer/read-posts.ts';
import { collectPosts } from '../../ranking/site-posts.ts';
import { Replay } from '../../simulation/replay.ts';
import { generateSyntheticPosts, SYNTHETIC_SITE } from '../../simulation/synthetic/site.ts';
import { resolveFileSite } from '../import.ts';
import { withProgress } from '../progress.ts';
import { exitOnSignal } from '../signals.ts';
import { runTerminalSession } from '../terminal.ts';
import { DemoOutput } from './output.ts';
import { createScenario, runScenario } from './scenario.ts';

/** The demo loads every post into memory. */
const MAX_POSTS = 500_000;

/** Replays `file`, or a synthetic site if it is undefined. On a TTY, an interactive chat session follows. */
export async function runDemoCommand(file: string | undefined, options: ReadOptions & { site?: Site }): Promise<void> {
  const { site, source } = file ? resolveFileSite(file, options.site) : { site: SYNTHETIC_SITE, source: 'default' };
  const posts = file
    ? await readAllPosts(file, options)
    : generateSyntheticPosts({ days: 60, questionsPerDay: 40, experts: 45 });
  const scenario = createScenario(site, await collectPosts([posts]));
  exitOnSignal();
  await using replay = await Replay.open({
    site,
    posts,
    startAt: scenario.split.splitTime - 1,
    chat: ({ clock }) => new DemoOutput(process.stdout, clock),
  });
  const output = replay.services.chat as DemoOutput;
  output.printLine(
    file
      ? `Replaying ${file} as ${getSiteTitle(site)}${source === 'default' ? ' (--site names another)' : ''}. Nothing leaves this machine.\n`
      : 'Replaying a made-up site: its questions, users and links are all generated. Nothing leaves this machine.\n',
  );
  await withProgress((progress) => replay.pretrainModels(progress));
  await runScenario(replay, output, scenario);
  if (!process.stdin.isTTY || !process.stdout.isTTY) return;
  const terminal = new TerminalAdapter(replay.services);
  await runTerminalSession({ ...replay.services, chat: terminal }, terminal);
}

async function readAllPosts(file: string, options: ReadOptions): Promise<Post[]> {
  const posts: Post[] = [];
  for await (const batch of readPosts(file, options)) {
    for (const post of batch) posts.push(post);
    if (posts.length > MAX_POSTS) {
      throw new UserError(
        `${file} has over ${formatCount(MAX_POSTS, 'post')}, which is too many for the demo. Use import, train and evaluate.`,
      );
    }
  }
  return posts;
}
