import type { RichText } from '../../domain/message.ts';
import type { Site } from '../../domain/site.ts';
import type { Offer, Ticket } from '../../domain/team.ts';
import type { Connection } from '../connection.ts';

interface Assignment {
  site: Site;
  questionId: number;
  offeredAt: number | null;
  claimedAt: number | null;
}

/** The offers and claims of each ticket. A member has at most one assignment per ticket. */
export class TeamAssignments {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  addOffer({ id, teamId }: Ticket, personId: string, round: number, reason: RichText | null, now: number): void {
    this.#connection
      .sql(
        'INSERT INTO assignments (ticket_id, team_id, person_id, round, offered_at, reason) VALUES (?, ?, ?, ?, ?, ?)',
      )
      .run(id, teamId, personId, round, now, JSON.stringify(reason));
  }

  addClaim({ id, teamId }: Ticket, personId: string, now: number): void {
    this.#connection
      .sql(
        `INSERT INTO assignments (ticket_id, team_id, person_id, claimed_at) VALUES (?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET claimed_at = coalesce(claimed_at, excluded.claimed_at)`,
      )
      .run(id, teamId, personId, now);
  }

  remove(ticketId: number, personId: string): void {
    this.#connection.sql('DELETE FROM assignments WHERE ticket_id = ? AND person_id = ?').run(ticketId, personId);
  }

  setContentHash(ticketId: number, personId: string, contentHash: string): void {
    this.#connection
      .sql('UPDATE assignments SET content_hash = ? WHERE ticket_id = ? AND person_id = ?')
      .run(contentHash, ticketId, personId);
  }

  /** Returns the ids of the members who were offered the ticket or claimed it. */
  listPreviousAssignees(ticketId: number): string[] {
    return this.#connection.sql<string>('SELECT person_id FROM assignments WHERE ticket_id = ?').pluck().all(ticketId);
  }

  listOffers(ticketId: number): Offer[] {
    return this.#connection
      .sql<Omit<Offer, 'reason'> & { reason: string }>(
        `SELECT person_id AS personId, reason, content_hash AS contentHash FROM assignments
         WHERE ticket_id = ? AND round IS NOT NULL`,
      )
      .all(ticketId)
      .map((row) => ({ ...row, reason: JSON.parse(row.reason) }));
  }

  /** Returns the recipients of the team's latest `limit` first-round offers, newest first. */
  listRecentFirstOffers(teamId: number, limit: number): string[] {
    return this.#connection
      .sql<string>('SELECT person_id FROM assignments WHERE team_id = ? AND round = 1 ORDER BY id DESC LIMIT ?')
      .pluck()
      .all(teamId, limit);
  }

  /** Returns the assignments of `personId` in the team, oldest first. */
  listByMember(teamId: number, personId: string): Assignment[] {
    return this.#connection
      .sql<Assignment>(
        `SELECT site, question_id AS questionId, offered_at AS offeredAt, claimed_at AS claimedAt
         FROM assignments JOIN tickets ON tickets.id = ticket_id
         WHERE assignments.team_id = ? AND person_id = ? ORDER BY assignments.id`,
      )
      .all(teamId, personId);
  }
}
