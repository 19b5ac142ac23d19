import { isRuleRemoval, type RuleAction } from '../intent.ts';
import { TAG_GAZETTEER } from '../lexicon/gazetteers.ts';
import type { Cue } from '../lexicon/lexicon.ts';
import { classifyAction, countNegations, getPolarity, isImperative, isRequest } from './phrase-actions.ts';
import { hasKnownTopic, type Phrase } from './phrases.ts';

// Determines the action of a scope from its context: a contrast with the previous scope, a verb complement, or anaphora.

/** A predicate and all the phrases that it applies to. */
export interface PredicateScope {
  /** The phrase that contains the predicate. */
  head: Phrase;
  action: RuleAction | undefined;
  phrases: Phrase[];
}

export function hasTopics(scope: PredicateScope | undefined): boolean {
  return scope?.phrases.some(({ topics }) => topics.length > 0) ?? false;
}

/** Returns true for a verbless phrase that contrasts with the previous scope: "except django". */
export function isException({ conjunction, cues }: Phrase): boolean {
  const isVerbless = cues.every((cue) => cue === 'all' || cue === 'either');
  return isVerbless && (conjunction === 'except' || conjunction === 'but' || conjunction === 'instead');
}

/** Returns true if "not" is the only cue: "not django". */
export function isBareNegation({ cues, firstCueText, isPostfix, subject, isAmbiguous }: Phrase): boolean {
  return cues.length === 1 && firstCueText === 'not' && !isPostfix && !subject && !isAmbiguous;
}

/** Returns the action of the scope that `phrase` starts after `previousScope`. */
export function resolveAction(phrase: Phrase, previousScope: PredicateScope | undefined): RuleAction | undefined {
  const { cues, conjunction, isAmbiguous, hasPlease, subject, topics } = phrase;
  if (isAmbiguous) return 'clarify';
  const antecedent = conjunction === 'start' && !cues.includes('instead') ? undefined : previousScope;
  if (antecedent) {
    if (conjunction === 'instead') return antecedent.action && getReplacedAction(antecedent.action);
    if (isException(phrase) || (isBareNegation(phrase) && antecedent.action && hasTopics(antecedent)))
      return getExceptionAction(phrase, antecedent);
    if (antecedent.action && cues.join() === 'instead') return getPolarity(antecedent.action) < 0 ? 'more' : 'clarify';
  }
  if (conjunction === 'except' || conjunction === 'instead')
    return cues.length === 0 && conjunction === 'except' ? 'ignore' : 'clarify';
  const action = classifyAction(phrase);
  if (isOutOfDomainPhrase(phrase) || isSearchQuery(phrase)) return action && 'clarify';
  return action ?? (hasPlease && topics.length > 0 && !antecedent?.action && !subject ? 'more' : undefined);
}

/** Matches "tell me a joke", "follow your heart" and "that rust question was fun". */
function isOutOfDomainPhrase(phrase: Phrase): boolean {
  const { cues, isOutOfDomain, hasDomainNoun, isPastTense, isPostfix, topics } = phrase;
  if (cues.some((cue) => cue === 'excess' || cue === 'enough' || cue === 'much')) return false;
  // An attributive adjective: "wrong chat", "bad timing".
  if (cues.join() === 'bad' && !isPostfix && !hasDomainNoun && topics.length > 0) return !hasKnownTopic(phrase);
  return (isPastTense && !isImperative(phrase)) || (isOutOfDomain && !hasDomainNoun);
}

/** Cues that are also common in programming questions. */
const PROGRAMMING_VERB = /^(?:add|remove|delete|drop|kill|hide|show|block|stop|start|undo|reset|clear|no)$/;

/** Matches unknown words that end in a gazetteer tag: "remove duplicates python", "add two numbers in java". */
function isSearchQuery({ firstCueText, hasDomainNoun, topics }: Phrase): boolean {
  const words = topics[0]?.topic.flatMap((mention) => ('words' in mention ? mention.words : [])) ?? [];
  const endsWithTag = words.length > 1 && !TAG_GAZETTEER.has(words[0]!) && TAG_GAZETTEER.has(words.at(-1)!);
  return endsWithTag && !hasDomainNoun && PROGRAMMING_VERB.test(firstCueText);
}

/** Returns the action for Y in "X instead of Y", where `action` applies to X. */
function getReplacedAction(action: RuleAction): RuleAction {
  if (action === 'follow') return 'unfollow';
  if (action === 'ignore') return 'unignore';
  return action === 'more' || action === 'only' ? 'less' : 'clarify';
}

/** Returns the action for Y in "X but not Y", "X except Y" and "not X but Y", where `antecedent` is the scope of X. */
function getExceptionAction({ conjunction, cues }: Phrase, antecedent: PredicateScope): RuleAction {
  const { action, head } = antecedent;
  if (action === 'clarify' || (action && isRuleRemoval(action))) return 'clarify';
  if (!hasTopics(antecedent)) {
    if (action && getPolarity(action) < 0) return action === 'ignore' ? 'only' : 'clarify';
    return head.cues.includes('all') || conjunction === 'except' ? 'ignore' : 'clarify';
  }
  if (!action) return conjunction === 'except' ? 'ignore' : 'clarify';
  const isNegated = countNegations(head.cues) > 0;
  if (conjunction === 'but' && cues.length === 0) return isNegated && getPolarity(action) < 0 ? 'more' : 'clarify';
  if (getPolarity(action) > 0) return 'ignore';
  // "Not php, not java" is a list; "ignore php, not java" is a correction.
  return isNegated && conjunction !== 'but' && conjunction !== 'except' ? action : 'unignore';
}

