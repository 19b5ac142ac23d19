import type { Logger } from '../config/logger.ts';
import type { Settings } from '../config/settings.ts';
import type { Clock } from '../core/time.ts';
import type { StackExchangeClient } from '../stackexchange/client.ts';
import type { Store } from '../store/store.ts';

/** The dependencies of the jobs that copy data from the API to the database. */
export interface SyncDeps {
  settings: Settings;
  store: Store;
  clock: Clock;
  logger: Logger;
  api: StackExchangeClient;
}
