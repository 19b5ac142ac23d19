import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['**/*.check.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 1_800_000,
    hookTimeout: 1_800_000,
  },
});
