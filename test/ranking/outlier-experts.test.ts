import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../src/core/time.ts';
import { refreshBacklog } from '../../src/sync/backlog.ts';
import { fetchHistory } from '../../src/sync/history-subscribe.ts';
import { NOON } from '../support/posts.ts';
import { range, startTestBot } from '../support/test-bot.ts';

const cases = [3, 12, 120].flatMap((answerCount) =>
  [true, false].flatMap((hasTotals) => [HOUR, 3 * DAY].map((interval) => ({ answerCount, hasTotals, interval }))),
);

test.each(cases)(
  "when one user's answers are most of a site, only questions with that user's tags are sent: %o",
  async (site) => {
    const bot = await startTestBot();
    if (!site.hasTotals) bot.fakeApi.queueFault('absent', { method: /^\/(info|tags)/, times: 1000 });
    for (const id of range(1, site.answerCount)) {
      const createdAt = NOON - (id + 1) * site.interval;
      const title = `How do I compose transformer number ${id}?`;
      bot.fakeApi.postQuestion({ id, title, tags: id % 4 ? ['haskell', 'monads'] : ['haskell'], createdAt });
      bot.fakeApi.postAnswer({ id: 1000 + id, questionId: id, ownerId: 7, createdAt: createdAt + HOUR / 4 });
    }
    await fetchHistory(bot.services, 'stackoverflow', 7);
    await refreshBacklog(bot.services, 'stackoverflow');
    bot.subscribe('a', { profileId: 7 });
    const questions = [
      { id: 2001, tags: ['haskell'], title: 'Why does this fold diverge?' },
      { id: 2002, tags: ['javascript'], title: 'How do I compose functions?' },
      { id: 2003, tags: ['python', 'pandas'], title: 'How do I merge two dataframes?' },
    ].map((fields) => bot.fakeApi.postQuestion(fields));
    await bot.tick();

    const scores = [];
    for (const question of questions) {
      scores.push(...(await bot.services.scorer.score('stackoverflow', question, [{ profileId: 7, interests: [] }])));
    }
    const [onTopicScore, ...offTopicScores] = scores;
    expect(onTopicScore).toBeGreaterThan(5 * Math.max(...offTopicScores));
    // At one question per hour the on-topic rate exceeds the daily target, so 2001 may not be sent.
    const sentQuestionIds = bot.listSentQuestionIds('a').flat();
    expect(site.interval === HOUR ? [...new Set([2001, ...sentQuestionIds])] : sentQuestionIds).toEqual([2001]);
  },
);
