import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Papa from 'papaparse';
import { expect } from 'vitest';
import { HOUR, systemClock } from '../../src/core/time.ts';
import type { Post, Question } from '../../src/domain/post.ts';
import { runCli, startCli } from './cli.ts';
import { createTemporaryDirectory } from './data-directory.ts';
import { createSnowflake, startFakeDiscord, waitUntil } from './discord.ts';
import { startFakeStackExchange } from './stack-exchange.ts';

const getPostContent = (post: Post) => (post.type === 'question' ? post.question : post.answer);

/** Shifts the timestamps of `posts` so that the newest is an hour old. */
function shiftToPresent(posts: Post[]): Post[] {
  const offsetSeconds =
    systemClock.now() -
    HOUR -
    posts.reduce((maxTimestamp, post) => Math.max(maxTimestamp, getPostContent(post).createdAt), 0);
  return posts.map((post) => {
    const createdAt = getPostContent(post).createdAt + offsetSeconds;
    return post.type === 'question'
      ? { ...post, question: { ...post.question, createdAt, publishedAt: createdAt } }
      : { ...post, answer: { ...post.answer, createdAt } };
  });
}

export function toCsv(posts: Post[]) {
  const rows = posts.map((post) => {
    const { id, createdAt, score, ownerId, body } = getPostContent(post);
    const date = new Date(createdAt * 1000).toISOString();
    return post.type === 'question'
      ? [
          id,
          1,
          '',
          date,
          score,
          ownerId,
          post.question.title,
          post.question.tags.map((tag) => `<${tag}>`).join(''),
          body,
        ]
      : [id, 2, post.answer.questionId, date, score, ownerId, '', '', body];
  });
  const fields = ['Id', 'PostTypeId', 'ParentId', 'CreationDate', 'Score', 'OwnerUserId', 'Title', 'Tags', 'Body'];
  return Papa.unparse({ fields, data: rows });
}

type QuestionText = Pick<Question, 'title' | 'tags' | 'body'>;

/** Selects the most active recent answerer, questions that they answered, and questions with none of their tags. */
function selectScenario(posts: Post[]) {
  const questions = new Map(
    posts.flatMap((post) => (post.type === 'question' ? [[post.question.id, post.question]] : [])),
  );
  const answers = posts
    .flatMap((post) => (post.type === 'answer' && post.answer.ownerId !== null ? [post.answer] : []))
    .sort((a, b) => b.createdAt - a.createdAt);
  const answerCountByOwner = new Map<number, number>();
  for (const { ownerId } of answers.slice(0, 400))
    answerCountByOwner.set(ownerId, (answerCountByOwner.get(ownerId) ?? 0) + 1);
  const [[expertId]] = [...answerCountByOwner].sort((a, b) => b[1] - a[1]);
  const answeredQuestions = answers
    .filter(({ ownerId }) => ownerId === expertId)
    .flatMap(({ questionId }) => questions.get(questionId) ?? []);
  const answeredTags = new Set(answeredQuestions.flatMap(({ tags }) => tags));
  const getText = ({ title, tags, body }: Question): QuestionText => ({ title, tags, body });
  const unrelatedQuestions = [...questions.values()].filter(({ tags }) => !tags.some((tag) => answeredTags.has(tag)));
  return {
    expertId,
    onTopicTexts: answeredQuestions.slice(0, 6).map(getText),
    offTopicTexts: unrelatedQuestions.slice(-6).map(getText),
  };
}

/** Runs import, train, subscribe, receive, ignore and restart through the CLI and the fake servers. */
export async function runEndToEndFlow(sitePosts: Post[]) {
  const posts = shiftToPresent(sitePosts);
  const { expertId, onTopicTexts, offTopicTexts } = selectScenario(posts);
  const api = await startFakeStackExchange(systemClock);
  api.getSite('stackoverflow').addPosts(posts);
  const discord = await startFakeDiscord();
  const dataDirectory = createTemporaryDirectory();
  const environment = {
    STACKOWL_HOME: dataDirectory,
    STACKEXCHANGE_API_URL: api.url,
    STACKEXCHANGE_KEY: 'test-key',
    ...discord.environment,
  };
  const runSuccessfully = async (...args: string[]) => {
    const result = await runCli(args, environment);
    expect(result, result.stderr).toMatchObject({ code: 0 });
    return result.stdout;
  };
  const withDaemon = async (interact: () => Promise<void>) => {
    const daemon = startCli(['start'], environment);
    await waitUntil(() => daemon.output.stderr.includes('Connected to Discord'), 50_000);
    await interact();
    daemon.child.kill('SIGTERM');
    expect(await daemon.exitPromise).toMatchObject({ code: 0 });
  };
  let nextId = 2_000_000_000;
  const postQuestions = (texts: QuestionText[]) =>
    texts.map((questionText) => api.postQuestion({ id: nextId++, ownerId: 5_000_000, ...questionText }).id);
  const personId = createSnowflake(1);
  const listReceivedIds = () =>
    discord
      .listDms(personId)
      .flatMap(({ body }) => (body.embeds ?? []).map(({ url }) => Number(url?.split('/').at(-1))))
      .filter((id) => id >= 2_000_000_000);

  writeFileSync(join(dataDirectory, 'posts.csv'), toCsv(posts));
  const questionCount = posts.filter(({ type }) => type === 'question').length;
  expect(await runSuccessfully('import', 'posts.csv')).toContain(
    `${questionCount} questions, ${posts.length - questionCount} answers`,
  );
  await runSuccessfully('train');

  await withDaemon(async () => {
    const reply = await discord.runSlashCommand(personId, 'subscribe', {
      profile: `https://stackoverflow.com/users/${expertId}`,
    });
    expect(reply.text).toContain(api.getSite('stackoverflow').users.get(expertId));
  });
  expect(offTopicTexts).toHaveLength(6);
  postQuestions(offTopicTexts);
  const onTopicIds = postQuestions(onTopicTexts);
  await runSuccessfully('start', '--once');
  const pickIds = listReceivedIds();
  expect(pickIds.length).toBeGreaterThan(0);
  expect(onTopicIds).toEqual(expect.arrayContaining(pickIds));
  expect(new Set(pickIds).size).toBe(pickIds.length);

  // The target is raised, so that only the ignore rule can exclude the on-topic questions.
  const [followedTag] = offTopicTexts[0].tags;
  const ignoredTags = new Set(onTopicTexts.map(({ tags }) => tags[0]));
  await withDaemon(async () => {
    await discord.sendDm(personId, 'about 20 a day');
    await discord.sendDm(personId, `follow ${followedTag}`);
    await discord.sendDm(personId, `ignore ${[...ignoredTags].join(', ')}`);
  });
  postQuestions(onTopicTexts);
  const followedIds = postQuestions([{ ...offTopicTexts[0], tags: [followedTag] }]);
  await runSuccessfully('start', '--once');
  const idsAfterIgnoreRule = listReceivedIds().slice(pickIds.length);
  expect(idsAfterIgnoreRule).toContain(followedIds[0]);
  expect(idsAfterIgnoreRule.filter((id) => id > onTopicIds.at(-1) && id < followedIds[0])).toEqual([]);
  expect(new Set(listReceivedIds()).size).toBe(listReceivedIds().length);
  expect(api.violations).toEqual([]);
  return { discord, api };
}
