import { describe, expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/time.ts';
import { DEFAULT_TIMEOUTS } from '../../src/domain/team.ts';
import { FIRST_MEMBER, MANAGER, NON_MEMBER, startTeam } from '../support/team.ts';
import { range, startTestBot } from '../support/test-bot.ts';

describe('team queries and reports', () => {
  test('the backlog is listed oldest first, and a pre-existing question gets no DM, and no card until claimed', async () => {
    const team = await startTeam(1);
    const createQuestionFields = (ageInDays: number) => ({
      tags: ['tokio'],
      createdAt: team.clock.now() - ageInDays * DAY,
    });
    for (let id = 1; id <= 12; id++) team.api.postQuestion({ id, ...createQuestionFields(400 - id) });
    team.api.postQuestion({ id: 13, ...createQuestionFields(1) });
    for (const id of [101, 102]) team.api.postAnswer({ id, questionId: 1, ownerId: 777 });
    team.api.postAnswer({ id: 103, questionId: 2, ownerId: 1 });
    team.api.getSite('stackoverflow').updateQuestion(3, { closedAt: 1 });
    await team.runCommand(MANAGER, 'team cover', { tags: 'tokio' });
    await team.postQuestion(14);

    const listQuestionIds = (message) => message.body.embeds.map(({ url }) => Number(url.split('/').at(-1)));
    const page = await team.runCommand(NON_MEMBER, 'team backlog');
    expect(listQuestionIds(page)).toEqual([1, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    expect(listQuestionIds(await team.pressButton(NON_MEMBER, page, 'Newer'))).toEqual([13, 14]);
    expect([1, 13].flatMap((id) => [...team.listRecipients(id), ...team.listCards(id)])).toEqual([]);

    await team.pressButton(FIRST_MEMBER, await team.runCommand(FIRST_MEMBER, 'team backlog'), 'Claim 1');
    expect(team.getCard(1).text).toContain('**Claimed**');
  });

  test('at most ten reports are processed per pass', async () => {
    const { store, clock, tick } = await startTestBot();
    for (const id of range(1, 15)) {
      store.teams.create({ serverId: '1', channelId: String(id), ...DEFAULT_TIMEOUTS, reportAt: clock.now() });
    }
    for (const expectedDueCount of [5, 0]) {
      await tick();
      expect(store.teams.listWithReportDue(clock.now(), 15)).toHaveLength(expectedDueCount);
    }
  });

  test('the weekly report is posted once', async () => {
    const team = await startTeam(1);
    const startedAt = team.clock.now();
    for (const id of [1, 2, 3]) team.api.postQuestion({ id, tags: id === 1 ? ['rust'] : ['rust', 'wasm'] });
    team.api.postQuestion({ id: 4, tags: ['rust', 'game'] });
    team.api.postAnswer({ id: 11, questionId: 1, ownerId: 1, createdAt: startedAt + HOUR });
    team.api.postAnswer({ id: 12, questionId: 2, ownerId: 777, createdAt: startedAt + 2 * HOUR });
    await team.tick();
    await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
    await team.pressButton(FIRST_MEMBER, team.getCard(4), 'Not ours');
    for (const days of [1, 5.9, 0.01]) await team.tick(Math.round(days * DAY));

    const reports = team.channel.messages.filter(({ text }) => text.includes('last seven days'));
    expect(reports.map(({ text }) => text.replaceAll('*', '').split('\n').slice(1))).toEqual([
      [
        'Questions: 3',
        'Answered, by anyone: 2 (67%)',
        'Median time to first answer: 1 hour, 30 minutes',
        'Unresolved: 2, listed by `/team backlog`',
        'Topics that nobody covers: `wasm` (2)',
        'Load',
        `<@${FIRST_MEMBER}> (user0001): 4 offered, 1 claimed, 1 answered`,
      ],
    ]);
  });
});
