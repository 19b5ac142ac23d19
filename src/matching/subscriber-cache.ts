import { isDeepStrictEqual } from 'node:util';
import { MINUTE } from '../core/time.ts';
import type { Expert } from '../domain/scoring.ts';
import type { Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import type { Store } from '../store/store.ts';
import type { DecayingScoreHistogram } from './budget.ts';
import { type CompiledSubscription, compileSubscription } from './eligibility.ts';

const HISTORY_CHECK_INTERVAL = MINUTE;

export interface CachedSubscriber {
  subscriber: Subscriber;
  /** Empty if the subscriber is inactive. */
  compiledSubscriptions: readonly CompiledSubscription[];
  /** The source of the score threshold; undefined until `warmUpThresholds` sets it. */
  histogram?: DecayingScoreHistogram;
  /** True if `histogram` predates the subscriber's last edit. It stays in use until `refreshThresholds` replaces it. */
  isStale?: boolean;
}

/** The subscribers of one site, as parallel arrays. */
export interface SiteSubscribers {
  entries: CachedSubscriber[];
  compiledSubscriptions: CompiledSubscription[];
  experts: Expert[];
}

export function collectSiteSubscribers(entries: Iterable<CachedSubscriber>, site: Site): SiteSubscribers {
  const siteSubscribers: SiteSubscribers = { entries: [], compiledSubscriptions: [], experts: [] };
  for (const entry of entries) {
    const compiledSubscription = entry.compiledSubscriptions.find(({ subscription }) => subscription.site === site);
    if (!compiledSubscription) continue;
    siteSubscribers.entries.push(entry);
    siteSubscribers.compiledSubscriptions.push(compiledSubscription);
    siteSubscribers.experts.push(compiledSubscription.expert);
  }
  return siteSubscribers;
}

/** An in-memory cache of all subscribers, invalidated by the store's revision number. It holds only derived state. */
export class SubscriberCache {
  readonly #entriesById = new Map<string, CachedSubscriber>();
  readonly #subscribersBySite = new Map<Site, SiteSubscribers>();
  readonly #scoringVersionBySite = new Map<Site, string>();
  readonly #uninitializedEntries = new Set<CachedSubscriber>();
  /** Entries whose threshold must be recomputed when their history has been fetched. */
  readonly #entriesAwaitingHistory = new Set<CachedSubscriber>();
  #historiesCheckedAt = 0;
  #revision = 0;
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  get(subscriberId: string): CachedSubscriber | undefined {
    this.#loadChanges();
    return this.#entriesById.get(subscriberId);
  }

  getSiteSubscribers(site: Site): SiteSubscribers {
    this.#loadChanges();
    return this.#subscribersBySite.getOrInsertComputed(site, () =>
      collectSiteSubscribers(this.#entriesById.values(), site),
    );
  }

  /** Returns the entries with picks enabled whose threshold is missing, or predates the fetch of their history. */
  listUninitialized(now: number): CachedSubscriber[] {
    this.#loadChanges();
    const isCurrent = (entry: CachedSubscriber): boolean => this.#entriesById.get(entry.subscriber.id) === entry;
    if (Math.abs(now - this.#historiesCheckedAt) >= HISTORY_CHECK_INTERVAL) {
      this.#historiesCheckedAt = now;
      for (const entry of this.#entriesAwaitingHistory) {
        if (isCurrent(entry) && this.#isHistoryMissing(entry)) continue;
        this.#entriesAwaitingHistory.delete(entry);
        this.#resetThreshold(entry);
      }
    }
    for (const entry of this.#uninitializedEntries) {
      if (entry.histogram || !isCurrent(entry)) this.#uninitializedEntries.delete(entry);
      else if (this.#isHistoryMissing(entry)) this.#entriesAwaitingHistory.add(entry);
    }
    return [...this.#uninitializedEntries];
  }

  /** Returns the entries with picks enabled whose threshold predates their last edit. */
  listStale(): CachedSubscriber[] {
    this.#loadChanges();
    const staleEntries = [...this.#entriesById.values()].filter(
      (entry) => entry.isStale && entry.histogram && hasPicksEnabled(entry),
    );
    for (const entry of staleEntries) if (this.#isHistoryMissing(entry)) this.#entriesAwaitingHistory.add(entry);
    return staleEntries;
  }

  /** Resets the thresholds on `site` if `version` has changed, because scores are not comparable across versions. */
  setScoringVersion(site: Site, version: string): void {
    const previousVersion = this.#scoringVersionBySite.get(site) ?? version;
    this.#scoringVersionBySite.set(site, version);
    if (previousVersion === version) return;
    for (const entry of this.getSiteSubscribers(site).entries) this.#resetThreshold(entry);
  }

  #resetThreshold(entry: CachedSubscriber): void {
    entry.histogram = undefined;
    if (hasPicksEnabled(entry)) this.#uninitializedEntries.add(entry);
  }

  #isHistoryMissing({ compiledSubscriptions }: CachedSubscriber): boolean {
    return compiledSubscriptions.some(
      ({ subscription: { site, profileId } }) =>
        profileId !== null && !this.#store.candidates.hasHistory(site, profileId),
    );
  }

  #loadChanges(): void {
    const { subscribers } = this.#store;
    const revision = subscribers.getRevision();
    if (revision === this.#revision) return;
    for (const subscriber of subscribers.listChangedSince(this.#revision)) this.#upsertEntry(subscriber);
    this.#revision = revision;
    if (subscribers.count() === this.#entriesById.size) return;
    const storedIds = new Set(subscribers.listIds());
    for (const id of this.#entriesById.keys()) if (!storedIds.has(id)) this.#entriesById.delete(id);
    this.#subscribersBySite.clear();
  }

  #upsertEntry(subscriber: Subscriber): void {
    const previousEntry = this.#entriesById.get(subscriber.id);
    if (previousEntry && isDeepStrictEqual(getScoringInputs(previousEntry.subscriber), getScoringInputs(subscriber))) {
      previousEntry.subscriber = subscriber;
      return;
    }
    const compiledSubscriptions = subscriber.active
      ? subscriber.subscriptions.map((subscription) => compileSubscription(subscriber, subscription))
      : [];
    // Reuse the histogram: a warm-up rescores hundreds of questions, and would delay the next poll after each edit.
    const histogram = previousEntry?.histogram;
    const entry: CachedSubscriber = { subscriber, compiledSubscriptions, histogram, isStale: true };
    this.#entriesById.set(subscriber.id, entry);
    if (!histogram) this.#resetThreshold(entry);
    this.#subscribersBySite.clear();
  }
}

/** Returns the fields on which a subscriber's scores depend. */
function getScoringInputs({ active, subscriptions, rules, notificationSettings }: Subscriber): unknown[] {
  return [active, subscriptions, rules, notificationSettings.picks];
}

function hasPicksEnabled({ subscriber, compiledSubscriptions }: CachedSubscriber): boolean {
  return subscriber.notificationSettings.picks && compiledSubscriptions.length > 0;
}
