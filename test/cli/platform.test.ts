import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory } from '../support/data-directory.ts';

const canIsolateNetwork = spawnSync('unshare', ['-rn', 'true']).status === 0;

test.skipIf(!canIsolateNetwork)('loading a model with a clean environment writes no telemetry file', () => {
  const homeDirectory = createTemporaryDirectory();
  const env = {
    PATH: process.env.PATH,
    HOME: homeDirectory,
    TMPDIR: homeDirectory,
    STACKOWL_HOME: createTemporaryDirectory(),
    STACKEXCHANGE_API_URL: 'http://127.0.0.1:1',
    DISCORD_API_URL: 'http://127.0.0.1:1',
  };
  const command = ['-rn', process.execPath, resolve('src/cli/main.ts'), 'doctor'];
  const { stdout } = spawnSync('unshare', command, { env, cwd: homeDirectory, encoding: 'utf8', timeout: 50_000 });

  expect(stdout).toMatch(/^ok +Models +stackoverflow: .*HaFMRank/m);
  expect(stdout).not.toMatch(/^FAIL +Models/m);
  expect(readdirSync(homeDirectory, { recursive: true })).toEqual([]);
});

test('onnxruntime-node is loaded only by the module that disables its telemetry', () => {
  const loaders = ['src', 'test', 'scripts']
    .flatMap((root) => readdirSync(root, { recursive: true }).map((file) => join(root, file)))
    .filter((file) => file.endsWith('.ts'))
    .filter((file) => /^(?!import type).*['"]onnxruntime-node['"](\)|;)/m.test(readFileSync(file, 'utf8')));
  expect(loaders).toEqual([join('src', 'onnx', 'runtime.ts')]);
});

const overrideProperty = (target, name, value) => `Object.defineProperty(${target},'${name}',{value:${value}});`;
const overrideTarget = (platform, arch) =>
  overrideProperty('process', 'platform', `'${platform}'`) + overrideProperty('process', 'arch', `'${arch}'`);
const overrideLinux = (header) =>
  overrideTarget('linux', 'x64') + overrideProperty('process.report', 'getReport', `()=>({header:${header}})`);

test.each([
  [
    'Node 24',
    overrideProperty('process.versions', 'node', "'24.11.0'"),
    /Node\.js 26 or later is required, and this is 24\.11\.0/,
  ],
  ['an Intel Mac', overrideTarget('darwin', 'x64'), /Apple silicon.* this is darwin on x64/],
  ['Alpine', overrideLinux('{}'), /this is Linux without glibc/],
  ['glibc 2.4', overrideLinux("{glibcVersionRuntime:'2.4'}"), /glibc 2\.34 or later.* this is Linux with glibc 2\.4\./],
])('%s gets a one-line error', async (_, preload, expectedError) => {
  const NODE_OPTIONS = `--import="data:text/javascript,${encodeURIComponent(preload)}"`;
  const { code, stdout, stderr } = await runCli(['demo'], { STACKOWL_HOME: createTemporaryDirectory(), NODE_OPTIONS });
  expect({ code, stdout, lines: stderr.trim().split('\n') }).toEqual({
    code: 1,
    stdout: '',
    lines: [expect.stringMatching(expectedError)],
  });
});
