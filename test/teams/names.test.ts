import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { anonymizeMentions } from '../../src/chat/discord/markdown.ts';
import { renderMessage } from '../../src/chat/discord/render.ts';
import { MINUTE } from '../../src/core/time.ts';
import { waitUntil } from '../support/discord.ts';
import { FIRST_MEMBER, MANAGER, SERVER, startTeam } from '../support/team.ts';

const setNickname = (team, name) => team.discord.state.nicknames.set(`${SERVER}/${FIRST_MEMBER}`, name);

test('cards, lists and reports show the current name beside the mention, as plain text', async () => {
  const team = await startTeam(1);
  await team.postQuestion(1);
  expect(team.getCard(1).body.content).toContain(`**Offered** to <@${FIRST_MEMBER}> (user0001).`);

  setNickname(team, '**Ada** (@everyone) <@1>');
  await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
  await team.sendDm(FIRST_MEMBER, 'status');
  const expectedMention = `<@${FIRST_MEMBER}> (\\*\\*Ada\\*\\* \\(@\u200beveryone\\) \\<@1>)`;
  const messages = [team.getCard(1)];
  for (const command of ['team status', 'team backlog', 'team report'])
    messages.push(await team.runCommand(MANAGER, command));
  messages.push(await team.runCommand(MANAGER, 'experts', { link: 'https://stackoverflow.com/q/1' }));
  for (const { body } of messages) {
    expect([body.content, ...body.embeds.map(({ description }) => description)].join('\n')).toContain(expectedMention);
    expect(body.allowed_mentions).toEqual({ parse: [] });
  }

  setNickname(team, 'Countess');
  await team.runCommand(FIRST_MEMBER, 'status');
  await team.tick();
  expect(team.getCard(1).body.content).toContain(`**Claimed** by <@${FIRST_MEMBER}> (Countess) `);
});

test('the name is exported, stays on a resolved card after leaving, and is erased by "delete me"', async () => {
  const team = await startTeam(1);
  setNickname(team, 'Ada "Countess" L.');
  await team.postQuestion(1);
  await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Done');
  const exportedData = JSON.parse(String((await team.sendDm(FIRST_MEMBER, 'export')).files[0].content));
  expect(exportedData.teams).toMatchObject([{ name: 'Ada "Countess" L.' }]);
  await team.runCommand(FIRST_MEMBER, 'team leave');
  team.api.getSite('stackoverflow').updateQuestion(1, { title: 'An edited title' });
  await team.tick();
  expect(team.getCard(1).text).toContain('(Ada "Countess" L.)');

  await team.pressButton(FIRST_MEMBER, await team.sendDm(FIRST_MEMBER, 'delete me'), 'Delete everything');
  expect(team.dumpTables()).not.toContain('Countess');
  await team.tick();
  expect(JSON.stringify(team.getCard(1).body)).not.toContain('Countess');
});

test('a missing member name is fetched at the next connection', async () => {
  const team = await startTeam(1);
  team.store.testConnection.db.exec('UPDATE team_members SET name = NULL');
  await team.postQuestion(1);
  expect(team.getCard(1).body.content).toContain(`**Offered** to <@${FIRST_MEMBER}>.`);
  setNickname(team, 'Ada');
  team.discord.state.members.add(`${SERVER}/${FIRST_MEMBER}`);
  await team.restart();
  await waitUntil(() => team.store.teams.members.get(1, FIRST_MEMBER).name);
  await team.tick();
  expect(team.getCard(1).body.content).toContain(`**Offered** to <@${FIRST_MEMBER}> (Ada).`);
});

test('a card whose delivery is in doubt is not posted twice after a rename', async () => {
  const team = await startTeam(1);
  team.discord.injectFault = ({ path }) => (path.includes(team.channel.id) ? 'lost reply' : undefined);
  await team.postQuestion(1);
  setNickname(team, 'Ada');
  await team.runCommand(FIRST_MEMBER, 'status');
  team.discord.injectFault = () => undefined;
  await team.tick(10 * MINUTE);
  expect(team.listCards(1).map(({ text }) => text.includes('(Ada)'))).toEqual([true]);
});

test('anonymizeMentions removes any display name, and preserves the text after it', async () => {
  const fragmentArbitrary = fc.oneof(fc.constantFrom(...'\\()*`<@1> \n'), fc.string({ unit: 'binary', maxLength: 3 }));
  await fc.assert(
    fc.property(fc.array(fragmentArbitrary, { maxLength: 40 }), (fragments) => {
      const { content } = renderMessage({ text: ['By ', { person: '42', name: fragments.join('') }, ': (done)'] }).body;
      expect(anonymizeMentions(content)).toBe('By a former member: (done)');
    }),
    { seed: 1, numRuns: 500 },
  );
});
