import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { DAY, MINUTE } from '../../src/core/time.ts';
import {
  FIRST_MEMBER,
  getButtonLabels,
  MANAGER,
  NON_MEMBER,
  SECOND_MEMBER,
  SERVER,
  startTeam,
  THIRD_MEMBER,
} from '../support/team.ts';

describe('members', () => {
  test('get a welcome DM and no picks, and without a profile are prompted for one and scheduled round-robin', async () => {
    const team = await startTeam(0);
    for (const personId of [FIRST_MEMBER, SECOND_MEMBER, THIRD_MEMBER]) {
      expect((await team.runCommand(personId, 'team join')).text).toContain('/team join profile:LINK');
      expect(team.discord.listDms(personId)).toHaveLength(1);
    }
    for (const id of [1, 2, 3, 4]) await team.postQuestion(id);
    expect([1, 2, 3, 4].flatMap(team.listRecipients)).toEqual([
      FIRST_MEMBER,
      SECOND_MEMBER,
      THIRD_MEMBER,
      FIRST_MEMBER,
    ]);

    expect((await team.runCommand(FIRST_MEMBER, 'team join', { profile: '404' })).text).toContain('has no user 404');
    const joinReply = await team.runCommand(FIRST_MEMBER, 'team join', { profile: '1' });
    expect(team.store.subscribers.get(FIRST_MEMBER)).toMatchObject({ active: false, subscriptions: [] });
    await team.pressButton(FIRST_MEMBER, joinReply, 'Not me');
    expect(team.store.histories.get('stackoverflow', 1)).toBeUndefined();
  });

  test('are ranked by /experts for any question, with explanations', async () => {
    const team = await startTeam(1);
    team.addHistory(7, 60, () => ['haskell']);
    await team.runCommand(THIRD_MEMBER, 'team join', { profile: '7' });
    await team.runCommand(NON_MEMBER, 'team join');
    for (const [id, tag, expectedTopId, age] of [
      [3, 'haskell', THIRD_MEMBER, 0],
      [4, 'rust', FIRST_MEMBER, 0],
      [5, 'haskell', THIRD_MEMBER, 3000 * DAY],
    ] as const) {
      team.api.postQuestion({
        id,
        tags: [tag],
        title: `Pattern matching in ${tag}`,
        createdAt: team.clock.now() - age,
      });
      const { text } = await team.runCommand(MANAGER, 'experts', {
        link: `https://stackoverflow.com/questions/${id}/title`,
      });
      expect(text.split('\n').slice(1)).toEqual([
        expect.stringMatching(`<@${expectedTopId}> \\(user\\d+\\): they (have )?answered .*${tag}`),
        expect.stringContaining('2.'),
        'Not ranked, for want of a profile: 1 member.',
      ]);
    }
    expect((await team.runCommand(MANAGER, 'experts', { link: 'stackoverflow.com/q/2' })).text).toContain(
      'no such question',
    );
  });

  test.each([
    ['leave', (team) => team.runCommand(FIRST_MEMBER, 'team leave')],
    ['leave by DM', (team) => team.sendDm(FIRST_MEMBER, 'team leave')],
    ['are removed', (team) => team.runCommand(MANAGER, 'team remove', { member: `<@${FIRST_MEMBER}>` })],
  ])('who %s have their tickets rerouted', async (_, leaveTeam) => {
    const team = await startTeam(1);
    await team.postQuestion(1);
    await team.postQuestion(2);
    await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
    await team.runCommand(SECOND_MEMBER, 'team join');
    await leaveTeam(team);
    await team.tick();
    for (const id of [1, 2]) {
      expect(team.getCard(id).text).toContain(`**Offered** to <@${SECOND_MEMBER}>`);
      expect(getButtonLabels(team.listDms(FIRST_MEMBER, id)[0])).toEqual([]);
    }
  });

  test('who turned offers off keep them off when they change their profile', async () => {
    const team = await startTeam(1);
    await team.runCommand(FIRST_MEMBER, 'team join', { offers: false });
    await team.runCommand(FIRST_MEMBER, 'team join', { profile: '1' });
    await team.postQuestion(1);
    await team.runCommand(FIRST_MEMBER, 'team join');
    await team.postQuestion(2);
    expect([team.listRecipients(1), team.listRecipients(2)]).toEqual([[], [FIRST_MEMBER]]);
  });

  test('can export their membership and assignments with stable keys', async () => {
    const team = await startTeam(1);
    await team.postQuestion(1);
    const exportedData = JSON.parse(String((await team.sendDm(FIRST_MEMBER, 'export')).files[0].content));
    expect(exportedData).not.toHaveProperty('teamRemovals');
    expect(exportedData.teams).toEqual([
      {
        serverId: SERVER,
        channelId: team.channel.id,
        name: 'user0001',
        offers: true,
        profiles: { stackoverflow: 1 },
        turns: [{ site: 'stackoverflow', questionId: 1, offeredAt: team.clock.now(), claimedAt: null }],
      },
    ]);
  });

  test('who unsubscribe get no more offers', async () => {
    const team = await startTeam(1);
    expect((await team.sendDm(FIRST_MEMBER, 'status')).text).toContain('offers on');
    expect((await team.sendDm(FIRST_MEMBER, 'unsubscribe')).text).toContain('Team offers have stopped');
    await team.postQuestion(1);
    expect(team.listRecipients(1)).toEqual([]);
  });

  test('who use "delete me" leave no id in the database or on a card', async () => {
    const team = await startTeam(1);
    for (const id of [1, 2, 3]) await team.postQuestion(id);
    await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
    await team.pressButton(FIRST_MEMBER, team.getCard(2), 'Done');
    team.discord.injectFault = ({ path }) => (path.includes(team.channel.id) ? { status: 500 } : undefined);
    await team.postQuestion(4);
    await team.pressButton(FIRST_MEMBER, await team.sendDm(FIRST_MEMBER, 'delete me'), 'Delete everything');
    const { databaseFile } = team.settings;
    for (const file of [databaseFile, `${databaseFile}-wal`])
      expect(readFileSync(file).includes(FIRST_MEMBER)).toBe(false);
    expect(team.store.histories.get('stackoverflow', 1)).toBeUndefined();

    team.discord.injectFault = () => undefined;
    await team.tick(10 * MINUTE);
    const texts = [1, 2, 3, 4].flatMap((id) => team.listCards(id).map(({ text }) => text.split('\n')[0]));
    const openText = '**Open** to anyone in the team.';
    expect(texts).toEqual([openText, '**Answered**: marked as done.', openText, openText]);
  });
});
