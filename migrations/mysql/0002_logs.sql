-- MySQL has no ADD COLUMN IF NOT EXISTS, and each statement must be safe to repeat.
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

INSERT IGNORE INTO kinrelay_migrations VALUES (2);
