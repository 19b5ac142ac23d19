import { describe, expect, it, vi } from 'vitest';
import { HOUR, ManualClock, MINUTE } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { setOperatorId } from '../../src/delivery/alerts.ts';
import { deliverOutbox } from '../../src/delivery/outbox-worker.ts';
import { connectAdapter, OWNER_ID } from '../support/discord.ts';
import { NOON } from '../support/posts.ts';
import { RecordingChat } from '../support/recording-chat.ts';
import { startFakeStackExchange } from '../support/stack-exchange.ts';
import { createOutboxFixture, createUserDestination, USER_1, USER_2 } from './outbox-fixture.ts';

const OPERATOR = { kind: 'person', id: OWNER_ID } as const;
const PROBLEM_KEY = 'problem.delivery.blocked';

describe('an error that the operator must fix', () => {
  it.each([
    [20_026, /quarantined/],
    [40_333, /Cloudflare/],
    [98_765, /code 98765/],
  ])('%i leaves the message pending, and alerts the operator once', async (code, expectedCause) => {
    const { enqueueSend, deliverAfter, discord, listDmTexts, store, outbox } = await createOutboxFixture();
    setOperatorId(store, OWNER_ID);
    discord.injectFault = ({ body }) => (body?.content === 'rejected' ? { code } : undefined);
    enqueueSend(USER_1, 'rejected', { priority: 1 });
    enqueueSend(USER_1, 'same person');
    enqueueSend(USER_2, 'other person');
    for (let minute = 0; minute < 60; minute++) await deliverAfter(MINUTE);
    expect([listDmTexts(USER_1), listDmTexts(USER_2), outbox.getState('rejected')]).toEqual([
      ['same person'],
      ['other person'],
      'pending',
    ]);
    expect(listDmTexts(OPERATOR)).toEqual([expect.stringMatching(expectedCause)]);
    expect(discord.requests.filter(({ body }) => body?.content === 'rejected')).toHaveLength(7);
    expect(store.subscribers.get(USER_1.id).unreachableSince).toBeNull();

    discord.injectFault = () => undefined;
    await deliverAfter(15 * MINUTE);
    expect([listDmTexts(USER_1), store.state.get(PROBLEM_KEY)]).toEqual([['same person', 'rejected'], undefined]);
  });

  it('preserves the backoff and the problem when the message is requeued under a new key', async () => {
    const { enqueueSend, deliverAfter, discord, store, outbox, clock } = await createOutboxFixture();
    discord.state.errorCodes.set(USER_1.id, 20_026);
    const delays = [];
    for (const key of ['a', 'b', 'c']) {
      enqueueSend(USER_1, key);
      await deliverAfter();
      delays.push(outbox.blocks.get(USER_1.id).retryAt - clock.now());
      outbox.cancel(key);
      await deliverAfter(delays.at(-1));
      expect(store.state.get(PROBLEM_KEY)).toMatch(/20026/);
    }
    expect(delays).toEqual([MINUTE, 2 * MINUTE, 5 * MINUTE]);
    await deliverAfter(2 * HOUR);
    expect(store.state.get(PROBLEM_KEY)).toBeUndefined();
  });

  it('is retried at most 201 times in ten minutes with 600 pending messages', async () => {
    const { enqueueSend, deps, clock } = await createOutboxFixture();
    const chat = new RecordingChat();
    const sendSpy = vi.spyOn(chat, 'send');
    for (let index = 100; index < 700; index++) {
      chat.injectedFailures.set(createUserDestination(index).id, 'blocked');
      enqueueSend(createUserDestination(index), `key${index}`);
    }
    await deliverOutbox({ ...deps, chat });
    sendSpy.mockClear();
    for (let minute = 0; minute < 10; minute++) {
      clock.advance(MINUTE);
      await deliverOutbox({ ...deps, chat });
    }
    expect(sendSpy.mock.calls.length).toBeGreaterThan(0);
    expect(sendSpy.mock.calls.length).toBeLessThanOrEqual(201);
  });

  it('stores no block for a deleted user, even if the deletion occurs during the request', async () => {
    const { enqueueSend, deliverAfter, discord, outbox } = await createOutboxFixture();
    discord.injectFault = ({ body }) => {
      if (body?.content === 'during') outbox.deleteByDestination(USER_2);
      return body?.content && { code: 20_026 };
    };
    enqueueSend(USER_1, 'before');
    enqueueSend(USER_2, 'during');
    await deliverAfter();
    outbox.deleteByDestination(USER_1);
    expect([USER_1, USER_2].map(({ id }) => outbox.blocks.get(id))).toEqual([undefined, undefined]);
  });

  it('is reported to a new subscriber, whose welcome and question are delivered once after recovery', async () => {
    const clock = new ManualClock(NOON);
    const api = await startFakeStackExchange(clock);
    api.postQuestion({ id: 1, tags: ['java'] });
    const fixture = await createOutboxFixture({ STACKEXCHANGE_API_URL: api.url, STACKEXCHANGE_KEY: 'test-key' }, clock);
    const { discord, listDmTexts } = fixture;
    const deps = createServices(fixture.deps);
    await connectAdapter(fixture.chat, createBot(deps));
    const runPipelinePasses = async (passCount: number) => {
      for (let index = 0; index < passCount; index++) {
        clock.advance(5 * MINUTE);
        await runPipeline(deps, { force: true });
      }
    };
    const user = createUserDestination(50);
    discord.state.errorCodes.set(user.id, 20_026);
    await discord.runSlashCommand(user.id, 'follow', { tags: 'java' });
    await discord.waitForDm(user.id, /Discord is not letting me send you direct messages/);
    await runPipelinePasses(1);
    api.postQuestion({ id: 2, tags: ['java'], title: 'Asked during the quarantine' });
    await runPipelinePasses(12);
    discord.state.errorCodes.delete(user.id);
    await runPipelinePasses(6);
    for (const pattern of [/^Welcome/, /Asked during the quarantine/]) {
      expect(listDmTexts(user).filter((text) => pattern.test(text))).toHaveLength(1);
    }
    expect(listDmTexts(OPERATOR).filter((text) => /quarantined/.test(text))).toHaveLength(1);
  });
});
