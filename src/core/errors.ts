/** An error that the user can correct. Its message says how, and is shown without a stack trace. */
export class UserError extends Error {
  override name = 'UserError';
}

/** Invalid command-line arguments, regardless of the state of files and services. */
export class UsageError extends UserError {
  override name = 'UsageError';
  static readonly exitCode = 2;
}
