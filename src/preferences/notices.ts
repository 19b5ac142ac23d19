import type { Button, RichText } from '../domain/message.ts';
import { isPaused, type NotificationSettings, needsTimeZone } from '../domain/notification-settings.ts';
import { formatTerms, matchesWildcard, type Rule, type Term } from '../domain/rules.ts';
import { getSiteTitle } from '../domain/site.ts';
import { getTermsKey } from '../domain/subscriber.ts';
import { type ClarificationTopic, type Intent, isRuleRemoval } from '../nlu/intent.ts';
import { getPolarity } from '../nlu/syntax/phrase-actions.ts';
import { formatCodeList, SETTING_FORMATTERS } from './describe.ts';
import type { EditResult } from './edit.ts';
import type { ResolvedTopics } from './resolve-topics.ts';
import { buildOperationButtons, type RuleOperation } from './rule-operations.ts';

/** A warning or question that is appended to a confirmation, with optional buttons. */
export interface Notice {
  text: RichText;
  buttons?: Button[];
}

const MAX_NOTICES_PER_KIND = 5;

export const CLARIFICATION_PROMPTS: Record<ClarificationTopic, string> = {
  volume: 'I count by the day, over all topics. Try "about 8 a day", "max 5 a day" or "picks off".',
  quiet: 'Quiet times hold for all topics. Try "quiet 22:00-07:00", "quiet on weekends" or "quiet off".',
  pause: 'A pause holds for all topics. Try "pause for 2 weeks", "pause until Monday" or "resume".',
  zone: 'I do not know that time zone. Try a large city, or a name such as "timezone Europe/Berlin".',
  delay: 'Try "only if still unanswered after 2 hours", or "no delay".',
  delivery: 'Try "instant", "daily digest", "weekly digest" or "backlog digest off".',
  profile: 'I cannot follow or ignore people. If that profile is yours, paste its link alone. "unlink" drops yours.',
  alone: 'To unsubscribe, unlink a site or delete your data, say so in a message of its own.',
  stop: 'How much should I stop? Say "pause", "picks off", "unsubscribe", or name a tag: "stop sending php".',
};

function formatTermsAsCode(terms: readonly Term[]): RichText {
  return { code: formatTerms(terms) };
}

export function buildTagNotices({
  unknownTags,
  unverifiedOperations,
  synonyms,
  unverifiedTags,
}: ResolvedTopics): Notice[] {
  const notices: Notice[] = unknownTags.slice(0, MAX_NOTICES_PER_KIND).map(({ operation, name, suggestions }) => {
    const overrideLabel = `${operation.action === 'follow' ? 'Follow' : 'Use'}${unknownTags.length > 1 ? ` ${name}` : ''} anyway`;
    return {
      text: [
        'I found no tag ',
        { code: name },
        '. ',
        suggestions.length > 0
          ? ['Did you mean ', formatCodeList(suggestions), '?']
          : 'Put it in "quotes" to match it as a keyword.',
      ],
      buttons: [
        ...suggestions.flatMap((tag) => buildOperationButtons(replaceTag({ operation, name }, tag))),
        ...buildOperationButtons(operation, overrideLabel),
      ],
    };
  });
  if (unknownTags.length > MAX_NOTICES_PER_KIND)
    notices.push({
      text: ['Nor did I find ', formatCodeList(unknownTags.slice(MAX_NOTICES_PER_KIND).map(({ name }) => name)), '.'],
    });
  if (unverifiedOperations.length > 0) {
    notices.push({
      text: [
        'I cannot check just now whether ',
        formatCodeList(unverifiedOperations.map(({ terms }) => formatTerms(terms))),
        unverifiedOperations.length > 1 ? ' are tags' : ' is a tag',
        ', so I made no rule. Did you want one?',
      ],
      buttons: unverifiedOperations
        .slice(0, MAX_NOTICES_PER_KIND)
        .flatMap((operation) => buildOperationButtons(operation)),
    });
  }
  for (const [name, canonicalTag] of [...synonyms].slice(0, MAX_NOTICES_PER_KIND))
    notices.push({
      text: [{ code: name }, ' is a synonym of ', { code: canonicalTag }, '.'],
    });
  if (unverifiedTags.size > 0) {
    notices.push({
      text: [
        'I have not been able to confirm ',
        formatCodeList([...unverifiedTags]),
        ` yet. ${unverifiedTags.size > 1 ? 'They apply' : 'It applies'} now, and I will resolve any synonyms later.`,
      ],
    });
  }
  return notices;
}

/** Returns the button that "yes" triggers, if the tag notices ask exactly one question. */
export function getDefaultButton({ unknownTags, unverifiedOperations }: ResolvedTopics): Button | undefined {
  const candidates = [
    ...unknownTags.map(({ suggestions: [tag], ...unknownTag }) => tag && replaceTag(unknownTag, tag)),
    ...unverifiedOperations,
  ];
  return candidates.length === 1 && candidates[0] ? buildOperationButtons(candidates[0])[0] : undefined;
}

function replaceTag({ operation, name }: { operation: RuleOperation; name: string }, tag: string): RuleOperation {
  return { ...operation, terms: operation.terms.map((term) => ('tag' in term && term.tag === name ? { tag } : term)) };
}

