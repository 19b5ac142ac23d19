import { describe, expect, it } from 'vitest';
import { MINUTE } from '../../src/core/time.ts';
import { PAUSED_UNTIL_RESUMED } from '../../src/domain/notification-settings.ts';
import { startCommandBot } from './bot.ts';

describe('restoring an edited export', () => {
  it('applies an edit of either "tags" or "rules", and rejects an ambiguous conflict between them', async () => {
    const bot = await startCommandBot();
    await bot.sendText('follow rust, ignore php, more go on stackoverflow');
    const original = await bot.getExport();
    const edited = { ...original, tags: { rust: 'less', go: 'more', pwa: 'follow' } };
    expect(await bot.restoreExport(edited, 'b')).toMatch(/"tags" and "rules" disagree about rust, so nothing changed/);
    expect(bot.getSubscriber('b')).toBeUndefined();

    await bot.restoreExport(edited);
    const restored = await bot.getExport();
    expect(restored.tags).toEqual({ rust: 'less', go: 'more', 'progressive-web-apps': 'follow' });
    expect(restored.rules[0]).toEqual({ level: 'more', terms: [{ tag: 'go' }], site: 'stackoverflow' });

    await bot.restoreExport({ ...restored, rules: restored.rules.slice(0, 1) });
    expect((await bot.getExport()).tags).toEqual({ go: 'more' });
  });

  it('validates tags and settings with the same rules as chat input', async () => {
    const bot = await startCommandBot({ tags: ['machine-learning'] });
    const tags = { 'Machine Learning': 'follow', pyton: 'more', 'go + "a + b"': 'less' };
    expect(await bot.restoreExport({ tags })).toMatch(/no tag pyton. Did you mean python/);
    expect((await bot.getExport()).tags).toEqual({ 'machine-learning': 'follow', 'go + "a + b"': 'less' });

    for (const pausedUntil of [9e15, 1.8e12, 1e300]) {
      await bot.sendText('resume');
      expect(await bot.restoreExport({ rules: [], attention: { pausedUntil } })).toMatch(
        /Paused until you say "resume"/,
      );
      expect(bot.getSubscriber().notificationSettings.pausedUntil).toBe(PAUSED_UNTIL_RESUMED);
    }
    expect(await bot.restoreExport({ rules: [], attention: { cap: 201 } })).toMatch(/limit of 200 questions/);
    expect(await bot.restoreExport({ tags: { 'a\u0000b': 'more' } })).toMatch(/tag: must be one line/);
  });

  it('restores the export of a subscriber whose stored tag has a space', async () => {
    const bot = await startCommandBot();
    const rules = [{ level: 'follow', terms: [{ tag: 'machine learning' }], site: null }];
    await bot.restoreExport({ tags: { 'machine learning': 'follow' }, rules });
    expect((await bot.getExport()).tags).toEqual({ 'machine-learning': 'follow' });
  });

  it('rejects JSON with a comment, and reports the line number', async () => {
    const bot = await startCommandBot();
    expect(await bot.sendFile('{\n "tags": {\n  // mine\n  "go": "follow"}}')).toMatch(/not valid JSON at line 3/);
    bot.clock.advance(MINUTE);
    expect(await bot.sendFile('// mine\n{"tags": {"go": "follow"}}', 'ignore')).toMatch(/not valid JSON at line 1/);
    expect(bot.getSubscriber()).toBeUndefined();
  });
});
