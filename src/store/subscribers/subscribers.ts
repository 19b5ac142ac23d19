import { LRUCache } from 'lru-cache';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../domain/notification-settings.ts';
import type { Rule } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import type { SiteSubscription, Subscriber, SubscriberPatch } from '../../domain/subscriber.ts';
import { type Connection, DELETE_BATCH_SIZE } from '../connection.ts';
import type { State } from '../state.ts';

interface SubscriberRow {
  id: string;
  active: number;
  unreachable_since: number | null;
  revision: number;
  notification_settings: string;
}

interface SiteInUse {
  site: Site;
  since: number;
}

const REVISION_KEY = 'subscribers.revision';
const SUBSCRIBER_COLUMNS = 'id, active, unreachable_since, revision, notification_settings';
const MIN_CACHED_RULE_BYTES = 10_000;
const MAX_CACHED_RULE_BYTES = 32_000_000;

/** Subscribers with their rules, notification settings and subscriptions, and each user's dialog state. */
export class Subscribers {
  /** Caches large rule lists by subscriber id, so that a read neither parses nor indexes them again. */
  readonly #ruleCache = new LRUCache<string, { revision: number; rules: readonly Rule[] }>({
    maxSize: MAX_CACHED_RULE_BYTES,
  });
  readonly #connection: Connection;
  readonly #state: State;

  constructor(connection: Connection, state: State) {
    this.#connection = connection;
    this.#state = state;
  }

  get(id: string): Subscriber | undefined {
    const row = this.#connection
      .sql<SubscriberRow>(`SELECT ${SUBSCRIBER_COLUMNS} FROM subscribers WHERE id = ?`)
      .get(id);
    return row && this.#toSubscriber(row);
  }

  save({ id, active, unreachableSince, notificationSettings, rules, subscriptions }: Subscriber): void {
    this.#connection.transaction(() => {
      const revision = this.#incrementRevision();
      const rulesJson = JSON.stringify(rules);
      this.#cacheRules(id, revision, rules, rulesJson.length);
      this.#connection
        .sql(
          `INSERT INTO subscribers VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET active = excluded.active,
           unreachable_since = excluded.unreachable_since, revision = excluded.revision,
           notification_settings = excluded.notification_settings, rules = excluded.rules`,
        )
        .run(id, Number(active), unreachableSince, revision, JSON.stringify(notificationSettings), rulesJson);
      this.#connection.sql('DELETE FROM subscriptions WHERE subscriber_id = ?').run(id);
      for (const { site, profileId, since } of subscriptions) {
        this.#connection
          .sql('INSERT INTO subscriptions VALUES (?, ?, ?, ?, ?)')
          .run(id, site, profileId, since, Number(active));
      }
    });
  }

  /**
   * Deletes the subscriber's completed matches and outbox entries in batches, since `delete` uses a single transaction.
   */
  async deleteDeliveryHistory(id: string): Promise<void> {
    for (const fromClause of [
      'matches WHERE subscriber_id = ? AND due_at IS NULL',
      "outbox WHERE destination_id = ? AND destination_kind = 'person' AND state != 'pending'",
    ]) {
      const deleteBatch = this.#connection.sql(`DELETE FROM ${fromClause} LIMIT ${DELETE_BATCH_SIZE}`);
      await this.#connection.runInBatches(() => (deleteBatch.run(id).changes < DELETE_BATCH_SIZE ? 'done' : 'more'));
    }
  }

  /** Deletes the subscriber, their dialog state and, by cascade, every row that refers to them. */
  delete(id: string): void {
    this.#ruleCache.delete(id);
    this.#connection.transaction(() => {
      this.#connection.sql('DELETE FROM subscribers WHERE id = ?').run(id);
      this.#connection.sql('DELETE FROM dialog_state WHERE person_id = ?').run(id);
      this.#incrementRevision();
    });
  }

  /** Returns the dialog state `name` of a user, who need not be a subscriber. */
  getDialogState<Value>(personId: string, name: string): Value | undefined {
    const json = this.#connection
      .sql<string>('SELECT value FROM dialog_state WHERE person_id = ? AND name = ?')
      .pluck()
      .get(personId, name);
    return json === undefined ? undefined : JSON.parse(json);
  }

  /** Stores `value` as JSON, or deletes the entry if `value` is undefined. */
  setDialogState(personId: string, name: string, value: unknown): void {
    if (value === undefined)
      this.#connection.sql('DELETE FROM dialog_state WHERE person_id = ? AND name = ?').run(personId, name);
    else this.#connection.sql('REPLACE INTO dialog_state VALUES (?, ?, ?)').run(personId, name, JSON.stringify(value));
  }

  /** Returns a counter that every `save` and `delete` increments, in any process. */
  getRevision(): number {
    return this.#state.get<number>(REVISION_KEY) ?? 0;
  }

  listChangedSince(revision: number): Subscriber[] {
    return this.#connection
      .sql<SubscriberRow>(`SELECT ${SUBSCRIBER_COLUMNS} FROM subscribers WHERE revision > ?`)
      .all(revision)
      .map((row) => this.#toSubscriber(row));
  }

  /** Returns the size of the subscriber's rules as JSON, without loading them. */
  getRuleByteCount(id: string): number {
    const select = this.#connection.sql<number>('SELECT octet_length(rules) FROM subscribers WHERE id = ?');
    return select.pluck().get(id) ?? 0;
  }

  /** Returns true if an active subscriber other than `id` subscribes to `site`. */
  isSiteUsedByOthers(site: Site, id: string): boolean {
    const select = this.#connection.sql(
      'SELECT 1 FROM subscriptions WHERE is_active AND site = ? AND subscriber_id != ?',
    );
    return select.get(site, id) !== undefined;
  }

  count(): number {
    return this.#connection.sql<number>('SELECT count(*) FROM subscribers').pluck().get()!;
  }

  listIds(): string[] {
    return this.#connection.sql<string>('SELECT id FROM subscribers').pluck().all();
  }

  /** Returns the sites that have an active subscriber, each with its earliest subscription time, oldest first. */
  listSitesInUse(): readonly SiteInUse[] {
    // One index seek per site, where GROUP BY would scan every subscription.
    const selectNextSite = this.#connection.sql<SiteInUse>(
      'SELECT site, since FROM subscriptions WHERE is_active AND site > ? ORDER BY site, since LIMIT 1',
    );
    const sites: SiteInUse[] = [];
    for (let row = selectNextSite.get(''); row; row = selectNextSite.get(row.site)) sites.push(row);
    return sites.sort((a, b) => a.since - b.since);
  }

  #incrementRevision(): number {
    const revision = this.getRevision() + 1;
    this.#state.set(REVISION_KEY, revision);
    return revision;
  }

  #cacheRules(id: string, revision: number, rules: readonly Rule[], size: number): void {
    if (size < MIN_CACHED_RULE_BYTES) this.#ruleCache.delete(id);
    else this.#ruleCache.set(id, { revision, rules }, { size });
  }

  #loadRules({ id, revision }: SubscriberRow): readonly Rule[] {
    const cached = this.#ruleCache.get(id);
    if (cached?.revision === revision) return cached.rules;
    // Another process may have deleted the row since it was read.
    const json = this.#connection.sql<string>('SELECT rules FROM subscribers WHERE id = ?').pluck().get(id) ?? '[]';
    const rules = JSON.parse(json);
    this.#cacheRules(id, revision, rules, json.length);
    return rules;
  }

  #toSubscriber(row: SubscriberRow): Subscriber {
    return {
      id: row.id,
      active: row.active === 1,
      unreachableSince: row.unreachable_since,
      notificationSettings: { ...DEFAULT_NOTIFICATION_SETTINGS, ...JSON.parse(row.notification_settings) },
      rules: this.#loadRules(row),
      subscriptions: this.#connection
        .sql<SiteSubscription>(
          'SELECT site, profile_id AS profileId, since FROM subscriptions WHERE subscriber_id = ? ORDER BY rowid',
        )
        .all(row.id),
    };
  }
}

