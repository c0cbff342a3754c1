//! The textbook idempotent consumer. For each message: a Redis lock, a look at the ledger, a look
//! at the parent, the POST, a write, and a scan for children. Statements are prepared once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deadpool_redis::redis::aio::MultiplexedConnection;
use deadpool_redis::redis::{self, AsyncConnectionConfig, Script};
use lapin::message::Delivery;
use serde::Deserialize;
use sqlx::{Connection, PgConnection, query, query_as, query_scalar};

use super::{Client, Pool};

const SCHEMA: &str = "
    CREATE TABLE ledger (entity text PRIMARY KEY, version bigint NOT NULL);
    CREATE TABLE orphans (
        entity text, version bigint, parent text NOT NULL, key text NOT NULL, body bytea NOT NULL,
        PRIMARY KEY (entity, version));
    CREATE INDEX ON orphans (parent)";
const UNLOCK: &str = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";

pub struct Recipe {
    client: Arc<Client>,
    databases: Pool<PgConnection>,
    redis: MultiplexedConnection,
    unlock: Script,
}

#[derive(Deserialize)]
struct Fields {
    id: u64,
    version: i64,
    category_id: Option<u64>,
    product_id: Option<u64>,
}

struct Change {
    entity: String,
    version: i64,
    parent: Option<String>,
    key: String,
    body: Vec<u8>,
    parked: bool,
}

impl Change {
    fn read(key: String, body: Vec<u8>, parked: bool) -> Result<Self> {
        let fields: Fields = serde_json::from_slice(&body)?;
        let kind = key.split('.').next().unwrap_or_default();
        let category = fields.category_id.map(|id| format!("category:{id}"));
        Ok(Self {
            entity: format!("{kind}:{}", fields.id),
            version: fields.version,
            parent: category.or(fields.product_id.map(|id| format!("product:{id}"))),
            key,
            body,
            parked,
        })
    }
}

impl Recipe {
    pub(super) async fn connect(postgres: &str, redis: &str, client: Arc<Client>) -> Result<Self> {
        let connect = async || Ok(PgConnection::connect(postgres).await?);
        sqlx::raw_sql(SCHEMA).execute(&mut connect().await?).await?;
        let patient = AsyncConnectionConfig::new().set_response_timeout(None);
        let redis = redis::Client::open(redis)?;
        Ok(Self {
            client,
            databases: Pool::of(connect).await?,
            redis: redis
                .get_multiplexed_async_connection_with_config(&patient)
                .await?,
            unlock: Script::new(UNLOCK),
        })
    }

    pub async fn handle(self: Arc<Self>, delivery: Delivery) -> Result<()> {
        let key = delivery.routing_key.to_string();
        let mut changes = vec![Change::read(key, delivery.data, false)?];
        let (mut database, mut redis) = (self.databases.take().await?, self.redis.clone());
        while let Some(change) = changes.pop() {
            let (lock, token) = (format!("recipe:{}", change.entity), fastrand::u64(..));
            let mut take = redis::cmd("SET");
            take.arg(&lock).arg(token).arg(&["NX", "PX", "30000"]);
            while !take.query_async::<bool>(&mut redis).await? {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            changes.extend(self.apply(change, &mut database).await?);
            let mut unlock = self.unlock.key(&lock);
            unlock.arg(token).invoke_async::<()>(&mut redis).await?;
        }
        self.databases.give_back(database);
        Ok(())
    }

    /// Gives the children that it frees.
    async fn apply(&self, change: Change, database: &mut PgConnection) -> Result<Vec<Change>> {
        if version_of(&change.entity, database).await? >= Some(change.version) {
            return Ok(Vec::new());
        }
        let mut parked = change.parked;
        if let Some(parent) = &change.parent
            && version_of(parent, database).await?.is_none()
        {
            query("INSERT INTO orphans VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING")
                .bind(&change.entity)
                .bind(change.version)
                .bind(parent)
                .bind(&change.key)
                .bind(&change.body)
                .execute(&mut *database)
                .await?;
            parked = true;
            // Without a second look, a parent that arrived meanwhile would strand it.
            if version_of(parent, database).await?.is_none() {
                return Ok(Vec::new());
            }
        }
        self.client.post(&change.key, change.body).await?;
        query(
            "WITH freed AS (DELETE FROM orphans WHERE $3 AND entity = $1 AND version = $2)
             INSERT INTO ledger VALUES ($1, $2) ON CONFLICT (entity) DO UPDATE SET version = $2",
        )
        .bind(&change.entity)
        .bind(change.version)
        .bind(parked)
        .execute(&mut *database)
        .await?;
        let children = query_as("SELECT key, body FROM orphans WHERE parent = $1");
        let children = children.bind(&change.entity).fetch_all(database).await?;
        let read = |(key, body)| Change::read(key, body, true);
        children.into_iter().map(read).collect()
    }
}

async fn version_of(entity: &str, database: &mut PgConnection) -> Result<Option<i64>> {
    let version = query_scalar("SELECT version FROM ledger WHERE entity = $1").bind(entity);
    Ok(version.fetch_optional(database).await?)
}
