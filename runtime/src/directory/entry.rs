//! What others need to know of an object.

use jiff::Timestamp;

use super::ObjectKey;
use crate::problem::{Problem, Reason};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub uid: String,
    pub created: Option<Timestamp>,
    pub id: Option<String>,
    /// The ID, or the ARN where other accounts and regions can have the same ID.
    pub held: Option<String>,
    /// The account and region of its resource. A name is an ID only within those.
    pub home: Option<(String, String)>,
    /// It has the finalizer, so the resource is its own and not merely shown.
    pub owns: bool,
    /// Why it is not ready, if it is not.
    pub not_ready: Option<String>,
    /// Why nothing that works should be moved to it yet: AWS is still working on it, or it waits for someone.
    pub unsteady: Option<String>,
    pub deleting: bool,
    pub paused: bool,
    /// Its status may be forged, so it has no say over objects of other namespaces.
    pub is_tenant: bool,
    /// What it asks for that only one resource can have at a time, such as a subnet of an ACL.
    pub lists: Vec<Listed>,
}

/// An item as a spec names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed {
    Id(String),
    Object(ObjectKey),
}

/// How far along the target of a reference must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// For building on it: it is ready and not being deleted.
    Ready,
    /// For starting to use it where references may form a cycle: AWS has finished with it for now.
    Steady,
    /// For going on using it.
    Id,
}

impl Entry {
    /// `own` is this entry's key.
    pub(super) fn has_a_say(&self, own: &ObjectKey, over: &ObjectKey) -> bool {
        own.kind == over.kind && (!self.is_tenant || own.namespace == over.namespace)
    }

    /// The ID of its resource, or why that cannot be used. `key` is its own.
    pub(crate) fn usable_id(&self, key: &ObjectKey, needs: Needs) -> Result<String, Problem> {
        let not_ready = |why: &str| Err(Problem::new(Reason::ReferenceNotReady, format!("{key} {why}")));
        let obstacle = match needs {
            Needs::Ready if self.deleting => return not_ready("is being deleted"),
            Needs::Ready => self.not_ready.as_ref(),
            Needs::Steady => self.unsteady.as_ref(),
            Needs::Id => None,
        };
        match (obstacle, &self.id) {
            (Some(why), _) => not_ready(&format!("is not ready: {why}")),
            (None, Some(id)) => Ok(id.clone()),
            // Its own message is not quoted, because in a cycle that would quote this one in turn.
            (None, None) => not_ready("has no ID yet"),
        }
    }
}
