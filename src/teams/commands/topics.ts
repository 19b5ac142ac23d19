import type { App } from '../../bot/app.ts';
import type { Context } from '../../bot/context.ts';
import type { ServerChannel } from '../../bot/events.ts';
import { UserError } from '../../core/errors.ts';
import { enforceLimit } from '../../domain/limits.ts';
import { formatCount, joinRichText, type Message, type RichText } from '../../domain/message.ts';
import type { Term } from '../../domain/rules.ts';
import type { Site } from '../../domain/site.ts';
import { getTermsKey } from '../../domain/subscriber.ts';
import { DEFAULT_TIMEOUTS, getNextReportTime, listCoveredSites, type Team, type Topic } from '../../domain/team.ts';
import { parseTopicList } from '../../nlu/options/topic-list.ts';
import { getDefaultSite } from '../../preferences/edit.ts';
import { buildTagNotices } from '../../preferences/notices.ts';
import { parseSiteOption, SITE_OPTION, TAGS_OPTION } from '../../preferences/options.ts';
import { type ResolvedTopics, resolveTopics, type TopicIntent } from '../../preferences/resolve-topics.ts';
import { parseRuleOperation } from '../../preferences/rule-operations.ts';
import { countUnindexedRules, parseSiteField, validateTerms } from '../../preferences/validate.ts';
import type { Store } from '../../store/store.ts';
import { findSiteQuotaViolation, requireUsableSite } from '../../sync/sites.ts';
import type { TeamDeps } from '../deps.ts';
import { syncTeamBacklog } from '../jobs/backlog.ts';
import { enqueueMessage, toChannelDestination } from '../messages/publish.ts';
import { probeChannel } from '../messages/reachability.ts';
import { formatCoverage, MISSING_PERMISSIONS_WARNING } from '../messages/templates.ts';
import { reconcileCoverage } from '../tickets/reconcile.ts';
import { requireManagedChannel, requireManagedTeam } from './access.ts';

type TopicAction = Topic['level'] | 'unfollow';

interface TopicOperation {
  action: TopicAction;
  terms: readonly Term[];
  site: Site;
}

const TOPIC_COMMANDS = [
  { name: 'team cover', action: 'follow', description: 'Start a team in this channel, or add to what it covers' },
  { name: 'team exclude', action: 'ignore', description: 'Leave some questions out of what the team covers' },
  { name: 'team drop', action: 'unfollow', description: 'Remove a topic, or an exclusion, from the team' },
] as const;

const NO_CHANGE_TEXT = 'Nothing changed.';

/** Registers `/team cover`, `/team exclude` and `/team drop`. */
export function registerTopicCommands(app: App, deps: TeamDeps): void {
  const { store } = deps;
  const options = [{ ...TAGS_OPTION, required: true }, SITE_OPTION] as const;

  for (const { name, action, description } of TOPIC_COMMANDS) {
    const command = { name, description: `${description} (needs Manage Channels)`, serverOnly: true, options };
    app.command(command, async (context) => {
      const team =
        action === 'follow'
          ? store.teams.getByChannel(requireManagedChannel(context))
          : requireManagedTeam(store, context);
      const { tags, site } = context.options;
      const sites = site === undefined ? getDefaultSites(deps, team, action) : [parseSiteOption(site)];
      const resolvedTopics = await resolveTagsOption(deps, action, tags, sites);
      const operations = resolvedTopics.operations as TopicOperation[];
      await executeOperations(deps, context, operations, buildTeamTagNotice(resolvedTopics));
    });
  }

  app.button('team-topic', async (context) => {
    requireManagedChannel(context);
    const { action, terms, site } = parseRuleOperation(context.args);
    if ((action !== 'follow' && action !== 'ignore') || !site) throw new UserError('That button no longer works.');
    await requireUsableSite(deps, site);
    await executeOperations(deps, context, [{ action, terms, site }], {});
  });
}

/** Returns the team's first site for `follow`, and all of its sites for the other actions. */
function getDefaultSites(deps: TeamDeps, team: Team | undefined, action: TopicAction): Site[] {
  const sites = [...new Set(team?.topics.map(({ site }) => site))];
  if (sites.length === 0) return [getDefaultSite(deps)];
  return action === 'follow' ? sites.slice(0, 1) : sites;
}

