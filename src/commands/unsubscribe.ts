import type { App } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { UserError } from '../core/errors.ts';
import { getSiteTitle, type Site } from '../domain/site.ts';
import { buildConfirmation } from '../preferences/describe.ts';
import { editSubscriber, getOrCreateSubscriber, replaceSubscriptions } from '../preferences/edit.ts';
import { parseSiteOption, SITE_OPTION } from '../preferences/options.ts';
import { parseSiteField } from '../preferences/validate.ts';
import type { CommandDeps } from './deps.ts';

export function registerUnsubscribeCommands(app: App, deps: CommandDeps): void {
  app.command({ name: 'unsubscribe', description: 'Stop all questions, and keep your preferences' }, (context) => {
    const edit = editSubscriber(deps, context.sender, (subscriber) => ({ ...subscriber, active: false }));
    const extraLines = app.listeners('unsubscribed').flatMap((listener) => listener(context.sender));
    return context.reply(
      buildConfirmation(edit, edit.undoId || extraLines.length > 0 ? extraLines : ['You are not subscribed.']),
    );
  });

  function removeSubscription(context: Context, site: Site): Promise<void> {
    const edit = editSubscriber(deps, context.sender, (subscriber) =>
      replaceSubscriptions(
        subscriber,
        subscriber.subscriptions.filter((subscription) => subscription.site !== site),
      ),
    );
    return context.reply(
      buildConfirmation(edit, edit.undoId ? [] : [`You were not getting questions from ${getSiteTitle(site)}.`]),
    );
  }

  app.command({ name: 'unlink', description: 'Drop one site', options: [SITE_OPTION], isFreeText: true }, (context) => {
    if (context.options.site) return removeSubscription(context, parseSiteOption(context.options.site));
    const sites = getOrCreateSubscriber(deps, context.sender).subscriptions.map(({ site }) => site);
    if (sites.length === 0) throw new UserError('You have no sites.');
    if (sites.length === 1) return removeSubscription(context, sites[0]!);
    const buttons = sites.map((site) => ({ label: `Unlink ${getSiteTitle(site)}`, action: 'unlink', args: [site] }));
    return context.reply({ text: 'Which site?', buttons });
  });

  app.button('unlink', (context) => removeSubscription(context, parseSiteField(context.args[0])));
}
