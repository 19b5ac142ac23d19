import { test } from 'vitest';
import { generateSyntheticPosts } from '../../src/simulation/synthetic/site.ts';
import { runEndToEndFlow } from '../support/end-to-end-flow.ts';

test('an expert subscribes on Discord, receives each expected DM once, and stops them with ignore', async () => {
  await runEndToEndFlow(generateSyntheticPosts({ days: 40, questionsPerDay: 30, experts: 45 }));
}, 180_000);
