import type { App } from '../bot/app.ts';
import { WRONG_OWNER_MESSAGE } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { UserError } from '../core/errors.ts';
import type { StoredMatch } from '../domain/match.ts';
import { SNOOZE_DURATION } from '../domain/notification-settings.ts';
import { formatTerms, type Rule } from '../domain/rules.ts';
import { explainQuestion } from '../matching/explain.ts';
import { commitOperations } from '../preferences/apply-intents.ts';
import { getOrCreateSubscriber } from '../preferences/edit.ts';
import type { Notice } from '../preferences/notices.ts';
import { buildOperationButtons } from '../preferences/rule-operations.ts';
import type { CommandDeps } from './deps.ts';

/** Registers the buttons of a question DM. Each edit appears in `status`, and `undo` reverts it. */
export function registerFeedbackButtons(app: App, deps: CommandDeps): void {
  const { store, clock } = deps;

  function requireMatch({ sender, args: [site = '', questionId] }: Context & { args: readonly string[] }): StoredMatch {
    const match = store.matches.get(sender, site, Number(questionId));
    if (!match)
      throw new UserError(`${WRONG_OWNER_MESSAGE} If it was yours, the question is too old for me to remember.`);
    return match;
  }

  /**
   * Returns the question's tags by ascending question count. If a count is missing, it reverses the API's order, which
   * is by descending usage.
   */
  function sortTagsBySpecificity({ site, question }: StoredMatch): string[] {
    const tags = question.tags.toReversed();
    const questionCounts = new Map(tags.map((tag) => [tag, store.tags.getTotal(site, tag)]));
    return [...questionCounts.values()].includes(undefined)
      ? tags
      : tags.sort((left, right) => questionCounts.get(left)! - questionCounts.get(right)!);
  }

  for (const level of ['more', 'less'] as const) {
    app.button(level, async (context) => {
      const match = requireMatch(context);
      const { rules } = getOrCreateSubscriber(deps, context.sender);
      const tags = sortTagsBySpecificity(match);
      const findRule = (tag: string, levels: readonly Rule['level'][]): Rule | undefined =>
        rules.find(
          (rule) =>
            levels.includes(rule.level) && (rule.site ?? match.site) === match.site && formatTerms(rule.terms) === tag,
        );
      // Feedback never replaces an explicit `follow` or `ignore` rule.
      const tag = tags.find((candidate) => !findRule(candidate, ['follow', 'ignore']));
      const terms = tag ? [{ tag }] : [];
      const followRules = tags.flatMap((candidate) => findRule(candidate, ['follow']) ?? []);

      const qualifier = tag === tags[0] ? 'tag.' : 'tag that you neither follow nor ignore.';
      const explanation = tag
        ? [{ code: tag }, ` is the question's most specific ${qualifier}`]
        : 'You already follow or ignore each of its tags.';
      const notices: Notice[] = [{ text: explanation }];
      if (level === 'less' && match.source === 'follow') {
        notices.push({
          text: 'You got it through a follow, and follows always arrive unless you ignore them.',
          buttons: [
            ...followRules.flatMap((rule) => buildOperationButtons({ ...rule, action: 'unfollow' })),
            ...(tag ? buildOperationButtons({ action: 'ignore', terms, site: null }) : []),
          ],
        });
      }
      await commitOperations(deps, context, tag ? [{ action: level, terms, site: null }] : [], { notices });
    });
  }

  app.button('snooze', async (context) => {
    requireMatch(context);
    const pausedUntil = Math.max(
      clock.now() + SNOOZE_DURATION,
      getOrCreateSubscriber(deps, context.sender).notificationSettings.pausedUntil ?? 0,
    );
    await commitOperations(deps, context, [], { intents: [{ kind: 'settings', change: { pausedUntil } }] });
  });

  app.button('why', async (context) => {
    const { site, question } = requireMatch(context);
    await context.reply({
      text: await explainQuestion(deps, getOrCreateSubscriber(deps, context.sender), site, question),
    });
  });
}
