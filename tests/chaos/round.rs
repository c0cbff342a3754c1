//! One history from its first message to its verdict.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::time::{sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::checker::{Evidence, Promise, Shelves, Verdict, judge};
use crate::faults::Fault;
use crate::history::History;
use crate::plan::{Plan, TIMEOUT};
use crate::rig::Rig;
use crate::servers::Servers;
use crate::support::Message;

/// So many messages are held up before each episode, so that it finds the relays at work.
const BACKLOG: usize = 500;
/// With no request for this long, and no fault, what has not been sent never will be.
const SILENCE: Duration = Duration::from_secs(40);

pub struct Episode {
    pub faults: Vec<Fault>,
    pub healed: Instant,
    /// When the service accepted a message that was published after that.
    pub resumed: Instant,
    pub incidents: Vec<Range<usize>>,
}

pub struct Outcome {
    pub verdict: Verdict,
    pub episodes: Vec<Episode>,
    pub took: Duration,
    /// Where the evidence is, if a promise was broken.
    pub kept: Option<PathBuf>,
}

pub async fn run(plan: &Plan, servers: &mut Servers, flags: &str) -> Outcome {
    let (history, messages) = History::generate(plan.messages, plan.random.clone());
    let mut rig = Rig::new(plan, servers, history, flags).await;
    let started = Instant::now();
    rig.fill_seats();
    let orphans = Vec::from_iter((0..plan.orphans).map(|_| rig.history.orphan()));
    rig.queue.publish_all(orphans).await;
    let mut going = resumes(&mut rig, "the start").await;
    let share = messages.len().div_ceil(plan.episodes.len().max(1));
    let (mut messages, mut episodes) = (messages.into_iter(), Vec::new());
    for faults in &plan.episodes {
        if !going {
            break;
        }
        // Asking takes long enough for the relays to run out of work.
        if faults.contains(&Fault::LeaderLost) {
            rig.leader = rig.servers.leader().await;
        }
        publish(&mut rig, messages.by_ref().take(share).collect()).await;
        let episode;
        (episode, going) = suffer(&mut rig, faults.clone()).await;
        episodes.push(episode);
    }
    publish(&mut rig, messages.collect()).await;
    let (mut verdict, shelves) = finish(&mut rig).await;
    for complaint in rig.complaints.drain(..) {
        verdict.breach(Promise::KeepsRunning, None, complaint);
    }
    let kept = (!verdict.breaches.is_empty()).then(|| keep(&rig, &verdict, &shelves, started));
    Outcome {
        verdict,
        episodes,
        took: started.elapsed(),
        kept,
    }
}

/// Returns while the relays are in the middle of the messages.
async fn publish(rig: &mut Rig<'_>, mut messages: Vec<Message>) {
    let last = messages.split_off(messages.len().saturating_sub(BACKLOG));
    rig.queue.publish_all(messages).await;
    let gate = CancellationToken::new();
    rig.shop.state().gate = Some(gate.clone());
    rig.queue.publish_all(last).await;
    rig.shop.state().gate = None;
    gate.cancel();
    let awaited = rig.shop.state().requests + rig.random.usize(20..120);
    let deadline = Instant::now() + Duration::from_millis(500);
    while rig.shop.state().requests < awaited && Instant::now() < deadline {
        sleep(Duration::from_millis(1)).await;
    }
}

/// Also says whether the relays resumed.
async fn suffer(rig: &mut Rig<'_>, mut faults: Vec<Fault>) -> (Episode, bool) {
    rig.replace_the_dead();
    faults.sort();
    let mut blows = Vec::new();
    for fault in &faults {
        blows.push(fault.strike(rig).await);
        sleep(Duration::from_millis(rig.random.u64(..40))).await;
    }
    blows.sort_by_key(|blow| blow.until);
    for blow in &mut blows {
        sleep_until(blow.until.into()).await;
        blow.heal(rig).await;
    }
    let healed = Instant::now();
    let going = resumes(rig, &format!("{faults:?}")).await;
    let episode = Episode {
        faults,
        healed,
        resumed: Instant::now(),
        incidents: blows.iter().map(|blow| blow.incidents()).collect(),
    };
    for blow in blows {
        blow.tidy(rig).await;
    }
    (episode, going)
}

async fn resumes(rig: &mut Rig<'_>, after: &str) -> bool {
    rig.replace_the_dead();
    let arrived = rig.probe().await;
    if !arrived {
        let complaint = format!("a new message did not arrive after {after}");
        rig.complaints.push(complaint);
    }
    arrived
}

