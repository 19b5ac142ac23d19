import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readPosts } from '../../../src/importer/read-posts.ts';
import { computeMean } from '../../../src/training/metrics.ts';
import { replayTeams } from '../../support/team-replay.ts';

/** Returns how often the top 1 and the top 3 members include an actual answerer, averaged over a ticket's rankings. */
function computeHitRates(tickets, listRankings) {
  const computeHitRate = (cutoff: number) =>
    computeMean(
      tickets.map((ticket) =>
        computeMean(
          listRankings(ticket).map((ranking) =>
            Number(ranking.slice(0, cutoff).some((profileId) => ticket.answererIds.includes(profileId))),
          ),
        ),
      ),
    );
  return { hitAt1: computeHitRate(1), hitAt3: computeHitRate(3) };
}

/** Returns the largest share of a team's tickets that one member is offered first. */
function computeMaxLoadShare(tickets) {
  const shares = tickets.map(({ tag, offerRecipientIds }) => {
    const teamTickets = tickets.filter((ticket) => ticket.tag === tag);
    return (
      teamTickets.filter((ticket) => ticket.offerRecipientIds[0] === offerRecipientIds[0]).length / teamTickets.length
    );
  });
  return Math.max(...shares);
}

test('team routing on physics ranks actual answerers first and balances the load', { timeout: 3_600_000 }, async () => {
  const batches = await Array.fromAsync(readPosts(join(process.env.STACKOWL_DATA, 'sites/physics.csv.gz')));
  const { routingResults: tickets, modelSummary } = await replayTeams('physics', batches.flat());

  const answeredTickets = tickets.filter(({ answererIds }) => answererIds.length > 0);
  const stackowl = computeHitRates(answeredTickets, ({ offerRecipientIds }) => [offerRecipientIds]);
  // The mean over all rotations removes the variance due to the starting member.
  const roundRobin = computeHitRates(answeredTickets, ({ memberIds }) =>
    memberIds.map((_, offset) => [...memberIds.slice(offset), ...memberIds.slice(0, offset)]),
  );
  const activityOrder = computeHitRates(answeredTickets, ({ memberIds }) => [memberIds]);
  const maxLoadShare = computeMaxLoadShare(tickets);
  console.log(`${tickets.length} tickets, ${answeredTickets.length} answered by a member; scored by ${modelSummary}`);
  console.table({
    stackowl: { ...stackowl, maxLoadShare },
    'round robin': roundRobin,
    'always the most active': activityOrder,
  });

  expect(maxLoadShare).toBeLessThanOrEqual(0.3);
  expect.soft(stackowl.hitAt1 / roundRobin.hitAt1).toBeGreaterThanOrEqual(3.5);
  expect.soft(stackowl.hitAt3).toBeGreaterThanOrEqual(0.8);
});
