import { expect, test } from 'vitest';
import { DAY } from '../../src/core/time.ts';
import { formatTerms } from '../../src/domain/rules.ts';
import { listSitesInUse } from '../../src/stackexchange/sites-in-use.ts';
import { waitUntil } from '../support/discord.ts';
import { MANAGER, NON_MEMBER, SERVER, startTeam } from '../support/team.ts';

const listTopics = (team) => team.store.teams.get(1).topics.map(({ level, terms }) => `${level} ${formatTerms(terms)}`);
const createKeywords = (prefix, count) => Array.from({ length: count }, (_, index) => `"${prefix} ${index}"`).join(',');

test('the tags option parses command keywords as tags', async () => {
  const team = await startTeam(0);
  team.api.postQuestion({
    id: 90,
    tags: ['pause', 'daily', 'undo', 'ignore', 'cargo'],
    createdAt: team.clock.now() - 30 * DAY,
  });
  await team.runCommand(MANAGER, 'team cover', { tags: 'pause, daily except cargo' });
  await team.runCommand(MANAGER, 'team exclude', { tags: 'undo, ignore' });
  await team.runCommand(MANAGER, 'team drop', { tags: 'daily' });
  expect(listTopics(team)).toEqual(['follow rust', 'follow pause', 'ignore cargo', 'ignore undo', 'ignore ignore']);
});

test('invalid topics from an option or a button are rejected with a specific error', async () => {
  const team = await startTeam(0);
  for (const [command, tags, expectedError] of [
    ['team cover', ', ;', 'names no topic'],
    ['team drop', 'rust except cargo', 'Only /team cover'],
    ['team cover', 'a* + b* + c* + d* + e* + f*', 'limit of 5'],
    ['team cover', `"${'x'.repeat(101)}"`, 'limit of 100'],
    ['team cover', createKeywords('word', 201), 'limit of 200'],
  ]) {
    expect((await team.runCommand(MANAGER, command, { tags })).text).toContain(expectedError);
  }
  for (const [args, expectedError] of [
    ['follow|stackoverflow|a\u200bb', 'visible text'],
    ['follow|not a site!|rust', 'not a Stack Exchange site'],
    ['follow|stackoverflow', 'needs a tag'],
  ]) {
    const componentData = { custom_id: `team-topic|${args}`, component_type: 2 };
    const origin = { channel: team.channel, canManage: true };
    const { responses } = team.discord.startInteraction(MANAGER, 3, componentData, origin, team.channel.messages[0]);
    expect((await waitUntil(() => responses[0])).text).toContain(expectedError);
  }
  expect(listTopics(team)).toEqual(['follow rust']);
});

test("one server's teams are limited to their share of the site quota", async () => {
  const team = await startTeam(0, {});
  for (const site of ['serverfault', 'superuser', 'askubuntu', 'physics'])
    team.api.postQuestion({ id: 90, tags: ['ssh'] }, site);
  const runCoverCommand = async (tags, channel = team.channel) =>
    (await team.runCommand(MANAGER, 'team cover', { tags }, channel)).text;
  const expectedError = "this server's teams can cover 2 sites";
  expect(await runCoverCommand('ssh on serverfault, ssh on superuser, ssh on askubuntu')).toContain(expectedError);
  expect(await runCoverCommand('ssh on serverfault, ssh on superuser')).toContain('This team covers');
  const otherChannel = team.discord.addServerChannel(SERVER);
  expect(await runCoverCommand('ssh on askubuntu', otherChannel)).toContain(expectedError);
  expect(team.store.teams.listByServer(SERVER)).toHaveLength(1);

  await team.runCommand(NON_MEMBER, 'follow', { tags: 'ssh', site: 'physics' });
  expect(await runCoverCommand('ssh on physics', otherChannel)).toContain('This team covers');
  expect(listSitesInUse(team.daemon.services)).toHaveLength(4);
});

test("one server's teams share one subscriber's limit of keyword and wildcard rules", async () => {
  const team = await startTeam(0);
  const replies = [];
  for (const [prefix, count] of [
    ['first', 200],
    ['second', 200],
    ['third', 101],
    ['third', 100],
  ]) {
    const channel = team.discord.addServerChannel(SERVER);
    replies.push((await team.runCommand(MANAGER, 'team cover', { tags: createKeywords(prefix, count) }, channel)).text);
  }
  expect(replies.map((text) => text.includes('limit of 500'))).toEqual([false, false, true, false]);
});
