import { DiscordAdapter } from '../chat/discord/adapter.ts';
import type { DiscordHooks } from '../chat/discord/deps.ts';
import { reportProblem, setOperatorId } from '../delivery/alerts.ts';
import { requestApproval } from '../teams/jobs/approval.ts';
import { reconcileTeamStates, recordChannelDeletion } from '../teams/jobs/servers.ts';
import { updateMemberName } from '../teams/messages/names.ts';
import type { BaseServices } from './composition-root.ts';

/** Connects the Discord adapter to alerts and teams. It has its own module so that discord.js loads only if needed. */
export function createDiscordAdapter(
  services: BaseServices,
  timing?: ConstructorParameters<typeof DiscordAdapter>[1],
): DiscordAdapter {
  const { store, clock } = services;
  const hooks: DiscordHooks = {
    reportProblem: (key, description) => reportProblem(services, key, description),
    setOperatorId: (operatorId) => setOperatorId(store, operatorId),
    requestApproval: (server, operatorId) => requestApproval(services, server, operatorId),
    onServersChanged: () => reconcileTeamStates(services),
    onChannelDeleted: (channel) => recordChannelDeletion(services, channel),
    onMemberName: (member) => updateMemberName(store, member, clock.now()),
  };
  return new DiscordAdapter({ ...services, hooks }, timing);
}
