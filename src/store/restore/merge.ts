import { type Connection, isCorruptionError } from '../connection.ts';
import type { Erasures } from '../subscribers/erasures.ts';
import type { Subscribers } from '../subscribers/subscribers.ts';
import {
  addTicketsForPostedCards,
  applyUnsubscribes,
  copyDmChannels,
  copyMatches,
  copyNewSubscribers,
  copyOutbox,
  copyPersonalDeliveries,
  copyReferencedQuestions,
  copyRows,
  copyServerAccess,
  copyServerDenials,
  copyTeams,
  resumeDisbandedTeams,
} from './merge-steps.ts';

/** The `state` keys that mirror a counter at Stack Exchange or Discord. */
const COUNTER_KEYS = ['quota.*', 'discord.*', 'delivery.*'];
/** The `state` keys that record the alerts sent to the operator. `clock` numbers the alerts about clock steps. */
const ALERT_KEYS = ['host', 'clock', 'alerts.*', 'told.*', 'outage.*', 'problem.*'];
/** The `state` keys of problems that concern only the replaced file. */
const FILE_PROBLEM_KEYS = 'problem.database.*';

export interface MergeResult {
  /** False if corruption in the replaced database made part of it unreadable. */
  isComplete: boolean;
  resumedTeamIds: number[];
}

/** The members of `Store` that a merge reads outside the attached schema. */
interface MergedStore {
  readonly databaseFile: string;
  readonly subscribers: Subscribers;
  readonly erasures: Erasures;
}

/** Merges the database that a restore replaces, attached as `replaced`, into the restored backup, `main`. */
export class RestoreMerger {
  readonly #connection: Connection;
  readonly #restored: MergedStore;

  constructor(connection: Connection, restored: MergedStore) {
    this.#connection = connection;
    this.#restored = restored;
  }

