import { expect, it } from 'vitest';
import { parseTopicList } from '../../src/nlu/options/topic-list.ts';
import { formatTopic } from './notation.ts';

it.each([', ', ',', '; ', '\n', '\r\n', ' and '])('parses two whole-site wildcards separated by %j', (separator) => {
  expect(parseTopicList(`* on serverfault${separator}* on superuser`, [])).toEqual([
    { topic: [{ tag: '*' }], site: 'serverfault', isExcluded: false },
    { topic: [{ tag: '*' }], site: 'superuser', isExcluded: false },
  ]);
});

it('parses any other leading asterisk in a multi-line list as a bullet', () => {
  const items = parseTopicList('* nginx on serverfault\n* * on superuser\n* onclick', []);
  expect(items.map(formatTopic)).toEqual(['nginx @serverfault', '* @superuser', 'onclick']);
});

it('parses "except" after a site as an operator', () => {
  expect(parseTopicList('* on serverfault except php', [])).toMatchObject([
    { topic: [{ tag: '*' }], isExcluded: false },
    { topic: [{ words: ['php'] }], isExcluded: true },
  ]);
});
