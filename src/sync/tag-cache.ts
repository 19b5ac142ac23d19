import { forEachYielding } from '../core/event-loop.ts';
import { DAY, HOUR, MINUTE } from '../core/time.ts';
import type { Site } from '../domain/site.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { MAX_KEYLESS_PAGE, MAX_TAGS_PER_REQUEST, METHODS } from '../stackexchange/methods.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import type { SyncDeps } from './deps.ts';
import { recheckQuestions } from './recheck.ts';
import { attemptSyncStep, runThrottled } from './steps.ts';
import { fetchPopularTags, fetchSynonyms, fetchTagTotals, saveSynonyms } from './tag-lists.ts';
import { listRuleTags, listSubscribedSites, rewriteSynonyms } from './tag-rewrite.ts';
import { probeTag, verifyTags } from './tags.ts';

const PASS_INTERVAL_SECONDS = 10 * MINUTE;
const PAGES_PER_PASS = 5;
const MAX_KEYED_TAG_PAGE = 100;
const MAX_VERIFIED_NAME_COUNT = 1000;
const CHECKPOINT_STATE_KEY = 'tags.rulesReviewed';

/** The subscriber revision up to which all rules are verified, and the synonym count at that time. */
interface RuleCheckpoint {
  revision: number;
  synonyms: number;
}

const SYNONYM_CHECK_QUOTA_FRACTION = 0.05;
/** At this interval, a full leaky bucket drains within a day, the longest valid cooldown. */
const MAX_SYNONYM_CHECK_INTERVAL_SECONDS = 2.5 * HOUR;
/** The burst size for each trigger. A previously unseen tag is more likely to be the target of a new synonym. */
const BURST_SIZES = { question: 3, 'new-tag': 8 };

const AUDIT_INTERVAL_SECONDS = 6 * HOUR;
const AUDIT_QUOTA_FRACTION = 0.03;
const MAX_PROBE_COUNT = 3;
const RECHECKED_QUESTION_COUNT = 20;

/** Fills the tag and synonym cache at low priority, and replaces synonyms in stored rules with canonical tags. */
export function fillTagCache(deps: SyncDeps): Promise<void> {
  const maxPage = deps.api.isKeyInUse ? MAX_KEYED_TAG_PAGE : MAX_KEYLESS_PAGE;
  return runThrottled(deps, PASS_INTERVAL_SECONDS, 'tag-cache', async () => {
    const sites = listSitesInUse(deps).map(({ site }) => site);
    for (const site of sites) {
      await attemptSyncStep(deps, site, 'Verifying the tags in rules', auditRuleTags(deps, site));
      await attemptSyncStep(
        deps,
        site,
        'Fetching synonyms',
        fetchSynonyms(deps, site, { maxPageCount: PAGES_PER_PASS, priority: 'idle' }),
      );
      await attemptSyncStep(
        deps,
        site,
        'Fetching popular tags',
        fetchPopularTags(deps, site, { maxPageCount: PAGES_PER_PASS, maxPage: maxPage, priority: 'idle' }),
      );
    }
    await verifyChangedRules(deps, sites);
  });
}

/** Verifies the tags of all teams, and of the subscribers changed since the checkpoint, which a new synonym resets. */
async function verifyChangedRules(deps: SyncDeps, sites: readonly Site[]): Promise<void> {
  const { store } = deps;
  const lastCheckpoint = store.state.get<RuleCheckpoint>(CHECKPOINT_STATE_KEY);
  const checkpoint: RuleCheckpoint = {
    revision: store.subscribers.getRevision(),
    synonyms: store.tags.countSynonyms(),
  };
  const subscribers = store.subscribers.listChangedSince(
    lastCheckpoint?.synonyms === checkpoint.synonyms ? lastCheckpoint.revision : 0,
  );
  let areAllChecked = true;
  for (const site of sites) {
    const rules = [
      ...subscribers
        .filter((subscriber) => listSubscribedSites(subscriber).includes(site))
        .flatMap(({ rules }) => rules),
      ...store.teams.listBySite(site).flatMap(({ topics }) => topics),
    ];
    const names = [...new Set(rules.filter((rule) => (rule.site ?? site) === site).flatMap(listRuleTags))];
    const isUnchecked = (name: string): boolean => !name.includes('*') && isUncached(store.tags.lookUpTag(site, name));
    const isSynonym = (name: string): boolean => (store.tags.lookUpTag(site, name).canonicalName ?? name) !== name;
    const uncheckedNames: string[] = [];
    const synonyms: string[] = [];
    await forEachYielding(names, (name) => {
      if (isUnchecked(name)) uncheckedNames.push(name);
      else if (isSynonym(name)) synonyms.push(name);
    });
    const batch = uncheckedNames.slice(0, MAX_VERIFIED_NAME_COUNT);
    const nonexistentNames = await verifyTags(deps, site, batch, 'idle');
    areAllChecked &&=
      batch.length === uncheckedNames.length && batch.every((name) => !isUnchecked(name) || nonexistentNames.has(name));
    rewriteSynonyms(deps, site, synonyms);
  }
  if (areAllChecked) store.state.set(CHECKPOINT_STATE_KEY, checkpoint);
}

