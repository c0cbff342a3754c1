//! What is measured, and what it is held against.

use crate::commands::Errand;
use crate::report::Figure;
use crate::stores::Contents;
use crate::streams::{Preset, Work};
use crate::support::{Engine, QueueType};
use crate::trial::{Contender, Task, Trial};

/// The sizes below are for a catalogue of this length.
pub const MESSAGES: u64 = 50_000;
const FULL_LEDGER: u64 = 5_000_000;

pub struct Row {
    pub name: String,
    pub trial: Trial,
    pub figure: Figure,
    /// Left out unless it is asked for.
    pub extra: bool,
}

struct Rows {
    messages: u64,
    rows: Vec<Row>,
    engine: Engine,
}

pub fn all(messages: u64) -> Vec<Row> {
    let mut rows = Rows {
        messages,
        rows: Vec::new(),
        engine: Engine::Sqlite,
    };
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MySql] {
        rows.engine = engine;
        rows.floors();
        rows.wide();
        rows.commands();
    }
    rows.rows
}

impl Rows {
    fn floors(&mut self) {
        use Engine::{MySql, Postgres, Sqlite};
        let every = &[Sqlite, Postgres, MySql];
        let faster = |than: &Trial, floor| Figure::Rate(than.clone(), floor);

        let ordered = self.trial(Work::Ordered, MESSAGES);
        let bare = ordered.by(Contender::Forwarder);
        let floor = if self.engine == MySql { 0.65 } else { 0.8 };
        self.add("floor/ordered", every, &ordered, faster(&bare, floor));
        let quorum = Trial {
            queue: QueueType::Quorum,
            ..ordered.clone()
        };
        let figure = faster(&quorum.by(Contender::Forwarder), floor);
        self.add("floor/quorum", every, &quorum, figure);

        let events = self.trial(Work::Events, MESSAGES);
        self.add("floor/events", &[Sqlite], &events, faster(&bare, 0.8));
        let clocks = self.trial(Work::Clocks, MESSAGES);
        self.add("floor/clocks", &[Sqlite], &clocks, faster(&bare, 0.65));

        let shuffled = self.trial(Work::Shuffled, MESSAGES);
        let figure = faster(&bare, 0.35);
        self.add("floor/shuffled", &[Sqlite, Postgres], &shuffled, figure);
        // The recipe is slow enough to show its pace on a shorter stream.
        let recipe = self.trial(Work::Shuffled, MESSAGES / 10);
        let figure = faster(&recipe.by(Contender::Recipe), 4.0);
        self.add("floor/recipe", &[Sqlite, Postgres], &shuffled, figure);

        let duplicates = self.trial(Work::Duplicates, MESSAGES);
        let figure = faster(&duplicates.by(Contender::Acker), 0.7);
        let duplicates = duplicates.on(Contents::Catalogue(duplicates.size));
        self.add("floor/duplicates", &[Sqlite], &duplicates, figure);

        let full = ordered.on(Contents::Full(self.scaled(FULL_LEDGER)));
        self.add("floor/full-store", &[Sqlite], &full, faster(&ordered, 0.7));

        let slow = |size| Trial {
            service_ms: 20,
            ..self.trial(Work::Ordered, size)
        };
        let (one, three) = (slow(10_000), slow(30_000));
        self.add("floor/slow-service", &[Postgres], &one, Figure::Busy(0.95));
        if self.engine != Sqlite {
            let three = three.by(Contender::Relays(3));
            self.add("floor/replicas", &[Postgres], &three, faster(&one, 2.7));
        }

        let paced = Trial {
            task: Task::Paced,
            ..self.trial(Work::Ordered, 3_000)
        };
        for (name, percentile, most) in [("floor/delay-p50", 50, 1.0), ("floor/delay-p99", 99, 5.0)]
        {
            let figure = Figure::Delay(paced.by(Contender::Forwarder), percentile, most);
            self.add(name, &[Sqlite], &paced, figure);
        }

        let long = self.trial(Work::Ordered, MESSAGES * 10);
        let figure = Figure::Flat(ordered.clone(), 1.25);
        self.add("floor/memory-long", &[Sqlite], &long, figure);
        let heavy = self.trial(Work::Bodies { kib: 1024 }, 600);
        self.add(
            "floor/memory-1mib",
            &[Sqlite],
            &heavy,
            Figure::Memory(256.0),
        );

        let idle = Trial {
            task: Task::Idle,
            ..self.trial(Work::Ordered, 0)
        };
        self.add("floor/idle", &[Sqlite], &idle, Figure::Idle(1.0));
        let idle = idle.on(full.contents);
        self.add("floor/idle-full-store", &[Sqlite], &idle, Figure::Idle(1.0));
    }

