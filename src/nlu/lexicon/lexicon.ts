// Word list syntax: commas separate entries, `(a|b)` is an alternation, `s?` is an optional letter, and a leading `^`
// anchors an entry to the start of a clause. The input is in lower case and has no apostrophes.

/** The words that signal a rule action or change its polarity, by cue. */
const CUES = {
  not: `not, dont, do not, doesnt, wont, wouldnt, shouldnt, cant, cannot, can not, isnt, arent, aint, havent, didnt,
    couldnt, never, no longer, neither, under no circumstances, nothing, none, hardly, barely, no need, no point,
    no reason`,
  /** A particle. It negates a following cue ("off my ignore list"), but not a preceding negative verb. */
  off: 'off, out, outta, gone, elsewhere, (somewhere|someone|somebody) else, to others, to yourself, the door, a miss',
  no: 'no, 0, zero, nope, nah, no way, no more, no (thanks|thank you), minus, 👎, ❌, 🚫',
  stop: `stop, stfu, stopped, quit, cease, halt, disable, discontinue, (turn|switch|shut) off, refrain from,
    (give|gave|given) up, knock (it|) off, opt me out, hold the, cut it out, refuse, shut up`,
  remove:
    'remove, removed, dropped, deleted, delete, cancel, undo, lift, revoke, erase, take back, revert, off (my|the) list, scrap, rm',
  drop: 'drop, ditch, dump, kill, nix, axe, nuke, cut, chuck, bin, lose the',
  feed: '(from|of|off) (my|the) (feed|inbox|picks|dms|suggestions|recommendations)',
  rule: 'rules?, preferences?, settings?, filters?, restrictions?',
  follow: `follow, (things|tags|ones|what|those) i follow, following, follows, followed, watch, watching, watched,
    watch list, watchlist, track, tracking, subscribe, subscribed, subscription, subscriptions, sub, sign me up,
    monitor, monitoring, keep (an eye|tabs) on, keep an eye out, keep track of, (watch|look) out for, count me in`,
  send: `send, sending, show, showing, give, giving, gimme, (get|fetch|find) me, bring, bringing, include, including,
    suggest, suggesting, recommend, recommending, notify, notifying, notified,
    (alert|alerting|ping|pinging|dm|dming|message|messaging) me, (tell|telling|inform|update|feed|hit) me,
    let me (know|see|have|hear), keep me (posted|updated|informed|notified), keep me (in the loop|up to date), start, begin, pick, choose, route, (email|mail|text|hand) me, throw, toss, shoot, push, serve, deliver, offer, forward, add, throw in, enable, turn on, pinged, alerted,
    told, sent, shown`,
  receive: 'get, getting, got, see, seeing, seen, receive, receiving, hear, hearing, had',
  want: `want, wanna, wanted, need, wish, (id|would|wed) (like|love|prefer|rather|appreciate|enjoy), interested,
    interest, interests, care, looking for, (can|could|may) i (get|have|see|receive), could (use|do with), up for,
    happy (to|with), willing to, (be|im|am) (grateful|glad|happy|pleased|delighted|keen), opt (me|) (in|into),
    ill (take|have), hoping for, kill for, trouble you for, ready for`,
  like: `like, love, loving, enjoy, enjoying, adore, dig, (im|am|really|very|big|super|getting) into,
    (im|am) all about, fan, fond, keen, favou?rites?, (good|great|best|strong|better) (at|with|in), know, expert,
    expertise, specialise, specialize, specialist, speciality, specialty, passionate, familiar, experienced,
    experience, comfortable, curious, excited,
    my (thing|area|field|jam|forte|cup of tea|strong suit|bread and butter|wheelhouse),  main language, can answer, (work|working) (mostly|mainly|a lot|) (with|in|on), can help,
    (can|could) (handle|tackle|take), been (doing|using|writing|learning), (im|am|started) (learning|using|doing),
    up my (alley|street), 👍, ❤, ✅, 😍`,
  dislike: `dislike, not (really|very|that|so|) into, in small doses, (not|isnt|arent) (really|) for me,
    (tired|bored|weary) (of|with|by), (bad|terrible|rubbish|useless|hopeless|rusty) (at|with|on|in), meh,
    (lost|losing) interest, clueless, (no|little) (clue|idea) about`,
  hate: `hate, detest, loathe, despise, (cant|cannot) (stand|bear), sick (of|to death of), fed up, had it with,
    (done|finished|through) with, (im|am) (done|finished), (im|am) (so|) over, (couldnt|could not) care less,
    miss me with, (could|can) (do|live) without, uninterested, allergic to, moved (on|away) from,
    (dont|do not) give a (damn|crap|toss), (cant|cannot) (help|answer)`,
  ignore: `ignore, ignoring, ignored, ignores, ignorelist, mute, muting, muted, block, blocking, blocked, blocklist,
    hide, hiding, hidden, skip, skipping, exclude, excluding, excluded, ban, banned, blacklist, blacklisted, avoid,
    avoiding, (to hell|away) with, banish, omit, silence, suppress, suppressing, disregard, ^filter, filtering,
    (filter|filtering|leave|leaving|cut|keep|weed|screen|block|opt|count me|leave me) out (of|), spare me,
    get rid of, away, (stay|steer) (away|clear), lay off, pass on, hard pass, screw, forget about, go away`,
  pester: `(spam|spamming|bother|bothering|bug|bugging|pester|pestering|flood|flooding|bombarding|annoying) me,
    spamming`,
  more: `more, moar, more and more, extra, additional, increase, boost, prefer, prioriti(s|z)e, favou?r,
    emphasi(s|z)e, (focus|focusing|concentrate) (on|), emphasis, (bump|ramp|crank|dial|turn|step|amp|scale) up, bump, ^up the, pick up the pace, twice as (many|much), double it, promote, upweight, upvote, (lean|leaning|tilt|skew|bias|shift) (more|) (towards|toward|into|to),
    (heavier|heavy|go heavy|double down) on, (high|higher|top) priority, (lots|plenty|loads|tons) more, coming,
    too (few|little), raise, thumbs up, as (much|many|often) as (possible|you can), load me up`,
  less: `less, fewer, less and less, fewer and fewer, reduce, decrease, lower, limit, minimi(s|z)e, deprioriti(s|z)e,
    de-prioriti(s|z)e, (deemphasi|de-emphasi)(s|z)e, demote, downrank, downweight, downvote, downplay, down,
    (cut|dial|scale|pull|hold) (it|) back, (cut|tone|dial|turn|scale|slow) down, (ease|back) (up|off),
    (go|take it|) easy on, (go|) (light|lighter|easier) on, (low|lower) priority, sparingly, rarely, as (little|few),
    occasionally, seldom, thumbs down, chill (with|on), (cool it|calm down) (with|on|), to a minimum, half as (many|much), halve, trim,
    break from, cut down on`,
  excess: `(too|to) (much|many), too (often|frequent|frequently|noisy|chatty|spammy), overload,
    (drowning|swamped|flooded|overwhelmed|buried)`,
  much: '(so|as|this|that) (much|many|often), much, many',
  enough: 'enough',
  miss: 'miss, missing, miss out',
  mind: 'mind, object, (say no|hurt)',
  only: `only, exclusively, solely, strictly, purely, restrict, restricted, restricting, confine, narrow, (narrow|filter|trim|cut) (it|things|) down to,
    stick (to|with), limit (me|it|picks|my picks|questions|things|everything|my feed|them) to, limit to, keep it to,
    nothing else`,
  just: 'just',
  all: 'all, everything, anything, always, whatever',
  every: 'every, each',
  unfollow: 'unfollow, un-follow, unwatch, untrack, unsubscribe, unsub, unsubscribed',
  unignore: `unignore, un-ignore, unmute, un-mute, unblock, unhide, unban, allow, allowed, permit, whitelist,
    restore, re-enable, reenable, resume`,
  forget: `forget, reset, clear, neutral, (back to|as) (normal|default|usual), no (preference|opinion), normally`,
  keep: 'keep, continue, carry on, still',
  again: 'again, back, back (on|in)',
  good: `good, great, awesome, nice, cool, fun, interesting, lovely, amazing, excellent, perfect, ideal, wonderful,
    brilliant, fantastic, welcome, useful, helpful, relevant, appreciated, best, rocks, important`,
  fine: 'fine, ok, okay, alright, acceptable',
  bad: `bad, boring, bores me, annoying, annoys? me, awful, terrible, horrible, useless, irrelevant, sucks?, noise,
    noisy, garbage, trash, rubbish, junk, spam, worst, mistake, wrong, waste, tedious, dull, pointless,
    uninteresting, ugh, yuck, gross, last thing, getting old, (driving|drives|drive) me (crazy|nuts|mad)`,
  yes: 'yes, yeah, yep, yup, yay',
  retraction: `never mind, nevermind, nvm, (just|only|) (kidding|joking), jk, scratch that, on second thoughts? (no|dont)`,
  /** Verbs whose action depends on a complement after the topic: "take php off my list". */
  move: '^(take|put|dial|tone|turn|switch|crank|ramp|scale|set|mark|make|move|leave)',
  instead: 'instead',
  either: 'either',
  swap: 'swap, replace, trade, (switch|switched|switching|moved|moving|change) from',
} as const;

