//! Which object's pass is due next. An object has one pass at a time, and one place in the queue.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;

use tokio::time::Instant;

pub struct Queue<K> {
    waiting: HashMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
    /// Each with the time of a pass that was asked for meanwhile.
    running: HashMap<K, Option<Instant>>,
    aside: HashSet<K>,
    /// It may also have keys that are no longer aside.
    aside_in_order: VecDeque<K>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let (waiting, by_time, running, aside, aside_in_order) = Default::default();
        Self { waiting, by_time, running, aside, aside_in_order }
    }
}

impl<K: Clone + Hash + Ord> Queue<K> {
    /// Asks for a pass that begins at `time`, unless an earlier one is yet to begin.
    pub fn ask(&mut self, key: K, time: Instant) {
        if let Some(next) = self.running.get_mut(&key) {
            *next = Some(next.map_or(time, |next| next.min(time)));
        } else if self.waiting.get(&key).is_none_or(|known| time < *known) {
            if let Some(later) = self.waiting.insert(key.clone(), time) {
                self.by_time.remove(&(later, key.clone()));
            }
            self.by_time.insert((time, key));
        }
    }

    pub fn next_time(&self) -> Option<Instant> {
        self.by_time.first().map(|(time, _)| *time)
    }

    /// The object that has been due for longest. It is not given out again until [`Self::end`]. Those that `can_wait`
    /// are set aside instead, until they are resumed or asked for anew.
    pub fn begin(&mut self, now: Instant, can_wait: impl Fn(&K) -> bool) -> Option<K> {
        loop {
            self.next_time().filter(|time| *time <= now)?;
            let (_, key) = self.by_time.pop_first()?;
            self.waiting.remove(&key);
            if !can_wait(&key) {
                self.aside.remove(&key);
                self.running.insert(key.clone(), None);
                return Some(key);
            }
            if self.aside.insert(key.clone()) {
                self.aside_in_order.push_back(key);
            }
        }
    }

    /// Like [`Self::begin`], for the object that was set aside first.
    pub fn resume(&mut self) -> Option<K> {
        let key =
            std::iter::from_fn(|| self.aside_in_order.pop_front()).find(|key| self.aside.remove(key))?;
        let asked = self.waiting.remove(&key);
        asked.inspect(|time| _ = self.by_time.remove(&(*time, key.clone())));
        self.running.insert(key.clone(), asked);
        Some(key)
    }

    pub fn end(&mut self, key: K, again: Option<Instant>) {
        let asked = self.running.remove(&key).flatten();
        asked.into_iter().chain(again).for_each(|time| self.ask(key.clone(), time));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_can_wait_goes_in_order_and_is_overtaken_by_what_no_longer_can() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        ["a", "b", "c", "urgent"].into_iter().for_each(|key| queue.ask(key, now));
        assert_eq!([(); 2].map(|()| queue.begin(now, |key| *key != "urgent")), [Some("urgent"), None]);
        ["a", "b"].into_iter().for_each(|key| queue.ask(key, now));
        assert_eq!(queue.begin(now, |key| *key != "b"), Some("b"));
        queue.ask("c", now);
        assert_eq!([(); 3].map(|()| queue.resume()), [Some("a"), Some("c"), None]);
        assert_eq!(queue.begin(now, |_| false), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_request_gets_a_pass_that_begins_after_it_and_no_object_has_two_at_once(
            steps in prop::collection::vec((0..3u8, 0..4u8, prop::option::of(0..6u64)), 0..80),
        ) {
            let (mut queue, mut now) = (Queue::default(), Instant::now());
            let (mut owed, mut running) = (BTreeMap::<u8, Instant>::new(), BTreeSet::new());
            for (step, key, delay) in steps {
                now += Duration::from_secs(1);
                let time = delay.map(|seconds| now + Duration::from_secs(seconds));
                match step {
                    0 => time.into_iter().for_each(|time| queue.ask(key, time)),
                    1 if running.remove(&key) => queue.end(key, time),
                    _ => {
                        let due = owed.iter().filter(|(key, time)| **time <= now && !running.contains(*key));
                        let first = due.min_by_key(|(key, time)| (**time, **key)).map(|(key, _)| *key);
                        prop_assert_eq!(queue.begin(now, |_| false), first);
                        owed.retain(|key, _| Some(*key) != first);
                        running.extend(first);
                        continue;
                    }
                }
                if let Some(time) = time {
                    owed.entry(key).and_modify(|owed| *owed = time.min(*owed)).or_insert(time);
                }
            }
        }
    }
}
