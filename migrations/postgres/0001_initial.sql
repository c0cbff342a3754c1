CREATE TABLE kinrelay_names (
    name BYTEA PRIMARY KEY,
    token BYTEA NOT NULL,
    holder BYTEA NOT NULL,
    held_until BIGINT NOT NULL,
    nudges BIGINT NOT NULL
);

CREATE TABLE kinrelay_ledger (
    entity BYTEA PRIMARY KEY,
    revision BIGINT NOT NULL,
    standing BIGINT NOT NULL,
    record BYTEA NOT NULL
);

CREATE TABLE kinrelay_receipts (
    receipt BYTEA PRIMARY KEY,
    expires BIGINT NOT NULL
);
CREATE INDEX kinrelay_receipts_expires ON kinrelay_receipts (expires);

CREATE TABLE kinrelay_messages (
    id BYTEA PRIMARY KEY,
    place BYTEA NOT NULL,
    turn BYTEA NOT NULL,
    awaits BYTEA,
    entry BYTEA NOT NULL,
    message BYTEA NOT NULL
);
CREATE INDEX kinrelay_messages_place ON kinrelay_messages (place);
CREATE INDEX kinrelay_messages_turn ON kinrelay_messages (turn);
CREATE INDEX kinrelay_messages_awaits ON kinrelay_messages (awaits, turn) WHERE awaits IS NOT NULL;

CREATE TABLE kinrelay_parts (
    id BYTEA NOT NULL,
    part BIGINT NOT NULL,
    message BYTEA NOT NULL,
    PRIMARY KEY (id, part)
);

CREATE TABLE kinrelay_migrations (version BIGINT PRIMARY KEY);
INSERT INTO kinrelay_migrations VALUES (1);