export type Cue = keyof typeof CUES;

/** Function words and fillers, by syntactic role. */
const FUNCTION_WORDS = {
  subject: 'i, im, ive, id, ill, we, weve, wed',
  /** The bot as the subject, which marks a statement. Request forms such as "can you" are fillers. */
  you: 'you, youre, youve, youd, u',
  pronoun: 'it, its, them, em, they, theyre, those, these, that, thats, this, both, such',
  copula: 'is, are, am, be, being, been, was, were, seems?, looks?, sounds?, feels?',
  noun: `questions?, qs, q, posts, stuff, things?, topics?, tags?, tagged, content, ones, items, picks, messages,
    dms, pings, alerts, notifications?, updates, suggestions, recommendations, threads, problems, issues, related,
    overall, in (general|total), nonsense, crap, shit`,
  determiner: 'a, an, the, my, your, our, his, her, their',
  /** Combines the topics on either side of it. In any other position it is a filler. */
  with: `with, +, in, on, about, using, involving, regarding, within, (combined|together|paired|in combination) with,
    (when|if|that|which|where) (its|it is|theyre|they are|are|is|) also (tagged|about|have|has|involve|) (with|),
    (when|if) (its|it is|theyre|they are|) (tagged|combined|about|used) (with|)`,
  /** A comparative. The topic after it is the less preferred one. */
  than: 'than, over, (more|better) than',
  to: 'to, for',
  keyword: `keywords?, mentions?, mentioning, mentioned, mentions of, containing, contains?,
    the (word|phrase|term|keyword)`,
  /** Marks its phrase as ambiguous, which yields a clarification request. */
  hedge: `why, ^what, ^whats, ^how, ^who, ^where, ^which, ^(do|have|should|shall) (i|you|we), whether, used to,
    wonder, wondering, doubt, say, said, says, pretend, less than, snooze, pause, he, she, no one, nobody, accidentally,
    by (mistake|accident), my (coworker|colleague|friend|boss|wife|husband|partner|brother|sister|kid|son|daughter),
    regret, rescind, retract, exempt, abolish, abstain, decline, reject, forbid, prohibit, prevent, discourage,
    lacking, devoid, free (of|from), unlike, unrelated, opposite, non, nevermore, to hell, over my dead body,
    my (ass|arse|foot), rather die, far from, little (experience|interest|expertise), a dull moment,
    coming (up|soon|over)`,
  /** Rules cannot express conditions, so these also mark the preceding intent as ambiguous. */
  condition: `if, unless, when, until, till, not sure, unsure, temporarily, later, tomorrow, tonight, for today,
    next (week|weekend|month|year|(mon|tues|wednes|thurs|fri|satur|sun)day),
    for (a|the|this) (day|week|month|weekend)`,
  please: 'please, pls, plz, plox, pretty please',
  filler: `me, us, myself, of, from, at, by, as, into, up, there, theres, here, some, any, anymore,
    any (more|longer), ever, do, does, have, has, having, can, could, would, will, should, shall, may, might, must,
    let, lets, going, gonna, (can|could|would|will|cant|wont) (you|u|we),
    you (can|could|should|may|must|need to|have to), (want|need|like) you to, (would|do) you mind, ^mind,
    (is it|would it be) (possible|ok|okay), is there (a|any) way, any chance (you|i|of|), (how|what) about (you|), would it kill you, no matter (what|), why not,
    why dont you, how (do|can) i get you to, (dont|do not) forget to, remember to, make sure, be sure,
    (make|set|turn|switch|mark) (it|me|),
    ^try, ^go, ^go (ahead|for|with),
    lets go (with|for|), (to|you|please|also|just|lets) try, what i, make sure i, find, feel free, do me a favou?r,
    be so kind, i (think|guess|mean|suppose|reckon), (was|am|im) wondering if,
    (itd|it would|that would|thatd) be (great|nice|good|awesome|cool|lovely) (if you|if|to|),
    if (you|u) (can|could|would|will|please|like|want|dont mind),
    if (thats|its|that is|it is|at all|) (possible|ok|okay|alright|fine), when you can, id appreciate it if you,
    really, very, quite, rather, pretty, super, totally, completely, entirely, absolutely, definitely, certainly,
    seriously, honestly, actually, basically, literally, simply, truly, especially, particularly, mostly, mainly,
    generally, usually, probably, maybe, perhaps, kindly, slightly, somewhat, significantly, lot, lots, bit, little,
    few, tad, touch, way, far, even, also, too, as well, likewise, kinda, sorta, (kind|sort|type) of, kinds,
    (a|) whole (lot|bunch), bunch, couple, plenty, loads, tons, amount, number of, volume of, often, frequently,
    at all, whatsoever, altogether, now, right now, for now, from now on, going forward, in (the|) future,
    for (good|ever), forever, permanently, already, today, lately, recently, currently, these days, nowadays,
    at the moment, anyway, after all, yet, soon, asap, first, new, newest, latest, incoming, single, other, another,
    else, possible, similar, like (this|that|these|those), big, huge, (the|my) (list|feed|inbox), profile, account,
    feed, inbox, list, the following, my way, for me, to me, (itd|it would) help if you, to do with,
    (related|relating) to, concerning, around,  when it comes to, which, who, what, whenever, someone,
    somebody, anyone, people, asks?, asked, asking, posted, (comes?|pops?|shows?) (up|in), appears?, something,
    answering, answer, help (with|out with), ^help me, hi, hello, hey, heya, hiya, yo, howdy, greetings, dear, bot,
    stackowl, owl, good (morning|afternoon|evening|night|day|job|work|bot|luck), morning, thanks, thank (you|u), thx,
    ty, tia, cheers, ta, (many|much) (thanks|appreciated|obliged), (thanks|thank you) (so|very) much, in advance,
    sorry, oh, ah, um, uh, hm, hmm, well, oops, wow, lol, haha, btw, fyi, tbh, imo, ps, etc, right, sure, mate,
    buddy, man, dude, friend, pal, bye, goodbye, see you (later|soon|tomorrow|around|),
    no (problem|worries|rush|offence|offense|idea|kidding|doubt|wait), wait, not bad,  more or less,
    by the way, on second thoughts?, changed my mind, one more thing, damn, for (work|fun|a change|once), at work,
    for the love of god, of course, to be honest, (k|kk) (thx|thanks),
    (fuck|hell) (yeah|yes), ^(ok|okay|alright|fine), god`,
} as const;

