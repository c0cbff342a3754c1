ALTER TABLE kinrelay_receipts ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;

CREATE TABLE kinrelay_notes (
    note BLOB NOT NULL PRIMARY KEY,
    noted INTEGER NOT NULL,
    detail BLOB NOT NULL
) WITHOUT ROWID;

INSERT INTO kinrelay_migrations VALUES (2);
