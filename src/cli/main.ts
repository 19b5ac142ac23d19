#!/usr/bin/env node
import { UsageError, UserError } from '../core/errors.ts';
import { findPlatformError } from './platform.ts';

// The database, the models and backups are private to their owner.
process.umask(0o077);

// EPIPE from a consumer such as `head` is not an error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

try {
  const platformError = findPlatformError();
  if (platformError) throw new UserError(platformError);
  // Imported after the check, since an older Node.js cannot parse the other modules.
  const { createProgram } = await import('./program.ts');
  await createProgram().parseAsync();
} catch (error) {
  console.error(error instanceof UserError || isSystemError(error) ? `stackowl: ${error.message}` : error);
  process.exitCode = error instanceof UsageError ? UsageError.exitCode : 1;
}

// discord.js may keep reconnecting, so exit explicitly once standard output is flushed.
process.stdout.write('', () => process.exit());

/** Returns true for a system call or SQLite error, which is printed without a stack trace. */
function isSystemError(error: unknown): error is Error {
  return error instanceof Error && ('syscall' in error || error.name === 'SqliteError');
}
