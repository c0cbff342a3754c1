//! The path and query of a URL, with holes.

use std::borrow::Cow;
use std::fmt;

use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Names;
use super::holes::Name;
use crate::message::{Piece, Template};

/// What is escaped in a value: all that any server takes for a delimiter.
pub(super) const VALUE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What is escaped in the text around the holes, as a browser would.
const LITERAL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'`')
    .add(b'{')
    .add(b'}');

/// Its query may hold a secret, which errors and `Debug` leave out.
#[derive(Clone, PartialEq)]
pub struct Path {
    template: Template<Name>,
    /// With a letter in each hole.
    shape: Uri,
}

impl Path {
    pub fn parse(text: &str, names: Names) -> Result<Self, String> {
        let slash = if text.starts_with('/') { "" } else { "/" };
        let template = names.parse(&[slash, text].concat())?;
        let fragment = |piece: &Piece<Name>| matches!(piece, Piece::Text(it) if it.contains('#'));
        if template.pieces().iter().any(fragment) {
            return Err("a # is never sent to a service; write it as %23".to_owned());
        }
        let shape = join(&template, |_| Ok("x".into()))?;
        if shape.path().contains("/:") {
            return Err("write a hole as {id}, not as :id".to_owned());
        }
        Ok(Self { template, shape })
    }

    pub(super) fn holes(&self) -> impl Iterator<Item = &Piece<Name>> {
        let pieces = self.template.pieces().iter();
        pieces.filter(|piece| !matches!(piece, Piece::Text(_)))
    }

    /// Refuses a segment that comes out empty, `.` or `..`. No escape would do, since servers
    /// read `%2E%2E` as `..` too, and a delete would then reach the wrong resource.
    pub(super) fn render<'a>(
        &'a self,
        fill: impl Fn(&'a Piece<Name>) -> Result<Cow<'a, str>, String>,
    ) -> Result<Uri, String> {
        if self.holes().next().is_none() {
            return Ok(self.shape.clone());
        }
        let uri = join(&self.template, fill)?;
        let mut segments = uri.path().split('/').zip(self.shape.path().split('/'));
        match segments.find(|(it, shape)| matches!(*it, "" | "." | "..") && it != shape) {
            Some((segment, _)) => Err(format!("{segment:?} cannot be a segment of a URL's path")),
            None => Ok(uri),
        }
    }

    /// `uri`, which was rendered from this, without the query values that the user wrote out.
    pub(super) fn redact(&self, uri: &Uri) -> String {
        let (Some(query), Some(shape)) = (uri.query(), self.shape.query()) else {
            return uri.path().to_owned();
        };
        let pairs = query.split('&').zip(shape.split('&'));
        let pairs = pairs.map(|(pair, shape)| match pair.split_once('=') {
            Some((name, _)) if pair == shape => format!("{name}=***"),
            _ => pair.to_owned(),
        });
        format!("{}?{}", uri.path(), pairs.collect::<Vec<_>>().join("&"))
    }
}

fn join<'a>(
    template: &'a Template<Name>,
    fill: impl Fn(&'a Piece<Name>) -> Result<Cow<'a, str>, String>,
) -> Result<Uri, String> {
    let mut text = String::with_capacity(64);
    for piece in template.pieces() {
        match piece {
            Piece::Text(literal) => text.extend(utf8_percent_encode(literal, LITERAL)),
            hole => text.extend(utf8_percent_encode(&fill(hole)?, VALUE)),
        }
    }
    Uri::try_from(text).map_err(|error| format!("the URL cannot be sent: {error}"))
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.shape.path())
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;

    use super::*;

    fn parse(text: &str) -> Result<Path, String> {
        let (declared, kinds) = (&[][..], &[][..]);
        Path::parse(text, Names { declared, kinds })
    }

    #[test]
    fn no_value_changes_the_shape_of_a_url() {
        let path = parse("/a/{id}/b?x={id}&y=1").unwrap();
        let alphabet: Vec<_> = "../\\?#&=%2eE;+ \0\r\né{}".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let length = random.usize(..5);
            let letters = (0..length).filter_map(|_| random.choice(&alphabet));
            let value: String = letters.collect();
            let Ok(uri) = path.render(|_| Ok(value.as_str().into())) else {
                assert!(matches!(&value[..], "" | "." | ".."), "{value:?}");
                continue;
            };
            let url = url::Url::parse(&format!("http://service{uri}")).unwrap();
            let segments = url.path_segments().unwrap();
            let segments = segments.map(|it| percent_decode_str(it).decode_utf8().unwrap());
            assert_eq!(segments.collect::<Vec<_>>(), ["a", &value, "b"]);
            let values = url.query_pairs().map(|(_, value)| value);
            assert_eq!(values.collect::<Vec<_>>(), [&value, "1"]);
        }
    }

    #[test]
    fn dots_are_refused_only_as_a_whole_segment() {
        let render = |text, value: &'static str| {
            let uri = parse(text)?.render(|_| Ok(value.into()));
            uri.map(|uri| uri.to_string())
        };
        assert_eq!(render("/a/{id}.json/", "..").unwrap(), "/a/...json/");
        assert_eq!(render("/é b?q={id}", "").unwrap(), "/%C3%A9%20b?q=");
        assert!(render("/a/{kind}{id}", ".").is_err());
        assert!(render("/a/:id", "1").unwrap_err().contains("{id}"));
    }
}
