import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { LEVELS, RuleSet, SearchableQuestion } from '../../src/domain/rules.ts';
import { applyPatch, diffSubscribers, isEmptyPatch } from '../../src/domain/subscriber.ts';
import { applyRuleOperations } from '../../src/preferences/rule-operations.ts';
import { createQuestion, NOON } from '../support/posts.ts';

const SITES = ['stackoverflow', 'serverfault'];
const INITIAL_SUBSCRIBER = {
  id: 'user1',
  active: true,
  unreachableSince: null,
  subscriptions: SITES.map((site) => ({ site, profileId: null, since: NOON })),
  rules: [],
  notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
};
const operationArbitrary = fc.record({
  action: fc.constantFrom(...LEVELS, 'unfollow', 'unignore', 'forget'),
  terms: fc.constantFrom('a', 'b', 'c').map((tag) => [{ tag }]),
  site: fc.constantFrom(null, ...SITES),
});

const applyOperation = (subscriber, operation) =>
  applyRuleOperations(subscriber, [operation], { defaultSite: SITES[0], isNewSubscriber: false });
const evaluateRules = (rules, site, tags) =>
  new RuleSet(rules, site).evaluate(new SearchableQuestion(createQuestion({ id: 1, tags }))).kind;
const toExplicitLevel = (result) => (result === 'follow' || result === 'ignore' ? result : 'neither');

it('applies the precedence ignore > follow > only > boosts for any rule order', () => {
  const ruleArbitrary = fc.record({
    level: fc.constantFrom(...LEVELS),
    terms: fc.array(
      fc.constantFrom('a', 'ab', 'b', 'a*', '*b').map((tag) => ({ tag })),
      { minLength: 1, maxLength: 2 },
    ),
    site: fc.constantFrom(null, ...SITES),
  });
  fc.assert(
    fc.property(fc.array(ruleArbitrary), fc.subarray(['a', 'ab', 'b', 'c']), (rules, tags) => {
      const siteRules = rules.filter(({ site }) => site !== 'serverfault');
      const matchesTerm = ({ tag: pattern }) =>
        tags.some((tag) => new RegExp(`^${pattern.replace('*', '.*')}$`).test(tag));
      const matchedLevels = siteRules.filter(({ terms }) => terms.every(matchesTerm)).map(({ level }) => level);
      const failsAllowlist = siteRules.some(({ level }) => level === 'only') && !matchedLevels.includes('only');
      const expected =
        ['ignore', 'follow'].find((level) => matchedLevels.includes(level)) ??
        (failsAllowlist ? 'not-allowlisted' : 'model');
      expect(evaluateRules(rules, SITES[0], tags)).toBe(expected);
    }),
    { numRuns: 500 },
  );
});

it('applies the last operation on a tag to its site, and leaves other sites unchanged', () => {
  fc.assert(
    fc.property(fc.array(operationArbitrary), operationArbitrary, (history, operation) => {
      const before = history.reduce(applyOperation, INITIAL_SUBSCRIBER);
      const after = applyOperation(before, operation);
      const { action, terms } = operation;
      for (const site of SITES) {
        const [previousResult, result] = [before, after].map(({ rules }) => evaluateRules(rules, site, [terms[0].tag]));
        if (operation.site && operation.site !== site)
          expect(toExplicitLevel(result)).toBe(toExplicitLevel(previousResult));
        else if (action === 'follow' || action === 'ignore') expect(result).toBe(action);
        else if (action === 'unfollow') expect(result).not.toBe('follow');
        else if (action === 'unignore' || action === 'only') expect(result).not.toBe('ignore');
        else expect(toExplicitLevel(result)).toBe('neither');
      }
    }),
    { numRuns: 1000 },
  );
});

it('restores the subscriber with the inverse patch of any operation sequence', () => {
  fc.assert(
    fc.property(fc.array(operationArbitrary), fc.array(operationArbitrary), (history, operations) => {
      const before = history.reduce(applyOperation, INITIAL_SUBSCRIBER);
      const after = operations.reduce(applyOperation, before);
      expect(isEmptyPatch(diffSubscribers(before, applyPatch(after, diffSubscribers(after, before))))).toBe(true);
    }),
    { numRuns: 300 },
  );
});
