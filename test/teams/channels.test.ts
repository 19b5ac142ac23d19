import { describe, expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { pruneDatabase } from '../../src/daemon/pipeline.ts';
import { waitUntil } from '../support/discord.ts';
import { FIRST_MEMBER, getButtonLabels, MANAGER, SERVER, startTeam } from '../support/team.ts';

describe('a team channel', () => {
  async function waitForDeletion(team, disableTeam) {
    disableTeam();
    await waitUntil(() => team.store.teams.listByServer(SERVER)[0].disabledAt);
    await team.tick();
    await team.tick(30 * DAY);
  }

  test.each([
    ['30 days after channel deletion', (team) => waitForDeletion(team, () => team.discord.deleteChannel(team.channel))],
    [
      '30 days after removal of the bot',
      (team) => waitForDeletion(team, () => team.discord.removeBotFromServer(SERVER)),
    ],
    [
      'after /team disband',
      async (team) => team.pressButton(MANAGER, await team.runCommand(MANAGER, 'team disband'), /Disband/),
    ],
  ])('has no team data left %s', async (_, deleteTeam) => {
    const team = await startTeam(2);
    await team.postQuestion(1);
    await deleteTeam(team);
    await waitUntil(() => team.store.teams.listByServer(SERVER).length === 0);
    await team.tick(3 * HOUR);
    expect([team.listRecipients(1), getButtonLabels(team.listDms(FIRST_MEMBER, 1)[0])]).toEqual([[FIRST_MEMBER], []]);
    expect(
      ['tickets', 'assignments', 'team_members', 'team_links'].flatMap((table) =>
        team.selectRows(`SELECT * FROM ${table}`),
      ),
    ).toEqual([]);
    expect([team.store.outbox.countPending(), team.store.teams.listSitesInUse()]).toEqual([0, []]);
  });

  test('that rejects messages suspends offers, causes one notice, and gets its cards after recovery', async () => {
    const team = await startTeam(1);
    await team.postQuestion(1);
    team.discord.state.errorCodes.set(team.channel.id, 50_013);
    await team.pressButton(FIRST_MEMBER, team.listDms(FIRST_MEMBER, 1)[0], 'Claim');
    await team.postQuestion(2);
    await team.tick();
    await team.postQuestion(3);
    for (const _ of [1, 2, 3]) await team.tick(HOUR);
    expect(team.listRecipients(3)).toEqual([]);
    expect(team.discord.listDms(FIRST_MEMBER).filter(({ text }) => text.includes('cannot post'))).toHaveLength(1);
    expect((await team.runCommand(FIRST_MEMBER, 'team status')).text).toContain('I cannot post in this channel');

    team.discord.state.errorCodes.delete(team.channel.id);
    await team.tick(HOUR + MINUTE);
    await team.tick();
    expect([1, 2, 3].map((id) => team.listCards(id).map(({ text }) => /\w+/.exec(text)![0]))).toEqual([
      ['Claimed'],
      ['Open'],
      ['Open'],
    ]);
  });

  test.each([
    ['denies history access', 'lost reply', ({ state }, id) => state.unreadableChannelIds.add(id)],
    ['denies history access', 'reset', ({ state }, id) => state.unreadableChannelIds.add(id)],
    ['denies all access', 'lost reply', ({ state }, id) => state.errorCodes.set(id, 50_001)],
  ] as const)('that %s after a %s gets exactly one card', async (_, fault, restrictChannel) => {
    const team = await startTeam(0);
    const { discord, channel } = team;
    discord.injectFault = () => fault;
    await team.postQuestion(1);
    discord.injectFault = () => undefined;
    restrictChannel(discord, channel.id);
    await team.tick(5 * MINUTE);
    await team.postQuestion(2);
    for (const _ of [1, 2]) await team.tick(HOUR);
    discord.state.unreadableChannelIds.clear();
    discord.state.errorCodes.clear();
    for (const _ of [1, 2]) await team.tick(HOUR);
    expect([1, 2].map((id) => team.listCards(id).length)).toEqual([1, 1]);
    expect(channel.messages.filter(({ text }) => text.includes('Read Message History'))).toHaveLength(1);
  });

  test('that is unreachable for 30 days has its team deleted', async () => {
    const team = await startTeam(0);
    team.discord.state.channels.delete(team.channel.id);
    await team.postQuestion(1);
    await team.tick();
    await team.tick(30 * DAY);
    expect(team.store.teams.listByServer(SERVER)).toEqual([]);
  });

  test.each([false, true])(
    'that became reachable during 60 days of downtime keeps its team (pruned: %s)',
    async (isPruned) => {
      const team = await startTeam(1);
      team.discord.state.errorCodes.set(team.channel.id, 50_013);
      await team.postQuestion(1);
      team.discord.state.errorCodes.clear();
      team.clock.advance(60 * DAY);
      if (isPruned) await pruneDatabase(team.daemon.services);
      for (const _ of [1, 2]) await team.tick();
      await team.postQuestion(2);
      expect([team.listCards(1).length, team.listCards(2).length, team.listRecipients(2)]).toEqual([
        1,
        1,
        [FIRST_MEMBER],
      ]);
    },
  );
});
