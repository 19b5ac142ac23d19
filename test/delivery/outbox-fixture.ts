import { ManualClock } from '../../src/core/time.ts';
import { createDeliveryHooks } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { deliverOutbox } from '../../src/delivery/outbox-worker.ts';
import type { Destination } from '../../src/domain/chat.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import type { Fault } from '../support/discord/server.ts';
import { createSnowflake, startFakeDiscord } from '../support/discord.ts';
import { NOON } from '../support/posts.ts';

export const createUserDestination = (index: number): Destination => ({ kind: 'person', id: createSnowflake(index) });
export const [USER_1, USER_2, USER_3] = [1, 2, 3].map(createUserDestination);
export const SEND_ROUTE = /POST \/channels/;
export const OPEN_DM_ROUTE = /POST \/users\/@me\/channels/;

/** Creates an outbox, three subscribers and an adapter that sends to a fake Discord server. */
export async function createOutboxFixture(environment = {}, clock = new ManualClock(NOON)) {
  const discord = await startFakeDiscord(clock);
  const baseDeps = openDataDirectory({ ...discord.environment, ...environment });
  const deps = {
    ...baseDeps,
    clock,
    deliveryHooks: createDeliveryHooks({ ...baseDeps, clock }),
    chat: createDiscordAdapter({ ...baseDeps, clock }),
  };
  const { outbox, subscribers } = baseDeps.store;
  const notificationSettings = { ...DEFAULT_NOTIFICATION_SETTINGS, cap: 3 };
  for (const { id } of [USER_1, USER_2, USER_3]) {
    subscribers.save({ id, active: true, unreachableSince: null, subscriptions: [], rules: [], notificationSettings });
  }
  return {
    ...deps,
    deps,
    discord,
    outbox,
    enqueueSend: (to: Destination, key: string, { text = key, priority = 0 } = {}) =>
      outbox.add({ kind: 'send', key, to, priority, message: { text } }, clock.now()),
    enqueueEdit: (to: Destination, originalKey: string, key: string) =>
      outbox.add({ kind: 'edit', key, to, originalKey, priority: 9, message: { text: key } }, clock.now()),
    deliverAfter: (seconds = 0) => {
      clock.advance(seconds);
      return deliverOutbox(deps);
    },
    listDmTexts: ({ id }: Destination) => discord.listDms(id).map(({ text }) => text),
  };
}

/** Repeats `fault` for the first attempt and both immediate retries. */
export const repeatFault = (fault: Fault) => [fault, fault, fault];
