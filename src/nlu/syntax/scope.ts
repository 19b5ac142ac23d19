import type { Site } from '../../domain/site.ts';
import { type Intent, isRuleRemoval } from '../intent.ts';
import type { Cue } from '../lexicon/lexicon.ts';
import { countNegations, getPolarity, isGenericPhrase, isImperative, isRequest } from './phrase-actions.ts';
import type { Phrase } from './phrases.ts';
import {
  acceptsComplement,
  applyAnaphor,
  attachComplement,
  hasTopics,
  isAnaphoric,
  isBareNegation,
  isComplement,
  isException,
  type PredicateScope,
  resolveAction,
} from './scope-actions.ts';

/** Resolves the scope of each predicate, negation and site in consecutive `phrases`, and returns their intents. */
export function resolveIntents(phrases: readonly Phrase[]): Intent[] {
  const scopes = groupByPredicate(phrases);
  // One domain-specific phrase makes all of them in domain: "follow rust but not tokio".
  const isLowConfidence = phrases.every(isGenericPhrase);
  let defaultSites: Site[] = [];
  return scopes.flatMap((scope, index) => {
    if (hasTopics(scope)) return buildTopicIntents(scope, defaultSites, isLowConfidence);
    const sites = scope.phrases.flatMap((phrase) => phrase.sites);
    const nextHead = scopes[index + 1]?.head;
    const hasException = nextHead !== undefined && isException(nextHead);
    if (!scope.action || hasException) defaultSites = sites;
    return hasException || nextHead?.conjunction === 'or' ? [] : buildTopiclessIntents(scope, sites);
  });
}

function groupByPredicate(phrases: readonly Phrase[]): PredicateScope[] {
  const scopes: PredicateScope[] = [];
  let isInReasonClause = false;
  let hasPendingNegation = false;
  for (const phrase of phrases) {
    const { conjunction } = phrase;
    const scope = scopes.at(-1);
    // A reason ("…because I moved to kotlin") has no intent of its own.
    isInReasonClause =
      conjunction === 'because' ? hasTopics(scope) : isInReasonClause && ['and', 'or', 'none'].includes(conjunction);
    hasPendingNegation &&= conjunction === 'comma' || conjunction === 'none';
    if (isInReasonClause || isEmptyPhrase(phrase)) continue;
    // A negation without a verb may apply to a later one: "don't, whatever happens, send php".
    if (hasPendingNegation && hasBareVerb(phrase)) phrase.isAmbiguous = true;
    hasPendingNegation ||= isDetachedNegation(phrase);
    if (scope && inheritsNegation(phrase, scope.head)) phrase.cues.unshift('not');
    // In "anything except php and java is fine", the predicate applies to "anything".
    const extendsException = scope && isException(scope.head) && conjunction === 'and' && phrase.isPostfix;
    if (scope && isComplement(phrase, scope)) attachComplement(scope, phrase);
    else if (scope && (extendsException || continuesList(phrase, scope))) scope.phrases.push(phrase);
    else if (scope && hasTopics(scope) && isAnaphoric(phrase, scope)) applyAnaphor(scope, phrase);
    else scopes.push(startScope(phrase, scopes));
  }
  return scopes;
}

function isEmptyPhrase({ cues, topics, sites, isAmbiguous }: Phrase): boolean {
  return cues.length + topics.length + sites.length === 0 && !isAmbiguous;
}

/** Returns true if the phrase has a cue, but neither a subject nor a negation. */
function hasBareVerb({ cues, subject }: Phrase): boolean {
  return cues.length > 0 && !subject && countNegations(cues) === 0;
}

function isDetachedNegation({ cues, topics, firstCueText, isAmbiguous }: Phrase): boolean {
  return cues.length === 1 && topics.length === 0 && /^(?:dont|do not|never)$/.test(firstCueText) && !isAmbiguous;
}

/** A negation extends over coordinated verbs: "don't ignore or mute rust", "stop following rust and sending go". */
function inheritsNegation(phrase: Phrase, previousHead: Phrase): boolean {
  const { conjunction, firstCueText } = phrase;
  const isCoordinated = conjunction === 'or' || (conjunction === 'and' && /^(?!\w*thing)\w+ing\b/.test(firstCueText));
  return isCoordinated && hasBareVerb(phrase) && countNegations(previousHead.cues) === 1;
}

function continuesList(phrase: Phrase, scope: PredicateScope): boolean {
  const { conjunction, cues, hasDomainNoun } = phrase;
  const { head, action } = scope;
  if (!['comma', 'and', 'or'].includes(conjunction) || phrase.subject || phrase.hasCopula || phrase.isAmbiguous)
    return false;
  if ((phrase.isOutOfDomain || phrase.hasPronoun) && !hasDomainNoun) return false;
  if (cues.some((cue) => cue !== 'all' && cue !== 'again' && cue !== 'either')) return false;
  // "Less php, rust please" and "not java, kotlin" may each be one list or two intents.
  if (conjunction === 'comma') {
    if (phrase.hasPlease && action && getPolarity(action) < 0 && scope.phrases.length === 1) return false;
    if (isBareNegation(head) && head.conjunction === 'start') return false;
  }
  if (head.isPostfix) return phrase.topics.length === 0;
  return hasTopics(scope) || (isImperative(head) && !head.cues.includes('stop') && !head.hasDomainNoun);
}

