// The most expensive input within each limit, and input that just exceeds it.
import { LIMITS } from '../../src/domain/limits.ts';

export interface BenchmarkInput {
  label: string;
  event: Record<string, unknown>;
  /** The pattern that the reply must match. */
  expected: RegExp;
  isRejected: boolean;
}

const COMMON_WORDS = 'the a to i in is it of and this that with for not but when how my on can'.split(' ');

function generateList<Item>(count: number, createItem: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => createItem(index));
}

function createMessage(text: string, file?: string) {
  const bytes = Buffer.from(file ?? '');
  return { name: 'message', text, attachments: file ? [{ byteCount: bytes.length, read: async () => bytes }] : [] };
}

/** Creates an export in which every rule's first term is `java`, the tag of the followed questions. */
function createExport(ruleCount: number, createTerms: (index: number) => object[], lastRule?: object): string {
  const rules: object[] = generateList(ruleCount, (index) => ({
    level: 'less',
    terms: [{ tag: 'java' }, ...createTerms(index)],
    site: null,
  }));
  return JSON.stringify({ rules: lastRule ? rules.with(-1, lastRule) : rules, active: true });
}

/** Creates distinct phrases of common words, so that an index on the first word cannot exclude them. */
function createPhraseTerms(index: number): object[] {
  return generateList(LIMITS.termsPerRule - 1, (termIndex) => {
    const digits = (index * 4 + termIndex).toString(COMMON_WORDS.length).padStart(19, '0');
    const words = [...digits].toReversed().map((digit) => COMMON_WORDS[Number.parseInt(digit, COMMON_WORDS.length)]);
    return { keyword: words.join(' ').slice(0, 66).trim() };
  });
}

export function createInputs(): BenchmarkInput[] {
  const generateTags = (count: number): string[] => generateList(count, (index) => `tag-${index}`.padEnd(35, 'x'));
  const repeatToLength = (length: number, text: string): string => text.repeat(Math.floor(length / text.length));
  const createAcceptedInput = (label: string, event: BenchmarkInput['event'], expected: RegExp) => ({
    label,
    event,
    expected,
    isRejected: false,
  });
  const createRejectedInput = (label: string, event: BenchmarkInput['event'], expected: RegExp) => ({
    label,
    event,
    expected,
    isRejected: true,
  });
  const createUpload = (file: string) => createMessage('', file);
  const prose = 'not java or less go, ';
  const createWildcardTerms = (index: number) => generateList(4, (termIndex) => ({ tag: `*a*${index}*${termIndex}*` }));
  return [
    createAcceptedInput(
      '10,000 rules of 4 phrases',
      createUpload(createExport(LIMITS.rules, createPhraseTerms)),
      /restored/,
    ),
    createAcceptedInput('one edit of those rules', createMessage('max 7 a day'), /At most 7/),
    createAcceptedInput('their export', createMessage('export'), /Here are/),
    createRejectedInput('one rule more', createMessage('less "one more"'), /limit of 10,000 rules/),
    createAcceptedInput(
      '10,000 rules of 4 wildcards',
      createUpload(createExport(LIMITS.rules, createWildcardTerms)),
      /restored/,
    ),
    createAcceptedInput('undo of that', createMessage('undo'), /Undone/),
    createRejectedInput(
      'an export of 10,001 rules',
      createUpload(createExport(LIMITS.rules + 1, createPhraseTerms)),
      /10,000 rules/,
    ),
    createRejectedInput(
      'its last rule invalid',
      createUpload(createExport(LIMITS.rules, createPhraseTerms, {})),
      /rules\.9999/,
    ),
    createRejectedInput(
      '4 MB of empty objects',
      createUpload(`{"rules":[{"terms":[${repeatToLength(3_990_000, '{},')}{}]}]}`),
      /JSON values/,
    ),
    createRejectedInput('149,000 empty rules', createUpload(`{"rules":[${'{},'.repeat(149_000)}{}]}`), /10,000 rules/),
    createRejectedInput('4 MB of empty strings', createUpload(`{${repeatToLength(3_990_000, '""')}}`), /JSON/),
    createRejectedInput('4,000,001 bytes', createUpload('x'.repeat(LIMITS.attachmentBytes + 1)), /4,000,000 bytes/),
    createAcceptedInput('no rules', createUpload('{"rules":[]}'), /restored/),
    createAcceptedInput(
      '3,900 characters of prose',
      createMessage(repeatToLength(LIMITS.proseCharacters - 100, prose)),
      /go/,
    ),
    createRejectedInput(
      '4,100 characters of prose',
      createMessage(repeatToLength(LIMITS.proseCharacters + 100, prose)),
      /outside a list/,
    ),
    createRejectedInput('59,000 words of prose', createMessage(repeatToLength(206_000, prose)), /outside a list/),
    createRejectedInput(
      '500,000 characters of prose',
      createMessage(repeatToLength(LIMITS.messageCharacters, prose)),
      /60,000 words/,
    ),
    createRejectedInput(
      '500,001 characters',
      createMessage('x'.repeat(LIMITS.messageCharacters + 1)),
      /500,000 characters/,
    ),
    createAcceptedInput('no rules again', createUpload('{"rules":[]}'), /restored/),
    createAcceptedInput(
      '10,000 pasted tags',
      createMessage(`ignore ${generateTags(LIMITS.rules).join(', ')}`),
      /Ignoring/,
    ),
    createRejectedInput(
      '10,001 pasted tags',
      createMessage(`ignore ${generateTags(LIMITS.rules + 1).join(', ')}`),
      /10,000 rules/,
    ),
    createAcceptedInput('10,000 attached tags', createMessage('less', generateTags(LIMITS.rules).join('\n')), /Less/),
    createRejectedInput(
      '10,001 attached tags',
      createMessage('less', generateTags(LIMITS.rules + 1).join('\n')),
      /10,000 rules/,
    ),
    createRejectedInput(
      'a table of 14,000 tags',
      createMessage('less', `TagName,Count\n${generateTags(14_000).join(',1\n')}`),
      /10,000 rules/,
    ),
    createRejectedInput(
      '4 MB of line breaks',
      createMessage('less', '\n'.repeat(LIMITS.attachmentBytes)),
      /60,000 words/,
    ),
    createRejectedInput(
      '10,001 tags in an option',
      { name: 'command', command: 'more', options: { tags: generateTags(LIMITS.rules + 1).join() } },
      /10,000 rules/,
    ),
  ];
}
