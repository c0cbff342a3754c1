//! Streams that each lean on one feature.

use std::ops::Range;

use super::{MARK, Mark, Stream, Work, row, sku_row};

const LINES: u64 = 10;
const HISTORY: usize = 100;
const STRICT_VERSIONS: usize = 10;

impl Stream {
    pub(super) fn hot(&mut self, ids: Range<u64>) {
        self.versions(ids.start, ids.count());
    }

    pub(super) fn histories(&mut self, ids: Range<u64>) {
        for id in ids.step_by(HISTORY) {
            self.versions(id, HISTORY);
        }
    }

    pub(super) fn lifetimes(&mut self, ids: Range<u64>) {
        let mut entities = Vec::from_iter(ids.step_by(3).map(|id| (id, None)));
        let mut random = fastrand::Rng::with_seed(1);
        for (version, op) in (1..).zip(["created", "updated", "deleted"]) {
            for (id, last) in &mut entities {
                let mark = *last.insert(self.mark(*last));
                let body = row(mark, id, &format!(r#""version":{version},"#));
                self.push(&format!("category.{op}"), body);
            }
            random.shuffle(&mut entities);
        }
    }

    pub(super) fn strict(&mut self, ids: Range<u64>) {
        self.add_flags("--order category=strict");
        for id in ids.step_by(STRICT_VERSIONS) {
            self.versions(id, STRICT_VERSIONS);
        }
        self.shuffle();
    }

    fn versions(&mut self, id: u64, count: usize) {
        let mut last = None;
        for version in 1..=count {
            let op = if version == 1 { "created" } else { "updated" };
            let mark = *last.insert(self.mark(last));
            let body = row(mark, id, &format!(r#""version":{version},"#));
            self.push(&format!("category.{op}"), body);
        }
    }

    pub(super) fn chain(&mut self, ids: Range<u64>) {
        self.add_flags("--parent category=category:/parent_id");
        let mut last = None;
        for id in ids.clone() {
            let parent = last.map_or("null".to_owned(), |_| (id - 1).to_string());
            let mark = *last.insert(self.mark(last));
            let fields = format!(r#""version":1,"parent_id":{parent},"#);
            self.push("category.created", row(mark, id, &fields));
        }
        self.bookend(ids.end);
        self.messages.reverse();
    }

    pub(super) fn fan_out(&mut self, ids: Range<u64>) {
        self.bookend(ids.start);
        let product = self.mark(None);
        for id in ids.clone() {
            let mark = self.mark(Some(product));
            self.push("sku.created", sku_row(mark, id, ids.start));
        }
        self.product(product, ids.start);
    }

    pub(super) fn batches(&mut self, ids: Range<u64>, length: usize, together: bool) {
        let mode = if together { "together" } else { "each" };
        self.add_flags(&format!("--items sku=/skus --batch {mode}"));
        let product = self.mark(None);
        self.product(product, ids.start);
        let sku = |id| sku_row(self.mark(Some(product)), id, ids.start);
        for skus in Vec::from_iter(ids.clone().map(sku)).chunks(length) {
            self.push("sku.created", format!(r#"{{"skus":[{}]}}"#, skus.join(",")));
        }
    }

    fn product(&mut self, mark: Mark, id: u64) {
        self.push("product.created", row(mark, id, r#""version":1,"#));
    }

    pub(super) fn parentless(&mut self, ids: Range<u64>, work: Work) {
        self.bookend(ids.start);
        for id in ids {
            let mark = self.mark(None);
            self.push("sku.created", sku_row(mark, id, id / 4));
            self.unmarked += usize::from(work == Work::Placeholders && id.is_multiple_of(4));
        }
        if work == Work::Placeholders {
            self.add_flags("--missing-parent sku=placeholder");
        }
    }

    pub(super) fn child_lists(&mut self, ids: Range<u64>) {
        self.flags = "--kind order --kind line --version-from order=/version \
            --children order=line:/lines"
            .to_owned();
        let order = |mark, id, version, lines: &[(Mark, u64)]| {
            let lines = Vec::from_iter(lines.iter().map(|&(mark, id)| row(mark, id, "")));
            let lines = lines.join(",");
            format!(r#"{{{MARK}{mark},"id":{id},"version":{version},"lines":[{lines}]}}"#)
        };
        // An order and its update cause four requests besides those for the first lines. No line is
        // dropped, as its delete might overtake its create and leave the count to chance.
        let mut orders = Vec::new();
        for id in ids.step_by(LINES as usize + 4) {
            let created = self.mark(None);
            let lines = Vec::from_iter((id..id + LINES).map(|id| (self.mark(Some(created)), id)));
            self.push("order.created", order(created, id, 1, &lines));
            orders.push((created, id, lines));
        }
        for (created, id, mut lines) in orders {
            let updated = self.mark(Some(created));
            lines[0].0 = self.mark(Some(updated));
            lines.push((self.mark(Some(updated)), id + LINES));
            self.push("order.updated", order(updated, id, 2, &lines));
        }
    }
}