export type Role = Cue | keyof typeof FUNCTION_WORDS;

/** Popular multi-word tags, which are recognized without a lookup on a site. */
const MULTI_WORD_TAGS = `ruby on rails, machine learning, deep learning, react native, react hooks, spring boot,
  sql server, objective c, visual studio (code|), android studio, unit testing, data science, computer vision,
  entity framework, github actions, web scraping, google (sheets|cloud platform), aws lambda, docker compose,
  asp.net (core|mvc), .net core, time series, quantum mechanics, linear algebra, neural network, design patterns,
  data structures`;
const TAGS_BY_ALIAS = {
  'c sharp': 'c#',
  'f sharp': 'f#',
  'c plus plus': 'c++',
  'dot net': '.net',
  'node js': 'node.js',
};

function expandEntry(entry: string): string[] {
  const [matchedText, alternatives, optionalLetter] = /\(([^()]*)\)|(\w)\?/.exec(entry) ?? [];
  if (!matchedText) return [entry.replace(/\s+/g, ' ').trim()];
  return (alternatives?.split('|') ?? [optionalLetter!, '']).flatMap((alternative) =>
    expandEntry(entry.replace(matchedText, alternative)),
  );
}

function expandWordList(wordList: string): string[] {
  return wordList.split(',').flatMap(expandEntry);
}

