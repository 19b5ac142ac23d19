import type { Gateway } from './gateway.ts';
import { findChoiceViolations, findCommandViolations, findMessageViolations, type MessageBody } from './limits.ts';
import {
  BOT_ID,
  type Channel,
  type DiscordState,
  EPHEMERAL_FLAG,
  type FakeMessage,
  type FileUpload,
  type Interaction,
  OWNER_ID,
  toChannelJson,
  toUserJson,
} from './state.ts';

export interface ApiRequest {
  method: string;
  /** The decoded path, without the `/api/v10` prefix. */
  path: string;
  query: URLSearchParams;
  // biome-ignore lint/suspicious/noExplicitAny: arbitrary JSON from the client
  body: any;
  files: FileUpload[];
}

/** An error response with a Discord JSON error code. */
export class ApiError extends Error {
  readonly code: number;
  readonly status;

  constructor(
    code: number,
    message = `Error ${code}`,
    status = code >= 10_000 && code < 20_000 ? 404 : [40_060, 50_035].includes(code) ? 400 : 403,
  ) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

const CALLBACK_TIMEOUT_MS = 3000;
/** The valid callback types, by interaction type. */
const CALLBACK_TYPES: Record<number, number[]> = { 2: [4, 5], 3: [4, 5, 6, 7], 4: [8] };

function throwApiError(code: number): never {
  throw new ApiError(code);
}

/** Converts `command` to Discord's response format, which adds fields and omits false values and empty arrays. */
function toStoredCommand(command: object) {
  const json = JSON.stringify(command, (_, value) => (value === false || value?.length === 0 ? undefined : value));
  return {
    id: BOT_ID,
    application_id: BOT_ID,
    version: '1',
    default_member_permissions: null,
    nsfw: false,
    ...JSON.parse(json),
  };
}

/** The route handlers of the fake REST API. */
export class Routes {
  /** The name of each limit that a request violated. */
  readonly violations: string[] = [];
  /** The value of `session_start_limit.remaining` in the response to `GET /gateway/bot`. */
  remainingIdentifyCount = 1000;
  /** Set if a team owns the application. */
  team: { owner_user_id: string } | null = null;
  /** Merged into the response to `GET /applications/@me`. */
  application: Record<string, unknown> = {};
  readonly #state: DiscordState;
  readonly #gateway: Gateway;

  constructor(state: DiscordState, gateway: Gateway) {
    this.#state = state;
    this.#gateway = gateway;
  }

  /** Returns the JSON response body, or undefined for status 204. */
  handle({ method, path, query, body, files }: ApiRequest): unknown {
    const ids = path.match(/\b\d{15,}\b|token-\d+/g) ?? [];
    switch (`${method} ${path.replace(/token-\d+/, 'TOKEN').replace(/\b\d{15,}\b/g, 'ID')}`) {
      case 'GET /gateway/bot': {
        const sessionLimit = {
          total: 1000,
          remaining: this.remainingIdentifyCount,
          reset_after: 60_000,
          max_concurrency: 16,
        };
        return { url: this.#gateway.url, shards: this.#gateway.shardCount, session_start_limit: sessionLimit };
      }
      case 'GET /applications/@me':
        return { id: BOT_ID, name: 'stackowl', owner: toUserJson(OWNER_ID), team: this.team, ...this.application };
      case 'GET /applications/ID/commands':
        return this.#state.commands.map(toStoredCommand).reverse();
      case 'PUT /applications/ID/commands':
        this.#rejectViolations(findCommandViolations(body));
        this.#state.commands = body;
        return body;
      case 'GET /guilds/ID/members/ID':
        return this.#getMember(ids[0], ids[1]);
      case 'POST /users/@me/channels':
        if (this.#state.errorCodes.get(body.recipient_id) === 10_013) throwApiError(10_013);
        return toChannelJson(this.#state.getDmChannel(body.recipient_id));
      case 'POST /channels/ID/typing':
        return undefined;
      case 'GET /channels/ID/messages':
        if (this.#state.unreadableChannelIds.has(ids[0])) return [];
        return this.#listMessages(this.#getChannel(ids[0]), query);
      case 'PATCH /channels/ID':
        return this.#setArchived(this.#getChannel(ids[0]), body.archived);
      case 'POST /channels/ID/messages':
        return this.#createMessage(this.#getChannel(ids[0]), body, files);
      case 'PATCH /channels/ID/messages/ID':
        return this.#editMessage(
          this.#getChannel(ids[0]).messages.find(({ id }) => id === ids[1]),
          body,
          files,
        );
      case 'POST /interactions/ID/TOKEN/callback':
        return this.#handleCallback(this.#state.interactions.get(ids[1]) ?? throwApiError(10_062), body, files);
      case 'POST /webhooks/ID/TOKEN':
        return this.#createReply(this.#getAcknowledgedInteraction(ids[1]), body, files);
      case 'PATCH /webhooks/ID/TOKEN/messages/@original':
        return this.#editOriginal(this.#getAcknowledgedInteraction(ids[1]), body, files);
      default:
        throw new ApiError(0, '404: Not Found', 404);
    }
  }

  #rejectViolations(violations: string[]) {
    this.violations.push(...violations);
    if (violations.length > 0) throw new ApiError(50_035, 'Invalid Form Body');
  }

  #getMember(guildId: string, userId: string) {
    const { guilds, members, nicknames, globalNames } = this.#state;
    const guild = guilds.get(guildId);
    const key = `${guildId}/${userId}`;
    if (guild?.hasBot === false) throwApiError(10_004);
    if (!guild?.isPublic && !members.has(key)) throwApiError(10_007);
    return { user: toUserJson(userId, globalNames.get(userId)), nick: nicknames.get(key) ?? null };
  }

  #getChannel(id: string) {
    const code = this.#state.errorCodes.get(id);
    return code ? throwApiError(code) : (this.#state.channels.get(id) ?? throwApiError(10_003));
  }

  /** Returns a page of messages, newest first. With `after`, it contains the oldest messages after that id. */
  #listMessages({ messages }: Channel, query: URLSearchParams) {
    const [before, after] = [query.get('before'), query.get('after')];
    const limit = Math.min(100, Number(query.get('limit') ?? 50));
    const matchingMessages = messages.filter(
      ({ id, ephemeralRecipientId }) =>
        !ephemeralRecipientId && (!before || BigInt(id) < BigInt(before)) && (!after || BigInt(id) > BigInt(after)),
    );
    return (after ? matchingMessages.slice(0, limit) : matchingMessages.slice(-limit)).reverse();
  }

