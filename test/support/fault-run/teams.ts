import { DAY, MINUTE } from '../../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS } from '../../../src/domain/notification-settings.ts';
import type { Store } from '../../../src/store/store.ts';
import { createSnowflake, type FakeDiscord } from '../discord/fake-discord.ts';
import type { FakeMessage } from '../discord/state.ts';
import type { ScenarioQuestion } from './scenario.ts';

const getQuestionId = ({ body }: FakeMessage) => body.embeds?.[0]?.url?.split('/').at(-1);

/**
 * Creates two teams of three members who never reply. In any offer order, each covered question must therefore be
 * offered to each member once, and have one card whose final status is `open`.
 */
export function createFaultRunTeams(discord: FakeDiscord, questions: ScenarioQuestion[]) {
  const openQuestions = questions.filter(({ isClosed }) => !isClosed);
  const teams = [openQuestions[0], openQuestions.at(-1)].map((question, index) => ({
    tag: question!.tags[0],
    channel: discord.addServerChannel(createSnowflake(900_000 + index)),
    memberIds: [1, 2, 3].map((offset) => createSnowflake(800_000 + 10 * index + offset)),
  }));

  return {
    /** "DESTINATION_ID QUESTION_ID" for each card and each offer. */
    expectedDeliveries: teams.flatMap(({ tag, channel, memberIds }) =>
      openQuestions
        .filter(({ tags }) => tags.includes(tag))
        .flatMap(({ id }) => [channel.id, ...memberIds].map((destinationId) => `${destinationId} ${id}`)),
    ),

    /** Uses the format of `expectedDeliveries`. A card that is not open gets the suffix " stale", so it mismatches. */
    listDeliveries: () =>
      teams.flatMap(({ channel, memberIds }) => [
        ...channel.messages
          // A forward clock error can trigger the weekly report.
          .filter(({ text }) => !text.includes('last seven days'))
          .map((card) => {
            const suffix = card.text.includes('to anyone in the team') ? '' : ' stale';
            return `${channel.id} ${getQuestionId(card)}${suffix}`;
          }),
        ...memberIds.flatMap((id) => discord.listDms(id).map((offer) => `${id} ${getQuestionId(offer)}`)),
      ]),

    saveTeams(store: Store, since: number) {
      const notificationSettings = { ...DEFAULT_NOTIFICATION_SETTINGS, cap: questions.length };
      const schedule = { offerTimeout: 5 * MINUTE, claimTimeout: DAY, reportAt: since + 365 * DAY };
      for (const { tag, channel, memberIds } of teams) {
        const team = store.teams.create({ serverId: channel.server!, channelId: channel.id, ...schedule });
        store.teams.setTopics(team.id, [{ level: 'follow', terms: [{ tag }], site: 'stackoverflow', since }]);
        for (const id of memberIds) {
          store.subscribers.save({
            id,
            active: false,
            unreachableSince: null,
            subscriptions: [],
            rules: [],
            notificationSettings,
          });
          store.teams.members.add(team.id, id, true);
        }
      }
    },

    /** Counts the tickets that still have a deadline. */
    countPendingTickets: (store: Store) => store.teams.tickets.listDue(Number.MAX_SAFE_INTEGER).length,
  };
}
