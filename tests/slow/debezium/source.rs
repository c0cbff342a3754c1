//! The database that is captured, and what its users do to it.

use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection};

use crate::support::*;

/// The service fails the first attempts at a product with this stock.
pub const UNLUCKY_STOCK: u64 = 13;

/// Products 1 to this are never deleted, and every writer updates them.
const SHARED_PRODUCTS: u64 = 20;

/// Only MySQL can compress transactions. The connector is MySQL's, and would take MariaDB's own
/// version for that of a later MySQL, with statements that MariaDB does not have.
const BINLOG: &str = "server-id = 1
log-bin = binlog
binlog-format = ROW
transaction-isolation = READ-COMMITTED
loose-binlog-transaction-compression = ON
[mariadb]
version = 5.7.19-MariaDB
";

const TABLES: [(&str, &[&str]); 3] = [
    ("category", &["id", "name"]),
    ("product", &["id", "category_id", "stock", "description"]),
    ("mark", &["id", "name"]),
];

pub struct Source {
    pub database: Database,
    last_id: AtomicU64,
    _server: Server,
}

impl Source {
    /// A private server, with rows for a snapshot to find.
    pub async fn start(engine: Engine) -> Self {
        let server = match engine {
            Engine::Postgres => Server::start_with(ServerKind::Postgres, "wal_level = logical\n"),
            _ => Server::start_with(ServerKind::MySql, BINLOG),
        }
        .await;
        let database = Database::create_on(engine, server.url()).await;
        let mut sql = "CREATE TABLE category (id INT PRIMARY KEY, name TEXT NOT NULL);
            CREATE TABLE product (
                id INT PRIMARY KEY, category_id INT NOT NULL, stock INT NOT NULL, description TEXT NOT NULL,
                FOREIGN KEY (category_id) REFERENCES category (id));
            CREATE TABLE mark (id INT PRIMARY KEY, name TEXT NOT NULL);
            INSERT INTO category VALUES (1, 'first');"
            .to_owned();
        if engine == Engine::Postgres {
            // Compressed, a description would fit into its row.
            sql += "ALTER TABLE product ALTER description SET STORAGE EXTERNAL;";
        }
        sql.extend((1..=SHARED_PRODUCTS).map(|id| insert(id, 1)));
        database.execute(&sql).await;
        Self {
            database,
            last_id: AtomicU64::new(1000),
            _server: server,
        }
    }

    fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Adds a row by which a test can tell how far the log has been read.
    pub async fn mark(&self, name: &str) {
        let sql = format!("INSERT INTO mark VALUES ({}, '{name}')", self.new_id());
        self.database.execute(&sql).await;
    }

    pub async fn rows(&self) -> Rows {
        let mut rows = Rows::new();
        for (table, columns) in TABLES {
            let pairs = Vec::from_iter(columns.iter().map(|it| format!("'{it}', {it}"))).join(", ");
            let object = match self.database.engine() {
                Engine::Postgres => format!("json_build_object({pairs})::text"),
                _ => format!("CAST(JSON_OBJECT({pairs}) AS CHAR)"),
            };
            let select = format!("SELECT {object} FROM {table}");
            for row in self.database.texts(&select).await {
                let row: Value = serde_json::from_str(&row).unwrap();
                rows.insert(format!("{table} {}", row["id"]), row);
            }
        }
        rows
    }

    /// Several writers at random, and beside them each hard case on a row that nothing touches again.
    pub async fn work(&self, seed: u64) {
        let writers = (0..3).map(|writer| self.write_at_random(Rng::with_seed(seed * 3 + writer)));
        tokio::join!(
            join_all(writers),
            self.hard_cases(),
            self.wait_for_a_lock("UPDATE product SET stock = 0"),
            self.wait_for_a_lock("DELETE FROM product"),
        );
    }

    async fn write_at_random(&self, mut random: Rng) {
        let mut session = Session::open(&self.database).await;
        let (mut own, mut category) = (Vec::new(), 1);
        for _ in 0..80 {
            let (fresh, stock) = (self.new_id(), random.u64(10..30));
            let shared = random.u64(1..=SHARED_PRODUCTS);
            let place = random.usize(..own.len().max(1));
            let sql = match (random.u8(..10), own.get(place).copied()) {
                (0, _) => {
                    category = fresh;
                    format!("INSERT INTO category VALUES ({fresh}, 'new')")
                }
                (1, _) => update(shared, &format!("stock = {stock}")),
                (2, _) => update(shared, &format!("description = {}", description(fresh))),
                (3, Some(id)) => update(id, &format!("stock = {stock}")),
                (4, Some(id)) => update(id, &format!("category_id = {category}")),
                (5, Some(_)) => delete(own.swap_remove(place)),
                (6, Some(id)) => delete(id) + &insert(id, category),
                (7, Some(id)) => {
                    own[place] = fresh;
                    change_key(id, fresh)
                }
                _ => {
                    own.push(fresh);
                    insert(fresh, category)
                }
            };
            session.execute(&sql).await;
        }
    }

