import type { RuleAction } from '../intent.ts';
import type { Cue } from '../lexicon/lexicon.ts';

// Classifies the cues of one phrase as a rule action.

export interface PhraseFeatures {
  /** In text order. */
  cues: readonly Cue[];
  /** With a subject, the phrase may be a statement ("you never send me rust") instead of a request. */
  subject: 'i' | 'you' | null;
  /** True for "php is boring". */
  hasCopula: boolean;
  /** The phrase has a noun such as "questions" or "tags", which shows that it is in domain. */
  hasDomainNoun: boolean;
  hasPronoun: boolean;
  firstCueText: string;
  /** The topics are followed by "from" and the follow list or ignore list. */
  hasSourceList: boolean;
}

/** The cues that can be the head of a phrase, in descending precedence. */
const HEAD_CUES: readonly (readonly [cue: Cue, affirmativeAction: RuleAction, negatedAction: RuleAction])[] = [
  ['excess', 'less', 'less'],
  ['enough', 'ignore', 'more'],
  ['miss', 'more', 'follow'],
  ['unfollow', 'unfollow', 'clarify'],
  ['unignore', 'unignore', 'ignore'],
  ['ignore', 'ignore', 'unignore'],
  ['less', 'less', 'unignore'],
  ['more', 'more', 'ignore'],
  ['follow', 'follow', 'unfollow'],
  ['only', 'only', 'widen'],
  ['forget', 'forget', 'clarify'],
  ['pester', 'less', 'ignore'],
  ['every', 'follow', 'unfollow'],
  ['want', 'more', 'ignore'],
  ['send', 'follow', 'ignore'],
  ['receive', 'clarify', 'ignore'],
  ['like', 'more', 'less'],
  ['hate', 'ignore', 'unignore'],
  ['dislike', 'less', 'unignore'],
  ['bad', 'less', 'unignore'],
  ['mind', 'clarify', 'unignore'],
  ['drop', 'ignore', 'unignore'],
  ['remove', 'unfollow', 'clarify'],
  ['fine', 'unignore', 'less'],
  ['good', 'more', 'less'],
  ['keep', 'unignore', 'ignore'],
  ['again', 'clarify', 'ignore'],
  ['just', 'only', 'widen'],
  ['yes', 'more', 'clarify'],
];

/** Cues that negate the head if they are not the head: "tired of ignoring php", "remove the block on php". */
const POLARITY_SHIFTERS = new Set<Cue>(['hate', 'dislike', 'remove', 'drop', 'mind']);
const IMPERATIVE_CUES = new Set<Cue>([
  'follow',
  'unfollow',
  'ignore',
  'unignore',
  'more',
  'less',
  'only',
  'stop',
  'remove',
  'drop',
  'forget',
]);
/** Cues that are also common in out-of-domain text. */
const GENERIC_CUES = new Set<Cue>([
  'like',
  'dislike',
  'hate',
  'want',
  'good',
  'bad',
  'yes',
  'no',
  'not',
  'much',
  'just',
]);

/** Returns 1 if `action` increases the questions sent on its topic, -1 if it decreases them, and otherwise 0. */
export function getPolarity(action: RuleAction): number {
  if (action === 'clarify' || action === 'forget' || action === 'widen') return 0;
  return action === 'less' || action === 'ignore' || action === 'unfollow' ? -1 : 1;
}

export function isImperative({ cues }: PhraseFeatures): boolean {
  return cues.some((cue) => IMPERATIVE_CUES.has(cue));
}

/** Returns true if `phrase` is an imperative or refers to what the bot sends, as opposed to stating an opinion. */
export function isRequest(phrase: PhraseFeatures): boolean {
  return isImperative(phrase) || phrase.cues.some((cue) => cue === 'send' || cue === 'want' || cue === 'no');
}

/** Returns true if no word is specific to the domain: "I love pizza", "no sir", "give me five". */
export function isGenericPhrase({ cues, hasDomainNoun, firstCueText }: PhraseFeatures): boolean {
  const hasGenericVerb = cues.length === 1 && /^(?:give|gimme|tell me|get me|bring)$/.test(firstCueText);
  return !hasDomainNoun && (hasGenericVerb || cues.every((cue) => GENERIC_CUES.has(cue)));
}

/** Returns 0, 1 or 2. "I don't want no php" and "no, stop" have one negation; "don't stop" has two. */
export function countNegations(cues: readonly Cue[]): number {
  const hasNot = cues.includes('not');
  const hasStop = cues.includes('stop');
  if (hasNot && hasStop) return cues.indexOf('not') < cues.indexOf('stop') ? 2 : 1;
  if (cues.indexOf('not') !== cues.lastIndexOf('not')) return 2;
  const offIndex = cues.indexOf('off');
  const isVerbParticle = cues.slice(0, offIndex).some((cue) => ['ignore', 'less', 'drop', 'remove'].includes(cue));
  if (offIndex >= 0 && !isVerbParticle) return hasNot && cues.indexOf('not') < offIndex ? 2 : 1;
  return hasNot || hasStop || cues.includes('no') ? 1 : 0;
}

