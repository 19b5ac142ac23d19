import { randomUUID } from 'node:crypto';
import type { App } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { UserError } from '../core/errors.ts';
import { deliverOutbox } from '../delivery/outbox-worker.ts';
import type { Destination } from '../domain/chat.ts';
import { type Button, formatCount, joinRichText, type RichText } from '../domain/message.ts';
import { isPaused } from '../domain/notification-settings.ts';
import { getProfileUrl, getSiteTitle, type Site } from '../domain/site.ts';
import { buildInitialSuggestions } from '../matching/suggest.ts';
import { parseLink } from '../nlu/slots/links.ts';
import { buildConfirmation, buildUndoButtons, formatCodeList } from '../preferences/describe.ts';
import {
  editSubscriber,
  getDefaultSite,
  getOrCreateSubscriber,
  listSubscriberSites,
  replaceSubscriptions,
  upsertSubscription,
  WELCOME_PENDING_KEY,
} from '../preferences/edit.ts';
import { parseOptionalSite, SITE_OPTION, TAGS_OPTION } from '../preferences/options.ts';
import { buildOperationButtons } from '../preferences/rule-operations.ts';
import { parseField, parseSiteField, SUBSCRIPTION_SCHEMA } from '../preferences/validate.ts';
import { ApiError, catchApiError } from '../stackexchange/api-error.ts';
import { isSiteAllowed } from '../stackexchange/sites-in-use.ts';
import { fetchHistory, fetchNetworkProfiles } from '../sync/history-subscribe.ts';
import { enforceSiteQuota, requireUsableSite } from '../sync/sites.ts';
import { fetchPopularTags } from '../sync/tag-lists.ts';
import type { CommandDeps } from './deps.ts';

const MAX_TOP_TAGS = 6;
/** If the profile's answer count is below this threshold, the reply also suggests tags to follow. */
const MIN_ANSWER_COUNT = 5;
const MAX_CHOICE_BUTTONS = 8;
const SUBSCRIBE_HINT =
  'Paste the link to your Stack Overflow or Stack Exchange profile, or name some tags: "follow rust".';

const SUBSCRIBE_COMMAND = {
  name: 'subscribe',
  description: 'Get questions that suit you',
  isFreeText: true,
  options: [
    { name: 'profile', description: 'The link to your profile, or your user id', type: 'string' },
    TAGS_OPTION,
    SITE_OPTION,
  ],
} as const;

export function registerSubscribeCommand(app: App, deps: CommandDeps): void {
  app.command(SUBSCRIBE_COMMAND, async (context) => {
    const { profile = '', tags = '' } = context.options;
    const link = parseLink(profile);
    const site = link?.kind === 'site' ? link.site : parseOptionalSite(context.options.site);
    const followTopics = (topics: string): Promise<void> =>
      context.runCommand('follow', { tags: topics, ...(site && { site }) });

    if (link?.kind === 'network') await promptForSite(deps, context, link.accountId);
    else if (link?.kind === 'profile') await linkProfile(deps, context, link.site, link.id);
    else if (/^\d+$/.test(profile)) await linkProfile(deps, context, site ?? getDefaultSite(deps), Number(profile));
    else if (profile && link?.kind !== 'site') {
      if (link?.kind !== 'tags' && profile.includes('://'))
        throw new UserError(`That is not a profile. ${SUBSCRIBE_HINT}`);
      // Any other value of `profile`, the first option, is parsed as tags.
      return followTopics(`${profile}, ${tags}`);
    } else if (!tags) await activateSubscription(deps, context, site);
    if (tags) await followTopics(tags);
  });

  app.button('link', (context) => linkProfile(deps, context, parseSiteField(context.args[0]), Number(context.args[1])));

  app.button('not-me', (context) => {
    const [site, profileId, previousProfileId] = context.args;
    const edit = editSubscriber(deps, context.sender, (subscriber) => {
      const subscriptions = subscriber.subscriptions.flatMap((subscription) => {
        if (subscription.site !== site || subscription.profileId !== Number(profileId)) return [subscription];
        if (previousProfileId) return [{ ...subscription, profileId: Number(previousProfileId) }];
        return subscriber.rules.length > 0 ? [{ ...subscription, profileId: null }] : [];
      });
      return replaceSubscriptions(subscriber, subscriptions);
    });
    const hint = previousProfileId && edit.undoId ? `You are user ${previousProfileId} again.` : SUBSCRIBE_HINT;
    return context.update({ text: `That profile is not linked any more. ${hint}`, buttons: buildUndoButtons(edit) });
  });
}