/** Builds a notice that asks which action to apply to `topics`. */
export function buildAmbiguityNotices(topics: readonly Omit<RuleOperation, 'action'>[]): Notice[] {
  if (topics.length === 0) return [];
  const text = [
    'I changed nothing about ',
    formatCodeList(topics.map(({ terms }) => formatTerms(terms))),
    '. Say "follow", "more", "less" or "ignore" before a tag.',
  ];
  const actions = topics.length > MAX_NOTICES_PER_KIND - 1 ? [] : (['follow', 'more', 'less', 'ignore'] as const);
  return [
    {
      text,
      buttons: topics.flatMap((topic) => actions.flatMap((action) => buildOperationButtons({ ...topic, action }))),
    },
  ];
}

/** Builds notices for `operations` that had no effect, or that another rule or setting overrides. */
export function buildOperationNotices(operations: readonly RuleOperation[], { patch, after }: EditResult): Notice[] {
  const changedKeys = new Set([...patch.rules.added, ...patch.rules.removed].map(getTermsKey));
  const noOpOperations = operations.filter((operation) => !changedKeys.has(getTermsKey(operation)));
  const redundantOperations = noOpOperations.filter(({ action }) => !isRuleRemoval(action));
  const notices: Notice[] = noOpOperations
    .filter(({ action }) => isRuleRemoval(action))
    .slice(0, MAX_NOTICES_PER_KIND)
    .map(buildMissingRuleNotice);
  if (redundantOperations.length > 0)
    notices.push({
      text: [
        'That was already so for ',
        formatCodeList(redundantOperations.map(({ terms }) => formatTerms(terms))),
        '.',
      ],
    });

  for (const operation of operations.filter(({ action }) => getPolarity(action) > 0).slice(0, MAX_NOTICES_PER_KIND)) {
    const blockingRule = after.rules.find((rule) => rule.level === 'ignore' && isCoveredBy(operation, rule));
    if (!blockingRule) continue;
    const siteSuffix = blockingRule.site ? ` on ${getSiteTitle(blockingRule.site)}` : '';
    notices.push({
      text: [
        'You ignore ',
        formatTermsAsCode(blockingRule.terms),
        `${siteSuffix}, and that still keeps out `,
        formatTermsAsCode(operation.terms),
        '.',
      ],
      buttons: buildOperationButtons({ ...blockingRule, action: 'unignore' }),
    });
  }
  if (!after.notificationSettings.picks && operations.some(({ action }) => action === 'more' || action === 'only')) {
    notices.push({ text: 'That shapes your picks, which are off. Say "picks on" to get them.' });
  }
  return notices;
}

function buildMissingRuleNotice({ action, terms, site }: RuleOperation): Notice {
  const isOptOut = action === 'unfollow' || action === 'forget';
  const prefixes = {
    unfollow: 'You were not following ',
    unignore: 'You were not ignoring ',
    widen: 'Your picks were not confined to ',
  };
  return {
    text: [prefixes[action as keyof typeof prefixes] ?? 'You had no rule about ', formatTermsAsCode(terms), '.'],
    buttons: buildOperationButtons({ action: isOptOut ? 'ignore' : 'follow', terms, site }),
  };
}

function isCoveredBy({ terms, site }: RuleOperation, rule: Rule): boolean {
  const hasMatchingTerm = (ruleTerm: Term): boolean =>
    terms.some((term) =>
      'tag' in ruleTerm && 'tag' in term
        ? matchesWildcard(term.tag, ruleTerm.tag)
        : formatTerms([term]) === formatTerms([ruleTerm]),
    );
  return (rule.site === null || site === null || rule.site === site) && rule.terms.every(hasMatchingTerm);
}

/** Builds notices for unchanged requested settings, a missing time zone, and an inactive or paused subscriber. */
export function buildSettingNotices(intents: readonly Intent[], { patch, after }: EditResult, now: number): Notice[] {
  const { notificationSettings, active } = after;
  const requestedSettings = intents.flatMap((intent) =>
    intent.kind === 'settings' ? Object.keys(intent.change) : intent.kind === 'volume' ? ['target'] : [],
  ) as (keyof NotificationSettings)[];
  const lines = [...new Set(requestedSettings)]
    .filter((name) => !(name in patch.notificationSettings) && !('picks' in patch.notificationSettings))
    .map((name) => SETTING_FORMATTERS[name](notificationSettings));
  if (needsTimeZone(notificationSettings) && requestedSettings.some((name) => /^quiet|delivery/.test(name))) {
    lines.push('What is your time zone? Tell me a large city, or a name such as Europe/Berlin. Until then I use UTC.');
  }
  if (patch.rules.added.length + requestedSettings.length > 0 && !active)
    lines.push('You are not subscribed. Say "subscribe" to get questions of your own.');
  if (patch.rules.added.length > 0 && isPaused(notificationSettings, now) && !requestedSettings.includes('pausedUntil'))
    lines.push('You are paused. Say "resume" to get questions.');
  return lines.map((text) => ({ text }));
}
