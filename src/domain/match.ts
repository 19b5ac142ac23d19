import { DAY, MINUTE } from '../core/time.ts';
import type { RichText } from './message.ts';
import type { Question, QuestionState } from './post.ts';
import type { Site } from './site.ts';

/** Questions published longer ago than this are not matched. */
export const MAX_QUESTION_AGE = 3 * DAY;

/** Retention periods of match records and of scored-question records. */
export const MATCH_RETENTION = 90 * DAY;
export const SCORED_QUESTION_RETENTION = 30 * DAY;

/** A longer gap between successful polls is an outage, whose questions are sent as one catch-up digest. */
export const MAX_POLL_GAP = 90 * MINUTE;

/** A question fetched within this time is dispatched without a recheck. */
export const QUESTION_CACHE_TTL = 2 * MINUTE;

/** A recommended question with its explanation. */
export interface Suggestion {
  site: Site;
  question: Question;
  reason: RichText | null;
}

/** The mechanism that created a match. */
export type MatchSource = 'offer' | 'follow' | 'pick' | 'backlog';

/** Why a match is deferred to a digest instead of being sent as an instant DM. */
export type DeferralReason = 'catch-up' | 'pause' | 'quiet' | 'schedule' | 'overflow' | 'backlog';

/** Why a match was permanently dropped. */
export type DropReason = 'cap' | 'stale' | 'accepted' | 'unlisted';

/** A question selected for a subscriber. It is unique per subscriber and question, which prevents duplicate DMs. */
export interface Match extends Suggestion {
  subscriberId: string;
  source: MatchSource;
  score: number;
  matchedAt: number;
  deferralReason: DeferralReason | null;
}

export interface StoredMatch extends Match {
  /** Null while the match is pending. */
  sentAt: number | null;
  /** The key of the outbox entry that contains the match. */
  messageKey: string | null;
  /** The question state that the message currently displays. */
  displayedState: QuestionState | null;
  dropReason: DropReason | null;
  /** When `question` was last fetched from the API. */
  checkedAt: number | null;
}
