import { hash } from 'node:crypto';

/**
 * Returns the SHA-256 of `key`. Use it for keys that may contain user input, which must not be readable after `delete
 * me`.
 */
export function hashKey(key: string): Buffer {
  return hash('sha256', key, 'buffer');
}
