import {
  type APIInteraction,
  type APIMessage,
  InteractionResponseType as CallbackType,
  RESTJSONErrorCodes as ErrorCode,
  InteractionType,
  MessageFlags,
  type RawFile,
  Routes,
} from 'discord.js';
import pLimit from 'p-limit';
import type { Responder } from '../../bot/events.ts';
import type { Logger } from '../../config/logger.ts';
import type { Message } from '../../domain/message.ts';
import { hasErrorCode } from './errors.ts';
import { type MessagePayload, renderMessage, renderPages } from './render.ts';
import { type DiscordRest, retryRequest } from './rest.ts';
import { postMessage } from './sender.ts';

/** Half of Discord's 3 s response timeout. The remainder allows for network and event-loop latency. */
const DEFER_AFTER_MS = 1500;
const MAX_CHOICE_COUNT = 25;
const MAX_CHOICE_LENGTH = 100;

/**
 * Sends the responses to one event, in order. A failed response is logged instead of thrown, because the handler has
 * already applied its changes and has no other channel for notifying the user.
 */
export abstract class DiscordResponder implements Responder {
  readonly #responseQueue = pLimit(1);
  readonly #deferralTimer = setTimeout(() => this.defer(), DEFER_AFTER_MS);
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  abstract reply(message: Message): Promise<void>;

  update(message: Message): Promise<void> {
    return this.reply(message);
  }

  async suggest(_choices: readonly string[]): Promise<void> {}

  /** Acknowledges the event immediately, instead of after `DEFER_AFTER_MS`. */
  defer(): void {
    clearTimeout(this.#deferralTimer);
    void this.enqueueResponse(() => this.sendDeferral());
  }

  /** Call when the handler has returned. */
  finish(): Promise<void> {
    clearTimeout(this.#deferralTimer);
    return this.enqueueResponse(() => this.sendFinalResponse());
  }

  /** Signals to the user that a response is pending. */
  protected abstract sendDeferral(): Promise<void>;

  /** Sends the response that Discord requires, if the handler sent none. */
  protected async sendFinalResponse(): Promise<void> {}

  protected enqueueResponse(sendResponse: () => Promise<void>): Promise<void> {
    return this.#responseQueue(sendResponse).catch((error) =>
      this.#logger.warn({ err: error }, 'A reply was not delivered.'),
    );
  }
}

/** Responds to a DM. */
export class MessageResponder extends DiscordResponder {
  #pageCount = 0;
  readonly #rest: DiscordRest;
  readonly #sourceMessage: Pick<APIMessage, 'id' | 'channel_id'>;

  constructor(rest: DiscordRest, sourceMessage: Pick<APIMessage, 'id' | 'channel_id'>, logger: Logger) {
    super(logger);
    this.#rest = rest;
    this.#sourceMessage = sourceMessage;
  }

