// When a channel rejects a message, its messages stay queued and its team is suspended until they are delivered.
import { HOUR, MINUTE } from '../../core/time.ts';
import type { DeliveryDeps } from '../../delivery/deps.ts';
import { deliverOutbox } from '../../delivery/outbox-worker.ts';
import { TEAM_RETENTION, type Team } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import { canReceiveDm } from '../routing/candidates.ts';
import { deleteUnreachableTeam } from '../tickets/departures.ts';
import { enqueueMessage, publishTicket, toChannelDestination } from './publish.ts';
import { createChannelLink, REQUIRED_PERMISSIONS } from './templates.ts';

const POST_RETRY_DELAY = HOUR;
const READ_RETRY_DELAY = 15 * MINUTE;
/** The lowest priority, so that delivery of the recovery notice implies that the channel's queue is drained. */
const RECOVERY_NOTICE_PRIORITY = -1;

const RECOVERY_NOTICE = 'I can post here again. The cards are catching up, and offers have resumed.';
const UNREADABLE_NOTICE =
  'I see no messages here, so I cannot tell whether one of mine arrived, and will not risk posting it twice. ' +
  'Please check that I have Read Message History.';

/**
 * Suspends the team of a channel that rejected a message, or deletes it if it was suspended `TEAM_RETENTION` before
 * `trustedTime`. Deletion requires a rejection, because the bot may have been offline for the elapsed time.
 */
export function handleChannelRejection(store: Store, channelId: string, now: number, trustedTime: number): void {
  const team = store.teams.getByChannelId(channelId);
  if (team?.disabledAt === null) {
    if (team.unreachableSince === null) suspendTeam(store, team, now);
    else if (trustedTime - team.unreachableSince >= TEAM_RETENTION) deleteUnreachableTeam(store, team, now);
  }
  store.teams.outbox.postpone(channelId, now + POST_RETRY_DELAY);
}

/** Postpones only the in-doubt message `key`, whose delivery cannot be verified without the channel's history. */
export function recordUnreadableChannel(store: Store, channelId: string, key: string, now: number): void {
  store.transaction(() => {
    store.teams.outbox.postpone(channelId, now + READ_RETRY_DELAY, key);
    const to = toChannelDestination({ channelId });
    enqueueMessage(store, { key: `unreadable:${channelId}`, to, message: { text: UNREADABLE_NOTICE } }, now);
  });
}

/** Resumes each suspended team whose recovery notice is no longer pending. */
export function resumeReachableTeams(store: Store, now: number): void {
  for (const team of store.teams.listUnreachable()) {
    const suspendedAt = team.unreachableSince!;
    const noticeState = store.outbox.getState(getRecoveryNoticeKey(team, suspendedAt));
    if (noticeState === 'sent' || noticeState === 'failed') resumeTeam(store, team, now);
    // The outbox has pruned the notice.
    else if (noticeState === undefined) enqueueRecoveryNotice(store, team, suspendedAt, now);
  }
}

/** Delivers the pending messages of the team's channel immediately. Resolves to false if `team` is then suspended. */
export async function probeChannel(deps: DeliveryDeps, team: Team): Promise<boolean> {
  const { store, clock } = deps;
  store.teams.outbox.postpone(team.channelId, clock.now());
  await deliverOutbox(deps, { to: toChannelDestination(team) });
  resumeReachableTeams(store, clock.now());
  return store.teams.get(team.id)?.unreachableSince === null;
}

function getRecoveryNoticeKey({ id }: Team, suspendedAt: number): string {
  return `team:${id}:back:${suspendedAt}`;
}

function enqueueRecoveryNotice(store: Store, team: Team, suspendedAt: number, now: number): void {
  const key = getRecoveryNoticeKey(team, suspendedAt);
  const message = { text: RECOVERY_NOTICE };
  enqueueMessage(store, { key, to: toChannelDestination(team), message, priority: RECOVERY_NOTICE_PRIORITY }, now);
}

function suspendTeam(store: Store, team: Team, now: number): void {
  store.teams.update(team.id, { unreachableSince: now });
  enqueueRecoveryNotice(store, team, now, now);
  const text = [
    ['I cannot post in ', createChannelLink(team, "your team's channel"), ', so its offers have stopped. '],
    `They resume once I have ${REQUIRED_PERMISSIONS} there.`,
  ];
  for (const { id } of store.teams.members.list(team.id).filter((member) => canReceiveDm(store, member, now))) {
    const key = `team:${team.id}:suspended:${now}:${id}`;
    enqueueMessage(store, { key, to: { kind: 'person', id }, message: { text } }, now);
  }
}

function resumeTeam(store: Store, team: Team, now: number): void {
  store.transaction(() => {
    store.teams.update(team.id, { unreachableSince: null });
    for (const { id } of store.teams.tickets.listUnresolved(team.id)) publishTicket(store, id, now);
  });
}
