import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { createBot } from '../../src/daemon/composition-root.ts';
import { buildCardMessage } from '../../src/teams/messages/templates.ts';
import { LOAD_WINDOW, rankAssignees } from '../../src/teams/routing/rank-assignees.ts';
import { startTestBot } from '../support/test-bot.ts';

const PERSON_IDS = ['user1', 'user2', 'user3', 'user4', 'user5'];
const CHANNEL = { serverId: 'server', channelId: 'channel', canManage: true };

const stepArbitrary = fc.record({
  kind: fc.constantFrom(
    ...['ask', 'ask', 'wait', 'wait', 'wait', 'close', 'reopen-question', 'retag', 'answer', 'leave', 'join', 'erase'],
    ...['claim', 'claim', 'pass', 'pass', 'keep', 'release', 'done', 'dismiss', 'reopen', 'outage'],
  ),
  personId: fc.constantFrom(...PERSON_IDS),
  randomValue: fc.nat(100),
});

test('after any event sequence, a ticket has at most one card, which is current, no duplicate offer and no pending deadline', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(stepArbitrary, { minLength: 50, maxLength: 50 }), async (steps) => {
      const bot = await startTestBot();
      const { store, fakeApi: api, chat, clock } = bot;
      const app = createBot(bot.services);
      const discardResponse = async () => {};
      const sendEvent = (sender, event) =>
        app.receive(
          { sender, channel: CHANNEL, options: {}, ...event },
          { reply: discardResponse, update: discardResponse, suggest: discardResponse },
        );
      const runCommand = (sender, name, options = {}) => sendEvent(sender, { name: 'command', command: name, options });
      await runCommand('user1', 'team cover', { tags: 'rust*' });
      for (const personId of PERSON_IDS) await runCommand(personId, 'team join');
      const [team] = store.teams.listByServer(CHANNEL.serverId);
      const site = api.getSite('stackoverflow');
      const erasedIds = new Set<string>();
      let questionCount = api.postQuestion({ id: 1, tags: ['rust'] }).id;
      await bot.tick();

      for (const [stepIndex, { kind, personId, randomValue }] of steps.entries()) {
        const questionId = 1 + (randomValue % questionCount);
        const [ticket] = store.teams.tickets.listByQuestion('stackoverflow', questionId);
        if (kind === 'ask') api.postQuestion({ id: ++questionCount, tags: ['rust'] });
        else if (kind === 'wait') await bot.tick([MINUTE, 2 * HOUR, DAY][randomValue % 3]);
        else if (kind === 'close') site.updateQuestion(questionId, { closedAt: clock.now() });
        else if (kind === 'reopen-question')
          site.updateQuestion(questionId, { closedAt: null, title: `Edit ${stepIndex}` });
        else if (kind === 'retag') site.updateQuestion(questionId, { tags: [randomValue % 2 ? 'go' : 'rust'] });
        else if (kind === 'answer') api.postAnswer({ id: 1000 + stepIndex, questionId });
        else if (kind === 'leave' || kind === 'join') await runCommand(personId, `team ${kind}`);
        else if (kind === 'erase') await sendEvent(personId, { name: 'button', action: 'delete', args: [] });
        else if (kind === 'outage')
          chat.injectedFailures.set(randomValue % 2 ? personId : CHANNEL.channelId, 'throttled');
        else
          await sendEvent((randomValue % 2 && ticket?.assigneeId) || personId, {
            name: 'button',
            action: `team-${kind}`,
            args: [`${ticket?.id}`],
          });
        if (kind === 'erase') erasedIds.add(personId);
      }
      chat.injectedFailures.clear();
      // A gap of over a day with no new question would count as a clock error.
      for (let day = 0; day < 6; day++) await bot.tick(DAY);

      expect(bot.logs.filter((line) => line.includes('An event handler threw'))).toEqual([]);
      for (const ticket of store.teams.tickets.listByTeam(team.id)) {
        const messages = chat.sentMessages.filter(({ message }) =>
          message.cards?.[0].url?.endsWith(`/${ticket.question.id}`),
        );
        const cards = messages.filter(({ to }) => to.kind === 'channel');
        const recipientIds = messages.filter(({ key }) => key.startsWith('offer:')).map(({ to }) => to.id);
        const retainedIds = recipientIds.filter((personId) => !erasedIds.has(personId));
        expect(ticket.dueAt).toBeNull();
        expect(recipientIds.length).toBeLessThanOrEqual(3);
        expect(new Set(retainedIds).size).toBe(retainedIds.length);
        expect(cards.map(({ message, edits }) => edits.at(-1) ?? message)).toEqual(
          ticket.contentHash === null ? [] : [buildCardMessage(ticket)],
        );
      }
    }),
    { numRuns: 6 },
  );
});

test('for any scores in a team of six or more, a member gets at most 28 of 100 first offers, and at least 5 without a profile', async () => {
  const scoresArbitrary = fc.array(fc.option(fc.double({ min: 0, max: 1, noNaN: true })), {
    minLength: 6,
    maxLength: 12,
  });
  await fc.assert(
    fc.property(scoresArbitrary, (scores) => {
      const candidates = scores.map((score, index) => ({ id: String(index), score, assignedCount: 0 }));
      const recipientIds: string[] = [];
      while (recipientIds.length < 3 * LOAD_WINDOW) {
        const load = { firstOfferRecipientIds: recipientIds.slice(0, LOAD_WINDOW - 1), teamSize: scores.length };
        recipientIds.unshift(rankAssignees(candidates, load, true)[0]);
      }
      for (const { id, score } of candidates) {
        const offerCount = recipientIds.slice(0, LOAD_WINDOW).filter((recipientId) => recipientId === id).length;
        expect(offerCount).toBeLessThanOrEqual(28);
        if (score === null) expect(offerCount).toBeGreaterThanOrEqual(5);
      }
    }),
    { numRuns: 20 },
  );
});
