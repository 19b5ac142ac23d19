import { type DestinationStream, type Logger, pino } from 'pino';
import pretty from 'pino-pretty';
import type { Settings } from './settings.ts';

export type { Logger };

/** Logs JSON lines to `destination`, or formatted text if standard error is a terminal. Secrets are redacted. */
export function createLogger(settings: Settings, destination: DestinationStream = openStandardError()): Logger {
  return pino(
    {
      level: settings.logLevel,
      base: null,
      // Errors from HTTP clients have the request attached, including keys, tokens and message text.
      serializers: { err: (error: Error) => ({ type: error.name, message: error.message, stack: error.stack }) },
      hooks: { streamWrite: (line) => redactSecrets(line, settings) },
    },
    destination,
  );
}

function openStandardError(): DestinationStream {
  return process.stderr.isTTY ? pretty({ destination: 2, sync: true }) : process.stderr;
}

export function redactSecrets(text: string, { discordToken, stackExchangeKey }: Settings): string {
  return [discordToken, stackExchangeKey]
    .flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : []))
    .reduce((redacted, secret) => redacted.replaceAll(secret, '[secret]'), text);
}
