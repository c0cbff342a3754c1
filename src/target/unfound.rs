//! Routes that have only ever answered 404, as a mistyped one does.

use foldhash::HashMap;
use parking_lot::Mutex;

/// Fewer may well be deletes of what the service never had.
const ENOUGH: u8 = 3;

/// How many 404s each route has given, until it gives anything else.
#[derive(Debug, Default)]
pub struct Unfound(Mutex<HashMap<usize, Option<u8>>>);

impl Unfound {
    /// Says whether it is time to warn of `route`, which is so only once.
    pub(super) fn note(&self, route: usize, status: u16) -> bool {
        let mut routes = self.0.lock();
        let count = routes.entry(route).or_insert(Some(0));
        *count = count
            .filter(|_| status == 404)
            .map(|it| it.saturating_add(1));
        *count == Some(ENOUGH)
    }
}
