import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { DAY, HOUR, ManualClock, MINUTE } from '../../src/core/time.ts';
import { createBot, createServices } from '../../src/daemon/composition-root.ts';
import { createDiscordAdapter } from '../../src/daemon/discord.ts';
import { runPipeline } from '../../src/daemon/pipeline.ts';
import { vacuumIfDue } from '../../src/daemon/vacuum.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { formatTerms } from '../../src/domain/rules.ts';
import { openDataDirectory } from '../support/data-directory.ts';
import { connectAdapter, createSnowflake, startFakeDiscord, waitUntil } from '../support/discord.ts';
import { NOON } from '../support/posts.ts';
import { startFakeStackExchange } from '../support/stack-exchange.ts';
import { populateFakeSite } from './site.ts';

const [USER_1, USER_2, SERVER_ID] = [1, 2, 3].map(createSnowflake);
const PROFILE_URL = 'https://stackoverflow.com/users/42/user42';

async function startDiscordBot() {
  const clock = new ManualClock(NOON);
  const [discord, fakeApi] = await Promise.all([startFakeDiscord(clock), startFakeStackExchange(clock)]);
  populateFakeSite(fakeApi);
  const dataDirectory = openDataDirectory({
    ...discord.environment,
    STACKEXCHANGE_API_URL: fakeApi.url,
    STACKEXCHANGE_KEY: 'test-key',
    STACKOWL_LOG_LEVEL: 'debug',
  });
  let chat: ReturnType<typeof createDiscordAdapter>;
  let services: ReturnType<typeof createServices>;
  async function restartBot() {
    await chat?.disconnect();
    chat = createDiscordAdapter({ ...dataDirectory, clock });
    services = createServices({ ...dataDirectory, clock, chat });
    await connectAdapter(chat, createBot(services));
  }
  await restartBot();

  const getSubscriber = (personId = USER_1) => dataDirectory.store.subscribers.get(personId)!;
  return {
    ...dataDirectory,
    clock,
    discord,
    fakeApi,
    restartBot,
    getSubscriber,
    listRules: (personId = USER_1) =>
      getSubscriber(personId).rules.map(({ level, terms }) => `${level} ${formatTerms(terms)}`),
    sendDm: (text, uploads = []) => discord.sendDm(USER_1, text, uploads),
    /** Sends a user's first DM, waits for the welcome DM, and resolves to the reply. */
    async sendFirstDm(text, personId = USER_1) {
      const reply = await discord.sendDm(personId, text);
      await discord.waitForDm(personId, /^Welcome/);
      return reply;
    },
    /** Posts a question, runs the pipeline, and resolves to the latest DM. */
    async deliverQuestion(fields, site = 'stackoverflow') {
      clock.advance(MINUTE);
      fakeApi.postQuestion(fields, site);
      clock.advance(2 * MINUTE);
      await runPipeline(services);
      return discord.listDms(USER_1).at(-1)!;
    },
  };
}

const listLabels = (message) => message.buttons.map(({ label }) => label);
const listTitles = (message) => message.body.embeds.map(({ title }) => title);

