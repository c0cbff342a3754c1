//! The commands that deal with what blocks an entity.

use serde::Serialize;

use super::{Cause, Link, list_name};
use crate::rules::{Entity, Reason, Standing, State};
use crate::store::Stored;

/// A command that deals with the root cause.
#[derive(Debug, Clone, Serialize)]
pub struct Mend {
    /// When it is the right one.
    pub purpose: &'static str,
    /// Unquoted, and without the program's name, `--store` and `--name`.
    pub arguments: Vec<String>,
}

fn mend(purpose: &'static str, parts: &[&[&str]]) -> Mend {
    let arguments = parts.concat().into_iter().map(str::to_owned).collect();
    Mend { purpose, arguments }
}

/// `child` is the link that waits for `root`.
pub(super) fn mends(root: &Entity, cause: Cause, child: Option<&Link>) -> Vec<Mend> {
    let (key, ledger) = (root.key(), root.ledger());
    let import = mend(
        "If the service has it already",
        &[&["import", key.kind(), "--id", key.id()]],
    );
    let its_rows = ["--kind", key.kind(), "--id", key.id()];
    let its_orphans = ["--waits-for", key.as_str()];
    let release = mend(
        "To send its orphans without it",
        &[&["release"], &its_orphans],
    );
    match (cause, child) {
        (Cause::Dead, _) => {
            let dead = || root.held().filter(|entry| entry.hold.state == State::Dead);
            let mut versions = dead()
                .filter_map(|entry| entry.facts.version.as_ref().zip(ledger.version.as_ref()));
            let forget = versions
                .any(|(own, known)| own.compare(known).is_none())
                .then(|| {
                    mend(
                        "If its versions are of a new sort, before the replay",
                        &[&["forget", key.kind(), key.id()]],
                    )
                });
            let passed = dead().all(|entry| root.would_overwrite(entry));
            let force: &[&str] = if passed { &["--force"] } else { &[] };
            let replay = mend(
                "Once the cause is mended",
                &[&["replay", "dead"], &its_rows, force],
            );
            forget.into_iter().chain([replay]).collect()
        }
        (Cause::Missing, Some(Link { name, .. })) => {
            let reread = mend(
                "If the parent was misread, once the relay's flags are mended",
                &[&["replay", "orphans", "--kind", &name.kind, "--id", &name.id]],
            );
            vec![import, release, reread]
        }
        (Cause::Deleted, Some(_)) => {
            vec![
                mend(
                    "To drop its orphans",
                    &[&["discard", "orphans"], &its_orphans],
                ),
                release,
            ]
        }
        (Cause::Gap, _) => {
            let release = mend(
                "To go on without what is missing",
                &[&["release"], &its_rows],
            );
            let import = (ledger.standing == Standing::Unknown).then_some(import);
            import.into_iter().chain([release]).collect()
        }
        (Cause::Damaged, _) => repairs(root),
        (Cause::Cycle, _) => {
            vec![mend(
                "To break the cycle, by sending one before its parent",
                &[&["release"], &its_rows],
            )]
        }
        _ => Vec::new(),
    }
}

/// The commands that drop the damaged rows of `entity`.
pub(super) fn repairs(entity: &Entity) -> Vec<Mend> {
    let key = entity.key();
    let forget = (entity.ledger().damaged.is_some()).then(|| {
        mend(
            "To drop its ledger row",
            &[&["forget", key.kind(), key.id()]],
        )
    });
    let discard = |state| {
        let held = entity.held();
        let mut damaged = held.filter(|it| it.is_damaged() && it.hold.state == state);
        let row = damaged.next()?.id.to_string();
        let rows: &[&str] = match key.is_event() {
            true => &["--row", &row],
            false => &[
                "--kind",
                key.kind(),
                "--id",
                key.id(),
                "--reason",
                "damaged",
            ],
        };
        Some(mend(
            "To drop the damaged change",
            &[&["discard", list_name(state)], rows],
        ))
    };
    let discards = [State::Orphan, State::Retry, State::Dead].map(discard);
    [forget].into_iter().chain(discards).flatten().collect()
}

/// A delete that met a 404 may have done nothing.
pub(super) fn repeat_delete(root: &Entity, history: &[Stored], cause: Cause) -> Option<Mend> {
    let (key, ledger) = (root.key(), root.ledger());
    let mut entries = history.iter().map(|stored| &stored.entry);
    let delete = entries.find(|entry| entry.id.arrived == ledger.arrived)?;
    let (list, row) = (list_name(delete.hold.state), delete.id.to_string());
    let its_row = ["--kind", key.kind(), "--id", key.id(), "--row", &row];
    (cause == Cause::Deleted && ledger.absent).then(|| {
        mend(
            "If the service still has it",
            &[&["replay", list], &its_row],
        )
    })
}

/// A conflict may be a real change, and then it is what the service lacks.
pub(super) fn undo_skip(root: &Entity, history: &[Stored], cause: Cause) -> Option<Mend> {
    let settled = matches!(cause, Cause::Present | Cause::Deleted | Cause::Missing);
    let mut entries = history.iter().map(|stored| &stored.entry);
    let conflict = entries.find(|entry| settled && entry.hold.reason == Reason::Conflict)?;
    let (key, row) = (root.key(), conflict.id.to_string());
    let replay = [
        "replay",
        "skipped",
        "--kind",
        key.kind(),
        "--id",
        key.id(),
        "--row",
        &row,
    ];
    let (purpose, force): (_, &[&str]) = match root.would_overwrite(conflict) {
        true => (
            "If the change that was skipped as a conflict is its newest state",
            &["--force"],
        ),
        false => ("If the change that was skipped as a conflict is real", &[]),
    };
    Some(mend(purpose, &[&replay, force]))
}
