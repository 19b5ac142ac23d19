import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DAY, WEEK } from '../../../src/core/time.ts';
import { retrainModels } from '../../../src/daemon/retrain.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../../src/domain/notification-settings.ts';
import { loadDatasetFromFile } from '../../../src/evaluation/dataset.ts';
import { groupAnswersByExpert } from '../../../src/ranking/site-posts.ts';
import { Replay } from '../../../src/simulation/replay.ts';
import { fetchHistory } from '../../../src/sync/history-subscribe.ts';
import { computeConfidenceHalfWidth, computeMean } from '../../../src/training/metrics.ts';
import { splitByTime } from '../../../src/training/temporal-split.ts';
import { RecordingChat } from '../../support/recording-chat.ts';
import { listQuestionIds } from '../../support/test-bot.ts';

const SITE = 'physics';
const SUBSCRIBER_COUNT = 20;
const WEEK_COUNT = 5;

const file = join(process.env.STACKOWL_DATA!, 'sites', 'physics.csv.gz');
const dataset = await loadDatasetFromFile(file, SITE, {}, () => {});
const { splitTime } = splitByTime(dataset);
const answersByExpert = groupAnswersByExpert(dataset);
/** Returns the user's answers to the questions created in [`since`, `until`). */
const listAnswers = (profileId, since, until) =>
  answersByExpert.get(profileId)!.filter(({ question }) => question.createdAt >= since && question.createdAt < until);
const countRecentAnswers = (profileId) =>
  listAnswers(profileId, splitTime - 60 * DAY, splitTime).filter(({ answer }) => answer.createdAt < splitTime).length;
const profileIds = [...answersByExpert.keys()]
  .sort((a, b) => countRecentAnswers(b) - countRecentAnswers(a))
  .slice(0, SUBSCRIBER_COUNT);

/** Replays the bot without a dump. Retraining runs weekly instead of nightly, to shorten the check. */
async function replayWeeks({ isRetrainingEnabled }) {
  const chat = new RecordingChat();
  await using replay = await Replay.open({ site: SITE, posts: dataset.posts, startAt: splitTime, chat: () => chat });
  const { services } = replay;
  for (const profileId of profileIds) {
    services.store.subscribers.save({
      id: `${profileId}`,
      active: true,
      unreachableSince: null,
      subscriptions: [{ site: SITE, profileId, since: splitTime }],
      rules: [],
      notificationSettings: { ...DEFAULT_NOTIFICATION_SETTINGS, backlogDigest: false },
    });
    await fetchHistory(services, SITE, profileId);
  }
  let promotedAt: number | undefined;
  for (let week = 1; week <= WEEK_COUNT; week++) {
    await replay.runUntil(splitTime + week * WEEK);
    if (!isRetrainingEnabled || week === WEEK_COUNT) continue;
    await retrainModels(services);
    const { trainedAt, summary } = await services.scorer.getServingModels(SITE);
    console.log(`After week ${week}: ${summary}`);
    if (trainedAt !== null) promotedAt ??= services.clock.now();
  }
  const sentIdsBySubscriber = profileIds.map(
    (profileId) => new Set(chat.listSentMessages(`${profileId}`).flatMap(({ message }) => listQuestionIds(message))),
  );
  return { sentIdsBySubscriber, promotedAt };
}

/** Returns each subscriber's recall of the questions created from `since` on, and logs the mean. */
function measureRecalls(label, { sentIdsBySubscriber }, since) {
  const recalls = profileIds.flatMap((profileId, index) => {
    const answers = listAnswers(profileId, since, splitTime + WEEK_COUNT * WEEK);
    const hits = answers.map(({ question }) => Number(sentIdsBySubscriber[index].has(question.id)));
    return hits.length > 0 ? computeMean(hits) : [];
  });
  const testIds = new Set(dataset.questions.filter(({ createdAt }) => createdAt >= since).map(({ id }) => id));
  const messageCount = sentIdsBySubscriber.reduce((sum, sentIds) => sum + sentIds.intersection(testIds).size, 0);
  console.log(`${label}: recall ${computeMean(recalls).toFixed(3)} in ${messageCount} DMs`);
  return recalls;
}

test('without a dump, retraining promotes local models and recall does not drop', async () => {
  const retrainedRun = await replayWeeks({ isRetrainingEnabled: true });
  expect(retrainedRun.promotedAt).toBeDefined();
  const controlRun = await replayWeeks({ isRetrainingEnabled: false });

  const recalls = measureRecalls('With retraining', retrainedRun, retrainedRun.promotedAt);
  const controlRecalls = measureRecalls('Without retraining', controlRun, retrainedRun.promotedAt);
  const halfWidth = computeConfidenceHalfWidth(recalls, controlRecalls);
  console.log(`The 95% interval of the difference is ± ${halfWidth.toFixed(3)}, over ${recalls.length} subscribers`);
  expect(computeMean(recalls) + halfWidth).toBeGreaterThanOrEqual(computeMean(controlRecalls));
});
