// Measures each chat command through `createBot`, for a light and a heavy user: the CPU time until the first reply, and
// the longest event loop stall.

import type { BotEvent } from '../../src/bot/events.ts';
import { DAY, ManualClock, systemClock } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import type { Message } from '../../src/domain/message.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../src/domain/notification-settings.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { createAnswer } from '../../test/support/posts.ts';
import { RecordingChat } from '../../test/support/recording-chat.ts';
import { createDataDirectory, createQuestions, openDeps, recordSent, SITE } from './fixtures.ts';

const SCENARIOS = {
  light: { ruleCount: 1, answerCount: 1, sentCount: 1, otherUserCount: 0 },
  // 90 days at 50 questions a day, with 1,000 other users at 5 a day.
  heavy: { ruleCount: 4000, answerCount: 40_000, sentCount: 90 * 50, otherUserCount: 1000 },
};
const SENT_COUNT_PER_OTHER_USER = 90 * 5;
const OPEN_QUESTION_COUNT = 500;
const TAG_COUNT = 60_000;
const RUN_COUNT = 11;
const SENDER = 'user42';
const ORIGIN = { sender: SENDER, channel: null, isOperatorTerminal: true };

const generateTags = (count: number, startIndex = 0): string[] =>
  Array.from({ length: count }, (_, index) => `tag-${startIndex + index}`);

async function createScenario({ ruleCount, answerCount, sentCount, otherUserCount }: (typeof SCENARIOS)['light']) {
  const clock = new ManualClock(systemClock.now());
  const now = clock.now();
  const api = new FakeApiServer(clock);
  const deps = openDeps({ STACKOWL_HOME: createDataDirectory(), STACKEXCHANGE_API_URL: await api.listen() });
  const { store } = deps;
  const questions = createQuestions(answerCount + OPEN_QUESTION_COUNT, (index) => now - 60 - index * 3600).map(
    (question) => ({
      ...question,
      answerCount: 0,
      acceptedAnswerId: null,
    }),
  );
  api
    .getSite(SITE)
    .addPosts(questions.slice(0, OPEN_QUESTION_COUNT).map((question) => ({ type: 'question', question })));

  const saveSubscriber = (id: string, profileId: number | null, ignoreRuleCount: number): void =>
    store.subscribers.save({
      id,
      active: true,
      unreachableSince: null,
      subscriptions: [{ site: SITE, profileId, since: now - 90 * DAY }],
      rules: generateTags(ignoreRuleCount).map((tag) => ({ level: 'ignore', terms: [{ tag }], site: null })),
      notificationSettings: DEFAULT_NOTIFICATION_SETTINGS,
    });
  store.transaction(() => {
    for (const [rank, tag] of generateTags(TAG_COUNT).entries()) store.tags.saveTotal(SITE, tag, TAG_COUNT - rank, now);
    store.histories.create(SITE, 42, SENDER, now);
    store.histories.extendFetchedRange(SITE, 42, { since: 0 });
    // Saved as fetched posts, not imported ones, so that `delete me` has to erase them.
    for (const [id, question] of questions.entries()) {
      store.posts.saveQuestion(SITE, question, now);
      const answer = createAnswer({ id, questionId: question.id, ownerId: 42, createdAt: question.createdAt + 30 });
      if (id >= OPEN_QUESTION_COUNT) store.posts.saveAnswer(SITE, answer);
    }
    saveSubscriber(SENDER, 42, ruleCount);
    for (let index = 0; index < otherUserCount; index++) saveSubscriber(`other${index}`, null, 1);
  });
  const sentCounts = store.subscribers
    .listIds()
    .map((id) => [id, id === SENDER ? sentCount : SENT_COUNT_PER_OTHER_USER] as const);
  recordSent(store, new Map(sentCounts), questions, now);
  const bot = createBot(createServices({ ...deps, clock, chat: new RecordingChat() }));
  return { bot, questionId: String(questions[0]!.id) };
}

interface Timing {
  /** CPU time until the first reply, and until the handler resolves. */
  firstReplyMs: number;
  totalMs: number;
  /** The maximum CPU time of one event loop iteration. */
  stallMs: number;
}

function getCpuMs(): number {
  const cpuTime = process.cpuUsage();
  return (cpuTime.user + cpuTime.system) / 1000;
}

