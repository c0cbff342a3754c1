//! The operator's commands, beside a running relay.

mod damage;
mod guards;
mod hints;
mod import;
mod looking;
mod mending;
mod requeue;

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Message, Output, Reply, Scene, run};

const NODES: &str = "--kind node --parent node=node:/parent";

fn node(id: impl Into<Value>, parent: impl Into<Value>) -> Message {
    Message::json(
        "node.created",
        json!({ "id": id.into(), "parent": parent.into() }),
    )
}

/// Has the service answer 422 to the requests whose label starts with `prefix`.
fn reject(scene: &Scene, prefix: &'static str) {
    scene
        .service
        .answer_with(move |request| match request.label().starts_with(prefix) {
            true => Reply::status(422).body("name is too long"),
            false => Reply::ok(),
        });
}

async fn object(scene: &Scene, arguments: &str) -> Value {
    scene
        .command(&format!("{arguments} --json"))
        .await
        .json_lines()
        .remove(0)
}

/// Runs a line in a shell that finds the binary, and has the scene's store in its environment.
async fn shell(scene: &Scene, line: &str) -> Output {
    let folder = Path::new(env!("CARGO_BIN_EXE_kinrelay")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command
        .args(["-o", "pipefail", "-c", line])
        .env_clear()
        .env("PATH", path);
    command
        .env("KINRELAY_STORE", scene.store.url())
        .env("KINRELAY_NAME", &scene.name);
    run(&mut command, "").await
}

/// The commands that `why` offers.
fn offered(why: &str) -> Vec<&str> {
    why.lines()
        .filter(|line| line.starts_with("  kinrelay "))
        .collect()
}

#[track_caller]
fn assert_fails(output: &Output, code: i32, words: &str) {
    assert_eq!(output.code, Some(code), "{output:?}");
    assert!(output.stderr.contains(words), "{output:?}");
}
