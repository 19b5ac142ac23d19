// Migrations of format-1 models, which differ from format 2 only in names. They are applied in memory at load time.
import { z } from 'zod';

export const FORMAT_1_MANIFEST_SCHEMA = z.looseObject({ format: z.undefined().optional() }).transform((manifest) => ({
  format: 2,
  directory: manifest.folder,
  models: manifest.models,
  trainedUntil: manifest.until,
  answerCount: manifest.answers,
  weightedQuestionCount: manifest.volume,
  tagFrequencies: manifest.commonTags,
}));

export const PMF_MIGRATION = {
  metadataSchema: z
    .looseObject({ format: z.literal('pmf 1') })
    .transform((metadata) => ({ format: 'pmf 2', tags: metadata.tags, l2: metadata.ridge })),
  tensorNames: {
    tags: 'tagIds',
    weights: 'tagWeights',
    factors: 'tagFactors',
    volumes: 'tagQuestionCounts',
    tagVectors: 'tagEmbeddings',
    gramVectors: 'subwordEmbeddings',
  },
};

export const HAFMRANK_MIGRATION = {
  metadataSchema: z
    .looseObject({ format: z.literal('hafmrank 1') })
    .transform((metadata) => ({ format: 'hafmrank 2', terms: metadata.terms, weightedQuestionCount: metadata.volume })),
  tensorNames: {
    features: 'featureIds',
    slots: 'distinctSlots',
    counts: 'slotCounts',
    featureRows: 'featureTable',
    averageAnswerer: 'meanUserEmbedding',
    typicalQuestions: 'negativeSample',
  },
};
