import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { checkApplication, sendTestDm } from '../../../src/chat/discord/application.ts';
import { createIdentifyThrottler } from '../../../src/chat/discord/gateway.ts';
import { UserError } from '../../../src/core/errors.ts';
import { DAY } from '../../../src/core/time.ts';
import { OWNER_ID, waitUntil } from '../../support/discord.ts';
import { createAdapterFixture, echoEvent, USER_1, USER_2 } from './adapter-fixture.ts';

describe('startup', () => {
  it('registers commands, fetches the owner and opens the recommended shard count', async () => {
    const { discord, startAdapter } = await createAdapterFixture();
    discord.gateway.shardCount = 2;
    expect((await startAdapter()).ownerId).toBe(OWNER_ID);
    expect(
      discord.state.commands.map(({ name, contexts, options }) => [
        name,
        contexts,
        options?.map((option) => option.name),
      ]),
    ).toEqual([
      ['status', [0, 1], []],
      ['follow', [0, 1], ['tags', 'list']],
      ['team', [0], ['join', 'leave']],
    ]);
    const expectedIntents = 1 | (1 << 12);
    expect(discord.gateway.identifyPayloads.toSorted((a, b) => a.shard[0] - b.shard[0])).toEqual([
      { intents: expectedIntents, shard: [0, 2] },
      { intents: expectedIntents, shard: [1, 2] },
    ]);
  });

  it('rejects an invalid token with a UserError that includes the fix', async () => {
    const { startAdapter, settings } = await createAdapterFixture({ DISCORD_TOKEN: 'wrong' });
    for (const error of await Promise.all(
      [startAdapter(), checkApplication(settings)].map((promise) => promise.catch((error) => error)),
    )) {
      expect(error).toBeInstanceOf(UserError);
      expect(error.message).toMatch(/Reset Token/);
    }
  });

  it('reports an unreachable API with the fix, and keeps retrying', async () => {
    const { startAdapter, settings, getProblem } = await createAdapterFixture({
      DISCORD_API_URL: 'http://127.0.0.1:1/api',
    });
    const expectedMessage = /Cannot use Discord at http:\/\/127.0.0.1:1\/api.*ECONNREFUSED.*DISCORD_API_URL/;
    void startAdapter();
    const error = await checkApplication(settings).catch((error) => error);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toMatch(expectedMessage);
    expect(await waitUntil(() => getProblem('discord.gateway'))).toMatch(expectedMessage);
  });

  it('retries transient login and registration failures', async () => {
    const { discord, startAdapter } = await createAdapterFixture();
    discord.failNext(/gateway\/bot/, { status: 502 });
    discord.failNext(/commands/, 'lost reply');
    await startAdapter();
    expect((await discord.sendDm(USER_1, 'hello')).text).toBe('echo: hello');
  });

  it('rejects with the gateway close code', async () => {
    const { discord, startAdapter } = await createAdapterFixture();
    discord.gateway.identifyCloseCode = 4014;
    await expect(startAdapter()).rejects.toThrow(/4014, DisallowedIntents/);
  });

  it('does not identify when the daily quota is nearly exhausted', async () => {
    const { discord, startAdapter, getProblem } = await createAdapterFixture();
    discord.routes.remainingIdentifyCount = 1;
    void startAdapter();
    expect(await waitUntil(() => getProblem('discord.gateway'))).toMatch(/only 1 more logins/);
    expect(discord.listRequests(/gateway/)).toHaveLength(1);
    expect(discord.gateway.identifyPayloads).toEqual([]);
  });

  it('throttles identifies across restarts', async () => {
    const fixture = await createAdapterFixture();
    const { discord, startAdapter, logs, clock } = fixture;
    const gatewayInfo = { shards: 1, session_start_limit: { remaining: 1000, max_concurrency: 1 } };
    for (let restartCount = 0; restartCount < 199; restartCount++)
      await createIdentifyThrottler(fixture, gatewayInfo).waitForIdentify(0);
    await (await startAdapter()).disconnect();
    expect(logs.join('')).not.toMatch(/identify rate limit/);
    clock.advance(179);
    const startup = startAdapter();
    await waitUntil(() => /identify rate limit was reached. Delaying the login by 1 s/.test(logs.join('')));
    await startup;
    expect(discord.gateway.identifyPayloads).toHaveLength(2);
  });

  it('resolves `closed` on a fatal close code and on a 401 response', async () => {
    const { discord, startAdapter } = await createAdapterFixture();
    const firstAdapter = await startAdapter();
    discord.gateway.dropConnections(4004);
    expect((await firstAdapter.closed).message).toMatch(/Reset Token/);

    const secondAdapter = await startAdapter();
    discord.failNext(/POST/, { status: 401 });
    await expect(secondAdapter.send({ kind: 'person', id: USER_1 }, { text: 'hi' }, 'a')).rejects.toMatchObject({
      failure: 'suspended',
    });
    expect((await secondAdapter.closed).message).toMatch(/Reset Token/);
  });

  it('checkApplication and sendTestDm open no gateway session', async () => {
    const { discord, settings } = await createAdapterFixture();
    const { ownerId, inviteUrl } = await checkApplication(settings);
    expect(ownerId).toBe(OWNER_ID);
    expect(Object.fromEntries(new URL(inviteUrl).searchParams)).toMatchObject({
      scope: 'bot applications.commands',
      permissions: String((1n << 10n) | (1n << 11n) | (1n << 14n) | (1n << 16n) | (1n << 38n)),
    });
    await sendTestDm(settings, OWNER_ID, { text: 'It works.' });
    expect(discord.listDms(OWNER_ID)[0].text).toBe('It works.');
    discord.state.errorCodes.set(OWNER_ID, 50_278);
    await expect(sendTestDm(settings, OWNER_ID, { text: 'It works.' })).rejects.toThrow(/Privacy Settings/);
    discord.routes.team = { owner_user_id: USER_1 };
    expect((await checkApplication(settings)).ownerId).toBe(USER_1);
    expect(discord.gateway.identifyPayloads).toEqual([]);
  });
});

