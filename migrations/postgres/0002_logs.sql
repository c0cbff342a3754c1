-- One statement, so that it is all or nothing however it is run.
DO $$ BEGIN
    -- A 0.1.0 relay needs this column to get or renew a name.
    ALTER TABLE kinrelay_names RENAME COLUMN token TO ledger_id;

    IF EXISTS (SELECT FROM kinrelay_names WHERE held_until > extract(epoch FROM clock_timestamp()) * 1000) THEN
        RAISE 'an older kinrelay runs on this store';
    END IF;

    ALTER TABLE kinrelay_receipts ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;

    CREATE TABLE kinrelay_notes (
        note BYTEA PRIMARY KEY,
        noted BIGINT NOT NULL,
        detail BYTEA NOT NULL
    );

    CREATE TABLE kinrelay_rosters (
        name BYTEA PRIMARY KEY,
        stamp BIGINT NOT NULL,
        record BYTEA NOT NULL
    );

    INSERT INTO kinrelay_migrations VALUES (2);
END $$;
