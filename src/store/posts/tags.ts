import type { Site } from '../../domain/site.ts';
import type { Connection } from '../connection.ts';
import { hashKey } from '../hash-key.ts';
import { State } from '../state.ts';
import { splitTags } from './posts.ts';

const MAX_COMPLETIONS = 25;

/** Selects each tag `name` in a rule that applies on `@site`, with the subscriber or team that owns the rule. */
const SELECT_RULE_USAGES = `
  SELECT term.value ->> 'tag' AS name, subscribers.id AS subscriberId, NULL AS teamId
  FROM subscriptions JOIN subscribers ON subscribers.id = subscriber_id, json_each(rules) AS rule,
    json_each(rule.value, '$.terms') AS term
  WHERE subscriptions.site = @site AND coalesce(rule.value ->> 'site', @site) = @site
  UNION ALL
  SELECT term.value ->> 'tag', NULL, team_id FROM team_topics, json_each(terms) AS term WHERE site = @site`;

/** An SQL condition on `questions`: the row has one of the tags in the JSON array `@names`. */
const HAS_ANY_TAG = `EXISTS (SELECT 1 FROM json_each(@names) WHERE instr(' ' || tags || ' ', ' ' || value || ' '))`;

/** The reason to fetch a site's newest synonyms: a new question, or a new question with an unknown tag. */
export type SynonymCheckTrigger = 'question' | 'new-tag';

export interface TagLookup {
  /** The canonical tag for the name, or null if the name is unknown. */
  canonicalName: string | null;
  /** For an unknown name, when the API last reported that no such tag exists. */
  absentAt: number | null;
}

interface RuleUsage {
  name: string;
  subscriberId: string | null;
  teamId: number | null;
}

