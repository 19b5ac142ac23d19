import { TERMINAL_USER_ID } from '../../chat/terminal/adapter.ts';
import { renderPlainText } from '../../chat/terminal/render.ts';
import { UserError } from '../../core/errors.ts';
import { DAY, MINUTE } from '../../core/time.ts';
import { formatCount } from '../../domain/message.ts';
import { getProfileUrl, type Site } from '../../domain/site.ts';
import { Random } from '../../ranking/random.ts';
import { groupAnswersByExpert, type SitePosts } from '../../ranking/site-posts.ts';
import { POLL_DELAY, type Replay } from '../../simulation/replay.ts';
import { BASELINES } from '../../training/baselines.ts';
import { splitByTime, type TemporalSplit } from '../../training/temporal-split.ts';
import type { DemoOutput } from './output.ts';

const MIN_QUESTIONS = 20;
const MAX_TEST_QUESTIONS = 300;
/** The daily target as a fraction of the site's questions per day, before it is clamped to [1, 5]. */
const TARGET_FRACTION = 0.125;
const TEAM_CHANNEL = { serverId: 'demo', channelId: 'questions', canManage: true };
const TEAM_SIZE = 3;

interface DemoScenario {
  site: Site;
  /** The demo replays the test period of this split. */
  split: TemporalSplit;
  endsAt: number;
  /** The subscriber: the most active answerer just before the split. The choice uses no test data. */
  profileId: number;
  dailyTarget: number;
}

/** Chooses the period and the subscriber. Throws a `UserError` if `posts` has too few questions or no answerer. */
export function createScenario(site: Site, posts: SitePosts): DemoScenario {
  const { questions } = posts;
  if (questions.length < MIN_QUESTIONS) {
    throw new UserError(
      `The demo needs at least ${MIN_QUESTIONS} questions, and the file has ${formatCount(questions.length, 'question')}.`,
    );
  }
  const testCount = Math.min(Math.floor(questions.length / 5), MAX_TEST_QUESTIONS);
  const split = splitByTime(posts, { splitTime: questions.at(-testCount)!.createdAt, isExpert: () => true });
  const recentSince = questions.at(-2 * testCount)!.createdAt;
  const [topAnswerer] = [...groupAnswersByExpert(split.train)]
    .map(([profileId, history]) => ({
      profileId,
      totalCount: history.length,
      recentCount: history.filter(({ answer }) => answer.createdAt >= recentSince).length,
    }))
    .sort((a, b) => b.recentCount - a.recentCount || b.totalCount - a.totalCount);
  if (!topAnswerer) {
    throw new UserError('The demo needs answers with an OwnerUserId, and the file has none before its last fifth.');
  }
  const endsAt = questions.at(-1)!.createdAt + 2 * MINUTE;
  const questionsPerDay = (split.test.length * DAY) / (endsAt - split.splitTime);
  const dailyTarget = Math.max(1, Math.min(5, Math.round(questionsPerDay * TARGET_FRACTION)));
  return { site, split, endsAt, profileId: topAnswerer.profileId, dailyTarget };
}

/** Subscribes one expert, routes one question to a team, replays the test period, and prints the results. */
export async function runScenario(replay: Replay, output: DemoOutput, scenario: DemoScenario): Promise<void> {
  const { site, split, endsAt, profileId, dailyTarget } = scenario;
  const { store } = replay.services;
  const sendUserMessage = async (text: string): Promise<void> => {
    output.printLine(`> ${text}`);
    await replay.dispatchEvent(
      { name: 'message', sender: TERMINAL_USER_ID, channel: null, text, attachments: [] },
      (reply) => output.printMessage(reply),
    );
  };
  output.printLine(
    `Learned from ${formatCount(split.train.questions.length, 'question')}. The most active answerer subscribes:\n`,
  );
  await sendUserMessage(`subscribe ${getProfileUrl(site, profileId)}`);
  if (dailyTarget !== store.subscribers.get(TERMINAL_USER_ID)?.notificationSettings.target) {
    await sendUserMessage(`about ${dailyTarget} a day`);
  }
  const teamTranscript = await runTeamScenario(replay, output, scenario);
  await replay.runUntil(endsAt);
  output.printLine(`\n${teamTranscript}`);

  const sentIds = new Set(store.matches.listSent(TERMINAL_USER_ID, 0).map(({ questionId }) => questionId));
  output.printLine(formatResults(scenario, sentIds));
}

