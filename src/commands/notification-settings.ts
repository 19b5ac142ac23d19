import type { App } from '../bot/app.ts';
import type { Context } from '../bot/context.ts';
import { UserError } from '../core/errors.ts';
import type { NotificationSettings } from '../domain/notification-settings.ts';
import type { ClarificationTopic } from '../nlu/intent.ts';
import { parsePauseOption, parseQuietOption, parseWaitOption, parseZoneOption } from '../nlu/options/schedule.ts';
import { applyIntents, getParseContext } from '../preferences/apply-intents.ts';
import { CLARIFICATION_PROMPTS } from '../preferences/notices.ts';
import type { CommandDeps } from './deps.ts';

const ZONE_OPTION = {
  name: 'zone',
  description: 'A time zone, such as Europe/Berlin',
  type: 'string',
  autocomplete: true,
} as const;

/** Registers the volume and schedule commands. Sent without a slash, they are parsed as free text. */
export function registerSettingCommands(app: App, deps: CommandDeps): void {
  async function updateSettings(
    context: Context,
    values: Partial<NotificationSettings>,
    clarificationTopic: ClarificationTopic,
  ): Promise<void> {
    const change = Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
    if (!(await applyIntents(deps, context, [{ kind: 'settings', change }])))
      throw new UserError(CLARIFICATION_PROMPTS[clarificationTopic]);
  }

  app.command(
    {
      name: 'volume',
      description: 'Choose how many questions you get',
      isFreeText: true,
      options: [
        { name: 'target', description: 'About this many picks a day', type: 'integer' },
        { name: 'cap', description: 'Never more messages than this in a day', type: 'integer' },
        { name: 'picks', description: 'False leaves just what you follow', type: 'boolean' },
      ],
    },
    (context) => {
      const { target, cap, picks } = context.options;
      return updateSettings(context, Math.min(target ?? 0, cap ?? 0) < 0 ? {} : { target, cap, picks }, 'volume');
    },
  );

  app.command(
    {
      name: 'delivery',
      description: 'Get questions at once, or in a digest',
      isFreeText: true,
      options: [
        {
          name: 'mode',
          description: 'Instant, daily or weekly',
          type: 'string',
          choices: ['instant', 'daily', 'weekly'],
        },
        { name: 'backlog', description: 'Whether a week without picks brings open questions', type: 'boolean' },
      ],
    },
    (context) =>
      updateSettings(context, { delivery: context.options.mode, backlogDigest: context.options.backlog }, 'delivery'),
  );

  app.command(
    {
      name: 'wait',
      description: 'Get only what is still unanswered after a time',
      isFreeText: true,
      options: [{ name: 'time', description: 'A time such as 2 hours, or off', type: 'string', required: true }],
    },
    (context) => updateSettings(context, { unansweredAfter: parseWaitOption(context.options.time) }, 'delay'),
  );

  app.command(
    {
      name: 'quiet',
      description: 'Set hours or days without messages',
      isFreeText: true,
      options: [
        { name: 'when', description: '22:00-07:00, weekends, or off', type: 'string', required: true },
        ZONE_OPTION,
      ],
    },
    (context) => {
      const { when, zone } = context.options;
      const change = parseQuietOption(when, getParseContext(deps, context).notificationSettings);
      return updateSettings(context, zone ? { ...change, timeZone: parseZoneOption(zone) } : change, 'quiet');
    },
  );

  app.command(
    {
      name: 'timezone',
      description: 'Set your time zone',
      isFreeText: true,
      options: [{ ...ZONE_OPTION, required: true }],
    },
    (context) => updateSettings(context, { timeZone: parseZoneOption(context.options.zone) }, 'zone'),
  );

  app.command(
    {
      name: 'pause',
      description: 'Take a break',
      isFreeText: true,
      options: [{ name: 'time', description: '2 weeks, until Monday, or a date such as 2027-03-01', type: 'string' }],
    },
    (context) => {
      const pausedUntil = parsePauseOption(context.options.time, getParseContext(deps, context));
      return updateSettings(context, { pausedUntil }, 'pause');
    },
  );

  app.command({ name: 'resume', description: 'End a pause' }, (context) =>
    updateSettings(context, { pausedUntil: null }, 'pause'),
  );
}
