import type { Message, RichText } from '../../domain/message.ts';
import type { Server } from '../../domain/server.ts';
import type { TeamDeps } from '../deps.ts';

export const SERVER_DECISION_ACTION = 'server-decision';
/** Higher than the priority of any question message. */
const APPROVAL_REQUEST_PRIORITY = 1_000_000;

export function formatServerName({ id, name }: Pick<Server, 'id' | 'name'>): RichText {
  return name === null ? ['Server ', { code: id }] : [{ bold: name }, ' (', { code: id }, ')'];
}

/** Builds the operator's DM about `server`. Both buttons remain after a decision, so that it can be changed. */
export function buildApprovalMessage(server: Server): Message {
  const { id, status } = server;
  const description =
    status === 'allowed'
      ? ' is allowed: it and its members can use this bot. Deny withdraws that.'
      : status === 'denied'
        ? ' is denied: its commands are refused, and its teams are disabled. Allow reverses that.'
        : ' has added this bot, and you are not a member of it. Allow lets it and its members use the bot, ' +
          'from your Stack Exchange quota. You can change the decision later with these buttons.';
  return {
    text: [formatServerName(server), description],
    buttons: [
      { label: 'Allow', action: SERVER_DECISION_ACTION, args: [id, 'allowed'], style: 'primary' },
      { label: 'Deny', action: SERVER_DECISION_ACTION, args: [id, 'denied'], style: 'danger' },
    ],
  };
}

/** Marks `server` as pending and DMs the operator. The DM is repeated only if the previous one was undeliverable. */
export function requestApproval(
  { store, clock, logger }: Pick<TeamDeps, 'store' | 'clock' | 'logger'>,
  server: Server,
  operatorId: string,
): void {
  const key = `server-approval:${server.id}:${operatorId}`;
  const wasUndelivered = store.outbox.getState(key) === 'unreachable';
  if (server.status === 'pending' && !wasUndelivered) return;
  logger.warn({ serverId: server.id, serverName: server.name }, "A Discord server awaits the operator's approval.");
  store.transaction(() => {
    store.teams.servers.save({ id: server.id, status: 'pending' });
    if (wasUndelivered) store.outbox.cancel(key);
    const to = { kind: 'person', id: operatorId } as const;
    const message = buildApprovalMessage(server);
    store.outbox.add({ key, kind: 'send', to, message, priority: APPROVAL_REQUEST_PRIORITY }, clock.now());
  });
}
