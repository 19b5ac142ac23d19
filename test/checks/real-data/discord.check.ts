import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv2020 } from 'ajv/dist/2020.js';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import type { EventHandler, OptionDefinition } from '../../../src/bot/events.ts';
import { renderMessage, renderPages } from '../../../src/chat/discord/render.ts';
import { DAY, HOUR, ManualClock, MINUTE } from '../../../src/core/time.ts';
import { createBot, createServices } from '../../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../../src/daemon/discord.ts';
import { runBackgroundSync, runPipeline } from '../../../src/daemon/pipeline.ts';
import { reportHealth, setOperatorId } from '../../../src/delivery/alerts.ts';
import type { Question } from '../../../src/domain/post.ts';
import { readPosts } from '../../../src/importer/read-posts.ts';
import { buildQuestionListMessage, buildQuestionMessage } from '../../../src/matching/messages.ts';
import { openDataDirectory } from '../../support/data-directory.ts';
import { findMessageViolations } from '../../support/discord/limits.ts';
import { connectAdapter, createSnowflake, OWNER_ID, startFakeDiscord, waitUntil } from '../../support/discord.ts';
import { messageArbitrary } from '../../support/messages.ts';
import { NOON } from '../../support/posts.ts';
import { startFakeStackExchange } from '../../support/stack-exchange.ts';

const DATA_DIRECTORY = process.env.STACKOWL_DATA!;
const spec = JSON.parse(readFileSync(join(DATA_DIRECTORY, 'discord/openapi.json'), 'utf8'));
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(spec, 'discord');

/** Returns the request's violations of Discord's OpenAPI schema. */
function findSchemaViolations({ method, path, body, query = new URLSearchParams() }) {
  const lowerCaseMethod = method.toLowerCase();
  const matchesPath = (template: string) => new RegExp(`^${template.replace(/\{\w+\}/g, '[^/@]+')}$`).test(path);
  const template = Object.keys(spec.paths).find(
    (candidate) => matchesPath(candidate) && spec.paths[candidate][lowerCaseMethod],
  );
  if (!template) return [`${method} ${path}: no such route`];
  const { requestBody, parameters = [] } = spec.paths[template][lowerCaseMethod];
  const unknownKeys = [...query.keys()].filter((key) => !parameters.some(({ name }) => name === key));
  if (unknownKeys.length > 0 || !requestBody) return unknownKeys.map((key) => `${method} ${path}: no parameter ${key}`);
  const pointerSegments = ['paths', template, lowerCaseMethod, 'requestBody', 'content', 'application/json', 'schema'];
  const pointer = pointerSegments.map((segment) => encodeURIComponent(segment.replaceAll('/', '~1'))).join('/');
  const validate = ajv.getSchema(`discord#/${pointer}`)!;
  return validate(body) ? [] : [`${method} ${path}: ${ajv.errorsText(validate.errors).slice(0, 500)}`];
}

const findPayloadViolations = ({ body }) => [
  ...findSchemaViolations({ method: 'POST', path: '/channels/1/messages', body }),
  ...findMessageViolations(body),
];

async function loadRealQuestions() {
  const questions: Question[] = [];
  for await (const batch of readPosts(join(DATA_DIRECTORY, 'sites/devops.csv.gz'))) {
    for (const post of batch) if (post.type === 'question') questions.push(post.question);
  }
  return questions;
}

it('the schema rejects an overlong embed title and an unknown route', () => {
  expect(
    findSchemaViolations({
      method: 'POST',
      path: '/channels/1/messages',
      body: { embeds: [{ title: 'x'.repeat(257) }] },
    }),
  ).toHaveLength(1);
  expect(findSchemaViolations({ method: 'POST', path: '/channels/1/nothing', body: {} })).toHaveLength(1);
});

it('real questions, question lists and generated messages render to valid payloads', async () => {
  const suggestions = (await loadRealQuestions()).map((question) => ({
    site: 'devops',
    question,
    reason: question.title,
  }));
  expect(suggestions.length).toBeGreaterThan(1000);
  const lists = suggestions.flatMap((_, index) =>
    index % 10 ? [] : buildQuestionListMessage('Ten', suggestions.slice(index, index + 10)),
  );
  const messages = [...suggestions.map(buildQuestionMessage), ...lists, ...(await fc.sample(messageArbitrary, 500))];
  expect(
    messages.flatMap((message) => [renderMessage(message), ...renderPages(message)].flatMap(findPayloadViolations)),
  ).toEqual([]);
});

