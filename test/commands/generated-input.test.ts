import * as fc from 'fast-check';

import { expect, it } from 'vitest';
import { HOUR } from '../../src/core/time.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { PAUSED_UNTIL_RESUMED, toZonedDateTime } from '../../src/domain/notification-settings.ts';
import { LEVELS } from '../../src/domain/rules.ts';
import { parseSite } from '../../src/domain/site.ts';
import { LEXICON } from '../../src/nlu/lexicon/lexicon.ts';
import { createAttachment, startCommandBot } from './bot.ts';

const SEED = 12;
const EVENT_COUNT = 1000;

const fragmentArbitrary = fc.oneof(
  fc.constantFrom(
    ...['rust', 'go', 'pwa', 'machine learning', 'r*', '*', '"a b"', '"', '[', '[x y]', ',', '+', '', ' ', '\n', '\0'],
    ...['42', '0', '-1', '1e9', '99999999999', '__proto__', 'constructor', 'x'.repeat(101), '\ud800', '..', '%'],
    ...['22-7', '2027-03-01', '9999 years', '2 hours', 'off', 'weekends', 'mon-sun', 'Etc/GMT+5', 'UTC+99', 'Tokyo'],
    ...['stackoverflow', 'on physics', 'https://stackoverflow.com/users/42', 'stackoverflow.com/questions/tagged/go'],
  ),
  fc.constantFrom(...LEXICON.keys()),
  fc.string({ unit: 'binary', maxLength: 3 }),
);
const textArbitrary = fc.oneof(
  fragmentArbitrary,
  fc.array(fragmentArbitrary, { maxLength: 5 }).map((fragments) => fragments.join(' ')),
);
const numberArbitrary = fc.oneof(fc.integer({ min: -1, max: 210 }), fc.maxSafeInteger());
/**
 * Generates `validArbitrary` 15 times in 16 and otherwise arbitrary JSON, so that validation reaches the later fields.
 */
const addCorruption = (validArbitrary) =>
  fc.oneof({ arbitrary: validArbitrary, weight: 15 }, fc.jsonValue({ maxDepth: 1 }));
const siteArbitrary = addCorruption(fc.constantFrom('stackoverflow', 'physics', 'nowhere', 'https://serverfault.com'));
const levelArbitrary = addCorruption(fc.constantFrom(...LEVELS));
const termArbitrary = addCorruption(
  fc.oneof(fc.record({ tag: fragmentArbitrary }), fc.record({ keyword: fragmentArbitrary })),
);
const ruleArbitrary = addCorruption(
  fc.record({
    level: levelArbitrary,
    terms: fc.array(termArbitrary, { maxLength: 3 }),
    site: fc.option(siteArbitrary),
  }),
);
const createPartialRecord = (fields) => fc.record(fields, { requiredKeys: [] });
const notificationSettingsArbitrary = fc.oneof(
  ...Object.entries({
    target: numberArbitrary,
    cap: numberArbitrary,
    pausedUntil: fc.oneof(numberArbitrary, fc.double()),
    unansweredAfter: numberArbitrary,
    timeZone: textArbitrary,
    quietHours: fc.record({ from: numberArbitrary, to: numberArbitrary }),
    quietDays: fc.array(fc.integer({ min: 0, max: 8 })),
    delivery: fc.constantFrom('daily', 'weekly'),
  }).map(([name, value]) => fc.record({ [name]: addCorruption(value) })),
);
const exportJsonArbitrary = fc
  .tuple(
    fc.oneof(
      fc.record({ rules: addCorruption(fc.array(ruleArbitrary, { maxLength: 2 })) }),
      createPartialRecord({
        tags: addCorruption(fc.dictionary(fragmentArbitrary, levelArbitrary, { maxKeys: 2 })),
        rules: fc.array(ruleArbitrary, { maxLength: 1 }),
      }),
    ),
    createPartialRecord({
      attention: addCorruption(notificationSettingsArbitrary),
      active: addCorruption(fc.boolean()),
      links: addCorruption(
        fc.array(addCorruption(fc.record({ site: siteArbitrary, profileId: fc.option(numberArbitrary) })), {
          maxLength: 2,
        }),
      ),
    }),
  )
  .map((fragments) => JSON.stringify(Object.assign({}, ...fragments)));
const attachmentArbitrary = fc.oneof(exportJsonArbitrary, textArbitrary).map(createAttachment);

