import { isDeepStrictEqual } from 'node:util';
import {
  type APIApplicationCommandBasicOption,
  ApplicationCommandOptionType,
  ApplicationCommandType,
  ApplicationIntegrationType,
  InteractionContextType,
  Routes,
  type RESTPostAPIChatInputApplicationCommandsJSONBody as SlashCommand,
} from 'discord.js';
import type { CommandDefinition } from '../../bot/events.ts';
import { truncateText } from './markdown.ts';
import type { DiscordRest } from './rest.ts';

const MAX_DESCRIPTION_LENGTH = 100;

const COMPARED_FIELDS = [
  'type',
  'name',
  'description',
  'options',
  'integration_types',
  'contexts',
  'required',
  'autocomplete',
  'choices',
  'value',
];

const OPTION_TYPES = {
  string: ApplicationCommandOptionType.String,
  integer: ApplicationCommandOptionType.Integer,
  boolean: ApplicationCommandOptionType.Boolean,
  attachment: ApplicationCommandOptionType.Attachment,
};

/** Converts `definitions` to Discord's format. `team join` and `team leave` become subcommands of `team`. */
export function toSlashCommands(definitions: readonly CommandDefinition[]): SlashCommand[] {
  const groups = Map.groupBy(definitions, ({ name }) => name.split(' ')[0]!);
  return [...groups].map(([name, group]) => {
    const topLevelCommand = group.find((definition) => definition.name === name);
    if (topLevelCommand && group.length > 1)
      throw new Error(`Command /${name} cannot be both top-level and a subcommand group.`);
    return {
      type: ApplicationCommandType.ChatInput,
      name,
      description: truncateDescription(topLevelCommand?.description ?? `The ${name} commands`),
      options: topLevelCommand
        ? toOptions(topLevelCommand)
        : group.map((definition) => ({
            type: ApplicationCommandOptionType.Subcommand,
            name: definition.name.slice(name.length + 1),
            description: truncateDescription(definition.description),
            options: toOptions(definition),
          })),
      integration_types: [ApplicationIntegrationType.GuildInstall],
      // Excludes `PrivateChannel`, whose id would be mistaken for the sender's DM channel with the bot.
      contexts: group.every(({ serverOnly }) => serverOnly)
        ? [InteractionContextType.Guild]
        : [InteractionContextType.Guild, InteractionContextType.BotDM],
    };
  });
}

/** Overwrites the application's commands with `commands`, unless the registered commands are equal. */
export async function registerCommands(
  rest: DiscordRest,
  applicationId: string,
  commands: SlashCommand[],
): Promise<void> {
  const route = Routes.applicationCommands(applicationId);
  const registeredCommands = await rest.request<SlashCommand[]>('get', route);
  if (!isDeepStrictEqual(normalizeCommands(registeredCommands), normalizeCommands(commands))) {
    await rest.request('put', route, { body: commands });
  }
}

/** Selects the fields that `toSlashCommands` sets. Discord adds others, omits defaults and does not preserve order. */
function normalizeCommands(commands: readonly SlashCommand[]): unknown {
  const json = JSON.stringify(commands, COMPARED_FIELDS);
  const isDefaultValue = (value: unknown): boolean => value === false || value === null || isDeepStrictEqual(value, []);
  return new Set(JSON.parse(json, (key, value) => (key && isDefaultValue(value) ? undefined : value)));
}

function truncateDescription(description: string): string {
  return truncateText(description, MAX_DESCRIPTION_LENGTH);
}

/** Discord requires the required options to precede the optional ones. */
function toOptions({ options = [] }: CommandDefinition): APIApplicationCommandBasicOption[] {
  return options
    .toSorted((left, right) => Number(right.required ?? false) - Number(left.required ?? false))
    .map(
      ({ name, description, type, required, choices, autocomplete }) =>
        ({
          type: OPTION_TYPES[type],
          name,
          description: truncateDescription(description),
          required,
          autocomplete,
          choices: choices?.map((choice) => ({ name: choice, value: choice })),
        }) as APIApplicationCommandBasicOption,
    );
}
