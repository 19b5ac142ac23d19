import { stripVTControlCharacters } from 'node:util';
import { LRUCache } from 'lru-cache';
import { type App, MAX_CHOICES } from '../bot/app.ts';
import type { EventOrigin } from '../bot/events.ts';
import { UserError } from '../core/errors.ts';
import { decodeText } from '../core/text-decoding.ts';
import { enforceRuleCount, enforceTokenCount } from '../domain/limits.ts';
import { formatTerms, type Rule } from '../domain/rules.ts';
import { parseSite, type Site } from '../domain/site.ts';
import { listCoveredSites } from '../domain/team.ts';
import { toUserError } from '../importer/parse-error.ts';
import { parseTagList } from '../importer/read-list.ts';
import type { MatchingDeps } from '../matching/deps.ts';
import { parseLink, parseSiteName } from '../nlu/slots/links.ts';
import { completeZone } from '../nlu/slots/time-zone.ts';
import { listSitesInUse } from '../stackexchange/sites-in-use.ts';
import { getOrCreateSubscriber, listSubscriberSites } from './edit.ts';

export const SITE_OPTION = {
  name: 'site',
  description: 'A Stack Exchange site, such as serverfault or physics',
  type: 'string',
  autocomplete: true,
} as const;

export const TAGS_OPTION = {
  name: 'tags',
  description: 'Tags, wildcards or "keywords", such as: rust, react*, python with pandas',
  type: 'string',
  autocomplete: true,
} as const;

/** Parses a site's name, domain or URL. Throws a `UserError` if `text` is none of these. */
export function parseSiteOption(text: string): Site {
  const link = parseLink(text);
  if (link && 'site' in link) return link.site;
  const site = parseSiteName(text.toLowerCase().split(/\s+/), true, [])?.site ?? parseSite(text);
  if (!site || text.length > 100) throw new UserError('That is not a Stack Exchange site. Try serverfault or physics.');
  return site;
}

export function parseOptionalSite(text: string | undefined): Site | undefined {
  return text === undefined ? undefined : parseSiteOption(text);
}

/** Only short prefixes are cached: they match most of a site's tags, which takes tens of milliseconds to rank. */
const MAX_CACHED_PREFIX_LENGTH = 1;
const CACHE_TTL_MS = 60 * 60_000;

/** Registers the autocomplete handlers. They read only the store, because Discord's 3 s timeout cannot be deferred. */
export function registerAutocomplete(app: App, deps: MatchingDeps): void {
  const { store } = deps;

  const cache = new LRUCache<string, string[]>({ max: 1000, ttl: CACHE_TTL_MS });

  function listTagCompletions(site: Site, prefix: string): string[] {
    const key = `${site} ${prefix}`;
    const tags = cache.get(key) ?? store.tags.listCompletions(site, prefix);
    // A partial list is not cached: its query is fast, and new tags would extend it.
    if (prefix.length <= MAX_CACHED_PREFIX_LENGTH && tags.length === MAX_CHOICES)
      cache.set(key, tags, { noUpdateTTL: true });
    return tags;
  }

  function completeTags({
    sender,
    channel,
    partialInput: input,
    command,
  }: EventOrigin & { partialInput: string; command: string }): string[] {
    const subscriber = getOrCreateSubscriber(deps, sender);
    const team = channel && command.startsWith('team ') ? store.teams.getByChannel(channel) : undefined;
    const isNegativeRule = ({ level }: Rule): boolean => level === 'ignore' || level === 'less';
    const removableRulesByCommand: Record<string, readonly Pick<Rule, 'terms'>[]> = {
      unfollow: subscriber.rules.filter((rule) => !isNegativeRule(rule)),
      unignore: subscriber.rules.filter(isNegativeRule),
      'team drop': team?.topics ?? [],
    };
    // A choice replaces the whole option value, so it includes the preceding list items.
    const prefixOffset = Math.max(input.lastIndexOf(','), input.lastIndexOf(' ')) + 1;
    const prefix = input.slice(prefixOffset).toLowerCase();
    const candidates =
      removableRulesByCommand[command]
        ?.values()
        .map(({ terms }) => formatTerms(terms))
        .filter((label) => label.startsWith(prefix)) ??
      (team ? listCoveredSites(team) : listSubscriberSites(deps, subscriber))
        .values()
        .flatMap((site) => listTagCompletions(site, prefix));
    const names = new Set<string>();
    for (const name of candidates) if (names.add(name).size === MAX_CHOICES) break;
    return [...names].map((name) => input.slice(0, prefixOffset) + name);
  }

  app.autocomplete('tags', completeTags);
  app.autocomplete('tag', completeTags);
  app.autocomplete('zone', ({ partialInput: input }) => completeZone(input));
  app.autocomplete('site', ({ sender, partialInput: input }) => {
    const sites = [
      ...listSubscriberSites(deps, getOrCreateSubscriber(deps, sender)),
      ...listSitesInUse(deps).map(({ site }) => site),
    ];
    return [...new Set(sites)].filter((site) => site.includes(input.toLowerCase()));
  });
}

export function decodeAttachment(bytes: Uint8Array): string {
  try {
    return decodeText(bytes);
  } catch (error) {
    throw toUserError('That file', error);
  }
}

/** Returns the distinct tags in `text`, which is an attached list or table. */
export function parseAttachedTags(text: string): string[] {
  enforceTokenCount(text);
  const tags = parseTagList(Buffer.from(stripMarkup(text)));
  if (tags.length === 0) throw new UserError('I found no tags in that file.');
  enforceRuleCount(tags.length);
  return tags;
}

/**
 * Removes ANSI escapes, Markdown bold and paired HTML tags. An unpaired `<b>` is Stack Exchange's tag syntax, and is
 * preserved.
 */
function stripMarkup(text: string): string {
  return stripVTControlCharacters(text)
    .normalize()
    .replace(/\*\*([^*\n]{1,100})\*\*/g, '$1')
    .replace(/<([a-z]{1,6})>([^<\n]{1,100})<\/\1>/g, '$2');
}
