import { hash, randomUUID } from 'node:crypto';
import type { Destination } from '../../domain/chat.ts';
import type { Message } from '../../domain/message.ts';
import type { Team, Ticket } from '../../domain/team.ts';
import { isRecent } from '../../matching/eligibility.ts';
import type { Store } from '../../store/store.ts';
import { buildCardMessage, buildOfferMessage, buildRevokedOfferMessage } from './templates.ts';

/** Higher than follows and picks, whose priority is below 2, because an offer has a deadline. */
const TEAM_PRIORITY = 3;
export const OFFER_KEY_PREFIX = 'offer:';
export const CARD_KEY_PREFIX = 'card:';

interface OutgoingMessage {
  key: string;
  to: Destination;
  message: Message;
  priority?: number;
}

export function getOfferKey({ id }: Ticket, personId: string): string {
  return `${OFFER_KEY_PREFIX}${id}:${personId}`;
}

export function getReminderKey({ id, assigneeId, since }: Ticket): string {
  return `reminder:${id}:${assigneeId}:${since}`;
}

export function toChannelDestination({ channelId }: Pick<Team, 'channelId'>): Destination {
  return { kind: 'channel', id: channelId };
}

/** Adds `entry` to the outbox. Only channel messages may mention users, because DMs are not anonymized on erasure. */
export function enqueueMessage({ outbox, teams }: Store, entry: OutgoingMessage, now: number): void {
  const isNew = outbox.add({ priority: TEAM_PRIORITY, ...entry, kind: 'send' }, now);
  if (isNew && entry.to.kind === 'channel') teams.outbox.recordMentions(entry.key, entry.message);
}

/** Replaces the outbox entry `entry.key` if it is known to be unsent. Enqueues an edit if it is sent or in doubt. */
export function updateMessage(store: Store, entry: OutgoingMessage, now: number): void {
  const { key, to, message } = entry;
  const state = store.outbox.getState(key);
  if (state === 'pending' && store.outbox.cancel(key)) {
    enqueueMessage(store, entry, now);
    return;
  }
  if (state === 'pending' || state === 'sent') {
    const edit = { key: `edit:${randomUUID()}`, kind: 'edit', originalKey: key } as const;
    store.outbox.add({ ...edit, to, message, priority: TEAM_PRIORITY }, now);
  }
  if (to.kind === 'channel') store.teams.outbox.recordMentions(key, message);
}

/** Sends or updates the card and the offer DMs of a ticket. Call it in the transaction that changed the ticket. */
export function publishTicket(store: Store, ticketId: number, now: number): void {
  const { tickets, assignments } = store.teams;
  const ticket = tickets.get(ticketId)!;
  const team = store.teams.get(ticket.teamId)!;
  if (ticket.contentHash !== null || shouldPostCard(team, ticket, now)) {
    const card = {
      key: CARD_KEY_PREFIX + ticket.id,
      to: toChannelDestination(team),
      message: buildCardMessage(ticket),
    };
    tickets.setContentHash(ticket.id, upsertMessage(store, card, ticket.contentHash, now));
  }
  for (const offer of assignments.listOffers(ticket.id)) {
    const entry = createOfferEntry(ticket, offer.personId, buildOfferMessage(team, ticket, offer));
    assignments.setContentHash(ticket.id, offer.personId, upsertMessage(store, entry, offer.contentHash, now));
  }
}

/** Removes the buttons from the DM that offered `ticket` to `personId`, if there is one. */
export function revokeOffer(store: Store, ticket: Ticket, personId: string, now: number): void {
  const offer = store.teams.assignments.listOffers(ticket.id).find((offer) => offer.personId === personId);
  if (!offer) return;
  upsertMessage(store, createOfferEntry(ticket, personId, buildRevokedOfferMessage(ticket)), offer.contentHash, now);
}

/** Cancels the unsent cards, reports and notices for the team's channel. */
export function cancelChannelMessages({ outbox, teams }: Store, { channelId }: Team): void {
  for (const key of teams.outbox.listPendingKeys(channelId)) {
    if (outbox.cancel(key) && key.startsWith(CARD_KEY_PREFIX)) {
      teams.tickets.setContentHash(Number(key.slice(CARD_KEY_PREFIX.length)), null);
    }
  }
}

function shouldPostCard(team: Team, { status, backlog, question }: Ticket, now: number): boolean {
  if (team.unreachableSince !== null || team.disabledAt !== null) return false;
  return status === 'claimed' || status === 'offered' || (status === 'open' && !backlog && isRecent(question, now));
}

function createOfferEntry(ticket: Ticket, personId: string, message: Message): OutgoingMessage {
  return { key: getOfferKey(ticket, personId), to: { kind: 'person', id: personId }, message };
}

/** Enqueues `entry` if `previousHash` is null, or updates it if its content hash differs. Returns the new hash. */
function upsertMessage(store: Store, entry: OutgoingMessage, previousHash: string | null, now: number): string {
  const contentHash = hash('sha256', JSON.stringify(entry.message), 'base64url').slice(0, 16);
  if (previousHash === null) enqueueMessage(store, entry, now);
  else if (previousHash !== contentHash) updateMessage(store, entry, now);
  return contentHash;
}
