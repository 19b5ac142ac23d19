import type { Server } from '../../domain/server.ts';
import type { Site } from '../../domain/site.ts';
import type { Team, Topic } from '../../domain/team.ts';
import type { Connection } from '../connection.ts';
import { State } from '../state.ts';
import { TeamAssignments } from './assignments.ts';
import { TeamMembers, TeamRemovals } from './members.ts';
import { TeamOutbox } from './outbox.ts';
import { IS_TEAM_ENABLED } from './schema.ts';
import { TeamStats } from './stats.ts';
import { TeamTickets } from './tickets.ts';

type TeamRow = Omit<Team, 'topics'>;

/** Teams and their topics. The fields give access to the related tables. */
export class Teams {
  readonly members: TeamMembers;
  readonly removals: TeamRemovals;
  readonly servers: Servers;
  readonly tickets: TeamTickets;
  readonly assignments: TeamAssignments;
  readonly stats: TeamStats;
  readonly outbox: TeamOutbox;
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.members = new TeamMembers(connection);
    this.removals = new TeamRemovals(connection);
    this.servers = new Servers(connection);
    this.tickets = new TeamTickets(connection);
    this.assignments = new TeamAssignments(connection);
    this.stats = new TeamStats(connection);
    this.outbox = new TeamOutbox(connection);
  }

  create(team: Omit<Team, 'id' | 'topics' | 'unreachableSince' | 'disabledAt' | 'channelDeletedAt'>): Team {
    const { lastInsertRowid } = this.#connection
      .sql(
        `INSERT INTO teams (server_id, channel_id, offer_timeout, claim_timeout, report_at)
         VALUES (@serverId, @channelId, @offerTimeout, @claimTimeout, @reportAt)`,
      )
      .run(team);
    return this.get(Number(lastInsertRowid))!;
  }

  update(id: number, changes: Partial<Omit<TeamRow, 'id' | 'serverId'>>): void {
    this.#connection
      .sql(
        `UPDATE teams SET offer_timeout = @offerTimeout, claim_timeout = @claimTimeout,
           unreachable_since = @unreachableSince, disabled_at = @disabledAt, report_at = @reportAt,
           channel_id = @channelId, channel_deleted_at = @channelDeletedAt WHERE id = @id`,
      )
      .run({ ...this.get(id), ...changes });
  }

  setTopics(id: number, topics: readonly Topic[]): void {
    this.#connection.transaction(() => {
      this.#connection.sql('DELETE FROM team_topics WHERE team_id = ?').run(id);
      for (const { site, level, terms, since } of topics) {
        this.#connection
          .sql('INSERT INTO team_topics VALUES (?, ?, ?, ?, ?)')
          .run(id, site, level, JSON.stringify(terms), since);
      }
    });
  }

  /** Deletes the team and, by cascade, every row that refers to it. */
  delete(id: number): void {
    this.#connection.sql('DELETE FROM teams WHERE id = ?').run(id);
  }

  get(id: number): Team | undefined {
    return this.#selectTeams('id = ?', id)[0];
  }

  getByChannel({ serverId, channelId }: Pick<Team, 'serverId' | 'channelId'>): Team | undefined {
    return this.#selectTeams('server_id = ? AND channel_id = ?', serverId, channelId)[0];
  }

  getByChannelId(channelId: string): Team | undefined {
    return this.#selectTeams('channel_id = ?', channelId)[0];
  }

  listByServer(serverId: string): Team[] {
    return this.#selectTeams('server_id = ?', serverId);
  }

  /** Returns the enabled teams with a topic on `site`. */
  listBySite(site: Site): Team[] {
    return this.#selectTeams('disabled_at IS NULL AND id IN (SELECT team_id FROM team_topics WHERE site = ?)', site);
  }

  listByMember(personId: string): Team[] {
    return this.#selectTeams('id IN (SELECT team_id FROM team_members WHERE person_id = ?)', personId);
  }

  listWithReportDue(now: number, limit: number): Team[] {
    return this.#selectTeams(
      'id IN (SELECT id FROM teams WHERE disabled_at IS NULL AND report_at <= ? LIMIT ?)',
      now,
      limit,
    );
  }

  listUnreachable(): Team[] {
    return this.#selectTeams('unreachable_since IS NOT NULL');
  }

  /** Returns the columns that determine whether each team is enabled, without loading its topics. */
  listStates(): Pick<Team, 'id' | 'serverId' | 'disabledAt' | 'channelDeletedAt'>[] {
    return this.#connection
      .sql<TeamRow>(
        `SELECT id, server_id AS serverId, disabled_at AS disabledAt, channel_deleted_at AS channelDeletedAt
         FROM teams ORDER BY id`,
      )
      .all();
  }

  /** Returns true if `personId` accepts offers in any enabled team. */
  isMember(personId: string): boolean {
    const select = `SELECT 1 FROM team_members WHERE person_id = ? AND accepts_offers AND ${IS_TEAM_ENABLED}`;
    return this.#connection.sql(select).get(personId) !== undefined;
  }

  /** Returns the sites that an enabled team follows, each with its earliest topic start time, oldest first. */
  listSitesInUse(): { site: Site; since: number }[] {
    return this.#connection
      .sql<{ site: Site; since: number }>(
        `SELECT site, min(since) AS since FROM team_topics WHERE level = 'follow' AND ${IS_TEAM_ENABLED}
         GROUP BY site ORDER BY 2`,
      )
      .all();
  }

  #selectTeams(condition: string, ...parameters: unknown[]): Team[] {
    return this.#connection
      .sql<TeamRow>(
        `SELECT id, server_id AS serverId, channel_id AS channelId, offer_timeout AS offerTimeout,
           claim_timeout AS claimTimeout, unreachable_since AS unreachableSince, disabled_at AS disabledAt,
           report_at AS reportAt, channel_deleted_at AS channelDeletedAt
         FROM teams WHERE ${condition} ORDER BY id`,
      )
      .all(...parameters)
      .map((row) => ({ ...row, topics: this.#listTopics(row.id) }));
  }

  #listTopics(id: number): Topic[] {
    return this.#connection
      .sql<Omit<Topic, 'terms'> & { terms: string }>(
        'SELECT site, level, terms, since FROM team_topics WHERE team_id = ? ORDER BY rowid',
      )
      .all(id)
      .map((row) => ({ ...row, terms: JSON.parse(row.terms) }));
  }
}

