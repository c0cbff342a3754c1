//! What the store holds: counts, blocked trees, and failures by cause.

use maud::{Markup, html};

use super::page::{entity, failure, grouped, tone};
use crate::observe::report::{Blocked, Cycle, Failure, Name, Status, Tally, Tree, Twig};
use crate::rules::Time;
use crate::store::StoreError;

pub fn sections(status: Result<&Status, StoreError>, now: Time) -> Markup {
    let status = match status {
        Ok(status) => status,
        Err(error) => return failure(&error),
    };
    let tiles = [
        ("Orphans", "parked", &status.orphans),
        ("Retries", "retried", &status.retries),
        ("Dead", "dead", &status.dead),
        ("Skipped and kept", "skipped", &status.skipped),
    ];
    html! {
        div.tiles {
            @for (title, tone, tally) in tiles {
                section.card.(tone) {
                    h2 { (title) }
                    b { (grouped(tally.count)) }
                    p.note {
                        @match tally.oldest {
                            Some(oldest) => { "oldest " (oldest.distance(now)) }
                            None => "none",
                        }
                        @if tone == "skipped" && status.conflicts > 0 {
                            ", " (grouped(status.conflicts)) " in conflict"
                        }
                    }
                }
            }
        }
        (blocked(&status.blocked))
        (causes("Dead letters", &status.dead))
        @if status.retries.count > 0 { (causes("Retries", &status.retries)) }
        footer.note {
            "The store, for all replicas, as of " (format!("{:.0}", status.at)) ". Reload to look again."
        }
    }
}

fn blocked(blocked: &Blocked) -> Markup {
    let shown = (blocked.trees.len() + blocked.cycles.len()) as u64;
    html! {
        section.card #blocked {
            (heading("Blocked trees", shown, blocked.tree_count + blocked.cycle_count))
            @if shown == 0 { p.note { "Nothing waits for a parent." } }
            div.forest {
                @for Tree { root, blocks, twigs } in &blocked.trees {
                    div.tree {
                        (entity(&root.name)) " "
                        span.pill.(tone(root.cause)) { (root.summary) }
                        p.note { "blocks " (grouped(*blocks)) }
                        (branches(twigs, *blocks))
                    }
                }
                @for cycle in &blocked.cycles { (ring(cycle)) }
            }
        }
    }
}

/// `twigs` are a sample of the `blocks` entities beneath one, each after its parent.
fn branches(twigs: &[Twig], blocks: u64) -> Markup {
    let depth = twigs.first().map_or(0, |twig| twig.depth);
    let limbs = Vec::from_iter(twigs.chunk_by(|_, next| next.depth > depth));
    let drawn: u64 = limbs.iter().map(|limb| 1 + limb[0].blocks).sum();
    html! {
        @if blocks > 0 {
            ul {
                @for limb in limbs {
                    li { (entity(&limb[0].name)) (branches(&limb[1..], limb[0].blocks)) }
                }
                @if blocks > drawn { li.note { (grouped(blocks - drawn)) " more" } }
            }
        }
    }
}

fn ring(cycle: &Cycle) -> Markup {
    html! {
        div.tree {
            span.pill.dead { "a cycle of " (cycle.length) }
            p.note { "blocks " (grouped(cycle.blocks)) "; each waits for the next" }
            ul { @for member in &cycle.members { li { (entity(member)) } } }
        }
    }
}

fn causes(title: &str, tally: &Tally) -> Markup {
    html! {
        section.card.causes {
            (heading(&format!("{title} by cause"), tally.examined, tally.count))
            @if tally.causes.is_empty() {
                p.note { "There are none." }
            } @else {
                table {
                    tr { th.number { "Rows" } th { "Reason" } th { "First" } th { "Detail" } }
                    @for Failure { count, example } in &tally.causes {
                        tr {
                            td.number { (grouped(*count)) }
                            td { (example.reason) }
                            td {
                                @match example.kind.clone().zip(example.id.clone()) {
                                    Some((kind, id)) => (entity(&Name { kind, id })),
                                    None => span.note { "no entity" },
                                }
                            }
                            td.detail { (example.explanation()) }
                        }
                    }
                }
            }
        }
    }
}

fn heading(title: &str, shown: u64, all: u64) -> Markup {
    html! {
        h2 {
            (title)
            @if shown < all { span.note { " the first " (grouped(shown)) " of " (grouped(all)) } }
        }
    }
}
