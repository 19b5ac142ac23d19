import type { App } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { COST_PER_RULE } from '../bot/rate-limiter.ts';
import { UserError } from '../core/errors.ts';
import { yieldToEventLoop } from '../core/event-loop.ts';
import { joinRichText } from '../domain/message.ts';
import type { Subscriber } from '../domain/subscriber.ts';
import {
  applyPatch,
  getTermsKey,
  isEmptyPatch,
  precomputeRuleKeys,
  type SubscriberPatch,
} from '../domain/subscriber.ts';
import { describePatch } from '../preferences/describe.ts';
import { editSubscriber, getOrCreateSubscriber, listSubscriberSites } from '../preferences/edit.ts';
import type { CommandDeps } from './deps.ts';

/** Bounds the tag lookups per undo. Only rules that are no longer stored can have been renamed. */
const MAX_RENAMED_RULES = 1000;
const ALREADY_UNDONE_MESSAGE = 'That is already undone, or too old to undo.';

/** The command reverts the latest edit. An Undo button reverts one specific edit, and preserves later ones. */
export function registerUndoCommand(app: App, deps: CommandDeps): void {
  const { store } = deps;

  async function revertEdit(context: Context, undoId?: number): Promise<void> {
    const entry = store.undoLog.find(context.sender, undoId);
    if (!entry) throw new UserError(undoId ? ALREADY_UNDONE_MESSAGE : 'There is nothing to undo.');
    const { added, removed } = entry.inversePatch.rules;
    context.chargeCost(COST_PER_RULE * (added.length + removed.length));
    await precomputeRuleKeys([...added, ...removed, ...getOrCreateSubscriber(deps, context.sender).rules]);
    const { patch, after } = editSubscriber(
      deps,
      context.sender,
      (subscriber) => {
        if (!store.undoLog.delete(entry.id)) throw new UserError(ALREADY_UNDONE_MESSAGE);
        return applyPatch(subscriber, addRenamedRules(entry.inversePatch, subscriber));
      },
      { isUndoable: false },
    );
    await yieldToEventLoop();
    const lines = isEmptyPatch(patch) ? ['A later change had already replaced that.'] : describePatch(patch, after);
    return context.reply({ text: joinRichText(['Undone.', ...lines], '\n') });
  }

  /** Extends `inversePatch` to also remove unverified rules that were later renamed to their canonical tags. */
  function addRenamedRules(inversePatch: SubscriberPatch, subscriber: Subscriber): SubscriberPatch {
    const storedKeys = new Set(subscriber.rules.map(getTermsKey));
    const missingRules = inversePatch.rules.removed.filter((rule) => !storedKeys.has(getTermsKey(rule)));
    const renamedRules = missingRules.slice(0, MAX_RENAMED_RULES).flatMap((rule) =>
      (rule.site ? [rule.site] : listSubscriberSites(deps, subscriber)).map((site) => ({
        ...rule,
        terms: rule.terms.map((term) =>
          'tag' in term ? { tag: store.tags.lookUpTag(site, term.tag).canonicalName ?? term.tag } : term,
        ),
      })),
    );
    return {
      ...inversePatch,
      rules: { ...inversePatch.rules, removed: [...inversePatch.rules.removed, ...renamedRules] },
    };
  }

  app.command({ name: 'undo', description: 'Take back your last change' }, (context) => revertEdit(context));
  app.button('undo', (context) => revertEdit(context, Number(context.args[0]) || -1));
}
