import { LIMITS } from '../domain/limits.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, MAX_PAUSE_END, PAUSED_UNTIL_RESUMED } from '../domain/notification-settings.ts';
import { DEFAULT_SITE, type Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { diffSubscribers, invertPatch, isEmptyPatch, type SubscriberPatch } from '../domain/subscriber.ts';
import type { MatchingDeps } from '../matching/deps.ts';
import { getMainSite, isSiteAllowed } from '../stackexchange/sites-in-use.ts';
import { enforceSiteQuota } from '../sync/sites.ts';
import { validatePatch } from './validate.ts';

/** The dialog state key that is set from activation until the welcome DM is enqueued. */
export const WELCOME_PENDING_KEY = 'welcome-due';

export interface EditResult {
  after: Subscriber;
  patch: SubscriberPatch;
  /** The id of the undo log entry. Undefined if the patch is empty or not undoable. */
  undoId?: number;
}

/** Returns the stored subscriber, or an unsaved inactive one with default settings. */
export function getOrCreateSubscriber({ store }: Pick<MatchingDeps, 'store'>, personId: string): Subscriber {
  const defaultSubscriber = {
    id: personId,
    active: false,
    unreachableSince: null,
    subscriptions: [],
    rules: [],
    notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
  };
  return store.subscribers.get(personId) ?? defaultSubscriber;
}

/** Returns the site to use when a request names none and the sender has no subscription. */
export function getDefaultSite({ settings }: Pick<MatchingDeps, 'settings'>): Site {
  return isSiteAllowed(settings, DEFAULT_SITE) ? DEFAULT_SITE : getMainSite(settings);
}

/** Returns the subscribed sites, or the default site if there are none. */
export function listSubscriberSites(deps: Pick<MatchingDeps, 'settings'>, { subscriptions }: Subscriber): Site[] {
  return subscriptions.length > 0 ? subscriptions.map(({ site }) => site) : [getDefaultSite(deps)];
}

/**
 * Applies `update` to a subscriber, validates the result, saves it and logs its inverse, in one transaction. All
 * commands edit subscribers through this function. `update` is synchronous and receives the current row, so changes
 * made while the handler awaited the API are not lost.
 */
export function editSubscriber(
  deps: Pick<MatchingDeps, 'store' | 'clock' | 'settings' | 'api'>,
  personId: string,
  update: (subscriber: Subscriber) => Subscriber,
  { isUndoable = true }: { isUndoable?: boolean } = {},
): EditResult {
  const { store, clock } = deps;
  return store.transaction(() => {
    const before = getOrCreateSubscriber(deps, personId);
    const after = assignStartTimes(before, normalizePause(update(before)), clock.now());
    const patch = diffSubscribers(before, after);
    if (isEmptyPatch(patch)) return { after, patch };
    validatePatch(before, after, patch);
    if (after.active && (patch.active || patch.subscriptions.added.length > 0))
      enforceSiteQuota(deps, personId, listSubscriberSites(deps, after));
    // Reuse an unchanged `rules` array, because its index is cached by object identity.
    const hasSameRules = patch.rules.added.length + patch.rules.removed.length === 0;
    store.subscribers.save(hasSameRules ? { ...after, rules: before.rules } : after);
    for (const { site, profileId } of patch.subscriptions.removed)
      if (profileId) store.histories.deleteIfUnlinked(site, profileId);
    if (patch.active) store.subscribers.setDialogState(personId, WELCOME_PENDING_KEY, true);
    if (!isUndoable) return { after, patch };
    const undoId = store.undoLog.record(personId, invertPatch(patch, before), LIMITS.undoSteps, LIMITS.undoBytes);
    return { after, patch, undoId };
  });
}

/** Activates `subscriber` and subscribes them to `site`. An undefined `profileId` preserves the linked profile. */
export function upsertSubscription(subscriber: Subscriber, site: Site, profileId?: number | null): Subscriber {
  const existing = subscriber.subscriptions.find((subscription) => subscription.site === site);
  const subscription = {
    site,
    profileId: profileId === undefined ? (existing?.profileId ?? null) : profileId,
    since: 0,
  };
  const subscriptions = existing
    ? subscriber.subscriptions.map((other) => (other === existing ? subscription : other))
    : [...subscriber.subscriptions, subscription];
  return { ...subscriber, active: true, subscriptions };
}

/** Returns `subscriber` with `subscriptions`, deactivated if that list is empty. */
export function replaceSubscriptions(subscriber: Subscriber, subscriptions: Subscriber['subscriptions']): Subscriber {
  return { ...subscriber, subscriptions, active: subscriber.active && subscriptions.length > 0 };
}

/** Sets `since` to `now` for new and reactivated subscriptions, so that earlier questions are not matched. */
function assignStartTimes(before: Subscriber, after: Subscriber, now: number): Subscriber {
  const continuingSubscriptions = after.active && !before.active ? [] : before.subscriptions;
  const subscriptions = after.subscriptions.map((subscription) => ({
    ...subscription,
    since: continuingSubscriptions.find(({ site }) => site === subscription.site)?.since ?? now,
  }));
  return { ...after, subscriptions };
}

function normalizePause(subscriber: Subscriber): Subscriber {
  if ((subscriber.notificationSettings.pausedUntil ?? 0) <= MAX_PAUSE_END) return subscriber;
  return {
    ...subscriber,
    notificationSettings: { ...subscriber.notificationSettings, pausedUntil: PAUSED_UNTIL_RESUMED },
  };
}
