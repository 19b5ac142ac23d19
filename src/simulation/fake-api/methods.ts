// The API methods of the fake server, and the JSON form of their items.
import { escapeUTF8 } from 'entities';
import { WEEK } from '../../core/time.ts';
import type { Answer, Question } from '../../domain/post.ts';
import { getProfileUrl, getQuestionUrl, getSiteDomain, getSiteTitle, parseSite, type Site } from '../../domain/site.ts';
import { ApiErrorResponse, createNoMethodError, type Query } from './query.ts';
import type { FakeSite, PostSnapshot } from './site.ts';

type FakeSites = ReadonlyMap<Site, FakeSite>;
type MethodHandler = (query: Query, fakeSite: FakeSite, serializer: ItemSerializer) => object;

/** A `tagged` parameter with more tags matches no question. */
const MAX_FILTER_TAGS = 5;
const CONTENT_LICENSE = 'CC BY-SA 4.0';
const FIRST_SYNONYM_CREATED_AT = 1_300_000_000;

const SITE_METHODS: Record<string, MethodHandler> = {
  '/questions': createQuestionListHandler(() => true),
  '/questions/no-answers': createQuestionListHandler(
    ({ answerCount, closedAt }) => answerCount === 0 && closedAt === null,
  ),
  '/questions/unanswered': createQuestionListHandler(
    (question, fakeSite) => question.closedAt === null && !fakeSite.isAnswered(question),
  ),
  '/questions/featured': createQuestionListHandler(({ bounty }) => bounty > 0),
  '/questions/{ids}': createQuestionLookupHandler((fakeSite, id) => fakeSite.getQuestion(id) ?? []),
  '/questions/{ids}/answers': createAnswerLookupHandler((fakeSite, id) => fakeSite.listAnswersToQuestion(id)),
  '/users/{ids}/questions': createQuestionLookupHandler((fakeSite, id) => fakeSite.listQuestionsByOwner(id)),
  '/users/{ids}/answers': createAnswerLookupHandler((fakeSite, id, since) => fakeSite.listAnswersByOwner(id, since)),
  '/users/{ids}': (query, fakeSite, serializer) =>
    query.getPage(
      query.ids.filter((id) => fakeSite.users.has(id)),
      (id) => serializer.serializeUser(id),
    ),
  '/tags': (query, fakeSite, serializer) => {
    const tags = fakeSite.listTags().filter((tag) => tag.includes(query.params.get('inname') ?? ''));
    return query.getPage(
      tags.sort((a, b) => fakeSite.countTaggedQuestions(b) - fakeSite.countTaggedQuestions(a)),
      (tag) => serializer.serializeTag(tag),
    );
  },
  '/tags/{tags}/info': (query, fakeSite, serializer) =>
    query.getPage(
      query.tags.filter((tag) => fakeSite.countTaggedQuestions(tag) > 0 && !fakeSite.synonyms.has(tag)),
      (tag) => serializer.serializeTag(tag),
    ),
  '/tags/synonyms': createSynonymHandler(() => true),
  '/tags/{tags}/synonyms': createSynonymHandler((canonicalTag, query) => query.tags.includes(canonicalTag)),
  '/info': (query, fakeSite) => query.getPage([fakeSite.countQuestions()], (count) => ({ total_questions: count })),
};

/** Returns the response page for `query`. Throws an `ApiErrorResponse` if the request is invalid. */
export function runMethod(query: Query, fakeSites: FakeSites): object {
  if (query.method === '/sites') return query.getPage(fakeSites.keys(), serializeSite);
  if (query.method === '/users/{ids}/associated') return listAssociatedProfiles(query, fakeSites);
  const handler = SITE_METHODS[query.method];
  if (!handler) throw createNoMethodError();
  const siteParameter = query.params.get('site');
  if (siteParameter === null) throw new ApiErrorResponse(400, 'site is required');
  const site = parseSite(siteParameter) ?? siteParameter;
  const fakeSite = fakeSites.get(site);
  if (!fakeSite) throw new ApiErrorResponse(400, `No site found for name \`${siteParameter}\``);
  return handler(query, fakeSite, new ItemSerializer(site, fakeSite, query.includesBody));
}

