import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { checkApplication } from '../../../src/chat/discord/application.ts';
import { createDeliveryHooks } from '../../../src/daemon/composition-root.ts';
import { getOperatorId } from '../../../src/delivery/alerts.ts';
import { deliverOutbox } from '../../../src/delivery/outbox-worker.ts';
import { connectAdapter, DEFAULT_SERVER_ID, OWNER_ID, waitUntil } from '../../support/discord.ts';
import { COMMANDS, createAdapterFixture, echoEvent, USER_1 } from './adapter-fixture.ts';

const REGISTER_ROUTE = /PUT .*commands/;
const MEMBER_ROUTE = /\/members\//;

describe('startup', () => {
  it('retries through 503 responses, reports the outage and clears it', async () => {
    const { discord, startAdapter, getProblem } = await createAdapterFixture();
    discord.injectFault = () => ({ status: 503 });
    const startup = startAdapter();
    await waitUntil(() => discord.listRequests(/gateway/).length > 5);
    expect(getProblem('discord.gateway')).toMatch(/gateway is down.*503/);
    discord.injectFault = () => undefined;
    await startup;
    expect((await discord.runSlashCommand(USER_1, 'status')).text).toBe('command');
    expect(getProblem('discord.gateway')).toBeUndefined();
  });

  it('respects Retry-After on registration, handles events during the delay, and stops on disconnect', async () => {
    const { discord, createAdapter, createBot, logs } = await createAdapterFixture();
    discord.failNext(REGISTER_ROUTE, { retryAfter: 25 });
    const adapter = createAdapter();
    const startup = connectAdapter(adapter, createBot());
    await waitUntil(() => /could not be registered.*Retrying in 25 s/.test(logs.join('')));
    expect((await discord.sendDm(USER_1, 'hello')).text).toBe('echo: hello');
    await adapter.disconnect();
    await startup;
    expect(discord.listRequests(REGISTER_ROUTE)).toHaveLength(1);
  });

  it.each([{ status: 429 }, { code: 40_333 }])('retries registration after the fault %o', async (fault) => {
    const { discord, startAdapter, getProblem } = await createAdapterFixture();
    discord.injectFault = ({ method }) => (method === 'PUT' ? fault : undefined);
    const startup = startAdapter();
    await waitUntil(() => getProblem('discord.commands'));
    discord.injectFault = () => undefined;
    await startup;
    expect([discord.state.commands.length, getProblem('discord.commands')]).toEqual([3, undefined]);
  });

  it('fails if Discord rejects the commands as invalid', async () => {
    const { discord, startAdapter } = await createAdapterFixture();
    discord.failNext(REGISTER_ROUTE, { code: 50_035 });
    await expect(startAdapter()).rejects.toThrow(/50035/);
  });

  it('registers commands only if they differ from the registered ones', async () => {
    const { discord, createAdapter, createBot } = await createAdapterFixture();
    const restartAndCountRegistrations = async (commands) => {
      await (await connectAdapter(createAdapter(), createBot(echoEvent, commands))).disconnect();
      return discord.listRequests(REGISTER_ROUTE).length;
    };
    const changedCommands = structuredClone(COMMANDS);
    changedCommands[1].options[1].autocomplete = false;
    expect(await restartAndCountRegistrations(COMMANDS)).toBe(1);
    expect(await restartAndCountRegistrations(COMMANDS)).toBe(1);
    expect(await restartAndCountRegistrations(changedCommands)).toBe(2);
    expect(await restartAndCountRegistrations(changedCommands)).toBe(2);
    discord.state.commands.pop();
    expect(await restartAndCountRegistrations(changedCommands)).toBe(3);
  });
});

it('reports an application lookup that keeps failing, and clears it on recovery', async () => {
  const { discord, startAdapter, getProblem } = await createAdapterFixture();
  discord.injectFault = ({ path }) => (path === '/applications/@me' ? { code: 40_333 } : undefined);
  void startAdapter();
  await waitUntil(() => getProblem('discord.application-lookup'));
  expect(getProblem('discord.application-lookup')).toMatch(/40333.*STACKOWL_HOST/);
  discord.injectFault = () => undefined;
  await waitUntil(() => !getProblem('discord.application-lookup'));
});

describe('a gateway outage', () => {
  it.each(['reset', 503] as const)(
    '(%s) at startup alerts the owner, and results in exactly one session',
    async (outage) => {
      const fixture = await createAdapterFixture();
      const { discord, startAdapter, getProblem, events } = fixture;
      discord.gateway.outage = outage;
      const startup = startAdapter();
      await waitUntil(
        () => getProblem('discord.gateway') && getOperatorId(fixture) && discord.gateway.attemptCount > 1,
      );
      await deliverOutbox({ ...fixture, deliveryHooks: createDeliveryHooks(fixture), chat: fixture.createAdapter() });
      expect(fixture.listDmTexts(OWNER_ID)).toEqual([expect.stringMatching(/gateway is down/)]);
      discord.gateway.outage = undefined;
      await startup;
      // A discarded client would reconnect after 500 ms.
      await sleep(600);
      await discord.sendDm(USER_1, 'hello');
      expect([discord.gateway.identifyPayloads.length, events.length, getProblem('discord.gateway')]).toEqual([
        1,
        1,
        undefined,
      ]);
    },
  );

  it('while running is reported, and cleared on recovery and at disconnect', async () => {
    const { discord, startAdapter, getProblem } = await createAdapterFixture();
    const adapter = await startAdapter();
    for (const endOutage of [() => (discord.gateway.outage = undefined), () => adapter.disconnect()]) {
      discord.gateway.outage = 503;
      discord.gateway.dropConnections();
      expect(await waitUntil(() => getProblem('discord.gateway'))).toMatch(/WebSockets/);
      await endOutage();
      await waitUntil(() => !getProblem('discord.gateway'));
    }
  });

  it('that ends within the threshold is not reported', async () => {
    const { discord, createAdapter, createBot, logs } = await createAdapterFixture();
    await connectAdapter(createAdapter({}, { problemThresholdMs: 30_000 }), createBot());
    discord.gateway.dropConnections();
    await discord.sendDm(USER_1, 'hello');
    expect(logs.join('')).not.toMatch(/gateway is down/);
  });
});

