import { UserError } from '../core/errors.ts';
import { DEFAULT_SITE, type Site } from '../domain/site.ts';
import { trainSite } from '../training/train.ts';
import { withStore } from './data-directory.ts';
import { withProgress } from './progress.ts';

export function runTrainCommand({ site: siteOption }: { site?: Site }): Promise<void> {
  const site = siteOption ?? DEFAULT_SITE;
  return withStore(async (store, settings) => {
    const storedSites = store.imports.listSitesWithPosts();
    const otherSites = storedSites.filter((storedSite) => storedSite !== site);
    const hint = `Posts are stored for ${otherSites.join(', ')}. To train on them, run: stackowl train --site ${otherSites[0]}`;
    if (otherSites.length > 0 && !storedSites.includes(site)) throw new UserError(`${site} has no posts. ${hint}`);
    console.log(await withProgress((progress) => trainSite({ store, settings }, site, progress)));
    if (otherSites.length > 0 && siteOption === undefined) console.error(`That was ${site}, the default site. ${hint}`);
  });
}
