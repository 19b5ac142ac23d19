import Sqlite from 'better-sqlite3';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { setOperatorId } from '../../src/delivery/alerts.ts';
import { MIGRATIONS, migrateDatabase } from '../../src/store/migrations/migrate.ts';
import {
  connectAdapter,
  createSnowflake,
  DEFAULT_SERVER_ID,
  OWNER_ID,
  startFakeDiscord,
  waitUntil,
} from '../support/discord.ts';
import { extractFixture } from '../support/format-1.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';

const [EXTERNAL_USER, OTHER_EXTERNAL_USER] = [11, 12].map(createSnowflake);
const [EXTERNAL_SERVER, OTHER_SERVER] = [601, 602].map(createSnowflake);
const MEMBER_LOOKUP = /^GET \/guilds\/\d+\/members/;

/** Creates a disconnected bot. The operator is the only member of DEFAULT_SERVER_ID, and EXTERNAL_USER manages EXTERNAL_SERVER. */
async function createInstallation(environment = {}) {
  const {
    clock,
    fakeApi: api,
    store,
    logger,
    ...fixture
  } = await createSyncFixture({ ...KEYED_ENVIRONMENT, ...environment });
  const discord = await startFakeDiscord(clock);
  const { DISCORD_TOKEN: discordToken, DISCORD_API_URL: discordApiUrl } = discord.environment;
  const settings = { ...fixture.settings, operatorId: undefined, discordToken, discordApiUrl };
  discord.state.guilds.get(DEFAULT_SERVER_ID).isPublic = false;
  discord.state.members.add(`${DEFAULT_SERVER_ID}/${OWNER_ID}`).add(`${EXTERNAL_SERVER}/${EXTERNAL_USER}`);
  const channel = discord.state.addChannel({ server: EXTERNAL_SERVER });
  const handlerPromises = [];
  let chat: ReturnType<typeof createDiscordAdapter>;
  let services: ReturnType<typeof createServices>;

  const waitForHandlers = async (reply) => {
    await reply;
    await Promise.all(handlerPromises);
    return reply;
  };
  return {
    ...{ api, discord, store, settings, channel },
    async start() {
      await chat?.disconnect();
      chat = createDiscordAdapter({ settings, store, logger, clock });
      services = createServices({ settings, store, logger, clock, chat });
      const app = createBot(services);
      const receive = (event, responder) => {
        handlerPromises.push(app.receive(event, responder));
        return handlerPromises.at(-1);
      };
      await connectAdapter(chat, { commands: app.commands, receive });
      setOperatorId(store, chat.ownerId);
    },
    stop: () => chat.disconnect(),
    addBot: (name = 'Acme') => discord.addBotToServer(EXTERNAL_SERVER, { name }),
    waitForStatus: (status, id = EXTERNAL_SERVER) => waitUntil(() => store.teams.servers.get(id)?.status === status),
    runCommand: async (command, options = {}, personId = EXTERNAL_USER) =>
      (await waitForHandlers(discord.runSlashCommand(personId, command, options, { channel, canManage: true }))).text,
    sendDm: (personId, text) => waitForHandlers(discord.sendDm(personId, text)),
    pressButton: (personId, message, label) => waitForHandlers(discord.pressButton(personId, message, label)),
    tick() {
      clock.advance(60);
      return runPipeline(services, { force: true });
    },
    async deliverApprovalRequests() {
      await this.tick();
      return discord.listDms(OWNER_ID).filter(({ buttons }) => buttons.some(({ label }) => label === 'Allow'));
    },
  };
}

afterEach(() => vi.useRealTimers());

