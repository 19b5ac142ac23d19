import type { Store } from '../store/store.ts';
import type { Erasure } from '../store/subscribers/erasures.ts';
import { eraseFromTeams } from '../teams/tickets/departures.ts';

/** Deletes every row about a person, and requests a `VACUUM`. Call it in a transaction, then `deleteErasedPosts`. */
export function erasePerson(store: Store, personId: string, now: number): void {
  const subscriptions = store.subscribers.get(personId)?.subscriptions ?? [];
  eraseFromTeams(store, personId, now);
  store.outbox.deleteByDestination({ kind: 'person', id: personId });
  store.subscribers.delete(personId);
  for (const { site, profileId } of subscriptions) if (profileId) store.histories.deleteIfUnlinked(site, profileId);
  store.erasures.requestVacuum(now);
}

/** Applies the `erasures` from another database that `store` lacks. Resolves to the number of people erased. */
export async function replayErasures(store: Store, erasures: readonly Erasure[], now: number): Promise<number> {
  const erasedCount = store.transaction(() => {
    const unappliedErasures = store.erasures.filterUnapplied(erasures);
    const personIds = store.erasures.findPersonIds(unappliedErasures);
    for (const personId of personIds) erasePerson(store, personId, now);
    store.erasures.merge(unappliedErasures);
    return personIds.length;
  });
  await store.histories.deleteErasedPosts();
  return erasedCount;
}
