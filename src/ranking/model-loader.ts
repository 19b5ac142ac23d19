import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Settings } from '../config/settings.ts';
import { formatCount } from '../domain/message.ts';
import type { Site } from '../domain/site.ts';
import { loadSiteModels, MODEL_NAMES, MODELS, type SiteModels } from './models/site-models.ts';
import { FALLBACK_RANKER, Ranker, type RankingModel } from './ranker.ts';

/** Contains the ranker, and one subdirectory for each site that has pretrained models. */
export const BUNDLED_MODELS_DIRECTORY = fileURLToPath(new URL('../../models', import.meta.url));

type ModelSettings = Pick<Settings, 'modelsDirectory'>;

/** The models that score one site. */
export interface LoadedModels {
  ranker: RankingModel;
  models: SiteModels | undefined;
  /** False if `models` is pretrained or undefined. */
  isLocallyTrained: boolean;
  /** One message for each file that failed to load. */
  problems: string[];
}

export function getSiteModelsDirectory(settings: ModelSettings, site: Site): string {
  return join(settings.modelsDirectory, site);
}

/** Loads the locally trained models of `site`, or else the pretrained ones. A file that fails to load is skipped. */
export async function resolveModels(
  settings: ModelSettings,
  site: Site,
  bundledDirectory = BUNDLED_MODELS_DIRECTORY,
): Promise<LoadedModels> {
  const problems: string[] = [];
  const ranker = await Ranker.load(bundledDirectory).catch((error: Error) => {
    problems.push(`${error.message} Reinstall stackowl.`);
    return FALLBACK_RANKER;
  });
  const localModels = await loadSiteModels(getSiteModelsDirectory(settings, site), problems);
  const models = localModels ?? (await loadSiteModels(join(bundledDirectory, site), problems));
  return { ranker, models, isLocallyTrained: localModels !== undefined, problems };
}

/** Returns an identifier that changes whenever the content of a loaded model does. */
export function getModelsVersion({ ranker, models }: LoadedModels): string {
  return [ranker.version, ...MODEL_NAMES.map((name) => models?.[name]?.version ?? 'none')].join('-');
}

/** Returns the display text for `status` and `doctor`. */
export function describeModels({ ranker, models, isLocallyTrained }: LoadedModels): string {
  if (ranker === FALLBACK_RANKER) return "no trained model, so each tag's share of your answers";
  if (!models) return 'the ranker on histories alone; no PMF or HaFMRank is trained for this site yet';
  const titles = MODEL_NAMES.flatMap((name) => (models[name] ? MODELS[name].title : [])).join(' and ');
  if (!isLocallyTrained) return `the ranker, with starter ${titles}`;
  const date = new Date(models.trainedUntil * 1000).toISOString().slice(0, 10);
  return `the ranker, with this site's own ${titles}, trained on ${formatCount(models.answerCount, 'answer')} up to ${date}`;
}
