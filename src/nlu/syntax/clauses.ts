import { TIME_PATTERN, WEEKDAY_PATTERN } from '../slots/quiet-hours.ts';
import { DISABLE_CUE, hasNegativePolarity, NEGATION, normalizeNumbers } from '../slots/slot-match.ts';
import { ZONE_AREA_PATTERN } from '../slots/time-zone.ts';
import { type Conjunction, hasKnownTopic, type Phrase } from './phrases.ts';

// Clause segmentation and hedge detection.

export interface Clause {
  /** The relation to the previous clause. */
  conjunction: Conjunction;
  text: string;
  /** True if the clause may not be a literal request. Its intents become clarification requests. */
  isHedged: boolean;
}

const CONJUNCTION_PATTERNS: readonly (readonly [Conjunction, string])[] = [
  ['start', String.raw`[!?…]|\.(?= |\n|$)`],
  [
    'comma',
    String.raw`[,;\n|—()]| - |\b(?:then|so(?= (?:please|pls|i|id|you|just|no|dont|do|stop|send|give|can|could|less|more|fewer|ignore|follow|mute|block|skip|drop|pause|keep)\b))`,
  ],
  ['instead', 'instead of|rather than|in place of'],
  [
    'except',
    'except(?: for)?|apart from|other than|aside from|besides|barring|(?<=\\w )minus|save for|sans(?! serif)|(?<!(?:do|live) )without',
  ],
  ['or', 'n?or'],
  ['and', String.raw`and(?:\/or)?|&|as well as|along with|(?<!c |c plus )plus|(?<=[a-z#+])\/(?=[a-z.])| \/ `],
  ['but', 'but|however|although|though|whereas'],
  [
    'because',
    'because|cause|cuz|coz|since|(?<!soon )as(?= (?:i|im|ive|it|its|they|theyre)\\b(?! (?:are )?(?:come|arrive|appear|happen|posted|asked)))',
  ],
];

/** Has one capture group per conjunction. A conjunction must be a whole word: "drag-and-drop" is one tag. */
const CLAUSE_BOUNDARY = new RegExp(
  CONJUNCTION_PATTERNS.map(([, pattern]) => `((?:(?<![\\w.#+-])|(?=\\W))(?:${pattern})(?:(?![\\w#+-])|(?<=\\W)))`).join(
    '|',
  ),
  'g',
);

