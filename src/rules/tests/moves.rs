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

#[test]
fn a_second_create_moves_an_orphan_under_the_queues_order() {
    let flags = "--kind sku --kind product --parent sku=product:/product \
        --order queue --consumers one --deliver every";
    let mut world = World::reading(flags);
    world.publish("product.created", r#"{"id":2}"#);
    world.publish("sku.created", r#"{"id":1,"product":404}"#);
    world.publish("sku.created", r#"{"id":1,"product":2}"#);
    world.wait();
    let sent = Vec::from_iter(world.sent.iter().map(|sent| (sent.op, &sent.body[..])));
    assert_eq!(sent[1..], [(Op::Create, r#"{"id":1,"product":2}"#)]);
}
