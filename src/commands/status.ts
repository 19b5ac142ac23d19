import type { App } from '../bot/app.ts';
import { DAY } from '../core/time.ts';
import { type Card, joinRichText, type RichText } from '../domain/message.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, isPaused, type NotificationSettings } from '../domain/notification-settings.ts';
import { getProfileUrl, getSiteTitle } from '../domain/site.ts';
import type { SiteSubscription } from '../domain/subscriber.ts';
import { formatRuleLines, SETTING_FORMATTERS } from '../preferences/describe.ts';
import { getOrCreateSubscriber } from '../preferences/edit.ts';
import type { CommandDeps } from './deps.ts';

const LEVEL_LABELS = { follow: 'Follow', more: 'More', less: 'Less', only: 'Only', ignore: 'Ignore' };

export function registerStatusCommand(app: App, deps: CommandDeps): void {
  const { store, clock, scorer } = deps;

  async function formatSubscription({ site, profileId }: SiteSubscription): Promise<RichText> {
    const name = profileId && (store.histories.get(site, profileId)?.displayName ?? `user ${profileId}`);
    const polledAt = store.sites.getPolledAt(site);
    return [
      { bold: getSiteTitle(site) },
      name ? [' as ', { link: name, url: getProfileUrl(site, profileId) }] : ', no profile linked',
      polledAt === null ? '. No good poll yet. ' : ['. Last good poll ', { time: polledAt }, '. '],
      `Scoring: ${(await scorer.getServingModels(site)).summary.replace(/\.$/, '')}.`,
    ];
  }

  /** Describes the volume and delivery settings, and every other setting that differs from its default. */
  function formatSettings(notificationSettings: NotificationSettings): RichText[] {
    const effectiveSettings = {
      ...notificationSettings,
      pausedUntil: isPaused(notificationSettings, clock.now()) ? notificationSettings.pausedUntil : null,
    };
    const requiredNames = ['cap', 'delivery', notificationSettings.picks ? 'target' : 'picks'];
    return (Object.keys(SETTING_FORMATTERS) as (keyof NotificationSettings)[])
      .filter(
        (name) =>
          requiredNames.includes(name) ||
          (name !== 'target' &&
            JSON.stringify(effectiveSettings[name]) !== JSON.stringify(DEFAULT_NOTIFICATION_SETTINGS[name])),
      )
      .map((name) => SETTING_FORMATTERS[name](effectiveSettings));
  }

  app.command({ name: 'status', description: 'See your settings and how the bot is doing' }, async (context) => {
    const { id, active, subscriptions, rules, notificationSettings } = getOrCreateSubscriber(deps, context.sender);
    const sentCount = store.matches.countInstantMessages(id, clock.now() - DAY);
    const headline = active
      ? `Sent today: ${sentCount} of at most ${notificationSettings.cap}, counting the last 24 hours.`
      : `You are not subscribed. ${subscriptions.length > 0 ? 'Say "subscribe" to start again.' : 'Paste your profile link, or say "follow rust".'}`;
    const sections: [string, RichText[]][] = [
      ['Sites', await Promise.all(subscriptions.map(formatSubscription))],
      ['Topics', formatRuleLines(rules, (level, topics) => [{ bold: LEVEL_LABELS[level] }, ': ', topics])],
      ['Volume and timing', formatSettings(notificationSettings)],
    ];
    const cards = sections.flatMap(([title, lines]): Card[] =>
      lines.length > 0 ? [{ title, body: joinRichText(lines, '\n') }] : [],
    );
    const extraLines = app.listeners('status').flatMap((listener) => listener(id));
    await context.reply({ text: joinRichText([headline, ...extraLines], '\n'), cards });
  });
}
