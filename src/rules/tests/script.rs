//! A short notation for what arrives for one SKU, and for the requests that it causes.

use super::note::{Note, key, note};
use super::world::World;
use crate::message::{Op, Order};

/// From words such as `cA1`: the op's letter, the body's letter, then any of a version, `#ID` for
/// a message id and `^NAME` for a parent. `+NAME` and `-NAME` create and delete a parent.
/// The letter `s` is an update that is a row of a snapshot.
fn parse(word: &'static str, order: Order) -> Note {
    let parent = |name: &str| -> &'static str { format!("product:{name}").leak() };
    let op = match &word[..1] {
        "+" => return note(Op::Create, "").of(parent(&word[1..])),
        "-" => return note(Op::Delete, "").of(parent(&word[1..])),
        "c" => Op::Create,
        "u" | "s" => Op::Update,
        _ => Op::Delete,
    };
    let order = if word.starts_with('s') {
        Order::Snapshot
    } else {
        order
    };
    let mut parts = word[2..].split('^');
    let head = parts.next().unwrap();
    let (version, id) = head.split_once('#').unwrap_or((head, ""));
    let mut note = parts.map(parent).fold(note(op, &word[1..2]), Note::under);
    note.version = version.parse().ok().map(|version| (order, version));
    note.message_id = id.parse().ok();
    note
}

/// Plays `script`, in which `.` lets time pass.
pub fn play(world: &mut World, order: Order, script: &'static str) {
    for word in script.split_whitespace() {
        if word == "." {
            world.wait()
        } else {
            world.deliver(&parse(word, order))
        }
    }
}

/// The SKU's requests, with `!` after those that were not accepted.
pub fn requests(world: &World) -> String {
    let own = world.sent.iter().filter(|sent| sent.key == key("sku:1"));
    let words = own.map(|sent| {
        format!(
            "{}{}{}",
            &sent.op.as_str()[..1],
            sent.body,
            if sent.accepted { "" } else { "!" }
        )
    });
    words.collect::<Vec<_>>().join(" ")
}
