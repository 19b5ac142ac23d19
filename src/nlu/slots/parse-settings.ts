import type { NotificationSettings } from '../../domain/notification-settings.ts';
import {
  type ClarificationTopic,
  getSettingsChange,
  type Intent,
  listClarificationTopics,
  type ParseContext,
} from '../intent.ts';
import { TAG_GAZETTEER } from '../lexicon/gazetteers.ts';
import type { Clause } from '../syntax/clauses.ts';
import type { Phrase } from '../syntax/phrases.ts';
import { parseDelaySlot, parseDeliverySlot, parsePicksSlot, parseVolumeSlot } from './delivery.ts';
import { parsePauseSlot } from './pause.ts';
import { isQuietRequest, parseQuietSlot } from './quiet-hours.ts';
import {
  DISABLE_CUE,
  hasNegativePolarity,
  NEGATION,
  normalizeNumbers,
  type SlotMatch,
  type SlotParser,
} from './slot-match.ts';
import { parseZoneSlot } from './time-zone.ts';

/** A question about a setting does not change it. */
const INTERROGATIVE =
  /^(?:why(?! not)|what(?! about)|whats|how(?! about)|am i|is (?:my|the|there a(?! way))|are (?:my|the|you)|did|do i|do you(?! mind| think)|does|where|when (?:is|are|do|will))\b/;
/** Matches "until Friday" and "this weekend", but not the recurring "until 7am" or "on weekends". */
const NON_RECURRING_TIME = /\b(?:until|till|til|this|for the|back on)\b(?! \d{1,2}(?::\d\d)? ?(?:am|pm)?$)/;

export interface PreviousClause {
  text: string;
  /** The intent of the clause's last slot match, if any. */
  intent?: Intent;
}

/** Returns the slot matches of `clause`: at most a time zone and one other setting. */
export function parseSettings(clause: Clause, context: ParseContext, previous: PreviousClause): SlotMatch[] {
  if (INTERROGATIVE.test(clause.text)) return [];
  const normalizedText = normalizeNumbers(clause.text);
  const zoneMatch = parseZoneSlot(normalizedText, context);
  const remainder = zoneMatch?.remainder.trim() ?? normalizedText;
  const zonedContext = applyIntentToContext(context, zoneMatch?.intent);
  const parseEllipticalQuietSlot: SlotParser = (text) =>
    parseQuietSlot(text, zonedContext) ?? parseQuietSlot(`${getElidedCue(clause, previous)} ${text}`, zonedContext);
  const scheduleParsers = NON_RECURRING_TIME.test(remainder)
    ? [parsePauseSlot, parseEllipticalQuietSlot]
    : [parseEllipticalQuietSlot, parsePauseSlot];
  for (const parseSlot of [parseDelaySlot, parseVolumeSlot, ...scheduleParsers, parseDeliverySlot, parsePicksSlot]) {
    const match = parseSlot(remainder, zonedContext);
    if (match) return zoneMatch ? [zoneMatch, match] : [match];
  }
  return zoneMatch ? [zoneMatch] : [];
}

/** Applies the settings change of `intent`, so that a zone earlier in a message applies to the times after it. */
export function applyIntentToContext(context: ParseContext, intent: Intent | undefined): ParseContext {
  return { ...context, notificationSettings: { ...context.notificationSettings, ...getSettingsChange(intent) } };
}

/** Returns the cue that a bare time inherits from the previous clause: "quiet 22-7 and on weekends", "never except 9-5". */
function getElidedCue({ conjunction }: Clause, { text, intent }: PreviousClause): string {
  if (conjunction === 'except') return isQuietRequest(text) ? 'only' : 'not';
  const followsQuietSlot = listClarificationTopics(getSettingsChange(intent)).includes('quiet');
  if (!followsQuietSlot || conjunction === 'but' || conjunction === 'start') return '';
  return isQuietRequest(text) ? 'silent' : 'only';
}

