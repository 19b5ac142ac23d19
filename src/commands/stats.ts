import type { App } from '../bot/app.ts';
import { DAY } from '../core/time.ts';
import type { MatchSource } from '../domain/match.ts';
import { formatCount, joinRichText } from '../domain/message.ts';
import { getOrCreateSubscriber } from '../preferences/edit.ts';
import type { CommandDeps } from './deps.ts';

const PERIODS_IN_DAYS = [7, 30, 90];
const SOURCE_LABELS: Record<MatchSource, string> = {
  pick: 'picked',
  follow: 'followed',
  offer: 'from teams',
  backlog: 'from the backlog',
};

export function registerStatsCommand(app: App, deps: CommandDeps): void {
  const { store, clock } = deps;

  app.command({ name: 'stats', description: 'See what was sent, and what you answered' }, (context) => {
    const hasProfile = getOrCreateSubscriber(deps, context.sender).subscriptions.some(
      ({ profileId }) => profileId !== null,
    );
    const now = clock.now();
    const sentQuestions = store.matches.listSent(context.sender, now - Math.max(...PERIODS_IN_DAYS) * DAY);
    const lines = PERIODS_IN_DAYS.map((dayCount) => {
      const periodQuestions = sentQuestions.filter(({ sentAt }) => sentAt > now - dayCount * DAY);
      const sourceCounts = Object.entries(SOURCE_LABELS).flatMap(([source, label]) => {
        const { length } = periodQuestions.filter((question) => question.source === source);
        return length > 0 ? [`${length} ${label}`] : [];
      });
      const answeredSuffix = hasProfile
        ? `; you answered ${periodQuestions.filter((question) => question.answered).length}`
        : '';
      return [
        { bold: `Last ${dayCount} days` },
        `: ${formatCount(periodQuestions.length, 'question')} sent`,
        periodQuestions.length > 0 ? ` (${sourceCounts.join(', ')})${answeredSuffix}.` : '.',
      ];
    });
    const hint = hasProfile ? [] : ['Paste the link to your profile, and I will also count what you answer.'];
    return context.reply({ text: joinRichText([...lines, ...hint], '\n') });
  });
}