  /**
   * Returns true if `replaced` is a later state of the database that the backup was copied from: none of its counters
   * is lower, and every shared team and ticket id identifies the same entity. A newly created database is not.
   * Teams are compared by `server_id`, because a team can move to another channel.
   */
  isSuccessor(replaced: MergedStore): boolean {
    if (replaced.subscribers.getRevision() < this.#restored.subscribers.getRevision()) return false;
    if (replaced.erasures.filterUnapplied(this.#restored.erasures.list()).length > 0) return false;
    const selectConflict = `
      SELECT 1 FROM main.sqlite_sequence AS restored LEFT JOIN replaced.sqlite_sequence AS source USING (name)
      WHERE restored.seq > coalesce(source.seq, 0)
      UNION ALL SELECT 1 FROM main.teams AS restored JOIN replaced.teams AS source USING (id)
      WHERE restored.server_id != source.server_id
      UNION ALL SELECT 1 FROM main.tickets AS restored JOIN replaced.tickets AS source USING (id)
      WHERE (restored.team_id, restored.site, restored.question_id)
        != (source.team_id, source.site, source.question_id)`;
    using _attachment = this.#attachDatabase(replaced);
    return this.#connection.db.prepare(selectConflict).get() === undefined;
  }

  /** Merges a `replaced` database for which `isSuccessor` is true. Replay its erasures on the backup first. */
  mergeSuccessor(replaced: MergedStore): MergeResult {
    const connection = this.#connection;
    let resumedTeamIds: number[] = [];
    const isComplete = this.#runSteps(replaced, [
      () => applyUnsubscribes(connection),
      () => copyServerAccess(connection),
      () => copyOutbox(connection),
      () => {
        copyNewSubscribers(connection);
        copyTeams(connection);
        resumedTeamIds = resumeDisbandedTeams(connection);
      },
      () => copyMatches(connection),
      () => copyDmChannels(connection),
      () => copyAlertState(connection),
    ]);
    return { isComplete, resumedTeamIds };
  }

  /** Merges any other `replaced` database. It adds no user or team, since the backup may be more recent. */
  mergeUnrelated(replaced: MergedStore): MergeResult {
    const connection = this.#connection;
    const restoredErasures = this.#restored.erasures;
    const isComplete = this.#runSteps(replaced, [
      () => {
        const erasedIds = replaced.erasures.findPersonIds(replaced.erasures.filterUnapplied(restoredErasures.list()));
        connection.db
          .prepare(
            `CREATE TEMP TABLE shared_subscribers AS
             SELECT id FROM main.subscribers EXCEPT SELECT value FROM json_each(?)`,
          )
          .run(JSON.stringify(erasedIds));
        copyPersonalDeliveries(connection);
        copyDmChannels(connection, 'person_id IN shared_subscribers');
        // An equal salt identifies an older copy of the same database, whose unsubscribes are outdated. Joining a team
        // stores an inactive row without subscriptions, which is not an unsubscribe.
        if (!replaced.erasures.getSalt().equals(restoredErasures.getSalt())) {
          applyUnsubscribes(
            connection,
            'id IN shared_subscribers AND id IN (SELECT subscriber_id FROM replaced.subscriptions)',
          );
        }
        connection.db.exec('DROP TABLE shared_subscribers');
      },
      () => copyServerDenials(connection),
      () => addTicketsForPostedCards(connection),
    ]);
    return { isComplete, resumedTeamIds: [] };
  }

  /** Runs the steps that every merge needs, then `steps`. Returns false if corruption made any of them roll back. */
  #runSteps(replaced: MergedStore, steps: readonly (() => void)[]): boolean {
    const connection = this.#connection;
    const wrapInTransaction = (step: () => void) => () => connection.transaction(step);
    using _attachment = this.#attachDatabase(replaced);
    let isComplete = true;
    for (const runStep of [
      wrapInTransaction(() => advanceSequences(connection)),
      wrapInTransaction(() => copyCounters(connection)),
      () => copyReferencedQuestions(connection),
      ...steps.map(wrapInTransaction),
    ]) {
      try {
        runStep();
      } catch (error) {
        if (!isCorruptionError(error)) throw error;
        isComplete = false;
      }
    }
    return isComplete;
  }

  #attachDatabase(replaced: MergedStore): Disposable {
    const { db } = this.#connection;
    db.prepare('ATTACH ? AS replaced').run(replaced.databaseFile);
    return { [Symbol.dispose]: () => db.exec('DETACH replaced') };
  }
}

/** Prevents reuse of team, ticket and undo ids, which occur in outbox keys, nonces and the buttons of sent messages. */
function advanceSequences({ db }: Connection): void {
  db.exec(`
    INSERT INTO main.sqlite_sequence SELECT name, 0 FROM replaced.sqlite_sequence
    WHERE name NOT IN (SELECT name FROM main.sqlite_sequence);
    UPDATE main.sqlite_sequence AS restored SET seq = source.seq FROM replaced.sqlite_sequence AS source
    WHERE source.name = restored.name AND source.seq > restored.seq;
    REPLACE INTO main.state SELECT key, max(CAST(value AS INTEGER)) + 1
    FROM (SELECT * FROM main.state UNION ALL SELECT * FROM replaced.state)
    WHERE key = 'subscribers.revision' GROUP BY key;`);
}

function copyCounters(connection: Connection): void {
  copyRows(connection, 'state', { where: buildKeyCondition(COUNTER_KEYS) });
  copyRows(connection, 'cooldowns', { updateIf: 'excluded.until > cooldowns.until' });
}

function copyAlertState(connection: Connection): void {
  const isAlertKey = buildKeyCondition(ALERT_KEYS);
  connection.db.exec(`DELETE FROM main.state WHERE ${isAlertKey}`);
  copyRows(connection, 'state', { where: `${isAlertKey} AND key NOT GLOB '${FILE_PROBLEM_KEYS}'` });
}

function buildKeyCondition(patterns: readonly string[]): string {
  return `(${patterns.map((pattern) => `key GLOB '${pattern}'`).join(' OR ')})`;
}
