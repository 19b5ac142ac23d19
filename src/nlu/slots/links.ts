import { parseSite, parseStackExchangeId, type Site } from '../../domain/site.ts';
import { SITES_BY_ALIAS, SITES_BY_PROPER_NAME, SUBJECT_SITES } from '../lexicon/gazetteers.ts';
import { LEXICON } from '../lexicon/lexicon.ts';

// Parsers for references to the Stack Exchange network: URLs and site names.

export type Link =
  | { kind: 'profile' | 'question'; site: Site; id: number }
  | { kind: 'network'; accountId: number }
  | { kind: 'tags'; site: Site; tags: string[] }
  | { kind: 'site'; site: Site };

/** Parses a Stack Exchange URL. Returns undefined if `text` is not one of the forms in `Link`. */
export function parseLink(text: string): Link | undefined {
  const [, hostname = '', path = ''] = /^<?(?:https?:\/\/)?(?:www\.)?([^/?#>\s]+)([^?>\s]*)/i.exec(text.trim()) ?? [];
  const [, section, secondSegment, thirdSegment] = path.toLowerCase().split('/');
  const id = parseStackExchangeId(secondSegment?.split('#')[0]);
  const isProfile = section === 'users' || section === 'u';
  if (hostname.toLowerCase() === 'stackexchange.com')
    return isProfile && id ? { kind: 'network', accountId: id } : undefined;
  const site = /\.(com|net)$/i.test(hostname) ? parseSite(hostname) : undefined;
  if (!site) return undefined;
  if (id && isProfile) return { kind: 'profile', site, id };
  if (id && (section === 'questions' || section === 'q')) return { kind: 'question', site, id };
  const tagSegment = secondSegment === 'tagged' ? thirdSegment : section === 'tags' ? secondSegment : undefined;
  if (tagSegment) return { kind: 'tags', site, tags: parseTagSegment(tagSegment) };
  return section ? undefined : { kind: 'site', site };
}

/** Splits a URL path `segment` on `+`. An unescaped `++`, as in `c++`, is part of a tag. */
function parseTagSegment(segment: string): string[] {
  const decoded = new URLSearchParams(`tags=${segment.replace(/\+\+/g, '%2b%2b')}`).get('tags')!;
  return decoded.toLowerCase().match(/[\p{L}\p{M}\p{N}.#+*_-]+/gu) ?? [];
}

const SITE_SUFFIX = /^(?:stack exchange|stackexchange|se|site)(?: |$)/;

/** Parses the site name at the start of `words`. The name of a site in `subscribedSites` needs no suffix. */
export function parseSiteName(
  words: readonly string[],
  followsPreposition: boolean,
  subscribedSites: readonly Site[],
): { site: Site; wordCount: number } | undefined {
  for (const wordCount of [1, 2]) {
    const name = words.slice(0, wordCount).join('');
    if (Object.hasOwn(SITES_BY_PROPER_NAME, name)) return { site: SITES_BY_PROPER_NAME[name]!, wordCount };
  }
  const [firstWord = '', ...remainingWords] = words;
  const subdomain = /^(.+)\.(?:se|stackexchange)$/.exec(firstWord)?.[1];
  const suffix = SITE_SUFFIX.exec(remainingWords.join(' '))?.[0].trim();
  const name = subdomain ?? firstWord;
  const site = Object.hasOwn(SITES_BY_ALIAS, name) ? SITES_BY_ALIAS[name] : parseSite(name);
  if (!site || LEXICON.has(name)) return undefined;
  if (subdomain) return { site, wordCount: 1 };
  if (suffix && (followsPreposition || suffix.startsWith('stack')))
    return { site, wordCount: 1 + suffix.split(' ').length };
  const isRecognized = SUBJECT_SITES.has(site) || name === 'so' || subscribedSites.includes(site);
  return followsPreposition && isRecognized ? { site, wordCount: 1 } : undefined;
}
