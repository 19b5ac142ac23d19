import { MINUTE } from '../../core/time.ts';
import {
  type Button,
  type Card,
  createMention,
  joinRichText,
  type Message,
  type RichText,
} from '../../domain/message.ts';
import { formatTerms } from '../../domain/rules.ts';
import { getSiteTitle } from '../../domain/site.ts';
import {
  CLAIMABLE_STATUSES,
  type Offer,
  type Team,
  type TeamTimeouts,
  type Ticket,
  type TicketStatus,
  type Topic,
} from '../../domain/team.ts';
import { buildQuestionCard } from '../../matching/messages.ts';

export const REQUIRED_PERMISSIONS =
  'View Channel, Send Messages (in a thread, Send Messages in Threads), Embed Links and Read Message History';

export const MISSING_PERMISSIONS_WARNING: RichText = [
  { bold: 'I cannot post in this channel,' },
  ` so the team gets no cards or offers. Give me ${REQUIRED_PERMISSIONS} here, then use `,
  { code: '/team status' },
  '.',
];

const BUTTON_LABELS = {
  claim: 'Claim',
  pass: 'Pass',
  keep: 'Keep it',
  release: 'Release',
  done: 'Done',
  dismiss: 'Not ours',
  reopen: 'Reopen',
};

export type TicketAction = keyof typeof BUTTON_LABELS;

const CARD_ACTIONS: Record<TicketStatus, readonly TicketAction[]> = {
  routing: ['claim', 'done', 'dismiss'],
  offered: ['claim', 'done', 'dismiss'],
  open: ['claim', 'done', 'dismiss'],
  claimed: ['release', 'done', 'dismiss'],
  done: ['reopen'],
  dismissed: ['reopen'],
  answered: [],
  closed: [],
  uncovered: [],
};

const CARD_TONES: Record<TicketStatus, Card['tone']> = {
  routing: 'normal',
  offered: 'normal',
  open: 'alert',
  claimed: 'normal',
  answered: 'good',
  done: 'good',
  dismissed: 'muted',
  closed: 'muted',
  uncovered: 'muted',
};

/** Discord's limit per message. */
const MAX_BUTTONS = 25;

const DURATION_FORMAT = new Intl.DurationFormat('en', { style: 'long' });

/** Formats the two largest nonzero units of `seconds`, as in "2 hours, 5 minutes". The minimum is one minute. */
export function formatDuration(seconds: number): string {
  const totalMinutes = Math.max(1, Math.round(seconds / MINUTE));
  const { days, hours, minutes } = Temporal.Duration.from({ minutes: totalMinutes }).round({ largestUnit: 'days' });
  return DURATION_FORMAT.format({ days, hours, minutes: days > 0 && hours > 0 ? 0 : minutes });
}

export function formatTimeouts({ offerTimeout, claimTimeout }: TeamTimeouts): string {
  const claimDuration = formatDuration(claimTimeout);
  return (
    `An offer moves on after ${formatDuration(offerTimeout)}. ` +
    `A claim gets a reminder after ${claimDuration}, and lapses ${claimDuration} later.`
  );
}

/** Formats the team's topics, followed by its exclusions. */
export function formatCoverage({ topics }: Team): RichText {
  const { follow: coveredTopics, ignore: excludedTopics } = Object.groupBy(topics, ({ level }) => level);
  if (!coveredTopics) return 'nothing';
  return [formatTopics(coveredTopics), excludedTopics ? [', except ', formatTopics(excludedTopics)] : []];
}

/** Formats `topics` by site, as in "`rust`, `cargo*` on Stack Overflow; `nginx` on Server Fault". */
function formatTopics(topics: readonly Topic[]): RichText {
  const siteLabels = Array.from(
    Map.groupBy(topics, ({ site }) => site),
    ([site, siteTopics]) => {
      const topicLabels = siteTopics.map(({ terms }) => ({ code: formatTerms(terms) }));
      return [joinRichText(topicLabels, ', '), ` on ${getSiteTitle(site)}`];
    },
  );
  return joinRichText(siteLabels, '; ');
}

/** Derives a plain-text name from the team's first covered topic, as in "the rust team". */
export function formatTeamName({ topics }: Team): string {
  const firstTopic = topics.find(({ level }) => level === 'follow');
  return firstTopic ? `the ${formatTerms(firstTopic.terms)} team` : 'the team';
}

export function createChannelLink({ serverId, channelId }: Team, label: string): RichText {
  return { link: label, url: `https://discord.com/channels/${serverId}/${channelId}` };
}

