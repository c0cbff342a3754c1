//! A real Debezium connector, whose events go to a queue.

use std::fs::{self, File};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use lapin::Channel;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinSet;
use url::Url;

use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/debezium");

/// One that the broker has confirmed.
pub struct Event {
    pub topic: String,
    pub body: String,
}

type Events = Arc<Mutex<Vec<Event>>>;

pub struct Connector {
    folder: TempDir,
    process: Option<Child>,
    publisher: JoinSet<()>,
    events: Events,
}

impl Connector {
    /// Captures every table of `database`. `settings` are further lines of properties.
    pub async fn start(database: &Database, queue: &Queue, settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let properties = properties(database, &folder.path().display().to_string()) + settings;
        fs::write(folder.path().join("properties"), properties).unwrap();
        let mut connector = Self {
            folder,
            process: None,
            publisher: JoinSet::new(),
            events: Events::default(),
        };
        connector.resume(queue).await;
        connector
    }

    /// Starts from the offset that was last saved.
    pub async fn resume(&mut self, queue: &Queue) {
        let mut process = Command::new(SCRIPT)
            .arg("run")
            .arg(self.folder.path().join("properties"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(self.folder.path().join("log")).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        self.publisher.spawn(publish(
            process.stdout.take().unwrap(),
            queue.channel().await,
            queue.name().to_owned(),
            self.events.clone(),
        ));
        self.process = Some(process);
    }

    /// What it publishes from about now on is published again after a restart.
    pub async fn stop_saving_offsets(&mut self) {
        let input = self.process.as_mut().unwrap().stdin.as_mut().unwrap();
        input.write_all(b"\n").await.unwrap();
    }

    /// kill -9. Returns once all that it had printed is in the queue.
    pub async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
        self.publisher.join_next().await.unwrap().unwrap();
    }

    pub fn count(&self, matches: impl Fn(&Event) -> bool) -> usize {
        let events = self.events.lock().unwrap();
        events.iter().filter(|event| matches(event)).count()
    }

    pub async fn wait_for(&mut self, what: &str, matches: impl Fn(&Event) -> bool) {
        eventually(&format!("Debezium has published {what}"), async || {
            let ended = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(ended, None, "Debezium has ended");
            self.count(&matches) > 0
        })
        .await;
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            let events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
            eprintln!("--- Debezium logged:\n{log}");
            eprintln!("--- and published {} events, ending with:", events.len());
            for event in &events[events.len().saturating_sub(20)..] {
                eprintln!("{} {:.200}", event.topic, event.body);
            }
        }
    }
}

async fn publish(output: ChildStdout, channel: Channel, exchange: String, events: Events) {
    let mut output = BufReader::new(output);
    loop {
        let mut line = String::new();
        output.read_line(&mut line).await.unwrap();
        // A kill may cut the last line short. Its offset was not saved.
        let Some(line) = line.strip_suffix('\n') else {
            return;
        };
        let (topic, body) = line.split_once('\t').expect(line);
        let publishing = channel.basic_publish(
            exchange.as_str().into(),
            topic.into(),
            Default::default(),
            body.as_bytes(),
            Default::default(),
        );
        assert!(publishing.await.unwrap().await.unwrap().is_ack());
        let (topic, body) = (topic.to_owned(), body.to_owned());
        events.lock().unwrap().push(Event { topic, body });
    }
}

fn properties(database: &Database, folder: &str) -> String {
    let url = Url::parse(database.url()).unwrap();
    let (user, password, port) = (url.username(), url.password().unwrap(), url.port().unwrap());
    let name = url.path().trim_start_matches('/');
    let common = format!(
        "name=shop
        topic.prefix=shop
        database.hostname=127.0.0.1
        database.port={port}
        database.user={user}
        database.password={password}
        offset.storage.file.filename={folder}/offsets
        offset.flush.interval.ms=0
        poll.interval.ms=50
        errors.max.retries=0
        record.processing.threads=1
        converter.schemas.enable=false\n"
    );
    common
        + &match database.engine() {
            Engine::Postgres => format!(
                "connector.class=io.debezium.connector.postgresql.PostgresConnector
                database.dbname={name}
                plugin.name=pgoutput\n"
            ),
            _ => format!(
                "connector.class=io.debezium.connector.mysql.MySqlConnector
                database.include.list={name}
                database.server.id=99
                schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
                schema.history.internal.file.filename={folder}/schemas\n"
            ),
        }
}
