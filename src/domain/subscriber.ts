import { forEachYielding } from '../core/event-loop.ts';
import type { NotificationSettings } from './notification-settings.ts';
import type { Rule } from './rules.ts';
import { formatTerms } from './rules.ts';
import type { Site } from './site.ts';

/** A subscription to one site. */
export interface SiteSubscription {
  site: Site;
  /** The subscriber's user id on the site, unverified; null if no profile is linked. */
  profileId: number | null;
  /** Questions published before this timestamp are not matched. */
  since: number;
}

export interface Subscriber {
  /** The chat user id. */
  id: string;
  /** False after `unsubscribe`, which retains all other fields. */
  active: boolean;
  /** Non-null while DMs to the subscriber fail. No questions are matched until it is cleared. */
  unreachableSince: number | null;
  subscriptions: readonly SiteSubscription[];
  rules: readonly Rule[];
  notificationSettings: NotificationSettings;
}

/** The difference between two states of a subscriber. Undo applies the inverse patch to a later state. */
export interface SubscriberPatch {
  active?: boolean;
  notificationSettings: Partial<NotificationSettings>;
  rules: { added: Rule[]; removed: Rule[] };
  subscriptions: { added: SiteSubscription[]; removed: SiteSubscription[] };
}

// Rules are immutable, so their keys are memoized across edits.
const termsKeyCache = new WeakMap<Rule['terms'], string>();
const ruleKeyCache = new WeakMap<Rule, string>();
const ruleEqualityKeyCache = new WeakMap<Rule, string>();

/** Returns a key for `terms` that is independent of their order. */
export function getTermsKey({ terms }: Pick<Rule, 'terms'>): string {
  if (terms.length === 1) return formatTerms(terms);
  return termsKeyCache.getOrInsertComputed(terms, () =>
    terms
      .map((term) => formatTerms([term]))
      .sort()
      .join('\n'),
  );
}

/** Returns a key that is unique among a subscriber's rules. An `only` rule can coexist with one of another level. */
export function getRuleKey(rule: Rule): string {
  return ruleKeyCache.getOrInsertComputed(rule, () => [rule.site, rule.level === 'only', getTermsKey(rule)].join('\n'));
}

/** Returns a key that is equal for two rules exactly if their level, site and terms are equal. */
function getRuleEqualityKey(rule: Rule): string {
  return ruleEqualityKeyCache.getOrInsertComputed(rule, () => [rule.level, getRuleKey(rule)].join('\n'));
}

/** Memoizes the keys of `rules` while yielding to the event loop, so that a later synchronous diff is fast. */
export function precomputeRuleKeys(rules: readonly Rule[]): Promise<void> {
  return forEachYielding(rules, getRuleEqualityKey);
}

function getSubscriptionKey({ site, profileId }: SiteSubscription): string {
  return `${site} ${profileId}`;
}

function subtractByKey<T>(items: readonly T[], excludedItems: readonly T[], getKey: (item: T) => string): T[] {
  if (excludedItems.length === 0 || items.length === 0) return [...items];
  const excludedKeys = new Set(excludedItems.map(getKey));
  return items.filter((item) => !excludedKeys.has(getKey(item)));
}

/** Compares by identity first, so that the items that both lists share need no key. */
function diffLists<T>(
  oldItems: readonly T[],
  newItems: readonly T[],
  getKey: (item: T) => string,
): { added: T[]; removed: T[] } {
  if (oldItems === newItems) return { added: [], removed: [] };
  const [oldSet, newSet] = [new Set(oldItems), new Set(newItems)];
  const onlyInNew = newItems.filter((item) => !oldSet.has(item));
  const onlyInOld = oldItems.filter((item) => !newSet.has(item));
  return { added: subtractByKey(onlyInNew, onlyInOld, getKey), removed: subtractByKey(onlyInOld, onlyInNew, getKey) };
}

export function diffSubscribers(oldState: Subscriber, newState: Subscriber): SubscriberPatch {
  const changedSettings = Object.entries(newState.notificationSettings).filter(
    ([name, value]) =>
      JSON.stringify(value) !== JSON.stringify(oldState.notificationSettings[name as keyof NotificationSettings]),
  );
  return {
    ...(oldState.active === newState.active ? {} : { active: newState.active }),
    notificationSettings: Object.fromEntries(changedSettings),
    rules: diffLists(oldState.rules, newState.rules, getRuleEqualityKey),
    subscriptions: diffLists(oldState.subscriptions, newState.subscriptions, getSubscriptionKey),
  };
}

/** Returns the patch that reverts `patch`. `oldState` is the state to which `patch` was applied. */
export function invertPatch(patch: SubscriberPatch, oldState: Subscriber): SubscriberPatch {
  const settingNames = Object.keys(patch.notificationSettings) as (keyof NotificationSettings)[];
  return {
    ...(patch.active === undefined ? {} : { active: oldState.active }),
    notificationSettings: Object.fromEntries(settingNames.map((name) => [name, oldState.notificationSettings[name]])),
    rules: { added: patch.rules.removed, removed: patch.rules.added },
    subscriptions: { added: patch.subscriptions.removed, removed: patch.subscriptions.added },
  };
}

export function isEmptyPatch({ active, notificationSettings, rules, subscriptions }: SubscriberPatch): boolean {
  return (
    active === undefined &&
    Object.keys(notificationSettings).length === 0 &&
    [rules, subscriptions].every(({ added, removed }) => added.length === 0 && removed.length === 0)
  );
}

/** An added rule replaces one with the same `getRuleKey`, and an added subscription replaces one on the same site. */
export function applyPatch(
  subscriber: Subscriber,
  { active, notificationSettings, rules, subscriptions }: SubscriberPatch,
): Subscriber {
  const remainingRules = subtractByKey(subscriber.rules, rules.removed, getRuleEqualityKey);
  const remainingSubscriptions = subtractByKey(subscriber.subscriptions, subscriptions.removed, getSubscriptionKey);
  return {
    ...subscriber,
    active: active ?? subscriber.active,
    notificationSettings: { ...subscriber.notificationSettings, ...notificationSettings },
    rules: [...subtractByKey(remainingRules, rules.added, getRuleKey), ...rules.added],
    subscriptions: [
      ...subtractByKey(remainingSubscriptions, subscriptions.added, ({ site }) => site),
      ...subscriptions.added,
    ],
  };
}
