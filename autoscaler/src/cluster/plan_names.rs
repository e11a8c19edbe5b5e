//! Plans know a node by its claim's name, which it has before it joins, and any other node by its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use keelson_planner::PodKey;
use kube::ResourceExt;

use super::{ClaimExt, Cluster, Pod};
use crate::time::after;

pub(super) const CLAIM: &str = "nodeclaim/";
const NODE: &str = "node/";
/// A scheduler waits for ever for a pod that it has preempted. Removing the node frees the one that waits.
const VICTIM_PATIENCE: Duration = Duration::from_secs(300);

pub fn name_in_plans(node: &Node, claim: Option<&Arc<NodeClaim>>) -> String {
    claim.map_or_else(|| format!("{NODE}{}", node.name_any()), |claim| claim.target_name())
}

impl Cluster {
    pub fn claim_named_in_plans(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.claims.get(name.strip_prefix(CLAIM)?)
    }

    /// The pods that a plan or their scheduler expects on each node.
    pub fn awaited(&self, now: Timestamp) -> HashMap<String, Vec<&PodKey>> {
        let planned = self.nominations.by_target().into_iter();
        let mut awaited: HashMap<_, _> = planned.map(|(name, pods)| (name.to_owned(), pods)).collect();
        let is_stuck = |pod: &Arc<Pod>| pod.deleted_by.is_some_and(|end| after(end, VICTIM_PATIENCE) <= now);
        for pod in self.pods.group("").filter(|pod| pod.is_workload()) {
            let name = pod.headed_for.as_deref().filter(|name| !self.pods.group(name).any(is_stuck));
            if let Some(node) = name.and_then(|name| self.nodes.get(name)) {
                awaited.entry(name_in_plans(node, self.claim_of(node))).or_default().push(pod.key());
            }
        }
        awaited
    }

    /// The name of the Node.
    pub fn node_named_in_plans(&self, name: &str) -> Option<String> {
        match name.strip_prefix(NODE) {
            Some(name) => self.nodes.get(name).map(|node| node.name_any()),
            None => self.nodes_of(self.claim_named_in_plans(name)?).pop().map(|node| node.name_any()),
        }
    }
}
