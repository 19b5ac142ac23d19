import { LRUCache } from 'lru-cache';
import type { App } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { UserError } from '../core/errors.ts';
import { MINUTE } from '../core/time.ts';
import type { Suggestion } from '../domain/match.ts';
import { type Button, formatCount, type Message } from '../domain/message.ts';
import { parseStackExchangeId, type Site } from '../domain/site.ts';
import { buildQuestionListMessage } from '../matching/messages.ts';
import { findTopTag, suggestQuestions } from '../matching/suggest.ts';
import { parseLink } from '../nlu/slots/links.ts';
import { setPendingAction } from '../preferences/apply-intents.ts';
import { getDefaultSite, getOrCreateSubscriber, listSubscriberSites } from '../preferences/edit.ts';
import { parseOptionalSite, SITE_OPTION } from '../preferences/options.ts';
import { resolveTopics, type TopicIntent } from '../preferences/resolve-topics.ts';
import { normalizeName, parseSiteField, validateTerms } from '../preferences/validate.ts';
import { refreshBacklog } from '../sync/backlog.ts';
import { requireUsableSite } from '../sync/sites.ts';
import type { CommandDeps } from './deps.ts';

const PAGE_SIZE = 5;
const NEXT_PAGE_LABEL = 'Next';
const MAX_CACHED_RESULTS = 50;
const RESULT_TTL_SECONDS = 5 * MINUTE;
const TAG_OPTION = {
  name: 'tag',
  description: 'Only questions with this tag',
  type: 'string',
  autocomplete: true,
} as const;

interface SearchQuery {
  site: Site | undefined;
  tag: string | undefined;
}

export function registerFindCommand(app: App, deps: CommandDeps): void {
  const { store, clock } = deps;
  // Caches each sender's last result, so that pagination neither repeats the scoring nor reorders the list.
  const resultCache = new LRUCache<string, { key: string; createdAt: number; suggestions: Suggestion[] }>({
    max: MAX_CACHED_RESULTS,
  });
  const getCacheKey = ({ site, tag }: SearchQuery): string => `${store.subscribers.getRevision()} ${site} ${tag}`;

  async function rankQuestions(sender: string, query: SearchQuery): Promise<Suggestion[]> {
    const key = getCacheKey(query);
    const subscriber = getOrCreateSubscriber(deps, sender);
    const site = query.site ?? (subscriber.subscriptions.length > 0 ? undefined : getDefaultSite(deps));
    const suggestions = await suggestQuestions(deps, subscriber, { site, tag: query.tag });
    resultCache.set(sender, { key, createdAt: clock.now(), suggestions });
    return suggestions;
  }

  function showPage(
    context: Context,
    suggestions: readonly Suggestion[],
    query: SearchQuery,
    page: number,
  ): Promise<void> {
    const message = buildPage(suggestions, query, page);
    setPendingAction(
      deps,
      context,
      message.buttons?.find(({ label }) => label === NEXT_PAGE_LABEL),
    );
    return context.update(message);
  }

  const description = 'List open, unanswered questions for you';
  app.command({ name: 'find', description, options: [TAG_OPTION, SITE_OPTION], isFreeText: true }, async (context) => {
    const subscriber = getOrCreateSubscriber(deps, context.sender);
    const link = parseLink(context.options.tag ?? '');
    const tagLink = link?.kind === 'tags' && link.tags.length === 1 ? link : undefined;
    const site = parseOptionalSite(context.options.site) ?? tagLink?.site;
    if (site) await requireUsableSite(deps, site);
    const sites = site ? [site] : listSubscriberSites(deps, subscriber);

    const tag = await resolveTagOption(deps, tagLink?.tags[0] ?? context.options.tag ?? '', sites);
    for (const targetSite of sites) {
      await refreshBacklog(deps, targetSite, tag);
      if (!tag) await refreshBacklog(deps, targetSite, await findTopTag(deps, subscriber, targetSite));
    }
    await showPage(context, await rankQuestions(context.sender, { site, tag }), { site, tag }, 1);
  });

  app.button('find', async (context) => {
    const [page, site, tag] = context.args;
    const query = { site: site ? parseSiteField(site) : undefined, tag: tag || undefined };
    const cachedResult = resultCache.get(context.sender);
    const isCacheValid =
      cachedResult?.key === getCacheKey(query) && Math.abs(clock.now() - cachedResult.createdAt) < RESULT_TTL_SECONDS;
    await showPage(
      context,
      isCacheValid ? cachedResult.suggestions : await rankQuestions(context.sender, query),
      query,
      parseStackExchangeId(page) ?? 1,
    );
  });
}

function buildPage(suggestions: readonly Suggestion[], { site, tag }: SearchQuery, page: number): Message {
  const tagSuffix = tag ? [' under ', { code: tag }] : [];
  if (suggestions.length === 0) {
    return {
      text: ['I found no open, unanswered questions for you', tagSuffix, tag ? '.' : '. Try a tag: "find rust".'],
    };
  }
  const pageCount = Math.ceil(suggestions.length / PAGE_SIZE);
  const currentPage = Math.min(page, pageCount);
  const buildPageButtons = (label: string, targetPage: number): Button[] =>
    targetPage < 1 || targetPage > pageCount
      ? []
      : [{ label, action: 'find', args: [String(targetPage), site ?? '', tag ?? ''] }];
  const heading = [
    formatCount(suggestions.length, 'open question'),
    tagSuffix,
    `, best first${pageCount > 1 ? ` (page ${currentPage} of ${pageCount})` : ''}.`,
  ];
  const listMessage = buildQuestionListMessage(
    heading,
    suggestions.slice((currentPage - 1) * PAGE_SIZE, currentPage * PAGE_SIZE),
  );
  return {
    ...listMessage,
    buttons: [...buildPageButtons('Previous', currentPage - 1), ...buildPageButtons(NEXT_PAGE_LABEL, currentPage + 1)],
  };
}

async function resolveTagOption(deps: CommandDeps, input: string, sites: readonly Site[]): Promise<string | undefined> {
  const tag = normalizeName(input.replace(/^\s*\[|\]\s*$/g, '')).replaceAll(' ', '-');
  if (!tag) return undefined;
  validateTerms([{ tag }]);
  const intent = { kind: 'topic', action: 'more', topic: [{ tag }], site: null } satisfies TopicIntent;
  const { unknownTags, synonyms } = await resolveTopics(deps, [intent], sites);
  const similarTags = unknownTags[0]?.suggestions;
  if (!similarTags) return synonyms.get(tag) ?? tag;
  throw new UserError(
    `I found no tag ${tag}.${similarTags.length > 0 ? ` Did you mean ${similarTags.join(', ')}?` : ''}`,
  );
}
