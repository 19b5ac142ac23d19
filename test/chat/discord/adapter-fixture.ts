import type { BotEvent, CommandDefinition, Responder } from '../../../src/bot/events.ts';
import { ManualClock } from '../../../src/core/time.ts';
import { createDiscordAdapter } from '../../../src/daemon/discord.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../../src/domain/notification-settings.ts';
import { openDataDirectory } from '../../support/data-directory.ts';
import { connectAdapter, createSnowflake, startFakeDiscord } from '../../support/discord.ts';
import { NOON } from '../../support/posts.ts';

export const [USER_1, USER_2, SERVER, OTHER_SERVER] = [1, 2, 3, 4].map(createSnowflake);

const SHORT_TIMING = { initialDelayMs: 10, maxDelayMs: 80, problemThresholdMs: 50, startupProblemThresholdMs: 50 };

export const COMMANDS: CommandDefinition[] = [
  { name: 'status', description: 'Show your settings' },
  {
    name: 'follow',
    description: 'Follow tags',
    options: [
      { name: 'list', description: 'A file of tags', type: 'attachment' },
      { name: 'tags', description: 'Which tags', type: 'string', required: true, autocomplete: true },
    ],
  },
  {
    name: 'team join',
    description: 'Join',
    serverOnly: true,
    options: [{ name: 'cap', description: 'Daily cap', type: 'integer' }],
  },
  { name: 'team leave', description: 'Leave', serverOnly: true },
];

export const echoEvent = (event: BotEvent, responder: Responder) =>
  responder.reply({ text: event.name === 'message' ? `echo: ${event.text}` : event.name });

/** Creates a fake Discord server, a data directory and factories for adapters. `events` records handled events. */
export async function createAdapterFixture(environment = {}) {
  const clock = new ManualClock(NOON);
  const discord = await startFakeDiscord(clock);
  const baseDeps = openDataDirectory({ ...discord.environment, STACKOWL_LOG_LEVEL: 'debug', ...environment });
  const events: BotEvent[] = [];
  const createBot = (handleEvent = echoEvent, commands = COMMANDS) => ({
    commands,
    receive: (event, responder) => {
      events.push(event);
      return handleEvent(event, responder);
    },
  });
  const createAdapter = (overrides = {}, timing = {}) =>
    createDiscordAdapter({ ...baseDeps, clock, ...overrides }, { ...SHORT_TIMING, ...timing });
  const startAdapter = (handleEvent = echoEvent) => connectAdapter(createAdapter(), createBot(handleEvent));
  const getProblem = (key: string) => baseDeps.store.state.get<string>(`problem.${key}`);
  const addSubscriber = (id: string) =>
    baseDeps.store.subscribers.save({
      id,
      active: true,
      unreachableSince: null,
      subscriptions: [],
      rules: [],
      notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
    });
  const listDmTexts = (personId: string) => discord.listDms(personId).map(({ text }) => text);
  return {
    ...baseDeps,
    clock,
    discord,
    events,
    createBot,
    createAdapter,
    getProblem,
    startAdapter,
    addSubscriber,
    listDmTexts,
  };
}
