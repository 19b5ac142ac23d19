import { describe, expect, it } from 'vitest';
import { DAY, ManualClock } from '../../../src/core/time.ts';
import { createDeliveryHooks } from '../../../src/daemon/composition-root.ts';
import { deliverOutbox } from '../../../src/delivery/outbox-worker.ts';
import { Store } from '../../../src/store/store.ts';
import { connectAdapter, waitUntil } from '../../support/discord.ts';
import { createAdapterFixture, echoEvent, SERVER, USER_1, USER_2 } from './adapter-fixture.ts';

const HISTORY_ROUTE = /GET \/channels/;

/** `USER_1` is a subscriber with a stored DM channel, and the bot is stopped. */
async function createDowntimeFixture() {
  const fixture = await createAdapterFixture();
  fixture.addSubscriber(USER_1);
  const adapter = await fixture.startAdapter();
  await fixture.discord.sendDm(USER_1, 'before');
  await adapter.disconnect();
  fixture.events.length = 0;
  const listHandledEvents = () => fixture.events.map((event) => event.text ?? event.name);
  const failHistoryRequests = () => {
    fixture.discord.injectFault = ({ method, path }) =>
      HISTORY_ROUTE.test(`${method} ${path}`) ? { code: 40_333 } : undefined;
  };
  return { ...fixture, listHandledEvents, failHistoryRequests };
}

describe('catch-up', () => {
  it('is repeated after a restart if it failed, even if newer messages were handled', async () => {
    const { discord, startAdapter, listHandledEvents, failHistoryRequests, store } = await createDowntimeFixture();
    discord.emitDm(USER_1, 'unsubscribe');
    failHistoryRequests();
    const firstAdapter = await startAdapter();
    await discord.sendDm(USER_1, 'live');
    await discord.runSlashCommand(USER_1, 'status');
    await firstAdapter.disconnect();
    discord.injectFault = () => undefined;
    const secondAdapter = await startAdapter();
    await discord.waitForDm(USER_1, /unsubscribe/);
    discord.emitDm(USER_1, 'last');
    await discord.waitForDm(USER_1, /last/);
    await secondAdapter.disconnect();
    expect(listHandledEvents()).toEqual(['live', 'command', 'unsubscribe', 'last']);
    expect(store.outbox.dmChannels.get(USER_1).handledIds).toEqual([]);
  });

  it('is retried after a failure, without a new event from the user', async () => {
    const { discord, startAdapter, listHandledEvents, failHistoryRequests } = await createDowntimeFixture();
    discord.emitDm(USER_1, 'unsubscribe');
    failHistoryRequests();
    await startAdapter();
    await waitUntil(() => discord.listRequests(HISTORY_ROUTE).length > 1);
    discord.injectFault = () => undefined;
    await discord.waitForDm(USER_1, /unsubscribe/);
    expect(listHandledEvents()).toEqual(['unsubscribe']);
  });

  it('reads every page in order, and resumes after a failed page', async () => {
    const { discord, startAdapter, listHandledEvents } = await createDowntimeFixture();
    const messageTexts = Array.from({ length: 230 }, (_, index) => `message ${index}`);
    for (const text of messageTexts) discord.emitDm(USER_1, text);
    discord.failNext(HISTORY_ROUTE, undefined, { code: 40_333 });
    await startAdapter(async () => {});
    await waitUntil(() => listHandledEvents().length >= messageTexts.length);
    expect(listHandledEvents()).toEqual(messageTexts);
  });

  it.each([30, -30])(
    "measures message age by Discord's clock when the local clock is offset by %i days",
    async (offsetDays) => {
      const { discord, clock, createAdapter, createBot, listHandledEvents } = await createDowntimeFixture();
      discord.emitDm(USER_1, 'too old');
      clock.advance(2 * DAY);
      discord.emitDm(USER_1, 'recent');
      clock.advance(6 * DAY);
      await connectAdapter(createAdapter({ clock: new ManualClock(clock.now() + offsetDays * DAY) }), createBot());
      await discord.waitForDm(USER_1, /recent/);
      expect(listHandledEvents()).toEqual(['recent']);
    },
  );
});

