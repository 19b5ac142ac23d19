import { decodeHTML } from 'entities';
import { z } from 'zod';
import type { Answer, Question } from '../domain/post.ts';
import { parseSite } from '../domain/site.ts';

// Each schema lists only the fields in use, so that new API fields are ignored.

const htmlTextSchema = z.string().transform((escaped) => decodeHTML(escaped));
const ownerSchema = z.object({ user_id: z.int().nullish(), display_name: htmlTextSchema.nullish() }).nullish();
const migrationSchema = z.object({ on_date: z.int() }).nullish();

const questionSchema = z
  .object({
    question_id: z.int(),
    creation_date: z.int(),
    last_activity_date: z.int().nullish(),
    title: htmlTextSchema,
    tags: z.array(htmlTextSchema),
    body: z.string().nullish(),
    owner: ownerSchema,
    score: z.int().nullish(),
    answer_count: z.int().nullish(),
    accepted_answer_id: z.int().nullish(),
    closed_date: z.int().nullish(),
    closed_reason: htmlTextSchema.nullish(),
    locked_date: z.int().nullish(),
    bounty_amount: z.int().nullish(),
    migrated_from: migrationSchema,
    migrated_to: migrationSchema,
  })
  .transform((item): { question: Question; activeAt: number } => ({
    activeAt: item.last_activity_date ?? item.creation_date,
    question: {
      id: item.question_id,
      createdAt: item.creation_date,
      publishedAt: item.migrated_from?.on_date ?? item.creation_date,
      ownerId: item.owner?.user_id ?? null,
      ownerName: item.owner?.display_name ?? null,
      title: item.title,
      tags: item.tags,
      body: item.body ?? '',
      score: item.score ?? 0,
      answerCount: item.answer_count ?? 0,
      acceptedAnswerId: item.accepted_answer_id ?? null,
      closedAt: item.closed_date ?? item.migrated_to?.on_date ?? null,
      closedReason: item.closed_reason ?? (item.migrated_to ? 'Migrated' : null),
      locked: Boolean(item.locked_date),
      deleted: false,
      bounty: item.bounty_amount ?? 0,
    },
  }));

export type QuestionItem = z.output<typeof questionSchema>;

const answerSchema = z
  .object({
    answer_id: z.int(),
    question_id: z.int(),
    creation_date: z.int(),
    body: z.string().nullish(),
    owner: ownerSchema,
    score: z.int().nullish(),
  })
  .transform(
    (item): Answer => ({
      id: item.answer_id,
      questionId: item.question_id,
      ownerId: item.owner?.user_id ?? null,
      createdAt: item.creation_date,
      score: item.score ?? 0,
      body: item.body ?? '',
    }),
  );

const userSchema = z
  .object({ user_id: z.int(), display_name: htmlTextSchema })
  .transform((item) => ({ id: item.user_id, name: item.display_name }));

const networkUserSchema = z
  .object({
    site_url: z.string().transform(parseSite).pipe(z.string()),
    user_id: z.int(),
    answer_count: z.int().nullish(),
  })
  .transform((item) => ({ site: item.site_url, profileId: item.user_id, answerCount: item.answer_count ?? 0 }));

export type NetworkProfile = z.output<typeof networkUserSchema>;

const tagSchema = z.object({ name: htmlTextSchema, count: z.int() });

const synonymSchema = z
  .object({ from_tag: htmlTextSchema, to_tag: htmlTextSchema, creation_date: z.int().nullish() })
  .transform((item) => ({ name: item.from_tag, canonicalName: item.to_tag, createdAt: item.creation_date ?? 0 }));

const infoSchema = z.object({ total_questions: z.int() }).transform((item) => item.total_questions);

export const PAGE_SIZE = 100;
export const MAX_IDS_PER_REQUEST = 100;
export const MAX_TAGS_PER_REQUEST = 20;
export const MAX_KEYLESS_PAGE = 25;

export interface Method<Item> {
  /** The path template from the API documentation. A backoff applies to it on all sites and for all ids. */
  path: string;
  itemSchema: z.ZodType<Item>;
  /** Only built-in filters are used, since the id of a custom filter cannot be generated offline. */
  filter?: 'withbody';
}

/** Every method that stackowl calls. */
export const METHODS = {
  questions: { path: '/questions', itemSchema: questionSchema, filter: 'withbody' },
  questionsWithoutAnswers: { path: '/questions/no-answers', itemSchema: questionSchema, filter: 'withbody' },
  unansweredQuestions: { path: '/questions/unanswered', itemSchema: questionSchema, filter: 'withbody' },
  questionsWithBounties: { path: '/questions/featured', itemSchema: questionSchema, filter: 'withbody' },
  questionsById: { path: '/questions/{ids}', itemSchema: questionSchema, filter: 'withbody' },
  answersToQuestions: { path: '/questions/{ids}/answers', itemSchema: answerSchema, filter: 'withbody' },
  users: { path: '/users/{ids}', itemSchema: userSchema },
  answersByUsers: { path: '/users/{ids}/answers', itemSchema: answerSchema, filter: 'withbody' },
  questionsByUsers: { path: '/users/{ids}/questions', itemSchema: questionSchema, filter: 'withbody' },
  networkUsers: { path: '/users/{ids}/associated', itemSchema: networkUserSchema },
  tags: { path: '/tags', itemSchema: tagSchema },
  tagsByName: { path: '/tags/{tags}/info', itemSchema: tagSchema },
  synonyms: { path: '/tags/synonyms', itemSchema: synonymSchema },
  synonymsOfTags: { path: '/tags/{tags}/synonyms', itemSchema: synonymSchema },
  info: { path: '/info', itemSchema: infoSchema },
} satisfies Record<string, Method<unknown>>;
