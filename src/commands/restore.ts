import type { App } from '../bot/app.ts';
import { readAttachment } from '../bot/events.ts';
import { COST_PER_RULE } from '../bot/rate-limiter.ts';
import { UserError } from '../core/errors.ts';
import { yieldToEventLoop } from '../core/event-loop.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../domain/notification-settings.ts';
import { formatTerms, type Level, type Rule, type Term } from '../domain/rules.ts';
import { getSiteTitle, type Site } from '../domain/site.ts';
import { getRuleKey, precomputeRuleKeys } from '../domain/subscriber.ts';
import { buildConfirmation } from '../preferences/describe.ts';
import {
  editSubscriber,
  getDefaultSite,
  getOrCreateSubscriber,
  listSubscriberSites,
  upsertSubscription,
} from '../preferences/edit.ts';
import { buildTagNotices, type Notice } from '../preferences/notices.ts';
import { decodeAttachment } from '../preferences/options.ts';
import { resolveTopics, type TopicIntent } from '../preferences/resolve-topics.ts';
import { parseTermLabel } from '../preferences/rule-operations.ts';
import { normalizeTerm, validateTerms } from '../preferences/validate.ts';
import { enforceSiteQuota, requireUsableSite } from '../sync/sites.ts';
import type { CommandDeps } from './deps.ts';

import { type ParsedExport, parseExportFile, summarizeRules } from './export-file.ts';

type RuleSummary = ReadonlyMap<string, Level>;

export function registerRestoreCommand(app: App, deps: CommandDeps): void {
  const options = [
    { name: 'file', description: 'The file that export gave you', type: 'attachment' },
    { name: 'json', description: 'Its text, in place of the file', type: 'string' },
  ] as const;

  app.command(
    { name: 'restore', description: 'Replace your settings with an export', options, isFreeText: true },
    async (context) => {
      const { file, json = '' } = context.options;
      const parsedExport = await parseExportFile(file ? decodeAttachment(await readAttachment(file)) : json);
      const subscriber = getOrCreateSubscriber(deps, context.sender);
      const { unchangedRules, editedTags } = await reconcileTags(parsedExport, subscriber.rules);
      const intents = editedTags.map(([label, action]): TopicIntent => {
        const topic = parseLabel(label);
        validateTerms(topic);
        return { kind: 'topic', action, topic, site: null };
      });

      const subscriptions = new Map(
        parsedExport.subscriptions?.map((subscription) => [subscription.site, subscription]),
      );
      const { sites, notices: siteNotices } = await selectSites(deps, context.sender, [...subscriptions.keys()]);
      const resolvedTopics = await resolveTopics(
        deps,
        intents,
        sites.length > 0 ? sites : listSubscriberSites(deps, subscriber),
      );
      const tagRules = resolvedTopics.operations.map(({ action, terms, site }) => ({
        level: action as Level,
        terms,
        site,
      }));
      const restoredRules = [...unchangedRules, ...tagRules];
      context.chargeCost(COST_PER_RULE * (restoredRules.length + subscriber.rules.length));
      await precomputeRuleKeys([...restoredRules, ...subscriber.rules]);
      const rules = new Map(restoredRules.map((rule) => [getRuleKey(rule), rule]));
      await yieldToEventLoop();

      const edit = editSubscriber(deps, context.sender, (before) => {
        const after = {
          ...before,
          rules: [...rules.values()],
          subscriptions: parsedExport.subscriptions
            ? sites.map((site) => ({ ...subscriptions.get(site)!, since: 0 }))
            : before.subscriptions,
          notificationSettings: parsedExport.notificationSettings
            ? { ...DEFAULT_NOTIFICATION_SETTINGS, ...parsedExport.notificationSettings }
            : before.notificationSettings,
        };
        const withDefaultSite =
          after.subscriptions.length === 0 && !parsedExport.subscriptions
            ? upsertSubscription(after, getDefaultSite(deps))
            : after;
        return {
          ...withDefaultSite,
          active: (parsedExport.active ?? withDefaultSite.active) && withDefaultSite.subscriptions.length > 0,
        };
      });
      await yieldToEventLoop();
      const notices = [...siteNotices, ...buildTagNotices(resolvedTopics)];
      const resultText = edit.undoId ? 'Your settings are restored.' : 'Those are your settings already.';
      await context.reply(
        buildConfirmation(
          edit,
          [...notices.map(({ text }) => text), resultText],
          notices.flatMap(({ buttons = [] }) => buttons),
        ),
      );
    },
  );
}

