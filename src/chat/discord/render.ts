import {
  type APIActionRowComponent,
  type APIButtonComponent,
  type APIEmbed,
  ButtonStyle,
  ComponentType,
  type RawFile,
} from 'discord.js';
import { chunkArray } from '../../core/collections.ts';
import { type Button, type Card, joinRichText, type Message, type RichText } from '../../domain/message.ts';
import { normalizeHttpUrl, renderMarkdown, renderMarkdownPages, toSingleLine, truncateText } from './markdown.ts';

/** Discord's limits, in characters or items. */
const DISCORD_LIMITS = {
  content: 2000,
  embeds: 10,
  totalEmbedText: 6000,
  title: 256,
  author: 256,
  description: 4096,
  footer: 2048,
  embedUrl: 2048,
  rows: 5,
  buttonsPerRow: 5,
  label: 80,
  buttonUrl: 512,
  customId: 100,
};
/** A reply with more pages is sent as a file attachment. */
const MAX_PAGE_COUNT = 5;
/** The number of content characters reserved for title links, regardless of the text's length. */
const RESERVED_LINKS_LENGTH = 1500;
const TITLE_LENGTH_STEP = 16;
const MAX_FILE_NAME_LENGTH = 100;
const EMBED_COLORS = { normal: 0xf48024, good: 0x2f9e44, muted: 0x868e96, alert: 0xe03131 };
const BUTTON_STYLES = {
  primary: ButtonStyle.Primary,
  danger: ButtonStyle.Danger,
  plain: ButtonStyle.Secondary,
} as const;

/** One Discord message. Every field is present, so an edit with this payload replaces the whole message. */
export interface MessagePayload {
  body: {
    content: string;
    embeds: APIEmbed[];
    components: APIActionRowComponent<APIButtonComponent>[];
    attachments: { id: string; filename: string }[];
    allowed_mentions: { parse: [] };
  };
  files: RawFile[];
}

type MessageFile = NonNullable<Message['file']>;

/**
 * Renders `message` as one Discord message. Text over the content limit moves into an embed, which has a higher limit.
 * The content repeats each card's title as a link, because disabling link previews hides embeds.
 */
export function renderMessage(message: Message, { hasTitlesInContent = true } = {}): MessagePayload {
  const { text = '', cards = [], buttons, file } = hasTitlesInContent ? inlinePlainCard(message) : message;
  const [content = '', secondPage] = renderMarkdownPages(text, DISCORD_LIMITS.content);
  const files = file ? [file] : [];
  const titleLinks = hasTitlesInContent ? formatTitleLinks(cards, content.length) : '';
  const fitsInContent = secondPage === undefined && joinLines(content, titleLinks).length <= DISCORD_LIMITS.content;
  if (!fitsInContent && cards.length >= DISCORD_LIMITS.embeds) {
    const maxTextLength = DISCORD_LIMITS.content - (titleLinks ? titleLinks.length + 1 : 0);
    return buildPayload(joinLines(renderMarkdown(text, maxTextLength), titleLinks), cards, buttons, files);
  }
  const allCards = fitsInContent ? cards : [{ title: '', body: text }, ...cards];
  const fallback = hasTitlesInContent ? formatFallback(allCards) : '';
  return buildPayload(joinLines(fitsInContent ? content : '', titleLinks) || fallback, allCards, buttons, files);
}

/** Renders `message` as one or more Discord messages. The last one has the buttons and the file. */
export function renderPages(message: Message): MessagePayload[] {
  const { text = '', cards = [], buttons, file } = inlinePlainCard(message);
  const pages = renderMarkdownPages(text, DISCORD_LIMITS.content);
  const files = file ? [file] : [];
  if (pages.length > MAX_PAGE_COUNT) {
    files.push({ name: 'whole-reply.md', content: pages.join('\n') });
    pages.length = 1;
  }
  const pageDrafts = (pages.length > 0 ? pages : ['']).map((content) => ({ content, cards: [] as Card[] }));
  for (const [index, cardGroup] of chunkArray(cards, DISCORD_LIMITS.embeds).entries()) {
    const lastDraft = pageDrafts.at(-1)!;
    const content = joinLines(lastDraft.content, formatTitleLinks(cardGroup, lastDraft.content.length));
    if (index === 0 && content.length <= DISCORD_LIMITS.content) {
      Object.assign(lastDraft, { content: content || formatFallback(cardGroup), cards: cardGroup });
    } else {
      pageDrafts.push({ content: formatTitleLinks(cardGroup, 0) || formatFallback(cardGroup), cards: cardGroup });
    }
  }
  return pageDrafts.map((draft) =>
    draft === pageDrafts.at(-1)
      ? buildPayload(draft.content, draft.cards, buttons, files)
      : buildPayload(draft.content, draft.cards),
  );
}

/** Converts a message that is a single card with only a title and a body, such as a report, to text if it fits. */
function inlinePlainCard(message: Message): Message {
  const [card, secondCard] = message.cards ?? [];
  if (message.text || !card?.body || secondCard || card.url || card.author || card.footer) return message;
  const text = [toSingleLine(card.title), '\n', card.body];
  return renderMarkdownPages(text, DISCORD_LIMITS.content).length === 1 ? { ...message, text, cards: [] } : message;
}

function joinLines(...lines: string[]): string {
  return lines.filter(Boolean).join('\n');
}

