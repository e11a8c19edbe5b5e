//! The plan as data, which is also its JSON.

use std::collections::BTreeMap;

use keelson_runtime::directory::ObjectKey;
use keelson_runtime::plan::Edit;
use keelson_runtime::problem::{Problem, Reason, Remedy};
use keelson_runtime::reconcile::{Action, Foreseen};
use serde::Serialize;
use serde_json::Value;

use super::nodes::NodeEffects;
use super::proposal::{Fate, Proposal};
use crate::services;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Those with something to say, each after what it is built on.
    pub objects: Vec<Entry>,
    pub calls: Vec<Step>,
    pub nodes: NodeEffects,
    /// How many objects were compared, and need nothing.
    pub unchanged: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(skip)]
    pub key: ObjectKey,
    kind: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    /// Nothing if it is not in the files.
    pub object: Option<Fate>,
    pub object_edits: Vec<Edit>,
    pub action: Action,
    pub id: Option<String>,
    pub edits: Vec<Edit>,
    pub unmade: Vec<Edit>,
    pub obstacles: Vec<Obstacle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retains: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_claims: Vec<String>,
}

#[derive(Serialize)]
pub struct Obstacle {
    pub effect: Effect,
    reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    /// For AWS, another object or a person.
    Waits,
    Refused,
    /// A read failed, so the plan is not whole.
    Unknown,
}

#[derive(Serialize)]
pub struct Step {
    pub object: String,
    pub service: &'static str,
    pub operation: &'static str,
    fields: Vec<&'static str>,
    pub input: Value,
}

impl Report {
    pub fn new(proposals: &[Proposal], foreseen: Vec<Foreseen>, nodes: NodeEffects) -> Self {
        let mut entries: BTreeMap<_, _> =
            proposals.iter().map(|it| (it.manifest.key.clone(), Entry::proposed(it))).collect();
        let (mut calls, mut first_rounds) = (Vec::new(), BTreeMap::new());
        for Foreseen { key, forecast, rounds } in foreseen {
            let service =
                services::kinds().find(|kind| kind.name == key.kind).map_or("", |kind| kind.service);
            first_rounds.extend(rounds.first().map(|round| (key.clone(), *round)));
            calls.extend(forecast.calls.iter().zip(rounds).map(|(call, round)| {
                let (operation, fields, input) =
                    (call.operation, call.fields.clone(), call.input_without_token());
                (round, Step { object: key.to_string(), service, operation, fields, input })
            }));
            let entry = entries.entry(key.clone()).or_insert_with(|| Entry::new(&key));
            (entry.action, entry.id, entry.retains) = (forecast.action, forecast.id, forecast.retains);
            (entry.edits, entry.unmade) = (forecast.edits, forecast.unmade);
            entry.obstacles.extend(forecast.problems.into_iter().map(Obstacle::of));
        }
        calls.sort_by_key(|(round, _)| *round);
        let (unchanged, mut objects): (Vec<_>, Vec<_>) = entries.into_values().partition(Entry::is_quiet);
        objects.sort_by_key(|entry| first_rounds.get(&entry.key).copied().unwrap_or(usize::MAX));
        Self {
            objects,
            calls: calls.into_iter().map(|(_, step)| step).collect(),
            nodes,
            unchanged: unchanged.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.nodes.is_empty()
    }

    /// An edit that is refused already is drift like any other. One in the files fails the plan.
    pub fn exit_code(&self) -> u8 {
        let fails = |entry: &Entry| {
            entry.has(Effect::Unknown) || (entry.object.is_some() && entry.has(Effect::Refused))
        };
        match (self.objects.iter().any(fails), self.is_empty()) {
            (true, _) => 1,
            (false, true) => 0,
            (false, false) => 2,
        }
    }
}

impl Entry {
    fn new(key: &ObjectKey) -> Self {
        let (object, object_edits, id, edits, unmade, obstacles, retains, node_claims) = Default::default();
        let (key, ObjectKey { kind, namespace, name }) = (key.clone(), key.clone());
        let (kind, action) = (kind.kind, Action::None);
        Self {
            key,
            kind,
            namespace,
            name,
            object,
            object_edits,
            action,
            id,
            edits,
            unmade,
            obstacles,
            retains,
            node_claims,
        }
    }

    fn proposed(proposal: &Proposal) -> Self {
        let refusal = |message| Obstacle { effect: Effect::Refused, reason: "NotAdmitted", message };
        Self {
            object: Some(proposal.fate),
            object_edits: proposal.edits.clone(),
            obstacles: proposal.refusal.clone().map(refusal).into_iter().collect(),
            node_claims: proposal.claims.clone(),
            ..Self::new(&proposal.manifest.key)
        }
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.obstacles.iter().any(|obstacle| obstacle.effect == effect)
    }

    fn is_quiet(&self) -> bool {
        self.object.is_none_or(|fate| fate == Fate::Unchanged)
            && self.action == Action::None
            && self.obstacles.is_empty()
    }
}

impl Obstacle {
    fn of(Problem { reason, message }: Problem) -> Self {
        let effect = match reason {
            _ if reason.is_terminal() => Effect::Refused,
            Reason::ResourceMissing | Reason::Contested | Reason::Protected => Effect::Refused,
            Reason::Aws(keelson_runtime::aws::Cause::InUse) | Reason::ExportNotReady => Effect::Waits,
            _ if reason.remedy() == Remedy::Retry => Effect::Unknown,
            _ => Effect::Waits,
        };
        Self { effect, reason: reason.as_str(), message }
    }
}
