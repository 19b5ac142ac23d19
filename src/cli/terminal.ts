import type { EventHandler } from '../bot/events.ts';
import { TERMINAL_USER_ID, TerminalAdapter } from '../chat/terminal/adapter.ts';
import { createLogger } from '../config/logger.ts';
import { systemClock as clock } from '../core/time.ts';
import type { Services } from '../daemon/composition-root.ts';
import { createBot, createServices } from '../daemon/composition-root.ts';
import { runDelivery } from '../daemon/pipeline.ts';
import type { Destination } from '../domain/chat.ts';
import { withStore } from './data-directory.ts';

/** The only destination that the terminal delivers to. Messages for Discord users stay in the outbox. */
export const TERMINAL_DESTINATION: Destination = { kind: 'person', id: TERMINAL_USER_ID };

/** Handles standard input until it ends or `signal` aborts, and runs a delivery pass after each message. */
export function runTerminalSession(services: Services, terminal: TerminalAdapter, signal?: AbortSignal): Promise<void> {
  const bot = createBot(services);
  const handler: EventHandler = {
    commands: bot.commands,
    receive: (event, responder) =>
      services.store.writeLock.runShared(async () => {
        await bot.receive(event, responder);
        await runDelivery(services, { to: TERMINAL_DESTINATION });
      }),
  };
  if (process.stdin.isTTY) console.error('Say "help" to begin, and press Ctrl-D to leave.\n');
  return terminal.runSession(handler, process.stdin, signal);
}

export function runChatCommand(): Promise<void> {
  return withStore((store, settings) => {
    const chat = new TerminalAdapter({ store, clock });
    return runTerminalSession(createServices({ settings, store, clock, chat, logger: createLogger(settings) }), chat);
  });
}
