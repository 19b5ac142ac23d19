import { createRequire } from 'node:module';
import { Command, InvalidArgumentError, Option } from 'commander';
import { UsageError } from '../core/errors.ts';
import { DEFAULT_SITE, parseSite, type Site } from '../domain/site.ts';

const sinceOption = new Option('--since <date>', 'keep only questions asked on or after this date, with their answers');
const tagsOption = new Option('--tags <tags>', 'keep only questions under any of these tags, such as python,pandas');

function createSiteOption(description = 'a short name, domain or URL'): Option {
  return new Option('--site <site>', description).argParser((text): Site => {
    const site = parseSite(text);
    if (!site) throw new InvalidArgumentError('Name a Stack Exchange site, such as physics or serverfault.com.');
    return site;
  });
}

/** Adds the options shared by the commands that read a file of posts. */
function addFileOptions(
  command: Command,
  siteOption = createSiteOption(`a short name, domain or URL (default: from a dump's name, or else ${DEFAULT_SITE})`),
): Command {
  return command
    .addOption(siteOption)
    .option('--encoding <name>', 'of a file that is not UTF-8, such as windows-1252')
    .addOption(new Option('--date-order <order>', 'what comes first in dates like 01/02/2024').choices(['dmy', 'mdy']));
}

/** Declares the commands. Each action imports its module lazily, so that `--help` starts quickly. */
export function createProgram(): Command {
  const program = new Command('stackowl')
    .description('Brings experts the Stack Overflow questions they can answer.')
    .version(createRequire(import.meta.url)('../../package.json').version)
    .showHelpAfterError('Add --help for usage and an example.')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : UsageError.exitCode));

  const addCommand = (usage: string, description: string, example: string): Command =>
    program.command(usage).description(description).addHelpText('after', `\nExample:\n  stackowl ${example}`);

  addCommand('start', 'run the bot: on Discord with DISCORD_TOKEN, or else in this terminal', 'start')
    .option('--once', 'poll now, deliver what is due, and exit')
    .action(async (options) => {
      // Set before the imports, which already grow the heap.
      if (!options.once) (await import('../daemon/memory.ts')).optimizeHeapForSize();
      await (await import('./start.ts')).runStartCommand(options);
    });

  addFileOptions(
    addCommand('demo [file]', 'watch the whole bot work, offline, on a synthetic site or a file of posts', 'demo'),
  ).action(async (file, options) => (await import('./demo/command.ts')).runDemoCommand(file, options));

  addCommand('chat', 'talk to the bot in this terminal, without polling', 'chat < messages.txt').action(async () =>
    (await import('./terminal.ts')).runChatCommand(),
  );

  addFileOptions(
    addCommand(
      'import <file>',
      'load posts from a dump (.7z, directory, Posts.xml), a Data Explorer CSV, or - for standard input',
      'import physics.stackexchange.com.7z',
    ),
  )
    .addOption(sinceOption)
    .addOption(tagsOption)
    .action(async (file, options) => (await import('./import.ts')).runImportCommand(file, options));

  addCommand('train', 'train every model on the stored posts', 'train --site physics')
    .addOption(createSiteOption(`a short name, domain or URL (default: ${DEFAULT_SITE})`))
    .action(async (options) => (await import('./train.ts')).runTrainCommand(options));

  addFileOptions(
    addCommand('rank <file>', "score a file's questions for a list of experts", 'rank new.csv --experts ids.txt'),
    createSiteOption().default(DEFAULT_SITE),
  )
    .requiredOption('--experts <file>', 'user ids, one per line')
    .addOption(new Option('--model <model>', 'what scores').choices(['default', 'hafmrank', 'pmf']).default('default'))
    .action(async (file, options) => (await import('./rank.ts')).runRankCommand(file, options));

  addFileOptions(
    addCommand(
      'evaluate [file]',
      'measure the picks on a file of posts, or on the imported ones',
      'evaluate --site physics --html report.html',
    ),
  )
    .addOption(sinceOption)
    .addOption(tagsOption)
    .addOption(new Option('--replay', 'run the real bot day by day, beside watched tags').conflicts('papers'))
    .option('--papers', 'reproduce the HaFMRank and PMF papers')
    .addOption(new Option('--json', 'print JSON').conflicts('html'))
    .option('--html <file>', 'write one self-contained report with a chart')
    .action(async (file, options) => (await import('./evaluate.ts')).runEvaluateCommand(file, options));

  addCommand('doctor', 'check the token, key, database, models and DMs, and print the invite link', 'doctor').action(
    async () => (await import('./doctor.ts')).runDoctorCommand(),
  );

  addCommand(
    'backup [directory]',
    'copy the database and trained models, even while the bot runs',
    'backup /mnt/backups/monday',
  ).action(async (directory) => (await import('./backup.ts')).runBackupCommand(directory));

  addCommand('restore <directory>', "replace the bot's data with a backup", 'restore /mnt/backups/monday').action(
    async (directory) => (await import('./restore.ts')).runRestoreCommand(directory),
  );

  return program;
}
