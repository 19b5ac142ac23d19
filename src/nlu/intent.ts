import type { NotificationSettings } from '../domain/notification-settings.ts';
import type { Level, Term } from '../domain/rules.ts';
import type { Site } from '../domain/site.ts';

/** A term, or a word sequence that entity linking resolves later: "spring boot" is one tag, "rust go" is two. */
export type Mention = Term | { words: string[] };

/** Mentions that a question must all match. */
export type Topic = Mention[];

/** The rule levels that each removal action deletes. */
export const RULE_REMOVALS = {
  unfollow: ['follow', 'more', 'only'],
  unignore: ['ignore', 'less'],
  widen: ['only'],
  forget: ['follow', 'more', 'less', 'only', 'ignore'],
} as const satisfies Record<string, readonly Level[]>;

type RuleRemoval = keyof typeof RULE_REMOVALS;

/** The action to apply to a topic. `clarify` means that the message names the topic but the action is ambiguous. */
export type RuleAction = Level | RuleRemoval | 'clarify';

/** The slot or command that needs clarification. `alone` means that a destructive command needs its own message. */
export type ClarificationTopic =
  'volume' | 'quiet' | 'pause' | 'zone' | 'delay' | 'delivery' | 'stop' | 'profile' | 'alone';

const CLARIFICATION_TOPIC_BY_SETTING: Record<keyof NotificationSettings, ClarificationTopic> = {
  target: 'volume',
  cap: 'volume',
  picks: 'volume',
  delivery: 'delivery',
  backlogDigest: 'delivery',
  timeZone: 'zone',
  quietHours: 'quiet',
  quietDays: 'quiet',
  pausedUntil: 'pause',
  unansweredAfter: 'delay',
};

export type Intent =
  /**
   * `isLowConfidence`: the text may be out of domain ("I love pizza"), so the intent applies only to a verified tag.
   * `isTyped`: the topic comes from a slash command option, in which no word is a verb.
   */
  | {
      kind: 'topic';
      action: RuleAction;
      topic: Topic;
      site: Site | null;
      isLowConfidence?: boolean;
      isFromOption?: boolean;
    }
  | { kind: 'clear'; action: RuleRemoval }
  | { kind: 'settings'; change: Partial<NotificationSettings> }
  /** `isComplaint`: the text ("too many pings") may only be the reason for another setting in the message. */
  | { kind: 'volume'; direction: 'more' | 'less'; isComplaint?: boolean }
  | { kind: 'command'; command: string; options?: Record<string, string> }
  /** Feedback on the last question sent: "more like this". */
  | { kind: 'feedback'; level: 'more' | 'less' }
  | { kind: 'answer'; isAffirmative: boolean }
  /** `isStatement`: the clause may describe the setting without requesting a change. */
  | { kind: 'clarification'; about: ClarificationTopic; isStatement?: boolean };

/** The state that parsing depends on. */
export interface ParseContext {
  /** Unix seconds. */
  now: number;
  notificationSettings: NotificationSettings;
  /** The sender's subscribed sites. After a preposition, their names parse as sites instead of tags. */
  sites: readonly Site[];
}

export function isRuleRemoval(action: RuleAction): action is RuleRemoval {
  return action in RULE_REMOVALS;
}

/** Returns the change of a `settings` intent, or an empty change for any other `intent`. */
export function getSettingsChange(intent: Intent | undefined): Partial<NotificationSettings> {
  return intent?.kind === 'settings' ? intent.change : {};
}

/** Returns the clarification topic of each setting in `change`, in key order. */
export function listClarificationTopics(change: Partial<NotificationSettings>): ClarificationTopic[] {
  return (Object.keys(change) as (keyof NotificationSettings)[]).map((name) => CLARIFICATION_TOPIC_BY_SETTING[name]);
}

/** Converts a settings, volume, unsubscribe or unlink `intent` to a clarification request. Others are unchanged. */
export function toClarification(intent: Intent): Intent {
  if (intent.kind === 'command' && /^un(?:subscribe|link)$/.test(intent.command))
    return { kind: 'clarification', about: 'stop' };
  if (intent.kind === 'volume') return { kind: 'clarification', about: 'volume' };
  if (intent.kind !== 'settings') return intent;
  return { kind: 'clarification', about: listClarificationTopics(intent.change)[0]! };
}