/** Returns one line per card that has a URL, with titles truncated to fit after `textLength` characters. */
function formatTitleLinks(cards: readonly Card[], textLength: number): string {
  const maxLength = Math.max(DISCORD_LIMITS.content - textLength - 1, RESERVED_LINKS_LENGTH);
  const linkedCards = cards.slice(0, DISCORD_LIMITS.embeds).filter(({ url }) => url);
  for (let titleLength = DISCORD_LIMITS.title; ; titleLength -= TITLE_LENGTH_STEP) {
    const titleLinks = linkedCards.map(({ title, url }) => ({
      link: truncateText(toSingleLine(title), titleLength),
      url: url!,
    }));
    const lines = joinRichText(titleLinks, '\n');
    if (titleLength <= TITLE_LENGTH_STEP || renderMarkdown(lines, Infinity).length <= maxLength)
      return renderMarkdown(lines, maxLength);
  }
}

/** Returns the content for a message that has only embeds, which would be blank without link previews. */
function formatFallback([card]: readonly Card[]): string {
  return card ? renderMarkdown(toSingleLine(card.title) || (card.body ?? ''), DISCORD_LIMITS.title) : '';
}

function buildPayload(
  content: string,
  cards: readonly Card[],
  buttons: readonly Button[] = [],
  files: MessageFile[] = [],
): MessagePayload {
  const embeds = toEmbeds(cards.slice(0, DISCORD_LIMITS.embeds));
  const components = toActionRows(buttons);
  const isEmpty = !content && embeds.length + components.length + files.length === 0;
  const rawFiles = files.map(({ name, content: data }) => ({
    name: truncateText(toSingleLine(name), MAX_FILE_NAME_LENGTH) || 'file',
    data,
  }));
  return {
    body: {
      content: isEmpty ? '…' : content,
      embeds,
      components,
      attachments: rawFiles.map(({ name }, index) => ({ id: String(index), filename: name })),
      allowed_mentions: { parse: [] },
    },
    files: rawFiles,
  };
}

function toEmbeds(cards: readonly Card[]): APIEmbed[] {
  const embeds: APIEmbed[] = [];
  let remainingLength = DISCORD_LIMITS.totalEmbedText;
  for (const [index, card] of cards.entries()) {
    // Each card's budget is an equal fraction of the remaining length.
    let cardBudget = Math.floor(remainingLength / (cards.length - index));
    const consumeBudget = (text: string): string => {
      cardBudget -= text.length;
      remainingLength -= text.length;
      return text;
    };
    const renderPlainField = (text = '', maxLength: number): string =>
      consumeBudget(truncateText(toSingleLine(text), Math.min(maxLength, cardBudget >> 2)));
    const renderMarkdownField = (text: RichText = '', maxLength: number): string =>
      consumeBudget(renderMarkdown(text, Math.min(maxLength, cardBudget)));

    const title = renderMarkdownField(toSingleLine(card.title), DISCORD_LIMITS.title);
    const author = renderPlainField(card.author, DISCORD_LIMITS.author);
    const footer = renderPlainField(card.footer, DISCORD_LIMITS.footer);
    const description = renderMarkdownField(card.body, DISCORD_LIMITS.description);
    if (!(title || author || footer || description)) continue;
    const url = normalizeHttpUrl(card.url ?? '', DISCORD_LIMITS.embedUrl);
    embeds.push({
      color: EMBED_COLORS[card.tone ?? 'normal'],
      ...(title && { title }),
      // Discord displays only the first of several embeds with the same URL.
      ...(title && url && !embeds.some((embed) => embed.url === url) && { url }),
      ...(author && { author: { name: author } }),
      ...(description && { description }),
      ...(footer && { footer: { text: footer } }),
    });
  }
  return embeds;
}

/** Omits invalid buttons, because one would make Discord reject the whole message. */
function toActionRows(buttons: readonly Button[]): APIActionRowComponent<APIButtonComponent>[] {
  const components: APIButtonComponent[] = [];
  const customIds = new Set<string>();
  for (const button of buttons) {
    const baseButton = {
      type: ComponentType.Button,
      label: truncateText(toSingleLine(button.label), DISCORD_LIMITS.label) || '…',
    } as const;
    if ('url' in button) {
      const url = normalizeHttpUrl(button.url, DISCORD_LIMITS.buttonUrl);
      if (url) components.push({ ...baseButton, style: ButtonStyle.Link, url });
      continue;
    }
    const customId = encodeCustomId(button.action, button.args);
    if (!customId || customId.length > DISCORD_LIMITS.customId || customIds.has(customId)) continue;
    customIds.add(customId);
    components.push({ ...baseButton, style: BUTTON_STYLES[button.style ?? 'plain'], custom_id: customId });
  }
  return chunkArray(components, DISCORD_LIMITS.buttonsPerRow)
    .slice(0, DISCORD_LIMITS.rows)
    .map((row) => ({ type: ComponentType.ActionRow, components: row }));
}

/** Encodes `action` and `args` in a `custom_id`, so that button handling is stateless and survives a restart. */
export function encodeCustomId(action: string, args: readonly string[]): string {
  return [action, ...args].map((field) => field.replaceAll('%', '%25').replaceAll('|', '%7C')).join('|');
}

export function decodeCustomId(customId: string): { action: string; args: string[] } {
  const [action = '', ...args] = customId
    .split('|')
    .map((field) => field.replaceAll('%7C', '|').replaceAll('%25', '%'));
  return { action, args };
}
