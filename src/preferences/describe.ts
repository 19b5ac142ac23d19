import { LIMITS } from '../domain/limits.ts';
import { type Button, formatCount, joinRichText, type Message, type RichText } from '../domain/message.ts';
import { MAX_PAUSE_END, type NotificationSettings, toZonedDateTime } from '../domain/notification-settings.ts';
import { formatTerms, LEVELS, type Level, type Rule } from '../domain/rules.ts';
import { getSiteTitle } from '../domain/site.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { getRuleKey, type SubscriberPatch } from '../domain/subscriber.ts';
import type { EditResult } from './edit.ts';

/** Lists are truncated to about this many characters, so that all rule levels fit in one message. */
const MAX_LIST_LENGTH = 200;
/** One line for unscoped rules, plus one per subscription. */
const MAX_LINES_PER_LEVEL = 1 + LIMITS.sites;

const WEEKDAY_NAMES = ['Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday', 'Sunday'];

const ADDED_RULE_AFFIXES: Record<Level, [prefix: string, suffix: string]> = {
  follow: ['Following ', ': you get every such question.'],
  more: ['More ', ' in your picks.'],
  less: ['Less ', ' in your picks.'],
  only: ['Picks come only from ', '.'],
  ignore: ['Ignoring ', ': you never get such a question.'],
};

const REMOVED_RULE_PREFIXES: Record<Level, string> = {
  follow: 'No longer following ',
  more: 'No longer favouring ',
  less: 'No longer holding back ',
  only: 'Picks are no longer confined to ',
  ignore: 'No longer ignoring ',
};

export function formatCodeList(names: readonly string[], totalCount = names.length): RichText {
  let remainingLength = MAX_LIST_LENGTH;
  const visibleNames = names.filter((name, index) => {
    remainingLength -= name.length + 4;
    return index === 0 || remainingLength >= 0;
  });
  const omittedCount = totalCount - visibleNames.length;
  return [
    joinRichText(
      visibleNames.map((code) => ({ code })),
      ', ',
    ),
    omittedCount > 0 ? ` and ${omittedCount.toLocaleString('en-US')} more` : '',
  ];
}

/** Groups `rules` by level and site, and calls `formatLine` for each group. */
export function formatRuleLines(
  rules: readonly Rule[],
  formatLine: (level: Level, topics: RichText) => RichText,
): RichText[] {
  const rulesByLevel = Map.groupBy(rules, ({ level }) => level);
  return LEVELS.flatMap((level) => {
    const siteGroups = [...Map.groupBy(rulesByLevel.get(level) ?? [], ({ site }) => site)];
    const lines = siteGroups.slice(0, MAX_LINES_PER_LEVEL).map(([site, siteRules]) => {
      const labels = siteRules.slice(0, MAX_LIST_LENGTH).map(({ terms }) => formatTerms(terms));
      return formatLine(level, [formatCodeList(labels, siteRules.length), site ? ` on ${getSiteTitle(site)}` : '']);
    });
    const omittedCount = siteGroups.length - lines.length;
    return omittedCount > 0
      ? [...lines, formatLine(level, `topics on ${formatCount(omittedCount, 'more site')}`)]
      : lines;
  });
}

function formatTimeOfDay(minutes: number): string {
  return new Temporal.PlainTime(Math.floor(minutes / 60), minutes % 60).toString({ smallestUnit: 'minute' });
}

/** Formats `timestamp` in the stored `timeZone`, as in "Mon 1 Mar 2027, 14:00 CET". */
function formatDateTime(timestamp: number, timeZone: string | null): string {
  const text = toZonedDateTime(timestamp, timeZone).toLocaleString('en-GB', {
    weekday: 'short',
    day: 'numeric',
    month: 'short',
    year: 'numeric',
    hour: '2-digit',
    minute: '2-digit',
    timeZoneName: 'short',
  });
  // `Intl` puts a comma after the weekday, and names the stored zone `UTC+2` "GMT+2".
  return text.replace(',', '').replace('GMT', /^utc/i.test(timeZone ?? 'UTC') ? 'UTC' : 'GMT');
}

