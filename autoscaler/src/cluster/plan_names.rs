//! Plans know a node by its claim's name, which it has before it joins, and any other node by its own.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::NodeClaim;
use kube::ResourceExt;

use super::{ClaimExt, Cluster};

pub(super) const CLAIM: &str = "nodeclaim/";
const NODE: &str = "node/";

pub fn name_in_plans(node: &Node, claim: Option<&Arc<NodeClaim>>) -> String {
    claim.map_or_else(|| format!("{NODE}{}", node.name_any()), |claim| claim.target_name())
}

impl Cluster {
    pub fn claim_named_in_plans(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.claims.get(name.strip_prefix(CLAIM)?)
    }

    /// The name of the Node.
    pub fn node_named_in_plans(&self, name: &str) -> Option<String> {
        match name.strip_prefix(NODE) {
            Some(name) => self.nodes.get(name).map(|node| node.name_any()),
            None => self.nodes_of(self.claim_named_in_plans(name)?).pop().map(|node| node.name_any()),
        }
    }
}
