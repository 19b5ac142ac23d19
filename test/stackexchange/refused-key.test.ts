import { expect, test } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { METHODS } from '../../src/stackexchange/methods.ts';
import { pollSites } from '../../src/sync/poll.ts';
import { createSyncFixture, KEYED_ENVIRONMENT } from '../support/sync-fixture.ts';

async function createRefusedKeyFixture(fault) {
  const fixture = await createSyncFixture(KEYED_ENVIRONMENT);
  const { fakeApi } = fixture;
  fixture.subscribe('user1');
  fakeApi.injectFault = () =>
    fakeApi.requests.at(-1).params.key === KEYED_ENVIRONMENT.STACKEXCHANGE_KEY ? fault : undefined;
  const listProblems = () => fixture.selectRows("SELECT value FROM state WHERE key GLOB 'problem.*'");
  return { ...fixture, listProblems };
}

test.each([
  { error: 400, message: "`key` doesn't match a known application" },
  { error: 400, message: 'expired' },
  { error: 401 },
  { error: 402 },
  { error: 403 },
  { error: 405 },
  { error: 406 },
  { status: 401, body: 'Unauthorized' },
])('polls without the key and alerts the operator after %j', async (fault) => {
  const fixture = await createRefusedKeyFixture(fault);
  fixture.fakeApi.postQuestion({ id: 1 });
  expect(await pollSites(fixture)).toEqual([]);
  expect(fixture.drainMatchingQueue()).toEqual([1]);
  expect(fixture.api.quota.getBudget().max).toBe(300);
  expect(fixture.listOperatorMessages()).toEqual([
    expect.stringMatching(/40\d.*expired.*stackapps.com.*STACKEXCHANGE_KEY/),
  ]);
  expect(JSON.stringify(fixture.selectRows('SELECT * FROM state'))).not.toContain('k3y');
});

test('stays within the keyless quota, retries the key hourly, and recovers when it is accepted', async () => {
  const fixture = await createRefusedKeyFixture({ error: 403 });
  const { fakeApi, clock, listProblems } = fixture;
  for (let elapsedSeconds = 0; elapsedSeconds < DAY / 4; elapsedSeconds += MINUTE, clock.advance(MINUTE))
    await pollSites(fixture);
  const keyedCount = fakeApi.requests.filter(({ params }) => params.key).length;
  expect(keyedCount).toBe(6);
  expect(fakeApi.requests.length - keyedCount).toBeLessThanOrEqual(50);
  expect([listProblems().length, fixture.listOperatorMessages().length]).toEqual([1, 1]);

  fakeApi.injectFault = () => undefined;
  clock.advance(HOUR);
  await pollSites(fixture);
  expect([listProblems(), fixture.api.quota.getBudget().max]).toEqual([[], 10_000]);
});

test.each(['new-key', undefined])(
  'clears the refusal immediately when the key changes to %s',
  async (stackExchangeKey) => {
    const fixture = await createRefusedKeyFixture({ error: 402 });
    await pollSites(fixture);
    await pollSites(fixture.createProcessDeps({ stackExchangeKey }), { force: true });
    expect(fixture.fakeApi.requests.at(-1).params.key).toBe(stackExchangeKey);
    expect(fixture.listProblems()).toEqual([]);
  },
);

test.each(['pagesize', 'no tag named api-key'])(
  'keeps the key if the error %j occurs without it too',
  async (message) => {
    const { api, fakeApi } = await createSyncFixture(KEYED_ENVIRONMENT);
    fakeApi.queueFault({ error: 400, message }, { times: 2 });
    const request = { site: 'stackoverflow', priority: 'command' } as const;
    await expect(api.get(METHODS.questions, request)).rejects.toMatchObject({ failure: 'bad-request' });
    await api.get(METHODS.info, request);
    expect(fakeApi.requests.at(-1).params.key).toBe(KEYED_ENVIRONMENT.STACKEXCHANGE_KEY);
  },
);
