import type { Site } from '../../domain/site.ts';
import type { TeamMember, TeamRemoval } from '../../domain/team.ts';
import type { Connection } from '../connection.ts';
import { hashKey } from '../hash-key.ts';

/** Team memberships, and the profiles that members linked for each team. */
export class TeamMembers {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Adds a member, who must have a row in `subscribers`. For an existing member it only updates `acceptsOffers`. */
  add(teamId: number, personId: string, acceptsOffers: boolean): void {
    this.#connection
      .sql(
        `INSERT INTO team_members (team_id, person_id, accepts_offers) VALUES (?, ?, ?)
         ON CONFLICT DO UPDATE SET accepts_offers = excluded.accepts_offers`,
      )
      .run(teamId, personId, Number(acceptsOffers));
  }

  setName(teamId: number, personId: string, name: string): void {
    this.#connection
      .sql('UPDATE team_members SET name = ? WHERE team_id = ? AND person_id = ?')
      .run(name, teamId, personId);
  }

  /**
   * Returns the ids of the user's teams in `serverId` that store a different `name` or, if `serverId` is null, of those
   * that store no name.
   */
  listTeamsWithOutdatedName(personId: string, serverId: string | null, name: string): number[] {
    return this.#connection
      .sql<number>(
        `SELECT team_id FROM team_members JOIN teams ON teams.id = team_id
         WHERE person_id = @personId
           AND iif(@serverId IS NULL, name IS NULL, server_id = @serverId AND name IS NOT @name)`,
      )
      .pluck()
      .all({ personId, serverId, name });
  }

  /** Returns the ids of the members without a stored name in the enabled teams of `serverId`. */
  listUnnamed(serverId: string): string[] {
    return this.#connection
      .sql<string>(
        `SELECT DISTINCT person_id FROM team_members JOIN teams ON teams.id = team_id
         WHERE server_id = ? AND disabled_at IS NULL AND name IS NULL`,
      )
      .pluck()
      .all(serverId);
  }

  /** Deletes the membership and, by cascade, the member's profile links and assignments in the team. */
  remove(teamId: number, personId: string): void {
    this.#connection.sql('DELETE FROM team_members WHERE team_id = ? AND person_id = ?').run(teamId, personId);
  }

  linkProfile(teamId: number, personId: string, site: Site, profileId: number): void {
    this.#connection.sql('REPLACE INTO team_links VALUES (?, ?, ?, ?)').run(teamId, personId, site, profileId);
  }

  unlinkProfile(teamId: number, personId: string, site: Site): void {
    this.#connection
      .sql('DELETE FROM team_links WHERE team_id = ? AND person_id = ? AND site = ?')
      .run(teamId, personId, site);
  }

  /** Returns the team's members in the order that they joined. */
  list(teamId: number): TeamMember[] {
    const profiles = this.#connection
      .sql<{ id: string; site: Site; profileId: number }>(
        'SELECT person_id AS id, site, profile_id AS profileId FROM team_profiles WHERE team_id = ?',
      )
      .all(teamId);
    return this.#connection
      .sql<{ id: string; name: string | null; accepts_offers: number }>(
        'SELECT person_id AS id, name, accepts_offers FROM team_members WHERE team_id = ? ORDER BY rowid',
      )
      .all(teamId)
      .map(({ id, name, accepts_offers }) => ({
        id,
        name,
        acceptsOffers: accepts_offers === 1,
        profiles: Object.fromEntries(profiles.filter((row) => row.id === id).map((row) => [row.site, row.profileId])),
      }));
  }

  get(teamId: number, personId: string): TeamMember | undefined {
    return this.list(teamId).find(({ id }) => id === personId);
  }

  /** Returns every profile that `personId` linked for a team, including on sites that the team no longer covers. */
  listProfiles(personId: string): { site: Site; profileId: number }[] {
    return this.#connection
      .sql<{ site: Site; profileId: number }>(
        'SELECT DISTINCT site, profile_id AS profileId FROM team_links WHERE person_id = ?',
      )
      .all(personId);
  }
}

/**
 * The users whom a manager has removed from a team. Lookups use a hash, so a removal still applies after `delete me`.
 */
export class TeamRemovals {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Stores `personId` in readable form only for a subscriber, who can erase it with `delete me`. */
  add(teamId: number, personId: string, name: string | null, now: number): void {
    this.#connection
      .sql(
        `INSERT INTO team_removals VALUES (?, ?, (SELECT id FROM subscribers WHERE id = ?), ?, ?)
         ON CONFLICT DO NOTHING`,
      )
      .run(teamId, hashPersonId(teamId, personId), personId, name, now);
  }

  has(teamId: number, personId: string): boolean {
    const query = 'SELECT 1 FROM team_removals WHERE team_id = ? AND person_hash = ?';
    return this.#connection.sql(query).get(teamId, hashPersonId(teamId, personId)) !== undefined;
  }

  /** Returns false if there was no such removal. */
  delete(teamId: number, personId: string): boolean {
    const statement = this.#connection.sql('DELETE FROM team_removals WHERE team_id = ? AND person_hash = ?');
    return statement.run(teamId, hashPersonId(teamId, personId)).changes === 1;
  }

  /** Returns the team's removals, newest first. */
  listByTeam(teamId: number): TeamRemoval[] {
    return this.#selectRemovals('team_id = ?', teamId);
  }

  listByPerson(personId: string): TeamRemoval[] {
    return this.#selectRemovals('person_id = ?', personId);
  }

  /** Clears the id and name from the user's removals, which still apply. */
  anonymize(personId: string): void {
    this.#connection.sql('UPDATE team_removals SET person_id = NULL, name = NULL WHERE person_id = ?').run(personId);
  }

  #selectRemovals(condition: string, value: string | number): TeamRemoval[] {
    return this.#connection
      .sql<TeamRemoval>(
        `SELECT team_id AS teamId, person_id AS personId, name, removed_at AS removedAt
         FROM team_removals WHERE ${condition} ORDER BY rowid DESC`,
      )
      .all(value);
  }
}

/** Includes `teamId`, so that one user's removals from different teams cannot be matched by their hashes. */
function hashPersonId(teamId: number, personId: string): Buffer {
  return hashKey(`team-removal:${teamId}:${personId}`);
}