  #setArchived(channel: Channel, isArchived: boolean) {
    if (!channel.thread || channel.thread.isLocked) throwApiError(50_013);
    channel.thread.isArchived = isArchived;
    return toChannelJson(channel);
  }

  #createMessage(channel: Channel, body: MessageBody, files: FileUpload[]) {
    const state = this.#state;
    this.#rejectViolations(findMessageViolations(body));
    const code = state.errorCodes.get(channel.person ?? '');
    if (code) throwApiError(code);
    if (channel.thread?.isLocked) throwApiError(160_005);
    if (channel.thread) channel.thread.isArchived = false;
    // Nonces are scoped per author, not per channel.
    const duplicate = body.enforce_nonce && body.nonce ? state.nonces.get(body.nonce) : undefined;
    if (duplicate && state.clock.now() - duplicate.createdAt <= state.nonceWindowSeconds) {
      return duplicate.channel.messages.includes(duplicate) ? duplicate : throwApiError(10_008);
    }
    const message = state.addMessage(channel, BOT_ID, body, files);
    if (body.nonce) state.nonces.set(body.nonce, message);
    if (channel.person) this.#gateway.dispatch('MESSAGE_CREATE', { ...message.toJSON(), channel_type: 1 });
    return message;
  }

  #editMessage(message: FakeMessage | undefined, body: MessageBody, files: FileUpload[]) {
    if (!message) throwApiError(10_008);
    if (message.channel.thread?.isArchived && !message.ephemeralRecipientId) throwApiError(50_083);
    this.#rejectViolations(findMessageViolations(body));
    return Object.assign(message, { body: { ...message.body, ...body }, files, edits: message.edits + 1 });
  }

  #getAcknowledgedInteraction(token: string) {
    const interaction = this.#state.interactions.get(token);
    return interaction?.callback ? interaction : throwApiError(10_015);
  }

  #handleCallback(interaction: Interaction, { type, data }, files: FileUpload[]) {
    const elapsedMs = performance.now() - interaction.startedAtMs;
    if (interaction.callback) throwApiError(40_060);
    if (elapsedMs > CALLBACK_TIMEOUT_MS) throwApiError(10_062);
    this.#rejectViolations(
      CALLBACK_TYPES[interaction.type].includes(type) ? [] : [`callback ${type} to interaction ${interaction.type}`],
    );
    if (type === 4) interaction.originalMessage = this.#createReply(interaction, data, files);
    if (type === 5) interaction.originalMessage = this.#addReply(interaction, { flags: data?.flags }, []);
    if (type === 7) this.#editOriginal(interaction, data, files);
    if (type === 8) {
      this.#rejectViolations(findChoiceViolations(data.choices));
      interaction.choices = data.choices.map(({ value }) => value);
    }
    interaction.callback = { type, after: elapsedMs };
  }

  #addReply({ channel, personId }: Interaction, body: MessageBody, files: FileUpload[]) {
    const ephemeralRecipientId = (body.flags ?? 0) & EPHEMERAL_FLAG ? personId : undefined;
    return Object.assign(this.#state.addMessage(channel, BOT_ID, body, files), {
      ephemeralRecipientId,
      isInteractionReply: true,
    });
  }

  #createReply(interaction: Interaction, body: MessageBody, files: FileUpload[]) {
    this.#rejectViolations(findMessageViolations(body));
    const message = this.#addReply(interaction, body, files);
    interaction.responses.push(message);
    return message;
  }

  #editOriginal(interaction: Interaction, body: MessageBody, files: FileUpload[]) {
    const message = this.#editMessage(interaction.originalMessage, body, files);
    interaction.responses.push(message);
    return message;
  }
}
