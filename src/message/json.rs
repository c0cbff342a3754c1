//! JSON, read in place. Values keep their exact text, so no number passes through a float.
//!
//! An object or array is indexed when a pointer first steps into it, and then serves every other
//! pointer without a second look at its text.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;

use serde::de::{self, Deserializer as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 128;
const TOO_DEEP: &str = "the JSON is nested more than 128 deep";

/// Bounds the index, and with it the items of a batch and the rows of a list.
pub(super) const MAX_MEMBERS: usize = 100_000;
const TOO_MANY: &str = "an array or object has more than 100000 members";

/// Of JSON within strings within JSON. Each layer is a copy.
const MAX_LAYERS: u8 = 4;

/// Valid JSON, shorter than 4 GiB.
pub(super) struct Document<'a> {
    text: Cow<'a, str>,
    root: Node,
    /// How many strings it lies within.
    layer: u8,
}

/// A value of a [`Document`].
#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    document: &'a str,
    layer: u8,
    node: &'a Node,
}

struct Node {
    span: Span,
    inside: OnceCell<Inside>,
}

enum Inside {
    /// The names of an array's members are empty.
    Members(Vec<(Span, Node)>),
    /// A string that holds an object or an array.
    Quoted(Box<Document<'static>>),
    Nothing,
    Refused(&'static str),
}

#[derive(Clone, Copy, Default)]
struct Span(u32, u32);

impl Span {
    fn of(part: &str, whole: &str) -> Self {
        let start = part.as_ptr().addr() - whole.as_ptr().addr();
        Self(start as u32, (start + part.len()) as u32)
    }

    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

impl Node {
    fn new(part: &str, whole: &str) -> Self {
        Self {
            span: Span::of(part, whole),
            inside: OnceCell::new(),
        }
    }
}

impl<'a> Document<'a> {
    /// The error holds none of `text`.
    pub fn parse(text: Cow<'a, str>) -> Result<Self, String> {
        if u32::try_from(text.len()).is_err() {
            return Err("the JSON is longer than 4 GiB".into());
        }
        if too_deep(text.as_bytes()) {
            return Err(TOO_DEEP.into());
        }
        let value = text.trim_matches([' ', '\t', '\r', '\n']);
        let root = Node::new(value, &text);
        let checked = match value.starts_with(['{', '[']) {
            true => index(value, &text).map(|members| drop(root.inside.set(members))),
            false => serde_json::from_str::<&RawValue>(value).map(drop),
        };
        match checked {
            Ok(()) => Ok(Self {
                text,
                root,
                layer: 0,
            }),
            Err(error) if error.is_data() => Err(TOO_MANY.into()),
            Err(error) => Err(format!("the body is not JSON ({error})")),
        }
    }

    /// From the text of a value of another document.
    pub fn part(text: &'a str) -> Self {
        Self {
            root: Node::new(text, text),
            text: text.into(),
            layer: 0,
        }
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            document: &self.text,
            layer: self.layer,
            node: &self.root,
        }
    }
}

impl<'a> Json<'a> {
    pub fn raw(self) -> &'a str {
        &self.document[self.node.span.range()]
    }

    pub fn is_null(self) -> bool {
        self.raw() == "null"
    }

    pub fn is_string(self) -> bool {
        self.raw().starts_with('"')
    }

    pub fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.raw().starts_with('[')
    }

    /// Whether it is text or a number.
    pub fn is_scalar(self) -> bool {
        !self.raw().starts_with(['{', '[', 't', 'f', 'n'])
    }