describe('a crash during a DM handler', () => {
  it.each(['live', 'caught up'])('does not replay the message (%s), and notifies the sender once', async (arrival) => {
    const fixture = await createDowntimeFixture();
    const { discord, settings, createAdapter, createBot, listHandledEvents, listDmTexts } = fixture;
    // Closing the store while the handler is pending leaves the same rows as a crash.
    const crashedStore = new Store(settings.databaseFile);
    const handler = Promise.withResolvers();
    if (arrival === 'caught up') discord.emitDm(USER_1, 'fatal');
    const crashedAdapter = await connectAdapter(
      createAdapter({ store: crashedStore }),
      createBot(() => handler.promise),
    );
    if (arrival === 'live') discord.emitDm(USER_1, 'fatal');
    await waitUntil(() => listHandledEvents().length);
    crashedStore.close();
    handler.resolve();
    await crashedAdapter.disconnect();
    discord.emitDm(USER_1, 'next');

    for (const text of ['first restart', 'second restart']) {
      const chat = await fixture.startAdapter();
      discord.emitDm(USER_1, text);
      await discord.waitForDm(USER_1, new RegExp(text));
      await deliverOutbox({ ...fixture, deliveryHooks: createDeliveryHooks(fixture), chat });
      await chat.disconnect();
    }
    expect(listHandledEvents()).toEqual(['fatal', 'next', 'first restart', 'second restart']);
    const fatalMessage = discord.state.getDmChannel(USER_1).messages.find(({ text }) => text === 'fatal');
    expect(listDmTexts(USER_1).filter((text) => /not applied/.test(text))).toEqual([
      expect.stringContaining(fatalMessage.id),
    ]);
  });

  it('cannot leave a DM channel row for a non-subscriber', async () => {
    const { discord, startAdapter, store } = await createAdapterFixture();
    await startAdapter((_, responder) =>
      responder.reply({ text: `${store.outbox.dmChannels.listRecentlyActive(9).length} rows` }),
    );
    expect((await discord.sendDm(USER_2, 'hello')).text).toBe('0 rows');
  });
});

it('defers events immediately while the write lock is held exclusively, then handles them in order', async () => {
  const { discord, startAdapter, store, listHandledEvents, listDmTexts } = await createDowntimeFixture();
  const channel = discord.addServerChannel(SERVER);
  discord.emitDm(USER_1, 'missed');
  const historyRequest = Promise.withResolvers();
  discord.injectFault = async ({ method, path }) =>
    void (HISTORY_ROUTE.test(`${method} ${path}`) && (await historyRequest.promise));
  await startAdapter(echoEvent);
  const countWrites = () => store.testConnection.sql('SELECT total_changes()').pluck().get();

  await store.writeLock.runExclusive(async () => {
    const writeCount = countWrites();
    historyRequest.resolve();
    // The timeout is below the 1,500 ms after which events are normally deferred.
    const waitBeforeDeferral = (condition) => waitUntil(condition, 1400);
    discord.emitDm(USER_1, 'first');
    await waitBeforeDeferral(() => discord.listRequests(/typing/).length === 2);
    const command = discord.startInteraction(USER_1, 2, discord.buildCommandData('status'), { channel });
    discord.emitDm(USER_1, 'last');
    discord.deleteChannel(discord.addServerChannel(SERVER));
    await waitBeforeDeferral(() => command.callback?.type === 5 && discord.listRequests(/typing/).length === 3);
    expect([listHandledEvents(), countWrites()]).toEqual([[], writeCount]);
  });

  await discord.waitForDm(USER_1, /last/);
  expect(listHandledEvents().filter((name) => name !== 'removed')).toEqual(['missed', 'first', 'command', 'last']);
  expect(listHandledEvents()).toContain('removed');
  expect(listDmTexts(USER_1)).toEqual(['echo: before', 'echo: missed', 'echo: first', 'echo: last']);
  expect(channel.messages).toMatchObject([{ text: 'command' }]);
});
