//! `kinrelay requeue`

use std::time::Duration;

use anyhow::bail;
use foldhash::HashSet;
use futures_util::future::join_all;

use super::discard::discard;
use super::flags::Mistakes;
use super::flags::broker::AmqpFlags;
use super::operate::filter;
use super::operate::lineage::Lineage;
use super::operate::mend::{Tally, group, mend};
use super::operate::messages::{messages, portions};
use super::operate::pass::{Pass, PassFlags};
use super::operate::terminal::{self, count};
use super::variables;
use crate::broker::{Publisher, check_name};
use crate::message::{Change, Key, Message, Origin};
use crate::rules::{Answer, Entry, Reason, State};
use crate::store::Store;
use crate::target::Request;

const EXAMPLE: &str = "\
Example:
  kinrelay requeue orphans --all --to-queue catalog --amqp amqp://rabbit";

const STATES: [State; 4] = [State::Orphan, State::Retry, State::Dead, State::Skipped];
const CONFIRM_DEADLINE: Duration = Duration::from_secs(30);

/// Move messages out of the store and into a RabbitMQ queue
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("requeue"))]
pub struct Requeue {
    #[arg(value_parser = filter::state(&STATES), ignore_case = true)]
    state: State,

    /// The queue to publish to, which must exist
    #[arg(long, value_name = "NAME")]
    to_queue: Option<String>,

    #[command(flatten)]
    rows: PassFlags,
    #[command(flatten)]
    broker: AmqpFlags,
}

impl Requeue {
    pub async fn execute(self) -> anyhow::Result<()> {
        let mut mistakes = Mistakes::default();
        let queue = self.to_queue.as_deref().map_or("", str::trim);
        match queue {
            "" => mistakes.add("--to-queue", "name the queue to publish to"),
            queue => _ = mistakes.check("--to-queue", check_name(queue)),
        }
        let cluster = self.broker.check(&mut mistakes);
        let plan = self.rows.check(self.state, &mut mistakes);
        let (cluster, plan) = mistakes.or(cluster.zip(plan))?;
        let (mut store, mut pass) = plan.begin().await?;
        let mut outlet = Outlet {
            publisher: Publisher::new(cluster, queue, CONFIRM_DEADLINE),
            stopped: HashSet::default(),
        };
        let work = outlet.drain(&mut store, &mut pass).await;
        outlet.publisher.close().await;
        if outlet.publisher.loses_keys() {
            terminal::note(
                "warning: the broker allows no exchange kinrelay.to.QUEUE, so each routing key \
                 is only in the header kinrelay-routing-key",
            );
        }
        match pass.end(store, "Requeued", work).await? {
            0 => Ok(()),
            left => bail!(
                "left {} that the broker refused, or that come after one",
                count(left, "row")
            ),
        }
    }
}

struct Outlet {
    publisher: Publisher,
    /// Entities of which the broker has refused a message. Their later ones must not pass it.
    stopped: HashSet<Key>,
}

/// A row, and how many of its entity go before it.
struct Parcel {
    place: usize,
    key: Key,
    entry: Entry,
}

impl Outlet {
    async fn drain(&mut self, store: &mut Store, pass: &mut Pass) -> anyhow::Result<()> {
        let mut lineage = Lineage::default();
        while let Some(page) = pass.next(store).await? {
            let order = lineage.order(store, &pass.selection, page).await?;
            let entities = store
                .entities(order.iter().map(|kin| kin.key.clone()).collect())
                .await?;
            let mut parcels = Vec::new();
            for (entity, kin) in entities.iter().zip(order) {
                let mut rows = pass.rows(entity, &kin.paged);
                // A requeue that stopped midway has left the next orphan ready, among the retries.
                let ready = entity
                    .front()
                    .filter(|front| front.hold.reason == Reason::Ready);
                if rows
                    .first()
                    .is_some_and(|row| row.hold.state == State::Orphan)
                {
                    rows.splice(..0, ready.cloned());
                }
                let parcel = |(place, entry)| Parcel {
                    place,
                    key: kin.key.clone(),
                    entry,
                };
                parcels.extend(rows.into_iter().enumerate().map(parcel));
            }
            parcels.sort_by_key(|parcel| parcel.place);
            for portion in portions(parcels.iter().map(|parcel| &parcel.entry)) {
                self.hand_over(store, pass, &parcels[portion]).await?;
            }
        }
        Ok(())
    }

    /// Publishes in waves with one row of each entity, so that none can pass one that fails, and
    /// then drops the rows that the broker has confirmed.
    async fn hand_over(
        &mut self,
        store: &mut Store,
        pass: &mut Pass,
        parcels: &[Parcel],
    ) -> anyhow::Result<()> {
        let messages = messages(store, parcels.iter().map(|parcel| &parcel.entry)).await?;
        let (mut confirmed, mut failure) = (Vec::new(), None);
        for wave in parcels.chunk_by(|a, b| a.place == b.place) {
            let (behind, free): (Vec<_>, Vec<_>) = wave
                .iter()
                .partition(|parcel| self.stopped.contains(&parcel.key));
            pass.add(Tally::of(0, behind.len()));
            let sends = free
                .into_iter()
                .filter_map(|parcel| Some(self.publish(parcel, messages.get(&parcel.entry.id)?)));
            for (Parcel { key, entry, .. }, answer) in join_all(sends).await {
                match answer {
                    Answer::Accepted => confirmed.push((key.clone(), entry.clone())),
                    Answer::Rejected(reply) => {
                        terminal::note(format!("{key} stays: {}", reply.text));
                        self.stopped.insert(key.clone());
                        pass.add(Tally::of(0, 1));
                    }
                    other => failure = failure.or_else(|| Some(other.failure()?.text.clone())),
                }
            }
            if failure.is_some() {
                break;
            }
        }
        let dropping = mend(store, group(confirmed), |entity, rows| {
            discard(entity, rows)
        });
        pass.add(dropping.await?);
        failure.map_or(Ok(()), |cause| {
            bail!("{cause}; the other rows are still stored")
        })
    }

    async fn publish<'p>(&self, parcel: &'p Parcel, message: &Message) -> (&'p Parcel, Answer) {
        let Parcel { key, entry, .. } = parcel;
        // The relay's own invention, which no producer sent.
        if entry.facts.origin == Origin::Placeholder {
            return (parcel, Answer::Accepted);
        }
        let request = Request {
            changes: vec![Change {
                key: key.clone(),
                facts: entry.facts.clone(),
                message: message.clone(),
            }],
            op: entry.facts.op,
            attempt: 1,
            idempotency_key: None,
            traceparent: None,
            is_repair: false,
            first_try_runs: false,
        };
        let copy = request.copy_for(self.publisher.queue());
        let answer = self.publisher.publish(&copy).await;
        (parcel, answer)
    }
}
