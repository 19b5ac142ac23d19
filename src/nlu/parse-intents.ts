import { getSettingsChange, type Intent, type ParseContext, type Topic, toClarification } from './intent.ts';
import { TAG_GAZETTEER } from './lexicon/gazetteers.ts';
import { LEXICON } from './lexicon/lexicon.ts';
import { isSubscribeCommand, mergeIntents } from './merge-intents.ts';
import { parseCommand, parseProfileCommand } from './slots/parse-command.ts';
import { applyIntentToContext, findAmbiguousSlot, type PreviousClause, parseSettings } from './slots/parse-settings.ts';
import { type Clause, splitClauses, splitMultiIntentClause } from './syntax/clauses.ts';
import { EntityMasker, maskListItems } from './syntax/entity-masker.ts';
import { countNegations, isImperative } from './syntax/phrase-actions.ts';
import { isKnownTopic, type Phrase, parsePhrases } from './syntax/phrases.ts';
import { resolveIntents } from './syntax/scope.ts';
import { isException } from './syntax/scope-actions.ts';
import { correctCommandTypos, tokenizeMessage } from './syntax/tokens.ts';

/** Longer clauses are parsed only for topics, which bounds the cost of the setting and command patterns. */
const MAX_SLOT_CLAUSE_LENGTH = 200;
/** Clauses after this many are parsed only for topics. */
const MAX_SLOT_CLAUSES = 50;
/** After a topic, any single word but these is the next tag of a list. */
const RESERVED_WORD = /^(?:status|pause|resume|daily|weekly|instant|instantly|immediately)$/;
/** A rule verb and one tag, which may contain a setting keyword (`suspend`, `dojo-dnd`). Excludes "ignore weekends". */
const SINGLE_TAG_RULE = /^(?:(?:un)?(?:follow|ignore)|more|less) (?!\w+(?:days|ends)$|answered$|list$)[^ \p{Co}]+$/u;
/** Settings that can suppress questions on all topics. */
const SUPPRESSING_SETTINGS = ['pausedUntil', 'quietHours', 'quietDays', 'picks'];

/**
 * Parses a free-text `message`. It never throws; ambiguous input yields a clarification request.
 *
 *     parseIntents('more rust, max 5 a day', context); // a topic intent and a settings intent
 */
export function parseIntents(message: string, context: ParseContext): Intent[] {
  return parseMaskedMessage(maskMessage(message), context);
}

/** A message whose URLs, quoted keywords and list items have been replaced with placeholders. */
export interface MaskedMessage {
  text: string;
  masker: EntityMasker;
}

/** The first stage of `parseIntents`. It is cheap, so callers can enforce limits on its result before parsing. */
export function maskMessage(message: string): MaskedMessage {
  const masker = new EntityMasker();
  return { text: maskListItems(masker.mask(message), masker), masker };
}

/** The second stage of `parseIntents`. */
export function parseMaskedMessage({ text, masker }: MaskedMessage, context: ParseContext): Intent[] {
  const parser = new MessageParser(masker, context);
  for (const [index, clause] of splitClauses(text).entries()) parser.addClause(clause, index < MAX_SLOT_CLAUSES);
  return mergeIntents(parser.finish());
}

/** Parses each clause as the first of these that matches: a URL, a command, a setting, or topic phrases. */
class MessageParser {
  readonly #masker: EntityMasker;
  readonly #intents: Intent[] = [];
  #context: ParseContext;
  /** Consecutive topic phrases. They are resolved together, because a scope can span clauses. */
  #pendingPhrases: Phrase[] = [];
  #previousClause: PreviousClause = { text: '' };

  constructor(masker: EntityMasker, context: ParseContext) {
    this.#masker = masker;
    this.#context = context;
  }

