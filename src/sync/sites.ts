import { UserError } from '../core/errors.ts';
import { HOUR } from '../core/time.ts';
import { notifyOperatorOnce } from '../delivery/alerts.ts';
import { formatCount } from '../domain/message.ts';
import { getSiteTitle, type Site } from '../domain/site.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import { METHODS } from '../stackexchange/methods.ts';
import type { RequestPriority } from '../stackexchange/quota-plan.ts';
import { getSiteCapacity } from '../stackexchange/quota-plan.ts';
import { getMainSite, isSiteAllowed, listSitesInUse, requireAllowedSite } from '../stackexchange/sites-in-use.ts';
import { refreshNewestQuestions } from './backlog.ts';
import type { SyncDeps } from './deps.ts';
import { runThrottled } from './steps.ts';
import { TOTALS_TTL_SECONDS } from './tag-lists.ts';

/**
 * Throws a `UserError` if `site` is not allowed, exceeds the quota or does not exist. During an API outage, existence
 * is not checked.
 */
export async function requireUsableSite(deps: SyncDeps, site: Site): Promise<void> {
  const { settings, store, api } = deps;
  requireAllowedSite(settings, site);
  const usedSites = new Set([getMainSite(settings), ...listSitesInUse(deps).map((usage) => usage.site)]);
  if (usedSites.has(site)) return;

  if (usedSites.size >= getSiteCapacity(api.quota.getBudget().max)) {
    const capacityText = `This bot's Stack Exchange quota is enough for ${formatCount(usedSites.size, 'site')}`;
    notifyQuotaShortage(deps, `Someone asked for ${getSiteTitle(site)} and was refused. ${capacityText}.`);
    const siteTitles = [...usedSites].slice(0, 10).map(getSiteTitle).join(', ');
    throw new UserError(
      `${capacityText} (${siteTitles}), so ${getSiteTitle(site)} cannot be added. The operator has been told how to make room.`,
    );
  }

  if (store.sites.exists(site)) return;
  // A new site needs its newest questions anyway, so this existence check costs no extra request.
  const error = await catchApiError(refreshNewestQuestions(deps, site, 'command'));
  if (error?.failure === 'no-site') throw error;
}

/** Returns how many sites one owner may use exclusively: half the capacity beyond the main site, rounded up. */
function getSiteShare({ api, settings }: Pick<SyncDeps, 'api' | 'settings'>): number {
  const capacity = getSiteCapacity(api.quota.getBudget().max);
  // No per-owner limit is needed if the capacity covers every allowed site.
  return settings.sites && settings.sites.length <= capacity ? capacity : Math.ceil((capacity - 1) / 2);
}

/** The sites of one owner: a subscriber or a server. */
interface OwnerSites {
  /** The sites of the subscriber or team that is being saved. */
  requestedSites: readonly Site[];
  /** All sites that count against the owner's share, including `requestedSites`. */
  ownedSites: readonly Site[];
  isUsedByOthers(site: Site): boolean;
}

/** Returns the limits if `ownedSites` exceeds the owner's share, unless all `requestedSites` are already in use. */
export function findSiteQuotaViolation(
  deps: Pick<SyncDeps, 'api' | 'settings' | 'store'>,
  { requestedSites, ownedSites, isUsedByOthers }: OwnerSites,
): { capacity: number; share: number } | undefined {
  const { api, settings } = deps;
  const mainSite = getMainSite(settings);
  const usedSites = new Set([mainSite, ...listSitesInUse(deps).map(({ site }) => site)]);
  if (requestedSites.every((site) => usedSites.has(site) || !isSiteAllowed(settings, site))) return undefined;

  const sharedSites = new Set(usedSites.values().filter((site) => site === mainSite || isUsedByOthers(site)));
  const exclusiveSites = new Set(ownedSites.filter((site) => isSiteAllowed(settings, site))).difference(sharedSites);
  const capacity = getSiteCapacity(api.quota.getBudget().max);
  const share = Math.min(getSiteShare(deps), Math.max(0, capacity - sharedSites.size));
  return exclusiveSites.size > share ? { capacity, share } : undefined;
}

/**
 * Throws a `UserError` unless the quota allows replacing the sites of `subscriberId` with `sites`. Sites that are
 * already in use always pass. It is synchronous, so that the check and the save share a transaction.
 */
export function enforceSiteQuota(
  deps: Pick<SyncDeps, 'api' | 'settings' | 'store'>,
  subscriberId: string,
  sites: readonly Site[],
): void {
  const { teams, subscribers } = deps.store;
  const teamSites = new Set(teams.listSitesInUse().map(({ site }) => site));
  const violation = findSiteQuotaViolation(deps, {
    requestedSites: sites,
    ownedSites: sites,
    isUsedByOthers: (site) => teamSites.has(site) || subscribers.isSiteUsedByOthers(site, subscriberId),
  });
  if (!violation) return;
  const { capacity, share } = violation;
  throw new UserError(
    `This bot's Stack Exchange quota is enough for ${formatCount(capacity, 'site')}, so your limit is ` +
      `${formatCount(share, 'site')} that nobody else here uses. "unlink SITE" drops one.`,
  );
}

/** Sends `description` and a fix to the operator, once for the keyed quota and once for the keyless quota. */
export function notifyQuotaShortage(deps: SyncDeps, description: string): void {
  const isKeyed = deps.api.isKeyInUse;
  const hint = isKeyed
    ? 'Set STACKOWL_SITES to fewer sites, and check whether other programs use the API from this address.'
    : 'A free key raises it from 300 requests a day to 10,000: register at https://stackapps.com, ' +
      'set STACKEXCHANGE_KEY and restart.';
  notifyOperatorOnce(deps, isKeyed ? 'quota.keyed' : 'quota.keyless', { text: `${description} ${hint}` });
}

export async function refreshSiteTotal(deps: SyncDeps, site: Site, priority: RequestPriority): Promise<void> {
  const { store, clock, api } = deps;
  const totalFetchedAt = store.sites.getQuestionCountFetchedAt(site);
  if (totalFetchedAt !== null && clock.now() < totalFetchedAt + TOTALS_TTL_SECONDS) return;
  // The API caches this method heavily, so a page without a total is not requested again for an hour.
  await runThrottled(deps, HOUR, `info ${site}`, async () => {
    const { items, fetchedAt } = await api.get(METHODS.info, { site, priority, waitForBackoff: false });
    const [total] = items;
    if (total !== undefined) store.transaction(() => store.sites.saveQuestionCount(site, total, fetchedAt));
  });
}
