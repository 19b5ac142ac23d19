import { describe, expect, it } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.ts';
import { createOutboxFixture } from '../../delivery/outbox-fixture.ts';
import { createSnowflake } from '../../support/discord.ts';

describe('a card in a thread', () => {
  async function createThreadFixture() {
    const fixture = await createOutboxFixture();
    const channel = fixture.discord.addServerChannel(createSnowflake(9));
    const to = { kind: 'channel', id: channel.id } as const;
    fixture.enqueueSend(to, 'card');
    await fixture.deliverAfter();
    channel.thread = { isArchived: true, isLocked: false };
    fixture.enqueueEdit(to, 'card', 'claimed');
    return { ...fixture, channel };
  }

  it('is edited after unarchiving the thread', async () => {
    const { channel, deliverAfter } = await createThreadFixture();
    await deliverAfter(DAY);
    expect(channel.messages).toMatchObject([{ text: 'claimed' }]);
  });

  it('is edited once a locked thread is unlocked', async () => {
    const { channel, deliverAfter, outbox } = await createThreadFixture();
    channel.thread.isLocked = true;
    await deliverAfter(DAY);
    expect(outbox.getState('claimed')).toBe('pending');
    channel.thread.isLocked = false;
    await deliverAfter(HOUR);
    expect(channel.messages).toMatchObject([{ text: 'claimed' }]);
  });
});