  /** If `allowsSlots` is false, `clause` is parsed only for topics. */
  addClause(clause: Clause, allowsSlots: boolean): void {
    // Fast path for the items of a long list, each of which is a single placeholder.
    const entity = this.#masker.getEntity(clause.text);
    if (entity?.kind === 'terms') {
      this.#addPhrases(clause, parsePhrases([{ ...entity, role: 'terms' }], clause.conjunction));
      return;
    }
    const segments =
      allowsSlots && isSlotCandidate(clause)
        ? splitMultiIntentClause(clause, (text) => this.#parsePhrases({ text, conjunction: 'start', isHedged: false }))
        : [clause];
    for (const segment of segments) this.#addSegment(segment, allowsSlots);
  }

  /** Returns the intents of all added clauses, in text order. */
  finish(): Intent[] {
    this.#flushPhrases();
    return this.#intents;
  }

  #addSegment(clause: Clause, allowsSlots: boolean): void {
    const isListItem =
      this.#followsTopic(clause) && /^[^ \p{Co}]+$/u.test(clause.text) && !RESERVED_WORD.test(clause.text);
    if (allowsSlots && !isListItem && isSlotCandidate(clause)) {
      const corrected = { ...clause, text: correctCommandTypos(clause.text) };
      if (this.#tryParseUrl(corrected) || this.#tryParseCommand(corrected) || this.#tryParseSettings(corrected)) return;
    }
    this.#addPhrases(clause, this.#parsePhrases(clause));
  }

  #addPhrases({ text }: Clause, phrases: readonly Phrase[]): void {
    this.#previousClause = { text };
    for (const phrase of phrases) {
      // Settings apply to all topics, so "pause everything except rust" is neither a pause nor a rule.
      const lastIntent = this.#pendingPhrases.length === 0 ? this.#intents.at(-1) : undefined;
      if (lastIntent && !isSubscribeCommand(lastIntent) && isException(phrase) && phrase.topics.length > 0) {
        this.#intents.splice(-1, 1, toClarification(lastIntent));
        phrase.isAmbiguous = true;
      }
      this.#pendingPhrases.push(phrase);
    }
  }

  #flushPhrases(): void {
    for (const intent of resolveIntents(this.#pendingPhrases)) this.#intents.push(intent);
    this.#pendingPhrases = [];
  }

  #addIntent(parsedIntent: Intent, isHedged = false): void {
    const intent = isHedged ? toClarification(parsedIntent) : parsedIntent;
    this.#flushPhrases();
    this.#intents.push(intent);
    this.#context = applyIntentToContext(this.#context, intent);
  }

