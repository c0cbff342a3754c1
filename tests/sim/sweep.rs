//! The relay's background pass through what orphans wait for.

use kinrelay::pipeline::{Finding, Input};
use kinrelay::rules::{Standing, Time};
use kinrelay::store::Query;

use crate::faults::Server;
use crate::plan::MS;
use crate::world::{World, at_once};

const BETWEEN_PASSES: Time = 500 * MS;

impl World {
    pub fn sweep(&mut self, id: usize, pass: u32) {
        self.inside(id, BETWEEN_PASSES, move |world| {
            if !world.is_down(Server::Store, id) {
                let wanted = std::mem::take(&mut world.replicas[id].sweep_wanted);
                let looks_up = world.plan.lookups && pass % 4 == 3;
                world.pass(id, wanted || world.plan.sweeps, looks_up);
            }
            world.sweep(id, pass + 1);
        });
    }

    fn pass(&mut self, id: usize, releases: bool, looks_up: bool) {
        if !releases && !looks_up {
            return;
        }
        let (awaited, _) = at_once(self.store.awaited(None, 512));
        let query = Query {
            parents: awaited.into_iter().map(|it| it.key).collect(),
            ..Query::default()
        };
        let found = at_once(self.store.read(&query));
        for key in query.parents {
            let finding = match found.standing(&key) {
                standing if standing.is_present() && releases => Finding::Present(key),
                Standing::Unknown if looks_up && key.kind() == "category" => Finding::Unknown(key),
                _ => continue,
            };
            let delay = self.hop();
            self.inside(id, delay, move |it| it.tell(id, Input::Swept(finding)));
        }
    }
}