describe('a server membership check', () => {
  const startServerChecks = ({ createAdapter, createBot }) =>
    connectAdapter(createAdapter({}, { serverCheckIntervalMs: 10 }), createBot());
  const failMemberLookups = ({ path }) => (MEMBER_ROUTE.test(path) ? { code: 40_333 } : undefined);

  it.each([
    ['recovery', ({ discord }) => (discord.injectFault = () => undefined)],
    ['removal from the server', ({ discord }) => discord.removeBotFromServer(DEFAULT_SERVER_ID)],
    ['disconnect', (_, adapter) => adapter.disconnect()],
  ])('that keeps failing alerts the operator once with cause and fix, and is cleared on %s', async (_, endOutage) => {
    const fixture = await createAdapterFixture();
    const { discord, getProblem } = fixture;
    discord.injectFault = failMemberLookups;
    const adapter = await startServerChecks(fixture);
    const expectedText = new RegExp(`server ${DEFAULT_SERVER_ID} keeps failing.*code 40333.*Check that it is a member`);
    expect(await waitUntil(() => getProblem('discord.servers'))).toMatch(expectedText);
    await waitUntil(() => discord.listRequests(MEMBER_ROUTE).length > 5);
    await endOutage(fixture, adapter);
    await waitUntil(() => !getProblem('discord.servers'));
    await deliverOutbox({ ...fixture, deliveryHooks: createDeliveryHooks(fixture), chat: adapter });
    expect(fixture.listDmTexts(OWNER_ID)).toEqual([expect.stringMatching(expectedText)]);
  });

  it("that keeps failing for a DM's sender is reported, and cleared without another DM", async () => {
    const fixture = await createAdapterFixture({ STACKOWL_SERVERS: DEFAULT_SERVER_ID });
    const { discord, getProblem } = fixture;
    await startServerChecks(fixture);
    discord.injectFault = failMemberLookups;
    expect((await discord.sendDm(USER_1, 'hello')).text).toMatch(/went wrong/);
    expect(await waitUntil(() => getProblem('discord.servers'))).toMatch(/code 40333/);
    discord.injectFault = () => undefined;
    await waitUntil(() => !getProblem('discord.servers'));
  });

  it('that succeeds on the third attempt is not reported', async () => {
    const fixture = await createAdapterFixture();
    fixture.discord.failNext(MEMBER_ROUTE, { code: 40_333 }, { code: 40_333 });
    await startServerChecks(fixture);
    await waitUntil(() => fixture.store.teams.servers.get(DEFAULT_SERVER_ID)?.status === 'operator-member');
    expect(fixture.discord.listRequests(MEMBER_ROUTE)).toHaveLength(3);
    expect(fixture.logs.join('')).not.toMatch(/keeps failing/);
  });
});

describe('the application', () => {
  it.each([
    ['interactions_endpoint_url', 'https://a.example/interactions'],
    ['bot_require_code_grant', true],
  ])('setting %s is reported until it is removed', async (name, value) => {
    const { discord, settings, createAdapter, createBot, getProblem } = await createAdapterFixture();
    discord.routes.application = { [name]: value };
    expect((await checkApplication(settings)).problems).toEqual([expect.stringContaining(name)]);
    await connectAdapter(createAdapter({}, { applicationCheckIntervalMs: 50 }), createBot());
    expect(getProblem('discord.application')).toContain(name);
    discord.routes.application = { interactions_endpoint_url: null, bot_require_code_grant: false };
    await waitUntil(() => !getProblem('discord.application'));
    expect((await checkApplication(settings)).problems).toEqual([]);
  });

  it('owner becomes the operator after a failed lookup', async () => {
    const fixture = await createAdapterFixture();
    fixture.discord.injectFault = ({ path }) => (path === '/applications/@me' ? { code: 40_333 } : undefined);
    await fixture.startAdapter();
    expect(getOperatorId(fixture)).toBeUndefined();
    fixture.discord.injectFault = () => undefined;
    expect(await waitUntil(() => getOperatorId(fixture))).toBe(OWNER_ID);
  });

  it('owner does not replace STACKOWL_HOST', async () => {
    const fixture = await createAdapterFixture({ STACKOWL_HOST: USER_1 });
    await fixture.startAdapter();
    expect(getOperatorId(fixture)).toBe(USER_1);
  });
});
