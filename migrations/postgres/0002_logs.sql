ALTER TABLE kinrelay_receipts ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;

CREATE TABLE kinrelay_notes (
    note BYTEA PRIMARY KEY,
    noted BIGINT NOT NULL,
    detail BYTEA NOT NULL
);

INSERT INTO kinrelay_migrations VALUES (2);
