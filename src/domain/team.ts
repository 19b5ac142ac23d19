import { DAY, HOUR } from '../core/time.ts';
import type { RichText } from './message.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, getNextDigestTime } from './notification-settings.ts';
import type { Question } from './post.ts';
import type { Rule } from './rules.ts';
import type { Site } from './site.ts';

export const MAX_OFFERS_PER_QUESTION = 3;
/** How long a team is retained after its channel or server is removed, in seconds. */
export const TEAM_RETENTION = 30 * DAY;
/** Replaces the name of a user who has deleted their data, in posted messages. */
export const FORMER_MEMBER = 'a former member';

export interface TeamTimeouts {
  /** Seconds until an unanswered offer expires. */
  offerTimeout: number;
  /** Seconds from a claim to its reminder, and from the reminder to its expiry. */
  claimTimeout: number;
}

export const DEFAULT_TIMEOUTS: TeamTimeouts = { offerTimeout: 2 * HOUR, claimTimeout: DAY };

/** A rule that includes (`follow`) or excludes (`ignore`) questions from a team's coverage. */
export interface Topic extends Rule {
  level: 'follow' | 'ignore';
  site: Site;
  /** Questions published before this timestamp are backlog. */
  since: number;
}

/** A group of users among whom the questions on `topics` are routed. A team belongs to one channel. */
export interface Team extends TeamTimeouts {
  id: number;
  serverId: string;
  channelId: string;
  topics: readonly Topic[];
  /** Non-null while the bot cannot post in the channel, which suspends offers. */
  unreachableSince: number | null;
  /** Non-null while the team's server is not served or its channel is deleted. The team's data is retained. */
  disabledAt: number | null;
  /** Non-null from the deletion of the channel until the team is restored in another one. */
  channelDeletedAt: number | null;
  /** When the next weekly report is due. */
  reportAt: number;
}

export interface TeamMember {
  id: string;
  /** The last known display name in the team's server. */
  name: string | null;
  /** False for a member who only claims tickets in the channel and receives no DMs. */
  acceptsOffers: boolean;
  /** The profile id per site: the one registered with the team, or else that of the member's subscription. */
  profiles: Readonly<Record<Site, number>>;
}

/** A manager's removal of a user from a team. `personId` and `name` are null if the user has no stored data. */
export interface TeamRemoval {
  teamId: number;
  personId: string | null;
  name: string | null;
  removedAt: number;
}

export type TicketStatus =
  /** A transient state between offers. */
  | 'routing'
  | 'offered'
  | 'open'
  | 'claimed'
  /** Answered by a member, or has an accepted answer by any user. */
  | 'answered'
  | 'done'
  /** A member pressed "Not ours". */
  | 'dismissed'
  /** Closed, locked or deleted on the site. */
  | 'closed'
  /** The question was retagged, or the team removed its topic. */
  | 'uncovered';

export const CLAIMABLE_STATUSES: readonly TicketStatus[] = ['routing', 'offered', 'open'];
export const UNRESOLVED_STATUSES: readonly TicketStatus[] = [...CLAIMABLE_STATUSES, 'claimed'];

/** A question tracked by one team, displayed as a card in its channel. */
export interface Ticket {
  id: number;
  teamId: number;
  site: Site;
  question: Question;
  /** True if the question was not new at ticket creation. It gets no offers, and no card until it is claimed. */
  backlog: boolean;
  status: TicketStatus;
  /** The member to whom `status` refers. */
  assigneeId: string | null;
  assigneeName: string | null;
  /** When the ticket entered `status`. */
  since: number;
  /** When `status` expires. */
  dueAt: number | null;
  reminded: boolean;
  remainingOfferCount: number;
  /** A hash of the last enqueued card; null if there is no card. */
  contentHash: string | null;
}

/** An offer of a ticket to one member, sent as a DM. */
export interface Offer {
  personId: string;
  reason: RichText | null;
  /** A hash of the last enqueued DM. */
  contentHash: string | null;
}

export function listCoveredSites({ topics }: Team): Site[] {
  return [...new Set(topics.filter(({ level }) => level === 'follow').map(({ site }) => site))];
}

/** Returns the first Monday, 09:00 UTC, after `now`. */
export function getNextReportTime(now: number): number {
  return getNextDigestTime({ ...DEFAULT_NOTIFICATION_SETTINGS, delivery: 'weekly' }, now);
}