  /** Adds a `clarify` intent for each known topic in `phrases`, because a setting cannot be limited to a topic. */
  #addTopicClarifications(phrases: readonly Phrase[]): void {
    for (const { topic: compoundTopic, site = null } of phrases.flatMap(({ topics }) => topics)) {
      const knownTopics = compoundTopic
        .flatMap((mention): Topic[] =>
          'words' in mention ? mention.words.map((word) => [{ words: [word] }]) : [[mention]],
        )
        .filter(isKnownTopic);
      for (const topic of knownTopics) this.#addIntent({ kind: 'topic', action: 'clarify', topic, site });
    }
  }

  #followsTopic({ conjunction }: Clause): boolean {
    return conjunction !== 'start' && (this.#pendingPhrases.at(-1)?.topics.length ?? 0) > 0;
  }

  #isMessageStart(): boolean {
    return this.#intents.length + this.#pendingPhrases.length === 0;
  }

  #parsePhrases(clause: Clause): Phrase[] {
    const tokens = tokenizeMessage(clause.text, this.#followsTopic(clause), this.#masker, this.#context.sites);
    const phrases = parsePhrases(tokens, clause.conjunction);
    if (clause.isHedged) for (const phrase of phrases) phrase.isAmbiguous ||= phrase.cues.length > 0;
    return phrases;
  }

  #tryParseUrl(clause: Clause): boolean {
    const entity = clause.text
      .split(' ')
      .map((word) => this.#masker.getEntity(word))
      .find((candidate) => candidate?.kind === 'profile' || candidate?.kind === 'question');
    if (!entity || !('url' in entity)) return false;
    if (entity.kind === 'question') {
      this.#addIntent({ kind: 'command', command: 'why', options: { link: entity.url } });
      return true;
    }
    const imperatives = this.#parsePhrases(clause).filter(
      (phrase) => isImperative(phrase) && phrase.topics.length > 0 && !phrase.isOutOfDomain,
    );
    const intent = parseProfileCommand(clause.text, entity.url);
    this.#addIntent(intent, clause.isHedged);
    if (isSubscribeCommand(intent)) this.#pendingPhrases.push(...imperatives);
    return true;
  }

  #tryParseCommand({ text, isHedged }: Clause): boolean {
    const intent = parseCommand(text, this.#masker, this.#context.sites);
    if (!intent) return false;
    // After a topic, "stop" and "no" refer to that topic.
    const mayReferToTopic = intent.kind !== 'command' || /^(?:undo|(?:un)?subscribe)$/.test(intent.command);
    if (mayReferToTopic && this.#pendingPhrases.some(({ topics }) => topics.length > 0)) return false;
    // A bare number is a profile id only at the start of the message.
    if (/^\d+$/.test(text) && !this.#isMessageStart()) return false;
    this.#addIntent(intent, isHedged);
    return true;
  }

  #tryParseSettings(clause: Clause): boolean {
    if (clause.conjunction === 'because' && !this.#isMessageStart()) return false;
    const matches = parseSettings(clause, this.#context, this.#previousClause);
    const lastMatch = matches.at(-1);
    if (!lastMatch) return false;
    const change = getSettingsChange(lastMatch.intent);
    const clausePhrases = this.#parsePhrases(clause);
    const remainderPhrases = this.#parsePhrases({ ...clause, text: lastMatch.remainder });
    const ambiguousSlot = findAmbiguousSlot(change, clause.text, clausePhrases, remainderPhrases);
    if (ambiguousSlot) {
      this.#addTopicClarifications(clausePhrases);
      this.#addIntent({ kind: 'clarification', about: ambiguousSlot, isStatement: true });
      return true;
    }

    const topicPhrases = remainderPhrases.filter(
      ({ topics, cues, isOutOfDomain }) => topics.length > 0 && cues.length > 0 && !isOutOfDomain,
    );
    const isSuppressing = SUPPRESSING_SETTINGS.some((name) => name in change);
    if (isSuppressing && topicPhrases.length > 0) {
      // "Resume php" is a topic intent. "Pause php" and "no java on weekends" must not suppress all topics.
      if (change.pausedUntil === null || 'picks' in change) return false;
      this.#addIntent({ kind: 'clarification', about: 'pausedUntil' in change ? 'pause' : 'quiet' });
      return true;
    }
    const topicRequests = topicPhrases.filter(isTopicRequest);
    this.#pendingPhrases.push(...topicRequests);
    if (topicRequests.length === 0) this.#addTopicClarifications(clausePhrases);
    // In "only serde 5 a day", the unknown word may be a tag.
    const [, word] = /^only ([a-z][\w.#+-]*) \d/.exec(clause.text) ?? [];
    if (word && 'cap' in change && !LEXICON.has(word) && !TAG_GAZETTEER.has(word))
      this.#addIntent({ kind: 'topic', action: 'clarify', topic: [{ words: [word] }], site: null });

    const isRejectedAlternative =
      clause.conjunction === 'instead' || (this.#previousClause.intent && /^not /.test(clause.text) && !isSuppressing);
    if (!isRejectedAlternative) for (const { intent } of matches) this.#addIntent(intent, clause.isHedged);
    this.#previousClause = { text: clause.text, intent: lastMatch.intent };
    return true;
  }
}

function isSlotCandidate({ text }: Clause): boolean {
  return text.length <= MAX_SLOT_CLAUSE_LENGTH && !SINGLE_TAG_RULE.test(text);
}

/** In a settings clause, true for "follow rust max 5 a day" but false for "I can only handle 5 a day". */
function isTopicRequest(phrase: Phrase): boolean {
  const { cues, hasDomainNoun } = phrase;
  return (isImperative(phrase) || (hasDomainNoun && countNegations(cues) === 0)) && !cues.includes('only');
}
