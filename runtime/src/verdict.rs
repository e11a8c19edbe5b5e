//! How a pass ended, as conditions, an Event, a log line and a metric. They are made here together, so
//! that they cannot disagree.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use keelson_api::condition::{self, Condition, READY, Status};
use keelson_api::condition::{RECOVERABLE, SYNCED, TERMINAL};

use crate::Context;
use crate::problem::{Problem, Remedy};

const SYNCED_REASON: &str = "Synced";

/// Ready, and ACK's conditions that say the same. `success` is the message if there is no problem.
pub fn conditions(problem: Option<&Problem>, success: &str) -> Vec<Condition> {
    let Some(problem) = problem else {
        return [READY, SYNCED].map(|name| Condition::new(name, Status::True, SYNCED_REASON, success)).into();
    };
    let says = |name, status| Condition::new(name, status, problem.reason.as_str(), &problem.message);
    let mut conditions = vec![says(READY, Status::False), says(SYNCED, Status::False)];
    if problem.reason.is_terminal() {
        conditions.push(says(TERMINAL, Status::True));
    } else if problem.reason.remedy() == Remedy::Retry {
        conditions.push(says(RECOVERABLE, Status::True));
    }
    conditions
}

/// `current`, with the order and transition times of `stored`.
pub fn merge(
    mut stored: Vec<Condition>,
    current: Vec<Condition>,
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    stored.retain(|old| condition::find(&current, &old.type_).is_some());
    current.into_iter().for_each(|new| condition::set(&mut stored, new, generation, now));
    stored
}

/// Counts the pass, and tells of a problem unless the stored conditions already do.
pub fn announce(context: &Context, about: &ObjectReference, stored: &[Condition], problem: Option<&Problem>) {
    let [kind, namespace, name] =
        [&about.kind, &about.namespace, &about.name].map(|it| it.as_deref().unwrap_or_default());
    let reason = problem.map_or(SYNCED_REASON, |problem| problem.reason.as_str());
    context.metrics.count_pass(kind, reason);
    let said = condition::find(stored, READY).map(|ready| &ready.message);
    let Some(problem) = problem.filter(|problem| said != Some(&problem.message)) else { return };
    let object = format!("{kind} {namespace}/{name}");
    match problem.reason.remedy() {
        Remedy::Poll => tracing::debug!(object, reason, "{problem}"),
        Remedy::OtherObject => {
            tracing::info!(object, reason, "{problem}");
            context.events.normal(about, reason, &problem.message);
        }
        Remedy::Retry | Remedy::Edit => {
            tracing::warn!(object, reason, "{problem}");
            context.events.warning(about, reason, &problem.message);
        }
    }
}