describe('subscribe', () => {
  it('replies to a profile URL with top tags and three questions, and "Not me" unlinks the profile', async () => {
    const { discord, sendFirstDm, getSubscriber, store } = await startDiscordBot();
    const reply = await sendFirstDm(`hi! this is me: ${PROFILE_URL}`);
    expect(reply.text).toMatch(/as \[user42\].*\nFrom your 8 answers, your topics are .*rust/);
    expect(listTitles(reply)).toHaveLength(3);
    expect(getSubscriber().subscriptions).toEqual([{ site: 'stackoverflow', profileId: 42, since: NOON }]);

    expect((await discord.pressButton(USER_1, reply, 'Not me')).text).toMatch(/not linked any more/);
    expect(getSubscriber()).toMatchObject({ active: false, subscriptions: [] });
    expect(store.histories.get('stackoverflow', 42)).toBeUndefined();
  });

  it('suggests tags for a profile with few answers, and rejects an unknown user or site', async () => {
    const { discord, listRules, getSubscriber } = await startDiscordBot();
    expect((await discord.runSlashCommand(USER_1, 'subscribe', { profile: '999' })).text).toMatch(/no such user/);
    expect((await discord.runSlashCommand(USER_1, 'subscribe', { profile: '7', site: 'nowhere' })).text).toMatch(
      /no site called/,
    );
    expect(getSubscriber()).toBeUndefined();
    const reply = await discord.runSlashCommand(USER_1, 'subscribe', { profile: '7' });
    await discord.pressButton(USER_1, reply, 'Follow rust');
    expect(listRules()).toEqual(['follow rust']);
  });

  it('distinguishes equal ids on different sites, lists the sites of a network profile, and unlinks a site', async () => {
    const { discord, fakeApi, sendFirstDm, sendDm, getSubscriber, deliverQuestion } = await startDiscordBot();
    for (const site of ['serverfault', 'mathoverflow.net']) fakeApi.getSite(site).users.set(42, `user42 of ${site}`);
    await sendFirstDm('https://serverfault.com/users/42');
    const sitePrompt = await sendDm('https://stackexchange.com/users/42/user42');
    expect((await discord.pressButton(USER_1, sitePrompt, /^mathoverflow/)).text).toContain(
      'user42 of mathoverflow.net',
    );
    await sendDm('follow "proof"');
    for (const site of ['serverfault', 'mathoverflow.net']) {
      expect(listTitles(await deliverQuestion({ id: 123, title: `A proof on ${site}` }, site))).toEqual([
        `A proof on ${site}`,
      ]);
    }
    await discord.pressButton(USER_1, await sendDm('unlink'), 'Unlink Server Fault');
    expect(getSubscriber().subscriptions.map(({ site }) => site)).toEqual(['mathoverflow.net']);
  });

  it('preserves rules after unsubscribe, and resets the start time on resubscription', async () => {
    const { clock, discord, sendFirstDm, sendDm, getSubscriber, listRules } = await startDiscordBot();
    await sendFirstDm('follow go');
    await discord.runSlashCommand(USER_1, 'unsubscribe');
    expect((await sendDm('less php')).text).toMatch(/not subscribed/);
    expect(getSubscriber().active).toBe(false);
    clock.advance(DAY);
    await sendDm('subscribe');
    expect(getSubscriber()).toMatchObject({ active: true, subscriptions: [{ since: NOON + DAY }] });
    expect(listRules()).toEqual(['follow go', 'less php']);
  });

  it('sends ephemeral instructions to a user whose DMs are closed, and retries on each command', async () => {
    const { discord, getSubscriber, listRules } = await startDiscordBot();
    const channel = discord.addServerChannel(SERVER_ID);
    const collectResponses = async (command, options = {}) => {
      const { responses } = discord.startInteraction(
        USER_1,
        2,
        discord.buildCommandData(command, options, { channel }),
        { channel },
      );
      await waitUntil(() => responses.some(({ text }) => /Privacy Settings/.test(text)));
      return responses;
    };
    discord.state.errorCodes.set(USER_1, 50_007);
    const allResponses = [
      ...(await collectResponses('subscribe', { tags: 'go' })),
      ...(await collectResponses('status')),
    ];
    expect(allResponses.map(({ ephemeralRecipientId }) => ephemeralRecipientId)).toEqual(
      allResponses.map(() => USER_1),
    );
    expect(getSubscriber().unreachableSince).toBe(NOON);
    expect(listRules()).toEqual(['follow go']);

    discord.state.errorCodes.delete(USER_1);
    await collectResponses('stats');
    expect(getSubscriber().unreachableSince).toBeNull();
    expect(discord.listDms(USER_1).map(({ text }) => text)).toEqual(['My direct messages reach you again.']);
  });

  it('defers the interaction within 3 s while the API is slow, and preserves a concurrent edit', async () => {
    const { discord, fakeApi, sendFirstDm, getSubscriber, store, listRules } = await startDiscordBot();
    await sendFirstDm('follow go');
    const apiResponse = Promise.withResolvers();
    fakeApi.queueFault({ after: apiResponse.promise }, { method: '/users/{ids}' });
    const interaction = discord.startInteraction(
      USER_1,
      2,
      discord.buildCommandData('subscribe', { profile: PROFILE_URL }),
    );
    expect(await waitUntil(() => interaction.callback)).toMatchObject({ type: 5 });
    expect(interaction.callback!.after).toBeLessThan(3000);
    expect((await discord.runSlashCommand(USER_2, 'help')).text).toMatch(/I bring you/);
    store.subscribers.save({
      ...getSubscriber(),
      notificationSettings: { ...getSubscriber().notificationSettings, cap: 3 },
    });
    apiResponse.resolve();
    expect((await waitUntil(() => interaction.responses[0])).text).toMatch(/user42/);
    expect(getSubscriber()).toMatchObject({ notificationSettings: { cap: 3 }, subscriptions: [{ profileId: 42 }] });
    expect(listRules()).toEqual(['follow go']);
  });
});

