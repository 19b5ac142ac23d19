import type { Site } from '../../domain/site.ts';
import type { Mention, Topic } from '../intent.ts';
import { TAG_GAZETTEER } from '../lexicon/gazetteers.ts';
import { type Cue, isCue, STOP_WORDS } from '../lexicon/lexicon.ts';
import { classifyAction, getPolarity, isImperative, type PhraseFeatures } from './phrase-actions.ts';
import { getTokenText, type Token } from './tokens.ts';

/** The relation of a clause to the previous one. `start` begins a sentence. */
export type Conjunction = 'start' | 'comma' | 'and' | 'or' | 'but' | 'except' | 'instead' | 'because';

/** Topics and the cues that apply to them: "no more php", "rust is great", or the list item "go". */
export interface Phrase extends PhraseFeatures {
  /** `none` if the phrase follows another in the same clause, as "less php" does in "more rust less php". */
  conjunction: Conjunction | 'none';
  cues: Cue[];
  topics: { topic: Topic; site?: Site }[];
  sites: Site[];
  /** The cues follow the topics. */
  isPostfix: boolean;
  hasPlease: boolean;
  /** The phrase has a hedge, a condition or an unknown word that could change its polarity. */
  isAmbiguous: boolean;
  isConditional: boolean;
  isPastTense: boolean;
  /** The topic has a determiner ("a break", "the weather"), so it is probably not a tag. */
  isOutOfDomain: boolean;
}

const SENTIMENT_CUES = new Set<Cue>(['good', 'bad', 'fine']);
/** Cues that can be the predicate of a preceding topic. */
const PREDICATE_CUES = new Set<Cue>([...SENTIMENT_CUES, 'yes', 'no']);
/** Cues that have positive polarity after a topic. */
const POSITIVE_POSTFIX_CUES = new Set<Cue>(['only', 'instead', 'yes', 'more']);
const REMOVAL_CUES = new Set<Cue>(['unfollow', 'unignore']);
/** Cues that never start a phrase. */
const MODIFIER_CUES = new Set<Cue>(['again', 'either', 'much', 'instead', 'rule', 'feed']);

/** Chunks the `tokens` of one clause into phrases. The first phrase has the clause's `conjunction`. */
export function parsePhrases(tokens: readonly Token[], conjunction: Conjunction): Phrase[] {
  const chunker = new PhraseChunker(conjunction);
  const lastTopicIndex = tokens.findLastIndex(isTopicToken);
  let previous: Token | undefined;
  for (const [index, token] of tokens.entries()) {
    chunker.addToken(token, previous, index < lastTopicIndex);
    // A determiner applies across stop words: "my earlier request".
    if (previous?.role !== 'determiner' || token.role !== 'filler' || !STOP_WORDS.has(token.text)) previous = token;
  }
  return chunker.phrases;
}

/** Returns true if `topic` has a gazetteer word, or an explicit tag or keyword. */
export function isKnownTopic(topic: Topic): boolean {
  return topic.some((mention) => !('words' in mention) || mention.words.some((word) => TAG_GAZETTEER.has(word)));
}

export function hasKnownTopic({ topics }: Phrase): boolean {
  return topics.some(({ topic }) => isKnownTopic(topic));
}

function createPhrase(conjunction: Phrase['conjunction']): Phrase {
  return {
    conjunction,
    cues: [],
    topics: [],
    sites: [],
    firstCueText: '',
    subject: null,
    isAmbiguous: false,
    isConditional: false,
    isOutOfDomain: false,
    isPastTense: false,
    isPostfix: false,
    hasCopula: false,
    hasDomainNoun: false,
    hasPlease: false,
    hasPronoun: false,
    hasSourceList: false,
  };
}

function isTopicToken(token: Token | undefined): boolean {
  return token?.role === 'word' || token?.role === 'terms';
}

/** Returns true if the phrase has several topics or topic words with no separator between them. */
function hasTopicSequence({ topics }: Phrase): boolean {
  const lastMention = topics.at(-1)?.topic.at(-1);
  return topics.length > 1 || (lastMention !== undefined && 'words' in lastMention && lastMention.words.length > 1);
}

/** The last word of a negative sequence may start a positive phrase instead: "no php rust please". */
function isNegativeSequence(phrase: Phrase): boolean {
  return !phrase.isPostfix && hasTopicSequence(phrase) && getPolarity(classifyAction(phrase) ?? 'clarify') < 0;
}

