// RENAME changes only the schema text, so it is constant-time. An index cannot be renamed, only rebuilt, so the indexes
// of `questions` and `answers` keep their names.
const RENAMES = `
DROP VIEW team_profiles;
DROP TRIGGER history_begun;
DROP TRIGGER history_changed;
DROP TRIGGER history_erased;

ALTER TABLE shelves RENAME TO partitions;
ALTER TABLE history_serials RENAME TO history_sequence;
ALTER TABLE wanted_questions RENAME TO pending_fetches;
ALTER TABLE unmatched RENAME TO matching_queue;
ALTER TABLE weighed RENAME TO scored_questions;
ALTER TABLE holds RENAME TO cooldowns;
ALTER TABLE links RENAME TO subscriptions;
ALTER TABLE changes RENAME TO undo_log;
ALTER TABLE notes RENAME TO dialog_state;
ALTER TABLE turns RENAME TO assignments;
ALTER TABLE named_posts RENAME TO messages_with_mentions;

ALTER TABLE partitions RENAME shelf TO partition_id;
ALTER TABLE questions RENAME shelf TO partition_id;
ALTER TABLE questions RENAME arrived_at TO published_at;
ALTER TABLE answers RENAME shelf TO partition_id;
ALTER TABLE histories RENAME has_asked TO has_fetched_questions;
ALTER TABLE histories RENAME totals_at TO totals_fetched_at;
ALTER TABLE histories RENAME serial TO sequence_number;
ALTER TABLE scored_questions RENAME weighed_at TO scored_at;
ALTER TABLE sites RENAME totals_at TO totals_fetched_at;
ALTER TABLE sites RENAME tried_at TO poll_attempted_at;
ALTER TABLE sites RENAME failure TO poll_error;
ALTER TABLE tag_names RENAME main TO canonical_name;
ALTER TABLE absent_tags RENAME digest TO name_hash;
ALTER TABLE cooldowns RENAME digest TO scope_hash;
ALTER TABLE subscribers RENAME attention TO notification_settings;
ALTER TABLE subscriptions RENAME in_use TO is_active;
ALTER TABLE undo_log RENAME reversal TO inverse_patch;
ALTER TABLE outbox RENAME edits TO original_key;
ALTER TABLE outbox RENAME touched_at TO updated_at;
ALTER TABLE outbox RENAME failures TO failure_count;
ALTER TABLE outbox RENAME unsettled_since TO in_doubt_since;
ALTER TABLE dm_channels RENAME read_up_to TO last_read_message_id;
ALTER TABLE matches RENAME via TO source;
ALTER TABLE matches RENAME hold TO deferral_reason;
ALTER TABLE matches RENAME shown TO displayed_state;
ALTER TABLE matches RENAME loss TO drop_reason;
ALTER TABLE teams RENAME offer_for TO offer_timeout;
ALTER TABLE teams RENAME claim_for TO claim_timeout;
ALTER TABLE teams RENAME dormant_since TO disabled_at;
ALTER TABLE team_members RENAME offers TO accepts_offers;
ALTER TABLE tickets RENAME holder TO assignee_id;
ALTER TABLE tickets RENAME offers_left TO remaining_offer_count;
ALTER TABLE tickets RENAME shown TO content_hash;
ALTER TABLE assignments RENAME shown TO content_hash;

DROP INDEX histories_by_serial;
CREATE INDEX histories_by_sequence_number ON histories (site, sequence_number);
DROP INDEX weighed_by_time;
CREATE INDEX scored_questions_by_time ON scored_questions (scored_at);
DROP INDEX links_by_site;
CREATE INDEX subscriptions_by_site ON subscriptions (site, profile_id);
DROP INDEX links_in_use;
CREATE INDEX subscriptions_active ON subscriptions (site, since) WHERE is_active;
DROP INDEX changes_by_subscriber;
CREATE INDEX undo_log_by_subscriber ON undo_log (subscriber_id);
DROP INDEX matches_waiting;
CREATE INDEX matches_pending ON matches (subscriber_id) WHERE due_at IS NOT NULL;
DROP INDEX tickets_by_holder;
CREATE INDEX tickets_by_assignee ON tickets (assignee_id) WHERE assignee_id IS NOT NULL;
DROP INDEX turns_by_member;
CREATE INDEX assignments_by_member ON assignments (team_id, person_id);
DROP INDEX turns_first;
CREATE INDEX assignments_first_round ON assignments (team_id, id) WHERE round = 1;

CREATE TRIGGER history_inserted AFTER INSERT ON histories BEGIN
  UPDATE history_sequence SET latest = latest + 1;
  UPDATE histories SET sequence_number = (SELECT latest FROM history_sequence)
    WHERE site = new.site AND profile_id = new.profile_id;
END;
CREATE TRIGGER history_updated AFTER UPDATE OF revision, known_since, known_until ON histories
WHEN (new.revision, new.known_since, new.known_until) != (old.revision, old.known_since, old.known_until) BEGIN
  UPDATE history_sequence SET latest = latest + 1;
  UPDATE histories SET sequence_number = (SELECT latest FROM history_sequence)
    WHERE site = new.site AND profile_id = new.profile_id;
END;
CREATE TRIGGER history_deleted AFTER DELETE ON histories BEGIN
  UPDATE history_sequence SET latest = latest + 1, latest_erasure = latest + 1;
END;

CREATE VIEW team_profiles AS
SELECT team_id, person_id, covered.site, coalesce(team_links.profile_id, subscriptions.profile_id) AS profile_id
FROM team_members
  JOIN (SELECT DISTINCT team_id, site FROM team_topics WHERE level = 'follow') AS covered USING (team_id)
  LEFT JOIN team_links USING (team_id, person_id, site)
  LEFT JOIN subscriptions ON subscriber_id = person_id AND subscriptions.site = covered.site
WHERE coalesce(team_links.profile_id, subscriptions.profile_id) IS NOT NULL;
`;

