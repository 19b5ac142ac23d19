import { createHash } from 'node:crypto';
import type { Logger } from '../config/logger.ts';
import { UserError } from '../core/errors.ts';
import { KeyedQueue } from '../core/keyed-queue.ts';
import type { Clock } from '../core/time.ts';
import { enforceTextLength } from '../domain/limits.ts';
import type { Message } from '../domain/message.ts';
import { type Command, type InferOptions, type OptionValues, parseTextCommand, requireOptions } from './command.ts';
import type { Context, Listeners } from './context.ts';
import type { BotEvent, CommandDefinition, EventHandler, EventOrigin, Responder, UserRequest } from './events.ts';
import { AutocompleteLimiter, RateLimiter } from './rate-limiter.ts';

type CommandHandler<Values> = (context: Context & { options: Values }) => Promise<void>;
type ButtonHandler = (context: Context & { args: readonly string[] }) => Promise<void>;
type AutocompleteHandler = (request: EventOrigin & { command: string; partialInput: string }) => readonly string[];
type CostEstimator = (request: UserRequest) => number;

/** Discord's limit on autocomplete choices. */
export const MAX_CHOICES = 25;

/**
 * The event router. Command modules register handlers here, and chat adapters call `receive`:
 *
 *     app.command({ name: 'ping', description: 'Check that I am awake' }, (context) => context.reply({ text: 'Pong' }));
 */
export class App implements EventHandler {
  readonly #commands = new Map<string, Command & { handler: CommandHandler<OptionValues> }>();
  readonly #buttonHandlers = new Map<string, ButtonHandler>();
  readonly #autocompleteHandlers = new Map<string, AutocompleteHandler>();
  readonly #listeners: { [Name in keyof Listeners]?: Listeners[Name][] } = {};
  readonly #senderQueue = new KeyedQueue();
  readonly #logger: Logger;
  readonly #rateLimiter: RateLimiter;
  readonly #autocompleteLimiter: AutocompleteLimiter;
  readonly #estimateCost: CostEstimator;

  constructor({ logger, clock }: { logger: Logger; clock: Clock }, estimateCost: CostEstimator = () => 0) {
    this.#logger = logger;
    this.#rateLimiter = new RateLimiter(clock);
    this.#autocompleteLimiter = new AutocompleteLimiter(clock);
    this.#estimateCost = estimateCost;
  }

