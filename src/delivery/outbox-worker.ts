import { LRUCache } from 'lru-cache';
import { MINUTE } from '../core/time.ts';
import { type Chat, ChatError, type Destination, type Receipt } from '../domain/chat.ts';
import type { OutboxEntry } from '../store/delivery/outbox.ts';
import type { Store } from '../store/store.ts';
import { reportHealth, reportProblem } from './alerts.ts';
import type { DeliveryDeps } from './deps.ts';

/** The limit on concurrent attempts. It saturates Discord's 50 requests per second, and approximates priority order. */
const MAX_CONCURRENCY = 16;
/** A longer attempt stops counting towards `MAX_CONCURRENCY`, so that slow destinations do not block others. */
const SLOW_ATTEMPT_MS = 1000;
/** Discord documents the nonce deduplication window as "a few minutes". This is a conservative bound. */
const NONCE_WINDOW_SECONDS = MINUTE;
const MAX_RECENT_KEYS = 5000;
/** Indexed by the number of earlier failures. The last delay applies to all further failures. */
const RETRY_DELAYS_SECONDS = [0, 0, 5, 15, MINUTE, 2 * MINUTE, 5 * MINUTE];
const BLOCKED_RETRY_DELAYS_SECONDS = [MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE];
/**
 * The delay per scheduled retry. It limits retries of blocked entries to 200 per ten minutes; Discord bans at 10,000.
 */
const BLOCKED_RETRY_SPACING_SECONDS = 3;
const SUSPENDED_UNTIL_KEY = 'delivery.suspendedUntil';
const LAST_MESSAGE_ID_KEY = 'delivery.lastMessageId';

interface InFlightDelivery {
  isSlow: boolean;
  /** Settles when the attempt has ended. */
  completion: Promise<void>;
  /** Settles when the attempt has ended or has exceeded `SLOW_ATTEMPT_MS`. */
  slotRelease: Promise<void>;
}

/** The state shared by all `deliverOutbox` calls on one store. */
interface WorkerState {
  /** In-flight deliveries by destination id. */
  deliveries: Map<string, InFlightDelivery>;
  /** The latest run without `to`. Earlier runs stop and await it, so that worker loops do not accumulate. */
  latestRun?: Promise<void>;
}

const stateByStore = new WeakMap<Store, WorkerState>();

interface DeliveryOptions {
  to?: Destination;
  signal?: AbortSignal;
}

/**
 * Delivers the due outbox entries in priority order, one at a time per destination. `options.to` restricts the run to
 * one destination. An entry that fails transiently is rescheduled. Concurrent calls are safe.
 */
export async function deliverOutbox(deps: DeliveryDeps, options: DeliveryOptions = {}): Promise<void> {
  const { store } = deps;
  const state = stateByStore.getOrInsertComputed(store, () => ({ deliveries: new Map() }));
  if (options.to) {
    await drainOutbox(deps, state.deliveries, options, () => undefined);
    return reportBlocks(deps);
  }

  const currentRun: Promise<void> = drainOutbox(deps, state.deliveries, options, () =>
    state.latestRun === currentRun ? undefined : state.latestRun,
  );
  state.latestRun = currentRun;
  await currentRun;
  reportHealth(deps, 'delivery', store.outbox.getLastError() ?? null);
  reportBlocks(deps);
}

function reportBlocks(deps: DeliveryDeps): void {
  const error = deps.store.outbox.blocks.getActiveError(deps.clock.now());
  reportProblem(
    deps,
    'delivery.blocked',
    error ? `Delivery is blocked, and the outbox entries remain pending. ${error}` : null,
  );
}

