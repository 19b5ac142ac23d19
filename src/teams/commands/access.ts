// Authorization. A team is resolved from the event's channel or the sender's membership, never from an argument alone.
import type { Context } from '../../bot/context.ts';
import type { ServerChannel } from '../../bot/events.ts';
import { UserError } from '../../core/errors.ts';
import type { Team, Ticket } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import { describeDisabledTeam } from '../tickets/departures.ts';

/** Returns the event's channel. Throws a `UserError` unless the sender has Manage Channels in it. */
export function requireManagedChannel({ channel }: Context): ServerChannel {
  if (!channel?.canManage) throw new UserError('Only someone with Manage Channels can set up or change this team.');
  return channel;
}

/** Returns the team of the event's channel. Throws a `UserError` if there is none. */
export function requireChannelTeam({ teams }: Store, { channel }: Context): Team {
  const team = channel && teams.getByChannel(channel);
  if (team) return team;
  throw new UserError('This channel has no team. Someone with Manage Channels can start one with /team cover.');
}

export function requireManagedTeam(store: Store, context: Context): Team {
  requireManagedChannel(context);
  return requireChannelTeam(store, context);
}

export function requireNotRemoved({ teams }: Store, team: Team, personId: string): void {
  if (!teams.removals.has(team.id, personId)) return;
  throw new UserError(
    'You were removed from this team. Someone with Manage Channels can lift that with /team readmit.',
  );
}

/**
 * Returns the ticket whose id is the button's first argument, if the sender is a member of its team. An event from
 * another channel, or from a non-member's DM, gets the same error as an unknown id.
 */
export function requireTicketAccess(
  store: Store,
  { sender, channel, args: [ticketId] }: Context & { args: readonly string[] },
): { team: Team; ticket: Ticket } {
  const { teams } = store;
  const ticket = teams.tickets.get(Number(ticketId));
  const team = ticket && teams.get(ticket.teamId);
  const isMember = team && teams.members.get(team.id, sender) !== undefined;
  if (!team || !(channel ? teams.getByChannel(channel)?.id === team.id : isMember)) {
    throw new UserError('That question is not with a team of yours any more.');
  }
  if (team.disabledAt !== null) throw new UserError(`That team is disabled. ${describeDisabledTeam(store, team)}`);
  requireNotRemoved(store, team, sender);
  if (!isMember) throw new UserError('Only members of this team can do that. Use /team join to become one.');
  return { team, ticket };
}