async function linkProfile(deps: CommandDeps, context: Context, site: Site, profileId: number): Promise<void> {
  parseField(SUBSCRIPTION_SCHEMA, { site, profileId }, 'link');
  await requireUsableSite(deps, site);
  // Check the site quota before fetching the history, so that a rejected request makes no API call.
  const subscribedSites = listSubscriberSites(
    deps,
    upsertSubscription(getOrCreateSubscriber(deps, context.sender), site),
  );
  enforceSiteQuota(deps, context.sender, subscribedSites);
  const history = await catchApiError(fetchHistory(deps, site, profileId));
  if (history instanceof ApiError && history.failure === 'no-site') throw history;
  if (!history)
    throw new UserError(
      `${getSiteTitle(site)} has no such user. Ids differ from site to site, so paste your profile's link.`,
    );
  const edit = editSubscriber(deps, context.sender, (subscriber) => upsertSubscription(subscriber, site, profileId));
  const previousProfileId = edit.patch.subscriptions.removed[0]?.profileId;

  const fetchedHistory = history instanceof ApiError ? undefined : history;
  const profileLink = { link: fetchedHistory?.name ?? `user ${profileId}`, url: getProfileUrl(site, profileId) };
  const lines: RichText[] = [[`Subscribed on ${getSiteTitle(site)} as `, profileLink, '.']];
  if (previousProfileId) lines.push(`That replaces user ${previousProfileId}.`);
  const topTags = await deps.scorer.listTopTags(site, profileId, MAX_TOP_TAGS);
  if (!fetchedHistory)
    lines.push('I cannot read that profile from Stack Exchange just now, and will as soon as I can.');
  else if (topTags.length > 0) {
    const historyLabel = fetchedHistory.isComplete
      ? formatCount(fetchedHistory.answerCount, 'answer')
      : `newest ${formatCount(fetchedHistory.answerCount, 'answer')}`;
    lines.push([
      `From your ${fetchedHistory.answerCount > 0 ? historyLabel : 'questions'}, your topics are `,
      formatCodeList(topTags),
      '.',
    ]);
  }
  const suggestions = await buildInitialSuggestions(deps, edit.after, site);
  const hasEnoughAnswers = fetchedHistory && fetchedHistory.answerCount >= MIN_ANSWER_COUNT;
  if (!hasEnoughAnswers)
    lines.push('I know too little to pick well yet. Choose a tag, or name your own: "follow rust".');
  if (suggestions?.text) lines.push(suggestions.text);
  const notMeButton = {
    label: 'Not me',
    action: 'not-me',
    args: [site, String(profileId), String(previousProfileId ?? '')],
  };
  await context.reply({
    text: joinRichText(lines, '\n'),
    cards: suggestions?.cards,
    buttons: [notMeButton, ...(hasEnoughAnswers ? [] : await buildTagButtons(deps, site, topTags))],
  });
}

async function buildTagButtons(deps: CommandDeps, site: Site, topTags: readonly string[] = []): Promise<Button[]> {
  await catchApiError(fetchPopularTags(deps, site, { maxPageCount: 1, maxPage: 1, priority: 'command' }));
  const tags = [...new Set([...topTags, ...deps.store.tags.listCompletions(site, '')])].slice(0, MAX_CHOICE_BUTTONS);
  return tags.flatMap((tag) => buildOperationButtons({ action: 'follow', terms: [{ tag }], site }));
}

async function promptForSite(deps: CommandDeps, context: Context, accountId: number): Promise<void> {
  const profiles = (await fetchNetworkProfiles(deps, accountId)).filter(({ site }) =>
    isSiteAllowed(deps.settings, site),
  );
  if (profiles.length === 0)
    throw new UserError(`That account has no profile on a site that I serve. ${SUBSCRIBE_HINT}`);
  await context.reply({
    text: 'That account is on these sites. Choose each one that you want questions from.',
    buttons: profiles.slice(0, MAX_CHOICE_BUTTONS).map(({ site, profileId, answerCount }) => ({
      label: `${getSiteTitle(site)} (${formatCount(answerCount, 'answer')})`,
      action: 'link',
      args: [site, String(profileId)],
    })),
  });
}

