import { describe, expect, test } from 'vitest';
import { DAY } from '../../src/core/time.ts';
import { createSnowflake, waitUntil } from '../support/discord.ts';
import { FIRST_MEMBER, getButtonLabels, MANAGER, NON_MEMBER, SERVER, startTeam } from '../support/team.ts';

describe('team configuration', () => {
  test('covers tags, synonyms, wildcards, combinations and keywords, on several sites', async () => {
    const team = await startTeam(0);
    const createdAt = team.clock.now() - 30 * DAY;
    team.api.postQuestion({ id: 90, tags: ['progressive-web-apps', 'python', 'pandas', 'homework'], createdAt });
    team.api.postQuestion({ id: 90, tags: ['nginx'], createdAt }, 'serverfault');
    team.api.getSite('stackoverflow').synonyms.set('pwa', 'progressive-web-apps');
    const reply = await team.runCommand(MANAGER, 'team cover', {
      tags: 'pwa, react*, python with pandas, "Acme Cloud"',
    });
    expect(reply.text).toContain('`rust`, `progressive-web-apps`, `react*`, `python + pandas`, `"acme cloud"`');
    await team.runCommand(MANAGER, 'team cover', { tags: 'nginx', site: 'serverfault' });
    await team.runCommand(MANAGER, 'team exclude', { tags: 'homework', site: 'stackoverflow' });

    const questions = [
      { tags: ['progressive-web-apps'] },
      { tags: ['react-native'] },
      { tags: ['pandas', 'python'] },
      { tags: ['go'], title: 'ACME cloud is down' },
      { tags: ['python'] },
      { tags: ['rust', 'homework'] },
      { tags: ['nginx'] },
    ];
    for (const [index, fields] of questions.entries()) team.api.postQuestion({ id: index + 1, ...fields });
    team.api.postQuestion({ id: 8, tags: ['nginx'] }, 'serverfault');
    await team.tick();
    expect([1, 2, 3, 4, 5, 6, 7, 8].map((id) => team.listCards(id).length)).toEqual([1, 1, 1, 1, 0, 0, 0, 1]);

    team.api.getSite('stackoverflow').updateQuestion(5, { tags: ['rust'] });
    await team.runCommand(MANAGER, 'team drop', { tags: 'react*' });
    await team.tick();
    expect(team.listCards(5)).toHaveLength(1);
    expect(team.getCard(2).text).toContain('no longer covers');
  });

  test('asks to confirm an unknown tag, and accepts a whole-site wildcard', async () => {
    const team = await startTeam(0);
    const reply = await team.runCommand(MANAGER, 'team cover', { tags: 'ruts' });
    expect(reply.text).toContain('`ruts`');
    expect(getButtonLabels(reply)).toEqual(['Cover rust', 'Cover anyway']);
    expect((await team.pressButton(MANAGER, reply, /anyway/)).text).toContain('`rust`, `ruts`');
    await team.runCommand(MANAGER, 'team cover', { tags: '*' });
    await team.postQuestion(1, { tags: ['cobol'] });
    expect(team.listCards(1)).toHaveLength(1);
  });

  test('is rejected without Manage Channels', async () => {
    const team = await startTeam(1);
    const initialState = team.store.teams.listByServer(SERVER);
    const tagOptions = { tags: 'rust' };
    const optionsByCommand = {
      cover: tagOptions,
      exclude: tagOptions,
      drop: tagOptions,
      timing: { offer: 10 },
      remove: { member: FIRST_MEMBER },
      disband: {},
    };
    for (const [command, options] of Object.entries(optionsByCommand)) {
      expect((await team.runCommand(FIRST_MEMBER, `team ${command}`, options)).text).toContain('Manage Channels');
    }
    expect(team.store.teams.listByServer(SERVER)).toEqual(initialState);
    expect((await team.runCommand(MANAGER, 'team timing', { offer: 1 })).text).toContain('5 to 1440');
    expect((await team.runCommand(MANAGER, 'team timing', { offer: 90 })).text).toContain('1 hour, 30 minutes');
  });

  test('cannot be read or changed from another server', async () => {
    const team = await startTeam(1);
    await team.postQuestion(1);
    const otherServerChannel = team.discord.addServerChannel(createSnowflake(501));
    for (const command of ['team status', 'team backlog', 'team report', 'team join', 'team disband']) {
      expect((await team.runCommand(MANAGER, command, {}, otherServerChannel)).text).toContain('has no team');
    }
    await team.runCommand(MANAGER, 'team cover', { tags: 'go*' }, otherServerChannel);
    await team.runCommand(FIRST_MEMBER, 'team join', {}, otherServerChannel);
    const initialState = team.selectRows('SELECT * FROM tickets');

    const sendButtonInteraction = async (personId, custom_id, channel?) => {
      const componentData = { custom_id, component_type: 2 };
      const { responses } = team.discord.startInteraction(
        personId,
        3,
        componentData,
        { channel, canManage: true },
        team.getCard(1),
      );
      return (await waitUntil(() => responses[0])).text;
    };
    for (const { custom_id } of team.getCard(1).buttons) {
      const unknownTicketError = await sendButtonInteraction(FIRST_MEMBER, 'team-claim|nonsense', otherServerChannel);
      expect([
        await sendButtonInteraction(FIRST_MEMBER, custom_id, otherServerChannel),
        await sendButtonInteraction(NON_MEMBER, custom_id),
      ]).toEqual([unknownTicketError, unknownTicketError]);
    }
    const [{ id }] = team.store.teams.listByServer(SERVER);
    expect(await sendButtonInteraction(MANAGER, `team-disband|${id}`, otherServerChannel)).toContain('already gone');
    expect(await sendButtonInteraction(NON_MEMBER, `team-leave|${id}`)).toContain('not in that team');
    expect(team.selectRows('SELECT * FROM tickets')).toEqual(initialState);
  });
});
