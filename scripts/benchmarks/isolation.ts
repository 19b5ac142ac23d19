// Measures whether one user can slow the others. It times each expensive input alone, and then other users' commands
// and followed questions, without and with a heavy user who sends each of those inputs as soon as the rate limiter
// allows, which takes about 17 minutes. Times are main-thread CPU time, which other processes barely affect.
// Exits with status 1 if a target is missed.

import { setTimeout as sleep } from 'node:timers/promises';
import type { BotEvent } from '../../src/bot/events.ts';
import { renderPlainText } from '../../src/chat/terminal/render.ts';
import { ManualClock, MINUTE, systemClock } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { runBackgroundSync, runDelivery, runMatching } from '../../src/daemon/pipeline.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import type { Message } from '../../src/domain/message.ts';
import { FakeApiServer } from '../../src/simulation/fake-api/server.ts';
import { createSnowflake } from '../../test/support/discord/fake-discord.ts';
import { createQuestion } from '../../test/support/posts.ts';
import { RecordingChat } from '../../test/support/recording-chat.ts';
import { createDataDirectory, createQuestions, openDeps, populateStore, SITE } from './fixtures.ts';
import { type BenchmarkInput, createInputs } from './isolation-inputs.ts';

const SUBSCRIBER_COUNT = 200;
const FOLLOWER_COUNT = 20;
const BASELINE_MS = 120_000;
const MAX_LOAD_MS = 25 * 60_000;
const BACKGROUND_SYNC_INTERVAL_MS = 60_000;
const COMMAND_INTERVAL_MS = 20;
const QUESTION_INTERVAL_MS = 250;
const MAX_REJECTION_MS = 100;
const MAX_P99_RATIO = 2;
const COMMANDS = ['status', 'help', 'stats', 'export', 'about 6 a day', 'about 5 a day', 'quiet off'];
const HEAVY_USER = 'heavy-user';

/**
 * The pipeline's clock advances one minute per poll. The rate limiter reads `commandClock`: real time plus an offset.
 */
const clock = new ManualClock(systemClock.now() + MINUTE);
let commandClockOffsetSeconds = 0;
const commandClock = { now: () => systemClock.now() + commandClockOffsetSeconds };
const api = new FakeApiServer(clock);
const deps = {
  ...openDeps({ STACKOWL_HOME: createDataDirectory(), STACKEXCHANGE_API_URL: await api.listen() }),
  clock,
};
api.getSite(SITE).addPosts(await populateStore(deps.store, SUBSCRIBER_COUNT, 100));
const chat = new RecordingChat();
const services = createServices({ ...deps, chat });
const bot = createBot({ ...services, clock: commandClock });
const inputs = createInputs();
const questions = createQuestions((BASELINE_MS + MAX_LOAD_MS) / QUESTION_INTERVAL_MS + 100, () => 0);

function getCpuMs(): number {
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1000;
}

/** Resolves to the text of the first reply. */
async function sendEvent(sender: string, event: object): Promise<string> {
  let text: string | undefined;
  const recordReply = async (message: Message): Promise<void> => {
    text ??= renderPlainText({ text: message.text }, clock.now());
  };
  await bot.receive({ sender, channel: null, ...event } as BotEvent, {
    reply: recordReply,
    update: recordReply,
    suggest: async () => {},
  });
  if (!text || text.includes('went wrong')) throw new Error(`A request from ${sender} failed: ${text}`);
  return text;
}

function sendText(sender: string, text: string): Promise<string> {
  return sendEvent(sender, { name: 'message', text, attachments: [] });
}

/** Posts a question that one follower follows, and resolves when its DM has been sent. */
async function deliverFollowedQuestion(index: number): Promise<void> {
  clock.advance(MINUTE);
  const now = clock.now();
  const follower = `follower${index % FOLLOWER_COUNT}`;
  const { id, title, body } = questions.pop()!;
  const question = createQuestion({ id, title, body, tags: ['java', follower], createdAt: now, publishedAt: now });
  api.getSite(SITE).addPosts([{ type: 'question', question }]);
  const sentCount = chat.listSentMessages(follower).length;
  const [failure] = await runMatching(services, { force: true });
  if (failure) throw failure.error;
  await runDelivery(services, {});
  if (chat.listSentMessages(follower).length === sentCount)
    throw new Error(`Question ${question.id} did not reach ${follower}`);
}

/**
 * Runs `request` every `intervalMs`, and returns the sorted latencies, measured from each scheduled time so that a
 * stall counts against every request that it delays. A latency is capped at the CPU time used since just before it was
 * due.
 */
async function measureLatencies(signal: AbortSignal, intervalMs: number, request: (index: number) => Promise<unknown>) {
  const latencies: number[] = [];
  const startMs = performance.now();
  let cpuBeforeDueMs = getCpuMs();
  for (let index = 1; !signal.aborted; index++) {
    const dueMs = startMs + index * intervalMs;
    while (performance.now() < dueMs) {
      cpuBeforeDueMs = getCpuMs();
      await sleep(1);
    }
    await request(index);
    latencies.push(Math.min(performance.now() - dueMs, getCpuMs() - cpuBeforeDueMs));
  }
  return latencies.sort((a, b) => a - b);
}

