import { DAY, MINUTE, WEEK } from '../../core/time.ts';
import { QUESTION_CACHE_TTL } from '../../domain/match.ts';
import type { Site } from '../../domain/site.ts';
import { TEAM_RETENTION, type Ticket } from '../../domain/team.ts';
import { catchApiError } from '../../stackexchange/api-error.ts';
import { isSiteAllowed } from '../../stackexchange/sites-in-use.ts';
import type { Store } from '../../store/store.ts';
import { getTrustedTime } from '../../sync/clock.ts';
import {
  fetchMissingAnswers,
  fillRequestBatches,
  MAX_RECHECKS_PER_PASS,
  recheckAnswers,
  recheckQuestions,
} from '../../sync/recheck.ts';
import { runThrottled } from '../../sync/steps.ts';
import type { TeamDeps } from '../deps.ts';
import {
  CARD_KEY_PREFIX,
  enqueueMessage,
  getOfferKey,
  getReminderKey,
  OFFER_KEY_PREFIX,
  publishTicket,
} from '../messages/publish.ts';
import { resumeReachableTeams } from '../messages/reachability.ts';
import { enqueueDueReports } from '../messages/report.ts';
import { buildReminderMessage } from '../messages/templates.ts';
import { canReceiveDm, isAvailable } from '../routing/candidates.ts';
import { resolveAnsweredTickets, syncTickets } from '../tickets/reconcile.ts';
import { transitionTicket } from '../tickets/transitions.ts';
import { routeTicket } from './route.ts';
import { deleteExpiredTeams } from './servers.ts';

const RECHECK_INTERVAL = 15 * MINUTE;
const REMINDER_RETRY_DELAY = 15 * MINUTE;
const TICKET_RETENTION = 180 * DAY;

/** Runs all team tasks that are due. If none is due, it costs a few indexed queries. */
export async function advanceTeams(deps: TeamDeps): Promise<void> {
  const { store, clock, settings } = deps;
  // Deadlines have irreversible effects, so they use the trusted time, which ignores unconfirmed clock jumps.
  deleteExpiredTeams(deps, getTrustedTime(deps));
  resumeReachableTeams(store, clock.now());
  rerouteUndeliverableOffers(store, clock.now());
  for (const { site } of store.teams.listSitesInUse().filter(({ site }) => isSiteAllowed(settings, site))) {
    await runThrottled(deps, RECHECK_INTERVAL, `teams.${site}`, () => recheckUnresolvedTickets(deps, site));
  }
  const dueTickets = listDueTickets(deps);
  if (dueTickets.length > 0) {
    await refreshTickets(deps, dueTickets);
    enforceDeadlines(deps);
    for (const { id } of dueTickets) await routeTicket(deps, id);
  }
  enqueueDueReports(store, clock.now(), getTrustedTime(deps));
}

/** Deletes tickets unchanged for `TICKET_RETENTION` and expired server records, and keeps the other cards editable. */
export function pruneTeams({ store, clock }: Pick<TeamDeps, 'store' | 'clock'>): void {
  const trustedTime = getTrustedTime({ store, clock });
  store.teams.tickets.prune(trustedTime - TICKET_RETENTION);
  store.teams.servers.prune(trustedTime - TEAM_RETENTION);
  store.teams.outbox.extendRetention(CARD_KEY_PREFIX, clock.now());
}

/** Refetches unresolved questions, newer ones more often, because polling does not report closures or deletions. */
async function recheckUnresolvedTickets(deps: TeamDeps, site: Site): Promise<void> {
  const { store, clock } = deps;
  const { tickets } = store.teams;
  const schedule = tickets.listRecheckTimes(site, clock.now(), DAY);
  const dueCount = schedule.filter(({ dueAt }) => dueAt <= clock.now()).length;
  const questionIds = fillRequestBatches(schedule, dueCount).map(({ id }) => id);
  await catchApiError(recheckQuestions(deps, site, questionIds, 'idle'));
  const idsWithUnfetchedAnswers = tickets.listWithUnfetchedAnswers(site, clock.now() - WEEK);
  await catchApiError(recheckAnswers(deps, site, idsWithUnfetchedAnswers.slice(0, MAX_RECHECKS_PER_PASS), 'idle'));
  resolveAnsweredTickets(store, site, clock.now());
}

