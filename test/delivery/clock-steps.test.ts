import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { createIdentifyThrottler } from '../../src/chat/discord/gateway.ts';
import { DiscordRest } from '../../src/chat/discord/rest.ts';
import { DAY, HOUR } from '../../src/core/time.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { deliverOutbox } from '../../src/delivery/outbox-worker.ts';
import { createOutboxFixture, repeatFault, SEND_ROUTE, USER_1 } from './outbox-fixture.ts';

/** The bot's clock, `localClock`, is `offsetSeconds` ahead of the fake server's `clock`. */
async function createClockOffsetFixture(offsetSeconds: number) {
  const fixture = await createOutboxFixture();
  const localClock = { offsetSeconds, now: () => fixture.clock.now() + localClock.offsetSeconds };
  const deps = { ...fixture.deps, clock: localClock };
  deps.chat = createDiscordAdapter(deps);
  return { ...fixture, localClock, deps, runDelivery: () => deliverOutbox(deps) };
}

describe.each([
  [3, 3],
  [-3, -3],
  [3, 0],
  [0, -3],
  [0, 30],
])(
  'with a clock offset of %i days at an in-doubt send and %i days at its retry',
  (offsetDaysAtSend, offsetDaysAtRetry) => {
    it.each([
      ['lost reply', true],
      ['reset', true],
      ['lost reply', false],
    ] as const)('%s results in one message (identical earlier message: %s)', async (fault, hasEarlierMessage) => {
      const { enqueueSend, runDelivery, discord, listDmTexts, outbox, clock, localClock } =
        await createClockOffsetFixture(offsetDaysAtSend * DAY);
      if (hasEarlierMessage) {
        enqueueSend(USER_1, 'earlier', { text: 'same' });
        await runDelivery();
        await outbox.prune(clock.now() + 1);
        clock.advance(DAY);
      }
      discord.failNext(SEND_ROUTE, ...repeatFault(fault));
      enqueueSend(USER_1, 'in doubt', { text: 'same' });
      await runDelivery();
      clock.advance(HOUR);
      localClock.offsetSeconds = offsetDaysAtRetry * DAY;
      outbox.scheduleRetry('in doubt', localClock.now(), 'due');
      await runDelivery();
      expect([listDmTexts(USER_1).length, outbox.getState('in doubt')]).toEqual([hasEarlierMessage ? 2 : 1, 'sent']);
    });
  },
);

it('does not reuse an expired nonce after a backward clock step', async () => {
  const { enqueueSend, runDelivery, discord, listDmTexts, clock, localClock } = await createClockOffsetFixture(0);
  discord.failNext(SEND_ROUTE, ...repeatFault('lost reply'));
  enqueueSend(USER_1, 'once');
  await runDelivery();
  clock.advance(HOUR + 5);
  localClock.offsetSeconds = -HOUR;
  const getMonotonicMs = performance.now.bind(performance);
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => getMonotonicMs() + HOUR * 1000);
  onTestFinished(() => spy.mockRestore());
  await runDelivery();
  expect(listDmTexts(USER_1)).toEqual(['once']);
});

it('the discord.js rate limiter does not stall after a backward clock step', async () => {
  const { settings, discord } = await createOutboxFixture();
  const rest = new DiscordRest(settings);
  const getWallMs = Date.now;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => getWallMs() + 30 * DAY * 1000);
  await rest.request('get', '/gateway/bot').finally(() => spy.mockRestore());
  for (let index = 0; index < 51; index++) await rest.request('get', '/gateway/bot');
  expect(discord.requests).toHaveLength(52);
});

it('an identify recorded while the clock was ahead does not delay the next one', async () => {
  const { deps, localClock, logs } = await createClockOffsetFixture(30 * DAY);
  const gatewayInfo = { shards: 1, session_start_limit: { remaining: 1000, max_concurrency: 1 } };
  await createIdentifyThrottler(deps, gatewayInfo).waitForIdentify(0);
  localClock.offsetSeconds = 0;
  await createIdentifyThrottler(deps, gatewayInfo).waitForIdentify(0, AbortSignal.timeout(5000));
  expect(logs.join('')).not.toMatch(/identify rate limit/);
});
