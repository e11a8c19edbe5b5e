//! Sending a plan's calls.

use std::time::Duration;

use tokio::time::Instant;

use super::{Pass, Stop};
use crate::aws::{AwsError, Cause};
use crate::manager::Resource;
use crate::plan::Call;
use crate::problem::{Problem, Reason};
use crate::reconcile::record::Record;
use crate::reconcile::tags;

/// How long a successful call may take to show before it is reported. It is sent again after as long again.
const TIME_TO_SHOW: Duration = Duration::from_secs(30);

/// The shortest time from one create to the next, for resources that fail.
const TIME_BETWEEN_TRIES: Duration = Duration::from_secs(5);

/// What became of one call.
enum Outcome {
    Sent,
    /// It succeeded in an earlier pass, and does not show yet.
    Awaited,
    /// As the last, but for so long that the other calls no longer wait for it.
    Overdue,
    /// It may succeed when tried again.
    Interrupted,
    Refused,
}

impl Pass<'_> {
    /// Deletes a resource that has failed for a cause that may pass. Once it is gone, another is created.
    pub(super) async fn discard_failed(
        &mut self,
        resource: &Resource,
        record: &Record,
    ) -> Result<(), Problem> {
        let kind = self.object().kind;
        let is_due = !record.is_younger_than(TIME_BETWEEN_TRIES, jiff::Timestamp::now());
        if is_due
            && resource.is_worth_another_try(kind)
            && !self.object().is_adopted()
            && self.pause.is_none()
        {
            if let Err(held) = self.baseline.allow_create(Some(&resource.id)) {
                self.problems.push(held);
                return Ok(());
            }
            self.site.manager.delete_observed(resource).await?;
            self.memory.discarded = Some(resource.id.clone());
            self.tell("Discarded", &format!("deleted {}, which failed, to create another", resource.id));
        }
        Ok(())
    }

    /// Returns whether it sent something and nothing went wrong, so that another look is worthwhile.
    pub(super) async fn apply(&mut self, id: &str, calls: Vec<Call>) -> bool {
        let problems_before = self.problems.len();
        let fingerprints: Vec<_> = calls.iter().map(Call::fingerprint).collect();
        self.memory.sent.retain(|sent, _| fingerprints.contains(sent));
        if calls.is_empty() {
            return false;
        }
        let site = self.site;
        let _turn = site.writers.acquire().await;
        let (mut done, mut interrupted, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (call, fingerprint)) in calls.iter().zip(fingerprints).enumerate() {
            // A brake also stops what was planned before it.
            if let Err(Stop::Problem(problem)) = self.look_around().await {
                self.problems.push(problem);
                break;
            }
            if let Some(pause) = &self.pause {
                self.problems.push(pause.drift(id, &calls[index..]));
                break;
            }
            // A removal must not overtake an addition that only has to be tried again. After a refusal
            // it goes ahead: a bad new rule must not keep an old one open.
            let waits = |field| interrupted.contains(field) || (call.opens_access && refused.contains(field));
            if call.fields.iter().any(waits) {
                continue;
            }
            let outcome = self.send(id, call, fingerprint).await;
            match outcome {
                Outcome::Sent => done.push(format!("{} ({})", call.place(), call.operation)),
                Outcome::Interrupted => interrupted.extend(&call.fields),
                Outcome::Refused => refused.extend(&call.fields),
                Outcome::Awaited | Outcome::Overdue => {}
            }
            let busies_it =
                !matches!(outcome, Outcome::Refused | Outcome::Overdue) && call.fields != [tags::FIELD];
            if busies_it && site.manager.kind().one_change_at_a_time {
                break;
            }
        }
        done.dedup();
        if !done.is_empty() {
            let reason = if self.object().is_surely_ready() { "DriftCorrected" } else { "Updated" };
            self.tell(reason, &format!("changed {id} to match {}", done.join(", ")));
        }
        self.problems.len() == problems_before
    }

    async fn send(&mut self, id: &str, call: &Call, fingerprint: String) -> Outcome {
        let (place, operation) = (call.place(), call.operation);
        let age = self.memory.sent.get(&fingerprint).map(Instant::elapsed);
        if let Some(age) = age {
            let problem = if age < TIME_TO_SHOW {
                Problem::new(Reason::Updating, format!("waiting for {operation} to show"))
            } else {
                Problem::new(Reason::NotConverging, format!("{operation} succeeded, but {id} still differs"))
            };
            self.problems.push(problem.at(&place));
            // A call with a token makes something new each time, such as a version.
            if age < 2 * TIME_TO_SHOW || call.has_token() {
                return if age < TIME_TO_SHOW { Outcome::Awaited } else { Outcome::Overdue };
            }
        }
        // What it would read may be yet to be created.
        if let Some(probe) = call.probe.as_ref().filter(|_| self.site.rehearsal.is_none())
            && let Err(error) = self.site.manager.read(probe).await
        {
            self.fail(call, error);
            return Outcome::Interrupted;
        }
        match self.site.manager.send(call).await {
            Ok(_) => {
                // A call that was sent before stays overdue, so that its condition does not flap.
                let now = Instant::now();
                self.memory
                    .sent
                    .insert(fingerprint, age.and_then(|_| now.checked_sub(TIME_TO_SHOW)).unwrap_or(now));
                Outcome::Sent
            }
            Err(error) if call.singly.is_empty() || concerns_every_item(call, error.cause) => {
                self.fail(call, error)
            }
            Err(_) => self.send_singly(call).await,
        }
    }

    /// The good items of a refused list must be in place before anything is removed.
    async fn send_singly(&mut self, call: &Call) -> Outcome {
        let mut outcome = Outcome::Sent;
        for single in &call.singly {
            if let Err(error) = self.site.manager.send(single).await {
                outcome = self.fail(single, error);
            }
            if matches!(outcome, Outcome::Interrupted) {
                break;
            }
        }
        outcome
    }

    fn fail(&mut self, call: &Call, error: AwsError) -> Outcome {
        let outcome =
            if concerns_every_item(call, error.cause) { Outcome::Interrupted } else { Outcome::Refused };
        let place = if call.fields == [tags::FIELD] && error.cause == Cause::Denied {
            tags::place(call)
        } else {
            call.place()
        };
        self.problems.push(Problem::from(error).at(&place));
        outcome
    }
}

/// A policy can deny single tag keys. Any other denial is of the whole action.
fn concerns_every_item(call: &Call, cause: Cause) -> bool {
    cause.is_passing()
        || cause == Cause::Credentials
        || (cause == Cause::Denied && call.fields != [tags::FIELD])
}
