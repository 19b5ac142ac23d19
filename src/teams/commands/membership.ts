import type { App } from '../../bot/app.ts';
import { UserError } from '../../core/errors.ts';
import { enforceLimit } from '../../domain/limits.ts';
import { createMention, joinRichText, type Message, type RichText } from '../../domain/message.ts';
import { getProfileUrl, getSiteTitle, parseStackExchangeId, type Site } from '../../domain/site.ts';
import { listCoveredSites, type Team, type TeamMember } from '../../domain/team.ts';
import { parseLink } from '../../nlu/slots/links.ts';
import { getOrCreateSubscriber, WELCOME_PENDING_KEY } from '../../preferences/edit.ts';
import { isSiteAllowed } from '../../stackexchange/sites-in-use.ts';
import type { Store } from '../../store/store.ts';
import { fetchHistory, fetchNetworkProfiles } from '../../sync/history-subscribe.ts';
import type { TeamDeps } from '../deps.ts';
import { buildTeamSelectionMessage, formatTeamName } from '../messages/templates.ts';
import { leaveTeam } from '../tickets/departures.ts';
import { requireChannelTeam, requireManagedTeam, requireNotRemoved } from './access.ts';
import { recordSenderName } from './personal.ts';

interface Profile {
  site: Site;
  profileId: number;
}

const MAX_REMOVALS_PER_TEAM = 1000;

const JOIN_COMMAND = {
  name: 'team join',
  description: "Be offered the questions of this channel's team that suit you",
  serverOnly: true,
  options: [
    { name: 'profile', description: 'The link to your Stack Exchange profile, or your user id', type: 'string' },
    { name: 'offers', description: 'False to get no DMs, and only claim from the channel', type: 'boolean' },
  ],
} as const;

const MEMBER_OPTION = {
  name: 'member',
  description: 'Their @mention, or their Discord id',
  type: 'string',
  required: true,
} as const;

const REMOVE_COMMAND = {
  name: 'team remove',
  description: 'Take someone out of the team, and keep them out (needs Manage Channels)',
  serverOnly: true,
  options: [MEMBER_OPTION],
} as const;

const READMIT_COMMAND = {
  name: 'team readmit',
  description: 'Let someone who was removed join the team again (needs Manage Channels)',
  serverOnly: true,
  options: [MEMBER_OPTION],
} as const;

export function registerJoinCommand(app: App, deps: TeamDeps): void {
  const { store } = deps;
  const { members } = store.teams;

  app.command(JOIN_COMMAND, async (context) => {
    const { sender, options } = context;
    const initialTeam = requireChannelTeam(store, context);
    requireNotRemoved(store, initialTeam, sender);
    const profiles = options.profile ? await resolveProfiles(deps, initialTeam, options.profile) : [];
    // Both checks are repeated, because the team may have changed during the fetch.
    const team = requireChannelTeam(store, context);
    store.transaction(() => {
      requireNotRemoved(store, team, sender);
      const member = members.get(team.id, sender);
      // A member who only changes their profile keeps their `acceptsOffers` value.
      const acceptsOffers = options.offers ?? (member && options.profile ? member.acceptsOffers : true);
      if (!member) {
        const memberCount = members.list(team.id).length + 1;
        enforceLimit('teamMembers', memberCount, 'members in a team', 'Start another in a second channel.');
      }
      // A new subscriber record is inactive, so joining a team does not enable picks.
      const subscriber = getOrCreateSubscriber(deps, sender);
      store.subscribers.save(subscriber);
      if (acceptsOffers && !subscriber.active && !store.teams.isMember(sender)) {
        store.subscribers.setDialogState(sender, WELCOME_PENDING_KEY, true);
      }
      members.add(team.id, sender, acceptsOffers);
      recordSenderName(deps, context);
      for (const { site, profileId } of profiles) members.linkProfile(team.id, sender, site, profileId);
    });
    await context.reply(buildJoinConfirmation(store, team, members.get(team.id, sender)!, profiles));
  });

  app.button('team-unlink', async (context) => {
    const [site = ''] = context.args;
    const team = requireChannelTeam(store, context);
    const profileId = members.get(team.id, context.sender)?.profiles[site];
    members.unlinkProfile(team.id, context.sender, site);
    if (profileId) store.histories.deleteIfUnlinked(site, profileId);
    await context.update({ text: ['Unlinked. Give me the right one with ', { code: '/team join profile:LINK' }, '.'] });
  });
}

/** Registers `/team leave`. It also works in a DM, for a member who has lost access to the channel. */
export function registerLeaveCommand(app: App, { store, clock }: TeamDeps): void {
  const handleLeave = (team: Team | undefined, personId: string): Message => {
    if (!team || !store.teams.members.get(team.id, personId)) throw new UserError('You are not in that team.');
    leaveTeam(store, team, personId, clock.now());
    return { text: `You have left ${formatTeamName(team)}. Whatever you held goes back to it.` };
  };

  app.command({ name: 'team leave', description: 'Leave a team' }, (context) => {
    const teams = context.channel ? [requireChannelTeam(store, context)] : store.teams.listByMember(context.sender);
    if (teams.length === 0) throw new UserError('You are not in any team.');
    if (teams.length === 1) return context.reply(handleLeave(teams[0], context.sender));
    return context.reply(buildTeamSelectionMessage(teams, 'Leave', 'team-leave'));
  });

  app.button('team-leave', (context) =>
    context.update(handleLeave(store.teams.get(Number(context.args[0])), context.sender)),
  );
}