    fn wide(&mut self) {
        let preset = Work::Preset;
        for (name, work, size) in [
            ("ordered", Work::Ordered, 20_000),
            ("nested", Work::Nested, 20_000),
            ("uuids", Work::Uuids, 20_000),
            ("lifetimes", Work::Lifetimes, 60_000),
            ("hot-entity", Work::Hot, 2_000),
            ("histories", Work::Histories, 20_000),
            ("deep-chain", Work::Chain, 1_000),
            ("fan-out", Work::FanOut, 100_000),
            ("batch-each", Work::Batches { together: false }, 20_000),
            ("batch-together", Work::Batches { together: true }, 20_000),
            ("one-batch-each", Work::Batch { together: false }, 10_000),
            ("one-batch-together", Work::Batch { together: true }, 10_000),
            ("child-lists", Work::ChildLists, 20_000),
            ("strict", Work::Strict, 10_000),
            ("placeholders", Work::Placeholders, 20_000),
            ("lookups", Work::Lookups, 20_000),
            ("debezium", preset(Preset::Debezium), 20_000),
            ("canal", preset(Preset::Canal), 20_000),
            ("maxwell", preset(Preset::Maxwell), 20_000),
            ("cloudevents", preset(Preset::CloudEvents), 20_000),
            ("masstransit", preset(Preset::MassTransit), 20_000),
            ("gzip", Work::Gzip, 10_000),
            ("100kib", Work::Bodies { kib: 100 }, 2_000),
            ("unix-socket", Work::UnixSocket, 20_000),
            ("to-queue", Work::ToQueue, 20_000),
            ("journal", Work::Journal, 20_000),
        ] {
            let figure = Figure::Growth(self.trial(work, size / 10));
            let large = self.trial(work, size);
            self.add(&format!("wide/{name}"), &[Engine::Sqlite], &large, figure);
        }
    }

    fn commands(&mut self) {
        for (name, errand) in [
            ("status", Errand::Status),
            ("why", Errand::Why),
            ("list", Errand::List),
            ("list-all", Errand::ListAll),
            ("metrics", Errand::Metrics),
            ("console", Errand::Console),
            ("replay", Errand::Replay),
            ("import", Errand::Import),
        ] {
            let on = |ledger| Trial {
                task: Task::Errand(errand),
                contents: Contents::Full(self.scaled(ledger)),
                ..self.trial(Work::Ordered, ledger)
            };
            let (large, figure) = (on(FULL_LEDGER), Figure::Wait(on(FULL_LEDGER / 10)));
            self.add(
                &format!("command/{name}"),
                &[Engine::Sqlite],
                &large,
                figure,
            );
        }
    }

    fn scaled(&self, size: u64) -> u64 {
        size * self.messages / MESSAGES
    }

    fn trial(&self, work: Work, size: u64) -> Trial {
        Trial {
            task: Task::Backlog,
            contender: Contender::Relays(1),
            work,
            size: self.scaled(size).max(4),
            queue: QueueType::Classic,
            engine: self.engine,
            contents: Contents::Empty,
            service_ms: 0,
        }
    }

    /// `usual` are the databases on which the row runs without being asked for.
    fn add(&mut self, name: &str, usual: &[Engine], trial: &Trial, figure: Figure) {
        let suffix = match self.engine {
            Engine::Sqlite => "",
            Engine::Postgres => "@postgres",
            Engine::MySql => "@mysql",
        };
        self.rows.push(Row {
            name: format!("{name}{suffix}"),
            trial: trial.clone(),
            figure,
            extra: !usual.contains(&self.engine),
        });
    }
}
