import { describe, expect, it } from 'vitest';
import { LIMITS } from '../../../src/domain/limits.ts';
import { TOKEN, waitUntil } from '../../support/discord.ts';
import { createAdapterFixture, echoEvent, OTHER_SERVER, SERVER, USER_1, USER_2 } from './adapter-fixture.ts';

describe('events', () => {
  it("dispatches DM text and attachments, and ignores the bot's own messages", async () => {
    const { discord, startAdapter, events } = await createAdapterFixture();
    await startAdapter();
    await discord.sendDm(USER_1, 'ignore these', [{ name: 'tags.txt', content: 'php perl' }]);
    await discord.sendDm(USER_1, 'thanks');
    expect(events).toMatchObject([
      {
        name: 'message',
        sender: USER_1,
        channel: null,
        text: 'ignore these',
        attachments: [{ byteCount: 8 }],
      },
      { text: 'thanks' },
    ]);
    const [file] = events[0].attachments;
    expect(Buffer.from(await file.read()).toString()).toBe('php perl');
    discord.state.uploads.clear();
    await expect(file.read()).rejects.toThrow(/send it again/);
  });

  it.each([
    [8, /more than the 8 bytes/],
    [1e12, /more than the [\d,]+ bytes/],
  ])(
    'aborts the download of an oversized attachment with a declared size of %i bytes',
    async (declaredSize, expectedError) => {
      const { discord, startAdapter, events } = await createAdapterFixture();
      await startAdapter();
      const content = new Uint8Array(LIMITS.attachmentBytes + 1);
      await discord.sendDm(USER_1, 'restore', [{ name: 'export.json', content, declaredSize }]);
      await expect(events[0].attachments[0].read().then(({ length }) => length)).rejects.toThrow(expectedError);
    },
  );

  it('dispatches slash commands, and replies ephemerally in a server', async () => {
    const { discord, startAdapter, events } = await createAdapterFixture();
    await startAdapter();
    const channel = discord.addServerChannel(SERVER);
    const dmReply = await discord.runSlashCommand(USER_1, 'follow', {
      tags: 'c#',
      list: { name: 'more.txt', content: 'go' },
    });
    const serverReply = await discord.runSlashCommand(USER_1, 'team join', { cap: 3 }, { channel, canManage: true });
    await discord.runSlashCommand(USER_2, 'team leave', {}, { channel });
    expect([dmReply.ephemeralRecipientId, serverReply.ephemeralRecipientId]).toEqual([undefined, USER_1]);
    expect(events).toMatchObject([
      { command: 'follow', channel: null, options: { tags: 'c#', list: { byteCount: 2 } } },
      {
        command: 'team join',
        options: { cap: 3 },
        channel: { serverId: SERVER, channelId: channel.id, canManage: true },
      },
      { command: 'team leave', sender: USER_2, channel: { canManage: false } },
    ]);
  });

  it('sets senderName to the server nickname, else the global name, else the username', async () => {
    const { discord, startAdapter, events } = await createAdapterFixture({ STACKOWL_SERVERS: SERVER });
    for (const personId of [USER_1, USER_2]) discord.state.members.add(`${SERVER}/${personId}`);
    await startAdapter();
    const channel = discord.addServerChannel(SERVER);
    discord.state.globalNames.set(USER_1, 'Ada Lovelace');
    await discord.runSlashCommand(USER_1, 'status', {}, { channel });
    discord.state.nicknames.set(`${SERVER}/${USER_1}`, 'Ada');
    await discord.runSlashCommand(USER_1, 'status', {}, { channel });
    await discord.sendDm(USER_1, 'hello');
    await discord.runSlashCommand(USER_2, 'status');
    expect(events.map(({ senderName }) => senderName)).toEqual(['Ada Lovelace', 'Ada', 'Ada Lovelace', 'user0002']);
  });

  it('handles a button press after a restart, with both a reply and an update', async () => {
    const { discord, startAdapter, events } = await createAdapterFixture();
    const firstAdapter = await startAdapter();
    const channel = discord.addServerChannel(SERVER);
    const buttons = [{ label: 'Claim', action: 'claim', args: ['a|b', '%7C', ''] }];
    await firstAdapter.send({ kind: 'channel', id: channel.id }, { text: 'open', buttons }, 'card');
    await firstAdapter.disconnect();
    await startAdapter(async (_, responder) => {
      await responder.reply({ text: 'yours' });
      await responder.update({ text: 'claimed' });
    });
    const [card] = channel.messages;
    expect(await discord.pressButton(USER_1, card, 'Claim')).toMatchObject({
      text: 'yours',
      ephemeralRecipientId: USER_1,
    });
    await waitUntil(() => card.edits);
    expect(card).toMatchObject({ text: 'claimed', buttons: [], ephemeralRecipientId: undefined });
    expect(events).toMatchObject([{ name: 'button', action: 'claim', args: ['a|b', '%7C', ''] }]);
  });

  it('limits autocomplete to 25 choices of at most 100 characters', async () => {
    const { discord, startAdapter, events } = await createAdapterFixture();
    const tags = Array.from({ length: 40 }, (_, index) => `tag${index}`);
    await startAdapter((_, responder) => responder.suggest(['x'.repeat(101), ...tags]));
    expect(await discord.requestAutocomplete(USER_1, 'follow', 'tags', 'ta')).toEqual(tags.slice(0, 25));
    expect(events).toMatchObject([{ name: 'autocomplete', command: 'follow', option: 'tags', partialInput: 'ta' }]);
  });

  it('defers slow and queued events, preserves per-user order, and does not block other users', async () => {
    const { discord, startAdapter, events, listDmTexts } = await createAdapterFixture();
    const handlerBarrier = Promise.withResolvers<void>();
    await startAdapter(async (event, responder) => {
      if (event.sender === USER_1) await handlerBarrier.promise;
      await echoEvent(event, responder);
    });
    const channel = discord.addServerChannel(SERVER);
    discord.emitDm(USER_1, 'first');
    const slowCommand = discord.startInteraction(USER_1, 2, discord.buildCommandData('status'), { channel });
    const pendingChoices = discord.requestAutocomplete(USER_1, 'follow', 'tags', 'ru');
    discord.emitDm(USER_1, 'last');
    const fastCommand = discord.startInteraction(USER_2, 2, discord.buildCommandData('status'));

    await waitUntil(() => slowCommand.callback && fastCommand.callback && discord.listRequests(/typing/).length);
    expect([slowCommand.callback?.type, fastCommand.callback?.type, await pendingChoices]).toEqual([5, 4, []]);
    handlerBarrier.resolve();
    await discord.waitForDm(USER_1, /last/);
    expect(slowCommand.responses).toMatchObject([{ text: 'command', ephemeralRecipientId: USER_1 }]);
    expect(listDmTexts(USER_1)).toEqual(['echo: first', 'echo: last']);
    const queuedEvents = events.filter(({ sender, name }) => sender === USER_1 && name !== 'autocomplete');
    expect(queuedEvents.map(({ name }) => name)).toEqual(['message', 'command', 'message']);
  });

  it('deduplicates interactions and messages', async () => {
    const { discord, startAdapter, events } = await createAdapterFixture();
    await startAdapter();
    discord.startInteraction(USER_1, 2, discord.buildCommandData('status')).repeat();
    discord.gateway.dispatch('MESSAGE_CREATE', discord.emitDm(USER_1, 'once'));
    discord.emitDm(USER_1, 'end');
    await discord.waitForDm(USER_1, /end/);
    expect(events).toMatchObject([{ name: 'command' }, { text: 'once' }, { text: 'end' }]);
  });

  it('replies once despite lost responses, and does not retry a rejected callback', async () => {
    const { discord, startAdapter, listDmTexts } = await createAdapterFixture();
    await startAdapter(async (event, responder) => {
      await echoEvent(event, responder);
      await responder.reply({ text: 'more' });
    });
    discord.failNext(/POST \/channels/, 'lost reply', 'late 502');
    discord.failNext(/callback/, 'lost reply');
    discord.emitDm(USER_1, 'a');
    await discord.runSlashCommand(USER_1, 'status');
    await waitUntil(() => listDmTexts(USER_1).length === 4);
    expect(listDmTexts(USER_1)).toEqual(['echo: a', 'more', 'command', 'more']);

    discord.requests.length = 0;
    discord.failNext(/callback/, { code: 10_062 });
    discord.startInteraction(USER_1, 2, discord.buildCommandData('status'));
    await discord.sendDm(USER_1, 'b');
    expect(discord.listRequests(/interactions|webhooks/)).toHaveLength(1);
  });

  it('splits a long reply, and attaches files', async () => {
    const { discord, startAdapter, listDmTexts } = await createAdapterFixture();
    const lines = Array.from({ length: 400 }, (_, index) => `tag-${index}`);
    await startAdapter((_, responder) =>
      responder.reply({ text: lines.join('\n'), file: { name: 'a.json', content: '{}' } }),
    );
    await discord.runSlashCommand(USER_1, 'status');
    await waitUntil(() => listDmTexts(USER_1).length === 2);
    expect(listDmTexts(USER_1).join('\n').split('\n')).toEqual(lines);
    expect(discord.listDms(USER_1)[1].files).toEqual([{ name: 'a.json', content: '{}' }]);
  });

  it('sends a fallback reply when a handler throws or sends none, and logs no token or chat text', async () => {
    const { discord, startAdapter, logs } = await createAdapterFixture();
    await startAdapter(async (event, responder) => {
      if (event.sender === USER_2) throw new Error('broken');
      if (event.name === 'message') await echoEvent(event, responder);
    });
    expect((await discord.runSlashCommand(USER_2, 'status')).text).toMatch(/went wrong/);
    discord.failNext(/POST \/channels/, { code: 50_007 });
    discord.failNext(/callback/, { status: 500 });
    discord.emitDm(USER_1, 'private words');
    expect((await discord.runSlashCommand(USER_1, 'status')).text).toBe('Done.');
    expect(logs.join('')).toMatch(/50007/);
    expect(logs.join('')).not.toMatch(new RegExp(`private words|token-|${TOKEN}`));
  });

  it('dispatches `removed` for a deleted channel or server, but not for an unavailable server', async () => {
    const { discord, startAdapter, events } = await createAdapterFixture();
    await startAdapter();
    const channel = discord.addServerChannel(SERVER);
    discord.gateway.dispatch('GUILD_DELETE', { id: SERVER, unavailable: true });
    discord.deleteChannel(channel);
    discord.removeBotFromServer(SERVER);
    await waitUntil(() => events.length >= 2);
    expect(events).toEqual([
      { name: 'removed', serverId: SERVER, channelId: channel.id },
      { name: 'removed', serverId: SERVER, channelId: null },
    ]);
  });

  it('authorizes only the servers in STACKOWL_SERVERS, their members and existing subscribers', async () => {
    const { discord, startAdapter, addSubscriber } = await createAdapterFixture({ STACKOWL_SERVERS: SERVER });
    await startAdapter();
    discord.state.members.add(`${SERVER}/${USER_1}`);
    const runStatusCommand = (server: string) =>
      discord.runSlashCommand(USER_1, 'status', {}, { channel: discord.addServerChannel(server) });
    expect((await runStatusCommand(SERVER)).text).toBe('command');
    expect((await runStatusCommand(OTHER_SERVER)).text).toMatch(/serves only/);
    expect((await discord.sendDm(USER_1, 'hi')).text).toBe('echo: hi');
    expect((await discord.sendDm(USER_2, 'hi')).text).toMatch(/serves only/);
    await discord.sendDm(USER_2, 'hi again');
    expect(discord.listRequests(/members/)).toHaveLength(2);
    addSubscriber(USER_2);
    expect((await discord.sendDm(USER_2, 'delete me')).text).toBe('echo: delete me');
  });
});
