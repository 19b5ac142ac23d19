/** An SQL condition on any row that has a `team_id` column. */
export const IS_TEAM_ENABLED = '(SELECT disabled_at FROM teams WHERE teams.id = team_id) IS NULL';

// Buttons and outbox keys contain team and ticket ids, so AUTOINCREMENT prevents their reuse.
export const TEAMS_SCHEMA = `
CREATE TABLE servers (
  id TEXT PRIMARY KEY,
  name TEXT,
  status TEXT NOT NULL DEFAULT 'unchecked'
    CHECK (status IN ('unchecked', 'operator-member', 'pending', 'allowed', 'denied')),
  -- Set while the bot is not in the server.
  removed_at INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE teams (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  server_id TEXT NOT NULL,
  channel_id TEXT NOT NULL,
  -- Both are in seconds.
  offer_timeout INTEGER NOT NULL,
  claim_timeout INTEGER NOT NULL,
  unreachable_since INTEGER,
  disabled_at INTEGER,
  report_at INTEGER NOT NULL,
  channel_deleted_at INTEGER,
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
  accepts_offers INTEGER NOT NULL,
  name TEXT,
  UNIQUE (team_id, person_id)
) STRICT;
CREATE INDEX team_members_by_person ON team_members (person_id);

-- Users whom a manager has removed. "delete me" clears person_id and name; person_hash still enforces the removal.
CREATE TABLE team_removals (
  team_id INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
  person_hash BLOB NOT NULL,
  person_id TEXT REFERENCES subscribers ON DELETE SET NULL,
  name TEXT,
  removed_at INTEGER NOT NULL,
  UNIQUE (team_id, person_hash)
) STRICT;
CREATE INDEX team_removals_by_person ON team_removals (person_id) WHERE person_id IS NOT NULL;

-- Profiles that members linked for a team. Separate from subscriptions, which would enable personal picks.
CREATE TABLE team_links (
  team_id INTEGER NOT NULL,
  person_id TEXT NOT NULL,
  site TEXT NOT NULL,
  profile_id INTEGER NOT NULL,
  PRIMARY KEY (team_id, person_id, site),
  FOREIGN KEY (team_id, person_id) REFERENCES team_members (team_id, person_id) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX team_links_by_profile ON team_links (site, profile_id);

-- Each member's effective profile on each site that the team covers: the team link, or else the subscription's.
CREATE VIEW team_profiles AS
SELECT team_id, person_id, covered.site, coalesce(team_links.profile_id, subscriptions.profile_id) AS profile_id
FROM team_members
  JOIN (SELECT DISTINCT team_id, site FROM team_topics WHERE level = 'follow') AS covered USING (team_id)
  LEFT JOIN team_links USING (team_id, person_id, site)
  LEFT JOIN subscriptions ON subscriber_id = person_id AND subscriptions.site = covered.site
WHERE coalesce(team_links.profile_id, subscriptions.profile_id) IS NOT NULL;

CREATE TABLE tickets (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  team_id INTEGER NOT NULL REFERENCES teams ON DELETE CASCADE,
  site TEXT NOT NULL,
  question_id INTEGER NOT NULL,
  backlog INTEGER NOT NULL,
  status TEXT NOT NULL,
  -- No cascade: deleting a user who still has assigned tickets must fail, instead of orphaning the tickets.
  assignee_id TEXT REFERENCES subscribers,
  since INTEGER NOT NULL,
  due_at INTEGER,
  reminded INTEGER NOT NULL DEFAULT 0,
  remaining_offer_count INTEGER NOT NULL,
  -- The hash of the ticket's card as last enqueued; null if it has no card.
  content_hash TEXT,
  -- Denormalized, so that a resolved card keeps the name after the assignee leaves the team.
  assignee_name TEXT,
  UNIQUE (site, question_id, team_id)
) STRICT;
CREATE INDEX tickets_by_team ON tickets (team_id, status);
CREATE INDEX tickets_due ON tickets (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tickets_by_assignee ON tickets (assignee_id) WHERE assignee_id IS NOT NULL;

-- One row for each member who was offered a ticket, or claimed it.
CREATE TABLE assignments (
  id INTEGER PRIMARY KEY,
  ticket_id INTEGER NOT NULL REFERENCES tickets ON DELETE CASCADE,
  team_id INTEGER NOT NULL,
  person_id TEXT NOT NULL,
  -- The 1-based number of the offer; null for a claim without an offer.
  round INTEGER,
  offered_at INTEGER,
  claimed_at INTEGER,
  reason TEXT,
  -- The hash of the offer message as last enqueued.
  content_hash TEXT,
  UNIQUE (ticket_id, person_id),
  FOREIGN KEY (team_id, person_id) REFERENCES team_members (team_id, person_id) ON DELETE CASCADE
) STRICT;
CREATE INDEX assignments_by_member ON assignments (team_id, person_id);
CREATE INDEX assignments_first_round ON assignments (team_id, id) WHERE round = 1;

-- The latest content of each card and report that mentions a user, so that an erasure can edit the mention out.
-- Like the Discord message, a row outlives its ticket and its team.
CREATE TABLE messages_with_mentions (
  key TEXT PRIMARY KEY REFERENCES outbox (key) ON DELETE CASCADE,
  message TEXT NOT NULL
) STRICT;
`;