it('the requests of every command, button and notification type conform to the schema', async () => {
  const [personId, serverId] = [1, 2].map(createSnowflake);
  const clock = new ManualClock(NOON);
  const [discord, api] = await Promise.all([startFakeDiscord(clock), startFakeStackExchange(clock)]);
  const baseDeps = {
    ...openDataDirectory({ ...discord.environment, STACKEXCHANGE_API_URL: api.url, STACKEXCHANGE_KEY: 'k' }),
    clock,
  };
  const adapter = createDiscordAdapter(baseDeps);
  const deps = createServices({ ...baseDeps, chat: adapter });
  const bot = createBot(deps);
  let handledCount = 0;
  const countingHandler: EventHandler = {
    commands: bot.commands,
    receive: (...event) => bot.receive(...event).finally(() => handledCount++),
  };
  await connectAdapter(adapter, countingHandler);
  const runUserAction = async (action: () => unknown) => {
    const previousCount = handledCount;
    clock.advance(MINUTE);
    await action();
    await waitUntil(() => handledCount > previousCount);
  };

  const remainingQuestions = (await loadRealQuestions()).filter(({ tags }) => tags.includes('docker'));
  let lastQuestionId = 0;
  const publishQuestions = async (count: number) => {
    for (const { title, body, tags } of remainingQuestions.splice(0, count))
      api.postQuestion({ id: ++lastQuestionId, title, body, tags });
    clock.advance(2 * MINUTE);
    await runPipeline(deps);
  };
  await publishQuestions(30);
  for (let id = 1; id <= 15; id++) api.postAnswer({ id: 1000 + id, questionId: id, ownerId: 42 });

  const channel = discord.addServerChannel(serverId);
  const serverOrigin = { channel, canManage: true };
  const getExampleValue = ({ name, type, choices }: OptionDefinition) => {
    if (type !== 'string')
      return { integer: 5, boolean: true, attachment: { name: 'tags.txt', content: 'php\nperl' } }[type];
    if (/profile/.test(name)) return 'https://stackoverflow.com/users/42';
    if (/link|question/.test(name)) return `https://stackoverflow.com/q/${lastQuestionId}`;
    return choices?.[0] ?? (/site/.test(name) ? 'stackoverflow' : 'docker');
  };
  const pressedActions = new Set<string>();
  const pressNewActionButtons = async () => {
    for (const message of [...discord.listDms(personId), ...channel.messages]) {
      for (const { custom_id } of message.buttons) {
        const action = custom_id?.split('|')[0];
        if (!action || pressedActions.has(action)) continue;
        pressedActions.add(action);
        const interactionData = { custom_id, component_type: 2 };
        await runUserAction(() =>
          discord.startInteraction(
            personId,
            3,
            interactionData,
            { ...serverOrigin, channel: message.channel },
            message,
          ),
        );
      }
    }
  };

  await runUserAction(() => discord.runSlashCommand(personId, 'follow', { tags: 'docker' }, serverOrigin));
  await runUserAction(() => discord.sendDm(personId, 'https://stackoverflow.com/users/42'));
  discord.failNext(/POST \/channels/, 'lost reply', 'reset', 'reset');
  await publishQuestions(1);
  await publishQuestions(25);
  api.getSite('stackoverflow').updateQuestion(31, { closedAt: clock.now() });
  setOperatorId(baseDeps.store, OWNER_ID);
  for (const delaySeconds of [HOUR, DAY, HOUR]) {
    clock.advance(delaySeconds);
    reportHealth(deps, 'training', 'The disk is full.');
    await runBackgroundSync(deps);
    await runPipeline(deps);
  }
  await pressNewActionButtons();
  for (const { name, options = [], serverOnly } of bot.commands) {
    await runUserAction(() => discord.sendDm(personId, 'follow docker'));
    const requiredOptions = options.filter((option) => option.required);
    for (const [selectedOptions, origin] of [
      [options, serverOrigin],
      [requiredOptions, serverOnly ? serverOrigin : {}],
    ] as const) {
      const values = Object.fromEntries(selectedOptions.map((option) => [option.name, getExampleValue(option)]));
      await runUserAction(() => discord.runSlashCommand(personId, name, values, origin));
    }
    for (const option of options.filter(({ autocomplete }) => autocomplete)) {
      await runUserAction(() => discord.requestAutocomplete(personId, name, option.name, 'd', serverOrigin));
    }
    await publishQuestions(1);
    await pressNewActionButtons();
  }

  expect(discord.requests.flatMap(findSchemaViolations)).toEqual([]);
  expect(baseDeps.logs.filter((line) => /"level":50/.test(line) && !/Training/.test(line))).toEqual([]);
  const expectedRoutes = [
    /PUT .*commands/,
    /POST \/users/,
    /POST \/channels/,
    /GET \/channels/,
    /PATCH \/channels/,
    /callback/,
    /POST \/webhooks/,
  ];
  expect(expectedRoutes.filter((route) => discord.listRequests(route).length === 0)).toEqual([]);
  console.log(
    `${discord.requests.length} requests, ${bot.commands.length} commands, buttons: ${[...pressedActions].join(', ')}`,
  );
});
