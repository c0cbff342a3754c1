//! The broker adapter without a relay around it.

use std::ops::Range;

use futures_util::StreamExt;
use kinrelay::broker::{Delivery, Event, Intake, Settings, Tag};

use super::{Message, PATIENCE, Queue, broker_settings};

/// Messages whose bodies are their numbers.
pub fn numbered(numbers: Range<u32>) -> impl Iterator<Item = Message> {
    numbers.map(|number| Message::new("n", number.to_string()))
}

pub fn numbers(deliveries: &[Delivery]) -> Vec<u32> {
    let text = |delivery: &Delivery| String::from_utf8(delivery.envelope.body.to_vec()).unwrap();
    deliveries
        .iter()
        .map(|d| text(d).parse().unwrap())
        .collect()
}

pub fn tags(deliveries: &[Delivery]) -> Vec<Tag> {
    deliveries.iter().map(|delivery| delivery.tag).collect()
}

/// An intake whose events are waited for. One that a test does not expect fails it.
pub struct Tap {
    pub intake: Intake,
    pub obstacle: Option<String>,
}

impl Tap {
    pub fn on(queue: &Queue, window: u16) -> Self {
        Self::start(Self::settings(queue, ""), window)
    }

    pub fn settings(queue: &Queue, flags: &str) -> Settings {
        let (url, name) = (queue.url(), queue.name());
        broker_settings(&format!("--amqp {url} --queue {name} {flags}"))
    }

    pub fn start(settings: Settings, window: u16) -> Self {
        let mut intake = Intake::start(settings);
        intake.set_window(window);
        let obstacle = Some(String::new());
        Self { intake, obstacle }
    }

    pub async fn event(&mut self) -> Event {
        let event = tokio::time::timeout(PATIENCE, self.intake.events().next()).await;
        let event = event
            .ok()
            .flatten()
            .unwrap_or_else(|| panic!("no event; obstacle: {:?}", self.obstacle));
        if let Event::Obstacle(obstacle) = &event {
            self.obstacle.clone_from(obstacle);
        }
        event
    }

    pub async fn delivery(&mut self) -> Delivery {
        loop {
            match self.event().await {
                Event::Delivery(delivery) => return delivery,
                Event::Obstacle(_) => {}
                Event::Lost { .. } => panic!("the connection was lost: {:?}", self.event().await),
            }
        }
    }

    pub async fn deliveries(&mut self, count: usize) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        while deliveries.len() < count {
            deliveries.push(self.delivery().await);
        }
        deliveries
    }

    /// The epoch that was lost.
    pub async fn loss(&mut self) -> u32 {
        loop {
            match self.event().await {
                Event::Lost { epoch } => return epoch,
                Event::Obstacle(_) => {}
                Event::Delivery(delivery) => panic!("a delivery came first: {:?}", delivery.tag),
            }
        }
    }

    pub async fn wait_for_obstacle(&mut self, words: &str) -> String {
        self.until(|obstacle| obstacle.is_some_and(|obstacle| obstacle.contains(words)))
            .await;
        self.obstacle.clone().unwrap()
    }

    pub async fn wait_until_clear(&mut self) {
        self.until(|obstacle| obstacle.is_none()).await;
    }

    async fn until(&mut self, wanted: impl Fn(Option<&str>) -> bool) {
        while !wanted(self.obstacle.as_deref()) {
            let event = self.event().await;
            assert!(matches!(event, Event::Obstacle(_)), "{event:?}");
        }
    }
}
