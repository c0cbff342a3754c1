//! `kinrelay drain`, for an image that has neither a shell nor `kill`.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process};

pub const EXAMPLE: &str = "\
Example:
  kubectl exec deploy/catalog -c kinrelay -- kinrelay drain";

pub fn execute() -> anyhow::Result<()> {
    let binary = fs::read_link("/proc/self/exe").context(
        "relays are found through /proc, which is not here; use kill -USR1 on the relay",
    )?;
    let relays = fs::read_dir("/proc")?.flatten().filter_map(|process| {
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        is_relay(&process.path(), &binary).then_some(pid)
    });
    match Vec::from_iter(relays)[..] {
        [] => bail!("no `kinrelay run` of this binary and this user is running here"),
        [pid] => {
            kill_process(pid, Signal::USR1)?;
            super::operate::terminal::line(format!(
                "told the relay (process {}) to drain",
                pid.as_raw_nonzero()
            ))
        }
        ref several => {
            let pids = Vec::from_iter(several.iter().map(|pid| pid.as_raw_nonzero().to_string()));
            bail!(
                "several relays are running (processes {}); use kill -USR1 on the one you mean",
                pids.join(", ")
            )
        }
    }
}

/// Any other process would die of the signal.
fn is_relay(process: &Path, binary: &Path) -> bool {
    let runs = |line: Vec<u8>| line.split(|&byte| byte == 0).nth(1) == Some(b"run");
    fs::read_link(process.join("exe")).is_ok_and(|exe| exe == binary)
        && fs::read(process.join("cmdline")).is_ok_and(runs)
}
