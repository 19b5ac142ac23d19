// Administrative commands, for channel managers and the operator.
import type { App } from '../../bot/app.ts';
import type { Context } from '../../bot/context.ts';
import { UserError } from '../../core/errors.ts';
import { DAY, HOUR, MINUTE, WEEK } from '../../core/time.ts';
import { getOperatorId } from '../../delivery/alerts.ts';
import type { Team, TeamTimeouts } from '../../domain/team.ts';
import type { TeamDeps } from '../deps.ts';
import { buildApprovalMessage, SERVER_DECISION_ACTION } from '../jobs/approval.ts';
import { reconcileTeamStates, recordChannelDeletion } from '../jobs/servers.ts';
import { enqueueMessage, toChannelDestination } from '../messages/publish.ts';
import { probeChannel } from '../messages/reachability.ts';
import {
  buildTeamSelectionMessage,
  formatCoverage,
  formatTeamName,
  formatTimeouts,
  MISSING_PERMISSIONS_WARNING,
} from '../messages/templates.ts';
import { disbandTeam } from '../tickets/departures.ts';
import { requireManagedChannel, requireManagedTeam } from './access.ts';

const TIMING_COMMAND = {
  name: 'team timing',
  description: 'Set how long offers and claims last (needs Manage Channels)',
  serverOnly: true,
  options: [
    { name: 'offer', description: 'Minutes until an offer moves on, from 5 to 1440', type: 'integer' },
    { name: 'claim', description: 'Hours until a claim gets its reminder, from 1 to 168', type: 'integer' },
  ],
} as const;

const DISBAND_COMMAND = {
  name: 'team disband',
  description: "End this channel's team (needs Manage Channels)",
  serverOnly: true,
} as const;

const RESTORE_COMMAND = {
  name: 'team restore',
  description: 'Move a team whose channel was deleted into this channel (needs Manage Channels)',
  serverOnly: true,
} as const;

export function registerTimingCommand(app: App, { store }: TeamDeps): void {
  app.command(TIMING_COMMAND, (context) => {
    const team = requireManagedTeam(store, context);
    const { offer: offerMinutes, claim: claimHours } = context.options;
    const offerTimeout = offerMinutes === undefined ? team.offerTimeout : offerMinutes * MINUTE;
    const claimTimeout = claimHours === undefined ? team.claimTimeout : claimHours * HOUR;
    if (offerTimeout < 5 * MINUTE || offerTimeout > DAY) throw new UserError('An offer lasts 5 to 1440 minutes.');
    if (claimTimeout < HOUR || claimTimeout > WEEK) throw new UserError('A claim lasts 1 to 168 hours.');
    const timeouts: TeamTimeouts = { offerTimeout, claimTimeout };
    store.teams.update(team.id, timeouts);
    return context.reply({ text: formatTimeouts(timeouts) });
  });
}

export function registerDisbandCommand(app: App, { store, clock }: TeamDeps): void {
  app.command(DISBAND_COMMAND, (context) => {
    const args = [String(requireManagedTeam(store, context).id)];
    return context.reply({
      text: "This erases the team's topics, members and backlog. Its cards stay in the channel, and stop working.",
      buttons: [{ label: 'Disband the team', action: 'team-disband', args, style: 'danger' }],
    });
  });

  app.button('team-disband', (context) => {
    const team = requireManagedTeam(store, context);
    if (String(team.id) !== context.args[0]) throw new UserError('That team is already gone.');
    disbandTeam(store, team, clock.now());
    return context.update({ text: 'The team is disbanded.' });
  });
}

/** Registers `/team restore`, and the listener that disables a team when its channel is deleted. */
export function registerRestoreCommand(app: App, deps: TeamDeps): void {
  const { store, clock } = deps;
  const { teams } = store;

  function listRestorableTeams(context: Context): Team[] {
    const channel = requireManagedChannel(context);
    if (teams.getByChannel(channel)) {
      throw new UserError('This channel has a team already. Use a channel that has none.');
    }
    return teams.listByServer(channel.serverId).filter(({ channelDeletedAt }) => channelDeletedAt !== null);
  }

  async function restoreTeam(context: Context, team: Team | undefined): Promise<void> {
    if (!team) throw new UserError('This server has no team to restore. /team cover starts a new one.');
    const { channelId } = requireManagedChannel(context);
    store.transaction(() => {
      teams.update(team.id, { channelId, channelDeletedAt: null });
      const key = `team:${team.id}:restored:${channelId}`;
      const message = { text: ['The team that covers ', formatCoverage(team), ' has moved here.'] };
      enqueueMessage(store, { key, to: toChannelDestination({ channelId }), message }, clock.now());
      reconcileTeamStates(deps);
    });
    const canPost = await probeChannel(deps, teams.get(team.id)!);
    const text = `Restored ${formatTeamName(team)} here, with its topics, members and questions.`;
    await context.update({ text: [text, canPost ? [] : ['\n', MISSING_PERMISSIONS_WARNING]] });
  }

  app.command(RESTORE_COMMAND, (context) => {
    const restorableTeams = listRestorableTeams(context);
    if (restorableTeams.length <= 1) return restoreTeam(context, restorableTeams[0]);
    return context.reply(buildTeamSelectionMessage(restorableTeams, 'Restore', 'team-restore'));
  });

  app.button('team-restore', (context) => {
    const team = listRestorableTeams(context).find(({ id }) => String(id) === context.args[0]);
    return restoreTeam(context, team);
  });

  // `channelId` is null if the bot was removed from the server. The adapter records that, in order with rejoins.
  app.on('removed', ({ serverId, channelId }) => {
    if (channelId !== null) recordChannelDeletion(deps, { serverId, channelId });
  });
}

/** Registers the Allow and Deny buttons of the operator's approval request. */
export function registerServerApprovalButtons(app: App, deps: TeamDeps): void {
  const { store, settings } = deps;
  const { servers } = store.teams;

  app.button(SERVER_DECISION_ACTION, (context) => {
    const [serverId = '', status] = context.args;
    if (context.sender !== getOperatorId(deps)) {
      throw new UserError('Only the operator of this bot can allow or deny a server.');
    }
    if (settings.servers) {
      throw new UserError('STACKOWL_SERVERS is set, and decides which servers are served. Change or unset it instead.');
    }
    if (!servers.get(serverId) || (status !== 'allowed' && status !== 'denied')) {
      throw new UserError('That button no longer works.');
    }
    servers.save({ id: serverId, status });
    reconcileTeamStates(deps);
    return context.update(buildApprovalMessage(servers.get(serverId)!));
  });
}
