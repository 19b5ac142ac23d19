// The steps of `RestoreMerger`. `main` is the restored backup, and `replaced` is the database that it replaces.
import { type Connection, isCorruptionError } from '../connection.ts';
import { UPGRADE_PENDING_KEY } from '../teams/teams.ts';

interface CopyOptions {
  /** An SQL condition on the rows to copy, which are aliased as `incoming`. */
  where?: string;
  orderBy?: string;
  /** Columns that are not copied, such as a surrogate key. */
  omit?: readonly string[];
  /** Columns that keep their value in a row that exists already. */
  preserve?: readonly string[];
  /** An SQL condition for updating a row that exists already. The new row is `excluded`. */
  updateIf?: string;
  /** SQL expressions to insert in place of these columns' values. */
  values?: Readonly<Record<string, string>>;
}

/** Builds an upsert from `replaced.table` into `main.table`. It does not use REPLACE, whose delete would cascade. */
function buildCopyStatement(connection: Connection, table: string, options: CopyOptions = {}): string {
  const { where = 'true', orderBy, omit = [], preserve = [], updateIf = 'true', values = {} } = options;
  const columns = connection
    .sql<string>("SELECT name FROM pragma_table_info(?, 'main')")
    .pluck()
    .all(table)
    .filter((column) => !omit.includes(column));
  const assignments = columns
    .filter((column) => !preserve.includes(column))
    .map((column) => `${column} = excluded.${column}`);
  return `INSERT INTO main.${table} (${columns})
    SELECT ${columns.map((column) => values[column] ?? `incoming.${column}`)} FROM replaced.${table} AS incoming
    WHERE ${where} ${orderBy ? `ORDER BY ${orderBy}` : ''}
    ON CONFLICT DO UPDATE SET ${assignments} WHERE ${updateIf}`;
}

export function copyRows(connection: Connection, table: string, options?: CopyOptions): void {
  connection.db.exec(buildCopyStatement(connection, table, options));
}

const STORED_REVISION = "(SELECT CAST(value AS INTEGER) FROM main.state WHERE key = 'subscribers.revision')";

/** Copies the users who subscribed after the backup: for the first time, after `unsubscribe` or after `delete me`. */
export function copyNewSubscribers(connection: Connection): void {
  const { db } = connection;
  db.exec(`
    CREATE TEMP TABLE new_subscribers AS
    SELECT incoming.id FROM replaced.subscribers AS incoming LEFT JOIN main.subscribers AS restored USING (id)
    WHERE restored.id IS NULL OR (incoming.active AND NOT restored.active);
    DELETE FROM main.subscriptions WHERE subscriber_id IN new_subscribers;
    DELETE FROM main.undo_log WHERE subscriber_id IN new_subscribers;`);
  copyRows(connection, 'subscribers', { where: 'id IN new_subscribers' });
  copyRows(connection, 'subscriptions', { where: 'subscriber_id IN new_subscribers', orderBy: 'rowid' });
  copyRows(connection, 'undo_log', { where: 'subscriber_id IN new_subscribers' });
  db.exec(`
    DROP TABLE new_subscribers;
    -- Excludes the questions from a period in which the subscriber was unsubscribed.
    UPDATE main.subscriptions SET since = incoming.since FROM replaced.subscriptions AS incoming
    WHERE (incoming.subscriber_id, incoming.site) = (subscriptions.subscriber_id, subscriptions.site)
      AND incoming.since > subscriptions.since;
    UPDATE main.subscribers SET unreachable_since = incoming.unreachable_since FROM replaced.subscribers AS incoming
    WHERE incoming.id = subscribers.id;
    DELETE FROM main.dialog_state;`);
  copyRows(connection, 'dialog_state');
}

/** Deactivates the subscribers who are inactive in the replaced database and satisfy the SQL `condition` on `id`. */
export function applyUnsubscribes({ db }: Connection, condition = 'true'): void {
  db.exec(`
    CREATE TEMP TABLE unsubscribed AS SELECT id FROM main.subscribers WHERE active
    INTERSECT SELECT id FROM replaced.subscribers WHERE NOT active AND ${condition};
    UPDATE main.subscribers SET active = 0, revision = ${STORED_REVISION} WHERE id IN unsubscribed;
    UPDATE main.subscriptions SET is_active = 0 WHERE subscriber_id IN unsubscribed;
    UPDATE main.team_members SET accepts_offers = 0 WHERE person_id IN unsubscribed;
    DROP TABLE unsubscribed;`);
}

