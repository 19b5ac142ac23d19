/**
 * The released format-1 schema. It keeps its original table and column names, because existing databases have exactly
 * this schema and `format-2.ts` renames them. Never edit it. The current schema is in each group's `schema.ts`.
 */
export const FORMAT_1 = `
CREATE TABLE state (
  key TEXT PRIMARY KEY,
  value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE shelves (shelf INTEGER PRIMARY KEY) STRICT;
INSERT INTO shelves VALUES (0);
CREATE TABLE questions (
  site TEXT NOT NULL,
  id INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  arrived_at INTEGER NOT NULL,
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
  checked_at INTEGER,
  imported INTEGER NOT NULL,
  shelf INTEGER NOT NULL,
  tags TEXT NOT NULL,
  title TEXT NOT NULL,
  body TEXT NOT NULL,
  UNIQUE (site, id)
) STRICT;
CREATE INDEX questions_by_time ON questions (site, created_at);
CREATE INDEX questions_by_owner ON questions (site, shelf, owner_id);
CREATE INDEX questions_from_api ON questions (site, created_at) WHERE NOT imported;
CREATE TABLE answers (
  site TEXT NOT NULL,
  id INTEGER NOT NULL,
  question_id INTEGER NOT NULL,
  owner_id INTEGER,
  created_at INTEGER NOT NULL,
  score INTEGER NOT NULL,
  imported INTEGER NOT NULL,
  shelf INTEGER NOT NULL,
  body TEXT NOT NULL,
  UNIQUE (site, id)
) STRICT;
CREATE INDEX answers_by_owner ON answers (site, shelf, owner_id, created_at);
CREATE INDEX answers_by_question ON answers (site, question_id);
CREATE INDEX answers_from_api ON answers (site, created_at) WHERE NOT imported;
CREATE TABLE coverage (
  site TEXT NOT NULL,
  since INTEGER NOT NULL,
  until INTEGER NOT NULL,
  tags TEXT,
  all_answers INTEGER NOT NULL,
  polled INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE histories (
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  display_name TEXT NOT NULL,
  known_since INTEGER NOT NULL,
  known_until INTEGER NOT NULL,
  revision INTEGER NOT NULL,
  fetched_since INTEGER NOT NULL DEFAULT 0,
  fetched_until INTEGER NOT NULL DEFAULT 0,
  has_asked INTEGER NOT NULL DEFAULT 0,
  totals_at INTEGER NOT NULL DEFAULT 0,
  serial INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (site, profile_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX histories_by_serial ON histories (site, serial);
CREATE TABLE history_serials (latest INTEGER NOT NULL, latest_erasure INTEGER NOT NULL) STRICT;
INSERT INTO history_serials VALUES (0, 0);
CREATE TRIGGER history_begun AFTER INSERT ON histories BEGIN
  UPDATE history_serials SET latest = latest + 1;
  UPDATE histories SET serial = (SELECT latest FROM history_serials)
    WHERE site = new.site AND profile_id = new.profile_id; END;
CREATE TRIGGER history_changed AFTER UPDATE OF revision, known_since, known_until ON histories
  WHEN (new.revision, new.known_since, new.known_until) != (old.revision, old.known_since, old.known_until)
  BEGIN
  UPDATE history_serials SET latest = latest + 1;
  UPDATE histories SET serial = (SELECT latest FROM history_serials)
    WHERE site = new.site AND profile_id = new.profile_id; END;
CREATE TRIGGER history_erased AFTER DELETE ON histories BEGIN
  UPDATE history_serials SET latest = latest + 1, latest_erasure = latest + 1;
END;
CREATE TABLE erased_profiles (
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  PRIMARY KEY (site, profile_id)
) STRICT, WITHOUT ROWID;
CREATE TABLE wanted_questions (
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  question_id INTEGER NOT NULL,
  PRIMARY KEY (site, profile_id, question_id),
  FOREIGN KEY (site, profile_id) REFERENCES histories ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE TABLE unmatched (
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  PRIMARY KEY (site, question_id)
) STRICT, WITHOUT ROWID;
CREATE TABLE sites (
  site TEXT PRIMARY KEY,
  total_questions INTEGER,
  totals_at INTEGER,
  poll_cursor TEXT,
  polled_at INTEGER,
  tried_at INTEGER,
  failure TEXT
) STRICT, WITHOUT ROWID;
CREATE TABLE tags (
  site TEXT NOT NULL,
  name TEXT NOT NULL,
  total INTEGER NOT NULL,
  checked_at INTEGER NOT NULL,
  PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;
CREATE TABLE tag_names (
  site TEXT NOT NULL,
  name TEXT NOT NULL,
  main TEXT NOT NULL,
  PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;
CREATE TABLE absent_tags (
  site TEXT NOT NULL,
  digest BLOB NOT NULL,
  absent_at INTEGER NOT NULL,
  PRIMARY KEY (site, digest)
) STRICT, WITHOUT ROWID;
CREATE TABLE holds (
  digest BLOB PRIMARY KEY,
  until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE subscribers (
  id TEXT PRIMARY KEY,
  active INTEGER NOT NULL,
  unreachable_since INTEGER,
  revision INTEGER NOT NULL,
  attention TEXT NOT NULL,
  rules TEXT NOT NULL
) STRICT;
CREATE INDEX subscribers_by_revision ON subscribers (revision);
CREATE TABLE links (
  subscriber_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  site TEXT NOT NULL,
  profile_id INTEGER,
  since INTEGER NOT NULL,
  in_use INTEGER NOT NULL,
  UNIQUE (subscriber_id, site)
) STRICT;
CREATE INDEX links_by_site ON links (site, profile_id);
CREATE INDEX links_in_use ON links (site, since) WHERE in_use;
CREATE TABLE changes (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  subscriber_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  reversal TEXT NOT NULL
) STRICT;
CREATE INDEX changes_by_subscriber ON changes (subscriber_id);
CREATE TABLE notes (
  person_id TEXT NOT NULL,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (person_id, name)
) STRICT, WITHOUT ROWID;
CREATE TABLE outbox (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL CHECK (kind IN ('send', 'digest', 'edit')),
  destination_kind TEXT NOT NULL CHECK (destination_kind IN ('person', 'channel')),
  destination_id TEXT NOT NULL,
  edits TEXT,
  priority REAL NOT NULL,
  state TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'sent', 'unreachable', 'failed', 'replaced')),
  touched_at INTEGER NOT NULL,
  retry_at INTEGER,
  failures INTEGER NOT NULL DEFAULT 0,
  last_error TEXT,
  unsettled_since INTEGER,
  channel_id TEXT,
  message_id TEXT,
  message TEXT
) STRICT;
CREATE INDEX outbox_queue ON outbox (priority DESC, id) WHERE state = 'pending' AND retry_at IS NULL;
CREATE INDEX outbox_retries ON outbox (retry_at) WHERE retry_at IS NOT NULL;
CREATE INDEX outbox_pending ON outbox (failures) WHERE state = 'pending';
CREATE INDEX outbox_by_destination ON outbox (destination_id, state);
CREATE INDEX outbox_by_original ON outbox (edits) WHERE edits IS NOT NULL;
CREATE TABLE dm_channels (
  person_id TEXT PRIMARY KEY,
  channel_id TEXT NOT NULL,
  read_up_to TEXT NOT NULL,
  active_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE matches (
  subscriber_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  via TEXT NOT NULL,
  score REAL NOT NULL,
  reason TEXT NOT NULL,
  matched_at INTEGER NOT NULL,
  hold TEXT,
  due_at INTEGER,
  sent_at INTEGER,
  message_key TEXT,
  shown TEXT,
  loss TEXT,
  UNIQUE (site, question_id, subscriber_id)
) STRICT;
CREATE INDEX matches_by_subscriber ON matches (subscriber_id, matched_at);
CREATE INDEX matches_sent ON matches (subscriber_id, sent_at) WHERE sent_at IS NOT NULL;
CREATE INDEX matches_waiting ON matches (subscriber_id) WHERE due_at IS NOT NULL;
CREATE INDEX matches_due ON matches (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX matches_by_message ON matches (message_key) WHERE message_key IS NOT NULL;
CREATE TABLE weighed (
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  tags TEXT NOT NULL,
  weighed_at INTEGER NOT NULL,
  PRIMARY KEY (site, question_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX weighed_by_time ON weighed (weighed_at);
CREATE TABLE teams (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  server_id TEXT NOT NULL,
  channel_id TEXT NOT NULL,
  offer_for INTEGER NOT NULL,
  claim_for INTEGER NOT NULL,
  unreachable_since INTEGER,
  dormant_since INTEGER,
  report_at INTEGER NOT NULL,
  UNIQUE (server_id, channel_id)
) STRICT;
CREATE TABLE team_topics (
  team_id INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
  site TEXT NOT NULL,
  level TEXT NOT NULL CHECK (level IN ('follow', 'ignore')),
  terms TEXT NOT NULL,
  since INTEGER NOT NULL
) STRICT;
CREATE INDEX team_topics_by_team ON team_topics (team_id);
CREATE TABLE team_members (
  team_id INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
  person_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  offers INTEGER NOT NULL,
  UNIQUE (team_id, person_id)
) STRICT;
CREATE INDEX team_members_by_person ON team_members (person_id);
CREATE TABLE team_links (
  team_id INTEGER NOT NULL,
  person_id TEXT NOT NULL,
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  PRIMARY KEY (team_id, person_id, site),
  FOREIGN KEY (team_id, person_id) REFERENCES team_members (team_id, person_id) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX team_links_by_profile ON team_links (site, profile_id);
CREATE VIEW team_profiles AS
SELECT team_id, person_id, covered.site, coalesce(given.profile_id, links.profile_id) AS profile_id
FROM team_members
  JOIN (SELECT DISTINCT team_id, site FROM team_topics WHERE level = 'follow') AS covered USING (team_id)
  LEFT JOIN team_links AS given USING (team_id, person_id, site)
  LEFT JOIN links ON subscriber_id = person_id AND links.site = covered.site
WHERE coalesce(given.profile_id, links.profile_id) IS NOT NULL;
CREATE TABLE tickets (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  team_id INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  backlog INTEGER NOT NULL,
  status TEXT NOT NULL,
  holder TEXT REFERENCES subscribers,
  since INTEGER NOT NULL,
  due_at INTEGER,
  reminded INTEGER NOT NULL DEFAULT 0,
  offers_left INTEGER NOT NULL,
  shown TEXT,
  UNIQUE (site, question_id, team_id)
) STRICT;
CREATE INDEX tickets_by_team ON tickets (team_id, status);
CREATE INDEX tickets_by_holder ON tickets (holder) WHERE holder IS NOT NULL;
CREATE INDEX tickets_due ON tickets (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX questions_by_check ON questions (site, checked_at) WHERE checked_at IS NOT NULL;
CREATE TABLE turns (
  id INTEGER PRIMARY KEY,
  ticket_id INTEGER NOT NULL REFERENCES tickets ON DELETE CASCADE,
  team_id INTEGER NOT NULL,
  person_id TEXT NOT NULL,
  round INTEGER,
  offered_at INTEGER,
  claimed_at INTEGER,
  reason TEXT,
  shown TEXT,
  UNIQUE (ticket_id, person_id),
  FOREIGN KEY (team_id, person_id) REFERENCES team_members (team_id, person_id) ON DELETE CASCADE
) STRICT;
CREATE INDEX turns_by_member ON turns (team_id, person_id);
CREATE INDEX turns_first ON turns (team_id, id) WHERE round = 1;
CREATE TABLE named_posts (
  key TEXT PRIMARY KEY REFERENCES outbox (key) ON DELETE CASCADE,
  message TEXT NOT NULL
) STRICT;
`;
