import { describe, expect, test } from 'vitest';
import { DAY, MINUTE, WEEK } from '../../src/core/time.ts';
import { pruneDatabase } from '../../src/daemon/pipeline.ts';
import { FIRST_MEMBER, MANAGER, SECOND_MEMBER, startTeam } from '../support/team.ts';

/** Starts a team with a resolved card that mentions FIRST_MEMBER, and a weekly report that mentions both members. */
async function startTeamWithMentions() {
  const team = await startTeam(2);
  await team.postQuestion(1);
  await team.pressButton(FIRST_MEMBER, team.listDms(FIRST_MEMBER, 1)[0], 'Pass');
  await team.tick();
  await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Done');
  await team.tick(WEEK - DAY);
  await team.tick(DAY - 10 * MINUTE);
  const listMentions = (personId: string) =>
    [...team.discord.state.channels.values()]
      .flatMap(({ messages }) => messages)
      .filter(({ text, ephemeralRecipientId }) => !ephemeralRecipientId && text.includes(`<@${personId}>`));
  const erasePerson = async (personId: string) =>
    team.pressButton(personId, await team.sendDm(personId, 'delete me'), 'Delete everything');
  return { team, listMentions, erasePerson };
}

describe('"delete me" removes mentions from every card, report and DM', () => {
  test.each([
    ['immediately', async () => {}],
    ['200 days after the member left', (team) => team.runCommand(FIRST_MEMBER, 'team leave')],
    [
      '200 days after the team was disbanded',
      async (team) => team.pressButton(MANAGER, await team.runCommand(MANAGER, 'team disband'), /Disband/),
    ],
  ])('%s', async (scenario, setUpScenario) => {
    const { team, listMentions, erasePerson } = await startTeamWithMentions();
    await setUpScenario(team);
    if (scenario !== 'immediately') {
      await team.tick(200 * DAY);
      await pruneDatabase(team.daemon.services);
    }
    expect(listMentions(FIRST_MEMBER).map(({ channel }) => channel)).toEqual([team.channel, team.channel]);
    await erasePerson(FIRST_MEMBER);
    await team.tick();
    expect(listMentions(FIRST_MEMBER)).toEqual([]);
    expect(listMentions(SECOND_MEMBER).map(({ text }) => text)).toEqual([
      expect.stringContaining('a former member: 1 offered'),
    ]);

    await erasePerson(SECOND_MEMBER);
    await team.tick();
    expect([
      listMentions(FIRST_MEMBER),
      listMentions(SECOND_MEMBER),
      team.selectRows('SELECT * FROM messages_with_mentions'),
    ]).toEqual([[], [], []]);
  });

  test('after a channel stops rejecting messages', async () => {
    const { team, listMentions, erasePerson } = await startTeamWithMentions();
    team.discord.state.errorCodes.set(team.channel.id, 50_001);
    await erasePerson(FIRST_MEMBER);
    await team.tick();
    team.discord.state.errorCodes.clear();
    await team.tick(DAY);
    expect(listMentions(FIRST_MEMBER)).toEqual([]);
  });
});

test('a card whose delivery is in doubt is not posted twice after anonymization', async () => {
  const team = await startTeam(1);
  team.discord.injectFault = ({ path }) => (path.includes(team.channel.id) ? 'lost reply' : undefined);
  await team.postQuestion(1);
  await team.pressButton(FIRST_MEMBER, await team.sendDm(FIRST_MEMBER, 'delete me'), 'Delete everything');
  team.discord.injectFault = () => undefined;
  await team.tick(10 * MINUTE);
  expect(team.listCards(1).map(({ text }) => text.split('\n')[0])).toEqual(['**Open** to anyone in the team.']);
});
