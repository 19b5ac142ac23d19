import pLimit from 'p-limit';
import type { Logger } from '../config/logger.ts';
import type { Settings } from '../config/settings.ts';
import type { Scorer } from '../domain/scoring.ts';
import type { Site } from '../domain/site.ts';
import type { Store } from '../store/store.ts';
import { PairWorkspace } from './features/pair-context.ts';
import { SiteIndex } from './index/site-index.ts';
import {
  BUNDLED_MODELS_DIRECTORY,
  describeModels,
  getModelsVersion,
  getSiteModelsDirectory,
  type LoadedModels,
  resolveModels,
} from './model-loader.ts';
import { getManifestFingerprint } from './models/site-models.ts';
import { SiteScorer } from './site-scorer.ts';

interface ScorerDeps {
  store: Store;
  settings: Pick<Settings, 'modelsDirectory'>;
  logger: Logger;
}

/** Caches one site's `SiteScorer`, and refreshes it when the database or the model files change. */
class SiteScorerCache {
  readonly #deps: ScorerDeps;
  readonly #site: Site;
  readonly #bundledDirectory: string;
  readonly #workspace: PairWorkspace;
  /** Serializes refreshes, so that no caller gets a partially loaded index. */
  readonly #runExclusive = pLimit(1);
  #models: { fingerprint: string; promise: Promise<LoadedModels> } | undefined;
  #scorer: SiteScorer | undefined;
  #dataVersion = '';

  constructor(deps: ScorerDeps, site: Site, bundledDirectory: string, workspace: PairWorkspace) {
    this.#deps = deps;
    this.#site = site;
    this.#bundledDirectory = bundledDirectory;
    this.#workspace = workspace;
  }

  getModels(): Promise<LoadedModels> {
    const { settings, logger } = this.#deps;
    const site = this.#site;
    const fingerprint = getManifestFingerprint(getSiteModelsDirectory(settings, site));
    if (this.#models?.fingerprint !== fingerprint) {
      const promise = resolveModels(settings, site, this.#bundledDirectory).then((loaded) => {
        for (const problem of loaded.problems) logger.warn({ site }, `Skipped a model file: ${problem}`);
        return loaded;
      });
      this.#models = { fingerprint, promise };
    }
    return this.#models.promise;
  }

  getScorer(): Promise<SiteScorer> {
    return this.#runExclusive(() => this.#refreshScorer());
  }

  async #refreshScorer(): Promise<SiteScorer> {
    const { store } = this.#deps;
    const { models, ranker } = await this.getModels();
    const dataVersion = store.corpus.getDataVersion();
    let siteIndex = this.#scorer?.siteIndex;
    if (!siteIndex || (dataVersion !== this.#dataVersion && !(await siteIndex.refresh()))) {
      this.#scorer = undefined;
      siteIndex = await SiteIndex.load(store, this.#site);
    }
    this.#dataVersion = dataVersion;
    if (!this.#scorer || this.#scorer.models !== models) {
      this.#scorer = new SiteScorer(store, siteIndex, models, ranker, this.#workspace);
    }
    return this.#scorer;
  }
}

/** Creates the `Scorer` for all sites. `bundledDirectory` holds the ranker and the pretrained models. */
export function createScorer(
  deps: ScorerDeps,
  bundledDirectory = BUNDLED_MODELS_DIRECTORY,
): Scorer & { getSiteScorer(site: Site): Promise<SiteScorer> } {
  const workspace = new PairWorkspace();
  const caches = new Map<Site, SiteScorerCache>();
  const getCache = (site: Site): SiteScorerCache =>
    caches.getOrInsertComputed(site, () => new SiteScorerCache(deps, site, bundledDirectory, workspace));
  const getSiteScorer = (site: Site): Promise<SiteScorer> => getCache(site).getScorer();
  return {
    getSiteScorer,
    score: async (site, question, experts) => (await getSiteScorer(site)).score(question, experts),
    explain: async (site, question, experts) => (await getSiteScorer(site)).explain(question, experts),
    listTopTags: async (site, profileId, limit) => (await getSiteScorer(site)).listTopTags(profileId).slice(0, limit),
    async getServingModels(site) {
      const loaded = await getCache(site).getModels();
      return {
        version: getModelsVersion(loaded),
        summary: describeModels(loaded),
        problems: loaded.problems,
        trainedAt: loaded.isLocallyTrained ? loaded.models!.trainedUntil : null,
      };
    },
  };
}
