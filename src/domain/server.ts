export type ServerStatus =
  /** The operator's membership has not been checked yet, or every check has failed. */
  | 'unchecked'
  /** Served while the operator is a member. */
  | 'operator-member'
  /** The operator is not a member, and has been asked to decide. */
  | 'pending'
  | ServerDecision;

/** An explicit decision of the operator, which overrides their membership. */
export type ServerDecision = 'allowed' | 'denied';

/** A Discord server that has added the bot. */
export interface Server {
  id: string;
  /** Null until Discord has sent it. */
  name: string | null;
  status: ServerStatus;
  /** When the bot was removed from the server; null while it is a member. */
  removedAt: number | null;
}

/** The value of `STACKOWL_SERVERS`: a list of ids, `*` for all, or undefined to use each server's status. */
export type ServerAllowlist = readonly string[] | '*' | undefined;

/** Returns whether the server `id` is served, or undefined if that depends on a check that has not succeeded yet. */
export function isServerServed(allowlist: ServerAllowlist, id: string, server?: Server): boolean | undefined {
  if (server && server.removedAt !== null) return false;
  if (allowlist) return allowlist === '*' || allowlist.includes(id);
  if (!server || server.status === 'unchecked') return undefined;
  return server.status === 'allowed' || server.status === 'operator-member';
}

export function isDecided({ status }: Server): boolean {
  return status === 'allowed' || status === 'denied';
}
