import { setTimeout as sleep } from 'node:timers/promises';
import type { RegisteredCommand } from './limits.ts';
import { DiscordServer } from './server.ts';
import {
  BOT_ID,
  type Channel,
  type FakeMessage,
  type FileUpload,
  type Interaction,
  OWNER_ID,
  toChannelJson,
  toGuildJson,
  toUserJson,
} from './state.ts';

/** The channel and permissions of an interaction. The default channel is the user's DM with the bot. */
interface InteractionOrigin {
  channel?: Channel;
  canManage?: boolean;
}

const DEFAULT_TIMEOUT_MS = 20_000;
const MANAGE_CHANNELS_PERMISSION = '16';

/** Returns a synthetic Discord id, which is unique for each `offset`. */
export function createSnowflake(offset: number) {
  return String(100_000_000_000_000_000n + BigInt(offset));
}

/** Polls `getValue` and resolves with its first truthy result. Rejects after `timeoutMs`. */
export async function waitUntil<Value>(getValue: () => Value, timeoutMs = DEFAULT_TIMEOUT_MS) {
  for (const deadlineMs = performance.now() + timeoutMs; performance.now() < deadlineMs; await sleep(5)) {
    const value = getValue();
    if (value) return value;
  }
  throw new Error(`Timed out after ${timeoutMs} ms waiting for ${getValue}`);
}

/** A fake Discord server on loopback, with methods that simulate user actions. */
export class FakeDiscord extends DiscordServer {
  /** Returns the bot's messages in the DM channel of `personId`, including replies, oldest first. */
  listDms(personId: string) {
    return this.state.getDmChannel(personId).messages.filter(({ author }) => author === BOT_ID);
  }

  /** Resolves with the bot's first DM, existing or future, whose text matches `pattern`. */
  waitForDm(personId: string, pattern: RegExp) {
    return waitUntil(() => this.listDms(personId).find((message) => pattern.test(message.text)));
  }

