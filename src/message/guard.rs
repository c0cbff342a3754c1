//! A panic while reading a message makes that message dead. Left alone, it would end every relay
//! that the broker gave the message to.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Change, Digest, Facts, Key, Message, Op, Origin};

const MAX_CAUSE_CHARS: usize = 200;

/// Gives the cause of a panic in `read`, which must leave nothing shared half changed.
pub(super) fn guarded<T>(read: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let text = formatted.or(panic.downcast_ref::<&str>().copied());
        let text = text.unwrap_or_default().chars().take(MAX_CAUSE_CHARS);
        format!("reading it caused a panic: {}", String::from_iter(text))
    })
}

/// The changes that `read` gives or, after a panic, `message` as one that cannot be read.
pub(super) fn or_unreadable(
    read: impl FnOnce() -> Vec<Change>,
    message: impl FnOnce() -> Message,
) -> Vec<Change> {
    guarded(read).unwrap_or_else(|cause| {
        let message = message();
        let content = Digest::of(&[&message.payload()]);
        vec![Change {
            key: Key::anonymous(),
            facts: Facts::plain(Op::Update, content, Origin::Unreadable(cause)),
            message,
        }]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Envelope;

    #[test]
    fn a_panic_makes_the_message_unreadable_and_keeps_it() {
        let message = || {
            Message::whole(Envelope {
                body: "{}".into(),
                ..Envelope::default()
            })
        };
        let depth = std::hint::black_box(3);
        let changes = or_unreadable(|| panic!("at depth {depth}"), message);
        let cause = "reading it caused a panic: at depth 3".to_owned();
        assert_eq!(changes.len(), 1);
        assert_eq!(changes[0].facts.origin, Origin::Unreadable(cause));
        assert_eq!(changes[0].message.payload(), "{}");
        assert!(guarded(|| panic!("plain")).is_err_and(|it: String| it.ends_with(": plain")));
    }
}
