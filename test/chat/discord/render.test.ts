import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeCustomId, encodeCustomId, renderMessage, renderPages } from '../../../src/chat/discord/render.ts';
import type { RichText } from '../../../src/domain/message.ts';
import { buildQuestionListMessage, buildQuestionMessage } from '../../../src/matching/messages.ts';
import { findMessageViolations } from '../../support/discord/limits.ts';
import { messageArbitrary, specialTextArbitrary } from '../../support/messages.ts';
import { createQuestion } from '../../support/posts.ts';

const renderContent = (text: RichText) => renderMessage({ text }).body.content;

/** The markup that Discord parses. Apply it to the output of `maskEscapes`. */
const UNESCAPED_MARKUP_PATTERN =
  /[\\*_~`|[<]|:\/\/|:[\w+-]{1,32}:|@everyone|@here|discord\.gg|^ *(#+|-#|>|>>>|-|\d+\.) /m;
const maskEscapes = (markdown: string) => markdown.replace(/\\[^a-z0-9\s]/gi, '¤');
const stripInvisible = (text: string) => text.replace(/[\s\p{C}]/gu, '');

it("renders any message within Discord's limits, without mentions or bidirectional controls", async () => {
  await fc.assert(
    fc.property(messageArbitrary, (message) => {
      for (const { body } of [renderMessage(message), ...renderPages(message)]) {
        expect(findMessageViolations(body)).toEqual([]);
        expect(JSON.stringify(body, (key, value) => (key === 'custom_id' ? undefined : value))).not.toMatch(
          /[\u202a-\u202e\u2066-\u2069]|(?<!\\)\\u(d[89a-f]|0000)/,
        );
      }
    }),
    { numRuns: 100 },
  );
});

it('escapes all markup in strings, and preserves every visible character of a reply', async () => {
  await fc.assert(
    fc.property(fc.array(specialTextArbitrary, { maxLength: 4 }), (strings) => {
      const pages = renderPages({ text: strings });
      const [file] = pages.at(-1)!.files;
      const pageTexts = file ? [String(file.data)] : pages.map(({ body }) => body.content);
      const [embed] = renderMessage({ cards: [{ title: strings.join(''), body: strings, footer: 'footer' }] }).body
        .embeds;
      for (const markdown of [...pageTexts, embed?.title ?? '', embed?.description ?? '']) {
        expect(maskEscapes(markdown)).not.toMatch(UNESCAPED_MARKUP_PATTERN);
      }
      const unescapedText = pageTexts.join('').replace(/\\([^a-z0-9\s])/gi, '$1');
      if (stripInvisible(strings.join('')))
        expect(stripInvisible(unescapedText)).toBe(stripInvisible(strings.join('')));
    }),
    { numRuns: 300 },
  );
});

it.each([
  ['c#, c++ & .net - max 5. &amp;', 'c#, c++ & .net - max 5. &amp;'],
  [['@', 'everyone'], '@\u200beveryone'],
  [{ bold: 'a**b' }, '**a\\*\\*b**'],
  [{ code: 'react*' }, '`react*`'],
  [{ code: 'a` **b**' }, 'a\\` \\*\\*b\\*\\*'],
  [{ link: 'A title', url: 'https://a.example/(1)' }, '[A title](<https://a.example/%281%29>)'],
  [{ link: 'a[i](x)', url: 'https://a.example/' }, 'a\\[i\\](x) [↗](<https://a.example/>)'],
  [{ link: 'run', url: 'javascript:alert(1)' }, 'run'],
  [[{ time: 60 }, ' ', { person: '42' }, ' ', { person: '&1>' }], '<t:60:R> <@42> &1>'],
])('renders %j', (text, markdown) => {
  expect(renderContent(text)).toBe(markdown);
});

it('renders a digest of ten long titles as one message with every link', () => {
  const lines = Array.from({ length: 10 }, (_, id) => [
    { link: 'x'.repeat(150), url: `https://a.example/q/${id}` },
    ` ${'why '.repeat(25)}\n`,
  ]);
  const { embeds } = renderMessage({ text: lines }).body;
  expect(embeds[0].description?.match(/a\.example/g)).toHaveLength(10);
});

it('truncates a long paragraph instead of omitting it', () => {
  const [{ description }] = renderMessage({ cards: [{ title: 'Title', body: `First line\n${'word '.repeat(2000)}` }] })
    .body.embeds;
  expect(description).toMatch(/^First line\n(word ){800,}.*…$/);
});

it("round-trips a button's action and arguments through custom_id", async () => {
  const fieldArbitrary = fc.oneof(fc.string(), fc.constantFrom('|', '%7C', '%25', '%257C'));
  await fc.assert(
    fc.property(fieldArbitrary, fc.array(fieldArbitrary), (action, args) => {
      expect(decodeCustomId(encodeCustomId(action, args))).toEqual({ action, args });
    }),
  );
});

describe('with link previews disabled', () => {
  const createSuggestion = (id: number, title: string) => ({
    site: 'stackoverflow',
    question: createQuestion({ id, title }),
    reason: null,
  });

  it('the content of a question DM is its linked title', () => {
    const { body } = renderMessage(buildQuestionMessage(createSuggestion(7, 'Why is my loop slow?')));
    expect(body.content).toBe(`[Why is my loop slow?](<${body.embeds[0].url}>)`);
  });

  it('the content links every question of a list, for any titles and heading', async () => {
    const titleArbitrary = fc.oneof(specialTextArbitrary, fc.constantFrom('x'.repeat(150), '[*_'.repeat(50)));
    const headingArbitrary = fc.constantFrom('', 'Your digest', 'word '.repeat(390), 'word '.repeat(900));
    await fc.assert(
      fc.property(
        headingArbitrary,
        fc.array(titleArbitrary, { minLength: 1, maxLength: 10, size: 'max' }),
        (text, titles) => {
          const message = buildQuestionListMessage(
            text,
            titles.map((questionTitle, index) => createSuggestion(index + 1, questionTitle)),
          );
          for (const pages of [[renderMessage(message)], renderPages(message)]) {
            expect(pages.flatMap(({ body }) => findMessageViolations(body))).toEqual([]);
            const allContent = pages.map(({ body }) => body.content).join('\n');
            for (const { url } of message.cards) expect(allContent).toContain(`(<${url}>)`);
          }
        },
      ),
      { numRuns: 40, seed: 1 },
    );
  });

  it('a message without a question has non-empty content', () => {
    expect(renderMessage({ cards: [{ title: 'Report', body: 'Questions: 3' }] }).body).toMatchObject({
      content: 'Report\nQuestions: 3',
      embeds: [],
    });
    expect(renderMessage({ cards: [{ title: 'Report', body: 'word '.repeat(500) }] }).body.content).toBe('Report');
    expect(renderContent('word '.repeat(500))).toMatch(/^word word/);
  });
});
