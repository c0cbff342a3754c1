//! Guesses at what a read will find, which cost far less to confirm than a search for each key.
//!
//! A backfill, which is when speed matters most, brings new entities with rising ids, whose
//! parents are there. Other traffic proves a guess wrong, and then it is seldom tried.

use super::layout::{self, Column};
use super::sql::Sql;
use super::table::Cells;
use super::{Result, Store};
use crate::message::Key;
use crate::rules::Standing;

/// Fewer keys cost less than a statement of its own.
const FEWEST: usize = 48;
/// In reads.
const LONGEST_REST: u32 = 64;

#[derive(Default)]
pub(super) struct Hunches {
    new: Hunch,
    live: Hunch,
}

#[derive(Default)]
struct Hunch {
    /// The reads that it has yet to sit out, and how many it did after it was last wrong.
    rest: u32,
    rested: u32,
}

/// What has been found to be so.
#[derive(Default)]
pub(super) struct Confirmed {
    /// None of the entities has a ledger row or a held entry.
    pub new: bool,
    /// Every parent is [`Standing::Live`].
    pub live: bool,
}

impl Hunch {
    fn is_due(&mut self, keys: usize) -> bool {
        if keys < FEWEST {
            return false;
        }
        let due = self.rest == 0;
        self.rest = self.rest.saturating_sub(1);
        due
    }

    /// Gives `right` back.
    fn note(&mut self, right: bool) -> bool {
        if right {
            self.rested /= 2;
        } else {
            self.rested = (4 * self.rested).clamp(1, LONGEST_REST);
            self.rest = self.rested;
        }
        right
    }
}

impl Store {
    /// Takes one round trip, or none.
    pub(super) async fn confirm(&mut self, entities: &[Key], parents: &[Key]) -> Result<Confirmed> {
        // Events leave no ledger rows, so nothing would put the guess off where the database has
        // yet to clear away many of their held entries, and would walk through them each time.
        let try_new =
            self.hunches.new.is_due(entities.len()) && !entities.iter().any(Key::is_event);
        let try_live = self.hunches.live.is_due(parents.len());
        if !try_new && !try_live {
            return Ok(Confirmed::default());
        }
        let (scope, mut sql) = (self.scope, Sql::queries(self.dialect()));
        // Ids sort as text, so older ones lie among the new: 101 between 1009 and 1010.
        let limit = entities.len() / 4;
        let ends = entities.iter().min().zip(entities.iter().max());
        if let Some((least, most)) = ends.filter(|_| try_new) {
            let span = [least, most].map(|key| scope.entity(key));
            sql.push("SELECT 0, entity FROM kinrelay_ledger WHERE ");
            first_within(&mut sql, "entity", span, limit);
            let span = [least, most].map(|key| scope.place(key, true));
            sql.push("SELECT 1, place").messages_by("place");
            first_within(&mut sql, "place", span, limit);
        }
        if try_live {
            sql.push("SELECT 2, count(*) FROM kinrelay_ledger WHERE standing = ");
            sql.int(Standing::Live as i64).push(" AND entity");
            sql.is_each(parents.iter().map(|key| scope.entity(key)));
        }

        let (mut known, mut living) = (Vec::new(), 0);
        let mut note = |row: &dyn Cells| {
            match row.int(0)? {
                0 => known.push(layout::entity_from(&row.bytes(1)?)?),
                1 => known.push(layout::place_from(&row.bytes(1)?)?),
                _ => living += row.int(1)?,
            }
            Ok(())
        };
        self.connection.run(sql.take(), &mut note).await?;
        known.sort_unstable();
        // With fewer rows than the limit, neither list was cut.
        let all_new =
            known.len() < limit && entities.iter().all(|it| known.binary_search(it).is_err());
        let all_live = living == parents.len() as i64;
        Ok(Confirmed {
            new: try_new && self.hunches.new.note(all_new),
            live: try_live && self.hunches.live.note(all_live),
        })
    }
}

fn first_within(sql: &mut Sql, column: &'static str, [least, most]: [Column; 2], rows: usize) {
    sql.push(column).push(" BETWEEN ").bytes(&least);
    sql.push(" AND ").bytes(&most);
    sql.push(" ORDER BY ").push(column).limit(rows);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a thousand reads try it.
    fn tries(hunch: &mut Hunch, is_right: impl Fn(usize) -> bool) -> usize {
        let try_on = |read| hunch.is_due(FEWEST).then(|| hunch.note(is_right(read)));
        (0..1000).filter_map(try_on).count()
    }

    #[test]
    fn a_wrong_hunch_is_seldom_tried_and_a_right_one_is_soon_back() {
        let mut hunch = Hunch::default();
        assert!(!hunch.is_due(FEWEST - 1));
        assert_eq!(tries(&mut hunch, |read| read % 100 != 0), 990);
        assert!(tries(&mut hunch, |_| false) < 20);
        assert!(tries(&mut hunch, |_| true) >= 1000 - LONGEST_REST as usize);
    }
}