/** The inverse of `formatTerms`. A quoted keyword may contain the separator. */
function parseLabel(label: string): Term[] {
  const termLabels = label.match(/"[^"]+"(?= \+ |$)|(?<=^| \+ )(?:(?! \+ ).)+/gs) ?? [];
  return termLabels.map((termLabel) => normalizeTerm(parseTermLabel(termLabel)));
}

/**
 * An export's `tags` summarizes its `rules`. If they differ, the one that does not match `currentRules` was edited.
 * Returns the rules to restore unchanged, and the entries of `tags` that replace the other rules.
 */
async function reconcileTags(
  { ruleSummary: tags, rules }: ParsedExport,
  currentRules: readonly Rule[],
): Promise<{ unchangedRules: readonly Rule[]; editedTags: [string, Level][] }> {
  if (!tags || !rules) return { unchangedRules: rules ?? [], editedTags: [...(tags ?? [])] };
  const summary = summarizeRules(rules);
  await yieldToEventLoop();
  const differences = listDifferences(summary, tags);
  if (differences.size === 0) return { unchangedRules: rules, editedTags: [] };

  const currentSummary = summarizeRules(currentRules);
  if (listDifferences(currentSummary, tags).size === 0) return { unchangedRules: rules, editedTags: [] };
  if (listDifferences(currentSummary, summary).size > 0) {
    const [label] = differences;
    throw new UserError(
      `In that file, "tags" and "rules" disagree about ${label!.slice(0, 100)}, so nothing changed. ` +
        'Keep the one that you edited, delete the other, and send it again.',
    );
  }
  return {
    unchangedRules: rules.filter(({ terms }) => !differences.has(formatTerms(terms))),
    editedTags: [...tags].filter(([label]) => differences.has(label)),
  };
}

/**
 * Returns the labels whose levels differ. The labels of `summary` are normalized; those of `tags` may contain spaces.
 */
function listDifferences(summary: RuleSummary, tags: RuleSummary): Set<string> {
  const unmatchedLabels = new Set(summary.keys());
  const differences = new Set<string>();
  for (const [label, level] of tags) {
    const key = summary.has(label) ? label : formatTerms(parseLabel(label));
    if (summary.get(key) === level) unmatchedLabels.delete(key);
    else differences.add(label);
  }
  return differences.union(unmatchedLabels);
}

/**
 * Returns the `requestedSites` that are usable and within quota, in order, and a notice that lists the others with the
 * causes.
 */
async function selectSites(
  deps: CommandDeps,
  sender: string,
  requestedSites: readonly Site[],
): Promise<{ sites: Site[]; notices: Notice[] }> {
  const sites: Site[] = [];
  const omittedSites: Site[] = [];
  const causes = new Set<string>();
  const subscribedSites = new Set(getOrCreateSubscriber(deps, sender).subscriptions.map(({ site }) => site));
  // Check subscribed sites first, so that a new site cannot exhaust their quota.
  for (const site of requestedSites.toSorted(
    (left, right) => Number(subscribedSites.has(right)) - Number(subscribedSites.has(left)),
  )) {
    try {
      enforceSiteQuota(deps, sender, [...sites, site]);
      await requireUsableSite(deps, site);
      sites.push(site);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      omittedSites.push(site);
      causes.add(error.message);
    }
  }
  const text = `I left out ${omittedSites.map(getSiteTitle).join(', ')}. ${[...causes].slice(0, 3).join(' ')}`;
  return {
    sites: requestedSites.filter((site) => sites.includes(site)),
    notices: omittedSites.length > 0 ? [{ text }] : [],
  };
}