function isUncached({ canonicalName, absentAt }: { canonicalName: string | null; absentAt: number | null }): boolean {
  return canonicalName === null && absentAt === null;
}

/**
 * Reads the newest synonyms of each site on which a question arrived since the last check. Run it between polling and
 * matching, so that the rules already name the canonical tag. `force` ignores the rate limit.
 */
export async function checkNewSynonyms(deps: SyncDeps, { force = false } = {}): Promise<void> {
  const { store, clock, api } = deps;
  const sites = listSitesInUse(deps);
  for (const { site } of sites) {
    const trigger = store.tags.getSynonymCheckTrigger(site);
    if (trigger === undefined || api.quota.checkRateLimit({ path: METHODS.synonyms.path, site }, 'delivery')) continue;
    const intervalSeconds = Math.min(
      Math.ceil((sites.length * DAY) / (api.quota.getBudget().max * SYNONYM_CHECK_QUOTA_FRACTION)),
      MAX_SYNONYM_CHECK_INTERVAL_SECONDS,
    );
    // Leaky bucket: each request extends the cooldown by one interval.
    const cooldownKey = `synonym-check ${site}`;
    const drainedAt = Math.max(store.sites.getCooldownEnd(cooldownKey), clock.now());
    // A second request within a minute would return the cached response.
    const repeatCooldownKey = `synonym-check-repeat ${site}`;
    const isAllowed =
      drainedAt - clock.now() < BURST_SIZES[trigger] * intervalSeconds &&
      store.sites.getCooldownEnd(repeatCooldownKey) <= clock.now();
    if (!isAllowed && !force) continue;
    if (isAllowed) store.sites.setCooldown(cooldownKey, drainedAt + intervalSeconds);
    store.sites.setCooldown(repeatCooldownKey, clock.now() + MINUTE);
    await attemptSyncStep(deps, site, 'Checking for new synonyms', fetchNewestSynonyms(deps, site));
  }
}

async function fetchNewestSynonyms(deps: SyncDeps, site: Site): Promise<void> {
  const { store, clock, api } = deps;
  const requestedAt = clock.now();
  const params = { sort: 'creation', order: 'desc' };
  const { items, fetchedAt } = await api.get(METHODS.synonyms, { site, priority: 'delivery', params });
  store.transaction(() => {
    saveSynonyms(deps, site, items.toReversed());
    // A cached page may predate the question that triggered this check.
    if (fetchedAt >= requestedAt) store.tags.clearSynonymCheckTrigger(site);
  });
}

/**
 * Verifies that the tags in rules still exist, the least recently verified first. This finds what the newest synonyms
 * omit: a synonym that was approved long after it was suggested, and a rename or merge that created none.
 */
function auditRuleTags(deps: SyncDeps, site: Site): Promise<void> {
  const { store, clock, api } = deps;
  return runThrottled(deps, AUDIT_INTERVAL_SECONDS, `tag-audit ${site}`, async () => {
    const dailyRequestCount = (api.quota.getBudget().max * AUDIT_QUOTA_FRACTION) / listSitesInUse(deps).length;
    const requestCount = Math.ceil((dailyRequestCount * AUDIT_INTERVAL_SECONDS) / DAY);
    const names = store.tags.listUnverifiedRuleTags(site, clock.now() - HOUR, requestCount * MAX_TAGS_PER_REQUEST);
    const startedAt = clock.now();
    await fetchTagTotals(deps, site, names, 'background');
    const absentNames = names.filter((name) => (store.tags.getAbsentAt(site, name) ?? -Infinity) >= startedAt);
    // Rotating `startIndex` prevents the tags that were deleted without a replacement from using every probe.
    const startIndex = (Math.floor(startedAt / AUDIT_INTERVAL_SECONDS) * MAX_PROBE_COUNT) % absentNames.length;
    const rotatedNames = [...absentNames.slice(startIndex), ...absentNames.slice(0, startIndex)];
    for (const name of rotatedNames.slice(0, MAX_PROBE_COUNT)) await resolveRemovedTag(deps, site, name);
  });
}

/** Finds the replacement of the removed tag `name`, from its synonym or from the questions that had it. */
async function resolveRemovedTag(deps: SyncDeps, site: Site, name: string): Promise<void> {
  const { store } = deps;
  await catchApiError(probeTag(deps, site, name, 'background'));
  if (store.tags.lookUpTag(site, name).canonicalName !== name) return;
  if (store.tags.getReplacement(site, name) === undefined) {
    const ids = store.tags.listQuestionsTagged(site, [name], RECHECKED_QUESTION_COUNT).map(({ id }) => id);
    await recheckQuestions(deps, site, ids, 'background');
  }
  const replacement = store.tags.getReplacement(site, name);
  if (replacement !== undefined) saveSynonyms(deps, site, [{ name, canonicalName: replacement }]);
}