const IS_TEAM_IN_REPLACED_DATABASE = 'team_id IN (SELECT id FROM replaced.teams)';
const HAS_QUESTION = 'EXISTS (SELECT 1 FROM main.questions WHERE site = tickets.site AND id = tickets.question_id)';

/**
 * Copies each team's members, removals and tickets from the replaced database, since the sent cards and offers show
 * that state. Topics and timeouts keep the backup's values.
 */
export function copyTeams(connection: Connection): void {
  const { db } = connection;
  db.exec(`
    DELETE FROM main.teams WHERE id NOT IN (SELECT id FROM replaced.teams)
      AND (server_id, channel_id) IN (SELECT server_id, channel_id FROM replaced.teams);
    DELETE FROM main.tickets WHERE id NOT IN (SELECT id FROM replaced.tickets)
      AND (site, question_id, team_id) IN (SELECT site, question_id, team_id FROM replaced.tickets);
    DELETE FROM main.team_members WHERE ${IS_TEAM_IN_REPLACED_DATABASE};
    DELETE FROM main.team_removals WHERE ${IS_TEAM_IN_REPLACED_DATABASE};
    CREATE TEMP TABLE new_teams AS SELECT id FROM replaced.teams EXCEPT SELECT id FROM main.teams;`);
  copyRows(connection, 'teams', { preserve: ['offer_timeout', 'claim_timeout'] });
  copyRows(connection, 'team_topics', { where: 'team_id IN new_teams', orderBy: 'rowid' });
  copyRows(connection, 'team_members', { orderBy: 'rowid' });
  copyRows(connection, 'team_links');
  copyRows(connection, 'team_removals', { orderBy: 'rowid' });
  copyRows(connection, 'tickets');
  copyRows(connection, 'assignments', { omit: ['id'], orderBy: 'id' });
  db.exec(`
    DROP TABLE new_teams;
    -- No query returns a ticket whose question is missing, so such a ticket must not have an assignee.
    UPDATE main.tickets SET status = 'open', assignee_id = NULL, due_at = NULL WHERE NOT ${HAS_QUESTION};`);
}

/** Copies the server approvals from the replaced database, so that an old backup cannot allow a denied server. */
export function copyServerAccess(connection: Connection): void {
  connection.db.exec(`DELETE FROM main.servers; DELETE FROM main.state WHERE key = '${UPGRADE_PENDING_KEY}'`);
  copyRows(connection, 'servers');
  copyRows(connection, 'state', { where: `key = '${UPGRADE_PENDING_KEY}'` });
}

/** Copies only the denied servers, which is safe even if the replaced database is older than the backup. */
export function copyServerDenials(connection: Connection): void {
  copyRows(connection, 'servers', { where: "status = 'denied'" });
}

/** Prepares the teams that were disbanded after the backup to resume, and returns their ids. */
export function resumeDisbandedTeams(connection: Connection): number[] {
  connection.db.exec(`
    -- Their tickets from after the backup are deleted. Those questions return as backlog, which gets no second card.
    UPDATE main.team_topics SET since = max(since, coalesce((
      SELECT max(updated_at) + 1 FROM replaced.outbox JOIN main.teams ON destination_id = teams.channel_id
      WHERE teams.id = team_id), 0))
    WHERE NOT ${IS_TEAM_IN_REPLACED_DATABASE};
    -- Disbanding edited or cancelled their cards and offers. An empty hash matches no content, which forces an update.
    UPDATE main.tickets SET content_hash = (SELECT '' FROM main.outbox WHERE key = 'card:' || tickets.id)
    WHERE NOT ${IS_TEAM_IN_REPLACED_DATABASE};
    UPDATE main.assignments SET content_hash = '' WHERE NOT ${IS_TEAM_IN_REPLACED_DATABASE};`);
  return connection.sql<number>('SELECT id FROM main.teams EXCEPT SELECT id FROM replaced.teams').pluck().all();
}

/** Adds a backlog ticket for each question that an unrelated database posted in the channel of a restored team. */
export function addTicketsForPostedCards({ db }: Connection): void {
  db.exec(`
    INSERT INTO main.tickets (team_id, site, question_id, backlog, status, since, remaining_offer_count)
    SELECT restored.id, site, question_id, 1, 'open', since, 0
    FROM replaced.tickets AS incoming
      JOIN replaced.teams AS team ON team.id = incoming.team_id
      JOIN main.teams AS restored USING (server_id, channel_id)
      JOIN replaced.outbox ON key = 'card:' || incoming.id
    WHERE state = 'sent' OR in_doubt_since IS NOT NULL
    ON CONFLICT DO NOTHING`);
}

