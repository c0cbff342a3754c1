//! The command line: flags to checked settings, and a file for each command.

pub mod flags;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    todo!()
}
