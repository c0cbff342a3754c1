//! Where changes go, in what shape, and what the answers mean.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method};

use super::lookups::LookupFlags;
use super::per_kind::split_kind;
use super::secure::Secure;
use super::{Mistakes, urls, values};
use crate::broker::{self, Publisher};
use crate::message::{Condition, Op, Reader};
use crate::rules::Criteria;
use crate::target::{
    Client, Endpoint, ExtraHeader, Lookups, Names, Path, Proven, Route, Routes, Service, Target,
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "The service")]
pub struct RequestFlags {
    /// The URL that changes are posted to, or @FILE that holds it
    #[arg(long, value_name = "URL")]
    pub to: Option<String>,

    /// Reach --to over this Unix socket
    #[arg(long, value_name = "PATH")]
    unix_socket: Option<String>,

    /// Publish to this queue, in place of --to
    #[arg(long, value_name = "NAME")]
    pub to_queue: Option<String>,

    /// How long a request or a lookup may take [default: 30s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,

    /// The method and path for a kind or an op, as in 'sku.update=PUT /skus/{id}'; repeats.
    /// Holes: {kind}, {id}, {version}, {op}, {parent.KIND} and {SEL}
    #[arg(long, value_name = "[KIND[.OP]=]METHOD /PATH")]
    route: Vec<String>,

    /// A further header, with the holes of --route, or 'Name: @FILE' to follow a file; repeats
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// The Content-Type of every request [default: application/json for JSON, else the message's]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,

    /// Add the ce-* headers of a binary-mode CloudEvent
    #[arg(long)]
    cloudevents: bool,

    /// Accept only such an answer, as in /ok==true or status==200,409; repeats
    #[arg(long, value_name = "COND")]
    ok_when: Vec<String>,

    /// Such an answer makes the message dead at once; repeats
    #[arg(long, value_name = "COND")]
    dead_when: Vec<String>,

    /// Such an answer means that the service is unwell, and costs no attempt; repeats
    #[arg(long, value_name = "COND")]
    pause_when: Vec<String>,

    /// Trust the authorities in this PEM file for https://, in place of the system's
    #[arg(long, value_name = "FILE")]
    to_ca: Option<String>,

    /// Show the service this client certificate (PEM)
    #[arg(long, value_name = "FILE")]
    to_cert: Option<String>,

    /// The key of --to-cert, unless that file holds it too
    #[arg(long, value_name = "FILE")]
    to_key: Option<String>,

    #[command(flatten)]
    lookups: LookupFlags,
}

impl RequestFlags {
    /// `reader` and `broker` are `None` where their own flags have mistakes.
    pub fn check(
        self,
        declared: &[&str],
        reader: Option<&Reader>,
        broker: Option<&broker::Settings>,
        mistakes: &mut Mistakes,
    ) -> Option<(Target, Lookups)> {
        let kinds = reader.map_or(&[][..], |reader| &reader.schema().kinds);
        let names = Names { declared, kinds };
        let timeout = values::duration(self.timeout.as_deref().unwrap_or("30s"));
        let timeout = mistakes.check("--timeout", timeout);
        let headers = self.headers(names, mistakes);
        let mut secure = Secure::new("--to", [&self.to_ca, &self.to_cert, &self.to_key]);

        let to = self.to.as_ref().and_then(|text| {
            let (mut endpoint, path) = mistakes.check("--to", url(text, names))?;
            endpoint.socket = self.unix_socket.as_ref().map(Into::into);
            secure.apply(&mut endpoint, mistakes);
            Some((endpoint, path))
        });
        let service = to.as_ref().map(|(endpoint, _)| (endpoint, &headers));
        let by_kind = self.lookups.check(names, service, &mut secure, mistakes);
        if let Some(flags) = secure.unused() {
            let problem = "nothing is encrypted without an https:// URL in --to or --exists";
            mistakes.add(&flags, problem);
        }

        let target = match (&self.to, &self.to_queue) {
            (None, Some(queue)) => self.queue(queue.trim(), broker, timeout, mistakes),
            (given, queue) => {
                if given.is_none() {
                    let example = "--to http://127.0.0.1:8080/events";
                    mistakes.add("--to", format!("name the service's URL, as in {example}"));
                } else if queue.is_some() {
                    mistakes.add("--to-queue", "it takes the place of --to; keep one");
                }
                self.service(to, headers, names, timeout, mistakes)
            }
        };
        let timeout = timeout?;
        Some((target?, Lookups { by_kind, timeout }))
    }

