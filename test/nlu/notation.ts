import { HOUR } from '../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, PAUSED_UNTIL_RESUMED } from '../../src/domain/notification-settings.ts';
import { parseIntents } from '../../src/nlu/parse-intents.ts';
import { NOON } from '../support/posts.ts';

export const PARSE_CONTEXT = {
  now: NOON,
  notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
  sites: ['stackoverflow'],
};

const formatTime = (minutes) => `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, '0')}`;

function formatSetting([name, value]) {
  if (value === null) return `${name}=none`;
  if (name === 'quietHours') return `${name}=${formatTime(value.from)}-${formatTime(value.to)}`;
  if (name === 'pausedUntil') return `pause=${value === PAUSED_UNTIL_RESUMED ? 'open' : `${(value - NOON) / HOUR}h`}`;
  return `${name}=${value}`;
}

function formatIntent(intent) {
  if (intent.kind === 'settings') return Object.entries(intent.change).map(formatSetting).join('; ');
  if (intent.kind === 'command') return [`/${intent.command}`, ...Object.values(intent.options ?? {})].join(' ');
  if (intent.kind === 'topic') return `${intent.action} ${formatTopic(intent)}`;
  return `${intent.kind} ${intent.action ?? intent.level ?? intent.direction ?? intent.about ?? intent.isAffirmative}`;
}

export function formatTopic({ topic, site }) {
  const mentions = topic.map((mention) => mention.words?.join(' ') ?? mention.tag ?? `"${mention.keyword}"`);
  return `${mentions.join(' + ')}${site ? ` @${site}` : ''}`;
}

/** Parses `message` and formats its intents in the notation of phrasings.txt: `more rust; less regex; cap=5`. */
export function formatIntents(message, context = PARSE_CONTEXT) {
  return parseIntents(message, context).map(formatIntent).join('; ');
}