/** Applied in order before segmentation. They expand chat spellings and remove separators that end no clause. */
const REWRITE_RULES: readonly (readonly [RegExp, string])[] = [
  [/\bw\/o\b/g, 'without'],
  [/\bw\/ ?|(?<=\w )w(?= \w)/g, 'with '],
  [/(?<=\w )n(?= \w)/g, 'and'],
  [/\b(more|less|fewer) then(?= \d)/g, '$1 than'],
  [/\blemme\b/g, 'let me'],
  [/(?<!\S)(?:ur|yer)(?= (?:\w+ing|so|too|not|an?|the)\b)/g, 'youre'],
  [/(?<!\S)(?:ur|yer)(?= \w)/g, 'your'],
  [/(?<=\bu )r\b|\br(?= u\b)/g, 'are'],
  [/\b(is|are) anything but\b/g, '$1 far from'],
  [/\b(?:nto|dnot|dotn|don t)\b/g, 'dont'],
  [/\bnot gonna lie\b|\bno cap(?= i\b)|\bgive me a break$|(?<!\S)(?:[:;]-?[dp3]|<3)(?!\S)/g, ' '],
  [/\b([ap])\.m\b\.?/g, '$1m'],
  [/\b(more|less|fewer) and \1\b/g, '$1'],
  [/\bmore or less\b|\band so on\b|\bor so\b|\bgo ahead and\b|\band such\b|\band stuff\b/g, ' '],
  [/\b(on unix) (?:and|&) linux\b/g, '$1'],
  [/\bjust (?=not?\b)|\bwait,? no\b/g, ''],
  [/\bthe (?:tag less|less tag)\b/g, 'less tag'],
  [/\b(\d{1,3}|two|three|four|five|six|seven) or (?=\d|three|four|five|six|seven|eight)/g, '$1 to '],
  [/\b(?:(?:that|which) (?:is ?no?t|are ?no?t)|thats not|(?<=anything |everything )not)\b/g, 'except'],
  [/,? but only (?:with|if|when)\b/g, ' with'],
  [/\ban hour and a half\b/g, '90 minutes'],
  [/\b(?:(?:that|which) (?:start|begin)s?|starting|beginning) with ([a-z][\w.#+-]*)/g, '$1*'],
  [/\b(?:(?:that|which) ends?|ending) (?:with|in) ([a-z-][\w.#+-]*)/g, '*$1'],
  [/\bas for\b/g, '.'],
  [/\bsick and tired\b/g, 'sick'],
  [/\band nothing (?:else|more)\b/g, 'only'],
  [/\bnot (?:only|just) ([^,.;\n]{1,60}),? but(?: also)?\b/g, '$1 and'],
  [/\bor (less|fewer)\b(?= *(?:$|[,.;!\n]|a day|per day))/g, 'max'],
  [/\bno(?= (?:i|im|id|dont|just|actually|please|thats|not|stop|send|ignore|follow|keep|give|yeah)\b)/g, ','],
  [/(?<=^|[,.!] ?|(?:actually|yeah|oh|lol) )(?:nah|nope|naw)(?= (?!thanks|thank you)\w)/g, ','],
  [/\b(me(?: know)?) (?:when|if|whenever)\b/g, '$1'],
  [/\bwithout (an? |any )?(answers?|delay|waiting)\b/g, 'with no $2'],
  [/\b(with|tagged|have|has|about) both (\S+) +and\b/g, '$1 $2 +'],
  [/\band (\S+) +(?:together|combined)\b/g, '+ $1'],
  [new RegExp(`\\bbetween (${TIME_PATTERN}) and\\b`, 'g'), 'from $1 to'],
  [new RegExp(`(?<=${TIME_PATTERN}) (?:and|n?or)(?= (?:before|after) )`, 'g'), ''],
  [
    new RegExp(
      `\\b(${WEEKDAY_PATTERN}|nights?)(?:,? (?:and|or|&)|,|/) ?(?=(?:on |at )?(?:${WEEKDAY_PATTERN}|weekends?)\\b)`,
      'g',
    ),
    '$1 ',
  ],
  [new RegExp(String.raw`(?<=\b${ZONE_AREA_PATTERN}(?:/[a-z_-]{1,20})?)/`, 'g'), '='],
  [/(?<=\d|questions|dms|messages) ?\/ ?(?=(?:day|week|hour)\b)/g, ' a '],
];

/** Irony, or a line in Discord's quote markup. Hedges the whole message. */
const IRONY_OR_QUOTATION =
  /(?:^| )\/s\b|[🙄🤡😒🙃🤮]|^ ?>{1,3} |\b(?:yeah,? right|(?:oh|ah) (?:great|good|joy|wonderful|yay)|just what i (?:needed|wanted)|as if i|said no ?one)\b/mu;
/** A message ending that retracts the preceding clauses. */
const RETRACTION =
  /(?:(?<![\w.-]|(?:follow|ignore|more|less) )(?:jk|nvm|never ?mind|kidding|joking|scratch that|(?:wait|actually),? (?:no|nah|dont))|[,?] ?(?:no|nah|nope)(?: thanks| thank you)?)\W*$/;
/** Hedges the clauses up to and including it: "ignore java, oops, I meant javascript". */
const SELF_CORRECTION = /^(?:(?:sorry|oops|whoops|no) )*i meant?\b|\b(?:oops|whoops|sorry|no) i meant?\b/;
/** Distinguishes a request that ends in a question mark from a question such as "no rust today?" */
const POLITE_REQUEST =
  /\b(?:can|could|would|will|may|cant|wont) (?:you|u|i|we)\b|\b(?:(?:how|what) about|any chance|mind|please|pls|plz|possible|any ?way|a way|why not|why dont|maybe|ok|okay|get you to)\b/;
/** A statement whose cues do not express a request: "not getting any rust", "it's been quiet for a week". */
const STATUS_REPORT = new RegExp(
  [
    String.raw`^(?:(?:there is|there are|theres|still|i got|got) (?:no|0|nothing)|still \w+ing)\b`,
    String.raw`\b(?:havent|hasnt|didnt) (?:been|seen?|get|got(?:ten)?|had|received?|come|arrived?|sen[dt])\b(?! enough)`,
    String.raw`\bnot (?:getting|seeing|receiving|working|showing|coming|arriving)\b(?! enough)`,
    String.raw`\bnever (?:shows|comes?|came|arrive[sd]?|appears?)\b`,
    String.raw`\b(?:no|0|nothing)\b.{0,60}\b(?:lately|recently|so far|yet)$|^0 .* (?:today|this week)$`,
    String.raw`\bbeen (?:\w+ )?(?:quiet|silent|busy|away|gone|waiting)\b|^(?:im )?waiting\b|\b(?:is|are|youre|its) down\b`,
  ].join('|'),
);
const HYPOTHETICAL = /\b(?:i might|should i|thinking (?:of|about))\b|^if i\b/;
/** "No less java" may be "no, less java", which has the opposite polarity. */
const AMBIGUOUS_NO = /^no (?:less|fewer|only|mute|block|unignore|unmute|unblock) (?!than)/;

/** Splits `message` at punctuation and conjunctions, and marks the hedged clauses. */
export function splitClauses(message: string): Clause[] {
  const rewritten = REWRITE_RULES.reduce((text, [pattern, replacement]) => text.replace(pattern, replacement), message);
  const clauses: Clause[] = [];
  let conjunction: Conjunction = 'start';
  let startOffset = 0;
  let sentenceStartIndex = 0;
  /** Returns false, and appends nothing, if the clause is empty. */
  const appendClause = (endOffset: number): boolean => {
    const text = rewritten.slice(startOffset, endOffset).trim().replace(/ +/g, ' ');
    if (text) clauses.push({ conjunction, text, isHedged: containsHedge(text) });
    return text !== '';
  };
  for (const match of rewritten.matchAll(CLAUSE_BOUNDARY)) {
    const [boundary] = CONJUNCTION_PATTERNS[match.slice(1).findIndex((group) => group !== undefined)]!;
    // Among adjacent boundaries, as in ", but", a word takes precedence over a comma.
    if (appendClause(match.index) || boundary !== 'comma') conjunction = boundary;
    startOffset = match.index + match[0].length;
    if (boundary !== 'start' && match[0] !== '\n') continue;
    const sentence = clauses.slice(sentenceStartIndex);
    if (match[0] === '?' && !POLITE_REQUEST.test(sentence.map(({ text }) => text).join(' '))) markHedged(sentence);
    sentenceStartIndex = clauses.length;
  }
  appendClause(rewritten.length);
  markHedged(clauses.slice(0, countRetractedClauses(message, clauses)));
  return clauses;
}

function containsHedge(clause: string): boolean {
  return STATUS_REPORT.test(clause) || HYPOTHETICAL.test(clause) || AMBIGUOUS_NO.test(clause);
}

function markHedged(clauses: readonly Clause[]): void {
  for (const clause of clauses) clause.isHedged = true;
}

/** Returns the number of leading `clauses` that irony, a retraction or a self-correction in `message` covers. */
function countRetractedClauses(message: string, clauses: readonly Clause[]): number {
  if (IRONY_OR_QUOTATION.test(message)) return clauses.length;
  const retraction = RETRACTION.exec(message.slice(-40))?.[0];
  if (retraction) return /^[,?]/.test(retraction) ? clauses.length - 1 : clauses.length;
  return clauses.findLastIndex(({ text }) => SELF_CORRECTION.test(text)) + 1;
}

const DURATION_PATTERN = String.raw`(?:an?|\d{1,4}) ?(?:min(?:ute)?s?|h(?:ou)?rs?|h|days?|d|weeks?|months?)`;
const BOUND_PATTERN =
  '(?:max(?:imum)?|at most|no more than|up to|cap(?: at)?|limit(?: to)?|about|around|roughly|only|just)';

/** Self-contained setting expressions. A clause boundary can be inferred on either side of one. */
const SETTING_PATTERNS = {
  volume: String.raw`(?:${BOUND_PATTERN} )?\d{1,6} (?:\w+s )?(?:a|per) day(?: (?:max|tops|at most)(?! \d))?|(?:max|cap) \d{1,6}$`,
  backlog: '(?:no )?backlog digest(?: on| off)?',
  digest: '(?:no (?:more )?)?(?:daily|weekly) digest(?: on$| off)?|no digests?|digest (?:on$|off)',
  instant: '(?<= )instant$',
  picks: 'picks (?:on(?! (?!max|daily|weekly|quiet|no|more|less))|off)',
  quiet: `quiet (?:hours )?(?:off|at night|(?:from )?${TIME_PATTERN} ?(?:-|to) ?${TIME_PATTERN}|(?:on )?(?:weekends|${WEEKDAY_PATTERN}))`,
  pause: `(?:pause|snooze) (?:(?:for )?${DURATION_PATTERN}|(?:until|till) (?:${WEEKDAY_PATTERN}|tomorrow))`,
  delay: `wait ${DURATION_PATTERN}|no delay|only unanswered(?: questions| ones)?`,
  zone: String.raw`time ?zone \S+`,
};
type SettingKind = keyof typeof SETTING_PATTERNS;

const SETTING_KINDS = Object.keys(SETTING_PATTERNS) as SettingKind[];
const SETTING_EXPRESSION = new RegExp(
  String.raw`(?<!\S)(?:${SETTING_KINDS.map((kind) => `(${SETTING_PATTERNS[kind]})`).join('|')})(?!\S)`,
  'g',
);
const RULE_VERB = /^(?:(?:un)?(?:follow|ignore|mute|block)|more|less|fewer)$/;

/**
 * Splits a multi-intent `clause` that has no separators. Otherwise the "no" in "no php max 5 a day" would negate the
 * setting. `parseTopicText` parses the text between setting expressions.
 */
export function splitMultiIntentClause(clause: Clause, parseTopicText: (text: string) => Phrase[]): Clause[] {
  const text = normalizeNumbers(clause.text);
  const settings = [...text.matchAll(SETTING_EXPRESSION)].map((match) => ({
    kind: SETTING_KINDS[match.slice(1).findIndex(Boolean)]!,
    start: match.index,
    end: match.index + match[0].length,
  }));
  if (settings.length === 0) return [clause];
  const boundaries = new Set([0, text.length]);
  const hedgedOffsets = new Set<number>();
  let hasLeadingNegation = false;
  for (let index = 0; index <= settings.length; index += 1) {
    const [previous, next] = [settings[index - 1], settings[index]];
    const [start, end] = [previous?.end ?? 0, next?.start ?? text.length];
    const gapText = text.slice(start, end).trim();
    const phrases = parseTopicText(gapText);
    // In "no stupid daily digest" and "mute stupid daily digest", the cue applies to the setting.
    const mayModifyDigest = next?.kind === 'digest' && (hasNegativePolarity(gapText) || !phrases.every(hasKnownTopic));
    // An unknown word before a bare count may be its bound: "no greater than", "only approx".
    const mayModifyCount = next !== undefined && /\d/.test(text[next.start]!) && !phrases.every(hasKnownTopic);
    if (isIndependentClause(gapText, phrases) && !mayModifyDigest && !mayModifyCount) {
      boundaries.add(start).add(end);
      if (!phrases.every((phrase) => isExplicitRequest(phrase, next?.kind))) hedgedOffsets.add(start);
    } else if (!previous) hasLeadingNegation = NEGATION.test(gapText);
    // "About 3 a day max 5 a day" has two intents; "from daily digest to weekly digest" has one.
    else if (next && (next.kind !== previous.kind || gapText === '')) {
      boundaries.add(NEGATION.test(gapText) || DISABLE_CUE.test(gapText) ? start : end);
      if (hasLeadingNegation) hedgedOffsets.add(start).add(end);
    }
  }
  if (boundaries.size <= 2) return [clause];
  const offsets = [...boundaries].sort((a, b) => a - b);
  return offsets.slice(0, -1).map((start, index) => ({
    conjunction: index === 0 ? clause.conjunction : 'comma',
    text: text.slice(start, offsets[index + 1]).trim(),
    isHedged: clause.isHedged || hedgedOffsets.has(start),
  }));
}

/** Returns true if `text` is a complete topic request, unlike the fragments "I can only handle" and "stop the stupid". */
function isIndependentClause(text: string, phrases: readonly Phrase[]): boolean {
  if (/\b(?:an?|the|my|your)\b|\b(?:to|at|of|in|on|for|with)$/.test(text)) return false;
  return phrases.every(
    (phrase) =>
      phrase.topics.length > 0 &&
      phrase.cues.length > 0 &&
      !phrase.isAmbiguous &&
      !phrase.hasCopula &&
      (hasKnownTopic(phrase) || (!phrase.subject && !phrase.cues.includes('just'))),
  );
}

/** False for "send me rust 5 a day", a possible per-topic count, and for the reason in "no wifi pause for 2 days". */
function isExplicitRequest(phrase: Phrase, nextSetting: SettingKind | undefined): boolean {
  const { cues } = phrase;
  if (cues.every((cue) => cue === 'send' || cue === 'want' || cue === 'receive')) return false;
  if (hasKnownTopic(phrase) || RULE_VERB.test(phrase.firstCueText)) return true;
  return cues.join() === 'no' && nextSetting !== 'pause' && nextSetting !== 'quiet';
}
