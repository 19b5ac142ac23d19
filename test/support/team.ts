import { DAY, MINUTE } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { setOperatorId } from '../../src/delivery/alerts.ts';
import type { NotificationSettings } from '../../src/domain/notification-settings.ts';
import type { Question } from '../../src/domain/post.ts';
import { checkClock } from '../../src/sync/clock.ts';
import type { Channel, FakeMessage } from './discord/state.ts';
import { connectAdapter, createSnowflake, startFakeDiscord } from './discord.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from './sync-fixture.ts';

export const SERVER = createSnowflake(500);
export const MANAGER = createSnowflake(99);
export const NON_MEMBER = createSnowflake(98);
/** The members' Discord ids. Their profile ids are 1 to 4, and `ANSWER_COUNTS` has their answer counts in `rust`. */
const MEMBER_IDS = [1, 2, 3, 4].map(createSnowflake);
const ANSWER_COUNTS = [60, 15, 4, 1];
export const [FIRST_MEMBER, SECOND_MEMBER, THIRD_MEMBER, FOURTH_MEMBER] = MEMBER_IDS;

export const getButtonLabels = ({ buttons }: FakeMessage) => buttons.map(({ label }) => label);

const filterByQuestion = (messages: FakeMessage[], questionId: number) =>
  messages.filter(
    ({ isInteractionReply, body }) =>
      !isInteractionReply && body.embeds?.some(({ url }) => url?.endsWith(`/q/${questionId}`)),
  );

/** Starts the bot against both fake servers, with one team that covers `rust` and has the first `memberCount` members. */
export async function startTeam(memberCount = 4, environment: object = KEYED_ENVIRONMENT) {
  const fixture = await createSyncFixture(environment);
  const { clock, store, logger, logs, fakeApi: api, addHistory, selectRows } = fixture;
  const discord = await startFakeDiscord(clock);
  const settings = {
    ...fixture.settings,
    // The application's owner is the operator, and is a member of SERVER.
    operatorId: undefined,
    discordToken: discord.environment.DISCORD_TOKEN,
    discordApiUrl: discord.environment.DISCORD_API_URL,
  };
  const teamChannel = discord.addServerChannel(SERVER);
  for (const [index, answerCount] of ANSWER_COUNTS.slice(0, memberCount || 1).entries()) {
    addHistory(index + 1, answerCount);
  }

  const handlerPromises = new Set<Promise<void>>();
  const startDaemon = async () => {
    const chat = createDiscordAdapter({ settings, store, logger, clock });
    const services = createServices({ settings, store, logger, clock, chat });
    const app = createBot(services);
    await connectAdapter(chat, {
      commands: app.commands,
      receive(event, responder) {
        const handlerPromise = app.receive(event, responder);
        handlerPromises.add(handlerPromise);
        return handlerPromise;
      },
    });
    setOperatorId(store, chat.ownerId);
    return { chat, services };
  };
  /** Resolves to `reply` once all handlers have finished, because a handler may continue after it replies. */
  const waitForHandlers = async (reply: Promise<FakeMessage>) => {
    await reply;
    await Promise.all(handlerPromises);
    return reply;
  };

  const team = {
    ...{ api, discord, clock, store, settings, logs, selectRows, addHistory },
    channel: teamChannel,
    daemon: await startDaemon(),

    async restart() {
      await team.daemon.chat.disconnect();
      team.daemon = await startDaemon();
    },

    /** Advances the clock in steps of at most a day, so that the bot detects no clock error. */
    advanceClock(seconds: number) {
      let remainingSeconds = seconds;
      for (; remainingSeconds > DAY; remainingSeconds -= DAY) {
        clock.advance(DAY);
        checkClock(team.daemon.services);
      }
      clock.advance(remainingSeconds);
      checkClock(team.daemon.services);
    },

    /** Advances the clock by `seconds`, and runs the pipeline once. */
    async tick(seconds = MINUTE) {
      team.advanceClock(seconds);
      await Promise.all(handlerPromises);
      await runPipeline(team.daemon.services, { force: true });
    },

    /** Returns every row of every table, as JSON. */
    dumpTables() {
      const tables = selectRows("SELECT name FROM sqlite_schema WHERE type = 'table'");
      return JSON.stringify(tables.map(({ name }) => selectRows(`SELECT * FROM ${name}`)));
    },

    /** Adds a question to the fake API, tagged `rust` by default, and runs the pipeline once. */
    async postQuestion(id: number, fields: Partial<Question> = {}) {
      api.postQuestion({ id, tags: ['rust'], ...fields });
      await team.tick();
    },

    runCommand: (personId: string, command: string, options = {}, channel: Channel = teamChannel) =>
      waitForHandlers(
        discord.runSlashCommand(personId, command, options, { channel, canManage: personId === MANAGER }),
      ),

    sendDm: (personId: string, text: string) => waitForHandlers(discord.sendDm(personId, text)),

    pressButton: (personId: string, message: FakeMessage, label: string | RegExp) =>
      waitForHandlers(discord.pressButton(personId, message, label, { canManage: personId === MANAGER })),

    updateNotificationSettings(personId: string, patch: Partial<NotificationSettings>) {
      const subscriber = store.subscribers.get(personId)!;
      store.subscribers.save({ ...subscriber, notificationSettings: { ...subscriber.notificationSettings, ...patch } });
    },

    listCards: (questionId: number, channel: Channel = teamChannel) => filterByQuestion(channel.messages, questionId),
    getCard: (questionId: number, channel: Channel = teamChannel) => team.listCards(questionId, channel)[0],
    listDms: (personId: string, questionId: number) => filterByQuestion(discord.listDms(personId), questionId),
    /** Returns the recipient of each DM about a question, in the order of `MEMBER_IDS`. */
    listRecipients: (questionId: number) =>
      MEMBER_IDS.flatMap((personId) => team.listDms(personId, questionId).map(() => personId)),
  };

  await team.runCommand(MANAGER, 'team cover', { tags: 'rust' });
  for (const [index, personId] of MEMBER_IDS.slice(0, memberCount).entries()) {
    await team.runCommand(personId, 'team join', { profile: `https://stackoverflow.com/users/${index + 1}` });
  }
  return team;
}
