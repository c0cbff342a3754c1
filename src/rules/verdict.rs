//! A change against the ledger.

use std::cmp::Ordering;

use super::{Entry, Ledger, Reason, Replay, Standing};
use crate::message::{Digest, Key, Op, Origin, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Once its parents are there.
    Send(Op),
    Skip(Reason),
    /// Its version is of another sort than the ledger's.
    Incomparable,
    /// It is strict, and the version before it has not been accepted.
    Gap,
}

/// The verdict on the entry at the front of an entity's line.
pub(super) fn judge(entry: &Entry, ledger: &Ledger, has_dead: bool) -> Verdict {
    let overruled = entry.replay != Replay::No;
    let verdict = match &entry.facts.origin {
        _ if entry.replay == Replay::Repair => return Verdict::Send(entry.op()),
        // The command could not see what was in flight.
        _ if entry.is_replayed_unforced() && ledger.has_passed(entry) => {
            Verdict::Skip(Reason::Stale)
        }
        Origin::Listed { master } => listed(entry, master, ledger, overruled),
        _ if overruled => Verdict::Send(entry.op()),
        Origin::Placeholder if ledger.standing == Standing::Unknown => Verdict::Send(Op::Create),
        Origin::Placeholder => Verdict::Skip(Reason::Duplicate),
        _ if entry.is_in_turn() => Verdict::Send(op_in_turn(entry, ledger)),
        _ if entry.facts.version.is_some() => versioned(entry, ledger, has_dead),
        _ => unversioned(entry, ledger, has_dead),
    };
    let real = entry.facts.origin != Origin::Placeholder;
    match (verdict, ledger.standing) {
        (Verdict::Send(Op::Create), Standing::Placeholder) if real => Verdict::Send(Op::Update),
        (Verdict::Send(Op::Create), standing) if entry.as_create && standing.is_present() => {
            Verdict::Send(Op::Update)
        }
        _ => verdict,
    }
}

/// A create that no higher version vouches for may be a replay, or come from a restored source.
fn op_in_turn(entry: &Entry, ledger: &Ledger) -> Op {
    let higher = entry.compare(ledger.version.as_ref()) == Some(Ordering::Greater);
    match (entry.op(), ledger.standing) {
        (Op::Create, Standing::Live) if !higher => Op::Update,
        (op, _) => op,
    }
}

fn versioned(entry: &Entry, ledger: &Ledger, has_dead: bool) -> Verdict {
    let order = match entry.compare(ledger.version.as_ref()) {
        Some(order) => order,
        None if ledger.version.is_none() => Ordering::Greater,
        None => return Verdict::Incomparable,
    };
    let (op, content) = (entry.op(), Some(entry.facts.content));
    let deleted = ledger.standing == Standing::Deleted;
    let doubtful = match (op, order) {
        _ if !deleted => false,
        (Op::Update, Ordering::Greater) => ledger.undated,
        (_, Ordering::Greater) => false,
        (Op::Create, Ordering::Equal) if ledger.undated && !entry.has_counter() => true,
        (Op::Create, _) if ledger.undated => content != ledger.first,
        _ => may_have_restarted(entry, ledger.first),
    };
    match order {
        _ if doubtful => Verdict::Skip(Reason::Conflict),
        Ordering::Less => Verdict::Skip(Reason::Stale),
        Ordering::Greater if leaves_gap(entry, ledger) => Verdict::Gap,
        Ordering::Greater => Verdict::Send(op),
        Ordering::Equal if op == Op::Delete && !deleted => Verdict::Send(op),
        Ordering::Equal if ledger.standing == Standing::Assumed => match entry.is_strict() {
            // A patch that the imported version includes would be applied twice.
            true => Verdict::Skip(Reason::Stale),
            false => Verdict::Send(op),
        },
        // Within one tick of a clock, what follows a delete or a dead change can be real whatever
        // its content.
        Ordering::Equal
            if !entry.has_counter() && (deleted || has_dead || content != ledger.last) =>
        {
            unversioned(entry, ledger, has_dead)
        }
        Ordering::Equal if op == Op::Delete || [ledger.first, ledger.last].contains(&content) => {
            Verdict::Skip(Reason::Duplicate)
        }
        Ordering::Equal => Verdict::Skip(Reason::Conflict),
    }
}

