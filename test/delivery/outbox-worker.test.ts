import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { deliverOutbox } from '../../src/delivery/outbox-worker.ts';
import type { Fault } from '../support/discord/server.ts';
import { BOT_ID } from '../support/discord/state.ts';
import { waitUntil } from '../support/discord.ts';
import { RecordingChat } from '../support/recording-chat.ts';
import {
  createOutboxFixture,
  createUserDestination,
  OPEN_DM_ROUTE,
  repeatFault,
  SEND_ROUTE,
  USER_1,
  USER_2,
  USER_3,
} from './outbox-fixture.ts';

describe('sending', () => {
  it('sends each key once in priority order, opens the DM channel once and retains no text', async () => {
    const { enqueueSend, deliverAfter, listDmTexts, discord, outbox, store, deps } = await createOutboxFixture();
    expect([
      enqueueSend(USER_1, 'low', { text: 'plain' }),
      enqueueSend(USER_1, 'high', { priority: 1 }),
      enqueueSend(USER_1, 'low'),
    ]).toEqual([true, true, false]);
    await Promise.all([deliverAfter(), deliverAfter(), deliverOutbox(deps, { to: USER_1 })]);
    expect(enqueueSend(USER_1, 'low')).toBe(false);
    enqueueSend(USER_1, 'later');
    await deliverOutbox({ ...deps, chat: createDiscordAdapter(deps) });

    expect(listDmTexts(USER_1)).toEqual(['high', 'plain', 'later']);
    expect([
      discord.listRequests(OPEN_DM_ROUTE).length,
      discord.listRequests(SEND_ROUTE).length,
      outbox.countPending(),
    ]).toEqual([1, 3, 0]);
    expect(JSON.stringify(store.testConnection.sql('SELECT * FROM outbox').all())).not.toContain('plain');
  });

  it('respects priority order across users, and the `to` and `signal` options', async () => {
    const { enqueueSend, deps, outbox } = await createOutboxFixture();
    const chat = new RecordingChat();
    for (let index = 0; index < 100; index++)
      enqueueSend(createUserDestination(index), `key${index}`, { priority: (index * 37) % 100 });
    await deliverOutbox({ ...deps, chat }, { signal: AbortSignal.abort() });
    await deliverOutbox({ ...deps, chat }, { to: createUserDestination(0) });
    expect(outbox.countPending()).toBe(99);
    await deliverOutbox({ ...deps, chat });
    const priorities = chat.sentMessages.slice(1).map(({ key }) => (Number(key.slice(3)) * 37) % 100);
    expect(priorities).toEqual(Array.from({ length: 99 }, (_, index) => 99 - index));
  });

  it('is not blocked by more slow destinations than the concurrency limit', async () => {
    const { enqueueSend, deliverAfter, discord, listDmTexts } = await createOutboxFixture();
    const isDelivered = () => listDmTexts(USER_1).length > 0;
    discord.injectFault = async ({ body }) => void (body?.content === 'slow' && (await waitUntil(isDelivered)));
    for (let index = 10; index < 30; index++)
      enqueueSend(createUserDestination(index), `key${index}`, { text: 'slow', priority: 1 });
    enqueueSend(USER_1, 'fast');
    await deliverAfter();
    expect(listDmTexts(USER_1)).toEqual(['fast']);
    expect(discord.listRequests(SEND_ROUTE)).toHaveLength(21);
  });

  it('continues after an entry for which the adapter throws', async () => {
    const { enqueueSend, deliverAfter, listDmTexts, outbox, clock } = await createOutboxFixture();
    outbox.add({ kind: 'send', key: 'invalid', to: USER_1, priority: 1, message: { cards: [{}] } }, clock.now());
    enqueueSend(USER_1, 'valid');
    await deliverAfter();
    expect([listDmTexts(USER_1), outbox.getLastError()]).toEqual([['valid'], expect.stringMatching(/TypeError/)]);
  });

  it('succeeds through the adapter while the database is read-only', async () => {
    const { chat, store, listDmTexts } = await createOutboxFixture();
    store.testConnection.sql('PRAGMA query_only = ON').run();
    await chat.send(USER_1, { text: 'alert' }, 'alert');
    expect([listDmTexts(USER_1), store.outbox.dmChannels.get(USER_1.id)]).toEqual([['alert'], undefined]);
  });

  it('cancels only entries that are neither sent nor in doubt', async () => {
    const { enqueueSend, deliverAfter, discord, outbox } = await createOutboxFixture();
    enqueueSend(USER_1, 'sent');
    await deliverAfter();
    enqueueSend(USER_1, 'throttled');
    discord.failNext(SEND_ROUTE, { status: 429 });
    await deliverAfter();
    enqueueSend(USER_2, 'in doubt');
    discord.failNext(SEND_ROUTE, 'lost reply', { status: 429 });
    await deliverAfter();
    enqueueSend(USER_3, 'pending');
    expect(['sent', 'in doubt', 'throttled', 'pending'].map((key) => outbox.cancel(key))).toEqual([
      false,
      false,
      true,
      true,
    ]);
    expect(enqueueSend(USER_3, 'pending')).toBe(true);
  });

  it('deletes the entries of a destination, and prunes old entries', async () => {
    const { enqueueSend, enqueueEdit, deliverAfter, outbox, store, clock } = await createOutboxFixture();
    for (const to of [USER_1, USER_2, createUserDestination(4)]) enqueueSend(to, `to ${to.id}`);
    enqueueSend(USER_2, 'card');
    await deliverAfter();
    outbox.deleteByDestination(USER_1);
    const dumpTables = () =>
      JSON.stringify(
        ['outbox', 'dm_channels'].map((table) => store.testConnection.sql(`SELECT * FROM ${table}`).all()),
      );
    expect(dumpTables()).not.toContain(USER_1.id);

    clock.advance(DAY);
    enqueueEdit(USER_2, 'card', 'new card');
    await outbox.prune(clock.now() - HOUR);
    expect([`to ${USER_2.id}`, 'card', 'new card'].map((key) => outbox.getState(key))).toEqual([
      undefined,
      'sent',
      'pending',
    ]);
    expect(outbox.dmChannels.listRecentlyActive(9)).toEqual([USER_2.id]);
  });
});

