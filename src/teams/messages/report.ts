import { WEEK } from '../../core/time.ts';
import { createMention, formatCount, joinRichText, type Message, type RichText } from '../../domain/message.ts';
import { getNextReportTime, listCoveredSites, type Team } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import type { MemberLoad, QuestionStats } from '../../store/teams/stats.ts';
import { enqueueMessage, toChannelDestination } from './publish.ts';
import { formatDuration } from './templates.ts';

const MAX_LISTED_TAGS = 8;
const MAX_LISTED_MEMBERS = 30;
/** Bounds the duration of a pass: all reports are due at the same time, and each reads its members' full histories. */
const MAX_REPORTS_PER_PASS = 10;

/** Enqueues the weekly reports that are due by `trustedTime`. */
export function enqueueDueReports(store: Store, now: number, trustedTime: number): void {
  for (const team of store.teams.listWithReportDue(trustedTime, MAX_REPORTS_PER_PASS)) {
    store.transaction(() => {
      store.teams.update(team.id, { reportAt: getNextReportTime(now) });
      const message = team.unreachableSince === null && buildReportMessage(store, team, now);
      const key = `team:${team.id}:report:${team.reportAt}`;
      if (message) enqueueMessage(store, { key, to: toChannelDestination(team), message, priority: 0 }, now);
    });
  }
}

/** Builds the report for the seven days before `now`. Returns undefined if no ticket is new or unresolved. */
export function buildReportMessage(store: Store, team: Team, now: number): Message | undefined {
  const { stats, tickets, members } = store.teams;
  const questions = stats.listQuestionStats(team.id, now - WEEK);
  const unresolvedCount = tickets.countUnresolved(team.id);
  if (questions.length + unresolvedCount === 0) return undefined;
  const loads = stats.listMemberLoads(team.id, now - WEEK);
  const namesById = new Map(members.list(team.id).map(({ id, name }) => [id, name]));
  const loadLines = loads
    .slice(0, MAX_LISTED_MEMBERS)
    .map((load) => formatMemberLoad(load, namesById.get(load.personId) ?? null));
  const omittedCount = loads.length - loadLines.length;
  const tagLabels = formatUnansweredTags(store, team, questions);
  const backlogHint = unresolvedCount > 0 ? [', listed by ', { code: '/team backlog' }] : [];
  const lines: RichText[] = [
    ...formatQuestionStats(questions),
    [{ bold: 'Unresolved' }, `: ${unresolvedCount}`, backlogHint],
    ...(tagLabels.length > 0 ? [[{ bold: 'Topics that nobody covers' }, ': ', joinRichText(tagLabels, ', ')]] : []),
    ...(loads.length > 0 ? [{ bold: 'Load' }, ...loadLines] : []),
    ...(omittedCount > 0 ? [`and ${formatCount(omittedCount, 'other member')}`] : []),
  ];
  return { cards: [{ title: "The team's last seven days", body: joinRichText(lines, '\n') }] };
}

function formatQuestionStats(questions: readonly QuestionStats[]): RichText[] {
  const lines: RichText[] = [[{ bold: 'Questions' }, `: ${questions.length}`]];
  if (questions.length === 0) return lines;
  const answeredCount = questions.filter(
    (question) => question.answerCount > 0 || question.answerLatency !== null,
  ).length;
  const answeredPercent = Math.round((100 * answeredCount) / questions.length);
  lines.push([{ bold: 'Answered, by anyone' }, `: ${answeredCount} (${answeredPercent}%)`]);
  const latencies = questions.flatMap((question) => question.answerLatency ?? []).sort((a, b) => a - b);
  if (latencies.length === 0) return lines;
  const medianLatency = (latencies[(latencies.length - 1) >> 1]! + latencies[latencies.length >> 1]!) / 2;
  return [...lines, [{ bold: 'Median time to first answer' }, ': ', formatDuration(medianLatency)]];
}

function formatMemberLoad(load: MemberLoad, name: string | null): RichText {
  const counts = `: ${load.offerCount} offered, ${load.claimCount} claimed, ${load.resolvedCount} answered`;
  return [createMention(load.personId, name), counts];
}

/** Formats the tags of `questions` in which no member has a stored answer, most frequent first. */
function formatUnansweredTags({ teams }: Store, team: Team, questions: readonly QuestionStats[]): RichText[] {
  const members = teams.members.list(team.id);
  const unansweredTags = listCoveredSites(team).flatMap((site) => {
    // Without a profile on the site, the members' answers there are unknown.
    if (members.every(({ profiles }) => profiles[site] === undefined)) return [];
    const answeredTags = teams.stats.getAnsweredTags(team.id, site);
    const siteTags = questions.flatMap((question) => (question.site === site ? question.tags : []));
    return siteTags.filter((tag) => !answeredTags.has(tag));
  });
  return [...Map.groupBy(unansweredTags, (tag) => tag)]
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MAX_LISTED_TAGS)
    .map(([tag, occurrences]) => [{ code: tag }, ` (${occurrences.length})`]);
}