export const LEXICON: ReadonlyMap<string, Role> = new Map(
  Object.entries({ ...FUNCTION_WORDS, ...CUES }).flatMap(([role, wordList]) =>
    expandWordList(wordList).map((phrase) => [phrase, role as Role] as const),
  ),
);

export const TAGS_BY_PHRASE: ReadonlyMap<string, string> = new Map([
  ...expandWordList(MULTI_WORD_TAGS).map((phrase) => [phrase, phrase.replaceAll(' ', '-')] as const),
  ...Object.entries(TAGS_BY_ALIAS),
]);

/** Lexicon words that are also tags. The tokenizer disambiguates them by their neighbors. */
export const TAG_HOMONYMS: ReadonlySet<string> = new Set(
  expandWordList(`less, go, make, list, set, get, filter, block, limit, focus, swap, replace, add, show, hide, send, dump,
    kill, boost, reduce, monitoring, tracking, filtering, notifications, alerts, tags, feed, settings, preferences,
    rules, wait, find, drop, cut, push, reset, restore, undo, trim, contains, keyword, touch, each, using, spam,
    watch, subscription, put, bot, owl, q, threads, nvm, monitor, include, profile, account, inbox, switch, route,
    forward, clear, rm, bin, hidden, blocking, whitelist, blacklist, continue`),
);

