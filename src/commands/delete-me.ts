import type { App } from '../bot/app.ts';
import { setPendingAction } from '../preferences/apply-intents.ts';

import type { CommandDeps } from './deps.ts';

export function registerDeleteMeCommand(app: App, deps: CommandDeps): void {
  const { store, logger } = deps;

  app.command({ name: 'delete me', description: 'Erase everything that I keep about you' }, (context) => {
    const confirmButton = { label: 'Delete everything', action: 'delete', args: [], style: 'danger' } as const;
    setPendingAction(deps, context, confirmButton);
    return context.reply({
      text: 'This erases your profiles, preferences and history here, and cannot be undone. "export" saves a copy first. Say "yes" to go ahead.',
      buttons: [confirmButton],
    });
  });

  app.button('delete', async (context) => {
    const { sender } = context;
    await store.subscribers.deleteDeliveryHistory(sender);
    store.transaction(() => {
      deps.erasePerson(sender);
      store.erasures.record(sender);
    });
    await store.histories.deleteErasedPosts();
    if (await store.checkpoint()) {
      return context.update({
        text: 'Done: I have erased everything that I kept about you. Within a day I also rebuild my database file, which clears any leftover bytes.',
      });
    }
    logger.warn('Erased rows stay on disk until the next VACUUM, because another process is using the database');
    return context.update({
      text: 'I have forgotten you, but old copies stay on disk while another program uses my database. I clear them within a day.',
    });
  });
}
