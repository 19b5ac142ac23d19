import type { Context } from '../bot/context.ts';
import { COST_PER_RULE } from '../bot/rate-limiter.ts';
import { UserError } from '../core/errors.ts';
import { yieldToEventLoop } from '../core/event-loop.ts';
import { MINUTE } from '../core/time.ts';
import { enforceLimit, enforceRuleCount, enforceTokenCount, LIMITS } from '../domain/limits.ts';
import type { Button } from '../domain/message.ts';
import type { NotificationSettings } from '../domain/notification-settings.ts';
import type { Level } from '../domain/rules.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import { isEmptyPatch } from '../domain/subscriber.ts';
import { getPickLimit } from '../matching/budget.ts';
import type { MatchingDeps } from '../matching/deps.ts';
import { buildInitialSuggestions } from '../matching/suggest.ts';
import { type Intent, type ParseContext, RULE_REMOVALS } from '../nlu/intent.ts';
import { type MaskedMessage, maskMessage, parseMaskedMessage } from '../nlu/parse-intents.ts';
import { countProseCharacters } from '../nlu/syntax/entity-masker.ts';
import { getPolarity } from '../nlu/syntax/phrase-actions.ts';
import { requireUsableSite } from '../sync/sites.ts';
import { buildConfirmation } from './describe.ts';
import { editSubscriber, getDefaultSite, getOrCreateSubscriber, listSubscriberSites } from './edit.ts';
import {
  buildAmbiguityNotices,
  buildOperationNotices,
  buildSettingNotices,
  buildTagNotices,
  CLARIFICATION_PROMPTS,
  getDefaultButton,
  type Notice,
} from './notices.ts';
import { listWords, resolveCachedTopic, resolveTopics } from './resolve-topics.ts';
import { applyRuleOperations, type RuleOperation } from './rule-operations.ts';
import { enforceSiteCount } from './validate.ts';

/** Matches a placeholder of `EntityMasker` that another follows, with the separator between them. */
const NON_FINAL_LIST_ITEM = /\p{Co}\d+[ ,;\n]{1,8}(?=\p{Co})/gu;
/** "More questions" multiplies the target by this, and "fewer questions" divides it. */
const VOLUME_STEP_FACTOR = 1.5;

export function getParseContext(deps: MatchingDeps, { sender }: Context): ParseContext {
  const subscriber = getOrCreateSubscriber(deps, sender);
  return {
    now: deps.clock.now(),
    notificationSettings: subscriber.notificationSettings,
    sites: listSubscriberSites(deps, subscriber),
  };
}

/** Parses `text` into intents. The size limits of each parser stage are checked before it runs. */
export async function parseFreeText(deps: MatchingDeps, context: Context, text: string): Promise<Intent[]> {
  enforceTokenCount(text);
  const masked = maskMessage(text);
  enforceRuleCount(masked.masker.entityCount);
  const hint = 'Nothing changed. Send it in parts, or put a long list in /ignore or /follow.';
  const proseLength = countProseCharacters(masked.text);
  enforceLimit('proseCharacters', proseLength, 'characters outside a list of tags', hint);
  await yieldToEventLoop();
  const parseContext = getParseContext(deps, context);
  // The first item of a list is not masked, so a list just over the limit passes the check above.
  if (masked.masker.entityCount + proseLength > LIMITS.rules) enforceRuleCount(countTerms(masked, parseContext));
  return parseMaskedMessage(masked, parseContext);
}

/** Counts the tags and keywords in `masked` by parsing it with each run of list items collapsed to its last item. */
function countTerms(masked: MaskedMessage, parseContext: ParseContext): number {
  let termCount = 0;
  const text = masked.text.replace(NON_FINAL_LIST_ITEM, () => {
    termCount++;
    return '';
  });
  for (const intent of parseMaskedMessage({ ...masked, text }, parseContext)) {
    if (intent.kind !== 'topic' || intent.action === 'clarify') continue;
    termCount += intent.topic.flatMap(listWords).length;
  }
  return termCount;
}

/**
 * Applies the rule and setting `intents` as one undoable edit, and replies with a confirmation. Returns false, without
 * replying, if there is no change and no notice.
 */