/** Refetches the stale questions of `tickets`, to avoid offers and reminders for closed or answered ones. */
async function refreshTickets(deps: TeamDeps, tickets: readonly Ticket[]): Promise<void> {
  const { store, clock } = deps;
  for (const [site, siteTickets] of Map.groupBy(tickets, (ticket) => ticket.site)) {
    const questionIds = siteTickets.map(({ question }) => question.id);
    const staleIds = questionIds.filter(
      (id) => clock.now() - (store.posts.getCheckedAt(site, id) ?? 0) > QUESTION_CACHE_TTL,
    );
    await catchApiError(recheckQuestions(deps, site, staleIds, 'delivery'));
    await fetchMissingAnswers(deps, site, questionIds, 'delivery');
    syncTickets(store, site, questionIds, clock.now());
  }
}

/** Reroutes each ticket whose offer failed, or is still queued for an assignee who has become unavailable. */
function rerouteUndeliverableOffers(store: Store, now: number): void {
  const listUndeliverableTickets = (): Ticket[] =>
    store.teams.tickets.listWithUndeliveredOffer(OFFER_KEY_PREFIX).filter((ticket) => {
      const assignee = store.subscribers.get(ticket.assigneeId!)!;
      return store.outbox.getState(getOfferKey(ticket, assignee.id)) !== 'pending' || !isAvailable(assignee, now);
    });
  // The first query avoids a write transaction in the common case.
  if (listUndeliverableTickets().length === 0) return;
  store.transaction(() => {
    for (const ticket of listUndeliverableTickets()) transitionTicket(store, ticket, 'routing', now);
  });
}

/** Returns the tickets to route, and those whose offer or claim has expired by the trusted time. */
function listDueTickets(deps: Pick<TeamDeps, 'store' | 'clock'>): Ticket[] {
  const tickets = deps.store.teams.tickets.listDue(deps.clock.now());
  if (tickets.length === 0) return tickets;
  const trustedTime = getTrustedTime(deps);
  return tickets.filter(({ status, dueAt }) => status === 'routing' || dueAt! <= trustedTime);
}

/** Expires overdue offers. An overdue claim gets a reminder at its first deadline, and is released at its second. */
function enforceDeadlines(deps: Pick<TeamDeps, 'store' | 'clock'>): void {
  const { store, clock } = deps;
  const now = clock.now();
  store.transaction(() => {
    for (const ticket of listDueTickets(deps)) {
      if (ticket.status === 'offered') expireOffer(store, ticket, now);
      else if (ticket.status === 'claimed' && ticket.reminded) transitionTicket(store, ticket, 'routing', now);
      else if (ticket.status === 'claimed') remindAssignee(store, ticket, now);
    }
  });
}

function expireOffer(store: Store, ticket: Ticket, now: number): void {
  const { outbox, teams } = store;
  // An offer that is still queued indicates a Discord outage, which would also block the next offer.
  if (outbox.getState(getOfferKey(ticket, ticket.assigneeId!)) === 'pending') {
    teams.tickets.postpone(ticket.id, now + teams.get(ticket.teamId)!.offerTimeout);
    publishTicket(store, ticket.id, now);
  } else {
    transitionTicket(store, ticket, 'routing', now);
  }
}

function remindAssignee(store: Store, ticket: Ticket, now: number): void {
  const { teams } = store;
  const team = teams.get(ticket.teamId)!;
  const assignee = teams.members.get(team.id, ticket.assigneeId!)!;
  const canSendReminder = canReceiveDm(store, assignee, now);
  // Quiet hours, a pause or the daily cap defer the reminder by at most one more `claimTimeout`.
  if (!canSendReminder && assignee.acceptsOffers && now < ticket.since + 2 * team.claimTimeout) {
    teams.tickets.postpone(ticket.id, now + REMINDER_RETRY_DELAY);
    return;
  }
  teams.tickets.postpone(ticket.id, now + team.claimTimeout, true);
  publishTicket(store, ticket.id, now);
  if (!canSendReminder) return;
  const message = buildReminderMessage(team, teams.tickets.get(ticket.id)!);
  enqueueMessage(store, { key: getReminderKey(ticket), to: { kind: 'person', id: assignee.id }, message }, now);
}
