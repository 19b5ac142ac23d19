import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { catchApiError } from '../../src/stackexchange/api-error.ts';
import { refreshBacklog } from '../../src/sync/backlog.ts';
import { refreshHistories } from '../../src/sync/history-refresh.ts';
import { fetchHistory } from '../../src/sync/history-subscribe.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { recheckQuestions } from '../../src/sync/recheck.ts';
import { requireUsableSite } from '../../src/sync/sites.ts';
import { fillTagCache } from '../../src/sync/tag-cache.ts';
import { createSyncFixture } from './sync-fixture.ts';

const SUBSCRIBER_COUNT = 40;
const LONG_HISTORY_ANSWER_COUNT = 9000;
const QUESTIONS_PER_DAY = 144;
const POLL_INTERVAL = 10;

/**
 * Runs every sync job for `dayCount` simulated days. 40 users subscribe in the first hour, the first with 9,000
 * answers. 10% of the responses have a backoff, 2% are errors, and the process restarts every 17 hours.
 */
export async function simulateDays(dayCount: number, sites: string[], environment = {}) {
  const fixture = await createSyncFixture(environment);
  const { fakeApi, clock, store } = fixture;
  const getSite = (profileId: number) => sites[profileId % sites.length]!;
  for (let profileId = 1; profileId <= SUBSCRIBER_COUNT; profileId++) {
    const getTags = (index: number) => [
      `topic-${(profileId + (index % 7) ** 2) % 90}`,
      `rare-${(index * profileId) % 300}`,
    ];
    const answerCount = profileId === 1 ? LONG_HISTORY_ANSWER_COUNT : 3 * profileId;
    fixture.addHistory(profileId, answerCount, getTags, getSite(profileId));
  }
  fakeApi.injectFault = () => {
    const requestCount = fakeApi.requests.length;
    if (requestCount % 50 === 49) return requestCount % 100 === 49 ? { error: 503 } : { status: 503, body: '<html>' };
    return requestCount % 10 === 3 ? { backoff: requestCount % 70 === 3 ? 90 : 10 } : undefined;
  };

  const endTime = clock.now() + dayCount * DAY;
  const questions: { site: string; id: number }[] = [];
  const lastPollTimeBySite = new Map<string, number>();
  let maxPollGap = 0;
  let immediateHistoryCount = 0;
  let deps = fixture.createProcessDeps();
  for (let minute = 0; minute < (dayCount * DAY) / MINUTE; minute++) {
    if (minute % (17 * 60) === 0) deps = fixture.createProcessDeps();
    const profileId = minute + 1;
    if (profileId <= SUBSCRIBER_COUNT) {
      const site = getSite(profileId);
      await deps.api.runOnBehalfOf(`user${profileId}`, async () => {
        await requireUsableSite(deps, site);
        await catchApiError(fetchHistory(deps, site, profileId));
        fixture.subscribe(`user${profileId}`, { sites: [site], profileId });
        await refreshBacklog(deps, site);
      });
      if (store.histories.listTags(site, [profileId]).length > 0) immediateHistoryCount++;
    }
    if (minute % (DAY / MINUTE / QUESTIONS_PER_DAY) === 5 && clock.now() < endTime - HOUR) {
      for (const site of sites) {
        const id = questions.length + 1;
        questions.push({ site, id });
        fakeApi.postQuestion({ id, tags: ['topic-1'] }, site);
      }
      if (minute % 60 === 5) {
        const answer = { id: 500_000 + minute, questionId: questions.length, ownerId: 3 * sites.length - 1 };
        fakeApi.postAnswer(answer, sites.at(-1));
      }
    }
    for (let second = 0; second < MINUTE; second += POLL_INTERVAL) {
      await pollSites(deps);
      clock.advance(POLL_INTERVAL);
    }
    for (const site of sites) {
      const polledAt = store.sites.getPolledAt(site);
      if (polledAt === null) continue;
      maxPollGap = Math.max(maxPollGap, polledAt - (lastPollTimeBySite.get(site) ?? polledAt));
      lastPollTimeBySite.set(site, polledAt);
    }
    if (minute % 5 === 0) await refreshHistories(deps).then(() => fillTagCache(deps));
    const { site, id } = questions.at(-20) ?? { site: sites[0]!, id: 1 };
    if (minute % 120 === 60) await catchApiError(recheckQuestions(deps, site, [id], 'delivery'));
    if (minute % 30 === 15) await catchApiError(recheckQuestions(deps, site, [id], 'background'));
  }

  const pollCount = fakeApi.requests.filter(({ params }) => params.sort === 'activity').length;
  return {
    violations: fakeApi.violations,
    repeatedUrls: fakeApi.repeatedUrls,
    missedQuestions: questions.filter(({ site, id }) => !store.posts.getQuestion(site, id)),
    immediateHistoryCount,
    maxPollGap,
    meanPollGap: Math.round((dayCount * DAY * sites.length) / pollCount),
    requestsPerDay: Math.round(fakeApi.requests.length / dayCount),
    incompleteProfileIds: fixture
      .selectRows('SELECT profile_id FROM histories WHERE known_since > 0')
      .map((row) => row.profile_id),
    longHistoryAnswerCount: store.histories.countAnswers(getSite(1), 1),
    operatorMessages: fixture.listOperatorMessages(),
  };
}