/** "Send me the rust" refers to a tag; "I love the sun" and "send me a joke" do not. */
function isOutOfDomainObject(previous: Token | undefined, cues: readonly Cue[]): boolean {
  if (previous?.role !== 'determiner' && previous?.role !== 'pronoun') return false;
  return !/^(?:the|these|those|both)$/.test(previous.text) || cues.every((cue) => cue === 'like' || cue === 'want');
}

class PhraseChunker {
  readonly phrases: Phrase[];
  #phrase: Phrase;
  /** The next mention is added to the last topic: "python with pandas". */
  #isCombining = false;
  /** The next word is a keyword instead of a tag: "mentioning homework". */
  #expectsKeyword = false;
  /** "To" or a determiner has occurred since the last topic. */
  #hasDestinationMarker = false;
  /** "From" has occurred since the last topic. */
  #hasSourceMarker = false;

  constructor(conjunction: Conjunction) {
    this.#phrase = createPhrase(conjunction);
    this.phrases = [this.#phrase];
  }

  addToken(token: Token, previous: Token | undefined, precedesTopic: boolean): void {
    const phrase = this.#phrase;
    const hasTopic = phrase.topics.length > 0;
    this.#hasDestinationMarker ||= hasTopic && (token.role === 'determiner' || getTokenText(token) === 'to');
    this.#hasSourceMarker ||= hasTopic && getTokenText(token) === 'from';
    switch (token.role) {
      case 'site':
        phrase.sites.push(token.site);
        break;
      case 'terms':
        this.#addTopic(token.terms, previous, token.site);
        break;
      case 'word':
        this.#addWord(token.text, previous);
        break;
      case 'subject':
      case 'you':
        this.#addSubject(token.role === 'you' ? 'you' : 'i', precedesTopic);
        break;
      case 'pronoun':
        if (hasTopic && phrase.cues.length > 0 && /^(it|they)/.test(token.text)) this.#startPhrase('none');
        this.#phrase.hasPronoun = true;
        break;
      case 'than':
      case 'to':
      case 'with':
        if (hasTopic && precedesTopic) this.#addPreposition(token.role);
        break;
      case 'keyword':
        this.#expectsKeyword = true;
        this.#isCombining = hasTopic;
        break;
      case 'hedge':
      case 'condition':
        phrase.isAmbiguous = true;
        phrase.isConditional ||= token.role === 'condition';
        break;
      case 'copula':
        phrase.hasCopula = true;
        phrase.isPastTense ||= (hasTopic || phrase.subject === 'i') && /^(?:was|were)$/.test(token.text);
        break;
      case 'noun':
        phrase.hasDomainNoun = true;
        break;
      case 'please':
        phrase.hasPlease = true;
        // "Ignore" and "unfollow" commonly take a space-separated list, so their sequences are not ambiguous.
        phrase.isAmbiguous ||=
          !phrase.cues.some((cue) => cue === 'ignore' || cue === 'unfollow') && isNegativeSequence(phrase);
        break;
      default:
        if (isCue(token.role)) this.#addCue(token.role, token.text, precedesTopic);
    }
  }

  #startPhrase(conjunction: Phrase['conjunction']): void {
    this.#phrase = { ...createPhrase(conjunction), isAmbiguous: this.#phrase.isAmbiguous };
    this.phrases.push(this.#phrase);
    this.#isCombining = false;
  }

  #addSubject(subject: 'i' | 'you', precedesTopic: boolean): void {
    const { topics, cues } = this.#phrase;
    // A negation before an embedded subject has ambiguous scope: "it's not that I like php".
    if (topics.length === 0 && cues.includes('not') && subject === 'i') this.#phrase.isAmbiguous = true;
    // Words before a subject are an adjunct ("Monday mornings I…") or a fronted topic ("php I hate").
    if (topics.length > 0 && cues.length > 0) this.#startPhrase('none');
    else if (precedesTopic) this.#phrase.topics = [];
    if (this.#phrase.cues.length === 0) this.#phrase.subject ??= subject;
  }

  #addPreposition(role: 'than' | 'to' | 'with'): void {
    const { cues } = this.#phrase;
    if (cues.includes('swap')) {
      this.#phrase.cues = ['remove'];
      this.#startPhrase('none');
      this.#phrase.cues.push('follow');
    } else if (role === 'than' || (role === 'to' && cues.includes('more'))) this.#startPhrase('instead');
    else this.#isCombining = role === 'with';
  }

