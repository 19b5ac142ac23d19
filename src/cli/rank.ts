import { once } from 'node:events';
import { createLogger } from '../config/logger.ts';
import { UserError } from '../core/errors.ts';
import type { Expert } from '../domain/scoring.ts';
import type { Site } from '../domain/site.ts';
import { readIdList } from '../importer/read-list.ts';
import { type ReadOptions, readPosts } from '../importer/read-posts.ts';
import { MODELS, type ModelName } from '../ranking/models/site-models.ts';
import { createScorer } from '../ranking/scorer.ts';
import { withStore } from './data-directory.ts';

interface RankOptions extends Pick<ReadOptions, 'encoding' | 'dateOrder'> {
  site: Site;
  experts: string;
  model: 'default' | ModelName;
}

/** The decimal precision of a 32-bit float. */
const SIGNIFICANT_DIGITS = 7;
const MAX_LISTED_IDS = 20;

function formatNoPostsWarning(site: Site, profileIds: readonly number[]): string {
  const omittedSuffix = profileIds.length > MAX_LISTED_IDS ? ` and ${profileIds.length - MAX_LISTED_IDS} more` : '';
  return `Warning: these ids have no stored posts on ${site}, and score 0: ${profileIds.slice(0, MAX_LISTED_IDS).join(', ')}${omittedSuffix}.`;
}

export async function runRankCommand(
  file: string,
  { site, experts: expertsFile, model, ...readOptions }: RankOptions,
): Promise<void> {
  const profileIds = await readIdList(expertsFile);
  const experts = profileIds.map((profileId): Expert => ({ profileId, interests: [] }));
  await withStore(async (store, settings) => {
    const scorer = await createScorer({ store, settings, logger: createLogger(settings) }).getSiteScorer(site);
    const storedSites = store.corpus.listSites();
    if (!storedSites.includes(site) && !scorer.models) {
      const alternatives = storedSites.length > 0 ? `Sites with data: ${storedSites.join(', ')}.` : 'No site has data.';
      throw new UserError(
        `${site} has no stored posts and no models. ${alternatives} Check --site, or run: stackowl import FILE --site ${site}`,
      );
    }
    if (model !== 'default' && !scorer.models?.[model]) {
      throw new UserError(`${site} has no trained ${MODELS[model].title}. Run: stackowl train --site ${site}`);
    }
    const idsWithoutPosts = profileIds.filter((id) => scorer.siteIndex.getHistory(id).timestamps.length === 0);
    if (idsWithoutPosts.length > 0) console.error(formatNoPostsWarning(site, idsWithoutPosts));
    for await (const posts of readPosts(file, readOptions)) {
      for (const post of posts) {
        if (post.type !== 'question') continue;
        const scores = await scorer.score(post.question, experts, model);
        const pairs = profileIds.map((id, index) => `"${id}":${scores[index]!.toPrecision(SIGNIFICANT_DIGITS)}`);
        const line = `{"question":${post.question.id},"scores":{${pairs.join(',')}}}\n`;
        if (!process.stdout.write(line)) await once(process.stdout, 'drain');
      }
    }
  });
}