/// Whether `entry`, found at or below a delete, is a second create that a counter cannot explain.
pub(super) fn may_have_restarted(entry: &Entry, first: Option<Digest>) -> bool {
    entry.facts.op == Op::Create
        && entry.has_counter()
        && first.is_some_and(|first| first != entry.facts.content)
}

fn leaves_gap(entry: &Entry, ledger: &Ledger) -> bool {
    let whole = |version: &Option<Version>| version.as_ref().and_then(Version::whole);
    let starts = match ledger.standing {
        Standing::Assumed | Standing::Live => ledger.version.is_none(),
        _ => entry.facts.op == Op::Create,
    };
    let next = whole(&ledger.version).and_then(|last| last.checked_add(1));
    entry.is_strict() && !entry.is_let_past_gap() && !starts && whole(&entry.facts.version) != next
}

fn unversioned(entry: &Entry, ledger: &Ledger, has_dead: bool) -> Verdict {
    let repeats = |seen| entry.facts.identity.is_none() && seen == Some(entry.facts.content);
    let reason = match (entry.op(), ledger.standing) {
        (Op::Create, Standing::Live) if !entry.as_create => Reason::Duplicate,
        (Op::Delete, Standing::Deleted) if !entry.tries.maybe_applied => Reason::Duplicate,
        (Op::Update, Standing::Deleted) => Reason::Deleted,
        (Op::Create, Standing::Deleted) if repeats(ledger.first) => Reason::Conflict,
        (Op::Update, Standing::Live) if repeats(ledger.last) && !entry.is_bare_update() => {
            Reason::Duplicate
        }
        (op, _) => return Verdict::Send(op),
    };
    // The ledger lacks the dead change, so it may be wrong about what this one repeats.
    Verdict::Skip(if has_dead { Reason::Conflict } else { reason })
}

fn listed(entry: &Entry, master: &Key, ledger: &Ledger, overruled: bool) -> Verdict {
    let moved = ledger.master.as_ref().is_some_and(|owner| owner != master);
    let present = ledger.standing.is_present();
    let gone = ledger.standing == Standing::Deleted && !entry.tries.maybe_applied;
    let unchanged = !moved && ledger.last == Some(entry.facts.content);
    match entry.facts.op {
        Op::Delete if (moved || gone) && !overruled => Verdict::Skip(Reason::Duplicate),
        Op::Delete => Verdict::Send(Op::Delete),
        _ if !present => Verdict::Send(Op::Create),
        _ if unchanged && !overruled => Verdict::Skip(Reason::Duplicate),
        _ => Verdict::Send(Op::Update),
    }
}

/// The same for every try of one change, as long as no other can have been applied in between.
pub fn idempotency_key(name: &str, key: &Key, entry: &Entry, ledger: &Ledger) -> Option<Digest> {
    let facts = &entry.facts;
    if key.is_event() && facts.identity.is_none() {
        return None;
    }
    // Nothing passes a strict change or a plain event, and neither must ever be applied twice.
    let fixed = key.is_event() || entry.is_strict();
    let sequence = (!fixed).then(|| ledger.sequence().to_le_bytes());
    let key = Digest::of(&[
        name.as_bytes(),
        key.as_str().as_bytes(),
        facts
            .version
            .as_ref()
            .map_or("", Version::as_str)
            .as_bytes(),
        facts
            .identity
            .as_ref()
            .map_or(&[], |identity| &identity.digest.0),
        &facts.content.0,
        sequence.as_ref().map_or(&[], |it| it),
    ]);
    // Under the old key, a service that remembers keys would only repeat its old answer.
    Some(
        match entry.is_replayed() || entry.replay == Replay::Journal {
            true => Digest::of(&[&key.0, &entry.since.to_le_bytes()]),
            false => key,
        },
    )
}
