// Query commands, which anyone in a team's channel may use.
import type { App } from '../../bot/app.ts';
import { UserError } from '../../core/errors.ts';
import {
  type Button,
  createMention,
  flattenRichText,
  formatCount,
  joinRichText,
  type Message,
  type RichText,
} from '../../domain/message.ts';
import type { Question } from '../../domain/post.ts';
import { withCreationTime } from '../../domain/scoring.ts';
import { getProfileUrl, getQuestionUrl, getSiteTitle, type Site } from '../../domain/site.ts';
import { CLAIMABLE_STATUSES, type Team, type TeamMember, type TeamRemoval } from '../../domain/team.ts';
import { buildQuestionCard, MAX_LIST_LENGTH } from '../../matching/messages.ts';
import { parseLink } from '../../nlu/slots/links.ts';
import { ApiError, catchApiError } from '../../stackexchange/api-error.ts';
import type { Store } from '../../store/store.ts';
import { recheckQuestions } from '../../sync/recheck.ts';
import type { TeamDeps } from '../deps.ts';
import { syncTeamBacklog } from '../jobs/backlog.ts';
import { probeChannel } from '../messages/reachability.ts';
import { buildReportMessage } from '../messages/report.ts';
import {
  createTicketButton,
  formatCoverage,
  formatTicketStatus,
  formatTimeouts,
  MISSING_PERMISSIONS_WARNING,
} from '../messages/templates.ts';
import { explainMemberScore, scoreMembers } from '../routing/candidates.ts';
import { requireChannelTeam } from './access.ts';

const MAX_LISTED_REMOVALS = 30;
const MAX_LISTED_EXPERTS = 10;

const STATUS_COMMAND = {
  name: 'team status',
  description: "See what this channel's team covers, and who is in it",
  serverOnly: true,
} as const;

const REPORT_COMMAND = {
  name: 'team report',
  description: "See the team's last seven days",
  serverOnly: true,
} as const;

const BACKLOG_COMMAND = {
  name: 'team backlog',
  description: "List the team's unresolved questions, oldest first",
  serverOnly: true,
} as const;

const EXPERTS_COMMAND = {
  name: 'experts',
  description: "Rank this channel's team for any question",
  serverOnly: true,
  options: [{ name: 'link', description: 'The link to a question', type: 'string', required: true }],
} as const;

export function registerStatusCommand(app: App, deps: TeamDeps): void {
  const { store } = deps;
  app.command(STATUS_COMMAND, async (context) => {
    const team = requireChannelTeam(store, context);
    const canPost = team.unreachableSince === null || (await probeChannel(deps, team));
    const members = store.teams.members.list(team.id);
    const lines: RichText[] = [
      ...(canPost ? [] : [MISSING_PERMISSIONS_WARNING]),
      [{ bold: 'Covers' }, ': ', formatCoverage(team)],
      [{ bold: 'Unresolved' }, `: ${store.teams.tickets.countUnresolved(team.id)}`],
      formatTimeouts(team),
      [{ bold: 'Members' }, members.length === 0 ? [': none yet. Use ', { code: '/team join' }, '.'] : []],
      ...members.map(formatMember),
      ...formatRemovals(store.teams.removals.listByTeam(team.id)),
    ];
    await context.reply({ text: joinRichText(lines, '\n') });
  });
}

function formatMember({ id, name, acceptsOffers, profiles }: TeamMember): RichText {
  const profileLinks = Object.entries(profiles).map(([site, profileId]) => ({
    link: getSiteTitle(site),
    url: getProfileUrl(site, profileId),
  }));
  const profileText = profileLinks.length > 0 ? joinRichText(profileLinks, ', ') : 'no profile';
  return [createMention(id, name), ': ', profileText, acceptsOffers ? [] : '; gets no offers'];
}

function formatRemovals(removals: readonly TeamRemoval[]): RichText[] {
  if (removals.length === 0) return [];
  const lines = removals.slice(0, MAX_LISTED_REMOVALS).map(({ personId, name, removedAt }) => {
    const userLabel = personId === null ? 'Someone whose data I do not keep' : createMention(personId, name);
    return [userLabel, ': removed ', { time: removedAt }];
  });
  const omittedCount = removals.length - lines.length;
  return [
    [{ bold: 'Removed' }, ', until a manager uses ', { code: '/team readmit' }],
    ...lines,
    ...(omittedCount > 0 ? [`and ${formatCount(omittedCount, 'earlier removal')}`] : []),
  ];
}

export function registerReportCommand(app: App, { store, clock }: TeamDeps): void {
  app.command(REPORT_COMMAND, (context) => {
    const report = buildReportMessage(store, requireChannelTeam(store, context), clock.now());
    return context.reply(report ?? { text: 'No questions came in the last seven days, and none is unresolved.' });
  });
}

