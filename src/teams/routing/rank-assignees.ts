/** The number of recent first offers over which a member's load is measured. */
export const LOAD_WINDOW = 100;
/** A member's maximum share of the window while others are available, in a team of six or more. */
const MAX_SHARE = 0.28;
/** In a smaller team, the maximum share is this multiple of an equal share. */
const EQUAL_SHARE_MULTIPLIER = 1.6;
/** The lower bound of the per-member offer limit, which applies while a new team's window is nearly empty. */
const MIN_OFFER_LIMIT = 3;
/** The score's divisor at the offer limit. It reserves a member's remaining offers for their highest scores. */
const MAX_LOAD_PENALTY = 4;
/** The score is divided by `1 + ASSIGNMENT_PENALTY * assignedCount`. */
const ASSIGNMENT_PENALTY = 0.25;

/** The primary sort key, ascending. */
const TIERS = { roundRobin: 0, belowLimit: 1, atLimit: 2 };

export interface AssigneeCandidate {
  id: string;
  /** The probability that the member answers the question, or null if they have no profile. */
  score: number | null;
  /** The number of tickets that are currently offered to or claimed by the member. */
  assignedCount: number;
}

interface TeamLoad {
  /** The recipients of the team's recent first offers, newest first. */
  firstOfferRecipientIds: readonly string[];
  /** The number of members who accept offers, including those who are unavailable. */
  teamSize: number;
}

/**
 * Returns the ids of `candidates` in offer order. Load is balanced only if `isFirstOffer`, because a ticket's first
 * offer is the one that is most often accepted.
 */
export function rankAssignees(
  candidates: readonly AssigneeCandidate[],
  { firstOfferRecipientIds, teamSize }: TeamLoad,
  isFirstOffer: boolean,
): string[] {
  const maxShare = Math.max(MAX_SHARE, EQUAL_SHARE_MULTIPLIER / teamSize);
  const offerLimit = Math.max(MIN_OFFER_LIMIT, Math.round(maxShare * (firstOfferRecipientIds.length + 1)));
  const sortKeys = candidates.map(({ id, score, assignedCount }) => {
    const latestOfferIndex = firstOfferRecipientIds.indexOf(id);
    const offerCountSinceLastReceived = latestOfferIndex === -1 ? firstOfferRecipientIds.length : latestOfferIndex;
    const receivedOfferCount = firstOfferRecipientIds.filter((recipientId) => recipientId === id).length;
    const utilization = isFirstOffer ? receivedOfferCount / offerLimit : 0;
    // A member without a score is scheduled round-robin: once per `teamSize` first offers.
    const isRoundRobinDue =
      isFirstOffer && score === null && offerCountSinceLastReceived >= Math.min(teamSize, LOAD_WINDOW - 1);
    const tier = isRoundRobinDue ? TIERS.roundRobin : utilization < 1 ? TIERS.belowLimit : TIERS.atLimit;
    const weight = (score ?? 0) / (1 + ASSIGNMENT_PENALTY * assignedCount) / MAX_LOAD_PENALTY ** (utilization ** 4);
    return { id, tier, weight, skippedOfferCount: offerCountSinceLastReceived };
  });
  return sortKeys
    .sort((a, b) => a.tier - b.tier || b.weight - a.weight || b.skippedOfferCount - a.skippedOfferCount)
    .map(({ id }) => id);
}
