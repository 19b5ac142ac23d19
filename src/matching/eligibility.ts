import { MAX_QUESTION_AGE } from '../domain/match.ts';
import { getQuestionState, type Question } from '../domain/post.ts';
import { isWildcard, type Rule, RuleSet, SearchableQuestion } from '../domain/rules.ts';
import type { Expert } from '../domain/scoring.ts';
import type { Site } from '../domain/site.ts';
import type { SiteSubscription, Subscriber } from '../domain/subscriber.ts';
import type { Store } from '../store/store.ts';

const MIN_PICK_VOTE_SCORE = -1;
const ODDS_MULTIPLIERS = { more: 4, less: 1 / 4 };

/** A subscription with its indexed rules and its scorer input. */
export interface CompiledSubscription {
  subscription: SiteSubscription;
  rules: RuleSet;
  expert: Expert;
}

/** The per-question inputs of `checkEligibility`, computed once for all subscribers. */
interface Candidate {
  question: Question;
  searchableQuestion: SearchableQuestion;
  answererIds: readonly (number | null)[];
}

export type ExclusionReason =
  'closed' | 'locked' | 'deleted' | 'own' | 'answered' | 'not-allowlisted' | 'downvoted' | 'accepted';

/** The result of the hard filters and rules for one question and one subscription, before scoring. */
export type Eligibility =
  | { kind: 'ineligible'; exclusionReason: ExclusionReason }
  | { kind: 'ignore'; rule: Rule }
  | { kind: 'follow'; rule: Rule }
  | { kind: 'model'; boosts: readonly Rule[] };

export function compileSubscription({ rules }: Subscriber, subscription: SiteSubscription): CompiledSubscription {
  const { site, profileId } = subscription;
  const interests: string[] = [];
  for (const { level, site: ruleSite, terms } of rules) {
    // A tag in a conjunction of terms is not an interest by itself.
    if (terms.length > 1 || level === 'ignore' || level === 'less' || (ruleSite ?? site) !== site) continue;
    const term = terms[0]!;
    if ('tag' in term && !isWildcard(term.tag)) interests.push(term.tag);
  }
  return { subscription, rules: new RuleSet(rules, site), expert: { profileId, interests } };
}

export function createCandidate(question: Question, answererIds: readonly (number | null)[]): Candidate {
  return { question, searchableQuestion: new SearchableQuestion(question), answererIds };
}

export function loadCandidate(store: Store, site: Site, question: Question): Candidate {
  return createCandidate(question, store.candidates.listAnswererIds(site, question.id));
}

/** Applies the hard filters and `rules`. Call it before showing a question to any user. */
export function checkEligibility(
  { question, searchableQuestion, answererIds }: Candidate,
  { profileId }: SiteSubscription,
  rules: RuleSet,
): Eligibility {
  const state = getQuestionState(question);
  if (state !== 'open' && state !== 'accepted') return { kind: 'ineligible', exclusionReason: state };
  if (profileId !== null) {
    if (question.ownerId === profileId) return { kind: 'ineligible', exclusionReason: 'own' };
    if (answererIds.includes(profileId)) return { kind: 'ineligible', exclusionReason: 'answered' };
  }
  const ruleResult = rules.evaluate(searchableQuestion);
  if (ruleResult.kind === 'not-allowlisted') return { kind: 'ineligible', exclusionReason: 'not-allowlisted' };
  if (ruleResult.kind !== 'model') return ruleResult;
  if (state === 'accepted') return { kind: 'ineligible', exclusionReason: 'accepted' };
  return question.score < MIN_PICK_VOTE_SCORE ? { kind: 'ineligible', exclusionReason: 'downvoted' } : ruleResult;
}

export function isRecent({ publishedAt }: Question, now: number): boolean {
  return now - publishedAt <= MAX_QUESTION_AGE;
}

/** Scales the odds of `probability` by the `more` and `less` rules in `boosts`. Each level applies at most once. */
export function applyBoosts(probability: number, boosts: readonly Rule[]): number {
  if (boosts.length === 0) return probability;
  const getMultiplier = (level: 'more' | 'less'): number =>
    boosts.some((rule) => rule.level === level) ? ODDS_MULTIPLIERS[level] : 1;
  const oddsRatio = getMultiplier('more') * getMultiplier('less');
  return (probability * oddsRatio) / (1 + probability * (oddsRatio - 1));
}