/**
 * Creates a team for the first tagged test question. The first assignee passes, and the second claims. Returns a
 * transcript, or '' if no card was posted.
 */
async function runTeamScenario(replay: Replay, output: DemoOutput, { site, split }: DemoScenario): Promise<string> {
  const question = split.test.find(({ tags }) => tags.length > 0);
  if (!question) return '';
  const tag = question.tags[0]!;
  const members = [...groupAnswersByExpert(split.train)]
    .map(([profileId, history]) => ({
      profileId,
      answerCount: history.filter((entry) => entry.question.tags.includes(tag)).length,
    }))
    .sort((a, b) => b.answerCount - a.answerCount)
    .slice(0, TEAM_SIZE);
  const { clock } = replay.services;
  const sendCommand = (sender: string, command: string, options = {}): Promise<void> =>
    replay.dispatchEvent({ name: 'command', sender, channel: TEAM_CHANNEL, command, options });
  await sendCommand('manager', 'team cover', { tags: `[${tag}]`, site });
  for (const { profileId } of members) await sendCommand(`user${profileId}`, 'team join', { profile: `${profileId}` });

  const lines = [
    `Meanwhile, a channel said "/team cover ${tag}", and its ${members.length} most active answerers joined.`,
    'A question arrives, and gets a card in the channel.',
  ];
  await replay.runUntil(question.createdAt + POLL_DELAY);
  for (const buttonLabel of ['Pass', 'Claim']) {
    const offer = output.capturedMessages.findLast(
      ({ destination, message }) =>
        destination.kind === 'person' && message.buttons?.some(({ label }) => label === buttonLabel),
    );
    const button = offer?.message.buttons?.find(({ label }) => label === buttonLabel);
    if (!offer || !button || !('action' in button)) break;
    const sender = offer.destination.id;
    lines.push(`It is offered by DM to @${sender}, who presses ${buttonLabel}.`);
    await replay.dispatchEvent({ name: 'button', sender, channel: null, action: button.action, args: button.args });
    await replay.runUntil(clock.now() + MINUTE);
  }
  const card = output.capturedMessages.find(
    ({ destination, message }) => destination.kind === 'channel' && message.cards,
  );
  if (!card) return '';
  lines.push('The card, edited in place:', renderPlainText(card.message, clock.now()));
  return `${lines.join('\n')}\n`;
}

/** Compares how many of the subscriber's answered questions each method sends in `sentIds.size` messages. */
function formatResults({ split, endsAt, profileId }: DemoScenario, sentIds: ReadonlySet<number>): string {
  const expertIndex = split.expertIds.indexOf(profileId);
  const countHits = (indices: readonly number[]): number =>
    indices.filter((index) => split.votes[index]!.has(expertIndex)).length;
  // The shuffle breaks ties between tag scores at random.
  const testIndices = new Random(1).shuffle([...split.test.keys()]);
  const tagScores = BASELINES['watched tags']({ ...split, expertIds: [profileId] });
  const tagPicks = testIndices.toSorted((a, b) => tagScores[b]![0]! - tagScores[a]![0]!).slice(0, sentIds.size);
  const botPicks = testIndices.filter((index) => sentIds.has(split.test[index]!.id));
  const answeredCount = countHits(testIndices);
  const duration = formatCount(Math.max(1, Math.round((endsAt - split.splitTime) / DAY)), 'day');
  return [
    `In ${duration}, the site had ${formatCount(split.test.length, 'question')}, and they were sent ${sentIds.size}.`,
    `They went on to answer ${answeredCount}. Of those, with the same number of messages:`,
    `  stackowl sent      ${countHits(botPicks)}`,
    `  watched tags send  ${countHits(tagPicks)}`,
    `  chance sends       ${((answeredCount * sentIds.size) / testIndices.length).toFixed(1)}`,
    'One expert is a small sample: "stackowl evaluate" measures a whole site.\n',
  ].join('\n');
}