/** Registers `/team remove` and `/team readmit`. */
export function registerRemovalCommands(app: App, { store, clock }: TeamDeps): void {
  const { members, removals } = store.teams;

  // Non-members are accepted too, so that a user cannot evade a removal by leaving first.
  app.command(REMOVE_COMMAND, (context) => {
    const team = requireManagedTeam(store, context);
    const personId = parsePersonId(context.options.member);
    const name = members.get(team.id, personId)?.name ?? null;
    store.transaction(() => {
      removals.add(team.id, personId, name, clock.now());
      if (removals.listByTeam(team.id).length > MAX_REMOVALS_PER_TEAM) {
        throw new UserError(`A team holds at most ${MAX_REMOVALS_PER_TEAM} removals. /team readmit lifts one.`);
      }
      leaveTeam(store, team, personId, clock.now());
    });
    const outcome = ' is out of the team, and whatever they held goes back to it. They cannot join again until ';
    return context.reply({ text: [createMention(personId, name), outcome, { code: '/team readmit' }, '.'] });
  });

  app.command(READMIT_COMMAND, (context) => {
    const team = requireManagedTeam(store, context);
    const personId = parsePersonId(context.options.member);
    const name = removals.listByPerson(personId).find(({ teamId }) => teamId === team.id)?.name ?? null;
    if (!removals.delete(team.id, personId)) {
      throw new UserError('They have not been removed from this team. /team status lists who has.');
    }
    return context.reply({ text: [createMention(personId, name), ' can use ', { code: '/team join' }, ' again.'] });
  });
}

function parsePersonId(text: string): string {
  const [, mentionedId, bareId] = /^(?:<@!?(\d{15,20})>|(\d{15,20}))$/.exec(text.trim()) ?? [];
  const personId = mentionedId ?? bareId;
  if (personId) return personId;
  throw new UserError(
    'The member option must be one @mention, or one Discord user id. /team status lists the members.',
  );
}

/** Resolves `text` to profiles on the sites of `team`, and fetches their histories. Throws if one does not exist. */
async function resolveProfiles(deps: TeamDeps, team: Team, text: string): Promise<Profile[]> {
  const sites = listCoveredSites(team).filter((site) => isSiteAllowed(deps.settings, site));
  const profiles = (await parseProfileOption(deps, sites, text)).filter(({ site }) => sites.includes(site));
  if (profiles.length === 0) {
    const siteTitles = sites.map(getSiteTitle).join(', ') || 'no site yet';
    throw new UserError(`This team covers ${siteTitles}, so I need your profile there.`);
  }
  for (const { site, profileId } of profiles) {
    if (!(await fetchHistory(deps, site, profileId))) {
      throw new UserError(`${getSiteTitle(site)} has no user ${profileId}.`);
    }
  }
  return profiles;
}

/** Accepts a profile URL, a network profile URL (which is fetched), or a bare id if `sites` has one element. */
async function parseProfileOption(deps: TeamDeps, sites: readonly Site[], text: string): Promise<Profile[]> {
  const profileId = parseStackExchangeId(text.trim());
  if (profileId && sites.length === 1) return [{ site: sites[0]!, profileId }];
  const link = parseLink(text);
  if (link?.kind === 'profile') return [{ site: link.site, profileId: link.id }];
  if (link?.kind === 'network') return fetchNetworkProfiles(deps, link.accountId);
  throw new UserError('I need the link to your profile, such as https://stackoverflow.com/users/42.');
}

/** Lists the member's profile on each covered site, with an unlink button for each of `newProfiles`. */
function buildJoinConfirmation(store: Store, team: Team, member: TeamMember, newProfiles: Profile[]): Message {
  const formatProfileLine = (site: Site): RichText => {
    const profileId = member.profiles[site];
    if (profileId === undefined) {
      const hint = ['To get those that suit you, use ', { code: '/team join profile:LINK' }, '.'];
      return [`I have no profile of yours on ${getSiteTitle(site)}, so you take turns at its questions. `, hint];
    }
    const displayName = store.histories.get(site, profileId)?.displayName ?? `user${profileId}`;
    const profileLink = { link: displayName, url: getProfileUrl(site, profileId) };
    return [`On ${getSiteTitle(site)} you are `, profileLink, '. The team can see that.'];
  };
  const deliveryText = member.acceptsOffers
    ? ' Offers come by DM, and respect your quiet hours and daily cap.'
    : ' You get no DMs: claim from the cards.';
  const lines = [[{ bold: 'You are in the team.' }, deliveryText], ...listCoveredSites(team).map(formatProfileLine)];
  return {
    text: joinRichText(lines, '\n'),
    buttons: newProfiles.map(({ site }) => ({
      label: newProfiles.length === 1 ? 'Not me' : `Not me on ${getSiteTitle(site)}`,
      action: 'team-unlink',
      args: [site],
    })),
  };
}
