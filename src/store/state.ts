import type { Connection } from './connection.ts';

/** A persistent key-value store for small JSON values. */
export class State {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  get<Value>(key: string): Value | undefined {
    const json = this.#connection.sql<string>('SELECT value FROM state WHERE key = ?').pluck().get(key);
    return json === undefined ? undefined : JSON.parse(json);
  }

  /** Returns the values whose keys start with `prefix`, in key order. */
  listByPrefix<Value>(prefix: string): Value[] {
    return this.#connection
      .sql<string>('SELECT value FROM state WHERE key >= @prefix AND key < @prefix || char(0x10ffff) ORDER BY key')
      .pluck()
      .all({ prefix })
      .map((json) => JSON.parse(json));
  }

  set(key: string, value: unknown): void {
    this.#connection.sql('REPLACE INTO state VALUES (?, ?)').run(key, JSON.stringify(value));
  }

  delete(key: string): void {
    this.#connection.sql('DELETE FROM state WHERE key = ?').run(key);
  }
}