/** Returns the action that `phrase` requests, or undefined if its cues request none. */
export function classifyAction(phrase: PhraseFeatures): RuleAction | undefined {
  // In "stop the php spam", "spam" is a noun and not a sentiment cue.
  const cues = phrase.cues.filter((cue, index) => cue !== 'bad' || index === 0 || phrase.hasCopula);
  const hasCue = (cue: Cue): boolean => cues.includes(cue);
  const [head, affirmativeAction, negatedAction] = HEAD_CUES.find(([cue]) => hasCue(cue)) ?? [];
  const shifters = cues.filter((cue) => cue !== head && POLARITY_SHIFTERS.has(cue));
  const negationCount = countNegations(cues) + new Set(shifters).size;
  const isNegated = negationCount % 2 === 1;

  if (!head || !affirmativeAction || !negatedAction) {
    if (negationCount === 0) return hasCue('all') && phrase.hasDomainNoun ? 'follow' : undefined;
    // "Python is not installed" and "cannot find symbol" are error messages.
    if (hasCue('not') && (phrase.hasCopula || /^(?:cant|can ?not|doesnt|wont|couldnt)$/.test(phrase.firstCueText)))
      return 'clarify';
    return isNegated ? (hasCue('much') ? 'less' : 'ignore') : 'unignore';
  }
  // "Don't send too much php" requests less, but "you can't have too much rust" does not.
  if (
    head === 'excess' &&
    hasCue('not') &&
    (phrase.hasCopula || phrase.hasPronoun || /^(?:can|never)/.test(phrase.firstCueText))
  )
    return 'clarify';
  // In "liberate php from my ignore list", the polarity depends on an unknown verb.
  if (phrase.hasSourceList && negationCount === 0 && (head === 'ignore' || head === 'follow') && !hasCue('forget'))
    return 'clarify';
  const isRemoval = head === 'remove' || head === 'drop';
  if (isRemoval && !isNegated && (hasCue('rule') || hasCue('feed'))) return hasCue('rule') ? 'forget' : 'ignore';
  if (hasCue('ignore') && (hasCue('follow') || hasCue('more') || hasCue('less'))) return 'clarify';
  if ((head === 'more' || head === 'less') && (hasCue('drop') || (hasCue('more') && hasCue('less')))) return 'clarify';
  // An imperative is outside the scope of a later negation: "follow rust no questions asked".
  const hasTrailingNegation = cues.slice(cues.indexOf(head)).some((cue) => cue === 'not' || cue === 'no');
  if (hasTrailingNegation && IMPERATIVE_CUES.has(head) && head !== 'more' && head !== 'only') return 'clarify';
  if (hasCue('bad') && head !== 'bad' && head !== 'excess' && head !== 'pester')
    return !isNegated && getPolarity(affirmativeAction) > 0 && head !== 'miss' ? 'less' : 'clarify';
  if (hasCue('forget') && head !== 'forget' && !isNegated) return negatedAction === 'ignore' ? 'forget' : negatedAction;
  if (hasCue('fine') && isNegated && head !== 'fine') return 'clarify';

  const isTransferVerb = head === 'send' || head === 'receive';
  if (hasCue('much') && (isNegated ? negatedAction === 'ignore' : isTransferVerb))
    return isStatement(phrase) && isNegated ? 'clarify' : 'less';
  if ((isTransferVerb || head === 'keep') && isStatement(phrase) && shifters.length === 0) return 'clarify';
  if (head === 'more' && isStatement(phrase) && (hasCue('receive') || hasCue('send'))) return 'clarify';
  if (isNegated) return refineNegatedAction(head, negatedAction, phrase);
  if (negationCount > 0 && (isTransferVerb || head === 'want')) return hasCue('mind') ? 'more' : 'unignore';
  return refineAffirmativeAction(head, affirmativeAction, phrase);
}

/** Matches descriptions that imply no specific action: "I get php questions", "you never send me rust". */
function isStatement({ cues, subject }: PhraseFeatures): boolean {
  if (cues.includes('want') || cues.includes('like') || cues.includes('mind')) return false;
  return subject === 'you' || (subject === 'i' && !cues.includes('stop'));
}

function refineNegatedAction(head: Cue, action: RuleAction, { cues }: PhraseFeatures): RuleAction {
  if (head === 'more' && cues.includes('remove')) return 'unfollow';
  // "I couldn't like it more" and "I don't like it more" have the same cues and opposite polarity.
  if (head === 'more' && cues.includes('like')) return 'clarify';
  const negatesJust = cues.includes('not') && cues.indexOf('not') < cues.indexOf('just');
  return negatesJust && action === 'ignore' ? 'widen' : action;
}

function refineAffirmativeAction(head: Cue, action: RuleAction, { cues, hasCopula }: PhraseFeatures): RuleAction {
  if (head === 'want' || head === 'send' || head === 'receive') {
    if (cues.includes('just')) return 'only';
    if (cues.includes('again')) return 'unignore';
    if (cues.includes('all') || (cues.includes('send') && head === 'want')) return 'follow';
    if (cues.includes('keep')) return 'more';
  }
  if (head === 'enough' && (cues.includes('want') || (hasCopula && cues.includes('just')))) return 'clarify';
  return action;
}
