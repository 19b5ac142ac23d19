import { DAY, type ManualClock } from '../../src/core/time.ts';
import { deliverOutbox } from '../../src/delivery/outbox-worker.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import type { Post } from '../../src/domain/post.ts';
import { DEFAULT_TIMEOUTS } from '../../src/domain/team.ts';
import { collectPosts, groupAnswersByExpert, type SitePosts } from '../../src/ranking/site-posts.ts';
import { Replay } from '../../src/simulation/replay.ts';
import { refreshHistories } from '../../src/sync/history-refresh.ts';
import { fetchHistory } from '../../src/sync/history-subscribe.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { routeQuestions, routeTicket } from '../../src/teams/jobs/route.ts';
import { transitionTicket } from '../../src/teams/tickets/transitions.ts';
import { splitByTime } from '../../src/training/temporal-split.ts';
import { RecordingChat } from './recording-chat.ts';

const TEAM_COUNT = 12;
const TEAM_SIZE = 10;

/** The routing result of one ticket. All ids are profile ids. */
export interface RoutingResult {
  tag: string;
  /** The team's members, by descending number of answers in `tag` before the split. */
  memberIds: number[];
  /** The recipients of the offers, in order. */
  offerRecipientIds: number[];
  /** The members who answered the question. */
  answererIds: number[];
}

function listTopByFrequency<Value>(values: Value[], limit: number) {
  return [...Map.groupBy(values, (value) => value)]
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, limit)
    .map(([value]) => value);
}

/** Returns a team for each of the most frequent tags, made up of its most frequent answerers. */
function selectTeams(trainingPosts: SitePosts) {
  const answers = [...groupAnswersByExpert(trainingPosts).values()].flat();
  const tags = trainingPosts.questions.flatMap((question) => question.tags);
  return listTopByFrequency(tags, TEAM_COUNT).map((tag) => {
    const answererIds = answers.filter(({ question }) => question.tags.includes(tag)).map(({ expert }) => expert);
    return { tag, memberIds: listTopByFrequency(answererIds, TEAM_SIZE) };
  });
}

/**
 * Imports and trains on the posts before the temporal split, then polls and routes each later question at its
 * creation time. Histories are refreshed daily. Every offer is passed immediately, so that all three are recorded,
 * and the daily cap is never reached. Teams share no Discord users, so their offers are independent.
 */
export async function replayTeams(site: string, posts: Post[]) {
  const sitePosts = await collectPosts([posts]);
  const { splitTime, train, test } = splitByTime(sitePosts);
  const answersByExpert = groupAnswersByExpert(sitePosts);
  await using cleanup = new AsyncDisposableStack();
  const replay = await Replay.open({ site, posts, startAt: splitTime, chat: () => new RecordingChat() });
  cleanup.defer(() => replay.close());
  const deps = replay.services;
  const { store, clock } = deps;
  const advanceClockTo = (timestamp: number) => (clock as ManualClock).advance(timestamp - clock.now());

  await replay.pretrainModels(() => {});
  const teamsById = new Map<number, { tag: string; memberIds: number[] }>();
  for (const { tag, memberIds } of selectTeams(train)) {
    const { id: teamId } = store.teams.create({ ...DEFAULT_TIMEOUTS, serverId: '1', channelId: tag, reportAt: 0 });
    store.teams.setTopics(teamId, [{ level: 'follow', terms: [{ tag }], site, since: splitTime }]);
    teamsById.set(teamId, { tag, memberIds });
    for (const profileId of memberIds) {
      const personId = `${profileId} ${tag}`;
      store.subscribers.save({
        id: personId,
        active: false,
        unreachableSince: null,
        subscriptions: [],
        rules: [],
        notificationSettings: { ...DEFAULT_NOTIFICATION_SETTINGS, cap: test.length },
      });
      store.teams.members.add(teamId, personId, true);
      store.teams.members.linkProfile(teamId, personId, site, profileId);
      await fetchHistory(deps, site, profileId);
    }
  }

  const routingResults: RoutingResult[] = [];
  let refreshedAt = splitTime;
  for (const { id: questionId, tags, createdAt } of test) {
    if (!teamsById.values().some(({ tag }) => tags.includes(tag))) continue;
    for (; refreshedAt + DAY <= createdAt; refreshedAt += DAY) {
      advanceClockTo(refreshedAt + DAY);
      await refreshHistories(deps);
    }
    advanceClockTo(createdAt);
    await pollSites(deps, { force: true });
    await routeQuestions(deps, site, [store.posts.getQuestion(site, questionId)!]);
    for (let ticket of store.teams.tickets.listByQuestion(site, questionId)) {
      const offerRecipientIds: number[] = [];
      while (ticket.status === 'offered') {
        offerRecipientIds.push(Number.parseInt(ticket.assigneeId!, 10));
        await deliverOutbox(deps);
        transitionTicket(store, ticket, 'routing', clock.now());
        await routeTicket(deps, ticket.id);
        ticket = store.teams.tickets.get(ticket.id)!;
      }
      const team = teamsById.get(ticket.teamId)!;
      const answererIds = team.memberIds.filter((profileId) =>
        answersByExpert.get(profileId)!.some(({ question }) => question.id === questionId),
      );
      routingResults.push({ ...team, offerRecipientIds, answererIds });
    }
  }
  return { routingResults, modelSummary: (await deps.scorer.getServingModels(site)).summary };
}
