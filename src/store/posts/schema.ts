const ASSIGN_SEQUENCE_NUMBER = `
  UPDATE history_sequence SET latest = latest + 1;
  UPDATE histories SET sequence_number = (SELECT latest FROM history_sequence)
    WHERE site = new.site AND profile_id = new.profile_id;`;

export const POSTS_SCHEMA = `
-- Posts are imported in time order, which is random order in an owner index, so each commit would rewrite most of that
-- index. The owner indexes are therefore split into partitions of bounded size, which imports fill sequentially.
-- A query by owner must include "partition_id IN partitions". Posts from the API are in partition 0.
CREATE TABLE partitions (partition_id INTEGER PRIMARY KEY) STRICT;
INSERT INTO partitions VALUES (0);

CREATE TABLE questions (
  site TEXT NOT NULL,
  id INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  -- The time of creation on, or migration to, this site.
  published_at INTEGER NOT NULL,
  owner_id INTEGER,
  owner_name TEXT,
  score INTEGER NOT NULL,
  answer_count INTEGER NOT NULL,
  accepted_answer_id INTEGER,
  closed_at INTEGER,
  closed_reason TEXT,
  locked INTEGER NOT NULL,
  deleted INTEGER NOT NULL,
  bounty INTEGER NOT NULL,
  -- When the row was last fetched from the API; null if it was only imported.
  checked_at INTEGER,
  -- 1 if an imported file contains the question. Such rows are never pruned.
  imported INTEGER NOT NULL,
  partition_id INTEGER NOT NULL,
  -- Space-separated.
  tags TEXT NOT NULL,
  title TEXT NOT NULL,
  body TEXT NOT NULL,
  UNIQUE (site, id)
) STRICT;
CREATE INDEX questions_by_time ON questions (site, created_at);
CREATE INDEX questions_by_owner ON questions (site, partition_id, owner_id);
CREATE INDEX questions_from_api ON questions (site, created_at) WHERE NOT imported;
-- Finds recently fetched questions among millions of imported ones.
CREATE INDEX questions_by_check ON questions (site, checked_at) WHERE checked_at IS NOT NULL;

CREATE TABLE answers (
  site TEXT NOT NULL,
  id INTEGER NOT NULL,
  question_id INTEGER NOT NULL,
  owner_id INTEGER,
  created_at INTEGER NOT NULL,
  score INTEGER NOT NULL,
  imported INTEGER NOT NULL,
  partition_id INTEGER NOT NULL,
  body TEXT NOT NULL,
  UNIQUE (site, id)
) STRICT;
CREATE INDEX answers_by_owner ON answers (site, partition_id, owner_id, created_at);
CREATE INDEX answers_by_question ON answers (site, question_id);
CREATE INDEX answers_from_api ON answers (site, created_at) WHERE NOT imported;

-- Periods for which every question of the site is stored or, if tags is set, every question with any of those tags.
CREATE TABLE coverage (
  site TEXT NOT NULL,
  since INTEGER NOT NULL,
  until INTEGER NOT NULL,
  tags TEXT,
  -- 1 if all answers are stored too, as from a dump; 0 if only those of linked profiles are.
  all_answers INTEGER NOT NULL,
  -- 1 if the posts came from the API, in which case pruning shortens the period.
  polled INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The sync state of each profile whose posts are fetched from the API.
CREATE TABLE histories (
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  display_name TEXT NOT NULL,
  -- The period for which all answers and their questions are stored. known_since is 0 once the history is complete.
  known_since INTEGER NOT NULL,
  known_until INTEGER NOT NULL,
  -- Incremented whenever one of the profile's posts is added or deleted.
  revision INTEGER NOT NULL,
  -- The period for which answers were fetched. It is copied to known_* when the profile has no pending_fetches.
  fetched_since INTEGER NOT NULL DEFAULT 0,
  fetched_until INTEGER NOT NULL DEFAULT 0,
  -- 1 once the questions that the profile asked were fetched.
  has_fetched_questions INTEGER NOT NULL DEFAULT 0,
  -- When the question totals of all tags in the history were last up to date.
  totals_fetched_at INTEGER NOT NULL DEFAULT 0,
  -- The value of history_sequence.latest at the last change to revision or known_*.
  sequence_number INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (site, profile_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX histories_by_sequence_number ON histories (site, sequence_number);

-- A single row that numbers the changes to histories, so that a scorer can read them incrementally.
-- An erased history has no tombstone, since that would identify its profile.
CREATE TABLE history_sequence (latest INTEGER NOT NULL, latest_erasure INTEGER NOT NULL) STRICT;
INSERT INTO history_sequence VALUES (0, 0);
CREATE TRIGGER history_inserted AFTER INSERT ON histories BEGIN ${ASSIGN_SEQUENCE_NUMBER} END;
CREATE TRIGGER history_updated AFTER UPDATE OF revision, known_since, known_until ON histories
  WHEN (new.revision, new.known_since, new.known_until) != (old.revision, old.known_since, old.known_until)
  BEGIN ${ASSIGN_SEQUENCE_NUMBER} END;
CREATE TRIGGER history_deleted AFTER DELETE ON histories BEGIN
  UPDATE history_sequence SET latest = latest + 1, latest_erasure = latest + 1;
END;

-- Profiles whose history was erased, and whose fetched posts are still being deleted.
CREATE TABLE erased_profiles (
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  PRIMARY KEY (site, profile_id)
) STRICT, WITHOUT ROWID;

-- Questions that the answers in a history refer to, and that are not fetched yet.
CREATE TABLE pending_fetches (
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  question_id INTEGER NOT NULL,
  PRIMARY KEY (site, profile_id, question_id),
  FOREIGN KEY (site, profile_id) REFERENCES histories ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- New or changed questions that matching has not processed yet.
CREATE TABLE matching_queue (
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  PRIMARY KEY (site, question_id)
) STRICT, WITHOUT ROWID;

-- The tags that a question had when it was scored for picks. It is scored again only if they change.
CREATE TABLE scored_questions (
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  tags TEXT NOT NULL,
  scored_at INTEGER NOT NULL,
  PRIMARY KEY (site, question_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX scored_questions_by_time ON scored_questions (scored_at);

CREATE TABLE sites (
  site TEXT PRIMARY KEY,
  -- The all-time question count, as of totals_fetched_at.
  total_questions INTEGER,
  totals_fetched_at INTEGER,
  -- JSON: the PollCursor of the next poll.
  poll_cursor TEXT,
  -- The time of the last successful poll.
  polled_at INTEGER,
  -- The time of the last poll attempt, and its error message if it failed.
  poll_attempted_at INTEGER,
  poll_error TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE tags (
  site TEXT NOT NULL,
  name TEXT NOT NULL,
  -- The all-time question count, as of checked_at.
  total INTEGER NOT NULL,
  checked_at INTEGER NOT NULL,
  PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE tag_names (
  site TEXT NOT NULL,
  name TEXT NOT NULL,
  -- The target tag if name is a synonym; otherwise equal to name.
  canonical_name TEXT NOT NULL,
  PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;

-- A negative cache of the names for which the API returned no tag.
CREATE TABLE absent_tags (
  site TEXT NOT NULL,
  name_hash BLOB NOT NULL,
  absent_at INTEGER NOT NULL,
  PRIMARY KEY (site, name_hash)
) STRICT, WITHOUT ROWID;

-- Tags that were replaced on a stored question. If the site no longer has the old tag, it was renamed or merged.
CREATE TABLE tag_replacements (
  site TEXT NOT NULL,
  name TEXT NOT NULL,
  replacement TEXT NOT NULL,
  PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;

-- Not-before times: for an API method in backoff, for all requests under a throttle, or for a rate-limited job.
CREATE TABLE cooldowns (
  scope_hash BLOB PRIMARY KEY,
  until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
`;
