import { describe, expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { pruneDatabase } from '../../src/daemon/pipeline.ts';
import { routeQuestions } from '../../src/teams/jobs/route.ts';
import {
  FIRST_MEMBER,
  FOURTH_MEMBER,
  getButtonLabels,
  MANAGER,
  NON_MEMBER,
  SECOND_MEMBER,
  SERVER,
  startTeam,
  THIRD_MEMBER,
} from '../support/team.ts';

describe('an offer', () => {
  test('goes to the top-ranked member, whose claim and answer update a single card', async () => {
    const team = await startTeam();
    await team.postQuestion(1, { score: -5 });
    await team.postQuestion(2, { tags: ['php'] });
    const [offer] = team.listDms(FIRST_MEMBER, 1);
    expect([team.listRecipients(1), team.listRecipients(2), team.listCards(2)]).toEqual([[FIRST_MEMBER], [], []]);
    expect(offer.text).toMatch(/Why you: .*you (have )?answered/);
    expect(getButtonLabels(offer)).toEqual(['Claim', 'Pass']);
    expect(team.getCard(1).text).toContain(`**Offered** to <@${FIRST_MEMBER}>`);

    await team.pressButton(FIRST_MEMBER, offer, 'Claim');
    expect(getButtonLabels(offer)).toEqual(['Done', 'Release']);
    await team.tick(3 * HOUR);
    expect(team.getCard(1).text).toContain(`**Claimed** by <@${FIRST_MEMBER}>`);

    team.api.postAnswer({ id: 11, questionId: 1, ownerId: 777 });
    await team.tick();
    expect(team.getCard(1).text).toContain('**Claimed**');
    team.api.postAnswer({ id: 12, questionId: 1, ownerId: 1 });
    await team.tick();
    expect(team.getCard(1).text).toContain(`**Answered** by <@${FIRST_MEMBER}>`);
    expect([
      team.listCards(1).length,
      getButtonLabels(team.getCard(1)),
      getButtonLabels(offer),
      team.listRecipients(1),
    ]).toEqual([1, [], [], [FIRST_MEMBER]]);
  });

  test('is rerouted after a pass or a timeout, and the ticket opens after three offers, across restarts', async () => {
    const team = await startTeam();
    await team.postQuestion(1);
    await team.restart();
    await team.pressButton(FIRST_MEMBER, team.listDms(FIRST_MEMBER, 1)[0], 'Pass');
    await team.tick(5);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER]);

    await team.restart();
    await team.tick(2 * HOUR - 1);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER]);
    await team.tick(1);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER, THIRD_MEMBER]);
    await team.tick(2 * HOUR);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER, THIRD_MEMBER]);
    expect(team.listCards(1).map(({ text }) => text)).toEqual([expect.stringContaining('**Open** to anyone')]);

    await team.pressButton(FOURTH_MEMBER, team.getCard(1), 'Claim');
    expect(team.getCard(1).text).toContain(`**Claimed** by <@${FOURTH_MEMBER}>`);
  });

  test('is revoked when its question is closed, and routing resumes when it is reopened', async () => {
    const team = await startTeam();
    await team.postQuestion(1);
    team.api.getSite('stackoverflow').updateQuestion(1, { closedAt: team.clock.now(), closedReason: 'Duplicate' });
    await team.tick(20 * MINUTE);
    await team.tick();
    const [offer] = team.listDms(FIRST_MEMBER, 1);
    for (const message of [team.getCard(1), offer]) {
      expect([message.text, getButtonLabels(message)]).toEqual([expect.stringContaining('Closed: Duplicate'), []]);
    }
    await team.tick(3 * HOUR);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER]);

    team.api.getSite('stackoverflow').updateQuestion(1, { closedAt: null, closedReason: null, title: 'Reworded' });
    await team.tick();
    expect([team.listRecipients(1), team.listCards(1).length]).toEqual([[FIRST_MEMBER, SECOND_MEMBER], 1]);
  });

  test('is not rerouted if its question was deleted or has an accepted answer that no poll reported', async () => {
    const team = await startTeam();
    await team.postQuestion(1);
    await team.postQuestion(2);
    await team.tick(2 * HOUR - 10 * MINUTE);
    team.api.getSite('stackoverflow').updateQuestion(1, { deleted: true });
    team.api.getSite('stackoverflow').updateQuestion(2, { acceptedAnswerId: 5 });
    await team.tick(10 * MINUTE);
    expect([team.listRecipients(1).length, team.listRecipients(2).length]).toEqual([1, 1]);
    expect([team.getCard(1).text, team.getCard(2).text]).toEqual([
      expect.stringContaining('Deleted'),
      expect.stringContaining('**Answered**'),
    ]);
  });

  test('skips members who are in quiet hours, are paused, are at their cap, ignore the question or asked it', async () => {
    const team = await startTeam();
    team.updateNotificationSettings(FIRST_MEMBER, { quietHours: { from: 11 * 60, to: 14 * 60 } });
    await team.sendDm(SECOND_MEMBER, 'pause');
    team.updateNotificationSettings(THIRD_MEMBER, { cap: 1 });
    await team.postQuestion(1);
    await team.postQuestion(2);
    await team.postQuestion(3, { ownerId: 4 });
    await team.postQuestion(4, { tags: ['rust', 'wasm'] });
    await team.sendDm(FOURTH_MEMBER, 'ignore wasm');
    await team.postQuestion(5, { tags: ['rust', 'wasm'] });
    expect([1, 2, 3, 4, 5].map(team.listRecipients)).toEqual([
      [THIRD_MEMBER],
      [FOURTH_MEMBER],
      [],
      [FOURTH_MEMBER],
      [],
    ]);
    expect(team.getCard(5).text).toContain('**Open** to anyone');
    expect(team.store.subscribers.get(SECOND_MEMBER)!.active).toBe(false);
  });

  test('is rerouted immediately if undeliverable, and does not count toward the offer limit', async () => {
    const team = await startTeam();
    team.discord.state.errorCodes.set(FIRST_MEMBER, 50_007);
    await team.postQuestion(1);
    await team.tick(5);
    expect(team.listRecipients(1)).toEqual([SECOND_MEMBER]);
    for (const _ of [1, 2]) await team.tick(2 * HOUR);
    expect(team.listRecipients(1)).toEqual([SECOND_MEMBER, THIRD_MEMBER, FOURTH_MEMBER]);

    team.discord.state.errorCodes.delete(FIRST_MEMBER);
    await team.runCommand(FIRST_MEMBER, 'team status');
    await team.postQuestion(2);
    expect(team.listRecipients(2)).toEqual([FIRST_MEMBER]);
  });

  test('is not duplicated when a batch is routed repeatedly', async () => {
    const team = await startTeam();
    await team.postQuestion(1);
    const batch = [team.store.posts.getQuestion('stackoverflow', 1)!];
    await Promise.all([1, 2].map(() => routeQuestions(team.daemon.services, 'stackoverflow', batch)));
    expect(team.store.outbox.countPending()).toBe(0);
  });
});

