//! Where in a message a value is: the syntax. [`View`](super::View) finds the value.

use std::fmt;

use super::Properties;

const MAX_GROUPS: usize = 8;

/// What ends a name, unless a backslash stands before it.
const RESERVED: &[char] = &['|', ',', '#', '=', '<', '>'];

const FORMS: &str = "write /json/pointer, header:NAME, prop:NAME, key, key:N, exchange, queue, \
                     body, item or root:/pointer";

#[derive(Clone, PartialEq)]
pub struct Selector {
    text: Box<str>,
    pub(super) term: Term,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Term {
    Source(Source),
    /// The Nth dotted word; negative from the end.
    Word(Box<Term>, i32),
    /// The first that is present and not null.
    First(Vec<Term>),
    Tuple(Vec<Term>),
}

/// Pointers are in the syntax of RFC 6901, so the empty one is the whole value.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Source {
    /// In the item, row or record if there is one, else in the body.
    Pointer(String),
    Root(String),
    /// Inside Kafka Connect's `schema` and `payload` wrapper, if the body has it.
    Connect(String),
    /// An attribute of a CloudEvent, structured or binary, as a pointer into the former.
    CloudEvent(String),
    Header(String),
    Property(&'static str),
    Key,
    Exchange,
    Queue,
    Body,
    /// The id of the master that lists a row.
    Master,
    /// Of an HTTP answer.
    Status,
}

impl Selector {
    /// A selector on messages. The error says how to mend `text`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let selector = Self::parse_any(text)?;
        match selector.term.any(&|source| *source == Source::Status) {
            true => Err(format!("a message has no status; {FORMS}")),
            false => Ok(selector),
        }
    }

    /// A selector on HTTP answers: `status`, `body` and pointers.
    pub fn parse_for_answer(text: &str) -> Result<Self, String> {
        use Source::{Body, Pointer, Root, Status};
        let foreign = |source: &Source| !matches!(source, Status | Body | Pointer(_) | Root(_));
        let selector = Self::parse_any(text).ok();
        selector.filter(|it| !it.term.any(&foreign)).ok_or_else(|| {
            format!("{text:?} is no part of an answer; write status, body or /json/pointer")
        })
    }

    /// A selector that names a place in the JSON body, or alternatives of such.
    pub fn parse_place(text: &str) -> Result<Self, String> {
        let selector = Self::parse(text)?;
        let is_place = |term: &Term| matches!(term, Term::Source(source) if source.is_in_body());
        match selector.term.alternatives().iter().all(is_place) {
            true => Ok(selector),
            false => Err(format!(
                "{text:?} is no place in a JSON body; write /json/pointer, or body for all of it"
            )),
        }
    }

    pub(super) fn is(&self, source: &Source) -> bool {
        matches!(&self.term, Term::Source(own) if own == source)
    }

    /// Whether what it finds depends on the item that is being read.
    pub(super) fn is_relative(&self) -> bool {
        self.term
            .any(&|source| matches!(source, Source::Pointer(_)))
    }

    pub(super) fn reads_only(&self, test: impl Fn(&Source) -> bool) -> bool {
        !self.term.any(&|source| !test(source))
    }

