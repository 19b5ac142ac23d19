import { DAY, formatDuration, HOUR, MINUTE } from '../core/time.ts';
import { notifyOperatorOnce, reportHealth, reportProblem } from '../delivery/alerts.ts';
import { MAX_QUESTION_AGE } from '../domain/match.ts';
import { getSiteTitle, type Site } from '../domain/site.ts';
import { type ApiError, catchApiError } from '../stackexchange/api-error.ts';
import { METHODS } from '../stackexchange/methods.ts';
import { getNextPosition, RepeatDetector } from '../stackexchange/paging.ts';
import { computePollInterval } from '../stackexchange/quota-plan.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { PollCursor } from '../store/posts/sites.ts';
import { CLOCK_HINT, checkClock } from './clock.ts';
import type { SyncDeps } from './deps.ts';
import { upsertQuestion } from './fetched-posts.ts';
import { notifyQuotaShortage } from './sites.ts';

/** The API can index a question some time after its date, so each poll overlaps the end of the previous one. */
const OVERLAP = { minSeconds: 5 * MINUTE, maxSeconds: HOUR, questionCount: 30 };

/** The API's dates may be this far ahead of the clock before the operator is alerted. */
const MAX_CLOCK_LAG_SECONDS = 15 * MINUTE;

export interface PollFailure {
  site: Site;
  error: ApiError;
}

/** Polls the sites that are due, or all sites in use if `force` is set. Resolves to the failed polls. */
export async function pollSites(deps: SyncDeps, { force = false } = {}): Promise<PollFailure[]> {
  const { store, clock, api } = deps;
  checkClock(deps);
  // Least recently attempted first, so that the backoffs from one site's polls do not starve another site.
  const sites = listSitesInUse(deps)
    .map((usage) => ({ ...usage, attemptedAt: store.sites.getPollState(usage.site).attemptedAt }))
    .sort((a, b) => (a.attemptedAt ?? 0) - (b.attemptedAt ?? 0));
  const intervalSeconds = computePollInterval(api.quota.getBudget(), sites.length);
  if (intervalSeconds > HOUR) notifyQuotaShortage(deps, 'The Stack Exchange quota allows less than one poll an hour.');
  const failures: PollFailure[] = [];
  let hasAttemptedPoll = false;
  for (const { site, since, attemptedAt } of sites) {
    // Uses the absolute difference, so that a backward clock step does not stop polling.
    const isDue = attemptedAt === null || Math.abs(clock.now() - attemptedAt) >= intervalSeconds;
    if (!force && (!isDue || clock.now() < store.sites.getCooldownEnd(`missing ${site}`))) continue;
    const rateLimitError = api.quota.checkRateLimit({ path: METHODS.questions.path, site }, 'poll');
    // A rate-limited site stays due, so it is polled as soon as the limit ends.
    if (!rateLimitError) store.sites.recordPollAttempt(site, clock.now());
    const error = rateLimitError ?? (await catchApiError(pollSite(deps, site, since)));
    if (error?.failure === 'closed') return failures;
    if (error?.failure === 'backoff') continue;
    hasAttemptedPoll = true;
    if (!error) continue;
    failures.push({ site, error });
    handlePollFailure(deps, site, error);
  }
  reportProblem(deps, 'stackexchange.key', api.describeKeyRejection() ?? null);
  if (hasAttemptedPoll) {
    const [currentFailure = null] = sites.flatMap(({ site }) => store.sites.getPollState(site).errorMessage ?? []);
    reportHealth(deps, 'polling', currentFailure);
  }
  return failures;
}

function handlePollFailure(deps: SyncDeps, site: Site, error: ApiError): void {
  const { store, clock, logger } = deps;
  if (error.failure === 'no-site') {
    // The site was added during an API outage, or has closed. As a poll failure it would be permanent and mask others.
    store.sites.recordPollFailure(site, null);
    store.sites.setCooldown(`missing ${site}`, clock.now() + DAY);
    notifyOperatorOnce(deps, `missing.${site}`, {
      text: `A site that someone uses cannot be polled. ${error.message}`,
    });
    return;
  }
  if (store.sites.getPollState(site).errorMessage === null) logger.warn({ site }, `Polling failed. ${error.message}`);
  store.sites.recordPollFailure(site, `${getSiteTitle(site)}: ${error.message}`);
}

