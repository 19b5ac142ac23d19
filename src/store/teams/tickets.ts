import type { Question } from '../../domain/post.ts';
import type { Site } from '../../domain/site.ts';
import { CLAIMABLE_STATUSES, type Ticket, type TicketStatus, UNRESOLVED_STATUSES } from '../../domain/team.ts';
import type { Connection } from '../connection.ts';
import { QUESTION_COLUMNS, type QuestionRow, toQuestion } from '../posts/posts.ts';
import { IS_TEAM_ENABLED } from './schema.ts';

type TicketRow = QuestionRow &
  Omit<Ticket, 'id' | 'question' | 'backlog' | 'reminded'> & { ticketId: number; backlog: number; reminded: number };

const buildStatusCondition = (statuses: readonly TicketStatus[]): string => `status IN ('${statuses.join("', '")}')`;

const TICKETS_WITH_QUESTIONS =
  'tickets CROSS JOIN questions ON questions.site = tickets.site AND questions.id = question_id';
const IS_UNRESOLVED = buildStatusCondition(UNRESOLVED_STATUSES);
const ASSIGNEE_NAME = '(SELECT name FROM team_members WHERE team_id = tickets.team_id AND person_id = @assigneeId)';
const MAX_UNTICKETED_QUESTIONS = 5000;

/** Each team's tickets. Queries across teams exclude disabled teams, except `listByAssignee`. */
export class TeamTickets {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  add(ticket: Pick<Ticket, 'teamId' | 'site' | 'question' | 'backlog' | 'remainingOfferCount'>, now: number): Ticket {
    const { teamId, site, question, backlog, remainingOfferCount } = ticket;
    const { lastInsertRowid } = this.#connection
      .sql(
        `INSERT INTO tickets (team_id, site, question_id, backlog, status, since, remaining_offer_count)
         VALUES (?, ?, ?, ?, 'open', ?, ?)`,
      )
      .run(teamId, site, question.id, Number(backlog), now, remainingOfferCount);
    return this.get(Number(lastInsertRowid))!;
  }

  setStatus(id: number, change: Pick<Ticket, 'status' | 'assigneeId' | 'since' | 'dueAt'>): void {
    this.#connection
      .sql(
        `UPDATE tickets SET status = @status, assignee_id = @assigneeId, since = @since, due_at = @dueAt, reminded = 0,
           assignee_name = ${ASSIGNEE_NAME} WHERE id = @id`,
      )
      .run({ ...change, id });
  }

  /**
   * Returns true if the claim succeeded. It is a single statement, so exactly one of two concurrent claims succeeds.
   */
  claim(id: number, personId: string, now: number, dueAt: number): boolean {
    const { changes } = this.#connection
      .sql(
        `UPDATE tickets SET status = 'claimed', assignee_id = @assigneeId, since = @now, due_at = @dueAt, reminded = 0,
           assignee_name = ${ASSIGNEE_NAME}
         WHERE id = @id
           AND (${buildStatusCondition(CLAIMABLE_STATUSES)} OR (status = 'claimed' AND assignee_id = @assigneeId))
           AND EXISTS (SELECT 1 FROM team_members WHERE team_id = tickets.team_id AND person_id = @assigneeId)`,
      )
      .run({ id, assigneeId: personId, now, dueAt });
    return changes === 1;
  }

  postpone(id: number, dueAt: number, reminded = false): void {
    this.#connection.sql('UPDATE tickets SET due_at = ?, reminded = ? WHERE id = ?').run(dueAt, Number(reminded), id);
  }

  adjustRemainingOffers(id: number, delta: 1 | -1): void {
    this.#connection
      .sql('UPDATE tickets SET remaining_offer_count = remaining_offer_count + ? WHERE id = ?')
      .run(delta, id);
  }

  setContentHash(id: number, contentHash: string | null): void {
    this.#connection.sql('UPDATE tickets SET content_hash = ? WHERE id = ?').run(contentHash, id);
  }

  setAssigneeName(id: number, name: string): void {
    this.#connection.sql('UPDATE tickets SET assignee_name = ? WHERE id = ?').run(name, id);
  }

  /** Records that none of a team's tickets has a card. */
  clearContentHash(teamId: number): void {
    this.#connection.sql('UPDATE tickets SET content_hash = NULL WHERE team_id = ?').run(teamId);
  }

  get(id: number): Ticket | undefined {
    return this.#selectTickets('tickets.id = ?', id)[0];
  }

  listByQuestion(site: Site, questionId: number): Ticket[] {
    return this.#selectTickets(`tickets.site = ? AND question_id = ? AND ${IS_TEAM_ENABLED}`, site, questionId);
  }

  listByTeam(teamId: number): Ticket[] {
    return this.#selectTickets('team_id = ? ORDER BY tickets.id', teamId);
  }

  /** Returns one page of the team's unresolved tickets, oldest question first. */
  listUnresolved(teamId: number, offset = 0, limit = -1): Ticket[] {
    const orderClause = 'ORDER BY created_at, tickets.id LIMIT ? OFFSET ?';
    return this.#selectTickets(`team_id = ? AND ${IS_UNRESOLVED} ${orderClause}`, teamId, limit, offset);
  }

  countUnresolved(teamId: number): number {
    const query = `SELECT count(*) FROM tickets WHERE team_id = ? AND ${IS_UNRESOLVED}`;
    return this.#connection.sql<number>(query).pluck().get(teamId)!;
  }

  /** Counts the unresolved tickets that are offered to, or claimed by, `personId`. */
  countAssigned(teamId: number, personId: string): number {
    const query = `SELECT count(*) FROM tickets WHERE team_id = ? AND assignee_id = ? AND ${IS_UNRESOLVED}`;
    return this.#connection.sql<number>(query).pluck().get(teamId, personId)!;
  }