/** Parses `text` and resolves its tags. `defaultSites` apply to the topics that name no site. */
async function resolveTagsOption(
  deps: TeamDeps,
  action: TopicAction,
  text: string,
  defaultSites: readonly Site[],
): Promise<ResolvedTopics> {
  const parsedTopics = parseTopicList(text, defaultSites);
  if (parsedTopics.length === 0) {
    throw new UserError(
      'The tags option names no topic. List them like this: rust, react*, python with pandas, "acme cloud". ' +
        'A lone * is the whole site.',
    );
  }
  if (action !== 'follow' && parsedTopics.some(({ isExcluded }) => isExcluded)) {
    throw new UserError(`Only /team cover takes "except". ${NO_CHANGE_TEXT}`);
  }
  enforceTopicLimit(parsedTopics.length);
  const intents = parsedTopics.flatMap(({ topic, site: explicitSite, isExcluded }) =>
    (explicitSite ? [explicitSite] : defaultSites).map(
      (site): TopicIntent => ({
        kind: 'topic',
        action: isExcluded ? 'ignore' : action,
        topic,
        site,
        isFromOption: true,
      }),
    ),
  );
  const sites = new Set(intents.map(({ site }) => site!));
  enforceLimit('sites', sites.size, 'sites per team', NO_CHANGE_TEXT);
  if (action !== 'unfollow') for (const site of sites) await requireUsableSite(deps, site);
  return resolveTopics(deps, intents, defaultSites);
}

/** Builds a subscriber's notices for unknown and ambiguous tags, with the buttons redirected to the team. */
function buildTeamTagNotice(resolvedTopics: ResolvedTopics): Message {
  const notices = buildTagNotices(resolvedTopics);
  const lines = notices.map(({ text }) => text);
  const buttons = notices.flatMap((notice) => notice.buttons ?? []);
  return {
    text: lines.length > 0 ? joinRichText(lines, '\n') : undefined,
    buttons: buttons.map((button) => ({
      ...button,
      label: button.label.replace(/^Follow/, 'Cover').replace(/^Ignore/, 'Exclude'),
      action: 'team-topic',
    })),
  };
}

/** Saves `operations`, replies with the resulting coverage and `notice`, and then syncs the backlog. */
async function executeOperations(
  deps: TeamDeps,
  context: Context,
  operations: readonly TopicOperation[],
  notice: Message,
): Promise<void> {
  if (operations.length === 0) return context.reply(notice);
  const { team, isNew, hasChanged } = saveTopics(deps, requireManagedChannel(context), operations);
  const canPost = isNew ? await probeChannel(deps, team) : team.unreachableSince === null;
  const usageHint = [
    'Members opt in with ',
    { code: '/team join' },
    '. ',
    { code: '/team backlog' },
    ' lists what is open.',
  ];
  const lines: RichText[] = [
    [hasChanged ? [] : `${NO_CHANGE_TEXT} `, 'This team covers ', formatCoverage(team), '.'],
    ...(notice.text ? [notice.text] : []),
    ...(canPost ? [] : [MISSING_PERMISSIONS_WARNING]),
    ...(isNew ? [usageHint] : []),
  ];
  await context.reply({ text: joinRichText(lines, '\n'), buttons: notice.buttons });
  if (hasChanged) await syncTeamBacklog(deps, team);
}

/** Applies `operations` to the team of `channel`, creating it if necessary, and reconciles its tickets. */
function saveTopics(
  deps: TeamDeps,
  channel: ServerChannel,
  operations: readonly TopicOperation[],
): { team: Team; isNew: boolean; hasChanged: boolean } {
  const { store, clock } = deps;
  const now = clock.now();
  return store.transaction(() => {
    const existingTeam = store.teams.getByChannel(channel);
    const previousTeam = existingTeam ?? createTeam(store, channel, now);
    const topics = operations.reduce(
      (result, operation) => applyOperation(result, operation, now),
      previousTeam.topics,
    );
    const team = { ...previousTeam, topics };
    validateAddedTopics(deps, previousTeam, team);
    store.teams.setTopics(team.id, topics);
    const hasChanged = topics !== previousTeam.topics;
    if (hasChanged) reconcileCoverage(store, previousTeam, team, now);
    if (!existingTeam) announceTeam(store, team, now);
    return { team, isNew: !existingTeam, hasChanged };
  });
}

