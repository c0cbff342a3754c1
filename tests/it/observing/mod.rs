//! Probes, metrics, draining, spans, and the example deployments.

mod drain;
mod manifests;
mod probes;
mod traces;

use std::net::SocketAddr;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::support::kinrelay;

/// The binary under a path of its own, so that `kinrelay drain` finds no other test's relay.
struct Container(TempDir);

impl Container {
    fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let binary = folder.path().join("kinrelay");
        std::fs::hard_link(env!("CARGO_BIN_EXE_kinrelay"), binary).unwrap();
        Self(folder)
    }

    /// `command`, with this binary.
    fn own(&self, command: &Command) -> Command {
        let mut own = Command::new(self.0.path().join("kinrelay"));
        own.args(command.as_std().get_args()).kill_on_drop(true);
        for (name, value) in command.as_std().get_envs() {
            match value {
                Some(value) => own.env(name, value),
                None => own.env_remove(name),
            };
        }
        own
    }

    fn drain(&self) -> Command {
        self.own(kinrelay().arg("drain"))
    }
}

/// The whole answer to a request without a body.
async fn ask(address: SocketAddr, line: &str, host: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!("{line} HTTP/1.1\r\nHost: {host}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}
