import { expect, onTestFinished } from 'vitest';
import type { EventHandler } from '../../src/bot/events.ts';
import type { DiscordAdapter } from '../../src/chat/discord/adapter.ts';
import { type Clock, systemClock } from '../../src/core/time.ts';
import { FakeDiscord } from './discord/fake-discord.ts';

export { createSnowflake, waitUntil } from './discord/fake-discord.ts';
export { DEFAULT_SERVER_ID, OWNER_ID, TOKEN } from './discord/state.ts';

/**
 * Starts a fake Discord server for the current test, which fails if a request violates one of Discord's limits. Pass
 * its `environment` to `openDataDirectory` or `startCli`. `clock` must be the bot's clock.
 */
export async function startFakeDiscord(clock: Clock = systemClock) {
  const discord = await new FakeDiscord(clock).listen();
  onTestFinished(() => {
    discord.close();
    expect(discord.routes.violations).toEqual([]);
  });
  return discord;
}

/** Connects `adapter`, and disconnects it when the current test ends. */
export async function connectAdapter(adapter: DiscordAdapter, bot: EventHandler) {
  onTestFinished(() => adapter.disconnect());
  await adapter.connect(bot);
  return adapter;
}
