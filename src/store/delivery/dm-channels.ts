import type { Connection } from '../connection.ts';

export interface DmChannel {
  channelId: string;
  /** The read cursor: no message up to this Discord id is handled again. */
  lastReadMessageId: string;
  /** Ids after `lastReadMessageId` that were handled while earlier messages could not be fetched. */
  handledIds: readonly string[];
  /** The id of the user message whose handler is running. */
  inProgressId: string | null;
}

/** Each user's DM channel id and read cursor, which let the bot reuse the channel and read it after downtime. */
export class DmChannels {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  get(personId: string): DmChannel | undefined {
    const row = this.#connection
      .sql<Omit<DmChannel, 'handledIds'> & { handledIds: string }>(
        `SELECT channel_id AS channelId, last_read_message_id AS lastReadMessageId, handled_ids AS handledIds,
           in_progress_id AS inProgressId
         FROM dm_channels WHERE person_id = ?`,
      )
      .get(personId);
    return row && { ...row, handledIds: JSON.parse(row.handledIds) };
  }

  /** Upserts the channel id and the activity time. `lastReadMessageId` applies only if `personId` has no row yet. */
  save(
    personId: string,
    { channelId, lastReadMessageId }: Pick<DmChannel, 'channelId' | 'lastReadMessageId'>,
    now: number,
  ): void {
    this.#connection
      .sql(
        `INSERT INTO dm_channels (person_id, channel_id, last_read_message_id, active_at) VALUES (?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET channel_id = excluded.channel_id, active_at = excluded.active_at`,
      )
      .run(personId, channelId, lastReadMessageId, now);
  }

  // The next three methods never insert, so they store nothing about a user who has no row.

  /** Moves the read cursor forward to `id`, never back. */
  advanceCursor(personId: string, id: string): void {
    this.#connection
      .sql(
        `UPDATE dm_channels SET last_read_message_id = @id, handled_ids = (
           SELECT json_group_array(value) FROM json_each(handled_ids)
           WHERE CAST(value AS INTEGER) > CAST(@id AS INTEGER))
         WHERE person_id = @personId AND CAST(last_read_message_id AS INTEGER) < CAST(@id AS INTEGER)`,
      )
      .run({ personId, id });
  }

  addHandledId(personId: string, id: string): void {
    this.#connection
      .sql("UPDATE dm_channels SET handled_ids = json_insert(handled_ids, '$[#]', ?) WHERE person_id = ?")
      .run(id, personId);
  }

  setInProgressId(personId: string, id: string | null): void {
    this.#connection.sql('UPDATE dm_channels SET in_progress_id = ? WHERE person_id = ?').run(id, personId);
  }

  listInProgress(): { personId: string; channelId: string; messageId: string }[] {
    return this.#connection
      .sql<{ personId: string; channelId: string; messageId: string }>(
        `SELECT person_id AS personId, channel_id AS channelId, in_progress_id AS messageId
         FROM dm_channels WHERE in_progress_id IS NOT NULL`,
      )
      .all();
  }

  listRecentlyActive(limit: number): string[] {
    return this.#connection
      .sql<string>('SELECT person_id FROM dm_channels ORDER BY active_at DESC LIMIT ?')
      .pluck()
      .all(limit);
  }

  delete(personId: string): void {
    this.#connection.sql('DELETE FROM dm_channels WHERE person_id = ?').run(personId);
  }

  /** Deletes the channels of non-subscribers whose last activity precedes `before`. */
  prune(before: number): void {
    this.#connection
      .sql('DELETE FROM dm_channels WHERE active_at < ? AND person_id NOT IN (SELECT id FROM subscribers)')
      .run(before);
  }
}
