import type { Question } from '../../domain/post.ts';
import { SearchableQuestion } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import { MAX_OFFERS_PER_QUESTION, type TeamMember, type Ticket } from '../../domain/team.ts';
import { isRecent } from '../../matching/eligibility.ts';
import { isSiteAllowed } from '../../stackexchange/sites-in-use.ts';
import { fetchMissingAnswers } from '../../sync/recheck.ts';
import type { TeamDeps } from '../deps.ts';
import { explainMemberScore, listAssigneeCandidates, scoreMembers } from '../routing/candidates.ts';
import { Coverage } from '../routing/coverage.ts';
import { LOAD_WINDOW, rankAssignees } from '../routing/rank-assignees.ts';
import { syncTickets } from '../tickets/reconcile.ts';
import { offerTicket, transitionTicket } from '../tickets/transitions.ts';

/** Creates, updates and routes the tickets for new and changed `questions`. It is idempotent. */
export async function routeQuestions(deps: TeamDeps, site: Site, questions: readonly Question[]): Promise<void> {
  const { store, clock } = deps;
  const { tickets } = store.teams;
  const coverages = store.teams.listBySite(site).map((team) => new Coverage(team, site));
  const isCoveredOrTicketed = (question: Question): boolean => {
    const searchableQuestion = new SearchableQuestion(question);
    return (
      coverages.some((coverage) => coverage.isCovered(searchableQuestion)) ||
      tickets.listByQuestion(site, question.id).length > 0
    );
  };
  const questionIds = questions.filter(isCoveredOrTicketed).map(({ id }) => id);
  if (questionIds.length === 0) return;

  await fetchMissingAnswers(deps, site, questionIds, 'delivery');
  syncTickets(store, site, questionIds, clock.now());
  for (const ticket of questionIds.flatMap((id) => tickets.listByQuestion(site, id))) {
    if (ticket.status === 'routing') await routeTicket(deps, ticket.id);
  }
}

/** Offers a ticket in the `routing` status to the top-ranked candidate, or sets it to `open` if there is none. */
export async function routeTicket(deps: TeamDeps, ticketId: number): Promise<void> {
  const { store, clock, scorer } = deps;
  const { teams } = store;
  const snapshot = teams.tickets.get(ticketId);
  if (snapshot?.status !== 'routing') return;
  const { site, question, teamId } = snapshot;
  const scores = await scoreMembers(scorer, site, question, listOfferRecipients(deps, snapshot));
  const provisionalAssignee = selectAssignee(deps, snapshot, scores);
  const explanation = provisionalAssignee && (await explainMemberScore(scorer, site, question, provisionalAssignee));

  // The store may have changed during scoring, so the selection is repeated in the transaction.
  store.transaction(() => {
    const ticket = teams.tickets.get(ticketId);
    if (ticket?.status !== 'routing') return;
    const assignee = selectAssignee(deps, ticket, scores);
    if (!assignee) return transitionTicket(store, ticket, 'open', clock.now());
    const reason = (assignee.id === provisionalAssignee?.id ? explanation : null) ?? 'it is your turn';
    const offer = { personId: assignee.id, score: scores.get(assignee.id) ?? 0, reason };
    offerTicket(store, teams.get(teamId)!, ticket, offer, clock.now());
  });
}

/** Returns the members who accept offers, or an empty list if `ticket` cannot be offered. */
function listOfferRecipients({ settings, store: { teams }, clock }: TeamDeps, ticket: Ticket): TeamMember[] {
  const { teamId, site, question, remainingOfferCount } = ticket;
  const canBeOffered = remainingOfferCount > 0 && isRecent(question, clock.now()) && isSiteAllowed(settings, site);
  if (!canBeOffered || teams.get(teamId)?.unreachableSince !== null) return [];
  return teams.members.list(teamId).filter(({ acceptsOffers }) => acceptsOffers);
}

function selectAssignee(deps: TeamDeps, ticket: Ticket, scores: ReadonlyMap<string, number>): TeamMember | undefined {
  const { store, clock } = deps;
  const members = listOfferRecipients(deps, ticket);
  // The current offer counts as one element of `LOAD_WINDOW`.
  const firstOfferRecipientIds = store.teams.assignments.listRecentFirstOffers(ticket.teamId, LOAD_WINDOW - 1);
  const [assigneeId] = rankAssignees(
    listAssigneeCandidates(store, ticket, members, scores, clock.now()),
    { firstOfferRecipientIds, teamSize: members.length },
    ticket.remainingOfferCount === MAX_OFFERS_PER_QUESTION,
  );
  return members.find(({ id }) => id === assigneeId);
}