function createTeam({ teams }: Store, { serverId, channelId }: ServerChannel, now: number): Team {
  const teamCount = teams.listByServer(serverId).length + 1;
  enforceLimit('teamsPerServer', teamCount, 'teams in a server', '/team disband ends one.');
  return teams.create({ serverId, channelId, ...DEFAULT_TIMEOUTS, reportAt: getNextReportTime(now) });
}

function announceTeam(store: Store, team: Team, now: number): void {
  const joinHint = ['Use ', { code: '/team join' }, ' to be offered those that suit you.'];
  const message = { text: ['Each new question on ', formatCoverage(team), ' now gets a card here. ', joinHint] };
  enqueueMessage(store, { key: `team:${team.id}:start`, to: toChannelDestination(team), message }, now);
}

/** Returns the same `topics` array if the operation is a no-op. */
function applyOperation(
  topics: readonly Topic[],
  { action, terms, site }: TopicOperation,
  now: number,
): readonly Topic[] {
  const termsKey = getTermsKey({ terms });
  const existingTopic = topics.find((topic) => topic.site === site && getTermsKey(topic) === termsKey);
  if ((existingTopic?.level ?? 'unfollow') === action) return topics;
  const otherTopics = topics.filter((topic) => topic !== existingTopic);
  return action === 'unfollow' ? otherTopics : [...otherTopics, { level: action, terms, site, since: now }];
}

/**
 * Enforces the limits only if `team` adds a topic to `previousTeam`, so that a team above a limit can still drop
 * topics. For limits on shared resources, all teams of a server count as one subscriber.
 */
function validateAddedTopics(deps: TeamDeps, previousTeam: Team, team: Team): void {
  const { topics } = team;
  const addedTopics = topics.filter((topic) => !previousTeam.topics.includes(topic));
  if (addedTopics.length === 0) return;
  for (const { terms, site } of addedTopics) {
    validateTerms(terms);
    parseSiteField(site);
  }
  enforceTopicLimit(topics.length);
  enforceLimit('sites', new Set(topics.map(({ site }) => site)).size, 'sites per team', NO_CHANGE_TEXT);

  const serverTeams = deps.store.teams
    .listByServer(team.serverId)
    .map((storedTeam) => (storedTeam.id === team.id ? team : storedTeam));
  if (countUnindexedRules(topics) > countUnindexedRules(previousTeam.topics)) {
    const unindexedCount = countUnindexedRules(serverTeams.flatMap((serverTeam) => serverTeam.topics));
    enforceLimit('unindexedRules', unindexedCount, "wildcard and keyword topics in one server's teams", NO_CHANGE_TEXT);
  }
  enforceServerSiteQuota(deps, team, serverTeams);
}

function enforceTopicLimit(topicCount: number): void {
  const hint = `${NO_CHANGE_TEXT} A wildcard such as php* can replace many.`;
  enforceLimit('teamTopics', topicCount, 'topics per team', hint);
}

function enforceServerSiteQuota(deps: TeamDeps, team: Team, serverTeams: readonly Team[]): void {
  const { subscribers, teams } = deps.store;
  const subscriberSites = new Set(subscribers.listSitesInUse().map(({ site }) => site));
  const violation = findSiteQuotaViolation(deps, {
    requestedSites: listCoveredSites(team),
    // Disabled teams count too, because `/team restore` enables their sites again.
    ownedSites: serverTeams.flatMap(listCoveredSites),
    isUsedByOthers: (site) =>
      subscriberSites.has(site) ||
      teams
        .listBySite(site)
        .some((otherTeam) => otherTeam.serverId !== team.serverId && listCoveredSites(otherTeam).includes(site)),
  });
  if (!violation) return;
  throw new UserError(
    `This bot's Stack Exchange quota is enough for ${formatCount(violation.capacity, 'site')}, so this server's teams ` +
      `can cover ${formatCount(violation.share, 'site')} that nobody else here uses. ${NO_CHANGE_TEXT} /team drop frees one.`,
  );
}
