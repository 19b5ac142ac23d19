import type { App } from '../../bot/app.ts';
import { deliverOutbox } from '../../delivery/outbox-worker.ts';
import type { RichText } from '../../domain/message.ts';
import { type Team, type Ticket, UNRESOLVED_STATUSES } from '../../domain/team.ts';
import type { Store } from '../../store/store.ts';
import type { TeamDeps } from '../deps.ts';
import { toChannelDestination } from '../messages/publish.ts';
import { formatTicketStatus, type TicketAction } from '../messages/templates.ts';
import { syncTickets } from '../tickets/reconcile.ts';
import { claimTicket, transitionTicket } from '../tickets/transitions.ts';
import { requireTicketAccess } from './access.ts';
import { recordSenderName } from './personal.ts';

interface ActionContext {
  store: Store;
  team: Team;
  ticket: Ticket;
  personId: string;
  /** True for the assignee, and for a member with Manage Channels. */
  canEndClaim: boolean;
  now: number;
}

/** Returns the reply text, or undefined if the action is not allowed in the ticket's status. */
type ActionHandler = (context: ActionContext) => RichText | undefined;

const ACTION_HANDLERS: Record<TicketAction, ActionHandler> = {
  claim({ store, team, ticket, personId, now }) {
    if (!claimTicket(store, team, ticket, personId, now)) return undefined;
    return 'It is yours. Your answer on the site completes the card.';
  },

  keep({ store, team, ticket, personId, now }) {
    if (!claimTicket(store, team, ticket, personId, now)) return undefined;
    return ['It stays yours. I will ask again ', { time: now + team.claimTimeout }, '.'];
  },

  pass({ store, ticket, personId, now }) {
    if (ticket.status !== 'offered' || ticket.assigneeId !== personId) return undefined;
    transitionTicket(store, ticket, 'routing', now);
    return 'Passed on.';
  },

  release({ store, ticket, canEndClaim, now }) {
    if (ticket.status !== 'claimed' || !canEndClaim) return undefined;
    transitionTicket(store, ticket, 'routing', now);
    return 'Released. It is back with the team.';
  },

  done: (context) => (resolveTicket(context, 'done') ? 'Marked as done. Thank you.' : undefined),

  dismiss: (context) =>
    resolveTicket(context, 'dismissed') ? 'Set aside. It will not count in the report.' : undefined,

  reopen({ store, ticket, now }) {
    if (ticket.status !== 'done' && ticket.status !== 'dismissed') return undefined;
    transitionTicket(store, ticket, 'routing', now);
    // The question may have been closed or answered since the ticket was resolved.
    syncTickets(store, ticket.site, [ticket.question.id], now);
    const updatedTicket = store.teams.tickets.get(ticket.id)!;
    if (updatedTicket.status === 'routing') return 'Reopened.';
    return ['There is nothing left to do. ', formatTicketStatus(updatedTicket)];
  },
};

/** Sets `status` and returns true, unless the ticket is already resolved or the user cannot end its claim. */
function resolveTicket(
  { store, ticket, personId, canEndClaim, now }: ActionContext,
  status: 'done' | 'dismissed',
): boolean {
  const isAllowed = ticket.status === 'claimed' ? canEndClaim : UNRESOLVED_STATUSES.includes(ticket.status);
  if (isAllowed) transitionTicket(store, ticket, status, now, personId);
  return isAllowed;
}

/** Registers the buttons of cards, offers and reminders. */
export function registerTicketButtons(app: App, deps: TeamDeps): void {
  const { store, clock } = deps;
  for (const [action, handleAction] of Object.entries(ACTION_HANDLERS)) {
    app.button(`team-${action}`, async (context) => {
      const { sender: personId, channel } = context;
      const { team, text } = store.transaction(() => {
        recordSenderName(deps, context);
        const { team, ticket } = requireTicketAccess(store, context);
        const canEndClaim = ticket.assigneeId === personId || channel?.canManage === true;
        const replyText = handleAction({ store, team, ticket, personId, canEndClaim, now: clock.now() });
        return { team, text: replyText ?? ['Nothing changed. ', formatTicketStatus(ticket)] };
      });
      await context.reply({ text });
      // Edits in the user's current channel are delivered now. The daemon's next pass delivers the others.
      await deliverOutbox(deps, { to: channel ? toChannelDestination(team) : { kind: 'person', id: personId } });
    });
  }
}
