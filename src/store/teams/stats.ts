import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { splitTags } from '../posts/posts.ts';

export interface QuestionStats {
  site: Site;
  tags: string[];
  answerCount: number;
  /** Seconds from creation to the first stored answer, if there is one. */
  answerLatency: number | null;
}

export interface MemberLoad {
  personId: string;
  /** The number of tickets offered to the member. */
  offerCount: number;
  claimCount: number;
  /**
   * The number of tickets answered or marked as done. Older answers that were fetched when the member joined are
   * excluded.
   */
  resolvedCount: number;
}

/** The statistics for a team's report. */
export class TeamStats {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns the team's questions published after `since`, excluding backlog, dismissed and uncovered tickets. */
  listQuestionStats(teamId: number, since: number): QuestionStats[] {
    return this.#connection
      .sql<{ site: Site; tags: string; answerCount: number; answerLatency: number | null }>(
        `SELECT tickets.site, tags, answer_count AS answerCount, (
           SELECT max(0, min(answers.created_at) - questions.created_at) FROM answers
           WHERE answers.site = tickets.site AND answers.question_id = questions.id
         ) AS answerLatency
         FROM tickets CROSS JOIN questions ON questions.site = tickets.site AND questions.id = tickets.question_id
         WHERE team_id = ? AND published_at > ? AND NOT backlog AND status NOT IN ('dismissed', 'uncovered')`,
      )
      .all(teamId, since)
      .map((row) => ({ ...row, tags: splitTags(row.tags) }));
  }

  /** Returns each member's counts after `since`, in descending order of resolved tickets, claims, then offers. */
  listMemberLoads(teamId: number, since: number): MemberLoad[] {
    const isMemberAssignment = 'team_id = @teamId AND person_id = member.person_id';
    return this.#connection
      .sql<MemberLoad>(
        `SELECT person_id AS personId,
           (SELECT count(*) FROM assignments WHERE ${isMemberAssignment} AND offered_at > @since) AS offerCount,
           (SELECT count(*) FROM assignments WHERE ${isMemberAssignment} AND claimed_at > @since) AS claimCount,
           (SELECT count(*) FROM tickets WHERE team_id = @teamId AND assignee_id = member.person_id
              AND since > @since AND (status = 'done' OR (status = 'answered' AND EXISTS (
                SELECT 1 FROM answers WHERE site = tickets.site AND question_id = tickets.question_id
                  AND created_at > @since)))) AS resolvedCount
         FROM team_members AS member WHERE team_id = @teamId
         ORDER BY resolvedCount DESC, claimCount DESC, offerCount DESC, rowid`,
      )
      .all({ teamId, since });
  }

  /** Returns the tags of the questions that any member has a stored answer to. */
  getAnsweredTags(teamId: number, site: Site): Set<string> {
    const tagLists = this.#connection
      .sql<string>(
        `SELECT tags FROM answers CROSS JOIN questions ON questions.site = answers.site AND questions.id = question_id
         WHERE answers.site = @site AND answers.partition_id IN partitions
           AND answers.owner_id IN (SELECT profile_id FROM team_profiles WHERE team_id = @teamId AND site = @site)`,
      )
      .pluck()
      .all({ teamId, site });
    return new Set(tagLists.flatMap(splitTags));
  }
}
