import { type DeferralReason, type DropReason, SCORED_QUESTION_RETENTION, type StoredMatch } from '../domain/match.ts';
import type { RichText } from '../domain/message.ts';
import { isPaused } from '../domain/notification-settings.ts';
import type { Question } from '../domain/post.ts';
import { formatTerms, type Level, type Rule } from '../domain/rules.ts';
import type { Expert, Scorer } from '../domain/scoring.ts';
import { getSiteTitle, type Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import type { OutboxState } from '../store/delivery/outbox.ts';
import type { ScoringDeps } from './deps.ts';
import { checkEligibility, compileSubscription, type ExclusionReason, isRecent, loadCandidate } from './eligibility.ts';

const EXCLUSION_MESSAGES: Record<ExclusionReason, string> = {
  closed: 'it is closed',
  locked: 'it is locked',
  deleted: 'it was deleted',
  own: 'it is your own question',
  answered: 'you have answered it',
  'not-allowlisted': 'it is outside the tags that you limited your picks to',
  downvoted: 'it is voted down to −2 or lower',
  accepted: 'it has an accepted answer',
};

const DROP_MESSAGES: Record<DropReason, string> = {
  cap: 'your daily cap had no room left',
  stale: 'it grew too old while it waited',
  accepted: 'it got an accepted answer while it waited',
  unlisted: 'its digest was full of better ones',
};

const DEFERRAL_MESSAGES: Record<DeferralReason, string> = {
  'catch-up': 'is in your next catch-up',
  pause: 'is waiting for your pause to end',
  quiet: 'is waiting for your quiet hours to end',
  schedule: 'is waiting for your next digest',
  overflow: 'came past your daily cap, so it is waiting for your next digest',
  backlog: 'is waiting for your next digest',
};

export function explainFollow(rule: Rule): RichText {
  return ['you follow ', formatRule(rule)];
}

/**
 * Returns an explanation of `question` per candidate: a `more` rule, else the scorer's explanation, else an `only`
 * rule. Null means that none applies, and the question must not be picked.
 */
export async function explainPicks(
  scorer: Scorer,
  site: Site,
  question: Question,
  candidates: readonly { expert: Expert; boosts: readonly Rule[] }[],
): Promise<(RichText | null)[]> {
  const ruleExplanations = candidates.map(({ boosts }) => explainBoost('more', boosts));
  const unexplainedExperts = candidates.filter((_, index) => !ruleExplanations[index]).map(({ expert }) => expert);
  const modelExplanations = await scorer.explain(site, question, unexplainedExperts);
  let modelIndex = 0;
  return candidates.map(
    ({ boosts }, index) => ruleExplanations[index] ?? modelExplanations[modelIndex++] ?? explainBoost('only', boosts),
  );
}

function explainBoost(level: Level, boosts: readonly Rule[]): RichText | null {
  const rule = boosts.find((boost) => boost.level === level);
  return rule ? [`you asked for ${level} `, formatRule(rule)] : null;
}

function formatRule({ terms }: Rule): RichText {
  return { code: formatTerms(terms) };
}

/** Explains why `question` was or was not sent to `subscriber`. */
export async function explainQuestion(
  deps: ScoringDeps,
  subscriber: Subscriber,
  site: Site,
  question: Question,
): Promise<RichText> {
  const { store, clock } = deps;
  const match = store.matches.get(subscriber.id, site, question.id);
  if (match) return explainMatchStatus(match, store.outbox.getState(match.messageKey ?? ''));
  if (
    clock.now() - question.publishedAt > SCORED_QUESTION_RETENTION &&
    subscriber.subscriptions.some(({ since }) => since <= question.publishedAt)
  ) {
    return 'That was too long ago: I keep no record of why I passed over a question of that age.';
  }
  return ["I didn't send it, because ", await explainNoMatch(deps, subscriber, site, question), '.'];
}

function explainMatchStatus(
  { source, reason, sentAt, dropReason, deferralReason }: StoredMatch,
  outboxState: OutboxState | undefined,
): RichText {
  const reasonClause: RichText = reason ? [', because ', reason] : [];
  if (source === 'offer') return ['I offered it to you for your team', reasonClause, '.'];
  if (sentAt !== null && outboxState && outboxState !== 'sent') {
    const deliveryText = outboxState === 'pending' ? '. It is on its way.' : ', but could not deliver it.';
    return ['I chose it for you', reasonClause, deliveryText];
  }
  if (sentAt !== null) return ['I sent it ', { time: sentAt }, deferralReason ? ' in a digest' : '', reasonClause, '.'];
  const pendingText = deferralReason ? DEFERRAL_MESSAGES[deferralReason] : 'is waiting until it is due';
  const statusText = dropReason ? `was not sent: ${DROP_MESSAGES[dropReason]}` : pendingText;
  return ['I chose it for you', reasonClause, `. It ${statusText}.`];
}

async function explainNoMatch(
  { store, scorer, clock }: ScoringDeps,
  subscriber: Subscriber,
  site: Site,
  question: Question,
): Promise<RichText> {
  const { notificationSettings } = subscriber;
  const { unansweredAfter, picks, target } = notificationSettings;
  const subscription = subscriber.subscriptions.find((candidate) => candidate.site === site);
  if (!subscriber.active || !subscription) return `you are not subscribed on ${getSiteTitle(site)}`;
  const { rules, expert } = compileSubscription(subscriber, subscription);
  const eligibility = checkEligibility(loadCandidate(store, site, question), subscription, rules);
  if (eligibility.kind === 'ineligible') return EXCLUSION_MESSAGES[eligibility.exclusionReason];
  if (eligibility.kind === 'ignore') return ['you ignore ', formatRule(eligibility.rule)];
  if (question.publishedAt < subscription.since) return 'it was asked before you subscribed';
  if (unansweredAfter !== null && question.answerCount > 0) return 'you want only unanswered questions';
  if (store.candidates.getScoredTags(site, question.id) === undefined) {
    return isRecent(question, clock.now()) ? 'I have not got to it yet' : 'it was over three days old before I saw it';
  }
  if (eligibility.kind === 'follow') return ['it did not match when I saw it. Now ', explainFollow(eligibility.rule)];
  if (!picks) return 'your picks are off, and you follow none of its tags';
  if (isPaused(notificationSettings, clock.now())) return 'you are paused';
  const lessExplanation = explainBoost('less', eligibility.boosts);
  if (lessExplanation) return lessExplanation;
  const [reason = null] = await explainPicks(scorer, site, question, [{ expert, boosts: eligibility.boosts }]);
  if (reason === null) return 'nothing in your history or preferences links you to it';
  return [`it was not among your best ${target} or so a day, although `, reason];
}
