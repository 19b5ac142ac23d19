/** A site's short name, as the API's `site` parameter takes it: `stackoverflow`, `physics`, `mathoverflow.net`. */
export type Site = string;

export const DEFAULT_SITE: Site = 'stackoverflow';

/** Post, user and account ids are signed 32-bit integers. */
export const MAX_STACK_EXCHANGE_ID = 2 ** 31 - 1;

export function isStackExchangeId(id: number): boolean {
  return Number.isInteger(id) && id > 0 && id <= MAX_STACK_EXCHANGE_ID;
}

/** Parses a decimal id. Returns undefined if `text` contains a non-digit or is out of range. */
export function parseStackExchangeId(text: string | undefined): number | undefined {
  const id = Number(text);
  return /^\d{1,10}$/.test(text ?? '') && isStackExchangeId(id) ? id : undefined;
}

/** The display names of the sites that have a `.com` domain outside `stackexchange.com`. */
const CUSTOM_DOMAIN_TITLES: Record<Site, string> = {
  stackoverflow: 'Stack Overflow',
  serverfault: 'Server Fault',
  superuser: 'Super User',
  askubuntu: 'Ask Ubuntu',
  stackapps: 'Stack Apps',
};

/** Parses a short name, a domain or a URL. Returns undefined if `text` cannot name a Stack Exchange site. */
export function parseSite(text: string): Site | undefined {
  const hostname = text
    .trim()
    .toLowerCase()
    .replace(/^(https?:\/\/)?(www\.)?/, '')
    .replace(/[/?#].*$/, '');
  if (!/^[a-z0-9]+(\.[a-z0-9]+)*$/.test(hostname)) return undefined;
  if (/^(meta\.)?mathoverflow(\.net)?$/.test(hostname)) return hostname.replace(/(\.net)?$/, '.net');
  if (hostname.endsWith('.stackexchange.com')) return hostname.slice(0, -'.stackexchange.com'.length);
  const name = hostname.replace(/\.com$/, '');
  return hasCustomDomain(name) || /^[a-z0-9]+(\.meta)?$/.test(hostname) ? name : undefined;
}

function hasCustomDomain(site: Site): boolean {
  return Object.hasOwn(CUSTOM_DOMAIN_TITLES, site.split('.').at(-1)!);
}

export function getSiteDomain(site: Site): string {
  if (site.endsWith('.net')) return site;
  return hasCustomDomain(site) ? `${site}.com` : `${site}.stackexchange.com`;
}

/** Returns the display name of `site`. */
export function getSiteTitle(site: Site): string {
  return Object.hasOwn(CUSTOM_DOMAIN_TITLES, site) ? CUSTOM_DOMAIN_TITLES[site]! : getSiteDomain(site);
}

export function getQuestionUrl(site: Site, id: number): string {
  return `https://${getSiteDomain(site)}/q/${id}`;
}

export function getAnswerUrl(site: Site, id: number): string {
  return `https://${getSiteDomain(site)}/a/${id}`;
}

export function getProfileUrl(site: Site, id: number): string {
  return `https://${getSiteDomain(site)}/users/${id}`;
}
