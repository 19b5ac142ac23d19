import { DAY } from '../../core/time.ts';
import type { RichText } from '../../domain/message.ts';
import { isPaused, isQuiet } from '../../domain/notification-settings.ts';
import type { Question } from '../../domain/post.ts';
import { RuleSet } from '../../domain/rules.ts';
import type { Expert, Scorer } from '../../domain/scoring.ts';
import type { Site } from '../../domain/site.ts';
import type { Subscriber } from '../../domain/subscriber.ts';
import type { TeamMember, Ticket } from '../../domain/team.ts';
import { applyBoosts, checkEligibility, loadCandidate } from '../../matching/eligibility.ts';
import type { Store } from '../../store/store.ts';
import type { AssigneeCandidate } from './rank-assignees.ts';

/** Returns true if the subscriber is reachable by DM, and is neither paused nor in quiet hours at `now`. */
export function isAvailable({ notificationSettings, unreachableSince }: Subscriber, now: number): boolean {
  return unreachableSince === null && !isPaused(notificationSettings, now) && !isQuiet(notificationSettings, now);
}

/** Returns true if the member accepts offers, is available at `now`, and is below their daily cap. */
export function canReceiveDm(store: Store, { id, acceptsOffers }: TeamMember, now: number): boolean {
  const subscriber = store.subscribers.get(id)!;
  return (
    acceptsOffers &&
    isAvailable(subscriber, now) &&
    store.matches.countInstantMessages(id, now - DAY) < subscriber.notificationSettings.cap
  );
}

/** Returns the `members` who are eligible for an offer of `ticket`. `scores` is the result of `scoreMembers`. */
export function listAssigneeCandidates(
  store: Store,
  ticket: Ticket,
  members: readonly TeamMember[],
  scores: ReadonlyMap<string, number>,
  now: number,
): AssigneeCandidate[] {
  const { site, question } = ticket;
  const candidateQuestion = loadCandidate(store, site, question);
  const previousAssigneeIds = store.teams.assignments.listPreviousAssignees(ticket.id);
  return members.flatMap((member) => {
    const { id, profiles } = member;
    const hasSeenQuestion =
      previousAssigneeIds.includes(id) || (store.matches.get(id, site, question.id)?.sentAt ?? null) !== null;
    if (hasSeenQuestion || !canReceiveDm(store, member, now)) return [];
    const subscription = { site, profileId: profiles[site] ?? null, since: 0 };
    const rules = new RuleSet(store.subscribers.get(id)!.rules, site);
    const eligibility = checkEligibility(candidateQuestion, subscription, rules);
    // `only` rules and downvotes filter personal picks, but not team offers.
    const isExcluded =
      eligibility.kind === 'ineligible' &&
      eligibility.exclusionReason !== 'not-allowlisted' &&
      eligibility.exclusionReason !== 'downvoted';
    if (isExcluded || eligibility.kind === 'ignore') return [];
    const boosts = eligibility.kind === 'model' ? eligibility.boosts : [];
    const score = scores.has(id) ? applyBoosts(scores.get(id)!, boosts) : null;
    return [{ id, score, assignedCount: store.teams.tickets.countAssigned(ticket.teamId, id) }];
  });
}

/** Maps the id of each member with a profile on `site` to the probability that they answer `question`. */
export async function scoreMembers(
  scorer: Scorer,
  site: Site,
  question: Question,
  members: readonly TeamMember[],
): Promise<Map<string, number>> {
  const linkedMembers = members.filter(({ profiles }) => profiles[site] !== undefined);
  if (linkedMembers.length === 0) return new Map();
  const experts = linkedMembers.map(({ profiles }) => toExpert(profiles[site]!));
  const scores = await scorer.score(site, question, experts);
  return new Map(linkedMembers.map(({ id }, index) => [id, scores[index]!]));
}

/** Returns a second-person explanation of the member's score for `question`, or null if there is none. */
export async function explainMemberScore(
  scorer: Scorer,
  site: Site,
  question: Question,
  { profiles }: TeamMember,
): Promise<RichText | null> {
  if (profiles[site] === undefined) return null;
  const [explanation = null] = await scorer.explain(site, question, [toExpert(profiles[site])]);
  return explanation;
}

/** `interests` is empty because teammates can see the ranking, and a member's preferences are private. */
function toExpert(profileId: number): Expert {
  return { profileId, interests: [] };
}
