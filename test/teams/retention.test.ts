import { describe, expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { runDailyMaintenance } from '../../src/daemon/pipeline.ts';
import { createSnowflake, OWNER_ID, waitUntil } from '../support/discord.ts';
import { FIRST_MEMBER, MANAGER, SECOND_MEMBER, SERVER, startTeam } from '../support/team.ts';

/** Starts a team in which FIRST_MEMBER has claimed question 1, and question 2 has the status `offered`. */
async function startTeamWithTickets() {
  const team = await startTeam(2);
  await team.postQuestion(1);
  await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
  await team.postQuestion(2);
  return team;
}

const waitUntilDisabled = (team) => waitUntil(() => team.store.teams.get(1).disabledAt);
const waitUntilEnabled = (team) => waitUntil(() => team.store.teams.get(1).disabledAt === null);
const listNotices = (team, personId) =>
  team.discord.listDms(personId).filter(({ text }) => text.includes('is disabled'));

/** Runs the jobs for ten minutes with the clock 30 days ahead, then corrects it. */
async function runWithClockAhead(team) {
  team.clock.advance(30 * DAY);
  await team.tick(0);
  await runDailyMaintenance(team.daemon.services);
  await team.tick(10 * MINUTE);
  await team.tick(-30 * DAY);
}

describe('after the bot is removed from its server, a team', () => {
  test.each([false, true])('is enabled with its data intact on day 29 (the bot was offline: %s)', async (isOffline) => {
    const team = await startTeamWithTickets();
    const { discord, store } = team;
    const initialState = [store.teams.get(1).topics, store.teams.members.list(1)];
    if (isOffline) await team.daemon.chat.disconnect();
    discord.state.errorCodes.set(FIRST_MEMBER, 50_278).set(SECOND_MEMBER, 50_278);
    discord.removeBotFromServer(SERVER);
    if (isOffline) await team.restart();
    await waitUntilDisabled(team);
    await team.tick();
    await team.tick(29 * DAY);
    await runDailyMaintenance(team.daemon.services);
    expect(listNotices(team, OWNER_ID).map(({ text }) => text)).toEqual([
      expect.stringMatching(/Server 0500.* covers rust is disabled\. I was removed.* deleted on \d+ \w+ \d{4}\./),
    ]);

    discord.state.errorCodes.clear();
    discord.addBotToServer(SERVER);
    await waitUntilEnabled(team);
    await team.tick();
    await team.postQuestion(3);
    expect([store.teams.get(1).topics, store.teams.members.list(1)]).toEqual(initialState);
    expect([1, 2, 3].map((id) => team.listCards(id).map(({ text }) => /\w+/.exec(text)[0]))).toEqual([
      ['Claimed'],
      ['Open'],
      ['Offered'],
    ]);
    await team.tick(2 * DAY);
    expect(store.teams.get(1).disabledAt).toBeNull();
  });

  test('is not disabled by an outage of the server', async () => {
    const team = await startTeam(1);
    team.discord.gateway.dispatch('GUILD_DELETE', { id: SERVER, unavailable: true });
    expect((await team.runCommand(FIRST_MEMBER, 'team status')).text).toContain('**Covers**');
    expect(team.store.teams.get(1).disabledAt).toBeNull();
  });
});

test.each([false, true])(
  'a team whose channel was deleted is restored in another (the bot was offline: %s)',
  async (isOffline) => {
    const team = await startTeamWithTickets();
    if (isOffline) await team.daemon.chat.disconnect();
    team.discord.deleteChannel(team.channel);
    if (isOffline) await team.restart();
    await waitUntilDisabled(team);
    await team.tick();
    expect(listNotices(team, FIRST_MEMBER).map(({ text }) => text)).toEqual([expect.stringContaining('/team restore')]);

    const newChannel = team.discord.addServerChannel(SERVER);
    const otherServerChannel = team.discord.addServerChannel(createSnowflake(501));
    expect((await team.runCommand(FIRST_MEMBER, 'team restore', {}, newChannel)).text).toContain('Manage Channels');
    expect((await team.runCommand(MANAGER, 'team restore', {}, otherServerChannel)).text).toContain(
      'no team to restore',
    );
    expect((await team.runCommand(MANAGER, 'team restore', {}, newChannel)).text).toContain('Restored the rust team');
    await team.tick(HOUR);
    expect([1, 2].map((id) => team.listCards(id, newChannel).length)).toEqual([1, 1]);
    expect((await team.pressButton(FIRST_MEMBER, team.getCard(1, newChannel), 'Done')).text).toContain(
      'Marked as done',
    );
    await team.tick(31 * DAY);
    expect(team.store.teams.get(1)).toMatchObject({ channelId: newChannel.id, disabledAt: null });
  },
);

describe('a clock that is 30 days ahead for ten minutes', () => {
  test.each([
    ['server removed the bot', (team) => team.discord.removeBotFromServer(SERVER)],
    ['channel was deleted', (team) => team.discord.deleteChannel(team.channel)],
    ['channel rejects messages', (team) => team.discord.state.errorCodes.set(team.channel.id, 50_013)],
  ])('does not delete a team whose %s, but 30 elapsed days do', async (_, revokeAccess) => {
    const team = await startTeam(1);
    revokeAccess(team);
    await team.postQuestion(1);
    await waitUntil(() => team.store.teams.get(1).disabledAt ?? team.store.teams.get(1).unreachableSince);
    await team.tick(HOUR);
    await runWithClockAhead(team);
    await team.tick(29 * DAY);
    expect(team.store.teams.listByServer(SERVER)).toHaveLength(1);
    await team.tick(DAY);
    expect(team.store.teams.listByServer(SERVER)).toEqual([]);
  });

  test('expires no offer or claim, and posts no report', async () => {
    const team = await startTeamWithTickets();
    const getState = () => [
      team.selectRows('SELECT status, assignee_id, reminded FROM tickets'),
      team.channel.messages.length,
    ];
    const initialState = getState();
    await runWithClockAhead(team);
    expect(getState()).toEqual(initialState);
    await team.tick(2 * HOUR);
    expect(team.listRecipients(2).toSorted()).toEqual([FIRST_MEMBER, SECOND_MEMBER]);
  });
});
