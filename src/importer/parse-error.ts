import { UserError } from '../core/errors.ts';
import { DecodingError } from '../core/text-decoding.ts';

const MAX_QUOTED_LENGTH = 40;

/** Invalid input, at the 1-based `line` if that is known. `toUserError` adds the name of the source. */
export class ParseError extends Error {
  line: number | undefined;

  constructor(message: string, line?: number) {
    super(message);
    this.line = line;
  }
}

/** Converts a parse, decoding or I/O error to a `UserError` that names `sourceName`. Returns other errors unchanged. */
export function toUserError(sourceName: string, error: unknown): unknown {
  if (error instanceof DecodingError)
    return toUserError(sourceName, new ParseError(`${error.message}. Save it as UTF-8`, error.line));
  if (error instanceof ParseError) {
    return new UserError(`${sourceName}${error.line === undefined ? '' : `, line ${error.line}`}: ${error.message}.`);
  }
  const { code, syscall, message } = error as NodeJS.ErrnoException;
  if (code === 'ENOENT') return new UserError(`${sourceName}: there is no such file.`);
  if (code?.startsWith('Z_'))
    return new UserError(`${sourceName}: the gzip data is corrupt or truncated (${message}).`);
  return syscall ? new UserError(`${sourceName}: it cannot be read (${message}).`) : error;
}

/** Truncates and quotes `value` for an error message. Escapes control characters, which a terminal would interpret. */
export function quoteValue(value: string): string {
  return JSON.stringify(value.length > MAX_QUOTED_LENGTH ? `${value.slice(0, MAX_QUOTED_LENGTH)}…` : value);
}
