import type { Settings } from '../config/settings.ts';
import { DEFAULT_SITE, getSiteTitle, type Site } from '../domain/site.ts';
import type { Store } from '../store/store.ts';
import { ApiError } from './api-error.ts';

/** Returns the site for which quota is always reserved. */
export function getMainSite(settings: Settings): Site {
  return settings.sites?.[0] ?? DEFAULT_SITE;
}

export function isSiteAllowed(settings: Settings, site: Site): boolean {
  return settings.sites?.includes(site) ?? true;
}

export function requireAllowedSite(settings: Settings, site: Site): void {
  if (isSiteAllowed(settings, site)) return;
  throw new ApiError(
    'bad-request',
    `The operator of this bot has limited it to ${settings.sites!.map(getSiteTitle).join(', ')}.`,
  );
}

/** Returns the allowed sites that subscribers or teams use, each with the start of its earliest subscription. */
export function listSitesInUse({
  settings,
  store,
}: {
  settings: Settings;
  store: Store;
}): { site: Site; since: number }[] {
  const usagesOldestFirst = [...store.subscribers.listSitesInUse(), ...store.teams.listSitesInUse()].sort(
    (a, b) => a.since - b.since,
  );
  return usagesOldestFirst.filter(
    (usage) =>
      isSiteAllowed(settings, usage.site) && usage === usagesOldestFirst.find(({ site }) => site === usage.site),
  );
}
