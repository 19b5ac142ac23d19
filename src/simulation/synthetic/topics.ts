export const MAX_POPULARITY = 10;

/** A subject area of the synthetic site. Each question is generated from one of its tasks or symptoms. */
export interface Topic {
  /** In descending order of frequency. Every question has the first. */
  tags: readonly string[];
  /** The topic's sampling weight, from 1 to `MAX_POPULARITY`. */
  popularity: number;
  /** Verb phrases that complete "How do I". */
  tasks: readonly string[];
  /** Clauses that complete "What to do when". */
  symptoms: readonly string[];
}

export const TOPICS: readonly Topic[] = [
  {
    tags: ['python', 'pandas', 'dataframe', 'csv'],
    popularity: 8,
    tasks: [
      'merge two dataframes on the nearest timestamp',
      'group by month and keep empty groups',
      'pivot a dataframe with duplicate index values',
      'read a large CSV in chunks',
    ],
    symptoms: [
      'groupby drops rows with NaN keys',
      'read_csv turns ids into floats',
      'assigning to a dataframe column gives SettingWithCopyWarning',
    ],
  },
  {
    tags: ['python', 'python-asyncio', 'concurrency', 'aiohttp'],
    popularity: 3,
    tasks: [
      'cancel the remaining tasks when one coroutine fails',
      'limit concurrent requests with a semaphore',
      'call blocking code from a coroutine',
      'shut an event loop down cleanly',
    ],
    symptoms: [
      'asyncio.gather swallows an exception',
      'the event loop is already running',
      'a task is destroyed while pending',
    ],
  },
  {
    tags: ['python', 'django', 'orm', 'postgresql'],
    popularity: 4,
    tasks: [
      'annotate a queryset with a filtered count',
      'squash migrations that depend on each other',
      'prefetch a nested relation',
      'validate a formset as a whole',
    ],
    symptoms: [
      'a migration locks the whole table',
      'the admin list runs one query per row',
      'a post_save signal fires twice',
    ],
  },
  {
    tags: ['javascript', 'reactjs', 'react-hooks', 'typescript'],
    popularity: 9,
    tasks: [
      'debounce an input inside a custom hook',
      'share state between sibling components',
      'abort a fetch when a component unmounts',
      'keep scroll position between routes',
    ],
    symptoms: [
      'useEffect runs twice on mount',
      'state is stale inside a callback',
      'a context update re-renders every component',
    ],
  },
  {
    tags: ['javascript', 'node.js', 'stream', 'concurrency'],
    popularity: 5,
    tasks: [
      'pipe a stream through a worker thread',
      'respect backpressure when writing a file',
      'parse newline-delimited JSON from a socket',
      'end child processes on exit',
    ],
    symptoms: [
      'the process hangs after the pipeline ends',
      'memory grows while streaming an upload',
      'require of an ES module throws',
    ],
  },
  {
    tags: ['typescript', 'generics', 'type-inference', 'javascript'],
    popularity: 4,
    tasks: [
      'infer a tuple type from rest arguments',
      'narrow a union by a nested property',
      'make one key of a type optional',
      'type a builder that accumulates keys',
    ],
    symptoms: [
      'a conditional type distributes unexpectedly',
      'a literal type widens to string',
      'type instantiation is excessively deep',
    ],
  },
  {
    tags: ['rust', 'lifetimes', 'borrow-checker', 'generics'],
    popularity: 3,
    tasks: [
      'return an iterator that borrows from self',
      'mutate two fields of a struct in a closure',
      'store a reference next to its owner',
      'write a trait with a generic lifetime',
    ],
    symptoms: [
      'a borrowed value does not live long enough',
      'self cannot be borrowed as mutable twice',
      'a closure outlives the current function',
    ],
  },
  {
    tags: ['rust', 'tokio', 'async-await', 'concurrency'],
    popularity: 2,
    tasks: [
      'share a connection between spawned tasks',
      'add a timeout to a select loop',
      'drain a channel before shutdown',
      'hold a lock across an await',
    ],
    symptoms: [
      'a future cannot be sent between threads',
      'block_on panics inside a runtime',
      'a spawned task never wakes',
    ],
  },
  {
    tags: ['sql', 'postgresql', 'indexing', 'query-optimization'],
    popularity: 6,
    tasks: [
      'select the latest row per group',
      'index a jsonb column for containment',
      'upsert rows and return the old values',
      'find gaps in a series of dates',
    ],
    symptoms: ['the planner ignores a partial index', 'two updates deadlock', 'a query slows down after adding LIMIT'],
  },
  {
    tags: ['java', 'spring-boot', 'hibernate', 'orm'],
    popularity: 7,
    tasks: [
      'map a composite key with JPA',
      'override a bean in one integration test',
      'retry a transaction after a conflict',
      'page over a fetch join',
    ],
    symptoms: [
      'a lazy collection fails outside the session',
      '@Transactional has no effect',
      'two beans form a dependency cycle',
    ],
  },
  {
    tags: ['c#', '.net', 'linq', 'async-await'],
    popularity: 6,
    tasks: [
      'left join two lists with LINQ',
      'deserialize polymorphic JSON',
      'resolve a scoped service from a background worker',
      'stream results with IAsyncEnumerable',
    ],
    symptoms: ['a LINQ expression cannot be translated', 'Task.Result deadlocks', 'a DbContext is disposed too early'],
  },
  {
    tags: ['go', 'goroutine', 'channel', 'concurrency'],
    popularity: 3,
    tasks: [
      'stop a worker pool with a context',
      'fan in several channels in order',
      'wrap an error and keep its type',
      'test a ticker without sleeping',
    ],
    symptoms: ['all goroutines are asleep', 'the race detector flags a map', 'an interface holding nil is not nil'],
  },
  {
    tags: ['docker', 'kubernetes', 'nginx', 'networking'],
    popularity: 5,
    tasks: [
      'cache dependencies in a multi-stage build',
      'drain connections during a rolling update',
      'mount one file from a secret',
      'route two hosts through one ingress',
    ],
    symptoms: [
      'a pod restarts with CrashLoopBackOff',
      'a container cannot resolve a service name',
      'files in a volume belong to root',
    ],
  },
  {
    tags: ['ios', 'swift', 'swiftui', 'core-audio'],
    popularity: 4,
    tasks: [
      'animate a list when its data changes',
      'record and play audio at once',
      'pass a binding through a navigation stack',
      'call an actor from a delegate',
    ],
    symptoms: [
      'a view does not update after a state change',
      'audio stops in the background',
      'a sheet is dismissed by itself',
    ],
  },
  {
    tags: ['git', 'git-rebase', 'github-actions', 'bash'],
    popularity: 3,
    tasks: [
      'split a commit in the middle of a branch',
      'run a workflow only when a folder changes',
      'remove a large file from history',
      'list branches that are already merged',
    ],
    symptoms: [
      'a rebase repeats the same conflict',
      'a submodule is always shown as modified',
      'a shallow clone has no tags',
    ],
  },
];

export const CONTEXT_PHRASES = [
  'in production',
  'after upgrading',
  'on a new machine',
  'on Windows',
  'on large inputs',
  'in CI',
  'in a legacy project',
  'under load',
];

export const CLOSING_SENTENCES = [
  'The example in the documentation works, but my version of it does not.',
  'I have cut it down to about twenty lines and it still happens.',
  'My workaround is slow and hard to read, so I suspect there is a better way.',
  'The answers I found are several years old and no longer apply.',
];