async function measureOtherUsers(signal: AbortSignal) {
  const [commands, follows] = await Promise.all([
    measureLatencies(signal, COMMAND_INTERVAL_MS, (index) =>
      sendText(createSnowflake(1 + (index % SUBSCRIBER_COUNT)), COMMANDS[index % COMMANDS.length]!),
    ),
    measureLatencies(signal, QUESTION_INTERVAL_MS, deliverFollowedQuestion),
    repeatBackgroundSync(signal),
  ]);
  return { commands, follows };
}

/** Sends each input with an empty rate limit bucket. Returns true if every rejection took under `MAX_REJECTION_MS`. */
async function measureInputs(): Promise<boolean> {
  console.log('Input, CPU ms'.padEnd(32), 'total'.padStart(8), 'stall'.padStart(8));
  let meetsTargets = true;
  for (const input of inputs) {
    const { label, event, isRejected } = input;
    commandClockOffsetSeconds += 5 * MINUTE;
    const startMs = getCpuMs();
    let [iterationStartMs, stallMs] = [startMs, 0];
    const recordIteration = (): void => {
      stallMs = Math.max(stallMs, getCpuMs() - iterationStartMs);
      iterationStartMs = getCpuMs();
    };
    const timer = setInterval(recordIteration, 1);
    const reply = await sendEvent(HEAVY_USER, event);
    clearInterval(timer);
    recordIteration();
    const totalMs = getCpuMs() - startMs;
    assertExpectedReply(input, reply);
    const isSlow = isRejected && totalMs >= MAX_REJECTION_MS;
    meetsTargets &&= !isSlow;
    const outcome = isRejected ? `rejected${isSlow ? ': MISSED' : ''}` : '';
    console.log(label.padEnd(32), ...[totalMs, stallMs].map((ms) => ms.toFixed(0).padStart(8)), outcome);
  }
  return meetsTargets;
}

/** Sends every input once, each as soon as the rate limiter accepts it. */
async function sendAllInputs(): Promise<void> {
  for (const input of inputs) {
    let reply = await sendEvent(HEAVY_USER, input.event);
    const [, delaySeconds] = /Try again in (\d+) second/.exec(reply) ?? [];
    if (delaySeconds) {
      await sleep(1000 * Number(delaySeconds));
      reply = await sendEvent(HEAVY_USER, input.event);
    }
    assertExpectedReply(input, reply);
  }
}

function assertExpectedReply({ label, expected }: BenchmarkInput, reply: string): void {
  if (!expected.test(reply)) throw new Error(`${label}: expected ${expected}, got "${reply.slice(0, 200)}"`);
}

async function repeatBackgroundSync(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await runBackgroundSync(services);
    await Promise.allSettled([sleep(BACKGROUND_SYNC_INTERVAL_MS, undefined, { signal })]);
  }
}

function getPercentile(sortedValues: readonly number[], quantile: number): number {
  return sortedValues[Math.ceil(quantile * sortedValues.length) - 1]!;
}

for (let index = 0; index < FOLLOWER_COUNT; index++) {
  deps.store.tags.recordSeen(SITE, [`follower${index}`]);
  await sendText(`follower${index}`, `follow [follower${index}], max ${LIMITS.questionsPerDay} a day`);
}
await runMatching(services, {});
await measureOtherUsers(AbortSignal.timeout(3000));
const baseline = await measureOtherUsers(AbortSignal.timeout(BASELINE_MS));

let meetsTargets = await measureInputs();
commandClockOffsetSeconds += 5 * MINUTE;
await runMatching(services, { force: true });
const loadStartMs = performance.now();
const loadAbort = new AbortController();
const [loaded] = await Promise.all([
  measureOtherUsers(AbortSignal.any([loadAbort.signal, AbortSignal.timeout(MAX_LOAD_MS)])),
  sendAllInputs().finally(() => loadAbort.abort()),
]);

console.log(
  `\nThe heavy user sent all ${inputs.length} inputs in ${Math.round((performance.now() - loadStartMs) / 1000)} s.`,
);
console.log('Other users, CPU ms, without and with the heavy user');
for (const kind of ['commands', 'follows'] as const) {
  const formatPercentile = (quantile: number): string =>
    [baseline, loaded].map((run) => getPercentile(run[kind], quantile).toFixed(1)).join(' and ');
  const p99Ratio = getPercentile(loaded[kind], 0.99) / getPercentile(baseline[kind], 0.99);
  const isMissed = p99Ratio > MAX_P99_RATIO;
  meetsTargets &&= !isMissed;
  const p99 = `${formatPercentile(0.99)}, ${p99Ratio.toFixed(2)} times${isMissed ? ': MISSED' : ''}`;
  console.log(kind.padEnd(9), `median ${formatPercentile(0.5)}; worst ${formatPercentile(1)}; p99 ${p99}`);
}
console.log(`Peak memory: ${(process.resourceUsage().maxRSS / 1024).toFixed(0)} MB`);
process.exit(meetsTargets ? 0 : 1);
