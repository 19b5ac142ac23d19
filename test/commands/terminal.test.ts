import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { formatUsage, parseTextCommand } from '../../src/bot/command.ts';
import { TERMINAL_USER_ID } from '../../src/chat/terminal/adapter.ts';
import { renderPlainText } from '../../src/chat/terminal/render.ts';
import { EXAMPLES } from '../../src/commands/help.ts';
import { createBot } from '../../src/daemon/composition-root.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { LEXICON } from '../../src/nlu/lexicon/lexicon.ts';
import { fillTagCache } from '../../src/sync/tag-cache.ts';
import { messageArbitrary } from '../support/messages.ts';
import { NOON } from '../support/posts.ts';
import { createOnlineTerminal, createTerminal } from './terminal.ts';

const GUIDE_TEXT = readFileSync(new URL('../../docs/experts.md', import.meta.url), 'utf8').replace(/ +/g, ' ');

describe('terminal chat', () => {
  it('subscribes a new user while the API is unreachable, and round-trips the export', async () => {
    const { runLines, getExport } = createTerminal();
    expect(await runLines('follow c#', '/ignore php*', '/more tags:rust site:stackoverflow', '/volume cap:4')).toMatch(
      /Welcome/,
    );
    const exportData = await getExport();
    expect(exportData).toMatchObject({
      active: true,
      links: [{ site: 'stackoverflow' }],
      attention: { cap: 4 },
    });
    expect(exportData.tags).toEqual({ 'c#': 'follow', 'php*': 'ignore', rust: 'more' });
    expect(exportData.rules[2]).toEqual({ level: 'more', terms: [{ tag: 'rust' }], site: 'stackoverflow' });

    const otherTerminal = createTerminal();
    await otherTerminal.runLines(await runLines('export'));
    expect(await otherTerminal.getExport()).toEqual(exportData);
    for (const invalidJson of [
      '{"rules": [',
      '{"rules": [{"level": "follow", "terms": []}]}',
      '{"tags": {}, "attention": {"timeZone": "Mars"}}',
      '{}',
    ]) {
      expect(await otherTerminal.runLines(invalidJson)).toMatch(/nothing changed/);
    }
    expect(await otherTerminal.getExport()).toEqual(exportData);
  });

  it('canonicalizes an unverified tag in background sync, and can still undo the rule', async () => {
    const { runLines, getExport, fakeApi, clock, createTerminalServices } = await createOnlineTerminal();
    fakeApi.queueFault({ status: 503 }, { times: 100 });
    expect(await runLines('follow pwa')).toMatch(/not been able to confirm pwa/);
    fakeApi.clearFaults();
    clock.advance(3600);
    await fillTagCache(createTerminalServices());
    expect((await getExport()).tags).toEqual({ 'progressive-web-apps': 'follow' });
    await runLines('undo');
    expect((await getExport()).tags).toEqual({});
  });

  it('confirms low-confidence unverified tags, and applies explicit commands and gazetteer tags directly', async () => {
    const { runLines, getExport } = createTerminal();
    expect(await runLines('I love pizza', 'give me five', 'I hate turtles', 'send me non-java')).toMatch(
      /whether pizza is a tag/,
    );
    expect((await getExport()).active).toBe(false);
    await runLines('follow acme', 'more foo, less bar', 'I love rust', 'I like baz questions', "I'm into qux", 'yes');
    expect((await getExport()).tags).toEqual({
      acme: 'follow',
      foo: 'more',
      bar: 'less',
      rust: 'more',
      baz: 'more',
      qux: 'more',
    });
  });

  it('parses a bare number as a profile id, and confirms it if a profile is already linked', async () => {
    const { runLines, getExport } = await createOnlineTerminal();
    expect(await runLines('42', '7')).toMatch(/as user42.*Is that your user id/s);
    expect((await getExport()).links).toMatchObject([{ profileId: 42 }]);
    await runLines('7', 'yes');
    expect((await getExport()).links).toMatchObject([{ profileId: 7 }]);
  });

  it('parses "more" after find as the next page, and "start" as resubscribe or resume', async () => {
    const { runLines, getExport } = await createOnlineTerminal();
    expect(await runLines('follow rust', 'find rust', 'more')).toMatch(/page 2 of 2/);
    expect(await runLines('find rust', 'ignore rust', '#4')).toMatch(/page 1 of 2.*#4 Next.*no open, unanswered/s);
    await runLines('delete me', 'next', 'stop', 'start', 'pause', 'start');
    expect(await getExport()).toMatchObject({ active: true, attention: { target: 5, pausedUntil: null } });
  });

  it('detects an attached export by content, and rejects a tag list without an action', async () => {
    const { runLines, getExport, settings } = createTerminal();
    const [exportPath, listPath] = ['message.txt', 'list.txt'].map((name) => join(settings.dataDirectory, name));
    writeFileSync(exportPath, '\uFEFF{"tags": {"php": "ignore", "\\"acme\u00A0cloud\\"": "more"}}', 'utf16le');
    writeFileSync(listPath, 'java\nperl');
    expect(await runLines(`attach "${exportPath}" restore`, `attach "${listPath}"`)).toMatch(
      /restored.*Send that file again/s,
    );
    expect((await getExport()).tags).toEqual({ php: 'ignore', '"acme cloud"': 'more' });
  });

  it('reports when a concurrent reader blocks the checkpoint, and removes the erased rows on retry', async () => {
    const { runLines, settings, store } = createTerminal();
    const readSchema = () => store.testConnection.sql('SELECT name, sql FROM sqlite_schema ORDER BY name').all();
    const initialSchema = readSchema();
    const isOnDisk = () =>
      ['', '-wal'].some((suffix) => readFileSync(settings.databaseFile + suffix).includes('acme-secret'));
    await runLines('follow acme-secret');
    const reader = new Sqlite(settings.databaseFile);
    reader.exec('BEGIN; SELECT * FROM subscribers');
    expect(await runLines('delete me', 'yes')).toMatch(/old copies stay on disk/);
    expect(isOnDisk()).toBe(true);
    reader.close();
    expect(await runLines('delete me', 'yes')).toMatch(/erased everything/);
    expect(isOnDisk()).toBe(false);
    expect(readSchema()).toEqual(initialSchema);
  });

  it('activates buttons by number, label or "yes" in a later session', async () => {
    const { runLines, getExport, store } = createTerminal();
    expect(await runLines('follow rust', 'ignore php')).toMatch(/\[#1 Undo\].*\[#2 Undo\]/s);
    await runLines('#1');
    expect((await getExport()).tags).toEqual({ php: 'ignore' });
    expect(await runLines('#99')).toMatch(/No recent button/);
    for (const confirmation of ['yes', 'Delete everything']) {
      await runLines('follow go', 'delete me', 'no', 'yes', 'delete me');
      expect(store.subscribers.count()).toBe(1);
      await runLines(confirmation);
      expect(store.subscribers.count()).toBe(0);
    }
    expect(readFileSync(store.testConnection.db.name, 'latin1').includes(TERMINAL_USER_ID)).toBe(false);
  });

  it('accepts a long script and an attached list, and rejects over-limit input without changing data', async () => {
    const { runLines, runWithInput, getExport, settings } = createTerminal();
    const generateList = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index));
    writeFileSync(join(settings.dataDirectory, 'my tags.txt'), '<php><find>');
    await runLines(
      ...generateList(200, (index) => `follow tag${index}`),
      `attach "${join(settings.dataDirectory, 'my tags.txt')}" ignore`,
    );
    const initialExport = await getExport();
    expect(initialExport.rules).toHaveLength(202);

    expect(await runWithInput(generateList(100, () => 'x'.repeat(65_536)))).toMatch(/limit of 500,000 characters/);
    expect(await runLines(`ignore ${generateList(LIMITS.rules + 1, (index) => `t${index}`)}`)).toMatch(
      /limit of 10,000 rules/,
    );
    expect(await runLines(`ignore ${generateList(501, (index) => `t${index}*`)}`)).toMatch(/limit of 500 wildcard/);
    expect(await runLines('max 9999 a day')).toMatch(/limit of 200 questions/);
    expect(await runLines('wait 3 days')).toMatch(/limit of 48 hours/);
    expect(await runLines('quiet mon-sun')).toMatch(/every day of the week/);
    expect(await getExport()).toEqual(initialExport);
  });

  it('replies to every generated command line without a handler error', async () => {
    const { runLines, logs, createTerminalServices } = await createOnlineTerminal();
    const commands = createBot(createTerminalServices()).commands.flatMap(({ name }) => [name, `/${name}`]);
    const valueArbitrary = fc.constantFrom(
      'rust',
      'site:',
      'tags:',
      '42',
      '0',
      '"',
      '*',
      '{',
      'on physics',
      'https://stackoverflow.com/q/11',
      '22-7',
      '9999 years',
      'constructor',
    );
    const wordsArbitrary = fc.array(
      fc.oneof(valueArbitrary, fc.constantFrom(...LEXICON.keys()), fc.string({ unit: 'grapheme', maxLength: 2 })),
      { maxLength: 4 },
    );
    const samples = await fc.sample(fc.tuple(fc.constantFrom(...commands), wordsArbitrary), { numRuns: 250, seed: 1 });
    const lines = samples.map((tokens) => tokens.flat().join(' '));
    const outputText = await runLines(...lines);
    expect(outputText.split('\n\n').length).toBeGreaterThan(lines.length);
    expect(logs.filter((line) => line.includes('An event handler threw'))).toEqual([]);
  });

  it('strips control characters from all message fields', async () => {
    const message = { cards: [{ title: '\x1b[2J\x9b1m\x07\rtitle\nforged line' }] };
    expect(renderPlainText(message, NOON)).toBe('   [2J 1m  title forged line');
    await fc.assert(
      fc.property(
        messageArbitrary,
        (message) => !/[^\P{Cc}\n]|\p{Bidi_Control}/u.test(renderPlainText(message, NOON, 1)),
      ),
      { numRuns: 30 },
    );
  });
});

describe('help and documented syntax', () => {
  it('fits the help text in an 80×24 terminal', async () => {
    const lines = (await createTerminal().runLines('help')).trim().split('\n');
    expect(lines.reduce((rowCount, line) => rowCount + Math.ceil(line.length / 80), 0)).toBeLessThan(24);
  });

  it('parses a known tag in a slash option as a tag, even if it is also a command word', async () => {
    const { runLines, fakeApi, getExport, createTerminalServices } = await createOnlineTerminal();
    fakeApi.postQuestion({ id: 90, tags: ['notifications', 'pause'] });
    await runLines('follow rust');
    await fillTagCache(createTerminalServices());
    await runLines('/more tags:notifications, pause');
    expect((await getExport()).tags).toEqual({ rust: 'follow', notifications: 'more', pause: 'more' });
  });

  it('parses a command name followed by "please" or punctuation as that command', () => {
    const commands = new Map([['ping', { name: 'ping', description: 'Check that I am awake' }]]);
    const parseCommandName = (text) => parseTextCommand(text, [], commands)?.command;
    expect(['Ping!', 'ping, please.', '/ping pls'].map(parseCommandName)).toEqual(['ping', 'ping', 'ping']);
    expect(['ping?', 'ping me about rust', 'ping.exe'].filter(parseCommandName)).toEqual([]);
  });

  it('restores the previous profile after "Not me"', async () => {
    const { runLines, store } = await createOnlineTerminal();
    expect(await runLines('subscribe 42', 'subscribe 7', 'not me')).toMatch(/replaces user 42.*user 42 again/s);
    expect(store.subscribers.get(TERMINAL_USER_ID)).toMatchObject({ active: true, subscriptions: [{ profileId: 42 }] });
  });

  it('accepts every example in the help text and the guide', async () => {
    const { runLines, fakeApi } = await createOnlineTerminal();
    for (const site of ['serverfault', 'physics']) fakeApi.postQuestion({ id: 1, tags: ['nginx'] }, site);
    const section = GUIDE_TEXT.slice(GUIDE_TEXT.indexOf('## Topics'), GUIDE_TEXT.indexOf('## Questions'));
    const guideExamples = [...section.matchAll(/^\| (`.*?) \|/gm)].flatMap(
      ([, cell]) => cell.match(/(?<=^`|, `)[^`]+/g)!,
    );
    expect(guideExamples.length).toBeGreaterThan(25);
    for (const example of [...guideExamples, ...Object.values(EXAMPLES).flat()]) {
      const message = example
        .replace('PROFILE-LINK', 'stackoverflow.com/users/42')
        .replace('QUESTION-LINK', 'stackoverflow.com/q/11');
      expect(await runLines(message), example).not.toMatch(/changed nothing|I bring you|Try "|found no tag|went wrong/);
    }
  });

  it('documents every command, option and limit', () => {
    const personalCommands = createBot(createTerminal().createTerminalServices()).commands.filter(
      ({ serverOnly, name }) => !serverOnly && !name.startsWith('team'),
    );
    const documentedRows = GUIDE_TEXT.match(/^\| `\/.*/gm);
    expect(documentedRows).toEqual(
      personalCommands.map((command) => `| \`/${formatUsage(command)}\` | ${command.description} |`),
    );
    const documentedLimits = [...GUIDE_TEXT.slice(GUIDE_TEXT.indexOf('## Limits')).matchAll(/\| ([\d,]+) \|$/gm)].map(
      ([, limitText]) => Number(limitText.replaceAll(',', '')),
    );
    const limits = Object.entries(LIMITS).filter(([name]) => !name.startsWith('team'));
    expect(documentedLimits).toEqual(limits.map(([, limit]) => limit));
  });
});
