import { getQuestionState, type Question } from '../../domain/post.ts';
import { SearchableQuestion } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import { CLAIMABLE_STATUSES, MAX_OFFERS_PER_QUESTION, type Team, type Ticket } from '../../domain/team.ts';
import { isRecent } from '../../matching/eligibility.ts';
import type { Store } from '../../store/store.ts';
import { publishTicket } from '../messages/publish.ts';
import { Coverage } from '../routing/coverage.ts';
import { transitionTicket } from './transitions.ts';

/** Creates and reconciles every team's tickets for `questionIds`, from the stored questions. */
export function syncTickets(store: Store, site: Site, questionIds: readonly number[], now: number): void {
  if (questionIds.length === 0) return;
  const { teams, posts } = store;
  store.transaction(() => {
    const coverageByTeamId = new Map(teams.listBySite(site).map((team) => [team.id, new Coverage(team, site)]));
    for (const question of questionIds.flatMap((id) => posts.getQuestion(site, id) ?? [])) {
      const tickets = teams.tickets.listByQuestion(site, question.id);
      for (const ticket of tickets) {
        const coverage = coverageByTeamId.get(ticket.teamId) ?? new Coverage(teams.get(ticket.teamId)!, site);
        reconcileTicket(store, coverage, ticket, now);
      }
      const searchableQuestion = new SearchableQuestion(question);
      for (const [teamId, coverage] of coverageByTeamId) {
        if (tickets.some((ticket) => ticket.teamId === teamId) || !coverage.isCovered(searchableQuestion)) continue;
        createTicket(store, coverage, question, searchableQuestion, now);
      }
    }
  });
}

/**
 * Resolves the tickets on `site` that a member has answered. A history fetch or a newly linked profile can reveal
 * such an answer without a change to the question.
 */
export function resolveAnsweredTickets(store: Store, site: Site, now: number): void {
  const questionIds = store.teams.tickets.listAnsweredByMembers(site).map(({ question }) => question.id);
  syncTickets(store, site, questionIds, now);
}

/** Reconciles every ticket of `team`. */
export function reconcileTeamTickets(store: Store, team: Team, now: number): void {
  for (const [site, tickets] of groupTicketsBySite(store, team)) {
    const coverage = new Coverage(team, site);
    for (const ticket of tickets) reconcileTicket(store, coverage, ticket, now);
  }
}

/** Reconciles the tickets whose coverage differs between the topics of `previousTeam` and those of `team`. */
export function reconcileCoverage(store: Store, previousTeam: Team, team: Team, now: number): void {
  for (const [site, tickets] of groupTicketsBySite(store, team)) {
    const previousCoverage = new Coverage(previousTeam, site);
    const coverage = new Coverage(team, site);
    for (const ticket of tickets) {
      const question = new SearchableQuestion(ticket.question);
      if (coverage.isCovered(question) !== previousCoverage.isCovered(question)) {
        reconcileTicket(store, coverage, ticket, now);
      }
    }
  }
}

function groupTicketsBySite({ teams }: Store, team: Team): Map<Site, Ticket[]> {
  return Map.groupBy(teams.tickets.listByTeam(team.id), ({ site }) => site);
}

/** Creates the ticket for a covered `question`. It is routed, unless `question` is old or predates its topic. */
function createTicket(
  store: Store,
  coverage: Coverage,
  question: Question,
  searchableQuestion: SearchableQuestion,
  now: number,
): void {
  const { team, site } = coverage;
  const isBacklog = !isRecent(question, now) || !coverage.wasCoveredAt(searchableQuestion, question.publishedAt);
  const state = getQuestionState(question);
  // A new question that already has an accepted answer gets no offer, but counts in the report.
  if (state !== 'open' && (isBacklog || state !== 'accepted')) return;
  if (isBacklog && findAnsweringMemberId(store, { teamId: team.id, site, question }) !== undefined) return;
  const remainingOfferCount = isBacklog ? 0 : MAX_OFFERS_PER_QUESTION;
  const ticket = store.teams.tickets.add(
    { teamId: team.id, site, question, backlog: isBacklog, remainingOfferCount },
    now,
  );
  if (isBacklog) return;
  transitionTicket(store, ticket, 'routing', now);
  reconcileTicket(store, coverage, store.teams.tickets.get(ticket.id)!, now);
}

/** Updates the status and messages of `ticket` to match its stored question and `coverage`. */
function reconcileTicket(store: Store, coverage: Coverage, ticket: Ticket, now: number): void {
  const answererId = findAnsweringMemberId(store, ticket);
  const isCovered = coverage.isCovered(new SearchableQuestion(ticket.question));
  const status = deriveStatus(ticket, isCovered, answererId !== undefined);
  const previousAnswererId = ticket.status === 'answered' ? ticket.assigneeId : null;
  const assigneeId = status === 'answered' ? (answererId ?? previousAnswererId) : null;
  if (status === undefined || (status === ticket.status && assigneeId === ticket.assigneeId)) {
    publishTicket(store, ticket.id, now);
  } else {
    transitionTicket(store, ticket, status, now, assigneeId);
  }
}

/** Returns the status that the question's state and coverage require, or undefined if they require no transition. */
function deriveStatus(
  { status, question }: Ticket,
  isCovered: boolean,
  hasMemberAnswer: boolean,
): 'answered' | 'closed' | 'uncovered' | 'routing' | undefined {
  const state = getQuestionState(question);
  if (status === 'done' || status === 'dismissed' || (status === 'uncovered' && !isCovered)) return undefined;
  if (status === 'answered' || state === 'accepted' || hasMemberAnswer) return 'answered';
  if (state !== 'open') return 'closed';
  if (status === 'claimed') return undefined;
  if (!isCovered) return 'uncovered';
  return CLAIMABLE_STATUSES.includes(status) ? undefined : 'routing';
}

function findAnsweringMemberId(
  { candidates, teams }: Store,
  { teamId, site, question }: Pick<Ticket, 'teamId' | 'site' | 'question'>,
): string | undefined {
  const answererIds = candidates.listAnswererIds(site, question.id);
  if (answererIds.length === 0) return undefined;
  return teams.members.list(teamId).find(({ profiles }) => answererIds.includes(profiles[site] ?? Number.NaN))?.id;
}
