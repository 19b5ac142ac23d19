import {
  type APIApplicationCommandInteractionDataOption,
  type APIAttachment,
  type APIInteraction,
  type APIMessage,
  type APIUser,
  ApplicationCommandOptionType,
  ApplicationCommandType,
  InteractionType,
  MessageType,
  PermissionFlagsBits,
  PermissionsBitField,
} from 'discord.js';
import type { Attachment, BotEvent, OptionValue, ServerChannel } from '../../bot/events.ts';
import { UserError } from '../../core/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import { decodeCustomId } from './render.ts';

/** An event that has a sender. */
export type UserEvent = Exclude<BotEvent, { name: 'removed' }>;

const DOWNLOAD_TIMEOUT_MS = 30_000;

/** Returns undefined for messages from bots, and for system messages such as pin and call notices. */
export function parseMessageEvent(message: APIMessage): UserEvent | undefined {
  const { author, type = MessageType.Default, content = '', attachments = [] } = message;
  if (author.bot || (type !== MessageType.Default && type !== MessageType.Reply)) return undefined;
  return {
    name: 'message',
    sender: author.id,
    senderName: getDisplayName(author),
    channel: null,
    text: content,
    attachments: attachments.map(toAttachment),
  };
}

/** Returns undefined for unsupported interaction types. */
export function parseInteractionEvent(interaction: APIInteraction): UserEvent | undefined {
  const user = interaction.member?.user ?? interaction.user;
  if (!user) return undefined;
  const senderName = getDisplayName(user, interaction.member?.nick);
  const origin = { sender: user.id, senderName, channel: getServerChannel(interaction) };

  if (interaction.type === InteractionType.MessageComponent) {
    return { ...origin, name: 'button', ...decodeCustomId(interaction.data.custom_id) };
  }
  if (interaction.type === InteractionType.ApplicationCommandAutocomplete) {
    const { command, valueOptions } = flattenSubcommand(interaction.data);
    const focusedOption = valueOptions.find((option) => 'focused' in option && option.focused);
    return (
      focusedOption && {
        ...origin,
        name: 'autocomplete',
        command,
        option: focusedOption.name,
        partialInput: String(focusedOption.value),
      }
    );
  }
  if (
    interaction.type === InteractionType.ApplicationCommand &&
    interaction.data.type === ApplicationCommandType.ChatInput
  ) {
    const { command, valueOptions } = flattenSubcommand(interaction.data);
    const attachmentsById = interaction.data.resolved?.attachments ?? {};
    const options = valueOptions.map(({ name, type, value }): [string, OptionValue] => {
      const attachment = type === ApplicationCommandOptionType.Attachment && attachmentsById[value];
      return [name, attachment ? toAttachment(attachment) : value];
    });
    return { ...origin, name: 'command', command, options: Object.fromEntries(options) };
  }
  return undefined;
}

function getDisplayName(user: APIUser, serverNickname?: string | null): string {
  return serverNickname || user.global_name || user.username;
}

export function getChannelId(interaction: APIInteraction): string | undefined {
  return interaction.channel?.id ?? interaction.channel_id;
}

function getServerChannel(interaction: APIInteraction): ServerChannel | null {
  const channelId = getChannelId(interaction);
  if (!interaction.guild_id || !channelId) return null;
  const permissions = new PermissionsBitField(BigInt(interaction.member?.permissions ?? 0));
  return { serverId: interaction.guild_id, channelId, canManage: permissions.has(PermissionFlagsBits.ManageChannels) };
}

type CommandOption = APIApplicationCommandInteractionDataOption;

function flattenSubcommand({ name, options = [] }: { name: string; options?: CommandOption[] }): {
  command: string;
  valueOptions: Extract<CommandOption, { value: unknown }>[];
} {
  const [firstOption] = options;
  if (firstOption?.type === ApplicationCommandOptionType.Subcommand)
    return flattenSubcommand({ ...firstOption, name: `${name} ${firstOption.name}` });
  return { command: name, valueOptions: options.filter((option) => 'value' in option) };
}

function toAttachment({ size, url }: APIAttachment): Attachment {
  // Handlers validate and rate-limit by the declared `size`, so the download must not exceed it.
  return { byteCount: size, read: () => downloadFile(url, Math.min(size, LIMITS.attachmentBytes)) };
}

/** Stops reading, and throws a `UserError`, as soon as the response exceeds `maxBytes`. */
async function downloadFile(url: string, maxBytes: number): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let byteCount = 0;
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
    if (!response.ok) throw new Error(`HTTP status ${response.status}`);
    for await (const chunk of response.body ?? []) {
      byteCount += chunk.length;
      if (byteCount > maxBytes) break;
      chunks.push(chunk);
    }
  } catch {
    throw new UserError('I could not download that file from Discord. Please send it again.');
  }
  if (byteCount <= maxBytes) return Buffer.concat(chunks);
  throw new UserError(
    `That file has more than the ${maxBytes.toLocaleString('en-US')} bytes that I expected, so I did not read it.`,
  );
}