    /// What a string holds; of anything else, its JSON.
    pub fn text(self) -> Cow<'a, str> {
        unquote(self.raw())
    }

    /// The object or array that a string holds; anything else as it is.
    pub fn opened(self) -> Self {
        match self.is_string().then(|| self.inside()) {
            Some(Inside::Quoted(document)) => document.root().opened(),
            _ => self,
        }
    }

    /// The value at `pointer`, null included.
    pub fn at(self, pointer: &str) -> Result<Option<Self>, &'static str> {
        let mut value = self;
        for step in steps(pointer) {
            match value.opened().member(&step)? {
                Some(member) => value = member,
                None => return Ok(None),
            }
        }
        Ok(Some(value))
    }

    /// The values of an array or an object.
    pub fn members(self) -> Result<impl ExactSizeIterator<Item = Self>, &'static str> {
        Ok(self.index()?.iter().map(move |(_, node)| self.to(node)))
    }

    /// A member that is there, not null and readable.
    pub fn field(self, name: &str) -> Option<Self> {
        let member = self.opened().member(name).ok()?;
        member.filter(|it| !it.is_null())
    }

    /// Whether the member `name` has this text.
    pub fn says(self, name: &str, text: &str) -> bool {
        self.field(name).is_some_and(|it| it.text() == text)
    }

    /// The names and values of an object. Anything else has none.
    pub fn fields(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let this = self.opened();
        let members = this.index().ok().filter(|_| this.is_object());
        let field = move |(name, node): &'a (Span, Node)| {
            (unquote(&this.document[name.range()]), this.to(node))
        };
        members.unwrap_or_default().iter().map(field)
    }

    /// This value's text, with `new` in place of the value at `pointer`, if there is one.
    pub fn replacing(self, pointer: &str, new: &str) -> String {
        self.replace(&mut steps(pointer), new)
    }

    fn replace(self, steps: &mut dyn Iterator<Item = Cow<'_, str>>, new: &str) -> String {
        if let Some(Inside::Quoted(document)) = self.is_string().then(|| self.inside()) {
            return quote(&document.root().replace(steps, new));
        }
        let Some(step) = steps.next() else {
            return new.to_owned();
        };
        let Ok(Some(member)) = self.member(&step) else {
            return self.raw().to_owned();
        };
        let (outer, inner) = (self.node.span.range(), member.node.span.range());
        let before = &self.document[outer.start..inner.start];
        let after = &self.document[inner.end..outer.end];
        [before, &member.replace(steps, new), after].concat()
    }

    /// Of two members with one name the last counts, as it will for the service.
    fn member(self, name: &str) -> Result<Option<Self>, &'static str> {
        let members = self.index()?;
        let found = match self.is_array() {
            true => name.parse().ok().and_then(|n: usize| members.get(n)),
            false => members.iter().rfind(|(span, _)| {
                let quoted = &self.document[span.range()];
                quoted.len() >= name.len() + 2 && unquote(quoted) == name
            }),
        };
        Ok(found.map(|(_, node)| self.to(node)))
    }

    fn index(self) -> Result<&'a [(Span, Node)], &'static str> {
        match self.inside() {
            Inside::Members(members) => Ok(members),
            Inside::Refused(cause) => Err(cause),
            Inside::Quoted(_) | Inside::Nothing => Ok(&[]),
        }
    }

    fn to(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    fn inside(self) -> &'a Inside {
        self.node.inside.get_or_init(|| {
            if self.is_object() || self.is_array() {
                return index(self.raw(), self.document).unwrap_or(Inside::Refused(TOO_MANY));
            }
            let text = self.text();
            if !self.is_string() || !text.trim_start().starts_with(['{', '[', '"']) {
                return Inside::Nothing;
            }
            if self.layer == MAX_LAYERS {
                return Inside::Refused("JSON lies within strings more than 4 deep");
            }
            let layer = self.layer + 1;
            match Document::parse(text.into_owned().into()).map(|it| Document { layer, ..it }) {
                Ok(inner) if inner.root().opened().is_string() => Inside::Nothing,
                Ok(inner) => Inside::Quoted(Box::new(inner)),
                Err(cause) if cause == TOO_DEEP => Inside::Refused(TOO_DEEP),
                Err(cause) if cause == TOO_MANY => Inside::Refused(TOO_MANY),
                Err(_) => Inside::Refused("a string that a pointer steps into is not JSON"),
            }
        })
    }
}

/// The names that a JSON pointer is made of.
pub(super) fn steps(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let steps = pointer.as_bytes().split(|&byte| byte == b'/').skip(1);
    steps.map(move |step| {
        let start = step.as_ptr().addr() - pointer.as_ptr().addr();
        let name = &pointer[start..start + step.len()];
        match step.contains(&b'~') {
            true => name.replace("~1", "/").replace("~0", "~").into(),
            false => name.into(),
        }
    })
}

pub(super) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A string with half a surrogate pair keeps its escapes, and so stays unlike every other.
fn unquote(raw: &str) -> Cow<'_, str> {
    match raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"')) {
        Some(inner) if inner.bytes().any(|byte| byte == b'\\') => {
            serde_json::from_str::<String>(raw).map_or(inner.into(), Cow::Owned)
        }
        Some(inner) => inner.into(),
        None => raw.into(),
    }
}

