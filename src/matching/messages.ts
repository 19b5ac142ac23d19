import { htmlToText } from '../domain/html.ts';
import type { DeferralReason, Match, Suggestion } from '../domain/match.ts';
import { type Card, formatCount, joinRichText, type Message, type RichText } from '../domain/message.ts';
import { getQuestionState, type Question } from '../domain/post.ts';
import { getQuestionUrl, getSiteTitle } from '../domain/site.ts';

/** Discord shows at most ten cards in a message. */
export const MAX_LIST_LENGTH = 10;
const MAX_EXCERPT_LENGTH = 220;
const MAX_EXCERPT_HTML_LENGTH = 8000;

const DIGEST_HEADINGS: Record<DeferralReason, string> = {
  'catch-up': 'While I was offline',
  pause: 'While you were paused',
  quiet: 'From your quiet hours',
  schedule: 'Your digest',
  overflow: 'Past your daily cap',
  backlog: 'A week without picks, so here is what still needs an answer',
};

/** Builds the instant DM for one question. */
export function buildQuestionMessage(suggestion: Suggestion): Message {
  const { site, question } = suggestion;
  const args = [site, String(question.id)];
  return {
    cards: [buildQuestionCard(suggestion, { excerpt: true })],
    buttons: [
      { label: 'Open', url: getQuestionUrl(site, question.id) },
      { label: 'More like this', action: 'more', args },
      { label: 'Less like this', action: 'less', args },
      { label: 'Snooze', action: 'snooze', args },
      { label: 'Why', action: 'why', args },
    ],
  };
}

export function buildQuestionListMessage(heading: RichText, suggestions: readonly Suggestion[]): Message {
  const cards = suggestions
    .slice(0, MAX_LIST_LENGTH)
    .map((suggestion) => buildQuestionCard(suggestion, { excerpt: false }));
  return { text: heading, cards };
}

/** `listedMatches` is in display order. `unlistedCount` is the number of matches that did not fit. */
export function buildDigestMessage(listedMatches: readonly Match[], unlistedCount: number): Message {
  const deferralReasons = new Set(listedMatches.map(({ deferralReason }) => deferralReason));
  const deferralReason = deferralReasons.size === 1 ? listedMatches[0]!.deferralReason! : 'schedule';
  const totalText = formatCount(listedMatches.length + unlistedCount, 'question');
  const overflowText: RichText =
    unlistedCount > 0 ? [` Here are the best ${listedMatches.length}; `, { code: 'find' }, ' lists more.'] : [];
  const optOutText: RichText =
    deferralReason === 'backlog' ? [' Say ', { code: 'backlog digest off' }, ' to stop these.'] : [];
  return buildQuestionListMessage(
    [{ bold: DIGEST_HEADINGS[deferralReason] }, `: ${totalText}.`, overflowText, optOutText],
    listedMatches,
  );
}

export function buildQuestionCard({ site, question, reason }: Suggestion, { excerpt }: { excerpt: boolean }): Card {
  const stateLabel = getStateLabel(question);
  const metadataItems: RichText[] = [
    joinRichText(
      question.tags.map((tag) => ({ code: tag })),
      ' ',
    ),
    ['asked ', { time: question.createdAt }],
  ];
  if (question.answerCount > 0) metadataItems.push(formatCount(question.answerCount, 'answer'));
  if (question.bounty > 0) metadataItems.push({ bold: `+${question.bounty} bounty` });
  const lines = [
    stateLabel && { bold: stateLabel },
    excerpt && !question.deleted && buildExcerpt(question.body),
    joinRichText(metadataItems, ' · '),
    reason && [{ bold: 'Why you: ' }, reason],
  ];
  return {
    title: question.title,
    url: getQuestionUrl(site, question.id),
    body: joinRichText(
      lines.flatMap((line) => (line ? [line] : [])),
      '\n',
    ),
    footer: `${getSiteTitle(site)} · asked by ${question.ownerName ?? getFallbackOwnerName(question)} · Stack Exchange, CC BY-SA`,
    tone: stateLabel ? 'muted' : 'normal',
  };
}

function getFallbackOwnerName({ ownerId }: Question): string {
  return ownerId === null ? 'a deleted user' : `user${ownerId}`;
}

function getStateLabel(question: Question): string | undefined {
  return {
    open: undefined,
    accepted: 'Has an accepted answer',
    closed: question.closedReason ? `Closed: ${question.closedReason}` : 'Closed',
    locked: 'Locked',
    deleted: 'Deleted',
  }[getQuestionState(question)];
}

function buildExcerpt(bodyHtml: string): string {
  const text = htmlToText(bodyHtml.slice(0, MAX_EXCERPT_HTML_LENGTH), { codeBlocks: false });
  if (text.length <= MAX_EXCERPT_LENGTH) return text;
  // Truncate at a word boundary or, in text without spaces, at a code point boundary.
  return `${text.slice(0, MAX_EXCERPT_LENGTH).replace(/\s\S{0,30}$|[\ud800-\udbff]$/, '')}…`;
}
