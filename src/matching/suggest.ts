import { forEachYielding } from '../core/event-loop.ts';
import { DAY, WEEK } from '../core/time.ts';
import { MATCH_RETENTION, type Suggestion } from '../domain/match.ts';
import type { Message } from '../domain/message.ts';
import { isPaused } from '../domain/notification-settings.ts';
import type { Question } from '../domain/post.ts';
import { isWildcard } from '../domain/rules.ts';
import { withCreationTime } from '../domain/scoring.ts';
import type { Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { isSiteAllowed } from '../stackexchange/sites-in-use.ts';
import { refreshBacklog } from '../sync/backlog.ts';
import { getTrustedTime } from '../sync/clock.ts';
import type { MatchingDeps, ScoringDeps } from './deps.ts';
import {
  applyBoosts,
  type CompiledSubscription,
  checkEligibility,
  compileSubscription,
  type Eligibility,
  loadCandidate,
} from './eligibility.ts';
import { explainFollow, explainPicks } from './explain.ts';
import { buildQuestionListMessage } from './messages.ts';

const MAX_SUGGESTION_AGE = 365 * DAY;
/** The maximum time since a question was last fetched. Beyond it, the question may have been closed. */
const MAX_TIME_SINCE_CHECK = 3 * DAY;
const MAX_RETRIEVED_QUESTIONS = 2000;
const MAX_SCORED_QUESTIONS = 60;
const MAX_SUGGESTIONS = 30;
const TOP_TAG_COUNT = 50;
/** Added to the pre-ranking score. Both exceed any tag similarity. */
const RULE_BONUSES = { follow: 20, boost: 10 };
const INITIAL_SUGGESTION_COUNT = 3;
const BACKLOG_DIGEST_LENGTH = 5;

interface SuggestionFilter {
  site?: Site;
  tag?: string;
  /** Excludes questions that were sent to the subscriber, or are older than `MATCH_RETENTION`. */
  unsentOnly?: boolean;
}

interface SuggestionCandidate {
  question: Question;
  eligibility: Extract<Eligibility, { kind: 'follow' | 'model' }>;
  prerankScore: number;
}

/** Returns the top stored questions that are open and unanswered: follows first, then by descending score. */
export async function suggestQuestions(
  deps: ScoringDeps,
  subscriber: Subscriber,
  filter: SuggestionFilter = {},
): Promise<(Suggestion & { score: number })[]> {
  const { scorer, clock } = deps;
  const subscriptions = subscriber.subscriptions.filter(({ site }) => site === (filter.site ?? site));
  if (subscriptions.length === 0 && filter.site) subscriptions.push({ site: filter.site, profileId: null, since: 0 });
  const suggestions: (Suggestion & { score: number; isFollow: boolean })[] = [];
  for (const subscription of subscriptions) {
    const { site } = subscription;
    const compiledSubscription = compileSubscription(subscriber, subscription);
    const { expert } = compiledSubscription;
    const experts = [expert];
    for (const { question, eligibility } of await generateCandidates(
      deps,
      subscriber.id,
      compiledSubscription,
      filter,
    )) {
      const isFollow = eligibility.kind === 'follow';
      const redatedQuestion = withCreationTime(question, clock.now());
      const [probability = 0] = await scorer.score(site, redatedQuestion, experts);
      const score = isFollow ? probability : applyBoosts(probability, eligibility.boosts);
      const [reason = null] = isFollow
        ? [explainFollow(eligibility.rule)]
        : await explainPicks(scorer, site, redatedQuestion, [{ expert, boosts: eligibility.boosts }]);
      // The results of an explicit tag filter need no explanation.
      if (reason !== null || filter.tag) suggestions.push({ site, question, reason, score, isFollow });
    }
  }
  suggestions.sort((a, b) => Number(b.isFollow) - Number(a.isFollow) || b.score - a.score);
  return suggestions.slice(0, MAX_SUGGESTIONS).map(({ isFollow, ...suggestion }) => suggestion);
}

/** Pre-ranks open questions by rules and tag similarity, because scoring all of them is too slow for a command. */
async function generateCandidates(
  { store, scorer, clock }: ScoringDeps,
  subscriberId: string,
  { subscription, rules }: CompiledSubscription,
  { tag, unsentOnly }: SuggestionFilter,
): Promise<SuggestionCandidate[]> {
  const { site, profileId } = subscription;
  const now = clock.now();
  const topTags = profileId === null ? [] : await scorer.listTopTags(site, profileId, TOP_TAG_COUNT);
  const weightByTag = new Map(topTags.map((topTag, rank) => [topTag, 1 / (rank + 3)]));
  const questions = store.candidates.listUnanswered(site, {
    tag: tag ?? null,
    since: now - (unsentOnly ? MATCH_RETENTION : MAX_SUGGESTION_AGE),
    checkedSince: now - MAX_TIME_SINCE_CHECK,
    limit: MAX_RETRIEVED_QUESTIONS,
  });
  const candidates: SuggestionCandidate[] = [];
  await forEachYielding(questions, (question) => {
    if (unsentOnly && store.matches.get(subscriberId, site, question.id)) return;
    const eligibility = checkEligibility(loadCandidate(store, site, question), subscription, rules);
    if (eligibility.kind !== 'follow' && eligibility.kind !== 'model') return;
    const { tags } = question;
    const tagSimilarity = tags.reduce((sum, name) => sum + (weightByTag.get(name) ?? 0) / Math.sqrt(tags.length), 0);
    candidates.push({ question, eligibility, prerankScore: getRuleBonus(eligibility) + tagSimilarity });
  });
  return candidates.sort((a, b) => b.prerankScore - a.prerankScore).slice(0, MAX_SCORED_QUESTIONS);
}

function getRuleBonus(eligibility: SuggestionCandidate['eligibility']): number {
  if (eligibility.kind === 'follow') return RULE_BONUSES.follow;
  return eligibility.boosts.some(({ level }) => level !== 'less') ? RULE_BONUSES.boost : 0;
}

/** Returns a list of open questions for a new subscriber on `site`, or undefined if there are none. */
export async function buildInitialSuggestions(
  deps: MatchingDeps,
  subscriber: Subscriber,
  site: Site,
): Promise<Message | undefined> {
  const fetchSuggestions = async (tag?: string): Promise<Suggestion[]> => {
    await refreshBacklog(deps, site, tag);
    return suggestQuestions(deps, subscriber, { site });
  };
  let suggestions = await fetchSuggestions();
  // The site's newest page may contain no question on a specialist's tags.
  const topTag = suggestions.length < INITIAL_SUGGESTION_COUNT ? await findTopTag(deps, subscriber, site) : undefined;
  if (topTag) suggestions = await fetchSuggestions(topTag);
  if (suggestions.length === 0) return undefined;
  const heading = 'You could answer these now. Say "find" for more.';
  return buildQuestionListMessage(heading, suggestions.slice(0, INITIAL_SUGGESTION_COUNT));
}

/** Returns the first exact tag in the subscriber's positive rules on `site`, or else the top tag of their profile. */
export async function findTopTag(
  { scorer }: Pick<MatchingDeps, 'scorer'>,
  { rules, subscriptions }: Subscriber,
  site: Site,
): Promise<string | undefined> {
  const exactTerm = rules
    .filter((rule) => rule.level !== 'less' && rule.level !== 'ignore' && (rule.site ?? site) === site)
    .flatMap(({ terms }) => terms.filter((term) => 'tag' in term))
    .find(({ tag }) => !isWildcard(tag));
  if (exactTerm) return exactTerm.tag;
  const profileId = subscriptions.find((subscription) => subscription.site === site)?.profileId;
  return profileId ? (await scorer.listTopTags(site, profileId, 1))[0] : undefined;
}

/** Adds backlog matches, which are dispatched as one digest, for each subscriber who has had no pick for a week. */
export async function createBacklogDigests(deps: MatchingDeps, signal?: AbortSignal): Promise<void> {
  const { settings, store, clock } = deps;
  for (const subscriberId of store.matches.listSubscribersWithoutPicks(getTrustedTime(deps, WEEK) - WEEK)) {
    signal?.throwIfAborted();
    const subscriber = store.subscribers.get(subscriberId);
    if (!subscriber || subscriber.unreachableSince !== null) continue;
    const { picks, backlogDigest } = subscriber.notificationSettings;
    if (!picks || !backlogDigest || isPaused(subscriber.notificationSettings, clock.now() - WEEK)) continue;
    const subscriptions = subscriber.subscriptions.filter(({ site }) => isSiteAllowed(settings, site));
    for (const { site } of subscriptions) await refreshBacklog(deps, site);
    const suggestions = await suggestQuestions(deps, { ...subscriber, subscriptions }, { unsentOnly: true });
    store.transaction(() => {
      for (const suggestion of suggestions.slice(0, BACKLOG_DIGEST_LENGTH)) {
        const matchedAt = clock.now();
        store.matches.add({ ...suggestion, subscriberId, source: 'backlog', matchedAt, deferralReason: 'backlog' });
      }
    });
  }
}
