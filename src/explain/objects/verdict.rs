//! What an object's conditions say of it, whether keelson or ACK wrote them.

use keelson_api::condition::{self, Condition, READY, Status};
use keelson_api::condition::{RECOVERABLE, TERMINAL};
use keelson_api::condition::{REFERENCES, SYNCED};
use keelson_runtime::problem::Reason;
use keelson_runtime::reconcile::inspect::View;

use crate::explain::answer::{Answer, Health};

/// No controller has reported on the present spec.
pub const UNSEEN: &str = "NotReconciled";
const TROUBLES: [&str; 2] = [TERMINAL, RECOVERABLE];
/// These last until somebody acts, although they are no error.
const STANDING: [Reason; 5] =
    [Reason::Paused, Reason::Held, Reason::Protected, Reason::TooManyDeletions, Reason::ReferenceNotFound];

/// The object alone, without causes.
pub fn of(object: View<'_>) -> Answer {
    let (entry, subject) = (object.entry(), object.key().to_string());
    let mut conditions = object.conditions();
    let is_seen = !conditions.is_empty();
    conditions
        .retain(|it| it.observed_generation.is_none_or(|it| Some(it) == object.raw().metadata.generation));
    if entry.not_ready.is_none() && !entry.deleting {
        return match entry.unsteady {
            Some(awaited) => {
                Answer::waiting(subject, format!("is ready, but {awaited}")).with_reason("Awaiting")
            }
            None => Answer::good(
                subject,
                entry.id.map_or("is ready".to_owned(), |id| format!("is ready, as {id}")),
            ),
        };
    }
    let having = |name, holds: bool| {
        condition::find(&conditions, name).filter(|it| (it.status == Status::True) == holds)
    };
    let trouble = TROUBLES.into_iter().find_map(|name| having(name, true));
    let said =
        trouble.or_else(|| [READY, REFERENCES, SYNCED].into_iter().find_map(|name| having(name, false)));
    let Some(said) = said else {
        let message = match (entry.deleting, is_seen) {
            (true, _) => "is being deleted",
            (false, true) => "no controller has reported on its latest spec",
            (false, false) => "no controller has reported on it",
        };
        return Answer::waiting(subject, message).with_reason(if entry.deleting {
            "Deleting"
        } else {
            UNSEEN
        });
    };
    let is_standing = trouble.is_some() || STANDING.iter().any(|reason| reason.as_str() == said.reason);
    let (reason, message) = words(said);
    let message = if entry.deleting && !message.contains("delet") {
        format!("is being deleted: {message}")
    } else {
        message
    };
    Answer::new(if is_standing { Health::Bad } else { Health::Waiting }, subject, message).with_reason(reason)
}

/// ACK gives no reason, or a sentence there.
fn words(said: &Condition) -> (String, String) {
    if !said.reason.is_empty() && said.reason.chars().all(char::is_alphanumeric) && !said.message.is_empty() {
        return (said.reason.clone(), said.message.clone());
    }
    let parts: Vec<_> = [&*said.message, &*said.reason].into_iter().filter(|it| !it.is_empty()).collect();
    (said.type_.clone(), if parts.is_empty() { format!("is {:?}", said.status) } else { parts.join(": ") })
}
