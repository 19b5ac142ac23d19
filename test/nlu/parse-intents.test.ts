import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { HOUR } from '../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, isQuiet } from '../../src/domain/notification-settings.ts';
import { LEXICON } from '../../src/nlu/lexicon/lexicon.ts';
import { parseIntents } from '../../src/nlu/parse-intents.ts';
import { getPolarity } from '../../src/nlu/syntax/phrase-actions.ts';
import { specialTextArbitrary } from '../support/messages.ts';
import { normalizeLabels, predictLabels } from './labels.ts';
import { formatIntents, PARSE_CONTEXT } from './notation.ts';

describe('parseIntents', () => {
  it('matches the expected intents of the development set', () => {
    const examples = readFileSync(new URL('phrasings.txt', import.meta.url), 'utf8')
      .split('\n')
      .filter((line) => line && !line.startsWith('#'))
      .map((line) => line.split(' => '));
    const isClarificationOnly = (actual) =>
      actual.split('; ').every((intent) => /^(clarify |clarification |$)/.test(intent));
    const mismatches = examples
      .map(([message, expected]) => ({ message, expected, actual: formatIntents(message) }))
      .filter(({ expected, actual }) => (expected === '-' ? !isClarificationOnly(actual) : actual !== expected));
    expect(examples.length).toBeGreaterThan(250);
    expect(mismatches).toEqual([]);
  });

  it('matches the labels of the formerly held-out sets', () => {
    const phrasings = JSON.parse(readFileSync(new URL('unseen-phrasings.json', import.meta.url), 'utf8'));
    expect(phrasings.length).toBeGreaterThan(600);
    expect(phrasings.map(({ message }) => ({ message, labels: predictLabels(message) }))).toEqual(
      phrasings.map(({ message, labels }) => ({ message, labels: normalizeLabels(message, labels) })),
    );
  });

  const wordArbitrary = fc.oneof(
    fc.constantFrom(...LEXICON.keys()),
    fc.constantFrom(
      ...'rust c++ .net go less react* constructor __proto__ and but or except , . ; \n " [ ] <'.split(' '),
    ),
    fc.constantFrom(
      '5 a day',
      'quiet',
      '22-7',
      '99:99',
      'until',
      'friday',
      'pause',
      '9999 years',
      'on',
      'utc+3',
      'max 0',
    ),
    fc.constantFrom('https://stackoverflow.com/questions/tagged/%', 'https://stackoverflow.com/users/1', '\uE0000'),
    fc.string({ unit: 'binary', maxLength: 4 }),
  );
  const wordSequenceArbitrary = fc.array(wordArbitrary, { maxLength: 14, size: 'max' }).map((words) => words.join(' '));

  it('never throws, and returns no control character in a term and no NaN in a setting', async () => {
    await fc.assert(
      fc.property(
        fc.oneof({ weight: 20, arbitrary: wordSequenceArbitrary }, { weight: 1, arbitrary: specialTextArbitrary }),
        (message) => {
          for (const intent of parseIntents(message, PARSE_CONTEXT)) {
            const terms = intent.topic?.flatMap((mention) => Object.values(mention).flat()) ?? [];
            for (const term of terms) expect(term).toMatch(/^[^\p{Cc}\p{Cf}\p{Co}]+$/u);
            expect(
              JSON.stringify(intent.change ?? {}, (_, value) => (Number.isNaN(value) ? 'NaN' : value)),
            ).not.toContain('NaN');
          }
        },
      ),
      { numRuns: 2000 },
    );
  });

  it('parses a 20,000-character message of any repeated fragment', () => {
    for (const fragment of [
      'a',
      '.',
      '-',
      '"',
      "'a ",
      '[',
      '<',
      '1 ',
      'no rust ',
      'a.',
      'https://',
      'mon ',
      'x, ',
      'a+',
    ]) {
      const message = `follow ${fragment.repeat(20_000 / fragment.length)}`;
      expect(parseIntents(message, PARSE_CONTEXT)).toBeInstanceOf(Array);
    }
  });

  const VERBS_BY_ACTION = {
    follow: ['follow', 'send me', 'keep me posted on', 'subscribe to', 'never let me miss', 'add … to my watched tags'],
    more: ['more', 'I want more', 'prioritise', 'I love', 'not enough'],
    less: ['less', 'fewer', 'too much', 'cut back on', "don't send so much"],
    ignore: [
      'ignore',
      'no more',
      'stop sending',
      "I don't want",
      'never show me',
      'mute',
      'never',
      'add … to my ignore list',
      'put … on mute',
      'remove … from my feed',
    ],
    unfollow: ['unfollow', 'stop following', "don't follow", 'take … off my follow list', 'drop … from my follows'],
    unignore: ["don't ignore", 'stop ignoring', 'unmute', 'remove … from my ignore list', 'take … off the blocklist'],
  };
  const TAGS = [
    'rust',
    'c',
    'c#',
    'c++',
    '.net',
    'go',
    'r',
    'node.js',
    'react*',
    '[less]',
    'drag-and-drop',
    'python-3.x',
  ];
  const clauseArbitrary = fc.record({
    verb: fc.constantFrom(
      ...Object.entries(VERBS_BY_ACTION).flatMap(([action, verbs]) => verbs.map((text) => ({ action, text }))),
    ),
    tags: fc.uniqueArray(fc.constantFrom(...TAGS), { minLength: 1, maxLength: 3 }),
    listSeparator: fc.constantFrom(', ', ' and ', ' & '),
    noun: fc.constantFrom('', ' questions', ' stuff'),
    clauseSeparator: fc.constantFrom(', ', '; ', '. ', ' and ', ', but ', '\n'),
  });

  it('assigns each tag list to its own verb for any clause separator', async () => {
    const prefixArbitrary = fc.constantFrom('', 'please ', 'Hi! ', 'ok, ');
    const suffixArbitrary = fc.constantFrom('', '.', '!', ', thanks', ' from now on');
    await fc.assert(
      fc.property(
        prefixArbitrary,
        fc.array(clauseArbitrary, { minLength: 1, maxLength: 4 }),
        suffixArbitrary,
        fc.boolean(),
        (prefix, clauses, suffix, isUpperCase) => {
          const clauseTexts = clauses.map(
            ({ verb, tags, listSeparator, noun, clauseSeparator }, index) =>
              (index ? clauseSeparator : '') + verb.text.replace(/ …|$/, ` ${tags.join(listSeparator)}${noun}`),
          );
          const message = prefix + clauseTexts.join('') + suffix;
          const expected = clauses.flatMap(({ verb, tags }) =>
            tags.map((tag) => `${verb.action} ${tag.replace(/[[\]]/g, '')}`),
          );
          expect(formatIntents(isUpperCase ? message.toUpperCase() : message), message).toBe(expected.join('; '));
        },
      ),
      { numRuns: 500 },
    );
  });

  it('never gives a negated verb the polarity of the affirmative verb', () => {
    const verbs = [...LEXICON].filter(
      ([phrase, role]) =>
        ['follow', 'send', 'want', 'like', 'more', 'ignore', 'less', 'drop'].includes(role) && !phrase.startsWith('^'),
    );
    const getMessagePolarity = (message) =>
      getPolarity(parseIntents(message, PARSE_CONTEXT).find(({ topic }) => topic)?.action ?? 'clarify');
    const unnegatedMessages = verbs.flatMap(([verb]) =>
      ["don't", 'never', 'please do not']
        .map((negation) => `${negation} ${verb} rust`)
        .filter((message) => getMessagePolarity(message) * getMessagePolarity(`${verb} rust`) > 0),
    );
    expect(unnegatedMessages).toEqual([]);
  });

  it('parses every item of a 4,000-tag list as a tag, including lexicon words', () => {
    const tags = [
      'php',
      ...[...LEXICON.keys()].filter(
        (name) => /^[a-z]+$/.test(name) && !/^(and|or|on|please|thanks|etc|with)$/.test(name),
      ),
    ];
    tags.push(...Array.from({ length: 4000 - tags.length }, (_, index) => `tag${index}`));
    for (const separator of [', ', '\n', ' ']) {
      expect(formatIntents(`please ignore these: ${tags.join(separator)}`)).toBe(
        tags.map((tag) => `ignore ${tag}`).join('; '),
      );
    }
  });
});

