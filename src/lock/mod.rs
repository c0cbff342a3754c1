//! Entity locks in Redis.

mod deployment;
mod naming;

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use deadpool_redis::redis::aio::ConnectionLike;
use deadpool_redis::redis::cluster_routing::{Route, SlotAddr};
use deadpool_redis::redis::{Cmd, ErrorKind, RedisResult, RedisWrite, Script, ServerErrorKind};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use deployment::Connection;
pub use deployment::Deployment;
pub use naming::KeyTemplate;

use crate::message::{Digest, Key};

/// KEYS: the locks to release, then those to take. ARGV: how many are to be released, the lease in
/// milliseconds, and then the token of each lock, or one for all. Returns a letter that says
/// whether a lock to release was missing, and then one for each lock to take.
/// MGET reads a key of another type as nil, where GET fails.
const SOURCE: &str = "
local releases, lease = tonumber(ARGV[1]), ARGV[2]
local function token(i) return ARGV[i + 2] or ARGV[3] end
local answer = {'-'}

-- In slices, as unpack takes a few thousand values at most.
for first = 1, releases, 1000 do
  local ours = {}
  local holders = redis.call('MGET', unpack(KEYS, first, math.min(first + 999, releases)))
  for i = 1, #holders do
    if holders[i] == token(first + i - 1) then ours[#ours + 1] = KEYS[first + i - 1] end
  end
  if #ours < #holders then answer[1] = 'M' end
  if #ours > 0 then redis.call('DEL', unpack(ours)) end
end

for i = releases + 1, #KEYS do
  local grant = 'B'
  if redis.call('SET', KEYS[i], token(i), 'NX', 'PX', lease) then
    grant = 'T'
  elseif redis.call('MGET', KEYS[i])[1] == token(i) then
    redis.call('PEXPIRE', KEYS[i], lease)
    grant = 'R'
  end
  answer[i - releases + 1] = grant
end
return table.concat(answer)
";
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Settings {
    pub deployment: Deployment,
    pub key: KeyTemplate,
    pub ttl: Duration,
}

impl Settings {
    /// The `--lock-key` template, which relays of one name must share.
    pub fn template(&self) -> &str {
        self.key.as_str()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    /// It was free, and is now ours.
    Taken,
    /// It was ours already, and its lease starts again.
    Renewed,
    /// Someone else holds it.
    Busy,
}

#[derive(Debug)]
pub struct Exchange {
    /// For each lock to take, in order.
    pub grants: Vec<Grant>,
    /// A lock to release was no longer ours.
    pub missed: bool,
}

/// The request may have taken effect all the same.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RedisAway(String);

/// Connects on first use, and again after an error.
pub struct Locks {
    settings: Settings,
    name: String,
    /// The start of every token of this process.
    owner: String,
    connection: Option<Connection>,
}

/// A Redis key and the value that marks it as ours.
#[derive(Debug, Clone, Copy)]
struct Lock<'a> {
    key: &'a str,
    token: &'a str,
}

/// What one run of the script does.
#[derive(Default)]
struct Batch<'a> {
    release: Vec<Lock<'a>>,
    take: Vec<Lock<'a>>,
}

impl Locks {
    pub fn new(settings: Settings, name: &str) -> Self {
        Self {
            settings,
            name: name.to_owned(),
            owner: format!("{:016x}:", fastrand::u64(..)),
            connection: None,
        }
    }

    /// In one round trip, frees those of `release` that are ours, then takes or renews `take`.
    pub async fn exchange(&mut self, release: &[Key], take: &[Key]) -> Result<Exchange, RedisAway> {
        let count = release.len() + take.len();
        let mut text = String::with_capacity(count * 96);
        let may_collide = self.settings.key.may_collide();
        let mut spans = Vec::with_capacity(count);
        for key in release.iter().chain(take) {
            let start = text.len();
            self.settings.key.write(&self.name, key, &mut text);
            let middle = text.len();
            // With the entity in the token, two that share a Redis key contend here too.
            text.extend([
                self.owner.as_str(),
                if may_collide { key.as_str() } else { "" },
            ]);
            spans.push((start..middle, middle..text.len()));
        }
        let mut locks = spans.into_iter().map(|(key, token)| Lock {
            key: &text[key],
            token: &text[token],
        });
        let release = locks.by_ref().take(release.len()).collect();
        let take = locks.collect();
        self.run(Batch { release, take }).await
    }

    /// Takes or renews this name's claim to use the store `ledger`, for one lease.
    /// `Busy` means that a relay of this name uses another store.
    pub async fn claim(&mut self, ledger: &str) -> Result<Grant, RedisAway> {
        let lock = Lock {
            key: &naming::claim(&self.name),
            token: &Digest::of(&[ledger.as_bytes()]).to_string(),
        };
        let (release, take) = (Vec::new(), vec![lock]);
        Ok(self.run(Batch { release, take }).await?.grants[0])
    }

