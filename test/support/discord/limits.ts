import type { APIActionRowComponent, APIButtonComponent, APIEmbed } from 'discord.js';

export interface MessageBody {
  content?: string;
  embeds?: APIEmbed[];
  components?: APIActionRowComponent<APIButtonComponent>[];
  attachments?: unknown[];
  allowed_mentions?: { parse?: string[] };
  flags?: number;
  nonce?: string;
  enforce_nonce?: boolean;
}

const MESSAGE_KEYS = 'content embeds components attachments allowed_mentions flags nonce enforce_nonce'.split(' ');

function listFailedRules(rules: Record<string, unknown>) {
  return Object.keys(rules).filter((rule) => !rules[rule]);
}

const isValidText = (text: string | undefined, maxLength: number) =>
  text === undefined || (text.trim() && text.length <= maxLength);

/** Returns the documented limits that `body` violates, including those absent from Discord's OpenAPI schema. */
export function findMessageViolations(body: MessageBody) {
  const { content = '', embeds = [], components = [], attachments = [] } = body;
  const buttons = components.flatMap((row) => row.components) as { label: string; url?: string; custom_id?: string }[];
  const customIds = buttons.flatMap((button) => button.custom_id ?? []);
  const urls = embeds.flatMap((embed) => embed.url ?? []);
  const embedTexts = embeds.map((embed) => [embed.title, embed.author?.name, embed.description, embed.footer?.text]);
  return listFailedRules({
    'known keys': Object.keys(body).every((key) => MESSAGE_KEYS.includes(key)),
    'not empty': content.trim() || embeds.length || buttons.length || attachments.length,
    'content length <= 2000': content.length <= 2000,
    'embed count <= 10': embeds.length <= 10,
    'no empty embed': embedTexts.every((fields) => fields.some(Boolean)),
    'embed field lengths': embedTexts.every((fields) =>
      fields.every((field, index) => isValidText(field, [256, 256, 4096, 2048][index])),
    ),
    'total embed length <= 6000': embedTexts.flat().join('').length <= 6000,
    'unique embed URLs': new Set(urls).size === urls.length,
    'HTTP(S) URLs': [...urls, ...buttons.flatMap((button) => button.url ?? [])].every((url) =>
      /^https?:\/\/\S+$/.test(url),
    ),
    'at most 5 rows of 1 to 5 buttons':
      components.length <= 5 && components.every((row) => row.components.length > 0 && row.components.length <= 5),
    'button field lengths': buttons.every(
      (button) => isValidText(button.label, 80) && isValidText(button.url, 512) && isValidText(button.custom_id, 100),
    ),
    'unique custom ids': new Set(customIds).size === customIds.length,
    'nonce length <= 25': isValidText(body.nonce, 25),
    // An invariant of this bot, not a Discord limit.
    'mentions disabled': body.allowed_mentions?.parse?.length === 0,
  });
}

export interface RegisteredCommand {
  name: string;
  description: string;
  type?: number;
  required?: boolean;
  autocomplete?: boolean;
  choices?: unknown[];
  contexts?: number[];
  options?: RegisteredCommand[];
}

export function findCommandViolations(entries: RegisteredCommand[]): string[] {
  return entries.flatMap(({ name, description, autocomplete, choices = [], options = [] }) => [
    ...listFailedRules({
      name: /^[-_\p{Ll}\p{N}]{1,32}$/u.test(name),
      'unique names': entries.filter((entry) => entry.name === name).length === 1,
      'description length <= 100': isValidText(description, 100),
      'option and choice counts <= 25': options.length <= 25 && choices.length <= 25,
      'choices or autocomplete': !(autocomplete && choices.length),
      'required options first': options.every(
        (option, index) => !option.required || index === 0 || options[index - 1].required,
      ),
    }).map((rule) => `${name}: ${rule}`),
    ...findCommandViolations(options),
  ]);
}

export function findChoiceViolations(choices: { name: string; value: string }[]) {
  return listFailedRules({
    'choice count <= 25': choices.length <= 25,
    'choice length <= 100': choices.every(({ name, value }) => isValidText(name, 100) && isValidText(value, 100)),
  });
}