const ADDITIONS = `
ALTER TABLE outbox ADD COLUMN preceding_message_id TEXT;
ALTER TABLE dm_channels ADD COLUMN in_progress_id TEXT;
ALTER TABLE dm_channels ADD COLUMN handled_ids TEXT NOT NULL DEFAULT '[]';
ALTER TABLE teams ADD COLUMN channel_deleted_at INTEGER;
ALTER TABLE team_members ADD COLUMN name TEXT;
ALTER TABLE tickets ADD COLUMN assignee_name TEXT;

CREATE TABLE tag_replacements (
  site TEXT NOT NULL,
  name TEXT NOT NULL,
  replacement TEXT NOT NULL,
  PRIMARY KEY (site, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE erasures (
  salt BLOB NOT NULL,
  person_hash BLOB NOT NULL,
  erasure_count INTEGER NOT NULL,
  PRIMARY KEY (salt, person_hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE erasure_log (
  salt BLOB NOT NULL,
  vacuum_requested_at INTEGER
) STRICT;

CREATE TABLE delivery_blocks (
  destination_id TEXT PRIMARY KEY,
  outbox_key TEXT NOT NULL,
  retry_count INTEGER NOT NULL,
  retry_at INTEGER NOT NULL,
  error TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE servers (
  id TEXT PRIMARY KEY,
  name TEXT,
  status TEXT NOT NULL DEFAULT 'unchecked'
    CHECK (status IN ('unchecked', 'operator-member', 'pending', 'allowed', 'denied')),
  removed_at INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE team_removals (
  team_id INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
  person_hash BLOB NOT NULL,
  person_id TEXT REFERENCES subscribers ON DELETE SET NULL,
  name TEXT,
  removed_at INTEGER NOT NULL,
  UNIQUE (team_id, person_hash)
) STRICT;
CREATE INDEX team_removals_by_person ON team_removals (person_id) WHERE person_id IS NOT NULL;
`;

const DATA_UPDATES = `
INSERT INTO erasure_log VALUES (randomblob(16), NULL);

UPDATE undo_log SET inverse_patch = json_remove(
  json_set(inverse_patch,
    '$.subscriptions', inverse_patch -> '$.links', '$.notificationSettings', inverse_patch -> '$.attention'),
  '$.links', '$.attention');

UPDATE outbox SET preceding_message_id = (
  SELECT max(CAST(sent.message_id AS INTEGER)) FROM outbox AS sent
  WHERE sent.destination_id = outbox.destination_id AND sent.state = 'sent'
    AND sent.in_doubt_since < outbox.in_doubt_since - 600
) WHERE state = 'pending' AND in_doubt_since IS NOT NULL;

-- Format 1 served every server by default, so those with an enabled team stay allowed.
INSERT INTO servers (id, status)
SELECT server_id, iif(max(disabled_at IS NULL), 'allowed', 'unchecked') FROM teams GROUP BY server_id;
-- Set only if the database has Discord users, whose ids are numeric. See Servers.isUpgradePending.
INSERT INTO state SELECT 'servers.upgradePending', 'true'
WHERE EXISTS (SELECT 1 FROM subscribers WHERE id NOT GLOB '*[^0-9]*') OR EXISTS (SELECT 1 FROM teams);
`;

/** Migrates a database from format 1 to format 2. */
export const FORMAT_2 = RENAMES + ADDITIONS + DATA_UPDATES;
