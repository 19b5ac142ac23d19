import { createRequire } from 'node:module';

type SniffEncoding = (bytes: Uint8Array, options: { xml: boolean; defaultEncoding: string }) => string;
// `import` would scan its source for named exports, which takes longer than loading it.
const sniffEncoding: SniffEncoding = createRequire(import.meta.url)('html-encoding-sniffer');

interface DecodingOptions {
  /** Used unless a byte-order mark or an XML declaration specifies an encoding. */
  defaultEncoding?: string;
  /** If false, an invalid byte becomes U+FFFD. */
  fatal?: boolean;
}

export class DecodingError extends Error {
  readonly line: number;

  constructor(encoding: string, line: number) {
    super(`the text is not valid ${encoding}`);
    this.line = line;
  }
}

/**
 * Returns a closure that decodes each chunk of the file that starts with `head`; call it without a chunk at the end.
 * It throws a `DecodingError` for an invalid byte.
 */
export function createDecoder(
  head: Uint8Array,
  { defaultEncoding = 'UTF-8', fatal = true }: DecodingOptions = {},
): (chunk?: Uint8Array) => string {
  const encoding = sniffEncoding(head, { xml: true, defaultEncoding });
  const decoder = new TextDecoder(encoding, { fatal });
  let line = 1;
  // Lines are counted lazily, on the next chunk or an error, so that a single-chunk file is never scanned.
  let uncountedText = '';
  return (chunk) => {
    if (chunk) {
      line += countLineBreaks(uncountedText);
      uncountedText = '';
    }
    try {
      const text = decoder.decode(chunk, { stream: chunk !== undefined });
      uncountedText += text;
      return text;
    } catch {
      // The chunk may begin with the last bytes of a valid character, which decode as invalid ones.
      const lossyText = new TextDecoder(encoding).decode(chunk).replace(/^\uFFFD+/, '');
      throw new DecodingError(encoding, line + countLineBreaks(uncountedText + lossyText.split('\uFFFD', 1)[0]));
    }
  };
}

/** Decodes a whole file. */
export function decodeText(bytes: Uint8Array, options?: DecodingOptions): string {
  const decode = createDecoder(bytes, options);
  return decode(bytes) + decode();
}

export function countLineBreaks(text: string, lineBreak = '\n'): number {
  let count = 0;
  for (let index = text.indexOf(lineBreak); index !== -1; index = text.indexOf(lineBreak, index + 1)) count++;
  return count;
}