  get commands(): CommandDefinition[] {
    return [...this.#commands.values()].map(({ handler, isFreeText, ...definition }) => definition);
  }

  /** Registers `handler` for the slash command, and for the same command sent as text in a DM or the terminal. */
  command<const Declaration extends Command>(
    command: Declaration,
    handler: CommandHandler<InferOptions<Declaration>>,
  ): void {
    registerHandler(this.#commands, command.name, { ...command, handler: handler as CommandHandler<OptionValues> });
  }

  button(action: string, handler: ButtonHandler): void {
    registerHandler(this.#buttonHandlers, action, handler);
  }

  /** Registers `handler` for each option named `option` that declares `autocomplete`, in any command. */
  autocomplete(option: string, handler: AutocompleteHandler): void {
    registerHandler(this.#autocompleteHandlers, option, handler);
  }

  on<Name extends keyof Listeners>(name: Name, listener: Listeners[Name]): void {
    Object.assign(this.#listeners, { [name]: [...this.listeners(name), listener] });
  }

  listeners<Name extends keyof Listeners>(name: Name): readonly Listeners[Name][] {
    return this.#listeners[name] ?? [];
  }

  receive(event: BotEvent, responder: Responder): Promise<void> {
    return this.#runWithErrorReply(event, responder, async () => {
      if (event.name === 'removed') {
        for (const listener of this.listeners('removed')) await listener(event);
      } else if (event.name === 'autocomplete') {
        const listChoices = (): readonly string[] => this.#autocompleteHandlers.get(event.option)?.(event) ?? [];
        const choices = event.isOperatorTerminal
          ? listChoices()
          : this.#autocompleteLimiter.runWithinBudget(event.sender, listChoices);
        await responder.suggest(choices.slice(0, MAX_CHOICES));
      } else {
        if (!event.isOperatorTerminal) this.#rateLimiter.consume(event.sender, this.#estimateCost(event));
        const context = this.#createContext(event, responder);
        // Requests from one sender run serially, in arrival order.
        await this.#senderQueue.enqueue(event.sender, async () => {
          await this.#runWithErrorReply(event, responder, () => this.#routeRequest(event, context));
          for (const listener of this.listeners('answered')) await listener(context);
        });
      }
    });
  }

  async #runWithErrorReply(event: BotEvent, responder: Responder, task: () => Promise<void>): Promise<void> {
    try {
      await task();
    } catch (error) {
      if (!(error instanceof UserError))
        this.#logger.error({ err: error, event: event.name }, 'An event handler threw an unexpected error.');
      if (event.name === 'removed' || event.name === 'autocomplete') return;
      const text = error instanceof UserError ? error.message : 'Something went wrong on my side. Please try again.';
      await responder.reply({ text }).catch((err) => this.#logger.warn({ err }, 'Could not reply'));
    }
  }

  async #routeRequest(event: UserRequest, context: Context): Promise<void> {
    if (event.name === 'button') return context.pressButton(event.action, verifyOwnerTag(event.args, event.sender));
    if (event.name === 'command') {
      for (const value of Object.values(event.options)) if (typeof value === 'string') enforceTextLength(value);
      return this.#runCommand(context, event.command, event.options);
    }
    const { text, attachments } = event;
    enforceTextLength(text);
    const textCommand = parseTextCommand(text, attachments, this.#commands);
    if (textCommand) return this.#runCommand(context, textCommand.command, textCommand.options);
    for (const listener of this.listeners('message')) await listener({ ...context, text, attachments });
  }

  #createContext({ name, sender, senderName, channel }: UserRequest, responder: Responder): Context {
    const context: Context = {
      sender,
      senderName,
      channel,
      reply: (message) => responder.reply(addOwnerTag(message, sender)),
      update: (message) => responder[name === 'button' ? 'update' : 'reply'](addOwnerTag(message, sender)),
      chargeCost: (cost) => this.#rateLimiter.charge(sender, cost),
      runCommand: (command, options = {}) => this.#runCommand(context, command, options),
      pressButton: (action, args) => {
        const handler = this.#buttonHandlers.get(action);
        if (!handler) throw new UserError('That button no longer works. Say "help" to see what does.');
        return handler({ ...context, args });
      },
    };
    return context;
  }

  #runCommand(context: Context, name: string, options: OptionValues): Promise<void> {
    const command = this.#commands.get(name);
    if (!command) throw new UserError('I do not have that command. Say "help" to see what I do have.');
    if (command.serverOnly && !context.channel) throw new UserError(`Use /${name} in a channel of your server.`);
    requireOptions(command, options);
    return command.handler({ ...context, options });
  }
}

function registerHandler<Handler>(handlers: Map<string, Handler>, name: string, handler: Handler): void {
  if (handlers.has(name)) throw new Error(`A handler is already registered for "${name}"`);
  handlers.set(name, handler);
}

const OWNER_TAG_PREFIX = '~';

export const WRONG_OWNER_MESSAGE = 'That button belongs to someone else. Say "help" to get your own.';

function computeOwnerTag(personId: string): string {
  return OWNER_TAG_PREFIX + createHash('sha256').update(personId).digest('hex').slice(0, 6);
}

/** Appends a short hash of `ownerId` to the arguments of each action button in `message`. */
function addOwnerTag(message: Message, ownerId: string): Message {
  if (!message.buttons) return message;
  const ownerTag = computeOwnerTag(ownerId);
  return {
    ...message,
    buttons: message.buttons.map((button) =>
      'url' in button ? button : { ...button, args: [...button.args, ownerTag] },
    ),
  };
}

/**
 * Returns `args` without the owner tag, or throws a `UserError` if the tag does not match `senderId`. Untagged buttons,
 * such as those on a team card, are authorized by their handlers.
 */
function verifyOwnerTag(args: readonly string[], senderId: string): readonly string[] {
  if (!args.at(-1)?.startsWith(OWNER_TAG_PREFIX)) return args;
  if (args.at(-1) !== computeOwnerTag(senderId)) throw new UserError(WRONG_OWNER_MESSAGE);
  return args.slice(0, -1);
}
