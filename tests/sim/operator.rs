//! Commands beside running relays. Each reads an entity, and a moment later writes it.

use kinrelay::rules::{NEVER, State};
use kinrelay::store::Stored;

use crate::world::{World, at_once};

impl World {
    /// Only commands after which the service must still end right: a replay without `--force`, and
    /// the discarding of what was skipped.
    pub fn operate(&mut self) {
        let states = [State::Retry, State::Orphan, State::Dead, State::Skipped];
        let state = states[self.random.usize(..states.len())];
        let discards = state == State::Skipped;
        let now = self.clocks(0).wall;
        for Stored { key, entry } in at_once(self.store.page(state, None, 64)) {
            // The checker needs the conflicts.
            if entry.hold.reason == kinrelay::rules::Reason::Conflict {
                continue;
            }
            let mut entity = at_once(self.store.entities(vec![key])).remove(0);
            match discards {
                true => _ = entity.discard(&entry, now),
                false => _ = entity.replay(&entry, false, now),
            }
            let (writes, delay) = ([entity.save()], self.hop());
            self.after(delay, move |world| {
                if at_once(world.store.commit(&writes, NEVER))[0] {
                    world.trace_write("an operator", &writes[0]);
                }
            });
        }
    }
}
