//! Why a pod is pending, a node is still there, or a pool or class is not ready or not gone.

mod claim;
mod node;
mod pod;
mod supply;

use keelson_runtime::directory::ObjectKey;
use kube::Resource;

use crate::fault::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Good,
    /// It ends without anybody's help.
    Waiting,
    Bad,
    Neutral,
}

/// A statement, and those that account for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub state: State,
    pub subject: String,
    pub reason: Option<String>,
    pub message: String,
    pub causes: Vec<Explanation>,
    /// Objects of generated kinds that are causes too.
    pub objects: Vec<ObjectKey>,
}

impl Explanation {
    fn new(state: State, subject: &str, reason: &str, message: impl Into<String>) -> Self {
        Self { reason: Some(reason.to_owned()), state, ..Self::fact(subject, message) }
    }

    fn fact(subject: &str, message: impl Into<String>) -> Self {
        let (subject, message) = (subject.to_owned(), message.into());
        Self {
            state: State::Neutral,
            subject,
            reason: None,
            message,
            causes: Vec::new(),
            objects: Vec::new(),
        }
    }

    fn of_fault(subject: &str, fault: &Fault) -> Self {
        Self::new(
            if fault.passing { State::Waiting } else { State::Bad },
            subject,
            &fault.reason,
            &fault.message,
        )
    }

    fn because(mut self, causes: impl IntoIterator<Item = Self>) -> Self {
        self.causes.extend(causes);
        self
    }
}

/// The subject of what only a running controller can know, as it has written that down.
const REPORTED: &str = "last reported";

/// The finalizers of a deleted object, but for the autoscaler's `own`.
fn other_finalizers(object: &impl Resource, own: &str) -> Vec<Explanation> {
    let others = object.meta().finalizers.iter().flatten().filter(|name| *name != own);
    let held = |name| {
        let message = "it is not keelson's, and holds the object until its owner takes it off";
        Explanation::new(State::Waiting, &format!("finalizer {name}"), "Finalizer", message)
    };
    others.map(held).collect()
}

fn not_found<'a>(what: &str, name: &str, names: impl Iterator<Item = &'a str>) -> Fault {
    let scored = names.map(|other| (strsim::damerau_levenshtein(other, name), other));
    let nearest = scored.filter(|(distance, _)| *distance <= name.len().div_ceil(3)).min();
    let hint = nearest.map(|(_, other)| format!("; the nearest name is {other}")).unwrap_or_default();
    Fault::new("NotFound", format!("the {what} {name} does not exist{hint}"))
}
