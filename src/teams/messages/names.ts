import { UNRESOLVED_STATUSES } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import { publishTicket } from './publish.ts';

interface DisplayName {
  personId: string;
  /** The server in which the user has `name`, or undefined if `name` comes from a DM. */
  serverId: string | undefined;
  name: string | undefined;
}

/**
 * Stores a member's display name for their teams in `serverId`, and updates the cards of their unresolved tickets.
 * A name from a DM lacks the server nickname, so it is used only where no name is stored.
 */
export function updateMemberName(store: Store, { personId, serverId, name }: DisplayName, now: number): void {
  if (!name) return;
  const { members, tickets } = store.teams;
  const teamIds = members.listTeamsWithOutdatedName(personId, serverId ?? null, name);
  if (teamIds.length === 0) return;
  store.transaction(() => {
    for (const teamId of teamIds) members.setName(teamId, personId, name);
    for (const { id, teamId, status } of tickets.listByAssignee(personId)) {
      if (!teamIds.includes(teamId) || !UNRESOLVED_STATUSES.includes(status)) continue;
      tickets.setAssigneeName(id, name);
      publishTicket(store, id, now);
    }
  });
}
