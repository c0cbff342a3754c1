//! A three-level catalogue, and the promises that its delivery must keep.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::{Message, Request};

/// The flags that describe it.
pub const CATALOGUE: &str = "--kind category --kind product --kind sku --version-from /version \
    --parent product=category:/category_id --parent sku=product:/product_id";

pub fn category(id: u64, version: u64) -> Message {
    change("category", json!({ "id": id, "version": version }))
}

pub fn product(id: u64, category: u64, version: u64) -> Message {
    change(
        "product",
        json!({ "id": id, "category_id": category, "version": version }),
    )
}

pub fn sku(id: u64, product: u64, version: u64) -> Message {
    change(
        "sku",
        json!({ "id": id, "product_id": product, "version": version }),
    )
}

pub fn deletion(kind: &str, id: u64, version: u64) -> Message {
    Message::json(
        &format!("{kind}.deleted"),
        json!({ "id": id, "version": version }),
    )
}

/// Version 1 is the create.
fn change(kind: &str, body: serde_json::Value) -> Message {
    let op = if body["version"] == 1 {
        "created"
    } else {
        "updated"
    };
    Message::json(&format!("{kind}.{op}"), body)
}

/// Plain events whose body and message id are their number.
pub fn events(count: usize) -> impl Iterator<Item = Message> {
    (0..count).map(|n| Message::new("event", n.to_string()).id(&n.to_string()))
}

/// A shuffled stream with a fifth repeated, and the state that it must leave.
pub struct History {
    pub messages: Vec<Message>,
    /// The last version of each entity.
    newest: HashMap<String, u64>,
}

impl History {
    /// Each category has four products of five SKUs, and each of those has up to three versions.
    pub fn shuffled(categories: u64, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut messages, mut newest) = (Vec::new(), HashMap::new());
        let mut add = |entity: String, message: &dyn Fn(u64) -> Message| {
            let last = random.u64(1..=3);
            messages.extend((1..=last).map(message));
            newest.insert(entity, last);
        };
        for c in 0..categories {
            add(format!("category {c}"), &|version| category(c, version));
            for p in c * 4..(c + 1) * 4 {
                add(format!("product {p}"), &|version| product(p, c, version));
                for s in p * 5..(p + 1) * 5 {
                    add(format!("sku {s}"), &|version| sku(s, p, version));
                }
            }
        }
        random.shuffle(&mut messages);
        messages.extend_from_within(..messages.len() / 5);
        random.shuffle(&mut messages);
        Self { messages, newest }
    }

    /// Whether the service has accepted the last version of every entity.
    pub fn is_delivered(&self, requests: &[Request]) -> bool {
        let accepted = requests.iter().filter(|request| request.accepted());
        HashMap::from_iter(accepted.map(|request| (request.entity(), version(request))))
            == self.newest
    }

    /// For a run without faults: each change at most once, and the final state is right.
    #[track_caller]
    pub fn assert_kept(&self, requests: &[Request]) {
        assert_in_order(requests);
        assert_once(requests);
        assert!(
            self.is_delivered(requests),
            "the service is not in the newest state"
        );
    }
}

fn version(request: &Request) -> u64 {
    request.json()["version"].as_u64().unwrap()
}

/// Parents first; for each entity one request at a time, and never an older version.
#[track_caller]
pub fn assert_in_order(requests: &[Request]) {
    let mut latest: HashMap<String, &Request> = HashMap::new();
    let mut first_accepted: HashMap<String, &Request> = HashMap::new();
    for request in requests {
        let body = request.json();
        for kind in ["category", "product"] {
            if let Some(id) = body.get(format!("{kind}_id")) {
                let parent = first_accepted.get(&format!("{kind} {id}"));
                assert!(
                    parent.is_some_and(|parent| parent.ended_before(request)),
                    "{request} came before {kind} {id}"
                );
            }
        }
        if let Some(previous) = latest.insert(request.entity(), request) {
            assert!(
                previous.ended_before(request),
                "{request} overlapped {previous}"
            );
            assert!(
                version(previous) <= version(request),
                "{request} came after {previous}"
            );
        }
        if request.accepted() {
            first_accepted.entry(request.entity()).or_insert(request);
        }
    }
}

/// Nothing is sent again once it was accepted.
#[track_caller]
pub fn assert_once(requests: &[Request]) {
    let mut accepted = HashSet::new();
    for request in requests {
        assert!(
            !accepted.contains(&request.label()),
            "{request} was accepted before"
        );
        if request.accepted() {
            accepted.insert(request.label());
        }
    }
}

/// After a fault a change may come twice, but under the same key.
#[track_caller]
pub fn assert_repeats_share_their_key(requests: &[Request]) {
    let mut last = HashMap::new();
    for request in requests {
        let key = request.header("idempotency-key");
        assert!(!key.is_empty(), "{request} has no idempotency key");
        let entity = match request.header("kinrelay-kind") {
            "" => request.label(),
            kind => format!("{kind} {}", request.header("kinrelay-id")),
        };
        // A repair has a new key, and so may a repeat that follows another change of its entity.
        if let Some((label, former)) = last.insert(entity, (request.label(), key))
            && label == request.label()
            && request.header("kinrelay-repair").is_empty()
        {
            assert_eq!(former, key, "{request}");
        }
    }
}
