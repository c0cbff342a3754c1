//! Text with holes, as in routes, headers and the keys of locks.

use super::Selector;

/// `{name}` is a hole that the caller knows as an `N`, `{SEL}` is filled from the message, and
/// `{{` and `}}` are the braces themselves. The caller fills and escapes.
#[derive(Debug, Clone, PartialEq)]
pub struct Template<N>(Vec<Piece<N>>);

#[derive(Debug, Clone, PartialEq)]
pub enum Piece<N> {
    /// Never empty, and never next to another.
    Text(String),
    Named(N),
    Selected(Selector),
}

impl<N> Template<N> {
    /// `named` gets the inside of each hole and gives `Ok(None)` where that is to be read as a
    /// selector. Errors repeat no text outside the holes, which may be a secret.
    pub fn parse(
        mut text: &str,
        mut named: impl FnMut(&str) -> Result<Option<N>, String>,
    ) -> Result<Self, String> {
        let mut template = Self(Vec::new());
        while let Some(at) = text.find(['{', '}']) {
            let (brace, rest) = text[at..].split_at(1);
            template.push_text(&text[..at]);
            if let Some(rest) = rest.strip_prefix(brace) {
                template.push_text(brace);
                text = rest;
                continue;
            }
            let hole = rest.split_once('}');
            let Some((hole, rest)) = hole.filter(|(it, _)| brace == "{" && !it.contains('{'))
            else {
                return Err(format!(
                    "a {brace} has no partner; write {brace}{brace} for the character itself"
                ));
            };
            template.0.push(match named(hole.trim())? {
                Some(name) => Piece::Named(name),
                None => Piece::Selected(Selector::parse(hole)?),
            });
            text = rest;
        }
        template.push_text(text);
        Ok(template)
    }

    pub fn pieces(&self) -> &[Piece<N>] {
        &self.0
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Piece::Text(text.into())),
        }
    }
}