    /// Whether any relay has made this name's claim here.
    pub async fn is_claimed(&mut self) -> Result<bool, RedisAway> {
        let (key, token) = (naming::claim(&self.name), fastrand::u128(..).to_string());
        let lock = || {
            vec![Lock {
                key: &key,
                token: &token,
            }]
        };
        let probe = self
            .run(Batch {
                release: Vec::new(),
                take: lock(),
            })
            .await?;
        self.run(Batch {
            release: lock(),
            take: Vec::new(),
        })
        .await?;
        Ok(probe.grants == [Grant::Busy])
    }

    /// Keeps the connection only if all went well: after a failover it may lead to a replica.
    async fn run(&mut self, batch: Batch<'_>) -> Result<Exchange, RedisAway> {
        let Settings {
            deployment, ttl, ..
        } = &self.settings;
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => within(CONNECT_DEADLINE, deployment.connect())
                .await
                .map_err(|cause| RedisAway(format!("cannot connect to {deployment}: {cause}")))?,
        };
        let running = async {
            match &mut connection {
                Connection::Server(server) => batch.run(*ttl, server).await,
                Connection::Cluster(cluster) => batch.run_by_slot(*ttl, cluster).await,
            }
        };
        // Short enough to try again within a lease.
        let deadline = (*ttl / 4).clamp(Duration::from_secs(1), CONNECT_DEADLINE);
        let exchange = within(deadline, running).await;
        let exchange =
            exchange.map_err(|cause| RedisAway(format!("{deployment} failed: {cause}")))?;
        self.connection = Some(connection);
        Ok(exchange)
    }
}

async fn within<T>(
    deadline: Duration,
    call: impl Future<Output = RedisResult<T>>,
) -> Result<T, String> {
    match timeout(deadline, call).await {
        Ok(result) => result.map_err(|error| error.to_string().replace(char::is_control, " ")),
        Err(_) => Err(format!("no answer in {deadline:?}")),
    }
}

impl Batch<'_> {
    async fn run(&self, ttl: Duration, redis: &mut impl ConnectionLike) -> RedisResult<Exchange> {
        let by_hash = self.command("EVALSHA", SCRIPT.get_hash(), ttl);
        let letters: Vec<u8> = match by_hash.query_async(redis).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                self.command("EVAL", SOURCE, ttl).query_async(redis).await?
            }
            answer => answer?,
        };
        if letters.len() != 1 + self.take.len() {
            return Err((
                ErrorKind::UnexpectedReturnType,
                "too few or too many grants",
            )
                .into());
        }
        let grant = |letter: &u8| match letter {
            b'T' => Grant::Taken,
            b'R' => Grant::Renewed,
            _ => Grant::Busy,
        };
        Ok(Exchange {
            grants: letters[1..].iter().map(grant).collect(),
            missed: letters[0] == b'M',
        })
    }

    /// A cluster runs a script only on keys of one slot. All the runs are in flight together.
    async fn run_by_slot(
        &self,
        ttl: Duration,
        cluster: &(impl ConnectionLike + Clone),
    ) -> RedisResult<Exchange> {
        let slot = |lock: &Lock| Route::with_key(lock.key, SlotAddr::Master);
        let mut slots: HashMap<Route, (Batch, Vec<usize>)> = HashMap::new();
        for lock in &self.release {
            slots.entry(slot(lock)).or_default().0.release.push(*lock);
        }
        for (position, lock) in self.take.iter().enumerate() {
            let (batch, positions) = slots.entry(slot(lock)).or_default();
            batch.take.push(*lock);
            positions.push(position);
        }
        let mut runs = Vec::with_capacity(slots.len());
        for (batch, positions) in slots.values() {
            let mut cluster = cluster.clone();
            runs.push(async move { batch.run(ttl, &mut cluster).await.map(|g| (positions, g)) });
        }
        let (mut grants, mut missed) = (vec![Grant::Busy; self.take.len()], false);
        for (positions, part) in try_join_all(runs).await? {
            missed |= part.missed;
            for (&position, grant) in positions.iter().zip(part.grants) {
                grants[position] = grant;
            }
        }
        Ok(Exchange { grants, missed })
    }

    fn command(&self, verb: &str, script: &str, ttl: Duration) -> Cmd {
        let locks = || self.release.iter().chain(&self.take);
        let count = self.release.len() + self.take.len();
        let bytes: usize = locks().map(|lock| lock.key.len() + lock.token.len()).sum();
        let mut command = Cmd::with_capacity(2 * count + 5, bytes + script.len() + 64);
        command.arg(verb).arg(script).arg(count);
        locks().for_each(|lock| command.write_arg(lock.key.as_bytes()));
        command.arg(self.release.len()).arg(ttl.as_millis() as u64);
        let alike = locks()
            .zip(locks().skip(1))
            .all(|(a, b)| a.token == b.token);
        let tokens = locks().take(if alike { 1 } else { count });
        tokens.for_each(|lock| command.write_arg(lock.token.as_bytes()));
        command
    }
}