function createQuestionListHandler(isIncluded: (question: Question, fakeSite: FakeSite) => boolean): MethodHandler {
  return (query, fakeSite, serializer) => {
    const requestedTags = query.params.get('tagged')?.split(';') ?? [];
    const tags = requestedTags.map((tag) => fakeSite.synonyms.get(tag) ?? tag);
    const sort = query.getChoice('sort', ['activity', 'creation']);
    function* iterateMatches(): Generator<PostSnapshot<Question>> {
      if (tags.length > MAX_FILTER_TAGS || tags.some((tag) => fakeSite.countTaggedQuestions(tag) === 0)) return;
      yield* fakeSite
        .iterateQuestions(sort, query.getInteger('min', 0), query.getInteger('max', Infinity), query.order)
        .filter(
          (question) =>
            query.isInRange(question.createdAt, 'fromdate', 'todate') &&
            isIncluded(question, fakeSite) &&
            tags.every((tag) => question.tags.includes(tag)),
        );
    }
    return query.getPage(iterateMatches(), (question) => serializer.serializeQuestion(question));
  };
}

function createQuestionLookupHandler(
  findQuestions: (fakeSite: FakeSite, id: number) => PostSnapshot<Question> | PostSnapshot<Question>[],
): MethodHandler {
  return (query, fakeSite, serializer) => {
    const questions = query.ids.flatMap((id) => findQuestions(fakeSite, id));
    return query.getPage(filterAndSortPosts(questions, query), (question) => serializer.serializeQuestion(question));
  };
}

function createAnswerLookupHandler(
  findAnswers: (fakeSite: FakeSite, id: number, since: number) => PostSnapshot<Answer>[],
): MethodHandler {
  return (query, fakeSite, serializer) => {
    const answers = query.ids.flatMap((id) => findAnswers(fakeSite, id, query.getInteger('fromdate', 0)));
    return query.getPage(filterAndSortPosts(answers, query), (answer) => serializer.serializeAnswer(answer));
  };
}

function filterAndSortPosts<Post extends PostSnapshot<Question | Answer>>(posts: Post[], query: Query): Post[] {
  const sortFields = { activity: 'lastActivityAt', creation: 'createdAt', votes: 'score' } as const;
  const field = sortFields[query.getChoice('sort', ['activity', 'creation', 'votes'])];
  const sign = query.order === 'asc' ? 1 : -1;
  return posts
    .filter(
      (post) => query.isInRange(post[field], 'min', 'max') && query.isInRange(post.createdAt, 'fromdate', 'todate'),
    )
    .sort((a, b) => sign * (a[field] - b[field] || a.id - b.id));
}

function createSynonymHandler(isIncluded: (canonicalTag: string, query: Query) => boolean): MethodHandler {
  return (query, fakeSite) => {
    // `creation_date` increases with the insertion index, so that clients can paginate by date.
    const synonyms = [...fakeSite.synonyms]
      .map(([from_tag, to_tag], index) => ({
        creation_date: FIRST_SYNONYM_CREATED_AT + index,
        applied_count: 0,
        to_tag,
        from_tag,
      }))
      .filter(({ to_tag, creation_date }) => isIncluded(to_tag, query) && query.isInRange(creation_date, 'min', 'max'));
    return query.getPage(query.order === 'asc' ? synonyms : synonyms.reverse(), (synonym) => synonym);
  };
}

