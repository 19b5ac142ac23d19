import * as fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { MINUTE } from '../../src/core/time.ts';
import { runMatching } from '../../src/daemon/pipeline.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { KeywordIndex, RuleSet, SearchableQuestion, TokenizedText } from '../../src/domain/rules.ts';
import { isWithinPickBudget } from '../../src/matching/budget.ts';
import { refreshThresholds } from '../../src/matching/threshold-warm-up.ts';
import { EntityMasker } from '../../src/nlu/syntax/entity-masker.ts';
import { listSitesInUse } from '../../src/stackexchange/sites-in-use.ts';
import { createQuestion, NOON } from '../support/posts.ts';
import { startCommandBot } from './bot.ts';

const createRules = (count, createTerms) =>
  Array.from({ length: count }, (_, index) => ({ level: 'less', terms: createTerms(index), site: null }));

describe('input size', () => {
  it('rejects JSON with too many values, keys or nesting levels before parsing it', async () => {
    const bot = await startCommandBot();
    const parseSpy = vi.spyOn(JSON, 'parse');
    for (const [json, expected] of [
      [`{"rules":[{"level":"less","terms":[${'{},'.repeat(1_329_000)}{}]}]}`, /limit of 300,000 JSON values/],
      [`{"tags":{${'"a":0,'.repeat(10_001)}"b":0}}`, /limit of 10,000 rules/],
      [`{"rules":${'['.repeat(50_000)}}`, /nested over 16 deep/],
    ]) {
      bot.clock.advance(MINUTE);
      expect(await bot.sendFile(json)).toMatch(expected);
    }
    expect(parseSpy.mock.calls.filter(([text]) => text.length > 10_000)).toHaveLength(0);
    parseSpy.mockRestore();
  });

  it('rejects long prose, and accepts a long tag list', async () => {
    const bot = await startCommandBot();
    expect(await bot.sendText('no more java and '.repeat(1000))).toMatch(/limit of 4,000 characters outside a list/);
    expect(await bot.sendText('a,'.repeat(40_000))).toMatch(/limit of 60,000 words/);
    await bot.sendText(`please ignore these: ${Array.from({ length: 3000 }, (_, index) => `tag-${index}`).join(', ')}`);
    expect(bot.getSubscriber().rules).toHaveLength(3000);
  });

  it('accepts a pasted list of exactly the rule limit, and rejects one more tag without parsing the list', async () => {
    const bot = await startCommandBot();
    const tags = Array.from({ length: LIMITS.rules }, (_, index) => `tag-${index}`);
    // The parser looks up each list item that it parses.
    const lookupSpy = vi.spyOn(EntityMasker.prototype, 'getEntity');
    for (const text of [`ignore acme, ${tags.join(', ')}`, `ignore ${tags.join('\n')} and acme`]) {
      bot.clock.advance(MINUTE);
      expect(await bot.sendText(text)).toMatch(/limit of 10,000 rules/);
    }
    expect(lookupSpy.mock.calls.length).toBeLessThan(100);

    await bot.sendText(`ignore these:\n${tags.join(', ')}, please`);
    expect(bot.getSubscriber().rules).toHaveLength(LIMITS.rules);
    expect(lookupSpy.mock.calls.length).toBeGreaterThanOrEqual(LIMITS.rules);
  });

  it('rate-limits each sender by cost, and still handles low-cost commands', async () => {
    const bot = await startCommandBot();
    const longText = 'no '.repeat(LIMITS.messageCharacters / 3);
    const replies = [];
    for (let count = 0; count < 100; count++) replies.push(await bot.sendText(longText));
    expect(replies.filter((reply) => /bytes of work a minute.*Try again in \d+ seconds/.test(reply))).toHaveLength(98);
    expect(await bot.sendText('stats')).toMatch(/Last 7 days/);
    expect(await bot.sendText(longText, 'b')).toMatch(/limit of 60,000 words/);
    bot.clock.advance(MINUTE);
    expect(await bot.sendText(longText)).toMatch(/limit of 60,000 words/);
  });

  it('charges a short request for the rules that it changes', async () => {
    const bot = await startCommandBot();
    await bot.restoreExport({ rules: createRules(LIMITS.rules, (index) => [{ tag: `t${index}` }]) });
    await bot.sendText('reset all my rules');
    expect(await bot.sendFile('php', 'ignore')).toMatch(/bytes of work a minute/);
    bot.clock.advance(MINUTE);
    expect(await bot.sendFile('php', 'ignore')).toMatch(/Ignoring php/);
  });

  it('bounds the undo history in bytes, and can undo the latest change', async () => {
    const bot = await startCommandBot();
    for (let iteration = 0; iteration < 6; iteration++) {
      bot.clock.advance(2 * MINUTE);
      await bot.restoreExport({
        rules: createRules(4000, (index) => [{ tag: `${iteration}-${index}`.padEnd(100, 'x') }]),
      });
    }
    const byteCount = bot.store.testConnection.sql('SELECT sum(length(inverse_patch)) FROM undo_log').pluck().get();
    expect(byteCount).toBeGreaterThan(LIMITS.undoBytes / 2);
    expect(byteCount).toBeLessThanOrEqual(LIMITS.undoBytes);
    await bot.sendText('undo');
    expect(bot.getSubscriber().rules.filter(({ terms }) => terms[0].tag.startsWith('4-'))).toHaveLength(4000);
  });
});