  /** Sends a DM to the bot and returns immediately. The message is stored even if the bot is disconnected. */
  emitDm(personId: string, content: string, uploads: FileUpload[] = []) {
    const attachments = uploads.map((upload) => this.#registerAttachment(upload));
    const message = this.state.addMessage(this.state.getDmChannel(personId), personId, { content, attachments });
    const author = toUserJson(personId, this.state.globalNames.get(personId));
    this.gateway.dispatch('MESSAGE_CREATE', { ...message.toJSON(), author, channel_type: 1 });
    return message;
  }

  /** Sends a DM to the bot, and resolves with the bot's next message in that channel. */
  sendDm(personId: string, content: string, uploads: FileUpload[] = []) {
    const previousCount = this.listDms(personId).length;
    this.emitDm(personId, content, uploads);
    return waitUntil(() => this.listDms(personId)[previousCount]);
  }

  /** Runs a registered command, such as `team join`, and resolves with the first reply. */
  runSlashCommand(
    personId: string,
    command: string,
    options: Record<string, string | number | boolean | FileUpload> = {},
    origin: InteractionOrigin = {},
  ) {
    const interaction = this.startInteraction(personId, 2, this.buildCommandData(command, options, origin), origin);
    return waitUntil(() => interaction.responses[0]);
  }

  /** Presses the button `label`, and resolves with the first message that the bot creates or edits in response. */
  pressButton(personId: string, message: FakeMessage, label: string | RegExp, { canManage }: InteractionOrigin = {}) {
    const matchesLabel = (text: string) => (typeof label === 'string' ? text === label : label.test(text));
    const button = message.buttons.find((candidate) => candidate.custom_id && matchesLabel(candidate.label));
    if (!button)
      throw new Error(`No button ${label} among ${message.buttons.map((candidate) => candidate.label).join(', ')}`);
    const componentData = { custom_id: button.custom_id, component_type: 2 };
    const interaction = this.startInteraction(
      personId,
      3,
      componentData,
      { channel: message.channel, canManage },
      message,
    );
    return waitUntil(() => interaction.responses[0]);
  }

  requestAutocomplete(
    personId: string,
    command: string,
    option: string,
    prefix: string,
    origin: InteractionOrigin = {},
  ) {
    const interaction = this.startInteraction(
      personId,
      4,
      this.buildCommandData(command, { [option]: prefix }, origin, true),
      origin,
    );
    return waitUntil(() => interaction.choices);
  }

  addBotToServer(serverId: string, { name = `Server ${serverId.slice(-4)}`, isPublic = false } = {}) {
    const guild = { id: serverId, name, hasBot: true, isPublic };
    this.state.guilds.set(serverId, guild);
    for (const { id, server: channelServerId } of this.state.channels.values()) {
      if (channelServerId === serverId && this.state.errorCodes.get(id) === 50_001) this.state.errorCodes.delete(id);
    }
    this.gateway.dispatch('GUILD_CREATE', toGuildJson(guild));
  }

  /** Adds a channel. If `serverId` is unknown, creates that server with the bot and `OWNER_ID` as members. */
  addServerChannel(serverId: string) {
    if (!this.state.guilds.has(serverId)) {
      this.state.members.add(`${serverId}/${OWNER_ID}`);
      this.addBotToServer(serverId);
    }
    return this.state.addChannel({ server: serverId });
  }

  deleteChannel(channel: Channel) {
    this.state.channels.delete(channel.id);
    if (channel.server) this.gateway.dispatch('CHANNEL_DELETE', toChannelJson(channel));
  }

  removeBotFromServer(serverId: string) {
    const guild = this.state.guilds.get(serverId);
    if (guild) guild.hasBot = false;
    for (const channel of this.state.channels.values()) {
      if (channel.server === serverId) this.state.errorCodes.set(channel.id, 50_001);
    }
    this.gateway.dispatch('GUILD_DELETE', { id: serverId });
  }

  /** Dispatches an interaction. The returned record is updated as the bot responds; `repeat` dispatches it again. */
  startInteraction(
    personId: string,
    type: number,
    data: object,
    { channel = this.state.getDmChannel(personId), canManage }: InteractionOrigin = {},
    sourceMessage?: FakeMessage,
  ) {
    const id = this.state.generateId();
    const token = `token-${this.state.interactions.size}`;
    const interaction: Interaction = {
      id,
      token,
      type,
      personId,
      channel,
      startedAtMs: performance.now(),
      originalMessage: sourceMessage,
      responses: [],
    };
    this.state.interactions.set(token, interaction);
    const user = toUserJson(personId, this.state.globalNames.get(personId));
    const nick = this.state.nicknames.get(`${channel.server}/${personId}`) ?? null;
    const originFields = channel.server
      ? {
          guild_id: channel.server,
          context: 0,
          member: { user, nick, roles: [], permissions: canManage ? MANAGE_CHANNELS_PERMISSION : '0' },
        }
      : { context: 1, user };
    const packet = {
      id,
      token,
      type,
      data,
      application_id: BOT_ID,
      channel: toChannelJson(channel),
      message: sourceMessage,
      ...originFields,
    };
    const repeat = () =>
      this.gateway.dispatch('INTERACTION_CREATE', { ...packet, entitlements: [], authorizing_integration_owners: {} });
    repeat();
    return Object.assign(interaction, { repeat });
  }

  /** Builds the `data` of a command interaction. Throws for input that the Discord client would reject. */
  buildCommandData(
    command: string,
    values: Record<string, unknown> = {},
    { channel }: InteractionOrigin = {},
    focused = false,
  ) {
    const [name, subcommand] = command.split(' ');
    const getEntry = (entries: RegisteredCommand[] = [], expectedName: string) => {
      const entry = entries.find((candidate) => candidate.name === expectedName);
      if (!entry) throw new Error(`/${command}: "${expectedName}" is not registered`);
      return entry;
    };
    const rootCommand = getEntry(this.state.commands, name);
    if (!rootCommand.contexts?.includes(channel?.server ? 0 : 1))
      throw new Error(`/${command} is not registered for this context`);
    const registeredOptions = (subcommand ? getEntry(rootCommand.options, subcommand) : rootCommand).options;
    const missingOption = registeredOptions?.find((option) => option.required && !(option.name in values));
    if (missingOption && !focused) throw new Error(`/${command} requires "${missingOption.name}"`);

    const attachments = {};
    const options = Object.entries(values).map(([option, value]) => {
      const file = typeof value === 'object' && this.#registerAttachment(value as FileUpload);
      if (file) attachments[file.id] = file;
      return {
        name: option,
        type: getEntry(registeredOptions, option).type,
        value: file ? file.id : value,
        ...(focused && { focused }),
      };
    });
    return {
      id: BOT_ID,
      type: 1,
      name,
      options: subcommand ? [{ type: 1, name: subcommand, options }] : options,
      resolved: { attachments },
    };
  }

  #registerAttachment(upload: FileUpload) {
    const id = this.state.generateId();
    this.state.uploads.set(`/attachments/${id}`, upload);
    return {
      id,
      filename: upload.name,
      size: upload.declaredSize ?? Buffer.byteLength(upload.content),
      url: `${this.origin}/attachments/${id}`,
    };
  }
}
