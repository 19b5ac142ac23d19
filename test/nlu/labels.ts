import { DAY, HOUR } from '../../src/core/time.ts';
import { PAUSED_UNTIL_RESUMED } from '../../src/domain/notification-settings.ts';
import { parseIntents } from '../../src/nlu/parse-intents.ts';
import { parseLink } from '../../src/nlu/slots/links.ts';
import { formatTopic, PARSE_CONTEXT } from './notation.ts';

// The label format of unseen-phrasings.json, which was model-labelled before the parser was run on it.

const WEEKDAY_NAMES = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'];
const formatTime = (minutes) => new Date(minutes * 60_000).toISOString().slice(11, 16);
const formatDuration = (seconds) =>
  seconds % DAY === 0 ? `${seconds / DAY}d` : seconds % HOUR === 0 ? `${seconds / HOUR}h` : `${seconds / 60}m`;

const FORMATTERS_BY_SETTING = {
  target: (count) => `target ${count}`,
  cap: (count) => `cap ${count}`,
  picks: (isEnabled) => `picks ${isEnabled ? 'on' : 'off'}`,
  delivery: (mode) => `delivery ${mode}`,
  timeZone: (zone) => `zone ${zone}`,
  quietHours: (hours) => (hours ? `quiet ${formatTime(hours.from)}-${formatTime(hours.to)}` : 'quiet off'),
  quietDays: (days) => (days.length > 0 ? `quiet days ${days.map((day) => WEEKDAY_NAMES[day - 1])}` : 'quiet off'),
  pausedUntil: (end) =>
    end === null
      ? 'resume'
      : end === PAUSED_UNTIL_RESUMED
        ? 'pause'
        : `pause ${formatDuration(end - PARSE_CONTEXT.now)}`,
  unansweredAfter: (seconds) => `unanswered ${seconds === null ? 'off' : formatDuration(seconds)}`,
  backlogDigest: (isEnabled) => `backlog digest ${isEnabled ? 'on' : 'off'}`,
};

function formatCommand({ command, options: { profile, link, tag, site } = {} }) {
  const parsedLink = parseLink(profile ?? link ?? '');
  if (parsedLink) return `${command} ${parsedLink.site} ${parsedLink.id}`;
  return [command, profile ? (site ?? 'stackoverflow') : site, profile ?? tag].filter(Boolean).join(' ');
}

/** Returns a label for each change or command in `message`. Clarification requests have no label. */
export function predictLabels(message) {
  const labels = parseIntents(message, PARSE_CONTEXT).flatMap((intent) => {
    if (intent.kind === 'command') return formatCommand(intent);
    if (intent.kind === 'settings')
      return Object.entries(intent.change).map(([name, value]) => FORMATTERS_BY_SETTING[name](value));
    if (intent.kind === 'volume') return `target ${intent.direction === 'more' ? 'up' : 'down'}`;
    if (intent.kind === 'clear' || intent.kind === 'feedback') return intent.kind;
    if (intent.kind !== 'topic' || intent.action === 'clarify') return [];
    // Without a site's tags for entity linking, a word sequence is a list of tags.
    const [{ words = [] }, ...otherMentions] = intent.topic;
    const topics = words.length > 1 && otherMentions.length === 0 ? words.map((tag) => [{ tag }]) : [intent.topic];
    return topics.map((topic) => `${intent.action} ${formatTopic({ ...intent, topic })}`);
  });
  return normalizeLabels(message, labels);
}

/** Sorts `labels`, keeps the last one per topic, and omits the site if `message` contains a tag URL. */
export function normalizeLabels(message, labels) {
  const canonicalLabels = labels
    .map((label) => label.replace('mathoverflow.net', 'mathoverflow'))
    .map((label) => (message.includes('/tagged/') ? label.replace(/ @\S+$/, '') : label));
  const getKey = (label) => label.replace(/^(?:(?:un)?(?:follow|ignore)|more|less) /, 'topic ');
  return [...new Map(canonicalLabels.map((label) => [getKey(label), label])).values()].sort();
}