describe('a member receives a question once', () => {
  test('when two teams cover it', async () => {
    const team = await startTeam(2);
    const otherChannel = team.discord.addServerChannel(SERVER);
    await team.runCommand(MANAGER, 'team cover', { tags: 'rus*' }, otherChannel);
    await team.runCommand(FIRST_MEMBER, 'team join', { profile: '1' }, otherChannel);
    await team.postQuestion(1);
    await team.tick(2 * HOUR);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER]);
    expect(team.getCard(1, otherChannel).text).toContain('**Open** to anyone');
  });

  test('when they follow its tag, immediately, as an offer or a follow', async () => {
    const team = await startTeam(3);
    for (const personId of [FIRST_MEMBER, SECOND_MEMBER]) await team.sendDm(personId, 'follow rust');
    await team.postQuestion(1);
    expect([
      getButtonLabels(team.listDms(FIRST_MEMBER, 1)[0]),
      getButtonLabels(team.listDms(SECOND_MEMBER, 1)[0]),
    ]).toEqual([['Claim', 'Pass'], expect.arrayContaining(['More like this'])]);
    await team.tick(2 * HOUR);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER, THIRD_MEMBER]);
  });

  test('when it is also their pick, which is deferred and replaced by the offer', async () => {
    const team = await startTeam(2);
    await team.sendDm(SECOND_MEMBER, 'https://stackoverflow.com/users/2');
    team.api.postQuestion({ id: 1, tags: ['rust'] });
    const question = team.api.getSite('stackoverflow').getQuestion(1)!;
    const pick = {
      site: 'stackoverflow',
      question,
      source: 'pick',
      score: 1,
      reason: null,
      deferralReason: null,
    } as const;
    team.store.matches.add({ ...pick, subscriberId: SECOND_MEMBER, matchedAt: team.clock.now() });
    await team.tick();
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER]);
    await team.tick(2 * HOUR);
    await team.tick(3 * HOUR);
    expect(team.listRecipients(1)).toEqual([FIRST_MEMBER, SECOND_MEMBER]);
    expect(team.store.matches.get(SECOND_MEMBER, 'stackoverflow', 1)!.source).toBe('offer');
  });
});