export async function applyIntents(deps: MatchingDeps, context: Context, intents: readonly Intent[]): Promise<boolean> {
  const subscriber = getOrCreateSubscriber(deps, context.sender);
  const sites = listSubscriberSites(deps, subscriber);
  const topicIntents = intents.filter((intent) => intent.kind === 'topic');
  const actionableIntents = topicIntents.filter(({ action }) => action !== 'clarify');
  const namedSites = new Set(actionableIntents.map((intent) => intent.site ?? sites[0]!));
  enforceSiteCount(namedSites.size);
  for (const site of namedSites) {
    if (!subscriber.subscriptions.some((subscription) => subscription.site === site))
      await requireUsableSite(deps, site);
  }
  context.chargeCost(COST_PER_RULE * topicIntents.length);
  // Parsing, resolving and saving thousands of rules are each slow, so yield between the stages.
  await yieldToEventLoop();
  const resolvedTopics = await resolveTopics(deps, actionableIntents, sites);
  await yieldToEventLoop();
  const ambiguousTopics = topicIntents
    .filter(({ action }) => action === 'clarify')
    .flatMap((intent) => resolveCachedTopic(deps, intent, sites).map((terms) => ({ terms, site: intent.site })));
  const prompts = new Set(
    intents.flatMap((intent) => (intent.kind === 'clarification' ? [CLARIFICATION_PROMPTS[intent.about]] : [])),
  );

  setPendingAction(deps, context, getDefaultButton(resolvedTopics));
  const notices = [
    ...buildTagNotices(resolvedTopics),
    ...buildAmbiguityNotices([...resolvedTopics.ambiguousTopics, ...ambiguousTopics]),
    ...[...prompts].map((text) => ({ text })),
  ];
  return commitOperations(deps, context, resolvedTopics.operations, { intents, notices });
}

/**
 * Applies `operations`, whose tags are already resolved, and the setting and clear `intents`, then replies. Returns
 * false, without replying, if there is no change and no notice.
 */
export async function commitOperations(
  deps: MatchingDeps,
  context: Context,
  operations: readonly RuleOperation[],
  { intents = [], notices = [] }: { intents?: readonly Intent[]; notices?: readonly Notice[] } = {},
): Promise<boolean> {
  const enrollmentOptions = {
    defaultSite: getDefaultSite(deps),
    isNewSubscriber: !deps.store.subscribers.get(context.sender),
  };
  const isTeamMember = deps.store.teams.isMember(context.sender);
  const edit = editSubscriber(deps, context.sender, (subscriber) =>
    applySettingIntents(
      applyRuleOperations(applyClearIntents(subscriber, intents), operations, enrollmentOptions),
      intents,
      isTeamMember,
    ),
  );
  context.chargeCost(COST_PER_RULE * edit.patch.rules.removed.length);
  await yieldToEventLoop();
  const allNotices = [
    ...notices,
    ...buildOperationNotices(operations, edit),
    ...buildSettingNotices(intents, edit, deps.clock.now()),
  ];
  if (isEmptyPatch(edit.patch) && allNotices.length === 0) {
    if (!intents.some(({ kind }) => kind === 'clear')) return false;
    allNotices.push({ text: 'You had no such rules.' });
  }
  const isNewWithoutProfile =
    edit.patch.active && edit.after.subscriptions.every(({ profileId }) => profileId === null);
  if (isNewWithoutProfile)
    allNotices.push({ text: 'Paste the link to your profile, and I will also pick questions like those you answer.' });
  await context.reply(
    buildConfirmation(
      edit,
      allNotices.map(({ text }) => text),
      allNotices.flatMap(({ buttons = [] }) => buttons),
    ),
  );

  if (isNewWithoutProfile && operations.some(({ action }) => getPolarity(action) > 0)) {
    const suggestions = await buildInitialSuggestions(deps, edit.after, edit.after.subscriptions.at(-1)!.site);
    if (suggestions) await context.reply(suggestions);
  }
  return true;
}