async function drainOutbox(
  deps: DeliveryDeps,
  deliveries: Map<string, InFlightDelivery>,
  { to, signal }: DeliveryOptions,
  getNewerRun: () => Promise<void> | undefined,
): Promise<void> {
  const listInFlight = (): InFlightDelivery[] =>
    [...deliveries].filter(([id]) => !to || id === to.id).map(([, delivery]) => delivery);
  try {
    for (;;) {
      const inFlight = listInFlight();
      const canStart =
        !signal?.aborted && inFlight.filter(({ isSlow }) => !isSlow).length < MAX_CONCURRENCY && !isSuspended(deps);
      const entry = canStart && deps.store.outbox.getNextDue(deps.clock.now(), [...deliveries.keys()], to);
      if (entry) {
        trackDelivery(deliveries, entry.to.id, attemptDelivery(deps, entry));
        continue;
      }
      if (inFlight.length === 0) return;
      await Promise.race(inFlight.map((delivery) => (delivery.isSlow ? delivery.completion : delivery.slotRelease)));
      if (getNewerRun()) return getNewerRun();
    }
  } catch (error) {
    await Promise.allSettled(listInFlight().map(({ completion }) => completion));
    throw error;
  }
}

function trackDelivery(deliveries: Map<string, InFlightDelivery>, destinationId: string, attempt: Promise<void>): void {
  let timer: NodeJS.Timeout;
  const completion = attempt.finally(() => {
    clearTimeout(timer);
    deliveries.delete(destinationId);
  });
  const slowTimeout = new Promise<void>((resolve) => {
    timer = setTimeout(() => {
      delivery.isSlow = true;
      resolve();
    }, SLOW_ATTEMPT_MS);
  });
  const delivery: InFlightDelivery = {
    isSlow: false,
    completion,
    slotRelease: Promise.race([completion, slowTimeout]),
  };
  // Prevents an unhandled rejection if `drainOutbox` has already thrown for another delivery.
  delivery.slotRelease.catch(() => {});
  deliveries.set(destinationId, delivery);
}

/** The outbox keys sent within `NONCE_WINDOW_SECONDS` by the monotonic clock, which wall-clock steps do not affect. */
const recentKeysByChat = new WeakMap<Chat, LRUCache<string, true>>();

function getRecentKeys(chat: Chat): LRUCache<string, true> {
  return recentKeysByChat.getOrInsertComputed(
    chat,
    () => new LRUCache({ max: MAX_RECENT_KEYS, ttl: NONCE_WINDOW_SECONDS * 1000 }),
  );
}

function isSuspended({ store, clock }: DeliveryDeps): boolean {
  return clock.now() < (store.state.get<number>(SUSPENDED_UNTIL_KEY) ?? 0);
}

/** Makes one delivery attempt for `entry`, and records the result. */
async function attemptDelivery(deps: DeliveryDeps, entry: OutboxEntry): Promise<void> {
  try {
    const receipt = await (entry.originalKey === null
      ? sendEntry(deps, entry)
      : editEntry(deps, entry, entry.originalKey));
    if (receipt) deps.store.transaction(() => recordSuccess(deps, entry, receipt));
  } catch (error) {
    // Every error is recorded as a failure, so that one invalid entry cannot block the head of the queue.
    const chatError = error instanceof ChatError ? error : new ChatError('unknown', String(error));
    deps.store.transaction(() => recordFailure(deps, entry, chatError));
  }
}

async function sendEntry(deps: DeliveryDeps, entry: OutboxEntry): Promise<Receipt | undefined> {
  const { store, clock, chat } = deps;
  const { key, to, message } = entry;
  const recentKeys = getRecentKeys(chat);
  let { inDoubtSince, precedingMessageId } = entry;
  const isNonceExpired = inDoubtSince !== null && Math.abs(clock.now() - inDoubtSince) > NONCE_WINDOW_SECONDS;
  if (inDoubtSince !== null && (isNonceExpired || !recentKeys.has(key))) {
    try {
      const existingReceipt = await chat.findSent(to, message, inDoubtSince, precedingMessageId);
      if (existingReceipt) return existingReceipt;
    } catch (error) {
      if (to.kind === 'person' || !isUnreachable(error)) throw error;
      if (isNonceExpired) {
        deps.deliveryHooks.onChannelUnreadable(to.id, key);
        return undefined;
      }
    }
  }
  if (isNonceExpired) {
    inDoubtSince = null;
    store.outbox.setInDoubtSince(key, null);
  }
  if (inDoubtSince === null) {
    if (deps.deliveryHooks.cancelIfStale(key)) return undefined;
    precedingMessageId = store.state.get<string>(LAST_MESSAGE_ID_KEY) ?? null;
    recentKeys.set(key, true);
  }
  // Committed before the request, so that the entry is in doubt after a crash.
  if (!store.outbox.setInDoubtSince(key, inDoubtSince ?? clock.now(), precedingMessageId)) return undefined;
  try {
    return await chat.send(to, message, key);
  } catch (error) {
    if (error instanceof ChatError && error.failure !== 'unknown')
      store.outbox.setInDoubtSince(key, inDoubtSince, precedingMessageId);
    throw error;
  }
}

