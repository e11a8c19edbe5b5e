//! Keeps a move that failed, or saved nothing, from being made again at once.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use jiff::Timestamp;

use crate::chores::backoff;
use crate::time::after;

const FIRST_FOR_NODE: Duration = Duration::from_secs(60);
/// Longer, because a move that saved nothing has cost evictions.
const FIRST_FOR_WORKLOAD: Duration = Duration::from_secs(15 * 60);
const LONGEST: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Setbacks {
    /// By the claim's UID.
    nodes: HashMap<String, Setback>,
    /// The nodes of such a move are gone, so it is held against the workloads that needed another.
    workloads: HashMap<u64, Setback>,
}

pub struct Setback {
    pub why: String,
    pub until: Timestamp,
    count: u32,
}

impl Setbacks {
    pub fn note_node(&mut self, uid: String, why: &str, now: Timestamp) {
        note(&mut self.nodes, uid, why, FIRST_FOR_NODE, now);
    }

    pub fn note_workload(&mut self, workload: u64, why: &str, now: Timestamp) {
        note(&mut self.workloads, workload, why, FIRST_FOR_WORKLOAD, now);
    }

    /// Also one that is over.
    pub fn of_node(&self, uid: &str) -> Option<&Setback> {
        self.nodes.get(uid)
    }

    pub fn of_workload(&self, workload: u64) -> Option<&Setback> {
        self.workloads.get(&workload)
    }

    /// An edit of a pool or class may have mended the cause.
    pub fn forgive(&mut self) {
        *self = Self::default();
    }
}

fn note<K: Eq + Hash>(all: &mut HashMap<K, Setback>, key: K, why: &str, first: Duration, now: Timestamp) {
    all.retain(|_, setback| now < after(setback.until, LONGEST));
    // Moves that ran side by side and failed for one cause count once.
    let count = all.get(&key).map_or(1, |earlier| earlier.count + u32::from(earlier.until <= now));
    all.insert(
        key,
        Setback { why: why.to_owned(), until: after(now, backoff(first, count, LONGEST)), count },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at;

    #[test]
    fn each_setback_lasts_twice_as_long_as_the_one_before() {
        let mut setbacks = Setbacks::default();
        let ends = [0, 10, 100, 300].map(|second| {
            setbacks.note_node("a".into(), "", at(second));
            setbacks.of_node("a").unwrap().until
        });
        assert_eq!(ends, [60, 70, 220, 540].map(at));
    }
}
