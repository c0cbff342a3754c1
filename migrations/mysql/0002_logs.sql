-- Each statement must be safe to repeat, and MySQL has no IF EXISTS for columns.
-- Nor can a script SIGNAL, so it stops itself with a mode that does not exist.
SET @kinrelay_guard = 'SET @kinrelay = (
    SELECT IF(count(*) = 0, @@SESSION.sql_mode, ''an older kinrelay runs on this store'')
    FROM kinrelay_names
    WHERE held_until > UNIX_TIMESTAMP(NOW(3)) * 1000
        AND NOT EXISTS (SELECT 1 FROM kinrelay_migrations WHERE version = 2)
)';
PREPARE kinrelay_guard FROM @kinrelay_guard;
EXECUTE kinrelay_guard;
SET SESSION sql_mode = @kinrelay;

-- A 0.1.0 relay needs this column to get or renew a name.
SET @kinrelay = (
    SELECT IF(count(*) = 1, 'ALTER TABLE kinrelay_names CHANGE token ledger_id VARBINARY(32) NOT NULL', 'DO 0')
    FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'kinrelay_names' AND column_name = 'token'
);
PREPARE kinrelay FROM @kinrelay;
EXECUTE kinrelay;

-- One may have got its name just before that.
EXECUTE kinrelay_guard;
SET SESSION sql_mode = @kinrelay;

SET @kinrelay = (
    SELECT IF(count(*) = 0, 'ALTER TABLE kinrelay_receipts ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0', 'DO 0')
    FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = 'kinrelay_receipts' AND column_name = 'epoch'
);
PREPARE kinrelay FROM @kinrelay;
EXECUTE kinrelay;

CREATE TABLE IF NOT EXISTS kinrelay_notes (
    note VARBINARY(2300) PRIMARY KEY,
    noted BIGINT NOT NULL,
    detail BLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS kinrelay_rosters (
    name VARBINARY(255) PRIMARY KEY,
    stamp BIGINT NOT NULL,
    record LONGBLOB NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO kinrelay_migrations VALUES (2);
