import { UserError } from '../core/errors.ts';
import { DAY } from '../core/time.ts';
import type { Site } from '../domain/site.ts';
import type { ImportComparison, PostIdentity } from '../store/import/comparison.ts';
import type { Imports } from '../store/import/imports.ts';
import type { StagedRange } from '../store/import/staging.ts';

/** The tolerated fraction of shared posts whose parent differs. Merging two questions moves their answers. */
const MAX_MOVED_RATIO = 0.01;
const SAMPLE_SIZE = 200;
/** A smaller sample could consist of migrated posts, so it does not override a site that the operator specified. */
const MIN_SAMPLE_SIZE = 20;
const MIN_TAG_COUNT = 20;
const MIN_STORED_TAG_RATIO = 0.1;
const NEIGHBOR_COUNT = 5;
/** Stack Overflow's post ids exceeded `id` by `timestamp`. No other site's ids have reached 10,000,000. */
const STACK_OVERFLOW_MIN_IDS = [
  { timestamp: Date.UTC(2009, 6) / 1000, id: 1_000_000 },
  { timestamp: Date.UTC(2012, 4) / 1000, id: 10_000_000 },
];

interface StagedFile {
  ranges: readonly StagedRange[];
  tags: ReadonlySet<string>;
  /** True if neither the operator nor the file name specified the site. Enables the heuristic checks. */
  isSiteAssumed: boolean;
}

/** Throws a `UserError` if `file` comes from a different site than the posts stored for `site`. */
export function verifySite(imports: Imports, site: Site, file: StagedFile): void {
  const cause = findSiteMismatch(imports, site, file);
  if (cause === undefined) return;
  throw new UserError(`Nothing was imported into ${site}: ${cause}. Pass the file's site with --site.`);
}

function findSiteMismatch(
  imports: Imports,
  site: Site,
  { ranges, tags, isSiteAssumed }: StagedFile,
): string | undefined {
  const { comparison } = imports;
  const storedSites = imports.listSitesWithPosts();
  if (storedSites.includes(site)) {
    const { matchCount, conflict } = compareSharedIds(comparison, site, ranges);
    if (conflict !== undefined || matchCount > 0) return conflict;
  }

  const sample = ranges.flatMap((range) => comparison.listStaged(range, Math.ceil(SAMPLE_SIZE / ranges.length)));
  if (!isSiteAssumed) return sample.length < MIN_SAMPLE_SIZE ? undefined : findOrderMismatch(comparison, site, sample);
  return (
    findOtherSiteMismatch(comparison, storedSites, sample) ??
    findOrderMismatch(comparison, site, sample) ??
    findIdRangeMismatch(comparison, site, sample) ??
    // Two subsets of Stack Overflow may have no tag in common.
    (storedSites.includes(site) && !sample.some(hasStackOverflowId)
      ? findTagMismatch(comparison, site, tags)
      : undefined)
  );
}

function compareSharedIds(
  comparison: ImportComparison,
  site: Site,
  ranges: readonly StagedRange[],
): { matchCount: number; conflict?: string } {
  const describeConflict = (range: StagedRange, id: number): string => {
    const [stagedPost] = comparison.listStaged({ ...range, afterId: id - 1 }, 1);
    const [storedPost] = comparison.listStored(site, '=', id);
    return `post ${id} is ${describePost(stagedPost!)} in the file, but is stored as ${describePost(storedPost!)}`;
  };
  let matchCount = 0;
  let movedCount = 0;
  let firstMoveDescription: string | undefined;
  for (const range of ranges) {
    const result = comparison.compareRange(site, range);
    if (result.firstConflictId !== null)
      return { matchCount, conflict: describeConflict(range, result.firstConflictId) };
    if (result.firstMovedId !== null) firstMoveDescription ??= describeConflict(range, result.firstMovedId);
    matchCount += result.matchCount;
    movedCount += result.movedCount;
  }
  return { matchCount, conflict: movedCount > MAX_MOVED_RATIO * matchCount ? firstMoveDescription : undefined };
}

/** Detects a file whose posts are stored under another site. */
function findOtherSiteMismatch(
  comparison: ImportComparison,
  sites: Site[],
  sample: PostIdentity[],
): string | undefined {
  const owningSite = sites.find((site) =>
    sample.some(
      ({ id, createdAt }) => createdAt % DAY !== 0 && comparison.listStored(site, '=', id)[0]?.createdAt === createdAt,
    ),
  );
  return owningSite && `the file has posts that are stored for ${owningSite}`;
}

/** On one site, ids increase with time. The exception, a migrated post, keeps an earlier creation time. */
function findOrderMismatch(comparison: ImportComparison, site: Site, sample: PostIdentity[]): string | undefined {
  const mismatches = sample.flatMap((post) => {
    const [previous, next] = (['<', '>'] as const).map((operator) =>
      comparison
        .listStored(site, operator, post.id, NEIGHBOR_COUNT)
        .sort((a, b) => a.createdAt - b.createdAt)
        .at(-1),
    );
    if (previous && post.createdAt < previous.createdAt - DAY) return [{ post, neighbor: previous }];
    return next && post.createdAt > next.createdAt + DAY ? [{ post, neighbor: next }] : [];
  });
  if (mismatches.length <= sample.length / 2) return undefined;
  return describeMismatch(mismatches[0]!.post, mismatches[0]!.neighbor);
}

/**
 * Compares id magnitudes. A smaller site's older posts precede Stack Overflow's in both id and time, so they pass the
 * order check.
 */
function findIdRangeMismatch(comparison: ImportComparison, site: Site, sample: PostIdentity[]): string | undefined {
  const storedSample = comparison.listStored(site, '<', Infinity, NEIGHBOR_COUNT);
  if (storedSample.length === 0 || sample.length === 0) return undefined;
  const isSameRange = sample.some(hasStackOverflowId) === storedSample.some(hasStackOverflowId);
  return isSameRange ? undefined : describeMismatch(sample[0]!, storedSample[0]!);
}

function findTagMismatch(comparison: ImportComparison, site: Site, tags: ReadonlySet<string>): string | undefined {
  const storedTagCount = comparison.countKnownTags(site, tags);
  if (tags.size < MIN_TAG_COUNT || storedTagCount >= MIN_STORED_TAG_RATIO * tags.size) return undefined;
  return `only ${storedTagCount} of the file's ${tags.size} tags are stored for that site`;
}

function hasStackOverflowId({ id, createdAt }: PostIdentity): boolean {
  return STACK_OVERFLOW_MIN_IDS.every((minimum) => createdAt < minimum.timestamp || id >= minimum.id);
}

function describeMismatch(stagedPost: PostIdentity, storedPost: PostIdentity): string {
  return (
    `the file's ids and creation times are inconsistent with the stored ones (post ${stagedPost.id} in the file is ` +
    `${describePost(stagedPost)}; stored post ${storedPost.id} is ${describePost(storedPost)})`
  );
}

function describePost({ createdAt, questionId }: PostIdentity): string {
  const isoTime = new Date(createdAt * 1000).toISOString().replace('.000', '');
  return `${questionId === null ? 'a question' : `an answer to question ${questionId}`} created at ${isoTime}`;
}