/// Lets the relays work until nothing is owed or nothing moves, stops them, and judges.
async fn finish(rig: &mut Rig<'_>) -> (Verdict, Shelves) {
    // A dead relay's requests are repaired only then, and a wrong repair must be seen too.
    if let Some(healed) = rig.incidents.iter().filter_map(|it| it.to).max() {
        sleep_until((healed + rig.plan.lease() + TIMEOUT * 3 / 2).into()).await;
    }
    let (mut requests, mut moved) = (0, Instant::now());
    loop {
        rig.replace_the_dead();
        sleep(Duration::from_millis(400)).await;
        let before = std::mem::replace(&mut requests, rig.shop.state().requests);
        if requests != before || rig.shop.service.count(|it| it.ended.is_none()) > 0 {
            moved = Instant::now();
            continue;
        }
        if moved.elapsed() < SILENCE {
            if rig.queue.depth().await > 0 || !rig.list("retries").await.is_empty() {
                continue;
            }
            if weigh(rig, &rig.shelves().await).is_unfinished() {
                sleep(Duration::from_secs(2)).await;
                continue;
            }
        }
        rig.stop_all().await;
        rig.queue.wait_for_consumers(0).await;
        let (left, shelves) = (rig.queue.depth().await, rig.shelves().await);
        let verdict = weigh(rig, &shelves);
        // Copies that were still in hand have gone back to the queue or into the store.
        if moved.elapsed() < SILENCE && (left > 0 || verdict.is_unfinished()) {
            continue;
        }
        if left > 0 {
            let complaint = format!("{left} messages stay in the queue");
            rig.complaints.push(complaint);
        }
        return (verdict, shelves);
    }
}

fn weigh(rig: &Rig, shelves: &Shelves) -> Verdict {
    let tells = |log: String| log.contains("a lock was lost") || log.contains("taken for dead");
    let stalled = rig.relays.iter().map(|relay| relay.log()).any(tells);
    let requests = rig.shop.service.requests();
    let shop = rig.shop.state();
    judge(&Evidence {
        history: &rig.history,
        requests: &requests,
        applied: &shop.applied,
        service: &shop.model,
        incidents: &rig.incidents,
        shelves,
        lease: rig.plan.lease(),
        stalled,
    })
}

/// Writes out all that is needed to find the cause. Times are seconds into the round.
fn keep(rig: &Rig, verdict: &Verdict, shelves: &Shelves, started: Instant) -> PathBuf {
    let name = format!("chaos/{}-{}", rig.plan.seed, rig.plan.number);
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    let write = |name: &str, text: String| fs::write(folder.join(name), text).unwrap();
    let at = |time: Option<Instant>| time.map_or(f64::NAN, |it| (it - started).as_secs_f64());

    let began = jiff::Timestamp::now() - started.elapsed();
    let mut text = format!("{} began at {began}\n{:?}\n", rig.plan, rig.plan.episodes);
    for it in &rig.incidents {
        let (from, to) = (at(Some(it.from)), at(it.to));
        let (fault, effect, relays) = (it.fault, it.effect, &it.relays);
        writeln!(text, "{from:.3} to {to:.3} {fault:?} {effect:?} {relays:?}").unwrap();
    }
    write("faults.txt", text);

    let mut text = String::new();
    let applied = rig.shop.state().applied.clone();
    let places: HashMap<_, _> = applied.into_iter().zip(0..).collect();
    for (index, it) in rig.shop.service.requests().iter().enumerate() {
        let (from, to) = (at(Some(it.started)), at(it.ended));
        let (key, body) = (it.header("idempotency-key"), it.text());
        let place = places
            .get(&index)
            .map_or("not applied".to_owned(), |it: &usize| {
                format!("applied #{it}")
            });
        let repair = if it.header("kinrelay-repair").is_empty() {
            ""
        } else {
            " repair"
        };
        writeln!(
            text,
            "{from:.4} to {to:.4} {it}{repair} {place} {key} {body}"
        )
        .unwrap();
    }
    write("requests.txt", text);

    let breaches = verdict.breaches.iter().map(|breach| format!("{breach}\n"));
    write("breaches.txt", breaches.collect());
    let changes = rig.history.changes.iter();
    let changes = changes.map(|it| format!("{} delete={} {}\n", it.entity, it.delete, it.text));
    write("history.txt", changes.collect());
    let rows = [
        &shelves.orphans,
        &shelves.retries,
        &shelves.dead,
        &shelves.skipped,
    ];
    write("store.jsonl", rows.map(|rows| rows.join("\n")).join("\n"));
    for (index, relay) in rig.relays.iter().enumerate() {
        write(&format!("relay-{index}.log"), relay.log());
    }
    folder
}
