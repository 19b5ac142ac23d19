import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/core/time.ts';
import { DEFAULT_NOTIFICATION_SETTINGS, PAUSED_UNTIL_RESUMED } from '../../src/domain/notification-settings.ts';
import { formatTerms } from '../../src/domain/rules.ts';
import { formatIntents } from '../nlu/notation.ts';
import { NOON } from '../support/posts.ts';
import { startCommandBot } from './bot.ts';

const toSeconds = (isoTimestamp) => Date.parse(isoTimestamp) / 1000;
const formatRules = ({ rules }) =>
  rules.map(({ level, terms, site }) => `${level} ${formatTerms(terms)}${site ? ` @${site}` : ''}`).join('; ');

describe('the tags option', () => {
  it('parses the names of settings and commands as tags', async () => {
    const bot = await startCommandBot({ tags: ['java', 'pause', 'daily', 'status', 'undo', 'with', 'on'] });
    await bot.sendCommand('ignore', { tags: 'java, pause' });
    await bot.sendCommand('follow', { tags: 'rust, daily' });
    await bot.sendText('/subscribe tags:status undo, with, on');
    expect(formatRules(bot.getSubscriber())).toBe(
      'ignore java; ignore pause; follow rust; follow daily; follow status; follow undo; follow with; follow on',
    );
    expect(await bot.sendCommand('less', { tags: 'weekly digest, max 3 a day' })).toMatch(/no tag weekly/);
    expect(bot.getSubscriber().notificationSettings).toEqual(DEFAULT_NOTIFICATION_SETTINGS);
  });

  it('accepts each documented form', async () => {
    const bot = await startCommandBot();
    bot.fakeApi.postQuestion({ id: 1, tags: ['nginx'] }, 'serverfault');
    for (const [index, [tags, expected]] of [
      ['rust, react*, python with pandas', 'follow rust; follow react*; follow python + pandas'],
      ['"Acme, Cloud" [less] C#', 'follow "acme, cloud"; follow less; follow c#'],
      ['python+pandas; go and php', 'follow python + pandas; follow go; follow php'],
      ['apache kafka, rust go, PWA', 'follow apache-kafka; follow rust; follow go; follow progressive-web-apps'],
      ['nginx on serverfault', 'follow nginx @serverfault'],
      ['https://serverfault.com/questions/tagged/nginx', 'follow nginx @serverfault'],
      ['rust except tokio, serde', 'follow rust; ignore tokio; ignore serde'],
      ['*', 'follow *'],
      ['* on serverfault, react*, *-api', 'follow * @serverfault; follow react*; follow *-api'],
    ].entries()) {
      await bot.sendCommand('follow', { tags }, `user${index}`);
      expect(formatRules(bot.getSubscriber(`user${index}`)), tags).toBe(expected);
    }
    await bot.sendCommand('only', { tags: 'rust' });
    await bot.sendCommand('ignore', { tags: 'php' });
    await bot.sendCommand('only', { tags: 'off' });
    expect(await bot.sendCommand('ignore', { tags: 'go except rust' })).toMatch(/takes no exceptions/);
    expect(formatRules(bot.getSubscriber())).toBe('ignore php');
    await bot.sendCommand('unignore', { tags: 'all' });
    expect(bot.getSubscriber().rules).toEqual([]);
  });
});

describe('an attached tag list', () => {
  it('strips markup, normalizes to NFC, and rejects a table without a TagName column', async () => {
    const bot = await startCommandBot({ tags: ['café'] });
    expect(await bot.sendFile('Count\n1200\n34\n', 'ignore')).toMatch(/has no TagName column/);
    await bot.sendFile('TagName,Count\n**rust**,1\n\x1b[32mgo\x1b[0m,2\n<b>php</b>,3\ncafe\u0301,4\n', 'ignore');
    expect(formatRules(bot.getSubscriber())).toBe('ignore rust; ignore go; ignore php; ignore café');
  });
});

