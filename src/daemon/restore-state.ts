import { isCorruptionError } from '../store/connection.ts';
import type { Store } from '../store/store.ts';
import type { Erasure } from '../store/subscribers/erasures.ts';
import { checkClock } from '../sync/clock.ts';
import { publishTicket } from '../teams/messages/publish.ts';
import type { BaseServices } from './composition-root.ts';
import { replayErasures } from './erase.ts';

export interface CarryOverResult {
  erasedCount: number;
  /** Whether the replaced database had logged every erasure since the backup. */
  areErasuresKnown: boolean;
  /** Whether the replaced database had recorded every delivery since the backup. */
  areDeliveriesKnown: boolean;
}

/**
 * Merges the erasures, opt-outs and deliveries of `replacedStore` into `services.store`, the copy of a backup.
 * `replacedStore` is undefined if the data directory has no readable database.
 */
export async function carryOverState(
  services: BaseServices,
  replacedStore: Store | undefined,
): Promise<CarryOverResult> {
  const restoredStore = services.store;
  const now = services.clock.now();
  const erasureLog = replacedStore && tolerateCorruption(() => readErasureLog(replacedStore));
  const isSuccessor =
    replacedStore !== undefined &&
    tolerateCorruption(() => restoredStore.restoreMerger.isSuccessor(replacedStore)) === true;
  const areErasuresKnown = isSuccessor && erasureLog?.salt.equals(restoredStore.erasures.getSalt()) === true;
  // Either database may have timestamps from a skewed clock, which cannot be identified after the merge.
  // This comes after `isSuccessor`, because a repair increments the revision that it compares.
  checkClock(services);
  if (replacedStore) tolerateCorruption(() => checkClock({ ...services, store: replacedStore }));
  const erasedCount = await replayErasures(restoredStore, erasureLog?.erasures ?? [], now);

  const mergeResult =
    replacedStore && restoredStore.restoreMerger[isSuccessor ? 'mergeSuccessor' : 'mergeUnrelated'](replacedStore);
  const areDeliveriesKnown = isSuccessor && mergeResult?.isComplete === true;
  restoredStore.transaction(() => {
    for (const teamId of mergeResult?.resumedTeamIds ?? []) {
      for (const ticket of restoredStore.teams.tickets.listUnresolved(teamId))
        publishTicket(restoredStore, ticket.id, now);
    }
    if (!areDeliveriesKnown) restoredStore.outbox.markPendingDmsInDoubt();
    restoredStore.erasures.setSalt(isSuccessor ? erasureLog?.salt : undefined);
  });

  if (restoredStore.erasures.getVacuumRequestTime() !== null) await restoredStore.vacuum();
  restoredStore.erasures.clearVacuumRequest();
  // The replaced database stays on disk, and still needs its VACUUM.
  if (erasureLog && erasureLog.vacuumRequestedAt !== null)
    restoredStore.erasures.requestVacuum(erasureLog.vacuumRequestedAt);
  return { erasedCount, areErasuresKnown, areDeliveriesKnown };
}

function readErasureLog({ erasures }: Store): { erasures: Erasure[]; salt: Buffer; vacuumRequestedAt: number | null } {
  return { erasures: erasures.list(), salt: erasures.getSalt(), vacuumRequestedAt: erasures.getVacuumRequestTime() };
}

function tolerateCorruption<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (!isCorruptionError(error)) throw error;
    return undefined;
  }
}