/** The `state` key that is set from the migration of a database with Discord users until its first connection. */
export const UPGRADE_PENDING_KEY = 'servers.upgradePending';

const SELECT_SERVERS = 'SELECT id, name, status, removed_at AS removedAt FROM servers';

/** The Discord servers that have added the bot, with the approval status of each. */
export class Servers {
  readonly #connection: Connection;
  readonly #state: State;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#state = new State(connection);
  }

  get(id: string): Server | undefined {
    return this.#connection.sql<Server>(`${SELECT_SERVERS} WHERE id = ?`).get(id);
  }

  list(): Server[] {
    return this.#connection.sql<Server>(SELECT_SERVERS).all();
  }

  /** Inserts the server, or updates the given fields of its row. */
  save(changes: Pick<Server, 'id'> & Partial<Server>): void {
    this.#connection.transaction(() => {
      this.#connection
        .sql('REPLACE INTO servers VALUES (@id, @name, @status, @removedAt)')
        .run({ name: null, status: 'unchecked', removedAt: null, ...this.get(changes.id), ...changes });
    });
  }

  /** Deletes the servers that removed the bot before `cutoff`, unless they have a team or an operator's decision. */
  prune(cutoff: number): void {
    this.#connection
      .sql(
        `DELETE FROM servers WHERE removed_at < ? AND status NOT IN ('allowed', 'denied')
           AND id NOT IN (SELECT server_id FROM teams)`,
      )
      .run(cutoff);
  }

  /** Returns true from the migration of a format-1 database with Discord users until `completeUpgrade`. */
  isUpgradePending(): boolean {
    return this.#state.get(UPGRADE_PENDING_KEY) !== undefined;
  }

  completeUpgrade(): void {
    this.#state.delete(UPGRADE_PENDING_KEY);
  }
}