    fn parse_any(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mut parser = Parser {
            rest: text,
            depth: 0,
        };
        let term = parser.tuple().and_then(|term| match parser.rest {
            "" => Ok(term),
            rest => Err(format!(
                "it cannot go on with {rest:?}; within a name, put a backslash before | , # = < >"
            )),
        });
        match term {
            Ok(term) => Ok(Self {
                text: text.into(),
                term,
            }),
            Err(problem) => Err(format!("{text:?} is not a selector: {problem}")),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Source {
    pub fn is_in_body(&self) -> bool {
        use Source::{Body, CloudEvent, Connect, Pointer, Root};
        matches!(
            self,
            Pointer(_) | Root(_) | Connect(_) | CloudEvent(_) | Body
        )
    }
}

impl Term {
    pub fn alternatives(&self) -> &[Term] {
        match self {
            Term::First(terms) => terms,
            term => std::slice::from_ref(term),
        }
    }

    pub fn any(&self, test: &dyn Fn(&Source) -> bool) -> bool {
        match self {
            Term::Source(source) => test(source),
            Term::Word(term, _) => term.any(test),
            Term::First(terms) | Term::Tuple(terms) => terms.iter().any(|term| term.any(test)),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn tuple(&mut self) -> Result<Term, String> {
        self.list(',', Self::first, Term::Tuple)
    }

    fn first(&mut self) -> Result<Term, String> {
        self.list('|', Self::word, Term::First)
    }

    fn list(
        &mut self,
        separator: char,
        element: fn(&mut Self) -> Result<Term, String>,
        many: fn(Vec<Term>) -> Term,
    ) -> Result<Term, String> {
        let mut terms = vec![element(self)?];
        while self.eat(separator) {
            terms.push(element(self)?);
        }
        Ok(match <[Term; 1]>::try_from(terms) {
            Ok([only]) => only,
            Err(terms) => many(terms),
        })
    }

    fn word(&mut self) -> Result<Term, String> {
        let term = match self.eat('(') {
            true => self.group()?,
            false => source(&self.name())?,
        };
        match self.eat('#') {
            true => word(term, &self.name()),
            false => Ok(term),
        }
    }

    fn group(&mut self) -> Result<Term, String> {
        if self.depth == MAX_GROUPS {
            return Err(format!("brackets nest at most {MAX_GROUPS} deep"));
        }
        self.depth += 1;
        let term = self.tuple()?;
        self.depth -= 1;
        match self.eat(')') {
            true => Ok(term),
            false => Err("a ( is not closed".into()),
        }
    }

    /// Other backslashes are kept, since PHP puts them in the names of headers.
    fn name(&mut self) -> String {
        let mut name = String::new();
        let mut chars = self.rest.chars();
        while let Some(c) = chars.next() {
            let escapable = |c| RESERVED.contains(&c) || c == ')';
            match c {
                '\\' if chars.as_str().starts_with(escapable) => name.extend(chars.next()),
                ')' if self.depth > 0 => break,
                c if RESERVED.contains(&c) => break,
                c => name.push(c),
            }
            self.rest = chars.as_str();
        }
        name.trim().to_owned()
    }

    fn eat(&mut self, c: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(c);
        rest.inspect(|rest| self.rest = rest).is_some()
    }
}

fn word(term: Term, number: &str) -> Result<Term, String> {
    match number.parse() {
        Ok(n) => Ok(Term::Word(Box::new(term), n)),
        Err(_) => Err(format!(
            "{number:?} is not the number of a word; the first is 0 and the last -1"
        )),
    }
}

fn source(name: &str) -> Result<Term, String> {
    if name.starts_with('/') {
        return pointer(name).map(|pointer| Term::Source(Source::Pointer(pointer)));
    }
    let split = name.split_once(':').map(|(form, it)| (form, it.trim()));
    Ok(Term::Source(match (name, split) {
        ("key", _) => Source::Key,
        ("exchange", _) => Source::Exchange,
        ("queue", _) => Source::Queue,
        ("body", _) => Source::Body,
        ("item", _) => Source::Pointer(String::new()),
        ("master", _) => Source::Master,
        ("status", _) => Source::Status,
        (_, Some(("key", number))) => return word(Term::Source(Source::Key), number),
        (_, Some(("root", text))) => Source::Root(pointer(text)?),
        (_, Some(("connect", text))) => Source::Connect(pointer(text)?),
        (_, Some((form @ ("header" | "ce"), ""))) => return Err(format!("{form}: needs a name")),
        (_, Some(("header", name))) => Source::Header(name.into()),
        (_, Some(("ce", name))) => Source::CloudEvent(pointer(&format!("/{name}"))?),
        (_, Some(("prop", name))) => Source::Property(property(name)?),
        ("", _) | (_, Some(_)) => return Err(FORMS.into()),
        (_, None) => {
            let path = name.trim_start_matches(['$', '.']).replace('.', "/");
            let path = path.escape_debug();
            return Err(format!("for a JSON field write /{path}; or {FORMS}"));
        }
    }))
}

/// A lone `/` is the whole value, which is what people mean by it.
fn pointer(text: &str) -> Result<String, String> {
    let mut escapes = text.split('~').skip(1);
    match text {
        "/" => Ok(String::new()),
        _ if !text.starts_with('/') => Err("a pointer starts with /".into()),
        _ if text.ends_with('/') => Err("a pointer does not end with /".into()),
        _ if escapes.all(|rest| rest.starts_with(['0', '1'])) => Ok(text.into()),
        _ => Err("within a name of a pointer, write ~ as ~0 and / as ~1".into()),
    }
}

/// Clients spell them `message_id`, `message-id` and `messageId`.
fn property(name: &str) -> Result<&'static str, String> {
    let letters = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let mut names = Properties::NAMES.into_iter();
    names
        .find(|it| letters(it) == letters(name))
        .ok_or_else(|| {
            let names = Properties::NAMES.join(", ");
            format!("the properties are {names}")
        })
}
