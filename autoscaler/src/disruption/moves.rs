//! The moves in hand, as the other controllers need to know them. None of this outlasts the process: after
//! a restart, a move whose claims are deleted is an ordinary drain, and any other is undone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use keelson_api::karpenter::NodeClaim;
use keelson_planner::{Node, PodKey, RESPITE};

use super::setbacks::Setbacks;
use crate::cluster::{ClaimExt, Cluster, Pod};
use crate::time::after;

/// Nodes have the names that plans know them by.
#[derive(Default)]
pub struct Moves {
    in_hand: BTreeMap<u64, Progress>,
    begun: u64,
    /// Until when each node that a move has filled is left alone.
    respites: HashMap<String, Timestamp>,
    pub setbacks: Setbacks,
}

#[derive(Default)]
pub struct Progress {
    pub sources: Vec<String>,
    pub replacements: Vec<String>,
    /// The node that each pod's successor is meant for.
    pub places: BTreeMap<PodKey, String>,
    /// The nodes among those, and the replacements.
    pub destinations: BTreeSet<String>,
    /// The replacements that stay cordoned until their pods are evicted.
    pub unopened: BTreeSet<String>,
    pub stage: Stage,
    /// Why a replacement was given up.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// It can still be called off.
    #[default]
    Preparing,
    /// The move evicts the pods itself, one destination after another.
    Leading,
    Draining,
}

impl Moves {
    pub fn begin(&mut self, progress: Progress) -> u64 {
        self.begun += 1;
        self.in_hand.insert(self.begun, progress);
        self.begun
    }

    pub fn update(&mut self, id: u64, change: impl FnOnce(&mut Progress)) {
        self.in_hand.get_mut(&id).map(change);
    }

    pub fn end(&mut self, id: u64, now: Timestamp) {
        self.respites.retain(|_, until| now < *until);
        let done = self.in_hand.remove(&id).filter(|progress| progress.stage != Stage::Preparing);
        self.give_respite(done.into_iter().flat_map(|progress| progress.destinations), now);
    }

    pub fn give_respite(&mut self, filled: impl IntoIterator<Item = String>, now: Timestamp) {
        self.respites.extend(filled.into_iter().map(|node| (node, after(now, RESPITE))));
    }

    /// The claim is deleted next, and could tell nobody after that.
    pub fn note_failure(&mut self, claim: &NodeClaim, why: &str) {
        let name = claim.target_name();
        let concerned = self.in_hand.values_mut().filter(|progress| progress.replacements.contains(&name));
        concerned.for_each(|progress| progress.failure = Some(why.to_owned()));
    }

    pub fn failure(&self, id: u64) -> Option<&str> {
        self.in_hand.get(&id)?.failure.as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.in_hand.is_empty()
    }

    pub fn sources(&self) -> HashSet<&str> {
        self.in_hand.values().flat_map(|progress| &progress.sources).map(String::as_str).collect()
    }

    pub fn destinations(&self) -> HashSet<&str> {
        self.in_hand.values().flat_map(|progress| &progress.destinations).map(String::as_str).collect()
    }

    pub fn has_respite(&self, node: &str, now: Timestamp) -> bool {
        self.respites.get(node).is_some_and(|until| now < *until)
    }

    pub fn keeps_closed(&self, node: &str) -> bool {
        self.in_hand.values().any(|progress| progress.unopened.contains(node))
    }

    pub fn leads_drain_of(&self, claim: &NodeClaim) -> bool {
        let name = claim.target_name();
        self.in_hand
            .values()
            .any(|progress| progress.stage == Stage::Leading && progress.sources.contains(&name))
    }

    pub fn has_deleted(&self, claim: &NodeClaim) -> bool {
        let name = claim.target_name();
        self.in_hand.values().any(|it| it.stage != Stage::Preparing && it.sources.contains(&name))
    }

    /// Whether another claim stands for this one already.
    pub fn has_replaced(&self, cluster: &Cluster, claim: &NodeClaim) -> bool {
        let name = claim.target_name();
        let mut replacements =
            self.in_hand.values().filter(|it| it.sources.contains(&name)).flat_map(|it| &it.replacements);
        replacements.any(|node| cluster.claim_named_in_plans(node).is_some_and(|claim| !claim.is_deleting()))
    }

    /// Shows the nodes as the moves that are still preparing will leave them, so that their room is not given
    /// away. Returns the pods that are taken care of. Once a move drains, nominations do this.
    pub fn foresee(
        &self,
        nodes: &mut BTreeMap<String, Node>,
        waiting: &BTreeMap<PodKey, Arc<Pod>>,
    ) -> HashSet<&PodKey> {
        let preparing = || self.in_hand.values().filter(|progress| progress.stage == Stage::Preparing);
        for progress in preparing() {
            let buffered =
                progress.places.keys().filter_map(|key| waiting.get(key)).map(|pod| pod.planned.clone());
            let mut pods: Vec<_> = buffered.collect();
            for name in progress.sources.iter().chain(&progress.unopened) {
                let Some(node) = nodes.get_mut(name) else { continue };
                node.closed = true;
                pods.extend(node.pods.extract_if(.., |pod| progress.places.contains_key(&pod.key)));
            }
            for pod in pods {
                if let Some(node) = nodes.get_mut(&progress.places[&pod.key]) {
                    node.pods.push(pod);
                }
            }
        }
        preparing().flat_map(|progress| progress.places.keys()).collect()
    }
}
