-- A 0.1.0 relay needs this column to get or renew a name.
ALTER TABLE kinrelay_names RENAME COLUMN token TO ledger_id;

ALTER TABLE kinrelay_receipts ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;

CREATE TABLE kinrelay_notes (
    note BLOB NOT NULL PRIMARY KEY,
    noted INTEGER NOT NULL,
    detail BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE kinrelay_rosters (
    name BLOB NOT NULL PRIMARY KEY,
    stamp INTEGER NOT NULL,
    record BLOB NOT NULL
) WITHOUT ROWID;

INSERT INTO kinrelay_migrations VALUES (2);
