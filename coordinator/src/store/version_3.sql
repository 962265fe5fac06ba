ALTER TABLE identities ADD COLUMN key_hash BLOB;
CREATE UNIQUE INDEX identities_by_key ON identities (key_hash);
-- The certificates made so far have no end, so they are given a year in which to be renewed.
ALTER TABLE identities ADD COLUMN undated_until INTEGER;
UPDATE identities SET undated_until = unixepoch('now', '+365 days');
-- The coordinator's home has one identity.
UPDATE identities SET revoked = 1 WHERE token IS NULL AND id < (SELECT max(id) FROM identities WHERE token IS NULL);

CREATE TABLE learnt (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

CREATE TABLE queries (
    id INTEGER PRIMARY KEY,
    identity INTEGER NOT NULL REFERENCES identities,
    detached INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'running',
    began REAL NOT NULL,
    ended REAL,
    -- How many statements are done, and whether the next is taking effect.
    done INTEGER NOT NULL DEFAULT 0,
    writing INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    -- The bytes of its results, for as long as they are kept.
    kept INTEGER,
    why TEXT,
    sql TEXT NOT NULL,
    job TEXT
) STRICT;
CREATE INDEX detached_queries ON queries (id) WHERE detached;