export function registerBacklogCommand(app: App, deps: TeamDeps): void {
  const { store } = deps;
  app.command(BACKLOG_COMMAND, async (context) => {
    const isComplete = await syncTeamBacklog(deps, requireChannelTeam(store, context));
    const page = buildBacklogPage(store, requireChannelTeam(store, context), 0);
    const warning = isComplete ? [] : ' Some older ones could not be fetched yet, so ask again later.';
    await context.reply({ ...page, text: [page.text ?? [], warning] });
  });

  app.button('team-backlog', (context) => {
    const pageIndex = Number.parseInt(context.args[0] ?? '', 10) || 0;
    return context.update(buildBacklogPage(store, requireChannelTeam(store, context), pageIndex));
  });
}

/** Builds one page of the unresolved tickets. `requestedPageIndex` is clamped to the existing pages. */
function buildBacklogPage({ teams: { tickets } }: Store, team: Team, requestedPageIndex: number): Message {
  const ticketCount = tickets.countUnresolved(team.id);
  if (ticketCount === 0) return { text: 'Nothing is unresolved.' };
  const pageCount = Math.ceil(ticketCount / MAX_LIST_LENGTH);
  const pageIndex = Math.max(0, Math.min(requestedPageIndex, pageCount - 1));
  const offset = pageIndex * MAX_LIST_LENGTH;
  const rows = tickets
    .listUnresolved(team.id, offset, MAX_LIST_LENGTH)
    .map((ticket, index) => ({ ticket, rowNumber: offset + index + 1 }));
  const createPageButton = (label: string, targetIndex: number): Button[] =>
    targetIndex < 0 || targetIndex >= pageCount ? [] : [{ label, action: 'team-backlog', args: [String(targetIndex)] }];
  return {
    text: [
      { bold: formatCount(ticketCount, 'unresolved question') },
      ', oldest first.',
      pageCount > 1 ? ` Page ${pageIndex + 1} of ${pageCount}.` : [],
    ],
    cards: rows.map(({ ticket, rowNumber }) => {
      const card = buildQuestionCard({ ...ticket, reason: null }, { excerpt: false });
      const body = [formatTicketStatus(ticket), '\n', card.body ?? []];
      return { ...card, title: `${rowNumber}. ${card.title}`, body };
    }),
    buttons: [
      ...rows
        .filter(({ ticket }) => CLAIMABLE_STATUSES.includes(ticket.status))
        .map(({ ticket, rowNumber }) => createTicketButton('claim', ticket, `Claim ${rowNumber}`)),
      ...createPageButton('Older', pageIndex - 1),
      ...createPageButton('Newer', pageIndex + 1),
    ],
  };
}

export function registerExpertsCommand(app: App, deps: TeamDeps): void {
  const { store, scorer, clock } = deps;
  app.command(EXPERTS_COMMAND, async (context) => {
    const members = store.teams.members.list(requireChannelTeam(store, context).id);
    const link = parseLink(context.options.link);
    if (link?.kind !== 'question') {
      throw new UserError('I need the link to a question, such as https://stackoverflow.com/q/42.');
    }
    const { site } = link;
    if (members.every(({ profiles }) => profiles[site] === undefined)) {
      throw new UserError(
        `Nobody in this team has a profile on ${getSiteTitle(site)}. /team join takes one, for a site that it covers.`,
      );
    }
    const question = withCreationTime(await fetchQuestion(deps, site, link.id), clock.now());
    const scores = await scoreMembers(scorer, site, question, members);
    const rankedMembers = members
      .filter(({ id }) => scores.has(id))
      .sort((a, b) => scores.get(b.id)! - scores.get(a.id)!);
    const lines: RichText[] = [
      ['Best first, for ', { link: question.title, url: getQuestionUrl(site, question.id) }, ':'],
    ];
    for (const [index, member] of rankedMembers.slice(0, MAX_LISTED_EXPERTS).entries()) {
      const explanation = await explainInThirdPerson(deps, site, question, member);
      lines.push([{ bold: `${index + 1}.` }, ' ', createMention(member.id, member.name), ': ', explanation]);
    }
    const unrankedCount = members.length - rankedMembers.length;
    if (unrankedCount > 0) lines.push(`Not ranked, for want of a profile: ${formatCount(unrankedCount, 'member')}.`);
    await context.reply({ text: joinRichText(lines, '\n') });
  });
}

/** Refetches a question, and falls back to the stored copy if the request fails. */
async function fetchQuestion(deps: TeamDeps, site: Site, questionId: number): Promise<Question> {
  const error = await catchApiError(recheckQuestions(deps, site, [questionId], 'command'));
  const question = deps.store.posts.getQuestion(site, questionId);
  if (question && !question.deleted) return question;
  throw error instanceof ApiError ? error : new UserError(`${getSiteTitle(site)} has no such question.`);
}

async function explainInThirdPerson(
  { scorer }: TeamDeps,
  site: Site,
  question: Question,
  member: TeamMember,
): Promise<RichText> {
  if (question.ownerId === member.profiles[site]) return 'they asked it';
  const explanation = await explainMemberScore(scorer, site, question, member);
  if (explanation === null) return 'nothing in their history is close to it';
  // Tags and titles are not string spans, so the replacement affects only the template text.
  return flattenRichText(explanation).map((span) =>
    typeof span === 'string' ? span.replace(/\byou\b/g, 'they') : span,
  );
}
