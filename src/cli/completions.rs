//! `kinrelay completions`

use clap_complete::Shell;

use super::operate::terminal;

const EXAMPLE: &str = "\
Example:
  source <(kinrelay completions bash)";

/// Print a script that completes kinrelay's commands and flags in a shell
#[derive(clap::Args)]
#[command(before_help = EXAMPLE)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> anyhow::Result<()> {
        // The generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command(), "kinrelay", &mut script);
        terminal::write(str::from_utf8(&script)?)
    }
}
