import type { App } from '../bot/app.ts';
import { UserError } from '../core/errors.ts';
import { getQuestionUrl, getSiteTitle, parseStackExchangeId, type Site } from '../domain/site.ts';
import { explainQuestion } from '../matching/explain.ts';
import { parseLink } from '../nlu/slots/links.ts';
import { getOrCreateSubscriber, listSubscriberSites } from '../preferences/edit.ts';
import { catchApiError } from '../stackexchange/api-error.ts';
import type { SentQuestion } from '../store/delivery/matches.ts';
import { recheckQuestions } from '../sync/recheck.ts';
import type { CommandDeps } from './deps.ts';

export function registerWhyCommand(app: App, deps: CommandDeps): void {
  function resolveQuestionOption(sender: string, text: string | undefined): { site: Site; questionId: number } {
    if (text === undefined) return getLastSentQuestion(deps, sender);
    const link = parseLink(text);
    if (link?.kind === 'question') return { site: link.site, questionId: link.id };
    const questionId = parseStackExchangeId(text.trim());
    if (!questionId) throw new UserError('Paste the link to a question, such as https://stackoverflow.com/q/11227809');
    return { site: listSubscriberSites(deps, getOrCreateSubscriber(deps, sender))[0]!, questionId };
  }

  const options = [{ name: 'link', description: 'A question; by default the last one sent', type: 'string' }] as const;
  app.command(
    { name: 'why', description: 'See why a question was or was not sent', options, isFreeText: true },
    async (context) => {
      const { site, questionId } = resolveQuestionOption(context.sender, context.options.link);
      const isSubscribed = getOrCreateSubscriber(deps, context.sender).subscriptions.some(
        (subscription) => subscription.site === site,
      );
      const apiError = isSubscribed
        ? await catchApiError(recheckQuestions(deps, site, [questionId], 'command'))
        : undefined;
      const question = deps.store.posts.getQuestion(site, questionId);
      if (!question && !isSubscribed)
        throw new UserError(`I didn't send it, because you are not subscribed on ${getSiteTitle(site)}.`);
      if (!question)
        throw apiError ?? new UserError(`${getSiteTitle(site)} has no such question. It may have been deleted.`);
      const explanation = await explainQuestion(deps, getOrCreateSubscriber(deps, context.sender), site, question);
      await context.reply({
        cards: [{ title: question.title, url: getQuestionUrl(site, questionId), body: explanation }],
      });
    },
  );
}

/** Returns the question last sent to `personId`. Throws a `UserError` if there is none. */
export function getLastSentQuestion({ store }: Pick<CommandDeps, 'store'>, personId: string): SentQuestion {
  const sentQuestion = store.matches.listSent(personId, 0).at(-1);
  if (!sentQuestion)
    throw new UserError('I have not sent you a question yet. For any other, say "why" and paste its link.');
  return sentQuestion;
}
