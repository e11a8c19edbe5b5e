//! Writes that are noted instead of sent.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::Resource;
use crate::kind::Kind;
use crate::plan::{self, Assumed, Call};
use crate::util::lock;

/// Of one object. Clones share their content.
#[derive(Clone)]
pub struct Recording {
    /// For the ID that AWS would choose.
    stand_in: String,
    content: Arc<Mutex<Content>>,
}

#[derive(Default)]
struct Content {
    calls: Vec<Call>,
    assumed: Assumed,
    /// With the spec that it was made from.
    created: Option<(Resource, Value)>,
    deleted: Vec<String>,
}

impl Recording {
    pub fn new(stand_in: String) -> Self {
        Self { stand_in, content: Arc::default() }
    }

    pub fn calls(&self) -> Vec<Call> {
        lock(&self.content).calls.clone()
    }

    pub fn assumed(&self) -> Assumed {
        lock(&self.content).assumed.clone()
    }

    pub fn created_from(&self) -> Option<Value> {
        lock(&self.content).created.as_ref().map(|(_, spec)| spec.clone())
    }

    pub fn has_deleted(&self, id: &str) -> bool {
        lock(&self.content).deleted.iter().any(|deleted| deleted == id)
    }

    pub(super) fn add(&self, call: &Call) {
        let mut content = lock(&self.content);
        content.assumed.add_call(call);
        content.calls.push(call.clone());
    }

    /// Returns the ID: `name`, for a kind whose spec chooses it.
    pub(super) fn create(&self, kind: &Kind, name: Option<String>, spec: Value) -> String {
        let (id, mut content) = (name.unwrap_or_else(|| self.stand_in.clone()), lock(&self.content));
        content.assumed.add_create(kind);
        content.created = Some((plan::newborn(kind, &id, &spec), spec));
        id
    }

    pub(super) fn delete(&self, id: &str) {
        lock(&self.content).deleted.push(id.to_owned());
    }

    pub(super) fn newborn(&self, id: &str) -> Option<Resource> {
        lock(&self.content).created.as_ref().filter(|(it, _)| it.id == id).map(|(it, _)| it.clone())
    }
}
