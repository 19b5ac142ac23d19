import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { ArchiveReader, libarchiveWasm } from 'libarchive-wasm';
import { checkCompressionRatio } from './limits.ts';
import { ParseError } from './parse-error.ts';

/** libarchive-wasm streams an entry, but keeps the whole compressed archive in memory. */
const MAX_IN_MEMORY_ARCHIVE_MB = 250;
/** The names of the upstream, distribution and standalone 7-Zip executables. */
const EXECUTABLE_NAMES = ['7zz', '7z', '7za'];
const CHUNK_BYTES = 1 << 16;
const NO_POSTS_MESSAGE = 'the archive contains no Posts.xml, or is corrupt or truncated';

type ProgressCallback = (completed: number, total: number) => void;

/** Streams Posts.xml from the 7z archive at `path`, which has `archiveSize` bytes. */
export function extractPosts(
  path: string,
  archiveSize: number,
  onProgress: ProgressCallback,
): AsyncIterable<Uint8Array> {
  return archiveSize <= MAX_IN_MEMORY_ARCHIVE_MB * 1e6
    ? extractWithLibrary(path, onProgress)
    : extractWithSevenZip(path, archiveSize, onProgress);
}

async function* extractWithLibrary(path: string, onProgress: ProgressCallback): AsyncGenerator<Uint8Array> {
  const library = await libarchiveWasm();
  const archiveBytes = await readFile(path);
  try {
    const archive = new ArchiveReader(
      library,
      new Int8Array(archiveBytes.buffer, archiveBytes.byteOffset, archiveBytes.length),
    );
    let uncompressedSize = 0;
    for (const entry of archive.entries()) {
      // Entries before Posts.xml count too, since a solid archive must decompress them.
      uncompressedSize += Number(entry.getSize());
      checkCompressionRatio(uncompressedSize, archiveBytes.length);
      if (!/(^|\/)posts\.xml$/i.test(entry.getPathname())) continue;
      let extractedSize = 0;
      for (let chunk = archive.readData(CHUNK_BYTES); chunk.length > 0; chunk = archive.readData(CHUNK_BYTES)) {
        extractedSize += chunk.length;
        onProgress(extractedSize, Number(entry.getSize()));
        yield new Uint8Array(chunk.buffer);
      }
      return;
    }
  } catch (error) {
    if (error instanceof ParseError) throw error;
    throw new ParseError(`the archive cannot be extracted (${(error as Error).message})`);
  }
  throw new ParseError(NO_POSTS_MESSAGE);
}

async function* extractWithSevenZip(
  path: string,
  archiveSize: number,
  onProgress: ProgressCallback,
): AsyncGenerator<Uint8Array> {
  // Writes data to stdout and progress to stderr, disables wildcards in the path, and finds Posts.xml at any depth.
  using child = await spawnSevenZip(['e', '-so', '-bsp2', '-spd', '-ssc-', '-ir!Posts.xml', '--', resolve(path)]);
  const closePromise = once(child, 'close');
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    const percent = /(\d+)%[^%]*$/.exec(text)?.[1];
    if (percent) onProgress(Number(percent), 100);
  });
  let uncompressedSize = 0;
  for await (const chunk of child.stdout) {
    uncompressedSize += chunk.length;
    checkCompressionRatio(uncompressedSize, archiveSize);
    yield chunk;
  }
  const [exitCode] = await closePromise;
  if (exitCode !== 0)
    throw new ParseError(`the archive cannot be extracted. Run "${child.spawnfile} t" on it to see why`);
  if (uncompressedSize === 0) throw new ParseError(NO_POSTS_MESSAGE);
}

async function spawnSevenZip(args: string[]): Promise<ChildProcessByStdio<null, Readable, Readable>> {
  for (const name of EXECUTABLE_NAMES) {
    const child = spawn(name, args, { stdio: ['ignore', 'pipe', 'pipe'] });
    if (await once(child, 'spawn').catch(() => false)) return child;
  }
  throw new ParseError(
    `an archive over ${MAX_IN_MEMORY_ARCHIVE_MB} MB needs the 7-Zip program. ` +
      'Install it (apt install 7zip, brew install sevenzip), or import the extracted Posts.xml',
  );
}
