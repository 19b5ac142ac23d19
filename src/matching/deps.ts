import type { Scorer } from '../domain/scoring.ts';
import type { SyncDeps } from '../sync/deps.ts';
import type { SubscriberCache } from './subscriber-cache.ts';

/** The dependencies of matching, which rechecks questions through `sync` before it dispatches them. */
export interface MatchingDeps extends SyncDeps {
  scorer: Scorer;
  subscriberCache: SubscriberCache;
}

/** The subset of `MatchingDeps` that is required to score stored questions. */
export type ScoringDeps = Pick<MatchingDeps, 'store' | 'scorer' | 'clock'>;
