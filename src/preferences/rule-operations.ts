import { UserError } from '../core/errors.ts';
import type { Button } from '../domain/message.ts';
import { formatTerms, LEVELS, type Level, type Rule, type Term } from '../domain/rules.ts';
import type { Site } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { getTermsKey } from '../domain/subscriber.ts';
import { isRuleRemoval, RULE_REMOVALS, type RuleAction } from '../nlu/intent.ts';
import { getPolarity } from '../nlu/syntax/phrase-actions.ts';
import { upsertSubscription } from './edit.ts';
import { normalizeTerm, parseSiteField, validateTerms } from './validate.ts';

/** A rule action on resolved terms. A null `site` means all sites. */
export interface RuleOperation {
  action: Exclude<RuleAction, 'clarify'>;
  terms: readonly Term[];
  site: Site | null;
}

/** Determines the first subscription of a subscriber who has none. */
interface EnrollmentOptions {
  defaultSite: Site;
  /**
   * True if the subscriber is not stored yet. Their first rule then subscribes them even if it is `less` or `ignore`;
   * anyone else, such as a team member, needs a positive rule.
   */
  isNewSubscriber: boolean;
}

export const RULE_BUTTON_ACTION = 'rule';
/** Discord's 100-character `custom_id`, minus the action name and the owner tag. */
const MAX_BUTTON_ARGS_LENGTH = 85;

/** Returns one button that applies the operation, or none if its arguments exceed `MAX_BUTTON_ARGS_LENGTH`. */
export function buildOperationButtons({ action, terms, site }: RuleOperation, label?: string): Button[] {
  const args = [action, site ?? '', ...terms.map((term) => formatTerms([term]))];
  if (args.join('|').length > MAX_BUTTON_ARGS_LENGTH) return [];
  const defaultLabel = `${action[0]!.toUpperCase()}${action.slice(1)} ${formatTerms(terms)}`;
  return [{ label: label ?? defaultLabel, action: RULE_BUTTON_ACTION, args }];
}

export function parseRuleOperation([action, site, ...labels]: readonly string[]): RuleOperation {
  if (![...LEVELS, ...Object.keys(RULE_REMOVALS)].includes(action!))
    throw new UserError('That button names no rule action, so nothing changed.');
  const terms = labels.map((label) => normalizeTerm(parseTermLabel(label)));
  validateTerms(terms);
  return { action: action as RuleOperation['action'], site: site ? parseSiteField(site) : null, terms };
}

/** Parses one term in the format of `formatTerms`. */
export function parseTermLabel(label: string): Term {
  return /^".+"$/.test(label) ? { keyword: label.slice(1, -1) } : { tag: label };
}

/** Returns `subscriber` with `operations` applied in order. */
export function applyRuleOperations(
  subscriber: Subscriber,
  operations: readonly RuleOperation[],
  enrollmentOptions: EnrollmentOptions,
): Subscriber {
  if (operations.length === 0) return subscriber;
  const enrolled = operations.reduce(
    (current, operation) => enrollSubscriber(current, operation, enrollmentOptions),
    subscriber,
  );
  const sites = enrolled.subscriptions.map(({ site }) => site);
  // A new `only` rule replaces the earlier ones in its scope.
  const sitesWithNewAllowlist = new Set(operations.filter(({ action }) => action === 'only').map(({ site }) => site));
  const rulesByTermsKey = new Map<string, Rule[]>();
  for (const rule of subscriber.rules) {
    if (rule.level === 'only' && (sitesWithNewAllowlist.has(null) || sitesWithNewAllowlist.has(rule.site))) continue;
    rulesByTermsKey.getOrInsert(getTermsKey(rule), []).push(rule);
  }
  const lastOperations = new Map<string, RuleOperation>();
  for (const operation of operations) {
    const key = getTermsKey(operation);
    const lastOperation = lastOperations.get(key);
    if (lastOperation?.action === operation.action && lastOperation.site === operation.site) continue;
    lastOperations.set(key, operation);
    rulesByTermsKey.set(key, applyOperation(rulesByTermsKey.get(key) ?? [], operation, sites));
  }
  return { ...enrolled, rules: [...rulesByTermsKey.values()].flat() };
}

/** Adds the subscription that an operation implies. After `unsubscribe`, only `follow` reactivates the subscriber. */
function enrollSubscriber(
  subscriber: Subscriber,
  { action, site }: RuleOperation,
  { defaultSite, isNewSubscriber }: EnrollmentOptions,
): Subscriber {
  if (isRuleRemoval(action)) return subscriber;
  const { subscriptions, active } = subscriber;
  const isPositive = getPolarity(action) > 0;
  if (subscriptions.length === 0)
    return isPositive || (isNewSubscriber && (site ?? defaultSite) === defaultSite)
      ? upsertSubscription(subscriber, site ?? defaultSite)
      : subscriber;
  const updated =
    site && isPositive && !subscriptions.some((subscription) => subscription.site === site)
      ? upsertSubscription(subscriber, site)
      : subscriber;
  return { ...updated, active: active || action === 'follow' };
}

/**
 * Applies an operation to the `rules` of one topic. An unscoped rule that is replaced on one site is split into rules
 * for the other `sites`.
 */
function applyOperation(
  rules: readonly Rule[],
  { action, terms, site }: RuleOperation,
  sites: readonly Site[],
): Rule[] {
  if (site && rules.some((rule) => rule.level === action && rule.site === null)) return [...rules];
  const remainingRules = rules.flatMap((rule) => {
    if (!isLevelReplaced(action, rule.level)) return [rule];
    if (site === null || rule.site === site) return [];
    return rule.site
      ? [rule]
      : sites.filter((otherSite) => otherSite !== site).map((otherSite) => ({ ...rule, site: otherSite }));
  });
  return isRuleRemoval(action) ? remainingRules : [...remainingRules, { level: action, terms, site }];
}

function isLevelReplaced(action: RuleOperation['action'], level: Level): boolean {
  if (isRuleRemoval(action)) return (RULE_REMOVALS[action] as readonly Level[]).includes(level);
  if (action === 'only') return level === 'only' || level === 'ignore';
  return level !== 'only' || action === 'ignore';
}
