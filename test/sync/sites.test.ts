import { describe, expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/time.ts';
import { retrainModels } from '../../src/daemon/retrain.ts';
import { DEFAULT_TIMEOUTS } from '../../src/domain/team.ts';
import { NOON } from '../support/posts.ts';
import { createSyncFixture } from '../support/sync-fixture.ts';
import { FIRST_MEMBER, MANAGER, startTeam } from '../support/team.ts';
import { startBotWithFollower } from '../support/test-bot.ts';

test('retrains only the sites that are polled', async () => {
  const fixture = await createSyncFixture({ STACKOWL_SITES: 'physics' });
  const { teams } = fixture.store;
  fixture.subscribe('user1');
  const { id } = teams.create({ serverId: '1', channelId: '2', ...DEFAULT_TIMEOUTS, reportAt: NOON });
  teams.setTopics(id, [{ level: 'follow', terms: [{ tag: 'optics' }], site: 'physics', since: NOON }]);
  await retrainModels(fixture);
  expect(fixture.logs.map((line) => JSON.parse(line).site)).toEqual(['physics']);
});

describe('a site that is removed from STACKOWL_SITES', () => {
  test("is not requested again, and does not block another site's digest", async () => {
    const { bot, askQuestion } = await startBotWithFollower({ picks: true });
    askQuestion(1);
    await bot.tick();
    const subscriber = bot.store.subscribers.get('a')!;
    const subscriptions = [...subscriber.subscriptions, { site: 'physics', profileId: null, since: bot.clock.now() }];
    bot.store.subscribers.save({
      ...subscriber,
      subscriptions,
      notificationSettings: { ...subscriber.notificationSettings, delivery: 'daily' },
    });
    askQuestion(2);
    bot.fakeApi.postQuestion({ id: 3, tags: ['acme'] }, 'physics');
    await bot.tick();

    bot.settings.sites = ['physics'];
    bot.fakeApi.requests.length = 0;
    await bot.runFor(DAY, 6 * HOUR);
    expect(bot.listSentQuestionIds('a')).toEqual([[1], [3]]);
    await bot.runFor(8 * DAY, 2 * DAY);
    expect(new Set(bot.fakeApi.requests.map(({ params }) => params.site))).toEqual(new Set(['physics']));
  });

  test('is no longer fetched or offered for a team', async () => {
    const team = await startTeam(2);
    await team.postQuestion(1);
    team.settings.sites = ['physics'];
    team.api.requests.length = 0;
    await team.tick(DAY);
    expect((await team.runCommand(MANAGER, 'team backlog')).text).not.toContain('ask again later');
    expect((await team.runCommand(MANAGER, 'experts', { link: 'stackoverflow.com/q/7' })).text).toContain(
      'limited it to',
    );
    expect([team.listRecipients(1), team.api.requests]).toEqual([[FIRST_MEMBER], []]);
  });
});
