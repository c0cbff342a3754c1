//! The built binary, as a running relay or as a command.

use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::{PATIENCE, Page, Port, eventually, get};

/// The binary, untouched by the `KINRELAY_*` variables of whoever runs the tests.
pub fn kinrelay() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kinrelay"));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"KINRELAY_") {
            command.env_remove(name);
        }
    }
    command.kill_on_drop(true);
    command
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end, with `input` on its standard input.
pub async fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let feeding = async move { stdin.write_all(input.as_ref()).await };
    // A command may end without reading its input.
    let (_, output) = tokio::join!(
        feeding,
        tokio::time::timeout(PATIENCE, child.wait_with_output())
    );
    let output = output
        .unwrap_or_else(|_| panic!("{command:?} did not end"))
        .unwrap();
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        self.success()
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }
}

/// A process that keeps running, with its log. Dropping it kills it.
pub struct Relay {
    child: Child,
    log: NamedTempFile,
    port: Option<Port>,
}

impl Relay {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = || log.as_file().try_clone().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(sink())
            .stderr(sink())
            .spawn();
        let program = command.as_std().get_program();
        let child = child.unwrap_or_else(|error| panic!("cannot start {program:?}: {error}"));
        Self {
            child,
            log,
            port: None,
        }
    }

    /// Adds `--listen`, for probes and metrics.
    pub fn spawn_listening(command: &mut Command) -> Self {
        let port = Port::reserve();
        let mut relay = Self::spawn(command.arg(format!("--listen={}", port.address())));
        relay.port = Some(port);
        relay
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || {
            self.log().contains(text)
        })
        .await;
    }

    /// One of its pages, once it listens.
    pub async fn get(&self, path: &str) -> Page {
        let address = self
            .port
            .as_ref()
            .expect("it was spawned without --listen")
            .address();
        let mut page = None;
        eventually(&format!("the relay serves {path}"), async || {
            page = get(address, path).await;
            page.is_some()
        })
        .await;
        page.unwrap()
    }

    pub async fn is_ready(&self) -> bool {
        self.get("/readyz").await.status == 200
    }

    pub async fn wait_until_ready(&self) {
        eventually("the relay is ready", async || self.is_ready().await).await;
    }

    /// How many changes have had this outcome, such as "accepted" or "parked".
    pub async fn outcomes(&self, outcome: &str) -> usize {
        count(&self.get("/metrics").await, outcome)
    }

    /// How many changes it is done with.
    pub async fn settled(&self) -> usize {
        let page = self.get("/metrics").await;
        ["accepted", "skipped", "dead"]
            .iter()
            .map(|outcome| count(&page, outcome))
            .sum()
    }

    pub async fn wait_for_outcomes(&self, outcome: &str, count: usize) {
        eventually(&format!("{count} changes are {outcome}"), async || {
            self.outcomes(outcome).await >= count
        })
        .await;
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("it has ended")
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    /// Sends SIGTERM, and checks that it ends with status 0.
    pub async fn stop(&mut self) {
        self.terminate();
        let status = self.ended().await;
        assert!(status.success(), "the relay ended with {status}");
    }

    /// kill -9.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn ended(&mut self) -> ExitStatus {
        let ending = tokio::time::timeout(PATIENCE, self.child.wait());
        ending.await.expect("the relay did not end").unwrap()
    }
}

fn count(metrics: &Page, outcome: &str) -> usize {
    metrics.metric(
        "kinrelay_outcomes_total",
        &[&format!("outcome=\"{outcome}\"")],
    ) as usize
}

impl Drop for Relay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines = Vec::from_iter(log.lines());
            let end = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!(
                "--- a relay (exit: {:?}) logged:\n{end}",
                self.child.try_wait()
            );
        }
    }
}
