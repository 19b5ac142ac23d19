import {
  type Button,
  type Card,
  flattenRichText,
  type Message,
  type RichText,
  type Span,
} from '../../domain/message.ts';

// Control characters (which start escape sequences), bidirectional controls, and line and paragraph separators.
const UNPRINTABLE_PATTERN = /[^\P{Cc}\n]|[\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const TIME_UNITS = ['years', 'months', 'days', 'hours', 'minutes', 'seconds'] as const;
/** Slightly below the upper bound of `Temporal`. Greater timestamps denote an indefinite time. */
const MAX_TIMESTAMP = 8.6e12;

/** Renders `message` as plain text. If `firstNumber` is defined, action buttons are numbered from it. */
export function renderPlainText(message: Message, now: number, firstNumber?: number): string {
  const { text, cards = [], buttons = [], file } = message;
  // A file is printed alone and on one line, so that it can be piped or pasted as input.
  const sections = file
    ? [file.content.replace(/\n\s*/g, '')]
    : [renderText(text, now), ...cards.map((card) => renderCard(card, now)), renderButtons(message, firstNumber)];
  const linkLines = buttons.flatMap((button) =>
    'url' in button && !cards.some(({ url }) => url === button.url) ? [`${button.label}: ${button.url}`] : [],
  );
  return [...sections, ...linkLines].filter(Boolean).join('\n').replace(UNPRINTABLE_PATTERN, ' ');
}

export function listActionButtons({ buttons = [] }: Message): Exclude<Button, { url: string }>[] {
  return buttons.filter((button) => 'action' in button);
}

function renderButtons(message: Message, firstNumber: number | undefined): string {
  return listActionButtons(message)
    .map(({ label }, index) => `[${firstNumber === undefined ? '' : `#${firstNumber + index} `}${toSingleLine(label)}]`)
    .join(' ');
}

function renderCard({ author, title, url, body, footer }: Card, now: number): string {
  return [toSingleLine(author), toSingleLine(title), url, renderText(body, now), toSingleLine(footer)]
    .filter(Boolean)
    .join('\n')
    .replace(/^(?=.)/gm, '  ');
}

function renderText(text: RichText | undefined, now: number): string {
  return flattenRichText(text ?? [])
    .map((span) => renderSpan(span, now))
    .join('');
}

function renderSpan(span: Span, now: number): string {
  if (typeof span === 'string') return span;
  if ('bold' in span) return toSingleLine(span.bold);
  if ('code' in span) return toSingleLine(span.code);
  if ('link' in span) return `${toSingleLine(span.link)} <${span.url}>`;
  if ('person' in span) return `@${toSingleLine(span.name ?? span.person)}`;
  return formatRelativeTime(span.time, now);
}

/** Formats `timestamp` relative to `now`, in the largest whole unit of the system time zone: "3 days ago". */
function formatRelativeTime(timestamp: number, now: number): string {
  if (timestamp === now) return 'just now';
  if (!(Math.abs(timestamp) <= MAX_TIMESTAMP)) return 'never';
  const start = toLocalDateTime(Math.min(timestamp, now));
  const end = toLocalDateTime(Math.max(timestamp, now));
  const countUnits = (unit: (typeof TIME_UNITS)[number]): number => {
    const unitCount = start.until(end, { largestUnit: unit })[unit];
    // `add` clamps to the end of a month and `until` does not: January 31 to February 28 counts as one month.
    return unitCount + Number(Temporal.ZonedDateTime.compare(start.add({ [unit]: unitCount + 1 }), end) <= 0);
  };
  const unit = TIME_UNITS.find((candidate) => countUnits(candidate) > 0) ?? 'seconds';
  return new Intl.RelativeTimeFormat('en')
    .format(Math.sign(timestamp - now) * countUnits(unit), unit)
    .replaceAll(',', '');
}

function toLocalDateTime(timestamp: number): Temporal.ZonedDateTime {
  return Temporal.Instant.fromEpochMilliseconds(Math.trunc(timestamp * 1000)).toZonedDateTimeISO(
    Temporal.Now.timeZoneId(),
  );
}

function toSingleLine(text = ''): string {
  return text.replace(/\s/g, ' ');
}
