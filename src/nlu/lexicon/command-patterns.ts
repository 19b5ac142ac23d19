import type { Intent } from '../intent.ts';

// Paraphrases of the commands. A pattern must match a whole clause, after `COURTESY_WORDS` are removed.

const LEADING_FILLER =
  'hi|hey|hello|ok|okay|oh|oops|whoops|um|well|so|now|actually|sorry|please|pls|plz|kindly|just|bot|stackowl|wait|lets|gdpr:';
const REQUEST_PREFIX =
  '(?:can|could|would|will|may) (?:you|u|i)|(?:i want|i need|id like|i would like|i wish)(?: you)?(?: to)?|i wanna';
const TRAILING_FILLER =
  'please|pls|plz|thanks|thank you|now|for me|right now|today|so far|completely|entirely|permanently|forever|for good';
export const COURTESY_WORDS = new RegExp(
  `^(?:(?:${LEADING_FILLER}|${REQUEST_PREFIX}) )+|(?: (?:${TRAILING_FILLER}))+$`,
  'g',
);

const SHOW_PREFIX =
  '(?:(?:show|give|send|tell|list|get|see|view|check|have|display|remind|review|print)(?: me)?(?: of)? |what (?:is|are) |whats |hows )?(?:all )?(?:of )?(?:my |the |your |an? |some )?(?:current )?';
const DEMONSTRATIVE = '(?:this|that|these|those|it)(?: one| question)?';
const MESSAGES_NOUN =
  '(?:anything|everything|(?:any |all |all the |any more |these |those |your )?(?:questions|messages|dms|notifications))';

const PARAPHRASES_BY_COMMAND: Readonly<Record<string, readonly string[]>> = {
  help: [
    `${SHOW_PREFIX}(?:help|commands|instructions|usage|options|list of commands|guide)`,
    'help me|tell me more|more (?:info|information|details)|(?:who|what) are you|im (?:lost|confused)|(?:what|which) commands .*',
    'what (?:else )?(?:can|do) (?:you|i|this bot) (?:do|say|type|ask(?: you)?|tell you|understand)(?: here)?',
    'how (?:do|does) (?:you|this|it|the)(?: bot| thing)? work|how (?:do i|to) (?:use .{1,12}|start|get started)',
  ],
  status: [
    `${SHOW_PREFIX}(?:status|settings|setup|preferences|prefs|config(?:uration)?|rules|filters|subscriptions?|cap|quiet hours|time ?zone)`,
    `${SHOW_PREFIX}(?:(?:followed |ignored )?tags|(?<=my )follows|(?:ignore|follow) list)`,
    '(?:(?:show|tell|remind) me )?(?:what|which)(?: tags| topics)? (?:am i|do i|have i|im|i am|i) (?:currently )?(?:follow|ignor|subscrib|watch|block|set)\\w*(?: to| up)?',
    '(?:whats|what is|what do i have|which tags are) (?:on|in) my (?:\\w+ ?)?list',
    'am i (?:still )?(?:subscribed|paused|following|ignoring)\\b.*|how am i (?:set up|configured)',
    'are you (?:still )?(?:there|alive|working|running)',
  ],
  stats: [
    `${SHOW_PREFIX}(?:stats|statistics|numbers)`,
    'how (?:am i doing|have i done)',
    'how many .*\\b(?:answered|answer|sent|send)\\b.*',
  ],
  export: [
    '(?:export|download|back ?up|dump)(?: all)?(?: of)?(?: my)?(?: data| settings| preferences| rules| everything)?(?: (?:as|to|in) (?:a )?(?:json|file))?',
    `${SHOW_PREFIX}(?:export|backup|(?:(?:copy|export|backup|dump) of (?:all )?my )?data|(?:copy|export|backup) of my \\w+)(?: (?:as|in) json)?`,
    `(?:what(?: data)? do|${SHOW_PREFIX}(?:copy of )?(?:everything|(?:all )?(?:the )?data|what)) you (?:know|store|keep|have|hold)(?: stored)? (?:about|on) me`,
  ],
  'delete me': [
    '(?:delete|erase|wipe|purge|forget|remove)(?: all)?(?: of)? (?:me|my (?:personal )?(?:data|account|info|information|records))(?: from your \\w+)?',
    '(?:delete|erase|wipe|purge|forget|remove)\\b.* (?:about|on|of) me|(?:all )?my data (?:deleted|erased|removed|wiped)',
  ],
  undo: [
    `(?:undo|revert|reverse|cancel|scratch|roll back|take back) (?:${DEMONSTRATIVE}|(?:the |my |that )?(?:last|previous)(?: \\w+)?|(?:that|the) change|what i (?:just )?\\w+)`,
    'undo|revert|(?:take|change|put|roll) (?:that|it) back(?: .*)?|go back|i didnt mean (?:that|it|to)|ctrl[+ -]z',
  ],
  unsubscribe: [
    '(?:unsubscribe|unsub|opt out|opt me out|sign me (?:off|out)|take me off|remove me(?= from))(?: me)?(?:(?: from| of)? (?:everything|(?:it |this )?all|(?:all (?:of )?)?(?:this|it)|(?:this|the|your) (?:bot|service|list)))?',
    `(?:cancel|end) my subscription|stop|i quit|i want out|stop ${MESSAGES_NOUN}|stop all|turn everything off`,
    `stop (?:sending(?: me)? ${MESSAGES_NOUN}|(?:messaging|dming|contacting) me)(?: altogether| at all| forever| permanently)?`,
    `(?:i dont want|i no longer want|dont send me|never send me) ${MESSAGES_NOUN}(?: from you)? (?:anymore|any more|ever|at all)`,
  ],
  subscribe: ['(?:re-?)?subscribe(?: me)?(?: again)?|sign (?:me )?(?:back )?up|get started|start|unstop'],
  unlink: ['(?:thats |that is |this is )?not me|wrong (?:profile|person|account)'],
  why: [`why|why(?: did (?:you (?:send|pick)(?: me)?|i get))? ${DEMONSTRATIVE}`],
};

