//! Redis, and the locks in it.

use std::time::Duration;

use super::{Mistakes, urls, values};
use crate::lock::{Deployment, KeyTemplate, Settings};
use crate::tls;

const SHORTEST_LEASE: Duration = Duration::from_millis(100);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Replicas")]
pub struct LockFlags {
    /// Share the work with other relays, under locks in this Redis: redis://HOST,
    /// redis+sentinel://HOST,HOST/MASTER or redis+cluster://HOST,HOST (rediss for TLS), or @FILE
    #[arg(long, value_name = "URL")]
    pub redis: Option<String>,

    /// Trust the authorities in this PEM file for rediss://, in place of the system's
    #[arg(long, value_name = "FILE")]
    pub redis_ca: Option<String>,

    /// The Redis key of an entity's lock, to share locks with another consumer
    /// [default: kinrelay:{name}:{kind}:{id}]
    #[arg(long, value_name = "TEMPLATE")]
    pub lock_key: Option<String>,

    /// How long a lock outlives a relay that has crashed
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    pub lock_ttl: String,
}

#[derive(Debug, Clone)]
pub struct Locking {
    /// `--lock-ttl`, which also times a lone relay's hold on its name.
    pub lease: Duration,
    pub redis: Option<Settings>,
}

impl LockFlags {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Locking> {
        let lease = mistakes.check("--lock-ttl", lease(&self.lock_ttl));
        let key = self.lock_key.as_deref().unwrap_or(KeyTemplate::DEFAULT);
        let key = mistakes.check("--lock-key", KeyTemplate::parse(key.trim()));
        let Some(urls) = &self.redis else {
            for (flag, value) in [("--lock-key", self.lock_key), ("--redis-ca", self.redis_ca)] {
                if value.is_some() {
                    mistakes.add(
                        flag,
                        "has no use without --redis; add that, or leave it out",
                    );
                }
            }
            return lease.map(|lease| Locking { lease, redis: None });
        };
        let deployment = urls::servers(urls, "redis").and_then(|urls| Deployment::parse(&urls));
        let mut deployment = mistakes.check("--redis", deployment);
        if let Some(path) = &self.redis_ca {
            let pem = mistakes.check("--redis-ca", tls::authorities_pem(path))?;
            let deployment = deployment.as_mut()?;
            if !deployment.is_tls() {
                mistakes.add("--redis-ca", "redis:// is not encrypted; write rediss://");
            }
            deployment.trust(pem);
        }
        let redis = Some(Settings {
            deployment: deployment?,
            key: key?,
            ttl: lease?,
        });
        lease.map(|lease| Locking { lease, redis })
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    match values::duration(text)? {
        lease if lease >= SHORTEST_LEASE => Ok(lease),
        _ => Err(format!(
            "{text:?} is too short to be renewed in time; give at least {SHORTEST_LEASE:?}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::flags::testing::{checked, parsed};

    fn check(line: &str) -> Result<Locking, String> {
        checked(parsed(line), LockFlags::check)
    }

    #[test]
    fn each_deployment_shows_its_hosts_and_no_password() {
        for (url, shown) in [
            ("rediss://:hunter2@a/3", "Redis at a:6379"),
            (
                "redis+cluster://u:hunter2@a,b:1",
                "the Redis Cluster at a:6379, b:1",
            ),
            (
                "redis+sentinel://:hunter2@a,b:1/main/2?sentinel_password=hunter2",
                "Redis \"main\" of the sentinels at a:26379, b:1",
            ),
        ] {
            let settings = check(&format!("--redis {url}")).unwrap().redis.unwrap();
            assert_eq!(settings.deployment.to_string(), shown);
            assert!(!format!("{settings:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_wrong_url_is_refused_unquoted() {
        for url in [
            "redis://:hunter2@a,b",
            "redis://:hunter2@a/main",
            "redis://a?password=hunter2",
            "rediss://:hunter2@a#insecure",
            "redis+sentinel://:hunter2@a",
            "redis+sentinel://a/main?password=hunter2",
            "redis+cluster://:hunter2@a/1",
            "redis+cluster://a,rediss+cluster://b",
            "http://:hunter2@a",
        ] {
            let told = check(&format!("--redis {url}")).unwrap_err();
            assert!(
                told.contains("--redis:") && !told.contains("hunter2"),
                "{told}"
            );
        }
    }

    #[test]
    fn the_lease_is_known_without_redis() {
        let locking = check("--lock-ttl 3s").unwrap();
        assert_eq!(locking.lease, Duration::from_secs(3));
        assert!(locking.redis.is_none());
        let told = check("--lock-ttl 1ms --lock-key lock:{id}").unwrap_err();
        assert!(told.contains("--lock-ttl:") && told.contains("--lock-key:"));
    }
}
