//! Holds deletions back when unusually many are asked for at once, until a person allows them.
//!
//! It goes by the times at which they were asked for, so a restart or a backlog does not look like a burst.
//! Callers mark what it holds with [`HELD`], which keeps it tripped across restarts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use crate::metrics::Metrics;
use crate::problem::{Problem, Reason};
use crate::util::lock;

/// On the controller's namespace: deletions that were asked for up to this time go ahead.
pub const ALLOW_UNTIL: &str = "keelson.dev/allow-deletions-until";
/// On an object whose deletion is held, with the object's UID.
pub const HELD: &str = "keelson.dev/deletion-held";
const WINDOW: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Deletion<'a> {
    /// Tells it from all others, as a UID does.
    pub key: &'a str,
    pub asked: Timestamp,
    pub was_held: bool,
}

/// The default has no limit. Clones share their counts.
#[derive(Clone, Default)]
pub struct Breaker {
    limit: usize,
    tally: Arc<Mutex<Tally>>,
    held: Gauge,
}

#[derive(Default)]
struct Tally {
    /// Those that were let through. They are no more than the limit for each window.
    passed: HashMap<String, Entry>,
    held: HashMap<String, Entry>,
    /// The last time that was allowed, and when the held ones were last pruned.
    pruned: Option<(Option<Timestamp>, Instant)>,
}

struct Entry {
    asked: Timestamp,
    seen: Instant,
}

impl Breaker {
    pub fn new(limit: u32, metrics: &Metrics) -> Self {
        let breaker = Self { limit: limit as usize, ..Self::default() };
        metrics.register("keelson_deletions_held", "Deletions that wait for a person", breaker.held.clone());
        breaker
    }

    /// Ask again at least every few minutes while it is refused. `allowance` is the value of [`ALLOW_UNTIL`]
    /// on `namespace`.
    pub fn admit(
        &self,
        deletion: Deletion<'_>,
        namespace: &str,
        allowance: Option<&str>,
    ) -> Result<(), Problem> {
        if self.limit == 0 {
            return Ok(());
        }
        let allowed_until = allowance.and_then(|time| time.parse().ok());
        if self.with_tally(|tally| tally.admit(deletion, self.limit, allowed_until, Instant::now())) {
            return Ok(());
        }
        let unreadable = match allowance.filter(|_| allowed_until.is_none()) {
            Some(_) => ". Its present value is not such a time",
            None => "",
        };
        let why = format!(
            "more than {} deletions were asked for within 10 minutes, so all wait for a person. If they are meant, \
             run: kubectl annotate --overwrite namespace {namespace} {ALLOW_UNTIL}=$(date -u +%FT%TZ){unreadable}",
            self.limit
        );
        Err(Problem::new(Reason::TooManyDeletions, why))
    }

    /// For a deletion that will not reach AWS after all.
    pub fn withdraw(&self, key: &str) {
        self.with_tally(|tally| tally.held.remove(key));
    }

    /// Forgets the held deletions that have stopped asking, as when a finalizer was removed by hand. Never returns.
    pub async fn keep_current(&self) {
        loop {
            tokio::time::sleep(WINDOW / 10).await;
            self.with_tally(|tally| tally.held.retain(|_, entry| entry.seen.elapsed() < WINDOW));
        }
    }

    fn with_tally<T>(&self, work: impl FnOnce(&mut Tally) -> T) -> T {
        let mut tally = lock(&self.tally);
        let outcome = work(&mut tally);
        self.held.set(tally.held.len().try_into().unwrap_or(i64::MAX));
        outcome
    }
}

impl Tally {
    fn admit(
        &mut self,
        new: Deletion<'_>,
        limit: usize,
        allowed_until: Option<Timestamp>,
        now: Instant,
    ) -> bool {
        // The command that allows them gives whole seconds.
        let is_allowed =
            |asked: Timestamp| allowed_until.is_some_and(|until| asked.as_second() <= until.as_second());
        if self.pruned.is_none_or(|(until, at)| until != allowed_until || now - at >= Duration::from_secs(1))
        {
            let counts = |_: &String, it: &mut Entry| now - it.seen < WINDOW && !is_allowed(it.asked);
            self.passed.retain(counts);
            self.held.retain(counts);
            self.pruned = Some((allowed_until, now));
        }
        if is_allowed(new.asked) {
            return true;
        }
        self.passed.remove(new.key);
        let is_near = |other: &&Entry| other.asked.duration_since(new.asked).unsigned_abs() < WINDOW;
        let passes =
            !new.was_held && self.held.is_empty() && self.passed.values().filter(is_near).count() < limit;
        let list = if passes { &mut self.passed } else { &mut self.held };
        list.insert(new.key.to_owned(), Entry { asked: new.asked, seen: now });
        passes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(breaker: &Breaker, key: &str, second: i64, allowance: Option<&str>) -> Result<(), Problem> {
        let asked = Timestamp::from_second(second).unwrap();
        breaker.admit(Deletion { key, asked, was_held: key.ends_with("held") }, "system", allowance)
    }

    fn of_two() -> Breaker {
        Breaker::new(2, &Metrics::default())
    }

    #[test]
    fn one_too_many_holds_all_until_they_are_allowed() {
        let breaker = of_two();
        assert!(["a", "b", "a", "b"].iter().all(|key| ask(&breaker, key, 0, None).is_ok()));
        for (key, second) in [("c", 1), ("a", 0), ("later", 9000)] {
            assert!(ask(&breaker, key, second, None).is_err(), "{key}");
        }
        assert!(ask(&breaker, "c", 1, Some("yes")).unwrap_err().message.ends_with("not such a time"));
        assert_eq!(breaker.held.get(), 3);

        assert!(ask(&breaker, "c", 1, Some("1970-01-01T00:00:01Z")).is_ok());
        assert!(ask(&breaker, "later", 9000, Some("1970-01-01T00:00:01Z")).is_err());
        let allowance = Some("1970-01-01T03:00:00Z");
        let outcomes = ["d", "e", "f"].map(|key| ask(&breaker, key, 11_000, allowance).is_ok());
        assert_eq!(outcomes, [true, true, false]);
    }

    #[test]
    fn a_backlog_that_was_asked_for_slowly_does_not_trip_it() {
        let breaker = of_two();
        assert!((0..50).all(|number| ask(&breaker, &number.to_string(), 400 * number, None).is_ok()));
    }

    #[test]
    fn it_stays_tripped_across_a_restart_until_the_held_are_withdrawn() {
        let breaker = of_two();
        assert!(ask(&breaker, "held", 0, None).is_err());
        assert!(ask(&breaker, "a", 9000, None).is_err());
        ["held", "a"].iter().for_each(|key| breaker.withdraw(key));
        assert!(ask(&breaker, "b", 9000, None).is_ok());
        assert!(ask(&Breaker::default(), "held", 0, None).is_ok());
    }

    #[tokio::test]
    async fn an_allowance_covers_the_whole_of_its_second() {
        let breaker = Breaker::new(1, &Metrics::default());
        let late = Deletion { key: "a", asked: Timestamp::from_millisecond(1500).unwrap(), was_held: true };
        assert!(breaker.admit(late, "system", Some("1970-01-01T00:00:00Z")).is_err());
        assert!(breaker.admit(late, "system", Some("1970-01-01T00:00:01Z")).is_ok());
    }
}