/** Past tense, a third-person subject, or a politeness formula. */
const NARRATIVE =
  /\b(?:(?:i|we) (?:was|were)(?! (?:wonder|hop|think)ing)|used to|last (?:week|month|year|night)|yesterday|(?:thanks|thank you|sorry) (?:for|about) (?:the|that|this)|(?:he|she|my (?:boss|colleague|coworker|friend|wife|husband|partner|kids?)) (?:is|are|was|has)|not bad|regret|(?<!i )was|(?:nice|love the|like the) digest)\b/;
/** "Instant is too noisy" does not request instant delivery. */
const EXCESS_COMPLAINT = /\b(?:is|are|feels|seems)(?: \w+)? (?:too|a lot|a bit much)\b/;
const SETTING_VERB =
  /^(?:send|get|gimme|activate|make|set|use|enable|start|resume|pause|switch|turn|change|want|prefer|just|only|try|do|keep)$/;

/**
 * Detects a false positive of the slot parsers, which match keywords only: "I hate the daily digest".
 * Returns the topic to clarify if `clause` may not request `change`. `clausePhrases` is the parse of the whole
 * clause, and `remainderPhrases` is the parse of the text that the slot parser did not consume.
 */
export function findAmbiguousSlot(
  change: Partial<NotificationSettings>,
  clause: string,
  clausePhrases: readonly Phrase[],
  remainderPhrases: readonly Phrase[],
): ClarificationTopic | undefined {
  const [slot] = listClarificationTopics(change);
  if (!slot) return undefined;
  const cues = clausePhrases.flatMap((phrase) => phrase.cues);
  const hasNegativeSentiment = cues.some((cue) => cue === 'hate' || cue === 'dislike' || cue === 'bad');
  // Negative sentiment is consistent with a pause, quiet hours or a disable cue, and contradicts any other change.
  const isContradictory = hasNegativeSentiment && !DISABLE_CUE.test(clause) && slot !== 'pause' && slot !== 'quiet';
  const isNegatedOpinion =
    NEGATION.test(clause) &&
    clausePhrases.some(({ hasCopula }) => hasCopula) &&
    (hasNegativeSentiment || cues.includes('good'));
  const isAmbiguous =
    isContradictory ||
    isNegatedOpinion ||
    ((slot === 'volume' || slot === 'delivery') && remainderPhrases.some(hasUnknownPredicate)) ||
    (slot === 'delivery' && (remainderPhrases.some(isHabitualStatement) || hasAmbiguousNegationScope(clause))) ||
    NARRATIVE.test(clause) ||
    EXCESS_COMPLAINT.test(clause) ||
    hasUnknownVerb(clause);
  return isAmbiguous ? slot : undefined;
}

/** The predicate is out of vocabulary: "I drink 3 a day", "20 a day is crazy". */
function hasUnknownPredicate({ cues, subject, isAmbiguous, hasCopula, topics }: Phrase): boolean {
  return cues.length === 0 && (subject ? isAmbiguous : (hasCopula || isAmbiguous) && topics.length > 0);
}

/** Matches "I use python daily". */
function isHabitualStatement({ subject, topics, cues }: Phrase): boolean {
  return subject === 'i' && topics.length > 0 && cues.every((cue) => cue === 'like');
}

/** The negation may apply to something other than the digest: "no php daily digest", "picks off digest on". */
function hasAmbiguousNegationScope(clause: string): boolean {
  return (
    hasNegativePolarity(clause) && (/ on$/.test(clause) || clause.split(' ').some((word) => TAG_GAZETTEER.has(word)))
  );
}

/** An out-of-vocabulary verb has unknown polarity: "yeet the digest", "hide the digest". */
function hasUnknownVerb(clause: string): boolean {
  const [, verb] = /^(\w+) (?:the|my) (?:\w+ )?(?:digests?|pause|delay|picks)\b/.exec(clause) ?? [];
  return verb !== undefined && !DISABLE_CUE.test(verb) && !SETTING_VERB.test(verb);
}