describe('the autocomplete rate limit', () => {
  it.each([
    { cpuMs: 0, expectedCount: 300 },
    { cpuMs: 100, expectedCount: 12 },
  ])('handles $expectedCount requests of $cpuMs ms per sender and minute', async ({ cpuMs, expectedCount }) => {
    const bot = await startCommandBot();
    await bot.sendText('follow rust');
    using _cpuUsageSpy = vi.spyOn(process, 'threadCpuUsage').mockReturnValue({ user: cpuMs * 1000, system: 0 });
    const querySpy = vi.spyOn(bot.store.tags, 'listCompletions');
    for (let index = 0; index < expectedCount + 10; index++)
      expect(await bot.listCompletions('rus')).toEqual(index < expectedCount ? ['rust'] : []);
    expect(querySpy).toHaveBeenCalledTimes(expectedCount);

    expect(await bot.listCompletions('rus', 'b')).toEqual(['rust']);
    expect(await bot.sendText('stats')).toMatch(/Last 7 days/);
    bot.clock.advance(MINUTE);
    expect(await bot.listCompletions('rus')).toEqual(['rust']);
  });
});

describe('the site quota without an API key', () => {
  const SITES = Array.from({ length: 20 }, (_, index) => `site${index}`);
  async function startKeylessBot() {
    const bot = await startCommandBot({ hasKey: false });
    for (const site of SITES) bot.fakeApi.postQuestion({ id: 1, tags: ['rust'] }, site);
    return { ...bot, listUsedSites: () => listSitesInUse(bot.services).map(({ site }) => site) };
  }

  it('restores subscriptions up to the per-user quota, lists the omitted sites, and leaves capacity for others', async () => {
    const bot = await startKeylessBot();
    const reply = await bot.restoreExport({ rules: [], active: true, links: SITES.map((site) => ({ site })) });
    expect(bot.listUsedSites()).toEqual(['site0', 'site1']);
    for (const site of SITES.slice(2)) expect(reply).toContain(`${site}.stackexchange.com`);
    expect(await bot.sendCommand('subscribe', { site: 'site5' }, 'b')).toMatch(/Subscribed on site5/);
    expect(await bot.sendCommand('subscribe', { site: 'site5' })).toMatch(/Subscribed on site5/);
  });

  it('applies to text, buttons, undo and resubscription', async () => {
    const bot = await startKeylessBot();
    for (const text of ['/subscribe site:site0', '/unlink site0', '/subscribe site:site1', '/subscribe site:site2'])
      await bot.sendText(text);
    const subscriptions = SITES.map((site) => ({ site, profileId: null, since: NOON }));
    bot.store.subscribers.save({ ...bot.getSubscriber(), id: 'b', active: false, subscriptions });
    for (const reply of [
      await bot.sendText('follow rust on site3.stackexchange.com'),
      await bot.sendEvent({ name: 'button', action: 'rule', args: ['follow', 'site3', 'rust'] }),
      await bot.sendEvent({ name: 'button', action: 'undo', args: ['2'] }),
      await bot.sendText('subscribe', 'b'),
    ]) {
      expect(reply).toMatch(/your limit is \d sites? that nobody else here uses/);
    }
    expect(bot.listUsedSites()).toEqual(['site1', 'site2']);

    // A subscriber who is already over the quota can still edit settings and remove subscriptions.
    bot.store.subscribers.save({ ...bot.getSubscriber('b'), active: true });
    await bot.sendText('max 3 a day', 'b');
    await bot.sendText('/unlink site9', 'b');
    expect(bot.getSubscriber('b')).toMatchObject({ notificationSettings: { cap: 3 }, subscriptions: { length: 19 } });
  });
});

