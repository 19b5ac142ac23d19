import type { ParseContext } from '../intent.ts';
import {
  createClarificationMatch,
  createSettingsMatch,
  hasNegativePolarity,
  NEGATION,
  parseDuration,
  removeMatches,
  type SlotMatch,
} from './slot-match.ts';

// Slot parsers for the settings that control delivery: volume, picks, delivery mode and delay.

/** Indicates that a keyword in the clause belongs to a topic intent: "ignore php immediately", "more real-time". */
const TOPIC_CUE = /\b(?:follow|unfollow|ignore|block|mute|(?<!no )more|less) /;

const COUNTED_NOUN =
  '(?:(?:new |good |instant )?(?:questions?|qs|dms?|messages?|picks?|pings?|alerts?|notifications?|times|of them) )?';
const UPPER_BOUND =
  'max(?:imum)?|at (?:the )?(?:very )?most|cap(?:ped)?|limit(?:ed)?|(?<!it |bump |go )up to|tops|ceiling|under|below|exceed(?:ing)?|stop (?:after|at)|(?:less|fewer) than';
const CAP_CUE = new RegExp(String.raw`\b(?:${UPPER_BOUND})\b`);
const RATE = new RegExp(
  String.raw`(?<![\w.:#+-])(?:(\d{1,6}) ?(?:-|to) ?)?(\d{1,6}) ${COUNTED_NOUN}(?:(?:max(?:imum)?|at most|tops) )?(?:(?:a|an|per|each|every|in (?:a|1|any 1)) (day|week|hour|month)|(daily|weekly|hourly))\b`,
);
const CUE_THEN_COUNT = new RegExp(
  String.raw`\b(?:daily )?(?!(?<!keep it )(?:under|below))(${UPPER_BOUND}|target|aim for|daily goal|more than)(?: (?:it|me|is|at|to|of|per day|a day|should be)){0,3}[ :=]{1,3}(\d{1,6}) ${COUNTED_NOUN}(?:please |thanks )?$`,
);
const COUNT_THEN_CUE = new RegExp(`^(about )?(\\d{1,6}) ${COUNTED_NOUN}(?:${UPPER_BOUND})(?: please)?$`);
/** "One DM a day with everything in it" requests a digest, not a volume. */
const DIGEST_PARAPHRASE = /\b1 (?:dm|message) (?:a|per|each) (?:day|week) (?:with|of|containing|listing)\b/;

/** Parses `target` ("about 8 a day") or `cap` ("max 5 a day"). */
export function parseVolumeSlot(clause: string): SlotMatch | undefined {
  if (DIGEST_PARAPHRASE.test(clause)) return undefined;
  const rate = RATE.exec(clause);
  const match = rate ?? CUE_THEN_COUNT.exec(`${clause} `) ?? COUNT_THEN_CUE.exec(clause);
  if (!match)
    return /\b(?:my|the|no) (?:daily )?(?:cap|limit)\b/.test(clause) ? createClarificationMatch('volume') : undefined;

  if (/\btoo (?:many|much)\b/.test(clause))
    return { intent: { kind: 'volume', direction: 'less', isComplaint: true }, remainder: '' };
  if (/\btoo (?:few|little)\b|\b(?:not|isnt) enough\b/.test(clause))
    return { intent: { kind: 'volume', direction: 'more', isComplaint: true }, remainder: '' };

  const isNegated = NEGATION.test(clause);
  const isLowerBound = isNegated && /\b(?:less|fewer) than\b/.test(clause);
  const isCap = !isLowerBound && (CAP_CUE.test(clause) || (isNegated && /\b(?:more than|over|above)\b/.test(clause)));
  const isStatement = /\b(?:(?<!can |could |may )i (?:get|got|am getting)|im getting|why)\b/.test(clause);
  if ((isNegated && !isCap && !isLowerBound) || isStatement) return createClarificationMatch('volume');

  const remainder = clause.replace(match[0].trim(), ' ').replace(CAP_CUE, ' ');
  const period = rate?.[3] ?? rate?.[4] ?? 'day';
  // The target for a range ("3 to 5 a day") is its midpoint.
  const count = rate?.[1] && !isCap ? Math.round((Number(rate[1]) + Number(rate[2])) / 2) : Number(match[2]);
  if (period.startsWith('week') && !isCap && count >= 7)
    return createSettingsMatch({ target: Math.round(count / 7) }, remainder);
  if (period !== 'day' && period !== 'daily') return createClarificationMatch('volume');
  return createSettingsMatch(isCap || /\bonly\b/.test(clause) ? { cap: count } : { target: count }, remainder);
}

