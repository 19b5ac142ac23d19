import { getOperatorId, notifyOperatorOnce } from '../../delivery/alerts.ts';
import { MAX_QUESTION_AGE } from '../../domain/match.ts';
import { formatCount } from '../../domain/message.ts';
import { formatTerms } from '../../domain/rules.ts';
import { isServerServed } from '../../domain/server.ts';
import { getNextReportTime, listCoveredSites, type Team } from '../../domain/team.ts';
import { isRecent } from '../../matching/eligibility.ts';
import type { Store } from '../../store/store.ts';
import { getTrustedTime } from '../../sync/clock.ts';
import type { TeamDeps } from '../deps.ts';
import { cancelChannelMessages, enqueueMessage, toChannelDestination } from '../messages/publish.ts';
import { handleChannelRejection } from '../messages/reachability.ts';
import { canReceiveDm } from '../routing/candidates.ts';
import { deleteUnreachableTeam, describeDisabledTeam, getDeletionTime } from '../tickets/departures.ts';
import { reconcileTeamTickets, syncTickets } from '../tickets/reconcile.ts';
import { transitionTicket } from '../tickets/transitions.ts';
import { formatServerName } from './approval.ts';

type TeamStateDeps = Pick<TeamDeps, 'settings' | 'store' | 'clock' | 'logger'>;

/**
 * Disables each team whose server is not served or whose channel is deleted, and enables the others. A team whose
 * server has not been checked yet keeps its state. Call it before any other job.
 */
export function reconcileTeamStates(deps: TeamStateDeps): void {
  const { settings, store, clock } = deps;
  for (const { id, serverId, disabledAt, channelDeletedAt } of store.teams.listStates()) {
    const server = store.teams.servers.get(serverId);
    const shouldBeEnabled = channelDeletedAt === null && isServerServed(settings.servers, serverId, server);
    if (shouldBeEnabled === undefined || shouldBeEnabled === (disabledAt === null)) continue;
    store.transaction(() => {
      const team = store.teams.get(id)!;
      if (shouldBeEnabled) return enableTeam(store, team, clock.now());
      disableTeam(store, team, clock.now());
      notifyScheduledDeletion(deps, team);
    });
  }
}

/** Disables the team of the deleted `channel`, if any, and clears its card hashes so that a restore reposts them. */
export function recordChannelDeletion(deps: TeamStateDeps, channel: Pick<Team, 'serverId' | 'channelId'>): void {
  const { store, clock } = deps;
  const team = store.teams.getByChannel(channel);
  if (!team) return;
  store.transaction(() => {
    store.teams.update(team.id, { channelDeletedAt: team.channelDeletedAt ?? clock.now() });
    store.outbox.deleteByDestination(toChannelDestination(team));
    store.teams.tickets.clearContentHash(team.id);
    reconcileTeamStates(deps);
  });
}

/** Suspends the team of a channel that rejected a message, or deletes it after `TEAM_RETENTION` of rejections. */
export function recordChannelUnreachable(deps: TeamStateDeps, channelId: string): void {
  handleChannelRejection(deps.store, channelId, deps.clock.now(), getTrustedTime(deps));
}

/** Deletes each team whose channel was deleted, or whose server removed the bot, `TEAM_RETENTION` before `trustedTime`. */
export function deleteExpiredTeams({ store, clock }: TeamStateDeps, trustedTime: number): void {
  for (const teamState of store.teams.listStates()) {
    const deletionTime = getDeletionTime(store, teamState);
    if (deletionTime !== undefined && deletionTime <= trustedTime) {
      deleteUnreachableTeam(store, store.teams.get(teamState.id)!, clock.now());
    }
  }
}

/** Notifies the operator and the members if the newly disabled `team` has a deletion time. */
function notifyScheduledDeletion(deps: TeamStateDeps, team: Team): void {
  const { store, clock } = deps;
  const deletionTime = getDeletionTime(store, team);
  if (deletionTime === undefined) return;
  const server = store.teams.servers.get(team.serverId) ?? { id: team.serverId, name: null };
  const text = [
    [formatServerName(server), ': the team that covers ', formatTopicSummary(team), ' is disabled. '],
    describeDisabledTeam(store, team),
  ];
  const key = `team:${team.id}:disabled:${deletionTime}`;
  notifyOperatorOnce(deps, key, { text });
  for (const member of store.teams.members.list(team.id)) {
    if (member.id === getOperatorId(deps) || !canReceiveDm(store, member, clock.now())) continue;
    const to = { kind: 'person', id: member.id } as const;
    enqueueMessage(store, { key: `${key}:${member.id}`, to, message: { text } }, clock.now());
  }
}

function formatTopicSummary({ topics }: Team): string {
  const [firstTopic, ...otherTopics] = topics.filter(({ level }) => level === 'follow');
  if (!firstTopic) return 'nothing';
  const suffix = otherTopics.length > 0 ? ` and ${formatCount(otherTopics.length, 'other topic')}` : '';
  return formatTerms(firstTopic.terms) + suffix;
}

function disableTeam(store: Store, team: Team, now: number): void {
  // `unreachableSince` is reset so that the disabled period does not count toward deletion for unreachability.
  store.teams.update(team.id, { disabledAt: now, unreachableSince: null });
  cancelChannelMessages(store, team);
  for (const ticket of store.teams.tickets.listUnresolved(team.id)) {
    if (ticket.status === 'offered' || ticket.status === 'routing') transitionTicket(store, ticket, 'open', now);
  }
}

function enableTeam(store: Store, team: Team, now: number): void {
  const { tickets } = store.teams;
  store.teams.update(team.id, { disabledAt: null, reportAt: getNextReportTime(now) });
  store.teams.outbox.postpone(team.channelId, now);
  for (const { id } of store.teams.members.list(team.id)) {
    const subscriber = store.subscribers.get(id)!;
    // Discord rejects DMs to a user who shares no server with the bot, so failures since `disabledAt` are obsolete.
    const { unreachableSince } = subscriber;
    if (unreachableSince !== null && unreachableSince >= team.disabledAt!) {
      store.subscribers.save({ ...subscriber, unreachableSince: null });
    }
  }
  for (const ticket of tickets.listUnresolved(team.id)) {
    const { id, status, dueAt, reminded, remainingOfferCount, question } = ticket;
    // A claim's deadline is extended by the disabled period, during which its buttons were rejected.
    if (status === 'claimed') tickets.postpone(id, dueAt! + now - team.disabledAt!, reminded);
    else if (remainingOfferCount > 0 && isRecent(question, now)) transitionTicket(store, ticket, 'routing', now);
  }
  // If its sites were polled for other users, the next poll will not return the changes of the disabled period.
  reconcileTeamTickets(store, team, now);
  for (const site of listCoveredSites(team)) {
    const missedQuestionIds = tickets.listUnticketed(team.id, site, now - MAX_QUESTION_AGE).map(({ id }) => id);
    syncTickets(store, site, missedQuestionIds, now);
  }
}
