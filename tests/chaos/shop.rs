//! The recording service, and how it behaves from moment to moment.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;

use crate::history::marks;
use crate::plan::TIMEOUT;
use crate::support::{Gate, Reply, Request, Service};

#[derive(Clone, Copy, Default)]
pub enum Mood {
    #[default]
    Well,
    /// Answers 503, and does no work.
    Unavailable,
    Slow,
    /// Does the work, and answers after the relay has given up.
    Hanging,
    /// Does the work, and closes every other connection without an answer.
    Resetting,
}

#[derive(Default)]
pub struct State {
    pub mood: Mood,
    /// Whether it fails the messages that are fated to fail.
    pub broken: bool,
    /// Holds answers back, so that a backlog builds up.
    pub gate: Option<Gate>,
    pub requests: usize,
    /// The marks of the plain events that it has accepted.
    pub events: HashSet<usize>,
}

pub struct Shop {
    pub service: Service,
    state: Arc<Mutex<State>>,
}

impl Shop {
    pub async fn open(mut random: Rng) -> Self {
        let (service, state) = (Service::tcp().await, Arc::<Mutex<State>>::default());
        let shared = state.clone();
        service.answer_with(move |request| shared.lock().unwrap().answer(request, &mut random));
        Self { service, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, request: &Request, random: &mut Rng) -> Reply {
        self.requests += 1;
        let text = request.text();
        let reply = match self.mood {
            Mood::Unavailable => Reply::status(503),
            _ if text.contains("Rejected") => Reply::status(422),
            _ if text.contains("Failing") && self.broken => Reply::status(500),
            Mood::Hanging => Reply::ok().after(TIMEOUT * 5 / 4),
            Mood::Resetting if random.bool() => Reply::reset(),
            Mood::Slow => Reply::ok().after(Duration::from_millis(random.u64(50..400))),
            Mood::Well | Mood::Resetting => {
                if request.header("kinrelay-kind").is_empty() {
                    self.events.extend(marks(text));
                }
                // Uneven, so that requests overtake one another and a race has room to show.
                Reply::ok().after(Duration::from_millis(random.u64(..8).saturating_sub(5)))
            }
        };
        match &self.gate {
            Some(gate) => reply.behind(gate),
            None => reply,
        }
    }
}
