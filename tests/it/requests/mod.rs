//! The service's side: requests, answers, lookups and `explain`.

mod answers;
mod connections;
mod explain;
mod headers;
mod lookups;
mod queries;
mod routes;
mod to_queue;

use kinrelay::cli::flags::request::RequestFlags;
use kinrelay::target::{Lookups, Target};
use serde_json::json;

use crate::support::{Message, Relay, Scene, check_flags};

/// A relay with `flags`, and then with flags whose values have spaces.
fn relay(scene: &Scene, flags: &str, spaced: &[(&str, &str)]) -> Relay {
    let mut command = scene.run_command(flags);
    for (flag, value) in spaced {
        command.args([flag, value]);
    }
    Relay::spawn(&mut command)
}

fn product(action: &str, id: &str) -> Message {
    Message::json(&format!("product.{action}"), json!({ "id": id }))
}

/// What `flags` make for the kind `product`, without a relay around it.
pub fn adapters(flags: &[&str]) -> (Target, Lookups) {
    let adapters = check_flags(flags.iter().copied(), |flags: RequestFlags, mistakes| {
        flags.check(&["product"], None, None, mistakes)
    });
    adapters.unwrap()
}
