//! Messages that carry many changes, through the binary and on every database.

use crate::support::Request;

mod batches;
mod child_lists;

/// Each as "create line 7".
fn steps(requests: &[Request]) -> Vec<String> {
    let step =
        |request: &Request| format!("{} {}", request.header("kinrelay-op"), request.entity());
    requests.iter().map(step).collect()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}