const PICKS = /\b(?:(?:model |your |the |ai )?picks|picking|recommendations|suggestions)\b/;
const FOLLOWS_ONLY =
  /\b(?:only|just)(?: send(?: me)?| want)?(?: my| the)? (?:follows|followed tags|(?:what|tags|things|stuff|questions)(?: that)? i follow)$|^(?:follows|followed tags) only$/;

/** Parses `picks`: "picks off", "only what I follow". */
export function parsePicksSlot(clause: string): SlotMatch | undefined {
  if (FOLLOWS_ONLY.test(clause)) return createSettingsMatch({ picks: false });
  if (!PICKS.test(clause) || /\b(?:more|less|fewer|many|only)\b/.test(clause.replace('no more', 'no')))
    return undefined;
  const remainder = clause.replace(PICKS, ' ');
  if (hasNegativePolarity(clause)) return createSettingsMatch({ picks: false }, remainder);
  const hasEnableCue = /\b(?:on$|turn on|enable|resume|again|back|start)\b/.test(clause);
  return hasEnableCue ? createSettingsMatch({ picks: true }, remainder) : undefined;
}

const DIGEST =
  /\b(?:digests?|summary|summaries|round-?up|recap|batch(?:e[ds]|ing)|(?:batch|bundle) (?:them|it|everything|my|questions|up)|(?:1|a) batch|bundled)\b/;
const WEEKLY =
  /\b(?:weekly|(?:once|1 (?:message|dm|time)) (?:a|per|each) week|(?:every|each|per) (?:week|monday)|(?<!for |in |after )a week)\b/;
const DAILY = /\b(?:daily|(?:once|1 (?:message|dm|time)) (?:a|per|each) day|(?:every|each) (?:day|morning))\b/;
const INSTANT =
  /\b(?:instant(?:ly)?|immediate(?:ly)?|(?:right|straight) away|real[ -]?time|1 (?:by|at a) (?:1|time)|individually|(?:as(?: soon as)?|when) (?:they|theyre|questions)(?: are)? (?:come|arrive|appear|happen|posted|asked)(?: in)?)\b/;
/** "More each day" refers to volume, not to a digest period. */
const VOLUME_PER_PERIOD = /\b(?<!no )(?:more|fewer|less) (?:\w+ )?(?:daily|weekly|(?:each|every|per|a) )/;

/** Parses `delivery` (instant, daily or weekly) or `backlogDigest`. */
export function parseDeliverySlot(clause: string, { notificationSettings }: ParseContext): SlotMatch | undefined {
  const isNegative = hasNegativePolarity(clause);
  const mentionsDigest = DIGEST.test(clause);
  if (/\bbacklog\b/.test(clause) && (isNegative || mentionsDigest || /\b(?:on|enable)\b/.test(clause)))
    return createSettingsMatch({ backlogDigest: !isNegative });
  if (!mentionsDigest && VOLUME_PER_PERIOD.test(clause)) return undefined;

  const period = WEEKLY.test(clause) ? 'weekly' : DAILY.test(clause) ? 'daily' : undefined;
  const remainder = removeMatches(clause, [DIGEST, WEEKLY, DAILY, INSTANT]);
  if (period || (mentionsDigest && (!TOPIC_CUE.test(clause) || /\b(?:the|my) digest/.test(clause)))) {
    if (!isNegative) return createSettingsMatch({ delivery: period ?? 'daily' }, remainder);
    if (!mentionsDigest) return createClarificationMatch('delivery');
    // Unless `delivery` is weekly, "the weekly digest" can only be the backlog digest.
    const isBacklogDigest = period === 'weekly' && notificationSettings.delivery !== 'weekly';
    return createSettingsMatch(isBacklogDigest ? { backlogDigest: false } : { delivery: 'instant' });
  }
  if (!INSTANT.test(clause) || TOPIC_CUE.test(clause)) return undefined;
  if (isNegative) return /^(?:\w+ )?instant\b/.test(clause) ? createSettingsMatch({ delivery: 'daily' }) : undefined;
  return createSettingsMatch(
    { delivery: 'instant', ...(notificationSettings.unansweredAfter ? { unansweredAfter: null } : {}) },
    remainder,
  );
}

