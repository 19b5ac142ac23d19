import type { Writable } from 'node:stream';
import { TERMINAL_USER_ID } from '../../chat/terminal/adapter.ts';
import { renderPlainText } from '../../chat/terminal/render.ts';
import type { Clock } from '../../core/time.ts';
import type { Chat, Destination, Receipt } from '../../domain/chat.ts';
import type { Message } from '../../domain/message.ts';

const MAX_FULL_CARDS = 3;
const MAX_LINE_LENGTH = 100;

/** The demo's chat adapter. It prints the first `MAX_FULL_CARDS` questions in full, and one line for each later one. */
export class DemoOutput implements Chat {
  /** The latest version of each message to a destination other than the terminal user. These are not printed. */
  readonly capturedMessages: { destination: Destination; key: string; message: Message }[] = [];
  #cardCount = 0;
  readonly #stream: Writable;
  readonly #clock: Clock;

  constructor(stream: Writable, clock: Clock) {
    this.#stream = stream;
    this.#clock = clock;
  }

  printLine(text: string): void {
    this.#stream.write(`${text}\n`);
  }

  printMessage(message: Message): void {
    this.printLine(`${renderPlainText(message, this.#clock.now())}\n`);
  }

  async send(destination: Destination, message: Message, key: string): Promise<Receipt> {
    if (destination.id === TERMINAL_USER_ID) this.#printDirectMessage(message);
    else this.capturedMessages.push({ destination, key, message });
    return { channelId: destination.id, messageId: key };
  }

  /** Updates a captured message. An edit causes no notification, so a printed message is not printed again. */
  async edit({ messageId }: Receipt, message: Message): Promise<void> {
    const entry = this.capturedMessages.find(({ key }) => key === messageId);
    if (entry) entry.message = message;
  }

  async findSent(): Promise<undefined> {}

  #printDirectMessage(message: Message): void {
    const heading = `DM ${formatTimestamp(this.#clock.now())}`;
    const [card] = message.cards ?? [];
    if (card && ++this.#cardCount > MAX_FULL_CARDS) {
      this.printLine(renderPlainText({ text: `${heading}  ${card.title}` }, 0).slice(0, MAX_LINE_LENGTH));
    } else {
      this.printLine(heading);
      this.printMessage(message);
    }
  }
}

/** Formats `timestamp` in UTC, as in "Mon 06 Jan 09:30". */
function formatTimestamp(timestamp: number): string {
  const dateTime = Temporal.Instant.fromEpochMilliseconds(timestamp * 1000).toZonedDateTimeISO('UTC');
  const formatField = (options: Intl.DateTimeFormatOptions): string => dateTime.toLocaleString('en-US', options);
  const time = dateTime.toPlainTime().toString({ smallestUnit: 'minute' });
  return `${formatField({ weekday: 'short' })} ${formatField({ day: '2-digit' })} ${formatField({ month: 'short' })} ${time}`;
}