describe('an in-doubt send', () => {
  it('is retried with the same nonce within the deduplication window', async () => {
    const { enqueueSend, deliverAfter, discord, listDmTexts, outbox } = await createOutboxFixture();
    discord.failNext(SEND_ROUTE, 'lost reply', 'late 502');
    enqueueSend(USER_1, 'once');
    await deliverAfter();
    expect([listDmTexts(USER_1), outbox.getState('once')]).toEqual([['once'], 'sent']);
    expect(discord.listRequests(/GET/)).toEqual([]);
  });

  it.each([
    ['delivered', 'lost reply'],
    ['not delivered', 'reset'],
  ] as const)('is resolved from the channel history after the window (%s)', async (_, fault) => {
    const { enqueueSend, enqueueEdit, deliverAfter, discord, listDmTexts, clock } = await createOutboxFixture();
    discord.failNext(SEND_ROUTE, ...repeatFault(fault));
    enqueueSend(USER_1, 'once');
    await deliverAfter();
    clock.advance(HOUR);
    for (let index = 0; index < 1050; index++) discord.emitDm(USER_1.id, 'once');
    discord.failNext(/GET/, { status: 503 });
    await deliverAfter();
    expect(listDmTexts(USER_1)).toEqual(fault === 'reset' ? [] : ['once']);
    await deliverAfter(HOUR);
    enqueueEdit(USER_1, 'once', 'edited');
    await deliverAfter();
    expect(listDmTexts(USER_1)).toEqual(['edited']);
  });

  it('is recognized if it was sent without the title in its content', async () => {
    const { deliverAfter, discord, outbox, clock } = await createOutboxFixture();
    const card = { title: 'A title', url: 'https://a.example/q/1' };
    outbox.add({ kind: 'send', key: 'old', to: USER_1, priority: 0, message: { cards: [card] } }, clock.now());
    outbox.setInDoubtSince('old', clock.now());
    const { id } = discord.state.addMessage(discord.state.getDmChannel(USER_1.id), BOT_ID, {
      content: '',
      embeds: [card],
    });
    await deliverAfter(HOUR);
    expect([discord.listDms(USER_1.id).length, outbox.getReceipt('old').messageId]).toEqual([1, id]);
  });

  it('is not matched to another entry with identical text', async () => {
    const { enqueueSend, enqueueEdit, deliverAfter, discord, listDmTexts } = await createOutboxFixture();
    enqueueSend(USER_1, 'a', { text: 'same' });
    await deliverAfter();
    discord.failNext(SEND_ROUTE, ...repeatFault('reset'), ...repeatFault('lost reply'));
    enqueueSend(USER_1, 'b', { text: 'same' });
    await deliverAfter();
    enqueueSend(USER_1, 'c', { text: 'same', priority: 1 });
    for (let passIndex = 0; passIndex < 6; passIndex++) await deliverAfter(passIndex && 2 * MINUTE);
    for (const key of 'abc') enqueueEdit(USER_1, key, key.toUpperCase());
    await deliverAfter();
    expect(listDmTexts(USER_1)).toEqual(['A', 'B', 'C']);
  });

  it('results in exactly one message for any sequence of faults and delays', async () => {
    const { enqueueSend, deliverAfter, discord, listDmTexts, outbox } = await createOutboxFixture();
    const faultArbitrary = fc.constantFrom<Fault | undefined>(
      'reset',
      'lost reply',
      'late 502',
      { status: 500 },
      { status: 429 },
      undefined,
    );
    const stepArbitrary = fc.record({
      text: fc.constantFrom('x', 'y'),
      delaySeconds: fc.constantFrom(0, 10, 61, 200, HOUR),
    });
    let runIndex = 100;
    await fc.assert(
      fc.asyncProperty(
        fc.array(faultArbitrary, { minLength: 3, maxLength: 10 }),
        fc.array(stepArbitrary, { minLength: 2, maxLength: 4 }),
        async (faults, steps) => {
          const to = createUserDestination(++runIndex);
          const remainingFaults = [...faults];
          discord.injectFault = () => remainingFaults.shift();
          for (const [index, { text, delaySeconds }] of steps.entries()) {
            enqueueSend(to, `${runIndex}:${index}`, { text });
            await deliverAfter(delaySeconds);
          }
          for (let passIndex = 0; passIndex < 12 && outbox.countPending() > 0; passIndex++)
            await deliverAfter(10 * MINUTE);
          expect(listDmTexts(to).sort()).toEqual(steps.map(({ text }) => text).sort());
        },
      ),
      { numRuns: 15 },
    );
  });
});

