//! The names of keys in Redis.

use crate::message::{Key, Piece, Template};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Hole {
    Name,
    Kind,
    Id,
}

/// `--lock-key`.
#[derive(Debug, Clone)]
pub struct KeyTemplate {
    text: String,
    template: Template<Hole>,
}

impl KeyTemplate {
    pub const DEFAULT: &str = "kinrelay:{name}:{kind}:{id}";

    pub fn parse(text: &str) -> Result<Self, String> {
        let template = Template::parse(text, |hole| match hole {
            "name" => Ok(Some(Hole::Name)),
            "kind" => Ok(Some(Hole::Kind)),
            "id" => Ok(Some(Hole::Id)),
            _ => Err(format!(
                "{hole:?} cannot be filled in; use {{name}}, {{kind}} and {{id}}"
            )),
        })?;
        if !template.pieces().contains(&Piece::Named(Hole::Id)) {
            return Err(format!(
                "{text:?} would be one lock for all entities; put {{id}} in it"
            ));
        }
        let text = text.to_owned();
        Ok(Self { text, template })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether two entities might get one key.
    pub(super) fn may_collide(&self) -> bool {
        self.text != Self::DEFAULT
    }

    /// Appends the Redis key of `key`'s lock.
    pub(super) fn write(&self, name: &str, key: &Key, output: &mut String) {
        // A plain event is no entity, so it stays out of the keys that a legacy consumer uses.
        if key.is_event() {
            return output.extend(["kinrelay:", name, ":", key.as_str()]);
        }
        output.extend(self.template.pieces().iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Named(Hole::Name) => name,
            Piece::Named(Hole::Kind) => key.kind(),
            Piece::Named(Hole::Id) => key.id(),
            Piece::Selected(_) => "",
        }));
    }
}

/// Where the name belongs it has nothing, so no lock of the default template is called the same.
pub(super) fn claim(name: &str) -> String {
    format!("kinrelay::store:{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(template: &str, key: Key) -> String {
        let mut output = String::new();
        let template = KeyTemplate::parse(template).unwrap();
        template.write("shop", &key, &mut output);
        output
    }

    #[test]
    fn entities_follow_the_template_and_plain_events_do_not() {
        let sku = || Key::new("sku", "a:{7}");
        assert_eq!(name(KeyTemplate::DEFAULT, sku()), "kinrelay:shop:sku:a:{7}");
        assert_eq!(name("{{{name}}}/{id}", sku()), "{shop}/a:{7}");
        assert_eq!(name("lock:{id}", Key::event("7")), "kinrelay:shop::7");
    }

    #[test]
    fn a_template_has_an_id_and_nothing_of_the_message() {
        for template in ["lock:{kind}", "{id}:{/tenant}", "{id", ""] {
            assert!(KeyTemplate::parse(template).is_err(), "{template}");
        }
    }
}
