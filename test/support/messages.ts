import * as fc from 'fast-check';
import type { Message, Span } from '../../src/domain/message.ts';

const SPECIAL_FRAGMENTS = [
  ...[
    '@everyone',
    '@',
    'here',
    '<@123456789012345678>',
    '<@&1>',
    '<#1>',
    '<t:1:R>',
    '</a:1>',
    ':smile:',
    'std::thread::id',
  ],
  ...[
    '**',
    '*',
    '__init__',
    '~~',
    '||',
    '`',
    '```',
    '\\',
    '[a](https://b.example)',
    '[',
    '](',
    'https:',
    '//c.example',
  ],
  ...['# ', '-# ', '> ', '>>> ', '- ', '1. ', '\n', '\n  ', ' ', '&lt;', 'discord.gg/x', 'c#', 'word'],
  ...['\u202e', '\u2067', 'שלום', '\0', '\r', '\ud83e', '🦉'],
];

/** Text with markup, mentions and control characters, of up to 10,000 characters. */
export const specialTextArbitrary = fc
  .tuple(
    fc.array(
      fc.oneof({ weight: 4, arbitrary: fc.constantFrom(...SPECIAL_FRAGMENTS) }, { weight: 1, arbitrary: fc.string() }),
    ),
    fc.constantFrom(1, 1, 1, 1, 1, 1, 20, 300),
  )
  .map(([fragments, repeatCount]) => fragments.join('').repeat(repeatCount).slice(0, 10_000));

const urlArbitrary = fc.oneof(
  fc.constantFrom('https://a.example/q/1', 'https://a.example/a_(b) c', `https://a.example/${'x'.repeat(3000)}`),
  specialTextArbitrary,
);

const spanArbitrary: fc.Arbitrary<Span> = fc.oneof(
  specialTextArbitrary,
  fc.record({ bold: specialTextArbitrary }),
  fc.record({ code: specialTextArbitrary }),
  fc.record({ link: specialTextArbitrary, url: urlArbitrary }),
  fc.record({ time: fc.nat() }),
  fc.record({ person: fc.oneof(fc.constant('100000000000000001'), specialTextArbitrary) }),
);
const richTextArbitrary = fc.array(spanArbitrary, { maxLength: 4 });

const cardArbitrary = fc.record(
  {
    title: specialTextArbitrary,
    url: urlArbitrary,
    author: specialTextArbitrary,
    body: richTextArbitrary,
    footer: specialTextArbitrary,
  },
  { requiredKeys: ['title'] },
);
const buttonArbitrary = fc.oneof(
  fc.record({ label: specialTextArbitrary, url: urlArbitrary }),
  fc.record({
    label: specialTextArbitrary,
    action: fc.constantFrom('more', 'less'),
    args: fc.array(specialTextArbitrary, { maxLength: 2 }),
  }),
);

/** An arbitrary `Message`, including ones that exceed Discord's limits. */
export const messageArbitrary: fc.Arbitrary<Message> = fc.record(
  {
    text: richTextArbitrary,
    cards: fc.array(cardArbitrary, { maxLength: 12, size: 'max' }),
    buttons: fc.array(buttonArbitrary, { maxLength: 40, size: 'max' }),
    file: fc.record({ name: specialTextArbitrary, content: fc.string() }),
  },
  { requiredKeys: [] },
);