/**
 * Words that the parser skips, so that they neither obscure a cue nor become tags. The exception is a stop word that
 * is the only object of "follow" or "ignore", which is a tag.
 */
export const STOP_WORDS: ReadonlySet<string> = new Set(
  `able above across act afraid after afternoon ago agree ahead almost alone along anybody anyhow anywhere apparently
  areas batching became become beer before beg behind believe better beyond bigger brain brb builds busy call called
  came case chance change changed clients clue coffee colleague combination combo come comment company consider contributor
  course coworker current daily day days deal dealing decided department details diet different doing done dose during earlier early
  easy ecosystem effective entire evening eventually everybody everyone exactly expect fact fair fairly family
  feeling figure figured finally finished folks frankly frequency friday fridays fully further gave gets given goes
  gone gotta guess guys handful happen happening heavily heck hell hereafter holiday hope hopefully hour hours idea
  ideally immediately indeed info inside instructions intro job jobs keeps kid knew language last later lean learn learned learnt least life
  limits lives living long look looking luck lunch made main maintainer maintaining maintains making manages matter
  means meant meeting menu mine minute minutes mix mode moment monday mondays money month months mood most moving
  naturally near nearly necessary needed night nobody notch notice noticed obviously occasional odd old once one
  onwards opinion others outside own owns pace part particular past patience per personally picked picking place
  plate point power previous project projects promise proper properly purpose quickly quiet rate ready reason recent
  regardless remember runs same saturday seem sense serious several shortly side sir sleep somehow sometimes specific
  specifically spend spending started starting stay straight stream strongly studying subject subjects suit suits
  sunday support supports supposed swear taking talk talking tea team tend terms think thinking thought thousand
  through throughout thursday thus tilt time tiny together tomorrow ton tonight took toward towards treat tried
  trying tuesday turned turns understand unfortunately upon uses usual various volume wanting weather wednesday week
  weekend weekends weeks went whichever while whole wholly wise work worked working world worth writes writing year
  years yesterday yourself
  atm bed bro bruh fam ffs fr fuckin fucking ig imho highkey lowkey kthx lmao lmfao ngl omg rn rofl smh tbf tyvm uwu wtf xd`.split(
    /\s+/,
  ),
);

export function isCue(role: string): role is Cue {
  return role in CUES;
}
