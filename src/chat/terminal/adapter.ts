import { readFile, stat } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { addAbortSignal, type Readable, type Writable } from 'node:stream';
import type { BotEvent, EventHandler, Responder } from '../../bot/events.ts';
import { UserError } from '../../core/errors.ts';
import type { Clock } from '../../core/time.ts';
import type { Chat, Destination, Receipt } from '../../domain/chat.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { Message } from '../../domain/message.ts';
import type { Store } from '../../store/store.ts';
import { listActionButtons, renderPlainText } from './render.ts';

export const TERMINAL_USER_ID = 'terminal-user';

const TERMINAL_ORIGIN = { sender: TERMINAL_USER_ID, channel: null, isOperatorTerminal: true };
const BUTTONS_STATE_KEY = 'buttons';
const MAX_STORED_BUTTONS = 200;
const EXIT_COMMAND_PATTERN = /^\s*(exit|quit)\s*$/i;

/** Persisted as JSON in the dialog state. */
interface NumberedButton {
  number: number;
  /** The number of the first button of the same message, which identifies that message. */
  first: number;
  label: string;
  action: string;
  args: readonly string[];
}

/**
 * A single-user, plain-text implementation of `Chat`. The user presses a button by entering its number (`#3`), or its
 * label if it belongs to the latest message with buttons.
 */
export class TerminalAdapter implements Chat {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #output: Writable;

  constructor({ store, clock, output = process.stdout }: { store: Store; clock: Clock; output?: Writable }) {
    this.#store = store;
    this.#clock = clock;
    this.#output = output;
  }

  async send(to: Destination, message: Message, key: string): Promise<Receipt> {
    this.#printMessage(message);
    return { channelId: to.id, messageId: key };
  }

  async edit(_receipt: Receipt, message: Message): Promise<void> {
    this.#printMessage({ ...message, text: ['An earlier message changed. ', message.text ?? []] });
  }

  /** Printed output cannot be searched, so an in-doubt message is always printed again. */
  async findSent(): Promise<undefined> {}

  /** Dispatches each line of `input` to `bot` sequentially, until `input` ends or `signal` aborts. */
  async runSession(bot: EventHandler, input: Readable, signal?: AbortSignal): Promise<void> {
    const printMessage = async (message: Message): Promise<void> => this.#printMessage(message);
    const responder: Responder = { reply: printMessage, update: printMessage, suggest: async () => {} };
    for await (const line of readLines(input, this.#output, signal)) {
      if (!line.trim()) continue;
      try {
        await bot.receive(await this.#parseEvent(line.trim(), bot), responder);
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        this.#printMessage({ text: error.message });
      }
    }
  }

  async #parseEvent(line: string, bot: EventHandler): Promise<BotEvent> {
    const button = this.#findButton(line.toLowerCase(), bot);
    if (button) return { ...TERMINAL_ORIGIN, name: 'button', action: button.action, args: button.args };
    const [, quotedPath, unquotedPath, text = ''] = /^\/?attach\s+(?:"([^"]+)"|(\S+))(.*)/i.exec(line) ?? [];
    const path = quotedPath ?? unquotedPath;
    if (path === undefined) return { ...TERMINAL_ORIGIN, name: 'message', text: line, attachments: [] };
    const fileStats = await stat(path).catch(() => undefined);
    if (!fileStats?.isFile()) throw new UserError('There is no such file to attach.');
    const attachment = { byteCount: fileStats.size, read: () => readFile(path) };
    return { ...TERMINAL_ORIGIN, name: 'message', text, attachments: [attachment] };
  }

  #findButton(name: string, bot: EventHandler): NumberedButton | undefined {
    const [, digits] = /^(?:#|press #?)(\d+)$/.exec(name) ?? [];
    if (digits === undefined) {
      // A command name, such as "undo", takes precedence over a button label.
      if (bot.commands.some((command) => command.name === name)) return undefined;
      const storedButtons = this.#loadButtons();
      return storedButtons.find(
        ({ label, first }) => first === storedButtons.at(-1)!.first && label.toLowerCase() === name,
      );
    }
    const button = this.#loadButtons().find(({ number }) => number === Number(digits));
    if (!button) throw new UserError('No recent button has that number.');
    return button;
  }

  /** Buttons are persisted, because a different process may have printed them. */
  #loadButtons(): NumberedButton[] {
    return this.#store.subscribers.getDialogState<NumberedButton[]>(TERMINAL_USER_ID, BUTTONS_STATE_KEY) ?? [];
  }

  #printMessage(message: Message): void {
    const storedButtons = this.#loadButtons();
    const firstNumber = (storedButtons.at(-1)?.number ?? 0) + 1;
    const newButtons = listActionButtons(message).map(({ label, action, args }, index) => ({
      number: firstNumber + index,
      first: firstNumber,
      label,
      action,
      args,
    }));
    if (newButtons.length > 0) {
      this.#store.subscribers.setDialogState(
        TERMINAL_USER_ID,
        BUTTONS_STATE_KEY,
        [...storedButtons, ...newButtons].slice(-MAX_STORED_BUTTONS),
      );
    }
    this.#output.write(`${renderPlainText(message, this.#clock.now(), firstNumber)}\n\n`);
  }
}

/** Yields the lines of `input` until it ends, `signal` aborts, or a TTY user enters "exit" or "quit". */
export async function* readLines(input: Readable, output: Writable, signal?: AbortSignal): AsyncGenerator<string> {
  try {
    if ('isTTY' in input && input.isTTY) yield* readTerminalLines(input, output, signal);
    else yield* readPipedLines(signal ? addAbortSignal(signal, input) : input);
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}

async function* readTerminalLines(input: Readable, output: Writable, signal?: AbortSignal): AsyncGenerator<string> {
  const readline = createInterface({ input, output, prompt: '> ', signal });
  let isOpen = true;
  readline.once('close', () => {
    isOpen = false;
  });
  readline.prompt();
  for await (const line of readline) {
    if (EXIT_COMMAND_PATTERN.test(line)) break;
    yield line;
    if (isOpen) readline.prompt();
  }
  readline.close();
}

/** Stops buffering a line once it exceeds `LIMITS.messageCharacters`; `readline` would buffer it without bound. */
async function* readPipedLines(input: Readable): AsyncGenerator<string> {
  let line = '';
  for await (const chunk of input.setEncoding('utf8')) {
    for (const [index, fragment] of (chunk as string).split(/[\r\n]/).entries()) {
      if (index > 0) {
        yield line;
        line = '';
      }
      if (line.length <= LIMITS.messageCharacters) line += fragment;
    }
  }
  yield line;
}
