-- DDL commits at once here, so each statement can be repeated after an interruption.
-- Keys are VARBINARY, as every text collation folds case or ignores trailing spaces.

CREATE TABLE IF NOT EXISTS kinrelay_names (
    name VARBINARY(255) PRIMARY KEY,
    token VARBINARY(32) NOT NULL,
    holder BLOB NOT NULL,
    held_until BIGINT NOT NULL,
    nudges BIGINT NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS kinrelay_ledger (
    entity VARBINARY(2300) PRIMARY KEY,
    revision BIGINT NOT NULL,
    standing BIGINT NOT NULL,
    record LONGBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS kinrelay_receipts (
    receipt VARBINARY(2300) PRIMARY KEY,
    expires BIGINT NOT NULL,
    INDEX kinrelay_receipts_expires (expires)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS kinrelay_messages (
    id BINARY(16) PRIMARY KEY,
    place VARBINARY(2300) NOT NULL,
    turn BINARY(33) NOT NULL,
    awaits VARBINARY(2300),
    entry LONGBLOB NOT NULL,
    message LONGBLOB NOT NULL,
    INDEX kinrelay_messages_place (place),
    INDEX kinrelay_messages_turn (turn),
    INDEX kinrelay_messages_awaits (awaits, turn)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS kinrelay_parts (
    id BINARY(16) NOT NULL,
    part BIGINT NOT NULL,
    message LONGBLOB NOT NULL,
    PRIMARY KEY (id, part)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS kinrelay_migrations (version BIGINT PRIMARY KEY) ENGINE = InnoDB;
INSERT IGNORE INTO kinrelay_migrations VALUES (1);
