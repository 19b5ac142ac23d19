import { UsageError } from '../core/errors.ts';
import type { Site } from '../domain/site.ts';
import { DEFAULT_SITE } from '../domain/site.ts';
import { importPosts } from '../importer/import-posts.ts';
import { readPosts } from '../importer/read-posts.ts';
import type { Selection } from '../importer/selection.ts';
import { parseDumpName } from '../importer/source.ts';
import { type DateOrder, parseDate, splitTagNames } from '../importer/values.ts';
import { withStore } from './data-directory.ts';
import { withProgress } from './progress.ts';

interface ImportCommandOptions {
  site?: Site;
  since?: string;
  tags?: string;
  encoding?: string;
  dateOrder?: DateOrder;
}

export async function runImportCommand(file: string, options: ImportCommandOptions): Promise<void> {
  const { encoding, dateOrder } = options;
  const selection = parseSelection(options);
  const { site, source } = resolveFileSite(file, options.site);
  const isSiteAssumed = source === 'default';
  if (source === 'name') console.log(`Site: ${site}, from the name of the dump`);
  if (isSiteAssumed) console.error(`Site: ${site}, by default (--site names another)`);
  const { questions, answers, changed, skipped } = await withStore((store) =>
    withProgress((progress) =>
      importPosts(store, site, readPosts(file, { encoding, dateOrder, progress }), {
        ...selection,
        isSiteAssumed,
        progress,
      }),
    ),
  );
  for (const [reason, count] of skipped) console.log(`Skipped ${count} ${count === 1 ? 'row' : 'rows'}: ${reason}`);
  const unchangedCount = questions + answers - changed;
  if (unchangedCount > 0) console.log(`Already stored for ${site}, and unchanged: ${unchangedCount}`);
  console.log(`${questions} questions, ${answers} answers`);
}

export function parseSelection({ since, tags }: Pick<ImportCommandOptions, 'since' | 'tags'>): Selection {
  return {
    since: since === undefined ? undefined : parseSinceOption(since),
    tags: tags === undefined ? undefined : parseTagsOption(tags),
  };
}

function parseSinceOption(text: string): number {
  try {
    return parseDate(text);
  } catch {
    throw new UsageError(`--since takes a date such as 2024-01-31, not "${text}".`);
  }
}

function parseTagsOption(text: string): string[] {
  const tags = splitTagNames(text);
  if (tags.length === 0) throw new UsageError('--tags takes one or more tags, such as python,pandas.');
  return tags;
}

export interface FileSite {
  site: Site;
  source: 'option' | 'name' | 'default';
}

/** Returns the site of the posts in `file`. Throws if `siteOption` contradicts the name of an official dump. */
export function resolveFileSite(file: string, siteOption: Site | undefined): FileSite {
  const namedSite = parseDumpName(file);
  if (siteOption === undefined) {
    return namedSite === undefined ? { site: DEFAULT_SITE, source: 'default' } : { site: namedSite, source: 'name' };
  }
  if (namedSite !== undefined && namedSite !== siteOption) {
    throw new UsageError(
      `${file} is named as the dump of ${namedSite}, but --site is ${siteOption}. ` +
        'Omit --site, or rename the dump if its name is wrong.',
    );
  }
  return { site: siteOption, source: 'option' };
}
