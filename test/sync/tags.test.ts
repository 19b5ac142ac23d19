import { describe, expect, test, vi } from 'vitest';
import { DAY, HOUR, WEEK } from '../../src/core/time.ts';
import type { Level, Rule } from '../../src/domain/rules.ts';
import { DEFAULT_TIMEOUTS } from '../../src/domain/team.ts';
import { importPosts } from '../../src/importer/import-posts.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { fillTagCache } from '../../src/sync/tag-cache.ts';
import { resolveTags } from '../../src/sync/tags.ts';
import { createQuestion, NOON } from '../support/posts.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';

const site = 'stackoverflow';

describe('tag resolution', () => {
  const createTagRule = (level: Level, tag: string): Rule => ({ level, terms: [{ tag }], site: null });

  async function createTagFixture(environment = {}) {
    const fixture = await createSyncFixture(environment);
    const tagLists = [
      ['progressive-web-apps', 'javascript'],
      ['javascript', 'c#'],
      ['java', 'c++', '.net'],
      ['javascript'],
    ];
    for (const [index, tags] of tagLists.entries()) fixture.fakeApi.postQuestion({ id: index + 1, tags });
    fixture.fakeApi.getSite(site).synonyms.set('pwa', 'progressive-web-apps').set('js', 'javascript');
    const resolveNames = async (...names: string[]) => [...(await resolveTags(fixture, site, names)).values()];
    return { ...fixture, resolveNames };
  }

  test('resolves names to canonical tags or suggestions, and caches the result', async () => {
    const { resolveNames, fakeApi, store, clock } = await createTagFixture();
    const names = ['pwa', 'c#', 'c++', '.net', 'react*', 'javscript', 'progressive', 'a;b/../c', '..'];
    const expected = [
      ...['progressive-web-apps', 'c#', 'c++', '.net', 'react*'].map((tag) => ({ kind: 'known', tag })),
      { kind: 'unknown', suggestions: ['javascript'] },
      { kind: 'unknown', suggestions: ['progressive-web-apps'] },
      { kind: 'unknown', suggestions: [] },
      { kind: 'unknown', suggestions: [] },
    ];
    expect(await resolveNames(...names)).toEqual(expected);
    clock.advance(HOUR);
    expect(await resolveNames(...names)).toEqual(expected);
    expect(fakeApi.requests).toHaveLength(3);
    expect(store.tags.listCompletions(site, 'J')).toEqual(['javascript', 'java']);
    expect(store.tags.listCompletions(site, 'java')).toEqual(['java', 'javascript']);
  });

  test('finds a synonym beyond the first page by querying its questions', async () => {
    const { resolveNames, fakeApi } = await createTagFixture();
    const { synonyms } = fakeApi.getSite(site);
    synonyms.delete('pwa');
    for (let index = 0; index < 500; index++) synonyms.set(`alias-${index}`, 'java');
    synonyms.set('pwa', 'progressive-web-apps');
    expect(await resolveNames('pwa', 'nonexistent')).toMatchObject([
      { tag: 'progressive-web-apps' },
      { kind: 'unknown' },
    ]);
    expect(fakeApi.listRequests('/tags/synonyms')).toHaveLength(1);
  });

  test('does not store an unknown name, and resolves it once the tag is created', async () => {
    const { resolveNames, fakeApi, clock, store } = await createTagFixture();
    expect(await resolveNames('acme')).toMatchObject([{ kind: 'unknown' }]);
    expect(store.testConnection.db.serialize().includes('acme')).toBe(false);
    fakeApi.postQuestion({ id: 9, tags: ['acme'] });
    clock.advance(DAY);
    expect(await resolveNames('acme')).toMatchObject([{ kind: 'known' }]);
  });

  test('makes at most 4 requests for 4,000 names', async () => {
    const { resolveNames, fakeApi } = await createTagFixture();
    const resolutions = await resolveNames(...Array.from({ length: 4000 }, (_, index) => `tag-${index}`));
    expect(resolutions.filter(({ kind }) => kind === 'unverified')).toHaveLength(3960);
    expect(fakeApi.requests.length).toBeLessThanOrEqual(4);
  });

  test('resolves imported tags during an API outage, and canonicalizes the other names later', async () => {
    const fixture = await createTagFixture(KEYED_ENVIRONMENT);
    const { resolveNames, fakeApi, store, clock } = fixture;
    await importPosts(store, site, [[{ type: 'question', question: createQuestion({ id: 50, tags: ['zig'] }) }]]);
    fakeApi.queueFault('reset');
    expect(await resolveNames('zig', 'pwa')).toEqual([{ kind: 'known', tag: 'zig' }, { kind: 'unverified' }]);
    expect(fakeApi.requests).toHaveLength(1);

    const rules = [
      createTagRule('more', 'javascript'),
      createTagRule('follow', 'pwa'),
      createTagRule('ignore', 'js'),
      createTagRule('follow', 'acme'),
    ];
    fixture.subscribe('user1', { rules });
    fakeApi.postQuestion({ id: 1, tags: ['js'] }, 'physics');
    fixture.subscribe('user2', { sites: [site, 'physics'], rules: [createTagRule('follow', 'js')] });
    clock.advance(HOUR);
    await fillTagCache(fixture);
    expect(store.subscribers.get('user1')?.rules).toEqual([
      createTagRule('ignore', 'javascript'),
      createTagRule('follow', 'progressive-web-apps'),
      createTagRule('follow', 'acme'),
    ]);
    expect(store.subscribers.get('user2')?.rules).toEqual([
      { ...createTagRule('follow', 'javascript'), site },
      { ...createTagRule('follow', 'js'), site: 'physics' },
    ]);
  });

  test('rereads rules only after they change or a synonym is added', async () => {
    const fixture = await createTagFixture(KEYED_ENVIRONMENT);
    const { store, clock, fakeApi } = fixture;
    fixture.subscribe('user1', { rules: [createTagRule('follow', 'ecmascript'), createTagRule('follow', 'react*')] });
    const listChangedSpy = vi.spyOn(store.subscribers, 'listChangedSince');
    for (let passIndex = 0; passIndex < 3; passIndex++, clock.advance(HOUR)) await fillTagCache(fixture);
    expect(listChangedSpy.mock.results.map(({ value }) => value.length)).toEqual([1, 0, 0]);
    fakeApi.getSite(site).synonyms.set('ecmascript', 'javascript');
    clock.advance(WEEK);
    await fillTagCache(fixture);
    expect(store.subscribers.get('user1')?.rules[0]).toEqual(createTagRule('follow', 'javascript'));
  });

  test("polls a team's site and canonicalizes the tags of its topics", async () => {
    const fixture = await createTagFixture();
    const { teams } = fixture.store;
    const { id } = teams.create({ serverId: '1', channelId: '2', ...DEFAULT_TIMEOUTS, reportAt: NOON });
    teams.setTopics(id, [{ level: 'follow', terms: [{ tag: 'js' }], site, since: NOON }]);
    await pollSites(fixture);
    await fillTagCache(fixture);
    expect(fixture.drainMatchingQueue()).toEqual([1, 2, 3, 4]);
    expect(teams.get(id)?.topics).toEqual([{ level: 'follow', terms: [{ tag: 'javascript' }], site, since: NOON }]);
  });

  test('fetches over 25 pages of synonyms without a key, at idle priority', async () => {
    const fixture = await createTagFixture();
    for (let index = 0; index < 2800; index++) fixture.fakeApi.getSite(site).synonyms.set(`alias-${index}`, 'java');
    fixture.subscribe('user1');
    for (let passIndex = 0; passIndex < 7; passIndex++, fixture.clock.advance(HOUR)) await fillTagCache(fixture);
    expect(fixture.selectRows("SELECT name FROM tag_names WHERE name LIKE 'alias-%'")).toHaveLength(2800);
  });
});
