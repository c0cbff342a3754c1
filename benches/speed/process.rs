//! A contender's process, and what it has used.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::support::{Relay, kinrelay};

/// Linux reports CPU time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system time of all threads.
    pub cpu: Duration,
    pub peak_kib: u64,
}

impl Usage {
    /// Of replicas: all their time, and the largest one's memory.
    pub fn with(self, other: Self) -> Self {
        Self {
            cpu: self.cpu + other.cpu,
            peak_kib: self.peak_kib.max(other.peak_kib),
        }
    }
}

pub struct Process {
    /// The wrapper, if there is one.
    outer: Relay,
    pid: i32,
}

impl Process {
    /// `wrap` and `arguments` are split at white space.
    pub fn start(wrap: &str, program: &Path, arguments: &str) -> Result<Self> {
        // The shell notes its id and becomes the program, which is then known under any wrapper.
        let note = NamedTempFile::new()?;
        let shell = ["sh", "-c", r#"echo $$ >"$0" && exec "$@""#];
        let mut words = wrap.split_whitespace().chain(shell).map(OsStr::new);
        let mut command = Command::new(words.next().expect("there is at least the shell"));
        command.args(words).arg(note.path()).arg(program);
        command.args(arguments.split_whitespace());
        for (name, _) in kinrelay().as_std().get_envs() {
            command.env_remove(name);
        }
        let mut outer = Relay::spawn(command.kill_on_drop(true));
        loop {
            let running = outer.is_running();
            if let Some(pid) = fs::read_to_string(note.path())?.strip_suffix('\n') {
                let pid = pid.parse()?;
                return Ok(Self { outer, pid });
            }
            ensure!(running, "it did not start: {}", outer.log());
            std::thread::sleep(POLL);
        }
    }

    /// An error once it has ended.
    pub fn usage(&self) -> Result<Usage> {
        let read = || {
            let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).ok()?;
            let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
            let ticks: Option<u32> = times.map(|ticks| ticks.parse::<u32>().ok()).sum();
            let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
            let peak = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
            Some(Usage {
                cpu: TICK * ticks?,
                peak_kib: peak.parse().ok()?,
            })
        };
        read().with_context(|| format!("it has ended:\n{}", self.log_end()))
    }

    /// Waits for a command to end, and gives its last usage.
    pub fn watch(&self) -> Usage {
        let mut last = Usage::default();
        while let Ok(usage) = self.usage() {
            last = usage;
            std::thread::sleep(POLL * 4);
        }
        last
    }

    pub async fn stop(self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.output().await.map(drop)
    }

    /// All that it wrote, once it has ended well.
    pub async fn output(mut self) -> Result<String> {
        let status = self.outer.ended().await;
        let log = self.log_end();
        ensure!(status.success(), "it ended with {status}:\n{log}");
        Ok(self.outer.log())
    }

    pub fn log_end(&self) -> String {
        let log = self.outer.log();
        log[log.ceil_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.pid).context("no process id")?;
        Ok(kill_process(pid, signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.outer.is_running() {
            _ = self.signal(Signal::KILL);
        }
    }
}