    fn service(
        &self,
        to: Option<(Endpoint, Path)>,
        headers: Arc<[ExtraHeader]>,
        names: Names,
        timeout: Option<Duration>,
        mistakes: &mut Mistakes,
    ) -> Option<Target> {
        let chosen = self.routes(names, mistakes);
        let content_type = mistakes.optional("--content-type", &self.content_type, content_type);
        let mut conditions = |flag, texts| mistakes.each(flag, texts, Condition::parse_for_answer);
        let criteria = Criteria {
            ok: conditions("--ok-when", &self.ok_when),
            dead: conditions("--dead-when", &self.dead_when),
            pause: conditions("--pause-when", &self.pause_when),
        };

        let (endpoint, path) = to?;
        let default = chosen.iter().find(|(whose, _)| whose.is_none());
        let method = Method::POST;
        let mut routes = Routes::new(default.map_or(Route { method, path }, |it| it.1.clone()));
        for (whose, route) in chosen {
            if let Some((kind, op)) = whose {
                routes.add(kind, op, route);
            }
        }
        Some(Target::Service(Box::new(Service {
            client: Client::new(endpoint),
            timeout: timeout?,
            routes,
            headers,
            content_type: content_type?,
            cloudevents: self.cloudevents,
            criteria,
            proven: Proven::default(),
            unfound: Default::default(),
        })))
    }

    fn routes(&self, names: Names, mistakes: &mut Mistakes) -> Vec<(Whose<'_>, Route)> {
        let mut routes: Vec<(Whose, Route)> = Vec::new();
        for text in &self.route {
            let (prefix, route) = split_kind(text);
            let whose = prefix.map(|it| kind_and_op(it, names.declared)).transpose();
            let whose = mistakes.check("--route", whose);
            let route = mistakes.check("--route", Route::parse(route, names));
            let Some(new) = whose.zip(route) else {
                continue;
            };
            if routes.iter().any(|old| old.0 == new.0 && old.1 != new.1) {
                let whose = prefix.map_or("without a kind".into(), |it| format!("for {it}"));
                mistakes.add("--route", format!("it is given twice {whose}; keep one"));
            }
            routes.push(new);
        }
        routes
    }

    fn headers(&self, names: Names, mistakes: &mut Mistakes) -> Arc<[ExtraHeader]> {
        let mut headers: Vec<ExtraHeader> = Vec::new();
        for text in &self.header {
            let header = ExtraHeader::parse(text, names).and_then(|new| {
                match headers.iter().any(|old| old.name == new.name) {
                    true => Err(format!("{} is given twice; keep one", new.name)),
                    false => Ok(new),
                }
            });
            headers.extend(mistakes.check("--header", header));
        }
        headers.into()
    }

    fn queue(
        &self,
        name: &str,
        broker: Option<&broker::Settings>,
        timeout: Option<Duration>,
        mistakes: &mut Mistakes,
    ) -> Option<Target> {
        for (flag, given) in [
            ("--unix-socket", self.unix_socket.is_some()),
            ("--route", !self.route.is_empty()),
            ("--header", !self.header.is_empty()),
            ("--content-type", self.content_type.is_some()),
            ("--cloudevents", self.cloudevents),
            ("--ok-when", !self.ok_when.is_empty()),
            ("--dead-when", !self.dead_when.is_empty()),
            ("--pause-when", !self.pause_when.is_empty()),
        ] {
            if given {
                mistakes.add(flag, "it is for --to, not for --to-queue; leave it out");
            }
        }
        let name = mistakes.check("--to-queue", broker::check_name(name))?;
        if broker?.queues.iter().any(|queue| queue == name) {
            mistakes.add("--to-queue", "the relay consumes that queue; name another");
        }
        let publisher = Publisher::new(broker?.cluster.clone(), name, timeout?);
        Some(Target::Queue(Box::new(publisher)))
    }
}

/// The kind and op that a route is for.
type Whose<'a> = Option<(&'a str, Option<Op>)>;

fn kind_and_op<'a>(text: &'a str, declared: &[&str]) -> Result<(&'a str, Option<Op>), String> {
    let Some((kind, word)) = text.rsplit_once('.').filter(|_| !declared.contains(&text)) else {
        return Ok((values::declared_kind(text, declared)?, None));
    };
    let op = match word.to_ascii_lowercase().as_str() {
        "create" | "created" => Op::Create,
        "update" | "updated" => Op::Update,
        "delete" | "deleted" => Op::Delete,
        _ => return Err(format!("{word:?} is no op; write create, update or delete")),
    };
    Ok((values::declared_kind(kind, declared)?, Some(op)))
}

fn content_type(text: &str) -> Result<HeaderValue, String> {
    let value = HeaderValue::from_str(text.trim()).ok();
    let value = value.filter(|_| text.contains('/'));
    value.ok_or_else(|| format!("{text:?} is not a media type; write it like application/json"))
}

pub(super) fn url(text: &str, names: Names) -> Result<(Endpoint, Path), String> {
    let [url] = &urls::servers(text, "http")?[..] else {
        return Err("give one URL, with one host".to_owned());
    };
    let (endpoint, path) = Endpoint::split(url)?;
    Ok((endpoint, Path::parse(path, names)?))
}
