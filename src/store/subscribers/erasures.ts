import { createHmac, randomBytes } from 'node:crypto';
import type { Connection } from '../connection.ts';

export interface Erasure {
  salt: Buffer;
  personHash: Buffer;
  erasureCount: number;
}

const SALT_BYTES = 16;

function hashPersonId(salt: Buffer, personId: string): Buffer {
  return createHmac('sha256', salt).update(personId).digest();
}

/** The log of `delete me` requests, which stores only salted hashes of user ids. */
export class Erasures {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  record(personId: string): void {
    const salt = this.getSalt();
    this.#connection
      .sql('INSERT INTO erasures VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET erasure_count = erasure_count + 1')
      .run(salt, hashPersonId(salt, personId));
  }

  /** Adds entries from another database's log. */
  merge(erasures: readonly Erasure[]): void {
    const upsert = this.#connection.sql(
      `INSERT INTO erasures VALUES (@salt, @personHash, @erasureCount)
       ON CONFLICT DO UPDATE SET erasure_count = max(erasure_count, excluded.erasure_count)`,
    );
    for (const erasure of erasures) upsert.run(erasure);
  }

  list(): Erasure[] {
    return this.#connection
      .sql<Erasure>('SELECT salt, person_hash AS personHash, erasure_count AS erasureCount FROM erasures')
      .all();
  }

  /** Returns the `erasures` that this database has not applied. */
  filterUnapplied(erasures: readonly Erasure[]): Erasure[] {
    const select = this.#connection.sql(
      'SELECT 1 FROM erasures WHERE salt = @salt AND person_hash = @personHash AND erasure_count >= @erasureCount',
    );
    return erasures.filter((erasure) => select.get(erasure) === undefined);
  }

  /** Returns the user ids stored in this database that match one of `erasures`. */
  findPersonIds(erasures: readonly Erasure[]): string[] {
    if (erasures.length === 0) return [];
    const salts = [...new Map(erasures.map(({ salt }) => [salt.toHex(), salt])).values()];
    const hashes = new Set(erasures.map(({ personHash }) => personHash.toHex()));
    return this.#connection
      .sql<string>(
        `SELECT id FROM subscribers UNION SELECT person_id FROM dialog_state UNION SELECT person_id FROM dm_channels
         UNION SELECT destination_id FROM outbox WHERE destination_kind = 'person'`,
      )
      .pluck()
      .all()
      .filter((personId) => salts.some((salt) => hashes.has(hashPersonId(salt, personId).toHex())));
  }

  /** Returns a counter that increases with every erasure, in any process. */
  getTotalCount(): number {
    return this.#connection.sql<number>('SELECT total(erasure_count) FROM erasures').pluck().get()!;
  }

  /** Returns the current salt. Two databases share it only if one log continues the other without a gap. */
  getSalt(): Buffer {
    return this.#connection.sql<Buffer>('SELECT salt FROM erasure_log').pluck().get()!;
  }

  /** Continues the log that `salt` identifies, or by default starts a new one. */
  setSalt(salt: Buffer = randomBytes(SALT_BYTES)): void {
    this.#connection.sql('UPDATE erasure_log SET salt = ?').run(salt);
  }

  requestVacuum(now: number): void {
    this.#connection.sql('UPDATE erasure_log SET vacuum_requested_at = coalesce(vacuum_requested_at, ?)').run(now);
  }

  getVacuumRequestTime(): number | null {
    return this.#connection.sql<number | null>('SELECT vacuum_requested_at FROM erasure_log').pluck().get()!;
  }

  clearVacuumRequest(): void {
    this.#connection.sql('UPDATE erasure_log SET vacuum_requested_at = NULL').run();
  }
}
