import type { Message } from '../../domain/message.ts';
import { FORMER_MEMBER } from '../../domain/team.ts';
import type { Connection } from '../connection.ts';

/** Team-specific operations on the outbox. */
export class TeamOutbox {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns the keys of the channel's pending messages, excluding edits. */
  listPendingKeys(channelId: string): string[] {
    return this.#connection
      .sql<string>("SELECT key FROM outbox WHERE destination_id = ? AND state = 'pending' AND original_key IS NULL")
      .pluck()
      .all(channelId);
  }

  /**
   * Delays the channel's pending entries, or only `key`, to `until`. It resets their failure counts, since a missing
   * permission is not an outage.
   */
  postpone(channelId: string, until: number, key: string | null = null): void {
    this.#connection
      .sql(
        `UPDATE outbox SET retry_at = @until, failure_count = 0
         WHERE destination_id = @channelId AND state = 'pending' AND key = coalesce(@key, key)`,
      )
      .run({ channelId, until, key });
  }

  /**
   * Stores `message` as the latest content of the entry `key` if it mentions a user, and deletes the stored content
   * otherwise.
   */
  recordMentions(key: string, message: Message): void {
    this.#connection.sql('DELETE FROM messages_with_mentions WHERE key = ?').run(key);
    this.#connection
      .sql(
        `INSERT INTO messages_with_mentions SELECT key, @json FROM outbox
         WHERE key = @key AND instr(@json, '{"person":')`,
      )
      .run({ key, json: JSON.stringify(message) });
  }

  /**
   * Removes the mentions of `personId` from pending messages. Returns the anonymized content of the cards and reports
   * that mention the user.
   */
  anonymize(personId: string): { key: string; channelId: string; message: Message }[] {
    const mentionPrefix = JSON.stringify({ person: personId }).slice(0, -1);
    const parseAnonymized = (json: string): Message =>
      JSON.parse(json, (_, value) => (value?.person === personId ? FORMER_MEMBER : value));
    const pendingRows = this.#connection
      .sql<{ key: string; json: string }>(
        "SELECT key, message AS json FROM outbox WHERE state = 'pending' AND instr(message, ?)",
      )
      .all(mentionPrefix);
    for (const { key, json } of pendingRows) {
      this.#connection
        .sql('UPDATE outbox SET message = ? WHERE key = ?')
        .run(JSON.stringify(parseAnonymized(json)), key);
    }
    return this.#connection
      .sql<{ key: string; channelId: string; json: string }>(
        `SELECT key, destination_id AS channelId, messages_with_mentions.message AS json
         FROM messages_with_mentions CROSS JOIN outbox USING (key) WHERE instr(messages_with_mentions.message, ?)`,
      )
      .all(mentionPrefix)
      .map(({ key, channelId, json }) => ({ key, channelId, message: parseAnonymized(json) }));
  }

  /**
   * Exempts the entries that may still be edited from outbox pruning. A card's key is `cardKeyPrefix` plus its ticket
   * id.
   */
  extendRetention(cardKeyPrefix: string, now: number): void {
    this.#connection
      .sql(
        `UPDATE outbox SET updated_at = ? WHERE key IN (
           SELECT ? || id FROM tickets WHERE status != 'answered' UNION ALL SELECT key FROM messages_with_mentions)`,
      )
      .run(now, cardKeyPrefix);
  }
}