const UNANSWERED =
  /\b(?:unanswered|(?:no|0) (?:answers?|repl(?:y|ies))|(?:nobody|no 1|no-1|noone|no body)s?(?: else)? (?:has |have )?(?:answer(?:ed|s)|replie[ds])|(?:not|havent|hasnt|arent|isnt)(?: been| yet)* answered|(?:dont|doesnt) have (?:an|any) answers?)\b/;
const ANSWERED = /(?<!\bi |\bive |\bi have )\banswered\b|\b(?:have|has|with) (?:an )?answers?\b/;
const DELAY_CUE =
  /\b(?:wait(?:ing)?|delay(?:ed)?|hold(?:ing)?(?! (?:off|on|every|all))|head start|older than|(?<!\b(?:is|was) .{1,20})old|give (?:it(?= \d)|others|other people|people))\b/;
/** Distinguishes a request from a statement such as "nobody answered my question". */
const REQUEST_CUE =
  /\b(?:only|just|send|show|give|want|prefer|wait|after|if|when|unless|until|please|filter|skip|stop|off|dont|that|which)\b|^unanswered(?: questions| ones)?$/;

/** Parses `unansweredAfter`: "only if still unanswered after 2 hours", "no delay". */
export function parseDelaySlot(clause: string): SlotMatch | undefined {
  const duration = parseDuration(clause);
  const seconds = duration?.seconds ?? 0;

  if (UNANSWERED.test(clause)) {
    if (!duration && !REQUEST_CUE.test(clause)) return createClarificationMatch('delay');
    const remainder = (duration?.remainder ?? clause).replace(UNANSWERED, ' ');
    if (!hasNegativePolarity(remainder)) {
      const lacksDuration = !duration && /\bafter\b/.test(clause);
      return lacksDuration ? createClarificationMatch('delay') : createDelayMatch(seconds, remainder);
    }
    if (/\b(?:unless|until)\b/.test(remainder)) return createDelayMatch(seconds);
    // No setting expresses "don't send unanswered questions".
    const isUnsupported = NEGATION.test(remainder) && !/\b(?:only|just|wait|delay|filter)\b/.test(remainder);
    return isUnsupported ? createClarificationMatch('delay') : createDelayMatch(null);
  }
  if (ANSWERED.test(clause)) {
    if (/\b(?:even|too|also|include|as well|whether|regardless|(?:care|matter) if)\b/.test(clause))
      return createDelayMatch(null);
    const excludesAnswered = hasNegativePolarity(clause) || /\b(?:ignore|hide|exclude)\b/.test(clause);
    return excludesAnswered ? createDelayMatch(seconds) : undefined;
  }
  if (!DELAY_CUE.test(clause) || TOPIC_CUE.test(clause)) return undefined;
  if (hasNegativePolarity(clause))
    return /(?<!no |cant )\bwait|delay/.test(clause) ? createDelayMatch(null) : undefined;
  return duration && !/^wait a (?:min|sec)/.test(clause) ? createDelayMatch(seconds) : undefined;
}

function createDelayMatch(seconds: number | null, remainder = ''): SlotMatch {
  return createSettingsMatch({ unansweredAfter: seconds }, remainder);
}