/** Fetches the questions with activity since the cursor, oldest first. Commits each page together with its cursor. */
async function pollSite(deps: SyncDeps, site: Site, since: number): Promise<undefined> {
  const { store, api } = deps;
  const startCursor = getStartCursor(deps, site, since);
  const activityDates: number[] = [];
  const detector = new RepeatDetector();
  for (let cursor = startCursor, isFirstPage = true; ; isFirstPage = false) {
    const page = await api.get(METHODS.questions, {
      site,
      // Later pages have a lower priority, so that a busy site cannot use the quota for other sites' polls.
      priority: isFirstPage ? 'poll' : 'delivery',
      waitForBackoff: !isFirstPage,
      params: { sort: 'activity', order: 'asc', min: cursor.from, page: cursor.page },
    });
    const reportedDates = page.items.map(({ activeAt }) => activeAt);
    const keys = page.items.map(({ question, activeAt }) => `${question.id} ${activeAt}`);
    if (page.hasMore && detector.isRepeat(keys, { position: cursor, dates: reportedDates })) {
      // Resets the page number, which repeated pages have advanced, so that no page is skipped once the API recovers.
      store.sites.saveCursor(site, { ...cursor, page: 1 });
      throw api.recordRepeatedPage(METHODS.questions, { site, priority: 'poll' });
    }
    // The median ignores a malformed date in the future, but follows the API's dates when the local clock is slow.
    const latestTime = Math.max(page.fetchedAt, getLowerMedian([cursor.from + OVERLAP.minSeconds, ...reportedDates]));
    const dates = reportedDates.map((date) => Math.min(date, latestTime));
    activityDates.push(...dates);
    cursor = page.hasMore
      ? { ...cursor, ...getNextPosition(cursor, dates) }
      : getNextCursor(startCursor, activityDates);
    store.transaction(() => {
      for (const { question, activeAt } of page.items) {
        // An old question with new activity is stored only as an update.
        const isRelevant =
          question.publishedAt >= page.fetchedAt - MAX_QUESTION_AGE || store.posts.getQuestion(site, question.id);
        if (isRelevant) upsertQuestion(store, site, question, page.fetchedAt, activeAt);
      }
      // An empty result keeps the stored cursor, since `startCursor` may come from a clock that is days ahead.
      if (activityDates.length > 0) store.sites.saveCursor(site, cursor);
      if (page.hasMore) return;
      if (startCursor.coversFrom <= page.fetchedAt)
        store.sites.recordCoverage(
          site,
          Math.max(startCursor.coversFrom, page.fetchedAt - MAX_QUESTION_AGE),
          page.fetchedAt,
        );
      reportSlowClock(deps, site, activityDates.length > 0 ? latestTime - page.fetchedAt : 0);
      store.sites.recordPollSuccess(site, page.fetchedAt);
    });
    if (!page.hasMore) return;
  }
}

function reportSlowClock(deps: SyncDeps, site: Site, lagSeconds: number): void {
  const description =
    `The system clock is at least ${formatDuration(lagSeconds)} behind the dates of the posts on ${getSiteTitle(site)}, ` +
    `so quiet hours and digests are mistimed. ${CLOCK_HINT}`;
  reportProblem(deps, `clock.slow.${site}`, lagSeconds > MAX_CLOCK_LAG_SECONDS ? description : null);
}

function getLowerMedian(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[(values.length - 1) >> 1]!;
}

function getStartCursor({ store, clock }: SyncDeps, site: Site, since: number): PollCursor {
  const minFrom = Math.max(0, since - OVERLAP.minSeconds, clock.now() - MAX_QUESTION_AGE);
  const { cursor } = store.sites.getPollState(site);
  return cursor && cursor.from >= minFrom ? cursor : { from: minFrom, page: 1, coversFrom: minFrom };
}

/**
 * Returns the cursor for the next poll, with the longest overlap that needs no extra page. It derives from
 * `activityDates`, which come from the API, so a fast local clock skips no question.
 */
function getNextCursor(startCursor: PollCursor, activityDates: number[]): PollCursor {
  const descendingDates = activityDates.sort((a, b) => b - a);
  const [latestDate = startCursor.from + OVERLAP.minSeconds] = descendingDates;
  const overlapStart = Math.max(
    descendingDates[OVERLAP.questionCount - 1] ?? startCursor.from,
    latestDate - OVERLAP.maxSeconds,
  );
  const from = Math.min(overlapStart, latestDate - OVERLAP.minSeconds);
  return { from, page: 1, coversFrom: from };
}
