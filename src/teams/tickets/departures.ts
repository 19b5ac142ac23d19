import { TEAM_RETENTION, type Team, UNRESOLVED_STATUSES } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import { cancelChannelMessages, revokeOffer, toChannelDestination, updateMessage } from '../messages/publish.ts';
import { transitionTicket } from './transitions.ts';

/** Removes a member from `team`, reroutes their unresolved tickets, and removes the buttons from their offers. */
export function leaveTeam(store: Store, team: Team, personId: string, now: number): void {
  const { tickets } = store.teams;
  store.transaction(() => {
    for (const ticket of tickets.listByAssignee(personId)) {
      if (ticket.teamId === team.id && UNRESOLVED_STATUSES.includes(ticket.status)) {
        transitionTicket(store, ticket, 'routing', now);
      }
    }
    for (const ticket of tickets.listUnresolved(team.id)) revokeOffer(store, ticket, personId, now);
    deleteMember(store, team, personId);
  });
}

/** Removes a person from every team, and anonymizes every card and report that mentions them. */
export function eraseFromTeams(store: Store, personId: string, now: number): void {
  const { teams } = store;
  for (const team of teams.listByMember(personId)) deleteMember(store, team, personId);
  for (const ticket of teams.tickets.listByAssignee(personId)) {
    const { status } = ticket;
    const isResolved = status === 'answered' || status === 'done' || status === 'dismissed';
    transitionTicket(store, ticket, isResolved ? status : 'routing', now);
  }
  teams.removals.anonymize(personId);
  for (const anonymizedMessage of teams.outbox.anonymize(personId)) {
    updateMessage(store, { ...anonymizedMessage, to: toChannelDestination(anonymizedMessage) }, now);
  }
}

/** Deletes `team`. Its posted messages stay in the outbox, so that `delete me` can still anonymize them. */
export function disbandTeam(store: Store, team: Team, now: number): void {
  const { teams } = store;
  store.transaction(() => {
    for (const ticket of teams.tickets.listUnresolved(team.id)) {
      transitionTicket(store, ticket, 'uncovered', now);
      for (const { personId } of teams.assignments.listOffers(ticket.id)) revokeOffer(store, ticket, personId, now);
    }
    for (const { id } of teams.members.list(team.id)) deleteMember(store, team, id);
    cancelChannelMessages(store, team);
    teams.delete(team.id);
  });
}

/** Deletes a team whose channel is permanently unreachable, and that channel's outbox entries. */
export function deleteUnreachableTeam(store: Store, team: Team, now: number): void {
  store.transaction(() => {
    disbandTeam(store, team, now);
    store.outbox.deleteByDestination(toChannelDestination(team));
  });
}

/** Returns when `team` will be deleted, or undefined if its channel exists and the bot is in its server. */
export function getDeletionTime(store: Store, team: Pick<Team, 'serverId' | 'channelDeletedAt'>): number | undefined {
  const accessLostAt = team.channelDeletedAt ?? store.teams.servers.get(team.serverId)?.removedAt ?? null;
  return accessLostAt === null ? undefined : accessLostAt + TEAM_RETENTION;
}

/** Returns the user-facing text that says why `team` is disabled, and how to enable it. */
export function describeDisabledTeam(store: Store, team: Team): string {
  const deletionTime = getDeletionTime(store, team);
  if (deletionTime === undefined) return 'The operator of this bot no longer serves its server.';
  const date = new Date(deletionTime * 1000).toLocaleDateString('en-GB', { dateStyle: 'long', timeZone: 'UTC' });
  const causeAndRecoveryText =
    team.channelDeletedAt === null
      ? 'I was removed from its server. It resumes if I am invited again'
      : 'Its channel was deleted. It resumes if a manager uses /team restore in another channel';
  return `${causeAndRecoveryText}, and is otherwise deleted on ${date}.`;
}

/** Deletes the membership, and each of the member's histories that nothing else references. */
function deleteMember({ teams, histories }: Store, team: Team, personId: string): void {
  const profiles = teams.members.listProfiles(personId);
  teams.members.remove(team.id, personId);
  for (const { site, profileId } of profiles) histories.deleteIfUnlinked(site, profileId);
}