/** The cache of each site's tags, question totals and synonyms. */
export class Tags {
  readonly #connection: Connection;
  readonly #state: State;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#state = new State(connection);
  }

  lookUpTag(site: Site, name: string): TagLookup {
    const canonicalName = this.#connection
      .sql<string>('SELECT canonical_name FROM tag_names WHERE site = ? AND name = ?')
      .pluck()
      .get(site, name);
    return {
      canonicalName: canonicalName ?? null,
      absentAt: canonicalName === undefined ? this.getAbsentAt(site, name) : null,
    };
  }

  /** Returns the all-time question count of the canonical tag `name`, if it has been fetched. */
  getTotal(site: Site, name: string): number | undefined {
    return this.#connection.sql<number>('SELECT total FROM tags WHERE site = ? AND name = ?').pluck().get(site, name);
  }

  /**
   * Returns the canonical tags whose name or synonym starts with `prefix`: an exact match first, then by question
   * count.
   */
  listCompletions(site: Site, prefix: string): string[] {
    return this.#connection
      .sql<string>(
        `SELECT canonical_name FROM tag_names
           LEFT JOIN tags ON tags.site = tag_names.site AND tags.name = canonical_name
         WHERE tag_names.site = @site AND tag_names.name >= @prefix AND tag_names.name < @prefix || char(0x10ffff)
         GROUP BY canonical_name ORDER BY max(tag_names.name = @prefix) DESC, total DESC, canonical_name
         LIMIT ${MAX_COMPLETIONS}`,
      )
      .pluck()
      .all({ site, prefix: prefix.toLowerCase() });
  }

  /** Returns every tag and synonym, unordered. One JSON array is several times faster to read than one row per name. */
  listTagNames(site: Site): string[] {
    const select = this.#connection.sql<string>('SELECT json_group_array(name) FROM tag_names WHERE site = ?');
    return JSON.parse(select.pluck().get(site)!);
  }

  /** Returns the canonical tags of `names`, in descending order of question count. */
  listCanonicalByUsage(site: Site, names: readonly string[]): string[] {
    return this.#connection
      .sql<string>(
        `SELECT canonical_name FROM tag_names
           LEFT JOIN tags ON tags.site = tag_names.site AND tags.name = canonical_name
         WHERE tag_names.site = ? AND tag_names.name IN (SELECT value FROM json_each(?)) ORDER BY total DESC`,
      )
      .pluck()
      .all(site, JSON.stringify(names));
  }

  countSynonyms(): number {
    return this.#connection.sql<number>('SELECT count(*) FROM tag_names WHERE name != canonical_name').pluck().get()!;
  }

  /**
   * Records `names` that occur on posts as canonical tags. Known synonyms are unchanged, since old posts may still have
   * them.
   */
  recordSeen(site: Site, names: Iterable<string>): void {
    const insert = this.#connection.sql('INSERT OR IGNORE INTO tag_names VALUES (?, ?, ?)');
    for (const name of names) insert.run(site, name, name);
  }

  saveTotal(site: Site, name: string, questionCount: number, fetchedAt: number): void {
    this.#connection.sql('REPLACE INTO tags VALUES (?, ?, ?, ?)').run(site, name, questionCount, fetchedAt);
    this.recordSeen(site, [name]);
  }

  /** Maps `name` and its synonyms to the canonical tag of `targetName`. Returns false if nothing changed. */
  saveSynonym(site: Site, name: string, targetName: string): boolean {
    const storedTarget = this.lookUpTag(site, targetName).canonicalName ?? targetName;
    // If `targetName` is stored as a synonym of `name`, the site has reversed the synonym.
    const target = storedTarget === name ? targetName : storedTarget;
    const previousTarget = this.lookUpTag(site, name).canonicalName;
    if (previousTarget === target || name === target) return false;
    const upsert = this.#connection.sql('REPLACE INTO tag_names VALUES (?, ?, ?)');
    if (previousTarget === name) {
      this.#connection
        .sql('UPDATE tag_names SET canonical_name = ? WHERE site = ? AND canonical_name = ?')
        .run(target, site, name);
    }
    upsert.run(site, name, target);
    upsert.run(site, target, target);
    return true;
  }

  /** Returns `names` with each synonym replaced by its canonical tag, without duplicates. */
  canonicalize(site: Site, names: readonly string[]): string[] {
    return [...new Set(names.map((name) => this.lookUpTag(site, name).canonicalName ?? name))];
  }

  getSynonymCheckTrigger(site: Site): SynonymCheckTrigger | undefined {
    return this.#state.get(buildTriggerKey(site));
  }

  requestSynonymCheck(site: Site, trigger: SynonymCheckTrigger): void {
    const pendingTrigger = this.getSynonymCheckTrigger(site);
    if (pendingTrigger !== trigger && pendingTrigger !== 'new-tag') this.#state.set(buildTriggerKey(site), trigger);
  }

  clearSynonymCheckTrigger(site: Site): void {
    this.#state.delete(buildTriggerKey(site));
  }

  saveReplacement(site: Site, name: string, replacement: string): void {
    this.#connection.sql('REPLACE INTO tag_replacements VALUES (?, ?, ?)').run(site, name, replacement);
  }

  getReplacement(site: Site, name: string): string | undefined {
    const select = 'SELECT replacement FROM tag_replacements WHERE site = ? AND name = ?';
    return this.#connection.sql<string>(select).pluck().get(site, name);
  }

  /** Returns the subscribers and teams with a rule that applies on `site` and contains one of `names`. */
  listRuleUsages(site: Site, names: readonly string[]): RuleUsage[] {
    return this.#connection
      .sql<RuleUsage>(
        `SELECT DISTINCT * FROM (${SELECT_RULE_USAGES}) WHERE name IN (SELECT value FROM json_each(@names))`,
      )
      .all({ site, names: JSON.stringify(names) });
  }

  /**
   * Returns up to `limit` canonical tags in rules that were not verified with the API after `since`, least recent
   * first.
   */
  listUnverifiedRuleTags(site: Site, since: number, limit: number): string[] {
    return this.#connection
      .sql<{ name: string; checkedAt: number | null }>(
        `SELECT name, checked_at AS checkedAt FROM tag_names LEFT JOIN tags USING (site, name)
         WHERE site = @site AND name = canonical_name AND name IN (SELECT name FROM (${SELECT_RULE_USAGES}))`,
      )
      .all({ site })
      .map(({ name, checkedAt }) => ({ name, verifiedAt: Math.max(checkedAt ?? 0, this.getAbsentAt(site, name) ?? 0) }))
      .filter(({ verifiedAt }) => verifiedAt <= since)
      .sort((a, b) => a.verifiedAt - b.verifiedAt)
      .slice(0, limit)
      .map(({ name }) => name);
  }

  /** Returns the fetched questions that have one of the tags `names`, most recently fetched first. */
  listQuestionsTagged(site: Site, names: readonly string[], limit = -1): { id: number; tags: string[] }[] {
    return this.#connection
      .sql<{ id: number; tags: string }>(
        `SELECT id, tags FROM questions INDEXED BY questions_by_check
         WHERE site = @site AND checked_at IS NOT NULL AND NOT deleted AND ${HAS_ANY_TAG}
         ORDER BY checked_at DESC LIMIT @limit`,
      )
      .all({ site, names: JSON.stringify(names), limit })
      .map(({ id, tags }) => ({ id, tags: splitTags(tags) }));
  }

  /** Enqueues for matching the questions that were published since `since` and have one of the tags `names`. */
  requeueQuestions(site: Site, names: readonly string[], since: number): void {
    this.#connection
      .sql(
        `INSERT OR IGNORE INTO matching_queue SELECT site, id FROM questions INDEXED BY questions_by_check
         WHERE site = @site AND checked_at >= @since AND published_at >= @since AND ${HAS_ANY_TAG}`,
      )
      .run({ site, names: JSON.stringify(names), since });
  }

  recordAbsent(site: Site, name: string, absentAt: number): void {
    this.#connection.sql('REPLACE INTO absent_tags VALUES (?, ?, ?)').run(site, hashKey(name), absentAt);
  }

  /** Returns the `names` that were not requested from the API at or after `since`. */
  listWithStaleTotals(site: Site, names: readonly string[], since: number): string[] {
    const selectFreshTotal = this.#connection.sql('SELECT 1 FROM tags WHERE site = ? AND name = ? AND checked_at >= ?');
    return names.filter(
      (name) => !selectFreshTotal.get(site, name, since) && (this.getAbsentAt(site, name) ?? -Infinity) < since,
    );
  }

  /** Returns when the API last reported that the tag `name` does not exist, even if it once did. */
  getAbsentAt(site: Site, name: string): number | null {
    const select = this.#connection.sql<number>('SELECT absent_at FROM absent_tags WHERE site = ? AND name_hash = ?');
    return select.pluck().get(site, hashKey(name)) ?? null;
  }
}

function buildTriggerKey(site: Site): string {
  return `tags.synonymCheck.${site}`;
}
