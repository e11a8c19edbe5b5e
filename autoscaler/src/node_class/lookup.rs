//! One of a class's lookups: asked when its question changes or its answer is old, with a deadline
//! and a condition of its own.

use std::time::Duration;

use keelson_api::condition::{Condition, Status};
use tokio::time::{Instant, timeout};

use crate::chores::backoff;
use crate::fault::{Fault, STALE, holds};

const SHORTEST_DEADLINE: Duration = Duration::from_secs(55);
/// A call's last attempt starts a little sooner than this.
const RETRIES: Duration = Duration::from_secs(35);
const REFRESH: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct Lookup<Q, A> {
    question: Option<Q>,
    answer: Option<A>,
    fault: Option<Fault>,
    failures: u32,
    due: Instant,
    interval: Duration,
    deadline: Duration,
}

impl<Q, A> Default for Lookup<Q, A> {
    fn default() -> Self {
        Self {
            question: None,
            answer: None,
            fault: None,
            failures: 0,
            due: Instant::now(),
            interval: REFRESH,
            deadline: SHORTEST_DEADLINE,
        }
    }
}

impl<Q: Clone + PartialEq, A> Lookup<Q, A> {
    /// Sets how long a good answer lasts.
    pub fn every(&mut self, interval: Duration) -> &mut Self {
        self.interval = interval;
        self
    }

    /// Outlasts a call whose attempts may each take this long, so that one which hangs names itself.
    pub fn outlasting(&mut self, attempt: Duration) -> &mut Self {
        self.deadline = SHORTEST_DEADLINE.max(attempt + RETRIES);
        self
    }

    /// Gives a lookup that was never asked an answer from before, to fall back on in an outage.
    pub fn recall(&mut self, question: Q, answer: A) {
        if self.question.is_none() && self.fault.is_none() {
            (self.question, self.answer) = (Some(question), Some(answer));
        }
    }

    /// `what` names the lookup if it hangs. It may be dropped at any point, and is then still due.
    pub async fn refresh<F>(&mut self, what: &str, question: Result<Q, Fault>, ask: impl FnOnce(Q) -> F)
    where
        F: Future<Output = Result<A, Fault>>,
    {
        if self.question.as_ref() != question.as_ref().ok() {
            *self = Self {
                question: question.clone().ok(),
                interval: self.interval,
                deadline: self.deadline,
                ..Self::default()
            };
        }
        let outcome = match question {
            Ok(_) if Instant::now() < self.due => return,
            Ok(question) => timeout(self.deadline, ask(question)).await.unwrap_or_else(|_| {
                Err(Fault::passing(
                    "TimedOut",
                    format!("{what} did not end in {} s", self.deadline.as_secs()),
                ))
            }),
            // Whatever spoils the question wakes the class when it changes.
            Err(fault) => return (self.fault, self.due) = (Some(fault), Instant::now() + REFRESH),
        };
        match outcome {
            Ok(answer) => {
                (self.answer, self.fault, self.failures) = (Some(answer), None, 0);
                self.due = Instant::now() + self.interval;
            }
            Err(fault) => {
                self.answer = self.answer.take().filter(|_| fault.passing);
                self.fault = Some(fault);
                self.failures += 1;
                self.due = Instant::now() + backoff(FIRST_RETRY, self.failures, LONGEST_RETRY);
            }
        }
    }

    /// Makes the next refresh ask again.
    pub fn expire(&mut self) {
        self.due = Instant::now();
    }

    pub fn expire_within(&mut self, time: Duration) {
        self.due = self.due.min(Instant::now() + time);
    }

    /// The last good answer stays in use through a passing outage.
    pub fn answer(&self) -> Option<&A> {
        self.answer.as_ref()
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// The fault that this very question last met, unless it was an outage.
    pub fn lasting_fault(&self, question: &Q) -> Option<&Fault> {
        self.fault.as_ref().filter(|fault| !fault.passing && self.question.as_ref() == Some(question))
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn condition(&self, type_: &str) -> Condition {
        match (&self.answer, &self.fault) {
            (_, None) => holds(type_),
            (None, Some(fault)) => fault.condition(type_, Status::False),
            (Some(_), Some(fault)) => {
                Condition::new(type_, Status::True, STALE, format!("the last answer stays in use: {fault}"))
            }
        }
    }
}

/// Every outcome, or the first fault by position. The first in time would differ between tries.
pub async fn all_of<T>(
    calls: impl Iterator<Item = impl Future<Output = Result<T, impl Into<Fault>>>>,
) -> Result<Vec<T>, Fault> {
    futures::future::join_all(calls).await.into_iter().map(|outcome| outcome.map_err(Into::into)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn ask(
        lookup: &mut Lookup<u8, u8>,
        question: u8,
        outcome: Result<u8, Fault>,
    ) -> (Option<u8>, String) {
        lookup.refresh("it", Ok(question), |_| async { outcome }).await;
        (lookup.answer().copied(), lookup.condition("Found").reason)
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_keeps_the_last_answer_but_only_for_the_same_question() {
        let outage = || Err(Fault::passing("Throttled", ""));
        let mut lookup = Lookup::default();
        assert_eq!(ask(&mut lookup, 1, Ok(7)).await, (Some(7), "Found".into()));
        assert_eq!(ask(&mut lookup, 1, Ok(8)).await, (Some(7), "Found".into()), "not due yet");
        tokio::time::sleep(REFRESH).await;
        assert_eq!(ask(&mut lookup, 1, outage()).await, (Some(7), "Stale".into()));
        assert_eq!(ask(&mut lookup, 2, outage()).await, (None, "Throttled".into()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_recalled_answer_only_bridges_an_outage_and_an_interval_outlasts_a_new_question() {
        let mut lookup = Lookup::default();
        lookup.every(5 * REFRESH).recall(1, 6);
        assert_eq!(ask(&mut lookup, 1, Err(Fault::passing("TimedOut", ""))).await, (Some(6), "Stale".into()));
        assert_eq!(ask(&mut lookup, 2, Ok(7)).await.0, Some(7));
        lookup.recall(1, 6);
        tokio::time::sleep(4 * REFRESH).await;
        assert_eq!(ask(&mut lookup, 2, Ok(8)).await.0, Some(7));
        tokio::time::sleep(REFRESH).await;
        assert_eq!(ask(&mut lookup, 2, Ok(8)).await.0, Some(8));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lasting_fault_drops_the_answer_and_a_hang_ends_within_a_minute() {
        let mut lookup = Lookup::default();
        ask(&mut lookup, 1, Ok(7)).await;
        tokio::time::sleep(REFRESH).await;
        assert_eq!(ask(&mut lookup, 1, Err(Fault::new("NotFound", ""))).await, (None, "NotFound".into()));

        let started = Instant::now();
        lookup.refresh("it", Ok(2), |_| std::future::pending()).await;
        assert!(started.elapsed() < Duration::from_secs(60));
        assert_eq!(lookup.condition("Found").reason, "TimedOut");
    }
}