describe('edits', () => {
  it('wait for the original message, and only the latest is applied', async () => {
    const { enqueueSend, enqueueEdit, deliverAfter, discord, listDmTexts, outbox } = await createOutboxFixture();
    discord.failNext(SEND_ROUTE, ...repeatFault({ status: 500 }));
    enqueueSend(USER_1, 'open');
    enqueueEdit(USER_1, 'open', 'accepted');
    await deliverAfter();
    enqueueEdit(USER_1, 'open', 'closed');
    await deliverAfter(5);
    expect([listDmTexts(USER_1), outbox.getState('accepted')]).toEqual([['closed'], 'replaced']);
    expect(discord.listRequests(/PATCH/)).toMatchObject([{ body: { allowed_mentions: { parse: [] } } }]);
  });

  it('result in the latest version when an earlier edit is in flight', async () => {
    const { enqueueSend, enqueueEdit, deliverAfter, discord, listDmTexts } = await createOutboxFixture();
    enqueueSend(USER_1, 'open');
    enqueueEdit(USER_1, 'open', 'offered');
    discord.injectFault = ({ body }) =>
      body?.content === 'offered' && enqueueEdit(USER_1, 'open', 'claimed') ? 'late 502' : undefined;
    await deliverAfter();
    await deliverAfter(HOUR);
    expect(listDmTexts(USER_1)).toEqual(['claimed']);
  });

  it('fail if the original message is missing, without marking the user unreachable', async () => {
    const { enqueueSend, enqueueEdit, deliverAfter, discord, outbox, store } = await createOutboxFixture();
    for (const to of [USER_1, USER_2]) enqueueSend(to, to.id);
    await deliverAfter();
    discord.state.getDmChannel(USER_1.id).messages.length = 0;
    discord.deleteChannel(discord.state.getDmChannel(USER_2.id));
    for (const to of [USER_1, USER_2, USER_3]) enqueueEdit(to, to.id, `edit ${to.id}`);
    await deliverAfter();
    for (const { id } of [USER_1, USER_2, USER_3]) {
      expect([outbox.getState(`edit ${id}`), store.subscribers.get(id)?.unreachableSince]).toEqual(['failed', null]);
    }
  });
});