describe('time options', () => {
  it('sets exactly the setting that the option names', async () => {
    const bot = await startCommandBot();
    const quietHours = { from: 22 * 60, to: 7 * 60 };
    for (const [index, [command, options, expected]] of [
      ['pause', {}, { pausedUntil: PAUSED_UNTIL_RESUMED }],
      ['pause', { time: '2027-03-01' }, { pausedUntil: toSeconds('2027-03-01T00:00Z') }],
      ['pause', { time: 'until 1 March 2027 14:00' }, { pausedUntil: toSeconds('2027-03-01T14:00Z') }],
      ['pause', { time: '2027-03-01T14:00+02:00' }, { pausedUntil: toSeconds('2027-03-01T12:00Z') }],
      ['pause', { time: 'for two weeks' }, { pausedUntil: NOON + 14 * DAY }],
      ['pause', { time: 'today' }, { pausedUntil: NOON + 12 * HOUR }],
      ['wait', { time: '1h 30m' }, { unansweredAfter: 90 * MINUTE }],
      ['wait', { time: '0' }, { unansweredAfter: 0 }],
      ['quiet', { when: '10pm to 7am' }, { quietHours }],
      ['quiet', { when: '22:00–07:00, weekends' }, { quietHours, quietDays: [6, 7] }],
      ['quiet', { when: '22-7 Europe/Berlin' }, { quietHours, timeZone: 'Europe/Berlin' }],
      ['quiet', { when: 'mon-wed and friday, tuesday off' }, { quietDays: [1, 3, 5] }],
      [
        'quiet',
        { when: '22-7', zone: 'America/Kentucky/Monticello' },
        { quietHours, timeZone: 'America/Kentucky/Monticello' },
      ],
      ['timezone', { zone: 'etc/gmt+5' }, { timeZone: 'Etc/GMT+5' }],
      ['timezone', { zone: '+05:30' }, { timeZone: 'UTC+5:30' }],
    ].entries()) {
      const reply = await bot.sendCommand(command, options, `user${index}`);
      expect(bot.getSubscriber(`user${index}`)?.notificationSettings, reply).toEqual({
        ...DEFAULT_NOTIFICATION_SETTINGS,
        ...expected,
      });
    }
  });

  it('formats times and durations in the confirmation', async () => {
    const bot = await startCommandBot();
    for (const [zone, zoneLabel] of [
      ['UTC', 'UTC'],
      ['UTC+5:30', 'UTC+5:30'],
      ['Etc/GMT+5', 'GMT-5'],
      ['Europe/Berlin', 'CET'],
    ]) {
      await bot.sendCommand('timezone', { zone }, zone);
      expect(await bot.sendCommand('pause', { time: '2027-03-01' }, zone)).toContain(
        `Paused until Mon 1 Mar 2027, 00:00 ${zoneLabel}.`,
      );
    }
    expect(await bot.sendCommand('wait', { time: '25h 30m' })).toContain('after 1 day, 1 hour, 30 minutes.');
    expect(await bot.sendCommand('quiet', { when: '22:30-07:05, weekends' })).toMatch(
      /from 22:30 to 07:05\.\nQuiet all day on Saturday and Sunday\./,
    );
  });

  it('rejects a value that parses only in part', async () => {
    const bot = await startCommandBot();
    for (const [command, options] of [
      ...[
        '22-7',
        '2027-02-31',
        '01/03/2027',
        '2001-03-01',
        '2 weeks, daily digest',
        '2 days until friday',
        '-3 days',
      ].map((time) => ['pause', { time }]),
      ...['2', '2 hours, pause', '-1 hour', '1,5 hours'].map((time) => ['wait', { time }]),
      ...['2027-03-01', '22-7, pause', '9-12 on sundays', '25-26', '1-2, 3-4'].map((when) => ['quiet', { when }]),
      ['quiet', { when: '22-7', zone: 'Mars/Olympus' }],
      ['timezone', { zone: 'UTC+5:15' }],
    ]) {
      expect(await bot.sendCommand(command, options), JSON.stringify(options)).toMatch(
        /could not read ".*nothing changed/,
      );
    }
    expect(bot.getSubscriber()).toBeUndefined();
  });
});

describe('dates and zones in a sentence', () => {
  it('parses a date after "pause" as the end time', () => {
    const expected = `pause=${(toSeconds('2027-03-01T00:00Z') - NOON) / HOUR}h`;
    for (const text of ['pause 2027-03-01', 'pause until 2027-03-01', 'snooze 1 march 2027', 'quiet until 2027-03-01'])
      expect(formatIntents(text), text).toBe(expected);
    for (const text of ['pause 2027-13-45', 'quiet 2027-03-01', 'pause 2027-03', 'pause 2027-03-01 to 2027-03-08'])
      expect(formatIntents(text), text).toMatch(/^clarification \w+$/);
  });

  it('parses every zone that autocomplete suggests, and rejects partly valid offsets', () => {
    for (const zone of [...Intl.supportedValuesOf('timeZone'), 'Etc/GMT+5', 'Etc/GMT-14', 'UTC+5:45'])
      expect(formatIntents(`timezone ${zone}`)).toBe(`timeZone=${zone}`);
    for (const zone of ['UTC+5:15', 'UTC+5.5', 'UTC+150', 'Etc/GMT+55', 'Europe/Berlin2', 'America/Kentucky/Paris'])
      expect(formatIntents(`timezone ${zone}`), zone).toBe('clarification zone');
  });
});
