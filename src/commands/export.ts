import type { App } from '../bot/app.ts';
import { getOrCreateSubscriber } from '../preferences/edit.ts';
import type { CommandDeps } from './deps.ts';
import { serializeExportFile } from './export-file.ts';

export function registerExportCommand(app: App, deps: CommandDeps): void {
  app.command({ name: 'export', description: 'Get all your data as JSON' }, async (context) => {
    const subscriber = getOrCreateSubscriber(deps, context.sender);
    const sentQuestions = deps.store.matches.listSent(context.sender, 0);
    const extraFields = app.listeners('export').map((listener) => listener(context.sender));
    await context.reply({
      text: 'Here are your settings and the questions that I sent you. Send me the file to restore the settings.',
      file: { name: 'stackowl.json', content: await serializeExportFile(subscriber, sentQuestions, extraFields) },
    });
  });
}
