import type { Logger } from '../../config/logger.ts';
import type { Settings } from '../../config/settings.ts';
import type { Clock } from '../../core/time.ts';
import type { Server } from '../../domain/server.ts';
import type { Store } from '../../store/store.ts';

export interface DiscordDeps {
  settings: Settings;
  store: Store;
  logger: Logger;
  clock: Clock;
  hooks: DiscordHooks;
}

/** Callbacks into operator alerts and teams, which the composition root supplies. */
export interface DiscordHooks {
  /** Records a persistent problem under `key`, or clears it if `description` is null. */
  reportProblem(key: string, description: string | null): void;
  setOperatorId(operatorId: string): void;
  /** Asks the operator to allow or deny `server`. */
  requestApproval(server: Server, operatorId: string): void;
  /** Called after a change to a server's status or to the bot's membership of it. */
  onServersChanged(): void;
  onChannelDeleted(channel: { serverId: string; channelId: string }): void;
  onMemberName(member: { personId: string; serverId: string; name: string }): void;
}