  reply(message: Message): Promise<void> {
    return this.enqueueResponse(async () => {
      for (const page of renderPages(message)) {
        const key = `reply:${this.#sourceMessage.id}:${this.#pageCount++}`;
        await retryRequest(() => postMessage(this.#rest, this.#sourceMessage.channel_id, page, key));
      }
    });
  }

  protected async sendDeferral(): Promise<void> {
    if (this.#pageCount === 0) await this.#rest.request('post', Routes.channelTyping(this.#sourceMessage.channel_id));
  }
}

/** Responds to a slash command, button press or autocomplete request. Replies in a server are ephemeral. */
export class InteractionResponder extends DiscordResponder {
  /** In `deferred`, the first reply replaces a placeholder. In `failed`, no further response is possible. */
  #state: 'pending' | 'deferred' | 'acknowledged' | 'failed' = 'pending';
  readonly #visibility: { flags?: MessageFlags };
  readonly #rest: DiscordRest;
  readonly #interaction: APIInteraction;

  constructor(rest: DiscordRest, interaction: APIInteraction, logger: Logger) {
    super(logger);
    this.#rest = rest;
    this.#interaction = interaction;
    this.#visibility = interaction.guild_id ? { flags: MessageFlags.Ephemeral } : {};
  }

  reply(message: Message): Promise<void> {
    return this.enqueueResponse(async () => {
      if (this.#interaction.type === InteractionType.ApplicationCommandAutocomplete) return;
      // If the initial response were a new message, a later `update` could not edit the button's message.
      if (this.#interaction.type === InteractionType.MessageComponent) await this.sendDeferral();
      for (const page of renderPages(message)) await this.#sendPage(page);
    });
  }

  override update(message: Message): Promise<void> {
    if (this.#interaction.type !== InteractionType.MessageComponent) return this.reply(message);
    return this.enqueueResponse(async () => {
      const page = renderMessage(message);
      if (this.#state === 'pending') await this.#sendCallback(CallbackType.UpdateMessage, page.body, page.files);
      else if (this.#state !== 'failed') await this.#editOriginal(page);
    });
  }

  override suggest(choices: readonly string[]): Promise<void> {
    return this.enqueueResponse(() => this.#sendChoices(choices));
  }

  protected async sendDeferral(): Promise<void> {
    if (this.#state !== 'pending') return;
    if (this.#interaction.type === InteractionType.ApplicationCommandAutocomplete) return this.#sendChoices([]);
    if (this.#interaction.type === InteractionType.MessageComponent)
      return this.#sendCallback(CallbackType.DeferredMessageUpdate);
    await this.#sendCallback(CallbackType.DeferredChannelMessageWithSource, this.#visibility);
    this.#state = 'deferred';
  }

  protected override async sendFinalResponse(): Promise<void> {
    if (this.#interaction.type !== InteractionType.ApplicationCommand) return this.sendDeferral();
    if (this.#state !== 'acknowledged') await this.#sendPage(renderMessage({ text: 'Done.' }));
  }

  async #sendChoices(choices: readonly string[]): Promise<void> {
    if (this.#state !== 'pending') return;
    // Overlong choices are omitted, because a truncated choice would submit a different value.
    const validChoices = choices
      .filter((choice) => choice.trim() && choice.length <= MAX_CHOICE_LENGTH)
      .slice(0, MAX_CHOICE_COUNT);
    await this.#sendCallback(CallbackType.ApplicationCommandAutocompleteResult, {
      choices: validChoices.map((choice) => ({ name: choice, value: choice })),
    });
  }

  async #sendPage(page: MessagePayload): Promise<void> {
    const body = { ...page.body, ...this.#visibility };
    if (this.#state === 'pending') {
      await this.#sendCallback(CallbackType.ChannelMessageWithSource, body, page.files);
    } else if (this.#state === 'deferred') {
      this.#state = 'acknowledged';
      await this.#editOriginal(page);
    } else if (this.#state === 'acknowledged') {
      // Follow-up messages do not support nonces, so this request is not retried.
      const route = Routes.webhook(this.#interaction.application_id, this.#interaction.token);
      await this.#rest.request('post', route, { body, files: page.files, auth: false });
    }
  }

  async #editOriginal(page: MessagePayload): Promise<void> {
    const route = Routes.webhookMessage(this.#interaction.application_id, this.#interaction.token);
    await retryRequest(() => this.#rest.request('patch', route, { ...page, auth: false }));
  }

  async #sendCallback(type: CallbackType, callbackData?: object, files?: RawFile[]): Promise<void> {
    const route = Routes.interactionCallback(this.#interaction.id, this.#interaction.token);
    this.#state = 'failed';
    await retryRequest((isRetry) =>
      this.#rest.request('post', route, { body: { type, data: callbackData }, files, auth: false }).catch((error) => {
        const wasEarlierAttemptAccepted =
          isRetry && hasErrorCode(error, ErrorCode.InteractionHasAlreadyBeenAcknowledged);
        if (!wasEarlierAttemptAccepted) throw error;
      }),
    );
    this.#state = 'acknowledged';
  }
}