    async fn hard_cases(&self) {
        let [
            reinserted,
            renamed,
            name,
            rewritten,
            toggled,
            orphan,
            category,
        ] = [(); 7].map(|()| self.new_id());
        let toggles = [UNLUCKY_STOCK, 2, UNLUCKY_STOCK, 2, UNLUCKY_STOCK]
            .map(|stock| update(toggled, &format!("stock = {stock}")));
        let mut session = Session::open(&self.database).await;
        for sql in [
            insert(reinserted, 1),
            delete(reinserted),
            insert(reinserted, 1),
            insert(renamed, 1),
            change_key(renamed, name),
            // The only event that has the new description fails, with the next one close behind.
            insert(rewritten, 1),
            update(
                rewritten,
                &format!("stock = {UNLUCKY_STOCK}, description = {}", description(0)),
            ),
            update(rewritten, "stock = 2"),
            // In a compressed transaction, these have one position, and some are alike in all else.
            insert(toggled, 1),
            format!("BEGIN; {} COMMIT", toggles.concat()),
            // The same while it waits for its parent.
            format!("INSERT INTO category VALUES ({category}, 'late')"),
            insert(orphan, category),
            update(orphan, "stock = 2"),
        ] {
            session.execute(&sql).await;
        }
    }

    /// Has `statement` begin a second before another on the same row, and commit after it.
    async fn wait_for_a_lock(&self, statement: &str) {
        let id = self.new_id();
        let statement = format!("{statement} WHERE id = {id}");
        let waiting = match self.database.engine() {
            Engine::Postgres => format!(
                "SELECT COUNT(*) FROM pg_stat_activity \
                 WHERE query = '{statement}' AND query_start < now() - interval '1 second'"
            ),
            _ => format!(
                "SELECT COUNT(*) FROM information_schema.processlist \
                 WHERE info = '{statement}' AND time >= 1"
            ),
        };
        let mut holder = Session::open(&self.database).await;
        holder.execute(&insert(id, 1)).await;
        let lock = format!("BEGIN; SELECT id FROM product WHERE id = {id} FOR UPDATE");
        holder.execute(&lock).await;
        tokio::join!(self.database.execute(&statement), async {
            eventually("a statement has waited for a second", async || {
                self.database.numbers(&waiting).await == [1]
            })
            .await;
            holder.execute(&(update(id, "stock = 9") + "COMMIT")).await;
        });
    }
}

/// Large enough for PostgreSQL to keep it outside its row.
fn description(edition: u64) -> String {
    format!("REPEAT('edition {edition}. ', 300)")
}

fn insert(id: u64, category: u64) -> String {
    format!(
        "INSERT INTO product VALUES ({id}, {category}, 1, {});",
        description(id)
    )
}

fn update(id: u64, assignments: &str) -> String {
    format!("UPDATE product SET {assignments} WHERE id = {id};")
}

fn delete(id: u64) -> String {
    format!("DELETE FROM product WHERE id = {id};")
}

/// Debezium makes a delete and a create of it. The description changes too, or PostgreSQL would leave it
/// out of the create, and no consumer could know it.
fn change_key(id: u64, new: u64) -> String {
    update(
        id,
        &format!("id = {new}, description = {}", description(new)),
    )
}

/// A connection that lasts, and so can hold a lock.
enum Session {
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

impl Session {
    async fn open(database: &Database) -> Self {
        let url = database.url();
        match database.engine() {
            Engine::Postgres => Self::Postgres(PgConnection::connect(url).await.unwrap()),
            _ => Self::MySql(MySqlConnection::connect(url).await.unwrap()),
        }
    }

    async fn execute(&mut self, sql: &str) {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        let result = match self {
            Self::Postgres(connection) => query.execute(connection).await.map(drop),
            Self::MySql(connection) => query.execute(connection).await.map(drop),
        };
        result.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}
