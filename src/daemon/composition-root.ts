import { App } from '../bot/app.ts';
import type { EventHandler } from '../bot/events.ts';
import { estimateRequestCost } from '../bot/rate-limiter.ts';
import type { CommandDeps } from '../commands/deps.ts';
import { registerCommands } from '../commands/index.ts';
import type { DeliveryHooks } from '../delivery/deps.ts';
import { cancelIfStale } from '../matching/dispatch.ts';
import { withScoringFallback } from '../matching/guarded-scorer.ts';
import { SubscriberCache } from '../matching/subscriber-cache.ts';
import { createScorer } from '../ranking/scorer.ts';
import { StackExchangeClient } from '../stackexchange/client.ts';
import { registerTeamCommands } from '../teams/commands/index.ts';
import type { TeamDeps } from '../teams/deps.ts';
import { recordChannelUnreachable } from '../teams/jobs/servers.ts';
import { recordUnreadableChannel } from '../teams/messages/reachability.ts';
import { erasePerson } from './erase.ts';

/** The dependencies of every layer. */
export interface Services extends CommandDeps, TeamDeps {}

export type BaseServices = Pick<Services, 'settings' | 'store' | 'clock' | 'logger'>;

/** Wires the layers together. The daemon, the terminal, the demo and the tests differ only in `baseServices`. */
export function createServices(baseServices: BaseServices & Pick<Services, 'chat'>): Services {
  return {
    ...baseServices,
    api: new StackExchangeClient(baseServices),
    scorer: withScoringFallback(createScorer(baseServices), baseServices),
    deliveryHooks: createDeliveryHooks(baseServices),
    erasePerson: (personId) => erasePerson(baseServices.store, personId, baseServices.clock.now()),
    subscriberCache: new SubscriberCache(baseServices.store),
  };
}

export function createDeliveryHooks(services: BaseServices): DeliveryHooks {
  const { store, clock } = services;
  return {
    cancelIfStale: (key) => cancelIfStale(store, key, clock.now()),
    onChannelUnreachable: (channelId) => recordChannelUnreachable(services, channelId),
    onChannelUnreadable: (channelId, key) => recordUnreadableChannel(store, channelId, key, clock.now()),
  };
}

export function createBot(services: Services): EventHandler {
  const app = new App(services, (request) => estimateRequestCost(services.store, request));
  registerCommands(app, services);
  registerTeamCommands(app, services);
  return {
    commands: app.commands,
    receive: (event, responder) => {
      const handleEvent = (): Promise<void> => app.receive(event, responder);
      // The API requests of a command count toward its sender's share of the quota.
      return 'sender' in event ? services.api.runOnBehalfOf(event.sender, handleEvent) : handleEvent();
    },
  };
}
