//! Messages in the shapes of real producers, under the flags of `docs/producers.md`.

mod fuzz;
mod samples;

use kinrelay::message::{Change, Op, Origin};

use self::samples::{Expectation, Expected, producers, reader};

#[test]
fn every_sample_is_read_as_expected() {
    let expectation = |Change { key, facts, .. }: &Change| {
        assert_eq!(facts.origin, Origin::Message);
        assert!(facts.parents.len() < 2);
        Expectation {
            kind: key.kind().into(),
            id: key.id().into(),
            version: facts.version.as_ref().map_or("", |it| it.as_str()).into(),
            delete: facts.op == Op::Delete,
            parent: facts.parents.first().map(|parent| parent.as_str().into()),
        }
    };
    for producer in producers() {
        let reader = reader(&producer.flags).expect(&producer.file);
        for sample in &producer.samples {
            let mut changes = reader.read(sample.envelope());
            // The rules skip the second delete of one entity.
            changes.dedup_by(|a, b| a.key == b.key && a.facts.op == Op::Delete);
            let found = match (&changes[0].facts.origin, changes[0].key.is_event()) {
                (Origin::Ignored(_), _) => Expected::Ignored,
                (Origin::Message, true) => Expected::Event,
                _ => Expected::Changes(changes.iter().map(expectation).collect()),
            };
            assert_eq!(
                found,
                sample.expected(),
                "{}: {}",
                producer.file,
                sample.note
            );
        }
    }
}
