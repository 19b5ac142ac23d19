import { chunkArray } from '../../core/collections.ts';
import { yieldToEventLoop } from '../../core/event-loop.ts';
import { DAY } from '../../core/time.ts';
import { matchesWildcard, SearchableQuestion } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import { listCoveredSites, type Team } from '../../domain/team.ts';
import { catchApiError } from '../../stackexchange/api-error.ts';
import { METHODS } from '../../stackexchange/methods.ts';
import { isSiteAllowed } from '../../stackexchange/sites-in-use.ts';
import type { Store } from '../../store/store.ts';
import { refreshBacklog } from '../../sync/backlog.ts';
import { upsertQuestions } from '../../sync/fetched-posts.ts';
import { fetchMissingAnswers } from '../../sync/recheck.ts';
import { runThrottled } from '../../sync/steps.ts';
import type { TeamDeps } from '../deps.ts';
import { Coverage } from '../routing/coverage.ts';
import { resolveAnsweredTickets, syncTickets } from '../tickets/reconcile.ts';

/** Each request returns up to 100 questions. Tag filters beyond this limit are deferred to the next call. */
const MAX_REQUESTS_PER_SITE = 10;
const MAX_TAGS_PER_WILDCARD = 10;
const QUESTIONS_PER_TRANSACTION = 100;

/** Creates tickets for open questions that predate the topics of `team`. Resolves to false if the fetch is incomplete. */
export async function syncTeamBacklog(deps: TeamDeps, team: Team): Promise<boolean> {
  const { settings, store, clock } = deps;
  let isComplete = true;
  for (const site of listCoveredSites(team).filter((site) => isSiteAllowed(settings, site))) {
    await refreshBacklog(deps, site);
    if (!(await fetchUnansweredQuestions(deps, site, buildTagFilters(store, team, site)))) isComplete = false;
    const coverage = new Coverage(team, site);
    const questionIds: number[] = [];
    for (const question of store.teams.tickets.listUnticketed(team.id, site, clock.now() - 2 * DAY)) {
      if (coverage.isCovered(new SearchableQuestion(question))) questionIds.push(question.id);
      await yieldToEventLoop();
    }
    // `syncTickets` needs the answers, to skip the questions that a member has answered.
    await fetchMissingAnswers(deps, site, questionIds, 'command');
    for (const batch of chunkArray(questionIds, QUESTIONS_PER_TRANSACTION)) {
      syncTickets(store, site, batch, clock.now());
      await yieldToEventLoop();
    }
    resolveAnsweredTickets(store, site, clock.now());
  }
  return isComplete;
}

/**
 * Returns the values of the API's `tagged` parameter for the team's topics on `site`; '' means no filter. Wildcards
 * are expanded, because the API does not support them.
 */
function buildTagFilters(store: Store, { topics }: Team, site: Site): string[] {
  const tagFilters = topics.flatMap((topic) => {
    if (topic.level !== 'follow' || topic.site !== site) return [];
    const tags = topic.terms.flatMap((term) => ('tag' in term ? [term.tag] : []));
    const exactTags = tags.filter((tag) => !tag.includes('*'));
    if (exactTags.length > 0) return [exactTags.join(';')];
    const [pattern = '*'] = tags;
    if (pattern === '*') return [''];
    const matchingTags = store.tags.listTagNames(site).filter((name) => matchesWildcard(name, pattern));
    const canonicalTags = new Set(store.tags.listCanonicalByUsage(site, matchingTags));
    return [...canonicalTags].filter((tag) => matchesWildcard(tag, pattern)).slice(0, MAX_TAGS_PER_WILDCARD);
  });
  return [...new Set(tagFilters)];
}

/** Fetches each of `tagFilters` at most once a day. Resolves to false on an API error or at the request limit. */
async function fetchUnansweredQuestions(deps: TeamDeps, site: Site, tagFilters: readonly string[]): Promise<boolean> {
  const { store, api } = deps;
  let requestCount = 0;
  for (const tagFilter of tagFilters) {
    if (requestCount === MAX_REQUESTS_PER_SITE) return false;
    const fetchPage = async (): Promise<void> => {
      requestCount++;
      const params = { sort: 'creation', order: 'desc', tagged: tagFilter || undefined };
      upsertQuestions(store, site, await api.get(METHODS.unansweredQuestions, { site, priority: 'command', params }));
    };
    if (await catchApiError(runThrottled(deps, DAY, `teams.backlog.${site}.${tagFilter}`, fetchPage))) return false;
  }
  return true;
}