export interface UndoEntry {
  id: number;
  inversePatch: SubscriberPatch;
}

/** Each subscriber's undo history. */
export class UndoLog {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * Appends `inversePatch` and returns the entry's id. The subscriber's older entries are deleted, oldest first, until
   * at most `maxCount` entries and `maxBytes` remain. The new entry is always kept.
   */
  record(subscriberId: string, inversePatch: SubscriberPatch, maxCount: number, maxBytes: number): number {
    const { lastInsertRowid } = this.#connection
      .sql('INSERT INTO undo_log (subscriber_id, inverse_patch) VALUES (?, ?)')
      .run(subscriberId, JSON.stringify(inversePatch));
    this.#connection
      .sql(
        `DELETE FROM undo_log WHERE id IN (
           SELECT id FROM (
             SELECT id, row_number() OVER newest AS row_index,
             sum(octet_length(inverse_patch)) OVER newest AS total_bytes
             FROM undo_log WHERE subscriber_id = ? WINDOW newest AS (ORDER BY id DESC)
           ) WHERE row_index > 1 AND (row_index > ? OR total_bytes > ?)
         )`,
      )
      .run(subscriberId, maxCount, maxBytes);
    return Number(lastInsertRowid);
  }

  /** Returns the subscriber's entry `id`, or their latest entry if `id` is null. */
  find(subscriberId: string, id: number | null = null): UndoEntry | undefined {
    const row = this.#connection
      .sql<{ id: number; inverse_patch: string }>(
        `SELECT id, inverse_patch FROM undo_log WHERE subscriber_id = ? AND id = coalesce(?, id)
         ORDER BY id DESC LIMIT 1`,
      )
      .get(subscriberId, id);
    return row && { id: row.id, inversePatch: JSON.parse(row.inverse_patch) };
  }

  /** Returns false if the entry was already deleted. */
  delete(id: number): boolean {
    return this.#connection.sql('DELETE FROM undo_log WHERE id = ?').run(id).changes > 0;
  }
}
