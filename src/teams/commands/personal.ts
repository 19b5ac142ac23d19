import type { App } from '../../bot/app.ts';
import type { EventOrigin } from '../../bot/events.ts';
import { formatCount, type RichText } from '../../domain/message.ts';
import type { Team } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import type { TeamDeps } from '../deps.ts';
import { updateMemberName } from '../messages/names.ts';
import { createChannelLink, formatTeamName } from '../messages/templates.ts';
import { describeDisabledTeam } from '../tickets/departures.ts';

/** Registers the listeners that extend the `status`, `export`, `unsubscribe` and `help` commands with team data. */
export function registerPersonalListeners(app: App, deps: TeamDeps): void {
  const { store } = deps;
  const { teams } = store;

  app.on('answered', (context) => recordSenderName(deps, context));

  app.on('status', (personId) => teams.listByMember(personId).map((team) => formatMembership(store, team, personId)));

  app.on('export', (personId) => serializeTeamData(store, personId));

  app.on('unsubscribed', (personId) => {
    const teamsWithOffers = teams
      .listByMember(personId)
      .filter(({ id }) => teams.members.get(id, personId)!.acceptsOffers);
    if (teamsWithOffers.length === 0) return [];
    for (const { id } of teamsWithOffers) teams.members.add(id, personId, false);
    return [['Team offers have stopped too. ', { code: '/team join' }, ' in the channel starts them again.']];
  });

  app.on('help', () => [
    [{ bold: 'Teams' }, ': ', { code: '/team cover TAGS' }, ' in a server channel, then ', { code: '/team join' }],
  ]);
}

export function recordSenderName({ store, clock }: TeamDeps, { sender, senderName, channel }: EventOrigin): void {
  updateMemberName(store, { personId: sender, serverId: channel?.serverId, name: senderName }, clock.now());
}

/** Returns the team section of a person's export. Its keys are a public format, so each field is copied explicitly. */
function serializeTeamData({ teams }: Store, personId: string): Record<string, unknown> {
  const memberships = teams.listByMember(personId).map((team) => {
    const member = teams.members.get(team.id, personId)!;
    return {
      serverId: team.serverId,
      channelId: team.channelId,
      name: member.name ?? undefined,
      offers: member.acceptsOffers,
      profiles: member.profiles,
      turns: teams.assignments.listByMember(team.id, personId).map((assignment) => ({
        site: assignment.site,
        questionId: assignment.questionId,
        offeredAt: assignment.offeredAt,
        claimedAt: assignment.claimedAt,
      })),
    };
  });
  const removals = teams.removals.listByPerson(personId).map((removal) => {
    const team = teams.get(removal.teamId)!;
    return { serverId: team.serverId, channelId: team.channelId, name: removal.name, removedAt: removal.removedAt };
  });
  return { teams: memberships, ...(removals.length > 0 && { teamRemovals: removals }) };
}

function formatMembership(store: Store, team: Team, personId: string): RichText {
  const { tickets, members } = store.teams;
  const claimCount = tickets
    .listByAssignee(personId)
    .filter(({ teamId, status }) => teamId === team.id && status === 'claimed').length;
  const offerSetting = members.get(team.id, personId)!.acceptsOffers ? 'offers on' : 'offers off';
  const summary = `: ${offerSetting}, ${formatCount(claimCount, 'claim')}.`;
  return ['You are in ', createChannelLink(team, formatTeamName(team)), summary, formatTeamWarning(store, team)];
}

/** Returns '' unless `team` is disabled or suspended. */
function formatTeamWarning(store: Store, team: Team): string {
  if (team.disabledAt !== null) return ` It is disabled. ${describeDisabledTeam(store, team)}`;
  return team.unreachableSince === null ? '' : ' I cannot post in its channel, so nothing is offered.';
}
