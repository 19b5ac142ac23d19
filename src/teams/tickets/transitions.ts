// The ticket state machine. Each transition commits in one transaction with the messages that display it.
import type { RichText } from '../../domain/message.ts';
import { MAX_OFFERS_PER_QUESTION, type Team, type Ticket, type TicketStatus } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import { getOfferKey, getReminderKey, publishTicket } from '../messages/publish.ts';

/** Sets `status` and `assigneeId`. The status `routing` is due immediately; the others have no deadline. */
export function transitionTicket(
  store: Store,
  ticket: Ticket,
  status: Exclude<TicketStatus, 'offered' | 'claimed'>,
  now: number,
  assigneeId: string | null = null,
): void {
  store.transaction(() => {
    cancelPendingDm(store, ticket);
    const dueAt = status === 'routing' ? now : null;
    store.teams.tickets.setStatus(ticket.id, { status, assigneeId, since: now, dueAt });
    publishTicket(store, ticket.id, now);
  });
}

/** Offers `ticket` to `personId`. The offer replaces their pending pick or follow match for the same question. */
export function offerTicket(
  store: Store,
  team: Team,
  ticket: Ticket,
  { personId, score, reason }: { personId: string; score: number; reason: RichText | null },
  now: number,
): void {
  const { matches, teams } = store;
  const { id, site, question, remainingOfferCount } = ticket;
  const match = {
    subscriberId: personId,
    site,
    question,
    source: 'offer',
    score,
    reason,
    matchedAt: now,
    deferralReason: null,
  } as const;
  store.transaction(() => {
    matches.remove(match);
    matches.add(match);
    matches.markSent(match, getOfferKey(ticket, personId), now);
    teams.assignments.addOffer(ticket, personId, MAX_OFFERS_PER_QUESTION - remainingOfferCount + 1, reason, now);
    teams.tickets.adjustRemainingOffers(id, -1);
    const dueAt = now + team.offerTimeout;
    teams.tickets.setStatus(id, { status: 'offered', assigneeId: personId, since: now, dueAt });
    publishTicket(store, id, now);
  });
}

/**
 * Assigns `ticket` to `personId`, or resets the deadline if they have already claimed it. Returns false if it is
 * resolved or claimed by another member.
 */
export function claimTicket(store: Store, team: Team, ticket: Ticket, personId: string, now: number): boolean {
  const { tickets, assignments } = store.teams;
  return store.transaction(() => {
    if (!tickets.claim(ticket.id, personId, now, now + team.claimTimeout)) return false;
    cancelPendingDm(store, ticket);
    assignments.addClaim(ticket, personId, now);
    publishTicket(store, ticket.id, now);
    return true;
  });
}

/** Cancels the assignee's unsent reminder or offer. An undelivered offer is added back to `remainingOfferCount`. */
function cancelPendingDm({ outbox, matches, posts, teams }: Store, ticket: Ticket): void {
  const { id, status, assigneeId, site, question } = ticket;
  if (status === 'claimed') outbox.cancel(getReminderKey(ticket));
  if (status !== 'offered' || assigneeId === null) return;
  const key = getOfferKey(ticket, assigneeId);
  const state = outbox.getState(key);
  const isCancelled = outbox.cancel(key);
  if (isCancelled || state === 'failed' || state === 'unreachable') teams.tickets.adjustRemainingOffers(id, 1);
  if (!isCancelled) return;
  teams.assignments.remove(id, assigneeId);
  const match = matches.get(assigneeId, site, question.id);
  if (match) matches.remove(match);
  // The offer may have replaced a follow match, which matching must now recreate.
  posts.enqueueForMatching(site, question.id);
}
