// A synthetic site with many subscribers, shared by the benchmarks.
import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLogger } from '../../src/config/logger.ts';
import { readSettings } from '../../src/config/settings.ts';
import { DAY, systemClock } from '../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import type { Post, Question } from '../../src/domain/post.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { generateSyntheticPosts } from '../../src/simulation/synthetic/site.ts';
import { Store } from '../../src/store/store.ts';
import { createSnowflake } from '../../test/support/discord/fake-discord.ts';
import { OFFLINE_ENVIRONMENT } from './measure.ts';

export const SITE = 'stackoverflow';
const POST_HISTORY_DAYS = 60;
const MATCH_HISTORY_DAYS = 90;
const OUTBOX_RETENTION_DAYS = 30;
const FIRST_NEW_QUESTION_ID = 100_000_000;

/** Creates a temporary directory that is removed when the process exits. */
export function createDataDirectory(): string {
  const { path, remove } = mkdtempDisposableSync(join(tmpdir(), 'stackowl-bench-'));
  process.on('exit', remove);
  return path;
}

export function openDeps(environment: Record<string, string>) {
  const defaults = { ...OFFLINE_ENVIRONMENT, STACKEXCHANGE_KEY: 'bench-key', STACKOWL_LOG_LEVEL: 'error' };
  const settings = readSettings({ ...defaults, ...environment });
  return { settings, store: new Store(settings.databaseFile), logger: createLogger(settings) };
}

/** Stores `POST_HISTORY_DAYS` of synthetic posts that end now, and one subscriber per answerer. Returns the posts. */
export async function populateStore(store: Store, subscriberCount: number, questionsPerDay: number): Promise<Post[]> {
  const posts = generateSyntheticPosts({ days: POST_HISTORY_DAYS, questionsPerDay, experts: subscriberCount });
  const records = posts.map((post) => (post.type === 'question' ? post.question : post.answer));
  const now = systemClock.now();
  const timeOffset = now - POST_HISTORY_DAYS * DAY - records[0]!.createdAt;
  for (const record of records) {
    record.createdAt = Math.min(record.createdAt + timeOffset, now - 1);
    if ('publishedAt' in record) record.publishedAt = record.createdAt;
  }
  await importPosts(store, SITE, [posts]);
  store.transaction(() => {
    for (let profileId = 1; profileId <= subscriberCount; profileId++) {
      store.histories.create(SITE, profileId, `user${profileId}`, now);
      store.histories.extendFetchedRange(SITE, profileId, { since: 0 });
      store.subscribers.save({
        id: createSnowflake(profileId),
        active: true,
        unreachableSince: null,
        subscriptions: [{ site: SITE, profileId, since: now }],
        rules: [{ level: profileId % 2 ? 'less' : 'ignore', terms: [{ tag: 'bash' }], site: null }],
        notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
      });
    }
  });
  return posts;
}

/** Generates `count` questions whose ids do not collide with those of `populateStore`. */
export function createQuestions(count: number, getCreatedAt: (index: number) => number): Question[] {
  return listQuestions(generateSyntheticPosts({ days: 1, questionsPerDay: count, experts: 0 }, 2)).map(
    (question, index) => {
      const createdAt = getCreatedAt(index);
      return { ...question, id: FIRST_NEW_QUESTION_ID + index, createdAt, publishedAt: createdAt };
    },
  );
}

export function listQuestions(posts: readonly Post[]): Question[] {
  return posts.flatMap((post) => (post.type === 'question' ? [post.question] : []));
}

export function toPosts(questions: readonly Question[]): Post[] {
  return questions.map((question) => ({ type: 'question', question }));
}

/**
 * Stores sent matches, evenly distributed over `MATCH_HISTORY_DAYS`. Rows are inserted in time order, so that they
 * interleave across subscribers as in production.
 */
export function recordSent(
  store: Store,
  matchCountBySubscriber: Map<string, number>,
  questions: Question[],
  now: number,
): void {
  const message = { text: 'A question' };
  for (let day = 0; day < MATCH_HISTORY_DAYS; day++) {
    const ageDays = MATCH_HISTORY_DAYS - day;
    const dailyMatches = [...matchCountBySubscriber].flatMap(([subscriberId, matchCount], subscriberIndex) => {
      const startIndex = Math.floor((day * matchCount) / MATCH_HISTORY_DAYS);
      const dailyCount = Math.floor(((day + 1) * matchCount) / MATCH_HISTORY_DAYS) - startIndex;
      return Array.from({ length: dailyCount }, (_, index) => ({
        subscriberId,
        dayFraction: (index + ((subscriberIndex * 0.618) % 1)) / dailyCount,
        question: questions[(startIndex + index + subscriberIndex * 31) % questions.length]!,
      }));
    });
    dailyMatches.sort((a, b) => a.dayFraction - b.dayFraction);
    store.transaction(() => {
      for (const { subscriberId, dayFraction, question } of dailyMatches) {
        const matchedAt = now - ageDays * DAY + Math.floor(dayFraction * DAY);
        const reason = 'You often answer under these tags';
        const match = { subscriberId, site: SITE, question, source: 'pick', score: 0.1, reason, matchedAt } as const;
        const key = `${subscriberId}:${question.id}`;
        store.matches.add({ ...match, deferralReason: null });
        store.matches.markSent({ ...match, deferralReason: null }, key, matchedAt);
        if (ageDays > OUTBOX_RETENTION_DAYS) continue;
        const to = { kind: 'person', id: subscriberId } as const;
        store.outbox.add({ key, kind: 'send', to, message, priority: 0 }, matchedAt);
        store.outbox.markSent(key, { channelId: subscriberId, messageId: key });
      }
    });
  }
}
