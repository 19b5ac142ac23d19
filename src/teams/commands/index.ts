import type { App } from '../../bot/app.ts';
import type { TeamDeps } from '../deps.ts';
import {
  registerDisbandCommand,
  registerRestoreCommand,
  registerServerApprovalButtons,
  registerTimingCommand,
} from './manage.ts';
import { registerJoinCommand, registerLeaveCommand, registerRemovalCommands } from './membership.ts';
import {
  registerBacklogCommand,
  registerExpertsCommand,
  registerReportCommand,
  registerStatusCommand,
} from './overview.ts';
import { registerPersonalListeners } from './personal.ts';
import { registerTicketButtons } from './ticket-buttons.ts';
import { registerTopicCommands } from './topics.ts';

export function registerTeamCommands(app: App, deps: TeamDeps): void {
  registerTopicCommands(app, deps);
  registerJoinCommand(app, deps);
  registerLeaveCommand(app, deps);
  registerBacklogCommand(app, deps);
  registerStatusCommand(app, deps);
  registerReportCommand(app, deps);
  registerTimingCommand(app, deps);
  registerDisbandCommand(app, deps);
  registerExpertsCommand(app, deps);
  registerTicketButtons(app, deps);
  registerPersonalListeners(app, deps);
  registerRemovalCommands(app, deps);
  registerRestoreCommand(app, deps);
  registerServerApprovalButtons(app, deps);
}