describe('with STACKOWL_SERVERS unset', () => {
  test('an external server uses no quota until the operator allows it, and the decision can be changed', async () => {
    const bot = await createInstallation();
    await bot.start();
    bot.addBot();
    expect(await bot.runCommand('team cover', { tags: '*' })).toContain('Approval is pending');
    expect((await bot.sendDm(EXTERNAL_USER, 'follow rust')).text).toContain('serves only');
    const [request, ...duplicates] = await bot.deliverApprovalRequests();
    expect([duplicates, bot.api.requests, bot.store.subscribers.count()]).toEqual([[], [], 0]);
    expect(request.text).toContain(`**Acme** (\`${EXTERNAL_SERVER}\`) has added this bot`);

    await bot.pressButton(OWNER_ID, request, 'Allow');
    expect(await bot.runCommand('team cover', { tags: '*' })).toContain('This team covers');
    expect((await bot.sendDm(EXTERNAL_USER, 'help')).text).not.toContain('serves only');
    expect((await bot.sendDm(OTHER_EXTERNAL_USER, 'help')).text).toContain('serves only');

    expect((await bot.pressButton(OWNER_ID, request, 'Deny')).text).toContain('is denied');
    expect(await bot.runCommand('team status')).toContain('serves only');
    expect((await bot.sendDm(EXTERNAL_USER, 'help')).text).toContain('serves only');
    expect(bot.store.teams.listSitesInUse()).toEqual([]);

    await bot.pressButton(OWNER_ID, request, 'Allow');
    expect(await bot.runCommand('team status')).toContain('**Covers**: `*`');
  });

  test('a server that added the bot while it was offline causes one DM, across restarts and invitations', async () => {
    const bot = await createInstallation();
    bot.addBot('@everyone [x](https://example.com)');
    await bot.start();
    await bot.waitForStatus('pending');
    await bot.deliverApprovalRequests();
    await bot.start();
    bot.discord.removeBotFromServer(EXTERNAL_SERVER);
    bot.addBot('Renamed');
    expect(await bot.runCommand('status')).toContain('Approval is pending');
    const requests = await bot.deliverApprovalRequests();
    expect(requests.map(({ body }) => body.content.split(' (`')[0])).toEqual([
      '**@\u200beveryone \\[x\\](https\\://example.com)**',
    ]);
    expect(bot.store.teams.servers.get(EXTERNAL_SERVER)).toMatchObject({ name: 'Renamed', status: 'pending' });
  });

  test("the request is sent again if the operator's DMs were closed", async () => {
    const bot = await createInstallation();
    bot.discord.state.errorCodes.set(OWNER_ID, 50_007);
    bot.addBot();
    await bot.start();
    await bot.waitForStatus('pending');
    expect(await bot.deliverApprovalRequests()).toEqual([]);
    bot.discord.state.errorCodes.clear();
    await bot.runCommand('status');
    expect(await bot.deliverApprovalRequests()).toHaveLength(1);
  });

  test('only the operator can press Allow', async () => {
    const bot = await createInstallation();
    bot.discord.state.members.add(`${DEFAULT_SERVER_ID}/${EXTERNAL_USER}`);
    bot.addBot();
    await bot.start();
    await bot.waitForStatus('pending');
    const [request] = await bot.deliverApprovalRequests();
    expect((await bot.pressButton(EXTERNAL_USER, request, 'Allow')).text).toContain('Only the operator');
    expect(await bot.runCommand('status')).toContain('Approval is pending');
  });

  test('a server is served while the operator is a member, unless they deny it', async () => {
    const bot = await createInstallation();
    const membership = `${EXTERNAL_SERVER}/${OWNER_ID}`;
    bot.discord.state.members.add(membership);
    bot.addBot();
    await bot.start();
    expect(await bot.runCommand('team cover', { tags: '*' })).toContain('This team covers');
    expect(await bot.deliverApprovalRequests()).toEqual([]);

    bot.discord.state.members.delete(membership);
    await bot.start();
    await bot.waitForStatus('pending');
    expect(bot.store.teams.listSitesInUse()).toEqual([]);
    const [request] = await bot.deliverApprovalRequests();

    bot.discord.state.members.add(membership);
    expect(await bot.runCommand('team status', {}, OWNER_ID)).toContain('**Covers**');
    await bot.pressButton(OWNER_ID, request, 'Deny');
    await bot.start();
    expect(await bot.runCommand('team status')).toContain('serves only');
  });

  test('the operator is served without a shared server, and a subscriber can still export, unsubscribe and erase', async () => {
    const bot = await createInstallation();
    bot.discord.state.members.add(`${DEFAULT_SERVER_ID}/${EXTERNAL_USER}`);
    await bot.start();
    await bot.sendDm(EXTERNAL_USER, 'follow "acme cloud"');
    bot.discord.removeBotFromServer(DEFAULT_SERVER_ID);
    await waitUntil(() => bot.store.teams.servers.get(DEFAULT_SERVER_ID).removedAt);

    expect((await bot.sendDm(OWNER_ID, 'help')).text).not.toContain('serves only');
    expect(String((await bot.sendDm(EXTERNAL_USER, 'export')).files[0].content)).toContain('acme cloud');
    await bot.sendDm(EXTERNAL_USER, 'unsubscribe');
    expect(bot.store.subscribers.get(EXTERNAL_USER).active).toBe(false);
    await bot.pressButton(EXTERNAL_USER, await bot.sendDm(EXTERNAL_USER, 'delete me'), 'Delete everything');
    expect((await bot.sendDm(EXTERNAL_USER, 'follow rust')).text).toContain('serves only');
  });

  test.each([
    [true, 'operator-member'],
    [false, 'pending'],
  ])(
    'a failed membership check sets no status, and is retried (operator is a member: %s)',
    async (isMember, status) => {
      vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
      const bot = await createInstallation();
      if (isMember) bot.discord.state.members.add(`${EXTERNAL_SERVER}/${OWNER_ID}`);
      bot.discord.injectFault = ({ method, path }) =>
        MEMBER_LOOKUP.test(`${method} ${path}`) ? { code: 50_001 } : undefined;
      bot.addBot();
      await bot.start();
      expect(await bot.runCommand('team cover', { tags: '*' })).toContain('try again');
      await waitUntil(() => bot.discord.listRequests(MEMBER_LOOKUP).length >= 3);
      expect(await bot.deliverApprovalRequests()).toEqual([]);
      expect(bot.store.teams.listByServer(EXTERNAL_SERVER)).toEqual([]);

      bot.discord.injectFault = () => undefined;
      vi.advanceTimersByTime(60_000);
      await bot.waitForStatus(status);
    },
  );

  test('a failing membership lookup keeps a served server enabled, and asks an unknown user to retry', async () => {
    const bot = await createInstallation();
    bot.discord.state.members.add(`${EXTERNAL_SERVER}/${OWNER_ID}`);
    bot.addBot();
    await bot.start();
    await bot.waitForStatus('operator-member');
    const failLookup = ({ method, path }) => (MEMBER_LOOKUP.test(`${method} ${path}`) ? { code: 40_333 } : undefined);
    bot.discord.injectFault = failLookup;
    await bot.start();
    expect(await bot.runCommand('help')).not.toMatch(/serves only|pending|try again/);
    expect((await bot.sendDm(EXTERNAL_USER, 'help')).text).toContain('try again');
    bot.discord.injectFault = () => undefined;
    expect((await bot.sendDm(EXTERNAL_USER, 'help')).text).not.toMatch(/serves only|try again/);
  });
});

