//! How the databases' SQL differs. `sql` writes the three forms of [`Bulk`].

/// The cheapest way to give one statement many values.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Bulk {
    /// It is prepared once, and run for each row.
    Prepared,
    /// An array for each column, which is one string to parse and one constant to plan.
    Arrays,
    Lists,
}

#[derive(Debug)]
pub(super) struct Dialect {
    /// In order. The `n`th records version `n + 1` itself.
    pub migrations: &'static [&'static str],
    /// What goes before and after the hexadecimal digits of a bytes literal.
    pub bytes: (&'static str, &'static str),
    pub bulk: Bulk,
    /// Run on each new connection.
    pub session: &'static str,
    pub begin: &'static str,
    /// A transaction is sent on once there is this much of it, as text.
    pub packet: usize,
    /// What ends each such packet and what starts the next, so that a client that freezes or
    /// vanishes between the two does not keep its row locks. PostgreSQL's `begin` sees to that.
    pub between_packets: (&'static str, &'static str),
    /// Goes before queries. With `index`, it keeps a planner that has stale statistics, as it has
    /// for a table that has just filled, from sorting or scanning where an index gives the order.
    pub steer: &'static str,
    /// What goes before and after the name of the index that a query must use.
    pub index: Option<(&'static str, &'static str)>,
    /// Overwrites ledger rows, and breaks `NOT NULL` unless each is at the revision before.
    pub revise: &'static str,
    /// What starts the list of columns to overwrite, where `{}` is the key; and one such column.
    overwrite: (&'static str, &'static str),
    /// Takes a place, a turn, what is awaited, an entry and an id.
    pub update_message: &'static str,
    /// `{}` is any column.
    keep: &'static str,
    /// The database's clock, in milliseconds since 1970.
    pub now: &'static str,
    pub has_history: &'static str,
    /// Gives the number 1 once no other process is migrating.
    pub lock_schema: &'static str,
    pub unlock_schema: &'static str,
}

impl Dialect {
    /// Ends an `INSERT` that leaves existing rows, which have `column`, as they are.
    pub fn or_keep(&self, column: &str) -> String {
        self.keep.replace("{}", column)
    }

    /// Ends an `INSERT` that gives the row with the same `key` its new `columns`.
    pub fn or_overwrite(&self, key: &str, columns: &[&str]) -> String {
        let (start, each) = self.overwrite;
        let columns = Vec::from_iter(columns.iter().map(|column| each.replace("{}", column)));
        start.replace("{}", key) + &columns.join(", ")
    }
}

const ON_CONFLICT_REVISE: &str = " ON CONFLICT (entity) DO UPDATE SET standing = excluded.standing, \
    record = excluded.record, \
    revision = CASE WHEN kinrelay_ledger.revision = excluded.revision - 1 THEN excluded.revision END";

const ON_CONFLICT_OVERWRITE: (&str, &str) =
    (" ON CONFLICT ({}) DO UPDATE SET ", "{} = excluded.{}");

const UPDATE_EACH: &str =
    "UPDATE kinrelay_messages SET place = ?, turn = ?, awaits = ?, entry = ? WHERE id = ?";

pub(super) const SQLITE: Dialect = Dialect {
    migrations: &[
        include_str!("../../migrations/sqlite/0001_initial.sql"),
        include_str!("../../migrations/sqlite/0002_logs.sql"),
    ],
    bytes: ("X'", "'"),
    bulk: Bulk::Prepared,
    // Another connection's commit empties the cache, so only a writer gains from a large one.
    session: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512",
    begin: "PRAGMA cache_size = -3072; BEGIN IMMEDIATE;",
    packet: 2 << 20,
    between_packets: ("", ""),
    steer: "",
    index: Some((" INDEXED BY ", "")),
    revise: ON_CONFLICT_REVISE,
    overwrite: ON_CONFLICT_OVERWRITE,
    update_message: UPDATE_EACH,
    keep: " ON CONFLICT DO NOTHING",
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    has_history: "SELECT count(*) FROM sqlite_master WHERE name = 'kinrelay_migrations'",
    lock_schema: "BEGIN IMMEDIATE; SELECT 1",
    unlock_schema: "COMMIT",
};

/// Nothing is set for the session, which a pooler in transaction mode would not keep.
pub(super) const POSTGRES: Dialect = Dialect {
    migrations: &[
        include_str!("../../migrations/postgres/0001_initial.sql"),
        include_str!("../../migrations/postgres/0002_logs.sql"),
    ],
    bytes: ("E'\\\\x", "'"),
    bulk: Bulk::Arrays,
    session: "",
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; \
        SET LOCAL lock_timeout = '20s'; SET LOCAL idle_in_transaction_session_timeout = '10s'; \
        SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';",
    packet: 256 << 10,
    between_packets: ("", ""),
    steer: "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; \
        SET LOCAL jit = off;",
    index: None,
    revise: ON_CONFLICT_REVISE,
    overwrite: ON_CONFLICT_OVERWRITE,
    // The ANY keeps a planner that has stale statistics from reading the whole table for the join.
    update_message: "UPDATE kinrelay_messages AS stored \
        SET place = given.place, turn = given.turn, awaits = given.awaits, entry = given.entry \
        FROM unnest($1, $2, $3, $4, $5) AS given (place, turn, awaits, entry, id) \
        WHERE stored.id = given.id AND stored.id = ANY ($5)",
    keep: " ON CONFLICT DO NOTHING",
    now: "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
    has_history: "SELECT count(*) FROM pg_tables \
        WHERE tablename = 'kinrelay_migrations' AND schemaname = ANY (current_schemas(false))",
    // The key is "kinrelay" in ASCII.
    lock_schema: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT 1 FROM pg_advisory_xact_lock(7739838872186839417)",
    unlock_schema: "COMMIT",
};

pub(super) const MYSQL: Dialect = Dialect {
    migrations: &[
        include_str!("../../migrations/mysql/0001_initial.sql"),
        include_str!("../../migrations/mysql/0002_logs.sql"),
    ],
    bytes: ("X'", "'"),
    bulk: Bulk::Lists,
    // Strict, or the NULL of a lost race would be stored as 0. Read committed takes no gap locks.
    session: "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1, \
        innodb_lock_wait_timeout = 20; \
        SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    begin: "BEGIN;",
    packet: 256 << 10,
    between_packets: (
        "SET SESSION wait_timeout = 10;",
        "SET SESSION wait_timeout = DEFAULT;",
    ),
    steer: "",
    index: Some((" FORCE INDEX (", ")")),
    revise: " ON DUPLICATE KEY UPDATE standing = VALUES(standing), record = VALUES(record), \
        revision = CASE WHEN revision = VALUES(revision) - 1 THEN VALUES(revision) END",
    overwrite: (" ON DUPLICATE KEY UPDATE ", "{} = VALUES({})"),
    update_message: UPDATE_EACH,
    // INSERT IGNORE would hide other errors too.
    keep: " ON DUPLICATE KEY UPDATE {} = {}",
    now: "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
    has_history: "SELECT count(*) FROM information_schema.tables \
        WHERE table_name = 'kinrelay_migrations' AND table_schema = DATABASE()",
    lock_schema: "SELECT COALESCE(GET_LOCK('kinrelay_migrations', 20), 0)",
    unlock_schema: "DO RELEASE_LOCK('kinrelay_migrations')",
};
