export const DELIVERY_SCHEMA = `
CREATE TABLE matches (
  subscriber_id TEXT NOT NULL REFERENCES subscribers ON DELETE CASCADE,
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  source TEXT NOT NULL,
  score REAL NOT NULL,
  reason TEXT NOT NULL,
  matched_at INTEGER NOT NULL,
  deferral_reason TEXT,
  -- The time of the next dispatch attempt; null once the match is sent or dropped.
  due_at INTEGER,
  sent_at INTEGER,
  message_key TEXT,
  -- The question state that the message currently shows.
  displayed_state TEXT,
  drop_reason TEXT,
  UNIQUE (site, question_id, subscriber_id)
) STRICT;
CREATE INDEX matches_by_subscriber ON matches (subscriber_id, matched_at);
CREATE INDEX matches_sent ON matches (subscriber_id, sent_at) WHERE sent_at IS NOT NULL;
CREATE INDEX matches_due ON matches (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX matches_by_message ON matches (message_key) WHERE message_key IS NOT NULL;
CREATE INDEX matches_pending ON matches (subscriber_id) WHERE due_at IS NOT NULL;

CREATE TABLE outbox (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL CHECK (kind IN ('send', 'digest', 'edit')),
  destination_kind TEXT NOT NULL CHECK (destination_kind IN ('person', 'channel')),
  destination_id TEXT NOT NULL,
  -- For an edit, the key of the row whose message it replaces.
  original_key TEXT,
  priority REAL NOT NULL,
  state TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'sent', 'unreachable', 'failed', 'replaced')),
  -- When the row was enqueued or last edited.
  updated_at INTEGER NOT NULL,
  -- Set while a retry is scheduled. Such rows are excluded from outbox_queue, so an outage does not slow dequeuing.
  retry_at INTEGER,
  failure_count INTEGER NOT NULL DEFAULT 0,
  last_error TEXT,
  -- Set before a send begins: from this time on, the message may have been delivered.
  in_doubt_since INTEGER,
  channel_id TEXT,
  message_id TEXT,
  -- JSON, stored only while the row is pending.
  message TEXT,
  -- For a send in doubt: the id of a message that was delivered before the send began. It bounds the search of the
  -- channel's history without reference to the local clock.
  preceding_message_id TEXT
) STRICT;
CREATE INDEX outbox_queue ON outbox (priority DESC, id) WHERE state = 'pending' AND retry_at IS NULL;
CREATE INDEX outbox_retries ON outbox (retry_at) WHERE retry_at IS NOT NULL;
CREATE INDEX outbox_pending ON outbox (failure_count) WHERE state = 'pending';
CREATE INDEX outbox_by_destination ON outbox (destination_id, state);
CREATE INDEX outbox_by_original ON outbox (original_key) WHERE original_key IS NOT NULL;

-- Destinations for which the chat service rejects messages until the operator intervenes.
CREATE TABLE delivery_blocks (
  destination_id TEXT PRIMARY KEY,
  -- The most recently rejected outbox row.
  outbox_key TEXT NOT NULL,
  retry_count INTEGER NOT NULL,
  retry_at INTEGER NOT NULL,
  error TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE dm_channels (
  person_id TEXT PRIMARY KEY,
  channel_id TEXT NOT NULL,
  -- The read cursor: every message from the user up to this Discord id has been handled.
  last_read_message_id TEXT NOT NULL,
  active_at INTEGER NOT NULL,
  -- The message whose handler is running. If it is set at start-up, the process exited during that handler.
  in_progress_id TEXT,
  -- JSON array: the ids after last_read_message_id that were handled while earlier messages could not be fetched.
  handled_ids TEXT NOT NULL DEFAULT '[]'
) STRICT, WITHOUT ROWID;
`;
