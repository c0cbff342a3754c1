//! Orphans that give way to a move under `--deliver every`.

use super::note::{key, note};
use super::world::World;
use crate::message::{Op, Origin};

#[test]
fn a_listed_orphan_moves_past_the_delete_of_another_master() {
    let mut world = World::reading("--kind sku --deliver every");
    world.deliver(&note(Op::Create, "there").of("product:there"));
    let listings = [
        ("order:1", note(Op::Update, "A").under("product:missing")),
        ("order:2", note(Op::Delete, "B")),
        ("order:1", note(Op::Update, "C").under("product:there")),
    ];
    for (master, row) in listings {
        let mut change = row.change();
        change.facts.origin = Origin::Listed {
            master: key(master),
        };
        world.arrive(change);
    }
    world.wait();
    let bodies = Vec::from_iter(world.sent.iter().map(|sent| &sent.body[..]));
    assert_eq!(bodies, ["there", "C"]);
}
