//! `--header`: a template, or a file that may be rotated.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;

use super::holes::{self, Name};
use super::{Names, Request, headers};
use crate::message::{Piece, Template};

/// A file is read again when its last reading is this old. That sees every way of replacing it,
/// and costs less than asking for its metadata at each request.
const FRESH: Duration = Duration::from_millis(10);

/// They frame the request, and a wrong one would corrupt the next.
const RESERVED: [&str; 4] = [
    "connection",
    "content-length",
    "transfer-encoding",
    "upgrade",
];

pub struct ExtraHeader {
    pub name: HeaderName,
    source: Source,
}

enum Source {
    Constant(HeaderValue),
    Template(Template<Name>),
    File(File),
}

struct File {
    /// Such as `Bearer `, which token files do not hold.
    scheme: String,
    path: PathBuf,
    last: Mutex<Option<(Instant, HeaderValue)>>,
}

impl ExtraHeader {
    /// `Name: TEMPLATE`, `Name: @file` or `Authorization: SCHEME @file`. Errors quote no value.
    pub fn parse(text: &str, names: Names) -> Result<Self, String> {
        let named = text.split_once(':').and_then(|(name, value)| {
            Some((HeaderName::try_from(name.trim()).ok()?, value.trim()))
        });
        let (name, value) = named.ok_or("write it like 'Name: value' or 'Name: @file'")?;
        if RESERVED.contains(&name.as_str()) {
            return Err(format!("{name} is set by the relay alone"));
        }
        let file = value.split_once('@').filter(|(before, _)| {
            let is_scheme = before.ends_with(' ') && !before.trim_end().contains(' ');
            before.is_empty() || is_scheme && name.as_str().ends_with("authorization")
        });
        let source = match file {
            Some((_, "")) => return Err(format!("{name}: name a file after the @")),
            Some((scheme, path)) => Source::File(File {
                scheme: scheme.to_owned(),
                path: path.into(),
                last: Mutex::default(),
            }),
            None => Source::parse(value, names).map_err(|problem| format!("{name}: {problem}"))?,
        };
        Ok(Self { name, source })
    }

    /// Its value, unless that is in a file. An error is the message's fault.
    pub(super) fn value_for(&self, request: &Request) -> Result<Option<HeaderValue>, String> {
        let pieces = match &self.source {
            Source::Constant(value) => return Ok(Some(value.clone())),
            Source::Template(template) => template.pieces(),
            Source::File(_) => return Ok(None),
        };
        let problem = |problem: &dyn fmt::Display| format!("--header {}: {problem}", self.name);
        let (mut text, mut has_literal) = (String::new(), false);
        for piece in pieces {
            let part = holes::fill(piece, request).map_err(|it| problem(&it))?;
            match piece {
                Piece::Text(_) => (text, has_literal) = (text + &part, true),
                _ => text += &headers::escape(part.as_bytes()),
            }
        }
        let mut value = HeaderValue::from_bytes(text.as_bytes()).map_err(|it| problem(&it))?;
        value.set_sensitive(has_literal);
        Ok(Some(value))
    }

    /// Its value, unless that depends on a message. An error is no message's fault.
    pub(super) fn common_value(&self) -> Result<Option<HeaderValue>, String> {
        match &self.source {
            Source::Constant(value) => Ok(Some(value.clone())),
            Source::Template(_) => Ok(None),
            Source::File(file) => file.value().map(Some).map_err(|problem| {
                format!(
                    "--header {}: cannot use {:?}: {problem}",
                    self.name, file.path
                )
            }),
        }
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self.source, Source::File(_))
    }
}

impl Source {
    fn parse(text: &str, names: Names) -> Result<Self, String> {
        // The parser's own words would quote what stands between the braces of a secret.
        let template = names.parse(text).or(Err(
            "a {…} is not {kind}, {id}, {version}, {op}, {parent.KIND} or a selector; \
             write {{ and }} for braces",
        ))?;
        secret(text)?;
        Ok(match template.pieces() {
            [] => Self::Constant(secret("")?),
            [Piece::Text(text)] => Self::Constant(secret(text)?),
            _ => Self::Template(template),
        })
    }
}

impl File {
    fn value(&self) -> Result<HeaderValue, String> {
        let mut last = self.last.lock();
        if let Some((_, value)) = last.as_ref().filter(|(read, _)| read.elapsed() < FRESH) {
            return Ok(value.clone());
        }
        let bytes = std::fs::read(&self.path).map_err(|error| error.to_string())?;
        let value = match encoding_rs::UTF_8.decode(&bytes).0.trim() {
            "" => return Err("it is empty".to_owned()),
            text => secret(&[&self.scheme, text].concat())?,
        };
        *last = Some((Instant::now(), value.clone()));
        Ok(value)
    }
}

fn secret(text: &str) -> Result<HeaderValue, &'static str> {
    let value = HeaderValue::from_bytes(text.as_bytes());
    let mut value = value.or(Err("the value holds a line break or a control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl fmt::Debug for ExtraHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
