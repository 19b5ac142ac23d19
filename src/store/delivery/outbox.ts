import { HOUR } from '../../core/time.ts';
import type { Destination, Receipt } from '../../domain/chat.ts';
import type { Message } from '../../domain/message.ts';
import type { Connection } from '../connection.ts';
import { DmChannels } from './dm-channels.ts';

export type NewOutboxEntry = {
  /** The idempotency key: until the entry is pruned, another entry with this key is ignored. */
  key: string;
  to: Destination;
  message: Message;
  /** Entries with a higher priority are delivered first. */
  priority: number;
} & ({ kind: 'send' | 'digest' } | { kind: 'edit'; originalKey: string });

export type OutboxState =
  | 'pending'
  | 'sent'
  /** The destination does not accept messages from the bot. */
  | 'unreachable'
  /** The chat service rejected this message or, for an edit, the original was deleted. */
  | 'failed'
  /** An edit that was superseded by a later one. */
  | 'replaced';

/** A pending entry that is due for delivery. */
export interface OutboxEntry {
  key: string;
  to: Destination;
  message: Message;
  /** For an edit, the key of the entry whose message it replaces. */
  originalKey: string | null;
  failureCount: number;
  /** The start time of a send whose outcome is unknown. */
  inDoubtSince: number | null;
  /** The id of a message that was delivered before that send began, if any is known. */
  precedingMessageId: string | null;
}

type OutboxRow = Pick<OutboxEntry, 'key' | 'failureCount' | 'inDoubtSince' | 'precedingMessageId'> &
  Destination & { message: string; originalKey: string | null };

// An edit is blocked while its original is pending. A message is also blocked by an in-doubt message with identical
// content, since a search of the channel could not distinguish the two.
const SELECT_DUE = `
  SELECT key, destination_kind AS kind, destination_id AS id, message, original_key AS originalKey,
    failure_count AS failureCount, in_doubt_since AS inDoubtSince, preceding_message_id AS precedingMessageId
  FROM outbox AS queued
  WHERE state = 'pending' AND retry_at IS NULL
    AND destination_id NOT IN (SELECT value FROM json_each(@busyDestinationIds))
    AND NOT EXISTS (SELECT 1 FROM outbox WHERE key = queued.original_key AND state = 'pending')
    AND (in_doubt_since IS NOT NULL OR NOT EXISTS (
      SELECT 1 FROM outbox WHERE destination_id = queued.destination_id AND state = 'pending'
        AND in_doubt_since IS NOT NULL AND message = queued.message))`;
const HIGHEST_PRIORITY = 'ORDER BY priority DESC, queued.id LIMIT 1';
const HAS_DESTINATION = 'destination_kind = @kind AND destination_id = @id';

