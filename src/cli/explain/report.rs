//! What `explain` prints.

use serde::{Serialize, Serializer};

use crate::cli::operate::terminal::printable;
use crate::message::{Change, Op, Order, Origin};
use crate::target::Preview;

const HIDDEN: &str = "(hidden)";

/// One change. Of those that share a request, the last has it.
#[derive(Serialize)]
pub struct Line {
    /// `send`, `skip` or `dead`.
    outcome: &'static str,
    cause: Option<String>,
    kind: Option<String>,
    id: Option<String>,
    op: Option<&'static str>,
    version: Option<String>,
    order: Option<&'static str>,
    parents: Vec<String>,
    /// What a repeat is known by, beside its version and op.
    identity: Option<&'static str>,
    request: Option<Sent>,
}

#[derive(Serialize)]
struct Sent {
    /// `PUBLISH`, for a queue.
    method: String,
    url: String,
    #[serde(serialize_with = "as_map")]
    headers: Vec<(String, String)>,
    /// Unless it is not UTF-8.
    body: Option<String>,
    length: usize,
}

impl Line {
    pub fn of(change: &Change) -> Self {
        let Change { key, facts, .. } = change;
        let (outcome, cause) = match &facts.origin {
            Origin::Ignored(cause) | Origin::Noise(cause) => ("skip", Some(cause.clone())),
            Origin::Unreadable(cause) => ("dead", Some(cause.clone())),
            _ => ("send", None),
        };
        let entity = Some(key).filter(|key| !key.is_event());
        Self {
            outcome,
            kind: entity.map(|key| key.kind().to_owned()),
            id: entity.map(|key| key.id().to_owned()),
            op: (entity.is_some() && cause.is_none()).then(|| first_op(change).as_str()),
            cause,
            version: facts.version.as_ref().map(|it| it.as_str().to_owned()),
            order: (facts.version.is_some() || facts.order == Order::Queue).then_some(match facts
                .order
            {
                Order::Counter => "counter",
                Order::Queue => "queue",
                Order::Position => "position",
                Order::Clock | Order::Floor => "clock",
                Order::Strict => "strict",
                Order::Snapshot => "snapshot",
            }),
            parents: facts.parents.iter().map(|it| it.as_str().into()).collect(),
            identity: facts.identity.map(|identity| match identity.trusted {
                true => "--dedupe-key",
                false => "message id and content",
            }),
            request: None,
        }
    }

    pub fn show(&mut self, preview: Preview) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (method, url, headers, body) = match preview {
            Preview::Http { url, request } => {
                let (head, body) = request.into_parts();
                let headers = head
                    .headers
                    .iter()
                    .map(|(name, it)| match it.is_sensitive() {
                        true => (name.to_string(), HIDDEN.to_owned()),
                        false => (name.to_string(), text(it.as_bytes())),
                    });
                (head.method.to_string(), url, headers.collect(), body)
            }
            Preview::Amqp { queue, envelope } => {
                let headers = envelope.headers.iter();
                let headers =
                    headers.map(|(name, it)| (text(name), text(&it.text().unwrap_or_default())));
                (
                    "PUBLISH".into(),
                    queue.into(),
                    headers.collect(),
                    envelope.body,
                )
            }
        };
        self.request = Some(Sent {
            method,
            url,
            headers,
            length: body.len(),
            body: String::from_utf8(body.into()).ok(),
        });
    }

    pub fn reject(&mut self, cause: &str) {
        (self.outcome, self.cause) = ("dead", Some(cause.to_owned()));
    }

    pub fn is_dead(&self) -> bool {
        self.outcome == "dead"
    }

    pub fn text(&self) -> String {
        let title = match (&self.kind, &self.id, self.outcome) {
            (Some(kind), Some(id), _) => format!("{kind} {id}"),
            (_, _, "send") => "plain event".to_owned(),
            _ => "message".to_owned(),
        };
        let version = self.version.as_ref().zip(self.order);
        let fields = [
            (self.outcome, self.cause.clone()),
            ("op", self.op.map(Into::into)),
            (
                "version",
                version.map(|(it, order)| format!("{it} ({order})")),
            ),
            (
                "order",
                self.order.filter(|_| version.is_none()).map(Into::into),
            ),
            (
                "waits for",
                Some(self.parents.join(", ")).filter(|it| !it.is_empty()),
            ),
            ("identity", self.identity.map(Into::into)),
        ];
        let fields = fields.into_iter();
        let mut lines = vec![title];
        lines.extend(fields.filter_map(|(name, it)| Some(format!("  {name:10} {}", it?))));
        if let Some(sent) = &self.request {
            let mut request = vec![format!("{} {}", sent.method, sent.url)];
            request.extend(
                sent.headers
                    .iter()
                    .map(|(name, it)| format!("{name}: {it}")),
            );
            request.push(String::new());
            match &sent.body {
                Some(body) => request.extend(body.lines().map(|it| it.replace('\t', "  "))),
                None => request.push(format!("({} bytes that are not UTF-8)", sent.length)),
            }
            lines.push(String::new());
            lines.extend(request.iter().map(|line| format!("  {line}")));
        }
        let lines = lines
            .iter()
            .map(|it| printable(it).trim_end().to_owned() + "\n");
        lines.collect()
    }
}

/// A listed row that the service has not had is sent as a create.
pub fn first_op(change: &Change) -> Op {
    match (&change.facts.origin, change.facts.op) {
        (Origin::Listed { .. }, Op::Update) => Op::Create,
        (_, op) => op,
    }
}

fn as_map<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}
