import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { waitUntil } from '../support/discord.ts';
import { createSeededScorer, createSmallSite } from '../support/scored-site.ts';

const SITE = 'example';
const getSourceUrl = (path: string) => JSON.stringify(new URL(`../../src/${path}.ts`, import.meta.url).href);

/** Starts the retraining job and closes the database, so that only the child process has it open. */
const DAEMON_SCRIPT = `
  import { retrainModels } from ${getSourceUrl('daemon/retrain')};
  import { Store } from ${getSourceUrl('store/store')};
  const settings = JSON.parse(process.argv[1]);
  const store = new Store(settings.databaseFile);
  retrainModels({ settings, store, clock: { now: () => 1 } });
  store.close();
  console.log('forked');
`;

/** Writes to standard error if the child process finishes training and sends its report. */
const REPORT_LOGGER_SCRIPT = `if (process.send) process.send = (report) => console.error('Unexpected report:', report);`;

const { posts, profileIds } = await createSmallSite(40);

test.each(['loads', 'trains'])(
  'the training process exits without output if the daemon is killed while it %s',
  async (stage) => {
    const histories = new Map(profileIds.map((id) => [id, 0]));
    const { store, settings } = await createSeededScorer(SITE, posts, { polledSince: 0, histories });
    const subscriptions = [{ site: SITE, profileId: profileIds[0], since: 0 }];
    const subscriber = { id: 'a', active: true, unreachableSince: null, subscriptions, rules: [] };
    store.subscribers.save({ ...subscriber, notificationSettings: DEFAULT_NOTIFICATION_SETTINGS });
    store.close();

    const daemon = spawn(process.execPath, ['--input-type=module', '-e', DAEMON_SCRIPT, JSON.stringify(settings)], {
      env: {
        ...process.env,
        NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(REPORT_LOGGER_SCRIPT)}`,
      },
    });
    onTestFinished(() => void daemon.kill('SIGKILL'));
    // The child inherits this pipe, so it closes only when both processes have exited.
    const stderrText = text(daemon.stderr);
    await once(daemon.stdout, 'data');
    if (stage === 'trains') await waitUntil(() => existsSync(`${settings.databaseFile}-wal`), 50_000);
    daemon.kill('SIGKILL');

    expect(await stderrText).toBe('');
  },
);
