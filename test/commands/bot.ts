import { renderPlainText } from '../../src/chat/terminal/render.ts';
import { createBot } from '../../src/daemon/composition-root.ts';
import { startTestBot } from '../support/test-bot.ts';
import { populateFakeSite } from './site.ts';

export function createAttachment(content: string) {
  const bytes = Buffer.from(content);
  return { byteCount: bytes.length, read: async () => bytes };
}

/**
 * Starts a bot whose senders are remote users, so rate limits apply. Each `send*` method resolves to the text of the
 * replies.
 */
export async function startCommandBot({ hasKey = true, tags = [] as string[] } = {}) {
  const testBot = await startTestBot();
  populateFakeSite(testBot.fakeApi);
  for (const [index, tag] of tags.entries()) testBot.fakeApi.postQuestion({ id: 900 + index, tags: [tag] });
  if (!hasKey) {
    testBot.settings.stackExchangeKey = undefined;
    testBot.restart();
  }
  const eventHandler = createBot(testBot.services);
  let lastFileContent = '';

  async function sendEvent(event, sender = 'a') {
    const replies: string[] = [];
    const recordReply = async (message) => {
      lastFileContent = message.file?.content ?? lastFileContent;
      replies.push(renderPlainText({ ...message, file: undefined }, testBot.clock.now()));
    };
    await eventHandler.receive(
      { sender, channel: null, ...event },
      { reply: recordReply, update: recordReply, suggest: recordReply },
    );
    return replies.join('\n');
  }
  const sendText = (text, sender = 'a') => sendEvent({ name: 'message', text, attachments: [] }, sender);
  const sendFile = (content, text = '', sender = 'a') =>
    sendEvent({ name: 'message', text, attachments: [createAttachment(content)] }, sender);
  return {
    ...testBot,
    commands: eventHandler.commands,
    sendEvent,
    sendText,
    sendFile,
    restoreExport: (exportData, sender = 'a') => sendFile(JSON.stringify(exportData), '', sender),
    sendCommand: (command, options = {}, sender = 'a') => sendEvent({ name: 'command', command, options }, sender),
    async listCompletions(input, sender = 'a') {
      const event = { name: 'autocomplete', command: 'follow', option: 'tags', partialInput: input } as const;
      let choices: readonly string[] | undefined;
      const suggest = async (values) => {
        choices = values;
      };
      await eventHandler.receive({ sender, channel: null, ...event }, { reply: suggest, update: suggest, suggest });
      return choices;
    },
    getSubscriber: (id = 'a') => testBot.store.subscribers.get(id)!,
    async getExport(sender = 'a') {
      await sendText('export', sender);
      return JSON.parse(lastFileContent);
    },
  };
}