async function editEntry(
  { store, chat }: DeliveryDeps,
  { to, message }: OutboxEntry,
  originalKey: string,
): Promise<Receipt> {
  const receipt = store.outbox.getReceipt(originalKey);
  if (!receipt) throw new ChatError('rejected', 'The message to edit was never delivered.');
  try {
    await chat.edit(receipt, message);
  } catch (error) {
    // A failed edit of an old DM does not imply that the user is unreachable.
    throw to.kind === 'person' && isUnreachable(error) ? new ChatError('rejected', error.message) : error;
  }
  return receipt;
}

function isUnreachable(error: unknown): error is ChatError {
  return error instanceof ChatError && error.failure === 'unreachable';
}

function recordSuccess({ store }: DeliveryDeps, { key, to, originalKey }: OutboxEntry, receipt: Receipt): void {
  store.outbox.markSent(key, receipt);
  store.outbox.blocks.deleteIfResolved(to.id);
  if (originalKey === null) store.state.set(LAST_MESSAGE_ID_KEY, receipt.messageId);
}

function recordBlock({ store, clock }: DeliveryDeps, { key, to }: OutboxEntry, error: string): void {
  const { outbox } = store;
  const now = clock.now();
  const previousBlock = outbox.blocks.get(to.id);
  // Entries that fail before `retryAt` belong to the same retry round, and do not increase the backoff.
  const retryCount = previousBlock ? previousBlock.retryCount + Number(now >= previousBlock.retryAt) : 0;
  const backoffSeconds = BLOCKED_RETRY_DELAYS_SECONDS[Math.min(retryCount, BLOCKED_RETRY_DELAYS_SECONDS.length - 1)]!;
  const retryAt = now + Math.max(backoffSeconds, outbox.countScheduledRetries() * BLOCKED_RETRY_SPACING_SECONDS);
  outbox.postpone(key, retryAt, error);
  outbox.blocks.save(to.id, { outboxKey: key, retryCount, retryAt, error });
}

function recordFailure(deps: DeliveryDeps, entry: OutboxEntry, error: ChatError): void {
  const { store, clock, logger } = deps;
  const { key, to, failureCount } = entry;
  const { failure, message, retryAfter } = error;
  const now = clock.now();
  logger.warn({ failure, to: to.kind }, `A message was not delivered. ${message}`);
  if (failure === 'rejected') {
    store.outbox.markFailed(key, message);
  } else if (failure === 'blocked') {
    // The user's data may have been deleted during the request; then no block is stored.
    if (store.outbox.getState(key) === 'pending') recordBlock(deps, entry, message);
  } else if (failure === 'unreachable' && to.kind === 'channel') {
    deps.deliveryHooks.onChannelUnreachable(to.id);
  } else if (failure === 'unreachable' || failure === 'gone') {
    store.outbox.markUnreachable(to, message);
    const subscriber = store.subscribers.get(to.id);
    if (!subscriber) return;
    const active = subscriber.active && failure !== 'gone';
    store.subscribers.save({ ...subscriber, active, unreachableSince: subscriber.unreachableSince ?? now });
  } else {
    const backoffSeconds = RETRY_DELAYS_SECONDS[Math.min(failureCount, RETRY_DELAYS_SECONDS.length - 1)]!;
    const dueAt =
      now + (failure === 'unknown' ? backoffSeconds : Math.max(1, backoffSeconds, Math.ceil(retryAfter ?? MINUTE)));
    store.outbox.scheduleRetry(key, dueAt, message);
    if (failure === 'suspended') store.state.set(SUSPENDED_UNTIL_KEY, dueAt);
  }
}