/** Handles `subscribe` without a profile or tags: subscribes to `site`, or reactivates the existing subscriptions. */
async function activateSubscription(deps: CommandDeps, context: Context, site: Site | undefined): Promise<void> {
  if (site) await requireUsableSite(deps, site);
  else if (getOrCreateSubscriber(deps, context.sender).subscriptions.length === 0) throw new UserError(SUBSCRIBE_HINT);
  const edit = editSubscriber(deps, context.sender, (subscriber) =>
    site ? upsertSubscription(subscriber, site) : { ...subscriber, active: true },
  );
  if (site && edit.patch.subscriptions.added.length > 0) {
    return context.reply(buildConfirmation(edit, [SUBSCRIBE_HINT], await buildTagButtons(deps, site)));
  }
  if (!edit.undoId && isPaused(edit.after.notificationSettings, deps.clock.now())) return context.runCommand('resume');
  await context.reply(
    buildConfirmation(edit, edit.undoId ? [] : ['You are already subscribed. Say "status" to see how.']),
  );
}

/** Higher than the priority of any question, because the sender is waiting for the result. */
const WELCOME_PRIORITY = 1000;
const WELCOME_MESSAGE =
  'Welcome! Your questions will arrive here. Steer me in your own words, such as "more rust, less regex".';
const REACHABLE_MESSAGE = 'My direct messages reach you again.';
const BLOCKED_MESSAGE =
  'Discord is not letting me send you direct messages at the moment, so your questions are on hold. ' +
  'Your settings are not the cause, and your preferences are kept. I keep trying, and my host has been alerted.';
const ENABLE_DMS_HINT =
  'In the server that we share, open Privacy Settings from the server menu and turn on Direct Messages. ' +
  'If you blocked me, unblock me.';

/** Sends a DM after activation or a delivery failure. Discord has no other way to check whether a user accepts DMs. */
export function registerWelcomeListener(app: App, deps: CommandDeps): void {
  const { store, clock } = deps;

  app.on('answered', async (context) => {
    const subscriber = store.subscribers.get(context.sender);
    const isWelcomePending = store.subscribers.getDialogState(context.sender, WELCOME_PENDING_KEY);
    // No test DM is sent to a user who has opted out.
    const isOptedIn = subscriber?.active || store.teams.isMember(context.sender);
    if (!subscriber || (!(isWelcomePending && isOptedIn) && subscriber.unreachableSince === null)) return;

    const to: Destination = { kind: 'person', id: subscriber.id };
    const key = `welcome:${randomUUID()}`;
    const message = { text: isWelcomePending ? WELCOME_MESSAGE : REACHABLE_MESSAGE };
    store.transaction(() => {
      store.subscribers.setDialogState(subscriber.id, WELCOME_PENDING_KEY, undefined);
      if (subscriber.unreachableSince !== null) store.subscribers.save({ ...subscriber, unreachableSince: null });
      if (isOptedIn) store.outbox.add({ key, kind: 'send', to, priority: WELCOME_PRIORITY, message }, clock.now());
    });
    await deliverOutbox(deps, { to });

    if (store.outbox.getState(key) === 'unreachable') {
      const failureText =
        'I cannot send you direct messages, so your questions are on hold. Your preferences are kept.';
      await context.reply({ text: `${failureText} ${ENABLE_DMS_HINT} Then use any command, and I will try again.` });
    } else if (store.outbox.getState(key) === 'pending' && store.outbox.blocks.get(to.id)) {
      await context.reply({ text: BLOCKED_MESSAGE });
    } else if (subscriber.unreachableSince !== null) {
      await context.reply({
        text: [
          'My direct messages to you began to fail ',
          { time: subscriber.unreachableSince },
          `, and I am trying them again. To keep them open: ${ENABLE_DMS_HINT}`,
        ],
      });
    }
  });
}
