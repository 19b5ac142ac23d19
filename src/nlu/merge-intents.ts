import { PAUSED_UNTIL_RESUMED } from '../domain/notification-settings.ts';
import { type ClarificationTopic, getSettingsChange, type Intent, listClarificationTopics } from './intent.ts';
import { DEFAULT_QUIET_HOURS } from './slots/quiet-hours.ts';

/** A false positive is costly, so these need explicit options or a message with no other request. */
const DESTRUCTIVE_COMMANDS = new Set(['unsubscribe', 'unlink', 'delete me']);
/** The values that the slot parsers use when a clause specifies none. */
const DEFAULT_SLOT_VALUES: readonly unknown[] = [PAUSED_UNTIL_RESUMED, DEFAULT_QUIET_HOURS, 0];

/** Removes the duplicate, overridden and superseded intents from the `parsedIntents` of one message. */
export function mergeIntents(parsedIntents: readonly Intent[]): Intent[] {
  const intents = removeDuplicates(removeOverriddenSettings(parsedIntents));
  const requests = intents.filter(
    (intent) => intent.kind !== 'answer' && !(intent.kind === 'topic' && intent.action === 'clarify'),
  );
  const filledSlots = new Set(requests.flatMap((intent) => listClarificationTopics(getSettingsChange(intent))));
  return intents.flatMap((intent): Intent | Intent[] => {
    if (isDestructive(intent) && !hasOptions(intent) && !requests.every(isDestructive))
      return { kind: 'clarification', about: 'alone' };
    return isSuperseded(intent, intents, requests.length, filledSlots) ? [] : intent;
  });
}

function isSuperseded(
  intent: Intent,
  intents: readonly Intent[],
  requestCount: number,
  filledSlots: ReadonlySet<ClarificationTopic>,
): boolean {
  // In "no, more rust", the request supersedes the answer.
  if (intent.kind === 'answer')
    return !intents.every((other) => other.kind === 'answer' && (other.isAffirmative || !intent.isAffirmative));
  if (intent.kind === 'clarification' && intent.about === 'stop') return requestCount > 1;
  // In "the digest is annoying, make it instant", the second clause fills the slot.
  if (intent.kind === 'clarification') return intent.isStatement === true && filledSlots.has(intent.about);
  if (intent.kind === 'volume') return intent.isComplaint ? filledSlots.size > 0 : filledSlots.has('volume');
  return isSubscribeCommand(intent) && !hasOptions(intent) && requestCount > 1;
}

/** Keeps the last value of each setting. A default never overrides a value: "away for 10 days, so pause". */
function removeOverriddenSettings(intents: readonly Intent[]): Intent[] {
  const intentBySetting = new Map<string, Intent>();
  for (const intent of intents) {
    for (const [name, value] of Object.entries(getSettingsChange(intent))) {
      if (!intentBySetting.has(name) || !DEFAULT_SLOT_VALUES.includes(value)) intentBySetting.set(name, intent);
    }
  }
  const effectiveIntents = new Set(intentBySetting.values());
  return intents.filter((intent) => intent.kind !== 'settings' || effectiveIntents.has(intent));
}

/** Reduces "why did I get this? URL" to one command, and "too many, ease up" to one volume intent. */
function removeDuplicates(intents: readonly Intent[]): Intent[] {
  const commandsWithOptions = new Set(
    intents.flatMap((intent) => (intent.kind === 'command' && hasOptions(intent) ? intent.command : [])),
  );
  const seenKeys = new Set<string>();
  return intents.filter((intent) => {
    if (intent.kind === 'topic') return true;
    const key = intent.kind === 'volume' ? intent.direction : JSON.stringify(intent);
    const isDuplicate =
      seenKeys.has(key) ||
      (intent.kind === 'command' && !hasOptions(intent) && commandsWithOptions.has(intent.command));
    seenKeys.add(key);
    return !isDuplicate;
  });
}

export function isSubscribeCommand(intent: Intent): boolean {
  return intent.kind === 'command' && intent.command === 'subscribe';
}

function isDestructive(intent: Intent): boolean {
  return intent.kind === 'command' && DESTRUCTIVE_COMMANDS.has(intent.command);
}

function hasOptions(intent: Intent): boolean {
  return intent.kind === 'command' && Object.keys(intent.options ?? {}).length > 0;
}