/** The transactional outbox: the durable queue of messages and edits to deliver. */
export class Outbox {
  readonly dmChannels: DmChannels;
  readonly blocks: DeliveryBlocks;
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.dmChannels = new DmChannels(connection);
    this.blocks = new DeliveryBlocks(connection);
  }

  /** Enqueues `entry`. Returns false if its key exists. An edit replaces any pending edit of the same original. */
  add(entry: NewOutboxEntry, now: number): boolean {
    const { key, kind, to, priority, message } = entry;
    const originalKey = entry.kind === 'edit' ? entry.originalKey : null;
    const insertRow = (): boolean =>
      this.#connection
        .sql(
          `INSERT INTO outbox (key, kind, destination_kind, destination_id, original_key, priority, updated_at, message)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
        )
        .run(key, kind, to.kind, to.id, originalKey, priority, now, JSON.stringify(message)).changes === 1;
    if (originalKey === null) return insertRow();
    return this.#connection.transaction(() => {
      if (!insertRow()) return false;
      this.#connection
        .sql(
          `UPDATE outbox SET state = 'replaced', message = NULL
           WHERE original_key = ? AND key != ? AND state = 'pending'`,
        )
        .run(originalKey, key);
      this.#connection.sql('UPDATE outbox SET updated_at = ? WHERE key = ?').run(now, originalKey);
      return true;
    });
  }

  /** Deletes the undelivered entry `key` and its edits. Returns false if it was delivered or is in doubt. */
  cancel(key: string): boolean {
    return this.#connection.transaction(() => {
      const { changes } = this.#connection
        .sql("DELETE FROM outbox WHERE key = ? AND state IN ('pending', 'unreachable') AND in_doubt_since IS NULL")
        .run(key);
      if (changes === 1) this.#connection.sql('DELETE FROM outbox WHERE original_key = ?').run(key);
      return changes === 1;
    });
  }

  getState(key: string): OutboxState | undefined {
    return this.#connection.sql<OutboxState>('SELECT state FROM outbox WHERE key = ?').pluck().get(key);
  }

  countPending(): number {
    return this.#connection.sql<number>("SELECT count(*) FROM outbox WHERE state = 'pending'").pluck().get()!;
  }

  /** Deletes the entries, DM channel and delivery block of `destination`. */
  deleteByDestination(destination: Destination): void {
    this.#connection.transaction(() => {
      this.#connection.sql(`DELETE FROM outbox WHERE ${HAS_DESTINATION}`).run(destination);
      this.dmChannels.delete(destination.id);
      this.blocks.deleteIfResolved(destination.id);
    });
  }

  /** Deletes the entries last updated before `before`. Their keys become reusable, and their messages uneditable. */
  async prune(before: number): Promise<void> {
    await this.#connection.deleteOlderRows('outbox', 'updated_at', before);
    this.dmChannels.prune(before);
    this.blocks.prune(before);
  }

  /**
   * Returns the due entry with the highest priority, excluding `busyDestinationIds`, optionally for one `destination`.
   */
  getNextDue(now: number, busyDestinationIds: readonly string[], destination?: Destination): OutboxEntry | undefined {
    // Reads before writing, so that an idle daemon never waits for the write lock.
    if (this.#connection.sql('SELECT 1 FROM outbox WHERE retry_at <= ?').get(now)) {
      this.#connection.sql('UPDATE outbox SET retry_at = NULL WHERE retry_at <= ?').run(now);
    }
    const row = this.#connection
      .sql<OutboxRow>(
        destination ? `${SELECT_DUE} AND ${HAS_DESTINATION} ${HIGHEST_PRIORITY}` : `${SELECT_DUE} ${HIGHEST_PRIORITY}`,
      )
      .get({ busyDestinationIds: JSON.stringify(busyDestinationIds), ...destination });
    if (!row) return undefined;
    const { kind, id, message, originalKey, ...fields } = row;
    return { ...fields, originalKey, to: { kind, id }, message: JSON.parse(message) };
  }

  /** Returns false if the entry is no longer pending. */
  setInDoubtSince(key: string, since: number | null, precedingMessageId: string | null = null): boolean {
    return (
      this.#connection
        .sql("UPDATE outbox SET in_doubt_since = ?, preceding_message_id = ? WHERE key = ? AND state = 'pending'")
        .run(since, precedingMessageId, key).changes === 1
    );
  }

  /** Makes delivery search the DM channel before it sends any pending DM. Used when a restore loses their outcomes. */
  markPendingDmsInDoubt(): void {
    this.#connection
      .sql(
        `UPDATE outbox SET in_doubt_since = updated_at
         WHERE state = 'pending' AND destination_kind = 'person' AND original_key IS NULL AND in_doubt_since IS NULL`,
      )
      .run();
  }

  markSent(key: string, { channelId, messageId }: Receipt): void {
    this.#connection
      .sql("UPDATE outbox SET state = 'sent', message = NULL, channel_id = ?, message_id = ? WHERE key = ?")
      .run(channelId, messageId, key);
  }

  markFailed(key: string, error: string): void {
    this.#connection
      .sql("UPDATE outbox SET state = 'failed', message = NULL, last_error = ? WHERE key = ?")
      .run(error, key);
  }

  /** Marks every pending entry for `destination` as unreachable. */
  markUnreachable(destination: Destination, error: string): void {
    this.#connection
      .sql(
        `UPDATE outbox SET state = 'unreachable', message = NULL, last_error = @error
         WHERE ${HAS_DESTINATION} AND state = 'pending'`,
      )
      .run({ ...destination, error });
  }

  scheduleRetry(key: string, dueAt: number, error: string): void {
    this.#connection
      .sql('UPDATE outbox SET retry_at = ?, failure_count = failure_count + 1, last_error = ? WHERE key = ?')
      .run(dueAt, error, key);
  }

  /** Like `scheduleRetry`, but resets the failure count, so `getLastError` does not report the entry. */
  postpone(key: string, dueAt: number, error: string): void {
    this.#connection
      .sql('UPDATE outbox SET retry_at = ?, failure_count = 0, last_error = ? WHERE key = ?')
      .run(dueAt, error, key);
  }

  countScheduledRetries(): number {
    return this.#connection.sql<number>('SELECT count(*) FROM outbox WHERE retry_at IS NOT NULL').pluck().get()!;
  }

  /** Returns the last error of any pending entry that has failed. */
  getLastError(): string | undefined {
    return this.#connection
      .sql<string>("SELECT last_error FROM outbox WHERE state = 'pending' AND failure_count > 0 LIMIT 1")
      .pluck()
      .get();
  }

  getReceipt(key: string): Receipt | undefined {
    return this.#connection
      .sql<Receipt>(
        "SELECT channel_id AS channelId, message_id AS messageId FROM outbox WHERE key = ? AND state = 'sent'",
      )
      .get(key);
  }

  /** Returns the ids of the messages at `destination` that are already recorded as receipts. */
  getSentMessageIds(destination: Destination): Set<string> {
    return new Set(
      this.#connection
        .sql<string>(`SELECT message_id FROM outbox WHERE ${HAS_DESTINATION} AND state = 'sent'`)
        .pluck()
        .all(destination),
    );
  }
}

interface DeliveryBlock {
  /** The key of the most recently rejected outbox entry. */
  outboxKey: string;
  retryCount: number;
  retryAt: number;
  error: string;
}

const IS_REJECTED_ROW_PENDING = "EXISTS (SELECT 1 FROM outbox WHERE key = outbox_key AND state = 'pending')";

/**
 * Destinations whose messages failed as `blocked`. They are stored separately from the outbox because a stale question
 * is requeued as a new entry, which must neither reset the backoff nor count as a recovery.
 */
export class DeliveryBlocks {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  get(destinationId: string): DeliveryBlock | undefined {
    return this.#connection
      .sql<DeliveryBlock>(
        `SELECT outbox_key AS outboxKey, retry_count AS retryCount, retry_at AS retryAt, error
         FROM delivery_blocks WHERE destination_id = ?`,
      )
      .get(destinationId);
  }

  save(destinationId: string, { outboxKey, retryCount, retryAt, error }: DeliveryBlock): void {
    this.#connection
      .sql('REPLACE INTO delivery_blocks VALUES (?, ?, ?, ?, ?)')
      .run(destinationId, outboxKey, retryCount, retryAt, error);
  }

  /** Returns the error of any block whose entry is pending, or whose retry time is within an hour of `now`. */
  getActiveError(now: number): string | undefined {
    return this.#connection
      .sql<string>(
        `SELECT error FROM delivery_blocks WHERE abs(retry_at - ?) <= ? OR ${IS_REJECTED_ROW_PENDING} LIMIT 1`,
      )
      .pluck()
      .get(now, HOUR);
  }

  /** Deletes the destination's block, unless the rejected entry is still pending. */
  deleteIfResolved(destinationId: string): void {
    this.#connection
      .sql(`DELETE FROM delivery_blocks WHERE destination_id = ? AND NOT ${IS_REJECTED_ROW_PENDING}`)
      .run(destinationId);
  }

  prune(before: number): void {
    this.#connection.sql('DELETE FROM delivery_blocks WHERE retry_at < ?').run(before);
  }
}