describe('time slots', () => {
  const DST_TRANSITIONS = [
    ['Europe/Berlin', '2026-03-29'],
    ['Europe/Berlin', '2026-10-25'],
    ['America/New_York', '2026-03-08'],
    ['America/New_York', '2026-11-01'],
    ['Australia/Lord_Howe', '2026-04-05'],
    ['America/Santiago', '2026-09-06'],
  ];
  const formatLocalTime = (timeZone, timestamp) =>
    new Date(timestamp * 1000).toLocaleTimeString('en-GB', {
      timeZone,
      hour: '2-digit',
      minute: '2-digit',
      hourCycle: 'h23',
    });
  const timeArbitrary = fc
    .integer({ min: 0, max: 47 })
    .map((halfHourIndex) => `${String(halfHourIndex >> 1).padStart(2, '0')}:${halfHourIndex % 2 ? '30' : '00'}`);

  it('applies quiet hours in local time across DST transitions', async () => {
    await fc.assert(
      fc.property(
        fc.constantFrom(...DST_TRANSITIONS),
        timeArbitrary,
        timeArbitrary,
        fc.integer({ min: -24 * HOUR, max: 24 * HOUR }),
        ([zone, day], from, to, offset) => {
          fc.pre(from !== to);
          const changes = parseIntents(`quiet ${from}-${to} ${zone}`, PARSE_CONTEXT).map(({ change }) => change);
          const timestamp = Date.parse(day) / 1000 + offset;
          const localTime = formatLocalTime(zone, timestamp);
          const expected = from < to ? from <= localTime && localTime < to : localTime >= from || localTime < to;
          expect(isQuiet(Object.assign({ ...DEFAULT_NOTIFICATION_SETTINGS }, ...changes), timestamp)).toBe(expected);
        },
      ),
      { numRuns: 400 },
    );
  });

  it('ends a pause at the requested local time after a DST transition', () => {
    const now = Date.parse('2026-03-27T18:00+01:00') / 1000;
    const notificationSettings = { ...DEFAULT_NOTIFICATION_SETTINGS, timeZone: 'Europe/Berlin' };
    const [{ change }] = parseIntents('pause until monday 9am', { now, notificationSettings, sites: [] });
    expect(change.pausedUntil).toBe(Date.parse('2026-03-30T07:00Z') / 1000);
  });

  it('ends "pause today" at midnight on a day whose own midnight is skipped by DST', () => {
    const now = Date.parse('2026-09-06T17:00-03:00') / 1000;
    const notificationSettings = { ...DEFAULT_NOTIFICATION_SETTINGS, timeZone: 'America/Santiago' };
    const [{ change }] = parseIntents('pause today', { now, notificationSettings, sites: [] });
    expect(change.pausedUntil).toBe(Date.parse('2026-09-07T00:00-03:00') / 1000);
  });

  it('requests clarification for a pause end outside the range of dates', () => {
    expect(formatIntents('pause until in 99999999 years')).toBe('clarification pause');
  });
});

it.each([
  ['2027-01-08T22:00', '2027-01-09T07:00'],
  ['2027-01-09T01:00', '2027-01-09T07:00'],
  ['2027-03-27T22:00', '2027-03-28T07:00'],
])('"pause tonight" at %s in Berlin ends at %s', (start, expectedEnd) => {
  const toTimestamp = (localTime) =>
    Temporal.ZonedDateTime.from(`${localTime}[Europe/Berlin]`).epochMilliseconds / 1000;
  const notificationSettings = { ...PARSE_CONTEXT.notificationSettings, timeZone: 'Europe/Berlin' };
  const intents = parseIntents('pause tonight', { ...PARSE_CONTEXT, notificationSettings, now: toTimestamp(start) });
  expect(intents).toEqual([{ kind: 'settings', change: { pausedUntil: toTimestamp(expectedEnd) } }]);
});
