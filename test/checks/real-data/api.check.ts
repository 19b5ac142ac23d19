import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { getSiteDomain, parseSite } from '../../../src/domain/site.ts';
import { METHODS, type Method } from '../../../src/stackexchange/methods.ts';
import { createSyncFixture } from '../../support/sync-fixture.ts';

const RECORDINGS_DIRECTORY = join(process.env.STACKOWL_DATA!, 'api');
const RECORDING_FILES = readdirSync(RECORDINGS_DIRECTORY).filter((name) => name.endsWith('.json'));
const REQUEST = { site: 'stackoverflow', list: [1], priority: 'command' } as const;

/** Validates only the response wrapper, for item types that stackowl does not request. */
const WRAPPER_ONLY_METHOD: Method<unknown> = { path: '/questions', itemSchema: z.object({}) };

const METHOD_BY_FILE: [RegExp, Method<unknown>][] = [
  [/^(backoff|filter|sites|tag-top|user-top)/, WRAPPER_ONLY_METHOD],
  [/^(question|user)-answers/, METHODS.answersByUsers],
  [/^(question|search|user-questions|empty|error)/, METHODS.questions],
  [/^tag-synonyms/, METHODS.synonyms],
  [/^tags-/, METHODS.tags],
  [/^user-single/, METHODS.users],
  [/^users-associated/, METHODS.networkUsers],
];

function readRecording(file: string) {
  const json = JSON.parse(readFileSync(join(RECORDINGS_DIRECTORY, file), 'utf8'));
  return json.items || json.error_id ? json : { items: [json] };
}

/** Serves the recorded response in `file`, gzipped, and requests it with the real client. */
async function replayRecording<Item>(file: string, method: Method<Item>) {
  const fixture = await createSyncFixture();
  const json = readRecording(file);
  const headers = { 'content-encoding': 'gzip' };
  fixture.fakeApi.queueFault({ status: json.error_id ? 400 : 200, headers, body: gzipSync(JSON.stringify(json)) });
  return { ...fixture, page: fixture.api.get(method, REQUEST) };
}

async function parseRecordedQuestions(file: string) {
  const { page } = await replayRecording(file, METHODS.questions);
  return (await page).items.map(({ question }) => question);
}

test.each(RECORDING_FILES.filter((file) => !file.startsWith('error')))('parses every item of %s', async (file) => {
  const [, method] = METHOD_BY_FILE.find(([pattern]) => pattern.test(file))!;
  const page = await (await replayRecording(file, method)).page;
  expect(page.malformedCount).toBe(0);
  expect(page.items).toHaveLength(readRecording(file).items.length);
});

test.each(RECORDING_FILES.filter((file) => file.startsWith('error')))('classifies the error in %s', async (file) => {
  const expected = {
    'error-404-no-method-2013.json': { failure: 'bad-request' },
    'error-502-backoff-violated-2016.json': { failure: 'throttled', retryAfterSeconds: 120 },
    'error-502-quota-spent-2015.json': { failure: 'throttled', retryAfterSeconds: 17_524 },
  }[file]!;
  await expect((await replayRecording(file, METHODS.questions)).page).rejects.toMatchObject(expected);
});

test('a recorded backoff blocks the next request', async () => {
  const { api, page } = await replayRecording('backoff-10-on-success-2013.json', WRAPPER_ONLY_METHOD);
  await page;
  const nextRequest = api.get(METHODS.questions, REQUEST);
  await expect(nextRequest).rejects.toMatchObject({ failure: 'backoff', retryAfterSeconds: 12 });
});

test('parses migrations, deleted owners, closures, bounties and HTML entities', async () => {
  const [migratedQuestion] = await parseRecordedQuestions('question-migrated-deleted-owner-2012.json');
  expect(migratedQuestion!.ownerId).toBeNull();
  expect(Math.round((migratedQuestion!.publishedAt - migratedQuestion!.createdAt) / 86_400)).toBeGreaterThanOrEqual(
    171,
  );

  const searchResults = await parseRecordedQuestions('questions-closed-lack-licence-items-only-2021.json');
  expect(searchResults.filter(({ closedAt, closedReason }) => closedAt && closedReason)).toHaveLength(4);

  const [featuredQuestion] = await parseRecordedQuestions('questions-featured-2013.json');
  expect(featuredQuestion).toMatchObject({ bounty: 100, title: expect.stringContaining("Doesn't") });
});

test('parseSite and getSiteDomain round-trip every site in the network', () => {
  const sites: { site_url: string; api_site_parameter: string }[] = readRecording(
    'sites-all-custom-filter-2018.json',
  ).items;
  const mismatchedSites = sites.filter(({ site_url, api_site_parameter }) => {
    const site = parseSite(site_url);
    return site !== api_site_parameter || parseSite(site) !== site || getSiteDomain(site) !== new URL(site_url).host;
  });
  expect(sites).toHaveLength(346);
  expect(mismatchedSites.map(({ site_url, api_site_parameter }) => [site_url, api_site_parameter])).toEqual([]);
});