async function measureCommands(scenario: (typeof SCENARIOS)['light']): Promise<Map<string, Timing[]>> {
  const { bot, questionId } = await createScenario(scenario);
  let lastReply: Message = {};
  const createMessageEvent = (text: string): BotEvent => ({ ...ORIGIN, name: 'message', text, attachments: [] });
  const createButtonEvent = (action: string): BotEvent => ({
    ...ORIGIN,
    name: 'button',
    action,
    args: [SITE, questionId],
  });
  const timings = new Map<string, Timing[]>();
  async function measureEvent(label: string, event: BotEvent): Promise<void> {
    const startMs = getCpuMs();
    let firstReplyAtMs: number | undefined;
    let [iterationStartMs, stallMs] = [startMs, 0];
    const recordIteration = (): void => {
      stallMs = Math.max(stallMs, getCpuMs() - iterationStartMs);
      iterationStartMs = getCpuMs();
    };
    const timer = setInterval(recordIteration, 1);
    const recordReply = async (message: Message): Promise<void> => {
      if (String(message.text).includes('went wrong')) throw new Error(`${label} failed`);
      firstReplyAtMs ??= getCpuMs();
      lastReply = message;
    };
    await bot.receive(event, { reply: recordReply, update: recordReply, suggest: () => recordReply({}) });
    clearInterval(timer);
    recordIteration();
    timings
      .getOrInsert(label, [])
      .push({ firstReplyMs: firstReplyAtMs! - startMs, totalMs: getCpuMs() - startMs, stallMs });
  }

  await measureEvent('export', createMessageEvent('export'));
  const readCommands = ['help', 'thanks', 'status', 'stats', 'export', 'why', 'follow tga-1', 'find'];
  const writeCommands = [
    'follow tag-9000',
    'more tag-9000, less tag-9001',
    'max 3 a day',
    'pause for 2 weeks',
    'unsubscribe',
  ];
  const autocompleteEvent = {
    ...ORIGIN,
    name: 'autocomplete',
    command: 'follow',
    option: 'tags',
    partialInput: '',
  } as const;
  const cases: { label: string; event: BotEvent; shouldUndo?: boolean }[] = [
    ...readCommands.map((text) => ({ label: text, event: createMessageEvent(text) })),
    { label: 'Next, after find', event: { ...ORIGIN, name: 'button', action: 'find', args: ['2', '', ''] } },
    { label: 'autocomplete', event: autocompleteEvent },
    {
      label: 'restore',
      event: createMessageEvent(JSON.stringify({ ...JSON.parse(lastReply.file!.content), sent: [] })),
    },
    ...writeCommands.map((text) => ({ label: text, event: createMessageEvent(text), shouldUndo: true })),
    { label: 'More like this', event: createButtonEvent('more'), shouldUndo: true },
    {
      label: 'ignore 4,000 tags',
      event: createMessageEvent(`ignore ${generateTags(4000, 10_000).join(', ')}`),
      shouldUndo: true,
    },
  ];
  for (const { label, event, shouldUndo } of cases) {
    for (let runIndex = 0; runIndex < RUN_COUNT; runIndex++) {
      await measureEvent(label, event);
      if (shouldUndo)
        await measureEvent(label.startsWith('ignore') ? `undo of ${label}` : 'undo', createMessageEvent('undo'));
    }
  }
  await measureEvent('delete me', createMessageEvent('delete me'));
  await measureEvent('its confirmation, once', createMessageEvent('yes'));
  return timings;
}

function formatColumns(timings: Timing[]): string[] {
  const getSortedValues = (metric: keyof Timing): number[] =>
    timings.map((timing) => timing[metric]).sort((a, b) => a - b);
  const values = [
    getSortedValues('firstReplyMs')[timings.length >> 1],
    ...(['firstReplyMs', 'stallMs', 'totalMs'] as const).map((metric) => getSortedValues(metric).at(-1)),
  ];
  return values.map((ms) => ms!.toFixed(1).padStart(7));
}

for (const [name, scenario] of Object.entries(SCENARIOS)) {
  const timings = await measureCommands(scenario);
  console.log(
    `\n${name}, CPU ms`.padEnd(33),
    ...['median', 'worst', 'stall', 'total'].map((heading) => heading.padStart(7)),
  );
  for (const [label, runTimings] of timings) console.log(label.padEnd(32), ...formatColumns(runTimings));
}
process.exit();
