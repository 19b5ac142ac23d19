import type { App } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { readAttachment } from '../bot/events.ts';
import { UserError } from '../core/errors.ts';
import { enforceLimit, LIMITS } from '../domain/limits.ts';
import { getSiteTitle } from '../domain/site.ts';
import type { Intent } from '../nlu/intent.ts';
import {
  applyIntents,
  expirePendingAction,
  getPendingAction,
  parseFreeText,
  setPendingAction,
} from '../preferences/apply-intents.ts';
import { getDefaultSite, getOrCreateSubscriber } from '../preferences/edit.ts';
import { decodeAttachment, parseAttachedTags } from '../preferences/options.ts';
import type { CommandDeps } from './deps.ts';
import { getLastSentQuestion } from './why.ts';

/** These commands run before a message's other intents, which depend on their result. */
const PRIORITY_COMMANDS = new Set(['undo', 'subscribe']);
const MAX_ACTIONS_PER_MESSAGE = 5;
const LIST_PLACEHOLDER = 'attached_list';
/** Matches the start of a JSON object, optionally preceded by `restore`, a code fence or comment lines. */
const EXPORT_PATTERN = /^\s*(?:restore\s*)?(?:```(?:json)?\s*)?(?:\/\/[^\n]{0,200}\n\s*){0,20}\{/i;
const NEXT_PAGE_PATTERN = /^(?:show (?:me )?)?(?:more|next(?: page)?)(?:,? please)?[.!]?$/i;

/** Handles messages that are not commands: sentences, profile URLs, attachments and confirmations. */
export function registerFreeTextHandler(app: App, deps: CommandDeps): void {
  app.on('message', async (context) => {
    const text = context.text.trim();
    const [file] = context.attachments;
    if (file) return handleAttachment(context, text, await readAttachment(file));
    if (EXPORT_PATTERN.test(text)) return context.runCommand('restore', { json: text });
    const pendingAction = getPendingAction(deps, context);
    if (pendingAction?.action === 'find' && NEXT_PAGE_PATTERN.test(text))
      return context.pressButton(pendingAction.action, pendingAction.args);
    if (/^\d{1,10}$/.test(text) && !isProfileId(context, Number(text))) return confirmProfileId(context, text);
    return dispatchIntents(context, await parseFreeText(deps, context, text));
  });

  app.on('answered', (context) => expirePendingAction(deps, context));

  /** Handles an export, a tag list that `text` refers to, or a long message that Discord converted to a file. */
  async function handleAttachment(context: Context, text: string, bytes: Uint8Array): Promise<void> {
    const content = decodeAttachment(bytes);
    if (EXPORT_PATTERN.test(content)) return context.runCommand('restore', { json: content });
    if (!text)
      enforceLimit('messageCharacters', content.length, 'characters in a message', 'Say "ignore" with a list.');
    const intents = text
      ? await parseCaption(context, text, parseAttachedTags(content))
      : await parseFreeText(deps, context, content);
    if (intents.every((intent) => intent.kind === 'topic' && intent.action === 'clarify'))
      throw new UserError('I changed nothing. Send that file again with a word for its tags: "ignore" or "follow".');
    return dispatchIntents(context, intents);
  }

  /** Parses the `text` sent with a tag list. One placeholder replaces `tags`, so no tag is parsed as a cue word. */
  async function parseCaption(context: Context, text: string, tags: readonly string[]): Promise<Intent[]> {
    const intents = await parseFreeText(deps, context, `${text} [${LIST_PLACEHOLDER}]`);
    return intents.flatMap((intent): Intent[] => {
      if (intent.kind !== 'topic') return [intent];
      const index = intent.topic.findIndex((mention) => 'tag' in mention && mention.tag === LIST_PLACEHOLDER);
      return index < 0 ? [intent] : tags.map((tag) => ({ ...intent, topic: intent.topic.with(index, { tag }) }));
    });
  }

  /** Returns true if `value` is unambiguous as a profile id: it replaces no linked profile and is not a daily count. */
  function isProfileId({ sender }: Context, value: number): boolean {
    const { subscriptions } = getOrCreateSubscriber(deps, sender);
    return (
      subscriptions.length === 0 ||
      (value > LIMITS.questionsPerDay && subscriptions.every(({ profileId }) => profileId === null))
    );
  }

  function confirmProfileId(context: Context, digits: string): Promise<void> {
    const site = getDefaultSite(deps);
    const linkButton = { label: `Link user ${digits}`, action: 'link', args: [site, digits] };
    setPendingAction(deps, context, linkButton);
    return context.reply({
      text: `Is that your user id on ${getSiteTitle(site)}? For a number of questions, say "about 8 a day".`,
      buttons: [linkButton],
    });
  }

  async function dispatchIntents(context: Context, intents: readonly Intent[]): Promise<void> {
    const actionIntents = intents
      .filter(({ kind }) => ['command', 'answer', 'feedback'].includes(kind))
      .slice(0, MAX_ACTIONS_PER_MESSAGE);
    const isPriorityCommand = (intent: Intent): boolean =>
      intent.kind === 'command' && PRIORITY_COMMANDS.has(intent.command);
    for (const intent of actionIntents.filter(isPriorityCommand)) await runActionIntent(context, intent);
    const hasReplied = await applyIntents(deps, context, intents);
    for (const intent of actionIntents.filter((intent) => !isPriorityCommand(intent)))
      await runActionIntent(context, intent);
    if (hasReplied || actionIntents.length > 0) return;
    if (!deps.store.subscribers.get(context.sender)) return context.runCommand('help');
    await context.reply({ text: 'I changed nothing. Try "more rust, less regex", or say "help".' });
  }

  async function runActionIntent(context: Context, intent: Intent): Promise<void> {
    if (intent.kind === 'command') return context.runCommand(intent.command, intent.options);
    if (intent.kind === 'feedback') {
      const { site, questionId } = getLastSentQuestion(deps, context.sender);
      return context.pressButton(intent.level, [site, String(questionId)]);
    }
    if (intent.kind !== 'answer' || !intent.isAffirmative)
      return context.reply({ text: 'All right, nothing changed.' });
    const pendingAction = getPendingAction(deps, context);
    if (!pendingAction) throw new UserError('I was not waiting for a yes, so nothing changed.');
    return context.pressButton(pendingAction.action, pendingAction.args);
  }
}