/** Returns the scope that `phrase` starts. It may revise, split or absorb the last of `scopes`. */
function startScope(phrase: Phrase, scopes: PredicateScope[]): PredicateScope {
  const { conjunction, cues } = phrase;
  const previousScope = scopes.at(-1);
  const antecedent = hasTopics(previousScope) && conjunction !== 'start' ? previousScope : undefined;
  // A contrast implies a preference for its first topic: "python but not django", "rust over go".
  const isContrast =
    phrase.topics.length > 0 &&
    (isBareNegation(phrase) || (isException(phrase) && conjunction === 'instead' && !phrase.isAmbiguous));
  if (antecedent && isContrast && !antecedent.head.subject) antecedent.action ??= 'more';
  const scope = { head: phrase, phrases: [phrase], action: resolveAction(phrase, previousScope) };
  if (!antecedent) return scope;
  // In "python no django", "no" could apply to either topic.
  if (conjunction === 'none' && cues.length === 0 && antecedent.head.isPostfix && antecedent.head.firstCueText === 'no')
    antecedent.action = 'clarify';
  // No rule can express "ignore java, unless it is about spring".
  if (phrase.isConditional && cues.length === 0) antecedent.action &&= 'clarify';
  if (!phrase.isPostfix || conjunction === 'none' || conjunction === 'but') return scope;
  if (!antecedent.action) {
    // In "php, perl and java are boring", the predicate applies to the whole list.
    scope.phrases = [...antecedent.phrases, phrase];
    scopes.pop();
  } else if (conjunction !== 'comma' && acceptsComplement(antecedent)) {
    // In "I want php and java to be blocked", the last words may be the complement of the first verb.
    antecedent.action = 'clarify';
  } else if (conjunction !== 'comma' && antecedent.phrases.length > 1) {
    // In "more rust, php and java are boring", php could belong to either scope.
    scopes.push({ head: phrase, phrases: antecedent.phrases.splice(1), action: 'clarify' });
  }
  return scope;
}

/** Returns one intent per topic and site. A site applies to the list before it: "follow c# and .net on stackoverflow". */
function buildTopicIntents(
  { phrases, action = 'clarify' }: PredicateScope,
  defaultSites: readonly Site[],
  isLowConfidence: boolean,
): Intent[] {
  const intentsByPhrase: Intent[][] = [];
  let activeSites = phrases[0]!.sites.length > 0 && phrases.length > 1 ? phrases[0]!.sites : defaultSites;
  let isInSiteList = false;
  for (const { topics, sites } of phrases.toReversed()) {
    if (sites.length > 0) activeSites = isInSiteList ? [...new Set([...sites, ...activeSites])] : sites;
    isInSiteList = topics.length === 0 && sites.length > 0;
    const targetSites = activeSites.length > 0 ? activeSites : [null];
    intentsByPhrase.push(
      topics.flatMap(({ topic, site: topicSite }) =>
        (topicSite ? [topicSite] : targetSites).map(
          (site): Intent => ({ kind: 'topic', action, topic, site, isLowConfidence }),
        ),
      ),
    );
  }
  return intentsByPhrase.reverse().flat();
}

/** A scope without topics applies to the whole of `sites`, or to all questions if `sites` is empty. */
function buildTopiclessIntents({ head, action }: PredicateScope, sites: readonly Site[]): Intent[] {
  if (!action || action === 'clarify' || head.isPastTense) return [];
  const hasCue = (...cues: Cue[]): boolean => cues.some((cue) => head.cues.includes(cue));
  const isUniversal = hasCue('all', 'every');

  if (sites.length > 0) {
    const isUnlink = (action === 'ignore' || action === 'unfollow') && isRequest(head);
    if (!isUnlink && action !== 'follow') return [];
    return sites.map((site) =>
      isUniversal && !isUnlink
        ? { kind: 'topic', action, topic: [{ tag: '*' }], site }
        : { kind: 'command', command: isUnlink ? 'unlink' : 'subscribe', options: { site } },
    );
  }

  const hasQuantifier =
    hasCue('more', 'less', 'excess', 'enough', 'pester') || (hasCue('much') && (head.hasDomainNoun || hasCue('send')));
  if (hasQuantifier && !hasCue('follow', 'unfollow', 'ignore') && (action === 'more' || action === 'less')) {
    if (hasCue('like') && !head.hasDomainNoun) return [];
    return [{ kind: 'volume', direction: action, isComplaint: !hasCue('more', 'less') }];
  }
  if (isRuleRemoval(action)) {
    const appliesToAllRules = action === 'forget' ? isUniversal || hasCue('rule') : isUniversal && isImperative(head);
    if (action === 'widen' || appliesToAllRules) return [{ kind: 'clear', action }];
  }
  if (isUniversal && hasCue('send') && getPolarity(action) > 0) return [{ kind: 'clear', action: 'widen' }];
  const isStopRequest =
    action === 'ignore' && (isImperative(head) || hasCue('send', 'enough', 'pester') || head.hasDomainNoun);
  return isStopRequest && !head.hasPronoun ? [{ kind: 'clarification', about: 'stop' }] : [];
}