const FEEDBACK_AND_ANSWER_PARAPHRASES: readonly (readonly [string, Intent])[] = [
  [`(?:send me |give me )?more(?: questions)? (?:like|of) ${DEMONSTRATIVE}`, { kind: 'feedback', level: 'more' }],
  [
    `(?:send me |give me )?(?:less|fewer)(?: questions)? (?:like|of) ${DEMONSTRATIVE}`,
    { kind: 'feedback', level: 'less' },
  ],
  [
    'y|yes|yeah|yep|yup|sure|confirm(?:ed)?|do it|go ahead|(?:yes )?(?:im|i am) sure|yes (?:delete|do)\\b.*',
    { kind: 'answer', isAffirmative: true },
  ],
  ['n|no|nope|nah|cancel|never ?mind|no (?:thanks|thank you)|keep it', { kind: 'answer', isAffirmative: false }],
];

function toAnchoredRegExp(source: string): RegExp {
  return new RegExp(`^(?:${source})$`);
}

/** Patterns of the intents that have no slot to fill. */
export const FIXED_INTENT_PATTERNS: readonly { pattern: RegExp; intent: Intent }[] = [
  ...Object.entries(PARAPHRASES_BY_COMMAND).map(([command, sources]) => ({
    pattern: toAnchoredRegExp(sources.join('|')),
    intent: { kind: 'command', command } as const,
  })),
  ...FEEDBACK_AND_ANSWER_PARAPHRASES.map(([source, intent]) => ({ pattern: toAnchoredRegExp(source), intent })),
];

const OPEN_ADJECTIVE = '(?: (?:open|unanswered|new|good|recent))';
const TAG_SLOT =
  '(?!(?:questions?|something|anything|me|some|open|unanswered)\\b)(\\S+(?: (?!questions?\\b|to\\b)\\S+)??)';
const PURPOSE_SUFFIX = `(?:(?: for me)?(?: to| (?:that )?i (?:can|could)) (?:answer|help with|work on)| for me)?(?: (?:about|on|in|for|tagged) ${TAG_SLOT})?(?: (?:to|i can) answer)?`;
const EXISTENTIAL_PREFIX = '(?:(?:is there|are there|got|do you have|have you got|have you) )?';

/** Patterns of the commands that take a value. The first or second capture group fills `option`. */
export const OPTION_COMMAND_PATTERNS = [
  [
    `(?:find|search(?: for)?|look for)(?: me)?(?: some| a few| an?| any)?${OPEN_ADJECTIVE}*(?: ${TAG_SLOT})??(?: questions?| something)?${PURPOSE_SUFFIX}`,
    'find',
    'tag',
  ],
  [
    `(?:(?:show|list|give|get)(?: me)?(?: some| the| a few)?${OPEN_ADJECTIVE}+|${EXISTENTIAL_PREFIX}any${OPEN_ADJECTIVE}*|whats?${OPEN_ADJECTIVE}+)(?: ${TAG_SLOT})? questions(?: are there)?${PURPOSE_SUFFIX}`,
    'find',
    'tag',
  ],
  [
    `(?:${EXISTENTIAL_PREFIX}(?:something|anything)${OPEN_ADJECTIVE}*(?= for me| to | i c|$|(?<=open|new|unanswered) )|(?:give|show) me (?:something|(?:some |a )?questions?)(?= to | i c)|whats${OPEN_ADJECTIVE})${PURPOSE_SUFFIX}(?<!^anything|^something)`,
    'find',
    'tag',
  ],
  [`what (?:can|should|could) i answer${PURPOSE_SUFFIX}`, 'find', 'tag'],
  [
    '(?:(?:subscribe|link|sign)(?: me)?(?: up)?(?: as| with| to)? )?(?:my |im |i am )?(?:(?:(?:user|profile|account) ?(?:id|number)?|id)(?: is)?[ :#]*)?(\\d+)',
    'subscribe',
    'profile',
  ],
  ['why (\\d+)', 'why', 'link'],
].map(([source, command, option]) => ({ pattern: toAnchoredRegExp(source!), command: command!, option: option! }));

export const UNLINK_PATTERN = toAnchoredRegExp(
  '(?:(?:unlink|disconnect|detach|leave(?=$))(?: me)?(?: from)?|(?:remove|drop|forget|delete|unlink|disconnect)(?= my))(?: my| the)?(?: account| profile| site)?',
);
