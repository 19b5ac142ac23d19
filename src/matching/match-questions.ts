import { isDeepStrictEqual } from 'node:util';
import { forEachYielding } from '../core/event-loop.ts';
import { DAY, MINUTE } from '../core/time.ts';
import { MAX_POLL_GAP, type Match } from '../domain/match.ts';
import { isPaused } from '../domain/notification-settings.ts';
import { getQuestionState, type Question } from '../domain/post.ts';
import type { Rule } from '../domain/rules.ts';
import type { Expert } from '../domain/scoring.ts';
import type { Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import { refreshNewestQuestions } from '../sync/backlog.ts';
import { getClockRepairCount } from '../sync/clock.ts';
import { getRuleRewriteCount } from '../sync/tag-rewrite.ts';
import { estimateDailyRank, isWithinPickBudget } from './budget.ts';
import type { MatchingDeps, ScoringDeps } from './deps.ts';
import { syncQuestionMessages } from './dispatch.ts';
import { applyBoosts, checkEligibility, isRecent, loadCandidate } from './eligibility.ts';
import { explainFollow, explainPicks } from './explain.ts';
import type { CachedSubscriber, SiteSubscribers } from './subscriber-cache.ts';
import { getSubscribedSites, warmUpThresholds } from './threshold-warm-up.ts';

const BATCH_SIZE = 100;
const MAX_WARM_UP_ROUNDS = 3;
/** After an outage, questions older than this go into the catch-up digest. */
const CATCH_UP_MIN_AGE = 15 * MINUTE;

/** Receives each batch before it is matched. After a crash, it may receive a batch again. */
type BatchListener = (site: Site, questions: readonly Question[]) => Promise<void>;

type NewMatch = Omit<Match, 'site' | 'matchedAt' | 'deferralReason'>;

/** A subscriber for whom a question's score is above the threshold, before the budget check. */
interface PickCandidate {
  entry: CachedSubscriber;
  expert: Expert;
  score: number;
  boosts: readonly Rule[];
}

/** Matches the queued questions to subscribers. Each batch is dequeued in the transaction that stores its matches. */
export async function matchQuestions(deps: MatchingDeps, onBatch: BatchListener, signal?: AbortSignal): Promise<void> {
  const { store, clock } = deps;
  const startTimeBySite = new Map(listSitesInUse(deps).map(({ site, since }) => [site, since]));
  for (const site of new Set([...startTimeBySite.keys(), ...store.candidates.listQueuedSites()])) {
    const caughtUpKey = `matching.caught-up.${site}`;
    const caughtUpAt = store.state.get<number>(caughtUpKey) ?? 0;
    const polledAt = store.sites.getPolledAt(site) ?? 0;
    const isCatchingUp = clock.now() - Math.max(caughtUpAt, startTimeBySite.get(site) ?? 0) > MAX_POLL_GAP;
    while (true) {
      const batch = store.candidates.listQueued(site, BATCH_SIZE);
      if (batch.length === 0) break;
      await onBatch(site, batch);
      await matchBatch(deps, site, batch, isCatchingUp, signal);
    }
    if (polledAt > caughtUpAt) store.state.set(caughtUpKey, polledAt);
  }
}

/** Computes every missing threshold. Call it before a poll, so that the warm-up adds no delivery latency. */
export async function initializeThresholds(deps: MatchingDeps, signal?: AbortSignal): Promise<void> {
  const { subscriberCache, scorer, store, clock } = deps;
  for (const { site } of listSitesInUse(deps)) {
    const { version } = await scorer.getServingModels(site);
    // The score histograms decay with time, so a clock step invalidates them as a model change does.
    subscriberCache.setScoringVersion(site, `${version} ${getClockRepairCount(store)}`);
  }
  // Subscribers can be added or modified during a warm-up.
  for (let round = 0; round < MAX_WARM_UP_ROUNDS; round++) {
    const entries = subscriberCache.listUninitialized(clock.now());
    if (entries.length === 0) return;
    for (const site of getSubscribedSites(entries)) {
      if (!store.candidates.getLatestCoverage(site)) await catchApiError(refreshNewestQuestions(deps, site, 'command'));
    }
    await warmUpThresholds(deps, entries, signal);
  }
}

async function matchBatch(
  deps: MatchingDeps,
  site: Site,
  batch: readonly Question[],
  isCatchingUp: boolean,
  signal?: AbortSignal,
): Promise<void> {
  const { store, clock } = deps;
  const now = clock.now();
  // The cursor uses the API's timestamps, so question ages are correct even if the local clock is behind.
  const siteTime = Math.max(now, store.sites.getPollState(site).cursor?.from ?? 0);
  const matchableQuestions = batch.filter(
    (question) => isRecent(question, siteTime) && ['open', 'accepted'].includes(getQuestionState(question)),
  );
  const rewriteCount = getRuleRewriteCount(store);
  if (matchableQuestions.length > 0) await initializeThresholds(deps, signal);
  const matches = await selectMatches(deps, site, matchableQuestions, signal);
  store.transaction(() => {
    const areRulesCurrent = getRuleRewriteCount(store) === rewriteCount;
    for (const question of batch) {
      const storedQuestion = store.posts.getQuestion(site, question.id) ?? question;
      syncQuestionMessages(store, site, storedQuestion, now);
      // If the question or the rules changed during scoring, the question stays queued.
      if (areRulesCurrent && isDeepStrictEqual(storedQuestion, question)) store.candidates.dequeue(site, question.id);
    }
    for (const question of matchableQuestions) store.candidates.markScored(site, question, now);
    for (const match of matches) {
      const isLate = isCatchingUp && now - match.question.publishedAt > CATCH_UP_MIN_AGE;
      store.matches.add({ ...match, site, matchedAt: now, deferralReason: isLate ? 'catch-up' : null });
    }
  });
}

/** Returns the follows and picks for `questions`. Picks consume each budget in descending order of score. */
async function selectMatches(
  deps: MatchingDeps,
  site: Site,
  questions: readonly Question[],
  signal?: AbortSignal,
): Promise<NewMatch[]> {
  const siteSubscribers = deps.subscriberCache.getSiteSubscribers(site);
  if (siteSubscribers.entries.length === 0) return [];
  const budgets = new PickBudgets(deps);
  const matches: NewMatch[] = [];
  const explainedPicks: (NewMatch & { entry: CachedSubscriber })[] = [];
  for (const question of questions) {
    signal?.throwIfAborted();
    const { follows, pickCandidates } = await scoreQuestion(deps, site, siteSubscribers, question);
    for (const follow of follows) matches.push(follow);
    const candidatesInBudget: PickCandidate[] = [];
    await forEachYielding(pickCandidates, (candidate) => {
      if (budgets.canPick(candidate.entry, question, candidate.score)) candidatesInBudget.push(candidate);
    });
    // Explain before scoring the next question, while the scorer's cache still holds this one.
    const reasons = await explainPicks(deps.scorer, site, question, candidatesInBudget);
    candidatesInBudget.forEach(({ entry, score }, index) => {
      const reason = reasons[index];
      if (!reason) return;
      explainedPicks.push({ entry, subscriberId: entry.subscriber.id, question, source: 'pick', score, reason });
    });
  }
  explainedPicks.sort((a, b) => b.score - a.score);
  await forEachYielding(explainedPicks, ({ entry, ...pick }) => {
    // Check again, because the histogram now includes the whole batch.
    if (!budgets.canPick(entry, pick.question, pick.score)) return;
    budgets.recordPick(entry);
    matches.push(pick);
  });
  return matches;
}

/** Returns the follows and pick candidates of `question`, and adds its scores to the subscribers' histograms. */
async function scoreQuestion(
  { store, scorer, clock }: ScoringDeps,
  site: Site,
  { entries, compiledSubscriptions, experts }: SiteSubscribers,
  question: Question,
): Promise<{ follows: NewMatch[]; pickCandidates: PickCandidate[] }> {
  const isAlreadyScored = store.candidates.getScoredTags(site, question.id) === question.tags.join(' ');
  const scores = isAlreadyScored ? undefined : await scorer.score(site, question, experts);
  const candidate = loadCandidate(store, site, question);
  const matchedSubscriberIds = store.matches.getMatchedSubscriberIds(site, question.id);
  const canMatch = ({ id, unreachableSince, notificationSettings }: Subscriber): boolean =>
    !matchedSubscriberIds.has(id) &&
    unreachableSince === null &&
    (notificationSettings.unansweredAfter === null || question.answerCount === 0);
  const now = clock.now();
  const follows: NewMatch[] = [];
  const pickCandidates: PickCandidate[] = [];
  await forEachYielding(compiledSubscriptions, ({ subscription, rules, expert }, index) => {
    if (question.publishedAt < subscription.since) return;
    const entry = entries[index]!;
    const { subscriber, histogram } = entry;
    const eligibility = checkEligibility(candidate, subscription, rules);
    if (eligibility.kind === 'follow' && canMatch(subscriber)) {
      const reason = explainFollow(eligibility.rule);
      follows.push({ subscriberId: subscriber.id, question, source: 'follow', score: scores?.[index] ?? 0, reason });
    } else if (eligibility.kind === 'model' && scores && histogram && subscriber.notificationSettings.picks) {
      const score = applyBoosts(scores[index]!, eligibility.boosts);
      histogram.add(score, now);
      if (estimateDailyRank(subscriber, histogram, score, question.id, now) === undefined) return;
      if (!canMatch(subscriber) || isPaused(subscriber.notificationSettings, now)) return;
      pickCandidates.push({ entry, expert, score, boosts: eligibility.boosts });
    }
  });
  return { follows, pickCandidates };
}

/** Tracks each subscriber's picks in the last 24 hours, including the uncommitted picks of the current batch. */
class PickBudgets {
  readonly #pickTimestamps = new Map<CachedSubscriber, number[]>();
  readonly #deps: Pick<MatchingDeps, 'store' | 'clock'>;

  constructor(deps: Pick<MatchingDeps, 'store' | 'clock'>) {
    this.#deps = deps;
  }

  canPick(entry: CachedSubscriber, question: Question, score: number): boolean {
    const { subscriber, histogram } = entry;
    const now = this.#deps.clock.now();
    const dailyRank = histogram && estimateDailyRank(subscriber, histogram, score, question.id, now);
    if (dailyRank === undefined) return false;
    const isTeamMember = this.#deps.store.teams.isMember(subscriber.id);
    return isWithinPickBudget(subscriber, dailyRank, this.#getPickTimestamps(entry), now, isTeamMember);
  }

  recordPick(entry: CachedSubscriber): void {
    this.#getPickTimestamps(entry).push(this.#deps.clock.now());
  }

  #getPickTimestamps(entry: CachedSubscriber): number[] {
    const { store, clock } = this.#deps;
    return this.#pickTimestamps.getOrInsertComputed(entry, () =>
      store.matches.listPickTimestamps(entry.subscriber.id, clock.now() - DAY),
    );
  }
}