function applyClearIntents(subscriber: Subscriber, intents: readonly Intent[]): Subscriber {
  const removedLevels = new Set<Level>(
    intents.flatMap((intent) => (intent.kind === 'clear' ? RULE_REMOVALS[intent.action] : [])),
  );
  if (removedLevels.size === 0) return subscriber;
  return { ...subscriber, rules: subscriber.rules.filter(({ level }) => !removedLevels.has(level)) };
}

/**
 * Returns `subscriber` with the setting and volume `intents` applied. A requested cap lowers the target if necessary,
 * and a requested target raises the cap.
 */
function applySettingIntents(subscriber: Subscriber, intents: readonly Intent[], isTeamMember: boolean): Subscriber {
  const requestedSettings: Partial<NotificationSettings> = {};
  const { target, cap } = subscriber.notificationSettings;
  for (const intent of intents) {
    if (intent.kind === 'settings') Object.assign(requestedSettings, intent.change);
    if (intent.kind !== 'volume') continue;
    requestedSettings.target =
      intent.direction === 'more'
        ? Math.ceil(target * VOLUME_STEP_FACTOR)
        : Math.max(1, Math.floor(Math.min(target, cap) / VOLUME_STEP_FACTOR));
  }
  if (requestedSettings.cap === 0)
    throw new UserError('For no messages at all, say "pause". For one a day, say "daily digest".');
  if (requestedSettings.quietDays?.length === 7)
    throw new UserError('That is every day of the week. Say "pause" instead.');

  const notificationSettings = { ...subscriber.notificationSettings, ...requestedSettings };
  if (requestedSettings.target === 0) Object.assign(notificationSettings, { target, picks: false });
  else if (requestedSettings.target !== undefined && requestedSettings.target >= target)
    notificationSettings.picks = requestedSettings.picks ?? true;
  if (requestedSettings.cap !== undefined)
    notificationSettings.target = Math.min(notificationSettings.target, requestedSettings.cap);
  else if (requestedSettings.target && requestedSettings.target >= target) {
    const isTargetWithinCap = (): boolean =>
      getPickLimit({ ...subscriber, notificationSettings }, isTeamMember) >= requestedSettings.target!;
    while (!isTargetWithinCap() && notificationSettings.cap < LIMITS.questionsPerDay) notificationSettings.cap += 1;
  }
  return { ...subscriber, notificationSettings };
}

const PENDING_ACTION_KEY = 'offer';
const PENDING_ACTION_TTL_SECONDS = 15 * MINUTE;

/** A button action that the sender's next message can trigger with "yes" or "next". Stored as JSON. */
interface PendingAction {
  action: string;
  args: readonly string[];
  expiresAt: number;
  /** True until the request that created the action has finished. */
  fresh: boolean;
}

type PendingActionDeps = Pick<MatchingDeps, 'store' | 'clock'>;

export function setPendingAction(
  { store, clock }: PendingActionDeps,
  { sender }: Context,
  button: Button | undefined,
): void {
  if (!button || 'url' in button) return;
  const pendingAction: PendingAction = {
    action: button.action,
    args: button.args,
    expiresAt: clock.now() + PENDING_ACTION_TTL_SECONDS,
    fresh: true,
  };
  store.subscribers.setDialogState(sender, PENDING_ACTION_KEY, pendingAction);
}

export function getPendingAction({ store, clock }: PendingActionDeps, { sender }: Context): PendingAction | undefined {
  const pendingAction = store.subscribers.getDialogState<PendingAction>(sender, PENDING_ACTION_KEY);
  return pendingAction && !pendingAction.fresh && pendingAction.expiresAt >= clock.now() ? pendingAction : undefined;
}

/** Call after every request. Activates an action that this request created, and deletes an older one. */
export function expirePendingAction({ store }: PendingActionDeps, { sender }: Context): void {
  const pendingAction = store.subscribers.getDialogState<PendingAction>(sender, PENDING_ACTION_KEY);
  if (pendingAction)
    store.subscribers.setDialogState(
      sender,
      PENDING_ACTION_KEY,
      pendingAction.fresh ? { ...pendingAction, fresh: false } : undefined,
    );
}
