import { expect, test } from 'vitest';
import { FIRST_MEMBER, MANAGER, NON_MEMBER, SECOND_MEMBER, startTeam } from '../support/team.ts';

const REMOVED_ERROR = 'You were removed from this team';

test('a removed user can neither rejoin nor press a button until a manager readmits them', async () => {
  const team = await startTeam(2);
  await team.postQuestion(1);
  await team.runCommand(MANAGER, 'team remove', { member: `<@${FIRST_MEMBER}>` });
  await team.restart();
  expect((await team.runCommand(FIRST_MEMBER, 'team join')).text).toContain(REMOVED_ERROR);
  for (const label of ['Claim', 'Done', 'Not ours']) {
    expect((await team.pressButton(FIRST_MEMBER, team.getCard(1), label)).text).toContain(REMOVED_ERROR);
  }
  expect(team.store.teams.tickets.countUnresolved(1)).toBe(1);
  expect((await team.runCommand(SECOND_MEMBER, 'team status')).text).toContain(
    `<@${FIRST_MEMBER}> (user0001): removed <t:`,
  );
  expect((await team.runCommand(FIRST_MEMBER, 'team readmit', { member: FIRST_MEMBER })).text).toContain(
    'Manage Channels',
  );

  await team.runCommand(MANAGER, 'team readmit', { member: FIRST_MEMBER });
  expect((await team.runCommand(SECOND_MEMBER, 'team status')).text).not.toContain('Removed');
  expect((await team.runCommand(FIRST_MEMBER, 'team join')).text).toContain('You are in the team');
  expect((await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim')).text).toContain('It is yours');
});

test('"delete me" preserves a removal, and erases the id and the name from every table', async () => {
  const team = await startTeam(1);
  await team.runCommand(MANAGER, 'team remove', { member: FIRST_MEMBER });
  const exportedData = JSON.parse(String((await team.sendDm(FIRST_MEMBER, 'export')).files[0].content));
  expect(exportedData.teamRemovals).toMatchObject([{ channelId: team.channel.id, name: 'user0001' }]);

  await team.pressButton(FIRST_MEMBER, await team.sendDm(FIRST_MEMBER, 'delete me'), 'Delete everything');
  expect((await team.runCommand(FIRST_MEMBER, 'team join')).text).toContain(REMOVED_ERROR);
  expect(team.dumpTables()).not.toMatch(new RegExp(`${FIRST_MEMBER}|user0001`));
  expect((await team.runCommand(MANAGER, 'team status')).text).toContain('Someone whose data I do not keep: removed');

  await team.runCommand(MANAGER, 'team readmit', { member: `<@!${FIRST_MEMBER}>` });
  expect((await team.runCommand(FIRST_MEMBER, 'team join')).text).toContain('You are in the team');
});

test('a removal applies to a user who is not a member, and only to that team', async () => {
  const team = await startTeam(0);
  const otherChannel = team.discord.addServerChannel(team.channel.server);
  await team.runCommand(MANAGER, 'team cover', { tags: 'rust' }, otherChannel);
  await team.runCommand(MANAGER, 'team remove', { member: NON_MEMBER });
  expect(team.dumpTables()).not.toContain(NON_MEMBER);
  expect((await team.runCommand(NON_MEMBER, 'team join')).text).toContain(REMOVED_ERROR);
  expect((await team.runCommand(NON_MEMBER, 'team join', {}, otherChannel)).text).toContain('You are in the team');

  for (const member of ['Ada', `<@&${FIRST_MEMBER}>`, `<@${FIRST_MEMBER}> <@${SECOND_MEMBER}>`]) {
    expect((await team.runCommand(MANAGER, 'team remove', { member })).text).toContain('must be one @mention');
  }
  expect((await team.runCommand(MANAGER, 'team readmit', { member: SECOND_MEMBER })).text).toContain(
    'have not been removed',
  );
});
