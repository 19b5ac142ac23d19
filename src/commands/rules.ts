import type { App } from '../bot/app.ts';
import { readAttachment } from '../bot/events.ts';
import { UserError } from '../core/errors.ts';
import { yieldToEventLoop } from '../core/event-loop.ts';
import { formatTerms } from '../domain/rules.ts';
import { type Intent, isRuleRemoval } from '../nlu/intent.ts';
import { parseTopicList } from '../nlu/options/topic-list.ts';
import { applyIntents, commitOperations } from '../preferences/apply-intents.ts';
import { getOrCreateSubscriber, listSubscriberSites } from '../preferences/edit.ts';
import {
  decodeAttachment,
  parseAttachedTags,
  parseOptionalSite,
  SITE_OPTION,
  TAGS_OPTION,
} from '../preferences/options.ts';
import { parseRuleOperation, RULE_BUTTON_ACTION } from '../preferences/rule-operations.ts';
import type { CommandDeps } from './deps.ts';

const COMMAND_DESCRIPTIONS = {
  follow: 'Get every question on a topic',
  unfollow: 'Take back a follow, more or only',
  more: 'Get more picks on a topic',
  less: 'Get fewer picks on a topic',
  only: 'Get picks on these topics alone',
  ignore: 'Never get questions on a topic',
  unignore: 'Take back an ignore or less',
};

const OPTIONS = [
  TAGS_OPTION,
  SITE_OPTION,
  { name: 'file', description: 'A list of tags', type: 'attachment' },
] as const;

type RuleCommand = keyof typeof COMMAND_DESCRIPTIONS;

/** The `tags` values that remove all rules of a level, as in `/only off` and `/unignore all`. */
const CLEAR_PATTERNS: Partial<Record<RuleCommand, RegExp>> = {
  only: /^off$/,
  unfollow: /^(?:all|everything)$/,
  unignore: /^(?:all|everything)$/,
};

/** Registers one command per rule action. The `tags` option is parsed as a topic list, not as a sentence. */
export function registerRuleCommands(app: App, deps: CommandDeps): void {
  for (const [name, description] of Object.entries(COMMAND_DESCRIPTIONS) as [RuleCommand, string][]) {
    app.command({ name, description, options: OPTIONS, isFreeText: true }, async (context) => {
      const { tags = '', file } = context.options;
      const site = parseOptionalSite(context.options.site) ?? null;
      const subscriber = getOrCreateSubscriber(deps, context.sender);
      const normalizedTags = tags.trim().toLowerCase();
      const isClear = CLEAR_PATTERNS[name]?.test(normalizedTags) && !site && !file;
      if (isClear && !subscriber.rules.some(({ terms }) => formatTerms(terms) === normalizedTags)) {
        await applyIntents(deps, context, [{ kind: 'clear', action: isRuleRemoval(name) ? name : 'widen' }]);
        return;
      }

      const topicItems = parseTopicList(tags, listSubscriberSites(deps, subscriber));
      if (topicItems.some(({ isExcluded }) => isExcluded) && !['follow', 'more', 'only'].includes(name))
        throw new UserError(`/${name} takes no exceptions, so nothing changed. List just the tags to ${name}.`);
      for (const tag of file ? parseAttachedTags(decodeAttachment(await readAttachment(file))) : [])
        topicItems.push({ topic: [{ tag }], site: null, isExcluded: false });
      await yieldToEventLoop();
      const intents = topicItems.map(
        (item): Intent => ({
          kind: 'topic',
          action: item.isExcluded ? 'ignore' : name,
          topic: item.topic,
          site: item.site ?? site,
          isFromOption: true,
        }),
      );
      if (!(await applyIntents(deps, context, intents))) throw new UserError(`Name a tag, as in "/${name} rust".`);
    });
  }

  app.button(RULE_BUTTON_ACTION, async (context) => {
    await commitOperations(deps, context, [parseRuleOperation(context.args)]);
  });
}