/** Cues whose action can depend on a complement after the topics: "add php and java to my ignore list". */
const COMPLEMENT_TAKING_CUES = new Set<Cue>([
  'move',
  'send',
  'receive',
  'want',
  'keep',
  'remove',
  'drop',
  'not',
  'stop',
  'all',
  'just',
]);
const COMPLEMENT_CUES = new Set<Cue>([
  'follow',
  'ignore',
  'unignore',
  'more',
  'less',
  'only',
  'off',
  'remove',
  'again',
  'feed',
  'rule',
]);

export function acceptsComplement(scope: PredicateScope): boolean {
  return hasTopics(scope) && !scope.head.isPostfix && scope.head.cues.every((cue) => COMPLEMENT_TAKING_CUES.has(cue));
}

/** Returns true if `phrase` is the last list item of `scope` followed by the complement of its verb. */
export function isComplement(phrase: Phrase, scope: PredicateScope): boolean {
  const { conjunction, cues, isPostfix, hasCopula, subject } = phrase;
  const isListItem = conjunction === 'and' || conjunction === 'or' || conjunction === 'comma';
  return (
    acceptsComplement(scope) &&
    isListItem &&
    isPostfix &&
    !hasCopula &&
    !subject &&
    cues.every((cue) => COMPLEMENT_CUES.has(cue))
  );
}

/** Adds `complement` to `scope`, and reclassifies the action from the combined cues. */
export function attachComplement(scope: PredicateScope, complement: Phrase): void {
  const cues = [...scope.head.cues, ...complement.cues];
  // After a comma, the complement may be a separate intent: "send rust, php less often".
  const mayBeSeparate =
    complement.conjunction === 'comma' &&
    cues.some((cue) => cue === 'more' || cue === 'less' || cue === 'off') &&
    scope.head.cues.some((cue) => cue !== 'move');
  scope.head = { ...scope.head, cues, hasSourceList: complement.hasSourceList };
  scope.action =
    scope.head.isAmbiguous || complement.isAmbiguous || mayBeSeparate ? 'clarify' : classifyAction(scope.head);
  scope.phrases.push(complement);
}

/** A phrase without a topic refers to the previous scope ("I hate php, block it"), unless it refers to all questions. */
export function isAnaphoric(phrase: Phrase, { action }: PredicateScope): boolean {
  if (phrase.topics.length > 0 || phrase.sites.length > 0) return false;
  return phrase.hasPronoun || !(action && (phrase.hasDomainNoun || phrase.cues.includes('all')));
}

/** Updates the action of `scope` from `anaphor`, a later phrase that refers to its topics. */
export function applyAnaphor(scope: PredicateScope, anaphor: Phrase): void {
  const newAction = classifyAction(anaphor);
  if (anaphor.cues.includes('retraction') || (anaphor.isConditional && anaphor.conjunction !== 'start'))
    scope.action = 'clarify';
  if (newAction && newAction !== 'clarify' && !anaphor.isAmbiguous)
    scope.action = resolveConflict(scope, newAction, anaphor);
}

/** Selects between two actions on one topic. The precedence is imperative, then request, then opinion. */
function resolveConflict({ action, head }: PredicateScope, newAction: RuleAction, anaphor: Phrase): RuleAction {
  // A bare "stop" or "no" may negate the previous verb instead of its topic: "you ignored rust, stop that".
  if (anaphor.cues.every((cue) => cue === 'stop' || cue === 'no' || cue === 'not' || cue === 'remove')) {
    const hasTransferVerb =
      countNegations(head.cues) === 0 && head.cues.some((cue) => cue === 'send' || cue === 'receive');
    if (action === 'clarify' && !hasTransferVerb && anaphor.firstCueText !== 'no more') return 'clarify';
    if (anaphor.conjunction === 'start' && /^(?:no|no way|never)$/.test(anaphor.firstCueText) && isImperative(head))
      return 'clarify';
  }
  if (!action || action === 'clarify') return newAction;
  if (isImperative(anaphor) && (!isImperative(head) || (isRuleRemoval(action) && countNegations(head.cues) > 0)))
    return newAction;
  // A negated anaphor only limits the first action: "less docker, but don't ignore it".
  if (isRuleRemoval(newAction) && countNegations(anaphor.cues) > 0) return action;
  if (getPolarity(newAction) * getPolarity(action) < 0) return 'clarify';
  if (isRequest(anaphor) && (!isRequest(head) || isRuleRemoval(action))) return newAction;
  const isMoreSpecific =
    isImperative(anaphor) || anaphor.cues.includes('every') || (newAction === 'ignore' && isRequest(anaphor));
  return anaphor.hasPronoun && isMoreSpecific && !isRuleRemoval(newAction) ? newAction : action;
}