/** For each setting, a formatter that describes its value in one sentence. */
export const SETTING_FORMATTERS: {
  [Name in keyof NotificationSettings]: (notificationSettings: NotificationSettings) => RichText;
} = {
  target: ({ target }) => `Picks aim at about ${target} a day.`,
  cap: ({ cap }) => `At most ${formatCount(cap, 'message')} a day; follows beyond that come in one digest.`,
  picks: ({ picks }) => (picks ? 'Picks are on.' : 'Picks are off: you get only what you follow.'),
  delivery: ({ delivery }) =>
    delivery === 'instant'
      ? 'Questions come as they are asked.'
      : `Questions come in a ${delivery} digest, ${delivery === 'weekly' ? 'on Mondays ' : ''}at 09:00.`,
  timeZone: ({ timeZone }) =>
    timeZone ? `Your time zone is ${timeZone}.` : 'No time zone is set, so times are in UTC.',
  quietHours: ({ quietHours: hours }) =>
    hours ? `Quiet every day from ${formatTimeOfDay(hours.from)} to ${formatTimeOfDay(hours.to)}.` : 'No quiet hours.',
  quietDays: ({ quietDays }) => {
    const names = quietDays.map((day) => WEEKDAY_NAMES[day - 1]!);
    return names.length > 0 ? `Quiet all day on ${new Intl.ListFormat('en-GB').format(names)}.` : 'No quiet days.';
  },
  pausedUntil: ({ pausedUntil, timeZone }) => {
    if (pausedUntil === null) return 'Not paused: questions come again.';
    const endText = pausedUntil > MAX_PAUSE_END ? 'you say "resume"' : formatDateTime(pausedUntil, timeZone);
    return `Paused until ${endText}. Followed questions that are still new and open then come in one digest.`;
  },
  unansweredAfter: ({ unansweredAfter: seconds }) => {
    if (seconds === null) return 'Questions come without a wait, answered or not.';
    if (seconds === 0) return 'Only questions with no answer.';
    const delay = Temporal.Duration.from({ seconds }).round({ largestUnit: 'days' });
    return `Only questions that still have no answer after ${delay.toLocaleString('en', { style: 'long' })}.`;
  },
  backlogDigest: ({ backlogDigest }) =>
    backlogDigest ? 'A week without picks brings a digest of open questions.' : 'The backlog digest is off.',
};

/** Describes a patch, with one line per change. `after` is the patched subscriber. */
export function describePatch(
  { active, notificationSettings, rules, subscriptions }: SubscriberPatch,
  after: Subscriber,
): RichText[] {
  const replacedRuleKeys = new Set(rules.removed.length > 0 ? rules.added.map(getRuleKey) : []);
  // A replaced `follow` or `ignore` rule is still reported as removed, since that changes which questions are sent.
  const removedRules = rules.removed.filter(
    (rule) => rule.level === 'follow' || rule.level === 'ignore' || !replacedRuleKeys.has(getRuleKey(rule)),
  );
  const removedSubscriptions = subscriptions.removed.filter(
    ({ site }) => !subscriptions.added.some((subscription) => subscription.site === site),
  );
  const lines: RichText[] = [
    ...subscriptions.added.map(
      ({ site, profileId }) =>
        `Subscribed on ${getSiteTitle(site)}${profileId ? ` as user ${profileId}` : ', with no profile linked'}.`,
    ),
    ...removedSubscriptions.map(({ site }) => `No more questions from ${getSiteTitle(site)}.`),
    ...formatRuleLines(rules.added, (level, topics) => [
      ADDED_RULE_AFFIXES[level][0],
      topics,
      ADDED_RULE_AFFIXES[level][1],
    ]),
    ...formatRuleLines(removedRules, (level, topics) => [REMOVED_RULE_PREFIXES[level], topics, '.']),
    ...(Object.keys(notificationSettings) as (keyof NotificationSettings)[]).map((name) =>
      SETTING_FORMATTERS[name](after.notificationSettings),
    ),
  ];
  if (active === false) lines.push('You are unsubscribed. Your preferences are kept, and "subscribe" starts again.');
  if (active && subscriptions.added.length === 0)
    lines.push('You are subscribed again, for questions asked from now on.');
  return lines;
}

const MAX_BUTTONS = 25;

export function buildUndoButtons({ undoId }: EditResult): Button[] {
  return undoId === undefined ? [] : [{ label: 'Undo', action: 'undo', args: [String(undoId)] }];
}

/** Builds the reply to `edit`: its description and `extraLines`, with an Undo button followed by `buttons`. */
export function buildConfirmation(
  edit: EditResult,
  extraLines: readonly RichText[] = [],
  buttons: readonly Button[] = [],
): Message {
  const buttonsByLabel = new Map([...buildUndoButtons(edit), ...buttons].map((button) => [button.label, button]));
  return {
    text: joinRichText([...describePatch(edit.patch, edit.after), ...extraLines], '\n'),
    buttons: [...buttonsByLabel.values()].slice(0, MAX_BUTTONS),
  };
}
