//! The three-level catalogue, in each order and as each producer writes it.

use std::io::Write;
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Mark, Stream, Work, first_id, row};
use crate::support::Message;

const KINDS: [&str; 3] = ["category", "product", "sku"];
const TIME: &str = "2026-01-02T03:04:05.678Z";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Debezium,
    Canal,
    Maxwell,
    CloudEvents,
    MassTransit,
}

pub fn sku_row(mark: Mark, id: u64, product: u64) -> String {
    row(mark, id, &format!(r#""version":1,"product_id":{product},"#))
}

impl Stream {
    pub(super) fn catalogue(&mut self, ids: Range<u64>, work: Work) {
        let size = (ids.end - ids.start) as usize;
        let ends = [0, size.div_ceil(100), (size / 5).max(2), size];
        let mut random = fastrand::Rng::with_seed(1);
        let mut paths: Vec<[Option<Mark>; 3]> = Vec::new();
        let written = |id: u64| match work {
            Work::Uuids => format!(r#""{:032x}""#, fastrand::Rng::with_seed(id).u128(..)),
            _ => id.to_string(),
        };
        for (level, kind) in KINDS.into_iter().enumerate() {
            for _ in ends[level]..ends[level + 1] {
                let parent = (level > 0).then(|| random.usize(ends[level - 1]..ends[level]));
                let mark = self.mark(parent);
                let mut fields = match work {
                    Work::Clocks => format!(r#""version":"{TIME}","#),
                    _ => r#""version":1,"#.to_owned(),
                };
                if let Some(parent) = parent {
                    let (kind, id) = (KINDS[level - 1], written(ids.start + parent as u64));
                    fields += &format!(r#""{kind}_id":{id},"#);
                }
                let id = ids.start + mark as u64;
                let row = row(mark, written(id), &fields);
                let message = dress(work, kind, id, row, &mut random);
                self.messages.push(message);
                paths.push(parent.map_or([None; 3], |parent| paths[parent]));
                paths[mark][level] = Some(mark);
            }
        }
        match work {
            Work::Nested => {
                let mut placed = Vec::from_iter(paths.into_iter().zip(self.messages.drain(..)));
                placed.sort_by_key(|(path, _)| *path);
                self.messages.extend(placed.into_iter().map(|(_, it)| it));
            }
            Work::Shuffled => {
                self.shuffle();
                self.messages.extend_from_within(..size / 5);
                self.shuffle();
                // So that every copy is dealt with by the time of the last request.
                self.bookend(ids.end);
            }
            Work::Events => {
                self.flags.clear();
                self.follows.fill(None);
            }
            Work::Journal => self.add_flags("--journal 1d"),
            Work::Preset(preset) => self.flags = preset.flags(),
            _ => {}
        }
    }

    pub(super) fn duplicates(&mut self, ids: Range<u64>) {
        let known = first_id(0)..first_id(0) + (ids.end - ids.start);
        self.catalogue(known, Work::Ordered);
        self.first_new = self.follows.len();
        self.bookend(ids.start);
        self.messages.rotate_right(1);
        self.bookend(ids.start + 1);
    }

    /// A message that is sent at once, to start or stop the clock on work that causes no request.
    pub(super) fn bookend(&mut self, id: u64) {
        let mark = self.mark(None);
        self.push("category.created", row(mark, id, r#""version":1,"#));
    }
}

fn dress(work: Work, kind: &str, id: u64, row: String, random: &mut fastrand::Rng) -> Message {
    let key = format!("{kind}.created");
    let mut uuid = || format!("{:032x}", random.u128(..));
    let message = match work {
        Work::Events | Work::Clocks => Message::new(&key, row).id(&uuid()),
        Work::Preset(preset) => Message::new(&key, preset.wrap(kind, id, &row, &uuid())),
        Work::Bodies { kib } => Message::new(&key, padded(row, kib)),
        Work::Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(padded(row, 4).as_bytes()).unwrap();
            Message::new(&key, encoder.finish().unwrap())
                .with(|properties| properties.with_content_encoding("gzip".into()))
        }
        _ => Message::new(&key, row),
    };
    message.content_type("application/json")
}

/// Fills it up with small objects, which cost a parser more than one long string would.
fn padded(mut row: String, kib: usize) -> String {
    const REVIEW: &str = r#"{"stars":4,"verified":true,"text":"Boils water as promised."},"#;
    row.pop();
    let reviews = REVIEW.repeat((kib * 1024 - row.len()) / REVIEW.len());
    format!(r#"{row},"reviews":[{reviews}{{}}]}}"#)
}

impl Preset {
    fn flags(self) -> String {
        let kinds = KINDS.map(|kind| match self {
            Self::MassTransit => format!("--kind {kind}=*:{kind}*"),
            _ => format!("--kind {kind}"),
        });
        let (name, kinds) = (format!("{self:?}").to_lowercase(), kinds.join(" "));
        format!(
            "--preset {name} {kinds} \
             --parent product=category:/category_id --parent sku=product:/product_id"
        )
    }

    fn wrap(self, kind: &str, id: u64, row: &str, uuid: &str) -> String {
        match self {
            Self::Debezium => format!(
                r#"{{"before":null,"after":{row},"source":{{"version":"3.2.0.Final","connector":"postgresql","name":"shop","ts_ms":1767323000120,"snapshot":"false","db":"shop","sequence":"[\"{id}\",\"{id}\"]","schema":"public","table":"{kind}","txId":{id},"lsn":{id},"xmin":null}},"transaction":null,"op":"c","ts_ms":1767323000377}}"#
            ),
            Self::Canal => format!(
                r#"{{"data":[{row}],"database":"shop","es":1767323002000,"gtid":"","id":17,"isDdl":false,"mysqlType":{{"id":"bigint(20)","name":"varchar(200)","price":"decimal(10,2)"}},"old":null,"pkNames":["id"],"sql":"","sqlType":{{"id":-5,"name":12,"price":3}},"table":"{kind}","ts":1767323002311,"type":"INSERT"}}"#
            ),
            Self::Maxwell => format!(
                r#"{{"database":"shop","table":"{kind}","type":"insert","ts":1767323003,"xid":{id},"commit":true,"position":"binlog.000042:{id}","data":{row}}}"#
            ),
            Self::CloudEvents => format!(
                r#"{{"specversion":"1.0","id":"{uuid}","source":"/catalog","type":"com.example.{kind}.created","subject":"{id}","time":"{TIME}","datacontenttype":"application/json","data":{row}}}"#
            ),
            Self::MassTransit => format!(
                r#"{{"messageId":"{uuid}","conversationId":"{uuid}","sourceAddress":"rabbitmq://localhost/shop","messageType":["urn:message:Shop:{kind}Saved"],"message":{row},"sentTime":"{TIME}","headers":{{}},"host":{{"machineName":"shop-1","processName":"Shop","massTransitVersion":"8.3.0"}}}}"#
            ),
        }
    }
}