describe('matching', () => {
  it('evaluates only the rules that partly match the question', () => {
    let readCount = 0;
    const rules = createRules(10_000, (index) => [{ tag: 'java' }, { keyword: 'n' }, { keyword: `w${index}` }]).map(
      ({ terms, ...rule }) => ({
        ...rule,
        get terms() {
          readCount++;
          return terms;
        },
      }),
    );
    const ruleSet = new RuleSet(rules, 'stackoverflow');
    readCount = 0;
    const result = ruleSet.evaluate(
      new SearchableQuestion(createQuestion({ id: 1, tags: ['java'], title: 'n in w17' })),
    );
    expect(readCount).toBe(1);
    expect(result.boosts.map((rule) => rules.indexOf(rule))).toEqual([17]);
  });

  it('finds the same keywords as a whole-word scan', async () => {
    const unit = fc.constantFrom('a', 'b', 'é', ' ', '.', '#', '+');
    const keywordArbitrary = fc.string({ unit, minLength: 1, maxLength: 4 }).filter((text) => text === text.trim());
    await fc.assert(
      fc.property(
        fc.string({ unit, maxLength: 30, size: 'max' }),
        fc.uniqueArray(keywordArbitrary, { maxLength: 60, size: 'max' }),
        (text, keywords) => {
          const expected = keywords.filter((keyword) =>
            new RegExp(`(?<!\\p{L})${RegExp.escape(keyword)}(?![\\p{L}#]|\\+\\+)`, 'u').test(text),
          );
          const tokenized = new TokenizedText(text);
          expect(new KeywordIndex(keywords).findKeywords(tokenized)).toEqual(new Set(expected));
          expect(keywords.filter((keyword) => tokenized.hasKeyword(keyword))).toEqual(expected);
        },
      ),
      { seed: 1, numRuns: 300 },
    );
  });

  it('recomputes a threshold after an edit in the background, not during matching', async () => {
    const bot = await startCommandBot();
    await bot.sendText('follow rust');
    await bot.tick();
    const previousHistogram = bot.services.subscriberCache.get('a').histogram;
    await bot.sendText('only go');
    const scoreSpy = vi.spyOn(bot.services.scorer, 'score');
    await runMatching(bot.services, {});
    expect(scoreSpy).not.toHaveBeenCalled();
    await refreshThresholds(bot.services);
    expect(scoreSpy).toHaveBeenCalled();
    expect(bot.services.subscriberCache.get('a').histogram).not.toBe(previousHistogram);
    expect(bot.services.subscriberCache.listStale()).toEqual([]);
  });

  it("raises a team member's cap until the pick limit reaches the target", async () => {
    const bot = await startCommandBot();
    const channel = { serverId: '1', channelId: '2', canManage: true };
    await bot.sendEvent({ name: 'command', command: 'team cover', options: { tags: 'rust' }, channel });
    await bot.sendEvent({ name: 'command', command: 'team join', options: {}, channel });
    await bot.sendText('about 10 a day');
    const subscriber = bot.getSubscriber();
    expect(subscriber.notificationSettings).toMatchObject({ target: 10, cap: 15 });
    expect([9, 10].map((count) => isWithinPickBudget(subscriber, 0, Array(count).fill(0), NOON, true))).toEqual([
      true,
      false,
    ]);
  });
});