export function createTicketButton(action: TicketAction, { id }: Ticket, label = BUTTON_LABELS[action]): Button {
  return { label, action: `team-${action}`, args: [String(id)], ...(action === 'claim' && { style: 'primary' }) };
}

/** Builds a prompt with one button per team. Each is labelled with `verb`, and passes the team's id to `action`. */
export function buildTeamSelectionMessage(teams: readonly Team[], verb: string, action: string): Message {
  const buttons = teams
    .slice(0, MAX_BUTTONS)
    .map((team) => ({ label: `${verb} ${formatTeamName(team)}`, action, args: [String(team.id)] }));
  return { text: 'Which team?', buttons };
}

/** Formats the status of `ticket`, with `assigneeLabel` wherever it refers to the assignee. */
export function formatTicketStatus(
  ticket: Ticket,
  assigneeLabel: RichText = createMention(ticket.assigneeId!, ticket.assigneeName),
): RichText {
  const { status, assigneeId, since, dueAt, reminded } = ticket;
  const attribution: RichText = assigneeId === null ? [] : [' by ', assigneeLabel];
  const claimExpiry: RichText = reminded ? [' It lapses ', { time: dueAt! }, '.'] : [];
  const textByStatus: Record<TicketStatus, RichText> = {
    routing: [{ bold: 'Open' }, ', and about to be offered.'],
    offered: [{ bold: 'Offered' }, ' to ', assigneeLabel, '. It moves on ', { time: dueAt! }, '.'],
    open: [{ bold: 'Open' }, ' to anyone in the team.'],
    claimed: [{ bold: 'Claimed' }, attribution, ' ', { time: since }, '.', claimExpiry],
    answered: [{ bold: 'Answered' }, attribution, '.'],
    done: [{ bold: 'Answered' }, ': marked as done', attribution, '.'],
    dismissed: [{ bold: 'Not ours' }, ': set aside', attribution, '.'],
    closed: [{ bold: 'Closed' }, ' on the site.'],
    uncovered: [{ bold: 'Not ours' }, ': the team no longer covers it.'],
  };
  return textByStatus[status];
}

/** Builds the channel message of `ticket`. */
export function buildCardMessage(ticket: Ticket): Message {
  return buildTicketMessage(ticket, formatTicketStatus(ticket), CARD_ACTIONS[ticket.status], null);
}

/** Builds the DM of an offer for the current status of `ticket`. */
export function buildOfferMessage(team: Team, ticket: Ticket, { personId, reason }: Offer): Message {
  const { status, assigneeId, dueAt } = ticket;
  const isAssignee = assigneeId === personId;
  const header = ['A question for ', createChannelLink(team, 'your team'), '. '];
  if (isAssignee && status === 'offered') {
    const prompt = [{ bold: 'Can you take it?' }, ' It moves on ', { time: dueAt! }, '.'];
    return buildTicketMessage(ticket, [header, prompt], ['claim', 'pass'], reason);
  }
  if (isAssignee && status === 'claimed') {
    return buildTicketMessage(ticket, [header, { bold: 'You have claimed it.' }], ['done', 'release'], reason);
  }
  if (!CLAIMABLE_STATUSES.includes(status)) {
    const statusText = formatTicketStatus(ticket, isAssignee ? 'you' : 'a teammate');
    return buildTicketMessage(ticket, [header, statusText], [], reason);
  }
  return buildTicketMessage(ticket, [header, 'It has moved on, but nobody has claimed it yet.'], ['claim'], reason);
}

/** Builds the replacement for the offer DM of a recipient who is no longer a member. */
export function buildRevokedOfferMessage(ticket: Ticket): Message {
  const card = buildQuestionCard({ ...ticket, reason: null }, { excerpt: false });
  return { text: 'This was for a team that you are no longer in.', cards: [{ ...card, tone: 'muted' }] };
}

export function buildReminderMessage(team: Team, ticket: Ticket): Message {
  const header = ['You claimed this for ', createChannelLink(team, 'your team'), ' ', { time: ticket.since }, '. '];
  const prompt = [{ bold: 'Still on it?' }, ' Otherwise it goes back to the team ', { time: ticket.dueAt! }, '.'];
  return buildTicketMessage(ticket, [header, prompt], ['keep', 'done', 'release'], null);
}

function buildTicketMessage(
  ticket: Ticket,
  text: RichText,
  actions: readonly TicketAction[],
  reason: RichText | null,
): Message {
  return {
    text,
    cards: [{ ...buildQuestionCard({ ...ticket, reason }, { excerpt: true }), tone: CARD_TONES[ticket.status] }],
    buttons: actions.map((action) => createTicketButton(action, ticket)),
  };
}
