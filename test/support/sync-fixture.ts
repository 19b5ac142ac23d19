import { onTestFinished } from 'vitest';
import { type Clock, HOUR, ManualClock } from '../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import type { Rule } from '../../src/domain/rules.ts';
import { StackExchangeClient } from '../../src/stackexchange/client.ts';
import { Store } from '../../src/store/store.ts';
import { openDataDirectory } from './data-directory.ts';
import { createAnswer, createQuestion, NOON } from './posts.ts';
import { startFakeStackExchange } from './stack-exchange.ts';

export const KEYED_ENVIRONMENT = { STACKEXCHANGE_KEY: 'k3y(with*signs' };

/** Creates an API client, an empty database and a fake API server. The result can be passed as `SyncDeps`. */
export async function createSyncFixture<ClockType extends Clock = ManualClock>(
  environment = {},
  clock = new ManualClock(NOON) as Clock as ClockType,
) {
  const fakeApi = await startFakeStackExchange(clock);
  const dataDirectory = openDataDirectory({
    STACKEXCHANGE_API_URL: fakeApi.url,
    STACKOWL_HOST: '100000000000000001',
    ...environment,
  });
  const { store } = dataDirectory;
  const selectRows = (sql: string) => store.testConnection.db.prepare(sql).all() as Record<string, number | string>[];
  let nextId = 1_000_000;
  return {
    ...dataDirectory,
    clock,
    fakeApi,
    selectRows,
    api: new StackExchangeClient({ ...dataDirectory, clock }),

    /** Returns the `SyncDeps` of a second or restarted process on the same database, with `settings` overridden. */
    createProcessDeps(settings = {}) {
      const deps = { ...dataDirectory, clock, settings: { ...dataDirectory.settings, ...settings } };
      deps.store = new Store(dataDirectory.settings.databaseFile);
      onTestFinished(() => deps.store.close());
      return { ...deps, api: new StackExchangeClient(deps) };
    },

    subscribe(id: string, { sites = ['stackoverflow'], profileId = null as number | null, rules = [] as Rule[] } = {}) {
      const subscriptions = sites.map((site) => ({ site, profileId, since: clock.now() }));
      store.subscribers.save({
        id,
        active: true,
        unreachableSince: null,
        subscriptions,
        rules,
        notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
      });
    },

    /** Adds `answerCount` hourly answers by `ownerId`, each to its own question, ending a week ago. */
    addHistory(ownerId: number, answerCount: number, getTags = (_index: number) => ['rust'], site = 'stackoverflow') {
      for (let index = 0; index < answerCount; index++) {
        const createdAt = clock.now() - (168 + index) * HOUR;
        const id = nextId++;
        fakeApi.getSite(site).addPosts([
          { type: 'question', question: createQuestion({ id, createdAt: createdAt - 60, tags: getTags(index) }) },
          { type: 'answer', answer: createAnswer({ id: nextId++, questionId: id, ownerId, createdAt }) },
        ]);
      }
    },

    /** Empties the matching queue of `site`, and returns its question ids in ascending order. */
    drainMatchingQueue(site = 'stackoverflow') {
      const statement = store.testConnection.db.prepare(
        'DELETE FROM matching_queue WHERE site = ? RETURNING question_id',
      );
      return (statement.pluck().all(site) as number[]).sort((a, b) => a - b);
    },

    listOperatorMessages: () =>
      selectRows("SELECT message FROM outbox WHERE key LIKE 'host:%'").map(({ message }) => String(message)),
  };
}
