import { expect, test } from 'vitest';
import { DAY, HOUR, MINUTE, WEEK } from '../../src/core/time.ts';
import { pruneDatabase, runBackgroundSync } from '../../src/daemon/pipeline.ts';
import { createSnowflake } from '../support/discord.ts';
import { FIRST_MEMBER, NON_MEMBER, SECOND_MEMBER, SERVER, startTeam } from '../support/team.ts';

type TeamFixture = Awaited<ReturnType<typeof startTeam>>;

function restartWithAllowlist(team: TeamFixture, serverId: string) {
  team.settings.servers = [serverId];
  return team.restart();
}

const listPostedMessages = ({ discord }: TeamFixture) =>
  [...discord.state.channels.values()].flatMap(({ messages }) =>
    messages.filter((message) => !message.isInteractionReply),
  );

test('a team whose server is not allowlisted sends no messages or requests, and keeps its data indefinitely', async () => {
  const team = await startTeam(2);
  await team.postQuestion(1);
  await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
  await team.postQuestion(2);
  team.discord.injectFault = () => ({ status: 429 });
  await team.postQuestion(3);
  team.discord.injectFault = () => undefined;
  const initialMessages = listPostedMessages(team);
  team.api.requests.length = 0;

  await restartWithAllowlist(team, createSnowflake(501));
  await team.postQuestion(4);
  expect((await team.pressButton(FIRST_MEMBER, team.listDms(FIRST_MEMBER, 1)[0], 'Done')).text).toContain(
    'no longer serves',
  );
  expect((await team.runCommand(FIRST_MEMBER, 'team status')).text).toContain('serves only');
  for (const seconds of [3 * HOUR, WEEK, 200 * DAY]) {
    await team.tick(seconds);
    await runBackgroundSync(team.daemon.services);
    await pruneDatabase(team.daemon.services);
  }
  expect([listPostedMessages(team).length, team.api.requests]).toEqual([initialMessages.length, []]);
  expect((await team.sendDm(FIRST_MEMBER, 'status')).text).toContain('no longer serves its server');

  await restartWithAllowlist(team, SERVER);
  await team.postQuestion(5);
  expect([team.listCards(5).length, team.listRecipients(5).length]).toEqual([1, 1]);
  expect(team.getCard(1).text).toContain(`**Claimed** by <@${FIRST_MEMBER}>`);
  expect([team.listRecipients(1), team.store.teams.tickets.countUnresolved(1)]).toEqual([[FIRST_MEMBER], 4]);
});

test('a re-enabled team processes the questions that were polled while it was disabled', async () => {
  const team = await startTeam(2);
  await team.sendDm(NON_MEMBER, 'follow rust');
  await team.postQuestion(1);
  await team.postQuestion(2);
  await restartWithAllowlist(team, createSnowflake(501));
  team.api.getSite('stackoverflow').updateQuestion(2, { tags: ['go'] });
  await team.postQuestion(3);
  await team.tick(3 * HOUR);
  expect([
    team.listRecipients(1),
    team.listRecipients(3),
    team.listCards(3),
    team.listDms(NON_MEMBER, 3).length,
  ]).toEqual([[FIRST_MEMBER], [], [], 1]);

  await restartWithAllowlist(team, SERVER);
  await team.tick(MINUTE);
  expect([team.listRecipients(1), team.listRecipients(3).length, team.listCards(3).length]).toEqual([
    [FIRST_MEMBER, SECOND_MEMBER],
    1,
    1,
  ]);
  expect(team.getCard(2).text).toContain('no longer covers');
});
