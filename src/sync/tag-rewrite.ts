import { MAX_QUESTION_AGE } from '../domain/match.ts';
import type { Rule } from '../domain/rules.ts';
import type { Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { getRuleKey } from '../domain/subscriber.ts';
import type { Store } from '../store/store.ts';
import { getTrustedTime } from './clock.ts';
import type { SyncDeps } from './deps.ts';

const REWRITE_COUNT_KEY = 'tags.rewriteCount';

/** Increases whenever `rewriteSynonyms` changes a rule. Matching that began before that used outdated rules. */
export function getRuleRewriteCount(store: Store): number {
  return store.state.get<number>(REWRITE_COUNT_KEY) ?? 0;
}

/**
 * Replaces each of `names`, which are synonyms on `site`, with its canonical tag in rules, team topics and fetched
 * questions. Then enqueues the new questions with that tag, since the old rules did not match them.
 */
export function rewriteSynonyms(deps: SyncDeps, site: Site, names: readonly string[]): void {
  const { store } = deps;
  if (names.length === 0) return;
  store.transaction(() => {
    const usages = store.tags.listRuleUsages(site, names);
    if (usages.length === 0) return;
    const synonyms = new Set(usages.map(({ name }) => name));
    for (const id of new Set(usages.flatMap(({ subscriberId }) => subscriberId ?? []))) {
      const subscriber = store.subscribers.get(id)!;
      const rules = canonicalizeRules(store, subscriber.rules, synonyms, listSubscribedSites(subscriber));
      store.subscribers.save({ ...subscriber, rules });
    }
    for (const id of new Set(usages.flatMap(({ teamId }) => teamId ?? []))) {
      store.teams.setTopics(id, canonicalizeRules(store, store.teams.get(id)!.topics, synonyms, []));
    }
    for (const { id, tags } of store.tags.listQuestionsTagged(site, [...synonyms])) {
      store.posts.setTags(site, id, store.tags.canonicalize(site, tags));
    }
    store.tags.requeueQuestions(
      site,
      store.tags.canonicalize(site, [...synonyms]),
      getTrustedTime(deps) - MAX_QUESTION_AGE,
    );
    store.state.set(REWRITE_COUNT_KEY, getRuleRewriteCount(store) + 1);
  });
}

export function listSubscribedSites({ subscriptions }: Subscriber): Site[] {
  return subscriptions.map(({ site }) => site);
}

export function listRuleTags({ terms }: Rule): string[] {
  return terms.flatMap((term) => ('tag' in term ? term.tag : []));
}

/** Rewrites the `rules` that name one of `synonyms`. If two rules then have the same key, the later one is kept. */
function canonicalizeRules<RuleType extends Rule>(
  store: Store,
  rules: readonly RuleType[],
  synonyms: ReadonlySet<string>,
  sites: readonly Site[],
): RuleType[] {
  const rewrittenRules = rules.flatMap((rule) =>
    !listRuleTags(rule).some((tag) => synonyms.has(tag))
      ? [rule]
      : canonicalizeRule(store, rule, rule.site === null ? sites : [rule.site]),
  );
  return [...new Map(rewrittenRules.map((rule) => [getRuleKey(rule), rule])).values()];
}

/** Returns one rule for each of `sites` if its tags have different canonical names on them. */
function canonicalizeRule<RuleType extends Rule>(store: Store, rule: RuleType, sites: readonly Site[]): RuleType[] {
  const tags = listRuleTags(rule);
  const variants = sites
    // The rule matches nothing on a site that lacks one of its tags.
    .filter((site) => sites.length === 1 || tags.every((tag) => store.tags.lookUpTag(site, tag).absentAt === null))
    .map((site) => {
      const terms = rule.terms.map((term) =>
        'tag' in term ? { tag: store.tags.lookUpTag(site, term.tag).canonicalName ?? term.tag } : term,
      );
      return { ...rule, site, terms: [...new Map(terms.map((term) => [JSON.stringify(term), term])).values()] };
    });
  const distinctCount = new Set(variants.map(({ terms }) => JSON.stringify(terms))).size;
  return distinctCount > 1 ? variants : [{ ...rule, terms: variants[0]?.terms ?? rule.terms }];
}
