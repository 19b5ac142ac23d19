import { DEFAULT_NOTIFICATION_SETTINGS } from '../../../src/domain/notification-settings.ts';
import type { Subscriber } from '../../../src/domain/subscriber.ts';
import type { Random } from '../../../src/ranking/random.ts';
import { createSnowflake } from '../discord/fake-discord.ts';

/** A daily cap and target that no run reaches. */
const DAILY_LIMIT = 10_000_000;

export interface ScenarioQuestion {
  id: number;
  tags: string[];
  /** The question is already closed when it is published. */
  isClosed: boolean;
  /** The question gets `tags` by an edit, one daemon run after it is published. */
  isRetagged: boolean;
}

/** Generates subscribers and questions, and derives the expected deliveries without the product's matching code. */
export function generateScenario(random: Random, counts: { questionCount: number; subscriberCount: number }) {
  const tagCount = Math.ceil(counts.subscriberCount * 1.5);
  const sampleTags = (sampleCount: number) => [
    ...new Set(Array.from({ length: sampleCount }, () => `tag${random.nextInt(tagCount)}`)),
  ];

  const users = Array.from({ length: counts.subscriberCount }, (_, index) => {
    const [ignoredTag, ...followedTags] = sampleTags(3);
    return { id: createSnowflake(index + 1), followedTags, ignoredTag, usesPicks: index % 4 === 3 };
  });
  const questions = Array.from({ length: counts.questionCount }, (_, index): ScenarioQuestion => {
    const uniformSample = random.next();
    return {
      id: index + 1,
      tags: sampleTags(1 + random.nextInt(3)),
      isClosed: uniformSample < 0.05,
      isRetagged: uniformSample > 0.95,
    };
  });

  /** "SUBSCRIBER_ID QUESTION_ID" for each required DM. */
  const expectedDeliveries = new Set<string>();
  /** The pairs that are eligible as picks. The model's scores decide which are matched. */
  const pickCandidates: { subscriberId: string; questionId: number }[] = [];
  for (const { id: subscriberId, followedTags, ignoredTag, usesPicks } of users) {
    for (const { id: questionId, tags, isClosed } of questions) {
      const matchesRules = followedTags.some((tag) => tags.includes(tag)) && !tags.includes(ignoredTag);
      if (!matchesRules || isClosed) continue;
      if (usesPicks) pickCandidates.push({ subscriberId, questionId });
      else expectedDeliveries.add(`${subscriberId} ${questionId}`);
    }
  }

  /** Each subscriber either follows their tags with picks off, or restricts picks to those tags. */
  const createSubscribers = (since: number): Subscriber[] =>
    users.map(({ id, followedTags, ignoredTag, usesPicks }) => ({
      id,
      active: true,
      unreachableSince: null,
      subscriptions: [{ site: 'stackoverflow', profileId: null, since }],
      notificationSettings: {
        ...DEFAULT_NOTIFICATION_SETTINGS,
        picks: usesPicks,
        cap: DAILY_LIMIT,
        target: DAILY_LIMIT,
      },
      rules: [
        ...followedTags.flatMap((tag) =>
          (usesPicks ? ['only', 'more'] : ['follow']).map((level) => ({ level, terms: [{ tag }], site: null })),
        ),
        { level: 'ignore', terms: [{ tag: ignoredTag }], site: null },
      ],
    }));

  return { users, questions, expectedDeliveries, pickCandidates, createSubscribers };
}
