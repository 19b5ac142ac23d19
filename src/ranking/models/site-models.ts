import { readFileSync, statSync } from 'node:fs';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { FORMAT_1_MANIFEST_SCHEMA } from './format-1.ts';
import { HafmRank } from './hafmrank/hafmrank.ts';
import { Pmf } from './pmf/pmf.ts';

/** `toLinearScale` maps a model's output to a scale on which 0 means no affinity. HaFMRank outputs a logarithm. */
export const MODELS = {
  pmf: { title: 'PMF', load: Pmf.load, toLinearScale: (score: number): number => score },
  hafmrank: { title: 'HaFMRank', load: HafmRank.load, toLinearScale: Math.exp },
} as const;
export type ModelName = keyof typeof MODELS;
export const MODEL_NAMES = Object.keys(MODELS) as ModelName[];

const MANIFEST_FILE_NAME = 'current.json';
const MANIFEST_SCHEMA = z.object({
  format: z.literal(2),
  /** The subdirectory that contains the model files. */
  directory: z.string().regex(/^[\w-]+$/),
  models: z.array(z.enum(MODEL_NAMES)),
  /** Every training post was created before this timestamp. */
  trainedUntil: z.number(),
  answerCount: z.number(),
  /** The recency-weighted number of training questions from completely stored periods. */
  weightedQuestionCount: z.number().positive(),
  /** The document frequencies of the most frequent tags in those questions. */
  tagFrequencies: z.array(z.tuple([z.string(), z.number()])),
});
type Manifest = z.infer<typeof MANIFEST_SCHEMA>;

/** A site's PMF and HaFMRank, either of which may be absent, with statistics of their common training data. */
export type SiteModels = { pmf?: Pmf; hafmrank?: HafmRank } & Omit<Manifest, 'format' | 'directory' | 'models'>;

function readManifest(siteDirectory: string): Manifest {
  const storedManifest: unknown = JSON.parse(readFileSync(join(siteDirectory, MANIFEST_FILE_NAME), 'utf8'));
  return MANIFEST_SCHEMA.parse(FORMAT_1_MANIFEST_SCHEMA.safeParse(storedManifest).data ?? storedManifest);
}

/** Returns a value that changes whenever `installModels` writes to `siteDirectory`. */
export function getManifestFingerprint(siteDirectory: string): string {
  const stats = statSync(join(siteDirectory, MANIFEST_FILE_NAME), { throwIfNoEntry: false });
  return stats ? `${stats.ino} ${stats.mtimeMs}` : '';
}

/** Returns undefined if `siteDirectory` has no usable model. Appends to `problems` for each file that fails to load. */
export async function loadSiteModels(siteDirectory: string, problems: string[]): Promise<SiteModels | undefined> {
  let manifest: Manifest;
  try {
    manifest = readManifest(siteDirectory);
  } catch (error) {
    const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    if (!isMissing)
      problems.push(`${join(siteDirectory, MANIFEST_FILE_NAME)} is damaged, or of another version of stackowl.`);
    return undefined;
  }
  const { format: _, directory, models: names, ...trainingStats } = manifest;
  const models: SiteModels = trainingStats;
  for (const name of names) {
    try {
      Object.assign(models, { [name]: await MODELS[name].load(join(siteDirectory, directory)) });
    } catch (error) {
      problems.push((error as Error).message);
    }
  }
  return MODEL_NAMES.some((name) => models[name]) ? models : undefined;
}

/** Writes `models` to a new subdirectory, atomically replaces the manifest, and deletes the previous models. */
export async function installModels(siteDirectory: string, models: SiteModels): Promise<void> {
  const names = MODEL_NAMES.filter((name) => models[name]);
  const { trainedUntil, answerCount, weightedQuestionCount, tagFrequencies } = models;
  const directory = names.map((name) => models[name]!.version).join('-');
  const manifest: Manifest = {
    format: 2,
    directory,
    models: names,
    trainedUntil,
    answerCount,
    weightedQuestionCount,
    tagFrequencies,
  };
  await mkdir(siteDirectory, { recursive: true });
  const obsoleteEntries = (await readdir(siteDirectory)).filter(
    (entry) => entry !== MANIFEST_FILE_NAME && entry !== directory,
  );
  for (const name of names) await models[name]!.save(join(siteDirectory, directory));
  const temporaryPath = join(siteDirectory, directory, MANIFEST_FILE_NAME);
  await writeFile(temporaryPath, `${JSON.stringify(manifest)}\n`);
  await rename(temporaryPath, join(siteDirectory, MANIFEST_FILE_NAME));
  for (const entry of obsoleteEntries) await rm(join(siteDirectory, entry), { recursive: true, force: true });
}
