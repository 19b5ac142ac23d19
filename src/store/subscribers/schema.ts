export const SUBSCRIBERS_SCHEMA = `
CREATE TABLE subscribers (
  id TEXT PRIMARY KEY,
  active INTEGER NOT NULL,
  unreachable_since INTEGER,
  -- The value of the state key subscribers.revision when this row last changed.
  revision INTEGER NOT NULL,
  -- Both are JSON.
  notification_settings TEXT NOT NULL,
  rules TEXT NOT NULL
) STRICT;
CREATE INDEX subscribers_by_revision ON subscribers (revision);

CREATE TABLE subscriptions (
  subscriber_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  site TEXT NOT NULL,
  profile_id INTEGER,
  since INTEGER NOT NULL,
  -- Denormalized from subscribers.active, for the partial index below.
  is_active INTEGER NOT NULL,
  UNIQUE (subscriber_id, site)
) STRICT;
CREATE INDEX subscriptions_by_site ON subscriptions (site, profile_id);
CREATE INDEX subscriptions_active ON subscriptions (site, since) WHERE is_active;

CREATE TABLE undo_log (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  subscriber_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  -- JSON: the SubscriberPatch that reverts the change.
  inverse_patch TEXT NOT NULL
) STRICT;
CREATE INDEX undo_log_by_subscriber ON undo_log (subscriber_id);

-- Per-user JSON values, such as the pending action that "yes" confirms. Message text is never stored.
CREATE TABLE dialog_state (
  person_id TEXT NOT NULL,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (person_id, name)
) STRICT, WITHOUT ROWID;

-- Erased users, so that a restore can erase them again. person_hash is the HMAC-SHA-256 of the id, keyed by salt.
CREATE TABLE erasures (
  salt BLOB NOT NULL,
  person_hash BLOB NOT NULL,
  -- A database with a lower count predates the user's latest erasure.
  erasure_count INTEGER NOT NULL,
  PRIMARY KEY (salt, person_hash)
) STRICT, WITHOUT ROWID;

-- A single row.
CREATE TABLE erasure_log (
  -- The salt of new erasures. A restore that may have lost erasures changes it, so it identifies a log without gaps.
  salt BLOB NOT NULL,
  -- The time of the earliest erasure since the last VACUUM.
  vacuum_requested_at INTEGER
) STRICT;
INSERT INTO erasure_log VALUES (randomblob(16), NULL);
`;
