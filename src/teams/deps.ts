import type { DeliveryDeps } from '../delivery/deps.ts';
import type { MatchingDeps } from '../matching/deps.ts';

/** The dependencies of team jobs and commands. */
export interface TeamDeps extends MatchingDeps, DeliveryDeps {}
