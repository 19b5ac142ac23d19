import { setImmediate } from 'node:timers/promises';
import { forEachYielding } from '../core/event-loop.ts';
import { DAY, MINUTE } from '../core/time.ts';
import type { Question } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import type { Store } from '../store/store.ts';
import { DecayingScoreHistogram } from './budget.ts';
import type { MatchingDeps, ScoringDeps } from './deps.ts';
import { applyBoosts, checkEligibility, createCandidate } from './eligibility.ts';
import { type CachedSubscriber, collectSiteSubscribers } from './subscriber-cache.ts';

const MAX_SAMPLE_SIZE = 400;
const MAX_SAMPLE_DURATION = 14 * DAY;

/** All of a site's questions in the `duration` seconds before `endTime`. */
interface QuestionSample {
  site: Site;
  questions: Question[];
  endTime: number;
  duration: number;
}

/** Builds a new score histogram for each of `entries` by scoring the most recent questions of its sites. */
export async function warmUpThresholds(
  { store, scorer, clock }: ScoringDeps,
  entries: readonly CachedSubscriber[],
  signal?: AbortSignal,
): Promise<void> {
  const now = clock.now();
  const sampleBySite = new Map([...getSubscribedSites(entries)].map((site) => [site, loadSample(store, site, now)]));
  // Sample durations differ by site, so each sample is rescaled to the shortest among the subscriber's sites.
  const stateByEntry = new Map(
    entries.map((entry) => {
      const minDuration = Math.min(
        ...entry.compiledSubscriptions.map(({ subscription }) => sampleBySite.get(subscription.site)!.duration),
      );
      return [entry, { minDuration, histogram: new DecayingScoreHistogram(now - minDuration) }];
    }),
  );
  for (const { site, questions, endTime, duration } of sampleBySite.values()) {
    const siteSubscribers = collectSiteSubscribers(entries, site);
    const states = siteSubscribers.entries.map((entry) => stateByEntry.get(entry)!);
    for (const question of questions) {
      // Use the question's initial state. Filtering by later answers and votes would bias the sample.
      const candidate = createCandidate({ ...question, acceptedAnswerId: null, score: 0 }, []);
      const scores = await scorer.score(site, question, siteSubscribers.experts);
      const isAwaitingScoring = store.candidates.isAwaitingScoring(site, question.id);
      await forEachYielding(siteSubscribers.compiledSubscriptions, ({ subscription, rules }, index) => {
        // `matchQuestions` will add this score, so adding it here would count it twice.
        if (isAwaitingScoring && question.publishedAt >= subscription.since) return;
        const eligibility = checkEligibility(candidate, subscription, rules);
        if (eligibility.kind !== 'model') return;
        const { minDuration, histogram } = states[index]!;
        const scale = minDuration / duration;
        // Backdate the sample, so that it has decayed as if it had been added on arrival.
        const timestamp = now - scale * (endTime - question.createdAt);
        histogram.add(applyBoosts(scores[index]!, eligibility.boosts), timestamp, scale);
      });
      // A concurrent poll takes several event loop iterations, and each must wait for at most one question.
      await setImmediate();
      signal?.throwIfAborted();
    }
  }
  for (const [entry, { histogram }] of stateByEntry) {
    entry.histogram = histogram;
    entry.isStale = false;
  }
}

/** Recomputes the thresholds of subscribers who have edited their preferences. Matching does not wait for it. */
export async function refreshThresholds(deps: MatchingDeps, signal?: AbortSignal): Promise<void> {
  await warmUpThresholds(deps, deps.subscriberCache.listStale(), signal);
}

export function getSubscribedSites(entries: readonly CachedSubscriber[]): Set<Site> {
  return new Set(entries.flatMap((entry) => entry.compiledSubscriptions.map(({ subscription }) => subscription.site)));
}

function loadSample(store: Store, site: Site, now: number): QuestionSample {
  const coverage = store.candidates.getLatestCoverage(site) ?? { since: 0, until: now };
  const minStartTime = Math.max(coverage.since, coverage.until - MAX_SAMPLE_DURATION);
  const questions = store.candidates.listRecent(site, minStartTime, MAX_SAMPLE_SIZE);
  const startTime = questions.length === MAX_SAMPLE_SIZE ? questions.at(-1)!.createdAt : minStartTime;
  return { site, questions, endTime: coverage.until, duration: Math.max(coverage.until - startTime, MINUTE) };
}
