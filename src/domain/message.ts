/**
 * An inline element of a message. Adapters escape every string, so that a title, name or keyword cannot inject
 * markup or a mention. Only the object variants produce formatting.
 */
export type Span =
  | string
  | { bold: string }
  | { code: string }
  | { link: string; url: string }
  /** A timestamp, rendered as a relative time: "5 minutes ago". */
  | { time: number }
  /** A mention that does not notify. `name` is rendered next to it, because a client may fail to resolve the id. */
  | { person: string; name?: string };

export type RichText = Span | readonly RichText[];

/** An embed in Discord, or an indented block in the terminal. Adapters truncate fields that are too long. */
export interface Card {
  title: string;
  url?: string;
  /** The line above the title. */
  author?: string;
  body?: RichText;
  footer?: string;
  tone?: 'normal' | 'good' | 'muted' | 'alert';
}

/** A click is routed to the handler registered for `action`. `action` and `args` must total at most 100 characters. */
export type Button =
  | { label: string; url: string }
  | { label: string; action: string; args: readonly string[]; style?: 'primary' | 'danger' };

/** An adapter-independent message. It is JSON-serializable, for storage in the outbox. */
export interface Message {
  text?: RichText;
  cards?: readonly Card[];
  /** At most 25; adapters lay them out in rows. */
  buttons?: readonly Button[];
  file?: { name: string; content: string };
}

export function flattenRichText(text: RichText): Span[] {
  return Array.isArray(text) ? text.flatMap(flattenRichText) : [text as Span];
}

export function createMention(personId: string, name: string | null): Span {
  return name === null ? { person: personId } : { person: personId, name };
}

export function joinRichText(items: readonly RichText[], separator: string): RichText {
  return items.flatMap((item, index) => (index === 0 ? [item] : [separator, item]));
}

/** Formats `count` with a pluralized `noun`: "1 question", "2,000 questions". */
export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}