  /** Handles a `cue` between two topics, which may belong to the next phrase. */
  #splitBeforeCue(cue: Cue): void {
    const phrase = this.#phrase;
    const isPredicate = phrase.hasCopula || (PREDICATE_CUES.has(cue) && phrase.cues.length === 0);
    const hasPredicate = phrase.isPostfix && phrase.cues.some((previousCue) => previousCue !== 'not');
    if (hasPredicate || (!isPredicate && phrase.cues.length > 0)) this.#startPhrase('none');
    else if (!isPredicate) {
      // An unknown word before the verb could reverse its polarity: "I dread getting php".
      phrase.topics = [];
      phrase.isAmbiguous = true;
    }
  }

  #addCue(cue: Cue, text: string, precedesTopic: boolean): void {
    if (this.#phrase.topics.length > 0 && precedesTopic && !MODIFIER_CUES.has(cue)) this.#splitBeforeCue(cue);
    const phrase = this.#phrase;
    const hasTopic = phrase.topics.length > 0;
    // At the start of a sentence, "good" and "okay" are discourse markers.
    if ((cue === 'good' || cue === 'fine') && !hasTopic && !phrase.hasCopula && !phrase.subject) return;
    // "Ignore php rust is fine" has an unmarked sentence boundary within the topic sequence.
    phrase.isAmbiguous ||=
      SENTIMENT_CUES.has(cue) && !phrase.isPostfix && phrase.cues.length > 0 && hasTopicSequence(phrase);
    phrase.isAmbiguous ||= POSITIVE_POSTFIX_CUES.has(cue) && isNegativeSequence(phrase);
    // Conflicting cues: "follow rust unsubscribe".
    phrase.isAmbiguous ||= hasTopic && phrase.firstCueText === 'follow' && REMOVAL_CUES.has(cue);
    // Stacked negations: "stop not sending rust".
    phrase.isAmbiguous ||= text === 'not' && phrase.cues.at(-1) === 'stop';
    phrase.hasSourceList ||= this.#hasSourceMarker && hasTopic && (cue === 'ignore' || cue === 'follow');
    if (phrase.cues.length === 0) {
      phrase.isPostfix = hasTopic;
      phrase.isOutOfDomain &&= !(cue === 'like' && phrase.subject === 'i');
      phrase.firstCueText = text;
    }
    if (phrase.cues.at(-1) !== cue || text === 'not') phrase.cues.push(cue);
  }

  #addWord(word: string, previous: Token | undefined): void {
    const mention = previous?.role === 'word' ? this.#phrase.topics.at(-1)?.topic.at(-1) : undefined;
    const isNumber = /^[\d.]+$/.test(word);
    // An unknown participle could reverse the polarity: "I want php destroyed".
    if (mention && /^\w{3,}ed$/.test(word) && this.#phrase.cues.includes('want')) this.#phrase.isAmbiguous = true;
    if (mention && 'keyword' in mention) mention.keyword += ` ${word}`;
    else if (mention && 'words' in mention) mention.words.push(isNumber ? `${mention.words.pop()}-${word}` : word);
    else if (isNumber) this.#phrase.isAmbiguous = true;
    else this.#addTopic([this.#expectsKeyword ? { keyword: word } : { words: [word] }], previous);
  }

  #addTopic(mentions: Mention[], previous: Token | undefined, site?: Site): void {
    if (this.#phrase.isPostfix && !this.#isCombining) this.#startPhrase('none');
    const phrase = this.#phrase;
    const lastTopic = phrase.topics.at(-1)?.topic;
    const isUnknownWord = 'words' in mentions[0]!;
    if (lastTopic && this.#isCombining) lastTopic.push(...mentions);
    else if (!lastTopic || isTopicToken(previous) || !isUnknownWord) phrase.topics.push({ topic: [...mentions], site });
    // Other unknown words after the topic are skipped, unless they are a predicate or a destination that could
    // reverse the polarity: "more php is torture", "add php to my naughty list".
    else if (phrase.hasCopula || (!isImperative(phrase) && this.#hasDestinationMarker)) phrase.isAmbiguous = true;
    if (!lastTopic && isUnknownWord) phrase.isOutOfDomain = isOutOfDomainObject(previous, phrase.cues);
    this.#isCombining = false;
    this.#expectsKeyword = false;
    this.#hasDestinationMarker = false;
    this.#hasSourceMarker = false;
  }
}