fn too_deep(text: &[u8]) -> bool {
    // Few texts have even that many brackets, and counting them in bytes is vectorised.
    let opens = |chunk: &[u8]| {
        chunk
            .iter()
            .map(|byte| u8::from(byte | 0x20 == b'{'))
            .sum::<u8>()
    };
    let mut count = 0;
    if text.chunks(u8::MAX.into()).all(|chunk| {
        count += usize::from(opens(chunk));
        count <= MAX_DEPTH
    }) {
        return false;
    }
    let (mut bytes, mut depth) = (text.iter(), 0_usize);
    while let Some(byte) = bytes.find(|&&it| it == b'"' || matches!(it | 0x20, b'{' | b'}')) {
        match byte {
            b'"' => {
                while bytes.find(|it| matches!(it, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            b'{' | b'[' if depth == MAX_DEPTH => return true,
            b'{' | b'[' => depth += 1,
            _ => depth = depth.saturating_sub(1),
        }
    }
    false
}

/// Checks and indexes `value`, an object or an array within `document`.
fn index(value: &str, document: &str) -> Result<Inside, serde_json::Error> {
    let mut parser = serde_json::Deserializer::from_str(value);
    let members = parser.deserialize_any(Indexer {
        document,
        end: Span::of(value, document).1,
        members: Vec::with_capacity(16),
    })?;
    parser.end().map(|()| Inside::Members(members))
}

struct Indexer<'a> {
    document: &'a str,
    /// Of the object or array.
    end: u32,
    members: Vec<(Span, Node)>,
}

impl Indexer<'_> {
    fn add<E: de::Error>(&mut self, name: Span, value: &str) -> Result<(), E> {
        if self.members.len() == MAX_MEMBERS {
            return Err(E::custom(TOO_MANY));
        }
        let node = Node::new(value, self.document);
        self.members.push((name, node));
        Ok(())
    }
}

impl<'de> Visitor<'de> for Indexer<'_> {
    type Value = Vec<(Span, Node)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    /// A value is what lies between two names, since serde_json would read a raw one twice.
    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let document = self.document;
        let mut next_name = || {
            let entry = map.next_entry::<&RawValue, IgnoredAny>()?;
            Ok(entry.map(|(name, _)| Span::of(name.get(), document)))
        };
        let mut next = next_name()?;
        while let Some(name) = next {
            next = next_name()?;
            let between = &document[Span(name.1, next.map_or(self.end, |it| it.0)).range()];
            let value = between.trim_ascii().strip_prefix(':');
            let value = value.and_then(|it| it.strip_suffix([',', '}']));
            // There is none only if something follows the object, which is then refused.
            self.add(name, value.unwrap_or(between).trim_ascii())?;
        }
        Ok(self.members)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<Self::Value, A::Error> {
        while let Some(value) = seq.next_element::<&RawValue>()? {
            self.add(Span::default(), value.get())?;
        }
        Ok(self.members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_its_exact_text_however_the_object_is_spaced() {
        let values = [r#""a,}""#, "{}", r#"{"b":[1,{}] }"#, "1.50", r#"":""#];
        for space in ["", " ", "\r\n\t "] {
            let members =
                values.map(|it| [space, r#""\u0061\":""#, space, ":", space, it].concat());
            let text = [
                space,
                "{",
                &members.join(&[space, ","].concat()),
                space,
                "}",
                space,
            ]
            .concat();
            let document = Document::parse(text.as_str().into()).unwrap();
            let found = document.root().members().unwrap().map(Json::raw);
            assert_eq!(Vec::from_iter(found), values);
        }
        for text in [r#"{"a":1}é"#, r#"{"a":1},"#, r#"{"a":1,}"#, r#"{"a":1"#] {
            assert!(Document::parse(text.into()).is_err(), "{text}");
        }
    }

    #[test]
    fn only_brackets_outside_strings_count_as_depth() {
        let nested =
            |depth, inner: &str| ["[".repeat(depth), inner.into(), "]".repeat(depth)].concat();
        let deep = |text: String| too_deep(text.as_bytes());
        assert!(!deep(nested(MAX_DEPTH, r#""[\"[","\\",1"#)));
        assert!(!deep(nested(MAX_DEPTH - 1, &"{},".repeat(500))));
        assert!(deep(nested(MAX_DEPTH, r#""]\"]","\\",{}"#)));
        assert!(deep(nested(1000, "")));
    }
}
