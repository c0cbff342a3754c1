CREATE TABLE kinrelay_names (
    name BLOB PRIMARY KEY,
    token BLOB NOT NULL,
    holder BLOB NOT NULL,
    held_until INTEGER NOT NULL,
    nudges INTEGER NOT NULL
) WITHOUT ROWID;

-- Not WITHOUT ROWID, where a search would read through the whole of each long child list it meets.
CREATE TABLE kinrelay_ledger (
    entity BLOB NOT NULL PRIMARY KEY,
    revision INTEGER NOT NULL,
    standing INTEGER NOT NULL,
    record BLOB NOT NULL
);

CREATE TABLE kinrelay_receipts (
    receipt BLOB PRIMARY KEY,
    expires INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX kinrelay_receipts_expires ON kinrelay_receipts (expires);

CREATE TABLE kinrelay_messages (
    id BLOB NOT NULL PRIMARY KEY,
    place BLOB NOT NULL,
    turn BLOB NOT NULL,
    awaits BLOB,
    entry BLOB NOT NULL,
    message BLOB NOT NULL
);
CREATE INDEX kinrelay_messages_place ON kinrelay_messages (place);
CREATE INDEX kinrelay_messages_turn ON kinrelay_messages (turn);
CREATE INDEX kinrelay_messages_awaits ON kinrelay_messages (awaits, turn) WHERE awaits IS NOT NULL;

CREATE TABLE kinrelay_parts (
    id BLOB NOT NULL,
    part INTEGER NOT NULL,
    message BLOB NOT NULL,
    PRIMARY KEY (id, part)
);

CREATE TABLE kinrelay_migrations (version INTEGER PRIMARY KEY);
INSERT INTO kinrelay_migrations VALUES (1);
