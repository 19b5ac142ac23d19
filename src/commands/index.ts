import type { App } from '../bot/app.ts';
import { registerAutocomplete } from '../preferences/options.ts';
import { registerDeleteMeCommand } from './delete-me.ts';
import type { CommandDeps } from './deps.ts';
import { registerExportCommand } from './export.ts';
import { registerFeedbackButtons } from './feedback.ts';
import { registerFindCommand } from './find.ts';
import { registerFreeTextHandler } from './free-text.ts';
import { registerHelpCommand } from './help.ts';
import { registerSettingCommands } from './notification-settings.ts';
import { registerRestoreCommand } from './restore.ts';
import { registerRuleCommands } from './rules.ts';
import { registerStatsCommand } from './stats.ts';
import { registerStatusCommand } from './status.ts';
import { registerSubscribeCommand, registerWelcomeListener } from './subscribe.ts';
import { registerUndoCommand } from './undo.ts';
import { registerUnsubscribeCommands } from './unsubscribe.ts';
import { registerWhyCommand } from './why.ts';

/** The registration functions, one per command module. To add a command, create its file and list it here. */
const COMMAND_MODULES: readonly ((app: App, deps: CommandDeps) => void)[] = [
  registerSubscribeCommand,
  registerWelcomeListener,
  registerUnsubscribeCommands,
  registerRuleCommands,
  registerSettingCommands,
  registerFreeTextHandler,
  registerAutocomplete,
  registerUndoCommand,
  registerFeedbackButtons,
  registerFindCommand,
  registerWhyCommand,
  registerStatusCommand,
  registerStatsCommand,
  registerExportCommand,
  registerRestoreCommand,
  registerDeleteMeCommand,
  registerHelpCommand,
];

export function registerCommands(app: App, deps: CommandDeps): void {
  for (const registerModule of COMMAND_MODULES) registerModule(app, deps);
}
