// Determines which test questions each expert is sent in a replay, by the bot and by the baselines.
import type { Progress } from '../core/progress.ts';
import type { Chat } from '../domain/chat.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../domain/notification-settings.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { checkEligibility, compileSubscription, createCandidate } from '../matching/eligibility.ts';
import { Random } from '../ranking/random.ts';
import { filterPostsBefore, type SitePosts } from '../ranking/site-posts.ts';
import { POLL_DELAY, Replay } from '../simulation/replay.ts';
import { fetchHistory } from '../sync/history-subscribe.ts';
import { BASELINES } from '../training/baselines.ts';
import { selectTopK } from '../training/metrics.ts';
import type { TemporalSplit } from '../training/temporal-split.ts';
import type { Dataset } from './dataset.ts';

const NO_OP_CHAT: Chat = {
  send: async (destination, _message, key) => ({ channelId: destination.id, messageId: key }),
  edit: async () => {},
  findSent: async () => undefined,
};

/** The state of the replay when a test question was polled. */
interface PolledQuestion {
  questionIndex: number;
  /** The time of the latest history refresh. */
  refreshedAt: number;
  /** Per expert, whether the question was eligible as a pick. */
  isEligible: boolean[];
}

/** Per expert, a list of indices of test questions. */
export type IndicesByExpert = number[][];

export interface ReplayResult {
  polledQuestions: PolledQuestion[];
  /** The questions that the bot sent, by daily target. */
  sentByTarget: Map<number, IndicesByExpert>;
  /** The duration of the replay, in simulated seconds. */
  durationSeconds: number;
}

/** Replays the test period of `split` through the bot, with one subscriber per expert and daily target. */
export async function runReplay(
  { site, posts }: Pick<Dataset, 'site' | 'posts'>,
  split: TemporalSplit,
  targets: readonly number[],
  progress: Progress,
): Promise<ReplayResult> {
  const startAt = split.splitTime - 1;
  await using replay = await Replay.open({ site, posts, startAt, chat: () => NO_OP_CHAT });
  const { store, clock } = replay.services;
  const createSubscriber = (profileId: number, target: number): Subscriber => ({
    id: `${profileId}-${target}`,
    active: true,
    unreachableSince: null,
    subscriptions: [{ site, profileId, since: startAt }],
    rules: [],
    notificationSettings: { ...DEFAULT_NOTIFICATION_SETTINGS, target, backlogDigest: false },
  });
  await replay.pretrainModels(progress);
  for (const [expertIndex, profileId] of split.expertIds.entries()) {
    for (const target of targets) store.subscribers.save(createSubscriber(profileId, target));
    await fetchHistory(replay.services, site, profileId);
    progress('Subscribing', expertIndex + 1, split.expertIds.length);
  }

  const testIndexById = new Map(split.test.map(({ id }, index) => [id, index]));
  const compiledSubscriptions = split.expertIds
    .map((profileId) => createSubscriber(profileId, 0))
    .map((subscriber) => compileSubscription(subscriber, subscriber.subscriptions[0]!));
  const polledQuestions: PolledQuestion[] = [];
  const sentByTarget = new Map(targets.map((target) => [target, split.expertIds.map((): number[] => [])]));
  await replay.runUntil(split.test.at(-1)!.createdAt + POLL_DELAY, (questionId) => {
    const questionIndex = testIndexById.get(questionId);
    const question = replay.fakeSite.getQuestion(questionId);
    if (questionIndex === undefined || !question) return;
    const answererIds = replay.fakeSite.listAnswersToQuestion(questionId).map(({ ownerId }) => ownerId);
    const candidate = createCandidate(question, answererIds);
    const isEligible = compiledSubscriptions.map(
      ({ subscription, rules }) => checkEligibility(candidate, subscription, rules).kind === 'model',
    );
    polledQuestions.push({ questionIndex, refreshedAt: Math.max(replay.refreshedAt, split.splitTime), isEligible });
    // Matches are read after each poll, because a long replay exceeds their retention period.
    for (const subscriberId of store.matches.getMatchedSubscriberIds(site, questionId)) {
      if (store.matches.get(subscriberId, site, questionId)!.sentAt === null) continue;
      const [profileId, target] = subscriberId.split('-').map(Number);
      sentByTarget.get(target!)![split.expertIds.indexOf(profileId!)]!.push(questionIndex);
    }
    progress('Replaying', polledQuestions.length, split.test.length);
  });
  return { polledQuestions, sentByTarget, durationSeconds: clock.now() - split.splitTime };
}

/**
 * Returns each expert's eligible questions by descending `baseline` score. A question is scored on the histories that
 * the bot had when it was polled, so the first n are those above the fixed threshold that yields n messages.
 */
export function rankByBaseline(
  baseline: keyof typeof BASELINES,
  posts: SitePosts,
  split: TemporalSplit,
  polledQuestions: readonly PolledQuestion[],
): IndicesByExpert {
  const expertIds = new Set<number | null>(split.expertIds);
  const expertPosts = {
    questions: posts.questions,
    answers: posts.answers.filter(({ ownerId }) => expertIds.has(ownerId)),
  };
  const scores: ArrayLike<number>[] = [];
  for (const [splitTime, batch] of Map.groupBy(polledQuestions, ({ refreshedAt }) => refreshedAt)) {
    const test = batch.map(({ questionIndex }) => split.test[questionIndex]!);
    const rows = BASELINES[baseline]({ ...split, splitTime, train: filterPostsBefore(expertPosts, splitTime), test });
    for (const [rowIndex, { questionIndex }] of batch.entries()) scores[questionIndex] = rows[rowIndex]!;
  }
  const tieRandom = new Random(1);
  return split.expertIds.map((_, expertIndex) => {
    const eligibleIndices = polledQuestions
      .filter(({ isEligible }) => isEligible[expertIndex])
      .map(({ questionIndex }) => questionIndex);
    return selectTopK(eligibleIndices, (index) => scores[index]![expertIndex]!, tieRandom);
  });
}
