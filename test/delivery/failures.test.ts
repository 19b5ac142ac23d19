import { describe, expect, it } from 'vitest';
import { DiscordRest } from '../../src/chat/discord/rest.ts';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { notifyOperatorOnce, reportHealth, setOperatorId } from '../../src/delivery/alerts.ts';
import { deliverOutbox } from '../../src/delivery/outbox-worker.ts';
import type { Destination } from '../../src/domain/chat.ts';
import { createSnowflake, OWNER_ID, TOKEN } from '../support/discord.ts';
import { NOON } from '../support/posts.ts';
import {
  createOutboxFixture,
  OPEN_DM_ROUTE,
  repeatFault,
  SEND_ROUTE,
  USER_1,
  USER_2,
  USER_3,
} from './outbox-fixture.ts';

describe('Discord error responses', () => {
  it.each([50_007, 50_278, 10_013])(
    '%i marks only that user unreachable, and preserves their settings',
    async (code) => {
      const { enqueueSend, deliverAfter, discord, listDmTexts, store, outbox } = await createOutboxFixture();
      discord.state.errorCodes.set(USER_2.id, code);
      for (const to of [USER_1, USER_2, USER_3]) enqueueSend(to, to.id, { text: 'news' });
      enqueueSend(USER_2, 'second');
      await deliverAfter();
      await deliverAfter(HOUR);
      expect([USER_1, USER_2, USER_3].map(listDmTexts)).toEqual([['news'], [], ['news']]);
      expect(store.subscribers.get(USER_2.id)).toMatchObject({
        unreachableSince: NOON,
        active: code !== 10_013,
        notificationSettings: { cap: 3 },
      });
      expect(outbox.getState('second')).toBe('unreachable');
      expect(discord.listRequests(SEND_ROUTE)).toHaveLength(code === 10_013 ? 2 : 3);
    },
  );

  it.each([{ code: 40_003 }, { code: 40_004 }])(
    '%o suspends all sending for ten minutes, across a restart',
    async (fault) => {
      const { enqueueSend, deliverAfter, discord, listDmTexts, deps } = await createOutboxFixture();
      discord.failNext(OPEN_DM_ROUTE, fault);
      enqueueSend(USER_1, 'a');
      await deliverAfter();
      enqueueSend(USER_2, 'b');
      deps.clock.advance(9 * MINUTE);
      await deliverOutbox({ ...deps, chat: createDiscordAdapter(deps) });
      expect(discord.requests).toHaveLength(1);
      await deliverAfter(MINUTE);
      expect([USER_1, USER_2].map(listDmTexts)).toEqual([['a'], ['b']]);
    },
  );

  it('waits for a short Retry-After, and reschedules the entry for a long one', async () => {
    const { enqueueSend, deliverAfter, discord, listDmTexts, deps } = await createOutboxFixture();
    discord.failNext(SEND_ROUTE, { retryAfter: 100 }, { retryAfter: 0.05 });
    enqueueSend(USER_1, 'a');
    await deliverAfter();
    enqueueSend(USER_2, 'b');
    await deliverAfter(99);
    expect([USER_1, USER_2].map(listDmTexts)).toEqual([[], ['b']]);

    discord.failNext(SEND_ROUTE, { retryAfter: 100, global: true });
    enqueueSend(USER_3, 'c');
    await deliverOutbox(deps, { to: USER_3 });
    const restartedDeps = { ...deps, chat: createDiscordAdapter(deps) };
    deps.clock.advance(99);
    await deliverOutbox(restartedDeps);
    expect(listDmTexts(USER_1)).toEqual([]);
    deps.clock.advance(2);
    await deliverOutbox(restartedDeps);
    expect([USER_1, USER_3].map(listDmTexts)).toEqual([['a'], ['c']]);
  });

  it.each([10_003, 50_001])('%i reopens the DM channel once per attempt', async (code) => {
    const { enqueueSend, deliverAfter, discord, listDmTexts, outbox } = await createOutboxFixture();
    enqueueSend(USER_1, 'a');
    await deliverAfter();
    discord.failNext(SEND_ROUTE, { code });
    enqueueSend(USER_1, 'b');
    await deliverAfter();
    discord.failNext(SEND_ROUTE, ...repeatFault({ code }));
    enqueueSend(USER_1, 'c');
    await deliverAfter();
    expect([listDmTexts(USER_1), outbox.getState('c'), discord.listRequests(OPEN_DM_ROUTE).length]).toEqual([
      ['a', 'b'],
      'unreachable',
      3,
    ]);
  });

  it.each([50_035, 240_000, 10_008])('%i fails only that message', async (code) => {
    const { enqueueSend, deliverAfter, discord, listDmTexts, outbox, store } = await createOutboxFixture();
    discord.failNext(SEND_ROUTE, { code });
    enqueueSend(USER_1, 'invalid');
    enqueueSend(USER_1, 'valid');
    await deliverAfter();
    expect([listDmTexts(USER_1), outbox.getState('invalid')]).toEqual([['valid'], 'failed']);
    expect(store.subscribers.get(USER_1.id)?.unreachableSince).toBeNull();
  });

  it('suspends requests after 1,000 invalid requests', async () => {
    const { discord, settings } = await createOutboxFixture();
    const rest = new DiscordRest(settings);
    discord.injectFault = () => ({ code: 50_007 });
    // Callbacks are exempt from the global rate limit of 50 requests per second, so the loop is not throttled.
    for (let index = 0; index < 1000; index++) await rest.request('post', '/interactions/1/a/callback').catch(() => {});
    await expect(rest.request('get', '/gateway/bot')).rejects.toMatchObject({ failure: 'suspended' });
    expect(discord.requests.length).toBeLessThanOrEqual(1000);
  });

  it('treats a 403 without an error code as transient, not as closed DMs', async () => {
    const { enqueueSend, deliverAfter, discord, listDmTexts } = await createOutboxFixture();
    discord.failNext(SEND_ROUTE, ...repeatFault({ status: 403 }));
    enqueueSend(USER_1, 'a');
    await deliverAfter();
    await deliverAfter(5);
    expect(listDmTexts(USER_1)).toEqual(['a']);
  });

  it.each([10_003, 50_001, 50_013])(
    "%i postpones a channel's sends and edits by an hour, and records no delivery error",
    async (code) => {
      const { enqueueSend, enqueueEdit, deliverAfter, discord, outbox } = await createOutboxFixture();
      const to: Destination = { kind: 'channel', id: discord.addServerChannel(createSnowflake(9)).id };
      enqueueSend(to, 'card');
      await deliverAfter();
      discord.state.errorCodes.set(to.id, code);
      enqueueEdit(to, 'card', 'claimed');
      await deliverAfter();
      enqueueSend(to, 'next card');
      await deliverAfter();
      discord.state.errorCodes.delete(to.id);
      await deliverAfter(HOUR - 1);
      expect([outbox.countPending(), outbox.getLastError()]).toEqual([2, undefined]);
      await deliverAfter(1);
      expect(discord.state.channels.get(to.id)!.messages.map(({ text }) => text)).toEqual(['claimed', 'next card']);
    },
  );
});

