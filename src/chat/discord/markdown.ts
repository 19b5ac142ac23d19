import { flattenRichText, type RichText, type Span } from '../../domain/message.ts';
import { FORMER_MEMBER } from '../../domain/team.ts';

/** Control characters, lone surrogates and bidirectional formatting characters. */
const UNPRINTABLE_PATTERN = /(?![\n\t])[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu;
/** Inline markup, mentions, and the colons of `https://` and `:emoji:`. The discord.js escaper omits several. */
const MARKUP_PATTERN = /[\\*_~`|[\]<]|:(?=\/\/|[\w+-]{1,64}:)/g;
/** Mass mentions and invite links, which Discord parses even after a backslash. */
const UNESCAPABLE_PATTERN = /@(?=everyone|here)|discord(?=\.gg|(?:app)?\.com\/invite)/gi;
/** A token that starts a heading, block quote, subtext or list item at the beginning of a line. */
const BLOCK_MARKER_PATTERN = /^(?:#+|>+|-#?|(\d+)\.)$/;
const ZERO_WIDTH_SPACE = '\u200b';
/** Pages break only between tokens. A longer formatted span is rendered as plain text, so that it can be split. */
const MAX_TOKEN_LENGTH = 1000;
const WORD_OR_WHITESPACE_PATTERN = /(?:\\.|[^\s\\]){1,100}|\s/gsu;
/** Discord's limit for a display name. */
const MAX_NAME_LENGTH = 32;
/** Matches the output of `renderMention`. */
const RENDERED_MENTION_PATTERN = /<@\d+>(?: \((?:\\.|[^\\()])*\))?/g;

function stripUnprintable(text: string): string {
  return text.replace(UNPRINTABLE_PATTERN, '');
}

export function toSingleLine(text: string): string {
  return stripUnprintable(text).replace(/\s+/g, ' ').trim();
}

export function truncateText(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${stripUnprintable(text.slice(0, maxLength - 1))}…`;
}

/** Returns the normalized `url`, or undefined if it is invalid, not HTTP(S) or longer than `maxLength`. */
export function normalizeHttpUrl(url: string, maxLength: number): string | undefined {
  const href = URL.canParse(url) ? new URL(url).href : '';
  return /^https?:/.test(href) && href.length <= maxLength ? href : undefined;
}

function escapeMarkdown(text: string): string {
  return stripUnprintable(text).replace(MARKUP_PATTERN, '\\$&').replace(UNESCAPABLE_PATTERN, `$&${ZERO_WIDTH_SPACE}`);
}

function tokenizeText(text: string): string[] {
  return escapeMarkdown(text).match(WORD_OR_WHITESPACE_PATTERN) ?? [];
}

function tokenizeSpan(span: Span): string[] {
  if (typeof span === 'string') return tokenizeText(span);
  if ('time' in span) return [`<t:${Math.floor(span.time)}:R>`];
  if ('person' in span) return /^\d{1,20}$/.test(span.person) ? [renderMention(span)] : tokenizeText(span.person);
  if ('link' in span) return tokenizeLink(toSingleLine(span.link), normalizeHttpUrl(span.url, MAX_TOKEN_LENGTH / 2));

  const text = stripUnprintable('bold' in span ? span.bold : span.code).replace(/\s/g, ' ');
  const token = 'bold' in span ? `**${escapeMarkdown(text)}**` : `\`${text}\``;
  const canFormat = text.trim() !== '' && token.length <= MAX_TOKEN_LENGTH && !('code' in span && text.includes('`'));
  return canFormat ? [token] : tokenizeText(text);
}

/** A client shows a raw id for a user who is not in its cache, so the name follows as plain text. */
function renderMention({ person, name = '' }: { person: string; name?: string }): string {
  const label = escapeMarkdown([...toSingleLine(name)].slice(0, MAX_NAME_LENGTH).join('').trim()).replace(
    /[()]/g,
    '\\$&',
  );
  return label ? `<@${person}> (${label})` : `<@${person}>`;
}

/** Replaces each mention in `renderedText`, including its display name, with `FORMER_MEMBER`. */
export function anonymizeMentions(renderedText: string): string {
  return renderedText.replace(RENDERED_MENTION_PATTERN, FORMER_MEMBER);
}

function tokenizeLink(label: string, url: string | undefined): string[] {
  if (!url) return tokenizeText(label);
  // Angle brackets suppress the link preview.
  const target = `(<${url.replace(/[()]/g, (bracket) => (bracket === '(' ? '%28' : '%29'))}>)`;
  const token = `[${label}]${target}`;
  if (label && escapeMarkdown(label) === label && token.length <= MAX_TOKEN_LENGTH) return [token];
  // Backslash escapes do not work in a link label, so the label is rendered as text before the link.
  return [...tokenizeText(label), ' ', `[↗]${target}`];
}

/** Adjacent strings must be escaped together; otherwise "@" and "everyone" would form a mention. */
function mergeAdjacentStrings(spans: readonly Span[]): Span[] {
  const mergedSpans: Span[] = [];
  for (const span of spans) {
    const previousSpan = mergedSpans.at(-1);
    if (typeof span === 'string' && typeof previousSpan === 'string')
      mergedSpans[mergedSpans.length - 1] = previousSpan + span;
    else mergedSpans.push(span);
  }
  return mergedSpans;
}

/** Returns the tokens of each line. Lines are wrapped at `maxLength` characters. */
function tokenizeLines(text: RichText, maxLength: number): string[][] {
  const lines: string[][] = [[]];
  let lineLength = 0;
  let isLineBlank = true;
  for (const token of mergeAdjacentStrings(flattenRichText(text)).flatMap(tokenizeSpan)) {
    // `>=` reserves one character for the backslash that escapes a block marker.
    if (token === '\n' || lineLength + token.length >= maxLength) {
      lines.push([]);
      lineLength = 0;
      isLineBlank = true;
      if (token === '\n') continue;
    }
    const escapedToken = isLineBlank
      ? token.replace(BLOCK_MARKER_PATTERN, (marker, digits) => (digits ? `${digits}\\.` : `\\${marker}`))
      : token;
    lines.at(-1)!.push(escapedToken);
    lineLength += escapedToken.length;
    isLineBlank &&= token.trim() === '';
  }
  return lines;
}

/** Renders `text` as Discord markdown in pages of at most `maxLength` characters, preferring line breaks. */
export function renderMarkdownPages(text: RichText, maxLength: number): string[] {
  const pages: string[] = [];
  for (const line of tokenizeLines(text, maxLength).map((tokens) => tokens.join(''))) {
    const previousPage = pages.at(-1);
    if (previousPage !== undefined && previousPage.length + 1 + line.length <= maxLength)
      pages[pages.length - 1] = `${previousPage}\n${line}`;
    else pages.push(line);
  }
  return pages.map((page) => page.trim()).filter(Boolean);
}

/** Renders `text` as Discord markdown, truncated at a token boundary to at most `maxLength` characters. */
export function renderMarkdown(text: RichText, maxLength: number): string {
  const tokens = tokenizeLines(text, Infinity).flatMap((line) => [...line, '\n']);
  const fullText = tokens.join('').trim();
  if (fullText.length <= maxLength) return fullText;
  let prefix = '';
  for (const token of tokens) {
    if (prefix.length + token.length >= maxLength) break;
    prefix += token;
  }
  return `${prefix.trim()}…`;
}
