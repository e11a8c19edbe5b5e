//! An AWS resource as it was observed.

use serde_json::Value;

use crate::kind::{Kind, is_among};
use crate::path;

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: String,
    pub phase: Phase,
    /// The observation, with members named as the CRDs name them.
    pub data: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// AWS is still working on it; this is its word for the state.
    Pending(String),
    Ready,
    /// It will never work; this is its state and AWS's reason.
    Failed(String),
    /// AWS is deleting it.
    Leaving,
    /// It has ended, but is still listed.
    Gone,
}

impl Phase {
    pub fn is_ending(&self) -> bool {
        matches!(self, Self::Leaving | Self::Gone)
    }
}

impl Resource {
    pub fn new(kind: &Kind, data: Value) -> Option<Self> {
        let id = path::text(&data, kind.read.key)?.to_owned();
        let phase = kind.states.as_ref().map_or(Phase::Ready, |states| match path::text(&data, states.at) {
            Some(state) if is_among(state, states.gone) => Phase::Gone,
            Some(state) if is_among(state, states.leaving) => Phase::Leaving,
            Some(state) if is_among(state, states.failed) => {
                let why = states.why.and_then(|at| path::text(&data, at)).filter(|why| !why.is_empty());
                Phase::Failed(why.map_or_else(|| state.to_owned(), |why| format!("{state}: {why}")))
            }
            Some(state) if is_among(state, states.ready) => {
                let busy = states.busy.iter().find_map(|rule| rule.found_in(&data));
                busy.map_or(Phase::Ready, |state| Phase::Pending(state.to_owned()))
            }
            state => Phase::Pending(state.unwrap_or("in no known state").to_owned()),
        });
        Some(Self { id, phase, data })
    }

    /// Whether it has failed for a cause that may pass, so that another one could work.
    pub fn is_worth_another_try(&self, kind: &Kind) -> bool {
        let mut rules = kind.states.iter().flat_map(|states| states.retry);
        matches!(self.phase, Phase::Failed(_)) && rules.any(|rule| rule.found_in(&self.data).is_some())
    }

    /// Its state, if that is one in which it waits for someone else.
    pub fn awaiting(&self, kind: &Kind) -> Option<&str> {
        let states = kind.states.as_ref()?;
        self.text(states.at).filter(|state| is_among(state, states.awaiting))
    }

    /// What AWS gives as the reason for its state.
    pub fn why(&self, kind: &Kind) -> Option<&str> {
        self.text(kind.states.as_ref()?.why?).filter(|why| !why.is_empty())
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        tag(&self.data, key)
    }

    /// The text at a [`crate::path`], such as `placement.availabilityZone`.
    pub fn text(&self, at: &str) -> Option<&str> {
        path::text(&self.data, at)
    }
}

pub(super) fn tag<'a>(item: &'a Value, key: &str) -> Option<&'a str> {
    item["tags"].as_array()?.iter().find(|tag| tag["key"] == key)?["value"].as_str()
}