  listByAssignee(personId: string): Ticket[] {
    return this.#selectTickets('assignee_id = ?', personId);
  }

  listDue(now: number): Ticket[] {
    return this.#selectTickets(`due_at <= ? AND ${IS_TEAM_ENABLED} ORDER BY due_at, tickets.id`, now);
  }

  /**
   * Returns the offered tickets whose DM is not delivered. An offer's outbox key is `keyPrefix` plus
   * `ticketId:personId`.
   */
  listWithUndeliveredOffer(keyPrefix: string): Ticket[] {
    return this.#selectTickets(
      `due_at > 0 AND status = 'offered' AND NOT EXISTS (
         SELECT 1 FROM outbox WHERE key = ? || tickets.id || ':' || assignee_id AND state = 'sent')`,
      keyPrefix,
    );
  }

  /**
   * Returns the latest due time among the tickets for the question that are being routed or offered in a team of
   * `personId`.
   */
  getOfferDeadline(personId: string, site: Site, questionId: number): number | null {
    return this.#connection
      .sql<number | null>(
        `SELECT max(due_at) FROM tickets JOIN team_members USING (team_id)
         WHERE site = ? AND question_id = ? AND person_id = ? AND accepts_offers AND status IN ('routing', 'offered')
           AND ${IS_TEAM_ENABLED}`,
      )
      .pluck()
      .get(site, questionId, personId)!;
  }

  /**
   * Returns the recheck time of each unresolved question, earliest first: its last fetch plus a quarter of its age,
   * capped at `maxIntervalSeconds`.
   */
  listRecheckTimes(site: Site, now: number, maxIntervalSeconds: number): { id: number; dueAt: number }[] {
    return this.#connection
      .sql<{ id: number; dueAt: number }>(
        `SELECT DISTINCT question_id AS id, coalesce(checked_at, 0) + min((? - published_at) / 4, ?) AS dueAt
         FROM ${TICKETS_WITH_QUESTIONS} WHERE tickets.site = ? AND ${IS_UNRESOLVED} AND ${IS_TEAM_ENABLED}
         ORDER BY dueAt`,
      )
      .all(now, maxIntervalSeconds, site);
  }

  /**
   * Returns the ids of the ticketed questions with unfetched answers that are unresolved or were published after
   * `since`.
   */
  listWithUnfetchedAnswers(site: Site, since: number): number[] {
    return this.#connection
      .sql<number>(
        `SELECT DISTINCT question_id FROM ${TICKETS_WITH_QUESTIONS}
         WHERE tickets.site = ? AND ${IS_TEAM_ENABLED} AND (${IS_UNRESOLVED} OR published_at > ?)
           AND NOT deleted AND answer_count > (
           SELECT count(*) FROM answers WHERE answers.site = tickets.site AND answers.question_id = questions.id)`,
      )
      .pluck()
      .all(site, since);
  }

  /** Returns the unresolved tickets whose question has a stored answer by a member of the ticket's team. */
  listAnsweredByMembers(site: Site): Ticket[] {
    return this.#selectTickets(
      `tickets.site = ? AND ${IS_UNRESOLVED} AND ${IS_TEAM_ENABLED} AND EXISTS (
         SELECT 1 FROM answers WHERE answers.site = tickets.site AND answers.question_id = questions.id
           AND (tickets.team_id, answers.owner_id) IN (SELECT team_id, profile_id FROM team_profiles WHERE site = ?))`,
      site,
      site,
    );
  }

  /**
   * Returns the open questions without an accepted answer that were fetched since `checkedSince` and have no ticket in
   * the team.
   */
  listUnticketed(teamId: number, site: Site, checkedSince: number): Question[] {
    return this.#connection
      .sql<QuestionRow>(
        `SELECT ${QUESTION_COLUMNS} FROM questions INDEXED BY questions_by_check
         WHERE site = ? AND checked_at >= ? AND accepted_answer_id IS NULL
           AND closed_at IS NULL AND NOT locked AND NOT deleted AND NOT EXISTS (
             SELECT 1 FROM tickets WHERE site = questions.site AND question_id = questions.id AND team_id = ?)
         ORDER BY checked_at DESC LIMIT ${MAX_UNTICKETED_QUESTIONS}`,
      )
      .all(site, checkedSince, teamId)
      .map(toQuestion);
  }

  prune(before: number): void {
    this.#connection.sql(`DELETE FROM tickets WHERE since < ? AND due_at IS NULL AND ${IS_TEAM_ENABLED}`).run(before);
  }

  #selectTickets(condition: string, ...parameters: unknown[]): Ticket[] {
    return this.#connection
      .sql<TicketRow>(
        `SELECT ${QUESTION_COLUMNS}, tickets.id AS ticketId, team_id AS teamId, tickets.site,
           backlog, status, assignee_id AS assigneeId, assignee_name AS assigneeName, since, due_at AS dueAt, reminded,
           remaining_offer_count AS remainingOfferCount, content_hash AS contentHash
         FROM ${TICKETS_WITH_QUESTIONS} WHERE ${condition}`,
      )
      .all(...parameters)
      .map(toTicket);
  }
}

function toTicket(row: TicketRow): Ticket {
  const { ticketId, teamId, site, backlog, remainingOfferCount, contentHash, ...stateAndQuestion } = row;
  const { status, assigneeId, assigneeName, since, dueAt, reminded, ...question } = stateAndQuestion;
  const state = {
    status,
    assigneeId,
    assigneeName,
    since,
    dueAt,
    reminded: reminded === 1,
    remainingOfferCount,
    contentHash,
  };
  return { id: ticketId, teamId, site, question: toQuestion(question), backlog: backlog === 1, ...state };
}
