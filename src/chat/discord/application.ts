import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type APIApplication, type APIGatewayBotInfo, PermissionsBitField, Routes } from 'discord.js';
import type { Settings } from '../../config/settings.ts';
import { UserError } from '../../core/errors.ts';
import { ChatError } from '../../domain/chat.ts';
import type { Message } from '../../domain/message.ts';
import type { DiscordDeps } from './deps.ts';
import { DiscordError, toStartupError } from './errors.ts';
import { renderMessage } from './render.ts';
import { DiscordRest, retryRequest } from './rest.ts';
import { computeBackoffMs, OutageReporter, type RetryTiming } from './retry.ts';
import { openDmChannel, postMessage } from './sender.ts';

/** Consecutive failed application lookups before a problem is reported. */
const LOOKUP_FAILURE_THRESHOLD = 6;

/** The channel permissions that team cards require. DMs and ephemeral replies require none. */
const REQUIRED_PERMISSIONS = new PermissionsBitField([
  'ViewChannel',
  'SendMessages',
  'SendMessagesInThreads',
  'EmbedLinks',
  'ReadMessageHistory',
]);

export interface Application {
  id: string;
  name: string;
  ownerId: string | undefined;
  /** The OAuth2 URL that adds the bot to a server with `REQUIRED_PERMISSIONS`. */
  inviteUrl: string;
  /** One description, including the fix, per application setting that is incompatible with the bot. */
  problems: string[];
}

export async function fetchApplication(rest: DiscordRest): Promise<Application> {
  const application = await retryRequest(() => rest.request<APIApplication>('get', Routes.currentApplication()));
  const { id, name, owner, team } = application;
  const query = new URLSearchParams({
    client_id: id,
    scope: 'bot applications.commands',
    permissions: String(REQUIRED_PERMISSIONS.bitfield),
  });
  // For a team-owned application, `owner` is a placeholder user.
  return {
    id,
    name,
    ownerId: team?.owner_user_id ?? owner?.id,
    inviteUrl: `https://discord.com/oauth2/authorize?${query}`,
    problems: listSettingProblems(application),
  };
}

function listSettingProblems(application: APIApplication): string[] {
  const portalUrl = `https://discord.com/developers/applications/${application.id}`;
  const problems: string[] = [];
  if (application.interactions_endpoint_url) {
    problems.push(
      'The application has interactions_endpoint_url set, so the gateway receives no interactions. ' +
        `Clear Interactions Endpoint URL at ${portalUrl}/information.`,
    );
  }
  if (application.bot_require_code_grant) {
    problems.push(
      'The application has bot_require_code_grant set, so the invite link does not work. ' +
        `Turn off Requires OAuth2 Code Grant at ${portalUrl}/bot.`,
    );
  }
  return problems;
}

/** Validates the token over REST, without opening a gateway session. Rejects with a `UserError`. */
export async function checkApplication(settings: Settings): Promise<Application> {
  return fetchApplication(new DiscordRest(settings)).catch((error) => {
    throw toStartupError(error, settings.discordApiUrl);
  });
}

/** Sends `message` to `personId`, bypassing the outbox. Rejects with a `UserError` that includes the fix. */
export async function sendTestDm(settings: Settings, personId: string, message: Message): Promise<void> {
  const rest = new DiscordRest(settings);
  const idempotencyKey = randomUUID();
  try {
    await retryRequest(async () =>
      postMessage(rest, (await openDmChannel(rest, personId)).id, renderMessage(message), idempotencyKey),
    );
  } catch (error) {
    if (!(error instanceof ChatError && ['unreachable', 'gone'].includes(error.failure))) {
      throw toStartupError(error, settings.discordApiUrl);
    }
    throw new UserError(
      `The bot cannot DM user ${personId}. ${error.message} Check the id, add the bot to a server that they are in, ` +
        "and have them turn on Direct Messages in that server's Privacy Settings.",
    );
  }
}

/** Polls the application for its owner, who is the default operator, and for incompatible settings. */
export class ApplicationMonitor {
  ownerId: string | undefined;
  readonly #firstApplication = Promise.withResolvers<Application>();
  readonly #deps: DiscordDeps;
  readonly #rest: DiscordRest;
  readonly #timing: RetryTiming;

  constructor(deps: DiscordDeps, rest: DiscordRest, timing: RetryTiming) {
    this.#deps = deps;
    this.#rest = rest;
    this.#timing = timing;
  }

  /** Polls until `signal` aborts. Resolves after the first attempt, whether or not that succeeded. */
  start(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => void this.#pollApplication(signal, resolve));
  }

  /** Resolves once a lookup has succeeded. */
  waitForApplication(): Promise<Application> {
    return this.#firstApplication.promise;
  }

  async #pollApplication(signal: AbortSignal, onAttempt: () => void): Promise<void> {
    const outageReporter = new OutageReporter(this.#deps, 'discord.application-lookup', signal);
    let retryCount = 0;
    while (!signal.aborted) {
      let delayMs = this.#timing.applicationCheckIntervalMs;
      try {
        await this.#checkApplication(signal);
        retryCount = 0;
        outageReporter.recordSuccess();
      } catch (error) {
        this.#deps.logger.warn({ err: error }, "The application's owner and settings could not be checked.");
        const retryAfterSeconds = (error instanceof DiscordError && error.retryAfter) || 0;
        delayMs = Math.max(computeBackoffMs(this.#timing, retryCount++), retryAfterSeconds * 1000);
        if (retryCount >= LOOKUP_FAILURE_THRESHOLD) {
          outageReporter.reportProblem(
            `The Discord application's owner and settings cannot be read. ${(error as Error).message} ` +
              'Check https://discordstatus.com, and set STACKOWL_HOST so that alerts do not depend on the owner.',
          );
        }
      }
      onAttempt();
      await Promise.allSettled([sleep(delayMs, undefined, { signal, ref: false })]);
    }
  }

  async #checkApplication(signal: AbortSignal): Promise<void> {
    const { store, settings } = this.#deps;
    const application = await fetchApplication(this.#rest);
    const { ownerId, problems } = application;
    this.#firstApplication.resolve(application);
    await store.writeLock.runShared(() => {
      if (signal.aborted) return;
      if (!settings.operatorId && ownerId && ownerId !== this.ownerId) this.#deps.hooks.setOperatorId(ownerId);
      this.ownerId = ownerId;
      this.#deps.hooks.reportProblem('discord.application', problems.join(' ') || null);
    });
  }
}

const HELLO_TIMEOUT_MS = 10_000;

/** Waits for the gateway's HELLO and disconnects without identifying. Rejects with a `UserError` on failure. */
export async function probeGateway(settings: Settings): Promise<void> {
  const rest = new DiscordRest(settings);
  const { url } = await retryRequest(() => rest.request<APIGatewayBotInfo>('get', Routes.gatewayBot())).catch(
    (error) => {
      throw toStartupError(error, settings.discordApiUrl);
    },
  );
  const socket = new WebSocket(`${url}?v=10&encoding=json`);
  const { promise: helloReceived, resolve } = Promise.withResolvers<boolean>();
  using _timeout = setTimeout(resolve, HELLO_TIMEOUT_MS, false);
  socket.onmessage = () => resolve(true);
  socket.onerror = socket.onclose = () => resolve(false);
  const isReachable = await helloReceived;
  socket.close();
  if (isReachable) return;
  throw new UserError(
    `Discord's gateway at ${url} does not respond, so the bot receives no commands. ` +
      'Check https://discordstatus.com, and that the firewall allows outbound WebSockets.',
  );
}