describe('editing preferences', () => {
  it('resolves synonyms and multi-word tags, and undoes one message per undo', async () => {
    const { sendFirstDm, sendDm, listRules, restartBot, deliverQuestion } = await startDiscordBot();
    const reply = await sendFirstDm('Follow PWA and apache kafka, less less');
    expect(reply.text).toContain('`pwa` is a synonym of `progressive-web-apps`');
    expect(listRules()).toEqual(['follow progressive-web-apps', 'follow apache-kafka', 'less less']);
    expect(listTitles(await deliverQuestion({ id: 50, tags: ['progressive-web-apps'] }))).toEqual(['Question 50']);

    await restartBot();
    await sendDm('stop sending apache-kafka, only python with pandas');
    expect(listRules()).toEqual([
      'follow progressive-web-apps',
      'ignore apache-kafka',
      'less less',
      'only python + pandas',
    ]);
    expect((await sendDm('thanks, nice weather today!')).text).toMatch(/changed nothing/);
    await sendDm('undo');
    expect(listRules().sort()).toEqual(['follow apache-kafka', 'follow progressive-web-apps', 'less less']);
  });

  it('applies an unknown tag or its suggestion only after confirmation', async () => {
    const { discord, sendFirstDm, sendDm, listRules } = await startDiscordBot();
    await sendFirstDm('follow go');
    expect((await sendDm('more pyton')).text).toMatch(/no tag `pyton`. Did you mean `python`/);
    expect(listRules()).toEqual(['follow go']);
    await sendDm('yes');
    await discord.pressButton(
      USER_1,
      await discord.runSlashCommand(USER_1, 'follow', { tags: 'acme-cli' }),
      'Follow anyway',
    );
    expect(listLabels(await sendDm('regex'))).toEqual(['Follow regex', 'More regex', 'Less regex', 'Ignore regex']);
    expect((await sendDm('ignore php and gimmie rust')).text).toMatch(/changed nothing about `rust`/);
    expect(listRules()).toEqual(['follow go', 'more python', 'follow acme-cli', 'ignore php']);
    expect(await discord.requestAutocomplete(USER_1, 'follow', 'tags', 'rust, pw')).toEqual([
      'rust, progressive-web-apps',
    ]);
    expect(await discord.requestAutocomplete(USER_1, 'unignore', 'tags', '')).toEqual(['php']);
  });

  it('accepts 4,000 attached tags, and restores them from an export', async () => {
    const { discord, fakeApi, sendFirstDm, sendDm, getSubscriber } = await startDiscordBot();
    await sendFirstDm('follow go, quiet 22-7 Europe/Berlin');
    const tags = ['this', 'undo', ...Array.from({ length: 3998 }, (_, index) => `tag-${index}`)];
    const initialRequestCount = fakeApi.requests.length;
    await sendDm('ignore these', [{ name: 'tags.txt', content: tags.join('\n') }]);
    expect(getSubscriber().rules).toHaveLength(4001);
    expect(fakeApi.requests.length - initialRequestCount).toBeLessThan(12);

    const [file] = (await discord.runSlashCommand(USER_1, 'export')).files;
    expect(JSON.parse(file.content).tags).toMatchObject({ go: 'follow', this: 'ignore' });
    await discord.sendDm(USER_2, '', [file]);
    expect(getSubscriber(USER_2)).toEqual({ ...getSubscriber(), id: USER_2 });
  });

  it('sets equal notification settings from slash commands and free text, and prompts for the time zone', async () => {
    const { discord, sendFirstDm, sendDm, getSubscriber } = await startDiscordBot();
    await Promise.all([sendFirstDm('follow go'), sendFirstDm('follow go', USER_2)]);
    expect((await sendDm('no messages between 10pm and 7am')).text).toMatch(/What is your time zone/);
    for (const text of [
      'Berlin',
      'about 4 a day, max 6',
      'weekly digest',
      'only if still unanswered after 2 hours',
      'pause for a week',
    ])
      await sendDm(text);
    await discord.runSlashCommand(USER_2, 'quiet', { when: '22:00-07:00', zone: 'Europe/Berlin' });
    await discord.runSlashCommand(USER_2, 'volume', { target: 4, cap: 6 });
    await discord.runSlashCommand(USER_2, 'delivery', { mode: 'weekly' });
    await discord.runSlashCommand(USER_2, 'wait', { time: '2 hours' });
    await discord.runSlashCommand(USER_2, 'pause', { time: '1 week' });
    expect(getSubscriber(USER_2).notificationSettings).toEqual(getSubscriber().notificationSettings);
    expect(getSubscriber().notificationSettings).toMatchObject({
      timeZone: 'Europe/Berlin',
      quietHours: { from: 1320, to: 420 },
      target: 4,
      cap: 6,
      delivery: 'weekly',
      unansweredAfter: 2 * HOUR,
      pausedUntil: NOON + 7 * DAY,
    });
    await discord.runSlashCommand(USER_2, 'resume');
    expect(getSubscriber(USER_2).notificationSettings.pausedUntil).toBeNull();
  });

  it('handles question buttons after a restart, with undo, and rejects other users', async () => {
    const { clock, discord, sendFirstDm, deliverQuestion, restartBot, listRules, getSubscriber } =
      await startDiscordBot();
    await Promise.all([sendFirstDm('follow rust'), sendFirstDm('follow go', USER_2)]);
    const question = await deliverQuestion({ id: 50, tags: ['rust', 'python', 'pandas'] });
    await restartBot();

    const moreReply = await discord.pressButton(USER_1, question, 'More like this');
    expect(moreReply.text).toMatch(/More `pandas`.*\n`pandas` is the question's most specific tag/);
    for (const [message, label] of [
      [question, 'Less like this'],
      [question, 'Snooze'],
      [question, 'Why'],
      [moreReply, 'Undo'],
    ]) {
      expect((await discord.pressButton(USER_2, message, label)).text).toMatch(/belongs to someone else/);
    }
    expect([listRules(), listRules(USER_2)]).toEqual([['follow rust', 'more pandas'], ['follow go']]);

    expect((await discord.pressButton(USER_1, question, 'Why')).text).toMatch(/I sent it .* you follow `rust`/);
    await discord.pressButton(USER_1, question, 'Snooze');
    await discord.pressButton(USER_1, moreReply, 'Undo');
    expect(listRules()).toEqual(['follow rust']);
    expect(getSubscriber().notificationSettings.pausedUntil).toBe(clock.now() + DAY);
    expect((await discord.pressButton(USER_1, moreReply, 'Undo')).text).toMatch(/already undone/);
    expect(listLabels(await discord.pressButton(USER_1, question, 'Less like this'))).toEqual([
      'Undo',
      'Unfollow rust',
      'Ignore pandas',
    ]);
    expect(listRules()).toEqual(['follow rust', 'less pandas']);
  });

  it('escapes markup and mentions in display names and keywords', async () => {
    const { fakeApi, sendFirstDm, sendDm } = await startDiscordBot();
    fakeApi
      .getSite('stackoverflow')
      .users.set(7, `@everyone **x** [a](https://b.example) \u202e${'long '.repeat(2000)}`);
    const replies = [
      await sendFirstDm('subscribe 7'),
      await sendDm('follow "@everyone `x` [a](b) שלום"'),
      await sendDm('status'),
    ];
    for (const { body } of replies) {
      expect(body.allowed_mentions).toEqual({ parse: [] });
      expect(JSON.stringify(body)).not.toMatch(/\u202e|\*\*x\*\*|\]\(https:\/\/b/);
    }
    expect((await sendDm(`follow "${'x'.repeat(10_000)}"`)).text).toMatch(/limit of 100 characters/);
  });
});

describe('queries, erasure and limits', () => {
  it('paginates find results, explains questions with why, and counts answers in stats', async () => {
    const { clock, discord, fakeApi, sendFirstDm, sendDm, deliverQuestion, store } = await startDiscordBot();
    await sendFirstDm(`${PROFILE_URL}, follow go, ignore php`);
    const listReply = await discord.runSlashCommand(USER_1, 'find', { tag: 'rust' });
    const [firstText, firstPage] = [listReply.text, listTitles(listReply)];
    const nextPage = await discord.pressButton(USER_1, listReply, 'Next');
    expect([...firstPage, ...listTitles(nextPage)].sort()).toEqual(
      [11, 12, 13, 14, 15, 16, 17].map((id) => `Question ${id}`),
    );
    expect(firstText + nextPage.text).toContain('+50 bounty');
    expect(listLabels(nextPage)).toEqual(['Previous']);

    await deliverQuestion({ id: 50, tags: ['go'] });
    expect((await sendDm('why https://stackoverflow.com/questions/20/a-title')).text).toMatch(/you ignore `php`/);
    expect((await sendDm('why?')).text).toMatch(/Question 50\nI sent it/);
    expect((await sendDm('why 999')).text).toMatch(/no such question/);
    expect((await sendDm('status')).text).toMatch(
      new RegExp(`Sent today: 1 of at most 10.*Last good poll <t:${clock.now()}`, 's'),
    );
    store.posts.saveAnswer('stackoverflow', fakeApi.postAnswer({ id: 150, questionId: 50, ownerId: 42 }));
    expect((await sendDm('stats')).text).toMatch(/1 question sent \(1 followed\); you answered 1/);
  });

  it('erases a user from the database file and WAL after confirmation, and never stores message text', async () => {
    const { clock, discord, sendFirstDm, sendDm, deliverQuestion, getSubscriber, settings, store, logger, logs } =
      await startDiscordBot();
    const readDatabaseFiles = () =>
      ['', '-wal'].map((suffix) => readFileSync(settings.databaseFile + suffix, 'latin1')).join();
    await Promise.all([sendFirstDm(`${PROFILE_URL}, follow rust and "zebrafish"`), sendFirstDm('follow go', USER_2)]);
    await deliverQuestion({ id: 50, tags: ['rust'] });
    await sendDm('my password is hunter2');
    // B-tree page splits leave stale copies of rows, which DELETE does not overwrite.
    for (let index = 10; index < 400; index += 1)
      store.subscribers.save({ ...getSubscriber(), id: createSnowflake(index), subscriptions: [], rules: [] });
    expect(readDatabaseFiles() + logs.join()).not.toContain('hunter2');

    await sendDm('delete me');
    await sendDm('status');
    await sendDm('yes');
    const prompt = await discord.runSlashCommand(USER_1, 'delete me');
    await discord.pressButton(USER_2, prompt, 'Delete everything');
    expect(readDatabaseFiles()).toContain(USER_1);
    expect((await discord.pressButton(USER_1, prompt, 'Delete everything')).text).toMatch(/erased everything/);
    await sendDm('help');
    await vacuumIfDue({ settings, store, clock, logger }, { force: true });
    for (const erasedValue of [USER_1, 'zebrafish'])
      expect(readDatabaseFiles().includes(erasedValue), erasedValue).toBe(false);
    expect(store.histories.countAnswers('stackoverflow', 42)).toBe(0);
    expect(getSubscriber(USER_2).subscriptions).toHaveLength(1);
  });

  it('rejects an oversized file, and rate-limits only the sender who exceeds the request count', async () => {
    const { clock, discord, sendDm } = await startDiscordBot();
    const oversizedFile = { name: 'tags.txt', content: 'x'.repeat(LIMITS.attachmentBytes + 1) };
    expect((await sendDm('ignore', [oversizedFile])).text).toMatch(/limit of 4,000,000 bytes/);
    const responses = Array.from({ length: LIMITS.commandsPerMinute }, () => discord.runSlashCommand(USER_1, 'stats'));
    expect((await Promise.all(responses)).filter(({ text }) => /commands a minute/.test(text))).toHaveLength(1);
    expect((await discord.runSlashCommand(USER_2, 'stats')).text).toMatch(/Last 7 days/);
    clock.advance(MINUTE);
    expect((await sendDm('stats')).text).toMatch(/Last 7 days/);
  });
});
