import { setTimeout as sleep } from 'node:timers/promises';
import type { Progress } from '../core/progress.ts';
import type { Post } from '../domain/post.ts';
import type { Site } from '../domain/site.ts';
import type { OptionalField } from '../store/import/imports.ts';
import { explainStorageFailure, type StagedRange, type Staging } from '../store/import/staging.ts';
import type { Store } from '../store/store.ts';
import type { PostFile } from './read-posts.ts';
import { type Column, recordSkipped, type SkipReason } from './rows.ts';
import { CoverageTracker, createSelector, type Selection } from './selection.ts';
import { verifySite } from './verify-site.ts';

const UNSELECTED_REASON = 'outside --since or --tags';
const DUPLICATE_REASON = 'replaced by a later row with the same Id';
/** The pause between transactions. A process that waits for the write lock retries only about every 100 ms. */
const TRANSACTION_INTERVAL_MS = 50;

const COLUMNS_BY_FIELD: Record<OptionalField, Column> = {
  ownerId: 'OwnerUserId',
  score: 'Score',
  answerCount: 'AnswerCount',
  acceptedAnswerId: 'AcceptedAnswerId',
  closedAt: 'ClosedDate',
};

type PostBatches = PostFile | AsyncIterable<Post[]> | Iterable<Post[]>;

export interface ImportOptions extends Selection {
  progress?: Progress;
  /** True if `site` is only the default: neither the operator nor the file name specified it. */
  isSiteAssumed?: boolean;
}

export interface ImportReport {
  /** The numbers of questions and answers taken from the source, including those that were already stored. */
  questions: number;
  answers: number;
  /** The number of posts that were inserted or updated. */
  changed: number;
  skipped: Map<SkipReason, number>;
}

/**
 * Stores the posts in `batches` and records their coverage. Writes nothing until the whole source has been read and
 * verified against the stored posts, and then uses short transactions, so the daemon can run concurrently. It is
 * idempotent: a second run completes an interrupted one.
 */
export async function importPosts(
  store: Store,
  site: Site,
  batches: PostBatches,
  options: ImportOptions = {},
): Promise<ImportReport> {
  const staging = store.imports.stage(site);
  try {
    const coverageTracker = new CoverageTracker();
    const { ranges, skipped, ...counts } = await stagePosts(staging, batches, options, coverageTracker);
    verifySite(store.imports, site, {
      ranges,
      tags: coverageTracker.tags,
      isSiteAssumed: options.isSiteAssumed ?? false,
    });
    const missingFields = (Object.keys(COLUMNS_BY_FIELD) as OptionalField[]).filter(
      (field) => 'columns' in batches && !batches.columns.has(COLUMNS_BY_FIELD[field]),
    );

    const totalCount = counts.questions + counts.answers;
    let mergedCount = 0;
    let changedCount = 0;
    const mergeOptions = { asOf: coverageTracker.latestCreatedAt, missingFields };
    for (const step of store.imports.merge(site, ranges, mergeOptions)) {
      mergedCount += step.postCount;
      changedCount += step.changedCount;
      options.progress?.('Storing posts', mergedCount, totalCount);
      if (mergedCount < totalCount) await sleep(TRANSACTION_INTERVAL_MS);
    }

    const hasQuestionsAndAnswers = counts.questions > 0 && counts.answers > 0;
    const answeredPeriod = hasQuestionsAndAnswers ? undefined : staging.getAnsweredPeriod();
    store.transaction(() => {
      store.tags.recordSeen(site, coverageTracker.tags);
      store.imports.finish(site, coverageTracker.listCoveredPeriods(options, hasQuestionsAndAnswers), answeredPeriod);
    });
    return { ...counts, changed: changedCount, skipped };
  } catch (error) {
    throw explainStorageFailure(error);
  } finally {
    staging.close();
  }
}

/** Writes the selected posts to `staging`, and adds every post to `coverageTracker`. */
async function stagePosts(
  staging: Staging,
  batches: PostBatches,
  selection: Selection,
  coverageTracker: CoverageTracker,
): Promise<Omit<ImportReport, 'changed'> & { ranges: StagedRange[] }> {
  const isSelected = selection.since === undefined && !selection.tags ? undefined : createSelector(selection);
  let readCount = 0;
  let stagedCount = 0;
  async function* filterBatches(): AsyncGenerator<Post[]> {
    for await (const batch of batches) {
      for (const post of batch) coverageTracker.add(post);
      const posts = isSelected ? batch.filter(isSelected) : batch;
      readCount += batch.length;
      stagedCount += posts.length;
      yield posts;
    }
  }
  await staging.insertPosts(filterBatches());
  const orphanCount = isSelected ? staging.dropAnswersWithoutQuestions() : 0;
  const ranges = staging.listRanges();
  const counts = { questions: 0, answers: 0 };
  for (const { table, postCount } of ranges) counts[table] += postCount;

  const skipped = new Map('skipped' in batches ? batches.skipped : []);
  recordSkipped(skipped, UNSELECTED_REASON, readCount - stagedCount + orphanCount);
  recordSkipped(skipped, DUPLICATE_REASON, stagedCount - orphanCount - counts.questions - counts.answers);
  return { ...counts, skipped, ranges };
}