const IS_DELIVERED_OR_IN_DOUBT = "(state = 'sent' OR in_doubt_since IS NOT NULL)";
const OUTBOX_COPY_OPTIONS = { omit: ['id'], orderBy: 'id', updateIf: "outbox.state != 'sent'" };
const MATCH_COPY_OPTIONS = {
  orderBy: 'rowid',
  updateIf: `NOT EXISTS (SELECT 1 FROM main.outbox WHERE key = matches.message_key AND state = 'sent')
    OR excluded.message_key = matches.message_key`,
};

/** Copies the questions that matches and tickets refer to, and enqueues them for matching under the restored rules. */
export function copyReferencedQuestions(connection: Connection): void {
  const copyQuestion = connection.sql(
    buildCopyStatement(connection, 'questions', {
      where: 'site = @site AND id = @id',
      values: { imported: '0', partition_id: '0' },
      preserve: ['imported', 'partition_id'],
      updateIf: 'excluded.checked_at > coalesce(questions.checked_at, 0)',
    }),
  );
  const references = connection
    .sql('SELECT site, question_id AS id FROM replaced.matches UNION SELECT site, question_id FROM replaced.tickets')
    .all();
  for (const reference of references) {
    try {
      connection.transaction(() => {
        if (copyQuestion.run(reference).changes === 0) return;
        connection.sql('INSERT OR IGNORE INTO main.matching_queue VALUES (@site, @id)').run(reference);
      });
    } catch (error) {
      // Posts occupy most of the file, so corruption is most likely here. The next poll fetches recent ones again.
      if (!isCorruptionError(error)) throw error;
    }
  }
}

/** Replaces the outbox with that of the replaced database, but keeps the backup's older sent outbox entries. */
export function copyOutbox(connection: Connection): void {
  connection.db.exec(`
    -- Entries that are pending in the backup, and were cancelled or pruned after it.
    CREATE TEMP TABLE cancelled_keys AS SELECT key FROM main.outbox
    WHERE state = 'pending' AND key NOT IN (SELECT key FROM replaced.outbox);
    DELETE FROM main.matches WHERE message_key IN cancelled_keys AND source = 'offer';
    UPDATE main.matches SET due_at = 0, sent_at = NULL, message_key = NULL, drop_reason = NULL
    WHERE message_key IN cancelled_keys;
    DELETE FROM main.outbox WHERE key IN cancelled_keys;
    DROP TABLE cancelled_keys;
    DELETE FROM main.messages_with_mentions WHERE key IN (SELECT key FROM replaced.outbox);`);
  copyRows(connection, 'outbox', {
    ...OUTBOX_COPY_OPTIONS,
    updateIf: "outbox.state != 'sent' OR excluded.state = 'sent'",
  });
  copyRows(connection, 'messages_with_mentions');
}

export function copyMatches(connection: Connection): void {
  copyRows(connection, 'matches', {
    ...MATCH_COPY_OPTIONS,
    where: 'subscriber_id IN (SELECT id FROM main.subscribers)',
  });
  copyRows(connection, 'scored_questions');
}

/**
 * Copies only the deliveries of questions to the users in the temporary table `shared_subscribers`. The other
 * outbox keys of an unrelated database contain team and ticket ids, which identify different entities in the backup.
 */
export function copyPersonalDeliveries(connection: Connection): void {
  copyRows(connection, 'matches', {
    ...MATCH_COPY_OPTIONS,
    where: `subscriber_id IN shared_subscribers
      AND message_key IN (SELECT key FROM replaced.outbox WHERE ${IS_DELIVERED_OR_IN_DOUBT})`,
    values: { message_key: "iif(incoming.source = 'offer', NULL, message_key)" },
  });
  copyRows(connection, 'outbox', {
    ...OUTBOX_COPY_OPTIONS,
    where: `destination_id IN shared_subscribers AND ${IS_DELIVERED_OR_IN_DOUBT}
      AND (key GLOB 'question:*' OR key GLOB 'digest:*')`,
  });
}

/** Copies the DM channels that satisfy the SQL condition `where`. A read cursor never moves back. */
export function copyDmChannels(connection: Connection, where = 'true'): void {
  copyRows(connection, 'dm_channels', {
    where,
    updateIf: 'CAST(excluded.last_read_message_id AS INTEGER) >= CAST(dm_channels.last_read_message_id AS INTEGER)',
  });
}