function createEventArbitrary(commands) {
  const arbitrariesByType = {
    string: textArbitrary,
    integer: numberArbitrary,
    boolean: fc.boolean(),
    attachment: attachmentArbitrary,
  };
  const slashCommands = commands.map(({ name, options = [] }) =>
    fc.record({
      name: fc.constant('command'),
      command: fc.constant(name),
      options: createPartialRecord(
        Object.fromEntries(
          options.map(({ name, type, choices }) => [
            name,
            choices ? fc.constantFrom(...choices) : arbitrariesByType[type],
          ]),
        ),
      ),
    }),
  );
  const commandNameArbitrary = fc.constantFrom(...commands.flatMap(({ name }) => [name, `/${name}`]));
  const argumentArbitrary = fc.oneof(fragmentArbitrary, fc.constantFrom('stackoverflow', '42', '7', '1', ''));
  const createMessageArbitrary = (content, attachments) =>
    fc.record({ name: fc.constant('message'), text: content, attachments });
  return fc.oneof(
    fc.oneof(...slashCommands),
    createMessageArbitrary(
      fc.tuple(commandNameArbitrary, textArbitrary).map((fragments) => fragments.join(' ')),
      fc.oneof({ arbitrary: fc.constant([]), weight: 5 }, fc.tuple(attachmentArbitrary)),
    ),
    createMessageArbitrary(exportJsonArbitrary, fc.constant([])),
    fc.record({
      name: fc.constant('button'),
      action: fc.constantFrom('link', 'not-me', 'unlink', 'undo', 'find', 'more', 'less', 'snooze', 'why', 'rule', 'x'),
      args: fc.array(argumentArbitrary, { maxLength: 4 }),
    }),
    fc.record({
      name: fc.constant('button'),
      action: fc.constant('rule'),
      args: fc.tuple(
        fc.constantFrom(...LEVELS, 'unfollow', 'clarify'),
        fc.oneof(fc.constant(''), argumentArbitrary),
        fragmentArbitrary,
      ),
    }),
  );
}

/** Asserts the invariants independently of the validator, so that the two cannot share a bug. */
function assertValidSubscriber({ active, subscriptions, rules, notificationSettings }) {
  for (const { level, terms, site } of rules) {
    expect(LEVELS).toContain(level);
    expect(terms.length >= 1 && terms.length <= LIMITS.termsPerRule).toBe(true);
    for (const { tag, keyword } of terms)
      expect(tag ?? keyword).toMatch(tag ? /^[^\s\p{Cc}\p{Cs}A-Z]{1,100}$/u : /^[^\p{Cc}\p{Cs}A-Z]{1,100}$/u);
    if (site !== null) expect(parseSite(site)).toBe(site);
  }
  for (const { site, profileId } of subscriptions) {
    expect(parseSite(site)).toBe(site);
    expect(profileId === null || (Number.isInteger(profileId) && profileId > 0 && profileId < 2 ** 31)).toBe(true);
  }
  expect(active && subscriptions.length === 0, 'active without a site').toBe(false);
  const { target, cap, timeZone, pausedUntil, quietDays, unansweredAfter } = notificationSettings;
  for (const count of [target, cap]) expect(Number.isInteger(count) && count >= 1 && count <= 200).toBe(true);
  const pauseEnd = pausedUntil === PAUSED_UNTIL_RESUMED ? 0 : (pausedUntil ?? 0);
  expect(() => toZonedDateTime(pauseEnd, timeZone)).not.toThrow();
  expect(quietDays.length).toBeLessThan(7);
  expect(unansweredAfter ?? 0).toBeLessThanOrEqual(48 * HOUR);
}

it('leaves a valid subscriber or rejects the input for every generated export, message, button and command', async () => {
  const bot = await startCommandBot();
  bot.fakeApi.postQuestion({ id: 1, tags: ['optics'] }, 'physics');
  const commands = bot.commands.filter(({ name, serverOnly }) => !serverOnly && name !== 'delete me');
  const outcomeCounts = { changed: 0, rejected: 0 };
  for (const event of await fc.sample(createEventArbitrary(commands), { seed: SEED, numRuns: EVENT_COUNT })) {
    bot.clock.advance(5);
    const before = bot.getSubscriber();
    const reply = await bot.sendEvent(event);
    const after = bot.getSubscriber();
    const description = `${JSON.stringify(event)}\n${reply}\n${bot.logs.at(-1)}`;
    expect(reply, description).toMatch(/\w/);
    expect(reply, description).not.toMatch(/went wrong|Invalid DateTime|\bNaN\b|\[object /);
    if (after) expect(() => assertValidSubscriber(after), description).not.toThrow();
    if (JSON.stringify(before) !== JSON.stringify(after)) outcomeCounts.changed++;
    if (/^That is (?:not valid|over my limit)/.test(reply)) {
      expect(after, description).toEqual(before);
      outcomeCounts.rejected++;
    }
  }
  expect(bot.logs.filter((line) => line.includes('An event handler threw'))).toEqual([]);
  expect(Math.min(outcomeCounts.changed, outcomeCounts.rejected)).toBeGreaterThan(EVENT_COUNT / 10);
}, 60_000);
