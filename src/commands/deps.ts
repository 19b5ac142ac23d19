import type { DeliveryDeps } from '../delivery/deps.ts';
import type { MatchingDeps } from '../matching/deps.ts';

/** The dependencies of the chat commands. */
export interface CommandDeps extends MatchingDeps, DeliveryDeps {
  /** Erases all data about a person, including their team data. Call it in a transaction. */
  erasePerson(personId: string): void;
}