test('STACKOWL_SERVERS=* serves every server and user without a lookup, and approves none of them', async () => {
  const bot = await createInstallation({ STACKOWL_SERVERS: '*' });
  bot.addBot();
  await bot.start();
  expect(await bot.runCommand('team cover', { tags: '*' })).toContain('This team covers');
  expect((await bot.sendDm(OTHER_EXTERNAL_USER, 'help')).text).not.toContain('serves only');
  expect([await bot.deliverApprovalRequests(), bot.discord.listRequests(MEMBER_LOOKUP)]).toEqual([[], []]);

  bot.settings.servers = undefined;
  await bot.start();
  expect(await bot.runCommand('team status')).toContain('Approval is pending');
});

test("a list in STACKOWL_SERVERS overrides the operator's membership, and causes no approval request", async () => {
  const bot = await createInstallation({ STACKOWL_SERVERS: OTHER_SERVER });
  bot.discord.state.members.add(`${EXTERNAL_SERVER}/${OWNER_ID}`);
  bot.addBot();
  await bot.start();
  expect(await bot.runCommand('status')).toContain('serves only');
  expect((await bot.sendDm(OWNER_ID, 'help')).text).not.toContain('serves only');
  expect(await bot.deliverApprovalRequests()).toEqual([]);
});

describe('the upgrade from format 1', () => {
  test('allows the servers that the bot is in at the first connection, and no later one', async () => {
    const bot = await createInstallation({ STACKOWL_HOME: extractFixture() });
    const [teamServer] = bot.store.teams.servers.list();
    expect(teamServer).toMatchObject({ id: bot.store.teams.get(1).serverId, status: 'allowed' });
    bot.addBot();
    await bot.start();
    expect(await bot.runCommand('help')).not.toMatch(/serves only|pending/);

    await bot.stop();
    bot.discord.addBotToServer(OTHER_SERVER);
    await bot.start();
    await bot.waitForStatus('pending', OTHER_SERVER);
    expect(bot.store.teams.servers.get(EXTERNAL_SERVER).status).toBe('allowed');
  });

  test.each([
    [[], 0],
    [['terminal-user'], 0],
    [['terminal-user', EXTERNAL_USER], 1],
  ])('with the subscribers %j sets %i upgrade flags', (subscriberIds, flagCount) => {
    const database = new Sqlite(':memory:');
    migrateDatabase(database, MIGRATIONS.slice(0, 1));
    const requiredColumns = database.pragma('table_info(subscribers)').filter(({ name }) => name !== 'id');
    const insertSql = `INSERT INTO subscribers VALUES (?${', 0'.repeat(requiredColumns.length)})`;
    for (const id of subscriberIds) database.prepare(insertSql).run(id);
    migrateDatabase(database);
    expect(database.prepare("SELECT count(*) FROM state WHERE key LIKE 'servers.%'").pluck().get()).toBe(flagCount);
    database.close();
  });
});