describe('disconnection', () => {
  it('handles DMs sent during downtime once and in order, without opening a channel', async () => {
    const { discord, startAdapter, addSubscriber, listDmTexts, clock } = await createAdapterFixture();
    for (const personId of [USER_1, USER_2]) addSubscriber(personId);
    const firstAdapter = await startAdapter();
    await Promise.all([discord.sendDm(USER_1, 'before'), discord.sendDm(USER_2, 'before')]);
    await firstAdapter.disconnect();
    discord.emitDm(USER_1, 'long ago');
    clock.advance(8 * DAY);
    discord.emitDm(USER_1, 'one');
    discord.emitDm(USER_1, 'two');
    discord.emitDm(USER_2, 'one');

    const secondAdapter = await startAdapter();
    discord.emitDm(USER_2, 'live');
    await Promise.all([discord.waitForDm(USER_1, /two/), discord.waitForDm(USER_2, /live/)]);
    await secondAdapter.disconnect();
    clock.advance(DAY);
    await startAdapter();
    await Promise.all([discord.sendDm(USER_1, 'after'), discord.sendDm(USER_2, 'after')]);

    expect(listDmTexts(USER_1)).toEqual(['echo: before', 'echo: one', 'echo: two', 'echo: after']);
    expect(listDmTexts(USER_2)).toEqual(['echo: before', 'echo: one', 'echo: live', 'echo: after']);
    expect(discord.listRequests(/GET \/channels/)).toHaveLength(4);
    expect(discord.listRequests(/users\/@me\/channels/)).toEqual([]);
  });

  it('does not replay DMs sent before the channel was stored', async () => {
    const { discord, startAdapter, listDmTexts } = await createAdapterFixture();
    discord.emitDm(USER_1, 'delete me');
    const firstAdapter = await startAdapter();
    await firstAdapter.send({ kind: 'person', id: USER_1 }, { text: 'welcome' }, 'welcome');
    await firstAdapter.disconnect();
    await startAdapter();
    await discord.sendDm(USER_1, 'hello');
    expect(listDmTexts(USER_1)).toEqual(['welcome', 'echo: hello']);
  });

  it('resumes a dropped connection without losing events', async () => {
    const { discord, startAdapter } = await createAdapterFixture();
    await startAdapter();
    discord.gateway.dropConnections();
    expect((await discord.sendDm(USER_1, 'meanwhile')).text).toBe('echo: meanwhile');
    expect(discord.gateway.identifyPayloads).toHaveLength(1);
  });

  it('stores no DM channel for a non-subscriber or a deleted subscriber', async () => {
    const { discord, startAdapter, addSubscriber, store } = await createAdapterFixture();
    addSubscriber(USER_1);
    const adapter = await startAdapter(async (event, responder) => {
      if (event.text === 'delete me') {
        store.subscribers.delete(USER_1);
        store.outbox.deleteByDestination({ kind: 'person', id: USER_1 });
      }
      await echoEvent(event, responder);
    });
    for (const [personId, text] of [
      [USER_1, 'hi'],
      [USER_1, 'delete me'],
      [USER_2, 'hi'],
    ])
      await discord.sendDm(personId, text);
    await adapter.disconnect();
    expect(store.outbox.dmChannels.listRecentlyActive(10)).toEqual([]);
  });

  it('waits for the running handler before disconnecting', async () => {
    const { discord, startAdapter, events, listDmTexts } = await createAdapterFixture();
    const adapter = await startAdapter(async (event, responder) => {
      await sleep(50);
      await echoEvent(event, responder);
    });
    discord.emitDm(USER_1, 'bye');
    await waitUntil(() => events.length);
    await adapter.disconnect();
    expect(listDmTexts(USER_1)).toEqual(['echo: bye']);
  });
});
