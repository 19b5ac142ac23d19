import { RuleSet, type SearchableQuestion } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import type { Team } from '../../domain/team.ts';

/** Matches questions against one team's topics on one site. */
export class Coverage {
  readonly team: Team;
  readonly site: Site;
  readonly #rules: RuleSet;

  constructor(team: Team, site: Site) {
    this.team = team;
    this.site = site;
    this.#rules = new RuleSet(team.topics, site);
  }

  isCovered(question: SearchableQuestion): boolean {
    return this.#rules.evaluate(question).kind === 'follow';
  }

  /** Returns true if a topic that matches `question` was added at or before `timestamp`. */
  wasCoveredAt(question: SearchableQuestion, timestamp: number): boolean {
    return this.team.topics.some(
      ({ level, site, since, terms }) =>
        level === 'follow' && site === this.site && since <= timestamp && question.matches(terms),
    );
  }
}
