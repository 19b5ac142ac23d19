import type { Logger } from '../config/logger.ts';
import type { Settings } from '../config/settings.ts';
import type { Clock } from '../core/time.ts';
import type { Chat } from '../domain/chat.ts';
import type { Store } from '../store/store.ts';

/** Callbacks into matching and teams, which the composition root supplies. */
export interface DeliveryHooks {
  /** Cancels the outbox entry `key` and returns true if its matches must be dispatched again. */
  cancelIfStale(key: string): boolean;
  /** Called when a server channel is unreachable: deleted, or missing a permission. */
  onChannelUnreachable(channelId: string): void;
  /** Called when a channel's history cannot be read, so the entry `key` stays in doubt. */
  onChannelUnreadable(channelId: string, key: string): void;
}

/** The dependencies of the outbox worker. */
export interface DeliveryDeps {
  settings: Settings;
  store: Store;
  clock: Clock;
  logger: Logger;
  chat: Chat;
  deliveryHooks: DeliveryHooks;
}