describe('operator alerts', () => {
  const OPERATOR: Destination = { kind: 'person', id: OWNER_ID };

  it('are sent once for a polling outage and once on recovery, but not for a brief failure', async () => {
    const { deps, store, deliverAfter, listDmTexts, logs } = await createOutboxFixture();
    setOperatorId(store, OWNER_ID);
    const simulatePolling = async (minuteCount: number, failure: string | null) => {
      for (let minute = 0; minute < minuteCount; minute++) {
        reportHealth(deps, 'polling', failure);
        await deliverAfter(MINUTE);
      }
    };
    await simulatePolling(5, 'Transient failure.');
    await simulatePolling(1, null);
    await simulatePolling(60, `No response with ${TOKEN}.`);
    await simulatePolling(5, null);
    expect(listDmTexts(OPERATOR)).toEqual([
      expect.stringMatching(/Polling Stack Exchange keeps failing.*\nNo response with \[secret\]/),
      expect.stringMatching(/works again/),
    ]);
    expect(logs.filter((line) => /keeps failing|works again/.test(line))).toHaveLength(2);
  });

  it('are logged during a delivery outage, and delivered in order after recovery', async () => {
    const { enqueueSend, store, deliverAfter, discord, listDmTexts, logs } = await createOutboxFixture();
    setOperatorId(store, OWNER_ID);
    discord.injectFault = () => ({ status: 503 });
    enqueueSend(USER_1, 'news');
    for (let passIndex = 0; passIndex < 6; passIndex++) await deliverAfter(5 * MINUTE);
    expect(logs.filter((line) => /Delivering messages keeps failing.*503/.test(line))).toHaveLength(1);
    discord.injectFault = () => undefined;
    for (let passIndex = 0; passIndex < 3; passIndex++) await deliverAfter(5 * MINUTE);
    expect(listDmTexts(USER_1)).toEqual(['news']);
    expect(listDmTexts(OPERATOR)).toEqual([
      expect.stringMatching(/keeps failing/),
      expect.stringMatching(/works again/),
    ]);
  });

  it('are sent once per key by notifyOperatorOnce, even after the outbox is pruned', async () => {
    const { deps, store, outbox, clock, deliverAfter, listDmTexts, logs } = await createOutboxFixture();
    setOperatorId(store, OWNER_ID);
    for (let callCount = 0; callCount < 2; callCount++) {
      notifyOperatorOnce(deps, 'key', { text: ['Set ', { code: 'STACKEXCHANGE_KEY' }, '.'] });
      await deliverAfter(DAY);
      await outbox.prune(clock.now());
    }
    expect(listDmTexts(OPERATOR)).toEqual(['Set `STACKEXCHANGE_KEY`.']);
    expect(logs.filter((line) => line.includes('Set STACKEXCHANGE_KEY.'))).toHaveLength(1);
  });
});
