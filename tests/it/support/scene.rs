//! What most tests of the binary need: a queue, a store and a service.

use serde_json::Value;
use tokio::process::Command;

use super::{
    Database, Engine, Message, Output, Queue, Relay, Service, eventually, kinrelay, run, unique,
};

/// Flags are given as one string and split at white space. For a value with a space, add it to
/// [`Scene::run_command`].
pub struct Scene {
    pub queue: Queue,
    pub store: Database,
    pub service: Service,
    /// The value of `--name`.
    pub name: String,
}

impl Scene {
    /// A classic queue, SQLite, and TCP to the service.
    pub async fn new() -> Self {
        Self::with(Queue::classic().await, Engine::Sqlite).await
    }

    pub async fn with(queue: Queue, engine: Engine) -> Self {
        let (store, service) = (Database::create(engine).await, Service::tcp().await);
        Self {
            queue,
            store,
            service,
            name: unique("relay"),
        }
    }

    /// The same store and name with another queue and service, so that a test chooses which
    /// replica gets which message.
    pub async fn with_own_queue(&self) -> Self {
        let (queue, service) = (Queue::classic().await, Service::tcp().await);
        Self {
            queue,
            service,
            store: self.store.borrowed(),
            name: self.name.clone(),
        }
    }

    pub fn relay(&self, flags: &str) -> Relay {
        Relay::spawn(&mut self.run_command(flags))
    }

    /// A relay with probes and metrics.
    pub fn listening_relay(&self, flags: &str) -> Relay {
        Relay::spawn_listening(&mut self.run_command(flags))
    }

    /// `kinrelay run` on this scene. An `--amqp`, `--store`, `--name` or `--to` among the flags
    /// takes the place of the scene's.
    pub fn run_command(&self, flags: &str) -> Command {
        let mut command = self.store_command(&format!("run --queue {} {flags}", self.queue.name()));
        if !has(flags, "--amqp") {
            command.args(["--amqp", self.queue.url()]);
        }
        if !has(flags, "--to") && !has(flags, "--to-queue") {
            command.args(self.service.flags());
        }
        command
    }

    /// A command that takes `--store` and `--name`, such as "status --json".
    pub fn store_command(&self, arguments: &str) -> Command {
        let mut command = kinrelay();
        command.args(arguments.split_whitespace());
        for (flag, value) in [("--store", self.store.url()), ("--name", &self.name)] {
            if !has(arguments, flag) {
                command.args([flag, value]);
            }
        }
        command
    }

    /// Runs a [`Scene::store_command`].
    pub async fn command(&self, arguments: &str) -> Output {
        run(&mut self.store_command(arguments), "").await
    }

    /// Waits until the listening `relays` have between them accepted, skipped or given up on `count`
    /// changes. Then stops them and checks that the queue is empty, so nothing more can be sent.
    pub async fn finish(&self, relays: impl IntoIterator<Item = Relay>, count: usize) {
        let mut relays = Vec::from_iter(relays);
        let mut settled = 0;
        eventually(&format!("{count} changes are settled"), async || {
            settled = 0;
            for relay in &relays {
                settled += relay.settled().await;
            }
            settled >= count
        })
        .await;
        assert_eq!(settled, count, "more changes were settled than published");
        for relay in &mut relays {
            relay.stop().await;
        }
        self.queue.wait_for_consumers(0).await;
        assert_eq!(self.queue.depth().await, 0, "a delivery was not acked");
    }

    /// Waits until the store holds no orphan and no retry and the queue is empty, and stops the
    /// relays. For runs with faults, after which outcomes cannot be counted.
    pub async fn drain(&self, relays: impl IntoIterator<Item = Relay>) {
        let mut relays = Vec::from_iter(relays);
        self.queue.wait_for_depth(0).await;
        self.wait_for_list("orphans", 0).await;
        self.wait_for_list("retries", 0).await;
        for relay in &mut relays {
            relay.stop().await;
        }
    }

    /// Publishes the messages, and runs a relay until it has settled them all.
    pub async fn relay_all(&self, flags: &str, messages: impl IntoIterator<Item = Message>) {
        let messages = Vec::from_iter(messages);
        let count = messages.len();
        self.queue.publish_all(messages).await;
        self.finish([self.listening_relay(flags)], count).await;
    }

    /// The rows of `list STATE`.
    pub async fn list(&self, state: &str) -> Vec<Value> {
        self.command(&format!("list {state} --json"))
            .await
            .json_lines()
    }

    /// Waits until `list STATE` has exactly `count` rows, and returns them.
    pub async fn wait_for_list(&self, state: &str, count: usize) -> Vec<Value> {
        let mut rows = Vec::new();
        eventually(&format!("`list {state}` has {count} rows"), async || {
            // It fails until a relay has made the tables.
            let output = self.command(&format!("list {state} --json")).await;
            output.code == Some(0) && {
                rows = output.json_lines();
                rows.len() == count
            }
        })
        .await;
        rows
    }
}

/// Rows of `list`, each as "kind id reason", sorted.
pub fn summary(rows: &[Value]) -> Vec<String> {
    let line = |row: &Value| {
        ["kind", "id", "reason"]
            .map(|field| row[field].as_str().unwrap_or("-"))
            .join(" ")
    };
    let mut lines = Vec::from_iter(rows.iter().map(line));
    lines.sort();
    lines
}

fn has(arguments: &str, flag: &str) -> bool {
    arguments
        .split_whitespace()
        .any(|word| word.split('=').next() == Some(flag))
}
