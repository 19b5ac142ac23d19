import type { App } from '../bot/app.ts';
import { joinRichText } from '../domain/message.ts';

/** Example messages by category. The reply must fit an 80×24 terminal and a phone screen. */
export const EXAMPLES = {
  Start: ['subscribe PROFILE-LINK', 'follow rust'],
  Steer: ['more go, less regex', 'ignore php*', 'only rust', 'unfollow go'],
  Narrow: ['follow python with pandas', 'follow "acme" on serverfault'],
  Volume: ['about 8 a day', 'max 5 a day', 'picks off', 'daily digest'],
  Timing: ['quiet 22:00-07:00', 'pause for 2 weeks', 'resume'],
  Wait: ['only if still unanswered after 2 hours'],
  Look: ['find', 'find rust', 'why QUESTION-LINK', 'status', 'stats'],
  Leave: ['unlink serverfault', 'unsubscribe', 'export', 'delete me'],
};

export function registerHelpCommand(app: App): void {
  app.command({ name: 'help', description: 'See what you can say' }, (context) => {
    const exampleLines = Object.entries(EXAMPLES).map(([category, examples]) => [
      { bold: category },
      ': ',
      joinRichText(
        examples.map((code) => ({ code })),
        ' · ',
      ),
    ]);
    const lines = [
      'I bring you the Stack Exchange questions that you can answer.',
      'Paste the link to your profile, then steer me in your own words:',
      ...exampleLines,
      [{ code: 'undo' }, ' takes back any change.'],
      ...app.listeners('help').flatMap((listener) => listener()),
    ];
    return context.reply({ text: joinRichText(lines, '\n') });
  });
}
