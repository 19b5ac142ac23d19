import { ManualClock, MINUTE } from '../../src/core/time.ts';
import { createServices } from '../../src/daemon/composition-root.ts';
import { runBackgroundSync, runDailyMaintenance, runPipeline } from '../../src/daemon/pipeline.ts';
import type { Message } from '../../src/domain/message.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, type NotificationSettings } from '../../src/domain/notification-settings.ts';
import type { Level, Rule } from '../../src/domain/rules.ts';
import { openDataDirectory } from './data-directory.ts';
import { NOON } from './posts.ts';
import { RecordingChat } from './recording-chat.ts';
import { startFakeStackExchange } from './stack-exchange.ts';

export function createRule(level: Level, ...tags: string[]): Rule {
  return { level, terms: tags.map((tag) => ({ tag })), site: null };
}

/** Returns the question ids of the cards in a message, in order. */
export function listQuestionIds({ cards = [] }: Message) {
  return cards.map(({ url }) => Number(url!.split('/').at(-1)));
}

/** Runs the real jobs and a real database against the fake API server, with a manual clock. */
export async function startTestBot(startAt = NOON, environment = {}) {
  const clock = new ManualClock(startAt);
  const systemClock = { errorSeconds: 0, now: (): number => clock.now() + systemClock.errorSeconds };
  const fakeApi = await startFakeStackExchange(clock);
  const dataDirectory = openDataDirectory({
    STACKEXCHANGE_API_URL: fakeApi.url,
    STACKEXCHANGE_KEY: 'test-key',
    ...environment,
  });
  const chat = new RecordingChat();
  const createBotServices = () => createServices({ ...dataDirectory, clock: systemClock, chat });

  const bot = {
    ...dataDirectory,
    clock,
    /** The bot's clock. `errorSeconds` is its offset from `clock`, which the fake API uses. */
    systemClock,
    fakeApi,
    chat,
    services: createBotServices(),

    /** Discards all in-memory state. */
    restart() {
      bot.services = createBotServices();
    },

    subscribe(
      personId: string,
      { rules = [] as Rule[], profileId = null as number | null, site = 'stackoverflow', ...notificationSettings },
    ) {
      const subscriptions = [{ site, profileId, since: systemClock.now() }];
      dataDirectory.store.subscribers.save({
        id: personId,
        active: true,
        unreachableSince: null,
        subscriptions,
        rules,
        notificationSettings: { ...DEFAULT_NOTIFICATION_SETTINGS, ...notificationSettings },
      });
    },

    updateSubscriber(
      personId: string,
      { rules, ...notificationSettings }: { rules?: Rule[] } & Partial<NotificationSettings>,
    ) {
      const subscriber = dataDirectory.store.subscribers.get(personId)!;
      dataDirectory.store.subscribers.save({
        ...subscriber,
        rules: rules ?? subscriber.rules,
        notificationSettings: { ...subscriber.notificationSettings, ...notificationSettings },
      });
    },

    async tick(seconds = MINUTE) {
      clock.advance(seconds);
      await runPipeline(bot.services);
    },

    async runFor(seconds: number, stepSeconds = 30 * MINUTE) {
      for (let remainingSeconds = seconds; remainingSeconds > 0; remainingSeconds -= stepSeconds) {
        await bot.tick(Math.min(stepSeconds, remainingSeconds));
        await runBackgroundSync(bot.services);
        await runDailyMaintenance(bot.services);
      }
    },

    /** Returns the question ids of each message sent to `personId`. */
    listSentQuestionIds(personId: string) {
      return chat.listSentMessages(personId).map(({ message }) => listQuestionIds(message));
    },
  };
  return bot;
}

/** Returns the integers from `first` to `last`, inclusive. */
export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, offset) => first + offset);

/** Starts a bot with subscriber `a`, who follows `acme` and has picks disabled. */
export async function startBotWithFollower(notificationSettings = {}, startAt = NOON, environment = {}) {
  const bot = await startTestBot(startAt, environment);
  bot.subscribe('a', { rules: [createRule('follow', 'acme')], picks: false, ...notificationSettings });
  await bot.tick();
  const askQuestion = (id, fields = {}) => bot.fakeApi.postQuestion({ id, tags: ['acme'], ...fields });
  const updateQuestion = (id, fields) => bot.fakeApi.getSite('stackoverflow').updateQuestion(id, fields);
  return { bot, askQuestion, updateQuestion };
}