describe('a claim', () => {
  test('succeeds for exactly one of two concurrent requests', async () => {
    const team = await startTeam();
    await team.postQuestion(1);
    const replies = await Promise.all(
      [SECOND_MEMBER, THIRD_MEMBER].map((personId) => team.pressButton(personId, team.getCard(1), 'Claim')),
    );
    const claimResults = replies.map(({ text }) => text.startsWith('It is yours'));
    expect(claimResults.toSorted()).toEqual([false, true]);
    const expectedStatus = `**Claimed** by <@${claimResults[0] ? SECOND_MEMBER : THIRD_MEMBER}>`;
    expect(replies[claimResults.indexOf(false)].text).toContain(expectedStatus);
    expect(team.getCard(1).text).toContain(expectedStatus);
    expect(replies.map(({ ephemeralRecipientId }) => ephemeralRecipientId)).toEqual([SECOND_MEMBER, THIRD_MEMBER]);
  });

  test('gets a reminder after quiet hours, can be renewed, and then expires', async () => {
    const team = await startTeam(2);
    await team.postQuestion(1);
    await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
    team.updateNotificationSettings(FIRST_MEMBER, { quietHours: { from: 11 * 60, to: 13 * 60 } });
    await team.tick(DAY);
    expect(team.listDms(FIRST_MEMBER, 1)).toHaveLength(1);
    await team.tick(HOUR);
    await team.pressButton(FIRST_MEMBER, team.listDms(FIRST_MEMBER, 1)[1], 'Keep it');
    await team.tick(DAY);
    expect(team.listDms(FIRST_MEMBER, 1)).toHaveLength(3);
    expect(team.getCard(1).text).toMatch(/Claimed.*It lapses/);
    await team.tick(DAY);
    expect(team.getCard(1).text).toContain('**Open** to anyone');
  });

  test('can be ended only by its assignee or a manager, and a dismissed ticket can be reopened', async () => {
    const team = await startTeam(2);
    await team.runCommand(MANAGER, 'team join', { offers: false });
    await team.postQuestion(1);
    const card = team.getCard(1);
    await team.pressButton(FIRST_MEMBER, card, 'Claim');
    for (const label of ['Release', 'Done', 'Not ours']) {
      expect((await team.pressButton(SECOND_MEMBER, card, label)).text).toContain('Nothing changed');
    }
    await team.pressButton(MANAGER, card, 'Release');
    await team.tick();
    expect(card.text).toContain(`**Offered** to <@${SECOND_MEMBER}>`);

    await team.pressButton(SECOND_MEMBER, card, 'Not ours');
    expect(card.text).toContain('**Not ours**');
    await team.pressButton(FIRST_MEMBER, card, 'Reopen');
    await team.pressButton(FIRST_MEMBER, card, 'Done');
    await team.tick();
    expect(card.text).toContain(`marked as done by <@${FIRST_MEMBER}>`);
    expect(team.discord.listDms(MANAGER)).toEqual([]);
  });

  test('updates a card that is months old, until the ticket is pruned', async () => {
    const team = await startTeam(0);
    await team.postQuestion(1);
    await team.postQuestion(2);
    await team.runCommand(FIRST_MEMBER, 'team join');
    const advanceAndPrune = (days: number) => {
      team.advanceClock(days * DAY);
      return pruneDatabase(team.daemon.services);
    };
    for (const _ of Array(7)) await advanceAndPrune(25);
    await team.pressButton(FIRST_MEMBER, team.getCard(1), 'Claim');
    expect(team.getCard(1).text).toContain('**Claimed**');
    await advanceAndPrune(25);
    expect((await team.pressButton(FIRST_MEMBER, team.getCard(2), 'Claim')).text).toContain('not with a team of yours');
  });

  test('is rejected for a non-member', async () => {
    const team = await startTeam(1);
    await team.postQuestion(1);
    for (const label of ['Claim', 'Done', 'Not ours']) {
      expect((await team.pressButton(NON_MEMBER, team.getCard(1), label)).text).toContain('Only members');
    }
    expect(team.getCard(1).edits).toBe(0);
  });
});
