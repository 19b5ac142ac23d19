import type { BotEvent, EventHandler } from '../bot/events.ts';
import type { Progress } from '../core/progress.ts';
import { HOUR, ManualClock, MINUTE } from '../core/time.ts';
import type { Services } from '../daemon/composition-root.ts';
import { createBot, createServices } from '../daemon/composition-root.ts';
import { runBackgroundSync, runPipeline } from '../daemon/pipeline.ts';
import type { Chat } from '../domain/chat.ts';
import type { Message } from '../domain/message.ts';
import type { Post, Question } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import { FakeApiServer } from './fake-api/server.ts';
import type { FakeSite } from './fake-api/site.ts';
import { importAndTrain, openTemporaryDataDirectory, type TemporaryDataDirectory } from './temporary-data-directory.ts';

/** Simulated seconds from a question's publication to the poll that fetches it. */
export const POLL_DELAY = MINUTE;
/** Simulated seconds between background syncs, which refresh histories and recheck sent questions. */
export const BACKGROUND_SYNC_INTERVAL = 6 * HOUR;

interface ReplayOptions {
  site: Site;
  /** Posts from before and after `startAt`. The fake server hides each one until the clock reaches it. */
  posts: readonly Post[];
  startAt: number;
  chat: (deps: Pick<Services, 'store' | 'clock'>) => Chat;
}

/** Runs the bot in a temporary data directory, against a fake API server and a manual clock. */
export class Replay implements AsyncDisposable {
  readonly services: Services;
  readonly #options: ReplayOptions;
  readonly #server: FakeApiServer;
  readonly #dataDirectory: TemporaryDataDirectory;
  readonly #clock: ManualClock;
  readonly #bot: EventHandler;
  /** The questions not yet polled, newest first, so that `pop` returns the next one. */
  readonly #pendingQuestions: Question[];
  #refreshedAt = 0;

  static async open(options: ReplayOptions): Promise<Replay> {
    const clock = new ManualClock(options.startAt);
    const server = new FakeApiServer(clock);
    server.getSite(options.site).addPosts(options.posts);
    const dataDirectory = openTemporaryDataDirectory({
      STACKOWL_SITES: options.site,
      STACKEXCHANGE_API_URL: await server.listen(),
      STACKEXCHANGE_KEY: 'replay-key',
    });
    return new Replay(options, server, dataDirectory, clock);
  }

  private constructor(
    options: ReplayOptions,
    server: FakeApiServer,
    dataDirectory: TemporaryDataDirectory,
    clock: ManualClock,
  ) {
    this.#options = options;
    this.#server = server;
    this.#dataDirectory = dataDirectory;
    this.#clock = clock;
    const { settings, store, logger } = dataDirectory;
    this.services = createServices({ settings, store, logger, clock, chat: options.chat({ store, clock }) });
    this.#bot = createBot(this.services);
    this.#pendingQuestions = options.posts
      .flatMap((post) =>
        post.type === 'question' && post.question.publishedAt >= options.startAt ? post.question : [],
      )
      .sort((a, b) => b.publishedAt - a.publishedAt);
  }

  get fakeSite(): FakeSite {
    return this.#server.getSite(this.#options.site);
  }

  /** The time of the latest background sync, or 0 before the first. */
  get refreshedAt(): number {
    return this.#refreshedAt;
  }

  /** Imports the posts created before the current time, and trains on them. */
  pretrainModels(progress: Progress): Promise<void> {
    return importAndTrain(this.#dataDirectory, this.#options.site, this.#options.posts, this.#clock.now(), progress);
  }

  /** Passes `event` to the bot, and calls `onReply` with each reply. */
  dispatchEvent(event: BotEvent, onReply?: (reply: Message) => void): Promise<void> {
    const sendReply = async (message: Message): Promise<void> => onReply?.(message);
    return this.#bot.receive(event, { reply: sendReply, update: sendReply, suggest: async () => {} });
  }

  /**
   * Advances the clock to `endAt`. The pipeline runs `POLL_DELAY` after each question is published, as it does with an
   * API key, and otherwise only hourly. `onPolled` is called for each new question after the run that fetched it.
   */
  async runUntil(endAt: number, onPolled?: (questionId: number) => void): Promise<void> {
    const clock = this.#clock;
    const getNextPublishedAt = (): number => this.#pendingQuestions.at(-1)?.publishedAt ?? Number.POSITIVE_INFINITY;
    while (clock.now() < endAt) {
      clock.advance(Math.min(getNextPublishedAt() + POLL_DELAY - clock.now(), HOUR, endAt - clock.now()));
      await runPipeline(this.services, { force: true });
      while (getNextPublishedAt() <= clock.now()) {
        const { id } = this.#pendingQuestions.pop()!;
        onPolled?.(id);
      }
      if (clock.now() < this.#refreshedAt + BACKGROUND_SYNC_INTERVAL) continue;
      this.#refreshedAt = clock.now();
      await runBackgroundSync(this.services);
    }
  }

  async close(): Promise<void> {
    this.services.api.close();
    this.#dataDirectory[Symbol.dispose]();
    await this.#server.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
