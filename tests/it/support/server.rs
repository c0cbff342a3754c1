//! The servers that all tests share, and private ones for tests that stop or configure theirs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/server");

pub fn amqp_url() -> String {
    shared("TEST_AMQP")
}

pub fn redis_url() -> String {
    shared("TEST_REDIS")
}

pub fn postgres_url() -> String {
    shared("TEST_POSTGRES")
}

pub fn mysql_url() -> String {
    shared("TEST_MYSQL")
}

fn shared(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!(
            "{variable} is not set: run `make test`, or `tests/servers/with-servers -- cargo test`"
        )
    })
}

#[derive(Clone, Copy, Debug)]
pub enum ServerKind {
    RabbitMq,
    Redis,
    Sentinel,
    Postgres,
    MySql,
    PgBouncer,
}

/// A server of one test's own. Its port and data outlast a stop.
pub struct Server {
    kind: ServerKind,
    folder: TempDir,
    url: String,
}

impl Server {
    pub async fn start(kind: ServerKind) -> Self {
        Self::start_with(kind, "").await
    }

    /// `settings` are further lines of the server's own configuration file.
    pub async fn start_with(kind: ServerKind, settings: &str) -> Self {
        let mut server = Self::prepare(kind);
        server.write("extra.conf", settings);
        server.resume().await;
        server
    }

    /// A server that has not started yet, so that files can be written for it first.
    pub fn prepare(kind: ServerKind) -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            kind,
            folder,
            url: String::new(),
        }
    }

    /// Writes a private file, such as `extra.conf`, `port` or a key, and returns its path.
    pub fn write(&self, name: &str, content: &str) -> String {
        let path = self.folder().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        path.display().to_string()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn port(&self) -> u16 {
        url::Url::parse(&self.url).unwrap().port().unwrap()
    }

    /// Starts a server that is prepared, stopped or killed.
    pub async fn resume(&mut self) {
        let kind = format!("{:?}", self.kind).to_lowercase();
        self.url = self.script(&["start", &kind], &[]).await;
    }

    pub async fn stop(&self) {
        self.script(&["stop"], &[]).await;
    }

    pub async fn kill(&self) {
        self.script(&["kill"], &[]).await;
    }

    pub async fn restart(&self) {
        self.script(&["restart"], &[]).await;
    }

    pub async fn rabbitmqctl(&self, arguments: &[&str]) -> String {
        self.script(&["rabbitmqctl"], arguments).await
    }

    async fn script(&self, action: &[&str], arguments: &[&str]) -> String {
        let mut command = Command::new(SCRIPT);
        command.args(action).arg(self.folder()).args(arguments);
        let output = command.output().await.unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{command:?} failed:\n{errors}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = std::process::Command::new(SCRIPT)
            .arg("kill")
            .arg(self.folder())
            .output();
    }
}