/** In the fake server, an account id equals the account's user id on every site. */
function listAssociatedProfiles(query: Query, fakeSites: FakeSites): object {
  const profiles = query.ids.flatMap((id) =>
    [...fakeSites].filter(([, { users }]) => users.has(id)).map(([site, fakeSite]) => ({ id, site, fakeSite })),
  );
  return query.getPage(profiles, ({ id, site, fakeSite }) => ({
    question_count: fakeSite.listQuestionsByOwner(id).length,
    answer_count: fakeSite.listAnswersByOwner(id).length,
    account_id: id,
    user_id: id,
    site_url: serializeSite(site).site_url,
    site_name: serializeSite(site).name,
  }));
}

function serializeSite(site: Site): { site_url: string; name: string; api_site_parameter: Site; site_type: string } {
  return {
    site_url: `https://${getSiteDomain(site)}`,
    name: getSiteTitle(site),
    api_site_parameter: site,
    site_type: 'main_site',
  };
}

/** Escapes `text` as the API does, with a numeric entity for the apostrophe. */
function escapeHtml(text: string): string {
  return escapeUTF8(text).replaceAll('&apos;', '&#39;');
}

/** Serializes one site's items with the fields of the API's built-in filters. JSON omits the undefined fields. */
class ItemSerializer {
  readonly #site: Site;
  readonly #fakeSite: FakeSite;
  readonly #includesBody: boolean;

  constructor(site: Site, fakeSite: FakeSite, includesBody: boolean) {
    this.#site = site;
    this.#fakeSite = fakeSite;
    this.#includesBody = includesBody;
  }

  serializeQuestion(question: PostSnapshot<Question>): object {
    const { id, createdAt, publishedAt, closedAt, acceptedAnswerId, bounty, lastActivityAt } = question;
    return {
      tags: question.tags,
      owner: this.serializeUser(question.ownerId, question.ownerName),
      migrated_from:
        publishedAt > createdAt
          ? { other_site: serializeSite('superuser'), on_date: publishedAt, question_id: id }
          : undefined,
      is_answered: this.#fakeSite.isAnswered(question),
      view_count: 1,
      accepted_answer_id: acceptedAnswerId ?? undefined,
      answer_count: question.answerCount,
      score: question.score,
      bounty_amount: bounty || undefined,
      bounty_closes_date: bounty ? lastActivityAt + WEEK : undefined,
      closed_date: closedAt ?? undefined,
      closed_reason: question.closedReason === null ? undefined : escapeHtml(question.closedReason),
      locked_date: question.locked ? lastActivityAt : undefined,
      last_activity_date: lastActivityAt,
      creation_date: createdAt,
      question_id: id,
      content_license: closedAt === null ? CONTENT_LICENSE : undefined,
      link: getQuestionUrl(this.#site, id),
      title: escapeHtml(question.title),
      body: this.#includesBody ? question.body : undefined,
    };
  }

  serializeAnswer(answer: PostSnapshot<Answer>): object {
    return {
      owner: this.serializeUser(answer.ownerId),
      is_accepted: this.#fakeSite.getQuestion(answer.questionId)?.acceptedAnswerId === answer.id,
      score: answer.score,
      last_activity_date: answer.lastActivityAt,
      creation_date: answer.createdAt,
      answer_id: answer.id,
      question_id: answer.questionId,
      content_license: CONTENT_LICENSE,
      body: this.#includesBody ? answer.body : undefined,
    };
  }

  /** A null `profileId` denotes a deleted user. */
  serializeUser(profileId: number | null, deletedUserName: string | null = null): object {
    if (profileId === null) {
      return { user_type: 'does_not_exist', display_name: escapeHtml(deletedUserName ?? 'anonymous') };
    }
    return {
      account_id: profileId,
      reputation: 1,
      user_id: profileId,
      user_type: 'registered',
      display_name: escapeHtml(this.#fakeSite.users.get(profileId)!),
      link: getProfileUrl(this.#site, profileId),
    };
  }

  serializeTag(name: string): object {
    return {
      has_synonyms: [...this.#fakeSite.synonyms.values()].includes(name),
      count: this.#fakeSite.countTaggedQuestions(name),
      name,
    };
  }
}
